//! What the dashboard has seen go wrong and come right. It holds only redacted text, and is never written anywhere.

use std::collections::{HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::incidents::{ShownIncident, ShownRow};
use crate::diagnose::{Finding, Root, Serving, State};
use crate::query::Episode;
use crate::session::{ClusterId, Depth, ReleaseRef, Row, Selection};
use crate::store::ReleaseId;

const MOST_ENDED: usize = 2000;
/// A log takes far more room than the rest, so only the newest are kept.
const MOST_LOGS: usize = 200;
const LOG_LINES: usize = 10;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);
/// A pod in a crash loop is ready for a moment after each restart, and a retry hides a failure while it runs.
const RELAPSE: SignedDuration = SignedDuration::from_mins(2);
/// Anything but an outage that passes this quickly was only a step on the way.
const PASSING: SignedDuration = SignedDuration::from_secs(15);

/// The findings of a release that follow each other in one story, as Degraded does Down.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trouble {
    Outage,
    FailedDeploy,
    Blocked,
}

/// The context, the release and its trouble. A context keeps its name when others are opened beside it.
type Identity = (String, ReleaseId, Trouble);

#[derive(Default)]
pub struct Memory {
    open: HashMap<Identity, Episode>,
    /// The oldest comes first.
    ended: VecDeque<(Identity, Episode)>,
    /// How deeply each release has been read to the end since its cluster was opened.
    read: HashMap<ReleaseRef, Depth>,
    /// The trouble of releases that are still being read. Its start, its cause and even its existence may turn out
    /// otherwise, so each sight replaces it.
    provisional: HashMap<Identity, Episode>,
}

/// What is known at one moment.
pub struct Sight<'a> {
    /// Those whose lists are complete and current.
    pub clusters: Vec<&'a ClusterId>,
    pub rows: &'a [ShownRow],
    pub unfinished: &'a HashSet<ReleaseRef>,
    pub selection: &'a Selection,
    pub incidents: &'a [ShownIncident],
}

/// A release's worst finding of one trouble.
struct Symptom<'a> {
    trouble: Trouble,
    row: &'a Row,
    finding: &'a Finding,
    incident: Option<&'a ShownIncident>,
}

impl Trouble {
    const ALL: [Self; 3] = [Self::Outage, Self::FailedDeploy, Self::Blocked];

    fn of(state: State) -> Option<Self> {
        match state {
            State::Down | State::Degraded => Some(Self::Outage),
            State::Blocked => Some(Self::Blocked),
            _ => (state < State::Blocked).then_some(Self::FailedDeploy),
        }
    }

    /// Whether a row without such a finding shows that it is over. Not knowing is no recovery.
    fn is_over(self, row: &Row) -> bool {
        match self {
            _ if row.is_unread => false,
            Self::Outage => {
                matches!(row.health.serving, Some(Serving::Up | Serving::Idle)) && row.state != State::Progressing
            }
            Self::FailedDeploy | Self::Blocked => !matches!(row.state, State::Progressing | State::Unknown),
        }
    }
}

impl Symptom<'_> {
    fn episode(&self, began: Option<Timestamp>) -> Episode {
        Episode::new(self.row.id.clone(), self.finding.state(), self.finding.brief().into(), began)
    }

    fn added_to(&self, mut episode: Episode) -> Episode {
        let Self { trouble, row, finding, incident } = *self;
        // The worst of it is what gets told. A later word on the same is better, unless a cause has been found
        // already: while releases recover, those that are left can look as if they had another.
        let is_worse = finding.state() < episode.state;
        let is_better = match &episode.root {
            None => true,
            Some(Root::Release(_)) => incident.is_some(),
            Some(root) => incident.is_some_and(|it| it.root == *root) && !row.is_suspended(),
        };
        if row.are_secrets_known && (is_worse || (finding.state() == episode.state && is_better)) {
            episode.summary = incident.map_or(finding.brief(), |incident| incident.brief()).into();
            episode.root = incident.map(|incident| incident.root.clone());
        }
        episode.state = episode.state.min(finding.state());
        if let Some(log) = row.crash_log.as_ref().filter(|log| !log.is_empty() && trouble != Trouble::Blocked) {
            let lines = Vec::from_iter(log.lines());
            episode.log = lines.rchunks(LOG_LINES).next().map(|last| last.join("\n"));
        }
        episode
    }
}

impl Memory {
    pub fn note(&mut self, sight: &Sight, now: Timestamp) {
        let mut shared = HashMap::new();
        for incident in sight.incidents {
            for (row, finding) in incident.findings() {
                shared.entry((&row.id, finding.code.name)).or_insert(incident);
            }
        }
        let mut earlier = std::mem::take(&mut self.provisional);
        let mut existing = HashSet::new();
        for row in sight.rows.iter().filter(|row| sight.clusters.contains(&&row.id.cluster)) {
            existing.insert((row.id.cluster.name(), &row.id.release));
            if !row.is_in(sight.selection) || row.depth == Depth::Objects {
                continue;
            }
            let depth = row.depth.min(Depth::Checks);
            let was_read = self.read.get(&row.id) >= Some(&depth);
            let is_read = was_read || !sight.unfinished.contains(&row.id);
            for trouble in Trouble::ALL {
                let identity = || (row.id.cluster.name().to_owned(), row.id.release.clone(), trouble);
                match row.problems().find(|finding| Trouble::of(finding.state()) == Some(trouble)) {
                    Some(finding) => {
                        let incident = shared.get(&(&row.id, finding.code.name)).copied();
                        let symptom = Symptom { trouble, row, finding, incident };
                        if is_read {
                            self.go_on(identity(), &symptom, now);
                        } else if !self.open.contains_key(&identity()) {
                            self.provisional.insert(identity(), symptom.added_to(symptom.episode(finding.since)));
                        }
                    }
                    // That pods were down is a fact, whatever else was still unread.
                    None if trouble == Trouble::Outage && !earlier.is_empty() && earlier.contains_key(&identity()) => {
                        let outage = earlier.remove_entry(&identity());
                        if trouble.is_over(row) {
                            self.open.extend(outage);
                            self.end(identity(), now);
                        } else {
                            self.provisional.extend(outage);
                        }
                    }
                    None if is_read && !self.open.is_empty() && trouble.is_over(row) => self.end(identity(), now),
                    None => {}
                }
            }
            if is_read && !was_read {
                self.read.insert(row.id.clone(), depth);
            }
        }
        let is_gone = |(context, release, _): &Identity| {
            sight.clusters.iter().any(|cluster| cluster.name() == context)
                && !existing.contains(&(context.as_str(), release))
        };
        for (identity, episode) in Vec::from_iter(self.open.extract_if(|identity, _| is_gone(identity))) {
            self.keep(identity, Episode { ended: Some(now), is_gone: true, ..episode });
        }
        self.read.retain(|id, _| existing.contains(&(id.cluster.name(), &id.release)));
        self.ended.retain(|(_, episode)| episode.ended.is_some_and(|ended| now.duration_since(ended) < KEPT_FOR));
    }

    fn go_on(&mut self, identity: Identity, symptom: &Symptom, now: Timestamp) {
        let episode = self.open.remove(&identity).unwrap_or_else(|| self.begin(&identity, symptom, now));
        self.open.insert(identity, symptom.added_to(episode));
    }

    fn begin(&mut self, identity: &Identity, symptom: &Symptom, now: Timestamp) -> Episode {
        let earlier = self.ended.iter().rposition(|(other, _)| other == identity);
        let ended = earlier.and_then(|index| self.ended.get(index)?.1.ended);
        if ended.is_some_and(|ended| now.duration_since(ended) < RELAPSE)
            && let Some((_, episode)) = earlier.and_then(|index| self.ended.remove(index))
        {
            return Episode { ended: None, is_gone: false, ..episode };
        }
        let is_new = self.read.get(&symptom.row.id) == Some(&Depth::Checks);
        symptom.episode(symptom.finding.since.filter(|since| Some(*since) > ended).or(is_new.then_some(now)))
    }

    fn end(&mut self, identity: Identity, now: Timestamp) {
        let has_lasted = |episode: &Episode| episode.began.is_none_or(|began| now.duration_since(began) >= PASSING);
        if let Some(episode) = self.open.remove(&identity).filter(|it| identity.2 == Trouble::Outage || has_lasted(it))
        {
            self.keep(identity, Episode { ended: Some(now), ..episode });
        }
    }

    fn keep(&mut self, identity: Identity, episode: Episode) {
        self.ended.push_back((identity, episode));
        if self.ended.len() > MOST_ENDED {
            self.ended.pop_front();
        }
        if let Some((_, older)) = self.ended.iter_mut().nth_back(MOST_LOGS) {
            older.log = None;
        }
    }

    /// Those in these clusters that are open, or have ended since this time.
    pub fn episodes(&self, clusters: &[ClusterId], since: Timestamp) -> Vec<Episode> {
        let ended = self.ended.iter().map(|(_, episode)| episode).filter(|episode| episode.ended >= Some(since));
        let in_open_cluster = |episode: &Episode| {
            let cluster = clusters.iter().find(|cluster| cluster.name() == episode.release.cluster.name())?;
            Some(Episode { release: cluster.release(episode.release.release.clone()), ..episode.clone() })
        };
        ended.chain(self.open.values()).chain(self.provisional.values()).filter_map(in_open_cluster).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::app::{App, ReleaseList};
    use crate::cluster::{self, Connection};
    use crate::config::Config;
    use crate::diagnose::{Severity, checks};
    use crate::flux::testing::HrBuilder;
    use crate::helm::testing::now;
    use crate::redact::{Redact, Redacted, Redactor};
    use crate::secrets::{Loaded, Secrets};
    use crate::session::Options;

    /// One release has stalled, one waits for it, and one is ready.
    async fn read_whole() -> ReleaseList {
        let stalled = HrBuilder::new("db")
            .condition("Ready", "False", "UpgradeFailed", "Helm upgrade failed", 30)
            .condition("Stalled", "True", "RetriesExceeded", "Failed to upgrade after 1 attempt(s)", 30);
        let waiting = HrBuilder::new("api").with("spec.dependsOn", json!([{"name": "db"}])).condition(
            "Ready",
            "False",
            "DependencyNotReady",
            "not ready",
            20,
        );
        let cluster = cluster::Memory::new(vec![stalled.0, waiting.0, HrBuilder::new("web").0]);
        let app = App::start(Connection::for_tests(cluster), Options::for_tests());
        let mut feed = app.follow_list();
        let settled = feed.lists.wait_for(|list| list.is_loaded && list.is_settled).await.unwrap();
        ReleaseList { incidents: settled.incidents.clone(), ..changed(&settled, true, |_| {}) }
    }

    fn shown<T: Redact>(value: T) -> Redacted<T> {
        Redactor::new(Config::default().secret_rules()).redact(Loaded::new(value, Secrets::default()))
    }

    fn changed(list: &ReleaseList, is_read: bool, change: impl Fn(&mut Row)) -> ReleaseList {
        let rows = list.rows.iter().map(|row| {
            let mut row = Row::clone(row);
            change(&mut row);
            Arc::new(shown(row))
        });
        let unfinished = list.rows.iter().filter(|_| !is_read).map(|row| row.id.clone()).collect();
        ReleaseList { rows: rows.collect(), unfinished, clusters: list.clusters.clone(), ..ReleaseList::default() }
    }

    fn recover(row: &mut Row) {
        row.findings.clear();
        row.state = State::Ready;
    }

    fn after(lists: &[&ReleaseList]) -> Vec<Episode> {
        let mut memory = Memory::default();
        lists.iter().for_each(|list| memory.note(&list.sight(), now()));
        memory.episodes(&[lists[0].clusters[0].id.clone()], Timestamp::UNIX_EPOCH)
    }

    fn told(lists: &[&ReleaseList]) -> BTreeSet<String> {
        let tell = |it: Episode| format!("{} {} {:?} {:?} {}", it.release, it.state, it.began, it.ended, it.summary);
        after(lists).into_iter().map(tell).collect()
    }

    #[tokio::test]
    async fn what_was_seen_before_a_release_was_read_to_the_end_leaves_no_trace() {
        let whole = read_whole().await;
        let starting_at = |since| move |row: &mut Row| row.findings.iter_mut().for_each(|it| it.since = since);
        let undated = changed(&whole, true, starting_at(None));
        let stalled = whole.rows.iter().find(|row| row.state == State::Stalled).unwrap();
        let early = [
            changed(&whole, false, starting_at(None)),
            changed(&whole, false, starting_at(Some(Timestamp::UNIX_EPOCH))),
            changed(&whole, false, |row| row.findings.clear()),
            changed(&whole, false, |row| row.findings.clone_from(&stalled.findings)),
        ];
        for (place, early) in early.iter().enumerate() {
            assert_eq!(told(&[early, &whole]), told(&[&whole]), "{place}");
            assert_eq!(told(&[early, &undated]), told(&[&undated]), "{place}");
        }
    }

    #[tokio::test]
    async fn a_busy_cluster_still_has_its_trouble_told_and_remembered() {
        let whole = read_whole().await;
        let (busy, quiet) = (changed(&whole, false, |_| {}), changed(&whole, true, |_| {}));
        assert_eq!(told(&[&quiet]).len(), 2);
        assert_eq!(told(&[&busy, &busy]), told(&[&quiet]));
        assert_eq!(told(&[&quiet, &busy]), told(&[&quiet]));

        let episodes = after(&[&changed(&whole, true, recover), &busy, &changed(&whole, false, recover)]);
        assert!(episodes.iter().any(|it| it.release.to_string() == "shop/db" && it.ended == Some(now())));
    }

    #[tokio::test]
    async fn a_release_is_remembered_while_the_others_are_still_being_read() {
        let whole = read_whole().await;
        let mut lists = [changed(&whole, false, |_| {}), changed(&whole, false, recover)];
        lists.iter_mut().for_each(|list| list.unfinished.retain(|id| id.name() != "db"));
        let ends = after(&lists.each_ref()).into_iter().map(|it| (it.release.to_string(), it.ended));
        assert_eq!(Vec::from_iter(ends), [("shop/db".to_owned(), Some(now()))]);
    }

    #[tokio::test]
    async fn an_outage_that_ends_before_its_release_has_been_read_is_remembered() {
        let whole = read_whole().await;
        let down = changed(&whole, false, |row| {
            row.findings = vec![Finding::new(checks::object_unhealthy::CODE, Severity::Critical, "no pod is ready")];
        });
        let starting = changed(&whole, false, |row| {
            row.findings.clear();
            row.state = State::Progressing;
        });
        let up = changed(&whole, false, |row| {
            recover(row);
            row.health.serving = Some(Serving::Up);
        });
        let ends = |lists: &[&ReleaseList]| Vec::from_iter(after(lists).into_iter().map(|it| (it.state, it.ended)));
        assert_eq!(ends(&[&down, &starting]), [(State::Down, None); 3]);
        assert_eq!(ends(&[&down, &starting, &up]), [(State::Down, Some(now())); 3]);
    }
}
