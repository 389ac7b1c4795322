//! Keys in a one-line prompt and in a list of choices.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::command_line::completions;
use super::navigate::distance;
use crate::text::{Line, Tone};
use crate::tui::keymap::{Command, Scope};
use crate::tui::message::{Effect, Effects};
use crate::tui::state::{App, Choice, Overlay, PageScreen, Picker, Prompt, Question, Screen};
use crate::tui::want::{Subject, Topic};

const PICKER_PAGE: usize = 10;

impl App {
    pub(super) fn prompt_key(&mut self, mut prompt: Prompt, key: KeyEvent, effects: &mut Effects) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Enter, _) => return self.answer(&prompt, effects),
            (KeyCode::Esc, _) if prompt.question == Question::Filter => {
                self.list.filter.clear();
                return self.list.refresh(&self.releases, &self.selection);
            }
            (KeyCode::Esc, _) => return,
            (KeyCode::Up | KeyCode::Down, _) if prompt.question == Question::Filter => {
                self.list.move_by(if key.code == KeyCode::Up { -1 } else { 1 })
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(prompt.text.pop()),
            (KeyCode::Char('u' | 'w'), true) => prompt.text.clear(),
            (KeyCode::Char(c), false) => prompt.text.push(c),
            (KeyCode::Tab, _) if prompt.question == Question::Command => {
                prompt.text = completions(self, &prompt.text).into_iter().next().unwrap_or(prompt.text)
            }
            _ => {}
        }
        self.overlay = Some(Overlay::Prompt(prompt));
        self.prompt_changed();
    }

    /// The list narrows as the filter is typed.
    pub(super) fn prompt_changed(&mut self) {
        if let Some(Overlay::Prompt(Prompt { question: Question::Filter, text })) = &self.overlay
            && *text != self.list.filter
        {
            self.list.filter.clone_from(text);
            self.list.refresh(&self.releases, &self.selection);
            self.list.select_best_match();
        }
    }

    fn answer(&mut self, prompt: &Prompt, effects: &mut Effects) {
        match prompt.question {
            Question::Filter => {}
            Question::Command => self.command_line(&prompt.text, effects),
            Question::FileName => effects.push(Effect::Save(prompt.text.clone(), self.pane_text())),
            Question::Search if self.focus_pane().is_some_and(|pane| pane.search_for(&prompt.text)) => {}
            Question::Search => self.say(Tone::Warn, format!("no match for {}", prompt.text)),
        }
    }

    pub(super) fn focus_pane(&mut self) -> Option<&mut crate::tui::state::Pane> {
        let screen = self.screens.last_mut()?;
        if let Screen::Release(screen) = screen {
            screen.is_pane_focused = true;
        }
        Some(screen.pane_mut())
    }

    pub(super) fn pick(&mut self, title: &'static str, choices: Vec<(Line, Choice)>, if_none: &str) {
        if choices.is_empty() {
            self.say(Tone::Dim, if_none)
        } else {
            self.overlay = Some(Overlay::Picker(Picker { title, choices, cursor: 0 }))
        }
    }

    pub(super) fn picker_key(&mut self, mut picker: Picker, key: KeyEvent, effects: &mut Effects) {
        match self.look.keymap.command(&[Scope::Moving], key) {
            Some(Command::Back) => {}
            Some(Command::Open) => picker
                .choices
                .into_iter()
                .nth(picker.cursor)
                .into_iter()
                .for_each(|(_, choice)| self.choose(choice, effects)),
            command => {
                let rows = command.and_then(|command| distance(command, PICKER_PAGE)).unwrap_or_default();
                picker.cursor = picker.cursor.saturating_add_signed(rows).min(picker.choices.len().saturating_sub(1));
                self.overlay = Some(Overlay::Picker(picker));
            }
        }
    }

    fn choose(&mut self, choice: Choice, effects: &mut Effects) {
        match choice {
            Choice::Command(text) => self.command_line(&text, effects),
            Choice::Entry(index) => self.focus_pane().into_iter().for_each(|pane| pane.jump_to(index)),
            Choice::Fix(request, id, code) => self.propose(*request, Some((id, code))),
            Choice::Log(source) => {
                if let Some(Screen::Page(PageScreen { subject: Some(Subject::Release(_, topic)), .. })) =
                    self.screens.last_mut()
                {
                    *topic = Topic::Log(Some(source));
                }
            }
        }
    }
}
