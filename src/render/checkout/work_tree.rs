//! A clone of a Git repository on the local disk. hrtop only reads it, and asks the user's own git what is in it.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::{Context as _, bail, ensure};
use regex::Regex;

use crate::json::hash_of;
use crate::render::git::has_ciphertext;
use crate::render::process::{Output, Scratch, confined, is_missing, remove_variables, run};
use crate::store::files::{Files, MOST_BYTES};
use crate::store::{Cache, cpu_pool};
use crate::text::{pattern, read_text};

/// A scheme and a user, a host, a port, and a path with or without `.git`.
static URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\w+://)?(?:[^/]*@)?([^/:]+)(?::\d+/|[/:])/?(.*?)(?:\.git)?/?$"));

/// The folder is not a clone of a repository that the cluster has.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoCheckout(pub(super) String);

pub struct WorkTree {
    pub root: PathBuf,
    /// `None` if there are edits that have not been committed.
    pub commit: Option<String>,
    /// Its own branch and the one that this tracks, and then the remote's default branch.
    pub branches: Vec<String>,
    remotes: Vec<String>,
    /// The files that `git add --all` would leave in the index.
    paths: Vec<String>,
    pub untracked: BTreeSet<String>,
    changes: Cache<Arc<[String]>>,
}

impl WorkTree {
    /// The clone that this folder is in.
    pub async fn open(folder: &Path) -> anyhow::Result<Self> {
        let folder = folder.canonicalize()?;
        ensure!(folder.is_dir(), "it is not a folder");
        let top = git(&folder, &["rev-parse", "--show-toplevel"]).await?;
        let said = top.stderr.lines().next().unwrap_or_default().trim_start_matches("fatal: ");
        ensure!(top.has_succeeded, NoCheckout(format!("git says: {said}")));
        let root = PathBuf::from(top.stdout.trim_end_matches('\n'));
        let ask = async |words: &str| git(&root, &Vec::from_iter(words.split(' '))).await.map(|output| output.stdout);
        let (head, status, own, tracked, default, remotes, paths, untracked) = tokio::try_join!(
            ask("rev-parse --verify --quiet HEAD"),
            ask("status --porcelain --untracked-files=normal"),
            ask("branch --show-current"),
            ask("rev-parse --abbrev-ref @{upstream}"),
            ask("symbolic-ref --short refs/remotes/origin/HEAD"),
            ask("remote --verbose"),
            listed(&root, &["--cached", "--recurse-submodules"]),
            listed(&root, &["--others", "--exclude-standard"]),
        )?;
        let of_remote = |name: &str| name.trim().split_once('/').map(|(_, branch)| branch.to_owned());
        Ok(Self {
            commit: Some(head.trim().to_owned()).filter(|head| !head.is_empty() && status.is_empty()),
            branches: [Some(own.trim().into()), of_remote(&tracked), of_remote(&default)]
                .into_iter()
                .flatten()
                .collect(),
            remotes: remotes.lines().filter_map(|line| place_of(line.split_whitespace().nth(1)?)).collect(),
            paths: paths.into_iter().chain(untracked.iter().cloned()).collect(),
            untracked: untracked.into_iter().collect(),
            changes: Cache::new(usize::MAX, 0),
            root,
        })
    }

    /// A number that changes when a file in the clone that has this folder is saved, added, removed or committed.
    pub async fn stamp(folder: &Path) -> anyhow::Result<u64> {
        let folder = folder.canonicalize()?;
        let status =
            git(&folder, &["status", "--porcelain=v2", "--branch", "--untracked-files=all", "-z"]).await?.stdout;
        let root = PathBuf::from(git(&folder, &["rev-parse", "--show-toplevel"]).await?.stdout.trim_end_matches('\n'));
        // An entry ends in its path, which may have spaces in it.
        let paths = status
            .split('\0')
            .flat_map(|entry| entry.match_indices(' ').filter_map(|(space, _)| entry.get(space + 1..)));
        let states =
            paths.filter_map(|path| root.join(path).symlink_metadata().ok()).map(|it| (it.len(), it.modified().ok()));
        Ok(hash_of(&(&status, Vec::from_iter(states))))
    }

    pub fn is_clone_of(&self, url: &str) -> bool {
        place_of(url).is_some_and(|place| self.remotes.contains(&place))
    }

    /// Whether a commit is in the clone at all.
    pub async fn has(&self, commit: &str) -> bool {
        self.succeeds(&["cat-file", "-e"], commit, &[]).await
    }

    /// Whether what is checked out comes after a commit.
    pub async fn includes(&self, commit: &str) -> bool {
        self.succeeds(&["merge-base", "--is-ancestor"], commit, &["HEAD"]).await
    }

    async fn succeeds(&self, before: &[&str], commit: &str, after: &[&str]) -> bool {
        is_hash(commit)
            && git(&self.root, &[before, &[commit], after].concat()).await.is_ok_and(|output| output.has_succeeded)
    }

    /// The files that have been changed, added or removed since a commit. `None` if the clone lacks that commit.
    pub async fn changed_since(&self, commit: &str) -> Option<Arc<[String]>> {
        let ask = async {
            ensure!(is_hash(commit));
            let diff = git(&self.root, &["diff", "--name-only", "--no-renames", "-z", commit, "--"]).await?;
            ensure!(diff.has_succeeded);
            Ok((
                diff.stdout.split_terminator('\0').map(str::to_owned).chain(self.untracked.iter().cloned()).collect(),
                0,
            ))
        };
        self.changes.get_or_make(commit, ask).await.ok()
    }

    pub fn is_encrypted(&self, path: &str) -> bool {
        read_text(&self.root.join(path), MOST_BYTES).is_ok_and(|text| has_ciphertext(&text))
    }

    /// The folders that are other repositories.
    pub async fn submodules(&self) -> anyhow::Result<Vec<String>> {
        let entries = listed(&self.root, &["--stage"]).await?;
        Ok(entries
            .iter()
            .filter_map(|entry| Some(entry.strip_prefix("160000 ")?.split_once('\t')?.1.to_owned()))
            .collect())
    }

    /// The wanted files as a commit would have them. Links are left out, as Flux leaves them out.
    pub async fn read(&self, is_wanted: impl Fn(&str) -> bool) -> anyhow::Result<Files> {
        let root = self.root.clone();
        let paths = Vec::from_iter(self.paths.iter().filter(|path| is_wanted(path)).cloned());
        let mut files = cpu_pool::run(move || read_files(&root, &paths)).await??;
        if files.iter().any(|(_, content)| memchr::memmem::find(content, b"\r\n").is_some()) {
            for path in self.converted_on_commit().await? {
                if let Some(text) = files.get(&path).and_then(|content| String::from_utf8(content.to_vec()).ok()) {
                    files.insert(&path, text.replace("\r\n", "\n"))?;
                }
            }
        }
        Ok(files)
    }

    /// The files whose CRLF line ends Git stores as LF. The hash in a generated ConfigMap's name depends on that.
    async fn converted_on_commit(&self) -> anyhow::Result<Vec<String>> {
        let setting = git(&self.root, &["config", "core.autocrlf"]).await?.stdout;
        let entries = listed(&self.root, &["--eol", "--cached", "--others", "--exclude-standard"]).await?;
        let converted = entries.iter().filter_map(|entry| entry.split_once('\t')).filter(|(ends, _)| {
            let is_text = ends.contains("attr/text")
                || (matches!(setting.trim(), "true" | "input") && !ends.contains("attr/-text"));
            is_text && (ends.contains("w/crlf") || ends.contains("w/mixed")) && !ends.contains("i/crlf")
        });
        Ok(converted.map(|(_, path)| path.into()).collect())
    }
}

fn read_files(root: &Path, paths: &[String]) -> anyhow::Result<Files> {
    let mut files = Files::default();
    for path in paths {
        let whole = root.join(path);
        // A path with a link anywhere in it resolves to another.
        if whole.canonicalize().is_ok_and(|resolved| resolved == whole && resolved.is_file()) {
            let content = File::open(whole)
                .and_then(|file| files.read_within_limit(file))
                .with_context(|| format!("cannot read {path}"))?;
            files.insert(path, content)?;
        }
    }
    Ok(files)
}

/// A revision comes from the cluster, and git would take more than a hash for one.
fn is_hash(commit: &str) -> bool {
    !commit.is_empty() && commit.chars().all(|digit| digit.is_ascii_hexdigit())
}

/// The host and the path, which are the same over SSH and HTTPS.
fn place_of(url: &str) -> Option<String> {
    let (_, [host, path]) = URL.captures(url)?.extract();
    Some(format!("{host}/{path}").to_lowercase())
}

async fn listed(root: &Path, flags: &[&str]) -> anyhow::Result<Vec<String>> {
    let output = git(root, &[&["ls-files", "-z"], flags].concat()).await?;
    ensure!(output.has_succeeded, "git cannot list its files: {}", output.error());
    Ok(output.stdout.split_terminator('\0').map(str::to_owned).collect())
}

async fn git(folder: &Path, arguments: &[&str]) -> anyhow::Result<Output> {
    let scratch = Scratch::new()?;
    let mut command = confined("git", &scratch);
    // A Git hook that runs hrtop sets these, relative to its own folder.
    remove_variables(&mut command, |name| matches!(name, "GIT_DIR" | "GIT_WORK_TREE" | "GIT_INDEX_FILE"));
    command.env("GIT_OPTIONAL_LOCKS", "0").arg("-C").arg(folder).args(["-c", "core.fsmonitor=false"]).args(arguments);
    match run(command, "").await {
        Err(error) if is_missing(&error) => bail!(NoCheckout("git is not installed".into())),
        output => output,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_is_the_same_over_any_protocol() {
        for url in [
            "https://me:token@Example.com/team/fleet.git",
            "git@example.com:team/fleet.git",
            "ssh://git@example.com:22/team/fleet/",
        ] {
            assert_eq!(place_of(url).unwrap(), "example.com/team/fleet", "{url}");
        }
    }
}
