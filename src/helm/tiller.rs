//! Helm 2's protobuf records, translated to the shape of Helm 3's JSON so that nothing else needs to know.

use base64::prelude::*;
use jiff::Timestamp;
use prost::Message;
use serde_json::{Value, json};

use crate::json::Json;
use crate::yaml;

/// Helm 3's name for each status, at the index of its protobuf code.
const STATUSES: [&str; 9] = [
    "unknown",
    "deployed",
    "uninstalled",
    "superseded",
    "failed",
    "uninstalling",
    "pending-install",
    "pending-upgrade",
    "pending-rollback",
];
/// Helm 3's name for each hook event, at the index of its protobuf code. Helm 2 had two events for tests.
const HOOK_EVENTS: [&str; 12] = [
    "unknown",
    "pre-install",
    "post-install",
    "pre-delete",
    "post-delete",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "test",
    "test",
    "crd-install",
];

#[derive(Message)]
struct TillerRelease {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    info: Option<TillerInfo>,
    #[prost(message, optional, tag = "3")]
    chart: Option<TillerChart>,
    #[prost(message, optional, tag = "4")]
    config: Option<TillerConfig>,
    #[prost(string, tag = "5")]
    manifest: String,
    #[prost(message, repeated, tag = "6")]
    hooks: Vec<TillerHook>,
    #[prost(int32, tag = "7")]
    version: i32,
    #[prost(string, tag = "8")]
    namespace: String,
}

#[derive(Message)]
struct TillerInfo {
    #[prost(message, optional, tag = "1")]
    status: Option<TillerStatus>,
    #[prost(message, optional, tag = "3")]
    last_deployed: Option<TillerTime>,
    #[prost(string, tag = "5")]
    description: String,
}

#[derive(Message)]
struct TillerStatus {
    #[prost(uint32, tag = "1")]
    code: u32,
    #[prost(string, tag = "4")]
    notes: String,
}

#[derive(Message)]
struct TillerTime {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

#[derive(Message)]
struct TillerChart {
    #[prost(message, optional, tag = "1")]
    metadata: Option<TillerMetadata>,
    #[prost(message, repeated, tag = "2")]
    templates: Vec<TillerFile>,
    #[prost(message, optional, tag = "4")]
    values: Option<TillerConfig>,
    #[prost(message, repeated, tag = "5")]
    files: Vec<TillerFile>,
}

#[derive(Message)]
struct TillerMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "4")]
    version: String,
    #[prost(string, tag = "5")]
    description: String,
    #[prost(string, tag = "13")]
    app_version: String,
}

#[derive(Message)]
struct TillerFile {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "vec", tag = "2")]
    data: Vec<u8>,
}

#[derive(Message)]
struct TillerConfig {
    #[prost(string, tag = "1")]
    raw: String,
}

#[derive(Message)]
struct TillerHook {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    kind: String,
    #[prost(string, tag = "4")]
    manifest: String,
    #[prost(uint32, repeated, tag = "5")]
    events: Vec<u32>,
    #[prost(int32, tag = "7")]
    weight: i32,
}

/// A release's repeated parts with their content left out, which takes no memory however many there are.
#[derive(Message)]
struct Outline {
    #[prost(message, optional, tag = "3")]
    chart: Option<ChartOutline>,
    #[prost(message, repeated, tag = "6")]
    hooks: Vec<()>,
}

#[derive(Message)]
struct ChartOutline {
    #[prost(message, repeated, tag = "2")]
    templates: Vec<()>,
    #[prost(message, repeated, tag = "5")]
    files: Vec<()>,
}

/// About what `json::count_values` would give for the decoded record's hooks and files.
pub fn count_values(bytes: &[u8]) -> usize {
    const VALUES_PER_PART: usize = 15;
    // The error is ignored, because decoding a truncated record allocates every part before the break.
    let mut outline = Outline::default();
    outline.merge(bytes).ok();
    let files = outline.chart.map_or(0, |chart| chart.templates.len() + chart.files.len());
    VALUES_PER_PART * (outline.hooks.len() + files)
}

pub fn decode(bytes: &[u8]) -> Option<Value> {
    let release = TillerRelease::decode(bytes).ok()?;
    if release.name.is_empty() {
        return None;
    }
    let info = release.info.unwrap_or_default();
    let status = info.status.unwrap_or_default();
    let chart = release.chart.unwrap_or_default();
    let metadata = chart.metadata.unwrap_or_default();
    let mut body = json!({
        "name": release.name,
        "namespace": release.namespace,
        "version": release.version,
        "manifest": release.manifest,
        "hooks": release.hooks.iter().map(hook).collect::<Value>(),
        "info": {
            "status": STATUSES.get(status.code as usize),
            "notes": status.notes,
            "description": info.description,
            "last_deployed": info.last_deployed.and_then(|time| Timestamp::from_second(time.seconds).ok()),
        },
        "chart": {
            "metadata": {
                "name": metadata.name,
                "version": metadata.version,
                "appVersion": metadata.app_version,
                "description": metadata.description,
            },
            "templates": files(&chart.templates),
            "files": files(&chart.files),
        },
    });
    // `json!` would copy the values, which can be large.
    body.put(&["config"], values(release.config));
    body.put(&["chart", "values"], values(chart.values));
    Some(body)
}

fn files(files: &[TillerFile]) -> Value {
    files.iter().map(|file| json!({"name": file.name, "data": BASE64_STANDARD.encode(&file.data)})).collect()
}

fn hook(hook: &TillerHook) -> Value {
    let mut events = Vec::new();
    for (code, name) in (0..).zip(HOOK_EVENTS) {
        if hook.events.contains(&code) {
            events.push(name);
        }
    }
    json!({"name": hook.name, "kind": hook.kind, "manifest": hook.manifest, "events": events, "weight": hook.weight})
}

/// Helm 2 keeps values as text. What does not parse is kept as it is, so that it can still be compared.
fn values(config: Option<TillerConfig>) -> Value {
    let raw = config.unwrap_or_default().raw;
    yaml::parse_map(&raw).unwrap_or_else(|_| json!({"(not valid YAML)": raw}))
}
