//! Asks the server who may make a plan's writes.

use anyhow::bail;
use futures::TryStreamExt;

use super::builder::PlanBuilder;
use super::context::Context;
use super::op::Right;
use crate::cluster::{self, limits};
use crate::flux::Component;
use crate::store::{Release, Store};
use crate::text::some_of;

/// A missing right should stop an action before its first write, not halfway through.
pub async fn check_own(context: &Context, plan: &PlanBuilder) -> anyhow::Result<()> {
    let needed = plan.steps.iter().flat_map(|step| step.op.rights()).collect();
    let missing = missing(context, None, needed).await?;
    if !missing.is_empty() {
        bail!("you are not allowed to {}", some_of(missing, 4));
    }
    Ok(())
}

/// hrtop writes with the user's rights, which may go beyond what Flux is allowed to do for a tenant.
pub async fn warn_beyond_account(
    context: &Context,
    store: &Store,
    release: &Release,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    for hr in &release.claimants {
        let controllers = store.controllers_of(Component::Helm, &hr.key.namespace, &hr.labels);
        let default = controllers.iter().find_map(|controller| controller.default_service_account.as_ref());
        let Some(name) = hr.service_account.as_ref().or(default) else { continue };
        let account = format!("service account {}/{name}", hr.key.namespace);
        let needed = plan.steps.iter().flat_map(|step| step.op.object_writes()).collect();
        match missing(context, Some((&hr.key.namespace, name)), needed).await {
            Ok(missing) if missing.is_empty() => {}
            Ok(missing) => plan.warn(format!(
                "Flux deploys this release as {account}, which may not {}; this plan does it with your rights",
                some_of(missing, 4)
            )),
            Err(error) if error.is_forbidden() => plan.warn(format!(
                "Flux deploys this release as {account}; you lack the permission to check whether that account \
                 could make these changes"
            )),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// `account` is a namespace and a name. Without one, the question is about the user.
async fn missing(
    context: &Context,
    account: Option<(&str, &str)>,
    mut needed: Vec<Right>,
) -> cluster::Result<Vec<String>> {
    needed.sort();
    needed.dedup();
    let questions = needed.iter().map(|right| is_allowed(context, account, right));
    let answers: Vec<bool> = limits::BATCH.stream(questions).try_collect().await?;
    let mut missing = Vec::new();
    for (Right { verb, address }, is_allowed) in needed.iter().zip(answers) {
        if !is_allowed {
            let place = if address.namespace.is_empty() { String::new() } else { format!(" in {}", address.namespace) };
            missing.push(format!("{} {address}{place}", verb.as_ref()));
        }
    }
    Ok(missing)
}

async fn is_allowed(context: &Context, account: Option<(&str, &str)>, right: &Right) -> cluster::Result<bool> {
    let verb = right.verb.as_ref();
    match account {
        Some((namespace, name)) => context.client().may_account(namespace, name, verb, &right.address).await,
        None => context.client().may(verb, &right.address).await,
    }
}
