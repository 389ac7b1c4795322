//! Objects written by hand, for tests that need no Helm and often no server.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::*;

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut zip = GzEncoder::new(Vec::new(), Compression::fast());
    zip.write_all(bytes.as_ref()).unwrap();
    zip.finish().unwrap()
}

/// A deployed revision whose `replicas` value is its number.
pub fn body(namespace: &str, release: &str, revision: u32) -> Value {
    json!({
        "name": release, "namespace": namespace, "version": revision,
        "info": {"status": "deployed", "last_deployed": "2024-03-01T10:00:00Z", "description": "Upgrade complete"},
        "chart": {"metadata": {"name": "app", "version": "1.0.0"}},
        "config": {"replicas": revision},
        "manifest": format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {release}\n"),
    })
}

/// The Secret that holds `body`.
pub fn record(body: &Value) -> Value {
    holding(body, &gzip(body.to_string()))
}

/// The Secret for `body`, holding `payload` in its place.
pub fn holding(body: &Value, payload: &[u8]) -> Value {
    let (name, revision) = (text(&body["name"]), body["version"].to_string());
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1",
        "metadata": {
            "name": format!("sh.helm.release.v1.{name}.v{revision}"), "namespace": body["namespace"],
            "labels": {"owner": "helm", "name": name, "version": revision, "status": body["info"]["status"]},
        },
        "data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(payload))},
    })
}

/// A revision that carries the labels of the HelmRelease `maker`, given as namespace and name.
pub fn made_by_flux(mut body: Value, maker: (&str, &str)) -> Value {
    let labels = format!(
        "  labels:\n    helm.toolkit.fluxcd.io/namespace: {}\n    helm.toolkit.fluxcd.io/name: {}\n",
        maker.0, maker.1
    );
    body["manifest"] = json!(format!("{}{labels}", text(&body["manifest"])));
    body
}

pub fn ready_helm_release(namespace: &str, name: &str, values: Value) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "reason": "UpgradeSucceeded", "message": "déjà vu", "lastTransitionTime": "2024-03-01T10:05:00Z"});
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": name, "namespace": namespace, "generation": 1},
        "spec": {"interval": "10m", "values": values, "chart": {"spec": {"chart": "app", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}},
        "status": {"observedGeneration": 1, "conditions": [ready]},
    })
}

pub fn list_of(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}
