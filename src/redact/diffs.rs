//! Hides the secrets in diffs, in previews and in comparisons with Git.

use std::sync::Arc;

use serde_json::Value;

use super::mask::Mask;
use super::redactor::{Redact, redact};
use crate::diff::{Change, ChangeKind, Content, Diff, Excerpt, Noise, Section, Sentence};
use crate::json::{FieldPath, Segment};
use crate::query::{
    CheckoutSummary, Consequence, GitComparison, KustomizationFailure, Preview, PreviewFailure, ReleasePreview,
};
use crate::secrets::MASK_OPENING;

redact!(Diff: hides [sections, notes, blind_spots], keeps [before, after, unchanged, if_empty]);
redact!(Consequence: hides [text], keeps [weight]);
redact!(Preview: hides [diff, consequences, failure, gaps, warnings, chart, verification], keeps [action, changes_crds, versions, renderer, is_verified]);
redact!(ReleasePreview: hides [wait, preview], keeps [key, action]);
redact!(KustomizationFailure: hides [failure], keeps [key]);
redact!(CheckoutSummary: hides [failures, consequences, warnings, gaps], keeps [sources]);
redact!(GitComparison: hides [diff], keeps [commit, files]);

impl Redact for FieldPath {
    fn hide(&mut self, mask: &Mask) {
        let Self(steps) = self;
        for step in steps {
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
        let Self {
            path,
            kind,
            before,
            after,
            before_in,
            after_in,
            has_readable_values,
            noise,
            source: _,
            owner: _,
            restarts_pods: _,
            is_made_anew: _,
        } = self;
        let masked = (shown(before, before_in.take(), mask), shown(after, after_in.take(), mask));
        if (&masked.0, &masked.1) != (before, after) {
            // Two masks show that something changed, and nothing of its type.
            if *kind == ChangeKind::Retyped {
                *kind = ChangeKind::Changed;
            }
            // Two secrets that differ are a real difference, and how they differ is not for anyone to learn.
            noise.take_if(|noise| *noise == Noise::Names);
        }
        (*before, *after) = masked;
        *has_readable_values &= !after.as_str().is_some_and(|text| text.starts_with(MASK_OPENING));
        path.hide(mask);
    }
}

/// Whether a value is secret depends on where it stands, so it is masked in its document if that is known.
fn shown(value: &Value, excerpt: Option<Excerpt>, mask: &Mask) -> Value {
    match excerpt {
        Some(Excerpt { document, position }) => mask.value_at(&document, &position),
        None => mask.value(value),
    }
}

/// The sentence is made anew, so that nothing of it stays unmasked.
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
        let Self { content, notes, changes, object: _, namespace: _, is_hook: _ } = self;
        content.hide(mask);
        notes.hide(mask);
        let Some((before, after)) = content.texts() else { return changes.hide(mask) };
        // The one change of a text holds both sides whole.
        for change in changes {
            change.before = before.clone().into();
            change.after = after.clone().into();
        }
    }
}

impl Redact for PreviewFailure {
    fn hide(&mut self, mask: &Mask) {
        let (Self::WouldFail(text) | Self::Unavailable(text)) = self;
        text.hide(mask);
    }
}
