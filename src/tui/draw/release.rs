//! An open release: its tabs, the rail of revisions, and the pane that follows the rail.

use ratatui::layout::{Constraint, Layout, Rect};

use super::canvas::{Canvas, columns, row, scrolled};
use super::pane;
use crate::query::Revision;
use crate::text::{Line, Tone, age, clip};
use crate::tui::state::{App, Entry, ReleaseScreen, Tab, Target};
use crate::view::revision_glyph;
use crate::view::state_label;

/// Below this the rail goes above the pane, where it takes rows and leaves the columns to the diff.
const NARROWEST_BESIDE: u16 = 110;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App, screen: &mut ReleaseScreen) {
    let [bar, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
    tabs(canvas, bar, app, screen);
    let revisions = app.revisions_of(&screen.id);
    let is_beside = area.width >= NARROWEST_BESIDE;
    let [rail_area, pane_area] = match screen.is_zoomed {
        true => [Rect::ZERO, body],
        false if is_beside => {
            Layout::horizontal([Constraint::Length((area.width / 4).clamp(26, 52)), Constraint::Fill(1)]).areas(body)
        }
        false => Layout::vertical([
            Constraint::Length((revisions.len().clamp(1, 8) as u16).min((body.height / 6).max(1)) + 2),
            Constraint::Fill(1),
        ])
        .areas(body),
    };
    if !screen.is_zoomed {
        rail(canvas, rail_area, app, screen, is_beside);
    }
    let merged = if screen.tab == Tab::Values && screen.is_merged { " with the chart's defaults" } else { "" };
    let title = Line::of(Tone::Strong, format!("{:?}{merged}", screen.tab));
    pane::boxed(canvas, pane_area, &mut screen.pane, title, screen.is_pane_focused || screen.is_zoomed);
    if let Some(blame) = blame(screen, revisions, app) {
        canvas.label(
            columns(
                row(pane_area, usize::from(pane_area.height) - 1),
                1,
                usize::from(pane_area.width).saturating_sub(14),
            ),
            &blame,
        );
    }
}

fn tabs(canvas: &mut Canvas, area: Rect, app: &App, screen: &ReleaseScreen) {
    let label = |(tab, command): (Tab, _), is_short: bool| {
        let key = Line::of(Tone::Dim, app.look.keymap.key(command));
        match tab == screen.tab {
            true => key.and(Tone::Accent, format!("[{tab:?}]")),
            false if is_short => key.and(Tone::Plain, " "),
            false => key.and(Tone::Plain, format!(" {tab:?} ")),
        }
    };
    let width = |is_short: bool| Tab::ALL.into_iter().map(|tab| label(tab, is_short).width()).sum::<usize>();
    let is_short = width(false) + 4 > area.width.into();
    let spare = usize::from(area.width).saturating_sub(width(is_short) + 1);
    let state = app.releases.row(&screen.id).map_or_else(|| Line::of(Tone::Warn, "gone"), |row| state_label(row.state));
    let name = Line::of(Tone::Strong, format!("{} ", screen.id)).append(state).and(Tone::Plain, "   ");
    // Where the name does not fit here, the rail's title has it.
    let name = if name.width() + Tab::ALL.len() <= spare { name } else { Line::default() };
    canvas.line(columns(area, 1, name.width()), &name);
    let (gap, mut x) = (usize::from(spare - name.width() >= Tab::ALL.len()), name.width() + 1);
    for tab in Tab::ALL {
        let label = label(tab, is_short);
        canvas.line(columns(area, x, label.width()), &label);
        canvas.targets.push((columns(area, x, label.width()), Target::Tab(tab.0)));
        x += label.width() + gap;
    }
}

fn rail(canvas: &mut Canvas, area: Rect, app: &App, screen: &mut ReleaseScreen, is_tall: bool) {
    let revisions = app.revisions_of(&screen.id);
    let title = if is_tall {
        "Revisions".into()
    } else {
        format!("{} · revisions", clip(&screen.id.to_string(), usize::from(area.width) - 18))
    };
    let inner = canvas.frame(area, &Line::of(Tone::Strong, title), !screen.is_pane_focused);
    if revisions.is_empty() {
        let is_read =
            app.history.as_ref().is_some_and(|(id, _)| *id == screen.id) || app.releases.row(&screen.id).is_none();
        return canvas.line(row(inner, 0), &Line::of(Tone::Dim, if is_read { " none to show" } else { " loading…" }));
    }
    let (each, cursor) = (if is_tall { 2 } else { 1 }, screen.position(revisions));
    let (room, digits) =
        (usize::from(inner.height) / each, revisions.first().map_or(1, |newest| newest.number.to_string().len()));
    screen.rail_top = scrolled(screen.rail_top, cursor, room, revisions.len());
    for (index, revision) in revisions.iter().enumerate().skip(screen.rail_top).take(room) {
        let first = row(inner, (index - screen.rail_top) * each);
        let (whole, (glyph, tone)) = (Rect { height: each as u16, ..first }, revision_glyph(revision));
        let marker = if screen.base == Some(revision.number) {
            "◆"
        } else if index == cursor {
            "▸"
        } else {
            " "
        };
        let status = if revision.is_pruned { "pruned" } else { revision.status.name() };
        let head = Line::of(Tone::Accent, marker)
            .and(Tone::Strong, format!("{:>digits$} ", revision.number))
            .and(tone, format!("{glyph} {status}"));
        let age = age(revision.updated, app.now);
        if is_tall {
            canvas.line(first, &head);
            canvas.right_aligned(
                columns(first, 0, usize::from(first.width) - 1),
                &Line::of(Tone::Dim, if head.width() + 5 < first.width.into() { &age } else { "" }),
            );
            canvas.line(row(whole, 1), &Line::indent(digits + 2).and(Tone::Dim, &revision.change));
        } else {
            canvas.line(
                first,
                &head.padded(digits + 14).and(Tone::Dim, format!("{age:>5}  ")).and(Tone::Plain, &revision.change),
            );
        }
        if index == cursor {
            canvas.fill(whole, canvas.theme.selection);
        }
        canvas.targets.push((whole, Target::Revision(revision.number)));
    }
    let base = screen.base.map(|base| format!("base #{base} · ")).unwrap_or_default();
    canvas.corner(area, &Line::of(Tone::Accent, base).and(Tone::Dim, format!("{}/{}", cursor + 1, revisions.len())));
}

/// The revision that last changed the value under the cursor.
fn blame(screen: &ReleaseScreen, revisions: &[Revision], app: &App) -> Option<Line> {
    let Entry::Row(at, _) = screen
        .pane
        .entry(screen.pane.cursor)
        .filter(|_| screen.tab == Tab::Values && (screen.is_pane_focused || screen.is_zoomed))?
    else {
        return None;
    };
    let read = || revisions.iter().skip(screen.position(revisions)).take_while(|revision| !revision.change.is_empty());
    let said = match read().find(|revision| revision.value_paths.iter().any(|path| path.overlaps(&at.path))) {
        Some(revision) => {
            format!("last changed in #{}, {}", revision.number, crate::text::ago(revision.updated, app.now))
        }
        None => format!("not changed since #{}", read().last()?.number),
    };
    Some(Line::of(Tone::Accent, at.path.tail(3).to_string()).and(Tone::Plain, format!(" {said}")))
}
