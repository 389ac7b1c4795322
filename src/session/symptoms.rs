//! Reads the pods and events that say why a release is in trouble. A healthy release costs no request here.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde_json::Value;

use crate::cluster::{Client, Query, Resource, Result};
use crate::flux::HelmRelease;
use crate::helm::ObjectId;
use crate::json::Json;
use crate::k8s::{Event, LiveWorkload, Pod, WorkloadKind};

/// Leaves out the pods that are being deleted.
pub async fn read_pods(client: &Client, query: &Query) -> Result<Vec<Pod>> {
    let is_staying = |pod: &&Value| pod.at("metadata.deletionTimestamp").is_null();
    Ok(client.list(query).await?.iter().filter(is_staying).map(Pod::new).collect())
}

/// The pods that the workload made and that still count for it.
pub async fn pods_of_workload(client: &Client, workload: &LiveWorkload) -> Result<Vec<Pod>> {
    let key = &workload.key;
    let query = Resource::POD.all().within(&key.namespace).labelled(&workload.selector).cached();
    let mut pods = read_pods(client, &query).await?;
    pods.retain(|pod| pod.belongs_to(key.kind.as_ref(), &key.name) && !pod.has_ended);
    Ok(pods)
}

pub async fn pods_of_hook(client: &Client, hook: &ObjectId) -> Result<Vec<Pod>> {
    let pods = Resource::POD.all().within(&hook.namespace).cached();
    match hook.kind.as_str() {
        "Job" => read_pods(client, &pods.labelled(format!("job-name={}", hook.name))).await,
        "Pod" => read_pods(client, &pods.having(format!("metadata.name={}", hook.name))).await,
        _ => Ok(Vec::new()),
    }
}

/// Whether only events can say what is wrong with a workload that has these pods.
pub fn needs_events(workload: &LiveWorkload, pods: &[Pod]) -> bool {
    let has_silent_pod = pods.iter().any(|pod| pod.fault.as_ref().is_some_and(|fault| !fault.is_definite()));
    let lacks_pods = i64::try_from(pods.len()).is_ok_and(|existing| existing < workload.wanted);
    // A Deployment has a condition that says why its pods are refused.
    has_silent_pod || (lacks_pods && workload.key.kind != WorkloadKind::Deployment)
}

/// The warnings about these objects and their pods. Each object is given as its kind, namespace and name.
pub async fn warnings_about(client: &Client, objects: &BTreeSet<(String, String, String)>) -> Result<Vec<Event>> {
    let namespaces: BTreeSet<&String> = objects.iter().map(|(_, namespace, _)| namespace).collect();
    let queries: Vec<Query> =
        namespaces.into_iter().map(|name| Resource::EVENT.all().within(name).having("type=Warning").cached()).collect();
    let mut warnings = Vec::new();
    for listed in join_all(queries.iter().map(|query| client.list(query))).await {
        warnings.extend(listed?.iter().filter_map(Event::new));
    }
    warnings.retain(|event| objects.iter().any(|(kind, namespace, name)| event.concerns(kind, namespace, name)));
    Ok(warnings)
}

pub async fn events_of(client: &Client, hr: &HelmRelease) -> Result<Vec<Event>> {
    let fields = format!("involvedObject.kind=HelmRelease,involvedObject.name={}", hr.key.name);
    let listed = client.list(&Resource::EVENT.all().within(&hr.key.namespace).having(fields).cached()).await?;
    Ok(listed.iter().filter_map(Event::new).collect())
}
