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
    /// What the text changes in the values.
    pub pane: Pane,
    pub side: EditorSide,
    pub side_pane: Pane,
    /// The keys scroll the side pane, and type nothing.
    pub is_side_focused: bool,
}

/// What is shown beside the text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EditorSide {
    Manifest,
    ChartDefaults,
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
            side: EditorSide::Manifest,
            side_pane: Pane::default(),
            is_side_focused: false,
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

    /// The values that the text stands for. `None` if it does not parse, or has not been parsed yet.
    pub fn edited(&self) -> Option<&Edited> {
        let parsed = self.parsed.as_ref().filter(|parsed| parsed.text == self.text())?;
        parsed.result.as_ref().ok()
    }

    /// Returns `None` while there is nothing to render.
    pub fn side_topic(&self) -> Option<Topic> {
        let opened = self.opened.as_ref()?;
        match self.side {
            EditorSide::ChartDefaults => Some(Topic::ChartDefaults),
            EditorSide::Manifest => self.edited().map(|_| Topic::EditedPreview(opened.original.clone(), self.text())),
        }
    }

    pub fn topic(&self) -> Topic {
        match &self.opened {
            Some(opened) => Topic::Edited(opened.original.clone(), self.text()),
            None => Topic::InlineValues,
        }
    }
}
