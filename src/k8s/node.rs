//! Whether a node works, and which node a pod is on.

use jiff::Timestamp;
use serde_json::Value;

use crate::json::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Ready,
    /// It is not ready, or has stopped reporting, since this time.
    Lost(Option<Timestamp>),
}

impl NodeState {
    /// Returns `None` for a node that has never reported.
    pub fn of(node: &Value) -> Option<Self> {
        let ready = node.condition("Ready");
        Some(if ready.some_text("status")? == "True" {
            Self::Ready
        } else {
            Self::Lost(ready.time("lastTransitionTime"))
        })
    }
}

/// All that is kept of a pod in order to find the releases on a node.
pub struct Placement {
    pub namespace: String,
    pub pod: String,
    /// It is empty until the pod has been scheduled.
    pub node: String,
}

impl Placement {
    pub fn of(pod: &Value) -> Self {
        Self { namespace: pod.namespace().into(), pod: pod.name().into(), node: pod.text("spec.nodeName").into() }
    }
}
