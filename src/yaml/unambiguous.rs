//! Whether a document means the same in YAML 1.1, which Helm reads, and in YAML 1.2, which Kustomize reads.

use std::collections::HashSet;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::scalar::{Plain, resolve};
use super::write::TIME_LIKE;

/// A map or a list that is being read.
enum Open {
    Map { keys: HashSet<String>, expects_key: bool },
    List,
}

/// It holds only for the simplest YAML: no tags, aliases or repeated keys, and one spelling of each number and boolean.
pub fn is_unambiguous(document: &str) -> bool {
    let mut open = Vec::new();
    for event in Parser::new_from_str(document) {
        let Ok((event, _)) = event else { return false };
        let (scalar, opens) = match event {
            Event::Scalar(text, style, _, None) => (Some((text, style == ScalarStyle::Plain)), None),
            Event::MappingStart(_, _, None) => (None, Some(Open::Map { keys: HashSet::new(), expects_key: true })),
            Event::SequenceStart(_, _, None) => (None, Some(Open::List)),
            Event::Scalar(..) | Event::MappingStart(..) | Event::SequenceStart(..) | Event::Alias(_) => return false,
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        if let Some(Open::Map { keys, expects_key }) = open.last_mut() {
            let is_new_text = scalar.as_ref().is_some_and(|(text, is_plain)| {
                !*expects_key || ((!is_plain || matches!(resolve(text), Plain::Text)) && keys.insert(text.to_string()))
            });
            if *expects_key && !is_new_text {
                return false;
            }
            *expects_key = !*expects_key;
        }
        if scalar.is_some_and(|(text, is_plain)| is_plain && !has_one_meaning(&text)) {
            return false;
        }
        open.extend(opens);
    }
    true
}

fn has_one_meaning(plain: &str) -> bool {
    match resolve(plain) {
        Plain::Text => plain != "<<" && !TIME_LIKE.is_match(plain),
        Plain::Typed(value) => value.is_null() || value.to_string().as_str() == plain,
        Plain::NotFinite => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_simplest_yaml_passes() {
        assert!(is_unambiguous("# note\na: {b: 1, c: 0.5, d: 'yes', e: [true, ~, x], f: }\nb: |\n  on\n"));
        for text in [
            "a: yes",
            "a: 2024-01-31",
            "a: 0644",
            "a: 1.0",
            "a: 1\na: 2",
            "1: a",
            "a: !!str b",
            "a: &b {}\nc: *b",
            "a: [",
        ] {
            assert!(!is_unambiguous(text), "{text}");
        }
    }
}
