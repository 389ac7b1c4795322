//! The boxes that open over a screen: a plan, and a list of choices.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;

use super::canvas::{Canvas, cells, inset, row, scrolled};
use super::hints::{Hint, hint, hint_as, hint_line};
use super::pane;
use crate::action::{Request, Switch};
use crate::text::{Line, Tone, clip};
use crate::tui::command::KeyCommand::{self, Move};
use crate::tui::command::{DialogKey, MoveKey};
use crate::tui::state::{Dialog, DialogPhase, Overlay, Picker, UiState};

const WIDEST_DIALOG: u16 = 150;
/// On a screen that is no wider than this, a plan takes the whole width.
const WIDEST_WITHOUT_MARGIN: u16 = 100;
const NARROWEST_CHOICE: usize = 30;

pub fn draw(canvas: &mut Canvas, area: Rect, ui: &mut UiState) {
    // The overlay is lifted out so that it can note its scrolling while it reads the rest of the state.
    let mut overlay = ui.overlay.take();
    match &mut overlay {
        Some(Overlay::Dialog(dialog)) => draw_dialog(canvas, area, ui, dialog),
        Some(Overlay::Picker(picker)) => draw_picker(canvas, area, ui, picker),
        Some(Overlay::Prompt(_)) | None => {}
    }
    ui.overlay = overlay;
}

/// Dims the screen, and draws a box in the middle of it. Returns the box and its inside.
fn draw_box(canvas: &mut Canvas, area: Rect, title: &Line, width: u16, height: usize) -> (Rect, Rect) {
    canvas.fill(area, Style::new().dim());
    let outer =
        area.centered(Constraint::Length(width.min(area.width)), Constraint::Length(cells(height).min(area.height)));
    (outer, canvas.frame(outer, title, true))
}

fn draw_picker(canvas: &mut Canvas, area: Rect, ui: &UiState, picker: &Picker) {
    let widest = picker.choices.iter().map(|(line, _)| line.width()).max().unwrap_or_default();
    let width = cells(widest.max(NARROWEST_CHOICE) + 5);
    let (outer, inner) = draw_box(canvas, area, &Line::of(Tone::Strong, picker.title), width, picker.choices.len() + 2);
    let top = scrolled(0, picker.cursor, inner.height.into(), picker.choices.len());
    for (index, (line, _)) in picker.choices.iter().enumerate().skip(top) {
        let marker = Line::of(Tone::Accent, if index == picker.cursor { "▸ " } else { "  " });
        canvas.line(row(inner, index - top), &marker.append(line.clone()));
    }
    canvas.fill(row(inner, picker.cursor - top), canvas.theme.selection);
    let hints = [hint_as(Move(MoveKey::Open), "choose"), hint(Move(MoveKey::Back))];
    canvas.corner(outer, &hint_line(ui, &hints, outer.width.into()));
}

fn draw_dialog(canvas: &mut Canvas, area: Rect, ui: &UiState, dialog: &mut Dialog) {
    let width = if area.width <= WIDEST_WITHOUT_MARGIN { area.width } else { (area.width - 8).min(WIDEST_DIALOG) };
    dialog.pane.fit(width);
    dialog.note_drawn();
    let room = usize::from(width) - 4;
    let controls_height = controls(ui, dialog, room).len();
    let body_height = pane::height(&dialog.pane, Rect { width: width - 2, ..area }, canvas.theme).max(3);
    // The title is what gets cut, so that the cluster always shows.
    let place = Line::of(Tone::Dim, " in ").and(Tone::Warn, dialog.cluster.name());
    let title = Line::of(Tone::Strong, clip(&dialog.title, room.saturating_sub(place.width()).max(8))).append(place);
    // The box's two borders and the rule take a row each.
    let (outer, inner) = draw_box(canvas, area, &title, width, body_height + controls_height + 3);
    let rows = [Constraint::Fill(1), Constraint::Length(1), Constraint::Length(cells(controls_height))];
    let [body, rule, bottom] = Layout::vertical(rows).areas(inner);
    pane::draw(canvas, body, &mut dialog.pane, false);

    let whole_rule = Rect { x: outer.x, width: outer.width, ..rule };
    canvas.write(whole_rule, &format!("├{}┤", "─".repeat(rule.width.into())), canvas.theme.tone(Tone::Dim));
    canvas.corner(whole_rule, &pane::position(&dialog.pane));
    // The controls are made again, because only now is it known whether the plan needs scrolling.
    for (index, line) in controls(ui, dialog, room).iter().enumerate() {
        canvas.line(inset(row(bottom, index), 1, 0), line);
    }
}

fn controls(ui: &UiState, dialog: &Dialog, room: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    if let Some((switch, _)) = dialog.options().get(dialog.option) {
        lines.push(options_line(dialog));
        lines.push(Line::of(Tone::Dim, format!(" {switch}: {}", meaning(*switch))));
    }
    if let Some(name) = dialog.name_to_type() {
        lines.push(typing_line(name, &dialog.typed));
    }
    if let Some(reason) = &dialog.reason {
        lines.push(Line::plain("Reason: ").append(reason.line()));
        lines.push(Line::of(Tone::Dim, "Press enter to keep this reason, or esc to drop it."));
        return lines;
    }
    if let Some(reason) = dialog.request.reason().filter(|reason| !reason.is_empty()) {
        lines.push(Line::of(Tone::Dim, "Reason: ").and(Tone::Plain, reason));
    }
    lines.push(hint_line(ui, &dialog_hints(dialog), room));
    lines
}

fn options_line(dialog: &Dialog) -> Line {
    let mut line = Line::default();
    for (index, (switch, is_on)) in dialog.options().into_iter().enumerate() {
        line = line.and(Tone::Accent, if index == dialog.option { "▸" } else { " " });
        line = if is_on {
            line.and(Tone::Warn, format!("[x] {switch} "))
        } else {
            line.and(Tone::Plain, format!("[ ] {switch} "))
        };
    }
    line
}

fn meaning(switch: Switch) -> &'static str {
    match switch {
        Switch::Force => "upgrade even if nothing changed",
        Switch::Reset => "reset the failure counts, so that Flux tries again",
        Switch::WithSource => "fetch the chart's source first",
        Switch::FromGit => "fetch and apply the newest commit first",
        Switch::Wait => "wait until the rollout is complete",
        Switch::NoHooks => "do not run the chart's hooks",
        Switch::DeleteData => "let volume claims and other data be deleted",
        Switch::RecordsOnly => "delete only the Helm history, and leave the objects",
        Switch::Unmanaged => "go on even if it may not be a duplicate or an orphan",
        Switch::Hold => "keep Git from undoing this until you resume the release",
        Switch::SkipGit => "resume the spec in the cluster, without applying Git first",
    }
}

fn typing_line(name: &str, typed: &str) -> Line {
    let tone = if name == typed {
        Tone::Good
    } else if name.starts_with(typed) {
        Tone::Plain
    } else {
        Tone::Bad
    };
    Line::plain("Type ")
        .and(Tone::Strong, name)
        .and(Tone::Plain, " and press enter: ")
        .and(tone, typed)
        .and(Tone::Accent, "█")
}

fn dialog_hints(dialog: &Dialog) -> Vec<Hint> {
    let own = |key: DialogKey| hint(KeyCommand::Dialog(key));
    let mut hints = Vec::new();
    if dialog.takes_confirm_key() {
        hints.push(own(DialogKey::Confirm));
    }
    if matches!(dialog.phase, DialogPhase::Running) {
        hints.push(own(DialogKey::Stop));
    }
    if dialog.takes_reason() {
        hints.push(own(DialogKey::Reason));
    }
    if dialog.undo().is_some() {
        hints.push(own(DialogKey::Undo));
    }
    if dialog.pane.has_more() {
        hints.push(hint(KeyCommand::ShowAll));
    }
    if matches!(&dialog.request, Request::Rollback(rollback) if rollback.is_single()) && !dialog.has_started() {
        hints.extend([hint_as(Move(MoveKey::Left), "older"), hint_as(Move(MoveKey::Right), "newer")]);
    }
    if !dialog.options().is_empty() {
        hints.extend([own(DialogKey::Toggle), own(DialogKey::NextOption)]);
    }
    if dialog.pane.visible < dialog.pane.len() {
        hints.push(hint(Move(MoveKey::PageDown)));
    }
    let leaving = match dialog.phase {
        DialogPhase::Planning | DialogPhase::Confirming(_) => "cancel",
        DialogPhase::Running => "hide",
        DialogPhase::Ended(_) | DialogPhase::NothingToConfirm => "close",
    };
    hints.push(hint_as(Move(MoveKey::Back), leaving));
    hints
}
