//! Reads what the checks need to know about one release.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use futures::future::{OptionFuture, join_all};

use super::interest::Depth;
use super::live::read_live_state;
use super::revisits::FollowUp;
use super::shared::Shared;
use crate::cluster::{BlindSpot, Error};
use crate::diagnose::{
    DesiredFacts, Examination, Facts, Quotes, RememberedPod, Rerender, Tree, TreeInputs, is_quiet, needs_live_objects,
    needs_older,
};
use crate::diff::{Change, as_stored, changes, manifest_changes};
use crate::flux::{Desired, Family, HelmRelease};
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::json::FieldPath;
use crate::k8s::is_built_in;
use crate::render::{GitQuestion, Readers};
use crate::secrets::{Loaded, Secrets};
use crate::store::{Feed, Freshness, LiveSource, Origin, Reach, RecordError, Release, ReleaseReader, Revisions, Store};

/// What one job of the scheduler has read about a release.
pub struct JobResult {
    /// The release as it was when the reading began.
    pub release: Release,
    pub seen: Examination,
    /// Its objects, by what has been seen and by the store as it was when the reading began.
    pub tree: OnceLock<Arc<Tree>>,
    /// `None` if they could not be worked out.
    pub secrets: Option<Secrets>,
    /// This may be deeper than was asked for.
    pub depth: Depth,
    pub ended: Instant,
    pub follow_up: FollowUp,
}

impl JobResult {
    pub fn empty(release: &Release, depth: Depth) -> Self {
        Self {
            release: release.clone(),
            seen: Examination::default(),
            tree: OnceLock::new(),
            secrets: None,
            depth,
            ended: Instant::now(),
            follow_up: FollowUp::default(),
        }
    }

    /// Stands for an examination that panicked, so that it spoils one row and nothing waits for it for ever.
    pub fn failed(release: &Release, depth: Depth) -> Self {
        let mut examined = Self::empty(release, depth);
        let spot = BlindSpot::new(release.id.to_string(), "hrtop had an internal error");
        examined.seen.failed_read = Some(spot.clone());
        examined.seen.blind_spots.push(spot);
        examined
    }
}

pub struct Examiner<'a> {
    pub cluster: &'a Shared,
    pub reader: &'a ReleaseReader,
    pub store: &'a Store,
    pub release: &'a Release,
    pub is_focus: bool,
    pub result: JobResult,
}

/// The open release has this many of its records read, for its history and for any that is corrupt.
const DEEP_REVISIONS: usize = 20;

/// Whether examining the release at this depth would read anything.
pub fn needs_reading(release: &Release, store: &Store, depth: Depth) -> bool {
    match depth {
        Depth::Nothing => false,
        Depth::Listing => {
            let has_error = release.hr.found().is_some_and(|hr| store.has_errors_about(hr));
            has_error || needs_records_for_row(release, store)
        }
        Depth::Objects | Depth::Checks | Depth::Live => true,
    }
}

fn needs_records_for_row(release: &Release, store: &Store) -> bool {
    let is_failing = release.hr.found().is_some_and(|hr| hr.has_error() || (hr.is_acting() && hr.retries.failures > 0));
    is_failing || !is_described_by_status(release) || {
        let tree = Tree::of(release, &Examination::default(), store);
        tree.workloads().any(|workload| workload.is_unsettled()) || tree.inputs() != TreeInputs::default()
    }
}

fn is_described_by_status(release: &Release) -> bool {
    let Some(newest) = release.newest() else { return true };
    release.hr.found().is_some_and(|hr| hr.snapshot_of(newest).is_some())
}

pub async fn examine(
    cluster: &Shared,
    store: &Arc<Store>,
    release: &Release,
    depth: Depth,
    is_focus: bool,
) -> JobResult {
    let values_freshness = if is_focus { Freshness::Fresh } else { Freshness::Cached };
    let reader = &cluster.release_reader(Freshness::Cached).relying_on(store.clone(), values_freshness);
    let mut examiner = Examiner { cluster, reader, store, release, is_focus, result: JobResult::empty(release, depth) };
    let is_one_of_many = depth == Depth::Live && !is_focus;
    let _room = OptionFuture::from(release.newest().filter(|_| is_one_of_many).map(|it| reader.reserve(it))).await;
    if depth > Depth::Listing || needs_records_for_row(release, store) {
        examiner.read_revisions().await;
    }
    examiner.read_origin().await;
    if let Some(hr) = release.hr.found()
        && depth >= Depth::Checks
    {
        examiner.compare_values(hr).await;
        examiner.compare_with_git(hr).await;
    }
    // At this depth the release is out of sight, and only its list of objects matters.
    if depth != Depth::Objects {
        examiner.read_objects().await;
        examiner.read_symptoms().await;
    }
    if depth >= Depth::Checks {
        examiner.compare_renders().await;
        examiner.find_unserved_kinds().await;
        examiner.find_leftovers().await;
        examiner.find_unread_values().await;
        examiner.find_unbumped_chart().await;
        if depth == Depth::Live || needs_live_objects(&examiner.facts()) {
            examiner.read_live_objects(is_one_of_many).await;
        }
    }
    let (_, secrets) = examiner.finish_reading().await.into_unredacted();
    examiner.result.seen.blind_spots = reader.blind_spots();
    examiner.result.follow_up.needs_polling = examiner.result.seen.rests_on_unwatched();
    examiner.result.follow_up.subscriptions = reader.take_subscriptions();
    JobResult { secrets: Some(secrets), ended: Instant::now(), ..examiner.result }
}

impl Examiner<'_> {
    pub fn note_unread(&mut self, what: &str, error: impl Into<RecordError>) {
        let error = error.into();
        if let RecordError::Unavailable(error) = &error {
            // A record that was pruned a moment ago is no gap: the watch is about to say so.
            if error.is_not_found() {
                return;
            }
            self.result.follow_up.should_retry |= error.is_passing();
        }
        if matches!(&error, RecordError::Internal)
            || matches!(&error, RecordError::Unavailable(error) if error.is_passing())
        {
            let spot = BlindSpot::new(format!("{what} of {}", self.release.id), &error);
            self.result.seen.failed_read.get_or_insert(spot);
        }
        self.reader.note_unread(format!("{what} of {}", self.release.id), error);
    }

    /// Notes a blind spot if there is an error. A dump is not expected to hold pods or events.
    pub fn unless_unread<T>(&mut self, what: &str, read: Result<T, Error>) -> Option<T> {
        match read {
            Ok(read) => return Some(read),
            Err(_) if self.reader.client().is_dump() => {}
            Err(error) => self.note_unread(what, error),
        }
        None
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts::new(self.cluster.now(), self.release, &self.result.seen, self.store, self.tree())
    }

    pub fn tree(&self) -> Arc<Tree> {
        self.result.tree.get_or_init(|| Arc::new(Tree::of(self.release, &self.result.seen, self.store))).clone()
    }

    /// For adding to what the tree is made from: the revisions, the health checks and the pods of Services.
    pub fn seen_for_new_tree(&mut self) -> &mut Examination {
        self.result.tree.take();
        &mut self.result.seen
    }

    pub fn newest(&self) -> Option<Arc<Summary>> {
        self.result.seen.revisions.first().cloned()
    }

    /// Notes a blind spot if it cannot be read.
    pub async fn body(&mut self, meta: &RecordMeta) -> Option<Arc<Record>> {
        match self.reader.body(meta).await {
            Ok((record, _)) => Some(record),
            Err(error) => {
                self.note_unread("the records", error);
                None
            }
        }
    }

    /// The revision that is in flight, or else the last one if it failed.
    pub fn attempt(&self) -> Option<Arc<Summary>> {
        let revisions = &self.result.seen.revisions;
        let newest = revisions.first()?;
        if newest.status.is_in_flight() && newest.status != Status::PendingRollback {
            return Some(newest.clone());
        }
        // After a rollback by hand, the failure is only history.
        let is_open = newest.rollback_of().is_none() || self.release.hr.found().is_some_and(|hr| !hr.is_ready());
        let failed = self.result.seen.history().failed_attempts().first()?.revision();
        revisions.iter().find(|revision| is_open && revision.revision() == failed).cloned()
    }

    /// Follows the release to its Secrets only if its row can quote something, which most rows cannot.
    async fn finish_reading(&self) -> Loaded<()> {
        let Self { reader, store, release, .. } = *self;
        let seen = &self.result.seen;
        let has_errors = release.hr.found().is_some_and(|hr| store.has_errors_about(hr))
            || self.tree().workloads().any(|workload| workload.is_unsettled());
        let quotes = seen.quotes();
        if !has_errors && !self.is_focus && quotes == Quotes::Nothing {
            return reader.finish_at_once(());
        }
        reader.about(release, if quotes == Quotes::Values { Revisions::All } else { Revisions::Newest });
        if seen.origin.is_some() {
            reader.note_abandoned(release);
        }
        if let Some(hr) = release.hr.found() {
            // A finding about a release that waits quotes the error of what it waits for.
            for dependency in store.failing_dependencies(hr) {
                reader.about_helm_release(dependency);
            }
            for (key, error) in store.failing_appliers(hr) {
                match store.umbrella(key) {
                    Some(umbrella) => reader.about_helm_release(umbrella),
                    None => reader.note_error(error, key),
                }
            }
        }
        for RememberedPod { pod, hook, .. } in &seen.remembered_pods {
            reader.note_pod(pod, hook.as_ref().map_or("", |(_, log)| log));
        }
        reader.finish(()).await
    }

    async fn read_revisions(&mut self) {
        let mut reads = Vec::new();
        for meta in self.release.records.iter().rev().take(self.revisions_surely_wanted()) {
            reads.push(self.summary(meta));
        }
        let mut read_together = join_all(reads).await.into_iter();
        for meta in self.release.records.iter().rev().take(DEEP_REVISIONS) {
            if !self.wants_older_revision() {
                break;
            }
            let summary = match read_together.next() {
                Some(summary) => summary,
                None => self.summary(meta).await,
            };
            match summary {
                Ok(summary) => self.seen_for_new_tree().revisions.push(summary),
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

    /// These are read side by side. Whether an older one is wanted depends on what they hold.
    fn revisions_surely_wanted(&self) -> usize {
        if self.is_focus {
            DEEP_REVISIONS
        } else if self.result.depth >= Depth::Checks && !is_quiet(self.release, self.cluster.now()) {
            2
        } else {
            1
        }
    }

    fn wants_older_revision(&self) -> bool {
        let revisions = &self.result.seen.revisions;
        // Helm lists a release by its newest readable record, and so do we.
        if revisions.is_empty() || self.is_focus {
            return true;
        }
        // A failure is behind the rollback or the retry that followed it, and a row gives its cause.
        let is_failing = self.release.hr.found().is_some_and(|hr| !hr.is_ready() && hr.retries.failures > 0);
        let is_worth_it = self.result.depth >= Depth::Checks || (self.result.depth == Depth::Listing && is_failing);
        is_worth_it && needs_older(&self.facts())
    }

    /// Keeps as much of the record as is likely to be asked for next.
    async fn summary(&self, meta: &RecordMeta) -> Result<Arc<Summary>, RecordError> {
        let is_newest = self.release.newest().is_some_and(|newest| newest.uid == meta.uid);
        if is_newest && self.result.depth == Depth::Live && !self.reader.has_summary(meta) {
            Ok(self.reader.body(meta).await?.1)
        } else if self.is_focus {
            self.reader.summary_keeping_body(meta).await
        } else {
            self.reader.summary(meta).await
        }
    }

    async fn read_origin(&mut self) {
        let depth = self.result.depth;
        if !self.release.claimants.is_empty() || depth == Depth::Objects {
            return;
        }
        let Some(newest) = self.newest() else { return };
        let has_legacy = self.store.helm_releases.keys().any(|key| key.family == Family::Legacy);
        // Only the legacy operator could mark its objects later.
        if !has_legacy && self.cluster.plain_records.get(&newest.meta.uid).is_some() {
            return;
        }
        let may_be_legacy = if depth == Depth::Listing {
            has_legacy
        } else {
            *self.store.reach(Feed::HelmReleases(Family::Legacy)) == Reach::Everywhere
        };
        match Origin::trace(self.reader.client(), &newest, may_be_legacy).await {
            Ok(None) if may_be_legacy && !has_legacy => self.cluster.plain_records.put(&newest.meta.uid, (), 1),
            Ok(origin) => self.result.seen.origin = origin,
            Err(error) => self.note_unread("the live objects", error),
        }
    }

    async fn compare_values(&mut self, hr: &HelmRelease) {
        let mut desired = self.reader.desired(hr, None, self.store.inline_values_win()).await;
        let differing = self.differing_values(&mut desired).await;
        if self.reader.client().is_dump() && !hr.applier.has_managed_fields {
            let what = "managedFields (kubectl saves them only with --show-managed-fields)";
            self.reader.note_unread(what, Error::NotInFile);
        }
        for spot in &desired.blind_spots {
            self.reader.note_unread(format!("{} of {}", spot.what, self.release.id), &spot.why);
        }
        self.result.seen.desired = Some(DesiredFacts {
            differing,
            problems: desired.problems,
            changed_at: desired.changed_at,
            last_write: desired.last_write,
            inputs: desired.inputs,
            unusable: desired.unusable,
        });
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

    /// For a release that is held, finds out whether Git has what it runs.
    async fn compare_with_git(&mut self, hr: &HelmRelease) {
        // For a plain suspend, the values that have been compared already say what a resume would change.
        let is_rolled_back = hr.is_suspended() && self.facts().manual_rollback().is_some();
        let is_held = is_rolled_back || hr.notes.git_hold.is_some() || hr.notes.held_commit.is_some();
        let Some(newest) = self.newest().filter(|_| is_held) else { return };
        let Some(running) = self.body(&newest.meta).await else { return };
        let undone = self.reader.last_attempt_before(self.release, &newest).await;
        let applier = self.store.kustomization_of(hr);
        let question = GitQuestion {
            hr,
            applier,
            source: applier.and_then(|applier| self.store.source_of(applier)),
            chart_source: self.store.chart_source(hr),
            inline_values_win: self.store.inline_values_win(),
            running: &running,
            undone: undone.as_deref(),
        };
        let git = question.ask(Readers { release: self.reader, renderer: &self.cluster.renderer }).await;
        self.result.seen.git = Some(git);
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
                Err(error) => self.reader.note_unread(format!("the kinds that {api_version} serves"), error),
            }
        }
        for listed in &newest.objects {
            if unserved.contains(&(&listed.api_version, &listed.id.kind)) {
                self.result.seen.unserved.push(format!("{} at {}", listed.id, listed.api_version));
            }
        }
    }

    async fn read_live_objects(&mut self, is_one_of_many: bool) {
        self.result.depth = Depth::Live;
        let Some(newest) = self.newest() else { return };
        let Some(record) = self.body(&newest.meta).await else { return };
        let source = if self.is_focus {
            LiveSource::Watched
        } else if is_one_of_many && !self.cluster.watches {
            LiveSource::Listed
        } else {
            LiveSource::Fresh
        };
        let mut live = read_live_state(self.reader, self.store, self.release, &record, source).await;
        let hooks = self.result.seen.attempt.iter().flat_map(|attempt| &attempt.hooks);
        live.hook_pods = hooks.flat_map(|hook| hook.pods.clone()).collect();
        live.owned_pods = self.owned_pods();
        self.result.seen.live = Some(live);
    }
}
