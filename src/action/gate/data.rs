//! The objects whose own fields show that deleting them loses data.

use serde_json::Value;

use crate::action::protection::Protection;
use crate::cluster::group_of;
use crate::flux::Kustomization;
use crate::json::{FieldPath, Json};
use crate::k8s::managed_fields::{self, owner_of};
use crate::k8s::{defines, has_keep_policy, is_built_in};

/// The garbage collector's own finalizers, which stand for no operator.
const COLLECTOR_FINALIZERS: [&str; 2] = ["orphan", "foregroundDeletion"];

/// Whether a chart or a person has asked Helm to keep it.
pub fn is_kept_by_policy(live: &Value) -> bool {
    has_keep_policy(live) && !Protection::KeepPolicy(None).is_ours(live)
}

/// An object whose controller removes what it has deployed, when the object goes or stops asking for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployer {
    HelmRelease,
    /// A Kustomization, a ResourceSet or a FluxInstance. Its status lists what it has applied.
    Inventory,
    ArgoApplication,
}

impl Deployer {
    pub fn of(object: &Value) -> Option<Self> {
        match (group_of(object.text("apiVersion")), object.kind()) {
            ("helm.toolkit.fluxcd.io" | "helm.fluxcd.io", "HelmRelease") => Some(Self::HelmRelease),
            (Kustomization::GROUP, "Kustomization") => Some(Self::Inventory),
            ("fluxcd.controlplane.io", "ResourceSet" | "FluxInstance") => Some(Self::Inventory),
            ("argoproj.io", "Application") => Some(Self::ArgoApplication),
            _ => None,
        }
    }

    pub fn prunes_on_deletion(self, object: &Value) -> bool {
        match self {
            Self::Inventory if object.kind() == "Kustomization" => Kustomization::deletes_its_objects(object),
            Self::HelmRelease | Self::Inventory => true,
            Self::ArgoApplication => {
                object.texts("metadata.finalizers").iter().any(|name| name.starts_with("resources-finalizer.argocd"))
            }
        }
    }
}

/// Why deleting this object loses data, if it does.
pub fn data_in(live: &Value) -> Option<&'static str> {
    match Deployer::of(live) {
        Some(deployer) if !deployer.prunes_on_deletion(live) => return None,
        Some(Deployer::HelmRelease) => return Some("deleting it makes Flux uninstall its release, data included"),
        Some(Deployer::Inventory | Deployer::ArgoApplication) => {
            return Some("deleting it makes its controller delete everything that it applied, data included");
        }
        None => {}
    }
    match live.kind() {
        "PersistentVolumeClaim" | "PersistentVolume" | "VolumeSnapshot" | "VolumeSnapshotContent" => {
            Some("it holds data")
        }
        "CustomResourceDefinition" => Some("deleting it deletes the data in all its custom resources"),
        "Namespace" => Some("deleting it deletes all the data in it"),
        "StatefulSet" if live.text("spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete" => {
            Some("deleting it deletes its volume claims and their data")
        }
        "Secret" if has_added_entry(live) => Some("it holds an entry that Helm did not write"),
        _ if has_operator_finalizer(live) => Some("its finalizer may make an operator destroy data"),
        _ => None,
    }
}

pub fn has_operator_finalizer(live: &Value) -> bool {
    let finalizers = live.texts("metadata.finalizers");
    !is_built_in(group_of(live.text("apiVersion")))
        && finalizers.iter().any(|name| !COLLECTOR_FINALIZERS.contains(&name.as_str()))
}

/// Whether Helm made this Secret, and somebody else has filled or rotated a part of it.
fn has_added_entry(secret: &Value) -> bool {
    managed_fields::helm_manager(secret).is_some()
        && secret.entries("data").any(|(key, _)| is_written_by_other(secret, key))
}

/// Whether the field managers show that this entry was written after the object was made, and not by Helm.
pub fn is_written_by_other(live: &Value, key: &str) -> bool {
    // Whoever copies or restores a Secret owns all of it, and its type too.
    let creator = owner_of(live, &FieldPath::of_keys(["type"])).map(|owner| owner.manager);
    let writer = owner_of(live, &FieldPath::of_keys(["data", key]));
    writer.is_some_and(|writer| !writer.is_helm() && Some(writer.manager) != creator)
}

/// Whether deleting `container`, a Namespace or a CRD, deletes such an object.
pub fn contains(container: &Value, namespace: &str, group: &str, kind: &str) -> bool {
    match container.kind() {
        "Namespace" => container.name() == namespace,
        _ => defines(container, group, kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_custom_resource_holds_data_if_an_operator_has_a_finalizer_on_it() {
        for (api_version, finalizer, expected) in [
            ("db.example.com/v1", "example.com/destroy", true),
            ("db.example.com/v1", "foregroundDeletion", false),
            ("v1", "service.kubernetes.io/load-balancer-cleanup", false),
        ] {
            let object = json!({"apiVersion": api_version, "kind": "Service", "metadata": {"finalizers": [finalizer]}});
            assert_eq!(data_in(&object).is_some(), expected, "{object}");
        }
    }

    #[test]
    fn a_deployer_holds_data_only_if_deleting_it_prunes() {
        let kustomize = "kustomize.toolkit.fluxcd.io/v1";
        for (api_version, kind, spec, expected) in [
            ("helm.toolkit.fluxcd.io/v2", "HelmRelease", json!({}), true),
            ("helm.fluxcd.io/v1", "HelmRelease", json!({}), true),
            (kustomize, "Kustomization", json!({"prune": true}), true),
            (kustomize, "Kustomization", json!({"prune": false}), false),
            (kustomize, "Kustomization", json!({"prune": true, "deletionPolicy": "Orphan"}), false),
            (kustomize, "Kustomization", json!({"prune": false, "deletionPolicy": "Delete"}), true),
            ("fluxcd.controlplane.io/v1", "ResourceSet", json!({}), true),
            ("fluxcd.controlplane.io/v1", "FluxInstance", json!({}), true),
            ("argoproj.io/v1alpha1", "Application", json!({}), false),
            ("example.com/v1", "HelmRelease", json!({}), false),
        ] {
            let object = json!({"apiVersion": api_version, "kind": kind, "spec": spec});
            assert_eq!(data_in(&object).is_some(), expected, "{object}");
        }
    }
}
