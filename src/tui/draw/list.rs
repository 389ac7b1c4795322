//! The table of incidents and releases, with the detail of the selected one below it.

use ratatui::layout::{Constraint, Layout, Rect};

use super::canvas::{Canvas, cells, columns, inset, row, scrolled};
use super::columns::{Column, GAP, lay_out, spanning};
use super::detail;
use crate::text::{Line, Tone, some_of};
use crate::tui::command::KeyCommand::{self, Global, Move};
use crate::tui::command::{GlobalKey, ListKey, MoveKey};
use crate::tui::state::{ClickTarget, Entry, List, Sort, UiState};
use crate::view::blind_spot_lines;

/// The box and the line of titles.
const TABLE_OVERHEAD: usize = 3;
const LOWEST_WITH_DETAIL: u16 = 16;

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &mut UiState) {
    let table_height = table_height(&ui.list, area.height);
    let [table, below] = Layout::vertical([Constraint::Length(table_height), Constraint::Fill(1)]).areas(area);
    let inner = canvas.frame(table, &title(ui), true);
    if ui.list.entries.is_empty() {
        canvas.lines(inset(inner, 1, 1), &why_empty(ui));
        return;
    }
    let list = &mut ui.list;
    list.height = usize::from(inner.height).saturating_sub(1);
    list.top = scrolled(list.top, list.cursor, list.height, list.entries.len());
    draw_table(canvas, inner, ui);
    canvas.corner(table, &Line::of(Tone::Dim, format!("{}/{}", ui.list.cursor + 1, ui.list.entries.len())));
    if let Some(selected) = ui.list.selected_entry()
        && !below.is_empty()
    {
        match selected {
            Entry::Release(row) | Entry::Member(_, row) => detail::draw(canvas, below, ui, row),
            Entry::Incident { incident, .. } => detail::draw_incident(canvas, below, ui, incident),
        }
    }
}

/// The table takes what its rows need, but at least a third of the screen, and it leaves room for the detail.
fn table_height(list: &List, available: u16) -> u16 {
    if list.entries.is_empty() || available < LOWEST_WITH_DETAIL {
        return available;
    }
    let needed = cells(list.entries.len() + TABLE_OVERHEAD);
    let kept_for_detail = (available.saturating_mul(2) / 5).clamp(8, 16);
    needed.max(available / 3).min(available - kept_for_detail)
}

fn draw_table(canvas: &mut Canvas, area: Rect, ui: &UiState) {
    let list = &ui.list;
    // The first column of the screen is for the cursor and the marks.
    let layout = lay_out(ui, usize::from(area.width).saturating_sub(1));
    draw_cells(canvas, row(area, 0), &layout, |column, _| column.title(list.sort));
    for (index, entry) in list.entries.iter().enumerate().skip(list.top).take(list.height) {
        let line = row(area, index - list.top + 1);
        draw_cells(canvas, line, &layout, |column, width| column.cell(entry, width, ui));
        if let Entry::Incident { incident, is_open } = entry
            && let Some((x, text)) = spanning(incident, *is_open, &layout)
        {
            let rest = columns(line, x, line.width.into());
            canvas.clear(rest);
            canvas.line(rest, &text);
        }
        let rows = entry.rows();
        if !rows.is_empty() && rows.iter().all(|row| list.marked.contains(&row.id)) {
            canvas.line(line, &Line::of(Tone::Accent, "◆"));
        } else if index == list.cursor {
            canvas.line(line, &Line::of(Tone::Accent, "▸"));
        } else if rows.iter().any(|row| ui.news.changed.contains(&row.id)) {
            canvas.line(line, &Line::of(Tone::Accent, "•"));
        }
        if index == list.cursor {
            canvas.fill(line, canvas.theme.selection);
        }
        canvas.click_targets.push((line, ClickTarget::Row(Box::new(entry.place()))));
    }
}

fn draw_cells(canvas: &mut Canvas, line: Rect, layout: &[(Column, usize)], cell: impl Fn(Column, usize) -> Line) {
    let mut x = 1;
    for &(column, width) in layout {
        let area = columns(line, x, width);
        if column.is_right_aligned() {
            canvas.right_aligned(area, &cell(column, width));
        } else {
            canvas.line(area, &cell(column, width));
        }
        x += width + GAP;
    }
}

fn title(ui: &UiState) -> Line {
    let list = &ui.list;
    let mut notes = Vec::new();
    if !list.filter.is_empty() {
        notes.push(format!("/{}", list.filter.text()));
    }
    if list.only_attention {
        notes.push("needing attention".into());
    }
    if list.sort != Sort::State {
        notes.push(format!("by {}", list.sort));
    }
    if !list.marked.is_empty() {
        notes.push(format!("{} marked", list.marked.len()));
    }
    let mut title = Line::of(Tone::Strong, "Releases");
    if !ui.releases.has_flux() {
        title = title.and(Tone::Dim, " · Flux is not installed");
    }
    for note in notes {
        title = title.and(Tone::Dim, " · ").and(Tone::Accent, note);
    }
    title
}

/// Why there is no row, and what to do about it.
fn why_empty(ui: &UiState) -> Vec<Line> {
    let say =
        |tone: Tone, what: &str, next: &str| vec![Line::default(), Line::of(tone, what), Line::of(Tone::Dim, next)];
    let key_that = |command: KeyCommand, does: &str| format!("{} {does}", ui.look.keymap.key(command));
    let logging_in = Vec::from_iter(ui.releases.clusters.iter().filter(|it| it.is_logging_in).map(|it| it.id.name()));
    if ui.releases.failure().is_some() && ui.releases.names_clusters() {
        let mut lines = say(Tone::Bad, "No cluster can be read.", "Log in or switch context with :ctx.");
        lines.extend(blind_spot_lines(&ui.releases.blind_spots(&ui.list.rows)));
        lines
    } else if let Some(error) = ui.releases.failure() {
        let next = if error.is_forbidden() {
            "Name a namespace that you may read with :ns NAME, or switch context with :ctx."
        } else if ui.releases.clusters.iter().any(|cluster| cluster.is_closed) {
            "Log in again or switch context with :ctx NAME."
        } else {
            "hrtop keeps trying. Switch context with :ctx, or quit and try `hrtop --demo`."
        };
        say(Tone::Bad, &error.to_string(), next)
    } else if !logging_in.is_empty() {
        let waiting = format!("Waiting for the login to {}…", some_of(logging_in, 3));
        say(Tone::Plain, &waiting, "It may have opened a browser. Switch context with :ctx.")
    } else if !ui.releases.is_loaded {
        say(Tone::Plain, &format!("Listing the releases in {}…", ui.cluster_names()), "")
    } else if ui.list.filter.in_force.is_about_nodes() && !ui.releases.is_settled {
        say(Tone::Plain, "Listing the pods, to find their nodes…", "")
    } else if !ui.list.filter.is_empty() {
        let next = key_that(Move(MoveKey::Back), "clears the filter.");
        say(Tone::Plain, &format!("No release matches {}.", ui.list.filter.text()), &next)
    } else if ui.list.only_attention {
        let next = key_that(KeyCommand::List(ListKey::Attention), "shows every release again.");
        say(Tone::Good, "Nothing needs attention.", &next)
    } else if ui.list.blind_spots > 0 {
        let next = key_that(Global(GlobalKey::BlindSpots), "lists what hrtop could not read.");
        say(Tone::Warn, "No releases were found, but hrtop could not read everything.", &next)
    } else if !ui.selection.namespaces.is_empty() {
        let next = key_that(KeyCommand::List(ListKey::AllNamespaces), "shows all namespaces.");
        say(Tone::Plain, &format!("No release in {}.", ui.selection.namespaces.join(", ")), &next)
    } else if !ui.releases.rows.is_empty() {
        say(Tone::Plain, "No release has those labels.", "Start hrtop without -l to see them all.")
    } else {
        say(Tone::Plain, "This cluster has no Helm releases.", "Switch context with :ctx, or try `hrtop --demo`.")
    }
}
