//! Lists and watches a feed, and recovers when that fails.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{join_all, maybe_done, select_all};
use jiff::Timestamp;
use tokio::sync::Notify;

use super::cpu_pool;
use super::feed::{Feed, Item, Listable, Reach, Update};
use super::references::Freshness;
use crate::cluster::{Backoff, Client, Error, Listing, Lost, Query, Resource, Result};
use crate::k8s::Kind;

/// How often to ask again for what was forbidden, or for a kind whose CRD we may not watch for.
const RECHECK: Duration = Duration::from_secs(30);
/// The server needs a moment to serve a kind after its CRD has been created.
const CRD_DELAY: Duration = Duration::from_millis(250);
/// Enough HelmReleases to fill a screen.
const PREVIEW: usize = 50;
/// A nearby server sends that page within this time, unless it is also encoding the whole list.
const PREVIEW_HEAD_START: Duration = Duration::from_millis(50);

/// A client, and where to look with it.
#[derive(Clone)]
pub struct Access {
    pub client: Client,
    /// Where to look when the whole cluster is forbidden.
    pub fallback_namespaces: Vec<String>,
    pub tiller_namespace: String,
}

/// The answer to a list, and the watches that would keep it current.
struct Listed<T> {
    items: Vec<T>,
    reach: Reach,
    /// Each with the version to watch from.
    watches: Vec<(Query, String)>,
}

impl Access {
    /// Lists once. If that fails, the reach says so.
    pub async fn read<L: Listable>(&self, subject: &L, freshness: Freshness) -> (Vec<L::Item>, Reach) {
        match without_panic(self.list(subject, freshness)).await {
            Ok(Listed { items, reach, .. }) => (items, reach),
            Err(error) => (Vec::new(), Reach::Nowhere(error)),
        }
    }

    /// Lists and then watches, and begins again whenever that fails.
    pub async fn follow<L: Listable>(&self, subject: &L, report: impl Fn(Update<L::Item>) + Sync) {
        let mut backoff = Backoff::new();
        let mut freshness = Freshness::Cached;
        loop {
            let started = Instant::now();
            let round = without_panic(self.list_and_watch(subject, freshness, &report)).await;
            let lost = round.unwrap_or_else(|error| Some(Lost { error, since: Timestamp::now() }));
            let is_refused = lost.as_ref().is_none_or(|lost| !lost.error.is_passing());
            lost.map(Update::Failed).into_iter().for_each(&report);
            if is_refused && !L::OUTLASTS_REFUSAL {
                return;
            }
            backoff.reset_if_lasted(started);
            backoff.wait().await;
            // Another server's cache could be older than what we have seen.
            freshness = Freshness::Fresh;
        }
    }

    /// Returns when it is time to list again, with the watch that was lost if there was one.
    async fn list_and_watch<L: Listable>(
        &self,
        subject: &L,
        freshness: Freshness,
        report: &(impl Fn(Update<L::Item>) + Sync),
    ) -> Result<Option<Lost>> {
        let Listed { items, reach, watches } = self.list(subject, freshness).await?;
        report(Update::Listed(items, reach.clone()));
        if watches.is_empty() {
            match subject.custom_kind() {
                Some((group, kind)) if reach == Reach::NotServed => self.await_crd(group, kind).await,
                _ if L::OUTLASTS_REFUSAL => tokio::time::sleep(RECHECK).await,
                _ => {}
            }
            return Ok(None);
        }
        let mut following = Vec::new();
        for (query, version) in &watches {
            let changed = move |text: Bytes, is_deleted: bool| {
                let update = if is_deleted { Update::Deleted } else { Update::Applied };
                subject.parse(&query.resource, &text).map(update).into_iter().for_each(report);
            };
            following.push(Box::pin(self.client.follow(query, version.clone(), changed)));
        }
        let (lost, ..) = select_all(following).await;
        if lost.error.is_not_found() {
            self.client.forget_discovery().await;
        }
        Ok(Some(lost))
    }

    /// The same as `follow`, but the first HelmReleases come ahead of the whole list.
    pub async fn follow_feed(&self, feed: Feed, report: impl Fn(Update) + Sync) {
        // The server sends nothing of a list of custom objects until it has encoded all of them. One page comes sooner.
        let mut preview =
            pin!(maybe_done(async { self.preview(feed).await.map(|page| report(Update::Preview(page))) }));
        tokio::time::timeout(PREVIEW_HEAD_START, &mut preview).await.ok();
        tokio::join!(preview, self.follow(&feed, &report));
    }

    /// A page of records would be no use: it could lack a release's newest revision.
    async fn preview(&self, feed: Feed) -> Option<Vec<Item>> {
        let Feed::HelmReleases(_) = feed else { return None };
        let query = self.query(&feed, Freshness::Cached).await.ok()?.first(PREVIEW);
        let page = self.client.list_text(&query).await.ok()?;
        Some(page.items.iter().filter_map(|text| feed.parse(&query.resource, text)).collect())
    }

    pub async fn query(&self, subject: &impl Listable, freshness: Freshness) -> Result<Query> {
        let query = subject.query(&self.client, &self.tiller_namespace).await?;
        Ok(Query { cached: query.cached && freshness == Freshness::Cached, ..query })
    }

    /// It is an error only if the same list may work later.
    async fn list<L: Listable>(&self, subject: &L, freshness: Freshness) -> Result<Listed<L::Item>> {
        let reach = match self.try_list(subject, freshness).await {
            Err(Error::NotServed(_)) => Reach::NotServed,
            Err(error) if error.is_not_found() && subject.custom_kind().is_some() => {
                self.client.forget_discovery().await;
                Reach::NotServed
            }
            Err(error) if !error.is_passing() => Reach::Nowhere(error),
            listed => return listed,
        };
        Ok(Listed { items: Vec::new(), reach, watches: Vec::new() })
    }

    async fn try_list<L: Listable>(&self, subject: &L, freshness: Freshness) -> Result<Listed<L::Item>> {
        let query = self.query(subject, freshness).await?;
        let (listings, reach) = match self.client.list_text(&query).await {
            Ok(listing) => (vec![(query, listing)], Reach::Everywhere),
            Err(error) if error.is_forbidden() && query.namespace.is_empty() && query.resource.namespaced => {
                self.list_fallback_namespaces(&query, error).await?
            }
            Err(error) => return Err(error),
        };
        let subject = subject.clone();
        let parsed = cpu_pool::run(move || {
            let mut listed = Listed { items: Vec::new(), reach, watches: Vec::new() };
            for (query, listing) in listings {
                listed.items.extend(listing.items.iter().filter_map(|text| subject.parse(&query.resource, text)));
                listed.watches.push((query, listing.version));
            }
            listed
        });
        parsed.await.map_err(|_| bug())
    }

    async fn list_fallback_namespaces(&self, query: &Query, refusal: Error) -> Result<(Vec<(Query, Listing)>, Reach)> {
        let queries: Vec<Query> = self.fallback_namespaces.iter().map(|name| query.clone().within(name)).collect();
        let replies = join_all(queries.iter().map(|query| self.client.list_text(query))).await;
        let mut listings = Vec::new();
        for (query, reply) in queries.into_iter().zip(replies) {
            match reply {
                Ok(listing) => listings.push((query, listing)),
                Err(error) if error.is_forbidden() => {}
                Err(error) => return Err(error),
            }
        }
        if listings.is_empty() {
            return Err(refusal);
        }
        let namespaces = listings.iter().map(|(query, _)| query.namespace.clone()).collect();
        Ok((listings, Reach::Only(namespaces, refusal)))
    }

    /// Returns when the kind may have been installed.
    async fn await_crd(&self, group: &str, kind: &str) {
        let plural = Kind::new(group, kind).plural().to_lowercase();
        let query = Resource::CRD.all().metadata().having(format!("metadata.name={plural}.{group}"));
        match self.client.list_text(&query).await {
            Ok(listing) if listing.items.is_empty() => {
                let created = Notify::new();
                tokio::select! {
                    _ = self.client.follow(&query, listing.version, |_, _| created.notify_one()) => {}
                    () = created.notified() => {}
                }
            }
            // It exists and is not served yet. The caller's backoff sets the time of the next look.
            Ok(_) => {}
            Err(_) => tokio::time::sleep(RECHECK).await,
        }
        tokio::time::sleep(CRD_DELAY).await;
        self.client.forget_discovery().await;
    }
}

/// A list or a watch that panics has failed like any other, and so is reported and tried again.
async fn without_panic<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(read).catch_unwind().await.unwrap_or_else(|_| Err(bug()))
}

fn bug() -> Error {
    Error::Unreachable("a bug in hrtop stopped the read".into())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;
    use crate::cluster::Memory;

    /// Panics the first time that it is listed.
    #[derive(Clone, Default)]
    struct Faulty(Arc<AtomicBool>);

    impl Listable for Faulty {
        type Item = ();
        const OUTLASTS_REFUSAL: bool = true;

        async fn query(&self, _: &Client, _: &str) -> Result<Query> {
            assert!(self.0.swap(true, Ordering::Relaxed));
            Ok(Resource::POD.all())
        }

        fn parse(&self, _: &Resource, _: &[u8]) -> Option<()> {
            None
        }
    }

    #[tokio::test]
    async fn a_list_that_panics_is_reported_and_a_watched_one_begins_again() {
        let client = Client::new(Arc::new(Memory::new(Vec::new())), true);
        let access = Access { client, fallback_namespaces: Vec::new(), tiller_namespace: String::new() };
        assert_eq!(access.read(&Faulty::default(), Freshness::Fresh).await.1, Reach::Nowhere(bug()));
        let (sender, mut updates) = tokio::sync::mpsc::unbounded_channel();
        tokio::spawn(async move { access.follow(&Faulty::default(), |update| sender.send(update).unwrap()).await });
        assert!(matches!(updates.recv().await, Some(Update::Failed(_))));
        assert!(matches!(updates.recv().await, Some(Update::Listed(_, Reach::Everywhere))));
    }
}
