//! Everything that is known about one cluster at one moment.

use std::sync::Arc;

use super::examine::JobResult;
use super::interest::{Interest, Selection};
use super::row::Row;
use crate::diagnose::{Examination, StoppedApplier};
use crate::secrets::{Loaded, Secrets};
use crate::store::{Release, ReleaseId, ReleaseReader, Revisions, Store};

/// A release, what reading it turned up, and the verdict.
pub struct Diagnosed {
    pub release: Release,
    pub row: Row,
    pub(super) examined: Option<Arc<JobResult>>,
    /// The secrets that the row and the examination can quote.
    pub(super) secrets: Secrets,
}

impl Diagnosed {
    pub fn seen(&self) -> Option<&Examination> {
        self.examined.as_ref().map(|examined| &examined.seen)
    }

    /// Gives the reader the secrets that the row and the examination can quote.
    pub fn introduce_to(&self, reader: &ReleaseReader) {
        reader.about(&self.release, Revisions::All);
        reader.open(Loaded::new((), self.secrets.clone()));
        if self.seen().is_some_and(|seen| seen.origin.is_some()) {
            reader.note_abandoned(&self.release);
        }
    }

    pub fn loaded_row(&self) -> Loaded<Row> {
        Loaded::new(self.row.clone(), self.secrets.clone())
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// Every release, in the selection or not, worst first. A session that does not watch leaves out those that it is
    /// still reading about.
    pub releases: Vec<Arc<Diagnosed>>,
    /// How many releases there are.
    pub total: usize,
    pub stopped_appliers: Vec<Arc<Loaded<StoppedApplier>>>,
    pub store: Arc<Store>,
    /// HelmReleases and record metadata have been listed and joined.
    pub is_loaded: bool,
    /// How many releases have never been examined as deeply as `interest` asks.
    pub unexamined: usize,
    /// Nothing that `interest` asks for is still being read.
    pub is_settled: bool,
    /// The releases whose rows rest on something that is still being read.
    pub unfinished: Vec<ReleaseId>,
    pub interest: Interest,
}

impl Snapshot {
    pub fn find(&self, id: &ReleaseId) -> Option<&Arc<Diagnosed>> {
        self.releases.iter().find(|diagnosed| diagnosed.release.id == *id)
    }

    /// A release that is gone has no labels left.
    pub fn has_in_selection(&self, id: &ReleaseId, selection: &Selection) -> bool {
        match self.find(id) {
            Some(diagnosed) => diagnosed.row.is_in(selection),
            None => selection.has_namespace(id.namespace()) && selection.selector.matches(|_| None),
        }
    }
}
