//! Every stage of a release's way from its source to its pods, and where a change stopped.

use serde::Serialize;
use strum::Display;

use super::checks;
use super::facts::Facts;
use super::finding::Finding;
use super::git_chain::{applier_blockage, is_absent, is_behind, lineage, source_blockage, source_of};
use super::health::Serving;
use super::root::Root;
use super::state::Stage;
use crate::flux::{ApplierKey, HelmRelease, Obstacle, SourceKey, SourceKind};
use crate::helm::Status;
use crate::k8s::ObjectStatus;
use crate::store::Feed;
use crate::text::count;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StageState {
    Ok,
    Waiting,
    Stopped,
    /// It has not been read, or cannot be.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TraceStep {
    pub stage: Stage,
    pub name: String,
    pub state: StageState,
    /// A commit, a chart version or the number of a Helm revision.
    pub revision: Option<String>,
    pub detail: String,
}

impl TraceStep {
    fn new(stage: Stage, name: &impl ToString) -> Self {
        Self { stage, name: name.to_string(), state: StageState::Ok, revision: None, detail: String::new() }
    }

    fn at(self, revision: &str) -> Self {
        Self { revision: (!revision.is_empty()).then(|| revision.into()), ..self }
    }

    fn with(self, state: StageState, detail: impl Into<String>) -> Self {
        Self { state, detail: detail.into(), ..self }
    }
}

/// `findings` are worst first. A release has only the stages that apply to it.
pub fn trace(facts: &Facts, findings: &[Finding]) -> Vec<TraceStep> {
    let mut steps = Vec::new();
    for key in lineage(facts).into_iter().rev() {
        let source = facts.store.appliers.get(key).and_then(|applier| applier.source.as_ref());
        if let Some(step) = source.map(|source| source_step(facts, source))
            && !steps.contains(&step)
        {
            steps.push(step);
        }
        steps.push(applier_step(facts, key));
    }
    steps.extend(facts.hr().map(helm_release_step));
    steps.extend([chart_step(facts), revision_step(facts), objects_step(facts), workloads_step(facts)]);
    for step in &mut steps {
        let stops_here = |finding: &&Finding| finding.is_problem() && finding.code.stage == Some(step.stage);
        if let Some(finding) = findings.iter().find(stops_here) {
            // Without a controller, the status says nothing about the present.
            let is_stale = finding.code == checks::controller_down::CODE;
            step.state = if is_stale { StageState::Unknown } else { StageState::Stopped };
            step.detail = finding.summary.to_string();
        }
    }
    steps
}

fn source_step(facts: &Facts, key: &SourceKey) -> TraceStep {
    let step = TraceStep::new(Stage::Source, key);
    let Some(source) = facts.store.source(key) else {
        let is_absent =
            key.known_kind().is_some_and(|kind| facts.store.would_show(Feed::Sources(kind), &key.namespace));
        return step.with(StageState::Unknown, if is_absent { "it was not found" } else { "it has not been read" });
    };
    let step = step.at(&source.revision);
    match source_blockage(source) {
        Some(blockage) => step.with(StageState::Stopped, format!("it {}", blockage.predicate)),
        None if source.revision.is_empty() => step.with(StageState::Waiting, "it has fetched nothing yet"),
        None => step,
    }
}

fn applier_step(facts: &Facts, key: &ApplierKey) -> TraceStep {
    let applier = facts.store.appliers.get(key);
    let step = TraceStep::new(Stage::Kustomization, key).at(applier.map_or("", |applier| &applier.revision_in_cluster));
    if let Some(blockage) = applier_blockage(facts.upstream(), key) {
        let is_root = blockage.root == Root::of_applier(key);
        let detail = if is_root { format!("it {}", blockage.predicate) } else { blockage.sentence() };
        return step.with(StageState::Stopped, detail);
    }
    if facts.store.umbrella(key).is_some() {
        return step;
    }
    let Some(applier) = applier else {
        // One that is absent has not stopped anything for certain, because it may apply from another cluster.
        let why = if is_absent(facts.upstream(), key) { "it is not in this cluster" } else { "it has not been read" };
        return step.with(StageState::Unknown, why);
    };
    if applier.is_waiting_for_dependency() {
        step.with(StageState::Waiting, "it waits for a dependency")
    } else if source_of(facts.upstream(), key).is_some_and(|source| is_behind(applier, source)) {
        step.with(StageState::Waiting, "it has not yet applied the newest revision of its source")
    } else {
        step
    }
}

fn helm_release_step(hr: &HelmRelease) -> TraceStep {
    let step = TraceStep::new(Stage::HelmRelease, &hr.key);
    if hr.is_suspended() {
        step.with(StageState::Stopped, "it is suspended")
    } else if let Some(opt_out) = hr.applier.opt_out {
        step.with(StageState::Stopped, format!("it is marked {}", opt_out.mark()))
    } else if hr.blocked_by(Obstacle::Dependency).is_some() {
        step.with(StageState::Waiting, "it waits for a dependency")
    } else if hr.observed_generation < hr.generation && !hr.is_acting() && hr.obstacle().is_none() {
        step.with(StageState::Waiting, "the controller has not seen the newest spec yet")
    } else {
        step
    }
}

fn chart_step(facts: &Facts) -> TraceStep {
    let read = facts.newest().map(|newest| &newest.chart);
    let deployed = read.or(facts.hr().and_then(|hr| hr.history.first()).map(|reported| &reported.chart));
    let name = deployed.map(|chart| chart.name.as_str()).or(facts.hr().map(|hr| hr.chart_name.as_str()));
    let step = TraceStep::new(Stage::Chart, &name.unwrap_or_default()).at(deployed.map_or("", |chart| &chart.version));
    let Some(hr) = facts.hr() else { return step };
    let resolved = facts.store.chart_source(hr).filter(|source| source.key.is(SourceKind::HelmChart));
    let step = match resolved {
        Some(source) if !source.revision.is_empty() => step.at(&source.revision),
        Some(_) | None => step,
    };
    if hr.blocked_by(Obstacle::Source).is_some() { step.with(StageState::Waiting, "it is being fetched") } else { step }
}

fn revision_step(facts: &Facts) -> TraceStep {
    let release = facts.release;
    let step = TraceStep::new(Stage::Revision, &format!("{}/{}", release.storage_namespace(), release.helm_name()));
    let number = release.newest().map(|record| record.revision).or(facts.hr().and_then(|hr| hr.known_revision));
    let Some(number) = number else { return step.with(StageState::Waiting, "no revision has been found") };
    let (step, status) = (step.at(&number.to_string()), facts.status());
    // An attempt that fails before it stores a revision leaves the one before it deployed.
    if status == Status::Deployed && facts.hr().is_some_and(|hr| hr.is_at_work() && !hr.is_suspended()) {
        return step.with(StageState::Waiting, "deployed, and Flux is still at work on the release");
    }
    let state = match status {
        Status::Deployed => StageState::Ok,
        Status::Failed | Status::Uninstalled => StageState::Stopped,
        _ if status.is_in_flight() => StageState::Waiting,
        _ => StageState::Unknown,
    };
    step.with(state, status.name())
}

fn objects_step(facts: &Facts) -> TraceStep {
    let objects = &facts.objects;
    if !objects.tree.is_listed {
        return TraceStep::new(Stage::Objects, &"objects").with(StageState::Unknown, "they have not been read");
    }
    let step = TraceStep::new(Stage::Objects, &count(objects.tree.members.len(), "object"));
    // Workloads, and the Services that wait for their pods, have the next stage.
    let mut unready = objects.all().filter(|(_, member, status)| {
        status.is_unready()
            && member.workload().is_none()
            && (*status == ObjectStatus::Broken || member.quote().is_some())
    });
    let unjudged = objects.counts().of(ObjectStatus::Unjudged);
    if let Some((place, member, status)) =
        unready.clone().find(|(.., status)| *status == ObjectStatus::Broken).or_else(|| unready.next())
    {
        let state = if status == ObjectStatus::Broken { StageState::Stopped } else { StageState::Waiting };
        step.with(state, objects.describe(objects.chain_from(place).last().unwrap_or(&member)))
    } else if let Some(member) = objects.unread().next().map(|(member, _)| member).or(objects.not_understood()) {
        step.with(StageState::Unknown, objects.describe(member))
    } else if objects.tree.is_cut_short {
        step.with(StageState::Unknown, "there are more, which were not judged")
    } else if unjudged == objects.tree.members.len() {
        step.with(StageState::Unknown, "none of them reports a status")
    } else if unjudged > 0 {
        step.with(StageState::Ok, format!("{unjudged} of them not judged"))
    } else {
        step
    }
}

fn workloads_step(facts: &Facts) -> TraceStep {
    let health = &facts.health;
    let (ready, wanted) = health.pods();
    let step = TraceStep::new(Stage::Workloads, &format!("pods {ready}/{wanted}"));
    match health.serving {
        None => TraceStep::new(Stage::Workloads, &"pods").with(StageState::Unknown, health.unknown_because),
        Some(Serving::Idle) => step.with(StageState::Ok, "no pods are expected to run"),
        Some(_) if !health.missing.is_empty() || health.troubled().next().is_some() => {
            // During a rollout the old pods can make up the whole count.
            let is_count_full = health.missing.is_empty() && ready >= wanted;
            step.with(StageState::Stopped, if is_count_full { "new pods are not ready" } else { "pods are not ready" })
        }
        Some(Serving::Up) if health.workloads.iter().any(|it| it.workload.paused_rollout.is_some()) => {
            step.with(StageState::Waiting, "some pods still run the old version")
        }
        Some(_) if health.has_broken_pod => step.with(StageState::Stopped, "pods are not ready"),
        Some(_) if wanted == 0 => step.with(StageState::Unknown, "no pod runs"),
        Some(_) if health.is_settled() && ready >= wanted => step,
        Some(_) => step.with(StageState::Waiting, "pods are starting"),
    }
}

#[cfg(test)]
mod tests {
    use super::StageState::{Ok, Stopped, Unknown};
    use super::*;
    use crate::diagnose::diagnose;
    use crate::diagnose::testing::*;

    fn states(scene: Scene) -> Vec<(Stage, StageState)> {
        let steps = scene.with_facts(|facts| trace(facts, &diagnose(facts, &[])));
        steps.iter().map(|step| (step.stage, step.state)).collect()
    }

    #[test]
    fn a_change_stops_at_one_stage() {
        let scene = Scene::managed(|hr| hr.with("metadata.labels", applied_by("apps")))
            .source(git_repository(APPLIED, 60))
            .kustomization(kustomization("apps", "False", "BuildFailed"))
            .workload(serving(2, 2));
        let expected = [
            (Stage::Source, Ok),
            (Stage::Kustomization, Stopped),
            (Stage::HelmRelease, Ok),
            (Stage::Chart, Ok),
            (Stage::Revision, Ok),
            (Stage::Objects, Ok),
            (Stage::Workloads, Ok),
        ];
        assert_eq!(states(scene), expected);
    }

    #[test]
    fn a_deployed_revision_gets_no_tick_while_flux_tries_for_another() {
        for (is_suspended, expected) in [(false, StageState::Waiting), (true, Ok)] {
            let scene = Scene::managed(|hr| {
                hr.with("spec.suspend", is_suspended).condition(
                    "Ready",
                    "Unknown",
                    "Progressing",
                    "Running 'upgrade' action",
                    0,
                )
            });
            assert!(states(scene).contains(&(Stage::Revision, expected)));
        }
    }

    #[test]
    fn a_plain_helm_release_begins_at_its_chart_and_what_was_not_judged_is_not_green() {
        let scene = Scene::new([Rev::new(1).status("failed")]).live(|_| ());
        let expected =
            [(Stage::Chart, Ok), (Stage::Revision, Stopped), (Stage::Objects, Unknown), (Stage::Workloads, Ok)];
        assert_eq!(states(scene), expected);
    }
}
