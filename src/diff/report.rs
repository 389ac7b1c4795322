//! The result of a comparison: a section for each object, file or values document that differs.

use super::change::{Change, Noise};
use super::section::Section;
use crate::cluster::BlindSpot;
use crate::helm::Record;
use crate::secrets::Loaded;

#[derive(Clone, Default)]
pub struct Diff {
    /// The titles of the two sides.
    pub before: String,
    pub after: String,
    /// A values document is listed even if it is unchanged. Other sections are listed only if they differ.
    pub sections: Vec<Section>,
    /// How many objects or files are the same on both sides.
    pub unchanged: usize,
    pub notes: Vec<String>,
    pub blind_spots: Vec<BlindSpot>,
    /// What to say if it has no changes, where "No differences" would claim too much.
    pub if_empty: Option<&'static str>,
}

impl Diff {
    /// A diff that has the titles of two revisions, and no sections yet.
    pub fn between(before: Option<&Record>, after: &Record) -> Self {
        Self {
            before: before.map_or_else(|| "nothing".into(), Self::title_of),
            after: Self::title_of(after),
            ..Self::default()
        }
    }

    pub fn title_of(record: &Record) -> String {
        format!("#{} {}", record.revision(), record.status())
    }

    /// Sets aside the changes that match one of the user's patterns.
    pub fn ignore(&mut self, patterns: &[String]) {
        for section in &mut self.sections {
            section.ignore(patterns);
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = (&Section, &Change)> {
        self.sections.iter().flat_map(|section| section.changes.iter().map(move |change| (section, change)))
    }

    /// A changed chart version label counts as a difference. An ignored path and the names of two releases do not.
    pub fn has_differences(&self) -> bool {
        self.changes().any(|(_, change)| !matches!(change.noise, Some(Noise::Ignored | Noise::Names)))
    }
}

impl Loaded<Diff> {
    /// Patterns have to be matched before redaction, which can hide the keys in a path.
    pub fn ignoring(self, patterns: &[String]) -> Self {
        self.map_unredacted(|mut diff| {
            diff.ignore(patterns);
            diff
        })
    }
}
