//! The commands that only read: list, history, doctor, trace, timeline and report.

use std::time::Duration;

use serde_json::json;

use super::app::App;
use super::args::{Format, Global};
use super::output::{CommandOutcome, Spinner, print, say};
use crate::diagnose::Severity;
use crate::query::{self, Naming};
use crate::redact::ShownRow;
use crate::session::{Depth, Purpose};
use crate::text::count;
use crate::view;

pub async fn list(global: &Global) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::List, Depth::Listing).await?;
    app.settle().await?;
    let list = app.redactor.list(&app.workspace);
    let rows: Vec<ShownRow> = list.selected(&app.selection).cloned().collect();
    let now = app.workspace.now();
    app.format.print(&list.blind_spots(&rows), || view::json::list(&rows), || view::list_table(&rows, now))?;
    if app.format == Format::Table {
        let releases = count(rows.len(), "release");
        let no_flux = if list.cluster.has_flux { "" } else { " Flux is not installed here." };
        say(&format!("{releases}, not examined for loops, drift or stale values: `hrtop doctor` does that.{no_flux}"));
    }
    Ok(CommandOutcome::Fine)
}

pub async fn history(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Lookup, Depth::Nothing).await?;
    let id = app.find(name, Naming::Reading).await?;
    let spinner = Spinner::new("reading revisions");
    let history = app.redactor.redact(query::history(&app.workspace, &id, usize::MAX).await?);
    drop(spinner);
    if app.format == Format::Table {
        say(&format!("{} -n {}", id.reference(), id.namespace()));
    }
    let now = app.workspace.now();
    let data = || view::json::history(&id, &history);
    app.format.print(&history.blind_spots, data, || view::history_table(&history, now))?;
    Ok(CommandOutcome::Fine)
}

pub async fn doctor(global: &Global, name: Option<&str>, live: bool) -> anyhow::Result<CommandOutcome> {
    let depth = match name {
        Some(_) => Depth::Nothing,
        None if live => Depth::Live,
        None => Depth::Checks,
    };
    let app = App::start(global, Purpose::Diagnose, depth).await?;
    let mut named = None;
    match name {
        Some(name) => named = Some(app.examine(name, Naming::Reading).await?),
        None => app.settle().await?,
    }
    let list = app.redactor.list(&app.workspace);
    let rows: Vec<ShownRow> = match named {
        Some(row) => vec![row],
        None => list.selected(&app.selection).cloned().collect(),
    };
    app.format.print(&list.blind_spots(&rows), || view::json::doctor(&rows), || view::doctor_lines(&rows))?;
    let has_problem = rows.iter().flat_map(|row| &row.findings).any(|finding| finding.severity != Severity::Info);
    Ok(if has_problem { CommandOutcome::Found } else { CommandOutcome::Fine })
}

pub async fn trace(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Diagnose, Depth::Nothing).await?;
    let row = app.examine(name, Naming::Reading).await?;
    let blind_spots = app.redactor.list(&app.workspace).blind_spots([&row]);
    app.format.print(&blind_spots, || view::json::trace(&row), || view::trace_table(&row))?;
    Ok(CommandOutcome::Fine)
}

pub async fn timeline(global: &Global, window: Duration) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Lookup, Depth::Nothing).await?;
    app.settle().await?;
    let spinner = Spinner::new("reading revisions");
    let parts = query::timeline(&app.workspace, &app.selection, window).await;
    let timeline = view::Timeline::new(parts.into_iter().map(|part| app.redactor.redact(part)));
    drop(spinner);
    let lines = || timeline.page(window, app.workspace.now()).lines;
    app.format.print(timeline.blind_spots(), || view::json::timeline(&timeline), lines)?;
    Ok(CommandOutcome::Fine)
}

pub async fn report(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Diagnose, Depth::Nothing).await?;
    let row = app.examine(name, Naming::Reading).await?;
    let report = app.document_redactor.redact(query::hand_over(&app.workspace, &row.id).await?);
    let markdown = view::markdown(&report);
    if app.format == Format::Table {
        print(&markdown)?;
    } else {
        let data = || view::json::about(&row.id, json!({"markdown": markdown}));
        app.format.print(&report.blind_spots, data, Vec::new)?;
    }
    Ok(CommandOutcome::Fine)
}
