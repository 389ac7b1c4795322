//! One field in which two documents differ.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::json::{FieldPath, Segment, plain};
use crate::k8s::managed_fields::FieldOwner;
use crate::yaml::inline;

/// Longer values are left out of a one-line description. Cutting one could expose the start of a secret.
const LONGEST_SHOWN: usize = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
    /// The same text with another type: `1` and `"1"`.
    Retyped,
}

/// Why a change is folded away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Noise {
    ChartVersion,
    Ignored,
    /// A hook's name, which the chart ends with random characters.
    HookName,
    /// Two releases differ here only by their own names and namespaces.
    Names,
}

/// Where a value stands in its document. What a value means, such as whether it is a password, depends on that.
#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub document: Arc<Value>,
    /// Made of keys and indexes only.
    pub position: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub kind: ChangeKind,
    pub before: Value,
    pub after: Value,
    pub before_in: Option<Excerpt>,
    pub after_in: Option<Excerpt>,
    /// False if the values would tell a reader nothing, so that a description should leave them out.
    pub has_readable_values: bool,
    pub noise: Option<Noise>,
    pub restarts_pods: bool,
    /// The chart gives this field another value at each upgrade.
    pub is_made_anew: bool,
    /// For a desired value, where it comes from.
    pub source: Option<String>,
    /// For a live value, who set it.
    pub owner: Option<FieldOwner>,
}

impl Change {
    pub fn new(path: FieldPath, before: Option<&Value>, after: Option<&Value>) -> Self {
        let kind = match (before, after) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            (Some(old), Some(new)) if is_scalar(old) && is_scalar(new) && plain(old) == plain(new) => {
                ChangeKind::Retyped
            }
            _ => ChangeKind::Changed,
        };
        Self {
            path,
            kind,
            before: before.cloned().unwrap_or_default(),
            after: after.cloned().unwrap_or_default(),
            before_in: None,
            after_in: None,
            has_readable_values: true,
            noise: None,
            restarts_pods: false,
            is_made_anew: false,
            source: None,
            owner: None,
        }
    }

    /// Whether a whole object, file or document came or went.
    pub fn is_whole(&self) -> bool {
        self.path.0.is_empty()
    }

    /// Whether it is to a label that every new chart version changes.
    pub fn is_version_label(&self) -> bool {
        const LABELS: [&str; 3] = ["helm.sh/chart", "chart", "app.kubernetes.io/version"];
        let [.., Segment::Key(parent), Segment::Key(label)] = self.path.0.as_slice() else {
            return false;
        };
        parent == "labels" && LABELS.contains(&label.as_str())
    }

    pub fn is_image(&self) -> bool {
        self.path.last_key() == "image"
    }

    /// Whether it is where charts note what follows from other changes, such as the checksum of a ConfigMap.
    pub fn is_side_effect(&self) -> bool {
        let keys = Vec::from_iter(self.path.keys());
        let is_on_pods = keys.windows(2).any(|pair| pair == ["template", "metadata"]);
        let is_checksum =
            matches!(keys.as_slice(), [.., "annotations", key] if key.to_lowercase().contains("checksum"));
        is_on_pods || is_checksum || self.is_version_label()
    }

    /// The value as text, if it is short enough to put in a sentence.
    pub fn brief(value: &Value) -> Option<String> {
        if value.is_object() {
            return None;
        }
        let text = inline(value);
        let is_short = text.chars().count() <= LONGEST_SHOWN && !text.contains("\\n");
        is_short.then_some(text)
    }

    /// A copy to keep for long. It holds on to the surroundings of its values, and not to the whole documents.
    pub fn trimmed(&self) -> Self {
        Self {
            before_in: self.before_in.as_ref().map(Excerpt::trimmed),
            after_in: self.after_in.as_ref().map(Excerpt::trimmed),
            ..self.clone()
        }
    }
}

impl Excerpt {
    fn trimmed(&self) -> Self {
        Self { document: Arc::new(surroundings(&self.document, &self.position)), position: self.position.clone() }
    }
}

/// The value at `position`, the maps and lists that lead to it, and the scalars beside those.
fn surroundings(node: &Value, position: &[Segment]) -> Value {
    let Some((step, rest)) = position.split_first() else {
        return node.clone();
    };
    let keep = |child: &Value, is_on_the_way: bool| {
        if is_on_the_way {
            surroundings(child, rest)
        } else if is_scalar(child) {
            child.clone()
        } else {
            Value::Null
        }
    };
    match node {
        Value::Object(map) => {
            map.iter().map(|(key, child)| (key.clone(), keep(child, step.key() == Some(key)))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| keep(item, *step == Segment::Index(index))).collect()
        }
        scalar => scalar.clone(),
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_object() && !value.is_array()
}
