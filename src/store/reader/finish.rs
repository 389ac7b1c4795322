//! Ends a read: follows the graph to the secrets that its result may hold.

use std::sync::Arc;

use futures::StreamExt;
use futures::future::join_all;

use super::ReleaseReader;
use crate::cluster::Resource;
use crate::flux::SourceKey;
use crate::helm::{Record, RecordMeta, Status};
use crate::secrets::{Doubt, Loaded, Secrets, Suspects};
use crate::store::exposure::Inquiry;
use crate::store::heavy;
use crate::store::secret_sources::SecretSources;

/// A record can take a megabyte while it waits to be decoded.
const CONCURRENCY: usize = 16;
/// This many of a release's newest revisions may still be quoted by an event or a pod.
const RECENT: usize = 20;

impl ReleaseReader {
    /// Gives the data every secret that it can hold. That takes more reads, so it is for data that is about to be shown.
    pub async fn finish<T>(&self, data: T) -> Loaded<T> {
        let (mut sources, ()) = tokio::join!(self.follow_values(), self.read_histories());
        for umbrella in &sources.umbrellas {
            // Its chart can make a secret of any value that it passes down.
            if let Ok(summary) = self.references.caches.records.summary(umbrella).await {
                sources.secrets.add(summary.secrets());
            }
        }
        let mut used = self.notes().used.clone();
        for (namespace, name) in self.notes().summaries.values().flat_map(|summary| &summary.secrets_used) {
            used.entry(Resource::SECRET.at(namespace, name)).or_default();
        }
        tokio::join!(sources.add_used(&self.references, &used), self.read_quoted_values());

        let notes = self.notes().clone();
        let mut secrets = notes.secrets;
        secrets.add(&sources.secrets);
        if let [hr] = notes.exposure.helm_releases.as_slice() {
            self.references.caches.remember(&hr.key, &sources.secrets);
        }
        for layer in sources.layers.iter().filter(|layer| !layer.is_inherited) {
            secrets.add(&Secrets::among_values(Arc::new(layer.values.clone())));
        }
        let inquiry = Arc::new(Inquiry { exposure: notes.exposure, sources, secrets: secrets.clone() });
        let mut suspects = find_suspects(&inquiry, Vec::new(), Vec::new()).await;
        if !suspects.is_empty() {
            let (charts, git) = tokio::join!(self.charts(&inquiry.sources), self.git(&inquiry.sources));
            suspects = find_suspects(&inquiry, charts, git).await;
        }
        secrets.add(&suspects.into_secrets());
        Loaded::new(data, secrets)
    }

    /// The same without another read, for data that quotes no values. Any error that it quotes is taken at its worst.
    pub fn finish_at_once<T>(&self, data: T) -> Loaded<T> {
        let notes = self.notes();
        let mut suspects = Suspects::default();
        for message in &notes.exposure.messages {
            suspects.add_message(&message.text, Doubt::AnyWord);
        }
        suspects.clear_by(notes.secrets.public_names());
        Loaded::new(data, [notes.secrets.clone(), suspects.into_secrets()].into_iter().collect())
    }

    async fn follow_values(&self) -> SecretSources {
        let helm_releases = self.notes().exposure.helm_releases.clone();
        let reads: Vec<_> = helm_releases.iter().map(|hr| self.desired(hr, None, false)).collect();
        futures::stream::iter(reads).buffered(CONCURRENCY).count().await;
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

    /// A chart can make a secret of any value, by putting it into a Secret. What cannot be read cannot be shown either.
    async fn read_histories(&self) {
        let mut unlisted = self.notes().exposure.helm_releases.clone();
        let listed: Vec<RecordMeta> = self.notes().histories.iter().flat_map(|it| it.first().cloned()).collect();
        unlisted.retain(|hr| !listed.iter().any(|newest| hr.claims(&newest.key)));
        let reads: Vec<_> = unlisted.iter().map(|hr| self.newest_record_of(hr)).collect();
        let newest: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
        self.notes().histories.extend(newest.into_iter().flatten().map(|meta| vec![meta]));

        let histories = self.notes().histories.clone();
        let mut reads = Vec::new();
        for (age, meta) in histories.iter().flat_map(|history| history.iter().enumerate()) {
            reads.push(async move {
                if age < RECENT { self.summary_keeping_body(meta).await } else { self.summary(meta).await }
            });
        }
        futures::stream::iter(reads).buffered(CONCURRENCY).count().await;
    }

    /// A failure quotes the values of its revision, and pods have those of the deployed one.
    async fn read_quoted_values(&self) {
        let quoted: Vec<RecordMeta> = {
            let notes = self.notes();
            let old: Vec<&RecordMeta> =
                notes.histories.iter().flat_map(|history| history.iter().skip(RECENT)).collect();
            let summaries = notes.summaries.values().filter(|it| it.has_failed() || it.status == Status::Deployed);
            let unread = summaries.filter(|it| !notes.exposure.values.contains_key(&it.meta.uid));
            unread.map(|it| it.meta.clone()).filter(|meta| !old.contains(&meta)).collect()
        };
        let reads: Vec<_> = quoted.iter().map(|meta| self.values(meta)).collect();
        futures::stream::iter(reads).buffered(CONCURRENCY).count().await;
    }

    /// The newest chart of each release, and of each umbrella release above them.
    async fn charts(&self, sources: &SecretSources) -> Vec<Arc<Record>> {
        let mut newest = sources.umbrellas.clone();
        newest.extend(self.notes().histories.iter().flat_map(|history| history.first().cloned()));
        let reads: Vec<_> = newest.iter().map(|meta| self.references.caches.records.body(meta)).collect();
        let bodies: Vec<_> = futures::stream::iter(reads).buffered(CONCURRENCY).collect().await;
        bodies.into_iter().flatten().map(|loaded| loaded.into_unredacted().0.0).collect()
    }

    async fn git(&self, sources: &SecretSources) -> Vec<Arc<str>> {
        if sources.layers.iter().all(|layer| layer.is_clear) {
            return Vec::new();
        }
        let reads: Vec<_> = sources.repositories.iter().map(|key| self.clear_text_of(key)).collect();
        join_all(reads).await.into_iter().flatten().collect()
    }

    async fn clear_text_of(&self, key: &SourceKey) -> Option<Arc<str>> {
        let source = self.references.object(SourceKey::GROUP, &key.kind, &key.namespace, &key.name).await.ok()??;
        self.references.caches.git.text_of(self.client(), &source).await
    }
}

async fn find_suspects(inquiry: &Arc<Inquiry>, charts: Vec<Arc<Record>>, git: Vec<Arc<str>>) -> Suspects {
    let inquiry = inquiry.clone();
    match heavy::run(move || inquiry.suspects(&charts, &git)).await {
        Ok(suspects) => suspects,
        // With no answer, nothing of the data may be shown.
        Err(error) => std::panic::resume_unwind(Box::new(error.to_string())),
    }
}
