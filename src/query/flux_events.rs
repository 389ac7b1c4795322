//! What Flux's events add to the timeline: commits, prunes, tests, drift, uninstalls and failures.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::happening::{Happening, HappeningKind};
use crate::cluster::{BlindSpot, Resource, group_of};
use crate::flux::{Family, HrKey, short_revision};
use crate::k8s::Event;
use crate::session::{ClusterId, ReleaseRef, Selection, Session};
use crate::store::{Freshness, ReleaseId, ReleaseReader};
use crate::text::some_of;

/// Kubernetes puts this before the tenth and later of an object's similar events within ten minutes.
const COMBINED: &str = "(combined from similar events): ";
/// After this many events of one object and type in a burst, a controller sends one every five minutes.
const BURST: i64 = 25;
const REFILL: SignedDuration = SignedDuration::from_mins(5);
const APPLIED_REVISION: &str = "kustomize.toolkit.fluxcd.io/revision";

#[derive(Default)]
pub struct FluxEvents {
    by_release: BTreeMap<ReleaseRef, Vec<ToldEvent>>,
    pub blind_spots: Vec<BlindSpot>,
}

pub struct ToldEvent {
    happening: Happening,
    /// The event, if the summary is its own message.
    quoted: Option<Event>,
}

impl ToldEvent {
    pub fn read_by(self, reader: &ReleaseReader) -> Happening {
        self.quoted.inspect(|event| reader.note_event(event));
        self.happening
    }
}

impl FluxEvents {
    pub async fn read(session: &Session, selection: &Selection, since: Timestamp) -> Self {
        let mut events = Self::default();
        if !session.snapshot().store.has_flux() {
            return events;
        }
        let cluster = &session.shared.cluster;
        let (of_releases, of_appliers) =
            tokio::join!(list(session, selection, "HelmRelease"), list(session, selection, "Kustomization"));
        for (listed, blind_spots) in [of_releases, of_appliers] {
            events.blind_spots.extend(blind_spots.iter().map(|spot| cluster.locate(spot)));
            events.blind_spots.extend(dropped_events(&listed, since).map(|spot| cluster.locate(&spot)));
            for told in listed.iter().flat_map(|event| tell(cluster, event)) {
                if told.happening.time >= since {
                    events.by_release.entry(told.happening.release.clone()).or_default().push(told);
                }
            }
        }
        events
    }

    /// Only the release's own reader can tell what is secret in these.
    pub fn take(&mut self, id: &ReleaseRef) -> Vec<ToldEvent> {
        self.by_release.remove(id).unwrap_or_default()
    }

    /// All that has not been taken. Nothing says what was secret in those releases, so messages are withheld.
    pub fn of_deleted_releases(self) -> Vec<Happening> {
        let withheld = |told: ToldEvent| match told.quoted {
            Some(event) => Happening { summary: event.reason, ..told.happening },
            None => told.happening,
        };
        self.by_release.into_values().flatten().map(withheld).collect()
    }
}

async fn list(session: &Session, selection: &Selection, kind: &str) -> (Vec<Event>, Option<BlindSpot>) {
    let query = Resource::EVENT.all().having(format!("involvedObject.kind={kind}")).cached();
    let (listed, reach) = session.shared.access.read(&query, Freshness::Cached).await;
    // A HelmRelease's events are in its own namespace. Those of the Kustomization that applies it can be anywhere.
    let has_selected = !selection.namespaces.is_empty() && selection.namespaces.iter().all(|it| reach.covers(it));
    let spot = reach.blind_spot(format!("the events of {kind}s")).filter(|_| !has_selected || kind != "HelmRelease");
    (listed.iter().filter_map(Event::new).collect(), spot)
}

/// The Kustomizations that have sent more events than Kubernetes lets through.
fn dropped_events(events: &[Event], since: Timestamp) -> Option<BlindSpot> {
    let mut sent: BTreeMap<String, Vec<&Event>> = BTreeMap::new();
    for event in events.iter().filter(|event| event.object.kind == "Kustomization" && !event.is_warning) {
        sent.entry(format!("{}/{}", event.namespace, event.object.name)).or_default().push(event);
    }
    let is_throttled = |events: &Vec<&Event>| {
        let first = events.iter().filter_map(|event| event.first_seen).min();
        let last = events.iter().filter_map(|event| event.last_seen).max().filter(|last| *last >= since);
        let refills = first.zip(last).map(|(first, last)| last.duration_since(first).as_secs() / REFILL.as_secs());
        refills.is_some_and(|refills| events.iter().map(|event| event.count).sum::<i64>() >= BURST + refills)
    };
    let names: Vec<&String> = sent.iter().filter(|(_, events)| is_throttled(events)).map(|(name, _)| name).collect();
    let what = format!("every commit of Kustomization {}", some_of(&names, 3));
    (!names.is_empty()).then(|| BlindSpot::new(what, "after 25 events in a burst, only one is kept every five minutes"))
}

fn tell(cluster: &ClusterId, event: &Event) -> Vec<ToldEvent> {
    if event.object.kind == "HelmRelease" {
        return Vec::from_iter(of_helm_release(cluster, event));
    }
    if event.is_warning {
        return Vec::new();
    }
    let message = event.message.strip_prefix(COMBINED).unwrap_or(&event.message);
    message.lines().filter_map(|line| of_applied_line(cluster, event, line)).flatten().collect()
}

fn of_helm_release(cluster: &ClusterId, event: &Event) -> Option<ToldEvent> {
    // A successful install, upgrade or rollback is told by its revision.
    let kind = match event.reason.as_str() {
        "TestSucceeded" | "TestFailed" => HappeningKind::Test,
        "DriftDetected" | "DriftCorrected" | "DriftCorrectionFailed" => HappeningKind::Drift,
        "UninstallSucceeded" | "UninstallFailed" => HappeningKind::Uninstall,
        _ if event.is_warning => HappeningKind::Failure,
        _ => return None,
    };
    let is_legacy = group_of(&event.object.api_version) == Family::Legacy.group();
    let family = if is_legacy { Family::Legacy } else { Family::Flux };
    let key = HrKey { namespace: event.namespace.clone(), name: event.object.name.clone(), family };
    let happening = happening(cluster, key, event, kind, event.message.clone())?;
    Some(ToldEvent { happening, quoted: Some(event.clone()) })
}

/// kustomize-controller writes a line such as `HelmRelease/shop/web configured` for each object that it changed.
fn of_applied_line(cluster: &ClusterId, event: &Event, line: &str) -> Option<Vec<ToldEvent>> {
    let (object, verb) = line.trim().strip_prefix("HelmRelease/")?.split_once(' ')?;
    let (namespace, name) = object.split_once('/')?;
    let (kind, done) = match verb {
        "created" => (HappeningKind::Commit, "created"),
        "configured" => (HappeningKind::Commit, "changed"),
        "deleted" => (HappeningKind::Prune, "deleted"),
        _ => return None,
    };
    let summary = format!("Kustomization {}/{} {done} the HelmRelease", event.namespace, event.object.name);
    let revision = event.annotations.get(APPLIED_REVISION).filter(|_| !event.message.starts_with(COMBINED));
    let named = revision.map(|revision| format!("{}: {summary}", short_revision(revision)));
    let key = HrKey { namespace: namespace.into(), name: name.into(), family: Family::Flux };
    let last = happening(cluster, key, event, kind, summary)?;
    // An event that is repeated keeps its first annotations, so the commit is known only for its first time.
    let happenings = match named {
        // Its count is that of all the events that were combined.
        None if event.message.starts_with(COMBINED) => vec![Happening { first_time: last.time, count: 1, ..last }],
        None => vec![last],
        Some(summary) if last.count == 1 => vec![Happening { summary, ..last }],
        Some(summary) => vec![
            Happening { summary, time: last.first_time, count: 1, ..last.clone() },
            Happening { first_time: last.time, count: last.count - 1, ..last },
        ],
    };
    Some(happenings.into_iter().map(|happening| ToldEvent { happening, quoted: None }).collect())
}

fn happening(
    cluster: &ClusterId,
    key: HrKey,
    event: &Event,
    kind: HappeningKind,
    summary: String,
) -> Option<Happening> {
    let time = event.last_seen?;
    Some(Happening {
        first_time: event.first_seen.unwrap_or(time).min(time),
        count: event.count.max(1),
        is_failure: event.is_warning,
        ..Happening::new(cluster.release(ReleaseId::Managed(key)), time, kind, summary)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(message: &str, count: i64) -> Event {
        let event = serde_json::json!({
            "metadata": {"namespace": "flux-system", "annotations": {APPLIED_REVISION: "main@sha1:aaaaaaaaaa"}},
            "involvedObject": {"kind": "Kustomization", "name": "apps"}, "message": message, "count": count,
            "firstTimestamp": "2026-03-01T12:00:00Z", "lastTimestamp": "2026-03-01T12:02:00Z",
        });
        Event::new(&event).unwrap()
    }

    #[test]
    fn a_commit_is_named_only_at_the_time_that_it_is_known_for() {
        let told = |message: &str, count: i64| -> Vec<(i64, bool)> {
            let told = tell(&ClusterId::default(), &applied(message, count)).into_iter().map(|told| told.happening);
            told.map(|it| (it.time.as_second() % 3600 / 60, it.summary.contains("aaaaaaa"))).collect()
        };
        assert_eq!(told("HelmRelease/shop/web configured", 1), [(2, true)]);
        assert_eq!(told("HelmRelease/shop/web configured", 3), [(0, true), (2, false)]);
        assert_eq!(told("(combined from similar events): HelmRelease/shop/web configured", 2), [(2, false)]);
    }

    #[test]
    fn a_burst_of_events_is_said_to_have_gaps() {
        let has_gaps = |count| dropped_events(&[applied("Reconciliation finished", count)], Timestamp::MIN).is_some();
        assert_eq!([has_gaps(24), has_gaps(25)], [false, true]);
    }
}
