//! Which lists a session needs. What only Flux has is not asked for until Flux is known to be there.

use std::collections::BTreeSet;

use super::interest::Purpose;
use crate::flux::{ApplierKey, ApplierKind, Family, SourceKey};
use crate::k8s::WorkloadKind;
use crate::store::{Feed, Fleet};

/// All the feeds that are needed, by what is known so far. More may be needed once these are in.
pub fn needed_feeds(fleet: &Fleet, purpose: Purpose) -> Vec<Feed> {
    let mut feeds = Vec::from(Feed::RELEASES);
    if purpose == Purpose::Lookup {
        return feeds;
    }
    let has_helm_releases = fleet.has_loaded([Family::Flux, Family::Legacy].map(Feed::HelmReleases));
    // The dashboard shows its first rows sooner if the workloads come after them.
    if purpose != Purpose::Dashboard || has_helm_releases {
        feeds.extend(WorkloadKind::ALL.map(Feed::Workloads));
    }
    if fleet.has_loaded([Feed::HelmReleases(Family::Flux)]) && fleet.has_flux() {
        feeds.extend(Feed::CONTROLLERS);
        feeds.extend(feeds_in_use(fleet, purpose));
    }
    feeds
}

/// The kinds that the HelmReleases and their appliers refer to.
fn feeds_in_use(fleet: &Fleet, purpose: Purpose) -> BTreeSet<Feed> {
    let mut feeds = BTreeSet::new();
    let mut appliers: Vec<&ApplierKey> = Vec::new();
    let mut sources: Vec<&SourceKey> = Vec::new();
    for hr in fleet.helm_releases.values() {
        appliers.extend(&hr.applier.key);
        // There is a HelmChart for each HelmRelease, which is too many for a command that only lists.
        if purpose >= Purpose::Diagnose {
            sources.extend(fleet.sources_of(hr).into_iter().map(|(key, _)| key));
        }
        if hr.corrects_drift {
            feeds.insert(Feed::DriftCorrections);
        }
    }
    for applier in fleet.appliers.values() {
        appliers.extend(applier.parent.iter().chain(&applier.depends_on));
        sources.extend(&applier.source);
    }
    let appliers = appliers.into_iter().filter(|key| key.kind != ApplierKind::HelmRelease);
    feeds.extend(appliers.map(|key| Feed::Appliers(key.kind)));
    feeds.extend(sources.into_iter().filter_map(SourceKey::known_kind).map(Feed::Sources));
    feeds
}
