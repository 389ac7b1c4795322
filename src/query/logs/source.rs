//! The logs that a release has.

use std::fmt;

use crate::k8s::ObjectId;
use crate::session::Row;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogSource {
    /// One of the release's own pods. Only a pod with several containers names one.
    Pod {
        name: String,
        container: Option<String>,
    },
    /// That pod of an object which is likeliest to explain a failure.
    Object(ObjectId),
    Controller,
}

impl LogSource {
    /// A failing pod comes first, and the controller comes last.
    pub fn all(row: &Row) -> Vec<Self> {
        let mut sources = Vec::new();
        for pod in &row.pods {
            let names = pod.containers.iter().map(|container| (pod.containers.len() > 1).then(|| container.clone()));
            sources.extend(names.map(|container| Self::Pod { name: pod.name.clone(), container }));
        }
        sources.extend(row.has_helm_release().then_some(Self::Controller));
        sources
    }
}

impl fmt::Display for LogSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod { name, container: None } => write!(f, "Pod/{name}"),
            Self::Pod { name, container: Some(container) } => write!(f, "Pod/{name}, container {container}"),
            Self::Object(object) => object.fmt(f),
            Self::Controller => write!(f, "the controller's log for this release"),
        }
    }
}
