use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::diagnose::{Cause, Check, Code, Facts, Finding, LiveObject, Presence, Remedy, Severity, Stage, State};
use crate::helm::{Status, Summary, Workload};
use crate::k8s::{LiveWorkload, ObjectId, Rollout, WorkloadKey};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "config-not-rolled",
    meaning: "Pods still run with an old ConfigMap or Secret.",
    explanation: EXPLANATION,
    fix: Some("Restarts the pods"),
    severities: &[Severity::Warning],
    state: State::Outdated,
    stage: Some(Stage::Workloads),
    needs_live_objects: true,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
An upgrade changed one of the release's ConfigMaps or Secrets, but a pod that uses it has not restarted since.
`hrtop diff manifest NAME` shows what the last upgrade changed.

1. Check that the app does not reload its configuration by itself.
2. Run the fix. It restarts the affected workloads, each by its own update strategy.
3. In the chart, add a checksum annotation to the pod template, so that future changes restart the pods.

The finding has a cause in only one case:

- `misplaced-checksum`: The checksum annotation is on the workload, where it has no effect. Move it to the pod
  template.

hrtop sees only changes that Helm made in the last 10 revisions, or 20 for an open release. It does not report a
workload that has a reloader's annotation or sidecar, or the `OnDelete` strategy.";

const LONGEST_ROLLOUT: SignedDuration = SignedDuration::from_hours(1);

/// The newest revision's workloads that nothing else will restart.
fn watched(revisions: &[Arc<Summary>]) -> impl Iterator<Item = &Workload> {
    revisions
        .iter()
        .take(1)
        .flat_map(|newest| &newest.workloads)
        .filter(|workload| !workload.restarts_itself && !workload.configs.is_empty())
}

/// The workload in each revision, for as long as its pod template stays the same.
fn while_unrolled<'a>(
    workload: &'a Workload,
    revisions: &'a [Arc<Summary>],
) -> impl Iterator<Item = (&'a Summary, &'a Workload)> {
    revisions.iter().map_while(|revision| {
        let then = revision
            .workloads
            .iter()
            .find(|then| then.id == workload.id && then.template_hash == workload.template_hash)?;
        Some((revision.as_ref(), then))
    })
}

/// The config that differs from what a pod started at `started` read, and the revision that last changed it.
/// Without a time, the pod is taken to be as old as its template.
fn changed_since<'a>(
    workload: &'a Workload,
    revisions: &'a [Arc<Summary>],
    started: Option<Timestamp>,
) -> Option<(&'a ObjectId, &'a Summary)> {
    // Creation times are in whole seconds.
    let was_deployed = |revision: &Summary| match (started, revision.deployed_at) {
        (Some(started), Some(deployed)) => started.as_second() >= deployed.as_second(),
        _ => false,
    };
    let unrolled = || while_unrolled(workload, revisions);
    let (_, read) = unrolled().find(|(revision, _)| was_deployed(revision)).or_else(|| unrolled().last())?;
    let config = workload.configs.iter().find(|config| !read.configs.contains(config))?;
    let (revision, _) = unrolled().take_while(|(_, then)| then.configs.contains(config)).last()?;
    Some((&config.0, revision))
}

pub fn needs_older(revisions: &[Arc<Summary>]) -> bool {
    watched(revisions).any(|workload| while_unrolled(workload, revisions).count() == revisions.len())
}

/// Whether every workload that this check watches has replaced its pods since the newest revision, which it then read.
pub fn has_only_newer_pods(facts: &Facts) -> bool {
    let Some(deployed) = facts.newest().and_then(|newest| newest.deployed_at) else { return false };
    // A rollout that the revision before began could have ended after this one, with some pods older than it.
    let previous = facts.hr().and_then(|hr| hr.history.get(1)?.deployed_at);
    let is_own_rollout = previous.is_some_and(|previous| deployed.duration_since(previous) > LONGEST_ROLLOUT);
    let is_since = |time: Option<Timestamp>| time.is_some_and(|time| time.as_second() >= deployed.as_second());
    let is_renewed = |live: &Arc<LiveWorkload>| {
        is_since(live.created) || (is_own_rollout && matches!(live.rollout, Rollout::Finished(end) if is_since(end)))
    };
    watched(&facts.seen.revisions).all(|Workload { id, .. }| {
        let key = WorkloadKey::new(&id.group, &id.kind, &id.namespace, &id.name);
        key.and_then(|key| facts.store.workloads.get(&key)).is_some_and(is_renewed)
    })
}

/// When each of its running pods started, as far as is known.
fn starts(live: Option<&LiveObject>, revisions: &[Arc<Summary>]) -> Vec<Option<Timestamp>> {
    match live {
        // Any of these moments could be the one, until the pods have been read.
        None => revisions.iter().map(|revision| revision.deployed_at).chain([None]).collect(),
        Some(object) if object.presence == Presence::Gone || object.replicas.is_some_and(|(_, wanted)| wanted == 0) => {
            Vec::new()
        }
        Some(object) if object.pods.is_empty() => vec![object.restarted_at],
        Some(object) => object.pods.iter().map(|pod| pod.created.max(object.restarted_at)).collect(),
    }
}

/// A workload whose pods read an earlier version of a ConfigMap or Secret.
struct StaleWorkload<'a> {
    workload: &'a Workload,
    live: Option<&'a LiveObject>,
    config: &'a ObjectId,
    changed_in: &'a Summary,
}

impl<'a> StaleWorkload<'a> {
    fn of(facts: &Facts<'a>, workload: &'a Workload) -> Option<Self> {
        let revisions = &facts.seen.revisions;
        let live = facts.seen.live.iter().flat_map(|live| &live.objects).find(|object| object.id == workload.id);
        let mut starts = starts(live, revisions).into_iter();
        let (config, changed_in) = starts.find_map(|started| changed_since(workload, revisions, started))?;
        Some(Self { workload, live, config, changed_in })
    }

    fn evidence(&self, facts: &Facts) -> Vec<String> {
        let Self { workload, live, config, changed_in } = self;
        let id = &workload.id;
        let revision = changed_in.revision();
        let when = facts.ago(changed_in.deployed_at);
        let mut evidence =
            vec![format!("{config} changed in revision {revision}, {when}; the pod template of {id} did not")];
        if let Some(key) = &workload.misplaced_checksum {
            evidence.push(format!(
                "the annotation {key} is on {id} itself, not on its pod template, so it restarts nothing"
            ));
        }
        if let Some(oldest) = live.and_then(|object| object.pods.iter().min_by_key(|pod| pod.created)) {
            evidence.push(format!("{} was created {}", oldest.address, facts.ago(oldest.created)));
        }
        evidence
    }
}

fn check(facts: &Facts) -> Option<Finding> {
    if facts.newest()?.status != Status::Deployed {
        return None;
    }
    let outdated: Vec<StaleWorkload> =
        watched(&facts.seen.revisions).filter_map(|workload| StaleWorkload::of(facts, workload)).collect();
    let config = outdated.first()?.config;
    let workloads: Vec<ObjectId> = outdated.iter().map(|it| it.workload.id.clone()).collect();
    let summary = format!("{config} changed but {} was not restarted", some_of(&workloads, 2));
    let mut finding = Finding::new(CODE, Severity::Warning, summary)
        .proved(false)
        .evidence(outdated.iter().flat_map(|it| it.evidence(facts)));
    if outdated.iter().any(|it| it.workload.misplaced_checksum.is_some()) {
        finding = finding.cause(Cause::MisplacedChecksum);
    }
    let advice = "Restart the pods, unless the app reloads its configuration by itself. To make future changes \
        restart them, add a checksum annotation to the pod template in the chart.";
    Some(finding.fix(advice, Remedy::Restart(workloads)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    fn scene(image: &str) -> Scene {
        let later = |n: u32| Rev::new(n).minutes_ago(60).objects(vec![config_map("b"), deployment(image)]);
        Scene::new([Rev::new(1), later(2), later(3).with("config.other", 1)])
    }

    #[test]
    fn a_config_change_is_found_behind_later_revisions() {
        let finding = scene("app:1").find(CODE).unwrap();
        assert!(finding.evidence[0].starts_with("ConfigMap/web changed in revision 2"));
    }

    #[test]
    fn a_change_that_was_taken_back_matters_only_to_pods_that_started_in_between() {
        let with = |n: u32, ago: i64, config: &str| {
            Rev::new(n).minutes_ago(ago).objects(vec![config_map(config), deployment("app:1")])
        };
        let scene = || Scene::new([with(1, 90, "a"), with(2, 60, "b"), with(3, 30, "a")]);
        assert_eq!(scene().live(|_| ()).find(CODE), None);
        let restarted = scene().live(|object| object.restarted_at = Some(minutes_ago(45)));
        assert!(restarted.find(CODE).unwrap().evidence[0].contains("revision 3"));
    }

    #[test]
    fn a_new_template_or_a_later_restart_has_rolled_it() {
        assert_eq!(scene("app:2").find(CODE), None);
        assert_eq!(scene("app:1").live(|object| object.restarted_at = Some(minutes_ago(5))).find(CODE), None);
    }
}
