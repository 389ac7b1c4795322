//! The lines of the list: releases, and incidents with their releases under them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::app::{ShownIncident, ShownRow};
use crate::diagnose::Root;
use crate::session::{ClusterId, ReleaseRef};

pub type IncidentKey = (ClusterId, Root);

#[derive(Clone)]
pub enum Entry {
    Release(ShownRow),
    Incident { incident: Arc<ShownIncident>, is_open: bool },
    Member(Arc<ShownIncident>, ShownRow),
}

/// Names an entry while the list changes around it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub incident: Option<IncidentKey>,
    pub release: Option<ReleaseRef>,
}

impl Place {
    pub fn of(release: ReleaseRef) -> Self {
        Self { incident: None, release: Some(release) }
    }
}

impl Entry {
    pub fn release(&self) -> Option<&ShownRow> {
        match self {
            Self::Release(row) | Self::Member(_, row) => Some(row),
            Self::Incident { .. } => None,
        }
    }

    /// The incident that it is, or is under.
    pub fn incident(&self) -> Option<&Arc<ShownIncident>> {
        match self {
            Self::Incident { incident, .. } | Self::Member(incident, _) => Some(incident),
            Self::Release(_) => None,
        }
    }

    /// The releases that it stands for. The first is the one nearest to the cause.
    pub fn rows(&self) -> Vec<&ShownRow> {
        match self {
            Self::Release(row) | Self::Member(_, row) => vec![row],
            Self::Incident { incident, .. } => incident.rows().collect(),
        }
    }

    pub fn place(&self) -> Place {
        Place {
            incident: self.incident().map(|incident| incident.key()),
            release: self.release().map(|row| row.id.clone()),
        }
    }
}

/// Puts each incident before the releases that are no worse. A release whose worst finding is one of an incident
/// shows only under that: if the incident is open, or the release is one of those `singled_out`.
pub fn grouped(
    incidents: Vec<ShownIncident>,
    rows: Vec<ShownRow>,
    is_open: impl Fn(&ShownIncident) -> bool,
    singled_out: &BTreeSet<ReleaseRef>,
) -> Vec<Entry> {
    let mut placed = HashSet::new();
    let mut groups = Vec::new();
    for incident in incidents.into_iter().map(Arc::new) {
        let is_open = is_open(&incident);
        let mut group = vec![Entry::Incident { incident: incident.clone(), is_open }];
        for (row, finding) in incident.findings() {
            let is_its_place =
                row.findings.first().is_some_and(|worst| worst.code == finding.code) && placed.insert(row.id.clone());
            if is_open || (is_its_place && singled_out.contains(&row.id)) {
                group.push(Entry::Member(incident.clone(), row.clone()));
            }
        }
        groups.push((incident.state, group));
    }
    let mut groups = groups.into_iter().peekable();
    let mut entries = Vec::new();
    for row in rows.into_iter().filter(|row| !placed.contains(&row.id)) {
        while let Some((_, group)) = groups.next_if(|(state, _)| *state <= row.state) {
            entries.extend(group);
        }
        entries.push(Entry::Release(row));
    }
    entries.extend(groups.flat_map(|(_, group)| group));
    entries
}
