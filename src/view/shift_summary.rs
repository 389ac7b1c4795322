//! The few lines that open a hand-over.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;

use super::incidents::incident_size;
use super::markdown::code;
use super::timeline::Timeline;
use super::timeline_entry::clock;
use crate::app::{ShownIncident, ShownRow};
use crate::diagnose::{Root, Serving, State, checks};
use crate::flux::Commit;
use crate::query::Episode;
use crate::render::GitAnswer;
use crate::session::{ReleaseRef, Row};
use crate::text::{clip, count, one_line, some_of, span};

/// The sections below have the rest.
const MOST_TOLD: usize = 5;
const MOST_NAMED: usize = 5;
const LONGEST_CAUSE: usize = 90;

pub struct ShiftSummary<'a> {
    pub incidents: &'a [ShownIncident],
    pub rows: &'a [ShownRow],
    pub timeline: &'a Timeline,
    /// How many things could not be read.
    pub blind_spots: usize,
    pub now: Timestamp,
}

/// A hold has a section of its own. An outage that has only just begun has no finding yet.
pub fn is_broken(row: &Row) -> bool {
    row.problems().any(|finding| finding.code != checks::held_back::CODE) || row.health.serving == Some(Serving::Down)
}

pub fn is_held(row: &Row) -> bool {
    row.is_suspended() || row.finding(checks::held_back::CODE).is_some()
}

/// What has ended, the worst first, with those together that had one cause.
pub fn recoveries(timeline: &Timeline) -> Vec<Vec<&Episode>> {
    let mut groups: BTreeMap<Result<(&str, &Root), usize>, Vec<&Episode>> = BTreeMap::new();
    for (index, episode) in timeline.episodes().iter().enumerate().filter(|(_, it)| it.ended.is_some() && !it.is_gone) {
        let cause = episode.root.as_ref().map(|root| (episode.release.cluster.name(), root));
        groups.entry(cause.ok_or(index)).or_default().push(episode);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.iter_mut().for_each(|group| group.sort_by_key(|it| (it.state, it.began, &it.release)));
    groups.sort_by_key(|group| group.first().map(|it| (it.state, it.began, &it.release)));
    groups
}

/// `3 releases (a, b, c) were down for 4m until 10:02Z: the cause`.
pub fn recovery_sentence(group: &[&Episode], now: Timestamp) -> String {
    let Some(worst) = group.first() else { return String::new() };

    // A deploy can stay failed long after the outage that it caused has ended.
    let alike = || group.iter().filter(|episode| episode.state == worst.state);
    let releases: BTreeSet<&ReleaseRef> = alike().map(|episode| &episode.release).collect();
    let subject = match releases.len() {
        1 => format!("{} was", code(&worst.release.to_string())),
        several => format!("{} ({}) were", count(several, "release"), few_names(releases)),
    };
    let ended = alike().filter_map(|episode| episode.ended).max().unwrap_or(now);
    let began = alike().filter_map(|episode| episode.began).min();
    let lasted = began.map(|began| format!(" for {}", span(ended.duration_since(began)))).unwrap_or_default();
    format!("{subject} {}{lasted} until {}: {}", worst.state.word(), clock(ended, now), cause(&worst.summary))
}

impl ShiftSummary<'_> {
    pub fn lines(&self) -> Vec<String> {
        let nothing = if self.blind_spots > 0 { "Nothing, in what could be read." } else { "Nothing." };
        let recovered =
            recoveries(self.timeline).into_iter().map(|group| recovery_sentence(&group, self.now)).collect();
        let parts = [
            ("Broken", self.broken(), nothing),
            ("Broke and recovered", recovered, "Nothing that hrtop has seen, or that the cluster still shows."),
            ("Held", self.held(), nothing),
            ("Git still needs", self.needed_in_git(), nothing),
        ];
        let mut lines = Vec::new();
        for (title, items, nothing) in parts {
            match items.as_slice() {
                [] => lines.push(format!("- **{title}:** {nothing}")),
                [only] => lines.push(format!("- **{title}:** {only}.")),
                _ => {
                    lines.push(format!("- **{title}:**"));
                    lines.extend(items.iter().take(MOST_TOLD).map(|item| format!("  - {item}.")));
                    lines.extend(
                        (items.len() > MOST_TOLD).then(|| format!("  - {} more, below.", items.len() - MOST_TOLD)),
                    );
                }
            }
        }
        lines
    }

    fn broken(&self) -> Vec<String> {
        let incidents = || self.incidents.iter().filter(|incident| incident.state != State::Held);
        let mut items = Vec::from_iter(incidents().map(|incident| {
            let summary = cause(&incident.summary);
            let size = format!("{} ({})", incident_size(incident), few_names(incident.rows().map(|row| &row.id)));
            let text = match incident.rows().len() {
                0 => summary,
                1 => format!("{size} is {}: {summary}", incident.state.word()),
                _ if incident.findings().all(|(_, it)| it.state() == incident.state) => {
                    format!("{size} are {}: {summary}", incident.state.word())
                }
                _ => {
                    format!("{size} are {} or in other trouble: {summary}", incident.state.word())
                }
            };
            (incident.state, text)
        }));
        let told: HashSet<_> =
            incidents().flat_map(|it| it.findings()).map(|(row, it)| (&row.id, it.code.name)).collect();
        for row in self.rows.iter().filter(|row| is_broken(row)) {
            let mut own = row.problems().filter(|finding| finding.code != checks::held_back::CODE);
            let (state, why) = match own.next() {
                Some(worst) if told.contains(&(&row.id, worst.code.name)) => continue,
                Some(worst) => (worst.state(), worst.brief()),
                None => (State::Down, "a workload has no ready pod"),
            };
            items.push((state, format!("{} is {}: {}", code(&row.id.to_string()), state.word(), cause(why))));
        }
        items.sort_by_key(|(state, _)| *state);
        items.into_iter().map(|(_, text)| text).collect()
    }

    fn held(&self) -> Vec<String> {
        let mut by_commit: BTreeMap<_, Vec<&ShownRow>> = BTreeMap::new();
        for row in self.rows.iter().filter(|row| is_held(row)) {
            by_commit.entry(row.held_commit()).or_default().push(row);
        }
        let describe = |(commit, rows): (Option<&Commit>, Vec<&ShownRow>)| match commit {
            Some(commit) => format!("{}, rolled back from {}", names(&rows), code(&commit.to_string())),
            None => names(&rows),
        };
        by_commit.into_iter().rev().map(describe).collect()
    }

    fn needed_in_git(&self) -> Vec<String> {
        let mut needs: BTreeMap<(u8, String), Vec<&ShownRow>> = BTreeMap::new();
        for row in self.rows {
            let need = match (row.git.as_ref().map(|git| &git.answer), row.held_commit()) {
                (None, _) => continue,
                (Some(GitAnswer::StillHasUndone), Some(commit)) => {
                    (0, format!("a revert of {} for", code(&commit.to_string())))
                }
                (Some(GitAnswer::StillHasUndone), None) => (0, "a revert of what was rolled back in".into()),
                (Some(GitAnswer::Differs(_)), _) => (1, "a look, since it differs from what runs in".into()),
                (Some(GitAnswer::Unknown(_)), _) => (1, "a look, since hrtop could not compare it with".into()),
                (Some(GitAnswer::Matches), _) => (2, "nothing more, so you can resume".into()),
            };
            needs.entry(need).or_default().push(row);
        }
        let mut items = Vec::from_iter(needs.into_iter().map(|((_, need), rows)| format!("{need} {}", names(&rows))));
        let commits = self.incidents.iter().filter(|it| it.state != State::Held).filter_map(|it| it.root.commit());
        let unheld = commits.filter(|commit| self.rows.iter().all(|row| row.held_commit() != Some(commit)));
        items.splice(..0, unheld.map(|commit| format!("a revert or a fix of {}", code(&commit.to_string()))));
        items
    }
}

/// The text has been masked, so it is safe to cut.
fn cause(text: &str) -> String {
    code(&clip(&one_line(text), LONGEST_CAUSE))
}

fn names(rows: &[&ShownRow]) -> String {
    some_of(rows.iter().map(|row| code(&row.id.to_string())), MOST_NAMED)
}

fn few_names<'a>(releases: impl IntoIterator<Item = &'a ReleaseRef>) -> String {
    some_of(releases.into_iter().map(|id| code(&id.to_string())), 3)
}
