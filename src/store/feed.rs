//! The lists and watches that a fleet is made of, and what they report.

use std::fmt;
use std::sync::Arc;

use super::reach::Reach;
use crate::cluster::Lost;
use crate::flux::{ApplierKind, Controller, Family, HelmRelease, Kustomization, Source, SourceKind};
use crate::helm::{Driver, RecordMeta};
use crate::k8s::{Event, LiveWorkload, WorkloadKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Feed {
    HelmReleases(Family),
    Records(Driver),
    LabelledControllers,
    NamedControllers,
    Sources(SourceKind),
    Appliers(ApplierKind),
    Workloads(WorkloadKind),
    /// The events by which helm-controller says that it has corrected drift.
    DriftCorrections,
}

impl Feed {
    pub const RELEASES: [Feed; 6] = [
        Feed::HelmReleases(Family::Flux),
        Feed::HelmReleases(Family::Legacy),
        Feed::Records(Driver::Secret),
        Feed::Records(Driver::ConfigMap),
        Feed::Records(Driver::TillerConfigMap),
        Feed::Records(Driver::TillerSecret),
    ];
    pub const CONTROLLERS: [Feed; 2] = [Feed::LabelledControllers, Feed::NamedControllers];
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Feed::HelmReleases(Family::Flux) => write!(f, "HelmReleases"),
            Feed::HelmReleases(Family::Legacy) => write!(f, "legacy HelmReleases"),
            Feed::Records(driver) => {
                write!(f, "Helm {}records in {}s", if driver.is_helm2() { "2 " } else { "" }, driver.resource().kind)
            }
            Feed::LabelledControllers | Feed::NamedControllers => write!(f, "the helm-controller Deployment"),
            Feed::Sources(kind) => write!(f, "{} sources", kind.as_ref()),
            Feed::Appliers(kind) => write!(f, "{kind}s"),
            Feed::Workloads(kind) => write!(f, "{kind}s"),
            Feed::DriftCorrections => write!(f, "the events about corrected drift"),
        }
    }
}

pub enum Item {
    HelmRelease(Arc<HelmRelease>),
    Record(RecordMeta),
    Controller(Arc<Controller>),
    Source(Arc<Source>),
    Applier(Arc<Kustomization>),
    Workload(Arc<LiveWorkload>),
    DriftCorrection(Arc<Event>),
}

pub enum Update {
    /// Something to show until the first list is in. It says nothing of what else there is.
    Preview(Vec<Item>),
    /// Replaces all that the feed gave before, which is how deletions during an outage are applied.
    Listed(Vec<Item>, Reach),
    Applied(Item),
    Deleted(Item),
    Failed(Lost),
}
