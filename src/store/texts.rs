//! Which of the texts that a reader has given out cannot be traced to a source that holds no secrets.

mod rendered;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::secret_sources::{Knowledge, SecretSources};
use crate::flux::{Condition, HelmRelease};
use crate::helm::{Record, StorageKey, Summary};
use crate::json::Json;
use crate::secrets::{ClearPaths, Doubt, Secrets, Suspects, decode_text};

/// The texts that a reader has given out, and what they belong to.
#[derive(Clone, Default)]
pub struct ReadTexts {
    pub helm_releases: Vec<Arc<HelmRelease>>,
    /// The stored releases that a HelmRelease is seen to claim.
    pub claimed: BTreeSet<StorageKey>,
    /// Those that the legacy operator has left behind. Flux's say so themselves.
    pub abandoned: BTreeSet<StorageKey>,
    /// Those with a revision that cannot be read, which may have made a secret of any path.
    pub partly_unread: BTreeSet<StorageKey>,
    /// These two are by the record's UID.
    pub values: BTreeMap<String, (Arc<Summary>, Arc<Value>)>,
    pub records: BTreeMap<String, Arc<Record>>,
    pub messages: BTreeSet<Message>,
}

/// An error, an event or a log.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    pub author: Author,
    pub text: String,
    /// When its author read what it quotes.
    pub time: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Author {
    /// The controller of a HelmRelease, which quotes that release's values.
    Controller,
    /// A Kustomization or a ResourceSet, which quotes any of the objects that it applies.
    Applier,
    /// One of the release's objects, or its operator, which quotes the Secrets that the manifest names.
    Object,
    /// A pod, which quotes the Secrets that it reads.
    Pod,
    /// Nothing is known of what it quotes. A source is one, as its URL can hold a token.
    Unknown,
}

impl Message {
    pub fn errors_in(conditions: &[Condition], author: Author) -> impl Iterator<Item = Self> {
        let errors = conditions.iter().filter(|condition| condition.is_bad());
        errors.map(move |error| Self { author, text: error.message.clone(), time: error.since })
    }
}

/// The texts, with all that has been found out about their sources.
pub struct SuspectSearch {
    pub texts: ReadTexts,
    pub sources: SecretSources,
    /// All that is known to be secret.
    pub secrets: Secrets,
}

impl ReadTexts {
    /// Whether a HelmRelease made the revision.
    fn is_from_helm_release(&self, summary: &Summary) -> bool {
        summary.is_by_flux || summary.origin.is_some() || self.abandoned.contains(&summary.meta.key)
    }

    fn is_claimed(&self, key: &StorageKey) -> bool {
        self.claimed.contains(key) || self.helm_releases.iter().any(|hr| hr.claims(key))
    }
}

impl SuspectSearch {
    /// `charts` and `git` hold no secrets, and are worth fetching only if there are suspects without them.
    pub fn suspects(&self, charts: &[Arc<Record>], git: &[Arc<str>]) -> Suspects {
        let clear = |suspects: &mut Suspects| {
            self.clear_by_release(suspects);
            for record in self.texts.records.values().chain(charts) {
                clear_by_chart(suspects, record.body.at("chart"));
            }
            suspects.clear_by(git);
        };
        let mut present = self.in_present_values();
        clear(&mut present);
        let mut suspects = self.in_revisions(&present);
        suspects.append(self.sources.fields.clone());
        for message in &self.texts.messages {
            suspects.add_message(&message.text, self.doubt_about(message));
        }
        suspects.append(self.in_rendered_text());
        clear(&mut suspects);
        suspects.append(present);
        if !suspects.is_empty() {
            let mut beside = suspects.clone();
            beside.spread(self.texts.values.values().map(|(_, values)| values.as_ref()));
            clear(&mut beside);
            suspects.append(beside);
        }
        suspects
    }

    fn in_present_values(&self) -> Suspects {
        let mut suspects = Suspects::default();
        for layer in self.sources.layers.iter().filter(|layer| !layer.is_clear) {
            suspects.add_values(&layer.values, self.doubt_about_values(layer.written_at), &ClearPaths::default());
        }
        suspects
    }

    /// Nothing records what a HelmRelease referred to in the past, so any revision may have had a Secret.
    fn in_revisions(&self, present: &Suspects) -> Suspects {
        let mut clear_paths = ClearPaths::default();
        for layer in self.sources.layers.iter().filter(|layer| !layer.is_inherited) {
            clear_paths.add(&layer.values, present, &self.secrets);
        }
        let mut suspects = Suspects::default();
        for (summary, values) in self.texts.values.values() {
            if self.texts.is_claimed(&summary.meta.key) {
                suspects.add_values(values, self.doubt_about_values(summary.deployed_at), &clear_paths);
            } else if self.texts.is_from_helm_release(summary) {
                suspects.add_values(values, Doubt::AnyWord, &ClearPaths::default());
            } else if self.texts.partly_unread.contains(&summary.meta.key) {
                suspects.add_values(values, Doubt::OddWords, &ClearPaths::default());
            }
        }
        suspects
    }

    fn doubt_about_values(&self, written_at: Option<Timestamp>) -> Doubt {
        let is_unknown = self.sources.is_encrypted || self.sources.of_values.is_lost_since(written_at);
        if is_unknown { Doubt::AnyWord } else { Doubt::OddWords }
    }

    fn doubt_about(&self, message: &Message) -> Doubt {
        let SecretSources { of_values, of_pods, .. } = self.sources;
        let of_objects = Knowledge::of_all(self.sources.used.values());
        match message.author {
            Author::Controller => {
                let is_about_earlier_spec = self.texts.helm_releases.iter().any(|hr| hr.spec_changed > message.time);
                if of_values.is_lost_since(message.time) || of_values.exists && is_about_earlier_spec {
                    Doubt::AnyWord
                } else if of_values.exists || is_about_earlier_spec || of_objects.is_lost_since(message.time) {
                    Doubt::OddWords
                } else {
                    Doubt::None
                }
            }
            Author::Applier if message.text.contains("Secret") => Doubt::AnyWord,
            Author::Applier => self.doubt_about_values(message.time),
            Author::Object if of_objects.is_lost_since(message.time) => Doubt::OddWords,
            Author::Pod if of_pods.is_lost_since(message.time) => Doubt::OddWords,
            Author::Object | Author::Pod => Doubt::None,
            Author::Unknown => Doubt::OddWords,
        }
    }

    fn clear_by_release(&self, suspects: &mut Suspects) {
        suspects.clear_by(self.secrets.public_names());
        for layer in &self.sources.layers {
            if layer.is_clear {
                suspects.clear_by_document(&layer.values);
            } else {
                suspects.clear_by_names(&layer.values);
            }
        }
        for (summary, values) in self.texts.values.values() {
            suspects.clear_by(summary.workloads.iter().flat_map(|workload| &workload.images));
            suspects.clear_by_names(values);
        }
    }
}

fn clear_by_chart(suspects: &mut Suspects, chart: &Value) {
    suspects.clear_by_document(chart.at("values"));
    suspects.clear_by_document(chart.at("metadata"));
    suspects.clear_by(files_of(chart, "templates").chain(files_of(chart, "files")));
}

fn files_of<'a>(chart: &'a Value, part: &str) -> impl Iterator<Item = String> + use<'a> {
    chart.items(part).iter().filter_map(|file| decode_text(file.text("data")))
}
