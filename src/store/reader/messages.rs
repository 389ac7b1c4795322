//! Reads and notes what controllers and pods say, which can quote any secret that they have seen.

use serde_json::Value;

use super::ReleaseReader;
use crate::cluster::{Query, Resource, Result, group_of};
use crate::flux::{ApplierKey, ApplierKind, Condition, Kustomization, Source, SourceKey};
use crate::json::Json;
use crate::k8s::{Event, Judgement, ObjectId, Pod, is_built_in, lenient};
use crate::store::secret_sources::PodVersion;
use crate::store::texts::{Author, Message};

impl ReleaseReader {
    pub async fn pods(&self, query: &Query) -> Result<Vec<Pod>> {
        let pods: Vec<Pod> = self.client().list(query).await?.iter().map(Pod::new).collect();
        for pod in &pods {
            self.note_pod(pod, pod.problem.as_deref().unwrap_or_default());
        }
        Ok(pods)
    }

    pub async fn log(&self, pod: &Pod) -> Result<String> {
        let log = self.client().log(&pod.address, &pod.container, pod.is_restarting).await?;
        self.note_pod(pod, &log);
        Ok(log)
    }

    pub async fn events(&self, query: &Query, is_wanted: impl Fn(&Event) -> bool) -> Result<Vec<Event>> {
        let listed = self.client().list(query).await?;
        let events: Vec<Event> = listed.iter().filter_map(Event::new).filter(is_wanted).collect();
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
