//! Follows what applies a HelmRelease up to its source, to find where a change in Git stops.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::cause::{Cause, advice_for_source};
use super::facts::{Facts, Upstream};
use super::root::Root;
use crate::flux::{ApplierKey, ApplierKind, Component, Condition, HelmRelease, Kustomization, Source, short_revision};
use crate::store::Feed;
use crate::text::{age, ago, is_older_than};

/// kustomize-controller starts as soon as a source has a new revision, unless all its workers are busy.
const PICK_UP: Duration = Duration::from_secs(120);

/// The place at which changes stop.
pub struct Blockage {
    /// The object to put right.
    pub root: Root,
    pub since: Option<Timestamp>,
    pub cause: Cause,
    /// The rest of a sentence that begins with the root.
    pub predicate: String,
    /// The controller's own message, if the predicate has only the point of it.
    pub full_error: Option<String>,
    /// For a source that fails, what to do about it.
    pub advice: &'static str,
}

impl Blockage {
    fn new(root: Root, cause: Cause, predicate: impl Into<String>) -> Self {
        Self { root, since: None, cause, predicate: predicate.into(), full_error: None, advice: "" }
    }

    pub fn sentence(&self) -> String {
        format!("{} {}", self.root, self.predicate)
    }
}

/// The applier of the HelmRelease, and then the applier of each applier.
pub fn lineage<'a>(facts: &Facts<'a>) -> Vec<&'a ApplierKey> {
    facts.hr().map(|hr| facts.store.appliers_of(hr)).unwrap_or_default()
}

pub fn source_of<'a>(upstream: Upstream<'a>, key: &ApplierKey) -> Option<&'a Source> {
    upstream.store.source_of(upstream.store.appliers.get(key)?)
}

/// Whether the applier is known not to exist.
pub fn is_absent(upstream: Upstream, key: &ApplierKey) -> bool {
    let store = upstream.store;
    match key.as_helm_release() {
        Some(hr) => {
            !store.helm_releases.contains_key(&hr) && store.would_show(Feed::HelmReleases(hr.family), &key.namespace)
        }
        None => !store.appliers.contains_key(key) && store.would_show(Feed::Appliers(key.kind), &key.namespace),
    }
}

/// What keeps this applier or its source from applying a change. Its parents are not considered.
pub fn blockage_of(upstream: Upstream, key: &ApplierKey) -> Option<Blockage> {
    let source = source_of(upstream, key).and_then(source_blockage);
    source.or_else(|| applier_blockage(upstream, key))
}

pub fn source_blockage(source: &Source) -> Option<Blockage> {
    if source.is_suspended {
        return Some(Blockage::new(Root::Source(source.key.clone()), Cause::SourceSuspended, "is suspended"));
    }
    let failure = source.failure()?;
    // source-controller adds the Git server's explanation after a colon, even if there is none.
    let message = failure.message.strip_suffix(": ").unwrap_or(&failure.message);
    let blockage =
        Blockage::new(Root::Source(source.key.clone()), Cause::SourceFailing, format!("is failing: {message}"));
    Some(Blockage { advice: advice_for_source(failure), since: failure.since, ..blockage })
}

pub fn applier_blockage(upstream: Upstream, key: &ApplierKey) -> Option<Blockage> {
    follow(upstream, key, &mut Vec::new())
}

/// `waiting` holds the appliers that wait for this one, directly or through each other.
fn follow<'a>(upstream: Upstream<'a>, key: &ApplierKey, waiting: &mut Vec<&'a ApplierKey>) -> Option<Blockage> {
    if let Some(umbrella) = upstream.store.umbrella(key) {
        return umbrella_blockage(key, umbrella);
    }
    let applier = upstream.store.appliers.get(key)?;
    if applier.is_suspended {
        return Some(Blockage::new(Root::of_applier(key), Cause::Suspended, describe_suspension(upstream, applier)));
    }
    let Some(failure) = applier.failure() else { return lag(upstream, applier) };
    if applier.is_waiting_for_dependency() {
        waiting.push(&applier.key);
        let blockage =
            applier.depends_on.iter().find_map(|dependency| follow_dependency(upstream, dependency, waiting));
        waiting.pop();
        // Each new commit makes every dependant wait for a moment.
        let is_overdue = is_older_than(failure.since, applier.timeout * 2, upstream.now);
        let overdue = is_overdue.then(|| {
            Blockage::new(Root::of_applier(key), Cause::Behind, format!("keeps waiting: {}", failure.message))
        });
        return blockage.or(overdue);
    }
    // A failed health check comes after everything has been applied, so it stops only the appliers that wait for it.
    if applier.has_failed_health_check() && waiting.is_empty() {
        return lag(upstream, applier);
    }
    Some(failure_blockage(key, failure))
}

pub fn failure_blockage(key: &ApplierKey, failure: &Condition) -> Blockage {
    let verb = if failure.reason == "BuildFailed" { "does not build" } else { "is failing" };
    let message = without_build_folder(&failure.message);
    let (predicate, full_error) = match missing_resource(&message) {
        Some(path) => (format!("{verb}: {path} does not exist"), Some(message.clone())),
        None => (format!("{verb}: {message}"), None),
    };
    Blockage { full_error, ..Blockage::new(Root::of_applier(key), Cause::Failing, predicate) }
}

fn follow_dependency<'a>(
    upstream: Upstream<'a>,
    key: &'a ApplierKey,
    waiting: &mut Vec<&'a ApplierKey>,
) -> Option<Blockage> {
    if waiting.contains(&key) {
        let first = waiting.iter().skip_while(|other| **other != key).min()?;
        return Some(Blockage::new(Root::of_applier(first), Cause::Cycle, "is part of a cycle in dependsOn"));
    }
    if is_absent(upstream, key) {
        return Some(Blockage::new(
            Root::of_applier(key),
            Cause::Absent,
            "does not exist, but is named in a dependsOn list",
        ));
    }
    source_of(upstream, key).and_then(source_blockage).or_else(|| follow(upstream, key, waiting))
}

fn umbrella_blockage(key: &ApplierKey, umbrella: &HelmRelease) -> Option<Blockage> {
    Some(if umbrella.is_suspended() {
        Blockage::new(Root::of_applier(key), Cause::Suspended, "is suspended")
    } else {
        Blockage::new(Root::of_applier(key), Cause::Failing, format!("is failing: {}", umbrella.error()?.message))
    })
}

fn describe_suspension(upstream: Upstream, applier: &Kustomization) -> String {
    match &applier.suspended_by {
        Some(owner) if owner.time.is_some() => {
            format!("is suspended (by {}, {} ago)", owner.manager, age(owner.time, upstream.now))
        }
        Some(_) | None => "is suspended".into(),
    }
}

/// An applier that reports no error, and still has not applied what its source fetched.
fn lag(upstream: Upstream, applier: &Kustomization) -> Option<Blockage> {
    let source = source_of(upstream, &applier.key)?;
    if !is_behind(applier, source) {
        return None;
    }
    let is_running = applier.ready.as_ref().is_none_or(|ready| !ready.is_true());
    let patience = if is_running { PICK_UP + applier.timeout } else { PICK_UP };
    if !is_older_than(source.fetched_at, patience, upstream.now) {
        return None;
    }
    let predicate = format!(
        "has not applied {}, fetched {}",
        short_revision(&source.revision),
        ago(source.fetched_at, upstream.now)
    );
    Some(Blockage::new(Root::of_applier(&applier.key), Cause::Behind, predicate))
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
        sources.extend(source_of(facts.upstream(), key));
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
