//! Draws a pane. Only the entries on screen are looked at, so scrolling costs the same at any size.

use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Highlight, cells, columns, inset, row};
use crate::text::wrap::{Fit, Strip, strips};
use crate::text::{Line, Tone};
use crate::tui::state::{ClickTarget, Pane, PaneEntry};
use crate::tui::theme::{Theme, Tint};
use crate::view::colour;
use crate::view::diff::{Cell, DiffRow, ShownSide};

/// A line number, a space, a sign and a space.
const GUTTER: usize = 7;
const MOST_MATCHES_IN_LINE: usize = 200;
const NARROWEST_TITLE: usize = 16;

pub fn draw_boxed(canvas: &mut Canvas, area: Rect, pane: &mut Pane, mut title: Line, is_focused: bool) {
    pane.fit(area.width);
    if let Some(layout) = &pane.diff {
        if !pane.is_unified {
            // The other side's title begins in the middle.
            let room = (usize::from(area.width) / 2).saturating_sub(layout.diff.before.width() + 5);
            title = title.clipped(room.max(NARROWEST_TITLE));
        }
        title = title.and(Tone::Dim, " · ").and(Tone::Plain, &layout.diff.before);
        if pane.is_unified {
            title = title.and(Tone::Dim, " → ").and(Tone::Plain, &layout.diff.after);
        }
    }
    let inner = canvas.frame(area, &title, is_focused);
    if let Some(layout) = &pane.diff
        && !pane.is_unified
    {
        let half = usize::from(inner.width) / 2;
        canvas.label(columns(row(area, 0), half + 2, half.saturating_sub(1)), &Line::plain(&layout.diff.after));
    }
    draw(canvas, inner, pane, is_focused);
    let search = if pane.search.is_empty() { String::new() } else { format!("/{} ", pane.search) };
    canvas.corner(area, &Line::of(Tone::Accent, search).append(position(pane)));
}

/// How much is out of sight. It is empty when all of the pane is on screen.
pub fn position(pane: &Pane) -> Line {
    let below = pane.len().saturating_sub(pane.top + pane.visible);
    if below > 0 {
        Line::of(Tone::Dim, format!("↓ {below} more"))
    } else if pane.top > 0 {
        Line::of(Tone::Dim, "end")
    } else {
        Line::default()
    }
}

/// The rows that it would fill, counted no further than the area has.
pub fn height(pane: &Pane, area: Rect, theme: &Theme) -> usize {
    let layout = PaneLayout { pane, area, theme };
    (0..pane.len()).take(area.height.into()).map(|index| rows_of(&layout.blocks(index))).sum()
}

pub fn draw(canvas: &mut Canvas, area: Rect, pane: &mut Pane, is_focused: bool) {
    if pane.is_empty() || area.is_empty() {
        canvas.line(row(area, 0), &Line::of(Tone::Dim, " loading…"));
        return;
    }
    let layout = PaneLayout { pane, area, theme: canvas.theme };
    let room = usize::from(area.height);
    let top = layout.top();
    let mut used = 0;
    let mut wholly_visible = 0;
    let mut has_cut_line = false;
    for index in top..pane.len() {
        let Some(entry) = pane.entry(index) else { break };
        let blocks = layout.blocks(index);
        let rows = rows_of(&blocks);
        has_cut_line |= !pane.is_unwrapped && blocks.iter().flat_map(|block| &block.strips).any(|strip| strip.is_cut);
        let entry_area = Rect { height: cells(rows.min(room - used)), ..row(area, used) };
        draw_entry(canvas, entry_area, &entry, &blocks);
        if index == pane.cursor && is_focused && pane.has_cursor() {
            draw_cursor(canvas, entry_area, &entry);
        }
        canvas.click_targets.push((entry_area, ClickTarget::PaneEntry(index)));
        used += rows;
        if used <= room {
            wholly_visible += 1;
        }
        if used >= room {
            break;
        }
    }
    pane.top = top;
    pane.visible = wholly_visible;
    pane.has_cut_line = has_cut_line;
}

fn draw_entry(canvas: &mut Canvas, area: Rect, entry: &PaneEntry, blocks: &[TextBlock]) {
    if let PaneEntry::Heading { counts, .. } = entry {
        canvas.right_aligned(inset(row(area, 0), 0, 1), counts);
    }
    if blocks.len() > 1 {
        for divider in columns(area, usize::from(area.width) / 2, 1).rows() {
            canvas.write(divider, "│", canvas.theme.border);
        }
    }
    for block in blocks {
        let own = Rect { y: area.y, height: area.height, ..block.area };
        if let Some(tint) = block.tint {
            canvas.fill(own, tint.line);
        }
        canvas.line(row(own, 0), &block.gutter);
        for (index, strip) in block.strips.iter().enumerate() {
            canvas.strip(inset(row(own, index), block.gutter.width(), 0), &block.line, strip, &block.highlights);
        }
    }
}

fn draw_cursor(canvas: &mut Canvas, area: Rect, entry: &PaneEntry) {
    canvas.line(row(area, 0), &Line::of(Tone::Accent, "▸"));
    let selected = match entry {
        // The selection would hide the tint that says what changed.
        PaneEntry::Row(..) => columns(area, 0, GUTTER - 1),
        PaneEntry::Line(_) | PaneEntry::Heading { .. } => area,
    };
    canvas.fill(selected, canvas.theme.selection);
}

/// One column of an entry, wrapped. Only a row of a side-by-side diff has two.
struct TextBlock {
    /// Only its columns count.
    area: Rect,
    gutter: Line,
    line: Line,
    strips: Vec<Strip>,
    highlights: Vec<Highlight>,
    tint: Option<Tint>,
}

fn rows_of(blocks: &[TextBlock]) -> usize {
    blocks.iter().map(|block| block.strips.len()).max().unwrap_or(1)
}

/// How one side of a row that differs is marked.
struct ChangeMark {
    tint: Tint,
    tone: Tone,
    sign: char,
}

struct PaneLayout<'a> {
    pane: &'a Pane,
    area: Rect,
    theme: &'a Theme,
}

impl PaneLayout<'_> {
    /// The first entry to draw. It moves only to keep the cursor in sight and the area full.
    fn top(&self) -> usize {
        let last = self.pane.last_index();
        let mut top = self.pane.top.min(self.pane.cursor);
        if self.pane.cursor > top {
            top = top.max(self.top_ending_at(self.pane.cursor.min(last)));
        }
        if top + usize::from(self.area.height) > last {
            top = top.min(self.top_ending_at(last));
        }
        top
    }

    /// The highest entry from which everything down to `last` fits.
    fn top_ending_at(&self, last: usize) -> usize {
        let mut top = last;
        let mut used = 0;
        for index in (0..=last).rev() {
            used += rows_of(&self.blocks(index));
            if used > self.area.height.into() {
                break;
            }
            top = index;
        }
        top
    }

    fn wrapped(&self) -> Fit {
        Fit::Wrap { most_rows: self.area.height.into() }
    }

    fn chosen_fit(&self, most_rows: usize) -> Fit {
        if self.pane.is_unwrapped {
            Fit::Scroll { first_column: self.pane.left }
        } else {
            Fit::Wrap { most_rows: most_rows.min(self.area.height.into()) }
        }
    }

    fn blocks(&self, index: usize) -> Vec<TextBlock> {
        match self.pane.entry(index) {
            None => Vec::new(),
            Some(PaneEntry::Line(line)) => {
                let fit = self.chosen_fit(self.pane.most_rows(index));
                vec![self.block(inset(self.area, 1, 1), Line::default(), line.into_owned(), fit)]
            }
            Some(PaneEntry::Heading { title, counts }) => {
                let width = usize::from(self.area.width).saturating_sub(counts.width() + 4).max(8);
                vec![self.block(columns(self.area, 1, width), Line::default(), title.clone(), self.wrapped())]
            }
            Some(PaneEntry::Row(row, side)) => self.row_blocks(row, side),
        }
    }

    fn row_blocks(&self, row: &DiffRow, side: ShownSide) -> Vec<TextBlock> {
        let removed = ChangeMark { tint: self.theme.removed, tone: Tone::Bad, sign: '-' };
        let added = ChangeMark { tint: self.theme.added, tone: Tone::Good, sign: '+' };
        let left = |area| self.cell_block(area, row.left.as_ref(), row.differs.then_some(&removed));
        let right = |area| self.cell_block(area, row.right.as_ref(), row.differs.then_some(&added));
        let whole = inset(self.area, 1, 0);
        match side {
            ShownSide::Both if !self.pane.is_unified => {
                // Both halves have one width, so that equal lines wrap alike.
                let middle = usize::from(self.area.width) / 2;
                let width = middle.saturating_sub(1);
                vec![left(columns(self.area, 1, width)), right(columns(self.area, middle + 1, width))]
            }
            ShownSide::Left => vec![left(whole)],
            ShownSide::Right | ShownSide::Both => vec![right(whole)],
        }
    }

    fn cell_block(&self, area: Rect, cell: Option<&Cell>, mark: Option<&ChangeMark>) -> TextBlock {
        let fit = self.chosen_fit(usize::MAX);
        let Some(cell) = cell else { return self.block(area, Line::default(), Line::default(), fit) };
        let Some(mark) = mark else {
            return self.block(area, Line::of(Tone::Dim, format!("{:>4}   ", cell.number)), colour(&cell.text), fit);
        };
        let gutter = Line::of(mark.tone, format!("{:>4} {} ", cell.number, mark.sign));
        let mut block = self.block(area, gutter, colour(&cell.text), fit);
        block.tint = Some(mark.tint);
        // The changed words go first, so that a match is drawn over them.
        let words = cell.emphasis.iter().map(|bytes| Highlight { bytes: bytes.clone(), style: mark.tint.word });
        block.highlights = words.chain(block.highlights).collect();
        block
    }

    fn block(&self, area: Rect, gutter: Line, line: Line, fit: Fit) -> TextBlock {
        let strips = strips(&line, area.width.saturating_sub(cells(gutter.width())), fit);
        TextBlock { area, gutter, highlights: self.matches_in(&line), line, strips, tint: None }
    }

    fn matches_in(&self, line: &Line) -> Vec<Highlight> {
        if self.pane.search.is_empty() {
            return Vec::new();
        }
        // Lower case can change the length of other letters, so their matches are found but not marked.
        let text = line.text().to_ascii_lowercase();
        let style = self.theme.tone(Tone::Warn).reversed();
        let matches = text.match_indices(&self.pane.search).take(MOST_MATCHES_IN_LINE);
        matches.map(|(start, found)| Highlight { bytes: start..start + found.len(), style }).collect()
    }
}
