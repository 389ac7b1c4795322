//! The place of a field inside a document.

use std::fmt;

use serde_json::Value;

/// One segment of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Segment {
    Key(String),
    Index(usize),
    /// The list item with this `name`.
    Named(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FieldPath(pub Vec<Segment>);

impl Segment {
    pub fn find<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match self {
            Segment::Key(key) => parent.get(key),
            Segment::Index(index) => parent.get(index),
            Segment::Named(name) => {
                let items = parent.as_array()?;
                items.iter().find(|item| item.get("name").is_some_and(|found| found == name))
            }
        }
    }

    pub fn key(&self) -> Option<&str> {
        match self {
            Segment::Key(key) => Some(key),
            Segment::Index(_) | Segment::Named(_) => None,
        }
    }

    /// Whether a reader needs the segment before this one to know which field is meant.
    fn needs_parent(&self) -> bool {
        match self {
            Segment::Key(key) => matches!(key.as_str(), "value" | "name" | "type" | "enabled"),
            Segment::Index(_) | Segment::Named(_) => true,
        }
    }
}

impl FieldPath {
    pub fn of_keys<S: AsRef<str>>(keys: impl IntoIterator<Item = S>) -> Self {
        Self(keys.into_iter().map(|key| Segment::Key(key.as_ref().to_owned())).collect())
    }

    /// The place that a JSON Pointer means in `document`. List items go by name where they have one,
    /// so that the path finds the same item in a copy whose list is in another order.
    pub fn of_pointer(document: &Value, pointer: &str) -> Option<Self> {
        let mut steps = Vec::new();
        let mut node = document;
        for part in pointer.split('/').skip(1) {
            let step = if let Value::Array(items) = node {
                let index: usize = part.parse().ok()?;
                match items.get(index)?.get("name").and_then(Value::as_str) {
                    Some(name) => Segment::Named(name.into()),
                    None => Segment::Index(index),
                }
            } else {
                Segment::Key(unescape_key(part))
            };
            node = step.find(node)?;
            steps.push(step);
        }
        Some(Self(steps))
    }

    pub fn join(&self, step: Segment) -> Self {
        let mut steps = Vec::with_capacity(self.0.len() + 1);
        steps.extend_from_slice(&self.0);
        steps.push(step);
        Self(steps)
    }

    pub fn find<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let mut value = root;
        for step in &self.0 {
            value = step.find(value)?;
        }
        Some(value)
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    /// Whether one path lies inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(Segment::key)
    }

    pub fn last_key(&self) -> &str {
        self.keys().next_back().unwrap_or_default()
    }

    /// The last steps alone, for places with little room: `containers[app].image`.
    pub fn tail(&self, steps: usize) -> Self {
        let mut start = self.0.len().saturating_sub(steps);
        while start > 0 && self.0.get(start).is_some_and(Segment::needs_parent) {
            start -= 1;
        }
        Self(self.0.iter().skip(start).cloned().collect())
    }

    /// The JSON Pointer of a path that is made of keys.
    pub fn pointer(&self) -> String {
        self.keys().map(|key| format!("/{}", escape_key(key))).collect()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Segment::Key(key) => {
                    if key.is_empty() || key.contains(['.', '[', ' ']) {
                        write!(f, "[\"{key}\"]")?;
                    } else if position == 0 {
                        write!(f, "{key}")?;
                    } else {
                        write!(f, ".{key}")?;
                    }
                }
                Segment::Index(index) => write!(f, "[{index}]")?,
                Segment::Named(name) => write!(f, "[{name}]")?,
            }
        }
        Ok(())
    }
}

impl serde::Serialize for FieldPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

pub fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn unescape_key(segment: &str) -> String {
    segment.replace("~1", "/").replace("~0", "~")
}

/// Removes what a JSON Pointer points at, if it is there.
pub fn remove_pointer(document: &mut Value, pointer: &str) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    match document.pointer_mut(parent) {
        Some(Value::Object(map)) => {
            map.remove(&unescape_key(last));
        }
        Some(Value::Array(items)) => {
            if let Ok(index) = last.parse::<usize>()
                && index < items.len()
            {
                items.remove(index);
            }
        }
        _ => {}
    }
}
