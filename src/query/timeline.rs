//! What changed lately, across all releases.

use std::collections::HashSet;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;

use super::history::{Revision, history_of};
use super::target::Target;
use crate::cluster::BlindSpot;
use crate::secrets::{Loaded, Secrets};
use crate::session::{ReleaseRef, Selection};
use crate::workspace::Workspace;

const CONCURRENCY: usize = 8;

/// Each release has a part of its own, because what is secret in one release's values need not be in another's.
#[derive(Default)]
pub struct TimelinePart {
    pub revisions: Vec<(ReleaseRef, Revision)>,
    pub blind_spots: Vec<BlindSpot>,
}

pub async fn timeline(workspace: &Workspace, selection: &Selection, window: Duration) -> Vec<Loaded<TimelinePart>> {
    let session = workspace.home_session();
    let snapshot = session.snapshot();
    let since = workspace.now().checked_sub(window).unwrap_or(Timestamp::UNIX_EPOCH);
    let mut stored = HashSet::new();
    let mut targets = Vec::new();
    for diagnosed in snapshot.releases.iter().filter(|diagnosed| diagnosed.row.is_in(selection)) {
        // Two HelmReleases over one Helm release have the same revisions.
        let is_repeat = diagnosed.release.storage().is_some_and(|key| !stored.insert(key));
        if !is_repeat {
            targets.push(Target { session: session.clone(), snapshot: snapshot.clone(), diagnosed: diagnosed.clone() });
        }
    }
    let of_cluster = TimelinePart { revisions: Vec::new(), blind_spots: snapshot.fleet.blind_spots() };
    let mut parts = vec![Loaded::new(of_cluster, Secrets::default())];
    let reads: Vec<_> = targets.iter().map(|target| recent_part(target, since)).collect();
    let answers: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
    parts.extend(answers.into_iter().flatten());
    parts
}

async fn recent_part(target: &Target, since: Timestamp) -> Option<Loaded<TimelinePart>> {
    let has_records = !target.release().records.is_empty();
    let depth = count_recent(target, since).await;
    if depth == 0 && has_records {
        return None;
    }
    let history = history_of(target, depth).await;
    Some(history.map_unredacted(|history| {
        let recent = history.revisions.into_iter().filter(|revision| revision.updated >= Some(since));
        TimelinePart {
            revisions: recent.map(|revision| (target.row().id.clone(), revision)).collect(),
            blind_spots: if has_records { history.blind_spots } else { Vec::new() },
        }
    }))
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
        let summary = target.reader().records.summary(meta).await;
        if summary.is_ok_and(|summary| is_old(summary.unredacted().deployed_at)) {
            break;
        }
        recent += 1;
    }
    recent
}
