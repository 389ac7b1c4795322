//! One revision of a release, decoded. The body stays untyped so that fields we do not know survive a rewrite.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DecodeError, Hook, Manifest, RecordMeta, Status, decode};
use crate::json::{self, Json};

static NO_VALUES: LazyLock<Value> = LazyLock::new(|| json!({}));

pub struct Record {
    pub meta: RecordMeta,
    pub body: Value,
    /// What counts against Kubernetes' limit of 1 MiB.
    pub stored_bytes: usize,
    /// The field manager that created it: the only trace of which tool did.
    pub creator: String,
    /// When its bytes came in, for measuring how long they take to reach the screen.
    pub arrived: Instant,
    manifest: OnceLock<Manifest>,
    hooks: OnceLock<Vec<Hook>>,
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(default)]
    metadata: Value,
    #[serde(default, rename = "type")]
    kind: String,
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow, default)]
    release: Cow<'a, str>,
}

impl Record {
    pub fn new(meta: RecordMeta, body: Value, stored_bytes: usize) -> Self {
        Self {
            meta,
            body,
            stored_bytes,
            creator: String::new(),
            arrived: Instant::now(),
            manifest: OnceLock::new(),
            hooks: OnceLock::new(),
        }
    }

    /// Decodes the Secret or ConfigMap from the text that the API sent.
    pub fn parse(meta: RecordMeta, text: &[u8]) -> Result<Self, DecodeError> {
        let stored: Stored = serde_json::from_slice(text).map_err(|_| DecodeError::NoPayload)?;
        if stored.kind.starts_with("helm.sh/release.") && stored.kind != "helm.sh/release.v1" {
            return Err(DecodeError::Unsupported(stored.kind));
        }
        let payload =
            stored.data.map(|data| data.release).filter(|payload| !payload.is_empty()).ok_or(DecodeError::NoPayload)?;
        let (body, stored_bytes) = decode(meta.key.driver, &payload)?;
        let managers = stored.metadata.items("managedFields");
        let creator = managers.iter().find(|entry| entry.at("fieldsV1").get("f:type").is_some()).or(managers.first());
        Ok(Self {
            creator: creator.map(|entry| entry.text("manager").into()).unwrap_or_default(),
            ..Self::new(meta, body, stored_bytes)
        })
    }

    pub fn revision(&self) -> u32 {
        self.meta.revision
    }

    /// From the body, which is what Helm goes by. The label can be edited without it.
    pub fn status(&self) -> Status {
        Status::parse(self.body.text("info.status"))
    }

    /// Where its objects go, which need not be where it is stored.
    pub fn namespace(&self) -> &str {
        self.body.some_text("namespace").unwrap_or(&self.meta.key.namespace)
    }

    pub fn deployed_at(&self) -> Option<Timestamp> {
        self.body.time("info.last_deployed")
    }

    pub fn description(&self) -> &str {
        self.body.some_text("info.description").unwrap_or(self.body.text("info.Description"))
    }

    /// The values that the user gave.
    pub fn values(&self) -> &Value {
        Some(self.body.at("config")).filter(|values| values.is_object()).unwrap_or(&NO_VALUES)
    }

    pub fn is_server_side(&self) -> bool {
        self.body.text("apply_method") == "ssa"
    }

    pub fn manifest(&self) -> &Manifest {
        self.manifest.get_or_init(|| Manifest::parse(self.body.text("manifest"), self.namespace()))
    }

    pub fn hooks(&self) -> &[Hook] {
        self.hooks.get_or_init(|| Hook::all(&self.body, self.namespace()))
    }

    /// Its own manifest, and then each hook's.
    pub fn all_manifests(&self) -> impl Iterator<Item = &Manifest> {
        [self.manifest()].into_iter().chain(self.hooks().iter().map(|hook| &hook.manifest))
    }

    /// Names, which say what things are: of the release, its objects, their entries and their images.
    pub fn public_names<'a>(&'a self) -> impl Iterator<Item = &'a str> {
        let names = |object: &'a super::Object| {
            let body = &object.body;
            let repositories = crate::k8s::workload::images(body)
                .filter_map(|image| image.rsplit('/').next()?.split([':', '@']).next());
            let entries = body.entries("data").chain(body.entries("stringData")).map(|(key, _)| key.as_str());
            // Only plain words: a key with anything else in it may have been made from a secret.
            let entries = entries.filter(|key| key.chars().all(|c| c.is_ascii_lowercase() || "-_.".contains(c)));
            repositories.chain(entries).chain([object.id.name.as_str()])
        };
        self.manifest().objects.iter().flat_map(names).chain([
            &self.meta.key.name,
            self.namespace(),
            self.body.text("chart.metadata.name"),
        ])
    }

    /// Roughly the memory it takes once its manifests are parsed.
    pub fn weight(&self) -> usize {
        let objects = self.all_manifests().flat_map(|manifest| &manifest.objects);
        json::weight(&self.body) + objects.map(|object| json::weight(&object.body)).sum::<usize>()
    }
}
