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
    /// The releases that have been seen since their cluster was opened, so that any trouble they get is new.
    seen: HashSet<ReleaseRef>,
}

/// What is known at one moment.
pub struct Sight<'a> {
    /// Those whose lists are complete and current.
    pub clusters: Vec<&'a ClusterId>,
    pub rows: &'a [ShownRow],
    pub selection: &'a Selection,
    pub incidents: &'a [ShownIncident],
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

impl Memory {
    pub fn note(&mut self, sight: &Sight, now: Timestamp) {
        let mut shared = HashMap::new();
        for incident in sight.incidents {
            for (row, finding) in incident.findings() {
                shared.entry((&row.id, finding.code.name)).or_insert(incident);
            }
        }
        let mut existing = HashSet::new();
        for row in sight.rows.iter().filter(|row| sight.clusters.contains(&&row.id.cluster)) {
            existing.insert((row.id.cluster.name(), &row.id.release));
            if !row.is_in(sight.selection) || row.depth == Depth::Objects {
                continue;
            }
            for trouble in Trouble::ALL {
                let identity = || (row.id.cluster.name().to_owned(), row.id.release.clone(), trouble);
                match row.problems().find(|finding| Trouble::of(finding.state()) == Some(trouble)) {
                    Some(finding) => {
                        self.go_on(identity(), row, finding, shared.get(&(&row.id, finding.code.name)).copied(), now)
                    }
                    None if !self.open.is_empty() && trouble.is_over(row) => self.end(identity(), now),
                    None => {}
                }
            }
            if row.is_examined() && !self.seen.contains(&row.id) {
                self.seen.insert(row.id.clone());
            }
        }
        let is_gone = |(context, release, _): &Identity| {
            sight.clusters.iter().any(|cluster| cluster.name() == context)
                && !existing.contains(&(context.as_str(), release))
        };
        for (identity, episode) in Vec::from_iter(self.open.extract_if(|identity, _| is_gone(identity))) {
            self.keep(identity, Episode { ended: Some(now), is_gone: true, ..episode });
        }
        self.seen.retain(|id| existing.contains(&(id.cluster.name(), &id.release)));
        self.ended.retain(|(_, episode)| episode.ended.is_some_and(|ended| now.duration_since(ended) < KEPT_FOR));
    }

    fn go_on(
        &mut self,
        identity: Identity,
        row: &Row,
        finding: &Finding,
        incident: Option<&ShownIncident>,
        now: Timestamp,
    ) {
        let mut episode = self.open.remove(&identity).unwrap_or_else(|| self.begin(&identity, row, finding, now));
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
        if let Some(log) = row.crash_log.as_ref().filter(|log| !log.is_empty() && identity.2 != Trouble::Blocked) {
            let lines = Vec::from_iter(log.lines());
            episode.log = lines.rchunks(LOG_LINES).next().map(|last| last.join("\n"));
        }
        self.open.insert(identity, episode);
    }

    fn begin(&mut self, identity: &Identity, row: &Row, finding: &Finding, now: Timestamp) -> Episode {
        let earlier = self.ended.iter().rposition(|(other, _)| other == identity);
        let ended = earlier.and_then(|index| self.ended.get(index)?.1.ended);
        if ended.is_some_and(|ended| now.duration_since(ended) < RELAPSE)
            && let Some((_, episode)) = earlier.and_then(|index| self.ended.remove(index))
        {
            return Episode { ended: None, is_gone: false, ..episode };
        }
        let began = finding.since.filter(|since| Some(*since) > ended).or(self.seen.contains(&row.id).then_some(now));
        Episode::new(row.id.clone(), finding.state(), finding.brief().into(), began)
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
        ended.chain(self.open.values()).filter_map(in_open_cluster).collect()
    }
}
