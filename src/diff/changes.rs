//! The fields in which two documents differ.

use serde::Serialize;
use serde_json::Value;

use super::Noise;
use super::pairing::{is_reordered, list_items, pick};
use crate::helm::managed_fields::Owner;
use crate::json::{FieldPath, Step, plain, same};
use crate::yaml::inline;

/// Longer values are left out of a one-line description. Cutting one could expose the start of a secret.
const LONGEST_SHOWN: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Added,
    Removed,
    Changed,
    /// The same text with another type: `1` and `"1"`.
    Retyped,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub kind: Kind,
    pub before: Value,
    pub after: Value,
    pub noise: Option<Noise>,
    pub restarts_pods: bool,
    /// For a desired value, where it comes from.
    pub source: Option<String>,
    /// For a live value, who set it.
    pub owner: Option<Owner>,
}

impl Change {
    pub(super) fn new(path: FieldPath, before: Option<&Value>, after: Option<&Value>) -> Self {
        let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
        let kind = match (before, after) {
            (None, _) => Kind::Added,
            (_, None) => Kind::Removed,
            (Some(old), Some(new)) if is_scalar(old) && is_scalar(new) && plain(old) == plain(new) => Kind::Retyped,
            _ => Kind::Changed,
        };
        let (before, after) = (before.cloned().unwrap_or_default(), after.cloned().unwrap_or_default());
        Self { path, kind, before, after, noise: None, restarts_pods: false, source: None, owner: None }
    }

    /// A label that every new chart version changes.
    pub fn is_version_label(&self) -> bool {
        const LABELS: [&str; 3] = ["helm.sh/chart", "chart", "app.kubernetes.io/version"];
        matches!(self.path.0.as_slice(), [.., Step::Key(parent), Step::Key(label)] if parent == "labels" && LABELS.contains(&label.as_str()))
    }

    /// A value short enough to put in a sentence.
    pub fn brief(value: &Value) -> Option<String> {
        Some(inline(value))
            .filter(|text| text.chars().count() <= LONGEST_SHOWN && !text.contains("\\n") && !value.is_object())
    }

    /// `image.tag 1.0 → 1.1`, with the path cut to its last `steps`.
    pub fn describe(&self, steps: usize) -> String {
        let path = self.path.tail(steps);
        let described = match (self.kind, Self::brief(&self.before), Self::brief(&self.after)) {
            (Kind::Added, _, Some(after)) => format!("{path} set to {after}"),
            (Kind::Added, ..) => format!("{path} added"),
            (Kind::Removed, ..) => format!("{path} removed"),
            (_, Some(before), Some(after)) if !after.starts_with('‹') => format!("{path} {before} → {after}"),
            _ => format!("{path} changed"),
        };
        described.trim_start().into()
    }
}

/// A map that comes or goes counts key by key, so that a path means the same whether or not its parent existed.
pub fn changes(before: &Value, after: &Value) -> Vec<Change> {
    Comparison::of(before, after).changes
}

/// Every path at which the two differ, including lists whose items only changed places.
pub fn differing_paths(before: &Value, after: &Value) -> Vec<FieldPath> {
    let comparison = Comparison::of(before, after);
    comparison.changes.into_iter().map(|change| change.path).chain(comparison.reordered).collect()
}

#[derive(Default)]
pub(super) struct Comparison {
    pub changes: Vec<Change>,
    /// Lists whose named items changed places.
    pub reordered: Vec<FieldPath>,
}

impl Comparison {
    pub fn of(before: &Value, after: &Value) -> Self {
        let mut comparison = Self::default();
        comparison.compare(&FieldPath::default(), Some(before), Some(after));
        comparison
    }

    fn compare(&mut self, path: &FieldPath, before: Option<&Value>, after: Option<&Value>) {
        let is_keyed = matches!(path.0.last(), Some(Step::Key(_)));
        match (before, after) {
            (Some(before), Some(after)) if same(before, after) => {}
            (Some(Value::Object(before)), Some(Value::Object(after))) => {
                let mut keys: Vec<&String> =
                    before.keys().chain(after.keys().filter(|key| !before.contains_key(*key))).collect();
                keys.sort_by_key(|key| crate::yaml::key_order(key));
                keys.into_iter()
                    .for_each(|key| self.compare(&path.join(Step::Key(key.clone())), before.get(key), after.get(key)));
            }
            (Some(Value::Array(before)), Some(Value::Array(after))) => {
                let pairs = list_items(before, after);
                self.reordered.extend(is_reordered(&pairs).then(|| path.clone()));
                for (step, pair) in pairs {
                    let (before, after) = pick(pair, before, after);
                    self.compare(&path.join(step), before, after);
                }
            }
            (Some(Value::Object(only)), None) | (None, Some(Value::Object(only))) if is_keyed && !only.is_empty() => {
                for (key, child) in only {
                    self.compare(&path.join(Step::Key(key.clone())), before.and(Some(child)), after.and(Some(child)));
                }
            }
            _ => self.changes.push(Change::new(path.clone(), before, after)),
        }
    }
}
