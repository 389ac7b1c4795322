//! A release's revisions, each with a line on what it changed.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;

use super::commits::{commits_of, revisions_of};
use super::target::Target;
use crate::cluster::{BlindSpot, limits};
use crate::diff::{Sentence, Wording, changes, manifest_changes};
use crate::flux::Commit;
use crate::helm::{ChartRef, RecordMeta, Status, Summary};
use crate::json::FieldPath;
use crate::secrets::Loaded;
use crate::session::{ChangeCache, ReleaseRef, RevisionChange};
use crate::store::{RecordError, ReleaseReader};
use crate::workspace::Workspace;

/// How many changes a revision's line names.
const CHANGES_NAMED: usize = 3;
const NOTHING_CHANGED: &str = "nothing changed";
const FROM_STATUS: &str = "known from the status only";

#[derive(Clone, Default)]
pub struct Revision {
    pub number: u32,
    pub status: Status,
    pub chart: ChartRef,
    pub updated: Option<Timestamp>,
    pub description: String,
    /// A later rollback relabels a failed revision as superseded, so the status alone does not tell.
    pub has_failed: bool,
    /// Empty until its body has been read.
    pub change: Sentence,
    pub rollback_of: Option<u32>,
    /// The values that it changed.
    pub value_paths: Arc<[FieldPath]>,
    /// Helm has removed it, and only this run still holds it.
    pub is_pruned: bool,
    /// The commit that has made it, if that is known.
    pub commit: Option<Commit>,
}

#[derive(Clone, Default)]
pub struct History {
    /// The newest comes first.
    pub revisions: Vec<Revision>,
    pub blind_spots: Vec<BlindSpot>,
}

/// Every revision is listed, and the newest `depth` of them are read.
pub async fn history(workspace: &Workspace, id: &ReleaseRef, depth: usize) -> anyhow::Result<Loaded<History>> {
    let target = Target::of(workspace, id)?;
    Ok(target.reader.finish(history_of(&target, depth).await).await)
}

pub(super) async fn history_of(target: &Target, depth: usize) -> History {
    let mut records = target.records();
    if records.is_empty() {
        return history_from_status(target);
    }
    records.reverse();
    let reader = &target.reader;
    let changes = &target.session.shared.changes;
    // The newest two make the diff that opens first, so they are the ones to keep decoded.
    join_all(records.iter().take(2).map(|meta| reader.body(meta))).await;

    let to_read = records.iter().enumerate().take(depth);
    let reads = to_read.map(|(index, meta)| revision(reader, changes, meta, records.get(index + 1)));
    let mut answers = limits::COMPARISONS.run(reads).await.into_iter();
    // These have just been read. What cannot be is told of below.
    let commits = commits_of(target, &revisions_of(target, depth.saturating_add(1)).await.unwrap_or_default());
    let mut history = History::default();
    for meta in &records {
        let listed = Revision { number: meta.revision, status: meta.status, ..Revision::default() };
        let revision = match answers.next() {
            None => listed,
            Some(Ok(revision)) => revision,
            Some(Err(error)) => {
                let what = format!("revision {} of {}", meta.revision, target.release().id);
                reader.note_unread(what, &error);
                Revision { change: format!("cannot be read: {error}").into(), ..listed }
            }
        };
        let is_pruned = target.release().record(meta.revision).is_none();
        history.revisions.push(Revision { is_pruned, commit: commits.get(&meta.revision).cloned(), ..revision });
    }
    History { blind_spots: reader.blind_spots(), ..history }
}

pub(super) async fn revision(
    reader: &ReleaseReader,
    changes: &ChangeCache,
    meta: &RecordMeta,
    before: Option<&RecordMeta>,
) -> Result<Revision, RecordError> {
    let summary = reader.summary_keeping_body(meta).await?;
    let change = match before {
        None if meta.revision == 1 => RevisionChange::saying("installed"),
        None => RevisionChange::saying("the oldest revision kept"),
        Some(before) => match change_since(reader, changes, before, &summary).await {
            Ok(change) => change,
            Err(_) => RevisionChange::saying(format!("revision {} cannot be read", before.revision)),
        },
    };
    let lead = summary.rollback_of().map(|target| format!("rollback to {target}: ")).unwrap_or_default();
    Ok(Revision {
        number: meta.revision,
        status: summary.status,
        chart: summary.chart.clone(),
        updated: summary.deployed_at,
        description: summary.description.clone(),
        has_failed: summary.has_failed(),
        change: Sentence::from(lead).and(change.summary),
        rollback_of: summary.rollback_of(),
        value_paths: change.value_paths,
        is_pruned: false,
        commit: None,
    })
}

async fn change_since(
    reader: &ReleaseReader,
    changes: &ChangeCache,
    before: &RecordMeta,
    after: &Summary,
) -> Result<RevisionChange, RecordError> {
    let before = reader.summary_keeping_body(before).await?;
    if let Some(change) = changes.get(&before.meta, &after.meta) {
        // The reader has to see the values or the manifests that the change quotes.
        if !change.value_paths.is_empty() {
            tokio::try_join!(reader.values(&before.meta), reader.values(&after.meta))?;
        } else if change.summary.mentions_changes() {
            tokio::try_join!(reader.body(&before.meta), reader.body(&after.meta))?;
        }
        return Ok(change);
    }
    let change = if before.inputs() == after.inputs() && before.manifest_hash == after.manifest_hash {
        RevisionChange::saying(NOTHING_CHANGED)
    } else {
        describe(reader, &before, after).await?
    };
    changes.put(&before.meta, &after.meta, change.clone());
    Ok(change)
}

/// Goes by chart and values. The manifests are compared only when those explain nothing.
async fn describe(reader: &ReleaseReader, before: &Summary, after: &Summary) -> Result<RevisionChange, RecordError> {
    let old_values = reader.values(&before.meta).await?;
    let new_values = reader.values(&after.meta).await?;
    let in_values = changes(&old_values, &new_values);
    let summary = match chart_change(&before.chart, &after.chart) {
        Some(chart) if in_values.is_empty() => chart.into(),
        Some(chart) => {
            Sentence::from(chart + ", ").and(Sentence::of_changes(&in_values, CHANGES_NAMED - 1, Wording::WholePath))
        }
        None if !in_values.is_empty() => Sentence::of_changes(&in_values, CHANGES_NAMED, Wording::WholePath),
        None => {
            let (old, _) = reader.body(&before.meta).await?;
            let (new, _) = reader.body(&after.meta).await?;
            Sentence::some_of(&manifest_changes(&old, &new), CHANGES_NAMED, |(id, change)| {
                Sentence::from(format!("{id} ")).and(Sentence::about(change, Wording::LastSteps(1)))
            })
        }
    };
    Ok(RevisionChange {
        summary: if summary.is_empty() { NOTHING_CHANGED.into() } else { summary },
        value_paths: in_values.into_iter().map(|change| change.path).collect(),
    })
}

/// What the controller remembers, for a release whose records are elsewhere or out of reach.
fn history_from_status(target: &Target) -> History {
    let mut history = History { revisions: Vec::new(), blind_spots: Vec::from_iter(target.why_no_records()) };
    let Some(hr) = target.release().hr.found() else { return history };
    for (index, snapshot) in hr.history.iter().enumerate() {
        let change = hr.history.get(index + 1).and_then(|before| chart_change(&before.chart, &snapshot.chart));
        history.revisions.push(Revision {
            number: snapshot.revision,
            status: snapshot.status,
            chart: snapshot.chart.clone(),
            updated: snapshot.deployed_at,
            description: "from the HelmRelease's status".into(),
            change: change.unwrap_or(FROM_STATUS.into()).into(),
            ..Revision::default()
        });
    }
    // Older controllers remember a number and nothing else.
    if hr.history.is_empty()
        && let Some(number) = hr.known_revision
    {
        history.revisions.push(Revision { number, change: FROM_STATUS.into(), ..Revision::default() });
    }
    history
}

fn chart_change(before: &ChartRef, after: &ChartRef) -> Option<String> {
    if before.name != after.name {
        return Some(format!("chart {} {} → {} {}", before.name, before.version, after.name, after.version));
    }
    (before.version != after.version).then(|| format!("chart {} → {}", before.version, after.version))
}
