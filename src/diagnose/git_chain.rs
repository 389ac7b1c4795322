//! Follows what applies a HelmRelease up to its source, to find where a change in Git stops.

use std::collections::BTreeMap;
use std::time::Duration;

use super::cause::{Cause, advice_for_source};
use super::facts::Facts;
use crate::flux::{ApplierKey, ApplierKind, Component, HelmRelease, Kustomization, Source, short_revision};
use crate::store::{Feed, ReleaseId};
use crate::text::age;

/// kustomize-controller starts as soon as a source has a new revision, unless all its workers are busy.
const PICK_UP: Duration = Duration::from_secs(120);

/// The place at which changes stop.
pub struct Blockage {
    /// The object to put right, such as `Kustomization flux-system/apps`.
    pub root: String,
    /// The HelmRelease at the root, if the root is one.
    pub release: Option<ReleaseId>,
    pub cause: Cause,
    /// The rest of a sentence that begins with the root.
    pub predicate: String,
    /// The controller's own message, if the predicate has only the point of it.
    pub full_error: Option<String>,
    /// For a source that fails, what to do about it.
    pub advice: &'static str,
}

impl Blockage {
    fn new(root: &impl ToString, cause: Cause, predicate: impl Into<String>) -> Self {
        Self { root: root.to_string(), release: None, cause, predicate: predicate.into(), full_error: None, advice: "" }
    }

    pub fn sentence(&self) -> String {
        format!("{} {}", self.root, self.predicate)
    }
}

/// The applier of the HelmRelease, and then the applier of each applier.
pub fn lineage<'a>(facts: &Facts<'a>) -> Vec<&'a ApplierKey> {
    facts.hr().map(|hr| facts.store.appliers_of(hr)).unwrap_or_default()
}

pub fn source_of<'a>(facts: &Facts<'a>, key: &ApplierKey) -> Option<&'a Source> {
    facts.store.source(facts.store.appliers.get(key)?.source.as_ref()?)
}

/// Whether the applier is known not to exist.
pub fn is_absent(facts: &Facts, key: &ApplierKey) -> bool {
    let store = facts.store;
    match key.as_helm_release() {
        Some(hr) => {
            !store.helm_releases.contains_key(&hr) && store.would_show(Feed::HelmReleases(hr.family), &key.namespace)
        }
        None => !store.appliers.contains_key(key) && store.would_show(Feed::Appliers(key.kind), &key.namespace),
    }
}

/// What keeps this applier or its source from applying a change. Its parents are not considered.
pub fn blockage_of(facts: &Facts, key: &ApplierKey) -> Option<Blockage> {
    let source = source_of(facts, key).and_then(source_blockage);
    source.or_else(|| applier_blockage(facts, key))
}

pub fn source_blockage(source: &Source) -> Option<Blockage> {
    if source.is_suspended {
        return Some(Blockage::new(&source.key, Cause::SourceSuspended, "is suspended"));
    }
    let failure = source.failure()?;
    // source-controller adds the Git server's explanation after a colon, even if there is none.
    let message = failure.message.strip_suffix(": ").unwrap_or(&failure.message);
    let blockage = Blockage::new(&source.key, Cause::SourceFailing, format!("is failing: {message}"));
    Some(Blockage { advice: advice_for_source(failure), ..blockage })
}

pub fn applier_blockage(facts: &Facts, key: &ApplierKey) -> Option<Blockage> {
    follow(facts, key, &mut Vec::new())
}

/// `waiting` holds the appliers that wait for this one, directly or through each other.
fn follow<'a>(facts: &Facts<'a>, key: &ApplierKey, waiting: &mut Vec<&'a ApplierKey>) -> Option<Blockage> {
    if let Some(umbrella) = facts.store.umbrella(key) {
        return umbrella_blockage(key, umbrella);
    }
    let applier = facts.store.appliers.get(key)?;
    if applier.is_suspended {
        return Some(Blockage::new(key, Cause::Suspended, describe_suspension(facts, applier)));
    }
    let Some(failure) = applier.failure() else { return lag(facts, applier) };
    if applier.is_waiting_for_dependency() {
        waiting.push(&applier.key);
        let blockage = applier.depends_on.iter().find_map(|dependency| follow_dependency(facts, dependency, waiting));
        waiting.pop();
        // Each new commit makes every dependant wait for a moment.
        let is_overdue = facts.is_older_than(failure.since, applier.timeout * 2);
        let overdue =
            is_overdue.then(|| Blockage::new(key, Cause::Behind, format!("keeps waiting: {}", failure.message)));
        return blockage.or(overdue);
    }
    // A failed health check comes after everything has been applied, so it stops only the appliers that wait for it.
    if applier.has_failed_health_check() && waiting.is_empty() {
        return lag(facts, applier);
    }
    let verb = if failure.reason == "BuildFailed" { "does not build" } else { "is failing" };
    let message = without_build_folder(&failure.message);
    if let Some(path) = missing_resource(&message) {
        let blockage = Blockage::new(key, Cause::Failing, format!("{verb}: {path} does not exist"));
        return Some(Blockage { full_error: Some(message), ..blockage });
    }
    Some(Blockage::new(key, Cause::Failing, format!("{verb}: {message}")))
}

fn follow_dependency<'a>(
    facts: &Facts<'a>,
    key: &'a ApplierKey,
    waiting: &mut Vec<&'a ApplierKey>,
) -> Option<Blockage> {
    if waiting.contains(&key) {
        let first = waiting.iter().skip_while(|other| **other != key).min()?;
        return Some(Blockage::new(first, Cause::Cycle, "is part of a cycle in dependsOn"));
    }
    if is_absent(facts, key) {
        return Some(Blockage::new(key, Cause::Absent, "does not exist, but is named in a dependsOn list"));
    }
    source_of(facts, key).and_then(source_blockage).or_else(|| follow(facts, key, waiting))
}

fn umbrella_blockage(key: &ApplierKey, umbrella: &HelmRelease) -> Option<Blockage> {
    let blockage = if umbrella.is_suspended() {
        Blockage::new(key, Cause::Suspended, "is suspended")
    } else {
        Blockage::new(key, Cause::Failing, format!("is failing: {}", umbrella.error()?.message))
    };
    Some(Blockage { release: Some(ReleaseId::Managed(umbrella.key.clone())), ..blockage })
}

fn describe_suspension(facts: &Facts, applier: &Kustomization) -> String {
    match &applier.suspended_by {
        Some(owner) if owner.time.is_some() => {
            format!("is suspended (by {}, {} ago)", owner.manager, age(owner.time, facts.now))
        }
        Some(_) | None => "is suspended".into(),
    }
}

/// An applier that reports no error, and still has not applied what its source fetched.
fn lag(facts: &Facts, applier: &Kustomization) -> Option<Blockage> {
    let source = source_of(facts, &applier.key)?;
    if !is_behind(applier, source) {
        return None;
    }
    let is_running = applier.ready.as_ref().is_none_or(|ready| !ready.is_true());
    let patience = if is_running { PICK_UP + applier.timeout } else { PICK_UP };
    if !facts.is_older_than(source.fetched_at, patience) {
        return None;
    }
    let predicate =
        format!("has not applied {}, fetched {}", short_revision(&source.revision), facts.ago(source.fetched_at));
    Some(Blockage::new(&applier.key, Cause::Behind, predicate))
}

pub fn is_behind(applier: &Kustomization, source: &Source) -> bool {
    !source.revision.is_empty() && source.revision != applier.revision_in_cluster
}

/// kustomize tries a resource as a file and then as a folder, and reports both attempts in one long chain.
fn missing_resource(message: &str) -> Option<&str> {
    let chain = message.strip_prefix("kustomize build failed: accumulating resources: ")?;
    let attempts = chain.trim_end_matches('\'').strip_suffix(": no such file or directory")?;
    let (_, path) = attempts.rsplit_once(" lstat ")?;
    Some(path)
}

/// kustomize-controller builds in a temporary folder, whose name says nothing and differs each time.
fn without_build_folder(message: &str) -> String {
    let mut parts = message.split("/tmp/kustomization-");
    let mut shortened = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit());
        shortened += rest.strip_prefix('/').unwrap_or(rest);
    }
    shortened
}

/// The labels by which each of Flux's other controllers is chosen for what this release needs of it.
pub fn other_controllers_needed(facts: &Facts) -> Vec<(Component, String, BTreeMap<String, String>)> {
    let mut needed = Vec::new();
    let mut sources: Vec<&Source> = Vec::new();
    let Some(hr) = facts.hr() else { return needed };
    for key in lineage(facts).into_iter().filter(|key| key.kind == ApplierKind::Kustomization) {
        let labels = facts.store.appliers.get(key).map(|applier| applier.labels.clone());
        needed.push((Component::Kustomize, key.namespace.clone(), labels.unwrap_or_default()));
        sources.extend(source_of(facts, key));
    }
    sources.extend(facts.store.sources_of(hr).into_iter().filter_map(|(_, source)| source));
    for source in sources {
        needed.push((Component::Source, source.key.namespace.clone(), source.shard_labels()));
    }
    // A source that cannot be read is in the same shard as its HelmRelease as a rule.
    if let Some(key) = hr.sources.first().filter(|key| facts.store.source(key).is_none()) {
        needed.push((Component::Source, key.namespace.clone(), hr.labels.clone()));
    }
    needed
}
