//! Which commit made each revision of a release.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::examination::Examination;
use crate::flux::{Commit, HelmRelease, Input, ReportedRevision, SourceKind};
use crate::helm::{ChartRef, Status, Summary};
use crate::k8s::ObjectId;
use crate::store::{Release, Store, WriteCause};

/// Where nothing else shows that a write has led to a revision, it has to come this shortly before.
const JUST_BEFORE: SignedDuration = SignedDuration::from_mins(2);

/// By the number of the revision.
pub type Commits = BTreeMap<u32, Commit>;

/// The objects that a HelmRelease's revisions are made from.
pub struct ReleaseInputs<'a> {
    store: &'a Store,
    hr: &'a HelmRelease,
    /// The objects in its `valuesFrom`, if they have been read.
    values: Option<&'a [Input]>,
}

/// What a record and the HelmRelease's status can both tell of an install or an upgrade.
struct Deploy<'a> {
    revision: u32,
    at: Timestamp,
    chart: &'a ChartRef,
    /// Only those from the same place can be compared.
    values: String,
    has_failed: bool,
    is_by_flux: bool,
}

/// The last change to one of the inputs, with its commit if that is known.
type LastChange = (Timestamp, Option<Commit>);

impl<'a> Deploy<'a> {
    fn recorded(summary: &'a Summary) -> Option<Self> {
        Some(Self {
            revision: summary.revision(),
            at: summary.deployed_at.filter(|_| !summary.is_rollback())?,
            chart: &summary.chart,
            values: summary.values_hash.to_string(),
            has_failed: summary.is_bad(),
            is_by_flux: summary.is_by_flux || summary.origin.is_some(),
        })
    }

    fn reported(snapshot: &'a ReportedRevision) -> Option<Self> {
        Some(Self {
            revision: snapshot.revision,
            at: snapshot.deployed_at?,
            chart: &snapshot.chart,
            values: snapshot.values_digest.clone(),
            has_failed: snapshot.status == Status::Failed,
            is_by_flux: true,
        })
    }
}

impl<'a> ReleaseInputs<'a> {
    /// Returns `None` for a release without a HelmRelease.
    pub fn of(release: &'a Release, seen: Option<&'a Examination>, store: &'a Store) -> Option<Self> {
        let values = seen.and_then(|seen| Some(seen.desired.as_ref()?.inputs.as_slice()));
        Some(Self { store, hr: release.hr.found()?, values })
    }

    /// `revisions` are newest first. A rollback has no commit.
    pub fn commits(&self, revisions: &[Arc<Summary>]) -> Commits {
        let deploys: Vec<Deploy> = match (revisions, self.hr.history.as_slice()) {
            // Of a quiet release only the newest record is read, and the status has the revision before it.
            ([only], [newest, earlier, ..]) if only.revision() == newest.revision && !only.is_rollback() => {
                [earlier, newest].into_iter().filter_map(Deploy::reported).collect()
            }
            _ => revisions.iter().rev().filter_map(|summary| Deploy::recorded(summary)).collect(),
        };
        let mut commits = Commits::new();
        let mut earlier: Option<&Deploy> = None;
        for deploy in &deploys {
            let is_retry = |it: &&Deploy| {
                (it.chart, &it.values) == (deploy.chart, &deploy.values)
                    && (it.has_failed || it.revision + 1 < deploy.revision)
            };
            let retried = || commits.get(&earlier.filter(is_retry)?.revision).cloned();
            let commit = if deploy.is_by_flux { self.commit_of(deploy, earlier).or_else(retried) } else { None };
            commits.extend(commit.map(|commit| (deploy.revision, commit)));
            earlier = Some(deploy);
        }
        commits.retain(|number, _| revisions.iter().any(|revision| revision.revision() == *number));
        commits
    }

    /// The commit that has changed the HelmRelease or its values since Flux last made a revision of them.
    pub fn undeployed_commit(&self, revisions: &[Arc<Summary>]) -> Option<Commit> {
        let since = revisions.iter().find_map(|summary| Deploy::recorded(summary)).map(|deploy| deploy.at);
        self.agreed(self.own().filter_map(|input| self.last_change(&input, since, Timestamp::MAX)).collect())
    }

    /// The HelmRelease and the objects in its `valuesFrom`. Many releases share a source, and few changes to one reach them.
    pub fn own(&self) -> impl Iterator<Item = Input> {
        [self.spec()].into_iter().chain(self.values.unwrap_or_default().iter().cloned())
    }

    fn spec(&self) -> Input {
        Input { id: ObjectId::at(&self.hr.address), writes: self.hr.writes.clone() }
    }

    fn sources(&self) -> impl Iterator<Item = Input> {
        // The controller writes the HelmChart that a HelmRelease has a template for.
        let own = self.store.sources_of(self.hr).into_iter().skip(usize::from(self.hr.sources.len() > 1));
        own.filter_map(|(key, source)| Some(Input { id: key.id(), writes: source?.writes.clone() }))
    }

    fn commit_of(&self, deploy: &Deploy, earlier: Option<&Deploy>) -> Option<Commit> {
        let has_new_values = earlier.is_none_or(|it| it.values != deploy.values);
        let has_new_chart = earlier.is_some_and(|it| it.chart != deploy.chart);
        if has_new_values && self.values.is_none() && !self.hr.values_from.is_empty() {
            return None;
        }
        let last_change = |input: &Input| self.last_change(input, earlier.map(|it| it.at), deploy.at);
        let is_recent = |(time, _): &LastChange| deploy.at.duration_since(*time) <= JUST_BEFORE;
        // A range brings new charts without any write, and an upgrade can be forced.
        let needs_a_write = (has_new_values && (earlier.is_some() || deploy.revision == 1))
            || (has_new_chart && self.hr.pinned_version().is_some());

        let mut changes = Vec::from_iter(last_change(&self.spec()));
        if has_new_values {
            changes.extend(self.values.unwrap_or_default().iter().filter_map(last_change));
        }
        changes.retain(|change| needs_a_write || is_recent(change));
        if has_new_chart {
            let of_sources = Vec::from_iter(self.sources().filter_map(|it| last_change(&it)).filter(is_recent));
            // A chart from Git is also packaged anew when the spec or the source is changed, whatever its commit.
            let is_only_new_version = !has_new_values && earlier.is_some_and(|it| it.chart.name == deploy.chart.name);
            if of_sources.is_empty()
                && (changes.is_empty() || is_only_new_version)
                && let Some(commit) = self.commit_of_chart(deploy)
            {
                return Some(commit);
            }
            changes.extend(of_sources);
        }
        self.agreed(changes)
    }

    /// For a chart that is packaged from a folder of a repository.
    fn commit_of_chart(&self, deploy: &Deploy) -> Option<Commit> {
        let chart = self.store.chart_source(self.hr)?;
        let repository =
            self.store.source(chart.upstream.as_ref()?).filter(|it| it.key.is(SourceKind::GitRepository))?;
        let packaged = chart.fetched_at.filter(|time| chart.revision == deploy.chart.version && *time <= deploy.at);
        let fetched = self.store.commit_fetched_at(repository, packaged.unwrap_or(deploy.at));
        // With the strategy Revision, the chart's version has the first digits of the commit.
        let build = deploy.chart.version.split_once('+').filter(|_| chart.follows_commits);
        match build.and_then(|(_, build)| Commit::of(build.split('.').next()?)) {
            Some(named) => fetched.into_iter().chain(repository.commit.clone()).find(|it| *it == named).or(Some(named)),
            None => fetched,
        }
    }

    /// The last change to an object after one time and up to another.
    fn last_change(&self, input: &Input, after: Option<Timestamp>, until: Timestamp) -> Option<LastChange> {
        let applied = self.store.applied_writes(input).into_iter().filter(|write| write.cause != WriteCause::Repeat);
        let changes = applied.map(|write| (write.time, write.cause.commit().cloned()));
        let edited = input.writes.edited_at.map(|time| (time, None));
        changes.chain(edited).filter(|(time, _)| Some(*time) > after && *time <= until).max_by_key(|(time, _)| *time)
    }

    /// The commit that all the changes came from. One that is older than the interval has had a pass of its own.
    fn agreed(&self, changes: Vec<LastChange>) -> Option<Commit> {
        let (latest, commit) = changes.iter().max_by_key(|(time, _)| *time)?;
        let mut recent =
            changes.iter().filter(|(time, _)| latest.duration_since(*time).unsigned_abs() <= self.hr.interval);
        commit.clone().filter(|_| recent.all(|(_, other)| other == commit))
    }
}

#[cfg(test)]
mod tests;
