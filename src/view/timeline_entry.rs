//! One entry of the timeline, and how the entries that belong together become one.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};

use crate::diagnose::{Root, State};
use crate::flux::Commit;
use crate::query::{Episode, Happening, HappeningKind, Revision};
use crate::session::ReleaseRef;
use crate::text::{count, one_line, span};

/// What one cause does to several releases within this time is told once.
const TOGETHER: SignedDuration = SignedDuration::from_mins(15);

/// Something that happened once, or several times over.
#[derive(Clone)]
pub struct TimelineEntry {
    pub happening: Happening,
    /// For a run of revisions, the newest and the number of the oldest.
    pub revisions: Option<(Revision, u32)>,
    /// The last lines of a pod that crashed.
    pub log: Option<String>,
    /// For an entry that stands for several, such as a commit's.
    pub under: Vec<TimelineEntry>,
}

impl TimelineEntry {
    pub fn of_happening(mut happening: Happening) -> Self {
        // What follows a blank line is Helm's log. The text has been masked, so it is safe to cut.
        happening.summary = one_line(happening.summary.split("\n\n").next().unwrap_or_default());
        Self { happening, revisions: None, log: None, under: Vec::new() }
    }

    pub fn of_revision(id: &ReleaseRef, revision: &Revision) -> Option<Self> {
        let happening =
            Happening::new(id.clone(), revision.updated?, HappeningKind::Revision, revision.change.to_string());
        let root = revision.commit.clone().map(Root::Commit);
        Some(Self {
            happening: Happening { is_failure: revision.has_failed, root, ..happening },
            revisions: Some((revision.clone(), revision.number)),
            log: None,
            under: Vec::new(),
        })
    }

    /// Its start and its end, as far as it has them.
    pub fn of_episode(episode: &Episode) -> impl Iterator<Item = Self> {
        let Episode { release, state, summary, root, began, ended, is_gone, log } = episode;
        let entry = |time, kind, summary| {
            let happening = Happening::new(release.clone(), time, kind, summary);
            Self::of_happening(Happening {
                is_failure: kind != HappeningKind::Recovery,
                root: root.clone(),
                ..happening
            })
        };
        let word = state.word();
        let kind = if *state <= State::Degraded { HappeningKind::Outage } else { HappeningKind::Problem };
        let start = began.map(|began| Self { log: log.clone(), ..entry(began, kind, format!("{word}: {summary}")) });
        let end = ended.map(|ended| {
            let lasted = began.map(|began| format!(" for {}", span(ended.duration_since(began)))).unwrap_or_default();
            let lead = if *is_gone { "deleted after being" } else { "recovered after being" };
            let cause = if began.is_none() { format!(": {summary}") } else { String::new() };
            entry(ended, HappeningKind::Recovery, format!("{lead} {word}{lasted}{cause}"))
        });
        start.into_iter().chain(end)
    }

    /// Its own release, or each of those under it.
    pub fn releases(&self) -> Vec<&ReleaseRef> {
        let mut releases = vec![&self.happening.release];
        releases.extend(self.under.iter().map(|entry| &entry.happening.release));
        releases.sort();
        releases.dedup();
        releases
    }

    /// The name of its release, or how many it has.
    pub fn subject(&self) -> String {
        let cluster = &self.happening.release.cluster;
        match self.releases().len() {
            1 => self.happening.release.to_string(),
            several if cluster.is_among_several() => format!("{} {}", cluster.name(), count(several, "release")),
            several => count(several, "release"),
        }
    }

    /// `#7` or `#4-7`. It is empty unless the entry is about revisions.
    pub fn numbers(&self) -> String {
        match &self.revisions {
            Some((newest, oldest)) if *oldest != newest.number => format!("#{oldest}-{}", newest.number),
            Some((newest, _)) => format!("#{}", newest.number),
            None => String::new(),
        }
    }

    /// ` (3 times since 14:02Z)`, or nothing if it happened once.
    pub fn repeats(&self, now: Timestamp) -> String {
        let Happening { count, first_time, .. } = self.happening;
        if count > 1 { format!(" ({count} times since {})", clock(first_time, now)) } else { String::new() }
    }

    pub fn is_commit(&self) -> bool {
        self.happening.kind == HappeningKind::Commit
    }

    pub fn commit(&self) -> Option<&Commit> {
        self.happening.root.as_ref()?.commit()
    }

    /// A revision belongs to the commit that has made it.
    fn group_kind(&self) -> HappeningKind {
        if self.revisions.is_some() { HappeningKind::Commit } else { self.happening.kind }
    }

    fn belongs_with(&self, other: &Self) -> bool {
        let (own, its) = (&self.happening, &other.happening);
        if own.release.cluster != its.release.cluster || self.group_kind() != other.group_kind() || own.root != its.root
        {
            return false;
        }
        match self.group_kind() {
            HappeningKind::Commit => own.root.is_some(),
            HappeningKind::Action => (own.time, &own.summary) == (its.time, &its.summary),
            _ => {
                own.root.is_some() && own.release != its.release && own.time.duration_since(its.time).abs() <= TOGETHER
            }
        }
    }

    /// One entry for them all, dated at the first. A commit gets one even for a single release.
    fn above(mut entries: Vec<Self>) -> Option<Self> {
        let first = entries.last()?.clone();
        let Some(commit) = first.commit().filter(|_| first.group_kind() == HappeningKind::Commit) else {
            let log = entries.iter().find_map(|entry| entry.log.clone());
            return Some(if entries.len() == 1 { first } else { Self { log, under: entries, ..first } });
        };
        // Where there is a revision, that says more than the write which led to it.
        let deployed =
            Vec::from_iter(entries.iter().filter(|it| it.revisions.is_some()).map(|it| it.happening.release.clone()));
        entries.retain(|entry| entry.revisions.is_some() || !deployed.contains(&entry.happening.release));
        entries.sort_by(|one, other| one.happening.release.cmp(&other.happening.release));
        let release = entries.first()?.happening.release.clone();
        let happening = Happening::new(release, first.happening.first_time, HappeningKind::Commit, String::new());
        let mut above = Self {
            under: entries,
            ..Self::of_happening(Happening { root: first.happening.root.clone(), ..happening })
        };
        above.happening.summary = format!("{} changed {}", commit.short(), count(above.releases().len(), "release"));
        Some(above)
    }
}

/// A time in UTC, with its date unless that is today's.
pub fn clock(time: Timestamp, now: Timestamp) -> String {
    let day = |time: Timestamp| time.strftime("%F").to_string();
    time.strftime(if day(time) == day(now) { "%H:%MZ" } else { "%b %d %H:%MZ" }).to_string()
}

/// Events are dated to the second, so a finer time cannot say which came first.
pub fn newest_first(entry: &TimelineEntry) -> impl Ord + use<> {
    Reverse((entry.happening.time.as_second(), entry.happening.kind))
}

/// Makes one entry of what has repeated in a release, and one of what several releases share.
pub fn joined(mut entries: Vec<TimelineEntry>) -> Vec<TimelineEntry> {
    entries.sort_by_key(|entry| (newest_first(entry), entry.happening.release.clone()));
    let mut groups: Vec<Vec<TimelineEntry>> = Vec::new();
    for entry in fold(entries) {
        let can_join = entry.happening.root.is_some() || entry.happening.kind == HappeningKind::Action;
        let is_its = |group: &&mut Vec<TimelineEntry>| group.first().is_some_and(|first| first.belongs_with(&entry));
        match can_join.then(|| groups.iter_mut().find(is_its)).flatten() {
            Some(group) => group.push(entry),
            None => groups.push(vec![entry]),
        }
    }
    let mut entries = Vec::from_iter(groups.into_iter().filter_map(TimelineEntry::above));
    entries.sort_by_key(newest_first);
    entries
}

/// Folds an entry into the next newer one of its release and kind, if the two say the same.
fn fold(newest_first: Vec<TimelineEntry>) -> Vec<TimelineEntry> {
    let mut folded: Vec<TimelineEntry> = Vec::new();
    let mut latest: HashMap<(ReleaseRef, HappeningKind), usize> = HashMap::new();
    for entry in newest_first {
        let older = &entry.happening;
        let key = (older.release.clone(), older.kind);
        if let Some(newer) = latest.get(&key).and_then(|index| folded.get_mut(*index))
            && newer.happening.summary == older.summary
            && newer.happening.is_failure == older.is_failure
            && newer.happening.root == older.root
            && newer.log == entry.log
        {
            newer.happening.count = newer.happening.count.saturating_add(older.count);
            newer.happening.first_time = newer.happening.first_time.min(older.first_time);
            if let (Some((_, oldest)), Some((revision, _))) = (&mut newer.revisions, &entry.revisions) {
                *oldest = revision.number;
            }
            continue;
        }
        latest.insert(key, folded.len());
        folded.push(entry);
    }
    folded
}
