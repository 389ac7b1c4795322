//! Deletes objects that carry a release's marks although none of its revisions in force lists them.

use std::sync::Arc;

use anyhow::bail;

use crate::action::cascade::DeletionScope;
use crate::action::cluster_object::ClusterObject;
use crate::action::context::Context;
use crate::action::neighbours::{Neighbours, is_at, owners};
use crate::action::op::Op;
use crate::action::plan::{Plan, Verb};
use crate::action::removal::{Removal, shown_address};
use crate::action::request::Deletion;
use crate::action::rights;
use crate::flux::{ApplierKey, ApplierKind};
use crate::helm::{Object, Record};
use crate::json::Json;
use crate::k8s::workload;

const ARGO_TRACKING: &str = "argocd.argoproj.io/tracking-id";

pub async fn plan(context: &Context, request: &Deletion, plan: &mut Plan) -> anyhow::Result<()> {
    let id = &request.release;
    plan.title = format!("Delete the stray objects of {id}");
    plan.name_to_type = Some(id.name().into());
    let fleet = context.fleet(plan).await?;
    let (release, _) = context.stored_release(&fleet, id, plan).await?;
    let (records, summaries): (Vec<_>, Vec<_>) = context.settled_revisions(&release, plan).await?.into_iter().unzip();
    let Some(current) = summaries.last() else { bail!("no revision of {id} can be read") };
    let ours = owners(&release, current);

    let mut strays = Vec::new();
    let mut kept = Vec::new();
    for object_id in &request.objects {
        let Some(found) = context.live_object(object_id).await? else {
            plan.step(Verb::Gone, &shown_address(object_id), "already gone", Op::Nothing);
            continue;
        };
        if let Some(reason) = why_not_stray(&found, &records) {
            plan.step(Verb::Keep, &found.address, reason, Op::Nothing);
            kept.push(found.address);
        } else {
            strays.push(Object { id: object_id.clone(), body: found.live });
        }
    }
    let strays: Vec<&Object> = strays.iter().collect();
    let neighbours = Neighbours::including_own(context, &fleet, summaries, &strays, plan).await?;
    let scope = DeletionScope {
        context,
        fleet: &fleet,
        census: &Default::default(),
        neighbours: &neighbours,
        ours: &ours,
        forgotten: &[],
        kept: &kept,
        delete_data: request.delete_data,
    };
    // This keeps an object that is unmarked, another release's or protected, and one that holds data.
    let removal = Removal::of(&scope, &strays).await?;
    removal.add_to(plan);
    if request.delete_data {
        plan.warn("data is deleted too, and hrtop's backup does not include the contents of volumes");
    }
    rights::warn_beyond_account(context, &release, plan).await
}

/// Why an object is still wanted, whatever its annotations say.
fn why_not_stray(found: &ClusterObject, in_force: &[Arc<Record>]) -> Option<String> {
    let ClusterObject { address, live } = found;
    for record in in_force.iter().rev() {
        for object in record.all_manifests().flat_map(|manifest| &manifest.objects) {
            if is_at(&object.id, address) {
                return Some(format!("revision {} lists it", record.revision()));
            }
            if object.id.namespace == address.namespace
                && workload::configs(&object.body).contains(&(live.kind(), live.name()))
            {
                return Some(format!("{} of revision {} reads it", object.id, record.revision()));
            }
        }
    }
    // A controller can copy Helm's annotations to what it makes, as a Deployment does to its ReplicaSets.
    if let Some(owner) = live.items("metadata.ownerReferences").iter().find(|owner| owner.flag("controller")) {
        return Some(format!("{}/{} controls it", owner.kind(), owner.text("name")));
    }
    // An object that was moved from the chart into Git keeps Helm's annotations.
    if let Some(parent) = ApplierKey::of(live)
        && parent.kind != ApplierKind::HelmRelease
    {
        return Some(format!("{parent} applies it"));
    }
    if live.annotation(ARGO_TRACKING).is_some() {
        return Some("Argo CD applies it".into());
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::Resource;
    use crate::helm::testing::{RecordBuilder, deployment};

    #[test]
    fn an_object_that_anything_still_wants_is_no_stray() {
        let old_ingress = json!({"apiVersion": "extensions/v1beta1", "kind": "Ingress", "metadata": {"name": "web"}});
        let hook = json!([{"manifest": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: chore}\n"}]);
        let record = RecordBuilder::new(2).objects(vec![deployment("app:1"), old_ingress]).with("hooks", hook);
        let in_force = [Arc::new(record.record())];
        let ingress = Resource { api_version: "networking.k8s.io/v1".into(), kind: "Ingress".into(), ..Resource::POD };
        let from_git = json!({"kustomize.toolkit.fluxcd.io/name": "a", "kustomize.toolkit.fluxcd.io/namespace": "b"});
        let from_chart = json!({"helm.toolkit.fluxcd.io/name": "web", "helm.toolkit.fluxcd.io/namespace": "shop"});
        for (address, mut metadata, is_stray) in [
            (Resource::DEPLOYMENT.at("shop", "web"), json!({}), false),
            (Resource::DEPLOYMENT.at("default", "web"), json!({}), true),
            (ingress.at("shop", "web"), json!({}), false),
            (Resource::JOB.at("shop", "chore"), json!({}), false),
            (Resource::CONFIG_MAP.at("shop", "web"), json!({}), false),
            (Resource::CONFIG_MAP.at("default", "web"), json!({}), true),
            (Resource::SECRET.at("shop", "old"), json!({"labels": from_chart}), true),
            (Resource::SECRET.at("shop", "old"), json!({"labels": from_git}), false),
            (Resource::SECRET.at("shop", "old"), json!({"annotations": {ARGO_TRACKING: "a"}}), false),
            (Resource::SECRET.at("shop", "old"), json!({"ownerReferences": [{"controller": true}]}), false),
        ] {
            metadata.put(&["name"], address.name.as_str());
            let found = ClusterObject { live: json!({"kind": address.resource.kind, "metadata": metadata}), address };
            assert_eq!(
                why_not_stray(&found, &in_force).is_none(),
                is_stray,
                "{} in {}",
                found.live,
                found.address.namespace
            );
        }
    }
}
