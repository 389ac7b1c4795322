//! The files that source-controller leaves out of an artifact.

use std::iter::once;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::store::files::{Files, folder_of};

pub const IGNORE_FILE: &str = ".sourceignore";
const ALWAYS: &str = ".git/ .gitignore .gitmodules .gitattributes";
/// These count only for a source that has no pattern of its own.
const BY_DEFAULT: &str = "*.jpg *.jpeg *.gif *.png *.wmv *.flv *.tar.gz *.zip .github/ .circleci/ .travis.yml .gitlab-ci.yml \
    appveyor.yml .drone.yml cloudbuild.yaml codeship-services.yml codeship-steps.yml .goreleaser.yml .sops.yaml .flux.yaml";

/// Each pattern with its folder. Unlike in Git, the last one that matches a file or any folder above it decides.
pub struct Ignored(Vec<(String, Gitignore)>);

impl Ignored {
    /// `ignore_files` are the repository's `.sourceignore` files, and `own` is the source's `spec.ignore`.
    pub fn new(ignore_files: &Files, own: &str) -> Self {
        let mut texts =
            Vec::from_iter(ignore_files.iter().map(|(path, text)| (folder_of(path), String::from_utf8_lossy(text))));
        texts.sort_by_key(|(folder, _)| *folder);
        let lines = texts.iter().map(|(folder, text)| (*folder, text.as_ref())).chain(once(("", own)));
        let lines = lines.flat_map(|(folder, text)| text.lines().map(move |line| (folder, line)));
        let own = Vec::from_iter(lines.filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#')));
        let built_in = ALWAYS.split_whitespace().chain(BY_DEFAULT.split_whitespace().filter(|_| own.is_empty()));
        let pattern = |(folder, line): (&str, &str)| {
            Some((folder.to_owned(), GitignoreBuilder::new("").add_line(None, line).ok()?.build().ok()?))
        };
        Self(built_in.map(|line| ("", line)).chain(own.iter().copied()).filter_map(pattern).collect())
    }

    pub fn has(&self, path: &str) -> bool {
        let decision = self.0.iter().rev().find_map(|(folder, pattern)| {
            let inner = if folder.is_empty() { path } else { path.strip_prefix(folder)?.strip_prefix('/')? };
            let found = pattern.matched_path_or_any_parents(inner, false);
            (!found.is_none()).then(|| found.is_ignore())
        });
        decision.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_pattern_decides_and_any_pattern_turns_the_defaults_off() {
        let none = Ignored::new(&Files::default(), "");
        assert!(none.has("a/.sops.yaml") && none.has(".github/workflows/a.yaml") && !none.has("a/b.yaml"));
        let mut files = Files::default();
        files.insert(".sourceignore", "# all but apps\n*.md\n/*\n!/apps/\n").unwrap();
        files.insert("apps/web/.sourceignore", "/draft.yaml").unwrap();
        let own = Ignored::new(&files, "old/");
        let paths = [
            "top.yaml",
            "apps/README.md",
            "apps/.sops.yaml",
            "apps/web/draft.yaml",
            "apps/draft.yaml",
            "apps/old/a.yaml",
        ];
        assert_eq!(paths.map(|path| own.has(path)), [true, false, false, true, false, true]);
    }
}
