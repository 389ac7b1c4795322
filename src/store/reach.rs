//! How much of the cluster a list covers. Only a list that reaches somewhere can show that something is not there.

use std::fmt::Display;

use crate::cluster::{BlindSpot, Error};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Loading,
    Everywhere,
    /// These namespaces, and why not the rest.
    Only(Vec<String>, Error),
    /// The kind is not installed, so there are none.
    NotServed,
    Nowhere(Error),
}

impl Reach {
    pub fn is_complete(&self) -> bool {
        matches!(self, Reach::Everywhere | Reach::NotServed)
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.is_complete()
            || matches!(self, Reach::Only(namespaces, _) if namespaces.iter().any(|own| own == namespace))
    }

    pub fn error(&self) -> Option<&Error> {
        match self {
            Reach::Only(_, error) | Reach::Nowhere(error) => Some(error),
            Reach::Loading | Reach::Everywhere | Reach::NotServed => None,
        }
    }

    pub fn blind_spot(&self, feed: impl Display) -> Option<BlindSpot> {
        let what = match self {
            Reach::Only(namespaces, _) => format!("{feed} outside {}", namespaces.join(", ")),
            Reach::Loading | Reach::Everywhere | Reach::NotServed | Reach::Nowhere(_) => feed.to_string(),
        };
        self.error().map(|error| BlindSpot::new(what, error))
    }
}
