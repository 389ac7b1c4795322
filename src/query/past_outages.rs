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
    pub async fn outages_of(&self, target: &Target) -> Vec<Episode> {
        let row = target.row();
        if row.problems().any(|finding| finding.state() <= State::Failing) {
            return Vec::new();
        }
        let workloads = target.snapshot.store.workloads.annotated_for(&row.target_namespace, row.helm_name());
        let mut ended =
            Vec::from_iter(workloads.filter(|it| !it.is_unsettled()).flat_map(|it| self.of_workload(target, it)));
        ended.sort_by_key(|(episode, _)| (episode.state, episode.began));
        let mut episodes: Vec<Episode> = Vec::new();
        for (mut episode, event) in ended {
            if episodes.iter().any(|worse| worse.overlaps(&episode)) {
                continue;
            }
            if event.reason == "NodeNotReady" {
                // Only the pod says which node it was, if it is still there.
                let pod = target.reader.client().get(&Resource::POD.at(&event.namespace, &event.object.name)).await;
                let pod = pod.ok().flatten().map(|pod| Pod::new(&pod)).filter(|pod| pod.created <= event.first_seen);
                episode.root = pod.map(|pod| Root::Node(pod.node));
                episode.summary = episode.root.as_ref().map_or(episode.summary, |node| format!("{node} was not ready"));
            }
            episodes.push(episode);
        }
        episodes
    }

    /// Each comes with its first warning.
    fn of_workload(&self, target: &Target, workload: &LiveWorkload) -> Vec<(Episode, &Event)> {
        let key = &workload.key;
        let in_namespace = self.0.get(&key.namespace).into_iter().flatten();
        let own = in_namespace.filter(|(event, _)| event.concerns(key.kind.as_ref(), &key.namespace, &key.name));
        let spells = spells_of(own.collect());
        let deploys = || target.release().records.iter().filter_map(|record| record.created);
        let mut episodes = Vec::new();
        for (index, Spell { first, words, began, last }) in spells.iter().enumerate() {
            // Only a Deployment says when it became available again, and only for the last time.
            let next = spells.get(index + 1).map(|next| next.began);
            let recovered = workload.available_since.filter(|time| next.is_none() && time > began);
            let ended = match Vec::from_iter(deploys().filter(|time| time >= last && Some(*time) <= recovered.or(next)))
                .as_slice()
            {
                // The last of these deploys made it unavailable once more.
                [cure, _, ..] => *cure,
                _ => recovered.unwrap_or(*last),
            };
            // Otherwise old pods may have served all along.
            let state = match recovered {
                Some(_) if workload.wanted == 1 => State::Down,
                Some(_) => State::Degraded,
                None => State::Failing,
            };
            let episode = Episode::new(target.row().id.clone(), state, format!("a pod of {key} {words}"), Some(*began));
            if is_older_than(Some(*began), GRACE, ended) {
                episodes.push((Episode { ended: Some(ended), ..episode }, *first));
            }
        }
        episodes
    }
}

/// Warnings that follow each other without a pause.
struct Spell<'a> {
    first: &'a Event,
    words: &'static str,
    began: Timestamp,
    last: Timestamp,
}

/// The oldest comes first.
fn spells_of<'a>(mut warnings: Vec<&'a (Event, &'static str)>) -> Vec<Spell<'a>> {
    warnings.sort_by_key(|(event, _)| event.first_seen);
    let mut spells: Vec<Spell> = Vec::new();
    for (event, words) in warnings {
        let Some((began, last)) = event.first_seen.zip(event.last_seen) else { continue };
        match spells.last_mut().filter(|spell| !is_older_than(Some(spell.last), GRACE, began)) {
            Some(spell) => spell.last = spell.last.max(last),
            None => spells.push(Spell { first: event, words, began, last }),
        }
    }
    spells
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::testing::minutes_ago;

    #[test]
    fn a_pause_between_warnings_separates_two_outages() {
        let warnings = [(10, 8), (30, 25), (25, 20)].map(|(first, last)| {
            let event = serde_json::json!({
                "involvedObject": {"name": "web"},
                "firstTimestamp": minutes_ago(first),
                "lastTimestamp": minutes_ago(last),
            });
            (Event::new(&event).unwrap(), "crashed")
        });
        let spells = Vec::from_iter(spells_of(warnings.iter().collect()).iter().map(|it| (it.began, it.last)));
        assert_eq!(spells, [(minutes_ago(30), minutes_ago(20)), (minutes_ago(10), minutes_ago(8))]);
    }
}
