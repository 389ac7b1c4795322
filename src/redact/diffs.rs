//! Hides the secrets in changes, in diffs, and in sentences that mention changes.

use std::sync::Arc;

use serde_json::Value;

use super::mask::Mask;
use super::redactor::Redact;
use crate::diff::{Change, ChangeKind, Content, Diff, Excerpt, Noise, Section, Sentence};
use crate::json::{FieldPath, Segment};
use crate::secrets::MASK_OPENING;

impl Redact for FieldPath {
    fn hide(&mut self, mask: &Mask) {
        for step in &mut self.0 {
            match step {
                Segment::Key(key) => *key = mask.key(key),
                Segment::Named(name) => name.hide(mask),
                Segment::Index(_) => {}
            }
        }
    }
}

impl Redact for Change {
    fn hide(&mut self, mask: &Mask) {
        let before = shown(&self.before, self.before_in.take(), mask);
        let after = shown(&self.after, self.after_in.take(), mask);
        // Two masks show that something changed, and nothing of its type.
        if self.kind == ChangeKind::Retyped && (before != self.before || after != self.after) {
            self.kind = ChangeKind::Changed;
        }
        // Two secrets that differ are a real difference, and how they differ is not for anyone to learn.
        if self.noise == Some(Noise::Names) && (before != self.before || after != self.after) {
            self.noise = None;
        }
        if after.as_str().is_some_and(|text| text.starts_with(MASK_OPENING)) {
            self.has_readable_values = false;
        }
        self.before = before;
        self.after = after;
        self.path.hide(mask);
    }
}

/// Whether a value is secret depends on where it stands, so it is masked in its document if that is known.
fn shown(value: &Value, excerpt: Option<Excerpt>, mask: &Mask) -> Value {
    match excerpt {
        Some(Excerpt { document, position }) => mask.value_at(&document, &position),
        None => mask.value(value),
    }
}

impl Redact for Sentence {
    fn hide(&mut self, mask: &Mask) {
        let show_change = |change: &Change| {
            let mut shown = change.clone();
            shown.hide(mask);
            shown
        };
        *self = self.spelled_through(|text| mask.string(text), show_change).into();
    }
}

impl Redact for Arc<Value> {
    fn hide(&mut self, mask: &Mask) {
        *self = Arc::new(mask.value(self));
    }
}

impl Redact for Content {
    fn hide(&mut self, mask: &Mask) {
        match self {
            Content::Object { before, after } => {
                before.hide(mask);
                after.hide(mask);
            }
            Content::Values { before, after } => {
                before.hide(mask);
                after.hide(mask);
            }
            Content::File { before, after } => {
                before.hide(mask);
                after.hide(mask);
            }
            Content::Unparsed { before, after } => {
                for document in before.iter_mut().chain(after) {
                    *document = mask.unparsed(document);
                }
            }
        }
    }
}

impl Redact for Section {
    fn hide(&mut self, mask: &Mask) {
        self.content.hide(mask);
        self.notes.hide(mask);
        let Some((before, after)) = self.content.texts() else { return self.changes.hide(mask) };
        // The one change of a text holds both sides whole.
        for change in &mut self.changes {
            change.before = before.clone().into();
            change.after = after.clone().into();
        }
    }
}

impl Redact for Diff {
    fn hide(&mut self, mask: &Mask) {
        self.sections.hide(mask);
        self.notes.hide(mask);
        self.blind_spots.hide(mask);
    }
}
