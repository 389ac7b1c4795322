//! Lists and watches a feed, and recovers when that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::{join_all, select_all};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use super::feed::{Feed, Item, Update};
use super::heavy;
use super::reach::Reach;
use crate::cluster::{Backoff, Client, Error, Listing, Lost, Query, Resource, Result, parse_object};
use crate::flux::{Controller, HelmRelease, Kustomization, Source, SourceKey};
use crate::helm::RecordMeta;
use crate::k8s::{Event, LiveWorkload};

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
struct Listed {
    update: Update,
    watches: Vec<Watch>,
}

struct Watch {
    query: Query,
    from_version: String,
}

/// Passes on the updates of one feed.
struct Outbox {
    feed: Feed,
    sender: UnboundedSender<(Feed, Update)>,
}

impl Outbox {
    fn send(&self, update: Update) {
        // Sending fails only when the receiver is shutting down.
        self.sender.send((self.feed, update)).ok();
    }
}

impl Access {
    /// Lists a feed once, from the server's cache.
    pub async fn list_once(self, feed: Feed, sender: UnboundedSender<(Feed, Update)>) {
        Outbox { feed, sender }.send(self.list(feed, true).await.update);
    }

    /// A consistent list, which is never older than what has been seen before.
    pub async fn list_fresh(&self, feed: Feed) -> Update {
        self.list(feed, false).await.update
    }

    /// Lists a feed and keeps it current until the task is dropped.
    pub async fn follow(self, feed: Feed, sender: UnboundedSender<(Feed, Update)>) {
        let outbox = Outbox { feed, sender };
        let mut backoff = Backoff::new();
        let mut started = Instant::now();
        let mut listed = self.list_with_preview(&outbox).await;
        loop {
            self.keep_current(listed, &outbox).await;
            backoff.reset_if_held(started);
            backoff.wait().await;
            started = Instant::now();
            // Another server's cache could be older than what we have seen, so this list is a consistent one.
            listed = self.list(feed, false).await;
        }
    }

    /// Passes the list on, and returns when the feed should be listed again.
    async fn keep_current(&self, listed: Listed, outbox: &Outbox) {
        let Update::Listed(_, reach) = &listed.update else {
            return outbox.send(listed.update);
        };
        let reach = reach.clone();
        outbox.send(listed.update);
        match reach {
            Reach::NotServed => self.await_crd(outbox.feed).await,
            Reach::Nowhere(_) | Reach::Loading => tokio::time::sleep(RECHECK).await,
            Reach::Everywhere | Reach::Only(..) => {
                let watches = listed.watches.into_iter().map(|watch| Box::pin(self.watch(watch, outbox)));
                let (lost, ..) = select_all(watches).await;
                if lost.error.is_not_found() {
                    self.client.forget_discovery().await;
                }
                outbox.send(Update::Failed(lost));
            }
        }
    }

    async fn watch(&self, watch: Watch, outbox: &Outbox) -> Lost {
        let report = |text: Bytes, is_deleted: bool| {
            if let Some(item) = parse(outbox.feed, &watch.query.resource, &text) {
                outbox.send(if is_deleted { Update::Deleted(item) } else { Update::Applied(item) });
            }
        };
        self.client.follow(&watch.query, watch.from_version.clone(), report).await
    }

    /// The server sends nothing of a list of custom objects until it has encoded all of them. One page comes sooner.
    async fn list_with_preview(&self, outbox: &Outbox) -> Listed {
        let mut preview = std::pin::pin!(self.preview(outbox.feed));
        let mut whole = std::pin::pin!(self.list(outbox.feed, true));
        let page = match tokio::time::timeout(PREVIEW_HEAD_START, &mut preview).await {
            Ok(page) => page,
            Err(_) => tokio::select! {
                biased;
                page = preview => page,
                listed = &mut whole => return listed,
            },
        };
        if let Some(items) = page {
            outbox.send(Update::Preview(items));
        }
        whole.await
    }

    /// A page of records would be no use: it could lack a release's newest revision.
    async fn preview(&self, feed: Feed) -> Option<Vec<Item>> {
        let Feed::HelmReleases(_) = feed else { return None };
        let query = self.query(feed).await.ok()?.cached().first(PREVIEW);
        let page = self.client.list_text(&query).await.ok()?;
        Some(page.items.iter().filter_map(|text| parse(feed, &query.resource, text)).collect())
    }

    async fn list(&self, feed: Feed, cached: bool) -> Listed {
        let update = match self.try_list(feed, cached).await {
            Ok(listed) => return listed,
            Err(Error::NotServed(_)) => Update::Listed(Vec::new(), Reach::NotServed),
            Err(error) if error.is_not_found() && custom_kind(feed).is_some() => {
                self.client.forget_discovery().await;
                Update::Listed(Vec::new(), Reach::NotServed)
            }
            Err(error) if error.is_passing() => Update::Failed(Lost { error, since: Timestamp::now() }),
            Err(error) => Update::Listed(Vec::new(), Reach::Nowhere(error)),
        };
        Listed { update, watches: Vec::new() }
    }

    async fn try_list(&self, feed: Feed, cached: bool) -> Result<Listed> {
        let query = Query { cached, ..self.query(feed).await? };
        let (listings, reach) = match self.client.list_text(&query).await {
            Ok(listing) => (vec![(query, listing)], Reach::Everywhere),
            Err(error) if error.is_forbidden() && query.namespace.is_empty() => {
                self.list_fallback_namespaces(&query, error).await?
            }
            Err(error) => return Err(error),
        };
        let parsed = heavy::run(move || {
            let mut items = Vec::new();
            let mut watches = Vec::new();
            for (query, listing) in listings {
                items.extend(listing.items.iter().filter_map(|text| parse(feed, &query.resource, text)));
                watches.push(Watch { query, from_version: listing.version });
            }
            Listed { update: Update::Listed(items, reach), watches }
        });
        parsed.await.map_err(|error| Error::BadReply(error.to_string()))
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

    pub async fn query(&self, feed: Feed) -> Result<Query> {
        Ok(match feed {
            // Every served version lists the same objects, so the newest is enough.
            Feed::HelmReleases(family) => self.client.newest_resource(family.group(), "HelmRelease").await?.all(),
            Feed::Sources(kind) => self.client.newest_resource(SourceKey::GROUP, kind.into()).await?.all(),
            Feed::Appliers(kind) => self.client.newest_resource(kind.group(), kind.into()).await?.all(),
            Feed::Workloads(kind) => kind.resource().all(),
            Feed::DriftCorrections => {
                Resource::EVENT.all().having("reason=DriftCorrected,involvedObject.kind=HelmRelease")
            }
            Feed::Records(driver) if driver.is_helm2() => driver.query().within(&self.tiller_namespace),
            Feed::Records(driver) => driver.query(),
            Feed::LabelledControllers => Resource::DEPLOYMENT.all().labelled(Controller::LABEL),
            Feed::NamedControllers => Resource::DEPLOYMENT.all().having(Controller::NAME),
        })
    }

    /// Returns when the kind may have been installed.
    async fn await_crd(&self, feed: Feed) {
        let Some((group, kind)) = custom_kind(feed) else { return };
        let query = Resource::CRD.all().metadata().having(format!("metadata.name={}.{group}", plural(kind)));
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

/// The API group and the kind, for a feed whose kind a CRD defines.
fn custom_kind(feed: Feed) -> Option<(&'static str, &'static str)> {
    match feed {
        Feed::HelmReleases(family) => Some((family.group(), "HelmRelease")),
        Feed::Sources(kind) => Some((SourceKey::GROUP, kind.into())),
        Feed::Appliers(kind) => Some((kind.group(), kind.into())),
        Feed::Records(_)
        | Feed::Workloads(_)
        | Feed::DriftCorrections
        | Feed::LabelledControllers
        | Feed::NamedControllers => None,
    }
}

fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}s"),
    }
}

fn parse(feed: Feed, resource: &Resource, text: &[u8]) -> Option<Item> {
    let object = || parse_object(resource, text).ok();
    Some(match feed {
        Feed::Records(driver) => Item::Record(RecordMeta::parse(driver, text)?),
        Feed::HelmReleases(_) => Item::HelmRelease(Arc::new(HelmRelease::new(resource, &object()?))),
        Feed::Sources(_) => Item::Source(Arc::new(Source::new(&object()?))),
        Feed::Appliers(_) => Item::Applier(Arc::new(Kustomization::new(&object()?))),
        Feed::Workloads(kind) => Item::Workload(Arc::new(LiveWorkload::parse(kind, text)?)),
        Feed::DriftCorrections => Item::DriftCorrection(Arc::new(Event::new(&object()?)?)),
        Feed::LabelledControllers | Feed::NamedControllers => Item::Controller(Arc::new(Controller::new(&object()?))),
    })
}
