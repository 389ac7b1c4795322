//! The lists and watches that a store is made of, what they report, and how much of the cluster they cover.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde_json::Value;

use crate::cluster::{BlindSpot, Client, Error, Lost, Query, Resource, Result, parse_object};
use crate::flux::{
    ApplierKind, Controller, Family, GitEvent, HelmRelease, Kustomization, Source, SourceKey, SourceKind,
};
use crate::helm::{Driver, RecordMeta};
use crate::k8s::{Event, Kind, Observed, Placement, WorkloadKind, can_be_judged, parse_listed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Feed {
    HelmReleases(Family),
    Records(Driver),
    LabelledControllers,
    NamedControllers,
    Sources(SourceKind),
    Appliers(ApplierKind),
    /// The objects of one kind that releases have, own or need.
    Objects(Kind),
    /// The events by which helm-controller says that it has corrected drift.
    DriftCorrections,
    /// The events of Kustomizations, which say what each commit has changed.
    ApplierEvents,
    /// The events by which a GitRepository says that it has a new commit.
    Fetches,
    /// The node of every pod.
    Placements,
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

    pub fn workloads(kind: WorkloadKind) -> Self {
        Self::Objects(kind.resource().into())
    }

    /// Whether it is listed only once a release has or needs the kind, and concerns only such releases.
    pub fn is_for_trees(self) -> bool {
        matches!(self, Self::Objects(_)) && !WorkloadKind::ALL.map(Self::workloads).contains(&self)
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
            Feed::Sources(kind) => write!(f, "{} sources", kind.as_ref()),
            Feed::Appliers(kind) => write!(f, "{kind}s"),
            Feed::Objects(kind) => f.write_str(&kind.plural()),
            Feed::DriftCorrections => write!(f, "the events about corrected drift"),
            Feed::ApplierEvents => write!(f, "the events of Kustomizations"),
            Feed::Fetches => write!(f, "the events of GitRepositories"),
            Feed::Placements => write!(f, "the nodes that pods are on"),
        }
    }
}

pub enum Item {
    HelmRelease(Arc<HelmRelease>),
    Record(RecordMeta),
    Controller(Arc<Controller>),
    Source(Arc<Source>),
    Applier(Arc<Kustomization>),
    Object(Arc<Observed>),
    DriftCorrection(Arc<Event>),
    GitEvent(Arc<GitEvent>),
    Placement(Arc<Placement>),
}

pub enum Update<T = Item> {
    /// Something to show until the first list is in. It says nothing of what else there is.
    Preview(Vec<T>),
    /// Replaces all that the feed gave before, which is how deletions during an outage are applied.
    Listed(Vec<T>, Reach),
    Applied(T),
    Deleted(T),
    Failed(Lost),
    /// The watch that had failed has caught up.
    Resumed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    Fresh,
    /// An answer will do if it is seconds old, or if a watch vouches for it.
    Cached,
}

/// Something that can be listed and watched.
pub trait Listable: Clone + Send + Sync + 'static {
    type Item: Send + 'static;
    /// Whether to keep asking after a refusal, because somebody may grant the right or install the kind.
    const OUTLASTS_REFUSAL: bool;

    fn query(&self, client: &Client, tiller_namespace: &str) -> impl Future<Output = Result<Query>> + Send;
    fn parse(&self, resource: &Resource, text: &[u8]) -> Option<Self::Item>;

    /// The API group and the kind, if a CRD defines that.
    fn custom_kind(&self) -> Option<(&'static str, &'static str)> {
        None
    }
}

impl Listable for Query {
    type Item = Value;
    const OUTLASTS_REFUSAL: bool = false;

    async fn query(&self, _: &Client, _: &str) -> Result<Query> {
        Ok(self.clone())
    }

    fn parse(&self, resource: &Resource, text: &[u8]) -> Option<Value> {
        parse_object(resource, text).ok()
    }
}

impl Listable for Feed {
    type Item = Item;
    const OUTLASTS_REFUSAL: bool = true;

    async fn query(&self, client: &Client, tiller_namespace: &str) -> Result<Query> {
        let query = match *self {
            // Every served version lists the same objects, so the newest is enough.
            Feed::HelmReleases(family) => client.newest_resource(family.group(), "HelmRelease").await?.all(),
            Feed::Sources(kind) => client.newest_resource(SourceKey::GROUP, kind.into()).await?.all(),
            Feed::Appliers(kind) => client.newest_resource(kind.group(), kind.into()).await?.all(),
            Feed::Objects(kind) => objects_query(client, kind).await?,
            Feed::DriftCorrections => {
                Resource::EVENT.all().having("reason=DriftCorrected,involvedObject.kind=HelmRelease")
            }
            Feed::ApplierEvents => Resource::EVENT.all().having("involvedObject.kind=Kustomization"),
            Feed::Fetches => Resource::EVENT.all().having("reason=NewArtifact,involvedObject.kind=GitRepository"),
            Feed::Placements => Resource::POD.all().having("status.phase!=Succeeded"),
            Feed::Records(driver) if driver.is_helm2() => driver.query().within(tiller_namespace),
            Feed::Records(driver) => driver.query(),
            Feed::LabelledControllers => Resource::DEPLOYMENT.all().labelled(Controller::LABEL),
            Feed::NamedControllers => Resource::DEPLOYMENT.all().having(Controller::NAME),
        };
        Ok(query.cached())
    }

    fn parse(&self, resource: &Resource, text: &[u8]) -> Option<Item> {
        let object = || parse_object(resource, text).ok();
        Some(match *self {
            Feed::Records(driver) => Item::Record(RecordMeta::parse(driver, text)?),
            Feed::HelmReleases(_) => Item::HelmRelease(Arc::new(HelmRelease::new(resource, &object()?))),
            Feed::Sources(_) => Item::Source(Arc::new(Source::new(&object()?))),
            Feed::Appliers(_) => Item::Applier(Arc::new(Kustomization::new(&object()?))),
            Feed::Objects(_) => Item::Object(Arc::new(Observed::new(&parse_listed(resource, text)?))),
            Feed::DriftCorrections => Item::DriftCorrection(Arc::new(Event::new(&object()?)?)),
            Feed::ApplierEvents | Feed::Fetches => Item::GitEvent(Arc::new(GitEvent::new(&Event::new(&object()?)?)?)),
            Feed::Placements => Item::Placement(Arc::new(Placement::of(&object()?))),
            Feed::LabelledControllers | Feed::NamedControllers => {
                Item::Controller(Arc::new(Controller::new(&object()?)))
            }
        })
    }

    fn custom_kind(&self) -> Option<(&'static str, &'static str)> {
        match *self {
            Feed::HelmReleases(family) => Some((family.group(), "HelmRelease")),
            Feed::Sources(kind) => Some((SourceKey::GROUP, kind.into())),
            Feed::Appliers(kind) => Some((kind.group(), kind.into())),
            Feed::Objects(kind) => kind.is_custom().then(|| (kind.group(), kind.name())),
            Feed::Records(_)
            | Feed::DriftCorrections
            | Feed::ApplierEvents
            | Feed::Fetches
            | Feed::Placements
            | Feed::LabelledControllers
            | Feed::NamedControllers => None,
        }
    }
}

/// Asks for no more than it takes to judge the kind.
async fn objects_query(client: &Client, kind: Kind) -> Result<Query> {
    if let Some(workload) = WorkloadKind::ALL.into_iter().find(|workload| kind == workload.resource().into()) {
        return Ok(workload.resource().all());
    }
    let all = client.newest_resource(kind.group(), kind.name()).await?.all();
    Ok(match kind.name() {
        _ if kind.is_custom() => all,
        // The pods of workloads are many, and are read only for a workload that is short of them.
        "Pod" => all.labelled("!pod-template-hash,!controller-revision-hash").having("status.phase!=Succeeded"),
        "ReplicaSet" => all.labelled("!pod-template-hash"),
        "Secret" | "ConfigMap" => all.labelled("owner!=helm").metadata(),
        "StorageClass" => all,
        _ if can_be_judged(kind) => all,
        _ => all.metadata(),
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Loading,
    Everywhere,
    /// These namespaces, and why not the rest.
    Only(Vec<String>, Error),
    /// The kind is not installed, so there are none.
    NotServed,
    Nowhere(Error),
}

impl Reach {
    pub fn is_complete(&self) -> bool {
        matches!(self, Reach::Everywhere | Reach::NotServed)
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.is_complete()
            || matches!(self, Reach::Only(namespaces, _) if namespaces.iter().any(|own| own == namespace))
    }

    pub fn error(&self) -> Option<&Error> {
        match self {
            Reach::Only(_, error) | Reach::Nowhere(error) => Some(error),
            Reach::Loading | Reach::Everywhere | Reach::NotServed => None,
        }
    }

    pub fn blind_spot(&self, feed: impl Display) -> Option<BlindSpot> {
        let what = match self {
            Reach::Only(namespaces, _) => format!("{feed} outside {}", namespaces.join(", ")),
            Reach::Loading | Reach::Everywhere | Reach::NotServed | Reach::Nowhere(_) => feed.to_string(),
        };
        self.error().map(|error| BlindSpot::new(what, error))
    }
}
