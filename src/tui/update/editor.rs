//! Editing `spec.values`. The text stays until the patch has gone through or the user gives it up.

use crossterm::event::{KeyCode, KeyEvent};
use tui_textarea::TextArea;

use crate::redact::Redacted;
use crate::text::{Line, Tone};
use crate::tui::keymap::{Command, Scope};
use crate::tui::load::Content;
use crate::tui::state::{App, Pane, Screen};
use crate::tui::want::{Subject, Topic, Want};
use crate::view::Page;

impl App {
    pub(super) fn editor_key(&mut self, key: KeyEvent) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let was_warned = std::mem::take(&mut editor.was_warned);
        editor.wants_plan = self.look.keymap.command(&[Scope::Editor], key) == Some(Command::Apply);
        match key.code {
            _ if editor.wants_plan => self.plan_edit(),
            KeyCode::Esc if was_warned || !editor.is_modified() => self.back(),
            KeyCode::Esc => {
                editor.was_warned = true;
                self.say(Tone::Warn, "esc again throws your changes away");
            }
            _ if editor.original.is_some() => drop(editor.area.input(key)),
            _ => {}
        }
    }

    pub(super) fn editor_loaded(&mut self, want: Want, result: Result<Content, Redacted<String>>) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        match (result, want.subject) {
            (Ok(Content::InlineValues(original, text)), _) => {
                editor.area = TextArea::from(text.lines());
                editor.area.set_tab_length(2);
                editor.original = Some((original, text.into_inner()));
            }
            (Ok(Content::Edited(values, diff)), Subject::Release(_, Topic::Edited(_, text))) => {
                editor.parsed = Some((text, Ok(values)));
                editor.pane.fill(Page::default(), Some(diff), false);
            }
            (Err(error), Subject::Release(_, Topic::Edited(_, text))) => {
                editor.parsed = Some((text, Err(error)));
                editor.pane.fill(
                    [Line::of(Tone::Dim, "The changes show once the text parses.")].into_iter().collect(),
                    None,
                    false,
                );
            }
            (Err(error), _) => editor.pane.fill(Pane::failure(&error), None, true),
            _ => {}
        }
        self.plan_edit();
    }

    fn plan_edit(&mut self) {
        let Some(Screen::Editor(editor)) = self.screens.last_mut() else { return };
        let parsed = editor.parsed.as_ref().filter(|(text, _)| editor.wants_plan && *text == editor.text());
        let Some(((_, parsed), (original, _))) = parsed.zip(editor.original.as_ref()) else { return };
        let request = parsed.clone().map(|edited| original.0.request(editor.id.release.clone(), edited));
        editor.wants_plan = false;
        match request {
            Ok(request) => self.propose(request, None),
            Err(error) => self.say(Tone::Bad, format!("correct this first: {error}")),
        }
    }
}
