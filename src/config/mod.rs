//! The user's settings, and the folders that hrtop keeps its files in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;
use regex::Regex;
use serde::{Deserialize, Deserializer};

use crate::text::{matches_glob, read_text};

const MAX_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ThemeName {
    #[default]
    Dark,
    Light,
    #[serde(alias = "color-blind")]
    #[value(alias = "color-blind")]
    ColourBlind,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub theme: ThemeName,
    pub ascii: bool,
    pub mouse: Option<bool>,
    /// Command name to keys. The dashboard's keymap checks these.
    pub keys: BTreeMap<String, Vec<String>>,
    pub ignore_paths: Vec<String>,
    pub mask: MaskSettings,
    pub readonly_contexts: Vec<String>,
    #[serde(skip)]
    source: Option<(PathBuf, String)>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskSettings {
    pub keys: Vec<Pattern>,
    pub values: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A visitor, because an error raised inside one gets the line of the pattern itself.
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = Pattern;
            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a regular expression")
            }
            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Pattern, E> {
                let cause =
                    |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Regex::new(text)
                    .map(Pattern)
                    .map_err(|error| E::custom(format!("not a regular expression ({})", cause(error))))
            }
        }
        deserializer.deserialize_str(Visitor)
    }
}

impl Config {
    /// Reads the named file, or the usual one if it exists.
    pub fn load(named: Option<&Path>) -> anyhow::Result<Self> {
        let usual = || {
            Some(etcetera::choose_base_strategy().ok()?.config_dir().join("hrtop/config.yaml"))
                .filter(|path| path.exists())
        };
        let Some(path) = named.map(Path::to_owned).or_else(usual) else { return Ok(Self::default()) };
        let text = read_text(&path, MAX_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&path, text)
    }

    pub fn parse(path: &Path, text: String) -> anyhow::Result<Self> {
        let config: Option<Self> =
            serde_yaml::from_str(&text).map_err(|error| anyhow!("{}: {error}", path.display()))?;
        Ok(Self { source: Some((path.to_owned(), text)), ..config.unwrap_or_default() })
    }

    /// An error about a setting that another module checks, at the first line that mentions `word`.
    pub fn mistake(&self, word: &str, problem: &str) -> anyhow::Error {
        let Some((path, text)) = &self.source else { return anyhow!("{problem}") };
        let mentions = |line: &str| line.split(|c: char| " :,[]{}'\"".contains(c)).any(|found| found == word);
        let line = text.lines().position(|line| !line.trim_start().starts_with('#') && mentions(line));
        anyhow!("{}: {problem} at line {}", path.display(), line.unwrap_or_default() + 1)
    }

    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly_contexts.iter().any(|glob| matches_glob(glob, context))
    }
}

/// Where backups and the journal go.
pub fn state_dir() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    Some(base.state_dir().unwrap_or_else(|| base.data_dir()).join("hrtop"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> anyhow::Result<Config> {
        Config::parse(Path::new("config.yaml"), text.into())
    }

    #[test]
    fn a_file_of_comments_means_the_defaults() {
        assert_eq!(parse("# nothing yet\n").unwrap().theme, ThemeName::Dark);
    }

    #[test]
    fn a_mistake_names_the_line_and_the_choices() {
        for (text, expected) in [
            ("ascii: true\ntheme: drak\n", ["line 2", "`dark`, `light`"]),
            ("ascii: true\n\nthem: dark\n", ["line 3", "`theme`"]),
            ("mask:\n  keys:\n    - ok\n    - '('\n", ["line 4", "unclosed group"]),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(expected.iter().all(|part| message.contains(part)), "{message}");
        }
    }

    #[test]
    fn contexts_are_read_only_by_pattern() {
        let config = parse("readonlyContexts: ['prod-*']").unwrap();
        assert!(config.is_readonly("prod-eu") && !config.is_readonly("staging"));
    }
}
