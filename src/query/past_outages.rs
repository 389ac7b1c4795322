//! The outages that have ended, as far as the cluster still shows them. Events last for about an hour.

use std::collections::HashMap;

use jiff::Timestamp;

use super::happening::Episode;
use super::target::Target;
use crate::cluster::{BlindSpot, Resource};
use crate::diagnose::{Root, State};
use crate::k8s::{Event, FaultKind, GRACE, LiveWorkload, Pod, PodFault};
use crate::session::{Selection, Session};
use crate::store::Freshness;
use crate::text::is_older_than;

/// The warnings that say that a pod cannot serve, by namespace.
pub struct PodWarnings(HashMap<String, Vec<(Event, &'static str)>>);

impl PodWarnings {
    pub async fn read(session: &Session, selection: &Selection, since: Timestamp) -> (Self, Option<BlindSpot>) {
        let query = Resource::EVENT.all().having("type=Warning,involvedObject.kind=Pod").cached();
        let (listed, reach) = session.shared.access.read(&query, Freshness::Cached).await;
        let mut by_namespace: HashMap<String, Vec<_>> = HashMap::new();
        for event in listed.iter().filter_map(Event::new).filter(|event| event.last_seen >= Some(since)) {
            if let Some(words) = PodFault::from_event(&event).and_then(|fault| in_the_past(fault.kind())) {
                by_namespace.entry(event.namespace.clone()).or_default().push((event, words));
            }
        }
        let spot = reach.blind_spot("the events of pods").filter(|_| !selection.is_covered_by(&reach));
        (Self(by_namespace), spot)
    }

    /// A release that is still in trouble has its findings to tell of that.
    pub async fn outage_of(&self, target: &Target) -> Option<Episode> {
        let row = target.row();
        if row.problems().any(|finding| finding.state() <= State::Failing) {
            return None;
        }
        let workloads = target.snapshot.store.workloads.annotated_for(&row.target_namespace, row.helm_name());
        let ended = workloads.filter(|workload| !workload.is_unsettled()).filter_map(|it| self.of_workload(target, it));
        let (mut episode, event) = ended.min_by_key(|(episode, _)| (episode.state, episode.began))?;
        if event.reason == "NodeNotReady" {
            // Only the pod says which node it was, if it is still there.
            let pod = target.reader.client().get(&Resource::POD.at(&event.namespace, &event.object.name)).await;
            let pod = pod.ok().flatten().map(|pod| Pod::new(&pod)).filter(|pod| pod.created <= event.first_seen);
            episode.root = pod.map(|pod| Root::Node(pod.node));
            episode.summary = episode.root.as_ref().map_or(episode.summary, |node| format!("{node} was not ready"));
        }
        Some(episode)
    }

    fn of_workload(&self, target: &Target, workload: &LiveWorkload) -> Option<(Episode, &Event)> {
        let key = &workload.key;
        let own = || {
            self.0
                .get(&key.namespace)
                .into_iter()
                .flatten()
                .filter(|(event, _)| event.concerns(key.kind.as_ref(), &key.namespace, &key.name))
        };
        let (first, words) = own().min_by_key(|(event, _)| event.first_seen)?;
        let began = first.first_seen?;
        // Only a Deployment says when it became available again. Old pods may have served all along.
        let recovered = workload.available_since.filter(|time| *time > began);
        let last_warning = own().filter_map(|(event, _)| event.last_seen).max();
        // A later deploy may have made it unavailable once more. Then the first one after the trouble is the better guess.
        let deploys = target.release().records.iter().filter_map(|record| record.created);
        let since_trouble =
            Vec::from_iter(deploys.filter(|time| Some(*time) >= last_warning && Some(*time) <= recovered));
        let ended = if let [cure, _, ..] = since_trouble.as_slice() { *cure } else { recovered.or(last_warning)? };
        let state = match recovered {
            Some(_) if workload.wanted == 1 => State::Down,
            Some(_) => State::Degraded,
            None => State::Failing,
        };
        let episode = Episode::new(target.row().id.clone(), state, format!("a pod of {key} {words}"), Some(began));
        is_older_than(Some(began), GRACE, ended).then_some((Episode { ended: Some(ended), ..episode }, first))
    }
}

/// For the faults that stop a pod from serving. The event's own message could quote a secret.
fn in_the_past(kind: FaultKind) -> Option<&'static str> {
    match kind {
        FaultKind::Crash | FaultKind::OutOfMemory => Some("was in a crash loop"),
        FaultKind::NodeLost => Some("was on a node that was not ready"),
        FaultKind::ImagePull => Some("could not pull its image"),
        FaultKind::MissingConfig => Some("lacked a Secret or a ConfigMap"),
        FaultKind::CannotStart | FaultKind::UnboundClaim => Some("could not start"),
        FaultKind::Evicted => Some("was evicted"),
        // Pods wait for a node and fail their probes in every rollout.
        FaultKind::Unschedulable
        | FaultKind::NotReady
        | FaultKind::SchedulingGate
        | FaultKind::Terminating
        | FaultKind::Quota
        | FaultKind::Admission => None,
    }
}
