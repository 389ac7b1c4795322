//! What Flux's events add to the timeline: commits, prunes, tests, drift, uninstalls and failures.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::commits::inputs_of;
use super::happening::{Happening, HappeningKind};
use super::target::Target;
use crate::cluster::{BlindSpot, Resource, group_of};
use crate::diagnose::{ReleaseInputs, Root};
use crate::flux::{ApplierKey, ApplierKind, Family, GitEvent, GitNews, HrKey, Written};
use crate::k8s::{Event, Kind, ObjectId};
use crate::session::{ClusterId, ReleaseRef, Selection, Session};
use crate::store::{AppliedWrite, Freshness, ReleaseId, ReleaseReader, Store, WriteCause};
use crate::text::some_of;

/// After this many events of one object and type in a burst, a controller sends one every five minutes.
const BURST: i64 = 25;
const REFILL: SignedDuration = SignedDuration::from_mins(5);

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
        let snapshot = session.snapshot();
        let store = &snapshot.store;
        if !store.has_flux() {
            return events;
        }
        let cluster = &session.shared.cluster;
        let query = Resource::EVENT.all().having("involvedObject.kind=HelmRelease").cached();
        let (listed, reach) = session.shared.access.read(&query, Freshness::Cached).await;
        let selected = snapshot.releases.iter().filter(|it| it.row.is_in(selection));
        let appliers = BTreeSet::from_iter(selected.filter_map(|it| it.release.hr.found()?.applier.kustomization()));
        let is_in_view = |namespace: &str, name: &str| {
            selection.has_namespace(namespace)
                || appliers.iter().any(|key| key.namespace == namespace && key.name == name)
        };
        let unread = reach.blind_spot("the events of HelmReleases").filter(|_| !selection.is_covered_by(&reach));
        events.blind_spots.extend(
            unread.into_iter().chain(dropped_events(store, since, is_in_view)).map(|spot| cluster.locate(&spot)),
        );
        let own = listed.iter().filter_map(Event::new).filter_map(|event| of_helm_release(cluster, &event));
        let of_gone =
            of_gone_helm_releases(cluster, store).into_iter().map(|happening| ToldEvent { happening, quoted: None });
        for told in own.chain(of_gone).filter(|told| told.happening.time >= since) {
            events.by_release.entry(told.happening.release.clone()).or_default().push(told);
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

/// The Kustomizations that have sent more events than Kubernetes lets through.
fn dropped_events(store: &Store, since: Timestamp, is_in_view: impl Fn(&str, &str) -> bool) -> Option<BlindSpot> {
    let mut sent: BTreeMap<String, Vec<&GitEvent>> = BTreeMap::new();
    for event in store.git_events.values().filter(|it| matches!(it.news, GitNews::Wrote(_) | GitNews::Finished(_))) {
        let (_, namespace, name) = &event.subject;
        if is_in_view(namespace, name) {
            sent.entry(format!("{namespace}/{name}")).or_default().push(event);
        }
    }
    let is_throttled = |events: &Vec<&GitEvent>| {
        let first = events.iter().map(|event| event.first).min();
        let last = events.iter().map(|event| event.last).max().filter(|last| *last >= since);
        let refills = first.zip(last).map(|(first, last)| last.duration_since(first).as_secs() / REFILL.as_secs());
        refills.is_some_and(|refills| events.iter().map(|event| event.sent).sum::<i64>() >= BURST + refills)
    };
    let names: Vec<&String> = sent.iter().filter(|(_, events)| is_throttled(events)).map(|(name, _)| name).collect();
    let what = format!("every commit of Kustomization {}", some_of(&names, 3));
    (!names.is_empty()).then(|| BlindSpot::new(what, "after 25 events in a burst, only one is kept every five minutes"))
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
    let time = event.last_seen?;
    let happening = Happening {
        first_time: event.first_seen.unwrap_or(time).min(time),
        count: event.count.max(1),
        is_failure: event.is_warning,
        ..Happening::new(cluster.release(ReleaseId::Managed(key)), time, kind, event.message.clone())
    };
    Some(ToldEvent { happening, quoted: Some(event.clone()) })
}

/// What its Kustomizations have written to a release's HelmRelease and values.
pub fn writes_to(target: &Target) -> Vec<Happening> {
    let mut happenings = Vec::new();
    for input in inputs_of(target).iter().flat_map(ReleaseInputs::own) {
        let Some(applier) = &input.writes.applier else { continue };
        let writes = target.snapshot.store.applied_writes(&input);
        happenings.extend(writes.iter().map(|write| of_write(&target.row().id, applier, &input.id, write)));
    }
    happenings
}

/// The same for those that only events still tell of.
fn of_gone_helm_releases(cluster: &ClusterId, store: &Store) -> Vec<Happening> {
    let mut written = BTreeSet::new();
    for event in store.git_events.values() {
        let GitNews::Wrote(objects) = &event.news else { continue };
        let (_, namespace, name) = event.subject.clone();
        let applier = ApplierKey { kind: ApplierKind::Kustomization, namespace, name };
        for (_, namespace, name) in objects.keys().filter(|(kind, ..)| kind == "HelmRelease").cloned() {
            written.insert((applier.clone(), HrKey { namespace, name, family: Family::Flux }));
        }
    }
    written.retain(|(applier, key)| {
        store.helm_releases.get(key).is_none_or(|hr| hr.applier.key.as_ref() != Some(applier))
    });
    let mut happenings = Vec::new();
    for (applier, key) in written {
        let id = Kind::new(key.family.group(), "HelmRelease").at(&key.namespace, &key.name);
        let release = cluster.release(ReleaseId::Managed(key));
        happenings
            .extend(store.reported_writes(&applier, &id).iter().map(|write| of_write(&release, &applier, &id, write)));
    }
    happenings
}

fn of_write(release: &ReleaseRef, applier: &ApplierKey, object: &ObjectId, write: &AppliedWrite) -> Happening {
    let object = if object.kind == "HelmRelease" { "the HelmRelease".into() } else { object.to_string() };
    let done = format!("{applier} {} {object}", write.written);
    let (kind, summary) = match &write.cause {
        WriteCause::Commit(commit) if write.written == Written::Deleted => {
            (HappeningKind::Prune, format!("{commit}: {done}"))
        }
        _ if write.written == Written::Deleted => (HappeningKind::Prune, done),
        WriteCause::Commit(_) => (HappeningKind::Commit, done),
        WriteCause::Unknown => (HappeningKind::Commit, format!("{done}; no commit is known for that")),
        WriteCause::Repeat => (HappeningKind::Drift, format!("{applier} set {object} to what Git already had")),
    };
    let root = write.cause.commit().cloned().map(Root::Commit);
    Happening { root, ..Happening::new(release.clone(), write.time, kind, summary) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Feed, Item, Update};

    fn after_event(message: &str, count: i64) -> Store {
        let annotations = serde_json::json!({"kustomize.toolkit.fluxcd.io/revision": "main@sha1:aaaaaaaaaa"});
        let event = serde_json::json!({
            "metadata": {"namespace": "flux-system", "annotations": annotations},
            "involvedObject": {"kind": "Kustomization", "name": "apps"}, "message": message, "count": count,
            "firstTimestamp": "2026-03-01T12:00:00Z", "lastTimestamp": "2026-03-01T12:02:00Z",
        });
        let event = GitEvent::new(&Event::new(&event).unwrap()).unwrap();
        let mut store = Store::default();
        store.apply(Feed::ApplierEvents, Update::Applied(Item::GitEvent(event.into())));
        store
    }

    #[test]
    fn a_prune_is_told_although_the_kustomization_is_gone_too() {
        let told = of_gone_helm_releases(&ClusterId::default(), &after_event("HelmRelease/shop/web deleted", 1));
        let told = Vec::from_iter(told.iter().map(|it| (it.release.to_string(), it.kind)));
        assert_eq!(told, [("shop/web".into(), HappeningKind::Prune)]);
    }

    #[test]
    fn a_burst_of_events_is_said_to_have_gaps() {
        let has_gaps = |count| {
            dropped_events(&after_event("Reconciliation finished", count), Timestamp::MIN, |_, _| true).is_some()
        };
        assert_eq!([has_gaps(24), has_gaps(25)], [false, true]);
    }
}
