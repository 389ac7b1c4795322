//! The commands that only read: list, get, history, doctor, trace, timeline and report.

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use super::args::{Format, GetArgs, Global, Printed};
use super::invocation::Invocation;
use super::output::{CommandOutcome, Spinner, print, say, say_lines};
use crate::app::{ReleaseList, ShownIncident, ShownRow};
use crate::query::{Naming, Part};
use crate::session::{Depth, Scope};
use crate::text::count;
use crate::view;

pub async fn list(global: &Global) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Everything, Depth::Checks).await?;
    call.in_rounds(print_list).await
}

fn print_list(call: &Invocation) -> anyhow::Result<CommandOutcome> {
    let list = call.app.list();
    let rows = call.rows_in_sight(&list);
    let blind_spots = list.blind_spots(&rows);
    if list.failure().is_some() {
        say_lines(view::blind_spot_lines(&blind_spots));
        return Ok(CommandOutcome::Fine);
    }
    let now = call.clusters().now();
    let incidents = call.filter.incidents(&list.incidents);
    call.format.print(
        &blind_spots,
        || view::json::list(&incidents, &rows),
        || view::list_table(&rows, &call.filter, now),
    )?;
    if call.format == Format::Table {
        // The table has releases, and these have none.
        let without_releases = incidents.iter().filter(|incident| incident.rows().len() == 0);
        say_lines(without_releases.flat_map(|incident| view::incident_lines(incident, now).into_iter().take(1)));
        let releases = count(rows.len(), "release");
        let no_flux = if list.has_flux() { "" } else { " Flux is not installed here." };
        say(&format!("{releases}. `hrtop doctor` gives the evidence and the next steps.{no_flux}"));
    }
    Ok(CommandOutcome::Fine)
}

pub async fn history(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    // The commits come from the Kustomization, and from the objects that the values are read from.
    let call = Invocation::start(global, Scope::Everything, Depth::Nothing).await?;
    let id = call.examine(name, Naming::Reading).await?.id.clone();
    let spinner = Spinner::new("reading revisions");
    let history = call.app.history(&id, usize::MAX).await?;
    drop(spinner);
    if call.format == Format::Table {
        say(&format!("{} -n {}{}", id.reference(), id.namespace(), id.cluster.flag()));
    }
    let now = call.clusters().now();
    let data = || view::json::history(&id, &history);
    call.format.print(&history.blind_spots, data, || view::history_table(&history, now))?;
    Ok(CommandOutcome::Fine)
}

pub async fn doctor(global: &Global, name: Option<&str>, live: bool) -> anyhow::Result<CommandOutcome> {
    let depth = match name {
        Some(_) => Depth::Nothing,
        None if live => Depth::Live,
        None => Depth::Checks,
    };
    let call = Invocation::start(global, Scope::Everything, depth).await?;
    if let Some(name) = name {
        let row = call.examine(name, Naming::Reading).await?;
        return print_findings(&call, &call.app.list(), &[], &[row]);
    }
    call.in_rounds(|call| {
        let list = call.app.list();
        print_findings(call, &list, &call.filter.incidents(&list.incidents), &call.rows_in_sight(&list))
    })
    .await
}

fn print_findings(
    call: &Invocation,
    list: &ReleaseList,
    incidents: &[ShownIncident],
    rows: &[ShownRow],
) -> anyhow::Result<CommandOutcome> {
    let blind_spots = list.blind_spots(rows);
    if list.failure().is_some() {
        say_lines(view::blind_spot_lines(&blind_spots));
    } else {
        let lines = || view::doctor_lines(incidents, rows, call.clusters().now());
        call.format.print(&blind_spots, || view::json::doctor(incidents, rows), lines)?;
    }
    let has_problem = !incidents.is_empty() || rows.iter().any(|row| row.problems().next().is_some());
    // A script must not take what could not be read for something that is fine.
    let has_lost_cluster = list.clusters.iter().any(|cluster| cluster.failure.is_some());
    let has_failed_list = list.clusters.iter().any(|cluster| cluster.failure.is_none() && cluster.has_failed_list);
    Ok(if has_failed_list || rows.iter().any(|row| row.is_unread) {
        CommandOutcome::Failed
    } else if has_problem || has_lost_cluster {
        CommandOutcome::Found
    } else {
        CommandOutcome::Fine
    })
}

pub async fn trace(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Everything, Depth::Nothing).await?;
    let row = call.examine(name, Naming::Reading).await?;
    let blind_spots = call.app.list().blind_spots([&row]);
    call.format.print(&blind_spots, || view::json::trace(&row), || view::trace_and_objects(&row))?;
    Ok(CommandOutcome::Fine)
}

pub async fn timeline(global: &Global, window: Duration) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Everything, Depth::Checks).await?;
    call.settle().await?;
    let spinner = Spinner::new("reading revisions and events");
    let data = call.app.timeline(&call.selection, window).await;
    let timeline = view::Timeline::new(data, &call.filter, &call.rows_in_sight(&call.app.list()));
    drop(spinner);
    let lines = || timeline.page(window, call.clusters().now()).lines;
    call.format.print(timeline.blind_spots(), || view::json::timeline(&timeline), lines)?;
    Ok(CommandOutcome::Fine)
}

pub async fn report(global: &Global, name: &str) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Everything, Depth::Nothing).await?;
    let row = call.examine(name, Naming::Reading).await?;
    let report = call.documents.hand_over(&row.id).await?;
    let markdown = view::markdown(&report);
    if matches!(call.format, Format::Table | Format::Markdown) {
        print(&markdown)?;
    } else {
        let data = || view::json::about(&row.id, json!({"markdown": markdown}));
        call.format.print(&report.blind_spots, data, Vec::new)?;
    }
    Ok(CommandOutcome::Fine)
}

pub async fn shift_report(global: &Global, window: Duration) -> anyhow::Result<CommandOutcome> {
    let call = Invocation::start(global, Scope::Everything, Depth::Checks).await?;
    call.settle().await?;
    let spinner = Spinner::new("reading revisions and events");
    let report = call.documents.shift_report(&call.selection, |row| call.filter.matches(row), window).await;
    drop(spinner);
    let shift = view::Shift::new(report, &call.selection, &call.filter);
    if matches!(call.format, Format::Table | Format::Markdown) {
        print(&shift.markdown())?;
    } else {
        call.format.print(&shift.blind_spots(), || json!({"markdown": shift.markdown()}), Vec::new)?;
    }
    Ok(CommandOutcome::Fine)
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
    let call = Invocation::start(global, Scope::Releases, Depth::Nothing).await?;
    let id = call.find(&args.name, Naming::Reading).await?;
    let document = call.documents.document(&id, part, args.revision).await?;
    let data = || view::json::document(&id, field, &document);
    call.format.print(&[], data, || view::document_page(&document).lines)?;
    Ok(CommandOutcome::Fine)
}
