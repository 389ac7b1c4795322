//! The commands that move around: within the list, a release and a pane, and between screens.

use crate::action::Request;
use crate::query::Part;
use crate::session::Depth;
use crate::text::{Line, Tone};
use crate::tui::help;
use crate::tui::keymap::{Command, Scope};
use crate::tui::message::{Effect, Effects, TerminalEffect};
use crate::tui::state::{App, Choice, Overlay, PageScreen, Pane, Question, ReleaseScreen, Screen, Sort, Tab};
use crate::tui::want::{Subject, Topic};
use crate::view::Link;
use crate::view::Page;
use crate::view::blind_spot_lines;
use crate::view::diff::line_counts;
use crate::view::finding_lines;

const SIDEWAYS: usize = 16;

/// How far a command moves a cursor, where a page is this long.
pub fn distance(command: Command, page: usize) -> Option<isize> {
    let page = page.saturating_sub(1).max(1).cast_signed();
    match command {
        Command::Down => Some(1),
        Command::Up => Some(-1),
        Command::PageDown => Some(page),
        Command::PageUp => Some(-page),
        Command::Top => Some(isize::MIN),
        Command::Bottom => Some(isize::MAX),
        _ => None,
    }
}

fn after<T: Copy + PartialEq>(all: &[T], current: T, by: usize) -> T {
    all.iter().cycle().skip_while(|item| **item != current).nth(by).copied().unwrap_or(current)
}

impl App {
    pub(super) fn run(&mut self, command: Command, effects: &mut Effects) {
        match self.look.keymap.binding(command).map(|binding| binding.scope) {
            Some(Scope::Action) => self.act(command),
            Some(Scope::Subject) => self.show_of_subject(command),
            Some(Scope::Anywhere) => self.anywhere(command, effects),
            _ if self.screens.is_empty() => self.in_list(command, effects),
            _ if self.in_release(command) => {}
            _ => self.in_pane(command),
        }
    }

    fn anywhere(&mut self, command: Command, effects: &mut Effects) {
        match command {
            Command::Search if self.screens.is_empty() => self.ask(Question::Filter, self.list.filter.clone()),
            Command::Search => self.ask(Question::Search, String::new()),
            Command::Prompt => self.ask(Question::Command, String::new()),
            Command::Help if matches!(self.screens.last(), Some(Screen::Page(page)) if page.is_help) => self.back(),
            Command::Help => {
                self.open(PageScreen::help(help::page(&self.look.keymap, self.scopes(), self.is_readonly)))
            }
            Command::Reveal if self.screens.is_empty() => {
                self.say(Tone::Dim, "the list is always masked; open a release to see its secrets")
            }
            Command::Reveal => self.reveal = !self.reveal,
            Command::Copy | Command::Save if self.pane_text().is_empty() => {
                self.say(Tone::Dim, "there is nothing here yet")
            }
            Command::Copy => {
                let text = self.pane_text();
                self.say(
                    Tone::Good,
                    format!(
                        "sent {} to the clipboard; if your terminal ignores that, {} saves a file",
                        crate::text::count(text.lines().count(), "line"),
                        self.look.keymap.key(Command::Save)
                    ),
                );
                effects.push(Effect::Terminal(TerminalEffect::Copy(text)));
            }
            Command::Save => {
                let name = self
                    .subject()
                    .map(|row| row.id.name().replace(|c: char| !c.is_ascii_alphanumeric(), "-") + "-")
                    .unwrap_or_default();
                let is_report =
                    matches!(self.screens.last(), Some(Screen::Page(page)) if page.topic() == Some(&Topic::Report));
                self.ask(
                    Question::FileName,
                    format!("hrtop-{name}{}.{}", self.now.strftime("%H%M%S"), if is_report { "md" } else { "txt" }),
                );
            }
            Command::Reload => {
                effects.extend(self.subject().map(|row| Effect::Refresh(row.id.clone())));
                self.screens.last_mut().into_iter().for_each(|screen| screen.pane_mut().reloads += 1);
            }
            Command::Timeline => self.command_line("timeline", effects),
            Command::Journal => self.command_line("journal", effects),
            Command::BlindSpots => {
                let spots = self.releases.blind_spots(self.releases.selected(&self.selection));
                let mut page: Page = self
                    .releases
                    .cluster
                    .stale
                    .as_ref()
                    .map(|lost| {
                        Line::of(Tone::Bad, format!("Stale since {}: {}", crate::text::stamp(lost.since), lost.error))
                    })
                    .into_iter()
                    .collect();
                page.lines.extend(blind_spot_lines(&spots));
                page.lines.extend(
                    page.lines
                        .is_empty()
                        .then(|| Line::of(Tone::Good, "Everything that hrtop asked for could be read.")),
                );
                self.open(PageScreen::fixed("Blind spots", page));
            }
            _ => {}
        }
    }

    /// In the list, the pane is the selected release's findings.
    pub(super) fn pane_text(&self) -> String {
        match (self.screens.last(), self.subject()) {
            (Some(screen), _) => screen.pane().text(),
            (None, Some(row)) => {
                let head = Line::plain(format!("{} ", row.id)).append(crate::view::state_label(row.state));
                [head]
                    .into_iter()
                    .chain(row.findings.iter().flat_map(finding_lines))
                    .map(|line| line.text() + "\n")
                    .collect()
            }
            (None, None) => String::new(),
        }
    }

    pub(super) fn open(&mut self, screen: Screen) {
        const DEEPEST: usize = 16;
        // Revealing is a decision about one release.
        if self.screens.last().is_some_and(|top| top.release() != screen.release()) {
            self.reveal = self.always_reveals;
        }
        self.screens.push(screen);
        self.screens.drain(..self.screens.len().saturating_sub(DEEPEST));
    }

    pub(super) fn back(&mut self) {
        let left = self.screens.pop();
        if self.screens.last().and_then(Screen::release) != left.as_ref().and_then(Screen::release) {
            self.reveal = self.always_reveals;
        }
    }

    fn in_list(&mut self, command: Command, effects: &mut Effects) {
        let list = &mut self.list;
        match (command, list.selected().map(|row| row.id.clone())) {
            (Command::Open | Command::Right, Some(id)) => {
                return self.open(Screen::Release(ReleaseScreen::new(id, Tab::Overview)));
            }
            (Command::Mark, Some(id)) => {
                if !list.marked.remove(&id) {
                    list.marked.insert(id);
                }
                list.move_by(1);
            }
            (Command::Back, _) if !list.filter.is_empty() => list.filter.clear(),
            (Command::Back, _) => (list.marked, list.only_attention) = Default::default(),
            (Command::AllNamespaces, _) => return self.command_line("ns all", effects),
            (Command::Attention, _) => list.only_attention = !list.only_attention,
            (Command::Sort, _) => list.sort = after(&Sort::ALL, list.sort, 1),
            (Command::Unfold, _) => list.is_unfolded = !list.is_unfolded,
            (Command::LiveChecks, _) => {
                // Only the open release is watched, so asking again has to read again.
                effects.extend(
                    list.rows.iter().filter(|row| row.depth == Depth::Live).map(|row| Effect::Refresh(row.id.clone())),
                );
                self.depth = Depth::Live;
                self.say(Tone::Dim, "checking the live objects of every release in view");
            }
            _ => return distance(command, list.height).into_iter().for_each(|rows| list.move_by(rows)),
        }
        self.list.refresh(&self.releases, &self.selection);
    }

    /// False if the command is for the pane.
    fn in_release(&mut self, command: Command) -> bool {
        let Some(Screen::Release(screen)) = self.screens.last_mut() else { return false };
        let revisions =
            self.history.as_ref().filter(|(id, _)| *id == screen.id).map_or(&[][..], |(_, history)| &history.revisions);
        let (tabs, is_on_rail) = (Tab::ALL.map(|(tab, _)| tab), !screen.is_pane_focused && !screen.is_zoomed);
        match (command, Tab::ALL.iter().find(|(_, own)| *own == command)) {
            (_, Some((tab, _))) => screen.tab = *tab,
            (Command::NextTab, _) => screen.tab = after(&tabs, screen.tab, 1),
            (Command::PreviousTab, _) => screen.tab = after(&tabs, screen.tab, tabs.len() - 1),
            (Command::Zoom, _) => screen.is_zoomed = !screen.is_zoomed,
            (Command::Merged, _) => (screen.is_merged, screen.tab) = (!screen.is_merged, Tab::Values),
            (Command::Pin, _) => {
                screen.base = revisions
                    .get(screen.position(revisions))
                    .map(|revision| revision.number)
                    .filter(|number| screen.base != Some(*number))
            }
            (Command::Older, _) => screen.move_rail(revisions, 1),
            (Command::Newer, _) => screen.move_rail(revisions, -1),
            (Command::Open, _) if is_on_rail && !screen.tab.follows_rail() => screen.tab = Tab::Manifest,
            (Command::Open | Command::Right, _) if is_on_rail => screen.is_pane_focused = true,
            (Command::Left, _) if screen.pane.left == 0 => (screen.is_pane_focused, screen.is_zoomed) = (false, false),
            (Command::Down | Command::Up | Command::Top | Command::Bottom, _) if is_on_rail => {
                screen.move_rail(revisions, distance(command, 0).unwrap_or_default())
            }
            (Command::Next | Command::Previous, _) => {
                screen.is_pane_focused = true;
                return false;
            }
            _ => return false,
        }
        true
    }

    fn in_pane(&mut self, command: Command) {
        let Some(screen) = self.screens.last_mut() else { return };
        if let (
            Command::Merged,
            Screen::Page(PageScreen {
                subject: Some(Subject::Release(_, Topic::Document(part @ (Part::Values | Part::AllValues), _))),
                ..
            }),
        ) = (command, &mut *screen)
        {
            *part = if *part == Part::Values { Part::AllValues } else { Part::Values };
        }
        let pane = screen.pane_mut();
        match command {
            Command::Back if !pane.search.is_empty() => pane.search.clear(),
            Command::Back => self.back(),
            Command::Open if pane.open_fold() => {}
            Command::Open => pane.link().cloned().into_iter().for_each(|link| self.follow(link)),
            Command::Next | Command::Previous if !pane.go_to_next(command == Command::Next) => {
                self.say(Tone::Dim, "nothing to jump to")
            }
            Command::Wrap => (pane.is_unwrapped, pane.left) = (!pane.is_unwrapped, 0),
            Command::Layout => pane.wants_unified = Some(!pane.is_unified),
            Command::Left => pane.left = pane.left.saturating_sub(SIDEWAYS),
            Command::Right if pane.is_unwrapped => pane.left += SIDEWAYS,
            Command::Objects => {
                let choices = changed_objects(pane);
                self.pick("Changed objects", choices, "no object changed here");
            }
            _ => scroll(pane, command),
        }
    }

    fn follow(&mut self, link: Link) {
        match link {
            Link::Release(id) => self.open(Screen::Release(ReleaseScreen::new(id, Tab::Overview))),
            Link::Revision(id, revision) => self.open(Screen::Release(ReleaseScreen {
                revision: Some(revision),
                ..ReleaseScreen::new(id, Tab::Manifest)
            })),
            Link::Backup(path) => self.propose(Request::Restore(path), None),
        }
    }

    pub(super) fn ask(&mut self, question: Question, text: String) {
        self.overlay = Some(Overlay::Prompt(crate::tui::state::Prompt { question, text }));
    }
}

/// The cursor walks where there is something to stop at; plain text just scrolls.
pub fn scroll(pane: &mut Pane, command: Command) {
    match (command, distance(command, pane.visible)) {
        (Command::Top | Command::Bottom, Some(entries)) => pane.move_by(entries),
        (Command::Down | Command::Up, Some(entries)) if pane.has_cursor() => pane.move_by(entries),
        (_, Some(entries)) => pane.scroll_by(entries),
        _ => {}
    }
}

fn changed_objects(pane: &Pane) -> Vec<(Line, Choice)> {
    let Some(layout) = &pane.diff else { return Vec::new() };
    let mut choices = Vec::new();
    for (index, section) in layout.diff.sections.iter().enumerate() {
        if !section.object.is_empty()
            && let Some(heading) = pane.heading_of(index)
        {
            let restarts = if section.restarts_pods() { "  ↻ restarts pods" } else { "" };
            let line = line_counts(layout.rows(index)).padded(12).and(Tone::Plain, section.title());
            choices.push((line.and(Tone::Warn, restarts), Choice::Entry(heading)));
        }
    }
    choices
}
