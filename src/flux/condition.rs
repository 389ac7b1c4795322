//! A status condition of a Flux object.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{AsRefStr, EnumString};

use crate::k8s::optional_time;

/// The types of condition that decisions depend on. Objects may have others, which are only shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, EnumString)]
pub enum ConditionType {
    Ready,
    Reconciling,
    Stalled,
    Released,
    TestSuccess,
    Remediated,
    Drifted,
    Healthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// Its fields are kept as the controller wrote them, because they are shown and printed as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(rename = "lastTransitionTime", deserialize_with = "optional_time")]
    pub since: Option<Timestamp>,
}

impl Condition {
    pub fn is(&self, kind: ConditionType) -> bool {
        self.kind == kind.as_ref()
    }

    /// Returns `None` for a status that is missing or misspelt.
    pub fn status(&self) -> Option<ConditionStatus> {
        self.status.parse().ok()
    }

    pub fn is_true(&self) -> bool {
        self.status() == Some(ConditionStatus::True)
    }

    pub fn is_false(&self) -> bool {
        self.status() == Some(ConditionStatus::False)
    }

    pub fn is_unknown(&self) -> bool {
        self.status() == Some(ConditionStatus::Unknown)
    }

    /// Whether it reports a problem. Most types do that by being false.
    pub fn is_bad(&self) -> bool {
        let Ok(kind) = self.kind.parse() else { return self.is_false() };
        match kind {
            ConditionType::Stalled | ConditionType::Drifted => self.is_true(),
            ConditionType::Reconciling => false,
            ConditionType::Ready
            | ConditionType::Released
            | ConditionType::TestSuccess
            | ConditionType::Remediated
            | ConditionType::Healthy => self.is_false(),
        }
    }
}
