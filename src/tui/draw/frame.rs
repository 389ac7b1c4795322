//! One whole frame: the header, the screen that is on top, any overlay, and the footer.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::canvas::Canvas;
use super::{editor, footer, header, list, overlay, pane, release};
use crate::query::Part;
use crate::text::{Line, Tone};
use crate::tui::state::{PageScreen, Screen, UiState};
use crate::tui::want::Topic;

const FEWEST_COLUMNS: u16 = 40;
const FEWEST_ROWS: u16 = 10;

pub fn draw(frame: &mut Frame, ui: &mut UiState) {
    let area = frame.area();
    let theme = ui.look.theme.clone();
    let mut canvas = Canvas { buffer: frame.buffer_mut(), theme: &theme, click_targets: Vec::new() };
    if area.width < FEWEST_COLUMNS || area.height < FEWEST_ROWS {
        let needs = Line::plain(format!("hrtop needs {FEWEST_COLUMNS}×{FEWEST_ROWS}"));
        canvas.lines(area, &[Line::of(Tone::Warn, "Terminal too small"), needs]);
    } else {
        let [top, body, bottom] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        draw_screen(&mut canvas, body, ui);
        overlay::draw(&mut canvas, body, ui);
        header::draw(&mut canvas, top, ui);
        footer::draw(&mut canvas, bottom, ui);
    }
    ui.click_targets = canvas.click_targets;
    theme.finish(frame.buffer_mut());
}

fn draw_screen(canvas: &mut Canvas, area: Rect, ui: &mut UiState) {
    // The screen is lifted out so that it can note its scrolling while it reads the rest of the state.
    let Some(mut screen) = ui.screens.pop() else {
        list::draw(canvas, area, ui);
        return;
    };
    match &mut screen {
        Screen::Release(screen) => release::draw(canvas, area, ui, screen),
        Screen::Editor(editor) => editor::draw(canvas, area, editor),
        Screen::Page(page) => {
            let title = page_title(page);
            pane::draw_boxed(canvas, area, &mut page.pane, title, true);
        }
    }
    ui.screens.push(screen);
}

fn page_title(page: &PageScreen) -> Line {
    let mut title = page.title.clone();
    if let Some(Topic::Document(part, revision)) = page.topic() {
        if let Some(number) = revision {
            title += &format!(" of #{number}");
        }
        if *part == Part::AllValues {
            title += " with the chart's defaults";
        }
    }
    Line::of(Tone::Strong, title)
}
