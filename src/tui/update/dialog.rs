//! Confirming a plan, and following it as it runs.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::navigate::{distance, scroll};
use crate::action::{Plan, Report, Request, Rollback};
use crate::redact::Redacted;
use crate::text::{Line, Tone, short_path};
use crate::tui::keymap::{Command, Scope};
use crate::tui::load::Offer;
use crate::tui::message::{Effect, Effects};
use crate::tui::state::{App, Dialog, Guard, Overlay, Phase, Running, Screen};

impl App {
    pub(super) fn dialog_key(&mut self, mut dialog: Box<Dialog>, key: KeyEvent, effects: &mut Effects) {
        let name = dialog.name_to_type().map(str::to_owned);
        let command = self.look.keymap.command(Scope::DIALOG, key);
        let is_ready = dialog.guard == Guard::Lifted;
        // A letter that means nothing here shows that someone is typing, and not reading.
        if matches!(key.code, KeyCode::Char(_)) && (!is_ready || command.is_none()) {
            dialog.guard = Guard::NotDrawn;
        }
        match (key.code, command, &dialog.phase) {
            (KeyCode::Char(c), ..) if name.is_some() && c != ' ' && !key.modifiers.contains(KeyModifiers::CONTROL) => {
                dialog.typed.push(c)
            }
            (KeyCode::Backspace, ..) => drop(dialog.typed.pop()),
            (KeyCode::Enter, ..) if name.as_ref() == Some(&dialog.typed) => self.confirm(&mut dialog, effects),
            (_, Some(Command::Confirm), _) if name.is_none() && is_ready => self.confirm(&mut dialog, effects),
            (_, Some(Command::Confirm), Phase::Planning | Phase::Confirming(_)) => {
                self.say(Tone::Warn, "That came too soon to count. Read the plan, then confirm it.")
            }
            (_, Some(Command::Back), Phase::Running) => return self.say(Tone::Dim, "it goes on in the background"),
            (_, Some(Command::Back), _) | (_, Some(Command::Open), Phase::Ended(_) | Phase::Refused) => return,
            (_, Some(Command::Stop), Phase::Running) => effects.push(Effect::Stop(dialog.serial)),
            (_, Some(Command::Undo), _) if dialog.undo().is_some() => {
                return dialog.undo().into_iter().for_each(|request| self.propose(request, None));
            }
            (_, Some(Command::NextOption), _) => dialog.option = (dialog.option + 1) % dialog.options().len().max(1),
            (_, Some(Command::Toggle), _) => {
                if let Some(&(switch, is_on)) = dialog.options().get(dialog.option) {
                    dialog.request.set(switch, !is_on);
                    dialog.plan_again(self.next_serial());
                }
            }
            (
                _,
                Some(command @ (Command::Left | Command::Right)),
                Phase::Planning | Phase::Refused | Phase::Confirming(_),
            ) => self.retarget(&mut dialog, command == Command::Left),
            (_, Some(command @ (Command::Down | Command::Up)), _) => {
                dialog.pane.scroll_by(distance(command, 0).unwrap_or_default())
            }
            (_, Some(command), _) => scroll(&mut dialog.pane, command),
            _ => {}
        }
        self.overlay = Some(Overlay::Dialog(dialog));
    }

    fn confirm(&mut self, dialog: &mut Dialog, effects: &mut Effects) {
        if let Phase::Confirming(plan) = &dialog.phase {
            let plan = plan.clone();
            dialog.show(&plan, Some(Line::of(Tone::Dim, "Checking that nothing has moved…")), None);
            (dialog.serial, dialog.phase) = (self.next_serial(), Phase::Running);
            self.running.insert(dialog.serial, Running { title: plan.title.clone(), fixes: dialog.fixes.clone() });
            self.list.marked.clear();
            effects.push(Effect::Execute(dialog.serial, dialog.cluster.clone(), plan));
        }
    }

    fn retarget(&mut self, dialog: &mut Dialog, is_older: bool) {
        let Request::Rollback(rollback) = &mut dialog.request else { return };
        let Some(row) = self.releases.row(&dialog.cluster.release(rollback.release.clone())) else { return };
        let (current, mut numbers) =
            (rollback.revision.or(row.revision), row.records().iter().map(|record| record.revision));
        let next = if is_older {
            numbers.rfind(|number| Some(*number) < current)
        } else {
            numbers.find(|number| Some(*number) > current)
        };
        if next.is_some() {
            *rollback = Rollback { revision: next, remembered: None, ..rollback.clone() };
            dialog.plan_again(self.next_serial());
        }
    }

    fn dialog_of(&mut self, run: u64) -> Option<&mut Dialog> {
        match &mut self.overlay {
            Some(Overlay::Dialog(dialog)) if dialog.serial == run => Some(dialog),
            _ => None,
        }
    }

    pub(super) fn progress(&mut self, run: u64, plan: &Redacted<Plan>) {
        if let Some(dialog) = self.dialog_of(run) {
            dialog.show(plan, None, None);
        }
    }

    pub(super) fn ended(
        &mut self,
        run: u64,
        report: Box<Redacted<Report>>,
        replanned: Option<Box<Offer>>,
        effects: &mut Effects,
    ) {
        let Some(running) = self.running.remove(&run) else { return };
        let touched = self.releases.rows.iter().filter(|row| report.plan.releases.contains(&row.id.to_string()));
        effects.extend(touched.map(|row| Effect::Refresh(row.id.clone())));
        let verdict = match &report.error {
            Some(error) => Line::of(Tone::Bad, "✖ ").hanging().and(Tone::Bad, error),
            None => Line::of(Tone::Good, "✔ Done.").and(
                Tone::Dim,
                report.backup.as_ref().map(|path| format!(" Backup: {}", short_path(path))).unwrap_or_default(),
            ),
        };
        if report.error.is_none() {
            self.following = running.fixes;
            self.screens.pop_if(|screen| matches!((screen, &report.plan.request), (Screen::Editor(editor), Request::EditValues { release, .. }) if editor.id.release == *release));
        }
        match (self.dialog_of(run), replanned) {
            (Some(dialog), Some(replanned)) => dialog.offer(*replanned, Some(verdict)),
            (Some(dialog), None) => {
                dialog.phase = Phase::Refused;
                dialog.show(&report.part(|report| report.plan.clone()), Some(verdict), None);
                dialog.phase = Phase::Ended(report);
            }
            // A plan must never appear under fingers that are busy with something else.
            (None, _) => {
                self.status = Some((
                    Line::of(Tone::Strong, format!("{}: ", running.title)).append(verdict),
                    std::time::Instant::now(),
                ))
            }
        }
    }
}
