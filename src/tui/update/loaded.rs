//! Puts what has been loaded where it belongs, if it is still wanted.

use crate::tui::command::{DialogKey, KeyCommand};
use crate::tui::load::{LoadResult, SlotContent};
use crate::tui::state::{Direction, Overlay, Pane, Screen, UiState};
use crate::tui::want::{Slot, Topic, View, Want};
use crate::view::{Difference, Page, Verdict};

impl UiState {
    pub(super) fn loaded(&mut self, slot: Slot, want: Want, result: LoadResult) {
        if !self.wanted(slot).is_some_and(|wanted| wanted.is_like(&want)) {
            return;
        }
        match slot {
            Slot::History => self.history_loaded(want, result),
            Slot::Verdict(comparison) => {
                let verdict = match result {
                    Ok(SlotContent::Verdict(verdict)) => verdict,
                    Ok(_) => return,
                    Err(error) => Verdict::new(Difference::Unknown, &*error),
                };
                if let Some(screen) = self.release_screen() {
                    screen.comparisons.note(comparison, verdict);
                }
            }
            Slot::Plan => self.plan_loaded(result),
            Slot::EditorSide => self.editor_side_loaded(want, result),
            Slot::Pane if self.is_editing() => self.editor_loaded(&want, result),
            Slot::Pane => self.pane_loaded(want, result),
        }
    }

    fn history_loaded(&mut self, want: Want, result: LoadResult) {
        if let View::Release(id, _) = want.view
            && let Ok(SlotContent::History(history)) = result
        {
            self.history = Some((id, history));
        }
    }

    fn plan_loaded(&mut self, result: LoadResult) {
        let Some(Overlay::Dialog(dialog)) = &mut self.overlay else { return };
        let Ok(SlotContent::Plan(planned)) = result else { return };
        match planned {
            Ok(offer) => dialog.offer(*offer, None),
            Err(refusal) => dialog.refuse(&refusal, self.look.keymap.key(KeyCommand::Dialog(DialogKey::Toggle))),
        }
    }

    fn pane_loaded(&mut self, want: Want, result: LoadResult) {
        let Some(pane) = self.screens.last_mut().map(Screen::pane_mut) else { return };
        let topic = want.view.topic();
        let is_new = pane.shown.as_ref().is_none_or(|shown| shown.view != want.view);
        // A log opens at its end, and stays there as it grows unless the user has scrolled up.
        let follows_end = topic.is_some_and(Topic::is_log) && (is_new || pane.is_empty() || pane.is_following());
        if is_new {
            pane.rewind();
        }
        match result {
            Ok(SlotContent::Page(page)) => pane.fill(page, None),
            Ok(SlotContent::Explained(page, layout)) => pane.fill(page, layout),
            Ok(SlotContent::Diff(layout)) => pane.fill(Page::default(), Some(layout)),
            // These are loaded only for the other slots and for the editor.
            Ok(
                SlotContent::History(_)
                | SlotContent::Plan(_)
                | SlotContent::Verdict(_)
                | SlotContent::InlineValues(..)
                | SlotContent::Edited(..),
            ) => {}
            // Two revisions that Helm has since pruned still differ as they did.
            Err(_) if !is_new && pane.diff.is_some() && topic.is_some_and(Topic::is_fixed_diff) => {}
            Err(error) => pane.fill(Pane::failure(&error), None),
        }
        // A table opens on its first row, and not on its header.
        if is_new && matches!(want.view, View::Matrix(..)) {
            pane.cursor = pane.next_stop(Direction::Forward).unwrap_or_default();
        }
        if follows_end {
            pane.cursor = pane.last_index();
        }
        pane.shown = Some(want);
    }

    /// Takes off the screen what belongs to another view, and at once whatever was loaded with secrets showing.
    pub(super) fn drop_outdated(&mut self) {
        if !self.reveal {
            self.blank_revealed_panes();
        }
        self.drop_outdated_beside_editor();
        let Some(wanted) = self.wanted(Slot::Pane) else { return };
        let Some(pane) = self.screens.last_mut().map(Screen::pane_mut) else { return };
        // Masked content may stay while its revealed form loads.
        if let Some(shown) = &pane.shown
            && !shown.is_like(&Want { reveal: shown.reveal, ..wanted })
        {
            pane.blank();
        }
    }

    fn blank_revealed_panes(&mut self) {
        for pane in self.screens.iter_mut().map(Screen::pane_mut) {
            if pane.shown.as_ref().is_some_and(|shown| shown.reveal) {
                pane.blank();
            }
        }
    }
}
