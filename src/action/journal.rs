//! The journal: one JSON line when an action starts and one when it ends.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files::open_private;
use crate::text::decode;

pub(super) const VERSION: u32 = 1;
/// On a record that hrtop writes: the run that the journal knows it by.
pub const RUN_ANNOTATION: &str = "hrtop.dev/run";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    pub backup: Option<PathBuf>,
    pub error: Option<String>,
}

impl JournalEntry {
    /// Only the backup of a cleanup can be restored.
    pub fn restorable_backup(&self) -> Option<&std::path::Path> {
        if self.action == "cleanup" { self.backup.as_deref() } else { None }
    }
}

pub struct Journal {
    folder: Option<PathBuf>,
}

/// Held for as long as a run lasts. The system lets go of it if the process dies.
pub struct Running {
    path: PathBuf,
    _lock: File,
}

impl Drop for Running {
    fn drop(&mut self) {
        // A file left behind is harmless: it is no longer locked.
        std::fs::remove_file(&self.path).ok();
    }
}

impl Journal {
    pub(super) fn new(folder: Option<PathBuf>) -> Self {
        Self { folder }
    }

    fn path(&self, name: &str) -> std::io::Result<PathBuf> {
        self.folder
            .as_ref()
            .map(|folder| folder.join(name))
            .ok_or_else(|| std::io::Error::other("there is no home folder"))
    }

    pub(super) fn begin(&self, run: &str) -> std::io::Result<Running> {
        let path = self.path(&format!("running/{run}"))?;
        let lock = open_private(&path, OpenOptions::new().write(true).create_new(true))?;
        lock.lock()?;
        Ok(Running { path, _lock: lock })
    }

    /// Only `redact` calls this, after it has hidden the secrets that an error can quote.
    pub fn append_unredacted(&self, entry: &JournalEntry) -> std::io::Result<()> {
        let path = self.path("journal.jsonl")?;
        // A process that died while writing may have left half a line.
        let lead = if std::fs::read(&path).is_ok_and(|bytes| bytes.last().is_some_and(|last| *last != b'\n')) {
            "\n"
        } else {
            ""
        };
        let mut file = open_private(&path, OpenOptions::new().append(true).create(true))?;
        file.write_all(format!("{lead}{}\n", serde_json::to_string(entry)?).as_bytes())?;
        file.sync_data()
    }

    /// The last word on each run, newest first. Lines that cannot be read are passed over and left in place.
    pub fn runs(&self) -> Vec<JournalEntry> {
        let text = decode(&self.path("journal.jsonl").and_then(std::fs::read).unwrap_or_default());
        let mut seen = std::collections::HashSet::new();
        text.lines()
            .rev()
            .filter_map(|line| serde_json::from_str::<JournalEntry>(line).ok())
            .filter(|entry| seen.insert(entry.run.clone()))
            .collect()
    }

    /// Whether this journal knows the run, and its process is no longer at it.
    pub fn is_abandoned(&self, run: &str) -> bool {
        self.runs().iter().any(|entry| entry.run == run && entry.phase != RunPhase::Done) && !self.is_running(run)
    }

    fn is_running(&self, run: &str) -> bool {
        self.path(&format!("running/{run}")).and_then(File::open).is_ok_and(|file| file.try_lock_shared().is_err())
    }

    /// Whether a process on this machine is rolling back the release that has this record.
    pub(super) fn is_rolling_back(&self, record_uid: &str, run: Option<&str>) -> bool {
        self.runs().iter().any(|entry| {
            let is_about_it = entry.records.iter().any(|uid| uid == record_uid) || Some(entry.run.as_str()) == run;
            entry.action == "rollback" && is_about_it && self.is_running(&entry.run)
        })
    }

    pub(super) fn has_unfinished_cleanup(&self, record_uid: &str) -> bool {
        self.runs().iter().any(|entry| {
            entry.action == "cleanup"
                && entry.phase != RunPhase::Done
                && entry.records.iter().any(|uid| uid == record_uid)
        })
    }
}
