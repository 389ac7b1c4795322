//! Keys in a pane, and in an open release's tabs and rail of revisions.

use crate::query::Part;
use crate::text::{Line, Tone};
use crate::tui::command::{MoveKey, PaneKey, ReleaseKey};
use crate::tui::state::{Choice, Direction, Pane, ReleaseScreen, Screen, UiState};
use crate::tui::tab::{Tab, TabView};
use crate::tui::want::{ObjectPage, Topic};
use crate::view::Link;
use crate::view::diff::line_counts;

const COUNTS_COLUMN: usize = 12;

impl UiState {
    pub(super) fn move_in_pane(&mut self, key: MoveKey) {
        let Some(screen) = self.screens.last_mut() else { return };
        let pane = screen.pane_mut();
        match key {
            MoveKey::Back if pane.search.is_empty() => self.close_screen(),
            MoveKey::Back => pane.search.clear(),
            MoveKey::Open => {
                if let Some(fold) = pane.fold_at_cursor() {
                    pane.open_fold(fold);
                } else if let Some(link) = pane.link_at_cursor().cloned() {
                    self.follow(link);
                }
            }
            MoveKey::Down
            | MoveKey::Up
            | MoveKey::PageDown
            | MoveKey::PageUp
            | MoveKey::Top
            | MoveKey::Bottom
            | MoveKey::Left
            | MoveKey::Right => pane.move_with(key),
        }
    }

    pub(super) fn pane_key(&mut self, key: PaneKey) {
        let Some(screen) = self.screens.last_mut() else { return };
        let pane = screen.pane_mut();
        match key {
            PaneKey::Next => self.jump_to_next(Direction::Forward),
            PaneKey::Previous => self.jump_to_next(Direction::Backward),
            PaneKey::Objects if pane.diff.is_none() => {
                let choices = live_objects(pane);
                self.pick("Objects", choices, "no objects are listed here");
            }
            PaneKey::Objects => {
                let choices = changed_objects(pane);
                self.pick("Changed objects", choices, "no object changed here");
            }
            PaneKey::Merged => toggle_defaults(screen),
            PaneKey::Wrap => {
                pane.is_unwrapped = !pane.is_unwrapped;
                pane.left = 0;
            }
            PaneKey::Layout => pane.wants_unified = Some(!pane.is_unified),
        }
    }

    fn jump_to_next(&mut self, direction: Direction) {
        let Some(screen) = self.screens.last_mut() else { return };
        let pane = screen.focus_pane();
        match pane.next_stop(direction) {
            Some(index) => pane.jump_to(index),
            None => self.say(Tone::Dim, "nothing to jump to"),
        }
    }

    /// Goes to the first match from the cursor on.
    pub(super) fn search_pane(&mut self, text: &str) {
        let Some(screen) = self.screens.last_mut() else { return };
        let pane = screen.focus_pane();
        pane.set_search(text);
        if text.is_empty() || pane.is_stop(pane.cursor) {
            return;
        }
        match pane.next_stop(Direction::Forward) {
            Some(index) => pane.jump_to(index),
            None => self.say(Tone::Warn, format!("no match for {text}")),
        }
    }

    pub(super) fn follow(&mut self, link: Link) {
        match link {
            Link::Release(id) => self.open(Screen::of_release(id, Tab::Overview)),
            Link::Revision(id, revision) => {
                let mut screen = ReleaseScreen::new(id, Tab::Manifest);
                screen.revision = Some(revision);
                self.open(Screen::Release(screen));
            }
            Link::Object(_, object) => self.show_object(object, ObjectPage::Yaml),
            Link::Backup { path, context } => self.restore(path, &context),
            Link::Comparison(first, second) => self.open_comparison(first, second),
            Link::Heading(text) => {
                if let Some(screen) = self.screens.last_mut() {
                    screen.pane_mut().jump_to_line(&text);
                }
            }
        }
    }

    pub(super) fn release_screen(&mut self) -> Option<&mut ReleaseScreen> {
        if let Screen::Release(screen) = self.screens.last_mut()? { Some(screen) } else { None }
    }

    pub(super) fn move_in_release(&mut self, key: MoveKey) {
        let Some(screen) = self.release_screen() else { return };
        if key == MoveKey::Left && screen.pane.left == 0 {
            screen.is_pane_focused = false;
            screen.is_zoomed = false;
            return;
        }
        if !screen.is_on_rail() {
            self.move_in_pane(key);
            return;
        }
        match key {
            MoveKey::Open if !screen.tab.follows_rail() && screen.tab != Tab::Pending => {
                screen.show(TabView::Tab(Tab::Manifest));
            }
            MoveKey::Open | MoveKey::Right => {
                screen.is_pane_focused = true;
                screen.comparisons.keep_shown();
            }
            MoveKey::Down | MoveKey::Up | MoveKey::Top | MoveKey::Bottom => self.move_rail(key.distance(0)),
            MoveKey::PageDown | MoveKey::PageUp | MoveKey::Left | MoveKey::Back => self.move_in_pane(key),
        }
    }

    /// Opens the selected release first, if something else is on top.
    pub(super) fn show_tab(&mut self, view: TabView) {
        if self.release_screen().is_none()
            && let Some(row) = self.selected_release()
        {
            self.open(Screen::of_release(row.id.clone(), Tab::Overview));
        }
        if let Some(screen) = self.release_screen() {
            screen.show(view);
        }
    }

    pub(super) fn release_key(&mut self, key: ReleaseKey) {
        let Some(screen) = self.release_screen() else { return };
        match key {
            ReleaseKey::NextTab => screen.show(TabView::Tab(screen.tab.next())),
            ReleaseKey::PreviousTab => screen.show(TabView::Tab(screen.tab.previous())),
            ReleaseKey::Zoom => screen.is_zoomed = !screen.is_zoomed,
            ReleaseKey::Pin if screen.tab == Tab::Pending => {}
            ReleaseKey::Pin => self.toggle_pin(),
            ReleaseKey::Older => self.move_rail(1),
            ReleaseKey::Newer => self.move_rail(-1),
        }
    }

    fn move_rail(&mut self, rows: isize) {
        let Some(Screen::Release(screen)) = self.screens.last() else { return };
        let revision = screen.revision_after(self.revisions_of(&screen.id), rows);
        match self.release_screen() {
            Some(screen) if screen.tab == Tab::Pending => screen.comparisons.move_by(rows),
            Some(screen) => screen.revision = revision,
            None => {}
        }
    }

    fn toggle_pin(&mut self) {
        let Some(Screen::Release(screen)) = self.screens.last() else { return };
        let revisions = self.revisions_of(&screen.id);
        let at_cursor = revisions.get(screen.rail_position(revisions)).map(|revision| revision.number);
        if let Some(screen) = self.release_screen() {
            screen.base = if screen.base == at_cursor { None } else { at_cursor };
        }
    }
}

/// Switches between the values as they were given and the values merged over the chart's defaults.
fn toggle_defaults(screen: &mut Screen) {
    match screen {
        Screen::Release(screen) => {
            screen.is_merged = !screen.is_merged;
            screen.show(TabView::Tab(Tab::Values));
        }
        Screen::Page(page) => {
            let Some(Topic::Document(part, _)) = page.topic_mut() else { return };
            match part {
                Part::Values => *part = Part::AllValues,
                Part::AllValues => *part = Part::Values,
                Part::Manifest | Part::Objects | Part::Hooks | Part::Notes | Part::Yaml => {}
            }
        }
        Screen::Editor(_) => {}
    }
}

fn live_objects(pane: &Pane) -> Vec<(Line, Choice)> {
    pane.object_lines().map(|(line, link)| (line.clone(), Choice::Follow(link.clone()))).collect()
}

fn changed_objects(pane: &Pane) -> Vec<(Line, Choice)> {
    let Some(layout) = &pane.diff else { return Vec::new() };
    let mut choices = Vec::new();
    for (index, section) in layout.diff.sections.iter().enumerate() {
        if !section.object.is_empty()
            && let Some(heading) = pane.heading_of(index)
        {
            let mut line = line_counts(layout.rows(index)).padded(COUNTS_COLUMN).and(Tone::Plain, section.title());
            if section.restarts_pods() {
                line = line.and(Tone::Warn, "  ↻ restarts pods");
            }
            choices.push((line, Choice::JumpTo(heading)));
        }
    }
    choices
}
