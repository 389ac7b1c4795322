//! Deletes objects that carry a release's marks although none of its revisions in force lists them.

use std::sync::Arc;

use anyhow::bail;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::gate::Gate;
use crate::action::neighbours::{Neighbours, owners};
use crate::action::op::Op;
use crate::action::plan::Verb;
use crate::action::removal::{Removal, shown_address};
use crate::action::request::Deletion;
use crate::action::rights;
use crate::cluster::Address;
use crate::helm::{Object, Record};

pub async fn plan(context: &Context, request: &Deletion, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let id = &request.release;
    plan.title = format!("Delete the stray objects of {id}");
    plan.name_to_type = Some(id.name().into());
    let (store, release, _) = context.only_release(id, plan).await?;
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
        if let Some(reason) = why_not_stray(&found.address, &records) {
            plan.step(Verb::Keep, &found.address, reason, Op::Nothing);
            kept.push(found.address);
        } else {
            strays.push(Object { id: object_id.clone(), body: found.live });
        }
    }
    let strays: Vec<&Object> = strays.iter().collect();
    let neighbours = Neighbours::including_own(context, &store, summaries, &strays, plan).await?;
    let gate = Gate { kept: &kept, delete_data: request.delete_data, ..Gate::new(context, &store, &neighbours, &ours) };
    Removal::of(&gate, &strays).await?.add_to(plan);
    if request.delete_data {
        plan.warn("data is deleted too, and hrtop's backup does not include the contents of volumes");
    }
    rights::warn_beyond_account(context, &store, &release, plan).await
}

/// Why the revisions in force still want an object. The gate knows only what is live, which a hook's object is not.
fn why_not_stray(address: &Address, in_force: &[Arc<Record>]) -> Option<String> {
    for record in in_force.iter().rev() {
        for object in record.all_manifests().flat_map(|manifest| &manifest.objects) {
            if object.id.is_at(address) {
                return Some(format!("revision {} lists it", record.revision()));
            }
            if object.uses(address) {
                return Some(format!("{} of revision {} uses it", object.id, record.revision()));
            }
        }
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
    fn an_object_that_a_revision_in_force_lists_or_uses_is_no_stray() {
        let old_ingress = json!({"apiVersion": "extensions/v1beta1", "kind": "Ingress", "metadata": {"name": "web"}});
        let hook = json!([{"manifest": "apiVersion: batch/v1\nkind: Job\nmetadata: {name: chore}\n"}]);
        let record = RecordBuilder::new(2).objects(vec![deployment("app:1"), old_ingress]).with("hooks", hook);
        let in_force = [Arc::new(record.record())];
        let ingress = Resource { api_version: "networking.k8s.io/v1".into(), kind: "Ingress".into(), ..Resource::POD };
        for (address, is_stray) in [
            (Resource::DEPLOYMENT.at("shop", "web"), false),
            (Resource::DEPLOYMENT.at("default", "web"), true),
            (ingress.at("shop", "web"), false),
            (Resource::JOB.at("shop", "chore"), false),
            (Resource::CONFIG_MAP.at("shop", "web"), false),
            (Resource::CONFIG_MAP.at("default", "web"), true),
            (Resource::SECRET.at("shop", "old"), true),
        ] {
            assert_eq!(why_not_stray(&address, &in_force).is_none(), is_stray, "{address} in {}", address.namespace);
        }
    }
}
