//! Draws the state. It may note where things landed and how far they scrolled, and does nothing else.

mod canvas;
mod detail;
mod editor;
mod footer;
mod header;
mod list;
mod overlay;
mod pane;
mod release;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};

use super::state::{App, Screen};
use super::want::{Subject, Topic};
use crate::query::Part;
use crate::text::{Line, Tone};
use canvas::Canvas;

const SMALLEST: (u16, u16) = (40, 10);

pub fn draw(frame: &mut Frame, app: &mut App) {
    let (area, theme) = (frame.area(), app.look.theme.clone());
    let mut canvas = Canvas { buffer: frame.buffer_mut(), theme: &theme, targets: Vec::new() };
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        canvas.lines(
            area,
            &[
                Line::of(Tone::Warn, "Terminal too small"),
                Line::plain(format!("hrtop needs {}×{}", SMALLEST.0, SMALLEST.1)),
            ],
        );
    } else {
        let [header, body, footer] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)]).areas(area);
        // Lifted out so that a screen can note its scrolling while it reads the rest of the state.
        let mut screen = app.screens.pop();
        match &mut screen {
            None => list::draw(&mut canvas, body, app),
            Some(Screen::Release(screen)) => release::draw(&mut canvas, body, app, screen),
            Some(Screen::Editor(editor)) => editor::draw(&mut canvas, body, editor),
            Some(Screen::Page(page)) => {
                let detail = match &page.subject {
                    Some(Subject::Release(_, Topic::Document(part, revision))) => {
                        format!(
                            "{}{}",
                            revision.map(|number| format!(" of #{number}")).unwrap_or_default(),
                            if *part == Part::AllValues { " with the chart's defaults" } else { "" }
                        )
                    }
                    _ => String::new(),
                };
                pane::boxed(
                    &mut canvas,
                    body,
                    &mut page.pane,
                    Line::of(Tone::Strong, format!("{}{detail}", page.title)),
                    true,
                );
            }
        }
        app.screens.extend(screen);
        overlay::draw(&mut canvas, body, app);
        header::draw(&mut canvas, header, app);
        footer::draw(&mut canvas, footer, app);
    }
    app.targets = canvas.targets;
    theme.finish(frame.buffer_mut());
}
