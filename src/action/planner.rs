//! From a request to its plan.

use anyhow::bail;
use jiff::Timestamp;

use super::builder::PlanBuilder;
use super::context::Context;
use super::plan::Plan;
use super::request::Request;
use super::{plans, rights};
use crate::cluster::{Error, Question};
use crate::secrets::Loaded;
use crate::store::RecordError;

const TRIES: usize = 3;

/// Reads the cluster afresh and works out what the request would do. An error is a refusal: nothing was written.
/// A refusal has secrets too, because the server's errors quote the values that it rejects.
pub async fn plan(context: &Context, request: &Request) -> Loaded<anyhow::Result<Plan>> {
    plan_as_of(context, request, Timestamp::now(), &[]).await
}

/// The questions in `expected` are all asked at the start, and not one after another.
pub async fn plan_as_of(
    context: &Context,
    request: &Request,
    made_at: Timestamp,
    expected: &[Question],
) -> Loaded<anyhow::Result<Plan>> {
    // The steps look kinds up too, and must not go by less than the plan knew.
    context.client().forget_discovery().await;
    let mut tries = 1;
    loop {
        let mut plan = PlanBuilder::new(request.clone(), made_at);
        let (context, read_ahead) = context.for_plan(expected);
        let outcome = fill(&context, request, &mut plan).await;
        if outcome.as_ref().is_err_and(is_pruned) && tries < TRIES {
            tries += 1;
            continue;
        }
        let read = context.reader.finish(()).await;
        let secrets = read.secrets().clone();
        return read.map_unredacted(|()| outcome.map(|()| plan.finish(secrets, read_ahead.needed())));
    }
}

/// A release that loops can prune a record between our listing and our reading it.
fn is_pruned(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(RecordError::Unavailable(error)) if error.is_not_found())
}

async fn fill(context: &Context, request: &Request, plan: &mut PlanBuilder) -> anyhow::Result<()> {
    if context.client().is_readonly() {
        bail!(Error::ReadOnly);
    }
    plans::add_steps(context, request, plan).await?;
    rights::check_own(context, plan).await
}
