//! The events of a HelmRelease, its sources and its objects, with repeats folded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::target::Target;
use crate::cluster::{BlindSpot, group_of};
use crate::k8s::{Event, ObjectId};
use crate::secrets::Loaded;
use crate::session::ReleaseRef;
use crate::workspace::Workspace;

#[derive(Default)]
pub struct Events {
    /// The newest comes first.
    pub groups: Vec<EventGroup>,
    pub blind_spots: Vec<BlindSpot>,
}

/// Events that say the same about one object.
#[derive(Clone)]
pub struct EventGroup {
    /// `Kind/name`.
    pub object: String,
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    pub count: i64,
    pub last_seen: Option<Timestamp>,
}

pub async fn events(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<Events>> {
    let target = Target::of(workspace, id)?;
    Ok(read(&target, Subjects::of(&target)).await)
}

/// The events of one object, and of the pods that it runs.
pub async fn object_events(
    workspace: &Workspace,
    id: &ReleaseRef,
    object: &ObjectId,
) -> anyhow::Result<Loaded<Events>> {
    let target = Target::of(workspace, id)?;
    Ok(read(&target, Subjects::of_object(object)).await)
}

async fn read(target: &Target, subjects: Subjects) -> Loaded<Events> {
    let subjects = Arc::new(subjects);
    let mut groups = BTreeMap::new();
    for namespace in subjects.namespaces() {
        let subjects = subjects.clone();
        match target.reader.events(&namespace, "", move |event| subjects.include(event)).await {
            Ok(events) => events.into_iter().for_each(|event| fold(event, &mut groups)),
            Err(error) => target.reader.note_unread(format!("events in {namespace}"), error),
        }
    }
    let mut events = Events { groups: groups.into_values().collect(), blind_spots: target.reader.blind_spots() };
    events.groups.sort_by_key(|group| Reverse(group.last_seen));
    target.reader.finish(events).await
}

fn fold(event: Event, groups: &mut BTreeMap<(String, String, String, bool), EventGroup>) {
    let Event { object, reason, message, is_warning, count, last_seen, .. } = event;
    let object = format!("{}/{}", object.kind, object.name);
    let key = (object.clone(), reason.clone(), message.clone(), is_warning);
    let first = EventGroup { object, reason, message, is_warning, count: 0, last_seen };
    let group = groups.entry(key).or_insert(first);
    group.count = group.count.saturating_add(count);
    group.last_seen = group.last_seen.max(last_seen);
}

/// The objects whose events belong to a release.
#[derive(Default)]
struct Subjects {
    /// Each as its namespace, kind and name.
    objects: BTreeSet<(String, String, String)>,
    /// Two API groups have a kind called HelmRelease.
    helm_release_group: String,
}

impl Subjects {
    fn of(target: &Target) -> Self {
        let mut subjects = Self::default();
        if let Some(hr) = target.release().hr.found() {
            subjects.helm_release_group = hr.key.family.group().into();
            subjects.add(&hr.key.namespace, "HelmRelease", &hr.key.name);
            for (key, _) in target.snapshot.store.sources_of(hr) {
                subjects.add(&key.namespace, &key.kind, &key.name);
            }
        }
        let Some(seen) = target.diagnosed.seen() else { return subjects };
        for listed in seen.revisions.iter().take(1).flat_map(|newest| &newest.objects) {
            if !listed.id.namespace.is_empty() {
                subjects.add(&listed.id.namespace, &listed.id.kind, &listed.id.name);
            }
        }
        for pod in seen.live.iter().flat_map(|live| live.pods()) {
            subjects.add(&pod.address.namespace, "Pod", &pod.address.name);
        }
        subjects
    }

    fn of_object(object: &ObjectId) -> Self {
        let mut subjects = Self { helm_release_group: object.group.clone(), ..Self::default() };
        // Kubernetes keeps the events of a cluster-scoped object in the default namespace.
        let namespace = if object.namespace.is_empty() { "default" } else { &object.namespace };
        subjects.add(namespace, &object.kind, &object.name);
        subjects
    }

    fn add(&mut self, namespace: &str, kind: &str, name: &str) {
        self.objects.insert((namespace.into(), kind.into(), name.into()));
    }

    fn namespaces(&self) -> BTreeSet<String> {
        self.objects.iter().map(|(namespace, ..)| namespace.clone()).collect()
    }

    fn include(&self, event: &Event) -> bool {
        let object = &event.object;
        let is_in_group = object.api_version.is_empty() || group_of(&object.api_version) == self.helm_release_group;
        (object.kind != "HelmRelease" || is_in_group)
            && self.objects.iter().any(|(namespace, kind, name)| event.concerns(kind, namespace, name))
    }
}
