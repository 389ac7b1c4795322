//! The files of a chart or an artifact, held in memory. No path in here can lead outside its own root.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context as _, bail, ensure};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use crate::json::hash_of;
use crate::text::size;

/// This is Helm's own limit for a chart.
pub const MOST_BYTES: usize = 100 << 20;
const MOST_FILES: usize = 50_000;
const MOST_LEVELS: usize = 64;

/// The keys are relative paths with `/` between their parts, and no `.` or `..` among those.
#[derive(Clone, Default)]
pub struct Files {
    files: BTreeMap<String, Bytes>,
    bytes: usize,
}

impl PartialEq for Files {
    fn eq(&self, other: &Self) -> bool {
        self.files == other.files
    }
}

/// Resolves `path` against `folder`. Returns `None` if it is absolute or leaves the root.
pub fn join(folder: &str, path: &str) -> Option<String> {
    if path.starts_with('/') || path.contains(['\\', '\0']) {
        return None;
    }
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => {
                parts.pop()?;
            }
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Files {
    pub fn unpack(archive: &[u8]) -> anyhow::Result<Self> {
        let mut files = Self::default();
        files.unpack_into("", archive)?;
        Ok(files)
    }

    /// Links and devices are left out, as source-controller leaves them out of what it packs.
    pub fn unpack_into(&mut self, folder: &str, archive: &[u8]) -> anyhow::Result<()> {
        // The limit also bounds the headers and the entries that are passed over.
        let unzipped = GzDecoder::new(archive).take(2 * MOST_BYTES as u64);
        for entry in tar::Archive::new(unzipped).entries()? {
            let entry = entry.context("it is not a whole .tar.gz archive")?;
            if !entry.header().entry_type().is_file() {
                continue;
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let path = join("", &name).with_context(|| format!("its file {name} is outside the archive"))?;
            let content = self.read_within_limit(entry)?;
            self.insert(&format!("{folder}/{path}"), content)?;
        }
        Ok(())
    }

    pub fn read_folder(root: &Path) -> anyhow::Result<Self> {
        let root = root.canonicalize()?;
        let mut files = Self::default();
        let mut pending = vec![(String::new(), root.clone())];
        let mut visited = 0;
        while let Some((name, path)) = pending.pop() {
            visited += 1;
            ensure!(visited <= MOST_FILES, "it has more than {MOST_FILES} files");
            ensure!(name.split('/').count() <= MOST_LEVELS, "its links lead in a circle, or it is nested too deeply");
            let target = path.canonicalize().with_context(|| format!("cannot read {name}"))?;
            ensure!(target.starts_with(&root), "{name} is a link that leaves the folder");
            if target.is_file() {
                let content = files.read_within_limit(std::fs::File::open(target)?)?;
                files.insert(&name, content)?;
            } else if target.is_dir() && !path.ends_with(".git") {
                for entry in std::fs::read_dir(&target)? {
                    let entry = entry?;
                    let own_name = entry.file_name().to_string_lossy().into_owned();
                    pending
                        .push((join(&name, &own_name).context("a file has a name that Helm refuses")?, entry.path()));
                }
            }
        }
        Ok(files)
    }

    pub fn read_within_limit(&self, file: impl Read) -> io::Result<Bytes> {
        let mut content = Vec::new();
        file.take(MOST_BYTES.saturating_sub(self.bytes) as u64 + 1).read_to_end(&mut content)?;
        Ok(content.into())
    }

    pub fn insert(&mut self, path: &str, content: impl Into<Bytes>) -> anyhow::Result<()> {
        let Some(path) = join("", path.trim_start_matches('/')).filter(|path| !path.is_empty()) else {
            bail!("its file {path} is outside its folder");
        };
        let content = content.into();
        self.bytes += content.len();
        ensure!(self.bytes <= MOST_BYTES, "its files are larger than the limit of {}", size(MOST_BYTES));
        ensure!(self.files.len() < MOST_FILES, "it has more than {MOST_FILES} files");
        self.files.insert(path, content);
        Ok(())
    }

    /// What has been removed still counts towards the limit, so that archives inside archives cannot get round it.
    pub fn remove(&mut self, path: &str) -> Option<Bytes> {
        self.files.remove(path)
    }

    pub fn get(&self, path: &str) -> Option<&Bytes> {
        self.files.get(path)
    }

    pub fn text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.get(path)?).into_owned())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        self.files.iter().map(|(path, content)| (path.as_str(), content))
    }

    /// The paths at any depth in a folder. An empty name means the root.
    pub fn paths_in(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.files
            .range(prefix.clone()..)
            .map(|(path, _)| path.as_str())
            .take_while(move |path| path.starts_with(&prefix))
    }

    /// The file at this path, or the files in the folder, each with its path from there.
    pub fn below<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a str, &'a Bytes)> {
        let paths = self.get(path).map(|_| path).into_iter().chain(self.paths_in(path));
        paths.filter_map(move |whole| Some((whole.strip_prefix(path)?.trim_start_matches('/'), self.get(whole)?)))
    }

    /// Copies a file or a folder of `other` to this path.
    pub fn copy(&mut self, other: &Self, from: &str, to: &str) -> anyhow::Result<()> {
        other.below(from).try_for_each(|(inner, content)| self.insert(&format!("{to}/{inner}"), content.clone()))
    }

    /// The files of an archive that has them all in one folder, without that folder.
    pub fn without_top_folder(&self) -> anyhow::Result<Self> {
        let mut files = Self::default();
        for (path, content) in self.iter() {
            if let Some((_, inner)) = path.split_once('/') {
                files.insert(inner, content.clone())?;
            }
        }
        Ok(files)
    }

    /// Is equal for the same files.
    pub fn fingerprint(&self) -> u64 {
        hash_of(&self.files)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn write_to(&self, root: &Path) -> io::Result<()> {
        for (path, content) in &self.files {
            std::fs::create_dir_all(root.join(folder_of(path)))?;
            std::fs::write(root.join(path), content)?;
        }
        Ok(())
    }

    /// A .tar.gz with every file in this folder. It is read at once from a local disk, so it is not compressed.
    pub fn pack(&self, folder: &str) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        for (path, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, format!("{folder}/{path}"), content.as_ref())?;
        }
        archive.into_inner()?.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn archive_with(name: &str, kind: tar::EntryType, content: &[u8]) -> Vec<u8> {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        archive.append(&header, content).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }

    fn paths(archive: &[u8]) -> Result<Vec<String>, String> {
        let files = Files::unpack(archive).map_err(|error| error.to_string())?;
        Ok(files.paths_in("").map(str::to_owned).collect())
    }

    #[test]
    fn nothing_in_an_archive_can_leave_its_root() {
        let file = |name| paths(&archive_with(name, tar::EntryType::Regular, b"x"));
        assert_eq!(file("./a/../b/c").unwrap(), ["b/c"]);
        for name in ["../a", "a/../../b", "/etc/a"] {
            assert_eq!(file(name).unwrap_err(), format!("its file {name} is outside the archive"));
        }
        assert_eq!(paths(&archive_with("a", tar::EntryType::Symlink, b"")).unwrap(), [""; 0]);
        assert!(paths(b"not an archive").is_err());
    }

    #[test]
    fn the_limit_counts_all_that_was_ever_unpacked() {
        let mut files = Files { bytes: MOST_BYTES - 3, ..Files::default() };
        files.insert("a", "12").unwrap();
        files.remove("a");
        let error = files.unpack_into("", &archive_with("b", tar::EntryType::Regular, b"12")).unwrap_err();
        assert_eq!(error.to_string(), "its files are larger than the limit of 100 MiB");
    }

    #[test]
    fn a_link_may_not_leave_a_local_folder() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "x").unwrap();
        std::os::unix::fs::symlink("a", folder.path().join("b")).unwrap();
        assert_eq!(Files::read_folder(folder.path()).unwrap().text("b").unwrap(), "x");
        std::os::unix::fs::symlink(".", folder.path().join("again")).unwrap();
        assert!(Files::read_folder(folder.path()).err().unwrap().to_string().contains("circle"));
        std::fs::remove_file(folder.path().join("again")).unwrap();
        std::os::unix::fs::symlink("..", folder.path().join("c")).unwrap();
        let error = Files::read_folder(folder.path()).err().unwrap();
        assert_eq!(error.to_string(), "c is a link that leaves the folder");
    }
}
