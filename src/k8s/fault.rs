//! Why a pod is not ready, as its status or an event tells it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::event::Event;
use super::{Kind, ObjectId};

/// It is displayed as the rest of a sentence that begins with the pod's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodFault {
    /// The API server would not create the pod, so only an event or its workload's status says so.
    Refused {
        message: String,
    },
    Unschedulable {
        message: String,
    },
    CrashLoop(Exit),
    ImagePull {
        image: String,
        reason: String,
    },
    /// A container is waiting for something else, such as a missing Secret.
    CannotStart {
        reason: String,
        message: String,
    },
    ContainerFailed(Exit),
    /// The pod as a whole has failed.
    Failed {
        reason: String,
        message: String,
    },
    /// Its node has sent it away, for want of memory or disk.
    Evicted {
        message: String,
    },
    /// The name is empty if only an event is left of the pod.
    NodeLost {
        node: String,
    },
    /// It has been deleted, and has not gone.
    Terminating {
        node: String,
    },
    /// Some controller has yet to remove these scheduling gates.
    Gated {
        gates: String,
    },
    NotReady,
    NotStarted,
}

/// How a container's run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    OutOfMemory,
    Code(i32),
    Unknown,
}

/// The kinds of fault that call for different remedies. Those that say the most come first. Scripts rely on
/// these names, so none may change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    NodeLost,
    OutOfMemory,
    ImagePull,
    MissingConfig,
    Crash,
    Quota,
    Admission,
    UnboundClaim,
    Unschedulable,
    CannotStart,
    Evicted,
    Terminating,
    SchedulingGate,
    NotReady,
}

impl FaultKind {
    /// Whether it lies with the pod's node, so that no revision has caused it and no rollback cures it.
    pub fn is_of_node(self) -> bool {
        matches!(self, Self::NodeLost | Self::Terminating)
    }
}

impl PodFault {
    /// Events outlive their pods, and are all that is left of a pod that could not be created.
    pub fn from_event(event: &Event) -> Option<Self> {
        let message = event.message.clone();
        let reason = event.reason.clone();
        let pulled_image = message.split_once("pull image \"").or(message.split_once("pulling image \""));
        let pulled_image = pulled_image.and_then(|(_, rest)| rest.split('"').next());
        match (event.reason.as_str(), pulled_image) {
            ("Failed" | "BackOff", Some(image)) => {
                Some(Self::ImagePull { image: image.into(), reason: "ErrImagePull".into() })
            }
            ("BackOff", None) => Some(Self::CrashLoop(Exit::Unknown)),
            // The kubelet follows a failed pull with an event that holds only the name of the error.
            ("Failed", None) if message.contains("ImagePull") => None,
            ("Failed" | "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox", _) => {
                Some(Self::CannotStart { reason, message })
            }
            ("FailedCreate", _) => Some(Self::Refused { message }),
            ("FailedScheduling", _) => Some(Self::Unschedulable { message }),
            ("Evicted", _) => Some(Self::Evicted { message }),
            ("NodeNotReady", _) => Some(Self::NodeLost { node: String::new() }),
            ("Unhealthy", _) => Some(Self::NotReady),
            _ => None,
        }
    }

    pub fn kind(&self) -> FaultKind {
        match self {
            Self::Refused { message } if message.contains("quota") => FaultKind::Quota,
            Self::Refused { .. } => FaultKind::Admission,
            Self::Unschedulable { message } if message.to_lowercase().contains("persistentvolumeclaim") => {
                FaultKind::UnboundClaim
            }
            Self::Unschedulable { .. } => FaultKind::Unschedulable,
            Self::CrashLoop(Exit::OutOfMemory) | Self::ContainerFailed(Exit::OutOfMemory) => FaultKind::OutOfMemory,
            Self::CrashLoop(_) | Self::ContainerFailed(_) => FaultKind::Crash,
            Self::ImagePull { .. } => FaultKind::ImagePull,
            Self::CannotStart { message, .. } if names_missing_config(message) => FaultKind::MissingConfig,
            Self::CannotStart { .. } | Self::Failed { .. } => FaultKind::CannotStart,
            Self::Evicted { .. } => FaultKind::Evicted,
            Self::NodeLost { .. } => FaultKind::NodeLost,
            Self::Terminating { .. } => FaultKind::Terminating,
            Self::Gated { .. } => FaultKind::SchedulingGate,
            Self::NotReady | Self::NotStarted => FaultKind::NotReady,
        }
    }

    pub fn is_crash(&self) -> bool {
        matches!(self, Self::CrashLoop(_) | Self::ContainerFailed(_))
    }

    /// The Secret or ConfigMap that is missing, or the quota that is used up, where the message names one.
    pub fn blamed_object(&self, namespace: &str) -> Option<ObjectId> {
        let (lead, kind, end) = match self.kind() {
            FaultKind::Quota => ("quota: ", "ResourceQuota", [',', ':']),
            FaultKind::MissingConfig if self.to_string().contains("secret \"") => ("secret \"", "Secret", ['"'; 2]),
            FaultKind::MissingConfig => ("configmap \"", "ConfigMap", ['"'; 2]),
            _ => return None,
        };
        let message = self.to_string();
        let name = message.split_once(lead)?.1.split(end).next()?;
        Some(Kind::new("", kind).at(namespace, name))
    }

    /// Whether it is more than a pod that needs time.
    pub fn is_definite(&self) -> bool {
        !matches!(self.kind(), FaultKind::NotReady | FaultKind::SchedulingGate | FaultKind::Terminating)
    }
}

fn names_missing_config(message: &str) -> bool {
    let message = message.to_lowercase();
    let is_about_config = message.contains("secret") || message.contains("configmap");
    is_about_config && ["not found", "couldn't find key", "non-existent"].iter().any(|phrase| message.contains(phrase))
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OutOfMemory => write!(f, "out of memory"),
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Unknown => write!(f, "exit code unknown"),
        }
    }
}

impl fmt::Display for PodFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused { message } => {
                // What comes before this only repeats the pod's name.
                let why = message.split_once("is forbidden: ").map_or(message.as_str(), |(_, why)| why);
                write!(f, "cannot be created: {why}")
            }
            Self::Unschedulable { message } => write!(f, "cannot be scheduled: {message}"),
            Self::CrashLoop(Exit::Unknown) => write!(f, "is in a crash loop (CrashLoopBackOff)"),
            Self::CrashLoop(exit) => write!(f, "is in a crash loop (CrashLoopBackOff, {exit})"),
            Self::ImagePull { image, reason } => write!(f, "cannot pull image {image} ({reason})"),
            Self::CannotStart { reason, message } => write!(f, "cannot start ({reason}): {message}"),
            Self::ContainerFailed(exit) => write!(f, "failed ({exit})"),
            Self::Failed { reason, message } => write!(f, "failed: {reason} {message}"),
            Self::Evicted { message } => write!(f, "was evicted: {message}"),
            Self::NodeLost { node } if node.is_empty() => write!(f, "was on a node that is not ready"),
            Self::NodeLost { node } => write!(f, "is on node {node}, which is not ready"),
            Self::Terminating { node } if node.is_empty() => write!(f, "is terminating"),
            Self::Terminating { node } => write!(f, "is still terminating on node {node}"),
            Self::Gated { gates } => write!(f, "is held back by the scheduling gate {gates}"),
            Self::NotReady => write!(f, "is running but not ready"),
            Self::NotStarted => write!(f, "has not started"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FaultKind::*;
    use super::*;

    #[test]
    fn the_events_of_the_kubelet_and_the_controllers_give_a_kind_of_fault() {
        for (reason, message, expected) in [
            ("Failed", r#"Failed to pull image "app:2": not found"#, Some(ImagePull)),
            ("BackOff", r#"Back-off pulling image "app:2""#, Some(ImagePull)),
            ("Failed", "Error: ImagePullBackOff", None),
            ("BackOff", "Back-off restarting failed container app", Some(Crash)),
            ("Failed", r#"Error: secret "db" not found"#, Some(MissingConfig)),
            ("FailedMount", r#"SetUp failed for volume "tls" : configmap "ca" not found"#, Some(MissingConfig)),
            ("FailedAttachVolume", "Multi-Attach error", Some(CannotStart)),
            ("FailedCreate", r#"pods "web-1" is forbidden: exceeded quota: small"#, Some(Quota)),
            ("FailedCreate", r#"pods "web-1" is forbidden: violates PodSecurity"#, Some(Admission)),
            ("FailedScheduling", "pod has unbound immediate PersistentVolumeClaims", Some(UnboundClaim)),
            ("FailedScheduling", "3 Insufficient memory", Some(Unschedulable)),
            ("Unhealthy", "Readiness probe failed", Some(NotReady)),
            ("Pulled", r#"Successfully pulled image "app:2""#, None),
        ] {
            let event = Event::new(&json!({"involvedObject": {"name": "a"}, "reason": reason, "message": message}));
            assert_eq!(PodFault::from_event(&event.unwrap()).map(|fault| fault.kind()), expected, "{message}");
        }
    }
}
