//! The boxes that open over a screen: a plan, and a list of choices.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::canvas::{Canvas, columns, row, scrolled};
use super::footer::hints;
use super::pane;
use crate::action::{Request, Switch};
use crate::text::{Line, Tone};
use crate::tui::keymap::Command;
use crate::tui::state::{App, Dialog, Guard, Overlay, Phase, Picker};

const WIDEST_DIALOG: u16 = 150;

pub fn draw(canvas: &mut Canvas, area: Rect, app: &mut App) {
    let mut overlay = app.overlay.take();
    match &mut overlay {
        Some(Overlay::Dialog(open)) => dialog(canvas, area, app, open),
        Some(Overlay::Picker(open)) => picker(canvas, area, app, open),
        Some(Overlay::Prompt(_)) | None => {}
    }
    app.overlay = overlay;
}

fn centred(canvas: &mut Canvas, area: Rect, width: usize, height: usize) -> Rect {
    canvas.fill(area, Style::new().dim());
    let fitted = |wanted: usize, most: u16| Constraint::Length(u16::try_from(wanted).unwrap_or(most).min(most));
    area.centered(fitted(width, area.width), fitted(height, area.height))
}

fn picker(canvas: &mut Canvas, area: Rect, app: &App, picker: &Picker) {
    let widest = picker.choices.iter().map(|(line, _)| line.width()).max().unwrap_or_default();
    let area = centred(canvas, area, widest.max(30) + 5, picker.choices.len() + 2);
    let inner = canvas.frame(area, &Line::of(Tone::Strong, picker.title), true);
    let top = scrolled(0, picker.cursor, inner.height.into(), picker.choices.len());
    for (index, (line, _)) in picker.choices.iter().enumerate().skip(top) {
        canvas.line(
            row(inner, index - top),
            &Line::of(Tone::Accent, if index == picker.cursor { "▸ " } else { "  " }).append(line.clone()),
        );
    }
    canvas.fill(row(inner, picker.cursor - top), canvas.theme.selection);
    canvas.corner(area, &hints(app, &[(Command::Open, "choose"), (Command::Back, "")], area.width.into()));
}

fn dialog(canvas: &mut Canvas, area: Rect, app: &App, dialog: &mut Dialog) {
    let width = if area.width <= 100 { area.width } else { (area.width - 8).min(WIDEST_DIALOG) };
    dialog.pane.fit(width);
    dialog.note_drawn();
    let room = usize::from(width) - 4;
    let controls_height = controls(app, dialog, room).len();
    let body_height = pane::height(&dialog.pane, Rect { width: width - 2, ..area }, canvas.theme);
    let area = centred(canvas, area, width.into(), body_height.max(3) + controls_height + 3);
    let title = Line::of(Tone::Strong, &dialog.title).and(Tone::Dim, " in ").and(Tone::Warn, dialog.cluster.name());
    let inner = canvas.frame(area, &title, true);
    let [body, rule, bottom] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(controls_height as u16)])
            .areas(inner);
    pane::draw(canvas, body, &mut dialog.pane, false);
    canvas.buffer.set_stringn(
        area.x,
        rule.y,
        format!("├{}┤", "─".repeat(rule.width.into())),
        area.width.into(),
        canvas.theme.tone(Tone::Dim),
    );
    canvas.corner(Rect { height: rule.bottom() - area.y, ..area }, &pane::position(&dialog.pane));
    // Made again, because only now is it known whether the plan needs scrolling.
    for (index, line) in controls(app, dialog, room).iter().enumerate() {
        canvas.line(columns(row(bottom, index), 1, usize::MAX), line);
    }
}

fn controls(app: &App, dialog: &Dialog, room: usize) -> Vec<Line> {
    let chosen = dialog.option;
    let option = |line: Line, (index, (name, is_on)): (usize, (Switch, bool))| {
        line.and(Tone::Accent, if index == chosen { "▸" } else { " " })
            .and(if is_on { Tone::Warn } else { Tone::Plain }, format!("[{}] {name} ", if is_on { "x" } else { " " }))
    };
    let options = dialog.options().into_iter().enumerate().fold(Line::default(), option);
    let mut keys = match &dialog.phase {
        Phase::Confirming(plan) if plan.name_to_type.is_none() && dialog.guard == Guard::Lifted => {
            vec![(Command::Confirm, "")]
        }
        Phase::Running => vec![(Command::Stop, "")],
        _ => Vec::from_iter(dialog.undo().map(|_| (Command::Undo, ""))),
    };
    if options.width() > 0 {
        keys.extend(
            matches!(dialog.request, Request::Rollback(_))
                .then_some([(Command::Left, "older"), (Command::Right, "newer")])
                .into_iter()
                .flatten(),
        );
        keys.extend([(Command::Toggle, ""), (Command::NextOption, "")]);
    }
    keys.extend((dialog.pane.visible < dialog.pane.len()).then_some((Command::PageDown, "")));
    keys.push((
        Command::Back,
        match dialog.phase {
            Phase::Running => "hide",
            Phase::Ended(_) | Phase::Refused => "close",
            _ => "cancel",
        },
    ));
    let typing = dialog.name_to_type().map(|name| {
        let tone = if name == dialog.typed {
            Tone::Good
        } else if name.starts_with(&dialog.typed) {
            Tone::Plain
        } else {
            Tone::Bad
        };
        Line::plain("Type ")
            .and(Tone::Strong, name)
            .and(Tone::Plain, " and press enter: ")
            .and(tone, &dialog.typed)
            .and(Tone::Accent, "█")
    });
    [Some(options).filter(|options| options.width() > 0), typing, Some(hints(app, &keys, room))]
        .into_iter()
        .flatten()
        .collect()
}
