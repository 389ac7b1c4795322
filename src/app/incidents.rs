//! The incidents among redacted rows. They are made from nothing else, so they can be shown too.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::Arc;

use crate::diagnose::{Code, Finding, Incident, Root, StoppedApplier, incidents};
use crate::redact::Redacted;
use crate::session::{ClusterId, Row};

pub type ShownRow = Arc<Redacted<Row>>;
pub type ShownApplier = Arc<Redacted<StoppedApplier>>;

#[derive(Clone)]
pub struct ShownIncident {
    pub cluster: ClusterId,
    incident: Arc<Incident>,
    /// The one that is nearest to the cause comes first. Each has the code of the finding that makes it a member.
    members: Vec<(ShownRow, Code)>,
    /// The Kustomizations without a release that it stops.
    pub appliers: Vec<ShownApplier>,
}

impl Deref for ShownIncident {
    type Target = Incident;

    fn deref(&self) -> &Incident {
        &self.incident
    }
}

impl ShownIncident {
    /// `rows` and `appliers` are those of one cluster.
    pub(super) fn all_of(cluster: &ClusterId, rows: &[&ShownRow], appliers: &[ShownApplier]) -> Vec<Self> {
        let troubled: HashMap<_, _> = rows
            .iter()
            .filter(|row| !row.findings.is_empty() || !row.verdict().depends_on.is_empty())
            .map(|row| (&row.id.release, *row))
            .collect();
        let verdicts = Vec::from_iter(troubled.values().map(|row| row.verdict()));
        let stopped = Vec::from_iter(appliers.iter().map(|applier| &applier.finding));
        let show = |incident: Incident| Self {
            cluster: cluster.clone(),
            members: incident
                .members
                .iter()
                .filter_map(|it| Some(((*troubled.get(&it.release)?).clone(), it.code)))
                .collect(),
            appliers: appliers.iter().filter(|it| it.finding.roots.contains(&incident.root)).cloned().collect(),
            incident: Arc::new(incident),
        };
        incidents(&verdicts, &stopped).into_iter().map(show).collect()
    }

    /// Sorts the worst and the largest first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (self.state, Reverse(self.members.len()))
    }

    /// Two clusters can each have a node or a Kustomization of the same name.
    pub fn key(&self) -> (ClusterId, Root) {
        (self.cluster.clone(), self.root.clone())
    }

    pub fn rows(&self) -> impl ExactSizeIterator<Item = &ShownRow> + Clone {
        self.members.iter().map(|(row, _)| row)
    }

    /// Each release with the finding that makes it a member.
    pub fn findings(&self) -> impl Iterator<Item = (&ShownRow, &Finding)> {
        self.members.iter().filter_map(|(row, code)| Some((row, row.finding(code)?)))
    }

    /// The same incident, with only some of its releases.
    pub fn narrowed(&self, is_kept: impl Fn(&ShownRow) -> bool) -> Self {
        Self { members: self.members.iter().filter(|(row, _)| is_kept(row)).cloned().collect(), ..self.clone() }
    }
}
