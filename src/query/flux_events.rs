//! What Flux's events add to the timeline: commits, prunes, tests, drift, uninstalls and failures.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::happening::{Happening, HappeningKind};
use crate::cluster::{BlindSpot, Resource, group_of};
use crate::flux::{Family, HrKey, short_revision};
use crate::k8s::Event;
use crate::session::{ClusterId, ReleaseRef, Selection, Session};
use crate::store::{Freshness, ReleaseId, ReleaseReader};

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

fn tell(cluster: &ClusterId, event: &Event) -> Vec<ToldEvent> {
    if event.object.kind == "HelmRelease" {
        return Vec::from_iter(of_helm_release(cluster, event));
    }
    if event.is_warning {
        return Vec::new();
    }
    event.message.lines().filter_map(|line| of_applied_line(cluster, event, line)).collect()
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
fn of_applied_line(cluster: &ClusterId, event: &Event, line: &str) -> Option<ToldEvent> {
    let (object, verb) = line.trim().strip_prefix("HelmRelease/")?.split_once(' ')?;
    let (namespace, name) = object.split_once('/')?;
    let (kind, done) = match verb {
        "created" => (HappeningKind::Commit, "created"),
        "configured" => (HappeningKind::Commit, "changed"),
        "deleted" => (HappeningKind::Prune, "deleted"),
        _ => return None,
    };
    let mut summary = format!("Kustomization {}/{} {done} the HelmRelease", event.namespace, event.object.name);
    if let Some(revision) = event.annotations.get(APPLIED_REVISION) {
        summary = format!("{}: {summary}", short_revision(revision));
    }
    let key = HrKey { namespace: namespace.into(), name: name.into(), family: Family::Flux };
    Some(ToldEvent { happening: happening(cluster, key, event, kind, summary)?, quoted: None })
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
