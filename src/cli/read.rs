//! The commands that only read: list, history, doctor, timeline and report.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Outcome;
use super::args::Format;
use super::connect::App;
use super::output::{Spinner, print, say};
use crate::diagnose::{Finding, Severity};
use crate::engine::pages::finding_lines;
use crate::engine::{Depth, Interest, Naming, Revision, Row, fix_command};
use crate::fleet::ReleaseId;
use crate::json::Json;
use crate::text::{Line, Tone, age, count, table};

fn titled(titles: &[&str], rows: impl Iterator<Item = Vec<Line>>) -> Vec<Line> {
    table([titles.iter().map(|title| Line::of(Tone::Dim, title)).collect()].into_iter().chain(rows).collect(), 0)
}

/// Adds the fields that say which release some data is about.
fn about(id: &ReleaseId, mut data: Value) -> Value {
    [("ref", id.reference()), ("namespace", id.namespace().into()), ("name", id.name().into())]
        .into_iter()
        .for_each(|(key, value)| data.put(&[key], value));
    data
}

fn or_null(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub async fn list(app: &App) -> anyhow::Result<Outcome> {
    let (snapshot, now) = (app.settled().await?, app.session.now());
    let rows: Vec<&Arc<Row>> = snapshot.in_view(&app.view).collect();
    let data = |row: &&Arc<Row>| {
        let (release, hr) = (&row.release, row.release.hr.as_ref());
        let fields = json!({
            "owner": release.id.owner(), "release": release.helm_name(),
            "storageNamespace": release.storage_namespace(), "targetNamespace": row.target_namespace,
            "state": row.state, "why": row.why, "examined": row.is_examined(),
            "suspended": hr.is_some_and(|hr| hr.is_suspended()), "remote": hr.is_some_and(|hr| hr.is_remote),
            "revision": row.revision, "status": row.status, "updated": row.updated, "conditions": row.conditions,
            "chart": or_null(&row.chart.name), "chartVersion": or_null(&row.chart.version), "appVersion": or_null(&row.chart.app_version),
        });
        about(&release.id, fields)
    };
    let cells = |row: &&Arc<Row>| {
        let (id, revision) = (&row.release.id, row.revision.map(|revision| revision.to_string()).unwrap_or_default());
        let plain = [
            id.namespace(),
            id.name(),
            id.owner(),
            format!("{} {}", row.chart.name, row.chart.version).trim(),
            &revision,
            &age(row.updated, now),
        ]
        .map(|text| Line::plain(or_null(text).unwrap_or("-")));
        [Line::of(row.state.tone(), row.state.to_string())]
            .into_iter()
            .chain(plain)
            .chain([Line::plain(&row.why)])
            .collect()
    };
    let blind_spots = snapshot.blind_spots(rows.iter().copied());
    let lines =
        || titled(&["STATE", "NAMESPACE", "NAME", "OWNER", "CHART", "REV", "AGE", "WHY"], rows.iter().map(cells));
    app.format.print(&blind_spots, || json!({"releases": rows.iter().map(data).collect::<Value>()}), lines)?;
    if app.format == Format::Table {
        let no_flux = if snapshot.fleet.has_flux() { "" } else { " Flux is not installed here." };
        say(&format!(
            "{}, not examined for loops, drift or stale values: `hrtop doctor` does that.{no_flux}",
            count(rows.len(), "release")
        ));
    }
    Ok(Outcome::Fine)
}

fn revision_data(revision: &Revision) -> Value {
    json!({
        "revision": revision.number, "status": revision.status, "updated": revision.updated,
        "chart": or_null(&revision.chart.name), "chartVersion": or_null(&revision.chart.version), "appVersion": or_null(&revision.chart.app_version),
        "description": revision.description, "change": revision.change,
    })
}

pub async fn history(app: &App, name: &str) -> anyhow::Result<Outcome> {
    let row = app.find(name, Naming::Reading).await?;
    let history = {
        let _spinner = Spinner::new("reading revisions");
        app.session.history(&row, usize::MAX).await
    };
    let cells = |revision: &Revision| {
        let (glyph, tone) = revision.glyph();
        let failure = Some(format!("; {}", crate::text::one_line(&revision.description)))
            .filter(|_| revision.description.contains("failed"));
        vec![
            Line::plain(revision.number.to_string()),
            Line::of(tone, format!("{glyph} {}", revision.status)),
            Line::plain(format!("{} {}", revision.chart.name, revision.chart.version)),
            Line::plain(age(revision.updated, app.session.now())),
            Line::plain(&revision.change).and(Tone::Bad, failure.unwrap_or_default()),
        ]
    };
    let oldest_first = || history.revisions.iter().rev();
    let data = || about(&row.release.id, json!({"revisions": oldest_first().map(revision_data).collect::<Value>()}));
    if app.format == Format::Table {
        say(&crate::text::visible(&format!("{} -n {}", row.release.id.reference(), row.release.id.namespace())));
    }
    app.format.print(&history.blind_spots, data, || {
        titled(&["REV", "STATUS", "CHART", "AGE", "CHANGE"], oldest_first().map(cells))
    })?;
    Ok(Outcome::Fine)
}

pub async fn doctor(app: &App, name: Option<&str>, live: bool) -> anyhow::Result<Outcome> {
    let rows: Vec<Arc<Row>> = match name {
        Some(name) => vec![app.examine(name, Naming::Reading).await?],
        None => {
            app.session.look_at(Interest {
                view: app.view.clone(),
                depth: if live { Depth::Live } else { Depth::Checks },
                ..Interest::default()
            });
            app.settled().await?.in_view(&app.view).cloned().collect()
        }
    };
    let findings = || rows.iter().flat_map(|row| row.findings.iter().map(move |finding| (row, finding)));
    let data = |(row, finding): (&Arc<Row>, &Finding)| {
        let fields = json!({
            "code": finding.code, "cause": finding.cause, "severity": finding.severity, "confidence": finding.confidence(),
            "summary": finding.summary, "evidence": finding.evidence, "fix": finding.fix, "command": fix_command(row, finding),
        });
        about(&row.release.id, fields)
    };
    let (problems, unchecked) = (
        findings().filter(|(_, finding)| finding.severity != Severity::Info).count(),
        rows.iter().filter(|row| row.depth < Depth::Live).count(),
    );
    let lines = || {
        let mut lines = Vec::new();
        for row in rows.iter().filter(|row| !row.findings.is_empty()) {
            lines.push(Line::of(Tone::Accent, row.release.id.to_string()));
            for finding in &row.findings {
                lines.extend(finding_lines(finding));
                lines.extend(fix_command(row, finding).map(|command| Line::indent(4).and(Tone::Accent, command)));
            }
            lines.push(Line::default());
        }
        let live = if unchecked == 0 {
            String::new()
        } else {
            format!(" The live objects of {unchecked} were not checked; --live does that.")
        };
        lines.push(Line::plain(format!(
            "{} and {} in {}.{live}",
            count(problems, "problem"),
            count(findings().count() - problems, "note"),
            count(rows.len(), "release")
        )));
        lines
    };
    let data = || json!({"findings": findings().map(data).collect::<Value>(), "examined": rows.len(), "examinedLive": rows.len() - unchecked});
    app.format.print(&app.session.snapshot().blind_spots(&rows), data, lines)?;
    Ok(if problems > 0 { Outcome::Found } else { Outcome::Fine })
}

pub async fn timeline(app: &App, since: Duration) -> anyhow::Result<Outcome> {
    app.settled().await?;
    let timeline = {
        let _spinner = Spinner::new("reading revisions");
        app.session.timeline(&app.view, since).await
    };
    let data = || json!({"revisions": timeline.entries.iter().map(|(id, revision)| about(id, revision_data(revision))).collect::<Value>()});
    app.format.print(&timeline.blind_spots, data, || timeline.page().lines)?;
    Ok(Outcome::Fine)
}

pub async fn report(app: &App, name: &str) -> anyhow::Result<Outcome> {
    let row = app.examine(name, Naming::Reading).await?;
    let (markdown, blind_spots) = app.session.report(&row, app.reveal).await;
    match app.format {
        Format::Table => print(&markdown)?,
        format => format.print(&blind_spots, || about(&row.release.id, json!({"markdown": markdown})), Vec::new)?,
    }
    Ok(Outcome::Fine)
}
