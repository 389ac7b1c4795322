//! A private temporary folder, which is removed however the program ends.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use tempfile::TempDir;

/// The folders that exist now. A task that holds one is not always dropped before the program ends.
static FOLDERS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let mut folders = FOLDERS.lock();
        let folder = tempfile::Builder::new().prefix("hrtop-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        folders.insert(folder.path().to_owned());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut folders = FOLDERS.lock();
        // This is done under the lock, so that the program cannot end between forgetting the folder and removing it.
        std::fs::remove_dir_all(self.0.path()).ok();
        folders.remove(self.0.path());
    }
}

/// For the last moment before the program ends. Whoever wants a folder afterwards waits for ever.
pub fn remove_scratch_folders() {
    let folders = FOLDERS.lock();
    for folder in folders.iter() {
        // There is nobody left to tell if this fails.
        std::fs::remove_dir_all(folder).ok();
    }
    std::mem::forget(folders);
}
