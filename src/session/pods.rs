//! Lists the pods of a workload or a hook.

use crate::cluster::{Resource, Result};
use crate::k8s::{LiveWorkload, ObjectId, Pod};
use crate::store::ReleaseReader;

/// The pods that the workload made and that still count for it.
pub async fn pods_of_workload(reader: &ReleaseReader, workload: &LiveWorkload) -> Result<Vec<Pod>> {
    let key = &workload.key;
    let query = Resource::POD.all().within(&key.namespace).labelled(&workload.selector).cached();
    let mut pods = reader.pods(&query).await?;
    pods.retain(|pod| pod.belongs_to(key.kind.as_ref(), &key.name) && !pod.has_ended);
    Ok(pods)
}

pub async fn pods_of_hook(reader: &ReleaseReader, hook: &ObjectId) -> Result<Vec<Pod>> {
    let pods = Resource::POD.all().within(&hook.namespace).cached();
    match hook.kind.as_str() {
        "Job" => reader.pods(&pods.labelled(format!("job-name={}", hook.name))).await,
        "Pod" => reader.pods(&pods.having(format!("metadata.name={}", hook.name))).await,
        _ => Ok(Vec::new()),
    }
}
