//! Label selectors, matched locally.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::json::{Json, plain};
use crate::text::pattern;

/// Matches the first term of a selector, with the comma after it.
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)
        ^ \s* (?<absent> ! \s* )? (?<key> [\w./-]+ )
        (?:
            \s* (?<sign> != | ==? ) \s* (?<value> [^\s,()=!]* )      # tier=web
          | \s+ (?<set> in | notin ) \s* \( (?<values> [^()]* ) \)   # tier in (web, db)
        )?
        \s* (?: , | $ )",
    )
});

/// An object matches a selector if it matches all of its terms.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    /// It is empty when any value will do.
    values: Vec<String>,
    negated: bool,
}

impl Term {
    fn from_captures(found: &Captures) -> Self {
        let part = |name: &str| found.name(name).map(|part| part.as_str());
        let values = match part("value").or(part("values")) {
            Some(list) => list.split(',').map(|value| value.trim().to_owned()).collect(),
            None => Vec::new(),
        };
        let negated = part("absent").is_some() || part("sign") == Some("!=") || part("set") == Some("notin");
        Self { key: part("key").unwrap_or_default().into(), values, negated }
    }

    /// `label` is the value that the object has for this term's key.
    fn matches(&self, label: Option<&str>) -> bool {
        let is_listed = match label {
            Some(label) => self.values.is_empty() || self.values.iter().any(|value| value == label),
            None => false,
        };
        if self.negated { !is_listed } else { is_listed }
    }
}

impl Selector {
    /// `label` looks up the value that the object has for a key.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|term| term.matches(label(&term.key)))
    }

    /// The text form of a workload's `spec.selector`.
    pub fn text_of(selector: &Value) -> String {
        let mut terms = Vec::new();
        for (key, value) in selector.entries("matchLabels") {
            terms.push(format!("{key}={}", plain(value)));
        }
        for expression in selector.items("matchExpressions") {
            let key = expression.text("key");
            let values = expression.texts("values").join(",");
            let term = match expression.text("operator") {
                "In" => format!("{key} in ({values})"),
                "NotIn" => format!("{key} notin ({values})"),
                "DoesNotExist" => format!("!{key}"),
                _ => key.to_owned(),
            };
            terms.push(term);
        }
        terms.join(",")
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut terms = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let Some(found) = TERM.captures(rest) else {
                return Err(format!("`{rest}` is not a label selector; write it like team=shop,tier!=dev"));
            };
            terms.push(Term::from_captures(&found));
            rest = rest.get(found.get_match().end()..).unwrap_or_default();
        }
        Ok(Self(terms))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_matches_as_in_kubernetes() {
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(|key| (key == "a").then_some("1"));
        for text in ["", "a", "a=1", "a == 1", "b!=1", "!b", "a in (2, 1),b notin (1)"] {
            assert!(matches(text), "{text}");
        }
        for text in ["b", "a=", "a!=1", "!a", "a=1,b=1", "a notin (1)"] {
            assert!(!matches(text), "{text}");
        }
        assert!("a=1=2".parse::<Selector>().is_err());
    }
}
