//! One release as the list shows it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::interest::{ClusterId, Depth, ReleaseRef, Selection};
use super::main_image::main_image;
use crate::cluster::{Address, BlindSpot, Resource};
use crate::diagnose::{
    Acceptance, Code, Commits, Facts, Finding, JudgedObject, ObjectCounts, Root, Serving, Severity, State, TraceStep,
    Verdict, checks, diagnose, failed_read, is_judged, state_of, trace,
};
use crate::diff::Sentence;
use crate::flux::{Commit, Condition, ReportedRevision};
use crate::helm::{ChartRef, FailedRun, RecordMeta, Status, StorageKey, Summary};
use crate::json::FieldPath;
use crate::k8s::{ImageName, Kind, LiveWorkload, Pod, is_named_after};
use crate::render::GitMatch;
use crate::store::{Release, ReleaseVersion};

/// Differs whenever a page about the release may have changed, other than in the ages that it shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowVersion(u64);

impl RowVersion {
    pub(super) fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// Whether a release is serving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowHealth {
    /// `None` when it is not known.
    pub serving: Option<Serving>,
    pub unknown_because: &'static str,
    pub ready: i64,
    pub wanted: i64,
    /// The images that run.
    pub images: Vec<String>,
    /// The one of those that the release is about, unlike a sidecar's or an exporter's.
    pub main_image: Option<String>,
    /// The chart of the last revision that worked.
    pub chart: Option<ChartRef>,
}

/// A pod whose log can be read.
#[derive(Clone)]
pub struct PodName {
    pub name: String,
    /// The one that is likeliest to explain a failure comes first.
    pub containers: Vec<String>,
}

#[derive(Clone)]
pub struct Row {
    pub id: ReleaseRef,
    pub version: RowVersion,
    pub depth: Depth,
    /// Until the secrets that its messages may quote have been read, the messages are withheld.
    pub are_secrets_known: bool,
    pub state: State,
    pub why: Sentence,
    /// The worst comes first.
    pub findings: Vec<Finding>,
    pub conditions: Vec<Condition>,
    pub blind_spots: Vec<BlindSpot>,
    pub revision: Option<u32>,
    pub status: Option<Status>,
    pub chart: ChartRef,
    pub updated: Option<Timestamp>,
    pub target_namespace: String,
    pub failure: Option<FailedRun>,
    pub health: RowHealth,
    pub object_counts: ObjectCounts,
    /// It is empty unless the live objects were read, as they are for the open release.
    pub objects: Vec<JudgedObject>,
    /// Its objects were read, and at least one says that it is as it should be.
    pub is_judged: bool,
    /// The server failed to give something that its verdict needs.
    pub is_unread: bool,
    /// From the source to the pods.
    pub trace: Vec<TraceStep>,
    /// Failing ones come first, and then those that run. It is empty unless the live objects were read.
    pub pods: Vec<PodName>,
    /// The commits that have made its revisions, as far as they are known.
    pub commits: Commits,
    /// Whether Git has what it runs, for a release that is held.
    pub git: Option<GitMatch>,
    /// The last lines of a pod that has crashed.
    pub crash_log: Option<String>,
    /// The nodes that its pods are known to be on.
    pub nodes: BTreeSet<String>,
    pub internals: RowInternals,
}

/// What a row keeps to itself. It holds secrets, so only the row's methods give out parts of it.
#[derive(Clone)]
pub struct RowInternals {
    release: Release,
    newest: Option<Arc<Summary>>,
    /// A workload is short of pods or rolling out, or Helm is waiting for something.
    pub(super) has_pods_in_motion: bool,
    /// The kinds of its objects and pods, each with whether they could be read.
    kinds_read: BTreeMap<Kind, bool>,
}

impl Row {
    pub(super) fn new(
        cluster: &ClusterId,
        facts: &Facts,
        accepted: &[Acceptance],
        depth: Depth,
        are_secrets_known: bool,
    ) -> Self {
        let release = facts.release;
        let hr = facts.hr();
        let newest = facts.newest();
        let reported = reported_revision(release);
        let findings = diagnose(facts, accepted);
        let (state, why) = state_of(facts, &findings);
        let has_revision = release.newest().is_some() || reported.is_some();
        let health = health(facts, reported);
        let pods = pod_names(facts, health.main_image.as_deref());
        Self {
            id: cluster.release(release.id.clone()),
            version: RowVersion::default(),
            depth,
            are_secrets_known,
            state,
            why,
            trace: trace(facts, &findings),
            findings,
            conditions: hr.map(|hr| hr.conditions.clone()).unwrap_or_default(),
            blind_spots: facts.seen.blind_spots.clone(),
            revision: release.newest().map(|record| record.revision).or(hr.and_then(|hr| hr.known_revision)),
            status: has_revision.then(|| facts.status()),
            chart: chart(facts, reported),
            updated: newest.and_then(|newest| newest.deployed_at).or(reported.and_then(|it| it.deployed_at)),
            target_namespace: target_namespace(facts).into(),
            failure: facts.seen.history().failed_run(),
            health,
            object_counts: facts.objects.counts(),
            objects: if depth == Depth::Live { facts.objects.listing(facts.seen) } else { Vec::new() },
            is_judged: is_judged(facts),
            is_unread: failed_read(facts).is_some(),
            pods,
            commits: facts.commits().clone(),
            git: facts.seen.git.clone(),
            crash_log: facts.seen.crash_log.as_ref().map(|log| log.text.clone()),
            nodes: facts.objects.tree.nodes(facts.store).cloned().collect(),
            internals: RowInternals {
                has_pods_in_motion: !facts.health.is_settled()
                    || facts.objects.tree.members.iter().any(|it| it.needs_pod_list && it.dangling.is_some())
                    || (facts.status().is_in_flight() && !state.needs_attention()),
                kinds_read: kinds_read(facts),
                release: release.clone(),
                newest: facts.seen.revisions.first().cloned(),
            },
        }
    }

    /// Keeps what an earlier row said, while the examination that will replace it is on its way.
    pub(super) fn with_verdict_of(self, earlier: &Row) -> Self {
        Self {
            are_secrets_known: earlier.are_secrets_known,
            state: earlier.state,
            why: earlier.why.clone(),
            findings: earlier.findings.clone(),
            trace: earlier.trace.clone(),
            objects: earlier.objects.clone(),
            is_judged: earlier.is_judged,
            git: earlier.git.clone(),
            conditions: earlier.conditions.clone(),
            updated: self.updated.or(earlier.updated),
            ..self
        }
    }

    /// Whether a read has failed for it, or has been refused although it worked for the earlier row.
    pub(super) fn sees_less_than(&self, earlier: &Row) -> bool {
        let was_read = |kind: &Kind| earlier.internals.kinds_read.get(kind) == Some(&true);
        self.is_unread || self.internals.kinds_read.iter().any(|(kind, is_read)| !is_read && was_read(kind))
    }

    /// Whether its trouble can be that of a later row, for which something could not be read.
    pub(super) fn may_still_explain(&self, later: &Row) -> bool {
        let has_same_pods =
            later.health.serving.is_none() || self.internals.has_pods_in_motion == later.internals.has_pods_in_motion;
        let has_news = later.problems().any(|finding| self.finding(finding.code).is_none());
        self.problems().next().is_some()
            && (self.revision, self.status) == (later.revision, later.status)
            && self.conditions == later.conditions
            && has_same_pods
            && !has_news
    }

    /// Keeps the cause that was last known, and says how old it is. `age` is like `2m ago`.
    pub(super) fn with_old_verdict_of(self, known: &Row, age: &str) -> Self {
        let mut row = self.with_verdict_of(known);
        let marked = |sentence: &Sentence| Sentence::from(format!("as of {age}: ")).and(sentence.clone());
        row.why = marked(&row.why);
        for finding in &mut row.findings {
            finding.summary = marked(&finding.summary);
            finding.is_proved = false;
        }
        row
    }

    /// Whether showing one in place of the other would change nothing.
    pub(super) fn says_the_same_as(&self, other: &Row) -> bool {
        self.release_version() == other.release_version()
            && self.are_secrets_known == other.are_secrets_known
            && self.state == other.state
            && self.why == other.why
            && self.findings == other.findings
            && self.health == other.health
            && self.trace == other.trace
            && self.objects == other.objects
            && self.object_counts == other.object_counts
            && self.is_judged == other.is_judged
            && self.internals.has_pods_in_motion == other.internals.has_pods_in_motion
            && self.is_upgraded() == other.is_upgraded()
            && self.conditions == other.conditions
            && self.commits == other.commits
            && self.git == other.git
            && self.crash_log == other.crash_log
            && self.nodes == other.nodes
    }

    /// For pages that show only its HelmRelease and its records.
    pub fn release_version(&self) -> ReleaseVersion {
        self.internals.release.version()
    }

    pub fn is_examined(&self) -> bool {
        self.depth >= Depth::Checks
    }

    pub fn is_in(&self, selection: &Selection) -> bool {
        selection.includes(&self.internals.release)
    }

    pub fn finding(&self, code: Code) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.code == code)
    }

    /// The findings that are more than notes.
    pub fn problems(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.severity != Severity::Info)
    }

    /// The likeliest shared cause of its worst finding.
    pub fn root(&self) -> Option<&Root> {
        self.problems().next()?.roots.first()
    }

    /// The commit that has made its newest revision.
    pub fn commit(&self) -> Option<&Commit> {
        self.commits.get(&self.revision?)
    }

    /// The commits that still hold for the release as it is now. A new install uses the same numbers again.
    pub(super) fn commits_for(&self, release: &Release) -> Commits {
        let uid = |release: &'_ Release, number: u32| release.record(number).map(|record| record.uid.clone());
        let is_same = |number: u32| {
            uid(release, number).is_some() && uid(release, number) == uid(&self.internals.release, number)
        };
        self.commits.iter().filter(|(number, _)| is_same(**number)).map(|(number, it)| (*number, it.clone())).collect()
    }

    fn is_upgraded(&self) -> bool {
        let highest = self.internals.release.newest().map(|record| record.revision);
        let newest = self.internals.newest.as_ref().filter(|newest| Some(newest.revision()) == highest);
        newest.is_some_and(|newest| newest.revision() > 1 && !newest.is_rollback())
    }

    pub fn verdict(&self) -> Verdict<'_> {
        let depends_on = self.internals.release.hr.found().map_or(&[][..], |hr| &hr.depends_on);
        Verdict {
            id: &self.id.release,
            findings: &self.findings,
            depends_on,
            git: self.git.as_ref(),
            is_upgraded: self.is_upgraded(),
        }
    }

    /// Sorts the worst first, and keeps the releases of one incident together.
    pub fn rank(&self) -> impl Ord + '_ {
        let root = self.root();
        let code = self.findings.first().map(|finding| checks::rank(finding.code));
        // Whether it serves comes before whatever its deploy is doing.
        let worst =
            self.problems().map(Finding::state).filter(|state| *state <= State::Degraded).min().unwrap_or(self.state);
        (worst, self.state, root, code, self.id.namespace(), self.id.name(), &self.id)
    }

    /// Whether a workload, pod or image of its newest revision has this in its name. `word` is in lower case.
    /// A revision that has failed counts too, so that the image in an alert finds its release.
    pub fn mentions(&self, word: &str) -> bool {
        self.internals.newest.iter().flat_map(|newest| &newest.workloads).any(|workload| {
            is_named_after(word, &workload.id.name)
                || workload.id.to_string().to_lowercase().contains(word)
                || workload.images.iter().any(|image| image.to_lowercase().contains(word))
        })
    }

    pub fn has_helm_release(&self) -> bool {
        self.internals.release.hr.found().is_some()
    }

    /// It has no HelmRelease that can be seen, and may have one that cannot.
    pub fn is_manager_unknown(&self) -> bool {
        self.internals.release.hr.known().is_err()
    }

    pub fn helm_release_address(&self) -> Option<&Address> {
        Some(&self.internals.release.hr.found()?.address)
    }

    pub fn is_suspended(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.is_suspended())
    }

    pub fn is_held_out_of_git(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.notes.git_hold.is_some())
    }

    /// The commit that it has been rolled back from, along with others.
    pub fn held_commit(&self) -> Option<&Commit> {
        self.internals.release.hr.found()?.notes.held_commit.as_ref()
    }

    pub fn can_be_suspended(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.controller.can_be_suspended)
    }

    pub fn has_used_up_retries(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.has_used_up_retries())
    }

    pub fn can_reset_retries(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.controller.can_reset_retries)
    }

    /// Whether something applies its HelmRelease, such as a Kustomization.
    pub fn has_applier(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.applier.key.is_some())
    }

    pub fn is_remote(&self) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.is_remote)
    }

    /// Whether `spec.values` has this key although its applier does not set it.
    pub fn has_stale_value(&self, path: &FieldPath) -> bool {
        self.internals.release.hr.found().is_some_and(|hr| hr.applier.unowned.iter().any(|key| key.path == *path))
    }

    pub fn helm_name(&self) -> &str {
        self.internals.release.helm_name()
    }

    pub fn storage(&self) -> Option<&StorageKey> {
        self.internals.release.storage()
    }

    pub fn storage_namespace(&self) -> &str {
        self.internals.release.storage_namespace()
    }

    /// The oldest comes first.
    pub fn records(&self) -> &[RecordMeta] {
        &self.internals.release.records
    }
}

fn kinds_read(facts: &Facts) -> BTreeMap<Kind, bool> {
    let seen = facts.objects.tree.members.iter().filter_map(|member| member.sight.object());
    let mut kinds: BTreeMap<Kind, bool> = seen.map(|object| (object.kind, true)).collect();
    if facts.seen.lacks_pods || !facts.seen.pods.is_empty() {
        kinds.insert(Resource::POD.into(), !facts.seen.lacks_pods);
    }
    let unread = facts.objects.unread().filter(|(_, error)| error.is_some());
    kinds.extend(unread.map(|(member, _)| (Kind::of(&member.id), false)));
    kinds
}

/// What the HelmRelease's status says about the newest revision.
fn reported_revision(release: &Release) -> Option<&ReportedRevision> {
    let hr = release.hr.found()?;
    match release.newest() {
        Some(record) => hr.snapshot_of(record),
        None => hr.history.first(),
    }
}

fn chart(facts: &Facts, reported: Option<&ReportedRevision>) -> ChartRef {
    let newest = facts.newest().map(|newest| &newest.chart);
    let newest_readable = facts.seen.revisions.first().map(|readable| &readable.chart);
    if let Some(chart) = newest.or(reported.map(|reported| &reported.chart)).or(newest_readable) {
        return chart.clone();
    }
    match facts.hr() {
        Some(hr) if facts.release.records.is_empty() => ChartRef { name: hr.chart_name.clone(), ..ChartRef::default() },
        _ => ChartRef::default(),
    }
}

fn target_namespace<'a>(facts: &'a Facts) -> &'a str {
    if let Some(newest) = facts.newest() {
        return &newest.namespace;
    }
    facts.release.target_namespace()
}

fn health(facts: &Facts, reported: Option<&ReportedRevision>) -> RowHealth {
    let health = &facts.health;
    let (ready, wanted) = health.pods();
    let worked = facts.seen.history().last_applied();
    let mut by_workload: Vec<(&str, Vec<&String>)> =
        health.workloads.iter().map(|it| (&*it.workload.key.name, running_images(facts, &it.workload))).collect();
    // Where the workloads cannot be seen, the last revision that worked is the best evidence of what runs.
    if health.serving.is_none() && by_workload.is_empty() {
        let workloads = worked.iter().flat_map(|worked| &worked.workloads);
        by_workload.extend(workloads.map(|workload| (&*workload.id.name, workload.images.iter().collect())));
    }
    let reported = reported.filter(|reported| reported.status == Status::Deployed);
    let chart = worked.map(|worked| &worked.chart).or(reported.map(|reported| &reported.chart));
    let images = BTreeSet::from_iter(by_workload.iter().flat_map(|(_, images)| images.iter().copied()));
    // A workload that is scaled to zero, such as the idle half of a blue-green pair, runs no version.
    if health.workloads.iter().any(|it| it.workload.wanted > 0) {
        by_workload.retain(|(name, _)| {
            health.workloads.iter().any(|it| it.workload.key.name == *name && it.workload.wanted > 0)
        });
    }
    RowHealth {
        serving: health.serving,
        unknown_because: health.unknown_because,
        ready,
        wanted,
        main_image: main_image(&by_workload, facts.release.id.name(), chart, worked).cloned(),
        images: images.into_iter().cloned().collect(),
        chart: chart.cloned(),
    }
}

/// In a rollout that has stuck, the template names the new image while the ready pods still run the old one.
fn running_images<'a>(facts: &'a Facts, workload: &'a LiveWorkload) -> Vec<&'a String> {
    let pods = facts.seen.pods.get(&workload.key).into_iter().flatten();
    let ready = pods.filter(|pod| pod.fault.is_none() && pod.is_active());
    let of_pods: Vec<&String> = ready.flat_map(|pod| &pod.images).collect();
    if workload.is_unsettled() && !of_pods.is_empty() { of_pods } else { workload.images.iter().collect() }
}

fn pod_names(facts: &Facts, main_image: Option<&str>) -> Vec<PodName> {
    let Some(live) = &facts.seen.live else { return Vec::new() };
    let mut pods = Vec::from_iter(live.pods());
    let main_name = main_image.map(|image| ImageName::of(image).name);
    let place_of_main = |pod: &Pod| pod.images.iter().position(|image| Some(ImageName::of(image).name) == main_name);
    pods.sort_by_key(|pod| pod.fault.is_none().then(|| (!pod.is_active(), place_of_main(pod).is_none())));
    // The log of a hook's pod, or of one that has crashed, is remembered after the pod has been deleted.
    let is_gone = |pod: &&Pod| !live.pods().any(|other| other.address == pod.address);
    let gone = facts.seen.remembered_logs().map(|(pod, _)| pod).filter(is_gone);
    let failing = pods.partition_point(|pod| pod.fault.is_some());
    pods.splice(failing..failing, gone);
    let mut names: Vec<PodName> = Vec::new();
    for pod in pods {
        if !names.iter().any(|known| known.name == pod.address.name) {
            let mut containers = Vec::from_iter([&pod.container].into_iter().chain(&pod.other_containers).cloned());
            if let Some(main) = place_of_main(pod).filter(|main| pod.is_container_first && *main < containers.len()) {
                containers.swap(0, main);
            }
            names.push(PodName { name: pod.address.name.clone(), containers });
        }
    }
    names
}
