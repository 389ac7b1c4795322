//! The door from `Loaded` to `Redacted`.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde_json::Value;

use super::mask::Mask;
use crate::cluster::{self, BlindSpot};
use crate::secrets::{Loaded, Rules, Secrets};

/// Data that is safe to show. Its field is private, so nothing outside this module can make one from scratch.
#[derive(Clone, Debug, Default)]
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
    /// Vouches for data that has been through a mask.
    pub(super) fn vouch(data: T) -> Self {
        Self(data)
    }

    /// Any part of redacted data is redacted too. `pick` can capture nothing, so it cannot bring other data in.
    pub fn part<U>(&self, pick: fn(&T) -> U) -> Redacted<U> {
        Redacted(pick(&self.0))
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Redacted<Option<T>> {
    pub fn transpose(self) -> Option<Redacted<T>> {
        self.0.map(Redacted)
    }
}

impl<T> Redacted<Vec<T>> {
    pub fn into_items(self) -> impl Iterator<Item = Redacted<T>> {
        self.0.into_iter().map(Redacted)
    }
}

impl<T> FromIterator<Redacted<T>> for Redacted<Vec<T>> {
    fn from_iter<I: IntoIterator<Item = Redacted<T>>>(items: I) -> Self {
        Self(items.into_iter().map(Redacted::into_inner).collect())
    }
}

impl<T> Deref for Redacted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl fmt::Display for Redacted<String> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Redacted<String> {}

/// Data that knows where in it a secret can be.
///
/// Each implementation names every field of its type, so that a new field does not compile until it is named too.
pub trait Redact {
    fn hide(&mut self, mask: &Mask);
}

/// Implements `Redact` for a struct, from a list of all its fields.
macro_rules! redact {
    ($type:ty: hides [$($hidden:ident),*] $(, keeps [$($kept:ident),*])? $(, then $finish:expr)?) => {
        impl Redact for $type {
            fn hide(&mut self, mask: &Mask) {
                let Self { $($hidden,)* $($($kept: _,)*)? } = self;
                $($hidden.hide(mask);)*
                $($finish(self);)?
            }
        }
    };
}
pub(super) use redact;

#[derive(Clone, Default)]
pub struct Redactor {
    rules: Arc<Rules>,
    reveals: bool,
}

impl Redactor {
    pub fn new(rules: Rules) -> Self {
        Self { rules: Arc::new(rules), reveals: false }
    }

    /// Returns one that hides nothing if the user has asked to see secrets.
    pub fn revealing(&self, reveals: bool) -> Self {
        Self { rules: self.rules.clone(), reveals }
    }

    pub fn redact<T: Redact>(&self, loaded: Loaded<T>) -> Redacted<T> {
        let (mut data, secrets) = loaded.into_unredacted();
        data.hide(&self.mask(&secrets));
        Redacted(data)
    }

    /// For an error of a read. It quotes no object, but it can name a server whose address holds a password.
    pub fn error(&self, error: &anyhow::Error) -> Redacted<String> {
        self.redact(Loaded::new(format!("{error:#}"), Secrets::default()))
    }

    pub(super) fn mask(&self, secrets: &Secrets) -> Mask {
        if self.reveals { Mask::revealing() } else { Mask::new(secrets, self.rules.clone()) }
    }
}

impl Redact for String {
    fn hide(&mut self, mask: &Mask) {
        *self = mask.string(self);
    }
}

impl Redact for Value {
    fn hide(&mut self, mask: &Mask) {
        *self = mask.value(self);
    }
}

impl<T: Redact> Redact for Option<T> {
    fn hide(&mut self, mask: &Mask) {
        if let Some(data) = self {
            data.hide(mask);
        }
    }
}

impl<T: Redact, E: Redact> Redact for Result<T, E> {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Ok(data) => data.hide(mask),
            Err(error) => error.hide(mask),
        }
    }
}

impl<T: Redact + Clone> Redact for Arc<[T]> {
    fn hide(&mut self, mask: &Mask) {
        Arc::make_mut(self).iter_mut().for_each(|item| item.hide(mask));
    }
}

impl<T: Redact> Redact for Box<T> {
    fn hide(&mut self, mask: &Mask) {
        T::hide(self, mask);
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn hide(&mut self, mask: &Mask) {
        for item in self {
            item.hide(mask);
        }
    }
}

impl Redact for cluster::Error {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Self::Api { message, code: _ }
            | Self::Busy { message, retry_after: _ }
            | Self::Unreachable(message)
            | Self::LoginFailed(message)
            | Self::BadReply(message) => message.hide(mask),
            Self::Unauthorized | Self::NotServed(_) | Self::NotInFile | Self::ReadOnly => {}
        }
    }
}

redact!(BlindSpot: hides [what, why]);
