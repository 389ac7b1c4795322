//! Below the list: why the selected release is as it is, and its last few revisions.

use ratatui::layout::{Constraint, Layout, Rect};

use super::canvas::{Canvas, Fit, columns, row, strips};
use crate::flux::Condition;
use crate::query::Revision;
use crate::session::Row;
use crate::text::{Line, Tone, age, one_line, table};
use crate::tui::state::App;
use crate::view::blind_spot_lines;
use crate::view::finding_lines;
use crate::view::health_line;
use crate::view::revision_glyph;

const NARROWEST_WITH_REVISIONS: u16 = 110;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &App, release: &Row) {
    let side = if area.width >= NARROWEST_WITH_REVISIONS { area.width / 3 } else { 0 };
    let [main, side] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(side)]).areas(area);
    let title = Line::of(Tone::Strong, release.id.to_string())
        .and(Tone::Dim, format!(" · {} {}", release.chart.name, release.chart.version).trim_end_matches([' ', '·']));
    let inner = canvas.frame(main, &title, false);
    let inner = columns(inner, 1, usize::from(inner.width).saturating_sub(2));
    canvas.lines(inner, &fitted(release, app, inner));
    canvas.corner(main, &health_line(release));
    if side.width > 0 {
        let inner = canvas.frame(side, &Line::of(Tone::Strong, "Revisions"), false);
        for (index, line) in revisions(app.revisions_of(&release.id), app).iter().enumerate() {
            canvas.line(row(inner, index), line);
        }
    }
}

/// Evidence gives way first, so that the cause and the next step are always there.
fn fitted(release: &Row, app: &App, area: Rect) -> Vec<Line> {
    let height = |lines: &[Line]| {
        lines.iter().map(|line| strips(line, area.width, Fit::Wrap(area.height.into())).len()).sum::<usize>()
    };
    let mut lines = release.findings.first().map(finding_lines).unwrap_or_default();
    let others: Vec<Line> =
        release.findings.iter().skip(1).filter_map(|finding| finding_lines(finding).into_iter().next()).collect();
    while lines.len() > 2 && height(&lines) > area.height.into() {
        lines.remove(lines.len() - 2);
    }
    if release.findings.is_empty() {
        let verdict = if !release.why.is_empty() {
            &*release.why
        } else if release.is_examined() {
            "nothing wrong was found"
        } else {
            "not examined yet"
        };
        lines.push(
            crate::view::state_label(release.state)
                .and(Tone::Plain, " ")
                .hanging()
                .and(Tone::Dim, format!(" {verdict}")),
        );
    }
    lines.extend(others.into_iter().chain(blind_spot_lines(&release.blind_spots)));
    let condition = |condition: &Condition| {
        let tone = if condition.is_bad() { Tone::Bad } else { Tone::Plain };
        vec![
            Line::of(tone, format!("{} {}", condition.kind, condition.status)),
            Line::of(Tone::Dim, age(condition.since, app.now)),
            Line::of(Tone::Dim, one_line(&condition.message)),
        ]
    };
    let conditions = table(release.conditions.iter().map(condition).collect(), 2);
    if release.findings.is_empty() {
        lines.extend(conditions);
    } else if height(&lines) + height(&conditions) < area.height.into() {
        lines.extend([Line::default()].into_iter().chain(conditions));
    }
    lines
}

fn revisions(revisions: &[Revision], app: &App) -> Vec<Line> {
    let read = revisions.iter().take_while(|revision| !revision.change.is_empty());
    let cells = |revision: &Revision| {
        let (glyph, tone) = revision_glyph(revision);
        vec![
            Line::of(tone, format!("{glyph} {}", revision.number)),
            Line::of(Tone::Dim, age(revision.updated, app.now)),
            Line::plain(&revision.change),
        ]
    };
    let mut lines = table(read.map(cells).collect(), 1);
    let older = revisions.len() - lines.len();
    lines.extend((older > 0).then(|| Line::of(Tone::Dim, format!(" ⋯ {older} older"))));
    lines
}
