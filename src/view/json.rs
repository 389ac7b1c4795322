//! What the commands print as JSON or YAML. These fields are a promise: add to them, and rename none.

use serde_json::{Value, json};

use super::incidents::incident_command;
use super::timeline::Timeline;
use super::timeline_entry::TimelineEntry;
use crate::action::{ReleaseOutcome, Report};
use crate::app::{ShownIncident, ShownRow};
use crate::diagnose::{Finding, JudgedObject};
use crate::diff::{Change, Diff, Section};
use crate::flux::Commit;
use crate::json::Json;
use crate::k8s::non_empty;
use crate::query::{Document, History, ManifestPart, Revision, fix_command};
use crate::redact::Redacted;
use crate::session::{Depth, ReleaseRef, Row};

/// Adds the fields that say which release some data is about.
pub fn about(id: &ReleaseRef, mut data: Value) -> Value {
    data.put(&["context"], id.cluster.name());
    data.put(&["ref"], id.reference());
    data.put(&["namespace"], id.namespace());
    data.put(&["name"], id.name());
    data
}

/// Adds the fields that have a value.
fn with_optional<const N: usize>(mut data: Value, fields: [(&str, Value); N]) -> Value {
    for (key, value) in fields {
        if !value.is_null() {
            data.put(&[key], value);
        }
    }
    data
}

pub fn list(incidents: &[ShownIncident], rows: &[ShownRow]) -> Value {
    json!({
        "incidents": incidents.iter().map(incident).collect::<Value>(),
        "releases": rows.iter().map(|row| release(row)).collect::<Value>(),
    })
}

fn incident(incident: &ShownIncident) -> Value {
    json!({
        "kind": incident.root.kind(),
        "name": incident.root.name(),
        "context": incident.cluster.name(),
        "state": incident.state,
        "summary": incident.summary,
        "since": incident.since,
        "fix": incident.advice,
        "command": incident_command(incident),
        "releases": incident.rows().map(|row| about(&row.id, json!({}))).collect::<Value>(),
    })
}

fn release(row: &Row) -> Value {
    let fields = json!({
        "owner": row.id.owner(),
        "release": row.helm_name(),
        "storageNamespace": row.storage_namespace(),
        "targetNamespace": row.target_namespace,
        "state": row.state,
        "why": row.why,
        "health": row.health.serving,
        "pods": pods(row),
        "objects": row.object_counts,
        "images": row.health.images,
        "examined": row.is_examined(),
        "suspended": row.is_suspended(),
        "remote": row.is_remote(),
        "revision": row.revision,
        "commit": row.commit().map(Commit::full),
        "status": row.status,
        "updated": row.updated,
        "conditions": row.conditions,
        "chart": non_empty(&row.chart.name),
        "chartVersion": non_empty(&row.chart.version),
        "appVersion": non_empty(&row.chart.app_version),
    });
    about(&row.id, fields)
}

fn pods(row: &Row) -> Value {
    match row.health.serving {
        Some(_) => json!({"ready": row.health.ready, "wanted": row.health.wanted}),
        None => Value::Null,
    }
}

pub fn trace(row: &ShownRow) -> Value {
    let objects: Value = row.objects.iter().map(object).collect();
    about(&row.id, json!({"state": row.state, "health": row.health.serving, "stages": row.trace, "objects": objects}))
}

fn object(object: &JudgedObject) -> Value {
    json!({
        "object": object.id.to_string(),
        "namespace": non_empty(&object.id.namespace),
        "status": object.status,
        "detail": object.detail,
        "parent": object.parent.as_ref().map(ToString::to_string),
        "node": object.node,
    })
}

pub fn doctor(incidents: &[ShownIncident], rows: &[ShownRow]) -> Value {
    let findings = rows.iter().flat_map(|row| row.findings.iter().map(|it| finding(row, it)));
    json!({
        "incidents": incidents.iter().map(incident).collect::<Value>(),
        "findings": findings.collect::<Value>(),
        "examined": rows.len(),
        "examinedLive": rows.iter().filter(|row| row.depth == Depth::Live).count(),
    })
}

fn finding(row: &Row, finding: &Finding) -> Value {
    let fields = json!({
        "code": finding.code.name,
        "cause": finding.cause,
        "severity": finding.severity,
        "accepted": finding.is_accepted,
        "root": finding.roots.first().map(ToString::to_string),
        "since": finding.since,
        "health": row.health.serving,
        "pods": pods(row),
        "confidence": finding.confidence(),
        "summary": finding.summary,
        "evidence": finding.evidence,
        "fix": finding.fix,
        "command": fix_command(row, finding),
    });
    about(&row.id, fields)
}

pub fn history(id: &ReleaseRef, history: &Redacted<History>) -> Value {
    about(id, json!({"revisions": history.revisions.iter().rev().map(revision).collect::<Value>()}))
}

pub fn timeline(timeline: &Timeline) -> Value {
    json!({
        "revisions": timeline.revisions().iter().map(|(id, it)| about(id, revision(it))).collect::<Value>(),
        "events": timeline.events().into_iter().map(event).collect::<Value>(),
    })
}

fn event(entry: &TimelineEntry) -> Value {
    let happening = &entry.happening;
    let fields = json!({
        "time": happening.time,
        "kind": happening.kind,
        "summary": happening.summary,
        "failed": happening.is_failure,
        "count": happening.count,
        "firstTime": happening.first_time,
        "revision": entry.revisions.as_ref().map(|(newest, _)| newest.number),
        "commit": entry.commit().map(Commit::full),
        "releases": entry.releases().into_iter().map(|id| about(id, json!({}))).collect::<Value>(),
    });
    about(&happening.release, fields)
}

/// `field` is the name of the part that the document is.
pub fn document(id: &ReleaseRef, field: &str, document: &Redacted<Document>) -> Value {
    let part = |part: &ManifestPart| match part {
        ManifestPart::Object(object) => object.clone(),
        ManifestPart::Unparsed { cause, text } => json!({"unparsed": text, "cause": cause}),
    };
    let content = match &**document {
        Document::Yaml(value) => value.clone(),
        Document::Notes(notes) => json!(notes),
        Document::Manifest(parts) => parts.iter().map(part).collect(),
    };
    about(id, json!({field: content}))
}

fn revision(revision: &Revision) -> Value {
    json!({
        "revision": revision.number,
        "status": revision.status,
        "updated": revision.updated,
        "chart": non_empty(&revision.chart.name),
        "chartVersion": non_empty(&revision.chart.version),
        "appVersion": non_empty(&revision.chart.app_version),
        "description": revision.description,
        "change": revision.change,
        "commit": revision.commit.as_ref().map(Commit::full),
    })
}

/// With `unfolds`, noise is listed among the changes.
pub fn diff(diff: &Redacted<Diff>, unfolds: bool) -> Value {
    let mut changes = Vec::new();
    let mut folded = Vec::new();
    for (section, it) in diff.changes() {
        let list = if it.noise.is_some() && !unfolds { &mut folded } else { &mut changes };
        list.push(change(section, it));
    }
    let mut notes = diff.notes.clone();
    for section in &diff.sections {
        notes.extend(section.titled_notes());
    }
    json!({"from": diff.before, "to": diff.after, "changes": changes, "folded": folded, "notes": notes})
}

fn change(section: &Section, change: &Change) -> Value {
    with_optional(
        json!({"path": change.path, "kind": change.kind, "before": change.before, "after": change.after}),
        [
            ("object", json!(non_empty(&section.object))),
            ("namespace", json!(non_empty(&section.namespace))),
            ("hook", json!(section.is_hook.then_some(true))),
            ("restartsPods", json!(change.restarts_pods.then_some(true))),
            ("madeAnew", json!(change.is_made_anew.then_some(true))),
            ("source", json!(change.source)),
            ("manager", json!(change.owner.as_ref().map(|owner| &owner.manager))),
            ("time", json!(change.owner.as_ref().and_then(|owner| owner.time))),
        ],
    )
}

/// There is no report if the plan was refused.
pub fn action(report: Option<&Redacted<Report>>, error: Option<&Redacted<String>>) -> Value {
    let data = match report.map(|report| &**report) {
        Some(Report { plan, steps, warnings, .. }) => {
            let warnings = Vec::from_iter(plan.warnings.iter().chain(warnings));
            json!({
                "title": plan.title,
                "releases": ReleaseOutcome::all_of(plan, steps),
                "steps": steps,
                "warnings": warnings,
                "notes": plan.notes,
                "preview": plan.outlook,
            })
        }
        None => json!({"title": null, "steps": [], "warnings": []}),
    };
    let backup = report.and_then(|report| report.backup.as_ref());
    with_optional(data, [("backup", json!(backup)), ("error", json!(error.map(|error| error.as_str())))])
}
