//! Whether a release is serving, which is another question than whether a change can get out.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::cause::Cause;
use super::examination::Examination;
use super::objects::{Objects, Sight, Tree};
use super::trouble::{Trouble, trouble_of};
use crate::k8s::{LiveWorkload, ObjectStatus, WorkloadKey, WorkloadKind};
use crate::store::{Feed, Release, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Serving {
    Up,
    Degraded,
    /// One of its workloads has no ready pod, or no Service reaches one.
    Down,
    /// No pod is wanted.
    Idle,
}

#[derive(Default)]
pub struct Health {
    /// `None` when it is not known.
    pub serving: Option<Serving>,
    /// Why it is not known.
    pub unknown_because: &'static str,
    pub workloads: Vec<WorkloadHealth>,
    /// The workloads that are deployed, and that no longer exist.
    pub missing: Vec<WorkloadKey>,
    /// How many of the pods that its operators run by themselves are ready, and how many there are.
    other_pods: (i64, i64),
    /// Whether one of those is broken.
    pub has_broken_pod: bool,
    /// Whether it is hurt in some other way than by its workloads.
    of_other_objects: Option<Serving>,
}

pub struct WorkloadHealth {
    pub workload: Arc<LiveWorkload>,
    /// What has been wrong with its pods for too long to be a passing thing.
    pub trouble: Option<Trouble>,
}

impl Health {
    /// Judges the release's workloads by their pods, and then all its objects.
    pub fn of(
        release: &Release,
        seen: &Examination,
        store: &Store,
        tree: Arc<Tree>,
        now: Timestamp,
    ) -> (Self, Objects) {
        let judge = |workload: &Arc<LiveWorkload>| WorkloadHealth {
            workload: workload.clone(),
            trouble: trouble_of(workload, seen, now),
        };
        let mut health = Self { workloads: tree.workloads().map(judge).collect(), ..Self::default() };
        let objects = Objects::new(tree, now, |member| {
            let workload = member.workload()?;
            Some(health.workloads.iter().any(|it| it.workload.key == workload.key && it.trouble.is_some()))
        });
        health.add_other_objects(&objects);
        health.conclude(release, seen, store);
        (health, objects)
    }

    fn add_other_objects(&mut self, objects: &Objects) {
        // By the object of the manifest that they run for: how many are ready, and whether any is broken.
        let mut groups: BTreeMap<usize, (usize, bool)> = BTreeMap::new();
        let mut services = Vec::new();
        for (place, member, status) in objects.all() {
            let is_broken = status == ObjectStatus::Broken;
            let id = &member.id;
            if is_broken && matches!(member.sight, Sight::Gone) {
                self.missing.extend(WorkloadKey::new(&id.group, &id.kind, &id.namespace, &id.name));
            }
            if id.kind == "Service" && id.group.is_empty() && status != ObjectStatus::Unjudged {
                services.push(is_broken && member.dangling.is_none_or(|it| it.is_proved) && member.quote().is_none());
            }
            if member.dangling.is_some_and(|it| it.cause == Cause::LeftAtZero && it.is_proved) && is_broken {
                self.of_other_objects = Some(Serving::Down);
            }
            let pod = member.sight.object().and_then(|object| object.pod());
            if pod.is_some_and(|pod| pod.is_server && pod.is_active()) {
                let group = groups.entry(objects.tree.ancestry(place).last().unwrap_or(place)).or_default();
                *group = (group.0 + usize::from(status == ObjectStatus::Ok), group.1 || is_broken);
                self.other_pods = (self.other_pods.0 + i64::from(status == ObjectStatus::Ok), self.other_pods.1 + 1);
            }
        }
        self.has_broken_pod = groups.values().any(|(_, is_broken)| *is_broken);
        let is_cut_off = !services.is_empty() && services.iter().all(|is_dead| *is_dead);
        // Without any pod to go by, a broken object is all that there is to say how it serves.
        let is_all_it_has =
            self.workloads.is_empty() && groups.is_empty() && objects.having(ObjectStatus::Broken).next().is_some();
        if is_cut_off || groups.values().any(|(ready, is_broken)| *ready == 0 && *is_broken) {
            self.of_other_objects = Some(Serving::Down);
        } else if services.contains(&true) || self.has_broken_pod || is_all_it_has {
            self.of_other_objects.get_or_insert(Serving::Degraded);
        }
    }

    fn conclude(&mut self, release: &Release, seen: &Examination, store: &Store) {
        let feeds = WorkloadKind::ALL.map(Feed::workloads);
        let serving = self.sum_up();
        let namespace = seen.revisions.first().map_or(release.target_namespace(), |newest| &newest.namespace);
        self.unknown_because = if release.hr.found().is_some_and(|hr| hr.is_remote) {
            "its workloads are in a remote cluster"
        } else if !store.has_loaded(feeds) {
            "its workloads have not been read yet"
        } else if matches!(serving, Serving::Down | Serving::Degraded) {
            // What can be seen is enough to know that something is wrong, and not enough to know that nothing is.
            ""
        } else if store.is_dump() && self.workloads.is_empty() && self.other_pods.1 == 0 {
            "its workloads are not in the file"
        } else if !store.is_dump() && !feeds.into_iter().all(|feed| store.would_show(feed, namespace)) {
            "its workloads cannot be listed"
        } else if self.workloads.iter().any(|it| !it.workload.is_reported) {
            "its workloads have no status yet"
        } else {
            ""
        };
        self.serving = self.unknown_because.is_empty().then_some(serving);
    }

    /// Whether something other than a workload keeps it from serving at all.
    pub fn is_cut_off(&self) -> bool {
        self.of_other_objects == Some(Serving::Down)
    }

    fn sum_up(&self) -> Serving {
        if self.is_cut_off() || !self.missing.is_empty() || self.workloads.iter().any(WorkloadHealth::has_no_ready_pod)
        {
            Serving::Down
        } else if self.of_other_objects.is_some()
            || self.workloads.iter().any(|it| it.is_short() && it.trouble.is_some())
        {
            Serving::Degraded
        } else if self.pods().1 == 0 {
            Serving::Idle
        } else {
            Serving::Up
        }
    }

    /// The ready and the wanted pods of all its workloads and operators. The extra pods of a rollout do not count.
    pub fn pods(&self) -> (i64, i64) {
        let ready: i64 = self.workloads.iter().map(|it| it.workload.ready.min(it.workload.wanted)).sum();
        let wanted: i64 = self.workloads.iter().map(|it| it.workload.wanted).sum();
        (ready + self.other_pods.0, wanted + self.other_pods.1)
    }

    /// The workloads in trouble, each with its trouble.
    pub fn troubled(&self) -> impl Iterator<Item = (&WorkloadHealth, &Trouble)> {
        self.workloads.iter().filter_map(|it| Some((it, it.trouble.as_ref()?)))
    }

    pub fn is_settled(&self) -> bool {
        self.workloads.iter().all(|it| !it.workload.is_unsettled())
    }
}

impl WorkloadHealth {
    pub fn is_short(&self) -> bool {
        self.workload.is_reported && self.workload.ready < self.workload.wanted
    }

    pub fn has_no_ready_pod(&self) -> bool {
        self.is_short() && self.workload.ready == 0
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::cluster::Error;
    use crate::diagnose::testing::*;
    use crate::k8s::FaultKind;
    use crate::store::{Reach, Update};

    fn verdict(scene: Scene) -> (Option<Serving>, Option<FaultKind>) {
        scene.with_facts(|facts| (facts.health.serving, facts.health.troubled().next().map(|(_, it)| it.kind())))
    }

    fn with_pod(ready: i64, is_rolling: bool, pod: Value) -> Scene {
        let workload = if is_rolling { rolling(ready, 2) } else { serving(ready, 2) };
        Scene::managed(|hr| hr).workload(workload).pods([pod])
    }

    #[test]
    fn a_shortage_is_trouble_only_once_it_has_lasted() {
        use FaultKind::{ImagePull, NotReady, OutOfMemory as Crash};
        use Serving::{Degraded, Down, Up};
        let crashing = |restarts, seconds| waiting_pod("CrashLoopBackOff", restarts, seconds);
        let back_off = warning("Pod", "web-5d8f-abcde", "BackOff", "Back-off restarting failed container", 4);
        let starting = |seconds| waiting_pod("ContainerCreating", 0, seconds);
        for (name, scene, expected) in [
            ("every pod crashes", with_pod(0, false, crashing(1, 60)), (Some(Down), Some(Crash))),
            ("one pod crashes", with_pod(1, false, crashing(1, 60)), (Some(Degraded), Some(Crash))),
            ("one restart just now", with_pod(1, false, crashing(1, 5)), (Some(Up), None)),
            ("one more restart in a long life", with_pod(1, false, crashing(9, 5)), (Some(Up), None)),
            (
                "ready for a moment each time",
                with_pod(1, false, crashing(9, 5)).event(back_off),
                (Some(Degraded), Some(Crash)),
            ),
            ("a slow start in a rollout", with_pod(1, true, starting(200)), (Some(Up), None)),
            ("a slow start after scaling up", with_pod(1, false, starting(200)), (Some(Up), None)),
            ("a start that never ends", with_pod(1, true, starting(900)), (Some(Degraded), Some(NotReady))),
            ("the first pod is starting", with_pod(0, true, starting(60)), (Some(Down), None)),
            ("old pods serve", with_pod(2, true, waiting_pod("ErrImagePull", 0, 1)), (Some(Up), Some(ImagePull))),
        ] {
            assert_eq!(verdict(scene), expected, "{name}");
        }
    }

    #[test]
    fn no_wanted_pod_is_idle_and_no_right_to_look_is_unknown() {
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(serving(0, 0))), (Some(Serving::Idle), None));
        let mut scene = Scene::managed(|hr| hr).workload(serving(2, 2));
        let refused = Update::Listed(Vec::new(), Reach::Nowhere(Error::api(403, "")));
        scene.store.apply(Feed::workloads(WorkloadKind::StatefulSet), refused);
        assert_eq!(verdict(scene), (None, None));
    }

    #[test]
    fn what_the_manifest_does_not_list_or_another_object_controls_is_not_its_own() {
        let mut stray = serving(0, 2);
        stray["metadata"]["namespace"] = "default".into();
        let mut child = serving(0, 2);
        child["metadata"]["name"] = "copy".into();
        child["metadata"]["ownerReferences"] = json!([{"controller": true}]);
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(serving(2, 2)).workload(stray)).0, Some(Serving::Up));
        assert_eq!(verdict(Scene::managed(|hr| hr).workload(child)).0, Some(Serving::Idle));
    }
}
