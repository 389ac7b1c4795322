//! Puts what helm-controller is expected to do through the gate.

use anyhow::Context as _;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use serde_json::Value;

use super::expectation::{Expectation, GoAhead};
use super::precautions::Precautions;
use crate::action::apply::sendable;
use crate::action::context::Context;
use crate::action::gate::{Candidate, Decision, Deployer, DryRun, Gate, KeepReason, Role, can_lose_data};
use crate::action::hooks;
use crate::action::neighbours::Neighbours;
use crate::action::protection::Protection;
use crate::action::removal::{candidates, read_all};
use crate::cluster::{Address, Error, Resource, limits};
use crate::flux::{DriftRules, HelmRelease, Owner, SourceKey};
use crate::helm::{HookEvent, Object, Record, merge};
use crate::json::{Json, same};
use crate::k8s::{ObjectId, has_keep_policy, is_built_in};
use crate::render::WhatIf;
use crate::store::{ClusterObject, Release, Store, locate, read_live};

/// Umbrella releases can hold each other in a circle.
const MOST_UMBRELLAS: usize = 4;

#[derive(Clone, Copy)]
pub struct Aftermath<'a> {
    pub(super) context: &'a Context,
    pub(super) store: &'a Store,
    pub(super) delete_data: bool,
    /// How many umbrella releases are above the ones in question.
    depth: usize,
}

impl<'a> Aftermath<'a> {
    pub fn new(context: &'a Context, store: &'a Store, delete_data: bool) -> Self {
        Self { context, store, delete_data, depth: 0 }
    }

    pub fn of_all(self, go_aheads: Vec<GoAhead>) -> BoxFuture<'a, anyhow::Result<Precautions>> {
        async move {
            let mut each = limits::COMPARISONS.stream(go_aheads.iter().map(|go_ahead| self.of(go_ahead)));
            let mut all = Precautions::default();
            while let Some(precautions) = each.try_next().await? {
                all.append(precautions);
            }
            Ok(all)
        }
        .boxed()
    }

    pub async fn of(self, go_ahead: &GoAhead) -> anyhow::Result<Precautions> {
        let mut precautions = Precautions::default();
        let hr = &go_ahead.hr;
        let expectation = go_ahead.expectation(self.context, self.store).await?;
        if matches!(expectation, Expectation::Upgrade { .. } | Expectation::Reinstall { .. }) {
            precautions.previews.push((go_ahead.id(), go_ahead.what_if.clone()));
        }
        let what = format!("the upgrade of {}", hr.key);
        if let Expectation::Upgrade { deployed, .. } | Expectation::Unknown { deployed: Some(deployed), .. } =
            &expectation
            && uninstalls_after_failure(&hr.object())
        {
            // Nothing shows that the upgrade will work, and nothing protects an object from an uninstall.
            let what = format!("if {what} fails, Flux uninstalls it (spec.upgrade.remediation.strategy). That");
            self.check_uninstall(&what, hr, Some(deployed), &mut precautions).await?;
            precautions.losses.append(&mut precautions.obstacles);
        }
        match expectation {
            Expectation::Nothing => {}
            Expectation::Correction(deployed) => {
                let rules = DriftRules::of(&hr.object());
                let objects =
                    deployed.manifest().objects.iter().filter(|object| rules.ignored(object, None).is_empty());
                let what = format!("the drift correction of {}", hr.key);
                self.check_changes(&what, &deployed, objects.collect(), &mut precautions).await?;
            }
            Expectation::Upgrade { deployed, next, crds } => {
                self.check_crds(&what, &crds, &mut precautions).await?;
                self.check_removals(&what, hr, &deployed, &next, &mut precautions).await?;
                self.check_changes(&what, &deployed, next.manifest().objects.iter().collect(), &mut precautions)
                    .await?;
            }
            Expectation::Reinstall { deployed, reason } => {
                let what = format!("Flux would uninstall {} first, because {reason}. That", hr.key);
                self.check_uninstall(&what, hr, deployed.as_deref(), &mut precautions).await?;
            }
            Expectation::Unknown { deployed, why } => {
                self.protect_release(&what, &why, hr, deployed.as_deref(), &mut precautions).await?;
            }
        }
        Ok(precautions)
    }

    async fn check_removals(
        self,
        what: &str,
        hr: &HelmRelease,
        deployed: &Record,
        next: &Record,
        precautions: &mut Precautions,
    ) -> anyhow::Result<()> {
        let client = self.context.client();
        let dropped: Vec<&Object> =
            deployed.manifest().objects.iter().filter(|object| next.manifest().find(&object.id).is_none()).collect();
        let candidates = candidates(&dropped, read_all(client, &dropped).await?);
        if candidates.is_empty() {
            return Ok(());
        }
        let mut written = Vec::new();
        for object in &next.manifest().objects {
            written.extend(locate(client, object).await?.map(|address| (address, object.body.clone())));
        }
        let neighbours =
            Neighbours::read(self.context, self.store, std::slice::from_ref(&deployed.meta.key), &dropped).await?;
        let ours = owners(hr);
        let gate = Gate { written: &written, ..self.gate(&neighbours, &ours) };
        precautions.foresee(&gate, what, &Protection::KeepPolicy(Some(deployed.meta.key.clone())), candidates).await
    }

    /// Looks for the changes that lose data, and for those that set other releases going.
    async fn check_changes(
        self,
        what: &str,
        deployed: &Record,
        objects: Vec<&Object>,
        precautions: &mut Precautions,
    ) -> anyhow::Result<()> {
        let client = self.context.client();
        let is_input = |object: &Object| self.store.helm_releases.values().any(|hr| is_input_of(hr, &object.id));
        let objects: Vec<&Object> =
            objects.into_iter().filter(|object| can_lose_data(&object.body) || is_input(object)).collect();
        let mut changed = Vec::new();
        for (object, found) in objects.iter().zip(read_all(client, &objects).await?) {
            let Some(ClusterObject { address, live }) = found else { continue };
            let original = deployed.manifest().find(&object.id).map(|original| sendable(original, &address));
            let result = merge::three_way(&Vec::from_iter(&original), &sendable(object, &address), &live);
            precautions.check_change(client, what, &address, &live, &result).await?;
            if is_only_resumed(&live, &result) {
                let name = format!("{}/{}", live.namespace(), live.name());
                let objection = format!(
                    "{what} would undo the suspend of {name}, and with it any rollback; \
                     correct its spec in Git, or resume it too"
                );
                precautions.undone_suspends.push((live.uid().into(), objection));
            }
            if !same(&live, &result) {
                changed.push((address, result));
            }
        }
        self.check_children(go_aheads_by(self.store, &changed), precautions).await
    }

    async fn check_crds(self, what: &str, crds: &[Value], precautions: &mut Precautions) -> anyhow::Result<()> {
        let client = self.context.client();
        for crd in crds {
            let address = Resource::CRD.at("", crd.name());
            match client.get(&address).await {
                Ok(Some(live)) => precautions.check_change(client, what, &address, &live, crd).await?,
                Ok(None) => {}
                Err(error) if error.is_forbidden() => {
                    precautions.warnings.push(format!("{what} overwrites {address}, which hrtop may not read"))
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    async fn check_children(self, go_aheads: Vec<GoAhead>, precautions: &mut Precautions) -> anyhow::Result<()> {
        if self.depth < MOST_UMBRELLAS {
            precautions.append(Self { depth: self.depth + 1, ..self }.of_all(go_aheads).await?);
        }
        Ok(())
    }

    /// An uninstall reads the keep policy from the stored manifest, so no mark on an object protects it.
    async fn check_uninstall(
        self,
        what: &str,
        hr: &HelmRelease,
        deployed: Option<&Record>,
        precautions: &mut Precautions,
    ) -> anyhow::Result<()> {
        let Some(deployed) = deployed else {
            precautions
                .losses
                .push(format!("{what} would delete all its objects, and hrtop cannot read what they hold"));
            return Ok(());
        };
        let objects: Vec<&Object> =
            deployed.manifest().objects.iter().filter(|object| !has_keep_policy(&object.body)).collect();
        let candidates = candidates(&objects, read_all(self.context.client(), &objects).await?);
        let neighbours =
            Neighbours::read(self.context, self.store, std::slice::from_ref(&deployed.meta.key), &objects).await?;
        let ours = owners(hr);
        let gate = Gate { delete_data: false, ..self.gate(&neighbours, &ours) };
        for (Candidate { found, .. }, decision) in candidates.iter().zip(gate.assess(&candidates).await?) {
            let address = &found.address;
            match decision {
                // The install that follows may well make it again.
                Decision::Delete(_) | Decision::Keep(KeepReason::InUse(_)) => {}
                Decision::Keep(reason @ (KeepReason::Foreign(_) | KeepReason::Shared(_))) => {
                    precautions.obstacles.push(format!("{what} would delete {address}, although {reason}"));
                }
                Decision::Keep(reason) => {
                    precautions.losses.push(format!("{what} would delete {address}, and {reason}"))
                }
            }
        }
        let mut hooks = hooks::objects_of(deployed, [HookEvent::PreDelete, HookEvent::PostDelete]);
        if let Some(hook) = hooks.next().filter(|_| !hr.object().flag("spec.uninstall.disableHooks"))
            && let Some(claim) = gate.claim_of_release(candidates.iter().map(|candidate| &candidate.found)).await
        {
            precautions.losses.push(format!("{what} would run the delete hook {}, which may wipe {claim}", hook.id));
        }
        Ok(())
    }

    async fn protect_release(
        self,
        what: &str,
        why: &str,
        hr: &HelmRelease,
        deployed: Option<&Record>,
        precautions: &mut Precautions,
    ) -> anyhow::Result<()> {
        if hr.is_remote {
            precautions.warnings.push(format!("hrtop cannot check what {what} would delete, because {why}"));
            return Ok(());
        }
        let candidates = match deployed {
            Some(deployed) => self.readable_candidates(deployed).await,
            None => self.candidates_without_records(hr).await,
        };
        let candidates = match candidates {
            Err(error) if error.downcast_ref().is_some_and(Error::is_forbidden) => {
                precautions
                    .losses
                    .push(format!("{what} may delete data, which hrtop can neither foresee nor protect ({error})"));
                return Ok(());
            }
            candidates => candidates?,
        };
        let children = self
            .store
            .helm_releases
            .values()
            .filter(|child| candidates.iter().any(|it| it.found.live.uid() == child.uid));
        self.check_children(children.map(|child| GoAhead::unforeseeable(child, why)).collect(), precautions).await?;
        for Candidate { found, .. } in &candidates {
            if found.live.text("spec.persistentVolumeClaimRetentionPolicy.whenScaled") == "Delete" {
                let address = &found.address;
                precautions
                    .warnings
                    .push(format!("if {what} scales {address} down, its claims go too (whenScaled: Delete)"));
            }
        }
        let (neighbours, ours) = (Neighbours::default(), owners(hr));
        let protection = Protection::KeepPolicy(deployed.map(|deployed| deployed.meta.key.clone()));
        precautions.protect_all(&self.gate(&neighbours, &ours), what, why, &protection, candidates).await
    }

    /// A chart often has kinds that its user may not read. That matters only for those which can hold data.
    async fn readable_candidates(self, deployed: &Record) -> anyhow::Result<Vec<Candidate>> {
        let objects: Vec<&Object> = deployed.manifest().objects.iter().collect();
        let mut reads = Vec::new();
        for object in &objects {
            reads.push(async move {
                match read_live(self.context.client(), object).await {
                    Err(error) if error.is_forbidden() && !can_have_data(&object.id) => Ok(None),
                    read => read.with_context(|| format!("cannot read {}", object.id)),
                }
            });
        }
        Ok(candidates(&objects, limits::BATCH.stream(reads).try_collect().await?))
    }

    /// The objects in its inventory that can hold data, or for an older controller the claims that have its marks.
    async fn candidates_without_records(self, hr: &HelmRelease) -> anyhow::Result<Vec<Candidate>> {
        let object = hr.object();
        let mut found = self.read_inventory(&object, can_have_data).await?;
        if object.at("status.inventory").is_null() {
            let claims = Resource::CLAIM.all().within(&hr.wanted.target_namespace);
            for live in self.context.client().list(&claims).await? {
                if Owner::of(&live).is_some_and(|owner| owners(hr).contains(&owner)) {
                    found.push(ClusterObject { address: Resource::CLAIM.at(live.namespace(), live.name()), live });
                }
            }
        }
        Ok(found.into_iter().map(|found| Candidate { found, role: Role::Listed { has_keep_policy: false } }).collect())
    }

    /// The live objects that a Flux object's status lists, as far as they are wanted.
    pub(super) async fn read_inventory(
        self,
        applier: &Value,
        is_wanted: impl Fn(&ObjectId) -> bool,
    ) -> anyhow::Result<Vec<ClusterObject>> {
        let ids: Vec<ObjectId> = ObjectId::inventory_of(applier).filter(is_wanted).collect();
        let reads = ids.iter().map(|id| self.context.live_object(id));
        let found: Vec<_> = limits::BATCH.stream(reads).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(super) fn gate(self, neighbours: &'a Neighbours, ours: &'a [Owner]) -> Gate<'a> {
        Gate { delete_data: self.delete_data, ..Gate::new(self.context, self.store, neighbours, ours) }
    }

    /// Keeps each object whose change would make Flux lose data. `own` is the release that they belong to.
    pub async fn of_overwrites(self, own: &Release, mut dry_runs: Vec<&mut DryRun>) -> anyhow::Result<Precautions> {
        dry_runs.retain(|dry_run| {
            let id = ObjectId::at(&dry_run.apply.address);
            self.store.helm_releases.values().any(|hr| is_input_of(hr, &id)) && dry_run.changes_object()
        });
        let written: Vec<_> = dry_runs.iter().map(|it| (it.apply.address.clone(), it.result.clone())).collect();
        let mut all = Precautions::default();
        for go_ahead in go_aheads_by(self.store, &written) {
            if own.claimants.iter().any(|hr| hr.uid == go_ahead.hr.uid) {
                continue;
            }
            let precautions = self.of(&go_ahead).await?;
            let Some(objection) = precautions.objection(self.delete_data) else {
                all.append(precautions);
                continue;
            };
            for dry_run in &mut dry_runs {
                if is_input_of(&go_ahead.hr, &ObjectId::at(&dry_run.apply.address)) {
                    dry_run.keep(objection.into());
                }
            }
        }
        Ok(all)
    }
}

/// The releases that Flux looks at again once these objects have been written.
pub(super) fn go_aheads_by(store: &Store, written: &[(Address, Value)]) -> Vec<GoAhead> {
    let mut go_aheads = Vec::new();
    for hr in store.helm_releases.values() {
        if written.iter().any(|(address, _)| is_input_of(hr, &ObjectId::at(address))) {
            let written = written.iter().map(|(_, object)| object.clone()).collect();
            go_aheads.push(GoAhead::new(hr.clone(), WhatIf { written, ..WhatIf::default() }));
        }
    }
    go_aheads
}

/// Whether this is the HelmRelease itself, holds values for it, or is the source of its chart.
pub(super) fn is_input_of(hr: &HelmRelease, id: &ObjectId) -> bool {
    let is_source = |key: &SourceKey| key.kind == id.kind && key.namespace == id.namespace && key.name == id.name;
    id.is_at(&hr.address)
        || hr.values_from.iter().filter_map(|reference| reference.address()).any(|address| id.is_at(address))
        || hr.sources.first().is_some_and(is_source)
}

fn uninstalls_after_failure(hr: &Value) -> bool {
    let remediation = hr.at("spec.upgrade.remediation");
    let remediates = remediation.int("retries").unwrap_or(0) != 0 || remediation.flag("remediateLastFailure");
    remediates
        && remediation.text("strategy") == "uninstall"
        && hr.text("spec.upgrade.strategy.name") != "RetryOnFailure"
}

/// Whether a HelmRelease would lose its suspend, and still have the spec that somebody stopped it for.
fn is_only_resumed(live: &Value, result: &Value) -> bool {
    let mut suspended = result.at("spec").clone();
    suspended.put(&["suspend"], true);
    Deployer::of(live) == Some(Deployer::HelmRelease)
        && !result.flag("spec.suspend")
        && same(&suspended, live.at("spec"))
}

pub(super) fn can_have_data(id: &ObjectId) -> bool {
    const KINDS_WITH_DATA: [&str; 5] =
        ["PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition", "Namespace", "StatefulSet"];
    !is_built_in(&id.group) || KINDS_WITH_DATA.contains(&id.kind.as_str())
}

fn owners(hr: &HelmRelease) -> Vec<Owner> {
    let claim = hr.recorded.as_ref().unwrap_or(&hr.wanted);
    vec![Owner::release(&claim.target_namespace, &claim.release), Owner::Legacy(hr.key.clone())]
}
