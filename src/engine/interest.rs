//! What a front end is looking at, which decides how much is read about each release.

use crate::cluster::Selector;
use crate::fleet::{Release, ReleaseId};

/// What a session is for, which decides what is listed and whether it is watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Finding one release.
    Lookup,
    List,
    Diagnose,
    Dashboard,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Depth {
    #[default]
    Nothing,
    /// The newest record, and only where the HelmRelease's status does not describe it.
    Listing,
    /// The newest record, to know which objects it lists.
    Objects,
    /// Every check that needs no live object, and those too if a finding points at them.
    Checks,
    Live,
}

/// What `-n` and `-l` leave in sight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// Empty for all of them.
    pub namespaces: Vec<String>,
    pub selector: Selector,
}

impl View {
    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    /// The selector goes by the HelmRelease's labels, or else by those of the newest record.
    pub fn shows(&self, release: &Release) -> bool {
        let label = |key: &str| match &release.hr {
            Some(hr) => hr.labels.get(key).map(String::as_str),
            None => release.newest()?.label(key),
        };
        [release.id.namespace(), release.storage_namespace()].into_iter().any(|namespace| self.has_namespace(namespace))
            && self.selector.matches(label)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub view: View,
    /// For the releases in view.
    pub depth: Depth,
    /// The open or named release. Its live objects are read, and in the dashboard watched.
    pub focus: Option<ReleaseId>,
    /// These are examined first.
    pub on_screen: Vec<ReleaseId>,
}

impl Interest {
    pub(super) fn depth_for(&self, release: &Release) -> Depth {
        match self.depth {
            _ if self.focus.as_ref() == Some(&release.id) => Depth::Live,
            depth if self.view.shows(release) => depth,
            // Who else lists an object is asked of the whole cluster.
            depth if depth >= Depth::Objects => Depth::Objects,
            _ => Depth::Nothing,
        }
    }
}
