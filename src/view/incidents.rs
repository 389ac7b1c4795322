//! Groups the releases that share a cause.

use std::cmp::Reverse;

use crate::diagnose::Root;
use crate::redact::ShownRow;

/// One cause behind several releases.
pub struct Incident {
    pub root: Root,
    pub releases: usize,
}

/// The largest comes first.
pub fn incidents(rows: &[ShownRow]) -> Vec<Incident> {
    let mut incidents: Vec<Incident> = Vec::new();
    for root in rows.iter().filter_map(|row| row.root()) {
        match incidents.iter_mut().find(|incident| incident.root.label == root.label) {
            Some(incident) => incident.releases += 1,
            None => incidents.push(Incident { root: root.clone(), releases: 1 }),
        }
    }
    incidents.retain(|incident| incident.releases > 1);
    incidents.sort_by_key(|incident| Reverse(incident.releases));
    incidents
}
