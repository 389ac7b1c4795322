//! What the Kustomization of a HelmRelease would apply next.

use anyhow::{Context as _, bail};
use serde_json::Value;

use crate::flux::HelmRelease;
use crate::json::{Json, leaves};
use crate::render::git::GitBuild;
use crate::render::renderer::Readers;
use crate::text::some_of;

pub async fn build_applier(reader: Readers<'_>, hr: &HelmRelease) -> anyhow::Result<GitBuild> {
    let Some(key) = hr.applier.kustomization() else {
        bail!("no Kustomization applies {}, so hrtop cannot build it from Git", hr.key);
    };
    let found = reader.release.applier(key).await.with_context(|| format!("cannot read {key}"))?;
    reader.build(&found.required(key)?.live).await
}

pub fn is_encrypted(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with("ENC["))
}

/// Puts the cluster's value where Git has one that SOPS has encrypted, and says so.
pub fn fill_encrypted(in_git: &mut Value, live: &Value) -> Option<String> {
    in_git.take_out(&["sops"]);
    let has_encrypted = |value: &Value| {
        let mut found = false;
        crate::json::walk(value, &mut |node| found |= is_encrypted(node));
        found
    };
    let mut paths = leaves(in_git);
    paths.retain(|path| path.find(in_git).is_some_and(has_encrypted));
    for path in &paths {
        let keys: Vec<&str> = path.keys().collect();
        in_git.put(&keys, path.find(live).cloned().unwrap_or_else(|| "(encrypted)".into()));
    }
    paths.first()?;
    Some(format!("SOPS has encrypted {}, which cannot be compared", some_of(&paths, 4)))
}
