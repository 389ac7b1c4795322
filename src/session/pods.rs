//! Lists the pods of a workload or a hook.

use serde_json::Value;

use crate::cluster::{Client, Query, Resource, Result};
use crate::json::Json;
use crate::k8s::{LiveWorkload, ObjectId, Pod};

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
