//! What one HelmRelease and its inputs become when their Kustomization applies a build.

use anyhow::{Context as _, bail};
use serde_json::Value;

use crate::flux::{HelmRelease, SourceKey};
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::error::RenderError;
use crate::render::git::{Ciphertexts, GitBuild};
use crate::render::renderer::Readers;
use crate::render::upcoming::Upcoming;

pub async fn applier_of(reader: Readers<'_>, hr: &HelmRelease) -> anyhow::Result<Value> {
    let Some(key) = hr.applier.kustomization() else {
        bail!("no Kustomization applies {}, so hrtop cannot build it from Git", hr.key);
    };
    let found = reader.release.applier(key).await.with_context(|| format!("cannot read {key}"))?;
    Ok(found.required(key)?.live)
}

/// What is known of the encrypted values in a build of Flux's own artifact.
pub fn ciphertexts_of(build: &GitBuild) -> Ciphertexts<'static> {
    if build.is_applied() { Ciphertexts::AllApplied } else { Ciphertexts::Unknown }
}

/// `ciphertexts` is about the HelmRelease itself.
pub async fn add_from_build(
    upcoming: &mut Upcoming,
    reader: Readers<'_>,
    live: &HelmRelease,
    build: &GitBuild,
    ciphertexts: Ciphertexts<'_>,
) -> Result<(), RenderError> {
    let built = build.object("HelmRelease", &live.key.namespace, &live.key.name);
    let built = built.context("Git no longer has this HelmRelease; a Kustomization that prunes will uninstall it")?;
    let fate = build.fate(built, Some(&live.object()), ciphertexts);
    let next = HelmRelease::new(&live.address.resource, fate.object().unwrap_or(&built.body));
    upcoming.fates.insert(ObjectId::at(&live.address), fate);

    for address in next.values_from.iter().filter_map(|reference| reference.address()) {
        if let Some(built) = build.object(&address.resource.kind, &address.namespace, &address.name) {
            // Without the live object, the fate is what Git has, and any encrypted part of it is in doubt.
            let live = reader.release.reference(address).await.ok().flatten();
            upcoming.fates.insert(ObjectId::at(address), build.fate(built, live.as_ref(), ciphertexts_of(build)));
        }
    }
    let mut sources = next.sources;
    while let Some(key) = sources.pop() {
        let Some(built) = build.object(&key.kind, &key.namespace, &key.name) else { continue };
        let live = reader.source(&key).await.ok().flatten();
        let upstream = SourceKey::referenced(built.body.at("spec.sourceRef"), &key.namespace);
        let fate = build.fate(built, live.as_ref(), ciphertexts_of(build));
        if upcoming.fates.insert(key.id(), fate).is_none() {
            sources.extend(upstream);
        }
    }
    Ok(())
}
