//! Puts what a suspended Kustomization would do with Git through the gate.

use std::sync::Arc;

use serde_json::Value;

use super::expectation::GoAhead;
use super::precautions::Precautions;
use super::release::{Aftermath, can_have_data, go_aheads_by, is_input_of};
use crate::action::gate::{Candidate, Deployer, Gate, Role, can_lose_data};
use crate::action::neighbours::Neighbours;
use crate::action::protection::Protection;
use crate::cluster::Error;
use crate::flux::{ApplierKey, HelmRelease};
use crate::helm::merge;
use crate::json::Json;
use crate::k8s::ObjectId;
use crate::render::{GitBuild, WhatIf};
use crate::store::ClusterObject;

pub struct KustomizationSync<'a> {
    pub key: &'a ApplierKey,
    pub live: &'a Value,
    /// What it would apply, or why that is not known.
    pub build: &'a Result<GitBuild, String>,
    /// The HelmReleases that it will update.
    pub releases: Vec<Arc<HelmRelease>>,
}

impl KustomizationSync<'_> {
    pub async fn precautions(&self, aftermath: Aftermath<'_>) -> anyhow::Result<Precautions> {
        let what = format!("the sync of {}", self.key);
        let mut precautions = Precautions::default();
        if self.live.at("spec.kubeConfig").is_object() {
            precautions.warnings.push(format!("hrtop cannot check what {what} would delete in another cluster"));
            return Ok(precautions);
        }
        let neighbours = Neighbours::default();
        let gate = aftermath.gate(&neighbours, &[]);
        let prunes = self.live.flag("spec.prune");
        let pruned = |found: Vec<ClusterObject>| {
            found.into_iter().map(|found| Candidate { found, role: Role::Pruned }).collect()
        };
        let build = match self.build {
            Ok(build) => build,
            Err(why) => {
                let candidates = pruned(aftermath.read_inventory(self.live, |id| prunes && can_have_data(id)).await?);
                precautions.protect_all(&gate, &what, why, &Protection::NoPruning, candidates).await?;
                let go_aheads = self.releases.iter().map(|hr| GoAhead::unforeseeable(hr, why)).collect();
                precautions.append(aftermath.of_all(go_aheads).await?);
                return Ok(precautions);
            }
        };
        // An object whose variables are not known is in Git, but nothing more can be said of it.
        let in_git = |id: &ObjectId| build.find(&id.kind, &id.namespace, &id.name);
        let is_dropped = |id: &ObjectId| prunes && matches!(in_git(id), Ok(None));
        let mut candidates: Vec<Candidate> = pruned(aftermath.read_inventory(self.live, is_dropped).await?);
        // The controller leaves an object that another Kustomization has labelled since.
        candidates.retain(|candidate| ApplierKey::of(&candidate.found.live).as_ref() == Some(self.key));
        let mut written = Vec::new();
        for id in ObjectId::inventory_of(self.live) {
            let Ok(Some(object)) = in_git(&id) else { continue };
            match aftermath.context.client().newest_resource(&id.group, &id.kind).await {
                Err(Error::NotServed(_)) => {}
                resource => written.push((resource?.at(&id.namespace, &id.name), merge::prepared(&object))),
            }
        }
        let gone: Vec<String> = candidates.iter().map(|candidate| candidate.found.live.uid().to_owned()).collect();
        precautions.foresee(&Gate { written: &written, ..gate }, &what, &Protection::NoPruning, candidates).await?;

        let client = aftermath.context.client();
        let is_risky = |object: &Value| can_lose_data(object) && Deployer::of(object) != Some(Deployer::HelmRelease);
        for (address, object) in written.iter().filter(|(_, object)| is_risky(object)) {
            let Some(live) = client.get(address).await? else { continue };
            precautions.check_change(client, &what, address, &live, &merge::three_way(&[], object, &live)).await?;
        }

        let staying = self.releases.iter().filter(|hr| !gone.contains(&hr.uid));
        let mut go_aheads: Vec<GoAhead> =
            staying.map(|hr| GoAhead::new(hr.clone(), WhatIf { from_git: true, ..WhatIf::default() })).collect();
        // It may also hold the values or the source of a release that something else applies.
        let is_applied_elsewhere = |hr: &HelmRelease| hr.applier.key.as_ref() != Some(self.key);
        written.retain(|(address, _)| {
            aftermath
                .store
                .helm_releases
                .values()
                .any(|hr| is_applied_elsewhere(hr) && is_input_of(hr, &ObjectId::at(address)))
        });
        go_aheads.extend(go_aheads_by(aftermath.store, &written).into_iter().filter(|it| is_applied_elsewhere(&it.hr)));
        precautions.append(aftermath.of_all(go_aheads).await?);
        Ok(precautions)
    }
}
