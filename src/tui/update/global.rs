//! Keys in the list of releases, and those that work on every screen.

use super::command_line::{DEFAULT_SHIFT, DEFAULT_TIMELINE, colon_commands};
use crate::diagnose::Code;
use crate::session::Depth;
use crate::text::{Line, Tone, count, stamp, table};
use crate::tui::command::{GlobalKey, KeyCommand, ListKey, MoveKey};
use crate::tui::message::{Effect, TerminalEffect};
use crate::tui::state::{Entry, PageScreen, PageSource, Question, Screen, UiState};
use crate::tui::tab::Tab;
use crate::tui::want::{Topic, View};
use crate::view::{Page, Subject, blind_spot_lines, finding_lines, incident_lines, row_label};

impl UiState {
    pub(super) fn global_key(&mut self, key: GlobalKey) {
        match key {
            GlobalKey::Search if self.is_in_list() => self.ask(Question::Filter, self.list.filter.text().into()),
            GlobalKey::Search => self.ask(Question::Search, String::new()),
            GlobalKey::Prompt => self.ask(Question::Command, String::new()),
            GlobalKey::Help => self.toggle_help(),
            GlobalKey::Explain => self.explain(),
            GlobalKey::Quit => self.quit(),
            GlobalKey::Reveal if self.is_in_list() => {
                self.say(Tone::Dim, "the list is always masked; open a release to see its secrets");
            }
            GlobalKey::Reveal => self.reveal = !self.reveal,
            GlobalKey::Copy | GlobalKey::Save if self.pane_text().is_empty() => {
                self.say(Tone::Dim, "there is nothing here yet");
            }
            GlobalKey::Copy => self.copy_pane(),
            GlobalKey::Save => self.ask(Question::FileName, self.suggested_file_name()),
            GlobalKey::Reload => self.reload(),
            GlobalKey::Timeline => self.open_timeline(DEFAULT_TIMELINE),
            GlobalKey::ShiftReport => self.open_shift_report(DEFAULT_SHIFT),
            GlobalKey::Journal => self.open(Screen::of_view("Journal", View::Journal)),
            GlobalKey::BlindSpots => {
                self.open(Screen::of_page("Blind spots", PageSource::BlindSpots, self.blind_spots_page()));
            }
        }
    }

    fn toggle_help(&mut self) {
        if let Some(Screen::Page(PageScreen { source: PageSource::Help, .. })) = self.screens.last() {
            self.close_screen();
        } else {
            let mut page = self.look.keymap.help_page(self.key_groups(), self.is_readonly);
            page.heading("After a colon");
            let cells = colon_commands().map(|(usage, help)| vec![Line::of(Tone::Strong, usage), Line::plain(help)]);
            page.lines.extend(table(cells.collect(), 2));
            self.open(Screen::of_page("Help", PageSource::Help, page));
        }
    }

    /// Where there is no finding, it explains the states.
    fn explain(&mut self) {
        let codes: Vec<Code> = match self.list.selected_incident().filter(|_| self.is_in_list()) {
            Some(incident) => {
                let of_appliers = incident.appliers.iter().map(|applier| applier.finding.code);
                incident.findings().map(|(_, finding)| finding.code).chain(of_appliers).collect()
            }
            None => self.selected_release().iter().flat_map(|row| &row.findings).map(|finding| finding.code).collect(),
        };
        let mut subjects = Vec::new();
        for subject in codes.into_iter().map(Subject::Finding) {
            if !subjects.contains(&subject) {
                subjects.push(subject);
            }
        }
        if subjects.is_empty() {
            subjects.push(Subject::States);
        }
        if !matches!(self.screens.last(), Some(Screen::Page(PageScreen { source: PageSource::Explanation, .. }))) {
            self.open(Screen::of_page("Explanation", PageSource::Explanation, Subject::page_of(&subjects)));
        }
    }

    fn copy_pane(&mut self) {
        let text = self.pane_text();
        let lines = count(text.lines().count(), "line");
        let save_key = self.look.keymap.key(KeyCommand::Global(GlobalKey::Save));
        let said = format!("sent {lines} to the clipboard; if your terminal ignores that, {save_key} saves a file");
        self.say(Tone::Good, said);
        self.effects.push(Effect::Terminal(TerminalEffect::Copy(text)));
    }

    fn suggested_file_name(&self) -> String {
        let mut name = String::from("hrtop-");
        if let Some(row) = self.selected_release() {
            name += &row.id.name().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
            name.push('-');
        }
        let view = self.screens.last().and_then(|screen| screen.view(None));
        let is_report = matches!(view, Some(View::Release(_, Topic::Report) | View::Shift(..)));
        let extension = if is_report { "md" } else { "txt" };
        format!("{name}{}.{extension}", self.now.strftime("%H%M%S"))
    }

    fn reload(&mut self) {
        if let Some(row) = self.selected_release() {
            self.effects.push(Effect::Refresh(row.id.clone()));
        }
        if let Some(screen) = self.screens.last_mut() {
            screen.pane_mut().reloads += 1;
        }
    }

    pub(super) fn refresh_blind_spots(&mut self) {
        let is_open =
            |screen: &Screen| matches!(screen, Screen::Page(PageScreen { source: PageSource::BlindSpots, .. }));
        let Some(page) = self.screens.last().is_some_and(is_open).then(|| self.blind_spots_page()) else { return };
        if let Some(Screen::Page(screen)) = self.screens.last_mut() {
            screen.pane.fill(page, None);
        }
    }

    fn blind_spots_page(&self) -> Page {
        let mut page = Page::default();
        for cluster in &self.releases.clusters {
            let Some(lost) = &cluster.stale else { continue };
            let place =
                if cluster.id.is_among_several() { format!(" in {}", cluster.id.name()) } else { String::new() };
            page.push(Line::of(Tone::Bad, format!("Disconnected{place} since {}: {}", stamp(lost.since), lost.error)));
        }
        let spots = self.releases.blind_spots(self.releases.selected(&self.selection));
        page.lines.extend(blind_spot_lines(&spots));
        if page.lines.is_empty() {
            page.push(Line::of(Tone::Good, "Everything that hrtop asked for could be read."));
        }
        page
    }

    /// What is copied or saved. In the list, that is the selected release's findings.
    pub(super) fn pane_text(&self) -> String {
        if let Some(screen) = self.screens.last() {
            return screen.pane().text();
        }
        if let Some(incident) = self.list.selected_incident() {
            return incident_lines(incident, self.now).iter().map(|line| line.text() + "\n").collect();
        }
        let Some(row) = self.list.selected() else { return String::new() };
        let mut lines = vec![Line::plain(format!("{} ", row.id)).append(row_label(row))];
        lines.extend(row.findings.iter().flat_map(finding_lines));
        lines.iter().map(|line| line.text() + "\n").collect()
    }

    pub(super) fn move_in_list(&mut self, key: MoveKey) {
        match key {
            MoveKey::Down | MoveKey::Up | MoveKey::PageDown | MoveKey::PageUp | MoveKey::Top | MoveKey::Bottom => {
                self.list.move_by(key.distance(self.list.height));
            }
            MoveKey::Open | MoveKey::Right => match self.list.selected_entry() {
                Some(Entry::Incident { is_open, .. }) => self.set_incident_open(!is_open || key == MoveKey::Right),
                Some(Entry::Release(row) | Entry::Member(_, row)) => {
                    self.open(Screen::of_release(row.id.clone(), Tab::Overview))
                }
                None => {}
            },
            MoveKey::Back => self.widen_list(),
            MoveKey::Left => self.set_incident_open(false),
        }
    }

    fn set_incident_open(&mut self, is_open: bool) {
        self.list.set_open(is_open);
        self.refresh_list();
    }

    /// The filter goes first, so that rows can be marked under one filter after another.
    fn widen_list(&mut self) {
        if self.list.filter.is_empty() {
            self.list.marked.clear();
            self.list.only_attention = false;
        } else {
            self.list.filter.clear();
        }
        self.refresh_list();
    }

    pub(super) fn list_key(&mut self, key: ListKey) {
        match key {
            ListKey::AllNamespaces => self.show_namespaces(Vec::new()),
            ListKey::Attention => self.list.only_attention = !self.list.only_attention,
            ListKey::Mark => self.list.toggle_mark(),
            ListKey::Sort => self.list.sort = self.list.sort.next(),
            ListKey::LiveChecks => self.check_live_objects(),
            ListKey::Matrix => self.open_matrix(),
            ListKey::Unfold => self.list.toggle_all(),
        }
        self.refresh_list();
    }

    fn check_live_objects(&mut self) {
        // Only the open release is watched, so asking again has to read again.
        for row in self.list.rows.iter().filter(|row| row.depth == Depth::Live) {
            self.effects.push(Effect::Refresh(row.id.clone()));
        }
        self.depth = Depth::Live;
        self.say(Tone::Dim, "checking the live objects of every release in view");
    }
}
