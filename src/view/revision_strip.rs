//! Revisions as marks on a line of time that ends now.

use jiff::{SignedDuration, Timestamp};
use unicode_width::UnicodeWidthStr;

use crate::query::RevisionMark;
use crate::text::{Line, Tone, ago};

/// A revision that came this many times the usual gap before the next is no part of the loop, and would squash it.
const LONGEST_GAP: i32 = 10;
/// Room for `now` at the right, and for an age such as `59m ago` at the left.
const MARGINS: (usize, usize) = (9, 4);

#[derive(Clone)]
pub struct RevisionStrip {
    /// The newest comes first.
    marks: Vec<RevisionMark>,
    /// Helm is at work on another revision.
    is_busy: bool,
    now: Timestamp,
}

impl RevisionStrip {
    pub fn new(marks: &[RevisionMark], cadence: Option<SignedDuration>, is_busy: bool, now: Timestamp) -> Self {
        let is_close = |newer: &RevisionMark, older: &RevisionMark| {
            cadence.is_none_or(|cadence| newer.time.duration_since(older.time) <= cadence * LONGEST_GAP)
        };
        Self { marks: marks.chunk_by(is_close).next().unwrap_or_default().to_vec(), is_busy, now }
    }

    /// As many of the newest as there is room for, each with a column of its own. The oldest comes first.
    fn placed(&self, width: usize) -> Vec<(usize, &RevisionMark)> {
        let last = length(width) - 2;
        let marks = self.marks.get(..self.marks.len().min(last / 2).max(1)).unwrap_or_default();
        let seconds_ago = |mark: &RevisionMark| self.now.duration_since(mark.time).as_secs_f64().max(0.0);
        let whole = marks.last().map_or(0.0, seconds_ago).max(1.0);
        let mut placed: Vec<(usize, &RevisionMark)> = Vec::new();
        for (later, mark) in marks.iter().enumerate().rev() {
            let by_time = ((1.0 - seconds_ago(mark) / whole) * last as f64).round() as usize;
            let first_free = placed.last().map_or(0, |(column, _)| column + 1);
            placed.push((by_time.min(last - later).max(first_free), mark));
        }
        placed
    }

    pub fn marks_line(&self, width: usize) -> Line {
        let placed = self.placed(width);
        let start = ago(placed.first().map(|(_, mark)| mark.time), self.now);
        let mut line = Line::of(Tone::Dim, start).padded(MARGINS.0);
        let rule_to = |line: Line, column: usize| {
            let missing = (MARGINS.0 + column).saturating_sub(line.width());
            line.and(Tone::Dim, "─".repeat(missing))
        };
        for (column, mark) in placed {
            let (glyph, tone) = match mark {
                RevisionMark { has_failed: true, .. } => ("✖", Tone::Bad),
                RevisionMark { is_rollback: true, .. } => ("↩", Tone::Warn),
                _ => ("●", Tone::Accent),
            };
            line = rule_to(line, column).and(tone, glyph);
        }
        let (end, tone) = if self.is_busy { ("◐", Tone::Warn) } else { ("─", Tone::Dim) };
        rule_to(line, length(width) - 1).and(tone, end).and(Tone::Dim, " now")
    }

    /// Where numbers would run into each other, the newer is kept.
    pub fn numbers_line(&self, width: usize) -> Line {
        let mut labels: Vec<(usize, String)> = Vec::new();
        for (column, mark) in self.placed(width).into_iter().rev() {
            let label = mark.number.to_string();
            if labels.last().is_none_or(|(next, _)| column + label.width() < *next) {
                labels.push((column, label));
            }
        }
        let labels = labels.into_iter().rev();
        labels.fold(Line::default(), |line, (column, label)| line.padded(MARGINS.0 + column).and(Tone::Dim, label))
    }
}

/// How many columns the line of time itself takes.
fn length(width: usize) -> usize {
    width.saturating_sub(MARGINS.0 + MARGINS.1).max(4)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::testing::now;

    fn strip(seconds_ago: &[i64]) -> RevisionStrip {
        let mark = |(index, seconds): (usize, &i64)| RevisionMark {
            number: 500 - index as u32,
            time: now() - SignedDuration::from_secs(*seconds),
            has_failed: index == 1,
            is_rollback: false,
        };
        let marks = Vec::from_iter(seconds_ago.iter().enumerate().map(mark));
        RevisionStrip::new(&marks, Some(SignedDuration::from_mins(1)), false, now())
    }

    #[test]
    fn marks_stand_at_their_times_and_an_old_revision_is_left_out() {
        let strip = strip(&[60, 120, 180, 90_000]);
        assert_eq!(strip.marks_line(33).text(), "3m ago   ●─────✖─────●─────── now");
        assert_eq!(strip.numbers_line(33).text(), "         498   499   500");
    }

    #[test]
    fn it_has_its_width_however_the_revisions_crowd() {
        for times in [vec![0; 200], Vec::from_iter(0..200), vec![86_400, 86_401, 86_402], vec![-5]] {
            for width in [20, 76, 196] {
                assert_eq!(strip(&times).marks_line(width).width(), width, "{times:?}");
            }
        }
    }
}
