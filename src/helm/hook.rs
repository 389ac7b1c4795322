//! A record's hooks, from the fields that Helm parsed out of their annotations when it rendered them.

use serde::Deserialize;
use serde_json::Value;
use strum::{AsRefStr, Display, EnumString};

use super::manifest::Manifest;
use crate::json::Json;
use crate::k8s::lenient;
use crate::yaml::Reader;

/// When a hook runs. `as_ref` gives the name that Helm stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, AsRefStr, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum HookEvent {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    Test,
    /// Only Helm 2 has this one.
    CrdInstall,
}

/// How a hook's last run ended. `as_ref` gives the name that Helm stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, Display, EnumString)]
pub enum HookPhase {
    Running,
    Succeeded,
    Failed,
    Unknown,
}

/// When Helm deletes a hook's objects. `as_ref` gives the name that Helm stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, Display, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum DeletePolicy {
    BeforeHookCreation,
    HookSucceeded,
    HookFailed,
}

pub struct Hook {
    /// Its place in the record's `hooks`.
    pub index: usize,
    pub name: String,
    pub kind: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
    /// How its last run ended, as Helm wrote it. Decisions use `last_phase`.
    pub phase: String,
    pub manifest: Manifest,
}

/// A hook as the record holds it. Its manifest is left out, so that it is not copied.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StoredHook {
    name: String,
    kind: String,
    events: Vec<String>,
    weight: i64,
    delete_policies: Vec<String>,
    last_run: LastRun,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LastRun {
    phase: String,
}

impl Hook {
    /// The hooks of a record, in the order that Helm runs them.
    pub(super) fn all(body: &Value, namespace: &str) -> Vec<Hook> {
        let mut reader = Reader::default();
        let mut hooks = Vec::new();
        for (index, hook) in body.items("hooks").iter().enumerate() {
            let manifest = Manifest::read(&mut reader, hook.text("manifest"), namespace);
            let StoredHook { name, kind, events, weight, mut delete_policies, last_run } = lenient(hook);
            if delete_policies.is_empty() {
                delete_policies.push(DeletePolicy::BeforeHookCreation.to_string());
            }
            hooks.push(Hook { index, name, kind, events, weight, delete_policies, phase: last_run.phase, manifest });
        }
        hooks.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));
        hooks
    }

    pub fn runs_on(&self, event: impl AsRef<str>) -> bool {
        self.events.iter().any(|own| own == event.as_ref())
    }

    /// Returns `None` for a hook that has never run.
    pub fn last_phase(&self) -> Option<HookPhase> {
        self.phase.parse().ok()
    }
}
