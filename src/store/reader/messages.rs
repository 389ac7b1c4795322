//! Reads and notes what controllers and pods say, which can quote any secret that they have seen.

use serde_json::Value;

use super::ReleaseReader;
use crate::cluster::{Error, Query, Resource, Result, Selector, group_of};
use crate::flux::{ApplierKey, ApplierKind, Condition, Kustomization, Source, SourceKey};
use crate::json::Json;
use crate::k8s::{Event, Judgement, LiveWorkload, ObjectId, Pod, is_built_in, lenient};
use crate::store::lists::Store;
use crate::store::references::LabelledPod;
use crate::store::secret_sources::PodVersion;
use crate::store::shared_lists::{COST_OF_A_LIST, Wanted};
use crate::store::texts::{Author, Message};

/// Nothing says how many events a cluster has. With trouble in this many namespaces, they are watched in all.
const MOST_NAMESPACES: usize = 12;

impl ReleaseReader {
    /// For the few pods of a Job, or of a kind that is not watched.
    pub async fn pods(&self, query: &Query) -> Result<Vec<Pod>> {
        Ok(self.noting_pods(self.client().list(query).await?.iter().map(Pod::new).collect()))
    }

    /// The pods that a workload's selector matches, apart from those that have completed.
    pub async fn selected_pods(&self, workload: &LiveWorkload, store: &Store) -> Result<Vec<Pod>> {
        let namespace = &workload.key.namespace;
        let selector: Selector = workload.selector.parse().map_err(|cause| Error::api(400, cause))?;
        let all = Resource::POD.all().having("status.phase!=Succeeded");
        let size = |query: &Query| {
            let is_own = !query.labels.is_empty();
            let pods = if is_own { workload.wanted } else { store.workloads.pods_wanted(&query.namespace) };
            u32::try_from(pods).unwrap_or_default() as usize
        };
        let wanted = Wanted {
            namespace,
            lists: vec![all.clone().within(namespace).labelled(&workload.selector), all.clone().within(namespace), all],
            size: &size,
            matches: Box::new(move |it: &LabelledPod| selector.matches(|key| it.labels.get(key).map(String::as_str))),
        };
        let pods = self.references.caches.pods.read(wanted, &self.subscriptions).await?;
        Ok(self.noting_pods(pods.into_iter().map(|labelled| labelled.pod).collect()))
    }

    fn noting_pods(&self, pods: Vec<Pod>) -> Vec<Pod> {
        for pod in &pods {
            self.note_pod(pod, pod.problem.as_deref().unwrap_or_default());
        }
        pods
    }

    pub async fn log(&self, pod: &Pod) -> Result<String> {
        let log = self.client().log(&pod.address, &pod.container, pod.is_restarting).await?;
        self.note_pod(pod, &log);
        Ok(log)
    }

    /// `fields` is a field selector, which the server applies. It is empty for all the events of the namespace.
    pub async fn events(
        &self,
        namespace: &str,
        fields: &str,
        is_wanted: impl Fn(&Event) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<Event>> {
        let all = Resource::EVENT.all().having(fields);
        let mut lists = vec![all.clone().within(namespace)];
        lists.extend((!fields.is_empty()).then_some(all));
        let size = |query: &Query| if query.namespace.is_empty() { MOST_NAMESPACES * COST_OF_A_LIST } else { 0 };
        let wanted = Wanted { namespace, lists, size: &size, matches: Box::new(is_wanted) };
        let events = self.references.caches.events.read(wanted, &self.subscriptions).await?;
        for event in &events {
            self.note_event(event);
        }
        Ok(events)
    }

    /// For an object that was read in another way. A Secret that was edited by hand holds values that no record knows.
    pub fn note_object(&self, object: &Value) {
        if object.kind() == "Secret" {
            return self.note_document(object);
        }
        let conditions: Vec<Condition> = lenient(object.at("status.conditions"));
        let author = author_of(group_of(object.text("apiVersion")), object.kind());
        let errors: Vec<Message> = Message::errors_in(&conditions, author).collect();
        let mut notes = self.notes();
        if !errors.is_empty() && author == Author::Applier && object.kind() == "Kustomization" {
            let (namespace, name) = (object.namespace().into(), object.name().into());
            notes.appliers.insert(ApplierKey { kind: ApplierKind::Kustomization, namespace, name });
        }
        notes.texts.messages.extend(errors);
    }

    /// `is_listed` says that a manifest has the object. Nothing says which Secrets another one may quote.
    pub fn note_judgement(&self, id: &ObjectId, judgement: &Judgement, is_listed: bool) {
        if judgement.status.is_unready() {
            let author =
                if is_listed || is_built_in(&id.group) { author_of(&id.group, &id.kind) } else { Author::Unknown };
            self.note_message(Message { author, text: judgement.detail.clone(), time: judgement.since });
        }
    }

    /// The URL of a source can hold a token in any of its parts.
    pub fn note_source(&self, source: &Source) {
        self.note_message(Message { author: Author::Unknown, text: source.url.clone(), time: None });
        self.notes().texts.messages.extend(Message::errors_in(source.ready.as_slice(), Author::Unknown));
    }

    /// For the error of an applier, which can quote what that takes from Secrets.
    pub fn note_error(&self, error: &Condition, applier: &ApplierKey) {
        let mut notes = self.notes();
        notes.texts.messages.extend(Message::errors_in(std::slice::from_ref(error), Author::Applier));
        notes.appliers.insert(applier.clone());
    }

    pub fn note_event(&self, event: &Event) {
        if event.is_warning {
            let author = author_of(group_of(&event.object.api_version), &event.object.kind);
            self.note_message(Message { author, text: event.message.clone(), time: event.last_seen });
        }
    }

    /// For a line of a controller's log, whose time is not known.
    pub fn note_controller_line(&self, line: &str) {
        self.note_message(Message { author: Author::Controller, text: line.into(), time: None });
    }

    /// `text` is what the pod has said, or what has been said about it.
    pub fn note_pod(&self, pod: &Pod, text: &str) {
        let version = PodVersion { resource_version: pod.resource_version.unwrap_or(u64::MAX), created: pod.created };
        for name in &pod.secrets {
            let mut notes = self.notes();
            let oldest = notes.used.entry(Resource::SECRET.at(&pod.address.namespace, name)).or_default();
            *oldest = Some(oldest.map_or(version, |oldest| oldest.min(version)));
        }
        self.note_message(Message { author: Author::Pod, text: text.into(), time: pod.created });
    }

    /// A condition and its event say the same at different times, and have to be masked alike. The condition counts.
    fn note_message(&self, message: Message) {
        let texts = &mut self.notes().texts;
        let mut conditions = texts.helm_releases.iter().flat_map(|hr| &hr.conditions).filter(|it| it.is_bad());
        let repeated = conditions.find(|it| !it.message.is_empty() && message.text.contains(&it.message));
        let time = repeated.map_or(message.time, |condition| condition.since);
        if !message.text.is_empty() {
            texts.messages.insert(Message { time, ..message });
        }
    }
}

fn author_of(group: &str, kind: &str) -> Author {
    match group {
        _ if kind == "HelmRelease" => Author::Controller,
        SourceKey::GROUP => Author::Unknown,
        group if group == Kustomization::GROUP || group == ApplierKind::ResourceSet.group() => Author::Applier,
        _ => Author::Object,
    }
}
