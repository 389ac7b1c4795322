//! Everything that a check may know. `None` always means "not looked at", never "fine".

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::checks::{config_not_rolled, upgrade_loop};
use crate::cluster::BlindSpot;
use crate::diff::Change;
use crate::flux::HelmRelease;
use crate::helm::{DEFAULT_TIMEOUT, DecodeError, ObjectId, Status, StorageKey, Summary};
use crate::json::FieldPath;
use crate::k8s::Pod;
use crate::store::{Fleet, Origin, Provenance, Release};
use crate::text;

/// Helm keeps this many by default, and no check needs more.
const MOST_REVISIONS: usize = 10;

pub struct Facts<'a> {
    pub now: Timestamp,
    pub release: &'a Release,
    pub seen: &'a Examination,
    pub fleet: &'a Fleet,
    pub sharing: &'a Sharing,
}

/// What reading a release's records, references and live objects turned up.
#[derive(Default)]
pub struct Examination {
    /// Newest first, as far back as `needs_older` asked.
    pub revisions: Vec<Arc<Summary>>,
    pub unreadable: Vec<(u32, DecodeError)>,
    pub origin: Option<Origin>,
    /// Stored objects whose API version the cluster no longer serves.
    pub unserved: Vec<String>,
    pub rerender: Option<Rerender>,
    pub desired: Option<DesiredFacts>,
    pub live: Option<Live>,
    pub blind_spots: Vec<BlindSpot>,
}

/// How the two newest revisions differ, when their chart and values are the same or nearly so.
pub struct Rerender {
    pub values: Vec<Change>,
    pub manifest: Vec<(ObjectId, Change)>,
}

pub struct DesiredFacts {
    /// Against the newest revision. Empty when the values are partial.
    pub differing: Vec<FieldPath>,
    pub problems: Vec<String>,
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, Default)]
pub struct Live {
    pub objects: Vec<LiveObject>,
    /// The pods of a hook that failed or is running.
    pub hook_pods: Vec<Pod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Gone,
    Unreadable,
}

#[derive(Clone)]
pub struct LiveObject {
    pub id: ObjectId,
    pub presence: Presence,
    /// An object that is gone has one change, with an empty path.
    pub drift: Vec<Change>,
    pub unready: Option<String>,
    /// Ready and wanted.
    pub replicas: Option<(i64, i64)>,
    pub restarted_at: Option<Timestamp>,
    pub pods: Vec<Pod>,
}

impl Live {
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.hook_pods.iter().chain(self.objects.iter().flat_map(|object| &object.pods))
    }

    pub fn troubled_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods().filter(|pod| pod.problem.is_some())
    }

    /// Ready and wanted pods over all workloads, if it has any.
    pub fn replicas(&self) -> Option<(i64, i64)> {
        self.objects.iter().filter_map(|object| object.replicas).reduce(|a, b| (a.0 + b.0, a.1 + b.1))
    }

    /// A workload that should have pods and has none ready.
    pub fn down(&self) -> Option<&LiveObject> {
        self.objects.iter().find(|object| object.replicas.is_some_and(|(ready, wanted)| ready == 0 && wanted > 0))
    }

    pub fn drift(&self) -> impl Iterator<Item = (&ObjectId, &Change)> {
        self.objects.iter().flat_map(|object| object.drift.iter().map(|change| (&object.id, change)))
    }
}

/// For each release, the objects that another release lists too.
#[derive(Default)]
pub struct Sharing(HashMap<StorageKey, Vec<(ObjectId, StorageKey)>>);

impl Sharing {
    pub fn among<'a>(newest: impl Iterator<Item = &'a Summary>) -> Self {
        let mut first_lister: HashMap<&ObjectId, &StorageKey> = HashMap::new();
        let mut sharing = Self::default();
        for summary in newest.filter(|summary| summary.status != Status::Uninstalled) {
            let own = &summary.meta.key;
            for listed in &summary.objects {
                let other = *first_lister.entry(&listed.id).or_insert(own);
                for (key, with) in [(own, other), (other, own)].into_iter().filter(|_| other != own) {
                    sharing.0.entry(key.clone()).or_default().push((listed.id.clone(), with.clone()));
                }
            }
        }
        sharing
    }

    pub fn concerns(&self, release: &Release) -> bool {
        release.storage().is_some_and(|key| self.0.contains_key(key))
    }
}

/// Whether any check wants the revision before these, which are newest first.
pub fn needs_older(revisions: &[Arc<Summary>], now: Timestamp) -> bool {
    revisions.len() < 2
        || revisions.len() < MOST_REVISIONS
            && (!revisions.iter().any(|revision| revision.is_good())
                || upgrade_loop::needs_older(revisions, now)
                || config_not_rolled::needs_older(revisions))
}

impl Facts<'_> {
    pub fn hr(&self) -> Option<&HelmRelease> {
        self.release.hr.as_deref()
    }

    /// Its HelmRelease, unless that is suspended and so has a status that nothing keeps up.
    pub fn active_hr(&self) -> Option<&HelmRelease> {
        self.hr().filter(|hr| !hr.is_suspended())
    }

    /// The highest revision, if its body was read.
    pub fn newest(&self) -> Option<&Summary> {
        let highest = self.release.newest()?.revision;
        self.seen.revisions.first().map(Arc::as_ref).filter(|summary| summary.revision() == highest)
    }

    pub fn status(&self) -> Status {
        let labelled =
            || self.release.newest().map(|record| record.status).or_else(|| Some(self.hr()?.history.first()?.status));
        self.newest().map(|summary| summary.status).or_else(labelled).unwrap_or_default()
    }

    pub fn last_good(&self) -> Option<&Summary> {
        self.seen.revisions.iter().map(Arc::as_ref).find(|summary| summary.is_good())
    }

    pub fn provenance(&self) -> Option<Provenance> {
        let newest = self.newest().filter(|newest| self.hr().is_none() && newest.status != Status::Uninstalled)?;
        Some(self.fleet.provenance(self.release, newest, self.seen.origin.as_ref()))
    }

    pub fn shared(&self) -> &[(ObjectId, StorageKey)] {
        self.release.storage().and_then(|key| self.sharing.0.get(key)).map_or(&[], Vec::as_slice)
    }

    pub fn timeout(&self) -> Duration {
        self.hr().map_or(DEFAULT_TIMEOUT, |hr| hr.timeout)
    }

    pub fn is_older_than(&self, time: Option<Timestamp>, limit: Duration) -> bool {
        time.is_some_and(|time| {
            self.now.duration_since(time) > SignedDuration::try_from(limit).unwrap_or(SignedDuration::MAX)
        })
    }

    pub fn ago(&self, time: Option<Timestamp>) -> String {
        text::ago(time, self.now)
    }

    /// A condition as a piece of evidence.
    pub fn quote(&self, condition: &crate::flux::Condition) -> String {
        format!(
            "{}={} ({}) since {}: {}",
            condition.kind,
            condition.status,
            condition.reason,
            self.ago(condition.since),
            condition.message
        )
    }
}
