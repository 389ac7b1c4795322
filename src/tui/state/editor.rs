//! A text area over `spec.values`.

use tui_textarea::TextArea;

use super::pane::Pane;
use crate::redact::{Edited, Redacted};
use crate::session::ReleaseRef;
use crate::tui::want::{OriginalValues, Topic};

pub struct Editor {
    pub id: ReleaseRef,
    /// `None` until the values have loaded.
    pub opened: Option<OpenedValues>,
    pub area: TextArea<'static>,
    pub parsed: Option<ParsedValues>,
    /// The plan opens as soon as the newest text has been parsed.
    pub wants_plan: bool,
    /// The last key asked to leave although the text was modified.
    pub was_warned: bool,
    pub pane: Pane,
}

/// The values as they were when the editor opened.
pub struct OpenedValues {
    pub original: OriginalValues,
    pub text: String,
}

/// The last text to have been parsed, which may be a few keys behind the text area.
pub struct ParsedValues {
    pub text: String,
    pub result: Result<Edited, Redacted<String>>,
}

impl Editor {
    pub fn new(id: ReleaseRef) -> Self {
        Self {
            id,
            opened: None,
            area: TextArea::default(),
            parsed: None,
            wants_plan: false,
            was_warned: false,
            pane: Pane::default(),
        }
    }

    pub fn text(&self) -> String {
        self.area.lines().iter().map(|line| format!("{line}\n")).collect()
    }

    pub fn is_modified(&self) -> bool {
        self.opened.as_ref().is_some_and(|opened| opened.text.trim_end() != self.text().trim_end())
    }

    pub fn parse_error(&self) -> Option<&Redacted<String>> {
        self.parsed.as_ref()?.result.as_ref().err()
    }

    pub fn topic(&self) -> Topic {
        match &self.opened {
            Some(opened) => Topic::Edited(opened.original.clone(), self.text()),
            None => Topic::InlineValues,
        }
    }
}
