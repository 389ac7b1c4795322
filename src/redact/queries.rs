//! Says where the secrets can be in each query's result.

use super::mask::Mask;
use super::redactor::Redact;
use crate::diagnose::{Live, LiveObject};
use crate::flux::Source;
use crate::k8s::Pod;
use crate::query::{
    AppliedBy, AppliedFrom, ChangingField, ChartSource, Debt, Document, EventGroup, Events, HandOver, Happening,
    History, Log, LoopReport, ManifestPart, Overview, Revision, RevisionGroup, TimelinePart,
};

impl Redact for Revision {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            description,
            change,
            value_paths,
            number: _,
            status: _,
            chart: _,
            updated: _,
            has_failed: _,
            rollback_of: _,
            is_pruned: _,
        } = self;
        description.hide(mask);
        change.hide(mask);
        let mut paths = value_paths.to_vec();
        paths.hide(mask);
        *value_paths = paths.into();
    }
}

impl Redact for History {
    fn hide(&mut self, mask: &Mask) {
        let Self { revisions, blind_spots } = self;
        revisions.hide(mask);
        blind_spots.hide(mask);
    }
}

impl Redact for TimelinePart {
    fn hide(&mut self, mask: &Mask) {
        let Self { happenings, blind_spots, revisions } = self;
        happenings.hide(mask);
        blind_spots.hide(mask);
        for (_, revision) in revisions {
            revision.hide(mask);
        }
    }
}

impl Redact for Happening {
    fn hide(&mut self, mask: &Mask) {
        let Self { summary, release: _, time: _, first_time: _, count: _, kind: _, is_failure: _ } = self;
        summary.hide(mask);
    }
}

impl Redact for Debt {
    fn hide(&mut self, mask: &Mask) {
        let Self { diff, edit, unread, release: _ } = self;
        diff.hide(mask);
        edit.hide(mask);
        unread.hide(mask);
    }
}

impl Redact for Document {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Document::Yaml(value) => value.hide(mask),
            Document::Notes(notes) => notes.hide(mask),
            Document::Manifest(parts) => parts.hide(mask),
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

impl Redact for Events {
    fn hide(&mut self, mask: &Mask) {
        let Self { groups, blind_spots } = self;
        groups.hide(mask);
        blind_spots.hide(mask);
    }
}

impl Redact for EventGroup {
    fn hide(&mut self, mask: &Mask) {
        let Self { message, object: _, reason: _, is_warning: _, count: _, last_seen: _ } = self;
        message.hide(mask);
    }
}

impl Redact for Log {
    fn hide(&mut self, mask: &Mask) {
        let Self { text, source: _ } = self;
        text.hide(mask);
    }
}

impl Redact for LoopReport {
    fn hide(&mut self, mask: &Mask) {
        let Self { row, fields, groups, total: _, last_at: _, rhythm: _, pruning: _ } = self;
        row.hide(mask);
        fields.hide(mask);
        groups.hide(mask);
    }
}

impl Redact for Overview {
    fn hide(&mut self, mask: &Mask) {
        let Self { row, live, sources, applied_by, managed: _, dependencies: _, dependants: _ } = self;
        row.hide(mask);
        live.hide(mask);
        sources.hide(mask);
        applied_by.hide(mask);
    }
}

impl Redact for Live {
    fn hide(&mut self, mask: &Mask) {
        let Self { objects, hook_pods } = self;
        objects.hide(mask);
        hook_pods.hide(mask);
    }
}

impl Redact for Pod {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            problem,
            images,
            fault,
            address: _,
            created: _,
            resource_version: _,
            container: _,
            is_restarting: _,
            restarts: _,
            unready_since: _,
            was_ready: _,
            has_ended: _,
            claims: _,
            secrets: _,
            controller: _,
        } = self;
        problem.hide(mask);
        images.hide(mask);
        // It holds the same messages as the problem does.
        *fault = None;
    }
}

impl Redact for HandOver {
    fn hide(&mut self, mask: &Mask) {
        let Self { row, revisions, actions, blind_spots, diffs, now: _ } = self;
        row.hide(mask);
        revisions.hide(mask);
        actions.hide(mask);
        blind_spots.hide(mask);
        for (_, diff) in diffs {
            diff.hide(mask);
        }
    }
}

impl Redact for ChangingField {
    fn hide(&mut self, mask: &Mask) {
        let Self { name, changes, times: _ } = self;
        name.hide(mask);
        changes.hide(mask);
    }
}

impl Redact for RevisionGroup {
    fn hide(&mut self, mask: &Mask) {
        let Self { newest, oldest: _, size: _ } = self;
        newest.hide(mask);
    }
}

impl Redact for ChartSource {
    fn hide(&mut self, mask: &Mask) {
        let Self { source, key: _ } = self;
        source.hide(mask);
    }
}

impl Redact for Source {
    fn hide(&mut self, mask: &Mask) {
        let Self {
            url,
            ready,
            key: _,
            shard: _,
            is_suspended: _,
            is_static: _,
            upstream: _,
            chart_version: _,
            revision: _,
            fetched_at: _,
        } = self;
        url.hide(mask);
        ready.hide(mask);
    }
}

impl Redact for AppliedBy {
    fn hide(&mut self, mask: &Mask) {
        let Self { details, name: _ } = self;
        match details {
            Ok(details) => details.hide(mask),
            Err(error) => error.hide(mask),
        }
    }
}

impl Redact for AppliedFrom {
    fn hide(&mut self, mask: &Mask) {
        let Self { repository, path, is_suspended: _, commit: _ } = self;
        repository.hide(mask);
        path.hide(mask);
    }
}

impl Redact for LiveObject {
    fn hide(&mut self, mask: &Mask) {
        let Self { drift, corrected, unready, pods, id: _, presence: _, replicas: _, restarted_at: _ } = self;
        drift.hide(mask);
        corrected.hide(mask);
        unready.hide(mask);
        pods.hide(mask);
    }
}
