//! The comparison of one object, file or values document.

use serde_json::Value;

use super::changes::Comparison;
use super::{Change, Row, align};
use crate::json::FieldPath;
use crate::text::matches_glob;

/// Why a change is folded away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    ChartVersion,
    Ignored,
}

#[derive(Default)]
pub struct Section {
    /// `Kind/name`, or a file's name. Empty for values.
    pub object: String,
    /// Set when the object is not where the release is.
    pub namespace: String,
    pub is_hook: bool,
    pub rows: Vec<Row>,
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
}

impl Section {
    /// Both documents must be masked already. A missing one makes the whole a single change.
    pub fn new(object: impl Into<String>, before: Option<&Value>, after: Option<&Value>) -> Self {
        let comparison = match before.zip(after) {
            Some((before, after)) => Comparison::of(before, after),
            None => {
                Comparison { changes: vec![Change::new(FieldPath::default(), before, after)], reordered: Vec::new() }
            }
        };
        let notes = comparison.reordered.iter().map(|path| format!("the items of {path} changed places")).collect();
        Self {
            object: object.into(),
            rows: align::documents(before, after),
            changes: comparison.changes,
            notes,
            ..Self::default()
        }
    }

    /// Values are always there to compare, and an empty side shows as nothing rather than as `{}`.
    pub fn of_values(before: &Value, after: &Value) -> Self {
        let [left, right] = [before, after].map(|values| (!crate::json::is_empty(values)).then_some(values));
        Self { rows: align::documents(left, right), ..Self::new("", Some(before), Some(after)) }
    }

    pub fn of_text(object: impl Into<String>, before: Option<&str>, after: Option<&str>) -> Self {
        let rows = align::texts(before.unwrap_or_default(), after.unwrap_or_default());
        let differs = before.is_none() || after.is_none() || rows.iter().any(|row| row.differs);
        let change = differs.then(|| {
            Change::new(FieldPath::default(), before.map(Value::from).as_ref(), after.map(Value::from).as_ref())
        });
        Self { object: object.into(), rows, changes: change.into_iter().collect(), ..Self::default() }
    }

    pub fn is_unchanged(&self) -> bool {
        self.changes.is_empty() && self.notes.is_empty()
    }

    /// A pattern is a path, optionally after `Kind/name:`. It covers whatever is below it.
    pub(super) fn ignore(&mut self, patterns: &[String]) {
        for change in &mut self.changes {
            let is_match = |pattern: &String| {
                let (object, glob) =
                    pattern.split_once(':').filter(|(object, _)| object.contains('/')).unwrap_or(("*", pattern));
                let spellings =
                    |path: FieldPath| [path.to_string(), path.to_string().replace("[\"", ".").replace("\"]", "")];
                let ancestors = (0..=change.path.0.len())
                    .map(|length| FieldPath(change.path.0.iter().take(length).cloned().collect()));
                matches_glob(object, &self.object)
                    && ancestors.flat_map(spellings).any(|path| matches_glob(glob, &path))
            };
            if patterns.iter().any(is_match) {
                change.noise = Some(Noise::Ignored);
            }
        }
    }

    pub fn title(&self) -> String {
        let place = if self.namespace.is_empty() { String::new() } else { format!(" in {}", self.namespace) };
        format!("{}{place}{}", self.object, if self.is_hook { " (hook)" } else { "" })
    }
}
