//! Says where the secrets can be in a release's row and in each query's result.

use super::mask::Mask;
use super::redactor::{Redact, redact};
use crate::cluster::Lost;
use crate::diagnose::{
    Finding, JudgedObject, LiveObject, LiveState, OwnedPod, Stage, StageState, StoppedApplier, TraceStep,
};
use crate::diff::Diff;
use crate::flux::{Condition, Source};
use crate::k8s::Pod;
use crate::query::{
    AppliedBy, AppliedFrom, ChangingField, ChartSource, Document, Episode, EventGroup, Events, HandOver, Happening,
    History, Log, LogState, LoopReport, ManifestPart, Overview, Revision, RevisionGroup, TimelinePart,
    UncommittedChange,
};
use crate::render::{GitAnswer, GitMatch};
use crate::session::{ReleaseRef, Row, RowHealth};
use crate::workspace::ClusterStatus;

redact!(
    Revision: hides [description, change, value_paths],
    keeps [number, status, chart, updated, has_failed, rollback_of, is_pruned, commit]
);
redact!(History: hides [revisions, blind_spots]);
redact!(TimelinePart: hides [happenings, blind_spots, revisions, episodes]);
redact!(Happening: hides [summary], keeps [release, time, first_time, count, kind, is_failure, root]);
redact!(Episode: hides [summary, log], keeps [release, state, root, began, ended, is_gone]);
redact!(UncommittedChange: hides [diff, edit, unread], keeps [release]);
redact!(Events: hides [groups, blind_spots]);
redact!(EventGroup: hides [message], keeps [object, reason, is_warning, count, last_seen]);
redact!(Log: hides [text, state], keeps [source, run, dropped_lines]);
redact!(LoopReport: hides [row, fields, groups], keeps [total, marks, rhythm, pruning]);
redact!(Overview: hides [row, live, sources, applied_by], keeps [managed, dependencies, dependants]);
redact!(LiveState: hides [objects, hook_pods, owned_pods]);
redact!(OwnedPod: hides [pod], keeps [owners]);
// The fault has the same messages as the problem does.
redact!(
    Pod: hides [problem, images],
    keeps [fault, address, created, resource_version, container, is_restarting, restarts, unready_since, was_ready,
    container_role, is_container_first, other_containers, node, template, is_deleting, is_server, has_ended, claims,
    secrets, controller],
    then |pod: &mut Pod| pod.fault = None
);
redact!(HandOver: hides [row, revisions, actions, blind_spots, diffs], keeps [now]);
redact!(ChangingField: hides [name, changes], keeps [times]);
redact!(RevisionGroup: hides [newest, trigger], keeps [oldest, size]);
redact!(ChartSource: hides [source], keeps [key]);
redact!(
    Source: hides [url, ready],
    keeps [key, shard, is_suspended, is_static, upstream, chart_version, revision, fetched_at, commit, writes, follows_commits]
);
redact!(AppliedBy: hides [details], keeps [name]);
redact!(AppliedFrom: hides [repository, path], keeps [is_suspended, commit]);
redact!(LiveObject: hides [drift, corrected, pods], keeps [id, presence, replicas, restarted_at]);

impl Redact for Document {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Document::Yaml(value) => value.hide(mask),
            Document::Notes(notes) => notes.hide(mask),
            Document::Manifest(parts) => parts.hide(mask),
        }
    }
}

impl Redact for LogState {
    fn hide(&mut self, mask: &Mask) {
        match self {
            LogState::Interrupted(error) | LogState::Refused(error) => error.hide(mask),
            LogState::Following | LogState::Waiting | LogState::Ended | LogState::Gone => {}
        }
    }
}

impl Redact for GitAnswer {
    fn hide(&mut self, mask: &Mask) {
        match self {
            GitAnswer::Differs(text) | GitAnswer::Unknown(text) => text.hide(mask),
            GitAnswer::Matches | GitAnswer::StillHasUndone => {}
        }
    }
}

impl Redact for ManifestPart {
    fn hide(&mut self, mask: &Mask) {
        match self {
            ManifestPart::Object(object) => object.hide(mask),
            ManifestPart::Unparsed { cause, text } => {
                cause.hide(mask);
                *text = mask.unparsed(text);
            }
        }
    }
}

impl Redact for (ReleaseRef, Revision) {
    fn hide(&mut self, mask: &Mask) {
        self.1.hide(mask);
    }
}

/// A diff with its title.
impl Redact for (&'static str, Diff) {
    fn hide(&mut self, mask: &Mask) {
        self.1.hide(mask);
    }
}

const WITHHELD: &str = "reading its values, to know what to hide…";

redact!(Condition: hides [message], keeps [kind, status, reason, since]);
redact!(Finding: hides [summary, evidence, fix], keeps [roots, since, code, cause, severity, is_proved, is_accepted, remedy]);
redact!(
    Row: hides [why, findings, conditions, blind_spots, health, trace, objects, git, crash_log],
    keeps [are_secrets_known, id, version, depth, state, revision, status, chart, updated, target_namespace,
    failure, pods, object_counts, is_judged, is_unread, commits, nodes, internals], then withhold_messages
);
redact!(
    ClusterStatus: hides [failure, stale, blind_spots],
    keeps [id, has_flux, is_readonly, is_logging_in, is_closed, is_loaded, has_failed_list, narrowed]
);
redact!(StoppedApplier: hides [finding], keeps [key, labels, target_namespace]);
redact!(GitMatch: hides [answer], keeps [commit, is_built]);
redact!(JudgedObject: hides [detail], keeps [id, parent, depth, relation, status, node]);
redact!(TraceStep: hides [detail], keeps [stage, name, state, revision]);
redact!(RowHealth: hides [images, main_image], keeps [serving, unknown_because, ready, wanted, chart]);
redact!(Lost: hides [error], keeps [since]);

/// Goes through every text of a row that can quote one of the controller's errors.
fn withhold_messages(row: &mut Row) {
    if row.are_secrets_known {
        return;
    }
    row.why = WITHHELD.into();
    row.git = None;
    row.crash_log = None;
    for finding in &mut row.findings {
        finding.summary = WITHHELD.into();
        finding.evidence.fill(WITHHELD.into());
        finding.evidence.dedup();
    }
    for step in row.trace.iter_mut().filter(|step| {
        step.state == StageState::Stopped || (step.state == StageState::Waiting && step.stage == Stage::Objects)
    }) {
        step.detail = WITHHELD.into();
    }
    for object in row.objects.iter_mut().filter(|object| object.status.is_unready()) {
        object.detail = WITHHELD.into();
    }
    for condition in &mut row.conditions {
        condition.message = WITHHELD.into();
    }
}
