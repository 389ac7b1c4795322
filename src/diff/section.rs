//! The comparison of one object, file or values document.

use std::sync::Arc;

use serde_json::Value;

use super::change::{Change, Noise};
use super::changes::Differences;
use crate::json::FieldPath;
use crate::text::matches_glob;

/// The two things that were compared. A side is `None` if the object or file is not there.
#[derive(Clone)]
pub enum Content {
    Object {
        before: Option<Arc<Value>>,
        after: Option<Arc<Value>>,
    },
    Values {
        before: Arc<Value>,
        after: Arc<Value>,
    },
    File {
        before: Option<String>,
        after: Option<String>,
    },
    /// The documents of a manifest that do not parse.
    Unparsed {
        before: Vec<String>,
        after: Vec<String>,
    },
}

#[derive(Clone)]
pub struct Section {
    /// `Kind/name`, or a file's name. Empty for values.
    pub object: String,
    /// Set when the object is not in the release's namespace.
    pub namespace: String,
    pub is_hook: bool,
    pub content: Content,
    pub changes: Vec<Change>,
    pub notes: Vec<String>,
}

impl Section {
    /// If one side is missing, the whole object is a single change.
    pub fn new(object: impl Into<String>, before: Option<&Value>, after: Option<&Value>) -> Self {
        let before = before.cloned().map(Arc::new);
        let after = after.cloned().map(Arc::new);
        Self::of_content(object.into(), Content::Object { before, after })
    }

    pub fn of_values(before: &Value, after: &Value) -> Self {
        let content = Content::Values { before: Arc::new(before.clone()), after: Arc::new(after.clone()) };
        Self::of_content(String::new(), content)
    }

    pub fn of_content(object: String, content: Content) -> Self {
        let differences = match &content {
            Content::Object { before, after } => Differences::between(before.as_ref(), after.as_ref()),
            Content::Values { before, after } => Differences::between(Some(before), Some(after)),
            Content::File { .. } | Content::Unparsed { .. } => text_differences(&content),
        };
        let notes = differences.reordered.iter().map(|path| format!("the items of {path} changed places")).collect();
        Self { object, namespace: String::new(), is_hook: false, content, changes: differences.changes, notes }
    }

    pub fn is_unchanged(&self) -> bool {
        self.changes.is_empty() && self.notes.is_empty()
    }

    pub fn is_only_noise(&self) -> bool {
        self.notes.is_empty() && self.changes.iter().all(|change| change.noise.is_some())
    }

    pub fn restarts_pods(&self) -> bool {
        self.changes.iter().any(|change| change.restarts_pods)
    }

    pub(super) fn ignore(&mut self, patterns: &[String]) {
        for change in &mut self.changes {
            if patterns.iter().any(|pattern| is_covered(&self.object, &change.path, pattern)) {
                change.noise = Some(Noise::Ignored);
            }
        }
    }

    /// Its notes, each with the title in front.
    pub fn titled_notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(|note| format!("{} {note}", self.title()).trim_start().to_owned())
    }

    pub fn title(&self) -> String {
        let mut title = self.object.clone();
        if !self.namespace.is_empty() {
            title += &format!(" in {}", self.namespace);
        }
        if self.is_hook {
            title += " (hook)";
        }
        title
    }
}

impl Content {
    /// The two sides, for content that is compared line by line.
    pub fn texts(&self) -> Option<(Option<String>, Option<String>)> {
        match self {
            Content::File { before, after } => Some((before.clone(), after.clone())),
            Content::Unparsed { before, after } => Some((Some(before.join("---\n")), Some(after.join("---\n")))),
            Content::Object { .. } | Content::Values { .. } => None,
        }
    }
}

/// A text that differs is a single change.
fn text_differences(content: &Content) -> Differences {
    let (before, after) = content.texts().unwrap_or_default();
    if let (Some(before), Some(after)) = (&before, &after)
        && before.lines().eq(after.lines())
    {
        return Differences::default();
    }
    let change = Change::new(FieldPath::default(), before.map(Value::from).as_ref(), after.map(Value::from).as_ref());
    Differences { changes: vec![change], reordered: Vec::new() }
}

/// A pattern is a path, optionally after `Kind/name:`. It covers whatever is below that path.
fn is_covered(object: &str, path: &FieldPath, pattern: &str) -> bool {
    let (object_glob, path_glob) = match pattern.split_once(':') {
        Some((object_glob, path_glob)) if object_glob.contains('/') => (object_glob, path_glob),
        _ => ("*", pattern),
    };
    if !matches_glob(object_glob, object) {
        return false;
    }
    (0..=path.0.len()).any(|length| {
        let ancestor = FieldPath(path.0.iter().take(length).cloned().collect()).to_string();
        let without_brackets = ancestor.replace("[\"", ".").replace("\"]", "");
        matches_glob(path_glob, &ancestor) || matches_glob(path_glob, &without_brackets)
    })
}
