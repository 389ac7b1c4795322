//! From the names, patterns and groups that a user gives to the contexts that they mean.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};

use crate::text::{matches_glob, some_of};

/// How many context names an error lists.
const CONTEXTS_SHOWN: usize = 12;

/// Each context comes once, in the order in which it was first named. A context hides a group of the same name.
pub fn choose_contexts(
    words: &[String],
    groups: &BTreeMap<String, Vec<String>>,
    available: &[String],
) -> anyhow::Result<Vec<String>> {
    let mut chosen: Vec<String> = Vec::new();
    for word in words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()) {
        let patterns: Vec<&str> = match groups.get(word) {
            Some(group) if !available.iter().any(|name| name == word) => group.iter().map(String::as_str).collect(),
            Some(_) | None => vec![word],
        };
        for pattern in patterns {
            let matching: Vec<&String> = available.iter().filter(|name| matches_glob(pattern, name)).collect();
            if matching.is_empty() {
                bail!("no context matches {pattern} (there are {})", some_of(available, CONTEXTS_SHOWN));
            }
            for name in matching {
                if !chosen.contains(name) {
                    chosen.push(name.clone());
                }
            }
        }
    }
    ensure!(!chosen.is_empty(), "name at least one context (there are {})", some_of(available, CONTEXTS_SHOWN));
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split(',').map(str::to_owned).collect()
    }

    fn choose(text: &str) -> anyhow::Result<String> {
        let groups = BTreeMap::from([("all".into(), words("staging,prod-*")), ("staging".into(), words("prod-us"))]);
        Ok(choose_contexts(&words(text), &groups, &words("prod-eu,prod-us,staging"))?.join(","))
    }

    #[test]
    fn names_patterns_and_groups_keep_their_order_without_repeats() {
        for (asked, expected) in [
            ("staging, prod-eu", "staging,prod-eu"),
            ("prod-us,prod-*", "prod-us,prod-eu"),
            ("all", "staging,prod-eu,prod-us"),
            ("staging", "staging"),
        ] {
            assert_eq!(choose(asked).unwrap(), expected, "{asked}");
        }
    }

    #[test]
    fn a_word_that_matches_nothing_is_an_error() {
        assert!(choose("staging,dev-*").unwrap_err().to_string().starts_with("no context matches dev-*"));
        assert!(choose(",").is_err());
    }
}
