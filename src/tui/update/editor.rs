//! Editing `spec.values`. The text stays until the patch has gone through or the user gives it up.

use crossterm::event::{KeyCode, KeyEvent};
use tui_textarea::TextArea;

use crate::text::{Line, Tone};
use crate::tui::command::{KeyCommand, KeyGroup};
use crate::tui::load::{LoadResult, SlotContent};
use crate::tui::state::{Editor, OpenedValues, Pane, ParsedValues, Screen, UiState};
use crate::tui::want::{Topic, Want};
use crate::view::Page;

impl UiState {
    pub(super) fn editor_key(&mut self, key: KeyEvent) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let may_leave = editor.was_warned || !editor.is_modified();
        editor.was_warned = false;
        editor.wants_plan = self.look.keymap.command(KeyGroup::IN_EDITOR, key) == Some(KeyCommand::ApplyEdit);
        if editor.wants_plan {
            self.plan_edit_if_parsed();
        } else if key.code == KeyCode::Esc && may_leave {
            self.close_screen();
        } else if key.code == KeyCode::Esc {
            editor.was_warned = true;
            self.say(Tone::Warn, "esc again throws your changes away");
        } else if editor.opened.is_some() {
            editor.area.input(key);
        }
    }

    pub(super) fn editor_loaded(&mut self, want: &Want, result: LoadResult) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        if let Some(Topic::Edited(_, text)) = want.view.topic() {
            show_changes(editor, text.clone(), result);
        } else {
            show_original(editor, result);
        }
        self.plan_edit_if_parsed();
    }

    fn plan_edit_if_parsed(&mut self) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let Some(opened) = &editor.opened else { return };
        let Some(parsed) = &editor.parsed else { return };
        if !editor.wants_plan || parsed.text != editor.text() {
            return;
        }
        editor.wants_plan = false;
        match parsed.result.clone() {
            Ok(edited) => {
                let request = opened.original.0.request(editor.id.release.clone(), edited);
                self.propose(request, None);
            }
            Err(error) => self.say(Tone::Bad, format!("correct this first: {error}")),
        }
    }
}

fn show_original(editor: &mut Editor, result: LoadResult) {
    if let Ok(SlotContent::InlineValues(original, text)) = result {
        editor.area = TextArea::from(text.lines());
        editor.area.set_tab_length(2);
        editor.opened = Some(OpenedValues { original, text: text.into_inner() });
    } else if let Err(error) = result {
        editor.pane.fill(Pane::failure(&error), None);
    }
}

fn show_changes(editor: &mut Editor, text: String, result: LoadResult) {
    if let Ok(SlotContent::Edited(values, diff)) = result {
        editor.parsed = Some(ParsedValues { text, result: Ok(values) });
        editor.pane.fill(Page::default(), Some(diff));
    } else if let Err(error) = result {
        editor.parsed = Some(ParsedValues { text, result: Err(error) });
        editor.pane.fill(Page::from_iter([Line::of(Tone::Dim, "The changes show once the text parses.")]), None);
    }
}
