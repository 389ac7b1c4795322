//! A Kubernetes event.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde_json::Value;

use super::lineage::is_made_by;
use super::read::lenient;
use crate::cluster::{Address, Query, Resource};

/// The object that an event is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InvolvedObject {
    /// Some reporters leave this empty.
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    /// The event's namespace, which is also that of its subject unless the subject is cluster-scoped.
    pub namespace: String,
    pub object: InvolvedObject,
    /// The container of a pod that it is about, and whether that is an init container.
    pub container: Option<(String, bool)>,
    pub reason: String,
    pub message: String,
    pub is_warning: bool,
    /// How many times it has happened.
    pub count: i64,
    pub first_seen: Option<Timestamp>,
    pub last_seen: Option<Timestamp>,
    /// Flux's controllers note the revision here.
    pub annotations: BTreeMap<String, String>,
}

impl Event {
    /// The list of one object's events.
    pub fn about(object: &Address) -> Query {
        let fields = format!("involvedObject.kind={},involvedObject.name={}", object.resource.kind, object.name);
        Resource::EVENT.all().within(&object.namespace).having(fields)
    }

    /// Returns `None` for anything that does not name the object that it is about.
    pub fn new(event: &Value) -> Option<Self> {
        let event: core::Event = lenient(event);
        let series = event.series.unwrap_or_default();
        let created = event.metadata.creation_timestamp.map(|time| time.0);
        let first = event.first_timestamp.map(|time| time.0).filter(|time| time.as_second() > 0);
        // The API has had several ways to say when, and the best of them comes first.
        let times = [
            series.last_observed_time.map(|time| time.0),
            event.last_timestamp.map(|time| time.0),
            event.event_time.map(|time| time.0),
            created,
        ];
        let part = event.involved_object.field_path.unwrap_or_default();
        Some(Self {
            container: part
                .strip_suffix('}')
                .and_then(|part| part.split_once('{'))
                .map(|(list, name)| (name.into(), list == "spec.initContainers")),
            name: event.metadata.name.unwrap_or_default(),
            first_seen: first.or(created),
            namespace: event.metadata.namespace.unwrap_or_default(),
            object: InvolvedObject {
                api_version: event.involved_object.api_version.unwrap_or_default(),
                kind: event.involved_object.kind.unwrap_or_default(),
                name: event.involved_object.name?,
            },
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
            is_warning: event.type_.as_deref() == Some("Warning"),
            count: series.count.or(event.count).unwrap_or(1).into(),
            // Go writes an unset time as the year 1.
            last_seen: times.into_iter().flatten().find(|time| time.as_second() > 0),
            annotations: event.metadata.annotations.unwrap_or_default(),
        })
    }

    /// Whether it is about this object, or about something that the object made, which is known by its name.
    pub fn concerns(&self, kind: &str, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && is_made_by((&self.object.kind, &self.object.name), (kind, name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::Json;

    const EARLY: &str = "2026-01-01T00:00:00Z";
    const LATE: &str = "2026-01-01T01:00:00.500000Z";

    #[test]
    fn the_best_time_and_count_are_used_and_a_bad_one_is_passed_over() {
        for (mut event, count, time) in [
            (json!({"series": {"count": 9, "lastObservedTime": LATE}, "count": 2, "lastTimestamp": EARLY}), 9, LATE),
            (json!({"count": 2, "lastTimestamp": EARLY, "eventTime": LATE}), 2, EARLY),
            (json!({"lastTimestamp": "0001-01-01T00:00:00Z", "eventTime": LATE}), 1, LATE),
            (json!({"count": "many", "lastTimestamp": "noon", "metadata": {"creationTimestamp": EARLY}}), 1, EARLY),
        ] {
            event.put(&["involvedObject"], json!({"kind": "Pod", "name": "web-1"}));
            let read = Event::new(&event).unwrap();
            assert_eq!((read.count, read.last_seen), (count, Some(time.parse().unwrap())), "{event}");
        }
    }

    #[test]
    fn an_event_needs_a_subject() {
        assert_eq!(Event::new(&json!({"reason": "Pulled"})), None);
        assert_eq!(Event::new(&json!(3)), None);
    }
}
