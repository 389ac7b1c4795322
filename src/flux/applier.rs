//! The GitOps tool that applies a HelmRelease, and what it does and does not own in it.

use serde_json::Value;

use crate::json::{FieldPath, Json, is_empty, leaves};

#[derive(Clone, Debug, Default)]
pub struct Applier {
    /// Its field manager. Empty when nothing applies the object server-side.
    pub manager: String,
    /// The parent Kustomization's namespace and name.
    pub kustomization: Option<(String, String)>,
    /// Git sets `spec.suspend`, so it will undo a suspend or a resume.
    pub declares_suspend: bool,
    /// It has been told to leave this object alone.
    pub is_paused: bool,
    /// It owns `spec.values` only as a whole, so which keys it still sends cannot be known.
    pub owns_values_whole: bool,
    pub unowned: Vec<Unowned>,
    pub has_managed_fields: bool,
}

/// A key of `spec.values` that removing from Git would not remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unowned {
    pub path: FieldPath,
    /// Who set it by hand, if anyone owns it.
    pub manager: Option<String>,
}

impl Applier {
    pub fn of(object: &Value) -> Self {
        let entries =
            object.items("metadata.managedFields").iter().filter(|entry| entry.text("subresource").is_empty());
        let (applied, by_hand): (Vec<&Value>, Vec<&Value>) =
            entries.partition(|entry| entry.text("operation") == "Apply");
        let spec_size = |entry: &Value| entry.entries("fieldsV1.f:spec").count();
        let main =
            applied.iter().max_by_key(|entry| (entry.text("manager") == "kustomize-controller", spec_size(entry)));
        let label = |name: &str| object.label(&format!("kustomize.toolkit.fluxcd.io/{name}")).map(str::to_owned);
        let mut applier = Self {
            kustomization: label("namespace").zip(label("name")),
            is_paused: object.is_marked("kustomize.toolkit.fluxcd.io/reconcile", "disabled")
                || object.is_marked("kustomize.toolkit.fluxcd.io/ssa", "ignore"),
            has_managed_fields: object.at("metadata.managedFields").is_array(),
            ..Self::default()
        };
        let Some(main) = main.filter(|entry| spec_size(entry) > 0) else { return applier };
        let (values, owned) = (object.at("spec.values"), main.at("fieldsV1.f:spec.f:values"));
        applier.manager = main.text("manager").into();
        applier.declares_suspend = main.at("fieldsV1.f:spec.f:suspend").is_object();
        applier.owns_values_whole = owned.is_object() && is_empty(owned) && !is_empty(values);
        if !applier.owns_values_whole {
            for path in leaves(values).into_iter().filter(|path| !applied.iter().any(|entry| owns(entry, path))) {
                let manager = by_hand.iter().find(|entry| owns(entry, &path)).map(|entry| entry.text("manager").into());
                applier.unowned.push(Unowned { path, manager });
            }
        }
        applier
    }

    /// How a sentence refers to it.
    pub fn name(&self) -> String {
        self.kustomization
            .as_ref()
            .map_or_else(|| self.manager.clone(), |(namespace, name)| format!("Kustomization {namespace}/{name}"))
    }

    pub fn is_active(&self) -> bool {
        !self.is_paused && (self.kustomization.is_some() || !self.manager.is_empty())
    }
}

fn owns(entry: &Value, path: &FieldPath) -> bool {
    path.keys().try_fold(entry.at("fieldsV1.f:spec.f:values"), |fields, key| fields.get(format!("f:{key}"))).is_some()
}
