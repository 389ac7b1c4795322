//! Decides which release is examined next. It does no I/O, so a table can test it.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};

use super::inputs::Inputs;
use super::interest::Depth;
use crate::store::ReleaseId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Focus,
    /// It is on screen, in trouble, or has changed since it was examined.
    Soon,
    Background,
}

/// A release that should have an examination of this depth and for these inputs.
#[derive(Clone, Debug)]
pub struct Need {
    pub id: ReleaseId,
    pub depth: Depth,
    pub inputs: Inputs,
    pub priority: Priority,
}

pub enum Event {
    /// Replaces the earlier needs. Jobs that have started go on.
    Needed(Vec<Need>),
    /// Something that is not among a release's inputs has changed, such as one of its live objects.
    Invalidated(ReleaseId),
    Finished {
        id: ReleaseId,
        depth: Depth,
    },
    /// These are all the releases that still exist.
    Existing(HashSet<ReleaseId>),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Job {
    pub id: ReleaseId,
    pub depth: Depth,
    pub is_focus: bool,
}

pub struct Scheduler {
    most_running: usize,
    queue: VecDeque<Need>,
    running: HashMap<ReleaseId, StartedExamination>,
    finished: HashMap<ReleaseId, Outcome>,
}

struct StartedExamination {
    inputs: Inputs,
    is_invalidated: bool,
}

struct Outcome {
    attempt: StartedExamination,
    depth: Depth,
}

impl Scheduler {
    pub fn new(most_running: usize) -> Self {
        Self { most_running, queue: VecDeque::new(), running: HashMap::new(), finished: HashMap::new() }
    }

    /// Returns the jobs to start now.
    pub fn step(&mut self, event: Event) -> Vec<Job> {
        match event {
            Event::Needed(mut needs) => {
                needs.retain(|need| !self.is_met(need) && !self.running.contains_key(&need.id));
                needs.sort_by_key(|need| (need.priority, Reverse(need.depth)));
                self.queue = needs.into();
            }
            Event::Invalidated(id) => {
                if let Some(attempt) = self.running.get_mut(&id) {
                    attempt.is_invalidated = true;
                }
                if let Some(outcome) = self.finished.get_mut(&id) {
                    outcome.attempt.is_invalidated = true;
                }
            }
            Event::Finished { id, depth } => {
                if let Some(attempt) = self.running.remove(&id) {
                    self.finished.insert(id, Outcome { attempt, depth });
                }
            }
            Event::Existing(ids) => {
                self.finished.retain(|id, _| ids.contains(id));
                self.queue.retain(|need| ids.contains(&need.id));
            }
        }
        self.start_jobs()
    }

    fn start_jobs(&mut self) -> Vec<Job> {
        let mut jobs = Vec::new();
        while self.running.len() < self.most_running
            && let Some(Need { id, depth, inputs, .. }) = self.queue.pop_front()
        {
            jobs.push(Job { id: id.clone(), depth, is_focus: inputs.is_focus });
            self.running.insert(id, StartedExamination { inputs, is_invalidated: false });
        }
        jobs
    }

    /// Whether it has been examined, and nothing has changed since.
    pub fn is_current(&self, id: &ReleaseId, inputs: &Inputs) -> bool {
        self.finished
            .get(id)
            .is_some_and(|Outcome { attempt, .. }| !attempt.is_invalidated && attempt.inputs == *inputs)
    }

    /// Whether it has ever been examined this deeply, whatever has changed since.
    pub fn has_reached(&self, id: &ReleaseId, depth: Depth) -> bool {
        self.finished.get(id).is_some_and(|outcome| outcome.depth >= depth)
    }

    fn is_met(&self, need: &Need) -> bool {
        self.has_reached(&need.id, need.depth) && self.is_current(&need.id, &need.inputs)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::Depth::{Checks, Listing, Live};
    use super::Priority::{Background, Focus, Soon};
    use super::*;
    use crate::flux::{Family, HrKey};
    use crate::store::ReleaseVersion;

    fn id(name: &str) -> ReleaseId {
        ReleaseId::Managed(HrKey { namespace: "shop".into(), name: name.into(), family: Family::Flux })
    }

    fn need(name: &str, version: &str, depth: Depth, priority: Priority) -> Need {
        let release = ReleaseVersion { helm_release: Some(version.into()), ..ReleaseVersion::default() };
        Need { id: id(name), depth, inputs: Inputs { release, ..Inputs::default() }, priority }
    }

    fn web(version: &str, depth: Depth) -> Event {
        Event::Needed(vec![need("web", version, depth, Soon)])
    }

    fn done(name: &str, depth: Depth) -> Event {
        Event::Finished { id: id(name), depth }
    }

    /// Each case is a list of events, with the releases whose jobs that event must start.
    #[test]
    fn jobs_start_when_they_should() {
        let changed = || Event::Invalidated(id("web"));
        let many = || {
            Event::Needed(vec![
                need("idle", "1", Checks, Background),
                need("shallow", "1", Listing, Soon),
                need("deep", "1", Checks, Soon),
                need("open", "1", Live, Focus),
            ])
        };
        let cases: Vec<(&str, Vec<(Event, &str)>)> = vec![
            (
                "a need that is met is left alone",
                vec![(web("1", Checks), "web"), (done("web", Checks), ""), (web("1", Checks), "")],
            ),
            (
                "a new version is examined again",
                vec![(web("1", Checks), "web"), (done("web", Checks), ""), (web("2", Checks), "web")],
            ),
            (
                "a deeper examination serves a shallower need, and not the other way round",
                vec![
                    (web("1", Checks), "web"),
                    (done("web", Checks), ""),
                    (web("1", Listing), ""),
                    (web("1", Live), "web"),
                ],
            ),
            (
                "a release is never examined twice at once, and a change meanwhile is not lost",
                vec![
                    (web("1", Checks), "web"),
                    (web("2", Checks), ""),
                    (done("web", Checks), ""),
                    (web("2", Checks), "web"),
                ],
            ),
            (
                "an invalidation during an examination is not lost",
                vec![(web("1", Live), "web"), (changed(), ""), (done("web", Live), ""), (web("1", Live), "web")],
            ),
            (
                "an invalidation counts once",
                vec![
                    (web("1", Live), "web"),
                    (done("web", Live), ""),
                    (changed(), ""),
                    (web("1", Live), "web"),
                    (done("web", Live), ""),
                    (web("1", Live), ""),
                ],
            ),
            (
                "the most urgent go first, and no more than the limit",
                vec![(many(), "open deep"), (done("open", Live), "shallow"), (done("deep", Checks), "idle")],
            ),
            (
                "new needs replace those that were waiting",
                vec![
                    (many(), "open deep"),
                    (web("1", Checks), ""),
                    (done("open", Live), "web"),
                    (done("deep", Checks), ""),
                ],
            ),
            (
                "a release that comes back is new",
                vec![
                    (web("1", Checks), "web"),
                    (done("web", Checks), ""),
                    (Event::Existing(HashSet::new()), ""),
                    (web("1", Checks), "web"),
                ],
            ),
        ];
        for (name, steps) in cases {
            let mut scheduler = Scheduler::new(2);
            for (index, (event, expected)) in steps.into_iter().enumerate() {
                let jobs = scheduler.step(event);
                let started: Vec<&str> = jobs.iter().map(|job| job.id.name()).collect();
                assert_eq!(started.join(" "), expected, "{name}, step {index}");
            }
        }
    }
}
