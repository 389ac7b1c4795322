//! Structural comparison of documents, and its layout as aligned rows.

mod align;
mod changes;
mod chart;
mod desired;
mod emphasis;
pub mod live;
mod manifest;
mod outline;
mod pairing;
mod quantity;
mod section;
#[cfg(test)]
mod tests;
mod unified;

pub use align::{Cell, Row};
pub use changes::{Change, Kind, changes, differing_paths};
pub use chart::chart_sections;
pub use desired::{as_stored, desired_diff};
pub use manifest::manifest_changes;
use manifest::manifest_sections;
pub use outline::{Fold, Item, Side};
pub use section::{Noise, Section};

use crate::cluster::BlindSpot;
use crate::helm::Record;
use crate::mask::Mask;

/// Built from masked documents, so nothing in it needs masking again.
#[derive(Default)]
pub struct Diff {
    pub before: String,
    pub after: String,
    /// Only those in which something differs, but for a lone values document.
    pub sections: Vec<Section>,
    /// How many objects or files are the same on both sides.
    pub unchanged: usize,
    pub notes: Vec<String>,
    pub blind_spots: Vec<BlindSpot>,
    /// When the later of its records came in.
    pub records_arrived: Option<std::time::Instant>,
}

impl Diff {
    /// The objects of two revisions. Without the earlier one, everything is new.
    pub fn of_manifests(before: Option<&Record>, after: &Record, mask: &Mask) -> Self {
        let (sections, unchanged) = manifest_sections(before, after, mask);
        Self { sections, unchanged, ..Self::between(before, after) }
    }

    /// Has titles and nothing else yet.
    pub fn between(before: Option<&Record>, after: &Record) -> Self {
        let title = |record: &Record| format!("#{} {}", record.revision(), record.status());
        Self {
            before: before.map_or_else(|| "nothing".into(), title),
            after: title(after),
            records_arrived: before.map(|before| before.arrived).max(Some(after.arrived)),
            ..Self::default()
        }
    }

    /// Sets aside the changes that match one of the user's patterns.
    pub fn ignore(&mut self, patterns: &[String]) {
        self.sections.iter_mut().for_each(|section| section.ignore(patterns));
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Section, &Change)> {
        self.sections.iter().flat_map(|section| section.changes.iter().map(move |change| (section, change)))
    }

    /// Label churn is a difference, though a dull one. An ignored path is not.
    pub fn has_differences(&self) -> bool {
        self.changes().any(|(_, change)| change.noise != Some(Noise::Ignored))
    }
}
