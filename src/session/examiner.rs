//! The state of one examination, which the readers of each kind of fact add to.

use std::sync::Arc;
use std::time::Instant;

use super::interest::Depth;
use super::reader::Reader;
use crate::cluster::{BlindSpot, Error};
use crate::diagnose::{Examination, Facts};
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::secrets::Secrets;
use crate::store::{Fleet, RecordError, Release, ReleaseReader};

/// The result of reading one release.
pub struct Examined {
    /// The release as it was when the reading began.
    pub release: Release,
    pub seen: Examination,
    /// `None` if they could not be worked out.
    pub secrets: Option<Secrets>,
    /// This may be deeper than was asked for.
    pub depth: Depth,
    pub ended: Instant,
    /// Something could not be read just now, and may be readable next time.
    pub should_retry: bool,
}

impl Examined {
    pub fn empty(release: &Release, depth: Depth) -> Self {
        Self {
            release: release.clone(),
            seen: Examination::default(),
            secrets: None,
            depth,
            ended: Instant::now(),
            should_retry: false,
        }
    }

    /// Stands for an examination that panicked, so that it spoils one row and nothing waits for it for ever.
    pub fn failed(release: &Release, depth: Depth) -> Self {
        let mut examined = Self::empty(release, depth);
        examined.seen.blind_spots.push(BlindSpot::new(release.id.to_string(), "hrtop had an internal error"));
        examined
    }
}

pub struct Examiner<'a> {
    pub cluster: &'a Reader,
    pub reader: &'a ReleaseReader,
    pub fleet: &'a Fleet,
    pub release: &'a Release,
    pub is_focus: bool,
    pub result: Examined,
}

impl Examiner<'_> {
    pub fn note_unread(&mut self, what: &str, error: impl Into<RecordError>) {
        let error = error.into();
        if let RecordError::Unavailable(error) = &error {
            // A record that was pruned a moment ago is no gap: the watch is about to say so.
            if error.is_not_found() {
                return;
            }
            self.result.should_retry |= error.is_passing();
        }
        self.reader.note_unread(format!("{what} of {}", self.release.id), error);
    }

    /// Notes a blind spot if there is an error. A dump is not expected to hold pods or events.
    pub fn unless_unread<T>(&mut self, what: &str, read: Result<T, Error>) -> Option<T> {
        match read {
            Ok(read) => return Some(read),
            Err(_) if self.reader.client().is_dump() => {}
            Err(error) => self.note_unread(what, error),
        }
        None
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts::new(self.cluster.now(), self.release, &self.result.seen, self.fleet)
    }

    pub fn newest(&self) -> Option<Arc<Summary>> {
        self.result.seen.revisions.first().cloned()
    }

    /// Notes a blind spot if it cannot be read.
    pub async fn body(&mut self, meta: &RecordMeta) -> Option<Arc<Record>> {
        match self.reader.body(meta).await {
            Ok((record, _)) => Some(record),
            Err(error) => {
                self.note_unread("the records", error);
                None
            }
        }
    }

    /// The revision that is in flight, or else the last one if it failed.
    pub fn attempt(&self) -> Option<Arc<Summary>> {
        let revisions = &self.result.seen.revisions;
        let newest = revisions.first()?;
        if newest.status.is_in_flight() && newest.status != Status::PendingRollback {
            return Some(newest.clone());
        }
        // After a rollback by hand, the failure is only history.
        let is_open = newest.rollback_of().is_none() || self.release.hr.found().is_some_and(|hr| !hr.is_ready());
        let failed = self.result.seen.history().failed_attempts().first()?.revision();
        revisions.iter().find(|revision| is_open && revision.revision() == failed).cloned()
    }
}
