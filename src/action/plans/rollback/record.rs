//! What a rollback writes into the release's history.

use serde_json::{Value, json};

use super::objects::TriedObject;
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::hooks::HookWriter;
use crate::action::op::{NewRecord, Op};
use crate::action::plan::Verb;
use crate::cluster::Address;
use crate::helm::{Object, Record, RecordMeta, Status};
use crate::json::Json;
use crate::k8s::RESOURCE_POLICY;
use crate::store::{RecordError, Release};

/// The target's manifest, changed where Helm would otherwise delete something later on the strength of it.
/// Returns `None` if it needs no change.
pub fn safe_manifest(target: &Record, dry_runs: &[TriedObject]) -> Option<String> {
    let all = || dry_runs.iter().map(|tried| &tried.dry_run);
    // An upgrade deletes what the last manifest lists and the next does not, whoever owns it by then.
    let unlisted: Vec<&Address> =
        all().filter(|it| it.is_foreign() && it.apply.originals.is_empty()).map(|it| &it.apply.address).collect();
    // An uninstall reads the keep policy from the manifest alone.
    let kept: Vec<&Address> = all().filter(|it| it.retains_keep_policy()).map(|it| &it.apply.address).collect();
    if unlisted.is_empty() && kept.is_empty() {
        return None;
    }
    Some(target.edited_manifest(|Object { id, body }| {
        let mut body = body.clone();
        if kept.iter().any(|address| id.is_at(address)) {
            body.put(&["metadata", "annotations", RESOURCE_POLICY], "keep");
        }
        (!unlisted.iter().any(|address| id.is_at(address))).then_some(body)
    }))
}

pub fn open_record(
    revision: u32,
    current: &Record,
    target: &Record,
    manifest: Option<String>,
    writer: HookWriter,
    plan: &mut PlanBuilder,
) -> Address {
    let key = &target.meta.key;
    let mut body = target.body.clone();
    body.put(&["version"], revision);
    if let Some(manifest) = manifest {
        body.put(&["manifest"], manifest);
    }
    body.put(&["namespace"], current.namespace());
    let description = format!("Rollback to {}", target.revision());
    body.put(&["info"], json!({"status": Status::PendingRollback, "description": description}));
    for (field, from) in [("first_deployed", current), ("notes", target)] {
        if let Some(value) = from.body.at("info").get(field) {
            body.put(&["info", field], Value::clone(value));
        }
    }
    // Helm 3 writes an unset time as an empty string, and Helm 4 leaves it out.
    if target.body.at("info.deleted").is_string() {
        body.put(&["info", "deleted"], "");
    }
    if writer.is_server_side != target.is_server_side() {
        body.put(&["apply_method"], if writer.is_server_side { "ssa" } else { "csa" });
    }
    let labels = target.meta.custom_labels.iter().cloned().collect();
    let address = key.driver.resource().at(&key.namespace, &format!("sh.helm.release.v1.{}.v{revision}", key.name));
    let record = NewRecord { key: key.clone(), address: address.clone(), labels, body, manager: writer.manager.into() };
    let detail = format!("add revision {revision}, a copy of {}", target.revision());
    plan.step(Verb::Record, &address, detail, Op::OpenRecord(record));
    address
}

/// The records that are marked deployed and can be read, each with the object that holds it.
pub async fn read_deployed(context: &Context, release: &Release) -> anyhow::Result<Vec<(RecordMeta, Value)>> {
    let mut deployed = Vec::new();
    for record in release.records.iter().filter(|record| record.status == Status::Deployed) {
        if !matches!(context.reader.facts(record).await, Err(RecordError::Unreadable(_))) {
            deployed.push((record.clone(), context.stored(record).await?));
        }
    }
    Ok(deployed)
}

pub fn supersede(deployed: Vec<(RecordMeta, Value)>, manager: &str, plan: &mut PlanBuilder) {
    for (record, stored) in deployed {
        let op = Op::SetStatus {
            record: record.clone(),
            status: Status::Superseded,
            description: None,
            manager: manager.into(),
        };
        plan.step(Verb::Record, &record.address(), format!("mark revision {} superseded", record.revision), op);
        plan.back_up(stored);
    }
}
