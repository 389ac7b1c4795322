//! What has been read about one release. `None` always means "not looked at", never "fine".

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::BlindSpot;
use crate::diff::Change;
use crate::flux::{Input, ValuesWrite};
use crate::helm::{DecodeError, History, HookEvent, Summary};
use crate::json::FieldPath;
use crate::k8s::{Event, Judgement, NodeState, ObjectId, Pod, PodFault, Replacement, WorkloadKey};
use crate::render::{GitAnswer, GitMatch};
use crate::store::Origin;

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
    pub live: Option<LiveState>,
    /// The pods of each workload that is short of pods or is rolling out.
    pub pods: BTreeMap<WorkloadKey, Vec<Pod>>,
    /// Those of some workload could not be read.
    pub lacks_pods: bool,
    /// The nodes of the pods whose own status does not say why they are not ready.
    pub nodes: BTreeMap<String, NodeState>,
    /// What the HelmRelease's expressions say of the objects that they cover.
    pub checked: BTreeMap<ObjectId, Judgement>,
    /// How many pods each Service has whose selector matches no template.
    pub selected_pods: BTreeMap<ObjectId, usize>,
    /// A hash of each message of an object whose secrets have been read.
    pub quoted: BTreeSet<u64>,
    /// The warnings about its workloads, hooks and pods, and the events of its HelmRelease.
    pub events: Vec<Event>,
    pub attempt: Option<Attempt>,
    /// What earlier examinations saw of attempts with the same chart and values.
    pub remembered_pods: Vec<RememberedPod>,
    /// The end of the log of a pod that has crashed. That pod may be gone by now.
    pub crash_log: Option<CrashLog>,
    /// For a release that is suspended or has a hold.
    pub git: Option<GitMatch>,
    pub strays: Vec<Stray>,
    pub idle_settings: Vec<IdleSetting>,
    pub blind_spots: Vec<BlindSpot>,
    /// The first of them that is due to a failure of the server or of hrtop, and not to a lack of rights.
    pub failed_read: Option<BlindSpot>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quotes {
    Nothing,
    /// What a controller, Helm or a pod has said.
    Messages,
    /// Also what a revision or a live object holds.
    Values,
}

impl Examination {
    pub fn history(&self) -> History<'_> {
        History(&self.revisions)
    }

    /// The logs that are kept of pods which may be gone.
    pub fn remembered_logs(&self) -> impl Iterator<Item = (&Pod, &str)> {
        let of_hooks = self.remembered_pods.iter().filter_map(|it| Some((&it.pod, it.hook.as_ref()?.1.as_str())));
        of_hooks.chain(self.crash_log.iter().map(|log| (&log.pod, log.text.as_str())))
    }

    /// The status of a pod on a lost node is out of date, so the node counts.
    pub fn fault_of(&self, pod: &Pod) -> Option<PodFault> {
        let fault = pod.fault.clone()?;
        let is_lost = matches!(self.nodes.get(&pod.node), Some(NodeState::Lost(_)));
        Some(if is_lost && !fault.is_definite() { PodFault::NodeLost { node: pod.node.clone() } } else { fault })
    }

    /// The pods that have been read for a workload.
    pub fn pods_of(&self, workload: &WorkloadKey) -> &[Pod] {
        let mut live = self.live.iter().flat_map(|live| &live.objects);
        let of_live =
            || Some(&live.find(|it| it.id.name == workload.name && it.id.kind == workload.kind.as_ref())?.pods);
        self.pods.get(workload).or_else(of_live).map_or(&[], Vec::as_slice)
    }

    /// Whether a node, a hook or the pods of a Service could change the verdict. No watch shows those.
    pub fn rests_on_unwatched(&self) -> bool {
        let may_be_on_lost_node = |pod: &Pod| pod.fault.as_ref().is_some_and(|fault| !fault.is_definite());
        self.pods.values().flatten().any(may_be_on_lost_node)
            || !self.nodes.is_empty()
            || !self.selected_pods.is_empty()
            || self.attempt.as_ref().is_some_and(|attempt| !attempt.hooks.is_empty())
    }

    /// What a finding could quote from it. Every field is named, so that a new one has to be decided about.
    pub fn quotes(&self) -> Quotes {
        let Self {
            revisions,
            rerender,
            desired,
            live,
            pods,
            events,
            attempt,
            remembered_pods,
            idle_settings,
            checked,
            quoted,
            crash_log,
            git,
            nodes: _,
            selected_pods: _,
            failed_read: _,
            unreadable: _,
            origin: _,
            unserved: _,
            strays: _,
            blind_spots: _,
            lacks_pods: _,
        } = self;
        let has_changes = attempt.as_ref().is_some_and(|it| !it.refused.is_empty() || !it.new_values.is_empty());
        if rerender.is_some() || has_changes || live.iter().flat_map(LiveState::drift).next().is_some() {
            return Quotes::Values;
        }
        let mut all_pods = pods.values().flatten().chain(live.iter().flat_map(LiveState::pods));
        let has_message = revisions.iter().any(|revision| revision.has_failed())
            || desired.iter().any(|desired| !desired.problems.is_empty() || !desired.differing.is_empty())
            || all_pods.any(|pod| pod.problem.is_some())
            || checked.values().any(|judgement| judgement.status.is_unready())
            || !quoted.is_empty()
            || attempt.is_some()
            || crash_log.is_some()
            || git.as_ref().is_some_and(|git| git.answer != GitAnswer::Matches)
            || !(events.is_empty() && remembered_pods.is_empty() && idle_settings.is_empty());
        if has_message { Quotes::Messages } else { Quotes::Nothing }
    }
}

/// More about the newest revision that failed, failed its tests, or is still in flight.
#[derive(Default)]
pub struct Attempt {
    /// The hooks and tests that failed or are running.
    pub hooks: Vec<ObservedHook>,
    /// The workloads that it gives a strategy other than RollingUpdate, with no `rollingUpdate` block.
    pub without_rolling_update: Vec<ObjectId>,
    /// The hooks that run after the wait, and so have not run, each with its event.
    pub later_hooks: Vec<(ObjectId, HookEvent)>,
    /// The objects that the server would not change, because a field is immutable.
    pub refused: Vec<RefusedChange>,
    /// How its values differ from those of the last revision that worked.
    pub new_values: Vec<Change>,
}

pub struct RefusedChange {
    pub id: ObjectId,
    /// From the live object to the manifest's, in the fields that the server named.
    pub changes: Vec<Change>,
    /// How it can be deleted, if that loses nothing that Helm does not make again.
    pub replacement: Option<Replacement>,
}

#[derive(Clone)]
pub struct ObservedHook {
    pub id: ObjectId,
    /// The events that it runs on.
    pub events: Vec<String>,
    pub has_failed: bool,
    /// Helm deletes its earlier object before it runs it again.
    pub is_replaced: bool,
    /// When its live object was made. It is `None` if there is none.
    pub created: Option<Timestamp>,
    pub pods: Vec<Pod>,
}

impl ObservedHook {
    pub fn is_test(&self) -> bool {
        self.events.iter().any(|event| event.starts_with("test"))
    }
}

/// A pod as it was once seen. Remediation and delete policies remove the pods that explain a failure.
#[derive(Clone)]
pub struct RememberedPod {
    pub pod: Pod,
    pub at: Timestamp,
    /// The hook that made it, and the pod's log.
    pub hook: Option<(ObjectId, String)>,
}

#[derive(Clone)]
pub struct CrashLog {
    pub pod: Pod,
    pub text: String,
}

/// A live object that is annotated for the release, and that its manifest does not list.
pub struct Stray {
    pub id: ObjectId,
    /// The failed revision that lists it, if one does.
    pub made_by: Option<u32>,
    /// It has Helm's `keep` policy, so it was left on purpose.
    pub is_kept: bool,
    /// A revision lists it, or Helm has written it. Otherwise its marks may only have been pasted.
    pub is_from_helm: bool,
}

pub enum IdleSetting {
    /// Describes a patch or an image change that matches nothing.
    PostRenderer(String),
    /// A live CRD lacks something that the chart's copy has.
    SkippedCrd { name: String, lacks: String },
    /// A value that is still set, and that this earlier version of the chart read.
    UnreadValue { path: FieldPath, earlier_version: String },
    /// These files of the chart differ in Git, where its version is the deployed one.
    UnbumpedChart { files: Vec<String> },
}

/// How the two newest revisions differ, when their chart and values are the same or nearly so.
pub struct Rerender {
    pub values: Vec<Change>,
    pub manifest: Vec<(ObjectId, Change)>,
}

#[derive(Default)]
pub struct DesiredFacts {
    /// Against the newest revision. Empty when the values are partial.
    pub differing: Vec<FieldPath>,
    pub problems: Vec<String>,
    pub changed_at: Option<Timestamp>,
    /// The object in `valuesFrom` that was written last.
    pub last_write: Option<ValuesWrite>,
    pub inputs: Vec<Input>,
    /// The object that the first of the problems is about.
    pub unusable: Option<ObjectId>,
}

#[derive(Clone, Default)]
pub struct LiveState {
    pub objects: Vec<LiveObject>,
    /// The pods of a hook that failed or is running.
    pub hook_pods: Vec<Pod>,
    pub owned_pods: Vec<OwnedPod>,
}

/// A pod that no workload of the manifest has made, such as an operator's or a CronJob's.
#[derive(Clone)]
pub struct OwnedPod {
    pub pod: Pod,
    /// Its owner, that one's owner, and so on.
    pub owners: Vec<ObjectId>,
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
    /// The fields that Flux has put back after drift, where the object shows that.
    pub corrected: Vec<FieldPath>,
    /// Ready and wanted.
    pub replicas: Option<(i64, i64)>,
    pub restarted_at: Option<Timestamp>,
    pub pods: Vec<Pod>,
}

impl LiveState {
    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        let of_objects = self.objects.iter().flat_map(|object| &object.pods);
        self.hook_pods.iter().chain(of_objects).chain(self.owned_pods.iter().map(|owned| &owned.pod))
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
