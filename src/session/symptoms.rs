//! Reads the pods, hooks and events that say why a release is in trouble. A healthy release costs no request here.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::examine::Examiner;
use super::immutable::refused_changes;
use super::remembered_pods::AttemptKey;
use crate::cluster::{Read, Resource, Result};
use crate::diagnose::{
    Attempt, HelmError, ObservedHook, RememberedPod, SCALE_UP, Tree, UnnamedInstall, attempted_objects,
    needs_helm_release_events, unnamed_install,
};
use crate::diff::{Change, changes};
use crate::helm::{Hook, HookEvent, HookPhase, Object, Record, Summary};
use crate::json::Json;
use crate::k8s::{Event, FaultKind, LiveWorkload, Pod, PodFault, WorkloadKind};
use crate::store::{ReleaseReader, locate};
use crate::text::is_older_than;

/// This is well before a pod counts as broken, so that no finding blames anything else meanwhile.
const SILENT_FOR: Duration = Duration::from_secs(10);
/// The events of the pods tell of any others.
const MOST_NODES: usize = 8;

/// Each object is given as its kind, namespace and name.
type TroubledObjects = BTreeSet<(String, String, String)>;

impl Examiner<'_> {
    pub async fn read_symptoms(&mut self) {
        let reader = self.reader;
        let mut subjects = TroubledObjects::new();
        let mut unscheduled = Vec::new();
        let tree = self.tree();
        // The open release has the pods of its manifest's workloads read with its live objects.
        let is_focus = self.is_focus;
        for workload in tree.workloads().filter(|it| it.is_unsettled() || (is_focus && it.is_controlled)) {
            let pods = reader.selected_pods(workload, self.store).await;
            self.result.seen.lacks_pods |= pods.is_err();
            let mut pods = self.unless_unread("the pods", pods).unwrap_or_default();
            pods.retain(|pod| pod.belongs_to(workload.key.kind.as_ref(), &workload.key.name));
            if workload.is_unsettled() {
                subjects.extend(explained_by_events(workload, &pods));
            }
            let is_unscheduled =
                |pod: &&Pod| pod.fault.as_ref().is_some_and(|fault| fault.kind() == FaultKind::Unschedulable);
            unscheduled.extend(pods.iter().find(is_unscheduled).map(|pod| pod.address.clone()));
            self.result.seen.pods.insert(workload.key.clone(), pods);
        }
        self.read_nodes(&tree).await;
        // Only a session that lasts has a use for a log after its pod has gone.
        if self.cluster.watches {
            self.read_crash_log(&tree).await;
        }
        let broken = tree.explained_by_events(self.cluster.now());
        subjects.extend(broken.map(|id| (id.kind.clone(), id.namespace.clone(), id.name.clone())));
        self.read_attempt().await;
        // These come first, because they can name the objects of an attempt.
        if let Some(hr) = self.release.hr.found()
            && needs_helm_release_events(&self.facts())
        {
            let name = hr.key.name.clone();
            let is_own = move |event: &Event| event.object.name == name;
            let events = reader.events(&hr.key.namespace, "involvedObject.kind=HelmRelease", is_own).await;
            self.result.seen.events = self.unless_unread("the events", events).unwrap_or_default();
        }
        // The news that a node is on its way is no warning.
        for (pod, reason) in Vec::from_iter(unscheduled.iter().flat_map(|pod| SCALE_UP.map(|reason| (pod, reason)))) {
            let name = pod.name.clone();
            let is_own = move |event: &Event| !event.is_warning && event.object.name == name;
            let events =
                reader.events(&pod.namespace, &format!("reason={reason},involvedObject.kind=Pod"), is_own).await;
            let events = self.unless_unread("the events", events).unwrap_or_default();
            self.result.seen.events.extend(events);
        }
        let facts = self.facts();
        let mut install = None;
        if self.has_failure() {
            subjects.extend(attempted_objects(&facts));
            install = unnamed_install(&facts);
        }
        let warnings = warnings_about(reader, subjects, install.as_ref()).await;
        let warnings = self.unless_unread("the events", warnings).unwrap_or_default();
        self.result.seen.events.extend(warnings);
    }

    /// A kubelet that has stopped writes no status, so its pods give no reason for not being ready.
    async fn read_nodes(&mut self, tree: &Tree) {
        let is_silent = |pod: &&Pod| {
            let has_no_reason = pod.fault.as_ref().is_some_and(|fault| !fault.is_definite());
            let is_starting = pod.fault == Some(PodFault::NotReady) && !pod.was_ready;
            has_no_reason
                && !is_starting
                && !pod.node.is_empty()
                && is_older_than(pod.unready_since, SILENT_FOR, self.cluster.now())
        };
        let pods = self.result.seen.pods.values().flatten().chain(tree.pods()).filter(is_silent);
        let names: BTreeSet<String> = pods.map(|pod| pod.node.clone()).collect();
        let reader = self.reader;
        let reads = names.into_iter().take(MOST_NODES).map(|name| async move { (reader.node(&name).await, name) });
        for (state, name) in join_all(reads).await {
            if let Some(Some(state)) = self.unless_unread("the nodes", state) {
                self.result.seen.nodes.insert(name, state);
            }
        }
    }

    async fn read_crash_log(&mut self, tree: &Tree) {
        let logs = &self.cluster.crash_logs;
        let pods = self.result.seen.pods.values().flatten().chain(tree.pods());
        let crashed =
            Vec::from_iter(pods.filter(|pod| pod.is_active() && pod.fault.as_ref().is_some_and(PodFault::is_crash)));
        let has_failed = self.attempt().is_some() || self.release.hr.found().is_some_and(|hr| !hr.is_ready());
        self.result.seen.crash_log = logs.update(self.reader, &self.release.id, &crashed, has_failed).await;
    }

    fn has_failure(&self) -> bool {
        let is_reported = self.release.hr.found().is_some_and(|hr| hr.error().is_some());
        let is_recorded = self.attempt().is_some_and(|attempt| !attempt.status.is_in_flight());
        is_reported || is_recorded || self.facts().is_retrying()
    }

    pub async fn read_attempt(&mut self) {
        let hr = self.release.hr.found();
        let summary = self.attempt();
        if summary.is_none() && hr.is_none_or(|hr| hr.is_ready()) {
            return self.cluster.remembered_pods.forget(&self.release.id);
        }
        // A retry that has only just begun has run no hook yet, and the failure before it has.
        let failed = self.result.seen.history().failed_attempts().first().map(|failed| failed.meta.clone());
        let own = summary.as_ref().map(|summary| summary.meta.clone());
        let meta = if self.facts().is_retrying() { failed.or(own) } else { own };
        if let Some(meta) = meta
            && let Some(record) = self.body(&meta).await
        {
            let (mut attempt, outcome) = read_hooks(self.reader, &record).await;
            self.unless_unread("the hooks", outcome);
            let refused = refused_changes(self.reader, &record).await;
            attempt.refused = self.unless_unread("the live objects", refused).unwrap_or_default();
            attempt.new_values = self.new_values(&record).await;
            self.result.seen.attempt = Some(attempt);
        }
        let key = AttemptKey { inputs: summary.as_ref().map(|it| it.inputs()), generation: hr.map(|hr| hr.generation) };
        let seen = self.pods_to_remember(summary.as_deref()).await;
        self.result.seen.remembered_pods = self.cluster.remembered_pods.note(&self.release.id, key, seen);
    }

    /// What a failed revision changed. That is shown only for an error which no rule knows.
    async fn new_values(&mut self, failed: &Record) -> Vec<Change> {
        let error = HelmError::within(failed.description());
        let is_explained = error.known().is_some() || error.names_its_cause() || error.hook_event().is_some();
        let has_faulty_pod = self.result.seen.pods.values().flatten().any(|pod| pod.fault.is_some());
        let good = self.result.seen.history().last_good_before(failed.revision()).map(|good| good.meta.clone());
        let Some(good) = good.filter(|_| !is_explained && !has_faulty_pod && !failed.status().is_in_flight()) else {
            return Vec::new();
        };
        let Some(good) = self.body(&good).await else { return Vec::new() };
        changes(good.values(), failed.values()).iter().map(Change::trimmed).collect()
    }

    /// The pods that are worth remembering: those of its hooks, and those with a fault while Helm waits for them.
    async fn pods_to_remember(&self, attempt: Option<&Summary>) -> Vec<RememberedPod> {
        let seen = &self.result.seen;
        let at = self.cluster.now();
        let mut remembered_pods = Vec::new();
        if attempt.is_some_and(|attempt| attempt.status.is_pending()) {
            let faulty = seen
                .pods
                .values()
                .flatten()
                .filter(|pod| pod.is_active() && pod.fault.as_ref().is_some_and(PodFault::is_definite));
            remembered_pods.extend(faulty.take(2).map(|pod| RememberedPod { pod: pod.clone(), at, hook: None }));
        }
        for hook in seen.attempt.iter().flat_map(|attempt| &attempt.hooks) {
            let Some(pod) = hook.pods.iter().max_by_key(|pod| pod.created) else { continue };
            // The log is a help and no more, so a user who may not read it gets no complaint.
            let log = self.reader.log(pod).await;
            remembered_pods.push(RememberedPod {
                pod: pod.clone(),
                at,
                hook: Some((hook.id.clone(), log.unwrap_or_default())),
            });
        }
        remembered_pods
    }
}

/// The objects whose events say more than the status of these pods does.
fn explained_by_events(workload: &LiveWorkload, pods: &[Pod]) -> TroubledObjects {
    let key = &workload.key;
    let own = (key.kind.to_string(), key.namespace.clone(), key.name.clone());
    let mut subjects = TroubledObjects::new();
    // A Deployment has a condition that says why its pods are refused.
    let lacks_pods = i64::try_from(pods.iter().filter(|pod| pod.is_active()).count())
        .is_ok_and(|existing| existing < workload.wanted);
    if lacks_pods && key.kind != WorkloadKind::Deployment {
        subjects.insert(own.clone());
    }
    for pod in pods.iter().filter(|pod| !pod.has_ended) {
        let Some(fault) = &pod.fault else { continue };
        if fault.is_crash() || !fault.is_definite() {
            subjects.insert(own.clone());
        } else if fault.kind() == FaultKind::UnboundClaim {
            let claims = pod.claims.iter();
            subjects.extend(claims.map(|claim| (Resource::CLAIM.kind.into(), key.namespace.clone(), claim.clone())));
        }
    }
    subjects
}

/// The warnings about these objects and their pods.
async fn warnings_about(
    reader: &ReleaseReader,
    objects: TroubledObjects,
    install: Option<&UnnamedInstall<'_>>,
) -> Result<Vec<Event>> {
    let mut namespaces: BTreeSet<String> = objects.iter().map(|(_, namespace, _)| namespace.clone()).collect();
    namespaces.extend(install.map(|install| install.namespace().to_owned()));
    // Kubernetes keeps no events under the empty name, which a cluster-scoped object has for a namespace.
    namespaces.remove("");
    let is_named = Arc::new(move |event: &Event| {
        objects.iter().any(|(kind, namespace, name)| event.concerns(kind, namespace, name))
    });
    let reads = namespaces.iter().map(|namespace| {
        let (is_named, is_like_install) = (is_named.clone(), install.map(UnnamedInstall::name_matcher));
        let may_be_wanted =
            move |event: &Event| is_named(event) || is_like_install.as_ref().is_some_and(|it| it(event));
        reader.events(namespace, "type=Warning", may_be_wanted)
    });
    let mut warnings = Vec::new();
    for listed in join_all(reads).await {
        warnings.extend(listed?);
    }
    warnings.retain(|event| is_named(event) || install.is_some_and(|install| install.may_have_made(event)));
    Ok(warnings)
}

/// Returns what could be read, and the first error.
async fn read_hooks(reader: &ReleaseReader, record: &Record) -> (Attempt, Result<()>) {
    let switched = record.manifest().objects.iter().filter(|object| is_without_rolling_update(object));
    let mut attempt =
        Attempt { without_rolling_update: switched.map(|object| object.id.clone()).collect(), ..Attempt::default() };
    let after_wait =
        if record.description().starts_with("Release ") { HookEvent::PostInstall } else { HookEvent::PostUpgrade };
    let mut outcome = Ok(());
    for hook in record.hooks() {
        if hook.runs_on(after_wait)
            && matches!(hook.kind.as_str(), "Job" | "Pod")
            && hook.last_phase() != Some(HookPhase::Succeeded)
        {
            attempt.later_hooks.extend(hook.manifest.objects.iter().map(|object| (object.id.clone(), after_wait)));
        }
        if !matches!(hook.last_phase(), Some(HookPhase::Failed | HookPhase::Running)) {
            continue;
        }
        for object in &hook.manifest.objects {
            let mut run = describe(hook, object);
            let read = read_hook_state(reader, object, &mut run).await;
            outcome = outcome.and(read);
            attempt.hooks.push(run);
        }
    }
    (attempt, outcome)
}

fn describe(hook: &Hook, object: &Object) -> ObservedHook {
    ObservedHook {
        id: object.id.clone(),
        events: hook.events.iter().map(ToString::to_string).collect(),
        has_failed: hook.last_phase() == Some(HookPhase::Failed),
        is_replaced: hook.delete_policies.iter().any(|policy| policy == "before-hook-creation"),
        created: None,
        pods: Vec::new(),
    }
}

async fn read_hook_state(reader: &ReleaseReader, object: &Object, run: &mut ObservedHook) -> Result<()> {
    if let Some(query) = Pod::of_hook(&object.id.kind, &object.id.namespace, &object.id.name) {
        run.pods = reader.pods(&query.cached()).await?;
        run.pods.retain(|pod| !pod.is_deleting);
    }
    let client = reader.client();
    if let Some(address) = locate(client, object).await?
        && let Some(live) = client.read(&address, &Read::Metadata).await?
    {
        run.created = live.time("metadata.creationTimestamp");
    }
    Ok(())
}

fn is_without_rolling_update(object: &Object) -> bool {
    ["spec.strategy", "spec.updateStrategy"].iter().map(|path| object.body.at(path)).any(|strategy| {
        matches!(strategy.text("type"), "Recreate" | "OnDelete") && strategy.at("rollingUpdate").is_null()
    })
}
