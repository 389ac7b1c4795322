//! The commands that only read: list, get, history, doctor, trace, timeline and report.

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use super::app::App;
use super::args::{Format, GetArgs, Global, Printed};
use super::output::{CommandOutcome, Spinner, print, say, say_lines};
use crate::diagnose::Severity;
use crate::query::{self, Naming, Part};
use crate::redact::{ReleaseList, ShownRow};
use crate::session::{Depth, Purpose};
use crate::text::count;
use crate::view;

pub async fn list(global: &Global) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::List, Depth::Listing).await?;
    app.in_rounds(print_list).await
}

fn print_list(app: &App) -> anyhow::Result<CommandOutcome> {
    let list = app.redactor.list(&app.workspace);
    let rows = app.rows_in_sight(&list);
    let blind_spots = list.blind_spots(&rows);
    if list.failure().is_some() {
        say_lines(view::blind_spot_lines(&blind_spots));
        return Ok(CommandOutcome::Fine);
    }
    let now = app.workspace.now();
    app.format.print(&blind_spots, || view::json::list(&rows), || view::list_table(&rows, &app.filter, now))?;
    if app.format == Format::Table {
        let releases = count(rows.len(), "release");
        let no_flux = if list.has_flux() { "" } else { " Flux is not installed here." };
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
        say(&format!("{} -n {}{}", id.reference(), id.namespace(), id.cluster.flag()));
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
    if let Some(name) = name {
        let row = app.examine(name, Naming::Reading).await?;
        return print_findings(&app, &app.redactor.list(&app.workspace), &[row]);
    }
    app.in_rounds(|app| {
        let list = app.redactor.list(&app.workspace);
        print_findings(app, &list, &app.rows_in_sight(&list))
    })
    .await
}

fn print_findings(app: &App, list: &ReleaseList, rows: &[ShownRow]) -> anyhow::Result<CommandOutcome> {
    let blind_spots = list.blind_spots(rows);
    if list.failure().is_some() {
        say_lines(view::blind_spot_lines(&blind_spots));
    } else {
        app.format.print(&blind_spots, || view::json::doctor(rows), || view::doctor_lines(rows))?;
    }
    let has_problem = rows.iter().flat_map(|row| &row.findings).any(|finding| finding.severity != Severity::Info);
    // A script must not take a cluster that could not be read for one that is fine.
    let has_lost_cluster = list.clusters.iter().any(|cluster| cluster.failure.is_some());
    Ok(if has_problem || has_lost_cluster { CommandOutcome::Found } else { CommandOutcome::Fine })
}

pub async fn trace(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Diagnose, Depth::Nothing).await?;
    let row = app.examine(name, Naming::Reading).await?;
    let blind_spots = app.redactor.list(&app.workspace).blind_spots([&row]);
    app.format.print(&blind_spots, || view::json::trace(&row), || view::trace_table(&row))?;
    Ok(CommandOutcome::Fine)
}

pub async fn timeline(global: &Global, window: Duration) -> anyhow::Result<CommandOutcome> {
    // A filter goes by states and images, which finding a release does not read.
    let app = match global.filter {
        Some(_) => App::start(global, Purpose::List, Depth::Listing).await?,
        None => App::start(global, Purpose::Lookup, Depth::Nothing).await?,
    };
    app.settle().await?;
    let timeline = read_timeline(&app, window).await;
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

pub async fn shift_report(global: &Global, window: Duration) -> anyhow::Result<CommandOutcome> {
    let app = App::start(global, Purpose::Diagnose, Depth::Checks).await?;
    app.settle().await?;
    let list = app.redactor.list(&app.workspace);
    let rows = app.rows_in_sight(&list);
    let timeline = read_timeline(&app, window).await;
    let debts = query::debts(&app.workspace, rows.iter().map(|row| row.id.clone()).collect()).await;
    let debts: Vec<_> = debts.into_iter().map(|debt| app.document_redactor.redact(debt)).collect();
    let now = app.workspace.now();
    let shift = view::Shift {
        list: &list,
        rows: &rows,
        selection: &app.selection,
        filter: &app.filter,
        timeline: &timeline,
        debts: &debts,
        window,
        now,
    };
    if app.format == Format::Table {
        print(&shift.markdown())?;
    } else {
        app.format.print(&shift.blind_spots(), || json!({"markdown": shift.markdown()}), Vec::new)?;
    }
    Ok(CommandOutcome::Fine)
}

async fn read_timeline(app: &App, window: Duration) -> view::Timeline {
    let _spinner = Spinner::new("reading revisions and events");
    let parts = query::timeline(&app.workspace, &app.selection, window).await;
    let mut timeline = view::Timeline::new(parts.into_iter().map(|part| app.redactor.redact(part)));
    if !app.filter.is_empty() {
        let rows = app.rows_in_sight(&app.redactor.list(&app.workspace));
        timeline.retain(|id| rows.iter().any(|row| row.id == *id));
    }
    timeline
}

pub async fn get(global: &Global, args: &GetArgs) -> anyhow::Result<CommandOutcome> {
    ensure!(!args.all || args.what == Printed::Values, "--all applies to `get values` only");
    let (part, field) = match args.what {
        Printed::Values if args.all => (Part::AllValues, "values"),
        Printed::Values => (Part::Values, "values"),
        Printed::Manifest => (Part::Objects, "manifest"),
        Printed::Hooks => (Part::Hooks, "hooks"),
        Printed::Notes => (Part::Notes, "notes"),
    };
    let app = App::start(global, Purpose::Lookup, Depth::Nothing).await?;
    let id = app.find(&args.name, Naming::Reading).await?;
    let document = app.document_redactor.redact(query::document(&app.workspace, &id, part, args.revision).await?);
    let data = || view::json::document(&id, field, &document);
    app.format.print(&[], data, || view::document_page(&document).lines)?;
    Ok(CommandOutcome::Fine)
}
