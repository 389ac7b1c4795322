//! A live pod, reduced to why it is not ready.

use jiff::Timestamp;
use serde_json::Value;

use crate::cluster::{Address, Resource};
use crate::json::Json;

#[derive(Clone, Debug)]
pub struct Pod {
    pub address: Address,
    pub created: Option<Timestamp>,
    pub problem: Option<String>,
    /// The container whose log explains the problem, or else the first.
    pub container: String,
    /// That container is between runs, so only its previous run has a log.
    pub is_restarting: bool,
}

impl Pod {
    pub fn new(pod: &Value) -> Self {
        let mut statuses =
            pod.items("status.initContainerStatuses").iter().chain(pod.items("status.containerStatuses"));
        let troubled = statuses.find_map(|status| Some((status, container_problem(status)?)));
        let scheduled = pod.condition("PodScheduled");
        let problem = match (troubled.as_ref(), pod.text("status.phase")) {
            (_, "Succeeded") => None,
            _ if scheduled.text("status") == "False" => {
                Some(format!("cannot be scheduled: {}", scheduled.text("message")))
            }
            (Some((_, problem)), _) => Some(problem.clone()),
            (None, "Failed") => Some(format!("failed: {} {}", pod.text("status.reason"), pod.text("status.message"))),
            (None, _) if pod.condition("Ready").text("status") == "True" => None,
            (None, "Running") => Some("is running but not ready".into()),
            (None, _) => Some("has not started".into()),
        };
        let container = troubled.as_ref().map(|(status, _)| *status).or(pod.items("spec.containers").first());
        Self {
            address: Resource::POD.at(pod.namespace(), pod.name()),
            created: pod.time("metadata.creationTimestamp"),
            problem,
            container: container.map(|container| container.text("name").into()).unwrap_or_default(),
            is_restarting: container.is_some_and(|status| {
                status.at("state.waiting").is_object() && status.at("lastState.terminated").is_object()
            }),
        }
    }
}

fn container_problem(status: &Value) -> Option<String> {
    let ending = |state: &Value| match state.text("reason") {
        "OOMKilled" => "out of memory".to_owned(),
        _ => format!("exit code {}", state.int("exitCode").unwrap_or_default()),
    };
    let (waiting, ended) = (status.at("state.waiting"), status.at("state.terminated"));
    match waiting.text("reason") {
        "CrashLoopBackOff" => {
            Some(format!("is in a crash loop (CrashLoopBackOff, {})", ending(status.at("lastState.terminated"))))
        }
        reason @ ("ImagePullBackOff" | "ErrImagePull" | "InvalidImageName") => {
            Some(format!("cannot pull image {} ({reason})", status.text("image")))
        }
        "" if ended.int("exitCode").is_some_and(|code| code != 0) => Some(format!("failed ({})", ending(ended))),
        "" | "ContainerCreating" | "PodInitializing" => None,
        reason => Some(format!("cannot start ({reason}): {}", waiting.text("message"))),
    }
}
