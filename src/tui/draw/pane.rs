//! Draws a pane. Only the entries on screen are looked at, so scrolling costs the same at any size.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, Fit, Strip, columns, row, strips};
use crate::text::{Line, Tone};
use crate::tui::state::{Entry, Pane, Target};
use crate::tui::theme::{Theme, Tint};
use crate::view::colour;
use crate::view::diff::{Cell, Side};

/// A line number, a space, a sign and a space.
const GUTTER: usize = 7;

/// One column of an entry, laid out.
struct Piece {
    area: Rect,
    gutter: Line,
    line: Line,
    strips: Vec<Strip>,
    marks: Vec<(Range<usize>, Style)>,
    tint: Option<Tint>,
}

pub fn boxed(canvas: &mut Canvas, area: Rect, pane: &mut Pane, title: Line, is_focused: bool) {
    pane.fit(area.width);
    let is_split = pane.diff.is_some() && !pane.is_unified;
    let sides = pane.diff.as_ref().map(|diff| {
        Line::of(Tone::Dim, " · ")
            .and(Tone::Plain, &diff.diff.before)
            .and(Tone::Dim, if is_split { "" } else { " → " })
            .and(Tone::Plain, if is_split { "" } else { &diff.diff.after })
    });
    let inner = canvas.frame(area, &title.append(sides.unwrap_or_default()), is_focused);
    if let Some(diff) = pane.diff.as_ref().filter(|_| is_split) {
        canvas.label(
            columns(row(area, 0), usize::from(inner.width) / 2 + 2, usize::from(inner.width) / 2 - 1),
            &Line::plain(&diff.diff.after),
        );
    }
    draw(canvas, inner, pane, is_focused);
    let search = if pane.search.is_empty() { String::new() } else { format!("/{} ", pane.search) };
    canvas.corner(area, &Line::of(Tone::Accent, search).append(position(pane)));
}

/// Empty when all of it is on screen.
pub fn position(pane: &Pane) -> Line {
    let below = pane.len().saturating_sub(pane.top + pane.visible);
    Line::of(
        Tone::Dim,
        if below > 0 {
            format!("↓ {below} more")
        } else if pane.top > 0 {
            "end".into()
        } else {
            String::new()
        },
    )
}

/// The rows that it would fill, counted no further than the area has.
pub fn height(pane: &Pane, area: Rect, theme: &Theme) -> usize {
    (0..pane.len()).take(area.height.into()).map(|index| rows(&pieces(pane, index, area, theme))).sum()
}

fn rows(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.strips.len()).max().unwrap_or(1)
}

pub fn draw(canvas: &mut Canvas, area: Rect, pane: &mut Pane, is_focused: bool) {
    if pane.len() == 0 || area.is_empty() {
        return canvas.line(row(area, 0), &Line::of(Tone::Dim, " loading…"));
    }
    let (theme, room) = (canvas.theme, usize::from(area.height));
    let height = |index: usize| rows(&pieces(pane, index, area, theme));
    // The highest entry from which everything down to `last` fits.
    let top_for = |last: usize| {
        let mut used = 0;
        let fits = |index: &usize| {
            used += height(*index);
            used <= room
        };
        (0..=last).rev().take_while(fits).last().unwrap_or(last)
    };
    let (last, mut top) = (pane.len() - 1, pane.top.min(pane.cursor));
    if pane.cursor > top {
        top = top.max(top_for(pane.cursor.min(last)));
    }
    if top + room > last {
        top = top.min(top_for(last));
    }
    let (mut used, mut visible) = (0, 0);
    for index in (top..=last).take(room) {
        let pieces = pieces(pane, index, area, theme);
        let rows = rows(&pieces);
        let whole = Rect { height: rows.min(room - used) as u16, ..row(area, used) };
        entry(canvas, whole, pane.entry(index), pieces);
        if index == pane.cursor && is_focused && pane.has_cursor() {
            canvas.line(columns(row(whole, 0), 0, 1), &Line::of(Tone::Accent, "▸"));
            canvas.fill(
                columns(
                    whole,
                    0,
                    if matches!(pane.entry(index), Some(Entry::Row(..))) { GUTTER - 1 } else { usize::MAX },
                ),
                theme.selection,
            );
        }
        canvas.targets.push((whole, Target::Entry(index)));
        used += rows;
        visible += usize::from(used <= room);
        if used >= room {
            break;
        }
    }
    (pane.top, pane.visible) = (top, visible);
}

fn entry(canvas: &mut Canvas, area: Rect, entry: Option<Entry>, pieces: Vec<Piece>) {
    match entry {
        Some(Entry::Heading { counts, .. }) => {
            canvas.right_aligned(columns(row(area, 0), 0, usize::from(area.width) - 1), counts)
        }
        Some(Entry::Row(..)) if pieces.len() == 2 => {
            for y in area.rows() {
                canvas.buffer.set_string(area.x + area.width / 2, y.y, "│", canvas.theme.border);
            }
        }
        _ => {}
    }
    for piece in pieces {
        let own = Rect { y: area.y, height: area.height, ..piece.area };
        piece.tint.inspect(|tint| canvas.fill(own, tint.line));
        canvas.line(columns(row(own, 0), 0, piece.gutter.width()), &piece.gutter);
        for (index, strip) in piece.strips.iter().enumerate() {
            canvas.strip(columns(row(own, index), piece.gutter.width(), usize::MAX), &piece.line, strip, &piece.marks);
        }
    }
}

fn pieces(pane: &Pane, index: usize, area: Rect, theme: &Theme) -> Vec<Piece> {
    let (width, wrap) = (usize::from(area.width), Fit::Wrap(area.height.into()));
    let fit = if pane.is_unwrapped { Fit::Scroll(pane.left) } else { wrap };
    let piece = |area: Rect, gutter: Line, line: Line, fit: Fit| {
        // Lower case can change a text's length, and then its matches are found but not marked.
        let lower = Some(&pane.search)
            .filter(|search| !search.is_empty())
            .map(|_| line.text().to_ascii_lowercase())
            .unwrap_or_default();
        let found = lower.match_indices(&pane.search).filter(|(_, found)| !found.is_empty()).take(200);
        let marks = found.map(|(at, found)| (at..at + found.len(), theme.tone(Tone::Warn).reversed())).collect();
        Piece {
            strips: strips(&line, area.width.saturating_sub(gutter.width() as u16), fit),
            area,
            gutter,
            line,
            marks,
            tint: None,
        }
    };
    let side = |area: Rect, cell: Option<&Cell>, change: Option<(Tint, Tone, &str)>| {
        let Some(cell) = cell else { return piece(area, Line::default(), Line::default(), fit) };
        let (tone, sign) = change.map_or((Tone::Dim, " "), |(_, tone, sign)| (tone, sign));
        let mut piece = piece(area, Line::of(tone, format!("{:>4} {sign} ", cell.number)), colour(&cell.text), fit);
        piece.tint = change.map(|(tint, ..)| tint);
        piece.marks.splice(
            0..0,
            piece.tint.iter().flat_map(|tint| cell.emphasis.iter().map(|range| (range.clone(), tint.word))),
        );
        piece
    };
    match pane.entry(index) {
        None => Vec::new(),
        Some(Entry::Line(line)) => {
            vec![piece(columns(area, 1, width.saturating_sub(2)), Line::default(), line.clone(), fit)]
        }
        Some(Entry::Heading { title, counts }) => vec![piece(
            columns(area, 1, width.saturating_sub(counts.width() + 4).max(8)),
            Line::default(),
            title.clone(),
            wrap,
        )],
        Some(Entry::Row(row, shown)) => {
            let (removed, added) = (
                row.differs.then_some((theme.removed, Tone::Bad, "-")),
                row.differs.then_some((theme.added, Tone::Good, "+")),
            );
            match shown {
                // Of one width, so that equal lines wrap alike.
                Side::Both if !pane.is_unified => vec![
                    side(columns(area, 1, width / 2 - 1), row.left.as_ref(), removed),
                    side(columns(area, width / 2 + 1, width / 2 - 1), row.right.as_ref(), added),
                ],
                Side::Left => vec![side(columns(area, 1, width), row.left.as_ref(), removed)],
                _ => vec![side(columns(area, 1, width), row.right.as_ref(), added)],
            }
        }
    }
}
