//! The bottom line: a prompt, a message, or the keys that suit the screen.

use std::slice;

use ratatui::layout::Rect;

use super::canvas::{Canvas, cells, inset};
use super::hints::{hint_line, screen_hints};
use crate::text::wrap::wrapped_height;
use crate::text::{Line, Tone};
use crate::tui::state::{Overlay, Prompt, Question, UiState};
use crate::tui::update::completions;

const TALLEST_MESSAGE: usize = 4;
const MOST_COMPLETIONS: usize = 30;

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &UiState) {
    let text_area = inset(area, 1, 0);
    if let Some(Overlay::Prompt(prompt)) = &ui.overlay {
        canvas.line(text_area, &prompt_line(ui, prompt));
    } else if let Some(status) = &ui.status {
        draw_message(canvas, area, &status.line);
    } else if ui.overlay.is_none() {
        let busy = busy_line(ui);
        let room = usize::from(text_area.width).saturating_sub(busy.width());
        canvas.line(text_area, &busy.append(hint_line(ui, &screen_hints(ui), room)));
    }
}

/// A long message grows upwards, so that it does not lose its end.
fn draw_message(canvas: &mut Canvas, area: Rect, message: &Line) {
    let lines = slice::from_ref(message);
    let height = cells(wrapped_height(lines, inset(area, 1, 0).width, TALLEST_MESSAGE));
    let area = Rect { y: area.bottom() - height, height, ..area };
    canvas.clear(area);
    canvas.lines(inset(area, 1, 0), lines);
}

fn busy_line(ui: &UiState) -> Line {
    if let Some(running) = ui.running.values().next() {
        Line::of(Tone::Accent, format!("◐ {}  ", running.title))
    } else if let Some(finding) = &ui.following {
        Line::of(Tone::Accent, format!("◐ waiting for {} to clear  ", finding.code))
    } else {
        Line::default()
    }
}

fn prompt_line(ui: &UiState, prompt: &Prompt) -> Line {
    let lead = match prompt.question {
        Question::Filter | Question::Search => "/",
        Question::FileName => "Save as: ",
        Question::Command => ":",
    };
    let help = match prompt.question {
        Question::Filter => "word  !word  a|b  image:TEXT  chart:NAME<1.2  state:down  commit:SHA  node:NAME".into(),
        Question::Search | Question::FileName => String::new(),
        Question::Command => next_words(ui, prompt.input.text()),
    };
    let typed = Line::of(Tone::Accent, lead).append(prompt.input.line()).and(Tone::Dim, "   ");
    match &ui.list.filter.problem {
        Some(problem) if prompt.question == Question::Filter => typed.and(Tone::Warn, problem),
        Some(_) | None => typed.and(Tone::Dim, help),
    }
}

fn next_words(ui: &UiState, typed: &str) -> String {
    let lines = completions(ui, typed);
    let words = lines.iter().filter_map(|line| line.trim_end().rsplit([' ', ',']).next());
    words.take(MOST_COMPLETIONS).collect::<Vec<_>>().join("  ")
}
