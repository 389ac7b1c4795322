//! Lists and watches a feed, and recovers when that fails.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join_all, maybe_done, select_all};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cpu_pool;
use super::feed::{Feed, Freshness, Item, Listable, Reach, Update};
use crate::cluster::{Backoff, Client, Error, Listing, Lost, Query, Resource, Result, WatchLoss, WatchNews};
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
        match without_panic(self.list(subject, freshness, "")).await {
            Ok(Listed { items, reach, .. }) => (items, reach),
            Err(error) => (Vec::new(), Reach::Nowhere(error)),
        }
    }

    /// Lists and then watches, and lists again whenever a watch cannot be resumed.
    pub async fn follow<L: Listable>(&self, subject: &L, report: impl Fn(Update<L::Item>) + Sync) {
        let mut backoff = Backoff::new();
        let (mut freshness, mut not_older_than) = (Freshness::Cached, String::new());
        let mut has_listed = false;
        loop {
            let started = Instant::now();
            let round = async {
                let listed = self.list(subject, freshness, &not_older_than).await?;
                has_listed = true;
                Ok(self.watch(subject, listed, &report).await)
            };
            let round = without_panic(round).await;
            let loss = round.unwrap_or_else(|error| Some(WatchLoss::Failed(Lost { error, since: Timestamp::now() })));
            // Another server's cache could be older than what we have seen.
            freshness = if has_listed { Freshness::Fresh } else { Freshness::Cached };
            not_older_than.clear();
            match loss {
                Some(WatchLoss::Expired { version }) => (freshness, not_older_than) = (Freshness::Cached, version),
                Some(WatchLoss::Failed(lost)) => {
                    let is_refused = !lost.error.is_passing();
                    report(Update::Failed(lost));
                    if is_refused && !L::OUTLASTS_REFUSAL {
                        return;
                    }
                }
                None if !L::OUTLASTS_REFUSAL => return,
                None => {}
            }
            backoff.reset_if_lasted(started);
            backoff.wait().await;
        }
    }

    /// Reports the list and its changes. Returns when it is time to list again, with the watch that was lost if any.
    async fn watch<L: Listable>(
        &self,
        subject: &L,
        Listed { items, reach, watches }: Listed<L::Item>,
        report: &(impl Fn(Update<L::Item>) + Sync),
    ) -> Option<WatchLoss> {
        report(Update::Listed(items, reach.clone()));
        if watches.is_empty() {
            match subject.custom_kind() {
                Some((group, kind)) if reach == Reach::NotServed => self.await_crd(group, kind).await,
                _ if L::OUTLASTS_REFUSAL => tokio::time::sleep(RECHECK).await,
                _ => {}
            }
            return None;
        }
        let interrupted = &AtomicUsize::new(0);
        let mut following = Vec::new();
        for (query, version) in &watches {
            let mut is_interrupted = false;
            let pass_on = move |news| {
                let update = match news {
                    WatchNews::Applied(text) => subject.parse(&query.resource, &text).map(Update::Applied),
                    WatchNews::Deleted(text) => subject.parse(&query.resource, &text).map(Update::Deleted),
                    WatchNews::Interrupted(lost) => {
                        interrupted.fetch_add(usize::from(!is_interrupted), Ordering::Relaxed);
                        is_interrupted = true;
                        Some(Update::Failed(lost))
                    }
                    WatchNews::Resumed => {
                        let was_last =
                            std::mem::take(&mut is_interrupted) && interrupted.fetch_sub(1, Ordering::Relaxed) == 1;
                        was_last.then_some(Update::Resumed)
                    }
                };
                update.into_iter().for_each(report);
            };
            following.push(Box::pin(self.client.follow(query, version.clone(), pass_on)));
        }
        let (loss, ..) = select_all(following).await;
        if matches!(&loss, WatchLoss::Failed(lost) if lost.error.is_not_found()) {
            self.client.forget_discovery().await;
        }
        Some(loss)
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
    async fn list<L: Listable>(
        &self,
        subject: &L,
        freshness: Freshness,
        not_older_than: &str,
    ) -> Result<Listed<L::Item>> {
        let reach = match self.try_list(subject, freshness, not_older_than).await {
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

    async fn try_list<L: Listable>(
        &self,
        subject: &L,
        freshness: Freshness,
        not_older_than: &str,
    ) -> Result<Listed<L::Item>> {
        let query = Query { not_older_than: not_older_than.into(), ..self.query(subject, freshness).await? };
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
                let notify = |news| {
                    if let WatchNews::Applied(_) = news {
                        created.notify_one();
                    }
                };
                tokio::select! {
                    _ = self.client.follow(&query, listing.version, notify) => {}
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
