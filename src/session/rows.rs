//! Keeps each release's examination and row, and runs the checks again only where an input or the time has changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::examine::JobResult;
use super::inputs::{Inputs, RowInputs};
use super::interest::Depth;
use super::revisits::Standing;
use super::row::{Row, RowVersion};
use super::shared::Shared;
use super::snapshot::Diagnosed;
use crate::diagnose::{Examination, Facts, Sharing, Tree};
use crate::secrets::Secrets;
use crate::store::{Feed, Release, ReleaseId, ReleaseVersion, Store};
use crate::text::ago;

#[derive(Default)]
pub struct Rows {
    examinations: HashMap<ReleaseId, Arc<JobResult>>,
    rows: HashMap<ReleaseId, CachedRow>,
    /// Each with the release that it was made for. A new examination replaces it.
    trees: HashMap<ReleaseId, (ReleaseVersion, Arc<Tree>)>,
    /// `None` when it has to be worked out again.
    sharing: Option<Arc<Sharing>>,
    last_version: RowVersion,
    /// Findings that depend on the time are worked out again when this moves on.
    pub ticks: u64,
}

struct CachedRow {
    diagnosed: Arc<Diagnosed>,
    inputs: RowInputs,
    ticks: u64,
    /// The events that tell of commits had been listed.
    has_all_evidence: bool,
    standing: Standing,
    /// The last row for which everything could be read, and when it was made.
    last_known: Option<(Arc<Diagnosed>, Timestamp)>,
}

impl Rows {
    pub fn examination(&self, id: &ReleaseId) -> Option<Arc<JobResult>> {
        self.examinations.get(id).cloned()
    }

    pub fn add_examination(&mut self, id: ReleaseId, mut examined: JobResult) {
        let objects = |examined: &JobResult| examined.seen.revisions.first().map(|it| (it.manifest_hash, it.status));
        if self.examinations.get(&id).is_none_or(|earlier| objects(earlier) != objects(&examined)) {
            self.sharing = None;
        }
        match examined.tree.take() {
            Some(tree) => self.trees.insert(id.clone(), (examined.release.version(), tree)),
            None => self.trees.remove(&id),
        };
        self.examinations.insert(id, Arc::new(examined));
    }

    /// The release's objects, by its last examination and the store as it is now.
    pub fn tree(&mut self, release: &Release, store: &Store) -> Arc<Tree> {
        let version = release.version();
        if let Some((_, tree)) =
            self.trees.get(&release.id).filter(|(then, tree)| *then == version && tree.is_current(store))
        {
            return tree.clone();
        }
        let nothing_seen = Examination::default();
        let seen = self.examinations.get(&release.id).map_or(&nothing_seen, |examined| &examined.seen);
        let tree = Arc::new(Tree::of(release, seen, store));
        self.trees.insert(release.id.clone(), (version, tree.clone()));
        tree
    }

    pub fn standing(&self, id: &ReleaseId) -> Standing {
        self.rows.get(id).map(|cached| cached.standing).unwrap_or_default()
    }

    pub fn forget_all_but(&mut self, existing: &HashSet<ReleaseId>) {
        if self.examinations.extract_if(|id, _| !existing.contains(id)).count() > 0 {
            self.sharing = None;
        }
        self.rows.retain(|id, _| existing.contains(id));
        self.trees.retain(|id, _| existing.contains(id));
    }

    fn sharing(&mut self) -> Arc<Sharing> {
        let newest = self.examinations.values().filter_map(|examined| examined.seen.revisions.first());
        self.sharing.get_or_insert_with(|| Arc::new(Sharing::among(newest.map(Arc::as_ref)))).clone()
    }

    /// `examined` is what the row may rest on, and `is_outdated` says that it was made for other inputs.
    pub fn diagnose(
        &mut self,
        shared: &Shared,
        store: &Store,
        release: &Release,
        inputs: Inputs,
        examined: Option<Arc<JobResult>>,
        is_outdated: bool,
    ) -> Arc<Diagnosed> {
        let sharing = self.sharing();
        let tree = self.tree(release, store);
        let inputs = inputs.of_row(release, &tree, store, &sharing, examined.as_deref(), is_outdated);
        let cached = self.rows.get(&release.id);
        let unchanged = cached.filter(|cached| cached.inputs == inputs);
        if let Some(cached) = unchanged.filter(|cached| cached.ticks == self.ticks) {
            return cached.diagnosed.clone();
        }

        let nothing_seen = Examination::default();
        let (seen, depth) = examined.as_ref().map_or((&nothing_seen, Depth::Nothing), |it| (&it.seen, it.depth));
        let row_for = |release: &Release, own_tree: Option<Arc<Tree>>| {
            let own_tree = own_tree.unwrap_or_else(|| Arc::new(Tree::of(release, seen, store)));
            // What was found before everything had been read may rest on too little.
            let earlier = cached.filter(|cached| cached.has_all_evidence);
            let commits = earlier.map(|cached| cached.diagnosed.row.commits_for(release)).unwrap_or_default();
            let facts = Facts::new(shared.now(), release, seen, store, own_tree).sharing(&sharing).remembering(commits);
            let are_secrets_known = are_secrets_known(release, &tree, store, examined.as_deref(), &inputs);
            Row::new(&shared.cluster, &facts, &shared.accepted, depth, are_secrets_known)
        };
        // The tree rests on the last examination, even if the row may not.
        let has_same_basis = examined.is_some() || !self.examinations.contains_key(&release.id);
        let mut row = row_for(release, has_same_basis.then(|| tree.clone()));
        let of_same_examination = cached.filter(|cached| cached.inputs.examined_at == inputs.examined_at);
        // A verdict on a newer release from an older examination would be wrong for a moment.
        if let Some(examined) = examined.as_ref().filter(|_| inputs.awaits_examination) {
            row = match of_same_examination {
                Some(earlier) => row.with_verdict_of(&earlier.diagnosed.row),
                None => row.with_verdict_of(&row_for(&examined.release, None)),
            };
        }
        let standing = Standing {
            has_pods_in_motion: row.internals.has_pods_in_motion,
            is_in_trouble: row.state.needs_attention(),
            lacks_live_objects: seen.live.is_none() && row.findings.iter().any(|it| it.code.needs_live_objects),
        };
        let last_known = cached.and_then(|cached| cached.last_known.clone());
        let last_known =
            last_known.filter(|(known, _)| row.sees_less_than(&known.row) && known.row.may_still_explain(&row));
        if let Some((known, at)) = &last_known {
            row = row.with_old_verdict_of(&known.row, &ago(Some(*at), shared.now()));
        }
        let diagnosed = match of_same_examination {
            // Whoever sees the same pointer knows that there is nothing to do.
            Some(earlier) if earlier.diagnosed.row.says_the_same_as(&row) => earlier.diagnosed.clone(),
            _ => {
                let only_aged =
                    unchanged.map(|cached| &cached.diagnosed.row).filter(|earlier| earlier.state == row.state);
                row.version = only_aged.map_or_else(|| self.last_version.next(), |earlier| earlier.version);
                let source_error = release.hr.found().and_then(|hr| store.failing_source(hr));
                let source_error = source_error.map(|(_, error)| Secrets::suspected_in(&error.message));
                let examined_secrets = examined.as_ref().and_then(|examined| examined.secrets.clone());
                let old_secrets = last_known.as_ref().map(|(known, _)| known.secrets.clone());
                let secrets = examined_secrets.into_iter().chain(source_error).chain(old_secrets).collect();
                Arc::new(Diagnosed { release: release.clone(), row, examined, secrets })
            }
        };
        let has_all_evidence = store.has_loaded([Feed::ApplierEvents])
            || release.hr.found().is_none_or(|hr| hr.applier.kustomization().is_none());
        let last_known = last_known.or_else(|| (!diagnosed.row.is_unread).then(|| (diagnosed.clone(), shared.now())));
        let cached = CachedRow {
            diagnosed: diagnosed.clone(),
            inputs,
            ticks: self.ticks,
            has_all_evidence,
            standing,
            last_known,
        };
        self.rows.insert(release.id.clone(), cached);
        diagnosed
    }
}

fn are_secrets_known(
    release: &Release,
    tree: &Tree,
    store: &Store,
    examined: Option<&JobResult>,
    inputs: &RowInputs,
) -> bool {
    let quotes = tree.inputs().quotes;
    if !quotes.is_empty() && examined.is_none_or(|it| it.secrets.is_none() || !quotes.is_subset(&it.seen.quoted)) {
        return false;
    }
    let Some(hr) = release.hr.found().filter(|hr| store.has_errors_about(hr)) else { return true };
    // The errors of its dependencies and appliers come from the store, so they may be newer than the examination.
    let may_quote_more = inputs.awaits_examination && !store.errors_of_others(hr).is_empty();
    examined.is_some_and(|examined| examined.secrets.is_some()) && !may_quote_more
}
