//! A record's hooks, from the fields that Helm parsed out of their annotations when it rendered them.

use serde_json::Value;

use super::Manifest;
use crate::json::Json;
use crate::yaml::Reader;

pub struct Hook {
    /// Its place in the record's `hooks`.
    pub index: usize,
    pub name: String,
    pub kind: String,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
    /// How its last run ended: `Running`, `Succeeded`, `Failed`, or empty.
    pub phase: String,
    pub manifest: Manifest,
}

impl Hook {
    /// In the order Helm runs them.
    pub(super) fn all(body: &Value, namespace: &str) -> Vec<Hook> {
        let mut reader = Reader::default();
        let read = |(index, hook): (usize, &Value)| Hook {
            index,
            name: hook.text("name").into(),
            kind: hook.kind().into(),
            events: hook.texts("events"),
            weight: hook.int("weight").unwrap_or_default(),
            delete_policies: Some(hook.texts("delete_policies"))
                .filter(|policies| !policies.is_empty())
                .unwrap_or_else(|| vec!["before-hook-creation".into()]),
            phase: hook.text("last_run.phase").into(),
            manifest: Manifest::read(&mut reader, hook.text("manifest"), namespace),
        };
        let mut hooks: Vec<Hook> = body.items("hooks").iter().enumerate().map(read).collect();
        hooks.sort_by(|a, b| (a.weight, &a.name).cmp(&(b.weight, &b.name)));
        hooks
    }

    pub fn runs_on(&self, event: &str) -> bool {
        self.events.iter().any(|own| own == event)
    }
}
