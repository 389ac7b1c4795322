//! Follows an upgrade loop for as long as it lasts, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::commits::commits_of;
use super::history::{Revision, revision};
use super::target::Target;
use super::trigger::Writers;
use crate::diagnose::Rhythm;
use crate::diff::{Change, changes, manifest_changes};
use crate::helm::{Record, RecordMeta, Status, Summary, is_last_before_change};
use crate::secrets::{Loaded, Secrets};
use crate::session::{ReleaseRef, Row};
use crate::store::{Freshness, Release, Revisions};
use crate::workspace::Workspace;

const KEPT_GROUPS: usize = 200;
const KEPT_FIELDS: usize = 200;
const KEPT_CHANGES: usize = 5;
const KEPT_MARKS: usize = 120;
const TIMES_FOR_RHYTHM: usize = 12;
const FIELDS_REPORTED: usize = 10;
/// How far back the watch starts.
const BACKLOG: usize = 10;

pub struct LoopReport {
    pub row: Row,
    /// How many revisions have been taken in.
    pub total: usize,
    /// The newest comes first.
    pub marks: Vec<RevisionMark>,
    pub rhythm: Option<Rhythm>,
    pub pruning: Option<Pruning>,
    /// The one that changes most often comes first.
    pub fields: Vec<ChangingField>,
    /// The newest comes first.
    pub groups: Vec<RevisionGroup>,
}

/// A revision on the strip.
#[derive(Clone, Copy)]
pub struct RevisionMark {
    pub number: u32,
    pub time: Timestamp,
    pub has_failed: bool,
    pub is_rollback: bool,
}

/// What Helm's history limit does to the last good revision.
#[derive(Clone, Copy)]
pub enum Pruning {
    Done { revision: u32 },
    Coming { revision: u32, upgrades_left: usize },
}

pub struct ChangingField {
    pub name: String,
    pub times: usize,
    /// Its latest changes, oldest first.
    pub changes: Vec<Change>,
}

/// Consecutive revisions that did the same.
#[derive(Clone)]
pub struct RevisionGroup {
    pub newest: Revision,
    /// Who or what set them off.
    pub trigger: String,
    pub oldest: u32,
    pub size: usize,
}

/// Remembers the loop of the release that it was last asked about.
#[derive(Default)]
pub struct LoopWatcher(Mutex<LoopLog>);

/// Everything in here that can be shown is kept with the secrets of the revisions that it came from.
#[derive(Clone, Default)]
struct LoopLog {
    release: Option<ReleaseRef>,
    last: Option<(Arc<Record>, Arc<Summary>)>,
    secrets_of_last: Secrets,
    /// The newest comes first, as it does among the marks and each field's changes.
    groups: VecDeque<Loaded<RevisionGroup>>,
    marks: VecDeque<RevisionMark>,
    fields: HashMap<String, FieldLog>,
    total: usize,
    last_good: Option<u32>,
}

#[derive(Clone, Default)]
struct FieldLog {
    times: usize,
    changes: VecDeque<Loaded<Change>>,
}

impl LoopWatcher {
    /// Takes in the revisions that have come since the last call.
    pub async fn update(&self, workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<LoopReport>> {
        // The triggers are read from what only the open release's examination has.
        let target = Target::with_live_objects(workspace, id).await?;
        let cluster = &target.session.shared;
        let newest = target.release().newest().map_or(0, |newest| newest.revision);
        let mut log = self.0.lock().clone();
        if log.release.as_ref() != Some(id) || log.last_revision() > newest {
            log = LoopLog { release: Some(id.clone()), ..LoopLog::default() };
        }
        // This reader leaves the older revisions out, because the log keeps its secrets with each entry.
        let reader = cluster.release_reader(Freshness::Cached);
        reader.about(target.release(), Revisions::Newest);
        let mut before = log.last.as_ref().map(|(record, _)| record.meta.clone());
        let mut arrived = Vec::new();
        for meta in unseen_records(target.release(), log.last_revision()) {
            let Ok((record, summary)) = reader.body(meta).await else { continue };
            let Ok(revision) = revision(&reader, &cluster.changes, meta, before.as_ref()).await else { continue };
            before = Some(meta.clone());
            arrived.push((record, summary, revision));
        }
        if !arrived.is_empty() {
            let summaries =
                arrived.iter().rev().map(|(_, summary, _)| summary).chain(log.last.iter().map(|(_, it)| it));
            let commits = commits_of(&target, &Vec::from_iter(summaries.cloned()));
            let writers = Writers::of(&target);
            let (arrived, of_arrived) = reader.finish(arrived).await.into_unredacted();
            // The first change also quotes the last revision of the call before.
            let mut secrets = std::mem::replace(&mut log.secrets_of_last, of_arrived);
            secrets.add(&log.secrets_of_last);
            for (record, summary, revision) in arrived {
                if let Some(good) = log.new_last_good(&record, &summary) {
                    log.last_good = Some(good.revision());
                    cluster.caches.records.pin(good);
                }
                let before = log.last.as_ref().map(|(_, summary)| &**summary);
                let trigger = writers.trigger(&summary, &record.creator, before, commits.get(&revision.number));
                let group = RevisionGroup { oldest: revision.number, newest: revision, trigger, size: 1 };
                log.add(record, summary, group, &secrets);
            }
        }
        let report = target.reader.finish(log.report(&target)).await;
        *self.0.lock() = log;
        Ok(report)
    }
}

/// A revision is taken in once its outcome is known.
fn unseen_records(release: &Release, last_seen: u32) -> Vec<&RecordMeta> {
    let mut unseen: Vec<&RecordMeta> = release.records.iter().filter(|meta| meta.revision > last_seen).collect();
    unseen.pop_if(|newest| newest.status.is_in_flight());
    unseen.split_off(unseen.len().saturating_sub(BACKLOG))
}

impl LoopLog {
    fn last_revision(&self) -> u32 {
        self.last.as_ref().map_or(0, |(record, _)| record.revision())
    }

    /// The last good revision is the newest that worked and that the loop does not merely repeat.
    fn new_last_good(&self, record: &Arc<Record>, summary: &Summary) -> Option<Arc<Record>> {
        let Some((earlier_record, earlier)) = &self.last else {
            return summary.has_worked().then(|| record.clone());
        };
        is_last_before_change(earlier, summary).then(|| earlier_record.clone())
    }

    fn add(&mut self, record: Arc<Record>, summary: Arc<Summary>, group: RevisionGroup, secrets: &Secrets) {
        if let Some((before, _)) = self.last.take() {
            for change in changes(before.values(), record.values()) {
                self.count(format!("values {}", change.path), &change, secrets);
            }
            for (id, change) in manifest_changes(&before, &record) {
                self.count(format!("{id} {}", change.path.tail(2)), &change, secrets);
            }
        }
        if let Some(time) = summary.deployed_at {
            let (number, has_failed, is_rollback) = (summary.revision(), summary.has_failed(), summary.is_rollback());
            self.marks.push_front(RevisionMark { number, time, has_failed, is_rollback });
            self.marks.truncate(KEPT_MARKS);
        }
        self.total += 1;
        self.add_to_groups(group, secrets);
        self.last = Some((record, summary));
    }

    fn add_to_groups(&mut self, mut group: RevisionGroup, secrets: &Secrets) {
        if let Some(front) = self.groups.front().map(Loaded::unredacted)
            && !group.newest.has_failed
            && front.trigger == group.trigger
            && front.newest.change.spelled() == group.newest.change.spelled()
        {
            group.oldest = front.oldest;
            group.size += front.size;
            self.groups.pop_front();
        }
        self.groups.push_front(Loaded::new(group, secrets.clone()));
        self.groups.truncate(KEPT_GROUPS);
    }

    fn count(&mut self, field: String, change: &Change, secrets: &Secrets) {
        if self.fields.len() >= KEPT_FIELDS && !self.fields.contains_key(&field) {
            return;
        }
        let log = self.fields.entry(field).or_default();
        log.times += 1;
        log.changes.push_front(Loaded::new(change.trimmed(), secrets.clone()));
        log.changes.truncate(KEPT_CHANGES);
    }

    fn report(&self, target: &Target) -> LoopReport {
        let mut busiest: Vec<(&String, &FieldLog)> = self.fields.iter().collect();
        busiest.sort_by_key(|(name, log)| (Reverse(log.times), !name.starts_with("values"), *name));
        let mut fields = Vec::new();
        for (name, log) in busiest.into_iter().take(FIELDS_REPORTED) {
            let changes = log.changes.iter().rev().map(|change| target.reader.open(change.clone())).collect();
            fields.push(ChangingField { name: name.clone(), times: log.times, changes });
        }
        let mut groups = Vec::from_iter(self.groups.iter().map(|group| target.reader.open(group.clone())));
        // Each was taken in while it was the newest.
        for RevisionGroup { newest, .. } in &mut groups {
            let stored = target.release().record(newest.number).map(|meta| meta.status);
            newest.status = stored.unwrap_or(if newest.has_failed { newest.status } else { Status::Superseded });
        }
        LoopReport {
            row: target.row().clone(),
            total: self.total,
            marks: self.marks.iter().copied().collect(),
            rhythm: Rhythm::of(&Vec::from_iter(self.marks.iter().take(TIMES_FOR_RHYTHM).map(|mark| mark.time))),
            pruning: self.pruning(target.release()),
            fields,
            groups,
        }
    }

    fn pruning(&self, release: &Release) -> Option<Pruning> {
        let revision = self.last_good?;
        let Some(meta) = release.record(revision) else { return Some(Pruning::Done { revision }) };
        let limit = history_limit(release)?;
        if limit == 0 || meta.status == Status::Deployed {
            return None;
        }
        let kept_since = release.records.iter().filter(|record| record.revision >= revision).count();
        // While every revision changes something, the last good one moves along with the loop, and is never pruned.
        (self.last_revision() > revision + 1)
            .then(|| Pruning::Coming { revision, upgrades_left: (limit + 1).saturating_sub(kept_since).max(1) })
    }
}

fn history_limit(release: &Release) -> Option<usize> {
    if let Some(hr) = release.hr.found() {
        return Some(hr.max_history as usize);
    }
    // Helm does not store its limit, but a history that has lost its start is at it.
    (release.records.first()?.revision > 1).then_some(release.records.len())
}
