//! Confirming a plan, and following it as it runs.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use crate::action::{Report, Request, Rollback};
use crate::redact::Redacted;
use crate::session::ClusterId;
use crate::text::{Line, Tone, short_path};
use crate::tui::command::{DialogKey, KeyCommand, KeyGroup, MoveKey};
use crate::tui::load::Offer;
use crate::tui::message::Effect;
use crate::tui::state::{Dialog, DialogPhase, Direction, LineInput, Overlay, RunningAction, Screen, UiState};

/// What becomes of a dialog after a key.
#[derive(PartialEq, Eq)]
enum AfterKey {
    Stays,
    Closes,
}

impl UiState {
    pub(super) fn dialog_key(&mut self, mut dialog: Box<Dialog>, key: KeyEvent) {
        let command = self.look.keymap.command(KeyGroup::IN_DIALOG, key);
        // A letter that comes too soon, or that means nothing here, shows that someone is typing and not reading.
        if key.code.as_char().is_some() && (!dialog.has_been_read() || command.is_none()) {
            dialog.note_typing();
        }
        let after = if let Some(reason) = dialog.reason.take() {
            self.type_reason(&mut dialog, reason, key);
            AfterKey::Stays
        } else if command == Some(KeyCommand::ShowAll) && !dialog.name_to_type().is_some_and(|name| has_key(name, key))
        {
            dialog.pane.show_all(!dialog.pane.shows_all);
            AfterKey::Stays
        } else if dialog.name_to_type().is_some() && is_part_of_typing(key) {
            self.type_name(&mut dialog, key.code);
            AfterKey::Stays
        } else if let Some(KeyCommand::Dialog(command)) = command {
            self.run_in_dialog(&mut dialog, command)
        } else if let Some(KeyCommand::Move(command)) = command {
            self.move_in_dialog(&mut dialog, command)
        } else {
            AfterKey::Stays
        };
        if after == AfterKey::Stays {
            self.overlay = Some(Overlay::Dialog(dialog));
        }
    }

    fn type_name(&mut self, dialog: &mut Dialog, code: KeyCode) {
        if let KeyCode::Char(letter) = code {
            dialog.typed.push(letter);
        } else if code == KeyCode::Backspace {
            dialog.typed.pop();
        } else if code == KeyCode::Enter && dialog.name_to_type() == Some(&dialog.typed) {
            self.confirm(dialog);
        } else if let Some(name) = dialog.name_to_type() {
            self.say(Tone::Warn, format!("Nothing was done. To confirm, type exactly: {name}"));
        }
    }

    fn type_reason(&mut self, dialog: &mut Dialog, mut reason: LineInput, key: KeyEvent) {
        if key.code == KeyCode::Enter {
            dialog.request.set_reason(reason.text().trim());
            dialog.plan_again(self.next_serial());
        } else if key.code != KeyCode::Esc {
            reason.press(key);
            dialog.reason = Some(reason);
        }
    }

    fn run_in_dialog(&mut self, dialog: &mut Dialog, key: DialogKey) -> AfterKey {
        match key {
            DialogKey::Confirm if dialog.takes_confirm_key() => self.confirm(dialog),
            DialogKey::Confirm => {
                if matches!(dialog.phase, DialogPhase::Planning | DialogPhase::Confirming(_)) {
                    self.say(
                        Tone::Warn,
                        "hrtop ignored that key, because the plan had only just appeared. Read \
                         the plan, then confirm it.",
                    );
                }
            }
            DialogKey::NextOption => dialog.option = (dialog.option + 1) % dialog.options().len().max(1),
            DialogKey::Toggle => {
                if let Some(&(switch, is_on)) = dialog.options().get(dialog.option) {
                    dialog.request.set(switch, !is_on);
                    dialog.plan_again(self.next_serial());
                }
            }
            DialogKey::Reason => {
                if dialog.takes_reason() {
                    dialog.reason = dialog.request.reason().map(LineInput::new);
                }
            }
            DialogKey::Stop => {
                if matches!(dialog.phase, DialogPhase::Running) {
                    self.effects.push(Effect::Stop { run: dialog.serial });
                }
            }
            DialogKey::Undo => {
                if let Some(request) = dialog.undo() {
                    self.propose(&dialog.cluster, request, None);
                    return AfterKey::Closes;
                }
            }
        }
        AfterKey::Stays
    }

    fn move_in_dialog(&mut self, dialog: &mut Dialog, key: MoveKey) -> AfterKey {
        match key {
            MoveKey::Back => {
                if matches!(dialog.phase, DialogPhase::Running) {
                    self.say(Tone::Dim, "the action continues in the background");
                }
                return AfterKey::Closes;
            }
            MoveKey::Open if dialog.is_over() => return AfterKey::Closes,
            MoveKey::Open => {}
            MoveKey::Left => self.retarget_rollback(dialog, Direction::Backward),
            MoveKey::Right => self.retarget_rollback(dialog, Direction::Forward),
            MoveKey::Down | MoveKey::Up => dialog.pane.scroll_by(key.distance(0)),
            MoveKey::PageDown | MoveKey::PageUp | MoveKey::Top | MoveKey::Bottom => dialog.pane.move_with(key),
        }
        AfterKey::Stays
    }

    fn confirm(&mut self, dialog: &mut Dialog) {
        let Some(plan) = dialog.plan_to_confirm().cloned() else { return };
        let run = self.next_serial();
        dialog.start(run, &plan);
        let cluster = dialog.cluster.clone();
        let place = if cluster.is_among_several() { format!(" in {}", cluster.name()) } else { String::new() };
        let title = format!("{}{place}", plan.title);
        self.running.insert(run, RunningAction { cluster, title, fixes: dialog.fixes.clone() });
        self.list.marked.clear();
        self.effects.push(Effect::Execute { run, cluster: dialog.cluster.clone(), plan: Box::new(plan) });
    }

    /// Plans a rollback again, to the revision before or after its present target.
    fn retarget_rollback(&mut self, dialog: &mut Dialog, direction: Direction) {
        if dialog.has_started() {
            return;
        }
        let Request::Rollback(Rollback { releases, commit: None, .. }) = &mut dialog.request else { return };
        let [rollback] = releases.as_mut_slice() else { return };
        let Some(row) = self.releases.row(&dialog.cluster.release(rollback.release.clone())) else { return };
        let current = rollback.revision.or(row.revision);
        let mut numbers = row.records().iter().map(|record| record.revision);
        let next = match direction {
            Direction::Backward => numbers.rfind(|number| Some(*number) < current),
            Direction::Forward => numbers.find(|number| Some(*number) > current),
        };
        if next.is_some() {
            rollback.revision = next;
            rollback.remembered = None;
            rollback.is_suggested = false;
            dialog.plan_again(self.next_serial());
        }
    }

    /// Returns `None` if the user has hidden it.
    fn dialog_of(&mut self, run: u64) -> Option<&mut Dialog> {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else { return None };
        if dialog.serial == run { Some(dialog) } else { None }
    }

    pub(super) fn action_progressed(&mut self, run: u64, report: &Redacted<Report>) {
        if let Some(dialog) = self.dialog_of(run) {
            dialog.show_run(report, None);
        }
    }

    pub(super) fn action_ended(&mut self, run: u64, report: Box<Redacted<Report>>, replanned: Option<Box<Offer>>) {
        let Some(running) = self.running.remove(&run) else { return };
        let releases = report.plan.releases();
        for row in self.releases.rows.iter().filter(|row| row.id.cluster == running.cluster) {
            if releases.contains(&row.id.release.to_string()) {
                self.effects.push(Effect::Refresh(row.id.clone()));
            }
        }
        if report.error.is_none() {
            self.following = running.fixes;
            self.close_editor_of(&running.cluster, &report.plan.request);
        }
        let verdict = verdict(&report);
        let Some(dialog) = self.dialog_of(run) else {
            // A new plan must never appear under fingers that are busy with something else.
            self.set_status(Line::of(Tone::Strong, format!("{}: ", running.title)).append(verdict));
            return;
        };
        match replanned {
            Some(offer) => dialog.offer(*offer, Some(verdict)),
            None => dialog.end(report, verdict),
        }
    }

    fn close_editor_of(&mut self, cluster: &ClusterId, request: &Request) {
        if let Request::EditValues { release, .. } = request
            && let Some(Screen::Editor(editor)) = self.screens.last()
            && editor.id == cluster.release(release.clone())
        {
            self.close_screen();
        }
    }
}

/// No name has a space in it, so the space bar can still turn a switch.
fn is_part_of_typing(key: KeyEvent) -> bool {
    match key.code {
        KeyCode::Char(letter) => letter != ' ' && !key.modifiers.contains(KeyModifiers::CONTROL),
        KeyCode::Backspace | KeyCode::Enter => true,
        _ => false,
    }
}

fn has_key(name: &str, key: KeyEvent) -> bool {
    key.code.as_char().is_some_and(|letter| name.contains(letter))
}

fn verdict(report: &Report) -> Line {
    if let Some(error) = &report.error {
        // A new plan after the first steps is the expected course, and no failure.
        let (tone, glyph) = if report.is_only_settled { (Tone::Warn, "▲ ") } else { (Tone::Bad, "✖ ") };
        return Line::of(tone, glyph).hanging().and(tone, error);
    }
    let done = Line::of(Tone::Good, "✔ Done.");
    match &report.backup {
        Some(path) => done.and(Tone::Dim, format!(" Backup: {}", short_path(path))),
        None => done,
    }
}
