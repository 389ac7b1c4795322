//! The result of a read, together with the secrets that it may hold.

use super::set::Secrets;

/// Has no `Debug`, so that it cannot end up in a message.
#[derive(Clone)]
pub struct Loaded<T> {
    data: T,
    secrets: Secrets,
}

impl Secrets {
    /// Takes the data out of a read, and keeps its secrets for whatever is made from it.
    pub fn open<T>(&mut self, loaded: Loaded<T>) -> T {
        self.add(&loaded.secrets);
        loaded.data
    }
}

impl<T> Loaded<T> {
    pub fn new(data: T, secrets: Secrets) -> Self {
        Self { data, secrets }
    }

    /// Whatever is made from the data may hold the same secrets.
    pub fn map_unredacted<U>(self, change: impl FnOnce(T) -> U) -> Loaded<U> {
        Loaded { data: change(self.data), secrets: self.secrets }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn unredacted(&self) -> &T {
        &self.data
    }

    pub fn into_unredacted(self) -> (T, Secrets) {
        (self.data, self.secrets)
    }
}
