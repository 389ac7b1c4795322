//! Whether a release has changed. An examination or a row is out of date when its inputs differ from today's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use jiff::Timestamp;

use super::examine::JobResult;
use crate::diagnose::{Sharing, Tree, TreeInputs};
use crate::flux::{ApplierKind, HelmRelease};
use crate::helm::StorageKey;
use crate::k8s::{ObjectId, WorkloadKey};
use crate::store::{ChangeCounts, Release, ReleaseVersion, Store};

/// All that is watched and that an examination depends on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    pub release: ReleaseVersion,
    /// The open release has more of its records read.
    pub is_focus: bool,
    /// The errors of its dependencies and appliers. Each may quote a secret that has yet to be read.
    pub errors_of_others: Vec<String>,
    /// Each workload that is annotated for it or is unsettled. The value says which is unsettled.
    pub workloads: BTreeMap<WorkloadKey, bool>,
    pub objects: TreeInputs,
    /// The objects whose events are read. Time alone can add one.
    pub broken: Vec<ObjectId>,
    /// The revision of the repository that its chart may have been edited in.
    pub repository: Option<String>,
    /// For a release that is held: what its Kustomization has applied, and what Git has.
    pub git: Option<(String, Option<String>)>,
    /// How often Flux has corrected its drift.
    pub drift_corrections: i64,
}

/// All that a row depends on, apart from the time. The checks cost no request, so these can be generous.
#[derive(PartialEq)]
pub struct RowInputs {
    pub of_examination: Inputs,
    pub examined_at: Option<Instant>,
    /// The examination is out of date, and stands until the next one is in.
    pub awaits_examination: bool,
    /// The digest of its tree.
    objects: u64,
    shared_objects: Vec<(ObjectId, StorageKey)>,
    nodes: BTreeSet<String>,
    changes: ChangeCounts,
}

impl Inputs {
    pub fn of(release: &Release, tree: &Tree, store: &Store, is_focus: bool, now: Timestamp) -> Self {
        let hr = release.hr.found();
        let held = hr.filter(|hr| {
            hr.notes.git_hold.is_some()
                || (hr.is_suspended()
                    && (hr.notes.held_commit.is_some() || release.newest().map(|it| it.revision) > hr.known_revision))
        });
        let errors = hr.into_iter().flat_map(|hr| store.errors_of_others(hr));
        let corrections = hr.into_iter().flat_map(|hr| store.drift_corrections(&hr.key));
        let annotated = store.workloads.annotated_for(release.target_namespace(), release.helm_name());
        let workloads = annotated.chain(tree.workloads().filter(|workload| workload.is_unsettled()));
        Self {
            release: release.version(),
            is_focus,
            errors_of_others: errors.map(|condition| condition.message.clone()).collect(),
            workloads: workloads.map(|workload| (workload.key.clone(), workload.is_unsettled())).collect(),
            objects: tree.inputs(),
            broken: tree.explained_by_events(now).cloned().collect(),
            repository: hr.and_then(|hr| store.repository_ahead_of_chart(hr)).map(|source| source.revision.clone()),
            git: held.and_then(|hr| store.kustomization_of(hr)).map(|applier| {
                let source = store.source_of(applier);
                (applier.revision_in_cluster.clone(), source.map(|source| source.revision.clone()))
            }),
            drift_corrections: corrections.map(|event| event.count).sum(),
        }
    }

    pub fn of_row(
        self,
        release: &Release,
        tree: &Tree,
        store: &Store,
        sharing: &Sharing,
        examined: Option<&JobResult>,
        is_outdated: bool,
    ) -> RowInputs {
        let hr = release.hr.found();
        let mut changes = store.changes;
        if hr.is_some_and(|hr| !refers_to_helm_releases(hr)) {
            changes.of_helm_releases = 0;
        }
        if hr.is_none_or(|hr| hr.applier.key.is_none()) {
            changes.of_appliers = 0;
        }
        RowInputs {
            of_examination: self,
            examined_at: examined.map(|examined| examined.ended),
            awaits_examination: is_outdated && examined.is_some(),
            objects: tree.digest(),
            shared_objects: sharing.of(release).to_vec(),
            nodes: tree.nodes(store).cloned().collect(),
            changes,
        }
    }
}

fn refers_to_helm_releases(hr: &HelmRelease) -> bool {
    !hr.depends_on.is_empty() || hr.applier.key.as_ref().is_some_and(|key| key.kind == ApplierKind::HelmRelease)
}
