//! The parts of a HelmRelease's status.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::helm::{ChartRef, Status};
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<Timestamp>,
}

impl Condition {
    pub fn all(object: &Value) -> Vec<Self> {
        let read = |condition: &Value| Self {
            kind: condition.text("type").into(),
            status: condition.text("status").into(),
            reason: condition.text("reason").into(),
            message: condition.text("message").into(),
            since: condition.time("lastTransitionTime"),
        };
        object.items("status.conditions").iter().map(read).collect()
    }

    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    pub fn is_false(&self) -> bool {
        self.status == "False"
    }

    pub fn is_bad(&self) -> bool {
        if matches!(self.kind.as_str(), "Stalled" | "Drifted") {
            self.is_true()
        } else {
            self.is_false() && self.kind != "Reconciling"
        }
    }
}

/// What the controller remembers of a revision. It has no values or manifest.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub release: String,
    pub namespace: String,
    pub revision: u32,
    pub status: Status,
    pub chart: ChartRef,
    pub deployed_at: Option<Timestamp>,
}

impl Snapshot {
    /// Newest first.
    pub fn all(object: &Value) -> Vec<Self> {
        let read = |entry: &Value| {
            Some(Self {
                release: entry.text("name").into(),
                namespace: entry.text("namespace").into(),
                revision: entry.int("version")?.try_into().ok()?,
                status: Status::parse(entry.text("status")),
                chart: ChartRef {
                    name: entry.text("chartName").into(),
                    version: entry.text("chartVersion").into(),
                    app_version: entry.text("appVersion").into(),
                },
                deployed_at: entry.time("lastDeployed"),
            })
        };
        let mut history: Vec<Self> = object.items("status.history").iter().filter_map(read).collect();
        history.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.revision));
        history
    }
}
