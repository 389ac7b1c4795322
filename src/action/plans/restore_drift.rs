//! Puts back the fields and objects of the deployed manifest, without a new revision.

use anyhow::{Context as _, bail};
use serde_json::Value;

use crate::action::aftermath::Aftermath;
use crate::action::apply::{Apply, Method, sendable};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::drift::{DriftedObject, read_drift};
use crate::action::gate::Overwrite;
use crate::action::neighbours::owners;
use crate::action::plan::Verb;
use crate::action::request::Repair;
use crate::action::rights;
use crate::helm::{Record, Status, merge};
use crate::json::{FieldPath, Json, remove_pointer};
use crate::k8s::managed_fields;

/// Unlike a Helm 3 upgrade, this restores custom resources too.
pub async fn plan(context: &Context, request: &Repair, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    let Repair { release: id, delete_data } = request;
    plan.title = format!("Restore what Helm deployed for {id}");
    let (store, release, newest) = context.only_release(id, plan).await?;
    let (record, summary) = context.body(&newest, plan).await?;
    if record.status() != Status::Deployed {
        bail!(
            "revision {} is {}, not deployed, so it is not clear which manifest to restore",
            newest.revision,
            record.status()
        );
    }
    // The steps say all that matters, and a release that loops over its drift adds revisions all the time.
    plan.part(&release.id).newest = None;
    let ours = owners(&release, &summary);
    let mut dry_runs = Vec::new();
    for (object, drifted) in read_drift(context, &release, &record).await {
        let Some(drifted) = drifted.with_context(|| format!("cannot read {}", object.id))? else { continue };
        let apply = apply_of_manifest(&drifted, &record);
        let deployed = &[sendable(object, &drifted.address)];
        let overwrite =
            Overwrite { context, ours: &ours, deployed, delete_data: *delete_data, replaces_entries: *delete_data };
        let dry_run = overwrite.try_out(apply, drifted.live, |_| false).await;
        dry_runs.push(dry_run.with_context(|| format!("the server would reject {}", drifted.address))?);
    }
    Aftermath::new(context, &store, *delete_data)
        .of_overwrites(&release, dry_runs.iter_mut().collect())
        .await?
        .add_to(plan)?
        .warn_that_they_stay(plan);
    for dry_run in dry_runs {
        if dry_run.retains_entry() {
            let address = &dry_run.apply.address;
            plan.warn(format!(
                "{address} keeps what somebody else wrote into it; to replace that too, use the delete-data option"
            ));
        }
        dry_run.add_to(plan);
    }
    plan.steps.retain(|step| step.verb != Verb::Unchanged);
    plan.warn("whoever made the change may make it again; if it was intended, make it in Git instead");
    rights::warn_beyond_account(context, &store, &release, plan).await
}

fn apply_of_manifest(drifted: &DriftedObject, record: &Record) -> Apply {
    let mut target = merge::prepared(&drifted.object.body);
    target.put(&["apiVersion"], &*drifted.address.resource.api_version);
    if !record.meta.key.driver.is_helm2() {
        merge::stamp(&mut target, &record.meta.key.name, record.namespace());
    }
    if let Some(live) = &drifted.live {
        leave_ignored(&mut target, live, &drifted.compared.ignored);
    }
    let method = if record.is_server_side() { Method::ServerSide } else { Method::Direct };
    let manager = if record.is_by_flux() { "helm-controller" } else { "helm" };
    let mut apply = Apply::new(drifted.address.clone(), drifted.live.as_ref(), target, method, manager);
    // A key that was added to an atomic map is in no manifest, and would otherwise stay.
    apply.originals.extend(drifted.compared.live.clone());
    if let Some(live) = &drifted.live
        && let Some(owner) = managed_fields::owner_of(live, &FieldPath::of_keys(["spec", "replicas"]))
        && owner.is_autoscaler()
        && apply.target.int("spec.replicas").is_some()
    {
        apply.leave_replicas(live);
    }
    apply
}

/// Gives the ignored fields of `target` their live values. The pointers count list items as the manifest has them.
fn leave_ignored(target: &mut Value, live: &Value, ignored: &[String]) {
    // Last first, so that removing one list item does not shift the next.
    for pointer in ignored.iter().rev() {
        let Some(path) = FieldPath::of_pointer(target, pointer) else { continue };
        match (path.find(live), target.pointer_mut(pointer)) {
            (Some(actual), Some(wanted)) => *wanted = actual.clone(),
            _ => remove_pointer(target, pointer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ignored_field_comes_from_the_container_of_the_same_name() {
        let mut target = json!({"containers": [{"name": "app", "image": "app:1", "tty": true}]});
        let live = json!({"containers": [{"name": "proxy", "image": "proxy:9"}, {"name": "app", "image": "app:2"}]});
        leave_ignored(&mut target, &live, &["/containers/0/image".into(), "/containers/0/tty".into()]);
        assert_eq!(target, json!({"containers": [{"name": "app", "image": "app:2"}]}));
    }
}
