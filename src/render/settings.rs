//! How Helm is told to install or upgrade a release: by its HelmRelease, or else by the controller's defaults.

use serde_json::Value;

use crate::flux::{Behaviour, Family, HelmRelease};
use crate::helm::Record;
use crate::json::Json;

/// What is done with the CRDs in a chart's `crds` folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrdPolicy {
    Skip,
    /// Those that exist stay as they are.
    CreateNew,
    Overwrite,
}

/// Which documents the post-renderers get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PostRendering {
    Combined,
    Separate,
    NoHooks,
    /// The controller's default is not known. It is taken to be `Combined`.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub is_upgrade: bool,
    pub is_server_side: bool,
    pub crds: CrdPolicy,
    pub post_rendering: PostRendering,
    pub takes_ownership: bool,
    pub skips_schema: bool,
    pub creates_namespace: bool,
    /// A document that ends without a line break stays so.
    pub keeps_endings: bool,
}

impl Settings {
    /// `newest` is the newest revision for an upgrade, and `None` for an install.
    pub fn of(hr: Option<&HelmRelease>, controller: &Behaviour, newest: Option<&Record>) -> Self {
        let object = hr.map(HelmRelease::object).unwrap_or_default();
        let is_flux = hr.is_some_and(|hr| hr.key.family == Family::Flux);
        let is_current = hr.is_some_and(|hr| hr.controller.creates_crds_on_upgrade);
        let action = object.at(if newest.is_some() { "spec.upgrade" } else { "spec.install" });
        let is_server_side = match action.at("serverSideApply") {
            Value::Bool(chosen) => *chosen,
            chosen if chosen == "enabled" || chosen == "disabled" => chosen == "enabled",
            _ => newest.map_or(is_current && controller.installs_server_side(), Record::is_server_side),
        };
        // The current controller pays no heed to `skipCRDs`.
        let skips_by_default =
            !is_current && (newest.is_some() || action.flag("skipCRDs") || object.flag("spec.skipCRDs"));
        let crds = match action.text("crds") {
            "Skip" => CrdPolicy::Skip,
            "" if skips_by_default => CrdPolicy::Skip,
            "CreateReplace" => CrdPolicy::Overwrite,
            // A server-side create is an apply, which makes no difference between new and existing.
            _ if is_server_side => CrdPolicy::Overwrite,
            _ => CrdPolicy::CreateNew,
        };
        Self {
            is_upgrade: newest.is_some(),
            is_server_side,
            crds,
            post_rendering: if is_current {
                post_rendering(&object, controller, newest)
            } else {
                PostRendering::NoHooks
            },
            takes_ownership: is_current && controller.takes_ownership() && !action.flag("disableTakeOwnership"),
            keeps_endings: controller.keeps_endings(),
            skips_schema: action.flag("disableSchemaValidation"),
            creates_namespace: is_flux
                && action.flag("createNamespace")
                && object.some_text("spec.targetNamespace").is_some(),
        }
    }
}

/// Whether the hooks of a revision went through the post-renderers. `None` if it has no hooks.
pub fn had_hooks_post_rendered(record: &Record) -> Option<bool> {
    let hook = record.hooks().iter().flat_map(|hook| &hook.manifest.objects).next()?;
    Some(hook.body.label("helm.toolkit.fluxcd.io/name").is_some())
}

fn post_rendering(hr: &Value, controller: &Behaviour, newest: Option<&Record>) -> PostRendering {
    match hr.text("spec.postRenderStrategy") {
        "nohooks" => PostRendering::NoHooks,
        "separate" => PostRendering::Separate,
        "combined" => PostRendering::Combined,
        _ => match controller.post_renders_hooks().or_else(|| had_hooks_post_rendered(newest?)) {
            Some(true) => PostRendering::Combined,
            Some(false) => PostRendering::NoHooks,
            None => PostRendering::Unknown,
        },
    }
}
