//! Takes a message, changes the state, and says what should be done about it.

mod act;
mod command_line;
mod dialog;
mod editor;
mod loaded;
mod mouse;
mod navigate;
mod overlay;
mod subject;

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

pub use command_line::completions;

use super::message::{Effect, Effects, Message, TerminalEffect};
use super::state::{App, Overlay, Screen};
use crate::redact::ReleaseList;
use crate::session::ReleaseRef;
use crate::text::{Line, Tone};

const STATUS_LASTS: Duration = Duration::from_secs(8);

impl App {
    pub fn update(&mut self, message: Message) -> Effects {
        let mut effects = Effects::new();
        match message {
            Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => self.press(key, &mut effects),
            Message::Input(Event::Mouse(mouse)) => self.mouse(mouse, &mut effects),
            Message::Input(Event::Paste(text)) => self.paste(&text),
            Message::Input(_) => {}
            Message::Tick => self.status = self.status.take().filter(|(_, since)| since.elapsed() < STATUS_LASTS),
            Message::Quiet(now) => {
                if let Some(Overlay::Dialog(dialog)) = &mut self.overlay {
                    dialog.note_quiet(now);
                }
            }
            Message::Terminate => self.terminate(&mut effects),
            Message::Releases(releases) => self.take_in(releases),
            Message::Loaded(slot, want, result) => self.loaded(slot, *want, result),
            Message::Progress(run, plan) => self.progress(run, &plan),
            Message::Ended(run, report, replanned) => self.ended(run, report, replanned, &mut effects),
            Message::Connected(Ok(_)) => self.say(Tone::Bad, "an action is running, so the context stays"),
            Message::Connected(Err(error)) => self.say(Tone::Bad, error.as_str()),
            Message::Said(line) => self.status = Some((line, Instant::now())),
        }
        self.drop_outdated();
        effects
    }

    fn say(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.status = Some((Line::of(tone, text), Instant::now()));
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn terminate(&mut self, effects: &mut Effects) {
        self.is_quitting = true;
        effects.extend(self.running.keys().map(|run| Effect::Stop(*run)));
    }

    fn take_in(&mut self, releases: Arc<ReleaseList>) {
        self.releases = releases;
        self.list.refresh(&self.releases, &self.selection);
        let is_cleared = |(id, code): &mut (ReleaseRef, _)| {
            self.releases.row(id).is_none_or(|row| row.findings.iter().all(|finding| finding.code != *code))
        };
        if let Some((id, code)) = self.following.take_if(is_cleared) {
            self.say(Tone::Good, format!("✔ {id}: the {code} finding has cleared"));
        }
    }

    fn press(&mut self, key: KeyEvent, effects: &mut Effects) {
        match (key.code, key.modifiers) {
            (KeyCode::Char('c'), KeyModifiers::CONTROL) => return self.terminate(effects),
            (KeyCode::Char('z'), KeyModifiers::CONTROL) => {
                return effects.push(Effect::Terminal(TerminalEffect::Pause));
            }
            // A terminal sends Esc and a quick next key as that key with Alt.
            (code @ KeyCode::Char(_), modifiers)
                if modifiers.contains(KeyModifiers::ALT) && !matches!(self.screens.last(), Some(Screen::Editor(_))) =>
            {
                self.press(KeyCode::Esc.into(), effects);
                return self.press(KeyEvent::new(code, modifiers - KeyModifiers::ALT), effects);
            }
            _ => {}
        }
        self.list.hold();
        let has_message = self.status.take().is_some();
        let was_warned = std::mem::take(&mut self.was_warned_of_quitting) && has_message;
        match self.overlay.take() {
            Some(Overlay::Prompt(prompt)) => self.prompt_key(prompt, key, effects),
            Some(Overlay::Picker(picker)) => self.picker_key(picker, key, effects),
            Some(Overlay::Dialog(dialog)) => self.dialog_key(dialog, key, effects),
            None if matches!(self.screens.last(), Some(Screen::Editor(_))) => self.editor_key(key),
            None => match self.look.keymap.command(self.scopes(), key) {
                Some(super::keymap::Command::Quit) => self.quit(was_warned, effects),
                Some(command) => self.run(command, effects),
                None => {}
            },
        }
    }

    fn quit(&mut self, was_warned: bool, effects: &mut Effects) {
        if !was_warned && let Some(running) = self.running.values().next() {
            self.say(Tone::Warn, format!("Still running: {}. Quit again to stop it.", running.title));
            self.was_warned_of_quitting = true;
        } else {
            self.terminate(effects);
        }
    }

    fn paste(&mut self, text: &str) {
        let line = crate::text::visible(&crate::text::one_line(text)).into_owned();
        match (&mut self.overlay, self.screens.last_mut()) {
            (Some(Overlay::Prompt(prompt)), _) => {
                prompt.text.push_str(&line);
                self.prompt_changed();
            }
            (Some(Overlay::Dialog(dialog)), _) if dialog.name_to_type().is_some() => dialog.typed.push_str(&line),
            (None, Some(Screen::Editor(editor))) if editor.original.is_some() => {
                editor.area.insert_str(crate::text::decode(text.as_bytes()));
            }
            _ => {}
        }
    }
}
