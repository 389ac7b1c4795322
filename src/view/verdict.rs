//! A comparison summed up in one line: whether it differs, and in what.

use super::preview::has_manifest;
use crate::diff::{Diff, Noise};
use crate::query::{Preview, PreviewFailure};
use crate::redact::Redacted;
use crate::text::{Line, Tone, one_line, some_of};

const CHANGES_NAMED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Differs,
    Same,
    /// It could not be made, or only in part.
    Unknown,
    /// The release has nothing to compare with.
    Absent,
}

pub struct Verdict {
    pub difference: Difference,
    pub detail: String,
}

impl Verdict {
    pub fn new(difference: Difference, detail: impl AsRef<str>) -> Self {
        Self { difference, detail: one_line(detail.as_ref()) }
    }

    /// `if_same` says what an empty diff means.
    pub fn of_diff(diff: &Redacted<Diff>, if_same: &str) -> Self {
        if diff.has_differences() {
            return Self::new(Difference::Differs, changed_fields(diff));
        }
        match (diff.blind_spots.first(), diff.notes.first()) {
            (Some(spot), _) => Self::new(Difference::Unknown, format!("cannot read {}: {}", spot.what, spot.why)),
            // A diff's notes say what it leaves out.
            (None, Some(note)) => Self::new(Difference::Unknown, note),
            (None, None) => Self::new(Difference::Same, if_same),
        }
    }

    pub fn of_preview(preview: &Redacted<Preview>) -> Self {
        let consequence = preview.consequences.first().map(|gravest| gravest.text.clone());
        match &preview.failure {
            Some(failure @ PreviewFailure::WouldFail(_)) => Self::new(Difference::Differs, failure.sentence()),
            Some(PreviewFailure::Unavailable(why)) => Self::new(Difference::Unknown, why),
            None if preview.action.is_some() || (has_manifest(preview) && preview.diff.has_differences()) => {
                Self::new(Difference::Differs, consequence.unwrap_or_else(|| changed_fields(&preview.diff)))
            }
            None => match preview.gaps.first() {
                Some(gap) => Self::new(Difference::Unknown, gap),
                None => Self::new(Difference::Same, "Flux would not upgrade"),
            },
        }
    }

    pub fn label(&self) -> Line {
        match self.difference {
            Difference::Differs => Line::of(Tone::Warn, "≠ differs"),
            Difference::Same => Line::of(Tone::Good, "✔ same"),
            Difference::Unknown => Line::of(Tone::Warn, "? unknown"),
            Difference::Absent => Line::of(Tone::Dim, "· none"),
        }
    }
}

fn changed_fields(diff: &Diff) -> String {
    let changes = diff.changes().filter(|(_, change)| !matches!(change.noise, Some(Noise::Ignored)));
    let names = changes.map(|(section, change)| {
        let is_helm_release = section.object.starts_with("HelmRelease/") && !change.is_whole();
        let object = if is_helm_release { "" } else { &section.object };
        format!("{object} {}", change.path.tail(3)).trim().to_owned()
    });
    some_of(names, CHANGES_NAMED)
}
