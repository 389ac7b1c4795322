//! Everything that a check may know.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;

use super::commits::{Commits, ReleaseInputs};
use super::examination::Examination;
use super::health::Health;
use super::helm_error::HelmError;
use super::objects::{Objects, Tree};
use crate::flux::{Condition, HelmRelease};
use crate::helm::{DEFAULT_TIMEOUT, Status, StorageKey, Summary};
use crate::k8s::{Kind, ObjectId};
use crate::store::{Feed, Provenance, Reach, Release, Store};
use crate::text;

pub struct Facts<'a> {
    pub now: Timestamp,
    pub release: &'a Release,
    pub seen: &'a Examination,
    pub store: &'a Store,
    pub health: Health,
    pub objects: Objects,
    /// The objects that another release lists too, each with that release.
    pub shared: &'a [(ObjectId, StorageKey)],
    /// What has been found out earlier. The evidence for a commit does not last.
    remembered_commits: Commits,
    commits: OnceLock<Commits>,
}

impl<'a> Facts<'a> {
    /// `tree` is what `Tree::of` gives for the same release, examination and store.
    pub fn new(now: Timestamp, release: &'a Release, seen: &'a Examination, store: &'a Store, tree: Arc<Tree>) -> Self {
        let (health, objects) = Health::of(release, seen, store, tree, now);
        Self {
            now,
            release,
            seen,
            store,
            health,
            objects,
            shared: &[],
            remembered_commits: Commits::new(),
            commits: OnceLock::new(),
        }
    }

    pub fn sharing(self, sharing: &'a Sharing) -> Self {
        Self { shared: sharing.of(self.release), ..self }
    }

    pub fn remembering(self, remembered_commits: Commits) -> Self {
        Self { remembered_commits, ..self }
    }

    pub fn upstream(&self) -> Upstream<'a> {
        Upstream { store: self.store, now: self.now }
    }

    pub fn inputs(&self) -> Option<ReleaseInputs<'a>> {
        ReleaseInputs::of(self.release, Some(self.seen), self.store)
    }

    /// The commits that have made its revisions, as far as they are known.
    pub fn commits(&self) -> &Commits {
        self.commits.get_or_init(|| {
            let mut commits = self.remembered_commits.clone();
            commits.extend(self.inputs().into_iter().flat_map(|inputs| inputs.commits(&self.seen.revisions)));
            commits
        })
    }

    pub fn hr(&self) -> Option<&'a HelmRelease> {
        self.release.hr.found().map(Arc::as_ref)
    }

    /// Its HelmRelease, unless that is suspended and so has a status that nothing keeps up.
    pub fn active_hr(&self) -> Option<&'a HelmRelease> {
        self.hr().filter(|hr| !hr.is_suspended())
    }

    /// The highest revision, if its body was read.
    pub fn newest(&self) -> Option<&'a Summary> {
        let highest = self.release.newest()?.revision;
        self.seen.revisions.first().map(Arc::as_ref).filter(|summary| summary.revision() == highest)
    }

    /// The status of the highest revision, from the best source that there is.
    pub fn status(&self) -> Status {
        if let Some(newest) = self.newest() {
            return newest.status;
        }
        if let Some(record) = self.release.newest() {
            return record.status;
        }
        self.hr().and_then(|hr| hr.history.first()).map(|reported| reported.status).unwrap_or_default()
    }

    pub fn last_good(&self) -> Option<&'a Summary> {
        self.seen.history().last_good()
    }

    /// The revision to roll back to, if the newest one failed and hrtop can roll back to another.
    pub fn way_back(&self) -> Option<u32> {
        let good = self.last_good().filter(|good| self.can_roll_back_to(good))?;
        self.newest()?.has_failed().then(|| good.revision())
    }

    /// Whether a rollback to this revision has something to undo, and nothing known would make its plan refuse.
    pub fn can_roll_back_to(&self, good: &Summary) -> bool {
        let is_readable = good.unparsed.is_none() && self.newest().is_some_and(|newest| newest.unparsed.is_none());
        let is_served = good
            .objects
            .iter()
            .all(|listed| *self.store.reach(Feed::Objects(Kind::of(&listed.id))) != Reach::NotServed);
        !good.meta.key.driver.is_helm2() && is_readable && is_served && self.has_changed_since(good)
    }

    /// Whether a later revision may have changed an object, so that a rollback to this one has something to undo.
    fn has_changed_since(&self, good: &Summary) -> bool {
        // One that got as far as waiting has put every object in place.
        let has_restored = |revision: &Summary| {
            let error = HelmError::within(&revision.description);
            revision.manifest_hash == good.manifest_hash && error.is_wait() && error.hook_event().is_none()
        };
        let revisions = self.seen.revisions.iter();
        let mut since =
            revisions.take_while(|revision| revision.revision() > good.revision() && !has_restored(revision));
        // A pre-upgrade hook runs before any object is written.
        since.any(|revision| {
            revision.manifest_hash != good.manifest_hash
                && HelmError::within(&revision.description).hook_event() != Some("pre-upgrade")
        })
    }

    /// The newest revision and the one that it went back to, if a person and not the controller made it.
    pub fn manual_rollback(&self) -> Option<(&'a Summary, u32)> {
        let hr = self.hr()?;
        let newest = self.newest().filter(|newest| newest.has_worked())?;
        let target = newest.rollback_of()?;
        let is_manual = if hr.controller.reports_revision {
            hr.known_revision.is_some_and(|known| known < newest.revision()) && !hr.is_acting()
        } else {
            !hr.legacy_phase().is_some_and(|phase| phase.is_rollback())
        };
        is_manual.then_some((newest, target))
    }

    /// Its status still describes a failure that a person has since rolled back from.
    pub fn is_held_after_rollback(&self) -> bool {
        self.hr().is_some_and(HelmRelease::is_suspended) && self.manual_rollback().is_some()
    }

    /// Whether the controller is in the middle of another attempt at something that has failed before.
    pub fn is_retrying(&self) -> bool {
        let Some(hr) = self.active_hr() else { return false };
        if hr.retries.failures == 0 || !hr.is_acting() || hr.is_ready() {
            return false;
        }
        // A success leaves the counts as they are, so the last outcome has to be a failure too.
        let mut finished = self.seen.revisions.iter().filter(|revision| !revision.status.is_in_flight());
        match finished.next() {
            Some(last) => !last.is_good() || last.rollback_of().is_some(),
            None => hr.retries.is_install && self.release.records.len() == self.seen.revisions.len(),
        }
    }

    pub fn provenance(&self) -> Option<Provenance> {
        let newest = self.newest()?;
        if self.hr().is_some() || newest.status == Status::Uninstalled {
            return None;
        }
        Some(self.store.provenance(self.release, newest, self.seen.origin.as_ref()))
    }

    /// Whether it is an old copy of a release that lives on under another name or driver.
    pub fn is_left_over(&self) -> bool {
        matches!(self.provenance(), Some(Provenance::Renamed(_) | Provenance::Migrated(_)))
    }

    pub fn timeout(&self) -> Duration {
        self.hr().map_or(DEFAULT_TIMEOUT, |hr| hr.timeout)
    }

    pub fn is_older_than(&self, time: Option<Timestamp>, limit: Duration) -> bool {
        text::is_older_than(time, limit, self.now)
    }

    pub fn ago(&self, time: Option<Timestamp>) -> String {
        text::ago(time, self.now)
    }

    /// A condition as a piece of evidence.
    pub fn quote(&self, condition: &Condition) -> String {
        let Condition { kind, status, reason, message, since } = condition;
        let duration = if since.is_some() { format!(" for {}", text::age(*since, self.now)) } else { String::new() };
        format!("{kind}={status} ({reason}){duration}: {message}")
    }
}

/// An object that every release lists must not cost the square of their number.
const MOST_OTHERS: usize = 8;

/// For each release, the objects that another release lists too, each with that other release.
#[derive(Default)]
pub struct Sharing(HashMap<StorageKey, Vec<(ObjectId, StorageKey)>>);

impl Sharing {
    /// The result does not depend on the order of `newest`.
    pub fn among<'a>(newest: impl Iterator<Item = &'a Summary>) -> Self {
        let mut listers: HashMap<&ObjectId, BTreeSet<&StorageKey>> = HashMap::new();
        for summary in newest.filter(|summary| summary.status != Status::Uninstalled) {
            for listed in &summary.objects {
                listers.entry(&listed.id).or_default().insert(&summary.meta.key);
            }
        }
        let mut sharing = Self::default();
        for (id, keys) in listers.into_iter().filter(|(_, keys)| keys.len() > 1) {
            for own in &keys {
                let others = keys.iter().filter(|other| *other != own).take(MOST_OTHERS);
                sharing.0.entry((*own).clone()).or_default().extend(others.map(|other| (id.clone(), (*other).clone())));
            }
        }
        sharing.0.values_mut().for_each(|shared| shared.sort());
        sharing
    }

    pub fn of(&self, release: &Release) -> &[(ObjectId, StorageKey)] {
        release.storage().and_then(|key| self.0.get(key)).map_or(&[], Vec::as_slice)
    }
}

/// All that it takes to follow the way from Git. It needs no release.
#[derive(Clone, Copy)]
pub struct Upstream<'a> {
    pub store: &'a Store,
    pub now: Timestamp,
}
