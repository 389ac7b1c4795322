//! Builds the facts for a check's tests.

use std::sync::Arc;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::flux::{ApplierKind, Controller, Family, GitEvent, HrKey, Kustomization, Source};
use crate::helm::{Object, Summary};
use crate::k8s::{Event, Observed, Pod, WorkloadKey, WorkloadKind};
use crate::store::{Feed, Item, Origin, Reach, Release, Store, Update};

pub use crate::flux::testing::HrBuilder as Hr;
pub use crate::helm::testing::{RecordBuilder as Rev, config_map, deployment, minutes_ago, now};

/// A cluster in which everything can be read and a controller is ready. The release under test is `shop/web`.
pub struct Scene {
    pub store: Store,
    pub seen: Examination,
    pub accepted: Vec<Acceptance>,
    others: Vec<Arc<Summary>>,
}

impl Scene {
    /// Revisions oldest first.
    pub fn new(revisions: impl IntoIterator<Item = Rev>) -> Self {
        let mut scene =
            Self { store: Store::default(), seen: Examination::default(), accepted: Vec::new(), others: Vec::new() };
        let others =
            WorkloadKind::ALL.map(Feed::workloads).into_iter().chain([Feed::Appliers(ApplierKind::Kustomization)]);
        for feed in Feed::RELEASES.into_iter().chain(Feed::CONTROLLERS).chain(others) {
            scene.store.apply(feed, Update::Listed(Vec::new(), Reach::Everywhere));
        }
        for revision in revisions {
            scene.add(Item::Record(revision.meta()));
            scene.seen.revisions.insert(0, revision.summary());
        }
        let origin = scene.seen.revisions.first().and_then(|newest| newest.origin.clone());
        scene.seen.origin = origin.map(|(namespace, name)| Origin {
            key: HrKey { namespace, name, family: Family::Flux },
            evidence: "labels".into(),
            doubt: None,
            namespace_exists: Some(true),
        });
        scene.controller(1)
    }

    /// One good revision under a ready HelmRelease, which `change` may spoil.
    pub fn managed(change: impl FnOnce(Hr) -> Hr) -> Self {
        Self::new([Rev::new(1)]).hr(change(Hr::new("web").at_revision(1)))
    }

    fn add(&mut self, item: Item) {
        self.store.apply(Feed::NamedControllers, Update::Applied(item));
    }

    pub fn hr(mut self, hr: Hr) -> Self {
        self.add(Item::HelmRelease(Arc::new(hr.build())));
        self
    }

    pub fn source(mut self, source: Value) -> Self {
        self.add(Item::Source(Arc::new(Source::new(&source))));
        self
    }

    pub fn controller(self, ready: i64) -> Self {
        self.other_controller("helm-controller", "helm-controller", ready, "")
    }

    pub fn other_controller(mut self, component: &str, name: &str, ready: i64, watches: &str) -> Self {
        let container = json!({"image": "controller:v1.6.3", "args": [format!("--watch-label-selector={watches}")]});
        let deployment = json!({
            "kind": "Deployment",
            "metadata": {"namespace": "flux-system", "name": name, "labels": {"app.kubernetes.io/component": component}},
            "spec": {"template": {"spec": {"containers": [container]}}},
            "status": {"readyReplicas": ready},
        });
        self.add(Item::Controller(Arc::new(Controller::new(&deployment))));
        self
    }

    pub fn kustomization(mut self, object: Value) -> Self {
        self.add(Item::Applier(Arc::new(Kustomization::new(&object))));
        self
    }

    pub fn workload(self, mut deployment: Value) -> Self {
        deployment["apiVersion"] = "apps/v1".into();
        deployment["kind"] = "Deployment".into();
        self.object(deployment)
    }

    pub fn object(mut self, object: Value) -> Self {
        self.add(Item::Object(Arc::new(Observed::new(&object))));
        self
    }

    /// Lists every kind that the release asks for, as a session does.
    pub fn all_listed(mut self) -> Self {
        loop {
            let kinds = self.with_facts(|facts| facts.objects.tree.kinds.clone());
            let Some(kind) = kinds.into_iter().find(|kind| !self.store.has_loaded([Feed::Objects(*kind)])) else {
                return self;
            };
            let objects =
                ["", "shop"].into_iter().flat_map(|namespace| self.store.objects.of_kind(kind, namespace, ""));
            let items = objects.cloned().map(Item::Object).collect();
            self.store.apply(Feed::Objects(kind), Update::Listed(items, Reach::Everywhere));
        }
    }

    /// The pods of Deployment `web`.
    pub fn pods(self, pods: impl IntoIterator<Item = Value>) -> Self {
        let key = WorkloadKey::new("apps", "Deployment", "shop", "web").unwrap();
        self.seeing(|seen| seen.pods = [(key, pods.into_iter().map(|pod| Pod::new(&pod)).collect())].into())
    }

    pub fn event(self, event: Event) -> Self {
        self.seeing(|seen| seen.events.push(event))
    }

    pub fn drift_correction(mut self, event: Event) -> Self {
        self.add(Item::DriftCorrection(Arc::new(event)));
        self
    }

    pub fn git_event(mut self, event: &Value) -> Self {
        self.add(Item::GitEvent(Arc::new(GitEvent::new(&Event::new(event).unwrap()).unwrap())));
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
            corrected: Vec::new(),
            replicas: Some((2, 2)),
            restarted_at: None,
            pods: Vec::new(),
        };
        change(&mut object);
        self.seeing(|seen| seen.live = Some(LiveState { objects: vec![object], ..LiveState::default() }))
    }

    pub fn with_facts<T>(&self, read: impl FnOnce(&Facts) -> T) -> T {
        let releases = self.store.releases();
        let release = releases.iter().find(|release| release.id.to_string() == "shop/web").unwrap();
        let sharing = Sharing::among(self.seen.revisions.first().into_iter().chain(&self.others).map(Arc::as_ref));
        read(&self.facts_of(release).sharing(&sharing))
    }

    pub fn facts_of<'a>(&'a self, release: &'a Release) -> Facts<'a> {
        let tree = Arc::new(super::Tree::of(release, &self.seen, &self.store));
        Facts::new(now(), release, &self.seen, &self.store, tree)
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.with_facts(|facts| diagnose(facts, &self.accepted))
    }

    pub fn codes(&self) -> Vec<Code> {
        self.findings().iter().map(|finding| finding.code).collect()
    }

    pub fn state(&self) -> State {
        self.with_facts(|facts| state_of(facts, &self.findings()).0)
    }

    pub fn find(&self, code: Code) -> Option<Finding> {
        self.findings().into_iter().find(|finding| finding.code == code)
    }
}

/// Deployment `web`, whose last rollout ended yesterday.
pub fn serving(ready: i64, wanted: i64) -> Value {
    let annotations = json!({"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"});
    let progress = json!({
        "type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable", "lastUpdateTime": minutes_ago(1440),
    });
    json!({
        "metadata": {"namespace": "shop", "name": "web", "annotations": annotations},
        "spec": {"replicas": wanted},
        "status": {"observedGeneration": 1, "readyReplicas": ready, "updatedReplicas": wanted, "conditions": [progress]},
    })
}

pub fn rolling(ready: i64, wanted: i64) -> Value {
    let mut deployment = serving(ready, wanted);
    deployment["status"]["conditions"][0]["reason"] = "ReplicaSetUpdated".into();
    deployment
}

/// A pod that has waited for this reason since it was made. Its last run, if it had one, ran out of memory.
pub fn waiting_pod(reason: &str, restarts: i64, seconds: i64) -> Value {
    let container = json!({
        "name": "app", "image": "app:2", "restartCount": restarts, "state": {"waiting": {"reason": reason}},
        "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}},
    });
    let made = now() - SignedDuration::from_secs(seconds);
    json!({
        "metadata": {"namespace": "shop", "name": "web-5d8f-abcde", "creationTimestamp": made},
        "status": {"containerStatuses": [container]},
    })
}

pub fn warning(kind: &str, name: &str, reason: &str, message: &str, minutes: i64) -> Event {
    let event = json!({
        "metadata": {"namespace": "shop", "creationTimestamp": minutes_ago(minutes)},
        "involvedObject": {"kind": kind, "name": name}, "type": "Warning", "reason": reason, "message": message,
    });
    Event::new(&event).unwrap()
}

/// The commit that every Kustomization has applied.
pub const APPLIED: &str = "main@sha1:aaaaaaaaaa";

/// The labels that a Kustomization puts on what it applies.
pub fn applied_by(name: &str) -> Value {
    json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": "shop"})
}

pub fn kustomization(name: &str, ready: &str, reason: &str) -> Value {
    let ready = json!({"type": "Ready", "status": ready, "reason": reason, "lastTransitionTime": minutes_ago(1)});
    json!({
        "metadata": {"namespace": "shop", "name": name},
        "spec": {"sourceRef": {"kind": "GitRepository", "name": "git"}},
        "status": {"conditions": [ready], "lastAppliedRevision": APPLIED, "lastAttemptedRevision": APPLIED},
    })
}

pub fn git_repository(revision: &str, minutes: i64) -> Value {
    let artifact = json!({"revision": revision, "lastUpdateTime": minutes_ago(minutes)});
    json!({"kind": "GitRepository", "metadata": {"namespace": "shop", "name": "git"}, "status": {"artifact": artifact}})
}
