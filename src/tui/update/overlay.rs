//! Keys in a one-line prompt and in a list of choices.

use crossterm::event::{KeyCode, KeyEvent};

use super::command_line::completions;
use crate::query::ContainerRun;
use crate::text::{Line, Tone};
use crate::tui::command::{KeyCommand, KeyGroup, MoveKey};
use crate::tui::message::Effect;
use crate::tui::state::{Choice, LineInput, Overlay, Picker, Prompt, Question, UiState};
use crate::tui::want::Topic;

const PICKER_PAGE: usize = 10;

impl UiState {
    pub(super) fn ask(&mut self, question: Question, text: String) {
        self.overlay = Some(Overlay::Prompt(Prompt { question, input: LineInput::new(&text) }));
    }

    pub(super) fn prompt_key(&mut self, mut prompt: Prompt, key: KeyEvent) {
        match key.code {
            KeyCode::Enter => self.answer(prompt),
            KeyCode::Esc if prompt.question == Question::Filter => {
                self.list.filter.clear();
                self.refresh_list();
            }
            KeyCode::Esc => {}
            _ => {
                self.edit_prompt(&mut prompt, key);
                self.overlay = Some(Overlay::Prompt(prompt));
                self.prompt_changed();
            }
        }
    }

    fn edit_prompt(&mut self, prompt: &mut Prompt, key: KeyEvent) {
        match key.code {
            KeyCode::Up if prompt.question == Question::Filter => self.list.move_by(-1),
            KeyCode::Down if prompt.question == Question::Filter => self.list.move_by(1),
            KeyCode::Tab if prompt.question == Question::Command => {
                if let Some(first) = completions(self, prompt.input.text()).into_iter().next() {
                    prompt.input = LineInput::new(&first);
                }
            }
            _ => prompt.input.press(key),
        }
    }

    /// The list narrows as the filter is typed.
    pub(super) fn prompt_changed(&mut self) {
        if let Some(Overlay::Prompt(Prompt { question: Question::Filter, input })) = &self.overlay
            && input.text() != self.list.filter.text()
        {
            self.list.filter.set(input.text());
            self.refresh_list();
            self.list.select_best_match();
        }
    }

    fn answer(&mut self, prompt: Prompt) {
        let text = prompt.input.text();
        match prompt.question {
            Question::Filter => {
                // The prompt stays open, with the problem beside it.
                if self.list.filter.problem.is_some() {
                    self.overlay = Some(Overlay::Prompt(prompt));
                }
            }
            Question::Command => self.run_command_line(text),
            Question::FileName => self.effects.push(Effect::SaveNewFile { path: text.into(), text: self.pane_text() }),
            Question::Search => self.search_pane(text),
        }
    }

    /// Says `if_none` in place of opening an empty picker.
    pub(super) fn pick(&mut self, title: &'static str, choices: Vec<(Line, Choice)>, if_none: &str) {
        if choices.is_empty() {
            self.say(Tone::Dim, if_none);
        } else {
            self.open_picker(title, choices);
        }
    }

    pub(super) fn open_picker(&mut self, title: &'static str, choices: Vec<(Line, Choice)>) {
        self.overlay = Some(Overlay::Picker(Picker { title, choices, cursor: 0 }));
    }

    pub(super) fn picker_key(&mut self, mut picker: Picker, key: KeyEvent) {
        let Some(KeyCommand::Move(key)) = self.look.keymap.command(KeyGroup::IN_PICKER, key) else {
            self.overlay = Some(Overlay::Picker(picker));
            return;
        };
        if key == MoveKey::Open {
            if let Some((_, choice)) = picker.choices.get(picker.cursor) {
                self.choose(choice.clone());
            }
        } else if key != MoveKey::Back {
            let last = picker.choices.len().saturating_sub(1);
            picker.cursor = picker.cursor.saturating_add_signed(key.distance(PICKER_PAGE)).min(last);
            self.overlay = Some(Overlay::Picker(picker));
        }
    }

    pub(super) fn choose(&mut self, choice: Choice) {
        match choice {
            Choice::Command(text) => self.run_command_line(&text),
            Choice::JumpTo(index) => {
                if let Some(screen) = self.screens.last_mut() {
                    screen.focus_pane().jump_to(index);
                }
            }
            Choice::Plan(cluster, request, fixes) => self.propose(&cluster, *request, fixes),
            Choice::Follow(link) => self.follow(link),
            Choice::Log(source) => self.show_page("log", Topic::Log(Some(source), ContainerRun::Current)),
        }
    }
}
