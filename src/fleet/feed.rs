//! The lists and watches that a fleet is made of, and how each one recovers.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, select_all};
use jiff::Timestamp;
use tokio::sync::mpsc::UnboundedSender;

use super::{Reach, heavy};
use crate::cluster::{Backoff, Client, Error, Lost, Query, Resource, Result, parse_object};
use crate::flux::{Controller, Family, HelmRelease, Source, SourceKey};
use crate::helm::{Driver, RecordMeta};
use crate::mask::Rules;

/// How often to ask again for what was forbidden, or for a kind whose CRD we may not watch for.
const RECHECK: Duration = Duration::from_secs(30);
/// Enough HelmReleases to fill a screen.
const PREVIEW: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Feed {
    HelmReleases(Family),
    Records(Driver),
    LabelledControllers,
    NamedControllers,
    Sources(&'static str),
}

impl Feed {
    pub const RELEASES: [Feed; 6] = [
        Feed::HelmReleases(Family::Flux),
        Feed::HelmReleases(Family::Legacy),
        Feed::Records(Driver::Secret),
        Feed::Records(Driver::ConfigMap),
        Feed::Records(Driver::TillerConfigMap),
        Feed::Records(Driver::TillerSecret),
    ];
    pub const CONTROLLERS: [Feed; 2] = [Feed::LabelledControllers, Feed::NamedControllers];

    pub fn sources() -> [Feed; 5] {
        SourceKey::KINDS.map(Feed::Sources)
    }
}

impl fmt::Display for Feed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Feed::HelmReleases(Family::Flux) => write!(f, "HelmReleases"),
            Feed::HelmReleases(Family::Legacy) => write!(f, "legacy HelmReleases"),
            Feed::Records(driver) => {
                write!(f, "Helm {}records in {}s", if driver.is_helm2() { "2 " } else { "" }, driver.resource().kind)
            }
            Feed::LabelledControllers | Feed::NamedControllers => write!(f, "the helm-controller Deployment"),
            Feed::Sources(kind) => write!(f, "{kind} sources"),
        }
    }
}

pub enum Item {
    HelmRelease(Arc<HelmRelease>),
    Record(RecordMeta),
    Controller(Controller),
    Source(Box<Source>),
}

pub enum Update {
    /// Something to show until the first list is in. It says nothing of what else there is.
    Preview(Vec<Item>),
    /// Replaces all that the feed gave before, which is how deletions during an outage are applied.
    Listed(Vec<Item>, Reach),
    Applied(Item),
    Deleted(Item),
    Failed(Lost),
}

/// A client, and where to look with it.
#[derive(Clone)]
pub struct Access {
    pub client: Client,
    /// Where to look when the whole cluster is forbidden.
    pub fallback_namespaces: Vec<String>,
    pub tiller_namespace: String,
    pub rules: Arc<Rules>,
}

/// A query that was listed, and the version to watch it from.
type Resumable = (Query, String);

impl Access {
    /// Lists a feed and keeps it current until the task is dropped.
    pub async fn follow(self, feed: Feed, updates: UnboundedSender<(Feed, Update)>) {
        // Sending fails only when the receiver is shutting down.
        let send = |update: Update| drop(updates.send((feed, update)));
        let (mut backoff, mut is_first) = (Backoff::new(), true);
        loop {
            let started = Instant::now();
            let (update, watches) = if std::mem::take(&mut is_first) {
                self.list_with_preview(feed, &send).await
            } else {
                // A consistent list: another server's cache could be older than what we have seen.
                self.list(feed, false).await
            };
            let reach = if let Update::Listed(_, reach) = &update { Some(reach.clone()) } else { None };
            send(update);
            match reach {
                Some(Reach::NotServed) => self.await_crd(feed).await,
                Some(Reach::Nowhere(_)) => tokio::time::sleep(RECHECK).await,
                Some(_) => {
                    let watch = |(query, version): Resumable| {
                        let (access, send) = (&self, &send);
                        Box::pin(async move {
                            let report = |text: bytes::Bytes, deleted| {
                                let update = if deleted { Update::Deleted } else { Update::Applied };
                                access.parse(feed, &query.resource, &text).map(update).into_iter().for_each(send);
                            };
                            access.client.follow(&query, version, report).await
                        })
                    };
                    let (lost, ..) = select_all(watches.into_iter().map(watch)).await;
                    if lost.error.is_not_found() {
                        self.client.forget_discovery().await;
                    }
                    send(Update::Failed(lost));
                }
                None => {}
            }
            backoff.reset_if_held(started);
            backoff.wait().await;
        }
    }

    /// The server sends nothing of a list of custom objects until it has encoded all of them. One page comes sooner.
    async fn list_with_preview(&self, feed: Feed, send: &impl Fn(Update)) -> (Update, Vec<Resumable>) {
        let mut whole = std::pin::pin!(self.list(feed, true));
        tokio::select! {
            biased;
            Some(items) = self.preview(feed) => send(Update::Preview(items)),
            listed = &mut whole => return listed,
        }
        whole.await
    }

    /// A page of records would be no use: it could lack a release's newest revision.
    async fn preview(&self, feed: Feed) -> Option<Vec<Item>> {
        let Feed::HelmReleases(_) = feed else { return None };
        let query = self.query(feed).await.ok()?.cached().first(PREVIEW);
        let page = self.client.list_text(&query).await.ok()?;
        Some(page.items.iter().filter_map(|text| self.parse(feed, &query.resource, text)).collect())
    }

    pub async fn list(&self, feed: Feed, cached: bool) -> (Update, Vec<Resumable>) {
        let nothing = |reach: Reach| (Update::Listed(Vec::new(), reach), Vec::new());
        match self.try_list(feed, cached).await {
            Ok(listed) => listed,
            Err(Error::NotServed(_)) => nothing(Reach::NotServed),
            Err(error) if error.is_not_found() && self.custom_kind(feed).is_some() => {
                self.client.forget_discovery().await;
                nothing(Reach::NotServed)
            }
            Err(error) if error.is_passing() => (Update::Failed(Lost { error, since: Timestamp::now() }), Vec::new()),
            Err(error) => nothing(Reach::Nowhere(error)),
        }
    }

    async fn try_list(&self, feed: Feed, cached: bool) -> Result<(Update, Vec<Resumable>)> {
        let query = Query { cached, ..self.query(feed).await? };
        let (listings, reach) = match self.client.list_text(&query).await {
            Ok(listing) => (vec![(query, listing)], Reach::Everywhere),
            Err(forbidden) if forbidden.is_forbidden() && query.namespace.is_empty() => {
                let queries: Vec<Query> =
                    self.fallback_namespaces.iter().map(|namespace| query.clone().within(namespace)).collect();
                let replies = join_all(queries.iter().map(|query| self.client.list_text(query))).await;
                let allowed = queries
                    .into_iter()
                    .zip(replies)
                    .filter(|(_, reply)| !reply.as_ref().is_err_and(Error::is_forbidden));
                let listings = allowed.map(|(query, reply)| Ok((query, reply?))).collect::<Result<Vec<_>>>()?;
                if listings.is_empty() {
                    return Err(forbidden);
                }
                let namespaces = listings.iter().map(|(query, _)| query.namespace.clone()).collect();
                (listings, Reach::Only(namespaces, forbidden))
            }
            Err(error) => return Err(error),
        };
        let access = self.clone();
        let parsed = heavy::run(move || {
            let items = listings.iter().flat_map(|(query, listing)| {
                listing.items.iter().filter_map(|text| access.parse(feed, &query.resource, text))
            });
            let update = Update::Listed(items.collect(), reach);
            (update, listings.into_iter().map(|(query, listing)| (query, listing.version)).collect())
        });
        parsed.await.map_err(|error| Error::BadReply(error.to_string()))
    }

    fn custom_kind(&self, feed: Feed) -> Option<(&'static str, &'static str)> {
        match feed {
            Feed::HelmReleases(family) => Some((family.group(), "HelmRelease")),
            Feed::Sources(kind) => Some((SourceKey::GROUP, kind)),
            _ => None,
        }
    }

    async fn query(&self, feed: Feed) -> Result<Query> {
        Ok(match (feed, self.custom_kind(feed)) {
            // Every served version lists the same objects, so the newest is enough.
            (_, Some((group, kind))) => self.client.newest_resource(group, kind).await?.all(),
            (Feed::Records(driver), _) if driver.is_helm2() => driver.query().within(&self.tiller_namespace),
            (Feed::Records(driver), _) => driver.query(),
            (Feed::LabelledControllers, _) => Resource::DEPLOYMENT.all().labelled(Controller::LABEL),
            _ => Resource::DEPLOYMENT.all().having(Controller::NAME),
        })
    }

    fn parse(&self, feed: Feed, resource: &Resource, text: &[u8]) -> Option<Item> {
        let object = || parse_object(resource, text).ok();
        Some(match feed {
            Feed::Records(driver) => Item::Record(RecordMeta::parse(driver, text)?),
            Feed::HelmReleases(_) => {
                Item::HelmRelease(Arc::new(HelmRelease::new(resource, &object()?, self.rules.clone())))
            }
            Feed::Sources(_) => Item::Source(Box::new(Source::new(&object()?))),
            Feed::LabelledControllers | Feed::NamedControllers => Item::Controller(Controller::new(&object()?)),
        })
    }

    /// Returns when the kind may have been installed.
    async fn await_crd(&self, feed: Feed) {
        let Some((group, kind)) = self.custom_kind(feed) else { return };
        let plural =
            kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies")).to_lowercase();
        let query = Resource::CRD.all().metadata().having(format!("metadata.name={plural}.{group}"));
        match self.client.list_text(&query).await {
            Ok(listing) if listing.items.is_empty() => {
                let created = tokio::sync::Notify::new();
                tokio::select! {
                    _ = self.client.follow(&query, listing.version, |_, _| created.notify_one()) => {}
                    () = created.notified() => {}
                }
            }
            // It exists and is not served yet; the caller's backoff paces the next look.
            Ok(_) => {}
            Err(_) => tokio::time::sleep(RECHECK).await,
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
        self.client.forget_discovery().await;
    }
}
