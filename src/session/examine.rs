//! Reads what the checks need to know about one release.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use super::attempt::read_attempt;
use super::inspect::inspect;
use super::interest::Depth;
use super::leftovers::{chart_crds, find_strays, idle_patches, skipped_crds};
use super::reader::Reader;
use super::sightings::AttemptKey;
use super::symptoms::{events_of, needs_events, pods_of_workload, warnings_about};
use crate::cluster::{BlindSpot, Error};
use crate::diagnose::{
    DesiredFacts, Examination, Facts, Rerender, Sighting, attempted_objects, failed_attempts,
    needs_helm_release_events, needs_live_objects, needs_older, workloads_of,
};
use crate::diff::{Change, as_stored, changes, manifest_changes};
use crate::flux::{ApplierKind, Desired, Family, HelmRelease};
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::json::FieldPath;
use crate::k8s::{PodFault, is_built_in};
use crate::secrets::{Loaded, Secrets};
use crate::store::{Feed, Fleet, Origin, Reach, RecordError, Release, heavy};

/// The open release has this many of its records read, for their secrets and for any that is corrupt.
pub const DEEP_REVISIONS: usize = 20;

/// The result of reading one release.
pub struct Examined {
    /// The release as it was when the reading began.
    pub release: Release,
    pub seen: Examination,
    pub secrets: Secrets,
    /// A Secret of values has changed since the status was written, so the status may quote what it held before.
    pub has_lost_secrets: bool,
    /// This may be deeper than was asked for.
    pub depth: Depth,
    pub ended: Instant,
    /// Something could not be read just now, and may be readable next time.
    pub should_retry: bool,
}

impl Examined {
    fn empty(release: &Release, depth: Depth) -> Self {
        Self {
            release: release.clone(),
            seen: Examination::default(),
            secrets: Secrets::default(),
            has_lost_secrets: false,
            depth,
            ended: Instant::now(),
            should_retry: false,
        }
    }

    /// Stands for an examination that panicked, so that it spoils one row and nothing waits for it for ever.
    pub fn failed(release: &Release, depth: Depth) -> Self {
        let mut examined = Self { has_lost_secrets: true, ..Self::empty(release, depth) };
        examined.seen.blind_spots.push(BlindSpot::new(release.id.to_string(), "hrtop had an internal error"));
        examined
    }
}

/// Whether examining the release at this depth would read anything.
pub fn needs_reading(release: &Release, fleet: &Fleet, depth: Depth) -> bool {
    match depth {
        Depth::Nothing => false,
        Depth::Listing => {
            let has_error = release.hr.as_ref().is_some_and(|hr| fleet.has_errors_about(hr));
            has_error || needs_records_for_row(release, fleet)
        }
        Depth::Objects | Depth::Checks | Depth::Live => true,
    }
}

fn needs_records_for_row(release: &Release, fleet: &Fleet) -> bool {
    let is_failing =
        release.hr.as_ref().is_some_and(|hr| hr.has_error() || (hr.is_acting() && hr.retries.failures > 0));
    is_failing || !is_described_by_status(release) || has_unsettled_workload(release, &[], fleet)
}

fn has_unsettled_workload(release: &Release, revisions: &[Arc<Summary>], fleet: &Fleet) -> bool {
    workloads_of(release, revisions, fleet).iter().any(|workload| workload.is_unsettled())
}

fn is_described_by_status(release: &Release) -> bool {
    let Some(newest) = release.newest() else { return true };
    release.hr.as_ref().is_some_and(|hr| hr.snapshot_of(newest).is_some())
}

pub async fn examine(reader: &Reader, fleet: &Fleet, release: &Release, depth: Depth, is_focus: bool) -> Examined {
    let mut examiner = Examiner { reader, fleet, release, is_focus, result: Examined::empty(release, depth) };
    if depth > Depth::Listing || needs_records_for_row(release, fleet) {
        examiner.read_revisions().await;
    }
    examiner.read_origin().await;
    if let Some(hr) = &release.hr
        && (depth >= Depth::Checks || fleet.has_errors_about(hr) || examiner.is_in_trouble())
    {
        examiner.read_values(hr).await;
    }
    // At this depth the release is out of sight, and only its list of objects matters.
    if depth != Depth::Objects {
        examiner.read_symptoms().await;
    }
    if depth >= Depth::Checks {
        examiner.compare_renders().await;
        examiner.find_unserved_kinds().await;
        examiner.find_leftovers().await;
        if depth == Depth::Live || needs_live_objects(&examiner.facts()) {
            examiner.read_live_objects().await;
        }
    }
    examiner.read_earlier_secrets().await;
    Examined { ended: Instant::now(), ..examiner.result }
}

struct Examiner<'a> {
    reader: &'a Reader,
    fleet: &'a Fleet,
    release: &'a Release,
    is_focus: bool,
    result: Examined,
}

impl Examiner<'_> {
    fn note_unread(&mut self, what: &str, error: impl Into<RecordError>) {
        let error = error.into();
        if let RecordError::Unavailable(error) = &error {
            // A record that was pruned a moment ago is no gap: the watch is about to say so.
            if error.is_not_found() {
                return;
            }
            self.result.should_retry |= error.is_passing();
        }
        self.result.seen.blind_spots.push(BlindSpot::new(format!("{what} of {}", self.release.id), error));
    }

    /// Notes a blind spot if there is an error. A dump is not expected to hold pods or events.
    fn unless_unread<T>(&mut self, what: &str, read: Result<T, Error>) -> Option<T> {
        match read {
            Ok(read) => return Some(read),
            Err(_) if self.reader.client().is_dump() => {}
            Err(error) => self.note_unread(what, error),
        }
        None
    }

    fn facts(&self) -> Facts<'_> {
        Facts::new(self.reader.now(), self.release, &self.result.seen, self.fleet)
    }

    fn is_in_trouble(&self) -> bool {
        self.attempt().is_some() || has_unsettled_workload(self.release, &self.result.seen.revisions, self.fleet)
    }

    fn newest(&self) -> Option<Arc<Summary>> {
        self.result.seen.revisions.first().cloned()
    }

    /// Notes a blind spot if it cannot be read.
    async fn body(&mut self, meta: &RecordMeta) -> Option<Arc<Record>> {
        match self.reader.records.body(meta).await {
            Ok(loaded) => {
                let (record, _) = self.result.secrets.open(loaded);
                self.result.secrets.add(&Secrets::among_values(Arc::new(record.values().clone())));
                Some(record)
            }
            Err(error) => {
                self.note_unread("the records", error);
                None
            }
        }
    }

    async fn read_revisions(&mut self) {
        for meta in self.release.records.iter().rev().take(DEEP_REVISIONS) {
            if !self.wants_older_revision() {
                break;
            }
            match self.summary(meta).await {
                Ok(loaded) => {
                    let summary = self.result.secrets.open(loaded);
                    self.result.seen.revisions.push(summary);
                }
                Err(RecordError::Unreadable(error)) => {
                    self.note_unread(&format!("revision {}", meta.revision), error.clone());
                    self.result.seen.unreadable.push((meta.revision, error));
                }
                Err(error @ (RecordError::Unavailable(_) | RecordError::Internal)) => {
                    return self.note_unread("the records", error);
                }
            }
        }
    }

    fn wants_older_revision(&self) -> bool {
        let revisions = &self.result.seen.revisions;
        // Helm lists a release by its newest readable record, and so do we.
        if revisions.is_empty() || self.is_focus {
            return true;
        }
        // A failure is behind the rollback or the retry that followed it, and a row gives its cause.
        let is_failing = self.release.hr.as_ref().is_some_and(|hr| !hr.is_ready() && hr.retries.failures > 0);
        let is_worth_it = self.result.depth >= Depth::Checks || (self.result.depth == Depth::Listing && is_failing);
        is_worth_it && needs_older(revisions, self.reader.now())
    }

    /// Keeps as much of the record as is likely to be asked for next.
    async fn summary(&self, meta: &RecordMeta) -> Result<Loaded<Arc<Summary>>, RecordError> {
        let records = &self.reader.records;
        if let Some(summary) = records.cached_summary(meta) {
            return summary;
        }
        let is_newest = self.release.newest().is_some_and(|newest| newest.uid == meta.uid);
        if is_newest && self.result.depth == Depth::Live {
            Ok(records.body(meta).await?.map(|(_, summary)| summary))
        } else if self.is_focus {
            records.summary_keeping_body(meta).await
        } else {
            records.summary(meta).await
        }
    }

    async fn read_origin(&mut self) {
        let depth = self.result.depth;
        if !self.release.claimants.is_empty() || depth == Depth::Objects {
            return;
        }
        let Some(newest) = self.newest() else { return };
        let may_be_legacy = if depth == Depth::Listing {
            self.fleet.helm_releases.keys().any(|key| key.family == Family::Legacy)
        } else {
            *self.fleet.reach(Feed::HelmReleases(Family::Legacy)) == Reach::Everywhere
        };
        match Origin::trace(self.reader.client(), &newest, may_be_legacy).await {
            Ok(origin) => self.result.seen.origin = origin,
            Err(error) => self.note_unread("the live objects", error),
        }
    }

    /// Reads the values that the HelmRelease asks for. Its errors can quote any of them.
    async fn read_values(&mut self, hr: &HelmRelease) {
        let references = &self.reader.references;
        let desired = self.result.secrets.open(references.desired(hr, None, self.fleet.inline_values_win()).await);
        self.result.has_lost_secrets =
            hr.has_error() && hr.status_changed.is_some() && desired.from_secrets.changed_at > hr.status_changed;
        // A finding about a release that waits quotes the error of the one that it waits for.
        for dependency in self.fleet.failing_dependencies(hr) {
            self.result.secrets.add(&references.secrets_of(dependency).await);
        }
        if !self.fleet.applier_errors(hr).is_empty() {
            self.read_secrets_of_appliers(hr).await;
        }
        if self.result.depth >= Depth::Checks {
            self.compare_values(hr, desired).await;
        }
    }

    async fn read_secrets_of_appliers(&mut self, hr: &HelmRelease) {
        let references = &self.reader.references;
        for key in self.fleet.appliers_above(hr) {
            if let Some(umbrella) = self.fleet.umbrella(key) {
                self.result.secrets.add(&references.secrets_of(umbrella).await);
            } else if key.kind == ApplierKind::Kustomization {
                self.result.secrets.add(&references.substituted_by(&key.namespace, &key.name).await);
            }
        }
    }

    async fn compare_values(&mut self, hr: &HelmRelease, mut desired: Desired) {
        let differing = self.differing_values(&mut desired).await;
        let seen = &mut self.result.seen;
        if self.reader.client().is_dump() && !hr.applier.has_managed_fields {
            let why = "not in the file; kubectl leaves them out without --show-managed-fields";
            seen.blind_spots.push(BlindSpot::new("managedFields", why));
        }
        for spot in &desired.blind_spots {
            seen.blind_spots.push(BlindSpot::new(format!("{} of {}", spot.what, self.release.id), &spot.why));
        }
        seen.desired = Some(DesiredFacts { differing, problems: desired.problems, changed_at: desired.changed_at });
    }

    async fn differing_values(&mut self, desired: &mut Desired) -> Vec<FieldPath> {
        let Some(newest) = self.newest() else { return Vec::new() };
        if !desired.is_complete() || newest.values_hash == Summary::hash_values(&desired.values) {
            return Vec::new();
        }
        let Some(record) = self.body(&newest.meta).await else { return Vec::new() };
        desired.lay_over(record.values());
        let differences = changes(&as_stored(record.values()), &as_stored(&desired.values));
        differences.into_iter().map(|change| change.path).collect()
    }

    /// Finds out how the two newest revisions differ, if they were made from the same chart and values.
    async fn compare_renders(&mut self) {
        let [newest, previous, ..] = self.result.seen.revisions.as_slice() else { return };
        let has_same_inputs =
            newest.chart == previous.chart && newest.untyped_values_hash == previous.untyped_values_hash;
        let is_identical = newest.manifest_hash == previous.manifest_hash && newest.values_hash == previous.values_hash;
        if !has_same_inputs || is_identical {
            return;
        }
        let newest = newest.meta.clone();
        let previous = previous.meta.clone();
        let Some(before) = self.body(&previous).await else { return };
        let Some(after) = self.body(&newest).await else { return };
        let values = changes(before.values(), after.values()).iter().map(Change::trimmed).collect();
        let mut manifest = manifest_changes(&before, &after);
        for (_, change) in &mut manifest {
            *change = change.trimmed();
        }
        manifest.sort_by_key(|(_, change)| change.restarts_pods);
        self.result.seen.rerender = Some(Rerender { values, manifest });
    }

    async fn find_unserved_kinds(&mut self) {
        let client = self.reader.client();
        if client.is_dump() {
            return;
        }
        let Some(newest) = self.newest() else { return };
        let kinds: BTreeSet<(&String, &String, &String)> =
            newest.objects.iter().map(|listed| (&listed.api_version, &listed.id.kind, &listed.id.group)).collect();
        let mut unserved = Vec::new();
        for (api_version, kind, group) in Vec::from_iter(kinds) {
            match client.resource(api_version, kind).await {
                Ok(_) => {}
                Err(Error::NotServed(_)) => {
                    // A custom kind that no version serves is a CRD that is not installed, which is another matter.
                    if is_built_in(group) || client.newest_resource(group, kind).await.is_ok() {
                        unserved.push((api_version, kind));
                    }
                }
                Err(error) => {
                    let spot = BlindSpot::new(format!("the kinds that {api_version} serves"), error);
                    self.result.seen.blind_spots.push(spot);
                }
            }
        }
        for listed in &newest.objects {
            if unserved.contains(&(&listed.api_version, &listed.id.kind)) {
                self.result.seen.unserved.push(format!("{} at {}", listed.id, listed.api_version));
            }
        }
    }

    async fn read_live_objects(&mut self) {
        self.result.depth = Depth::Live;
        let Some(newest) = self.newest() else { return };
        let Some(record) = self.body(&newest.meta).await else { return };
        let inspection = self.result.secrets.open(inspect(self.reader, self.release, &record, self.is_focus).await);
        let mut live = inspection.live;
        let hooks = self.result.seen.attempt.iter().flat_map(|attempt| &attempt.hooks);
        live.hook_pods = hooks.flat_map(|hook| hook.pods.clone()).collect();
        self.result.seen.live = Some(live);
        for spot in inspection.blind_spots {
            if !self.result.seen.blind_spots.contains(&spot) {
                self.result.seen.blind_spots.push(spot);
            }
        }
    }

    async fn find_leftovers(&mut self) {
        let Some(newest) = self.newest() else { return };
        let is_highest = self.release.newest().is_some_and(|record| record.uid == newest.meta.uid);
        if !is_highest || newest.status != Status::Deployed || newest.unparsed.is_some() {
            return;
        }
        let client = self.reader.client();
        let strays = find_strays(client, self.fleet, &self.result.seen.revisions).await;
        self.result.seen.strays = self.unless_unread("the stray objects", strays).unwrap_or_default();

        let is_rendered_so =
            |hr: &&Arc<HelmRelease>| hr.post_renders && hr.is_ready() && hr.changed_settings.is_empty();
        let hr = self.release.hr.as_ref().filter(is_rendered_so);
        // The first revision installs the CRDs itself.
        let may_skip_crds = newest.has_crds && newest.revision() > 1 && !client.is_dump();
        if hr.is_none() && !may_skip_crds {
            return;
        }
        let Some(record) = self.body(&newest.meta).await else { return };
        self.result.seen.idle_settings.extend(hr.into_iter().flat_map(|hr| idle_patches(hr, &record)));
        if may_skip_crds {
            let in_chart = heavy::run(move || chart_crds(&record)).await.unwrap_or_default();
            let skipped = skipped_crds(client, in_chart).await;
            let skipped = self.unless_unread("the CRDs", skipped).unwrap_or_default();
            self.result.seen.idle_settings.extend(skipped);
        }
    }

    /// The revision that is in flight, or else the last one if it failed.
    fn attempt(&self) -> Option<Arc<Summary>> {
        let revisions = &self.result.seen.revisions;
        let newest = revisions.first()?;
        if newest.status.is_in_flight() && newest.status != Status::PendingRollback {
            return Some(newest.clone());
        }
        // After a rollback by hand, the failure is only history.
        let is_open = newest.rollback_of().is_none() || self.release.hr.as_ref().is_some_and(|hr| !hr.is_ready());
        let failed = failed_attempts(revisions).first()?.revision();
        revisions.iter().find(|revision| is_open && revision.revision() == failed).cloned()
    }

    async fn read_symptoms(&mut self) {
        let client = self.reader.client();
        let mut explained_by_events = BTreeSet::new();
        for workload in workloads_of(self.release, &self.result.seen.revisions, self.fleet) {
            if !workload.is_unsettled() {
                continue;
            }
            let pods = pods_of_workload(client, &workload).await;
            let pods = self.unless_unread("the pods", pods).unwrap_or_default();
            let key = &workload.key;
            if needs_events(&workload, &pods) {
                explained_by_events.insert((key.kind.to_string(), key.namespace.clone(), key.name.clone()));
            }
            self.result.seen.pods.insert(key.clone(), pods);
        }
        self.read_attempt().await;
        let has_failure = self.release.hr.as_ref().is_some_and(|hr| hr.error().is_some())
            || !failed_attempts(&self.result.seen.revisions).is_empty() && self.attempt().is_some()
            || self.facts().is_retrying();
        if has_failure {
            explained_by_events.extend(attempted_objects(&self.facts()));
        }
        let warnings = warnings_about(client, &explained_by_events).await;
        self.result.seen.events = self.unless_unread("the events", warnings).unwrap_or_default();
        if let Some(hr) = &self.release.hr
            && needs_helm_release_events(&self.facts())
        {
            let events = events_of(client, hr).await;
            let events = self.unless_unread("the events", events).unwrap_or_default();
            self.result.seen.events.extend(events);
        }
    }

    async fn read_attempt(&mut self) {
        let hr = self.release.hr.as_ref();
        let summary = self.attempt();
        if summary.is_none() && hr.is_none_or(|hr| hr.is_ready()) {
            return self.reader.sightings.forget(&self.release.id);
        }
        // A retry that has only just begun has run no hook yet, and the failure before it has.
        let failed = failed_attempts(&self.result.seen.revisions).first().map(|failed| failed.meta.clone());
        let is_retry = self.facts().is_retrying();
        let meta = if is_retry { failed } else { None }.or(summary.as_ref().map(|summary| summary.meta.clone()));
        if let Some(meta) = meta
            && let Some(record) = self.body(&meta).await
        {
            let (attempt, outcome) = read_attempt(self.reader.client(), &record).await;
            self.unless_unread("the hooks", outcome);
            self.result.seen.attempt = Some(attempt);
        }
        let key = AttemptKey { inputs: summary.as_ref().map(|it| it.inputs()), generation: hr.map(|hr| hr.generation) };
        let seen = self.sight_pods(summary.as_deref()).await;
        self.result.seen.sightings = self.reader.sightings.note(&self.release.id, key, seen);
    }

    /// The pods that are worth remembering: those of its hooks, and those with a fault while Helm waits for them.
    async fn sight_pods(&self, attempt: Option<&Summary>) -> Vec<Sighting> {
        let seen = &self.result.seen;
        let at = self.reader.now();
        let mut sightings = Vec::new();
        if attempt.is_some_and(|attempt| attempt.status.is_pending()) {
            let faulty =
                seen.pods.values().flatten().filter(|pod| pod.fault.as_ref().is_some_and(PodFault::is_definite));
            sightings.extend(faulty.take(2).map(|pod| Sighting { pod: pod.clone(), at, hook: None }));
        }
        for hook in seen.attempt.iter().flat_map(|attempt| &attempt.hooks) {
            let Some(pod) = hook.pods.iter().max_by_key(|pod| pod.created) else { continue };
            // The log is a help and no more, so a user who may not read it gets no complaint.
            let log = self.reader.client().log(&pod.address, &pod.container, pod.is_restarting).await;
            sightings.push(Sighting { pod: pod.clone(), at, hook: Some((hook.id.clone(), log.unwrap_or_default())) });
        }
        sightings
    }

    /// A failure's message may quote what a Secret held at the time, which only that revision still knows.
    async fn read_earlier_secrets(&mut self) {
        let failed = self.result.seen.revisions.iter().filter(|revision| revision.has_failed());
        let failed: Vec<RecordMeta> = failed.map(|revision| revision.meta.clone()).collect();
        self.reader.records.add_earlier_secrets(&failed, &mut self.result.secrets).await;
    }
}
