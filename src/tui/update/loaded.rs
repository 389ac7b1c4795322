//! Puts what has been loaded where it belongs, if it is still wanted.

use crate::redact::Redacted;
use crate::tui::load::Content;
use crate::tui::state::{App, Overlay, Pane, Phase, Screen};
use crate::tui::want::{Slot, Subject, Topic, Want};
use crate::view::Page;

impl App {
    pub(super) fn loaded(&mut self, slot: Slot, want: Want, result: Result<Content, Redacted<String>>) {
        if !self.wanted(slot).is_some_and(|wanted| wanted.is_like(&want)) {
            return;
        }
        match (slot, result, &want.subject, &mut self.overlay) {
            (Slot::History, Ok(Content::History(history)), Subject::Release(id, _), _) => {
                self.history = Some((id.clone(), history))
            }
            (Slot::Plan, Ok(Content::Plan(plan)), _, Some(Overlay::Dialog(dialog))) => dialog.offer(*plan, None),
            (Slot::Plan, Err(refusal), _, Some(Overlay::Dialog(dialog))) => {
                dialog.phase = Phase::Refused;
                dialog.pane.fill(Pane::failure(&refusal), None, true);
            }
            (Slot::Pane, result, ..) if matches!(self.screens.last(), Some(Screen::Editor(_))) => {
                self.editor_loaded(want, result)
            }
            (Slot::Pane, result, ..) => self.fill_pane(want, result),
            _ => {}
        }
    }

    fn fill_pane(&mut self, want: Want, result: Result<Content, Redacted<String>>) {
        let Some(pane) = self.screens.last_mut().map(Screen::pane_mut) else { return };
        let is_new = pane.shown.as_ref().is_none_or(|shown| shown.subject != want.subject);
        let follows_end =
            matches!(want.subject, Subject::Release(_, Topic::Log(_))) && (is_new || pane.cursor + 1 >= pane.len());
        match result {
            Ok(Content::Page(page)) => pane.fill(page, None, is_new),
            Ok(Content::Diff(diff)) => {
                self.records_arrived =
                    diff.diff.records_arrived.filter(|_| is_new).max(pane.asked_at.take().filter(|_| is_new));
                pane.fill(Page::default(), Some(diff), is_new);
            }
            // Two revisions that Helm has since pruned still differ as they did.
            Err(_)
                if !is_new
                    && pane.diff.is_some()
                    && matches!(&want.subject, Subject::Release(_, Topic::Diff(comparison)) if comparison.is_fixed()) =>
                {}
            Err(error) => pane.fill(Pane::failure(&error), None, is_new),
            Ok(_) => {}
        }
        if follows_end {
            pane.move_by(isize::MAX);
        }
        pane.shown = Some(want);
    }

    /// Takes off the screen what belongs to another view, and at once whatever was loaded with secrets showing.
    pub(super) fn drop_outdated(&mut self) {
        let (wanted, reveal) = (self.wanted(Slot::Pane), self.reveal);
        for screen in self.screens.iter_mut().filter(|screen| !matches!(screen, Screen::Editor(_))) {
            let pane = screen.pane_mut();
            if pane.shown.as_ref().is_some_and(|shown| shown.reveal && !reveal) {
                pane.blank();
            }
        }
        let Some((pane, wanted)) = self.screens.last_mut().map(Screen::pane_mut).zip(wanted) else { return };
        if pane.shown.as_ref().is_none_or(|shown| shown.subject != wanted.subject) {
            pane.asked_at.get_or_insert_with(std::time::Instant::now);
        } else {
            pane.asked_at = None;
        }
        if pane.shown.as_ref().is_some_and(|shown| !shown.is_like(&Want { reveal: shown.reveal, ..wanted })) {
            pane.blank();
        }
    }
}
