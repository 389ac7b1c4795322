//! Mends the line breaks at the end of a document, which `helm template` does not print as the controller keeps them.
//!
//! Helm 3 trims each document and Helm 4 adds a line break to it. That changes a block of text that ends a document.

use std::collections::HashSet;

use serde_json::Value;

use crate::yaml;

/// The last line of each rendered document.
pub struct LastLines<'a>(HashSet<&'a str>);

impl<'a> LastLines<'a> {
    pub fn of(stream: &'a str) -> Self {
        Self(yaml::split(stream).iter().map(|document| last_line(document.text)).collect())
    }

    /// Ends such a block of text as it ends in the deployed object, which came from the same template.
    pub fn end_like(&self, rendered: &mut Value, deployed: &Value) {
        match (rendered, deployed) {
            (Value::Object(fields), Value::Object(deployed_fields)) => {
                for (key, field) in fields {
                    if let Some(deployed_field) = deployed_fields.get(key) {
                        self.end_like(field, deployed_field);
                    }
                }
            }
            (Value::Array(items), Value::Array(deployed_items)) => {
                if let (Some(item), Some(deployed_item)) = (items.last_mut(), deployed_items.last()) {
                    self.end_like(item, deployed_item);
                }
            }
            (Value::String(text), Value::String(deployed_text))
                if text.ends_with('\n') && self.0.contains(last_line(text)) =>
            {
                let breaks = deployed_text.len() - deployed_text.trim_end_matches('\n').len();
                *text = text.trim_end_matches('\n').to_owned() + &"\n".repeat(breaks);
            }
            _ => {}
        }
    }
}

fn last_line(text: &str) -> &str {
    text.trim_end().lines().next_back().unwrap_or_default().trim_start()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_text_that_ends_a_document_takes_the_deployed_ending() {
        let stream = "data:\n  first: |\n    one\n  last: |+\n    new\n    two\n\n";
        let mut rendered = yaml::parse(stream).unwrap();
        LastLines::of(stream).end_like(&mut rendered, &json!({"data": {"first": "one", "last": "old\ntwo"}}));
        assert_eq!(rendered, json!({"data": {"first": "one\n", "last": "new\ntwo"}}));
    }
}
