//! The comparisons of the Pending tab: what each has found, and which is shown.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use crate::tui::tab::Pending;
use crate::view::{Difference, Verdict};

#[derive(Default)]
pub struct Comparisons {
    verdicts: BTreeMap<Pending, Verdict>,
    /// It no longer follows the verdicts, so that the pane does not change under the reader.
    chosen: Option<Pending>,
}

impl Comparisons {
    /// Returns `None` while it is being made.
    pub fn verdict(&self, comparison: Pending) -> Option<&Verdict> {
        self.verdicts.get(&comparison)
    }

    pub fn note(&mut self, comparison: Pending, verdict: Verdict) {
        self.verdicts.insert(comparison, verdict);
        let shown = self.shown();
        let mut deciding = Pending::iter().take_while(|earlier| Some(*earlier) != shown);
        if deciding.all(|earlier| self.verdicts.contains_key(&earlier)) {
            self.keep_shown();
        }
    }

    pub fn keep_shown(&mut self) {
        self.chosen = self.shown();
    }

    pub fn choose(&mut self, comparison: Pending) {
        self.chosen = Some(comparison);
    }

    /// The first that differs, without waiting for a slow one. If none does, the first that could not be made.
    pub fn shown(&self) -> Option<Pending> {
        let first = |wanted: Difference| {
            Pending::iter().find(|comparison| self.verdict(*comparison).is_some_and(|it| it.difference == wanted))
        };
        let is_complete = Pending::iter().all(|comparison| self.verdicts.contains_key(&comparison));
        let fallback = || first(Difference::Unknown).or(first(Difference::Same)).or(Some(Pending::Live));
        self.chosen.or(first(Difference::Differs)).or_else(|| fallback().filter(|_| is_complete))
    }

    pub fn move_by(&mut self, rows: isize) {
        let position = Pending::iter().position(|comparison| Some(comparison) == self.shown());
        // Until one is shown, the cursor is above the first.
        let position = position.map_or(0, |position| position + 1).saturating_add_signed(rows).saturating_sub(1);
        self.chosen = Pending::iter().nth(position).or(Pending::iter().next_back());
    }
}

#[cfg(test)]
mod tests {
    use super::Difference::{Absent, Differs, Same, Unknown};
    use super::Pending::{Desired, Git, Live, Next};
    use super::*;

    #[test]
    fn the_cursor_moves_before_any_verdict_has_come() {
        for (rows, expected) in [(1, Git), (-1, Git), (isize::MAX, Live)] {
            let mut comparisons = Comparisons::default();
            comparisons.move_by(rows);
            assert_eq!(comparisons.shown(), Some(expected));
        }
    }

    #[test]
    fn it_opens_on_the_first_that_differs_and_then_stays() {
        for (arrivals, expected) in [
            (&[(Git, Same), (Desired, Same)][..], None),
            (&[(Live, Differs)], Some(Live)),
            (&[(Live, Differs), (Git, Differs)], Some(Git)),
            (&[(Git, Same), (Desired, Differs), (Git, Differs), (Desired, Same)], Some(Desired)),
            (&[(Git, Same), (Desired, Same), (Next, Unknown), (Live, Same)], Some(Next)),
            (&[(Git, Absent), (Desired, Absent), (Next, Absent), (Live, Same)], Some(Live)),
        ] {
            let mut comparisons = Comparisons::default();
            for &(comparison, difference) in arrivals {
                comparisons.note(comparison, Verdict::new(difference, ""));
            }
            assert_eq!(comparisons.shown(), expected, "{arrivals:?}");
        }
    }
}
