//! The changes to an object that make the cluster delete data.

use std::ops::Range;

use serde_json::Value;

use super::data::Deployer;
use super::schema::loss_by_schema;
use crate::action::existence::has_lost_its_owners;
use crate::cluster::{self, Client, Resource};
use crate::json::Json;
use crate::store::ClusterObject;
use crate::text::some_of;

/// For each kind of deployer, the fields of its spec that decide what it has deployed.
const HELM_RELEASE_IDENTITY: [&str; 5] =
    ["releaseName", "targetNamespace", "storageNamespace", "chart.spec.chart", "chartRef"];
const INVENTORY_INPUTS: [&str; 12] = [
    "path",
    "sourceRef",
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "components",
    "inputs",
    "inputsFrom",
    "resources",
    "resourcesTemplate",
    "steps",
    "sync",
];
const ARGO_INPUTS: [&str; 4] = ["source.repoURL", "source.path", "source.chart", "destination"];

pub enum Hazard {
    /// A StatefulSet loses pods, and its controller deletes their claims.
    ScaledDown(Vec<ClusterObject>),
    /// The text says what a controller or the garbage collector would do.
    Other(String),
}

impl Hazard {
    pub fn describe(&self) -> String {
        match self {
            Self::ScaledDown(claims) if claims.is_empty() => {
                "with fewer pods it would delete their volume claims (whenScaled: Delete)".into()
            }
            Self::ScaledDown(claims) => format!(
                "with fewer pods it would delete {} (whenScaled: Delete)",
                some_of(claims.iter().map(|claim| &claim.address), 3)
            ),
            Self::Other(reason) => reason.clone(),
        }
    }
}

/// Whether any change to an object of this kind can lose data.
pub fn can_lose_data(object: &Value) -> bool {
    matches!(object.kind(), "StatefulSet" | "CustomResourceDefinition") || Deployer::of(object).is_some()
}

/// What is lost if `live` becomes `result`.
pub async fn hazard_of_change(client: &Client, live: &Value, result: &Value) -> cluster::Result<Option<Hazard>> {
    if let Some(reason) = redeploys(live, result) {
        return Ok(Some(Hazard::Other(reason)));
    }
    // An old manifest can hold the UID of an owner that has been replaced since.
    let changes_owners = live.at("metadata.ownerReferences") != result.at("metadata.ownerReferences");
    if changes_owners && has_lost_its_owners(client, result).await? {
        let reason =
            "its owner references would name only objects that are gone, so the garbage collector would delete it";
        return Ok(Some(Hazard::Other(reason.into())));
    }
    let Some(names) = dropped_claims(live, result) else { return Ok(None) };
    let mut claims = Vec::new();
    for name in names {
        let address = Resource::CLAIM.at(live.namespace(), &name);
        match client.get(&address).await {
            Ok(Some(live)) => claims.push(ClusterObject { address, live }),
            Ok(None) => {}
            Err(error) if error.is_forbidden() => return Ok(Some(Hazard::ScaledDown(Vec::new()))),
            Err(error) => return Err(error),
        }
    }
    Ok(if claims.is_empty() { None } else { Some(Hazard::ScaledDown(claims)) })
}

/// The same as `hazard_of_change`, for a change that somebody else makes, and that can only be allowed or refused.
pub async fn loss_by_change(client: &Client, live: &Value, result: &Value) -> cluster::Result<Option<String>> {
    match hazard_of_change(client, live, result).await? {
        Some(hazard) => Ok(Some(hazard.describe())),
        None => loss_by_schema(client, live, result).await,
    }
}

/// The names of the claims that a StatefulSet's controller would delete. `None` if it would delete none.
fn dropped_claims(live: &Value, result: &Value) -> Option<Vec<String>> {
    let when_scaled = result.text("spec.persistentVolumeClaimRetentionPolicy.whenScaled");
    if result.kind() != "StatefulSet" || when_scaled != "Delete" {
        return None;
    }
    let staying = ordinals(result);
    let mut names = Vec::new();
    for ordinal in ordinals(live).filter(|ordinal| !staying.contains(ordinal)) {
        for template in live.items("spec.volumeClaimTemplates") {
            names.push(format!("{}-{}-{ordinal}", template.name(), live.name()));
        }
    }
    if names.is_empty() { None } else { Some(names) }
}

fn ordinals(set: &Value) -> Range<i64> {
    let start = set.int("spec.ordinals.start").unwrap_or(0);
    start..start.saturating_add(set.int("spec.replicas").unwrap_or(1))
}

/// Why a controller would remove what this object has deployed.
fn redeploys(live: &Value, result: &Value) -> Option<String> {
    let deployer = Deployer::of(live)?;
    let fields: &[&str] = match deployer {
        Deployer::HelmRelease => &HELM_RELEASE_IDENTITY,
        Deployer::Inventory if live.kind() == "Kustomization" && !result.flag("spec.prune") => return None,
        Deployer::Inventory => &INVENTORY_INPUTS,
        Deployer::ArgoApplication if !result.flag("spec.syncPolicy.automated.prune") => return None,
        Deployer::ArgoApplication => &ARGO_INPUTS,
    };
    let consequence = match deployer {
        Deployer::HelmRelease => "Flux would uninstall its release, data included",
        Deployer::Inventory | Deployer::ArgoApplication => {
            "its controller may delete what it has applied, data included"
        }
    };
    let field = fields.iter().find(|field| live.at("spec").at(field) != result.at("spec").at(field))?;
    Some(format!("spec.{field} would change, and {consequence}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changed(object: &Value, spec: Value) -> Value {
        let mut result = object.clone();
        json_patch::merge(&mut result, &json!({"spec": spec}));
        result
    }

    #[test]
    fn claims_go_with_the_ordinals_that_a_set_loses() {
        let spec = json!({
            "replicas": 3,
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
        });
        let live = json!({"kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec});
        let dropped = |spec: Value| dropped_claims(&live, &changed(&live, spec)).unwrap_or_default();
        assert_eq!(dropped(json!({"replicas": 1})), ["data-db-1", "data-db-2"]);
        assert_eq!(dropped(json!({"ordinals": {"start": 1}})), ["data-db-0"]);
        assert!(dropped(json!({"replicas": 5})).is_empty());
        assert!(
            dropped(json!({"replicas": 1, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}))
                .is_empty()
        );
    }

    #[test]
    fn a_deployer_is_a_hazard_only_when_it_comes_to_mean_something_else() {
        let release = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "spec": {}});
        let site = json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "spec": {}});
        for (live, spec, expected) in [
            (&release, json!({"releaseName": "other"}), true),
            (&release, json!({"values": {"a": 1}}), false),
            (&site, json!({"path": "other", "prune": true}), true),
            (&site, json!({"path": "other", "prune": false}), false),
            (&site, json!({"interval": "1m", "prune": true}), false),
        ] {
            assert_eq!(redeploys(live, &changed(live, spec.clone())).is_some(), expected, "{spec}");
        }
    }
}
