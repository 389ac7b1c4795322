//! Builds the facts for a check's tests.

use std::sync::Arc;

use serde_json::Value;

use super::*;
pub use crate::flux::testing::HrBuilder as Hr;
use crate::flux::{Controller, Family, HrKey, Source};
pub use crate::helm::testing::{RecordBuilder as Rev, config_map, deployment, minutes_ago, now};
use crate::helm::{Object, Summary};
use crate::store::{Feed, Fleet, Item, Origin, Reach, Update};

/// A cluster in which everything can be read and a controller is ready. The release under test is `shop/web`.
pub struct Scene {
    pub fleet: Fleet,
    pub seen: Examination,
    others: Vec<Arc<Summary>>,
}

impl Scene {
    /// Revisions oldest first.
    pub fn new(revisions: impl IntoIterator<Item = Rev>) -> Self {
        let mut scene = Self { fleet: Fleet::default(), seen: Examination::default(), others: Vec::new() };
        for feed in Feed::RELEASES.into_iter().chain(Feed::CONTROLLERS) {
            scene.fleet.apply(feed, Update::Listed(Vec::new(), Reach::Everywhere));
        }
        for revision in revisions {
            scene.add(Item::Record(revision.meta()));
            scene.seen.revisions.insert(0, revision.summary());
        }
        let origin = scene.seen.revisions.first().and_then(|newest| newest.origin.clone());
        scene.seen.origin = origin.map(|(namespace, name)| Origin {
            key: HrKey { namespace, name, family: Family::Flux },
            evidence: "labels".into(),
            namespace_exists: Some(true),
        });
        scene.controller(1)
    }

    /// One good revision under a ready HelmRelease, which `change` may spoil.
    pub fn managed(change: impl FnOnce(Hr) -> Hr) -> Self {
        Self::new([Rev::new(1)]).hr(change(Hr::new("web").at_revision(1)))
    }

    fn add(&mut self, item: Item) {
        self.fleet.apply(Feed::NamedControllers, Update::Applied(item));
    }

    pub fn hr(mut self, hr: Hr) -> Self {
        self.add(Item::HelmRelease(Arc::new(hr.build())));
        self
    }

    pub fn source(mut self, source: Value) -> Self {
        self.add(Item::Source(Arc::new(Source::new(&source))));
        self
    }

    pub fn controller(mut self, ready: i64) -> Self {
        let (namespace, name) = ("flux-system".into(), "helm-controller".into());
        self.add(Item::Controller(Arc::new(Controller {
            namespace,
            name,
            ready,
            wanted: 1,
            version: "v1.6.3".into(),
            selector: String::new(),
        })));
        self
    }

    pub fn other_release(mut self, revision: Rev) -> Self {
        self.add(Item::Record(revision.meta()));
        self.others.push(revision.summary());
        self
    }

    pub fn seeing(mut self, change: impl FnOnce(&mut Examination)) -> Self {
        change(&mut self.seen);
        self
    }

    /// The Deployment is live and healthy, but for `change`.
    pub fn live(self, change: impl FnOnce(&mut LiveObject)) -> Self {
        let id = Object::new(deployment(""), "shop").id;
        let mut object = LiveObject {
            id,
            presence: Presence::Present,
            drift: Vec::new(),
            unready: None,
            replicas: Some((2, 2)),
            restarted_at: None,
            pods: Vec::new(),
        };
        change(&mut object);
        self.seeing(|seen| seen.live = Some(Live { objects: vec![object], hook_pods: Vec::new() }))
    }

    pub fn findings(&self) -> Vec<Finding> {
        let releases = self.fleet.releases();
        let release = releases.iter().find(|release| release.id.name() == "web").unwrap();
        let sharing = Sharing::among(self.seen.revisions.first().into_iter().chain(&self.others).map(Arc::as_ref));
        diagnose(&Facts { now: now(), release, seen: &self.seen, fleet: &self.fleet, sharing: &sharing })
    }

    pub fn find(&self, code: Code) -> Option<Finding> {
        self.findings().into_iter().find(|finding| finding.code == code)
    }
}
