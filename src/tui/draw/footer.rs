//! The bottom line: a prompt, a message, or the keys that suit the screen.

use ratatui::layout::Rect;

use super::canvas::{Canvas, Fit, columns, strips};
use crate::diagnose::{Code, State};
use crate::session::Row;
use crate::text::{Line, Tone};
use crate::tui::keymap::{Command, Scope};
use crate::tui::state::{App, Overlay, Prompt, Question, Screen, Tab};
use crate::tui::update::completions;
use crate::tui::want::Topic;

const TALLEST_MESSAGE: usize = 4;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    let area = columns(area, 1, usize::MAX);
    match (&app.overlay, &app.status) {
        (Some(Overlay::Prompt(prompt)), _) => canvas.line(area, &prompt_line(app, prompt)),
        // A long message grows upwards rather than lose its end.
        (_, Some((status, _))) => {
            let extra = strips(status, area.width, Fit::Wrap(TALLEST_MESSAGE)).len() as u16 - 1;
            let area = Rect { y: area.y - extra, height: extra + 1, ..area };
            ratatui::widgets::Widget::render(
                ratatui::widgets::Clear,
                Rect { x: 0, width: area.right(), ..area },
                canvas.buffer,
            );
            canvas.lines(area, std::slice::from_ref(status));
        }
        (Some(_), _) => {}
        (None, _) => {
            let busy = app
                .running
                .values()
                .next()
                .map(|running| running.title.clone())
                .or(app.following.as_ref().map(|(_, code)| format!("waiting for {code} to clear")));
            let lead = Line::of(Tone::Accent, busy.map(|busy| format!("◐ {busy}  ")).unwrap_or_default());
            canvas.line(
                area,
                &lead.clone().append(hints(app, &suggested(app), usize::from(area.width).saturating_sub(lead.width()))),
            );
        }
    }
}

fn prompt_line(app: &App, prompt: &Prompt) -> Line {
    let (lead, help) = match prompt.question {
        Question::Filter => ("/", "name, state, chart, workload or image; !word excludes".into()),
        Question::Search => ("/", String::new()),
        Question::FileName => ("Save as: ", String::new()),
        Question::Command => (
            ":",
            completions(app, &prompt.text)
                .iter()
                .filter_map(|line| line.split_whitespace().next_back())
                .take(30)
                .collect::<Vec<_>>()
                .join("  "),
        ),
    };
    Line::of(Tone::Accent, lead)
        .and(Tone::Plain, &prompt.text)
        .and(Tone::Accent, "█")
        .and(Tone::Dim, format!("   {help}"))
}

/// As many as fit, in order, and always the last.
pub fn hints(app: &App, commands: &[(Command, &str)], room: usize) -> Line {
    let hint = |(command, word): &(Command, &str)| {
        let binding =
            app.look.keymap.binding(*command).filter(|binding| !(app.is_readonly && binding.scope == Scope::Action))?;
        Some(
            Line::of(Tone::Accent, binding.keys.first()?)
                .and(Tone::Dim, format!(" {}  ", if word.is_empty() { binding.hint } else { word })),
        )
    };
    let mut hints: Vec<Line> = commands.iter().filter_map(hint).collect();
    let last = hints.pop().unwrap_or_default();
    let fit = |line: Line, hint: Line| {
        if line.width() + hint.width() + last.width() <= room { line.append(hint) } else { line }
    };
    hints.into_iter().fold(Line::default(), fit).append(last)
}

/// An empty word takes the keymap's own.
fn suggested(app: &App) -> Vec<(Command, &'static str)> {
    let plain = |commands: &[Command]| commands.iter().map(|command| (*command, "")).collect::<Vec<_>>();
    let actions = app.subject().map(|row| actions(row)).unwrap_or_default();
    let parts = match app.screens.last() {
        None if !app.list.marked.is_empty() => vec![
            plain(&[Command::Mark, Command::Reconcile, Command::Suspend, Command::CleanUp]),
            vec![(Command::Back, "unmark")],
        ],
        None if app.subject().is_none() => vec![
            vec![(Command::Search, "filter")],
            plain(&[Command::AllNamespaces, Command::BlindSpots, Command::Quit]),
        ],
        None => vec![
            plain(&[Command::Open, Command::Diff]),
            actions,
            vec![(Command::Search, "filter")],
            plain(&[
                Command::Attention,
                Command::Timeline,
                Command::Mark,
                Command::Sort,
                Command::LiveChecks,
                Command::Quit,
            ]),
        ],
        Some(Screen::Editor(_)) => return vec![(Command::Apply, ""), (Command::Back, "discard")],
        Some(Screen::Release(screen)) => {
            let moving = if screen.is_pane_focused { (Command::Left, "") } else { (Command::Right, "into the pane") };
            let of_tab = match screen.tab {
                Tab::Overview | Tab::Events => plain(&[Command::Diff, Command::PageDown]),
                Tab::Values => plain(&[Command::Next, Command::Pin, Command::Merged, Command::Reveal, Command::Edit]),
                Tab::Manifest | Tab::Chart => plain(&[Command::Next, Command::Objects, Command::Pin, Command::Reveal]),
                Tab::Desired | Tab::Live => plain(&[Command::Next, Command::Reveal]),
            };
            let (urgent, others) = actions.split_at(actions.len().min(2));
            vec![
                plain(&[Command::Back]),
                urgent.into(),
                of_tab,
                others.into(),
                vec![moving],
                plain(&[Command::Search, Command::Copy, Command::Zoom]),
            ]
        }
        Some(Screen::Page(page)) => {
            let of_topic = match page.topic() {
                Some(Topic::Log(_)) => vec![(Command::Logs, "other logs"), (Command::Reload, "")],
                Some(Topic::Loop) => actions,
                Some(Topic::Document(..)) => plain(&[Command::Reveal]),
                _ => Vec::new(),
            };
            vec![
                plain(&[Command::Back]),
                plain(if page.pane.has_links() { &[Command::Open] } else { &[] }),
                of_topic,
                plain(&[Command::Search, Command::Copy, Command::Save]),
            ]
        }
    };
    [parts.concat(), plain(&[Command::Help])].concat()
}

/// What makes sense for this release, most useful first.
fn actions(row: &Row) -> Vec<(Command, &'static str)> {
    let has = |code: Code| row.finding(code).is_some();
    let is_suspended = row.is_suspended();
    let candidates = [
        (row.findings.iter().any(|finding| finding.remedy.is_some()), Command::Fix, ""),
        (matches!(row.state, State::Duplicate | State::Orphaned), Command::CleanUp, ""),
        (has(Code::UpgradeLoop), Command::Watch, ""),
        (has(Code::DependencyBlocked), Command::Root, ""),
        (row.records().iter().filter(|meta| !meta.key.driver.is_helm2()).count() > 1, Command::RollBack, ""),
        (matches!(row.state, State::Stalled | State::Failed), Command::Logs, ""),
        (row.has_helm_release() && !is_suspended, Command::Reconcile, ""),
        (row.can_be_suspended(), Command::Suspend, if is_suspended { "resume" } else { "" }),
    ];
    candidates.into_iter().filter(|(applies, ..)| *applies).map(|(_, command, word)| (command, word)).collect()
}
