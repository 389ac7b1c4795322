//! Whether a release is shown to be left over, and whether what replaces it is serving.

use anyhow::bail;
use jiff::Timestamp;
use serde_json::Value;

use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::request::{Cleanup, Switch};
use crate::flux::{Family, HrKey, Owner};
use crate::helm::{DEFAULT_TIMEOUT, Status, Summary};
use crate::json::Json;
use crate::k8s::{replicas, workload};
use crate::store::{Feed, Origin, Provenance, Reach, Release, ReleaseId, Store};

pub async fn trace_origin(context: &Context, store: &Store, newest: &Summary) -> anyhow::Result<Option<Origin>> {
    let has_legacy = *store.reach(Feed::HelmReleases(Family::Legacy)) != Reach::NotServed;
    match Origin::trace(context.client(), newest, has_legacy).await {
        Err(error) if error.is_forbidden() => Ok(None),
        origin => Ok(origin?),
    }
}

/// Refuses a release that someone may still want, unless the user has said that they know better.
pub async fn check_left_over(
    context: &Context,
    store: &Store,
    release: &Release,
    newest: &Summary,
    origin: Option<&Origin>,
    request: &Cleanup,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let key = &newest.meta.key;
    if newest.status.is_in_flight()
        && newest.deadline(DEFAULT_TIMEOUT).is_some_and(|deadline| deadline > Timestamp::now())
    {
        bail!("{key} is {}, and a Helm operation may still be running", newest.status);
    }
    if key.driver.is_helm2() && !request.records_only {
        let lead = format!(
            "{key} is a Helm 2 release, so hrtop cannot tell which objects belong to it; to delete only its \
             Helm history, use"
        );
        return Err(Switch::RecordsOnly.lifts(lead));
    }
    // After a failed upgrade, what runs is still the revision before it.
    let running = match release.deployed().filter(|deployed| **deployed != newest.meta) {
        Some(deployed) => context.reader.facts(deployed).await.ok(),
        None => None,
    };
    let running = running.as_deref().unwrap_or(newest);
    let doubt = match store.provenance(release, newest, origin) {
        Provenance::Renamed(hr) => return check_successor(context, store, &hr, running, request, plan).await,
        Provenance::Orphaned(hr) => {
            if hr.family == Family::Flux {
                plan.warn(format!(
                    "HelmRelease {hr} is not in this cluster, but a release that Flux deploys from another cluster \
                     would look the same"
                ));
            }
            let workloads = live_workloads(context, running).await?;
            let is_adopted_by = |release: &str| {
                let mut owners = workloads.iter().flatten().filter_map(Owner::of);
                owners.any(|owner| matches!(owner, Owner::Release { name, .. } if name == release && name != key.name))
            };
            let Some(moved) = store.moved_to(newest, &hr, is_adopted_by) else { return Ok(()) };
            return check_successor(context, store, &moved.key, running, request, plan).await;
        }
        Provenance::Migrated(_) | Provenance::Claimed(_) => return Ok(()),
        // The marks that showed it to be left over may have gone with the objects that an earlier run deleted.
        Provenance::Plain if plan.is_shown(context.journal().has_unfinished_cleanup(&newest.meta.uid)) => return Ok(()),
        Provenance::Plain => "is a plain Helm release, and nothing shows that it is left over".to_owned(),
        Provenance::Elsewhere(why) => format!("is probably managed from another cluster: {why}"),
        Provenance::Unknown(why) => format!("may be managed by a HelmRelease that cannot be seen: {why}"),
    };
    accept_doubt(request, format!("{key} {doubt}"), plan)
}

pub fn accept_doubt(request: &Cleanup, doubt: String, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    if !request.unmanaged {
        return Err(Switch::Unmanaged.lifts(format!("{doubt}; if you are sure, use")));
    }
    plan.warn(doubt);
    Ok(())
}

/// The old copy stays while it may be the only one that works.
async fn check_successor(
    context: &Context,
    store: &Store,
    successor: &HrKey,
    old: &Summary,
    request: &Cleanup,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let release = store.release(&ReleaseId::Managed(successor.clone()));
    let newest = release.as_ref().and_then(Release::newest);
    let old_workloads = live_workloads(context, old).await?;
    let why = match newest {
        Some(newest) if newest.status == Status::Deployed => {
            let workloads = live_workloads(context, &*context.reader.facts(newest).await?).await?;
            let Some(why) = why_not_serving(&workloads, &old_workloads) else {
                plan.outlook
                    .push(format!("HelmRelease {successor} keeps running its Helm release {}", newest.key).into());
                return Ok(());
            };
            why
        }
        Some(_) | None => "is not deployed".into(),
    };
    let lead = format!("the release that HelmRelease {successor} now manages {why}");
    let is_down_too = !old_workloads.is_empty() && !has_ready_pods(&old_workloads);
    if is_down_too || request.records_only {
        plan.warn(lead);
        return Ok(());
    }
    accept_doubt(request, format!("{lead}, so {} may be the only copy that works", old.meta.key), plan)
}

/// The workloads that keep pods running. Each is `None` if it is gone.
async fn live_workloads(context: &Context, revision: &Summary) -> anyhow::Result<Vec<Option<Value>>> {
    let listed = revision.objects.iter().filter(|listed| workload::rolls_pods(&listed.id.kind));
    let found = futures::future::try_join_all(listed.map(|listed| context.live_object(&listed.id))).await?;
    Ok(found.into_iter().map(|found| found.map(|found| found.live)).collect())
}

fn has_ready_pods(workloads: &[Option<Value>]) -> bool {
    workloads.iter().flatten().filter_map(replicas).any(|(ready, _)| ready > 0)
}

fn why_not_serving(workloads: &[Option<Value>], old: &[Option<Value>]) -> Option<String> {
    for live in workloads {
        let Some(live) = live else { return Some("lacks one of its workloads".into()) };
        if replicas(live).is_some_and(|(ready, wanted)| ready < wanted) {
            return Some(format!("is not serving ({}/{} has pods that are not ready)", live.kind(), live.name()));
        }
    }
    (has_ready_pods(old) && !has_ready_pods(workloads)).then(|| "runs no pods".into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_successor_serves_if_all_its_pods_are_ready_and_it_has_some_where_the_old_copy_has() {
        let pods = |ready: i32, wanted: i32| {
            Some(json!({"kind": "Deployment", "spec": {"replicas": wanted}, "status": {"readyReplicas": ready}}))
        };
        for (successor, old, is_serving) in [
            (vec![pods(2, 2)], vec![pods(1, 1)], true),
            (vec![pods(2, 2), pods(0, 1)], vec![pods(1, 1)], false),
            (vec![pods(2, 2), None], vec![pods(1, 1)], false),
            (vec![pods(0, 0)], vec![pods(1, 1)], false),
            (vec![pods(0, 0)], vec![pods(0, 0)], true),
            (vec![], vec![pods(1, 1)], false),
            (vec![], vec![], true),
        ] {
            assert_eq!(why_not_serving(&successor, &old).is_none(), is_serving, "{successor:?}, {old:?}");
        }
    }
}
