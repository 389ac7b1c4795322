//! The user's settings, and the folders that hrtop keeps its files in.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use etcetera::BaseStrategy;
use regex::Regex;
use serde::{Deserialize, Deserializer, de};

use crate::secrets::Rules;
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

/// What the dashboard does when a release goes down.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alert {
    #[default]
    Bell,
    /// The bell too, since many terminals ignore a notification.
    Notification,
    Off,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub theme: ThemeName,
    pub ascii: bool,
    pub mouse: Option<bool>,
    pub alert: Alert,
    /// The keys for each command, by the command's name. The dashboard's keymap checks them.
    pub keys: BTreeMap<String, Vec<String>>,
    pub ignore_paths: Vec<String>,
    pub mask: MaskSettings,
    pub readonly_contexts: Vec<String>,
    /// Names for lists of contexts, which may hold patterns.
    pub context_groups: BTreeMap<String, Vec<String>>,
    /// The findings that count only as notes. The checks' module knows the codes, and checks them.
    pub accept: Vec<AcceptSetting>,
    /// The program that renders previews, if it is not the `helm` on the PATH.
    pub helm: Option<String>,
    #[serde(skip)]
    file: Option<ConfigFile>,
}

/// The file that the settings came from. It is kept so that an error found later can name its line.
#[derive(Clone, Debug)]
struct ConfigFile {
    path: PathBuf,
    text: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskSettings {
    pub keys: Vec<Pattern>,
    pub values: Vec<Pattern>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AcceptSetting {
    pub finding: String,
    pub release: String,
    pub context: Option<String>,
    #[serde(default)]
    pub reason: String,
}

impl Config {
    /// Reads the named file, or the usual one if it exists.
    pub fn load(named: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = named.map(Path::to_owned).or_else(default_config_file) else { return Ok(Self::default()) };
        let text = read_text(&path, MAX_BYTES).with_context(|| format!("cannot read {}", path.display()))?;
        Self::parse(&path, text)
    }

    pub fn parse(path: &Path, text: String) -> anyhow::Result<Self> {
        if let Some((key, line)) = repeated_key(&text) {
            bail!("{}: the key `{key}` is repeated at line {line}", path.display());
        }
        let config: Option<Self> = serde_yaml::from_str(&text).map_err(|error| {
            // The parser leaves the place out if it is the very start of the file.
            let is_at_start = error.location().is_some_and(|place| place.index() == 0);
            anyhow!("{}: {error}{}", path.display(), if is_at_start { " at line 1" } else { "" })
        })?;
        // A file without any settings reads as null.
        let config = config.unwrap_or_default();
        Ok(Self { file: Some(ConfigFile { path: path.to_owned(), text }), ..config })
    }

    /// Builds the error for a setting that another module checks. It names the first line that mentions `word`.
    pub fn mistake(&self, word: &str, problem: &str) -> anyhow::Error {
        let Some(file) = &self.file else { return anyhow!("{problem}") };
        let index = file.text.lines().position(|line| mentions(line, word)).unwrap_or_default();
        anyhow!("{}: {problem} at line {}", file.path.display(), index + 1)
    }

    /// What the settings add to the built-in rules for recognising secrets.
    pub fn secret_rules(&self) -> Rules {
        let regexes = |patterns: &[Pattern]| patterns.iter().map(|pattern| pattern.0.clone()).collect();
        Rules { keys: regexes(&self.mask.keys), values: regexes(&self.mask.values) }
    }

    pub fn is_readonly(&self, context: &str) -> bool {
        self.readonly_contexts.iter().any(|glob| matches_glob(glob, context))
    }
}

/// serde_yaml gives no line for a repeated setting, and lets the last of two equal keys of a map win in silence.
fn repeated_key(text: &str) -> Option<(String, u64)> {
    let error = serde_saphyr::from_str::<serde_json::Value>(text).err()?;
    let serde_saphyr::Error::DuplicateMappingKey { key, location } = error.without_snippet() else { return None };
    Some((key.clone().unwrap_or_default(), location.line()))
}

fn mentions(line: &str, word: &str) -> bool {
    let is_comment = line.trim_start().starts_with('#');
    let is_separator = |c: char| " :,[]{}'\"".contains(c);
    !is_comment && line.split(is_separator).any(|found| found == word)
}

#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(PatternVisitor)
    }
}

/// The pattern is compiled inside a visitor, because an error raised there gets the line of the pattern itself.
struct PatternVisitor;

impl de::Visitor<'_> for PatternVisitor {
    type Value = Pattern;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a regular expression")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Pattern, E> {
        match Regex::new(text) {
            Ok(regex) => Ok(Pattern(regex)),
            Err(error) => Err(E::custom(format!("not a regular expression ({})", short_cause(&error)))),
        }
    }
}

/// The regex crate draws the pattern over several lines, and gives the cause on the last of them.
fn short_cause(error: &regex::Error) -> String {
    let message = error.to_string();
    let last_line = message.lines().last().unwrap_or_default();
    last_line.replace("error: ", "")
}

/// The config file in its usual place, if it exists.
/// These follow the XDG conventions, on macOS too.
fn default_config_file() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    let path = base.config_dir().join("hrtop/config.yaml");
    if path.exists() { Some(path) } else { None }
}

/// The folder for backups and the journal.
pub fn state_dir() -> Option<PathBuf> {
    let base = etcetera::choose_base_strategy().ok()?;
    let parent = base.state_dir().unwrap_or_else(|| base.data_dir());
    Some(parent.join("hrtop"))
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
            ("them: dark\n", ["line 1", "`theme`"]),
            ("ascii: true\ntheme: dark\nascii: false\n", ["line 3", "`ascii` is repeated"]),
            ("keys:\n  quit: [q]\n  quit: [x]\n", ["line 3", "`quit` is repeated"]),
            ("mask:\n  keys:\n    - ok\n    - '('\n", ["line 4", "unclosed group"]),
        ] {
            let message = parse(text).unwrap_err().to_string();
            assert!(expected.iter().all(|part| message.contains(part)), "{message}");
        }
    }

    #[test]
    fn contexts_are_read_only_by_pattern() {
        let config = parse("readonlyContexts: ['prod-*']").unwrap();
        assert!(config.is_readonly("prod-eu"));
        assert!(!config.is_readonly("staging"));
    }
}
