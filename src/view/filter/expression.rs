//! A whole filter: words that must all hold, each with its alternatives.

use std::str::FromStr;

use super::term::FilterTerm;
use crate::app::ShownRow;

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

    fn matches(&self, row: &ShownRow) -> bool {
        self.terms.iter().any(|term| term.matches(row)) != self.is_negated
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
        self.groups.iter().all(|group| group.iter().any(|alternative| alternative.matches(row)))
    }

    /// The row's images that the filter asked for. A list shows them, since nothing else in the row would.
    pub fn matched_images<'a>(&self, row: &'a ShownRow) -> Vec<&'a str> {
        let wanted = self.groups.iter().flatten().filter(|alternative| !alternative.is_negated);
        let terms: Vec<&FilterTerm> = wanted.flat_map(|alternative| &alternative.terms).collect();
        let images = row.health.images.iter().map(String::as_str);
        images.filter(|image| terms.iter().any(|term| term.is_about_image(row, image))).collect()
    }
}
