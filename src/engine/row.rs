//! One release as the list shows it. All its text is masked.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Depth;
use crate::diagnose::{Examination, Facts, Finding, Root, Severity, State, diagnose};
use crate::fleet::Release;
use crate::flux::Condition;
use crate::helm::{ChartRef, Status};
use crate::text::one_line;

const ACTIVITY_BUCKETS: i32 = 8;

pub struct Row {
    pub release: Release,
    pub seen: Arc<Examination>,
    pub depth: Depth,
    /// Changes whenever something that a page about this release shows may have.
    pub stamp: u64,
    pub state: State,
    pub why: String,
    pub findings: Vec<Finding>,
    pub conditions: Vec<Condition>,
    pub revision: Option<u32>,
    pub status: Option<Status>,
    pub chart: ChartRef,
    pub updated: Option<Timestamp>,
    pub target_namespace: String,
    /// A sparkline of the last hour's revisions. A dot is a time that Helm has pruned.
    pub activity: String,
}

impl Row {
    /// `standing` is the earlier row, whose verdict stands while a newer examination is on its way.
    pub(super) fn new(facts: &Facts, seen: Arc<Examination>, depth: Depth, stamp: u64, standing: Option<&Row>) -> Self {
        let (release, hr, newest) = (facts.release, facts.hr(), facts.newest());
        let mask = hr.map(|hr| &hr.mask).filter(|_| depth == Depth::Nothing).unwrap_or(&seen.mask);
        let (findings, state, why) = match standing {
            Some(row) => (row.findings.clone(), row.state, row.why.clone()),
            None => {
                let findings: Vec<Finding> = diagnose(facts).into_iter().map(|finding| finding.masked(mask)).collect();
                let (state, why) = State::of(facts, &findings);
                (findings, state, one_line(&mask.text(&why)))
            }
        };
        let snapshot = hr.and_then(|hr| release.newest().map_or(hr.history.first(), |record| hr.snapshot_of(record)));
        let wanted = || {
            hr.filter(|_| release.records.is_empty())
                .map(|hr| ChartRef { name: hr.chart_name.clone(), ..ChartRef::default() })
        };
        let chart = newest
            .map(|newest| &newest.chart)
            .or(snapshot.map(|snapshot| &snapshot.chart))
            .or(standing.map(|row| &row.chart))
            .or(seen.revisions.first().map(|readable| &readable.chart));
        let masked =
            |condition: &Condition| Condition { message: mask.string(&condition.message), ..condition.clone() };
        Self {
            conditions: hr.iter().flat_map(|hr| &hr.conditions).map(masked).collect(),
            revision: release.newest().map(|record| record.revision).or(hr.and_then(|hr| hr.known_revision)),
            status: (release.newest().is_some() || snapshot.is_some()).then(|| facts.status()),
            chart: chart.cloned().or_else(wanted).unwrap_or_default(),
            updated: newest
                .and_then(|newest| newest.deployed_at)
                .or(snapshot.and_then(|snapshot| snapshot.deployed_at))
                .or(standing.and_then(|row| row.updated)),
            target_namespace: newest
                .map(|newest| &newest.namespace)
                .or(release.claim().map(|claim| &claim.target_namespace))
                .map_or(release.storage_namespace(), String::as_str)
                .into(),
            activity: activity(facts),
            release: release.clone(),
            depth,
            stamp,
            state,
            why,
            findings,
            seen,
        }
    }

    pub fn is_examined(&self) -> bool {
        self.depth >= Depth::Checks
    }

    /// The shared cause of its worst finding.
    pub fn root(&self) -> Option<&Root> {
        self.findings.first().filter(|finding| finding.severity != Severity::Info)?.root.as_ref()
    }

    /// Worst first, and the releases of one incident together.
    pub fn rank(&self) -> impl Ord + '_ {
        (
            self.state,
            self.root().map(|root| &root.label),
            self.findings.first().map(|finding| finding.code),
            self.release.id.namespace(),
            self.release.id.name(),
            &self.release.id,
        )
    }

    /// Whether one of its objects or images has this in its name, as a page's alert might. `word` is in lower case.
    pub fn runs(&self, word: &str) -> bool {
        self.seen.revisions.first().into_iter().flat_map(|newest| &newest.workloads).any(|workload| {
            let is_its_pod = word.strip_prefix(workload.id.name.as_str()).is_some_and(|rest| rest.starts_with('-'));
            is_its_pod
                || workload.id.to_string().to_lowercase().contains(word)
                || workload.images.iter().any(|image| image.to_lowercase().contains(word))
        })
    }
}

fn activity(facts: &Facts) -> String {
    let read = facts.seen.revisions.iter().map(|revision| (revision.revision(), revision.deployed_at));
    let reported =
        facts.hr().into_iter().flat_map(|hr| &hr.history).map(|snapshot| (snapshot.revision, snapshot.deployed_at));
    let times: std::collections::BTreeMap<u32, Timestamp> =
        reported.chain(read).filter_map(|(revision, time)| Some((revision, time?))).collect();
    let width = SignedDuration::from_hours(1) / ACTIVITY_BUCKETS;
    let ages: Vec<SignedDuration> =
        times.values().map(|time| facts.now.duration_since(*time).max(SignedDuration::ZERO)).collect();
    if ages.iter().all(|age| *age >= width * ACTIVITY_BUCKETS) {
        return String::new();
    }
    let known_back_to = ages.first().filter(|_| !times.contains_key(&1));
    let bar = |back: i32| match ages.iter().filter(|age| (width * back..width * (back + 1)).contains(*age)).count() {
        0 if known_back_to.is_some_and(|oldest| *oldest < width * back) => '·',
        0 => '▁',
        1 => '▃',
        2..=4 => '▅',
        _ => '█',
    };
    (0..ACTIVITY_BUCKETS).rev().map(bar).collect()
}
