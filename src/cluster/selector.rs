//! Label selectors, matched locally.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::json::Json;
use crate::text::pattern;

static TERM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(?<absent>!\s*)?(?<key>[\w./-]+)(?:\s*(?<sign>!=|==?)\s*(?<value>[^\s,()=!]*)|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\))?\s*(?:,|$)",
    )
});

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    key: String,
    /// Empty when any value will do.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|term| {
            let fits = label(&term.key)
                .is_some_and(|found| term.values.is_empty() || term.values.iter().any(|value| value == found));
            fits != term.negated
        })
    }

    /// The text form of a workload's `spec.selector`.
    pub fn text_of(selector: &Value) -> String {
        let labels = selector.entries("matchLabels").map(|(key, value)| format!("{key}={}", crate::json::plain(value)));
        let expressions = selector.items("matchExpressions").iter().map(|term| {
            let (key, values) = (term.text("key"), term.texts("values").join(","));
            match term.text("operator") {
                "In" => format!("{key} in ({values})"),
                "NotIn" => format!("{key} notin ({values})"),
                "DoesNotExist" => format!("!{key}"),
                _ => key.to_owned(),
            }
        });
        labels.chain(expressions).collect::<Vec<_>>().join(",")
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut terms, mut rest) = (Vec::new(), text.trim());
        while !rest.is_empty() {
            let found = TERM
                .captures(rest)
                .ok_or_else(|| format!("`{rest}` is not a label selector; write it like team=shop,tier!=dev"))?;
            let part = |name: &str| found.name(name).map(|part| part.as_str());
            let values = part("value").or(part("values")).into_iter().flat_map(|values| values.split(','));
            terms.push(Term {
                key: part("key").unwrap_or_default().into(),
                values: values.map(|value| value.trim().into()).collect(),
                negated: part("absent").is_some() || part("sign") == Some("!=") || part("set") == Some("notin"),
            });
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
