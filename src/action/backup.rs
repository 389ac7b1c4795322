//! Backups: a Kubernetes List that kubectl can read, with a note of where it came from.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::context::Context;
use super::files::write_private;
use super::plan::Plan;
use super::request::ActionKind;
use crate::helm::{Driver, RecordMeta};
use crate::json::Json;
use crate::text::read_text;

const VERSION: u32 = 1;
const MAX_BYTES: usize = 512 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    version: u32,
    pub action: String,
    pub releases: Vec<String>,
    pub time: Timestamp,
    pub context: String,
    pub server: String,
    pub cluster_id: Option<String>,
}

impl Header {
    /// Returns `None` for an action that only a newer hrtop has.
    pub fn kind(&self) -> Option<ActionKind> {
        self.action.parse().ok()
    }

    fn file_name(&self, run: &str) -> String {
        let time = self.time.strftime("%Y%m%dT%H%M%SZ");
        let release = self.releases.first().map(String::as_str).unwrap_or_default();
        let release = release.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("{time}-{}-{release:.80}-{run:.6}.json", self.action)
    }
}

pub struct Backup {
    pub header: Header,
    pub items: Vec<Value>,
}

impl Backup {
    /// Replaces the run's `earlier` backup, if it has made one.
    pub fn save(
        context: &Context,
        plan: &Plan,
        cluster_id: Option<String>,
        run: &str,
        earlier: Option<&Path>,
    ) -> anyhow::Result<PathBuf> {
        let header = Header {
            version: VERSION,
            action: plan.request.name().into(),
            releases: plan.releases(),
            time: Timestamp::now(),
            context: context.name.clone(),
            server: context.server.clone(),
            cluster_id,
        };
        let path = match earlier {
            Some(earlier) => earlier.to_owned(),
            None => {
                let state_dir = context.state_dir.as_ref().context("there is no home folder; set XDG_STATE_HOME")?;
                state_dir.join("backups").join(header.file_name(run))
            }
        };
        let items: Value = plan.execution.backup.iter().map(creatable).collect();
        let list = json!({"apiVersion": "v1", "kind": "List", "hrtop": header, "items": items});
        write_private(&path, &format!("{list:#}\n")).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let text = read_text(path, MAX_BYTES).with_context(|| format!("cannot read {name}"))?;
        let mut list: Value =
            serde_json::from_str(&text).map_err(|error| anyhow!("{name} is not an hrtop backup: {error}"))?;
        if list.int("hrtop.version").is_some_and(|version| version > VERSION.into()) {
            bail!("{name} was made by a newer hrtop; this one reads backups up to version {VERSION}");
        }
        if !list.at("hrtop").is_object() {
            bail!("{name} is not an hrtop backup: it does not say which cluster it came from");
        }
        let header = match Header::deserialize(list.at("hrtop")) {
            Ok(header) => header,
            Err(error) => bail!("{name}: its `hrtop` header is damaged: {error}"),
        };
        let Some(Value::Array(items)) = list.take_out(&["items"]) else {
            bail!("{name} is damaged: it has no list of `items`");
        };
        Ok(Self { header, items })
    }
}

/// The Helm record that an item of a backup holds, if it holds one.
pub fn as_record(item: &Value) -> Option<RecordMeta> {
    let is_for = |driver: &Driver| {
        let (label, owner) = if driver.is_helm2() { ("OWNER", "TILLER") } else { ("owner", "helm") };
        driver.resource().kind == item.kind() && item.label(label) == Some(owner)
    };
    RecordMeta::parse(Driver::ALL.into_iter().find(is_for)?, item.to_string().as_bytes())
}

/// An object without what the server assigned to it, so that it can be created again as it stands.
fn creatable(object: &Value) -> Value {
    let mut object = object.clone();
    // A restore has to know whether it had finished. The server ignores the status of what is created.
    if !matches!(object.kind(), "Job" | "Pod") {
        object.take_out(&["status"]);
    }
    for field in [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
        "selfLink",
    ] {
        object.take_out(&["metadata", field]);
    }
    // The claim that comes back with it has another UID.
    if object.kind() == "PersistentVolume" {
        object.take_out(&["spec", "claimRef", "uid"]);
        object.take_out(&["spec", "claimRef", "resourceVersion"]);
    }
    if object.kind() == "Job" && !object.flag("spec.manualSelector") {
        object.take_out(&["spec", "selector"]);
        for label in ["controller-uid", "batch.kubernetes.io/controller-uid"] {
            object.take_out(&["spec", "template", "metadata", "labels", label]);
            object.take_out(&["metadata", "labels", label]);
        }
    }
    object
}
