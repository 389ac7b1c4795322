//! Tells whether two texts differ only by the names of their releases.

use std::collections::HashSet;

use serde_json::Value;

use crate::json::{FieldPath, Segment, same};

/// Pairs of names that mean the same, one in each of two releases.
#[derive(Default)]
pub struct Names(Vec<(String, String)>);

impl Names {
    pub fn add(&mut self, before: &str, after: &str) {
        let pair = (before.to_owned(), after.to_owned());
        if before != after && !before.is_empty() && !after.is_empty() && !self.0.contains(&pair) {
            self.0.push(pair);
        }
    }

    /// A name counts only as a whole word. One name can stand for several others, as when a release is called after
    /// its namespace, so every way to read the texts is tried.
    pub fn explain(&self, before: &str, after: &str) -> bool {
        let mut tried = HashSet::new();
        let mut waiting = vec![(0, 0)];
        while let Some((mut left, mut right)) = waiting.pop() {
            loop {
                if left == before.len() && right == after.len() {
                    return true;
                }
                for (old, new) in &self.0 {
                    let next = (left + old.len(), right + new.len());
                    if has_word_at(before, left, old) && has_word_at(after, right, new) && tried.insert(next) {
                        waiting.push(next);
                    }
                }
                if before.as_bytes().get(left) != after.as_bytes().get(right) {
                    break;
                }
                left += 1;
                right += 1;
            }
        }
        false
    }

    pub fn explain_paths(&self, before: &FieldPath, after: &FieldPath) -> bool {
        let is_same_step = |steps: (&Segment, &Segment)| match steps {
            (Segment::Key(old), Segment::Key(new)) | (Segment::Named(old), Segment::Named(new)) => {
                self.explain(old, new)
            }
            (old, new) => old == new,
        };
        before.0.len() == after.0.len() && before.0.iter().zip(&after.0).all(is_same_step)
    }

    /// `key` is the one that the values stand under.
    pub fn explain_values(&self, key: &str, before: &Value, after: &Value) -> bool {
        match (before, after) {
            // An image that is tagged `staging` in one place and `prod` in the other is another image.
            (Value::String(old), Value::String(new)) if !matches!(key, "image" | "tag" | "repository") => {
                self.explain(old, new)
            }
            (Value::Array(old), Value::Array(new)) => {
                old.len() == new.len() && old.iter().zip(new).all(|(old, new)| self.explain_values(key, old, new))
            }
            (Value::Object(old), Value::Object(new)) => {
                let is_matched =
                    |(key, old): (&String, &Value)| new.get(key).is_some_and(|new| self.explain_values(key, old, new));
                old.len() == new.len() && old.iter().all(is_matched)
            }
            _ => same(before, after),
        }
    }
}

fn has_word_at(text: &str, start: usize, word: &str) -> bool {
    let bytes = text.as_bytes();
    let is_edge = |index: Option<usize>| !index.and_then(|it| bytes.get(it)).is_some_and(u8::is_ascii_alphanumeric);
    let end = start + word.len();
    bytes.get(start..end) == Some(word.as_bytes()) && is_edge(start.checked_sub(1)) && is_edge(Some(end))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn names() -> Names {
        let mut names = Names::default();
        names.add("web", "web-canary");
        names.add("web", "shop");
        names
    }

    #[test]
    fn only_whole_names_explain_a_difference() {
        for (before, after, is_explained) in [
            ("web", "web-canary", true),
            ("http://web.web.svc:80", "http://web-canary.shop.svc:80", true),
            ("web-db", "web-canary-db", true),
            ("é web", "é shop", true),
            ("web:80", "web-canary:81", false),
            ("webhook", "shophook", false),
            ("web", "", false),
        ] {
            assert_eq!(names().explain(before, after), is_explained, "{before} and {after}");
        }
    }

    #[test]
    fn an_image_is_never_a_name() {
        assert!(names().explain_values("", &json!({"host": "web"}), &json!({"host": "shop"})));
        assert!(!names().explain_values("", &json!({"image": "app:web"}), &json!({"image": "app:shop"})));
    }
}
