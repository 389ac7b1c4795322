//! A text area over `spec.values`.

use tui_textarea::TextArea;

use super::Pane;
use crate::redact::{Edited, Redacted};
use crate::session::ReleaseRef;
use crate::tui::want::{Original, Topic};

pub struct Editor {
    pub id: ReleaseRef,
    /// With the text that it was first shown as. `None` until it has loaded.
    pub original: Option<(Original, String)>,
    pub area: TextArea<'static>,
    /// What the text last parsed to, or why it did not, and the text that this is about.
    pub parsed: Option<(String, Result<Edited, Redacted<String>>)>,
    /// The plan opens as soon as the newest text has been parsed.
    pub wants_plan: bool,
    pub was_warned: bool,
    pub pane: Pane,
}

impl Editor {
    pub fn new(id: ReleaseRef) -> Self {
        Self {
            id,
            original: None,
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
        self.original.as_ref().is_some_and(|(_, text)| text.trim_end() != self.text().trim_end())
    }

    pub fn topic(&self) -> Topic {
        self.original.as_ref().map_or(Topic::InlineValues, |(original, _)| Topic::Edited(original.clone(), self.text()))
    }
}
