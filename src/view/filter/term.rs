//! One condition of a filter.

use strum::IntoEnumIterator;

use super::version::VersionTest;
use crate::diagnose::{Root, State, StoppedApplier};
use crate::flux::ApplierKey;
use crate::session::{ClusterId, Row};
use crate::text::matches_glob;

const FIELDS: &str = "image:, chart:, state:, commit:, node:, namespace: and context:";

/// All texts are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FilterTerm {
    Word(String),
    Image(String),
    Chart(String, Option<VersionTest>),
    /// The start of a state's name is enough, so that the list does not go empty while it is being typed.
    State(String),
    /// The first digits are enough.
    Commit(String),
    Node(String),
    Namespace(String),
    Context(String),
    Suspended,
}

impl FilterTerm {
    /// Returns one term for each of a field's values.
    pub fn parse(word: &str) -> Result<Vec<Self>, String> {
        if word == "suspended" {
            return Ok(vec![Self::Suspended]);
        }
        let Some((field, values)) = word.split_once(':') else { return Self::word(word) };
        let parse: fn(&str) -> Result<Self, String> = match field {
            "image" => |value| Ok(Self::Image(value.into())),
            "chart" => Self::chart,
            "state" => Self::state,
            "commit" => Self::commit,
            "node" => |value| Ok(Self::Node(value.into())),
            "namespace" | "ns" => |value| Ok(Self::Namespace(value.into())),
            "context" | "cluster" => |value| Ok(Self::Context(value.into())),
            _ if is_image_with_tag(field, values) => return Self::word(word),
            _ => return Err(format!("`{field}:` is not a field; there are {FIELDS}")),
        };
        if values.split(',').any(str::is_empty) {
            return Err(format!("`{field}:` needs a value"));
        }
        values.split(',').map(parse).collect()
    }

    fn word(word: &str) -> Result<Vec<Self>, String> {
        // No name or image has these, so the list would be empty for no reason that anyone could see.
        if word.contains(['<', '>', '=']) {
            return Err(format!("`{word}` compares a version, so write it like chart:redis<20.1"));
        }
        if let Some(sign) = word.chars().find(|c| "()&\"',".contains(*c)) {
            return Err(format!("`{sign}` means nothing here; a space means and, `|` means or, and `!` means not"));
        }
        Ok(vec![Self::Word(word.into())])
    }

    fn chart(value: &str) -> Result<Self, String> {
        let (name, test) = value.split_at(value.find(['<', '>', '=', '!']).unwrap_or(value.len()));
        let test = if test.is_empty() { None } else { Some(VersionTest::parse(test)?) };
        Ok(Self::Chart(name.into(), test))
    }

    fn commit(value: &str) -> Result<Self, String> {
        // Flux writes a commit after its branch.
        let digits = value.rsplit(['@', ':']).next().unwrap_or_default();
        if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Err(format!("`{value}` is not the start of a commit's hash"));
        }
        Ok(Self::Commit(digits.into()))
    }

    fn state(value: &str) -> Result<Self, String> {
        let names: Vec<String> = State::iter().map(State::word).collect();
        if !names.iter().any(|name| name.starts_with(value)) {
            return Err(format!("`{value}` is not a state; there are {}", names.join(", ")));
        }
        Ok(Self::State(value.into()))
    }

    pub fn matches(&self, row: &Row) -> bool {
        let roots = || row.problems().flat_map(|finding| &finding.roots);
        let has_image = |text: &str| row.health.images.iter().any(|image| has_part(image, text));
        match self {
            Self::Word(word) => {
                is_in_names(row, word) || has_image(word) || row.mentions(word) || roots().any(|root| self.names(root))
            }
            Self::Commit(digits) => {
                row.commits.values().any(|commit| commit.is_called(digits)) || roots().any(|root| self.names(root))
            }
            Self::Node(glob) => {
                row.nodes.iter().any(|node| matches_glob(glob, node)) || roots().any(|root| self.names(root))
            }
            Self::Image(text) => has_image(text),
            Self::Chart(name, None) => has_part(&row.chart.name, name),
            // Versions of different charts cannot be compared, so here the name is the whole name.
            Self::Chart(name, Some(test)) => {
                let is_named = name.is_empty() || matches_glob(name, &row.chart.name.to_lowercase());
                is_named && test.accepts(&row.chart.version)
            }
            Self::State(start) => row.state.word().starts_with(start),
            Self::Namespace(glob) => matches_glob(glob, row.id.namespace()),
            Self::Context(text) => has_part(row.id.cluster.name(), text),
            Self::Suspended => row.is_suspended(),
        }
    }

    /// Whether it asks for this cause by its name.
    pub fn names(&self, root: &Root) -> bool {
        match (self, root) {
            (Self::Word(word), Root::Kustomization(ApplierKey { name, .. }) | Root::Node(name)) => has_part(name, word),
            (Self::Word(word), Root::Commit(commit)) => word.len() >= commit.short().len() && commit.is_called(word),
            (Self::Commit(digits), Root::Commit(commit)) => commit.is_called(digits),
            (Self::Node(glob), Root::Node(name)) => matches_glob(glob, name),
            _ => false,
        }
    }

    /// For a Kustomization that fails without a release.
    pub fn matches_applier(&self, cluster: &ClusterId, applier: &StoppedApplier) -> bool {
        let state = applier.finding.state();
        match self {
            Self::Word(word) => {
                has_part(&format!("{} {state}", applier.key), word)
                    || applier.finding.roots.iter().any(|root| has_part(&root.name(), word))
            }
            Self::State(start) => state.word().starts_with(start),
            Self::Namespace(glob) => {
                [&applier.key.namespace, &applier.target_namespace].iter().any(|it| matches_glob(glob, it))
            }
            Self::Context(text) => has_part(cluster.name(), text),
            Self::Image(_) | Self::Chart(..) | Self::Commit(_) | Self::Node(_) | Self::Suspended => false,
        }
    }

    /// A plain word is about an image only if the names in the row do not explain the match.
    pub fn is_about_image(&self, row: &Row, image: &str) -> bool {
        match self {
            Self::Image(text) => has_part(image, text),
            Self::Word(word) => has_part(image, word) && !is_in_names(row, word),
            Self::Chart(..)
            | Self::State(_)
            | Self::Commit(_)
            | Self::Node(_)
            | Self::Namespace(_)
            | Self::Context(_)
            | Self::Suspended => false,
        }
    }
}

fn is_in_names(row: &Row, word: &str) -> bool {
    has_part(&format!("{} {} {} {}", row.id, row.helm_name(), row.chart.name, row.state), word)
}

/// Whether `part`, in which `*` stands for anything, is somewhere in `text`.
fn has_part(text: &str, part: &str) -> bool {
    matches_glob(&format!("*{part}*"), &text.to_lowercase())
}

/// `checkout:4.2` and `example.com/web:latest` are words. `imgae:web` is more likely a mistake.
fn is_image_with_tag(name: &str, tag: &str) -> bool {
    name.contains(['/', '.', '@']) || tag.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
}
