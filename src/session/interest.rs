//! What a front end asks of a session, which decides what is listed and how much is read about each release.

use std::fmt;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::{BlindSpot, Selector};
use crate::config::Config;
use crate::diagnose::StoppedApplier;
use crate::store::{Reach, Release, ReleaseId};
use crate::text::shell_word;

/// The name of a cluster's kubeconfig context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClusterId {
    context: Arc<str>,
    /// It may not be the current context, so a command has to name it.
    is_named: bool,
    is_among_several: bool,
}

impl ClusterId {
    pub fn alone(context: &str, is_named: bool) -> Self {
        Self { context: context.into(), is_named, is_among_several: false }
    }

    /// For a cluster that was chosen from a list of contexts. Whatever is said about it has to name it.
    pub fn among_several(context: &str) -> Self {
        Self { context: context.into(), is_named: true, is_among_several: true }
    }

    pub fn is_among_several(&self) -> bool {
        self.is_among_several
    }

    /// The flag that a command needs to reach this cluster, with a space before it. It is empty for the current one.
    pub fn flag(&self) -> String {
        if self.is_named { format!(" --context {}", shell_word(&self.context)) } else { String::new() }
    }

    /// Says which cluster a blind spot is in, where that is not plain.
    pub fn locate(&self, spot: &BlindSpot) -> BlindSpot {
        if !self.is_among_several {
            return spot.clone();
        }
        BlindSpot::new(format!("{} in context {}", spot.what, self.context), &spot.why)
    }

    pub fn name(&self) -> &str {
        &self.context
    }

    pub fn release(&self, release: ReleaseId) -> ReleaseRef {
        ReleaseRef { cluster: self.clone(), release }
    }
}

/// Names one release in one cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ReleaseRef {
    pub cluster: ClusterId,
    pub release: ReleaseId,
}

impl Deref for ReleaseRef {
    type Target = ReleaseId;

    fn deref(&self) -> &ReleaseId {
        &self.release
    }
}

/// Among several clusters, the context comes first.
impl fmt::Display for ReleaseRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.cluster.is_among_several {
            write!(f, "{} ", self.cluster.name())?;
        }
        self.release.fmt(f)
    }
}

/// Which kinds a session lists. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// HelmReleases and Helm's records, which is enough to find a release.
    Releases,
    /// Also their objects, the controllers, the sources and the path from Git, which a release's state needs.
    Everything,
}

/// How much is read about a release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Depth {
    #[default]
    Nothing,
    /// The newest record, and only where the HelmRelease's status is not enough for a row.
    Listing,
    /// The newest record, to know which objects it lists.
    Objects,
    /// Every check that needs no live object, and those too if a finding points at them.
    Checks,
    Live,
}

/// The releases that `-n` and `-l` leave in sight.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Empty for all of them.
    pub namespaces: Vec<String>,
    pub selector: Selector,
}

impl Selection {
    pub fn has_namespace(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    /// Whether it names namespaces, and a list that reaches only so far has them all.
    pub fn is_covered_by(&self, reach: &Reach) -> bool {
        !self.namespaces.is_empty() && self.namespaces.iter().all(|namespace| reach.covers(namespace))
    }

    pub fn includes_applier(&self, applier: &StoppedApplier) -> bool {
        let is_in_namespace =
            self.has_namespace(&applier.key.namespace) || self.has_namespace(&applier.target_namespace);
        is_in_namespace && self.selector.matches(|key| applier.labels.get(key).map(String::as_str))
    }

    /// The selector goes by the HelmRelease's labels, or else by those of the newest record.
    pub fn includes(&self, release: &Release) -> bool {
        let label = |key: &str| match release.hr.found() {
            Some(hr) => hr.labels.get(key).map(String::as_str),
            None => release.newest()?.label(key),
        };
        let is_in_namespace =
            self.has_namespace(release.id.namespace()) || self.has_namespace(release.storage_namespace());
        is_in_namespace && self.selector.matches(label)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub selection: Selection,
    /// How much is read about the releases in the selection.
    pub depth: Depth,
    /// The open or named release. Its live objects are read, and in the dashboard watched.
    pub focus: Option<ReleaseRef>,
    /// These are examined first.
    pub on_screen: Vec<ReleaseRef>,
    /// A filter asks which nodes the releases are on, which takes a list of every pod.
    pub wants_nodes: bool,
}

impl Interest {
    pub(super) fn is_focus(&self, cluster: &ClusterId, id: &ReleaseId) -> bool {
        self.focus.as_ref().is_some_and(|focus| focus.cluster == *cluster && focus.release == *id)
    }

    pub(super) fn depth_for(&self, cluster: &ClusterId, release: &Release) -> Depth {
        if self.is_focus(cluster, &release.id) {
            Depth::Live
        } else if self.selection.includes(release) {
            self.depth
        } else if self.depth >= Depth::Objects {
            // A release outside the selection may list the same object as one inside it.
            Depth::Objects
        } else {
            Depth::Nothing
        }
    }
}

#[derive(Clone)]
pub struct Options {
    pub scope: Scope,
    /// It keeps its lists current, and watches the open release's objects.
    pub watches: bool,
    /// It publishes rows while it is still listing.
    pub publishes_early: bool,
    pub interest: Interest,
    pub tiller_namespace: String,
    pub readonly: bool,
    pub config: Arc<Config>,
    pub state_dir: Option<PathBuf>,
    /// For a dump, the moment that counts as now.
    pub frozen_at: Option<Timestamp>,
}

impl Options {
    /// Watches and checks everything, at a fixed time.
    #[cfg(test)]
    pub fn for_tests() -> Self {
        Self {
            scope: Scope::Everything,
            watches: true,
            publishes_early: false,
            interest: Interest { depth: Depth::Checks, ..Interest::default() },
            tiller_namespace: "kube-system".into(),
            readonly: false,
            config: Default::default(),
            state_dir: None,
            frozen_at: Some(crate::helm::testing::now()),
        }
    }

    pub fn is_readonly(&self, cluster: &ClusterId) -> bool {
        self.readonly || self.config.is_readonly(cluster.name())
    }
}
