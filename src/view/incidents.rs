//! Groups the releases that share a cause.

use std::cmp::Reverse;

use crate::app::ShownRow;
use crate::diagnose::{Finding, Root, Severity, checks};
use crate::session::{ClusterId, Row};

/// One cause behind several releases.
pub struct Incident {
    pub cluster: ClusterId,
    pub root: Root,
    pub releases: usize,
    /// If it keeps changes in Git from arriving, this says what is wrong with the root.
    pub git_problem: Option<String>,
}

impl Incident {
    /// Two clusters can each have a Kustomization of the same name.
    pub fn is(&self, cluster: &ClusterId, root: &Root) -> bool {
        self.cluster == *cluster && self.root.label == root.label
    }
}

/// The finding that says why changes in Git do not reach a release, unless that is only a note.
pub fn git_blockage(row: &Row) -> Option<&Finding> {
    row.finding(checks::git_not_applied::CODE).filter(|finding| finding.severity != Severity::Info)
}

/// The largest comes first.
pub fn incidents(rows: &[ShownRow]) -> Vec<Incident> {
    let mut incidents = Vec::new();
    for row in rows {
        // A release gets no changes from Git even if something worse is wrong with it.
        let mut git_root = None;
        if let Some(Finding { root: Some(root), summary, .. }) = git_blockage(row) {
            count_in(&mut incidents, &row.id.cluster, root, Some(summary));
            git_root = Some(&root.label);
        }
        if let Some(root) = row.root()
            && git_root != Some(&root.label)
        {
            count_in(&mut incidents, &row.id.cluster, root, None);
        }
    }
    incidents.retain(|incident| incident.releases > 1);
    incidents.sort_by_key(|incident| Reverse(incident.releases));
    incidents
}

fn count_in(incidents: &mut Vec<Incident>, cluster: &ClusterId, root: &Root, git_problem: Option<&str>) {
    match incidents.iter_mut().find(|incident| incident.is(cluster, root)) {
        Some(incident) => incident.releases += 1,
        None => incidents.push(Incident {
            cluster: cluster.clone(),
            root: root.clone(),
            releases: 1,
            git_problem: git_problem.map(str::to_owned),
        }),
    }
}
