//! Which commit made a Kustomization write to an object.
//!
//! No single place says so. An event that is repeated keeps its first commit, an entry of `status.history` takes its
//! last, and `managedFields` has only a time. A pass also writes for other reasons than a commit: to undo drift, or
//! because a variable has changed. So the pieces are joined by their times, and what they leave open stays unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Store;
use crate::flux::{ApplierKey, Commit, GitEvent, GitNews, Input, Kustomization, Source, Written};
use crate::k8s::ObjectId;

/// Times are rounded down to the second, so two that are this close may be the same moment.
const ROUNDING: SignedDuration = SignedDuration::from_secs(1);
/// A controller acts on a new commit within this time.
const AT_ONCE: SignedDuration = SignedDuration::from_secs(30);

/// How many entries `status.history` keeps.
const KEPT_BUILDS: usize = 5;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WriteCause {
    Commit(Commit),
    /// Git had the same objects as before, so the write only undid a change in the cluster.
    Repeat,
    Unknown,
}

/// One write by a Kustomization.
#[derive(Clone, Debug)]
pub struct AppliedWrite {
    pub time: Timestamp,
    pub cause: WriteCause,
    pub written: Written,
}

impl WriteCause {
    pub fn commit(&self) -> Option<&Commit> {
        if let Self::Commit(commit) = self { Some(commit) } else { None }
    }
}

/// A pass whose commit is known.
struct Pass<'a> {
    commit: &'a Commit,
    began: Timestamp,
    ended: Timestamp,
    is_applied: bool,
}

impl<'a> Pass<'a> {
    fn new(commit: &'a Option<Commit>, ended: Timestamp, took: Duration, is_applied: bool) -> Option<Self> {
        Some(Self { commit: commit.as_ref()?, began: ended.checked_sub(took).ok()?, ended, is_applied })
    }

    fn includes(&self, time: Timestamp, slack: SignedDuration) -> bool {
        self.began.as_second() - time.as_second() <= slack.as_secs() && time.duration_since(self.ended) <= slack
    }
}

/// All that is known of the passes of one Kustomization.
struct Passes<'a> {
    store: &'a Store,
    applier: &'a Kustomization,
    known: Vec<Pass<'a>>,
}

impl Store {
    /// The writes to an object that its Kustomization is known to have made, oldest first.
    pub fn applied_writes(&self, input: &Input) -> Vec<AppliedWrite> {
        let Some(key) = &input.writes.applier else { return Vec::new() };
        let mut writes = self.reported_writes(key, &input.id);
        let Some(time) = input.writes.applied_at else { return writes };
        // An event is sent when the whole pass has been applied, and the object has the exact time.
        let own = writes.iter_mut().rev().find(|write| write.time.duration_since(time).abs() <= AT_ONCE);
        let cause = || Passes::of(self, key).map_or(WriteCause::Unknown, |passes| passes.cause_at(time, None));
        match own.filter(|write| write.cause.commit().is_none_or(|it| cause().commit().is_none_or(|own| own == it))) {
            Some(write) if write.time.duration_since(time) >= -ROUNDING => write.time = time,
            _ => writes.push(AppliedWrite { time, cause: cause(), written: Written::Changed }),
        }
        writes.sort_by_key(|write| write.time);
        writes
    }

    /// The writes that the events of a Kustomization tell of, oldest first.
    pub fn reported_writes(&self, key: &ApplierKey, id: &ObjectId) -> Vec<AppliedWrite> {
        let events = self.git_events_of(key.kind.into(), &key.namespace, &key.name);
        let events = Vec::from_iter(events.filter_map(|event| Some((event, event.wrote(id)?))));
        let passes = events.first().and_then(|_| Passes::of(self, key));
        let mut writes = Vec::new();
        for (event, written) in events {
            // A Kustomization that is deleted prunes without any commit.
            let times =
                passes.as_ref().map_or_else(|| vec![(event.last, WriteCause::Unknown)], |it| it.times_of(event));
            writes.extend(times.into_iter().map(|(time, cause)| AppliedWrite { time, cause, written }));
        }
        writes.sort_by_key(|write| write.time);
        writes
    }

    /// The commit that a source had only just fetched at this time.
    pub fn commit_fetched_at(&self, source: &Source, time: Timestamp) -> Option<Commit> {
        let key = &source.key;
        let fetches = self.git_events_of(&key.kind, &key.namespace, &key.name);
        let mut sightings = Vec::from_iter(fetches.filter_map(|event| Some((event.first, event.commit.as_ref()?))));
        sightings.extend(source.fetched_at.zip(source.commit.as_ref()));
        let appliers = self.appliers.values().filter(|applier| applier.source.as_ref() == Some(key));
        for passes in appliers.filter_map(|applier| Passes::of(self, &applier.key)) {
            sightings.extend(passes.known.iter().map(|pass| (pass.began, pass.commit)));
        }
        let mut first_seen: BTreeMap<&Commit, Timestamp> = BTreeMap::new();
        for (seen, commit) in sightings {
            first_seen.entry(commit).and_modify(|first| *first = seen.min(*first)).or_insert(seen);
        }
        first_seen.retain(|_, seen| (-ROUNDING..=AT_ONCE).contains(&time.duration_since(*seen)));
        first_seen.into_iter().max_by_key(|(_, seen)| *seen).map(|(commit, _)| commit.clone())
    }
}

impl<'a> Passes<'a> {
    fn of(store: &'a Store, key: &'a ApplierKey) -> Option<Self> {
        let applier = store.appliers.get(key)?;
        let builds = applier.history.iter();
        let mut known = Vec::from_iter(builds.filter_map(|it| Pass::new(&it.commit, it.last, it.took, it.is_applied)));
        for event in store.git_events_of(key.kind.into(), &key.namespace, &key.name) {
            known.extend(match event.news {
                GitNews::Finished(took) => Pass::new(&event.commit, event.first, took, true),
                GitNews::Wrote(_) => Pass::new(&event.commit, event.first, Duration::ZERO, false),
                GitNews::Fetched | GitNews::Failed(_) => None,
            });
        }
        Some(Self { store, applier, known })
    }

    /// Each time that an event was sent, as far as that is known, with the cause.
    fn times_of(&self, event: &GitEvent) -> Vec<(Timestamp, WriteCause)> {
        let at = |time, named| (self.start_of_pass(time), self.cause_at(time, named));
        let mut times = vec![at(event.first, event.commit.as_ref())];
        if event.count > 2 {
            // If just as many commits have come in between as the count needs, each has sent it once.
            let is_between = |pass: &&Pass| is_before(event.first, pass.began) && is_before(pass.ended, event.last);
            let causes = self.known.iter().filter(is_between).map(|pass| at(pass.began, Some(pass.commit)));
            let commits: BTreeMap<Commit, _> = causes.filter_map(|it| Some((it.1.commit()?.clone(), it))).collect();
            if i64::try_from(commits.len()) == Ok(event.count - 2) {
                times.extend(commits.into_values());
            }
        }
        if event.count > 1 {
            times.push(at(event.last, self.commit_at(event.last, event.commit.as_ref())));
        }
        times
    }

    /// A large pass takes so long that a release is upgraded before the event is sent.
    fn start_of_pass(&self, time: Timestamp) -> Timestamp {
        let long = self.known.iter().filter(|pass| is_before(pass.began, time) && time <= pass.ended);
        long.map(|pass| pass.began).max().unwrap_or(time)
    }

    /// `named` is the commit that was being applied, if that is known already.
    fn cause_at(&self, time: Timestamp, named: Option<&Commit>) -> WriteCause {
        if self.had_built_the_same_before(time) {
            return WriteCause::Repeat;
        }
        let Some(commit) = named.or_else(|| self.commit_at(time, None)) else { return WriteCause::Unknown };
        let is_old =
            self.known.iter().any(|pass| pass.commit == commit && pass.is_applied && is_before(pass.ended, time));
        // A first pass applies all that Git has, however long it has been there.
        if (is_old || self.is_first_pass(time)) && !self.was_changed_by(commit) {
            WriteCause::Unknown
        } else {
            WriteCause::Commit(commit.clone())
        }
    }

    /// `earlier` has made an earlier write to the same objects.
    fn commit_at(&self, time: Timestamp, earlier: Option<&Commit>) -> Option<&'a Commit> {
        for slack in [SignedDuration::ZERO, ROUNDING] {
            let passes = self.known.iter().filter(|pass| pass.includes(time, slack));
            let mut commits: BTreeSet<&Commit> = passes.map(|pass| pass.commit).collect();
            if commits.len() > 1 {
                let beginners = self.first_of_each_build();
                commits.retain(|commit| Some(*commit) != earlier && beginners.contains(commit));
                return commits.pop_first().filter(|_| commits.is_empty());
            }
            if let Some(commit) = commits.pop_first() {
                return Some(commit);
            }
        }
        let source = self.store.source_of(self.applier)?;
        let since_fetch = time.duration_since(source.fetched_at?);
        // Without a history, nothing tells the first pass of a commit from a later one.
        let can_tell = since_fetch <= AT_ONCE || !self.applier.history.is_empty();
        let is_attempted = self.applier.attempted_revision == source.revision;
        source.commit.as_ref().filter(|_| !since_fetch.is_negative() && can_tell && is_attempted)
    }

    /// The commits that have changed what is built. Each is the one after the last commit of another build.
    fn first_of_each_build(&self) -> Vec<&'a Commit> {
        let key = &self.applier.key;
        // The name of an event ends in its exact time, so they are in order.
        let events = self.store.git_events_of(key.kind.into(), &key.namespace, &key.name);
        let mut commits = Vec::from_iter(events.filter_map(|event| event.commit.as_ref()));
        commits.dedup();
        let ends_a_build = |commit: &Commit| self.applier.history.iter().any(|it| it.commit.as_ref() == Some(commit));
        let pairs = commits.iter().zip(commits.iter().skip(1));
        pairs.filter(|(before, _)| ends_a_build(before)).map(|(_, commit)| *commit).collect()
    }

    /// Whether the history shows that the pass before the one at this time had built the same objects.
    fn had_built_the_same_before(&self, time: Timestamp) -> bool {
        let history = &self.applier.history;
        if history.iter().any(|build| time <= build.first && !is_before(time, build.first)) {
            return false;
        }
        history.iter().filter(|build| time <= build.last).any(|build| {
            let (same, others): (Vec<_>, Vec<_>) = history.iter().partition(|other| other.digest == build.digest);
            // A revert brings back an earlier entry, so only the passes since the last other one count.
            let interrupted = others.iter().filter(|other| other.first <= build.last).map(|other| other.last).max();
            let firsts = same.iter().filter(|it| it.is_applied && Some(it.first) >= interrupted).map(|it| it.first);
            let passes = self.known.iter().filter(|pass| pass.is_applied && pass.ended >= build.first);
            let later =
                passes.map(|pass| pass.ended).filter(|ended| interrupted.is_none_or(|it| is_before(it, *ended)));
            firsts.chain(later).any(|ended| is_before(ended, time))
        })
    }

    fn is_first_pass(&self, time: Timestamp) -> bool {
        let history = &self.applier.history;
        if history.is_empty() {
            return self.applier.created.is_some_and(|created| time.duration_since(created) <= AT_ONCE);
        }
        history.len() < KEPT_BUILDS && !history.iter().any(|build| build.is_applied && is_before(build.first, time))
    }

    /// Whether the commit has made or changed the Kustomization itself or its variables, which takes a second pass.
    fn was_changed_by(&self, commit: &Commit) -> bool {
        let ApplierKey { kind, namespace, name } = self.applier.key.clone();
        let own = ObjectId { kind: kind.to_string(), group: kind.group().into(), namespace, name };
        let variables = self.applier.variable_sources.iter().map(|source| ObjectId::at(&source.address));
        let inputs = Vec::from_iter(variables.chain([own]));
        let mut events = self.store.git_events.values().filter(|event| event.commit.as_ref() == Some(commit));
        let is_of_later_pass = |event: &GitEvent| {
            let (_, namespace, name) = event.subject.clone();
            let sender = ApplierKey { kind, namespace, name };
            Passes::of(self.store, &sender).is_some_and(|passes| !passes.is_first_pass(event.first))
        };
        events.any(|event| inputs.iter().any(|id| event.wrote(id).is_some()) && is_of_later_pass(event))
    }
}

/// Whether one time is earlier than the other by more than rounding can explain.
fn is_before(earlier: Timestamp, later: Timestamp) -> bool {
    later.duration_since(earlier) > ROUNDING
}
