//! Finds the changes that the server refused, because their fields are immutable.

use serde_json::Value;

use crate::cluster::Result;
use crate::diagnose::{Cause, HelmError, RefusedChange};
use crate::diff::live::Compared;
use crate::diff::{Change, changes};
use crate::flux::DriftRules;
use crate::helm::{Object, Record};
use crate::k8s::Replacement;
use crate::store::{ReleaseReader, read_live};

/// For a StatefulSet the server names no field, and allows changes to these.
const MUTABLE_IN_STATEFUL_SET: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

pub async fn refused_changes(reader: &ReleaseReader, failed: &Record) -> Result<Vec<RefusedChange>> {
    let error = HelmError::within(failed.description());
    let mut refused: Vec<RefusedChange> = Vec::new();
    if error.known().is_none_or(|known| known.cause != Cause::ImmutableField) {
        return Ok(refused);
    }
    for [kind, name, field] in error.invalid_objects() {
        let object = failed.manifest().objects.iter().find(|object| object.id.kind == kind && object.id.name == name);
        let Some(object) = object.filter(|object| refused.iter().all(|it| it.id != object.id)) else { continue };
        let Some(found) = read_live(reader.client(), object).await? else { continue };
        reader.note_object(&found.live);
        refused.push(RefusedChange {
            id: object.id.clone(),
            changes: changes_in(field, &found.live, object),
            replacement: Replacement::of(&found.live, &object.body).ok(),
        });
    }
    Ok(refused)
}

fn changes_in(field: &str, live: &Value, object: &Object) -> Vec<Change> {
    let Some(Compared { deployed, live: Some(live), .. }) =
        Compared::if_drifted(object, Some(live), &DriftRules::default())
    else {
        return Vec::new();
    };
    let all: Vec<Change> = changes(&live, &deployed).iter().map(Change::trimmed).collect();
    // The server may name a part of a list, or the plural of the field that the chart sets.
    let field = field.split('[').next().unwrap_or(field).trim_end_matches('s');
    let is_refused = |change: &Change| {
        let is_mutable = change.path.keys().nth(1).is_some_and(|key| MUTABLE_IN_STATEFUL_SET.contains(&key));
        Vec::from_iter(change.path.keys()).join(".").starts_with(field)
            && !(object.id.kind == "StatefulSet" && is_mutable)
    };
    all.into_iter().filter(is_refused).collect()
}
