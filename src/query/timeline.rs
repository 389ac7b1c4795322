//! What has happened to the releases, and what has been done from this machine.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;

use super::flux_events::{FluxEvents, ToldEvent, writes_to};
use super::happening::{Episode, Happening, HappeningKind};
use super::history::{Revision, history_of};
use super::past_outages::PodWarnings;
use super::target::Target;
use crate::action::{Journal, JournalEntry, RunPhase};
use crate::cluster::{BlindSpot, limits};
use crate::diagnose::Root;
use crate::flux::{Family, HrKey};
use crate::secrets::{Loaded, Secrets};
use crate::session::{ReleaseRef, Selection, Session, Snapshot};
use crate::store::{Freshness, ReleaseId};
use crate::workspace::Workspace;

/// Each release has a part of its own, because what is secret in one release's values need not be in another's.
#[derive(Default)]
pub struct TimelinePart {
    pub revisions: Vec<(ReleaseRef, Revision)>,
    /// All that is not a revision.
    pub happenings: Vec<Happening>,
    /// The outages that the cluster shows to have ended.
    pub episodes: Vec<Episode>,
    pub blind_spots: Vec<BlindSpot>,
}

pub async fn timeline(workspace: &Workspace, selection: &Selection, since: Timestamp) -> Vec<Loaded<TimelinePart>> {
    let mut of_clusters = TimelinePart { blind_spots: workspace.blind_spots(), ..TimelinePart::default() };
    let mut actions = Vec::new();
    match journal(workspace).await {
        Ok(entries) => actions.extend(entries.into_unredacted().0.into_iter().filter(|entry| entry.time >= since)),
        Err(spot) => of_clusters.blind_spots.push(spot),
    }
    let mut parts = vec![Loaded::new(of_clusters, Secrets::default())];
    let mut reads = Vec::new();
    for session in workspace.sessions() {
        // A cluster that has not answered is a blind spot, and no reason to keep the others waiting.
        let snapshot = session.snapshot();
        if snapshot.is_loaded && snapshot.store.failure().is_none() {
            reads.push(parts_of_cluster(session, selection, since, &actions));
        }
    }
    parts.extend(join_all(reads).await.into_iter().flatten());
    parts
}

async fn parts_of_cluster(
    session: Arc<Session>,
    selection: &Selection,
    since: Timestamp,
    actions: &[JournalEntry],
) -> Vec<Loaded<TimelinePart>> {
    let snapshot = session.snapshot();
    let (mut events, (warnings, unread)) =
        tokio::join!(FluxEvents::read(&session, selection, since), PodWarnings::read(&session, selection, since));
    events.blind_spots.extend(unread.map(|spot| session.shared.cluster.locate(&spot)));
    let warnings = &warnings;
    let mut stored = HashSet::new();
    let mut reads = Vec::new();
    for diagnosed in &snapshot.releases {
        let told = events.take(&diagnosed.row.id);
        if !diagnosed.row.is_in(selection) {
            continue;
        }
        // Two HelmReleases over one Helm release have the same revisions.
        let is_repeat = diagnosed.release.storage().is_some_and(|key| !stored.insert(key));
        let (session, snapshot) = (session.clone(), snapshot.clone());
        reads.push(async move {
            let target = Target::new(session, snapshot, diagnosed.clone(), Freshness::Cached);
            part_of_release(target, since, is_repeat, told, warnings).await
        });
    }
    let answers = limits::HISTORIES.run(reads).await;

    let blind_spots = std::mem::take(&mut events.blind_spots);
    let mut happenings = events.of_deleted_releases();
    for entry in actions.iter().filter(|entry| entry.server == session.actions.server) {
        happenings.extend(entry.releases.iter().map(|release| action(&session, &snapshot, entry, release)));
    }
    happenings.retain(|happening| snapshot.has_in_selection(&happening.release, selection));
    let rest = TimelinePart { happenings, blind_spots, ..TimelinePart::default() };
    answers.into_iter().flatten().chain([Loaded::new(rest, Secrets::default())]).collect()
}

/// `is_repeat` leaves the revisions out.
async fn part_of_release(
    target: Target,
    since: Timestamp,
    is_repeat: bool,
    told: Vec<ToldEvent>,
    warnings: &PodWarnings,
) -> Option<Loaded<TimelinePart>> {
    let id = &target.row().id;
    let has_records = !target.release().records.is_empty();
    let depth = count_recent(&target, since).await;
    let mut happenings: Vec<Happening> = told.into_iter().map(|told| told.read_by(&target.reader)).collect();
    happenings
        .extend(suspension(&target).into_iter().chain(writes_to(&target)).filter(|happening| happening.time >= since));
    let episodes = warnings.outages_of(&target).await;
    let mut part = TimelinePart { happenings, episodes, ..TimelinePart::default() };
    if !is_repeat && (depth > 0 || !has_records) {
        let history = history_of(&target, depth).await;
        let recent = history.revisions.into_iter().filter(|revision| revision.updated >= Some(since));
        part.revisions = recent.map(|revision| (id.clone(), revision)).collect();
        if has_records {
            part.blind_spots = history.blind_spots.iter().map(|spot| id.cluster.locate(spot)).collect();
        }
    } else if part.happenings.is_empty() && part.episodes.is_empty() {
        return None;
    }
    Some(target.reader.finish(part).await)
}

fn suspension(target: &Target) -> Option<Happening> {
    let attribution = target.release().hr.found()?.notes.suspension.as_ref()?;
    let mut summary = "suspended".to_owned();
    if !attribution.by.is_empty() {
        summary += &format!(" by {}", attribution.by);
    }
    if !attribution.reason.is_empty() {
        summary += &format!(": {}", attribution.reason);
    }
    let happening = Happening::new(target.row().id.clone(), attribution.since?, HappeningKind::Suspend, summary);
    Some(Happening { root: target.row().held_commit().cloned().map(Root::Commit), ..happening })
}

/// The journal names a release as `namespace/name`, by its HelmRelease or by its records. It may be gone by now.
fn action(session: &Session, snapshot: &Snapshot, entry: &JournalEntry, release: &str) -> Happening {
    let rows = || snapshot.releases.iter().map(|diagnosed| &diagnosed.row);
    let by_name = rows().find(|row| row.id.release.to_string() == release);
    let found = by_name.or_else(|| rows().find(|row| row.storage().is_some_and(|key| key.to_string() == release)));
    let id = match found {
        Some(row) => row.id.clone(),
        None => {
            let (namespace, name) = release.split_once('/').unwrap_or(("", release));
            let key = HrKey { namespace: namespace.into(), name: name.into(), family: Family::Flux };
            session.shared.cluster.release(ReleaseId::Managed(key))
        }
    };
    let outcome = match entry.phase {
        RunPhase::Done => String::new(),
        RunPhase::Started => ", which did not finish".into(),
        RunPhase::Failed => format!(", which failed: {}", entry.error.as_deref().unwrap_or_default()),
    };
    let summary = format!("{} by {}{outcome}", entry.title, entry.user);
    let happening = Happening::new(id, entry.time, HappeningKind::Action, summary);
    Happening { is_failure: entry.phase != RunPhase::Done, ..happening }
}

async fn count_recent(target: &Target, since: Timestamp) -> usize {
    let is_old = |time: Option<Timestamp>| time.is_some_and(|time| time < since);
    if is_old(target.row().updated) {
        return 0;
    }
    let mut recent = 0;
    for meta in target.release().records.iter().rev() {
        // A record is never older than its revision, so its creation time rules most out without a read.
        if is_old(meta.created) {
            break;
        }
        if target.reader.facts(meta).await.is_ok_and(|summary| is_old(summary.deployed_at)) {
            break;
        }
        recent += 1;
    }
    recent
}

/// The newest comes first.
pub async fn journal(workspace: &Workspace) -> Result<Loaded<Vec<JournalEntry>>, BlindSpot> {
    let journal = Journal::new(workspace.options().state_dir.clone());
    let reading = tokio::task::spawn_blocking(move || journal.runs());
    let entries = reading.await.map_err(|error| BlindSpot::new("the journal", error))??;
    // Each entry was redacted before it was written.
    Ok(Loaded::new(entries, Secrets::default()))
}
