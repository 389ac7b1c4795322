//! The journal: one JSON line when an action starts and one when it ends.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::open_private;
use super::request::ActionKind;
use crate::cluster::BlindSpot;
use crate::text::short_path;

pub(super) const VERSION: u32 = 1;
/// On a record that hrtop writes: the run that the journal knows it by.
pub const RUN_ANNOTATION: &str = "hrtop.dev/run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub enum RunPhase {
    Started,
    Done,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JournalEntry {
    pub version: u32,
    /// The same in both of an action's lines, and on a record that it writes.
    pub run: String,
    pub time: Timestamp,
    pub phase: RunPhase,
    pub user: String,
    pub context: String,
    pub server: String,
    pub action: String,
    pub title: String,
    pub releases: Vec<String>,
    /// The UID of each release's newest record when the action began.
    pub records: Vec<String>,
    /// The backup that it made. For a restore, the one that it read.
    pub backup: Option<PathBuf>,
    pub error: Option<String>,
}

impl JournalEntry {
    /// Returns `None` for an action that only a newer hrtop has.
    fn kind(&self) -> Option<ActionKind> {
        self.action.parse().ok()
    }

    /// Its backup, if restoring that undoes the action.
    pub fn restorable_backup(&self) -> Option<&Path> {
        if self.kind()?.is_undone_by_restore() { self.backup.as_deref() } else { None }
    }

    /// Whether this is a finished restore of the other entry's backup, wherever that file has been moved.
    pub fn has_restored(&self, other: &Self) -> bool {
        let is_finished_restore = self.kind() == Some(ActionKind::Restore) && self.phase == RunPhase::Done;
        let backups = self.backup.as_deref().zip(other.restorable_backup());
        is_finished_restore && backups.is_some_and(|(read, made)| read.file_name() == made.file_name())
    }

    fn is_about(&self, record_uid: &str) -> bool {
        self.records.iter().any(|uid| uid == record_uid)
    }
}

pub struct Journal {
    folder: Option<PathBuf>,
}

/// Held for as long as a run lasts. The system lets go of it if the process dies.
pub struct RunLock {
    path: PathBuf,
    _lock: File,
}

impl Drop for RunLock {
    fn drop(&mut self) {
        // A file left behind is harmless: it is no longer locked.
        std::fs::remove_file(&self.path).ok();
    }
}

impl Journal {
    pub fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    fn path(&self, name: &str) -> io::Result<PathBuf> {
        match &self.folder {
            Some(folder) => Ok(folder.join(name)),
            None => Err(io::Error::other("there is no home folder")),
        }
    }

    pub(super) fn begin(&self, run: &str) -> io::Result<RunLock> {
        let path = self.path(&format!("running/{run}"))?;
        let lock = open_private(&path, OpenOptions::new().write(true).create_new(true))?;
        lock.lock()?;
        Ok(RunLock { path, _lock: lock })
    }

    /// The secrets that its error can quote must have been hidden.
    pub(super) fn append(&self, entry: &JournalEntry) -> io::Result<()> {
        let path = self.path("journal.jsonl")?;
        // A process that died while writing may have left half a line.
        let earlier = std::fs::read(&path).unwrap_or_default();
        let lead = if earlier.is_empty() || earlier.ends_with(b"\n") { "" } else { "\n" };
        let mut file = open_private(&path, OpenOptions::new().append(true).create(true))?;
        file.write_all(format!("{lead}{}\n", serde_json::to_string(entry)?).as_bytes())?;
        file.sync_data()
    }

    /// The latest entry of each run, newest first. Lines that cannot be read are skipped and left in place.
    pub fn runs(&self) -> Result<Vec<JournalEntry>, BlindSpot> {
        let Ok(path) = self.path("journal.jsonl") else { return Ok(Vec::new()) };
        let bytes = match std::fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
            Err(error) => return Err(BlindSpot::new(format!("the journal {}", short_path(&path)), error)),
        };
        // A process that died may have left half a character, which spoils only its own line.
        let (text, ..) = UTF_8.decode(&bytes);
        let entries = text.lines().rev().filter_map(|line| serde_json::from_str::<JournalEntry>(line).ok());
        let mut seen = HashSet::new();
        Ok(entries.filter(|entry| seen.insert(entry.run.clone())).collect())
    }

    /// Whether this journal shows that the run did not finish, and its process is gone.
    pub(super) fn is_abandoned(&self, run: &str) -> Result<bool, BlindSpot> {
        Ok(self.runs()?.iter().any(|entry| entry.run == run && entry.phase != RunPhase::Done) && !self.is_running(run))
    }

    fn is_running(&self, run: &str) -> bool {
        match self.path(&format!("running/{run}")).and_then(File::open) {
            Ok(lock) => lock.try_lock_shared().is_err(),
            Err(error) => error.kind() != ErrorKind::NotFound,
        }
    }

    /// Whether a process on this machine is rolling back the release that has this record.
    pub(super) fn is_rolling_back(&self, record_uid: &str, run: Option<&str>) -> Result<bool, BlindSpot> {
        Ok(self.runs()?.iter().any(|entry| {
            let is_about_it = entry.is_about(record_uid) || Some(entry.run.as_str()) == run;
            entry.kind() == Some(ActionKind::Rollback) && is_about_it && self.is_running(&entry.run)
        }))
    }

    pub(super) fn has_unfinished_cleanup(&self, record_uid: &str) -> Result<bool, BlindSpot> {
        Ok(self.runs()?.iter().any(|entry| {
            entry.kind() == Some(ActionKind::Cleanup) && entry.phase != RunPhase::Done && entry.is_about(record_uid)
        }))
    }
}
