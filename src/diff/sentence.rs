//! A sentence that mentions changes.
//!
//! As plain text it names the fields that changed, and never their values. The values stay beside the text,
//! each with its place in its document, until `spelled` writes them in.

use std::fmt;
use std::ops::{Deref, Range};

use serde::{Serialize, Serializer};

use super::change::{Change, ChangeKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sentence {
    text: String,
    mentions: Vec<Mention>,
}

#[derive(Clone, Debug, PartialEq)]
struct Mention {
    /// The bytes of the text that describe the change without its values.
    range: Range<usize>,
    change: Change,
    wording: Wording,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wording {
    /// `image.tag 1.0 → 1.1`.
    WholePath,
    /// The same, with only this many of the path's last steps.
    LastSteps(usize),
    /// `spec.replicas is 5 live, 2 in Helm`.
    Drift,
}

impl Sentence {
    pub fn about(change: &Change, wording: Wording) -> Self {
        let text = wording.describe(change, None, None);
        let mention = Mention { range: 0..text.len(), change: change.trimmed(), wording };
        Self { text, mentions: vec![mention] }
    }

    pub fn and(mut self, more: impl Into<Sentence>) -> Self {
        let more = more.into();
        let offset = self.text.len();
        self.text.push_str(&more.text);
        for mention in more.mentions {
            let range = mention.range.start + offset..mention.range.end + offset;
            self.mentions.push(Mention { range, ..mention });
        }
        self
    }

    /// The first few of a list: `a, b and 3 more`. Only those are made into sentences.
    pub fn some_of<T>(items: &[T], shown: usize, describe: impl Fn(&T) -> Sentence) -> Self {
        let mut sentence = Self::default();
        for (index, item) in items.iter().take(shown).enumerate() {
            if index > 0 {
                sentence = sentence.and(", ");
            }
            sentence = sentence.and(describe(item));
        }
        if items.len() > shown {
            sentence = sentence.and(format!(" and {} more", items.len() - shown));
        }
        sentence
    }

    pub fn of_changes(changes: &[Change], shown: usize, wording: Wording) -> Self {
        Self::some_of(changes, shown, |change| Self::about(change, wording))
    }

    pub fn mentions_changes(&self) -> bool {
        !self.mentions.is_empty()
    }

    /// The text with the values written in.
    pub fn spelled(&self) -> String {
        self.spelled_through(str::to_owned, Change::clone)
    }

    /// The same, but each change passes through `show_change` first, and the text between them through `show_text`.
    pub fn spelled_through(
        &self,
        show_text: impl Fn(&str) -> String,
        show_change: impl Fn(&Change) -> Change,
    ) -> String {
        let mut spelled = String::new();
        let mut done = 0;
        for mention in &self.mentions {
            let change = show_change(&mention.change);
            let before = Change::brief(&change.before);
            let after = Change::brief(&change.after);
            spelled += &show_text(self.text.get(done..mention.range.start).unwrap_or_default());
            spelled += &mention.wording.describe(&change, before, after);
            done = mention.range.end;
        }
        spelled + &show_text(self.text.get(done..).unwrap_or_default())
    }
}

impl Wording {
    fn describe(self, change: &Change, before: Option<String>, after: Option<String>) -> String {
        let steps = match self {
            Wording::WholePath => usize::MAX,
            Wording::LastSteps(steps) => steps,
            Wording::Drift => return describe_drift(change, before.zip(after)),
        };
        let path = change.path.tail(steps);
        let described = match (change.kind, before, after) {
            (ChangeKind::Added, _, Some(after)) => format!("{path} set to {after}"),
            (ChangeKind::Added, _, None) => format!("{path} added"),
            (ChangeKind::Removed, ..) => format!("{path} removed"),
            (ChangeKind::Changed | ChangeKind::Retyped, Some(before), Some(after)) if change.has_readable_values => {
                format!("{path} {before} → {after}")
            }
            (ChangeKind::Changed | ChangeKind::Retyped, ..) => format!("{path} changed"),
        };
        described.trim_start().into()
    }
}

fn describe_drift(change: &Change, values: Option<(String, String)>) -> String {
    let path = &change.path;
    match (change.kind, values) {
        (ChangeKind::Removed, _) => format!("{path} was removed"),
        (ChangeKind::Added, _) => format!("{path} was added"),
        (ChangeKind::Changed | ChangeKind::Retyped, Some((deployed, live))) => {
            format!("{path} is {live} live, {deployed} in Helm")
        }
        (ChangeKind::Changed | ChangeKind::Retyped, None) => format!("{path} differs from Helm's"),
    }
}

impl From<String> for Sentence {
    fn from(text: String) -> Self {
        Self { text, mentions: Vec::new() }
    }
}

impl From<&str> for Sentence {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Sentence {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl Deref for Sentence {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl AsRef<str> for Sentence {
    fn as_ref(&self) -> &str {
        &self.text
    }
}

impl PartialEq<&str> for Sentence {
    fn eq(&self, other: &&str) -> bool {
        self.text == *other
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Sentence {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}
