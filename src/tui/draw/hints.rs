//! Which keys to suggest on each screen, with the most useful first.

use crate::app::ShownIncident;
use crate::diagnose::{Root, Serving, State, checks};
use crate::k8s::{ObjectId, workload};
use crate::query::ContainerRun;
use crate::session::Row;
use crate::text::{Line, Tone};
use crate::tui::command::KeyCommand::{self, Action, Editor, Global, List, Move, Pane, Release, Show};
use crate::tui::command::{ActionKey, EditorKey, GlobalKey, KeyGroup, ListKey, MoveKey, PaneKey, ReleaseKey, ShowKey};
use crate::tui::state::{self, EditorSide, Entry, PageScreen, ReleaseScreen, Screen, UiState};
use crate::tui::tab::{Tab, TabView};
use crate::tui::want::{ObjectPage, Topic};
use crate::view::git_blockage;

/// An open release suggests this many of its actions ahead of the keys of its tab.
const URGENT_ACTIONS: usize = 2;

#[derive(Clone, Copy)]
pub struct Hint {
    command: KeyCommand,
    /// A word that suits this screen better than the keymap's own.
    word: Option<&'static str>,
}

pub fn hint(command: KeyCommand) -> Hint {
    Hint { command, word: None }
}

pub fn hint_as(command: KeyCommand, word: &'static str) -> Hint {
    Hint { command, word: Some(word) }
}

/// As many as fit, in order, and always the last.
pub fn hint_line(ui: &UiState, hints: &[Hint], room: usize) -> Line {
    let mut texts: Vec<Line> = hints.iter().filter_map(|hint| hint_text(ui, hint)).collect();
    let last = texts.pop().unwrap_or_default();
    let mut line = Line::default();
    for text in texts {
        if line.width() + text.width() + last.width() <= room {
            line = line.append(text);
        }
    }
    line.append(last)
}

/// Returns `None` for a command that cannot be used.
fn hint_text(ui: &UiState, hint: &Hint) -> Option<Line> {
    if ui.is_readonly && hint.command.group() == KeyGroup::Action {
        return None;
    }
    let binding = ui.look.keymap.binding(hint.command)?;
    let word = hint.word.unwrap_or(binding.hint);
    Some(Line::of(Tone::Accent, binding.keys.first()?).and(Tone::Dim, format!(" {word}  ")))
}

pub fn screen_hints(ui: &UiState) -> Vec<Hint> {
    let actions = ui.selected_release().map(|row| action_hints(row)).unwrap_or_default();
    let mut hints = match ui.screens.last() {
        None => list_hints(ui, actions),
        Some(screen) if let Some(object) = screen.selected_object() => object_hints(screen, object),
        Some(Screen::Release(screen)) => release_hints(screen, actions),
        Some(Screen::Page(page)) => page_hints(page, actions),
        // Every other key types itself, so there is no help here.
        Some(Screen::Editor(editor)) => return editor_hints(editor),
    };
    if ui.screens.last().is_some_and(|screen| screen.pane().has_more()) {
        hints.insert(hints.len().min(1), hint(KeyCommand::ShowAll));
    }
    hints.push(hint(Global(GlobalKey::Help)));
    hints
}

fn list_hints(ui: &UiState, actions: Vec<Hint>) -> Vec<Hint> {
    let filter = hint_as(Global(GlobalKey::Search), "filter");
    if !ui.list.marked.is_empty() {
        return vec![
            hint(List(ListKey::Mark)),
            hint(Show(ShowKey::Compare)),
            hint(Action(ActionKey::RollBack)),
            hint(Action(ActionKey::Suspend)),
            hint(Action(ActionKey::Reconcile)),
            hint(Action(ActionKey::Restart)),
            hint(Action(ActionKey::CleanUp)),
            hint_as(Move(MoveKey::Back), "unmark"),
        ];
    }
    if ui.list.selected().is_none() {
        return vec![
            filter,
            hint(List(ListKey::AllNamespaces)),
            hint(Global(GlobalKey::BlindSpots)),
            hint(Global(GlobalKey::Quit)),
        ];
    }
    let mut hints = match ui.list.selected_entry() {
        Some(Entry::Incident { incident, is_open }) => incident_hints(incident, *is_open),
        _ => {
            let mut hints = vec![hint(Move(MoveKey::Open)), hint(Show(ShowKey::Diff))];
            if ui.clusters.len() > 1 {
                hints.extend([hint(Show(ShowKey::Compare)), hint(List(ListKey::Matrix))]);
            }
            hints.extend(actions);
            hints
        }
    };
    let has_finding = ui.list.selected().is_some_and(|row| !row.findings.is_empty());
    hints.push(filter);
    hints.extend(has_finding.then(|| hint(Global(GlobalKey::Explain))));
    hints.extend([
        hint(List(ListKey::Attention)),
        hint(Global(GlobalKey::Timeline)),
        hint(Global(GlobalKey::ShiftReport)),
        hint(List(ListKey::Mark)),
        hint(List(ListKey::Sort)),
        hint(List(ListKey::LiveChecks)),
        hint(Global(GlobalKey::Quit)),
    ]);
    hints
}

fn incident_hints(incident: &ShownIncident, is_open: bool) -> Vec<Hint> {
    let mut hints = vec![hint_as(Move(MoveKey::Open), if is_open { "close" } else { "releases" })];
    match incident.root {
        Root::Commit(_) if incident.state == State::Held => {
            hints.push(hint_as(Action(ActionKey::Suspend), "resume all"))
        }
        Root::Commit(_) => {
            hints.extend(incident.undoable_commit().map(|_| hint_as(Action(ActionKey::RollBack), "roll back all")));
            hints.extend([hint(Show(ShowKey::Diff)), hint(Show(ShowKey::Logs))]);
        }
        Root::Release(_) | Root::Source(_) => hints.push(hint(Show(ShowKey::Root))),
        Root::Kustomization(_) => hints.push(hint(Show(ShowKey::Trace))),
        Root::Node(_) | Root::Object(_) | Root::Controller(_) => {}
    }
    let has_fix = incident.root.commit().is_none()
        && incident.findings().next().is_some_and(|(_, finding)| finding.remedy.is_some());
    hints.extend(has_fix.then(|| hint(Action(ActionKey::Fix))));
    hints
}

fn release_hints(screen: &ReleaseScreen, actions: Vec<Hint>) -> Vec<Hint> {
    let (urgent, others) = actions.split_at(actions.len().min(URGENT_ACTIONS));
    let mut hints = vec![hint(Move(MoveKey::Back))];
    hints.extend(urgent);
    if screen.pane.object_lines().next().is_some() {
        hints.push(hint(Pane(PaneKey::Objects)));
    }
    hints.extend(tab_hints(screen));
    hints.extend(others);
    if screen.is_pane_focused {
        hints.push(hint_as(Move(MoveKey::Left), if screen.tab == Tab::Pending { "comparisons" } else { "revisions" }));
    } else {
        hints.push(hint_as(Move(MoveKey::Right), "into the pane"));
    }
    hints.extend([Global(GlobalKey::Search), Global(GlobalKey::Copy), Release(ReleaseKey::Zoom)].map(hint));
    hints
}

fn editor_hints(editor: &state::Editor) -> Vec<Hint> {
    let other_side = match editor.side {
        EditorSide::Manifest => "defaults",
        EditorSide::ChartDefaults => "manifest",
    };
    let mut hints = vec![hint(Editor(EditorKey::Apply)), hint_as(Editor(EditorKey::ChartDefaults), other_side)];
    if editor.is_side_focused {
        hints.extend([hint(Move(MoveKey::PageDown)), hint_as(Move(MoveKey::Back), "back to typing")]);
    } else {
        hints.extend([hint(Editor(EditorKey::SwitchSide)), hint(Editor(EditorKey::CopyPatch))]);
        hints.push(hint_as(Move(MoveKey::Back), "discard"));
    }
    hints
}

fn object_hints(screen: &Screen, object: &ObjectId) -> Vec<Hint> {
    let open_page = if let Some(Topic::Object(_, page)) = screen.page_topic() { Some(*page) } else { None };
    let is_workload = workload::rolls_pods(&object.kind);
    let mut hints = vec![hint(Move(MoveKey::Back))];
    match open_page {
        None => hints.push(hint_as(Move(MoveKey::Open), "YAML")),
        Some(ObjectPage::Yaml) => {}
        Some(ObjectPage::Events | ObjectPage::Log(_)) => hints.push(hint(Show(ShowKey::Yaml))),
    }
    if open_page != Some(ObjectPage::Events) {
        hints.push(hint(Show(ShowKey::Events)));
    }
    if let Some(ObjectPage::Log(run)) = open_page {
        hints.extend(log_hints(run));
    } else if is_workload || object.is_pod() {
        hints.push(hint(Show(ShowKey::Logs)));
    }
    if is_workload {
        hints.push(hint(Action(ActionKey::Restart)));
    }
    match open_page {
        None => hints.extend([hint(Pane(PaneKey::Next)), hint(Move(MoveKey::Left))]),
        Some(_) => hints.extend([GlobalKey::Search, GlobalKey::Copy, GlobalKey::Reveal].map(|key| hint(Global(key)))),
    }
    hints
}

fn tab_hints(screen: &ReleaseScreen) -> Vec<Hint> {
    let (next, pin, reveal) = (Pane(PaneKey::Next), Release(ReleaseKey::Pin), Global(GlobalKey::Reveal));
    match screen.tab {
        Tab::Overview | Tab::Objects | Tab::Events => {
            [Show(ShowKey::Diff), Move(MoveKey::PageDown), Global(GlobalKey::Explain)].map(hint).into()
        }
        Tab::Values => [next, pin, Pane(PaneKey::Merged), reveal, Action(ActionKey::Edit)].map(hint).into(),
        Tab::Manifest => {
            let other = hint_as(KeyCommand::Tab(TabView::Chart), if screen.shows_chart { "manifest" } else { "chart" });
            vec![hint(next), other, hint(Pane(PaneKey::Objects)), hint(pin), hint(reveal)]
        }
        Tab::Pending if screen.is_on_rail() => {
            vec![
                hint_as(Move(MoveKey::Down), "other comparison"),
                hint(Move(MoveKey::PageDown)),
                hint(next),
                hint(reveal),
            ]
        }
        Tab::Pending => [next, reveal].map(hint).into(),
    }
}

fn log_hints(run: ContainerRun) -> [Hint; 2] {
    let other_run = if run == ContainerRun::Current { "previous" } else { "current" };
    [hint_as(KeyCommand::PreviousLog, other_run), hint_as(Show(ShowKey::Logs), "other logs")]
}

fn page_hints(page: &PageScreen, actions: Vec<Hint>) -> Vec<Hint> {
    let mut hints = vec![hint(Move(MoveKey::Back))];
    if page.pane.has_links() {
        hints.push(hint(Move(MoveKey::Open)));
    }
    if let Some(Topic::Log(_, run)) = page.topic() {
        hints.extend(log_hints(*run));
        hints.extend((!page.pane.is_following()).then(|| hint_as(Move(MoveKey::Bottom), "follow")));
    } else if let Some(topic @ (Topic::Loop | Topic::Trace)) = page.topic() {
        let own_key = if *topic == Topic::Loop { ShowKey::Watch } else { ShowKey::Trace };
        hints.extend(actions.into_iter().filter(|hint| hint.command != Show(own_key)));
    } else if let Some(Topic::Document(..)) = page.topic() {
        hints.push(hint(Global(GlobalKey::Reveal)));
    }
    hints.extend([GlobalKey::Search, GlobalKey::Copy, GlobalKey::Save].map(|key| hint(Global(key))));
    hints
}

/// What makes sense for this release.
fn action_hints(row: &Row) -> Vec<Hint> {
    let mut hints = Vec::new();
    if row.findings.iter().any(|finding| finding.remedy.is_some()) {
        hints.push(hint(Action(ActionKey::Fix)));
    }
    if matches!(row.state, State::Duplicate | State::Orphaned) {
        hints.push(hint(Action(ActionKey::CleanUp)));
    }
    if row.finding(checks::upgrade_loop::CODE).is_some() {
        hints.push(hint(Show(ShowKey::Watch)));
    }
    if row.finding(checks::dependency_blocked::CODE).is_some() {
        hints.push(hint(Show(ShowKey::Root)));
    }
    if git_blockage(row).is_some() {
        hints.extend([hint(Show(ShowKey::Trace)), hint(Action(ActionKey::Kustomization))]);
    }
    let is_short_of_pods = matches!(row.health.serving, Some(Serving::Down | Serving::Degraded));
    if is_short_of_pods {
        hints.push(hint(Show(ShowKey::Logs)));
    }
    if row.records().iter().filter(|record| !record.key.driver.is_helm2()).count() > 1 {
        hints.push(hint(Action(ActionKey::RollBack)));
    }
    if matches!(row.state, State::Stalled | State::Failed | State::Failing) {
        hints.push(hint(Show(ShowKey::Logs)));
    }
    if is_short_of_pods {
        hints.push(hint(Action(ActionKey::Restart)));
    }
    if row.has_helm_release() && !row.is_suspended() {
        hints.push(hint(Action(ActionKey::Reconcile)));
    }
    if row.can_be_suspended() {
        let is_stopped = row.is_suspended() || row.is_held_out_of_git();
        hints.push(hint_as(Action(ActionKey::Suspend), if is_stopped { "resume" } else { "suspend" }));
    }
    hints
}
