//! Whether a HelmRelease's post-renderers and common metadata are the ones that were last deployed.
//!
//! The controller keeps only a digest of each: SHA-256 of Go's JSON for its own structs. The structs here have
//! the same fields in the same order, and leave out the same empty ones.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::schema::{Spec, Status};
use crate::k8s::non_empty;
use crate::text::hex;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct HashedPostRenderer {
    #[serde(skip_serializing_if = "Option::is_none")]
    kustomize: Option<HashedKustomize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct HashedKustomize {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    patches: Vec<HashedPatch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<HashedImage>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct HashedPatch {
    patch: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<HashedTarget>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HashedTarget {
    #[serde(skip_serializing_if = "String::is_empty")]
    group: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    version: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    annotation_selector: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    label_selector: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HashedImage {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    new_name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    new_tag: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    digest: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct CommonMetadata {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
}

/// The names of the settings in the spec that differ from what the status says was deployed.
pub fn changed_settings(spec: &Spec, status: &Status) -> Vec<&'static str> {
    // Older controllers keep no digests. Those that do keep them also write an API version into each snapshot.
    let keeps_digests = status.history.iter().any(|snapshot| !snapshot.api_version.is_empty());
    let has_changed = |wanted: Option<String>, observed: &str| {
        let is_known = keeps_digests || !observed.is_empty();
        is_known && wanted.as_deref() != non_empty(observed)
    };
    let mut changed = Vec::new();
    if has_changed(digest::<Vec<HashedPostRenderer>>(&spec.post_renderers), &status.observed_post_renderers_digest) {
        changed.push("postRenderers");
    }
    if has_changed(digest::<CommonMetadata>(&spec.common_metadata), &status.observed_common_metadata_digest) {
        changed.push("commonMetadata");
    }
    changed
}

/// Returns `None` for a setting that is absent.
fn digest<T: Serialize + DeserializeOwned>(setting: &Value) -> Option<String> {
    let setting = T::deserialize(setting).ok()?;
    let mut text = serde_json::to_string(&setting).ok()?;
    // Go escapes these characters, and serde does not.
    for escaped in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        text = text.replace(escaped, &format!("\\u{:04x}", u32::from(escaped)));
    }
    Some(format!("sha256:{}", hex(&Sha256::digest(text + "\n"))))
}
