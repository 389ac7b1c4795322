//! One live object of a release.

use anyhow::{Context as _, bail};
use serde_json::{Value, json};

use super::documents::{Document, readable};
use super::target::Target;
use crate::helm::Object;
use crate::k8s::ObjectId;
use crate::secrets::Loaded;
use crate::session::ReleaseRef;
use crate::store::Freshness;
use crate::workspace::Workspace;

/// Reads an object of the newest manifest, or one of the release's pods, as it is in the cluster now.
pub async fn live_object(
    workspace: &Workspace,
    id: &ReleaseRef,
    object: &ObjectId,
) -> anyhow::Result<Loaded<Document>> {
    let target = Target::of(workspace, id)?;
    let record = target.reader.record(&target.record(None)?).await?;
    let wanted = match record.manifest().find(object) {
        Some(listed) => listed.clone(),
        None if object.is_pod() => pod_named(object),
        None => bail!("{object} is no longer in the manifest of {id}"),
    };
    let mut answers = target.reader.live(&[wanted], Freshness::Fresh, id).await;
    let answer = answers.pop().transpose().with_context(|| format!("cannot read {object}"))?;
    let live = answer.flatten().with_context(|| format!("{object} is gone"))?;
    Ok(target.reader.finish(Document::Yaml(readable(Value::clone(&live)))).await)
}

fn pod_named(id: &ObjectId) -> Object {
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    Object { id: id.clone(), body: json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}) }
}
