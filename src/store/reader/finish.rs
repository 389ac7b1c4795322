//! Ends a read: follows the graph to the secrets that its result may hold.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;

use super::ReleaseReader;
use crate::cluster::{Resource, limits};
use crate::flux::SourceKey;
use crate::helm::{Record, RecordMeta, Status, Summary};
use crate::secrets::{Doubt, Loaded, Secrets, Suspects};
use crate::store::cpu_pool;
use crate::store::records::RecordError;
use crate::store::repositories::{Contents, clear_text};
use crate::store::secret_sources::{SecretSources, UsedSecrets};
use crate::store::texts::{Author, Message, SuspectSearch};

/// This many of a release's newest revisions may still be quoted by an event.
const RECENT: usize = 20;
/// In a rollout that is stuck, the pods of the revision before are still there.
const APPLIED_WITH_PODS: usize = 2;

impl ReleaseReader {
    /// Gives the data every secret that it can hold. That takes more reads, so it is for what will be shown.
    pub async fn finish<T>(&self, data: T) -> Loaded<T> {
        let mut quoted: Vec<Arc<Summary>> = self.notes().summaries.values().cloned().collect();
        quoted.retain(|summary| summary.has_failed() || summary.status == Status::Deployed);
        let (mut sources, recent) = tokio::join!(self.follow_values(), self.read_histories());
        quoted.extend(recent);
        for umbrella in &sources.umbrellas {
            // Its chart can make a secret of any value that it passes down.
            if let Ok(summary) = self.references.caches.records.summary(umbrella).await {
                sources.secrets.add(summary.secrets());
            }
        }
        self.read_newest_beside_earlier().await;
        let used = self.used_secrets(&quoted);
        tokio::join!(sources.add_used(&self.references, &used, &quoted), self.read_values(&quoted));

        let notes = self.notes().clone();
        let mut secrets = notes.secrets;
        secrets.add(&sources.secrets);
        if let [hr] = notes.texts.helm_releases.as_slice() {
            self.references.caches.remember(&hr.key, &sources.secrets);
        }
        for layer in sources.layers.iter().filter(|layer| !layer.is_inherited) {
            secrets.add(&Secrets::among_values(Arc::new(layer.values.clone())));
        }
        let search = Arc::new(SuspectSearch { texts: notes.texts, sources, secrets: secrets.clone() });
        let mut suspects = find_suspects(&search, Vec::new(), Vec::new()).await;
        if !suspects.is_empty() {
            let (charts, git) = tokio::join!(self.charts(&search.sources), self.git(&search.sources));
            suspects = find_suspects(&search, charts, git).await;
        }
        secrets.add(&suspects.into_secrets());
        Loaded::new(data, secrets)
    }

    /// The same without another read, for data that quotes no values. Any error that it quotes is taken at its worst.
    pub fn finish_at_once<T>(&self, data: T) -> Loaded<T> {
        let notes = self.notes();
        let mut suspects = Suspects::default();
        for message in &notes.texts.messages {
            suspects.add_message(&message.text, Doubt::AnyWord);
        }
        suspects.clear_by(notes.secrets.public_names());
        Loaded::new(data, [notes.secrets.clone(), suspects.into_secrets()].into_iter().collect())
    }

    async fn follow_values(&self) -> SecretSources {
        let helm_releases = self.notes().texts.helm_releases.clone();
        limits::RECORDS.run(helm_releases.iter().map(|hr| self.desired(hr, None, false))).await;
        let (origins, appliers) = {
            let notes = self.notes();
            (notes.origins.clone(), notes.appliers.clone())
        };
        let mut sources = SecretSources::default();
        for origins in origins {
            sources.add_values(&self.references, origins, false).await;
        }
        for applier in appliers {
            sources.add_applier(&self.references, applier).await;
        }
        sources
    }

    /// A chart can make a secret of any value, by putting it into a Secret. Returns the revisions whose values an event
    /// or a pod may still have.
    async fn read_histories(&self) -> Vec<Arc<Summary>> {
        let mut unlisted = self.notes().texts.helm_releases.clone();
        let listed = self.newest_records();
        unlisted.retain(|hr| !listed.iter().any(|newest| hr.claims(&newest.key)));
        let newest = limits::RECORDS.run(unlisted.iter().map(|hr| self.newest_record_of(hr))).await;
        self.notes().histories.extend(newest.into_iter().flatten().map(|meta| vec![meta]));

        let histories = self.notes().histories.clone();
        limits::RECORDS.stream(histories.iter().map(|history| self.read_history(history))).concat().await
    }

    async fn read_history(&self, history: &[RecordMeta]) -> Vec<Arc<Summary>> {
        let read = async |(age, meta): (usize, &RecordMeta)| {
            let summary = if age < RECENT { self.summary_keeping_body(meta).await } else { self.summary(meta).await };
            let is_pruned = matches!(&summary, Err(RecordError::Unavailable(error)) if error.is_not_found());
            if summary.is_err() && !is_pruned {
                self.notes().texts.partly_unread.insert(meta.key.clone());
            }
            summary.ok()
        };
        let summaries = limits::RECORDS.run(history.iter().enumerate().map(read)).await;
        let recent = summaries.into_iter().take(RECENT).flatten();
        let (applied, others): (Vec<_>, Vec<_>) = recent.partition(|summary| summary.has_worked());
        applied.into_iter().take(APPLIED_WITH_PODS).chain(others).collect()
    }

    /// What an earlier manifest shares with the newest one needs no other evidence.
    async fn read_newest_beside_earlier(&self) {
        let mut newest = self.newest_records();
        newest.retain(|meta| self.notes().texts.records.values().any(|record| record.meta.key == meta.key));
        for meta in newest {
            if self.body(&meta).await.is_err() {
                self.notes().texts.partly_unread.insert(meta.key);
            }
        }
    }

    fn newest_records(&self) -> Vec<RecordMeta> {
        self.notes().histories.iter().filter_map(|history| history.first().cloned()).collect()
    }

    fn used_secrets(&self, quoted: &[Arc<Summary>]) -> UsedSecrets {
        let notes = self.notes();
        let mut used = notes.used.clone();
        let shown = notes.texts.values.values().map(|(summary, _)| summary);
        for (namespace, name) in shown.chain(quoted).flat_map(|summary| &summary.secrets_used) {
            used.entry(Resource::SECRET.at(namespace, name)).or_default();
        }
        used
    }

    async fn read_values(&self, quoted: &[Arc<Summary>]) {
        let read = async |summary: &Arc<Summary>| {
            let is_read = self.notes().texts.values.contains_key(&summary.meta.uid);
            if !is_read && self.values(&summary.meta).await.is_err() {
                let message = Message { author: Author::Unknown, text: summary.description.clone(), time: None };
                self.notes().texts.messages.insert(message);
            }
        };
        limits::RECORDS.run(quoted.iter().map(read)).await;
    }

    /// The newest chart of each release, and of each umbrella release above them.
    async fn charts(&self, sources: &SecretSources) -> Vec<Arc<Record>> {
        let mut newest = sources.umbrellas.clone();
        newest.extend(self.newest_records());
        let bodies = limits::RECORDS.run(newest.iter().map(|meta| self.references.caches.records.body(meta))).await;
        bodies.into_iter().flatten().map(|loaded| loaded.into_unredacted().0.0).collect()
    }

    async fn git(&self, sources: &SecretSources) -> Vec<Arc<str>> {
        if sources.layers.iter().all(|layer| layer.is_clear) {
            return Vec::new();
        }
        let reads: Vec<_> = sources.repositories.iter().map(|key| self.repository(key)).collect();
        let fetched = join_all(reads).await.into_iter().flatten().map(|contents| contents.clear_text.clone());
        let committed = self.notes().committed.clone();
        let committed = cpu_pool::run(move || Vec::from_iter(committed.iter().map(|files| clear_text(files).into())));
        fetched.chain(committed.await.unwrap_or_default()).collect()
    }

    /// `None` if its artifact cannot be fetched.
    pub async fn repository(&self, key: &SourceKey) -> Option<Arc<Contents>> {
        let source = self.references.object(SourceKey::GROUP, &key.kind, &key.namespace, &key.name).await.ok()??;
        self.references.caches.git.contents_of(self.client(), &source).await
    }
}

async fn find_suspects(search: &Arc<SuspectSearch>, charts: Vec<Arc<Record>>, git: Vec<Arc<str>>) -> Suspects {
    let search = search.clone();
    match cpu_pool::run(move || search.suspects(&charts, &git)).await {
        Ok(suspects) => suspects,
        // With no answer, nothing of the data may be shown.
        Err(error) => std::panic::resume_unwind(Box::new(error.to_string())),
    }
}
