//! A release at a glance: findings, conditions, objects, and the way back to Git.

use jiff::Timestamp;

use super::findings::{blind_spot_lines, finding_lines};
use super::glyphs::{row_label, state_label};
use super::objects::push_objects;
use super::page::{Link, Page};
use super::row::health_line;
use super::trace::trace_line;
use crate::diagnose::{JudgedObject, LiveState, Presence};
use crate::flux::{Condition, SourceKind};
use crate::k8s::{ObjectId, ObjectStatus, Pod};
use crate::query::{AppliedBy, ChartSource, Overview, Related};
use crate::redact::Redacted;
use crate::session::{ReleaseRef, Row};
use crate::text::{Line, Tone, age, span, table};

pub fn overview_page(overview: &Redacted<Overview>, now: Timestamp) -> Page {
    let mut page = Page::default();
    push_verdict(&mut page, &overview.row);
    push_conditions(&mut page, &overview.row.conditions, now);
    if let Some(live) = &overview.live {
        push_live_objects(&mut page, &overview.row, live);
    }
    page.heading("Release");
    let cells = particulars(overview).into_iter().map(|(name, value)| vec![Line::of(Tone::Dim, name), value]);
    page.lines.extend(table(cells.collect(), 2));
    push_related(&mut page, "Depends on", &overview.dependencies);
    push_related(&mut page, "Needed by", &overview.dependants);
    page
}

fn push_verdict(page: &mut Page, row: &Row) {
    let chart = format!("  {} {}", row.chart.name, row.chart.version);
    page.push(row_label(row).and(Tone::Plain, chart.trim_end()).and(Tone::Dim, " · ").append(health_line(row)));
    if !row.trace.is_empty() {
        let own = row.clone();
        page.push_fitted(trace_line(row, usize::MAX), move |width| trace_line(&own, width));
    }
    if row.findings.is_empty() && !row.why.is_empty() {
        page.push(Line::indent(2).and(Tone::Plain, &row.why));
    }
    for finding in &row.findings {
        page.push_blank();
        page.lines.extend(finding_lines(finding));
    }
    if !row.blind_spots.is_empty() {
        page.push_blank();
        page.lines.extend(blind_spot_lines(&row.blind_spots));
    }
}

fn push_conditions(page: &mut Page, conditions: &[Condition], now: Timestamp) {
    if !conditions.is_empty() {
        page.heading("Conditions");
    }
    for condition in conditions {
        let tone = if condition.is_bad() {
            Tone::Bad
        } else if condition.is_true() {
            Tone::Good
        } else {
            Tone::Warn
        };
        let head = Line::indent(2)
            .and(tone, format!("{} {}", condition.kind, condition.status))
            .and(Tone::Plain, format!("  {}", condition.reason))
            .and(Tone::Dim, format!("  {}", age(condition.since, now)));
        page.push(head);
        page.push_message(Tone::Dim, 4, &condition.message);
    }
}

/// The pods that are fine are left to the Objects tab.
fn push_live_objects(page: &mut Page, row: &Row, live: &LiveState) {
    page.heading("Objects");
    push_troubled_pods(page, &row.id, &live.hook_pods);
    let is_shown =
        |object: &&JudgedObject| !(object.id.is_pod() && object.status == ObjectStatus::Ok && object.depth > 0);
    let drift = |object: &JudgedObject| {
        let live = live.objects.iter().find(|it| it.id.kind == object.id.kind && it.id.name == object.id.name)?;
        match live.presence {
            Presence::Unreadable => Some("? cannot be read"),
            _ if live.drift.is_empty() => None,
            Presence::Gone => Some("✖ gone"),
            Presence::Present => Some("≠ drifted"),
        }
    };
    push_objects(page, row, &Vec::from_iter(row.objects.iter().filter(is_shown)), 2, drift);
}

fn push_troubled_pods(page: &mut Page, release: &ReleaseRef, pods: &[Pod]) {
    for pod in pods {
        let Some(problem) = &pod.problem else { continue };
        let line =
            Line::indent(4).and(Tone::Bad, "✖ ").hanging().and(Tone::Plain, format!("{} {problem}", pod.address));
        let id = ObjectId::of_pod(&pod.address.namespace, &pod.address.name);
        page.push_linked(line, Some(Link::Object(release.clone(), id)));
    }
}

fn particulars(overview: &Overview) -> Vec<(&'static str, Line)> {
    let row = &overview.row;
    let stored = row.storage().map(|key| format!(" in {}s", key.driver.resource().kind)).unwrap_or_default();
    let helm =
        format!("{}/{}{stored}, deploying to {}", row.storage_namespace(), row.helm_name(), row.target_namespace);
    let mut entries = vec![("Helm", Line::plain(helm))];
    if !row.chart.app_version.is_empty() {
        entries.push(("App version", Line::plain(&row.chart.app_version)));
    }
    if let Some((commit, revision)) = row.commit().zip(row.revision) {
        entries.push(("Changed by", Line::plain(format!("{commit}, in revision {revision}"))));
    }
    if let Some((api_version, interval)) = &overview.managed {
        let every = span((*interval).try_into().unwrap_or_default());
        let place = if row.is_remote() { ", for a remote cluster" } else { "" };
        entries.push(("HelmRelease", Line::plain(format!("{api_version}, every {every}{place}"))));
    }
    entries.extend(overview.sources.iter().filter_map(source_line).map(|line| ("Source", line)));
    if let Some(applied_by) = &overview.applied_by {
        entries.extend(git_entries(applied_by));
    }
    entries
}

fn source_line(status: &ChartSource) -> Option<Line> {
    let key = &status.key;
    let Some(source) = &status.source else {
        return (!key.is(SourceKind::HelmChart)).then(|| Line::plain(key.to_string()));
    };
    let state = match source.failure() {
        Some(failure) => Line::of(Tone::Bad, format!("✖ {}", failure.message)),
        None if source.is_suspended => Line::of(Tone::Warn, "‖ suspended"),
        None if source.url.is_empty() => Line::of(Tone::Dim, &source.revision),
        None => Line::of(Tone::Dim, &source.url),
    };
    Some(Line::plain(format!("{key}  ")).append(state))
}

fn git_entries(applied_by: &AppliedBy) -> Vec<(&'static str, Line)> {
    let name = Line::plain(format!("Kustomization {}", applied_by.name));
    let details = match &applied_by.details {
        Ok(Some(details)) => details,
        Ok(None) => return vec![("Applied by", name.and(Tone::Warn, ", which no longer exists"))],
        Err(error) => return vec![("Applied by", name.and(Tone::Dim, format!(" (cannot read it: {error})")))],
    };
    let mut entries =
        vec![("Applied by", name.and(Tone::Warn, if details.is_suspended { " (suspended)" } else { "" }))];
    if let Some(repository) = &details.repository {
        entries.push(("Repository", Line::plain(repository)));
    }
    entries.push(("Path", Line::plain(&details.path)));
    if !details.commit.is_empty() {
        entries.push(("Commit", Line::plain(&details.commit)));
    }
    entries
}

fn push_related(page: &mut Page, title: &str, releases: &[Related]) {
    if !releases.is_empty() {
        page.heading(title);
    }
    for Related { id, state } in releases {
        let name = Line::indent(2).and(Tone::Plain, format!("{id}  "));
        match state {
            Some(state) => page.push_linked(name.append(state_label(*state)), Some(Link::Release(id.clone()))),
            None => page.push(name.and(Tone::Warn, "? not seen")),
        }
    }
}
