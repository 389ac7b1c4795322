//! The table of releases.

use ratatui::layout::{Constraint, Layout, Rect};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, columns, row, scrolled};
use super::detail;
use crate::session::Row;
use crate::text::{Line, Tone, age, count};
use crate::tui::keymap::Command;
use crate::tui::state::{App, List, Sort, Target};
use crate::view::state_label;

const GAP: usize = 2;
const MOST_INCIDENTS: usize = 2;
/// The reason matters more than any optional column.
const ROOM_FOR_WHY: usize = 46;

#[derive(Clone, Copy, PartialEq)]
enum Column {
    State,
    Namespace,
    Name,
    /// Both in one, where there is no room for two.
    Release,
    Chart,
    Revision,
    Activity,
    Age,
    Why,
}

impl Column {
    fn title(self, sort: Sort) -> Line {
        let (title, sorts) = match self {
            Column::State => ("STATE", None),
            Column::Namespace => ("NAMESPACE", Some(Sort::Namespace)),
            Column::Name => ("NAME", Some(Sort::Name)),
            Column::Release => ("RELEASE", Some(Sort::Namespace)),
            Column::Chart => ("CHART", Some(Sort::Chart)),
            Column::Revision => ("REV", None),
            Column::Activity => ("LAST HOUR", None),
            Column::Age => ("AGE", Some(Sort::Age)),
            Column::Why => ("WHY", None),
        };
        Line::of(if sorts == Some(sort) { Tone::Accent } else { Tone::Dim }, title)
    }

    fn cell(self, row: &Row, app: &App) -> Line {
        let (id, name_tone) = (&row.id, if row.state.needs_attention() { Tone::Strong } else { Tone::Plain });
        match self {
            Column::State => state_label(row.state),
            Column::Namespace => Line::of(Tone::Dim, id.namespace()),
            Column::Name => Line::of(name_tone, id.name()),
            Column::Release => Line::of(Tone::Dim, format!("{}/", id.namespace())).and(name_tone, id.name()),
            Column::Chart => Line::plain(&row.chart.name).and(Tone::Dim, format!(" {}", row.chart.version)),
            Column::Revision => Line::plain(row.revision.map(|revision| revision.to_string()).unwrap_or_default()),
            Column::Activity => Line::of(Tone::Accent, crate::view::activity(row, app.now)),
            Column::Age => Line::of(Tone::Dim, age(row.updated, app.now)),
            Column::Why => match app.list.folded(row) {
                Some(incident) => Line::of(Tone::Warn, format!("[{}] ", count(incident.releases, "release")))
                    .and(Tone::Plain, crate::text::one_line(&row.why)),
                None if row.why.is_empty() && !row.is_examined() => Line::of(Tone::Dim, "not examined yet"),
                None => Line::of(
                    if row.state.needs_attention() { Tone::Plain } else { Tone::Dim },
                    crate::text::one_line(&row.why),
                ),
            },
        }
    }
}

/// Widths come from every row and not just those on screen, so that scrolling moves nothing sideways.
fn lay_out(list: &List, width: usize) -> Vec<(Column, usize)> {
    let (rows, states) = (&list.rows, list.counts.keys().copied());
    let widest = |of: &dyn Fn(&Row) -> usize, least: usize, most: usize| {
        rows.iter().map(|row| of(row)).max().unwrap_or_default().clamp(least, most.max(least))
    };
    let state = states.map(|state| state_label(state).width()).max().unwrap_or_default().max(7);
    let revision = widest(&|row| row.revision.map_or(0, |revision| revision.max(1).ilog10() as usize + 1), 3, 10);
    let names = if width < 100 {
        vec![(Column::Release, widest(&|row| row.id.namespace().width() + row.id.name().width() + 1, 7, width / 3))]
    } else {
        vec![
            (Column::Namespace, widest(&|row| row.id.namespace().width(), 9, width / 6)),
            (Column::Name, widest(&|row| row.id.name().width(), 4, width / 5)),
        ]
    };
    let mut shown =
        [vec![(Column::State, state)], names, vec![(Column::Revision, revision), (Column::Age, 4)]].concat();
    let room = |shown: &[(Column, usize)]| width.saturating_sub(shown.iter().map(|(_, width)| width + GAP).sum());
    let needed = if rows.iter().any(|row| !row.why.is_empty()) { ROOM_FOR_WHY } else { 16 };
    for (optional, from_end) in [
        ((Column::Chart, widest(&|row| row.chart.name.width() + row.chart.version.width() + 1, 5, width / 6)), 2),
        ((Column::Activity, 9), 1),
    ] {
        if room(&shown) >= optional.1 + GAP + needed {
            shown.insert(shown.len() - from_end, optional);
        }
    }
    shown.push((Column::Why, room(&shown)));
    shown
}

pub fn draw(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let wanted = app.list.rows.len() + app.list.incidents.len().min(MOST_INCIDENTS) + 3;
    let least_detail =
        if app.list.rows.is_empty() || area.height < 16 { 0 } else { (area.height * 2 / 5).clamp(8, 16) };
    let table_height = if least_detail == 0 {
        area.height
    } else {
        (area.height - least_detail).min(u16::try_from(wanted).unwrap_or(u16::MAX).max(area.height / 3))
    };
    let [table, below] = Layout::vertical([Constraint::Length(table_height), Constraint::Fill(1)]).areas(area);
    let inner = canvas.frame(table, &title(app), true);
    if app.list.rows.is_empty() {
        canvas.lines(columns(inner, 1, usize::from(inner.width) - 2), &why_empty(app));
        return;
    }
    let mut banners = 0;
    for incident in app.list.incidents.iter().filter(|_| app.list.filter.is_empty()).take(MOST_INCIDENTS) {
        let key = Some(app.look.keymap.key(Command::Root))
            .filter(|_| incident.root.release.is_some() && banners == 0)
            .unwrap_or_default();
        let line = Line::of(Tone::Warn, format!(" ▲ {}, one cause: ", count(incident.releases, "release")))
            .and(Tone::Plain, &incident.root.label);
        canvas.line(
            row(inner, banners),
            &line.and(Tone::Accent, format!("  {key}")).and(Tone::Dim, if key.is_empty() { "" } else { " goes there" }),
        );
        banners += 1;
    }
    let list = &mut app.list;
    list.height = usize::from(inner.height).saturating_sub(banners + 1);
    list.top = scrolled(list.top, list.cursor, list.height, list.rows.len());
    rows(
        canvas,
        Rect { y: inner.y + banners as u16, height: inner.height.saturating_sub(banners as u16), ..inner },
        app,
    );
    canvas.corner(table, &Line::of(Tone::Dim, format!("{}/{}", app.list.cursor + 1, app.list.rows.len())));
    app.list.selected().filter(|_| below.height > 2).inspect(|selected| detail::draw(canvas, below, app, selected));
}

fn rows(canvas: &mut Canvas, area: Rect, app: &App) {
    let (list, layout) = (&app.list, lay_out(&app.list, usize::from(area.width) - 1));
    let cells = |canvas: &mut Canvas, line: Rect, cell: &dyn Fn(Column) -> Line| {
        let mut x = 1;
        for (column, width) in &layout {
            let (area, mut text) = (columns(line, x, *width), cell(*column));
            // Of a namespace and a name, the name is the part to keep.
            if *column == Column::Release && text.width() > *width {
                text = Line::of(Tone::Dim, "…/")
                    .append(Line { spans: text.spans.split_off(text.spans.len().saturating_sub(1)), hang: 0 });
            }
            if matches!(column, Column::Revision | Column::Age) {
                canvas.right_aligned(area, &text)
            } else {
                canvas.line(area, &text)
            }
            x += width + GAP;
        }
    };
    cells(canvas, row(area, 0), &|column| column.title(list.sort));
    for (index, release) in list.rows.iter().enumerate().skip(list.top).take(list.height) {
        let line = row(area, index - list.top + 1);
        cells(canvas, line, &|column| column.cell(release, app));
        let is_marked = list.marked.contains(&release.id);
        canvas.line(
            columns(line, 0, 1),
            &Line::of(
                Tone::Accent,
                if is_marked {
                    "◆"
                } else if index == list.cursor {
                    "▸"
                } else {
                    ""
                },
            ),
        );
        if index == list.cursor {
            canvas.fill(line, canvas.theme.selection);
        }
        canvas.targets.push((line, Target::Row(release.id.clone())));
    }
}

fn title(app: &App) -> Line {
    let list = &app.list;
    let notes = [
        (!list.filter.is_empty()).then(|| format!("/{}", list.filter)),
        list.only_attention.then(|| "needing attention".into()),
        (list.sort != Sort::State).then(|| format!("by {}", list.sort.name())),
        (!list.marked.is_empty()).then(|| format!("{} marked", list.marked.len())),
    ];
    let no_flux = if app.releases.cluster.has_flux { "" } else { " · Flux is not installed" };
    notes.into_iter().flatten().fold(Line::of(Tone::Strong, "Releases").and(Tone::Dim, no_flux), |line, note| {
        line.and(Tone::Dim, " · ").and(Tone::Accent, note)
    })
}

fn why_empty(app: &App) -> Vec<Line> {
    let key = |command: Command| app.look.keymap.key(command);
    let (tone, what, next) = match app.releases.cluster.failure.as_ref() {
        Some(error) if error.is_forbidden() => (
            Tone::Bad,
            error.to_string(),
            "Name a namespace that you may read with :ns NAME, or switch context with :ctx.".into(),
        ),
        Some(error) => (
            Tone::Bad,
            error.to_string(),
            "hrtop keeps trying. Switch context with :ctx, or quit and try `hrtop --demo`.".to_owned(),
        ),
        None if !app.releases.is_loaded => {
            (Tone::Plain, format!("Listing the releases in {}…", app.cluster.name()), String::new())
        }
        None if !app.list.filter.is_empty() => (
            Tone::Plain,
            format!("No release matches {}.", app.list.filter),
            format!("{} clears the filter.", key(Command::Back)),
        ),
        None if app.list.only_attention => (
            Tone::Good,
            "Nothing needs attention.".into(),
            format!("{} shows every release again.", key(Command::Attention)),
        ),
        None if app.list.blind_spots > 0 => (
            Tone::Warn,
            "No release among what could be read.".into(),
            format!("{} says what could not.", key(Command::BlindSpots)),
        ),
        None if !app.selection.namespaces.is_empty() => (
            Tone::Plain,
            format!("No release in {}.", app.selection.namespaces.join(", ")),
            format!("{} shows all namespaces.", key(Command::AllNamespaces)),
        ),
        None if !app.releases.rows.is_empty() => {
            (Tone::Plain, "No release has those labels.".into(), "Start hrtop without -l to see them all.".into())
        }
        None => (
            Tone::Plain,
            "This cluster has no Helm releases.".into(),
            "Switch context with :ctx, or try `hrtop --demo`.".into(),
        ),
    };
    vec![Line::default(), Line::of(tone, what), Line::of(Tone::Dim, next)]
}
