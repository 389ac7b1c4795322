//! The GitOps tool that applies a HelmRelease, and which of its fields that tool sets.

use jiff::Timestamp;
use serde_json::Value;

use crate::json::{FieldPath, Json, is_empty, leaves};

/// Set to `disabled` on an object, it makes kustomize-controller neither apply nor prune that object.
pub const KUSTOMIZE_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const KUSTOMIZE_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, Default)]
pub struct Applier {
    /// Its field manager. Empty when that is not known.
    pub manager: String,
    /// When it last changed the object.
    pub applied_at: Option<Timestamp>,
    /// The namespace and name of the Kustomization that the labels name.
    pub kustomization: Option<(String, String)>,
    /// What it sets `spec.suspend` to, if it is seen to set it.
    pub declared_suspend: Option<bool>,
    pub opt_out: Option<OptOut>,
    /// On each sync it removes the fields that were written with kubectl.
    pub reverts_kubectl: bool,
    /// It owns `spec.values` only as a whole, so which keys it still sends cannot be known.
    pub owns_values_whole: bool,
    pub unowned: Vec<Unowned>,
    pub has_managed_fields: bool,
}

/// A mark on the object that stops kustomize-controller from updating it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptOut {
    ReconcileDisabled,
    Ignore,
    IfNotPresent,
}

impl OptOut {
    fn of(object: &Value) -> Option<Self> {
        // The one that hrtop sets comes last, so that lifting it is not mistaken for enough.
        if object.is_marked(KUSTOMIZE_SSA, "Ignore") {
            Some(Self::Ignore)
        } else if object.is_marked(KUSTOMIZE_SSA, "IfNotPresent") {
            Some(Self::IfNotPresent)
        } else if object.is_marked(KUSTOMIZE_RECONCILE, "disabled") {
            Some(Self::ReconcileDisabled)
        } else {
            None
        }
    }

    pub fn mark(self) -> String {
        match self {
            Self::ReconcileDisabled => format!("{KUSTOMIZE_RECONCILE}: disabled"),
            Self::Ignore => format!("{KUSTOMIZE_SSA}: Ignore"),
            Self::IfNotPresent => format!("{KUSTOMIZE_SSA}: IfNotPresent"),
        }
    }
}

/// A key of `spec.values` that the applier does not own, so removing it from Git would not remove it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unowned {
    pub path: FieldPath,
    /// Who set it by hand, if anyone owns it.
    pub manager: Option<String>,
    /// No earlier than when that was.
    pub set_at: Option<Timestamp>,
}

impl Applier {
    pub fn of(object: &Value) -> Self {
        let label = |name: &str| object.label(&format!("kustomize.toolkit.fluxcd.io/{name}")).map(str::to_owned);
        let kustomization = label("namespace").zip(label("name"));
        let mut applier = Self {
            reverts_kubectl: kustomization.is_some() && !object.is_marked(KUSTOMIZE_SSA, "Merge"),
            kustomization,
            opt_out: OptOut::of(object),
            has_managed_fields: object.at("metadata.managedFields").is_array(),
            declared_suspend: last_applied_suspend(object),
            ..Self::default()
        };
        let entries: Vec<&Value> = object
            .items("metadata.managedFields")
            .iter()
            .filter(|entry| entry.text("subresource").is_empty())
            .collect();
        // Whoever applies the whole HelmRelease sets its chart. Someone who applied one field by hand does not.
        let main = entries.iter().filter(|entry| sets_chart(entry)).max_by_key(|entry| {
            (entry.text("manager") == "kustomize-controller", is_apply(entry), entry.entries("fieldsV1.f:spec").count())
        });
        let Some(main) = main else { return applier };
        applier.manager = main.text("manager").into();
        applier.applied_at = main.time("time");
        // A person's `flux create` and `flux suspend` write under one name, and nothing will repeat either.
        let is_person = !is_apply(main) && applier.manager == "flux";
        if main.at("fieldsV1.f:spec.f:suspend").is_object() && !is_person {
            applier.declared_suspend = Some(object.flag("spec.suspend"));
        }
        // Only a server-side apply keeps a true record of the keys that it sends.
        if is_apply(main) {
            let values = object.at("spec.values");
            let owned = main.at("fieldsV1.f:spec.f:values");
            applier.owns_values_whole = owned.is_object() && is_empty(owned) && !is_empty(values);
            if !applier.owns_values_whole {
                applier.unowned = unowned_keys(values, &entries);
            }
        }
        applier
    }

    /// Whether the cluster shows that Git does not set this key. A key that was changed by hand looks the same as
    /// one that was added by hand, until the applier has run again and has taken it back or left it.
    pub fn has_passed_over(&self, key: &Unowned) -> bool {
        key.manager.is_none() || self.applied_at > key.set_at
    }

    /// How a sentence refers to it.
    pub fn name(&self) -> String {
        match &self.kustomization {
            Some((namespace, name)) => format!("Kustomization {namespace}/{name}"),
            None if self.manager.is_empty() => "whatever applies it from Git".into(),
            None => self.manager.clone(),
        }
    }
}

fn is_apply(entry: &Value) -> bool {
    entry.text("operation") == "Apply"
}

fn sets_chart(entry: &Value) -> bool {
    let spec = entry.at("fieldsV1.f:spec");
    let has = |path: &str| spec.at(path).is_object();
    entry.text("manager") == "kustomize-controller"
        || ["f:chartRef", "f:chart.f:spec.f:sourceRef", "f:chart.f:repository", "f:chart.f:git"].into_iter().any(has)
}

/// A client-side applier keeps a copy of what it sent.
fn last_applied_suspend(object: &Value) -> Option<bool> {
    let sent: Value = serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()?;
    sent.at("spec.suspend").as_bool()
}

fn unowned_keys(values: &Value, entries: &[&Value]) -> Vec<Unowned> {
    let mut unowned = Vec::new();
    for path in leaves(values) {
        let owners: Vec<&&Value> = entries.iter().filter(|entry| owns(entry, &path)).collect();
        if owners.iter().any(|entry| is_apply(entry)) {
            continue;
        }
        let manager = owners.first().map(|entry| entry.text("manager").into());
        let set_at = owners.first().and_then(|entry| entry.time("time"));
        unowned.push(Unowned { path, manager, set_at });
    }
    unowned
}

fn owns(entry: &Value, path: &FieldPath) -> bool {
    path.keys().try_fold(entry.at("fieldsV1.f:spec.f:values"), |fields, key| fields.get(format!("f:{key}"))).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, operation: &str, spec: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
    }

    fn applier(entries: Vec<Value>, annotations: Value) -> Applier {
        let metadata = json!({"managedFields": entries, "annotations": annotations});
        Applier::of(&json!({"metadata": metadata, "spec": {"suspend": false, "values": {"a": 1}}}))
    }

    #[test]
    fn one_field_applied_by_hand_does_not_make_an_applier() {
        let whole = entry("argocd-controller", "Update", json!({"f:chartRef": {}, "f:values": {"f:a": {}}}));
        let found = applier(vec![whole, entry("kubectl", "Apply", json!({"f:maxHistory": {}}))], json!({}));
        assert_eq!((found.manager.as_str(), found.unowned), ("argocd-controller", Vec::new()));
    }

    #[test]
    fn a_client_side_applier_can_declare_a_suspend_too() {
        let with_suspend = json!({"f:chartRef": {}, "f:suspend": {}});
        let declared =
            |manager| applier(vec![entry(manager, "Update", with_suspend.clone())], json!({})).declared_suspend;
        assert_eq!((declared("argocd-controller"), declared("flux")), (Some(false), None));
        let copy = json!({LAST_APPLIED: r#"{"spec": {"suspend": false}}"#});
        assert_eq!(applier(Vec::new(), copy).declared_suspend, Some(false));
    }
}
