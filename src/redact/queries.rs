//! Says where the secrets can be in each query's result.

use super::mask::Mask;
use super::redactor::Redact;
use crate::diagnose::Live;
use crate::k8s::Pod;
use crate::query::{
    Debt, Document, EventGroup, Events, HandOver, Happening, History, Log, LoopReport, ManifestPart, Overview,
    Revision, TimelinePart,
};

impl Redact for Revision {
    fn hide(&mut self, mask: &Mask) {
        self.description.hide(mask);
        self.change.hide(mask);
        let mut paths = self.value_paths.to_vec();
        paths.hide(mask);
        self.value_paths = paths.into();
    }
}

impl Redact for History {
    fn hide(&mut self, mask: &Mask) {
        self.revisions.hide(mask);
        self.blind_spots.hide(mask);
    }
}

impl Redact for TimelinePart {
    fn hide(&mut self, mask: &Mask) {
        for (_, revision) in &mut self.revisions {
            revision.hide(mask);
        }
        self.happenings.hide(mask);
        self.blind_spots.hide(mask);
    }
}

impl Redact for Happening {
    fn hide(&mut self, mask: &Mask) {
        if self.may_quote_secrets {
            self.summary = mask.without_quotations(&self.summary);
        } else {
            self.summary.hide(mask);
        }
    }
}

impl Redact for Debt {
    fn hide(&mut self, mask: &Mask) {
        self.diff.hide(mask);
        self.edit.hide(mask);
        self.unread.hide(mask);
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
        self.groups.hide(mask);
        self.blind_spots.hide(mask);
    }
}

impl Redact for EventGroup {
    fn hide(&mut self, mask: &Mask) {
        if self.predates_secrets {
            self.message = mask.without_quotations(&self.message);
        } else {
            self.message.hide(mask);
        }
    }
}

impl Redact for Log {
    fn hide(&mut self, mask: &Mask) {
        self.text.hide(mask);
    }
}

impl Redact for LoopReport {
    fn hide(&mut self, mask: &Mask) {
        self.row.hide(mask);
        for field in &mut self.fields {
            field.name.hide(mask);
            field.changes.hide(mask);
        }
        for group in &mut self.groups {
            group.newest.hide(mask);
        }
    }
}

impl Redact for Overview {
    fn hide(&mut self, mask: &Mask) {
        self.row.hide(mask);
        self.live.hide(mask);
        for source in self.sources.iter_mut().filter_map(|status| status.source.as_mut()) {
            source.url.hide(mask);
            source.ready.hide(mask);
        }
        match self.applied_by.as_mut().map(|applied_by| &mut applied_by.details) {
            Some(Ok(Some(details))) => details.repository.hide(mask),
            Some(Err(error)) => error.hide(mask),
            Some(Ok(None)) | None => {}
        }
    }
}

impl Redact for Live {
    fn hide(&mut self, mask: &Mask) {
        self.hook_pods.hide(mask);
        for object in &mut self.objects {
            object.drift.hide(mask);
            object.unready.hide(mask);
            object.pods.hide(mask);
        }
    }
}

impl Redact for Pod {
    fn hide(&mut self, mask: &Mask) {
        self.problem.hide(mask);
        // It holds the same messages as the problem does.
        self.fault = None;
    }
}

impl Redact for HandOver {
    fn hide(&mut self, mask: &Mask) {
        self.row.hide(mask);
        self.revisions.hide(mask);
        self.actions.hide(mask);
        self.blind_spots.hide(mask);
        for (_, diff) in &mut self.diffs {
            diff.hide(mask);
        }
    }
}
