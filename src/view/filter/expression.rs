//! A whole filter: words that must all hold, each with its alternatives.

use std::str::FromStr;

use super::term::FilterTerm;
use crate::app::{ShownIncident, ShownRow};
use crate::diagnose::Root;

/// The empty filter matches every row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// A row must match one alternative of each.
    groups: Vec<Vec<Alternative>>,
    text: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Alternative {
    is_negated: bool,
    /// One for each value that commas separate.
    terms: Vec<FilterTerm>,
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let joined = text.split('|').map(str::trim).collect::<Vec<_>>().join("|");
        let mut groups = Vec::new();
        for word in joined.split_whitespace() {
            groups.push(word.split('|').map(Alternative::parse).collect::<Result<_, _>>()?);
        }
        Ok(Self { groups, text: joined.split_whitespace().collect::<Vec<_>>().join(" ") })
    }
}

impl Alternative {
    fn parse(word: &str) -> Result<Self, String> {
        if word.is_empty() {
            return Err("`|` needs something on each side".into());
        }
        let negated = word.strip_prefix('!');
        if negated.is_some_and(|rest| rest.is_empty() || rest.starts_with('!')) {
            return Err("`!` needs a word right after it".into());
        }
        Ok(Self { is_negated: negated.is_some(), terms: FilterTerm::parse(negated.unwrap_or(word))? })
    }

    fn holds(&self, test: impl Fn(&FilterTerm) -> bool) -> bool {
        self.terms.iter().any(test) != self.is_negated
    }
}

impl Filter {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn matches(&self, row: &ShownRow) -> bool {
        self.holds(|term| term.matches(row))
    }

    fn holds(&self, test: impl Fn(&FilterTerm) -> bool) -> bool {
        self.groups.iter().all(|group| group.iter().any(|alternative| alternative.holds(&test)))
    }

    /// The terms that a row is found by, and not left out by.
    fn wanted(&self) -> impl Iterator<Item = &FilterTerm> {
        self.groups
            .iter()
            .flatten()
            .filter(|alternative| !alternative.is_negated)
            .flat_map(|alternative| &alternative.terms)
    }

    /// The incidents of which something matches, each with only its releases that do.
    pub fn incidents(&self, all: &[ShownIncident]) -> Vec<ShownIncident> {
        let narrowed = all.iter().map(|incident| incident.narrowed(|row| self.matches(row)));
        narrowed.filter(|incident| incident.rows().len() > 0 || self.finds_applier_of(incident)).collect()
    }

    pub fn finds_applier_of(&self, incident: &ShownIncident) -> bool {
        incident.appliers.iter().any(|applier| self.holds(|term| term.matches_applier(&incident.cluster, applier)))
    }

    /// Whether it asks for this cause by its name.
    pub fn names(&self, root: &Root) -> bool {
        self.wanted().any(|term| term.names(root))
    }

    /// Whether it has to be known which nodes every release is on.
    pub fn is_about_nodes(&self) -> bool {
        self.groups
            .iter()
            .flatten()
            .flat_map(|alternative| &alternative.terms)
            .any(|term| matches!(term, FilterTerm::Node(_)))
    }

    /// The row's images that the filter asked for. A list shows them, since nothing else in the row would.
    pub fn matched_images<'a>(&self, row: &'a ShownRow) -> Vec<&'a str> {
        let terms = Vec::from_iter(self.wanted());
        let images = row.health.images.iter().map(String::as_str);
        images.filter(|image| terms.iter().any(|term| term.is_about_image(row, image))).collect()
    }
}
