//! The fields that a rollback or a drift fix leaves as they are, because changing them would make data less safe.

use serde_json::Value;

use super::data::{Deployer, has_operator_finalizer, is_written_by_other};
use crate::cluster::group_of;
use crate::diff::amount;
use crate::flux::KUSTOMIZE_PRUNE;
use crate::json::{FieldPath, Json, leaves, same};
use crate::k8s::managed_fields::owner_of;
use crate::k8s::{RESOURCE_POLICY, has_keep_policy, is_built_in};

/// What policies call it when the data is to outlive the object, in lower case.
const RETAINING: [&str; 6] = ["retain", "orphan", "keep", "halt", "donotterminate", "abandon"];

/// Parts of the names of settings that say what becomes of data, in lower case.
const DESTRUCTIVE: [&str; 12] = [
    "delet",
    "destroy",
    "purge",
    "prune",
    "wipe",
    "clean",
    "terminat",
    "reclaim",
    "retain",
    "retention",
    "backup",
    "snapshot",
];
const MAY_GUARD: &str = "it may guard data, so only the delete-data option changes it";

/// A field that keeps its live value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Safeguard {
    pub path: FieldPath,
    pub reason: &'static str,
}

impl Safeguard {
    pub fn is_keep_policy(&self) -> bool {
        self.path.last_key() == RESOURCE_POLICY
    }

    /// Nothing is known against the change, but nothing shows it to be safe either.
    pub fn is_doubt(&self) -> bool {
        self.reason == MAY_GUARD
    }

    pub fn is_entry(&self) -> bool {
        self.path.keys().next() == Some("data")
    }
}

/// What must not change on the way from `live` to `result`. `deployed` is the object in each revision in force.
pub fn safeguards(live: &Value, result: &Value, deployed: &[Value]) -> Vec<Safeguard> {
    let mut found = Vec::new();
    for path in leaves(live) {
        let before = path.find(live).unwrap_or(&Value::Null);
        let after = path.find(result).unwrap_or(&Value::Null);
        if !same(before, after)
            && let Some(reason) = (FieldChange { live, deployed, path: &path, before, after }).reason_to_leave()
        {
            found.push(Safeguard { path, reason });
        }
    }
    // Only its operator knows what a switch does. A deployer is judged by what its controller would do.
    if has_operator_finalizer(live) && Deployer::of(live).is_none() {
        for path in leaves(live).into_iter().chain(leaves(result)) {
            let is_setting = !matches!(path.keys().next(), Some("metadata" | "status"));
            let switches_of =
                |object| path.find(object).map(|value| switches(path.last_key(), value)).unwrap_or_default();
            if is_setting && switches_of(live) != switches_of(result) && found.iter().all(|known| known.path != path) {
                found.push(Safeguard { path, reason: MAY_GUARD });
            }
        }
    }
    found
}

/// The values in a field that turn something on or off, or whose name speaks of deleting or keeping.
fn switches<'a>(name: &str, value: &'a Value) -> Vec<&'a Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(|item| switches(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| switches(name, field)).collect(),
        Value::Bool(_) => vec![value],
        Value::Number(_) | Value::String(_) => {
            Vec::from_iter(DESTRUCTIVE.iter().any(|part| name.to_lowercase().contains(part)).then_some(value))
        }
    }
}

struct FieldChange<'a> {
    live: &'a Value,
    deployed: &'a [Value],
    path: &'a FieldPath,
    before: &'a Value,
    after: &'a Value,
}

impl FieldChange<'_> {
    fn reason_to_leave(&self) -> Option<&'static str> {
        const PROTECTS: &str = "it protects data";
        let keys: Vec<&str> = self.path.keys().collect();
        match (self.live.kind(), keys.as_slice()) {
            (_, ["metadata", "annotations", RESOURCE_POLICY]) => has_keep_policy(self.live).then_some(PROTECTS),
            (_, ["metadata", _, KUSTOMIZE_PRUNE]) => (self.before == "disabled").then_some(PROTECTS),
            (_, ["metadata" | "status", ..]) => None,
            ("Secret", ["data", key]) => self.is_someone_elses(key).then_some("somebody else filled or rotated it"),
            ("ConfigMap", ["data", key]) => {
                (self.after == "" && self.is_someone_elses(key)).then_some("somebody else filled it")
            }
            ("StatefulSet", ["spec", "volumeClaimTemplates"]) => {
                self.changes_claims().then_some("its claims exist, and cannot be changed that way")
            }
            _ if self.drops_protection() => Some(PROTECTS),
            _ if self.shrinks_storage(&keys) => Some("storage that has grown cannot shrink"),
            _ => None,
        }
    }

    fn is_someone_elses(&self, key: &str) -> bool {
        let was_deployed = self.deployed.iter().any(|object| self.path.find(object) == Some(self.before));
        let is_by_helm = owner_of(self.live, self.path).is_some_and(|owner| owner.is_helm());
        // A chart that looks a value up deploys it too, whoever wrote it first.
        self.before != "" && if was_deployed { is_written_by_other(self.live, key) } else { !is_by_helm }
    }

    /// The server fills in fields of a claim's template, so only those that a chart chooses are compared.
    fn changes_claims(&self) -> bool {
        let chosen = |templates: &Value| -> Vec<_> {
            let choices = |claim: &Value| {
                let size = amount(claim.at("spec.resources.requests.storage"));
                (claim.name().to_owned(), claim.text("spec.storageClassName").to_owned(), size)
            };
            templates.items("").iter().map(choices).collect()
        };
        let names = |templates: &Value| chosen(templates).into_iter().map(|(name, ..)| name).collect::<Vec<_>>();
        // With other names, the pods that come back would mount volumes that are not there.
        names(self.before) == names(self.after) && chosen(self.before) != chosen(self.after)
    }

    fn drops_protection(&self) -> bool {
        let field = self.path.last_key().to_lowercase();
        let retains = |value: &Value| RETAINING.contains(&value.text("").to_lowercase().as_str());
        let is_policy = field.ends_with("policy") || field.starts_with("when");
        let is_switch =
            ["deletionprotection", "terminationprotection", "preventdestroy"].iter().any(|name| field.contains(name));
        (is_policy && retains(self.before) && !retains(self.after)) || (is_switch && self.before == true)
    }

    fn shrinks_storage(&self, keys: &[&str]) -> bool {
        let has_data = self.live.kind() == "PersistentVolume" || !is_built_in(group_of(self.live.text("apiVersion")));
        let names = keys.join(".").to_lowercase();
        let is_storage =
            ["storage", "disk", "volume"].iter().any(|word| names.contains(word)) && !names.contains("ephemeral");
        let is_size = ["size", "storage", "sizegb"].iter().any(|ending| names.ends_with(ending));
        let sizes = amount(self.before).zip(amount(self.after));
        has_data && is_storage && is_size && sizes.is_some_and(|(before, after)| after < before)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml;

    fn left(live: &Value, change: &str, deployed: &[Value]) -> Vec<String> {
        let mut result = live.clone();
        json_patch::merge(&mut result, &yaml::parse(change).unwrap());
        safeguards(live, &result, deployed).iter().map(|safeguard| safeguard.path.last_key().into()).collect()
    }

    #[test]
    fn on_a_resource_that_holds_data_no_switch_is_taken_to_be_safe() {
        let mut live = yaml::parse(
            "{apiVersion: db.example.com/v1, kind: Database, metadata: {finalizers: [example.com/destroy]}, \
             spec: {ephemeral: false, backupDays: 30, replicas: 3, image: 'db:2', disks: [{size: 1, scrub: false}]}}",
        )
        .unwrap();
        let cases: [(&str, &[&str]); 6] = [
            ("{spec: {ephemeral: true}}", &["ephemeral"]),
            ("{spec: {ephemeral: null, forceEmpty: true}}", &["ephemeral", "forceEmpty"]),
            ("{spec: {backupDays: 0}}", &["backupDays"]),
            ("{spec: {disks: [{size: 1, scrub: true}]}}", &["disks"]),
            ("{spec: {disks: [{size: 2, scrub: false}]}}", &[]),
            ("{spec: {replicas: 1, image: 'db:1'}}", &[]),
        ];
        for (change, expected) in cases {
            assert_eq!(left(&live, change, &[]), expected, "{change}");
        }
        live.take_out(&["metadata"]);
        assert_eq!(left(&live, "{spec: {ephemeral: true}}", &[]), [""; 0]);
    }

    #[test]
    fn what_protects_data_stays_and_other_fields_change() {
        let live = yaml::parse(
            "{apiVersion: db.example.com/v1, kind: Database, metadata: {annotations: {helm.sh/resource-policy: keep}}, \
             spec: {deletionPolicy: Retain, backupPolicy: Daily, deletionProtection: true, replicas: 3, \
             storage: {size: 10Gi}, cache: {size: 10Gi}}}",
        )
        .unwrap();
        let cases: [(&str, &[&str]); 8] = [
            ("{metadata: {annotations: null}}", &[RESOURCE_POLICY]),
            ("{spec: {deletionPolicy: Delete}}", &["deletionPolicy"]),
            ("{spec: {deletionPolicy: null}}", &["deletionPolicy"]),
            ("{spec: {deletionPolicy: Orphan}}", &[]),
            ("{spec: {deletionProtection: false}}", &["deletionProtection"]),
            ("{spec: {storage: {size: 5Gi}}}", &["size"]),
            ("{spec: {storage: {size: 1Ti}}}", &[]),
            ("{spec: {backupPolicy: Never, replicas: 1, cache: {size: 1Gi}}}", &[]),
        ];
        for (change, expected) in cases {
            assert_eq!(left(&live, change, &[]), expected, "{change}");
        }
    }

    #[test]
    fn an_entry_of_a_secret_changes_only_if_helm_put_it_there() {
        let entry = |manager: &str, fields: Value| json!({"manager": manager, "fieldsV1": fields});
        let key = || json!({"f:data": {"f:key": {}}});
        let all = || json!({"f:data": {"f:key": {}}, "f:type": {}});
        for (case, managers, deployed, stays) in [
            ("Helm wrote it", json!([entry("helm", all())]), "now", false),
            ("Helm wrote it as stringData", json!([]), "now", false),
            ("the Secret was copied", json!([entry("velero", all())]), "now", false),
            ("it was rotated", json!([entry("rotator", key())]), "earlier", true),
            ("it was rotated, and the chart looked it up", json!([entry("rotator", key())]), "now", true),
            ("nothing says who changed it", json!([]), "earlier", true),
        ] {
            let metadata = json!({"managedFields": managers});
            let live = json!({"kind": "Secret", "metadata": metadata, "type": "Opaque", "data": {"key": "now"}});
            let found = left(&live, "{data: {key: older}}", &[json!({"data": {"key": deployed}})]);
            assert_eq!(!found.is_empty(), stays, "{case}");
        }
    }
}
