//! Keeps each release's examination and row, and runs the checks again only where something has changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::examiner::Examined;
use super::interest::Depth;
use super::reader::Reader;
use super::row::{Row, RowVersion, Secrecy};
use super::snapshot::Diagnosed;
use crate::diagnose::{Examination, Facts, Sharing};
use crate::secrets::Secrets;
use crate::store::{Fleet, Release, ReleaseId};

/// Which examination a row may rest on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// There is none, or it is out of date and no other is coming.
    Nothing,
    /// It is out of date, and the earlier verdict stands until the next one is in.
    Earlier,
    Current,
}

#[derive(Default)]
pub struct Rows {
    examinations: HashMap<ReleaseId, Arc<Examined>>,
    rows: HashMap<ReleaseId, CachedRow>,
    /// `None` when it has to be worked out again.
    sharing: Option<Arc<Sharing>>,
}

struct CachedRow {
    diagnosed: Arc<Diagnosed>,
    basis: Basis,
    /// Something other than the release itself has changed, so the checks have to run again.
    is_invalidated: bool,
}

impl Rows {
    pub fn examination(&self, id: &ReleaseId) -> Option<&Examination> {
        self.examinations.get(id).map(|examined| &examined.seen)
    }

    pub fn add_examination(&mut self, id: ReleaseId, examined: Examined) {
        let objects = |examined: &Examined| examined.seen.revisions.first().map(|it| (it.manifest_hash, it.status));
        if self.examinations.get(&id).is_none_or(|earlier| objects(earlier) != objects(&examined)) {
            self.forget_sharing();
        }
        self.examinations.insert(id, Arc::new(examined));
    }

    pub fn invalidate(&mut self, is_affected: impl Fn(&Release) -> bool) {
        for cached in self.rows.values_mut() {
            cached.is_invalidated |= is_affected(&cached.diagnosed.release);
        }
    }

    pub fn ids_where(&self, is_wanted: impl Fn(&Row) -> bool) -> Vec<ReleaseId> {
        self.rows.iter().filter(|(_, cached)| is_wanted(&cached.diagnosed.row)).map(|(id, _)| id.clone()).collect()
    }

    pub fn forget_all_but(&mut self, existing: &HashSet<ReleaseId>) {
        let examined_before = self.examinations.len();
        self.examinations.retain(|id, _| existing.contains(id));
        self.rows.retain(|id, _| existing.contains(id));
        if self.examinations.len() != examined_before {
            self.forget_sharing();
        }
    }

    fn forget_sharing(&mut self) {
        if let Some(sharing) = self.sharing.take() {
            self.invalidate(|release| sharing.concerns(release));
        }
    }

    /// Works out which releases list the same objects, if that may have changed.
    pub fn update_sharing(&mut self) -> Arc<Sharing> {
        if let Some(sharing) = &self.sharing {
            return sharing.clone();
        }
        let newest = self.examinations.values().filter_map(|examined| examined.seen.revisions.first());
        let sharing = Arc::new(Sharing::among(newest.map(Arc::as_ref)));
        self.invalidate(|release| sharing.concerns(release));
        self.sharing = Some(sharing.clone());
        sharing
    }

    pub fn diagnose(
        &mut self,
        reader: &Reader,
        fleet: &Fleet,
        sharing: &Sharing,
        release: &Release,
        basis: Basis,
    ) -> Arc<Diagnosed> {
        let examined = if basis == Basis::Nothing { None } else { self.examinations.get(&release.id).cloned() };
        let version = RowVersion { release: release.version(), examined_at: examined.as_ref().map(|it| it.ended) };
        let cached = self.rows.get(&release.id);
        if let Some(cached) = cached
            && !cached.is_invalidated
            && cached.basis == basis
            && cached.diagnosed.row.version == version
        {
            return cached.diagnosed.clone();
        }

        let nothing_seen = Examination::default();
        let seen = examined.as_ref().map_or(&nothing_seen, |examined| &examined.seen);
        let depth = examined.as_ref().map_or(Depth::Nothing, |examined| examined.depth);
        let row_for = |release: &Release| {
            let facts = Facts::new(reader.now(), release, seen, fleet).sharing(sharing).accepting(&reader.accepted);
            let secrecy = secrecy(release, fleet, examined.as_deref(), basis);
            Row::new(&reader.cluster, &facts, depth, version.clone(), secrecy)
        };
        let earlier = cached.map(|cached| &cached.diagnosed);
        let mut row = row_for(release);
        if basis == Basis::Earlier
            && let Some(examined) = &examined
        {
            // A verdict on a newer release from an older examination would be wrong for a moment.
            row = match earlier {
                Some(earlier) if earlier.row.version.examined_at == version.examined_at => {
                    row.with_verdict_of(&earlier.row)
                }
                _ => row.with_verdict_of(&row_for(&examined.release)),
            };
        }
        let diagnosed = match earlier {
            // Whoever sees the same pointer knows that there is nothing to do.
            Some(earlier) if earlier.row.says_the_same_as(&row) => earlier.clone(),
            _ => {
                let source_error = release.hr.found().and_then(|hr| fleet.failing_source(hr));
                let source_error = source_error.map(|(_, error)| Secrets::suspected_in(&error.message));
                let examined_secrets = examined.as_ref().and_then(|examined| examined.secrets.clone());
                let secrets = examined_secrets.into_iter().chain(source_error).collect();
                Arc::new(Diagnosed { release: release.clone(), row, examined, secrets })
            }
        };
        self.rows.insert(release.id.clone(), CachedRow { diagnosed: diagnosed.clone(), basis, is_invalidated: false });
        diagnosed
    }
}

fn secrecy(release: &Release, fleet: &Fleet, examined: Option<&Examined>, basis: Basis) -> Secrecy {
    let Some(hr) = release.hr.found().filter(|hr| fleet.has_errors_about(hr)) else { return Secrecy::Known };
    if examined.is_none_or(|examined| examined.secrets.is_none()) {
        return Secrecy::Pending;
    }
    // The errors of its dependencies and appliers come from the fleet, so they may be newer than the examination.
    if basis == Basis::Earlier && !fleet.errors_of_others(hr).is_empty() { Secrecy::Pending } else { Secrecy::Known }
}
