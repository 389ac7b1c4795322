//! Hands each message and each key to its handler.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use crate::app::ReleaseList;
use crate::config::Alert;
use crate::text::{Line, Tone, one_line, some_of, visible, with_line_feeds};
use crate::tui::command::{GlobalKey, KeyCommand};
use crate::tui::message::{Effect, Message, TerminalEffect};
use crate::tui::state::{FindingRef, News, Overlay, Screen, StatusLine, UiState};
use crate::tui::tab::Tab;

const STATUS_LASTS: Duration = Duration::from_secs(8);
/// Following links in a circle would otherwise pile screens up without end.
const MOST_SCREENS: usize = 16;

impl UiState {
    pub fn update(&mut self, message: Message) -> Vec<Effect> {
        match message {
            Message::Input(Event::Key(key)) if key.kind != KeyEventKind::Release => self.press(key),
            Message::Input(Event::Mouse(mouse)) => self.mouse(mouse),
            Message::Input(Event::Paste(text)) => self.paste(&text),
            Message::Input(_) => {}
            Message::Tick => {
                if self.status.as_ref().is_some_and(|status| status.since.elapsed() >= STATUS_LASTS) {
                    self.status = None;
                }
            }
            Message::Quiet(now) => {
                if let Some(Overlay::Dialog(dialog)) = &mut self.overlay {
                    dialog.note_quiet(now);
                }
            }
            Message::Terminate => self.terminate(),
            Message::Releases(releases) => self.replace_releases(releases),
            Message::Loaded(slot, want, result) => self.loaded(slot, *want, result),
            Message::Progress { run, report } => self.action_progressed(run, &report),
            Message::Ended { run, report, replanned } => self.action_ended(run, report, replanned),
            // The runner makes the switch itself unless an action has started in the meantime.
            Message::Connected(..) => self.say(Tone::Bad, "you cannot switch context while an action is running"),
            Message::Found(id) if self.screens.is_empty() && self.overlay.is_none() => {
                self.open(Screen::of_release(id, Tab::Overview));
            }
            // The user has moved on.
            Message::Found(_) => {}
            Message::Progressed(progress) if progress.is_empty() => self.status = None,
            Message::Progressed(progress) => self.say(Tone::Dim, format!("{progress}…")),
            Message::CheckoutSaved => self.checkout_saves += 1,
            Message::Status(line) => self.set_status(line),
        }
        self.drop_outdated();
        std::mem::take(&mut self.effects)
    }

    fn press(&mut self, key: KeyEvent) {
        if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c') {
            self.terminate();
        } else if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('z') {
            self.effects.push(Effect::Terminal(TerminalEffect::Pause));
        } else if key.modifiers.contains(KeyModifiers::ALT) && key.code.as_char().is_some() && !self.is_editing() {
            // A terminal sends Esc and a quick next key as that key with Alt.
            self.press(KeyCode::Esc.into());
            self.press(KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT));
        } else {
            self.press_ordinary(key);
        }
    }

    fn press_ordinary(&mut self, key: KeyEvent) {
        self.list.anchor_selection();
        self.news.changed.clear();
        let sees_quit_warning = self.was_warned_of_quitting && self.status.is_some();
        self.was_warned_of_quitting = false;
        self.status = None;
        match self.overlay.take() {
            Some(Overlay::Prompt(prompt)) => self.prompt_key(prompt, key),
            Some(Overlay::Picker(picker)) => self.picker_key(picker, key),
            Some(Overlay::Dialog(dialog)) => self.dialog_key(dialog, key),
            None if self.is_editing() => self.editor_key(key),
            None => match self.look.keymap.command(self.key_groups(), key) {
                Some(KeyCommand::Global(GlobalKey::Quit)) if sees_quit_warning => self.terminate(),
                Some(command) => self.run(command),
                None => {}
            },
        }
    }

    pub(super) fn run(&mut self, command: KeyCommand) {
        match command {
            KeyCommand::Move(key) => match self.screens.last() {
                None => self.move_in_list(key),
                Some(Screen::Release(_)) => self.move_in_release(key),
                Some(Screen::Page(_) | Screen::Editor(_)) => self.move_in_pane(key),
            },
            KeyCommand::Global(key) => self.global_key(key),
            KeyCommand::List(key) => self.list_key(key),
            KeyCommand::Show(key) => self.show_key(key),
            KeyCommand::Action(key) => self.action_key(key),
            KeyCommand::Tab(view) => self.show_tab(view),
            KeyCommand::PreviousLog => self.toggle_previous_log(),
            KeyCommand::ShowAll => {
                if let Some(pane) = self.screens.last_mut().map(Screen::pane_mut) {
                    pane.show_all(!pane.shows_all);
                }
            }
            KeyCommand::Release(key) => self.release_key(key),
            KeyCommand::Pane(key) => self.pane_key(key),
            // A dialog and the editor take their keys before they get here.
            KeyCommand::Dialog(_) | KeyCommand::Editor(_) => {}
        }
    }

    fn paste(&mut self, text: &str) {
        let line = visible(&one_line(text)).into_owned();
        match &mut self.overlay {
            Some(Overlay::Prompt(prompt)) => {
                prompt.input.insert(&line);
                self.prompt_changed();
            }
            Some(Overlay::Dialog(dialog)) => {
                if let Some(reason) = &mut dialog.reason {
                    reason.insert(&line);
                } else if dialog.name_to_type().is_some() {
                    dialog.typed.push_str(&line);
                }
            }
            Some(Overlay::Picker(_)) => {}
            None => {
                if let Some(Screen::Editor(editor)) = self.screens.last_mut()
                    && editor.opened.is_some()
                    && !editor.is_side_focused
                {
                    editor.area.insert_str(with_line_feeds(text));
                }
            }
        }
    }

    fn replace_releases(&mut self, releases: Arc<ReleaseList>) {
        if releases.interest.selection != self.releases.interest.selection {
            // Releases that have only come into view are no news.
            self.news = News::default();
        }
        self.releases = releases;
        self.refresh_list();
        self.refresh_blind_spots();
        self.note_news();
        let Some(FindingRef { release, code }) = self.following.clone() else { return };
        let has_cleared = self.releases.row(&release).is_none_or(|row| row.finding(code).is_none());
        if has_cleared {
            self.following = None;
            self.say(Tone::Good, format!("✔ {release}: the {code} finding has cleared"));
        }
    }

    fn note_news(&mut self) {
        let rows = Vec::from_iter(self.releases.selected(&self.releases.interest.selection).cloned());
        let is_settled = self.releases.is_all_loaded() && self.releases.is_settled;
        let gone_down = self.news.note(&rows, is_settled, self.now);
        if !gone_down.is_empty() && self.look.alert != Alert::Off {
            let names = some_of(gone_down.iter().map(|row| &row.id), 3);
            let notification = (self.look.alert == Alert::Notification).then(|| format!("hrtop: {names} down"));
            self.effects.push(Effect::Terminal(TerminalEffect::Alert(notification)));
        }
    }

    pub(super) fn refresh_list(&mut self) {
        self.list.refresh(&self.releases, &self.selection);
    }

    /// Warns first if an action is running.
    pub(super) fn quit(&mut self) {
        if let Some(running) = self.running.values().next() {
            self.say(Tone::Warn, format!("Still running: {}. Quit again to stop it.", running.title));
            self.was_warned_of_quitting = true;
        } else {
            self.terminate();
        }
    }

    pub(super) fn terminate(&mut self) {
        self.is_quitting = true;
        self.effects.extend(self.running.keys().map(|&run| Effect::Stop { run }));
    }

    pub(super) fn say(&mut self, tone: Tone, text: impl AsRef<str>) {
        self.set_status(Line::of(tone, text));
    }

    pub(super) fn set_status(&mut self, line: Line) {
        self.status = Some(StatusLine { line, since: Instant::now() });
    }

    pub(super) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub(super) fn open(&mut self, screen: Screen) {
        // Revealing is a decision about one release.
        if self.screens.last().is_some_and(|top| top.release().is_none() || top.release() != screen.release()) {
            self.reveal = self.always_reveals;
        }
        self.screens.push(screen);
        if self.screens.len() > MOST_SCREENS {
            self.screens.remove(0);
        }
    }

    pub(super) fn close_screen(&mut self) {
        let Some(closed) = self.screens.pop() else { return };
        if closed.release().is_none() || self.screens.last().and_then(Screen::release) != closed.release() {
            self.reveal = self.always_reveals;
        }
    }
}
