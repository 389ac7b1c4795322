//! The commit that a revision of a source stands for.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

/// Flux puts this many digits of a commit into the version of a chart, so no more are compared.
const COMPARED_DIGITS: usize = 12;
/// As many as Git shows.
const SHOWN_DIGITS: usize = 7;
const SHA1_DIGITS: usize = 40;

/// A commit. For a source that names none, such as a bucket, it is the digest of the artifact.
#[derive(Clone, Debug)]
pub struct Commit(Box<str>);

impl Commit {
    /// Reads `main@sha1:digits`, the older `main/digits`, or the digits alone.
    pub fn of(revision: &str) -> Option<Self> {
        let digits = revision.rsplit([':', '/', '@']).next()?;
        let is_hash = digits.len() >= SHOWN_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_hash.then(|| Self(digits.to_lowercase().into()))
    }

    /// An OCI artifact says which commit it was built from, and that is the one that people know.
    pub fn behind(revision: &str, origin: &str) -> Option<Self> {
        Self::of(origin).or_else(|| Self::of(revision))
    }

    pub fn full(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.digits(SHOWN_DIGITS)
    }

    /// Whether it is the one that these first digits mean.
    pub fn is_called(&self, digits: &str) -> bool {
        self.0.starts_with(digits) || digits.starts_with(&*self.0)
    }

    fn digits(&self, count: usize) -> &str {
        self.0.get(..count).unwrap_or(&self.0)
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", if self.0.len() > SHA1_DIGITS { "artifact" } else { "commit" }, self.short())
    }
}

impl Ord for Commit {
    fn cmp(&self, other: &Self) -> Ordering {
        self.digits(COMPARED_DIGITS).cmp(other.digits(COMPARED_DIGITS))
    }
}

impl PartialOrd for Commit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Commit {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Commit {}

impl Hash for Commit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digits(COMPARED_DIGITS).hash(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HASH: &str = "0ccc48d2a95e03b6c1d47fa0e2b9586d3c7a1e94";

    #[test]
    fn every_spelling_of_a_revision_gives_the_same_commit() {
        let commit = Commit::of(HASH).unwrap();
        for revision in
            [format!("main@sha1:{HASH}"), format!("fix/a/{HASH}"), format!("sha1:{HASH}"), HASH[..12].into()]
        {
            assert_eq!(Commit::of(&revision).as_ref(), Some(&commit), "{revision}");
        }
        assert_eq!(commit.to_string(), "commit 0ccc48d");
    }

    #[test]
    fn a_version_is_no_commit_and_a_digest_is_not_called_one() {
        assert!(["", "1.2.3", "main", "latest@sha256:"].iter().all(|revision| Commit::of(revision).is_none()));
        let artifact = format!("latest@sha256:{}", "ab".repeat(32));
        assert_eq!(Commit::behind(&artifact, "").unwrap().to_string(), "artifact abababa");
        assert_eq!(Commit::behind(&artifact, &format!("main@sha1:{HASH}")).unwrap().short(), "0ccc48d");
    }
}
