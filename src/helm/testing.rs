//! Records for unit tests: release `shop/web`, with a ConfigMap and a Deployment that reads it.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Driver, Record, RecordMeta, Status, StorageKey, Summary};
use crate::json::Json;

pub fn now() -> Timestamp {
    "2026-03-01T12:00:00Z".parse().unwrap()
}

pub fn minutes_ago(minutes: i64) -> Timestamp {
    now() - SignedDuration::from_mins(minutes)
}

pub fn config_map(content: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"conf": content}})
}

pub fn deployment(image: &str) -> Value {
    let volume = json!({"name": "c", "configMap": {"name": "web"}});
    let spec = json!({"template": {"spec": {"containers": [{"name": "app", "image": image}], "volumes": [volume]}}});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec})
}

#[derive(Clone)]
pub struct RecordBuilder {
    pub body: Value,
    pub objects: Vec<Value>,
    pub driver: Driver,
}

impl RecordBuilder {
    /// Deployed a day ago.
    pub fn new(revision: u32) -> Self {
        let body = json!({
            "name": "web", "namespace": "shop", "version": revision,
            "info": {"status": "deployed", "description": "Upgrade complete", "last_deployed": minutes_ago(1440)},
            "chart": {"metadata": {"name": "app", "version": "1.0.0"}},
        });
        Self { body, objects: vec![config_map("a"), deployment("app:1")], driver: Driver::Secret }
    }

    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.body.put(&path.split('.').collect::<Vec<_>>(), value);
        self
    }

    pub fn status(self, status: &str) -> Self {
        self.with("info.status", status)
    }

    pub fn minutes_ago(self, minutes: i64) -> Self {
        self.with("info.last_deployed", minutes_ago(minutes).to_string())
    }

    pub fn objects(self, objects: Vec<Value>) -> Self {
        Self { objects, ..self }
    }

    pub fn image(self, image: &str) -> Self {
        self.objects(vec![config_map("a"), deployment(image)])
    }

    /// Rendered by the HelmRelease of that name in `shop`.
    pub fn made_by(mut self, name: &str) -> Self {
        for object in &mut self.objects {
            object.put(
                &["metadata", "labels"],
                json!({"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": "shop"}),
            );
        }
        self
    }

    pub fn body(&self) -> Value {
        let manifest: String =
            self.objects.iter().map(|object| format!("---\n{}", crate::yaml::to_string(object))).collect();
        self.clone().with("manifest", manifest).body
    }

    pub fn meta(&self) -> RecordMeta {
        let name = self.body.text("name");
        let revision = self.body.int("version").unwrap() as u32;
        RecordMeta {
            key: StorageKey { namespace: "shop".into(), name: name.into(), driver: self.driver },
            object_name: format!("sh.helm.release.v1.{name}.v{revision}"),
            revision,
            status: Status::parse(self.body.text("info.status")),
            uid: format!("{name}-{revision}"),
            resource_version: "1".into(),
            created: self.body.time("info.first_deployed"),
            custom_labels: Vec::new(),
        }
    }

    pub fn record(&self) -> Record {
        Record::new(self.meta(), self.body(), 1000)
    }

    pub fn summary(&self) -> Arc<Summary> {
        Arc::new(Summary::of(&self.record()))
    }

    /// The Secret that Helm would store.
    pub fn secret(&self) -> Value {
        let meta = self.meta();
        let version = meta.revision.to_string();
        let labels = json!({"owner": "helm", "name": meta.key.name, "status": meta.status, "version": version});
        json!({
            "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
            "metadata": {"name": meta.object_name, "namespace": "shop", "labels": labels},
            "data": {"release": super::encode(Driver::Secret, &self.body())},
        })
    }
}
