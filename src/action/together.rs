//! Joins the plans of several releases into one, in which each release succeeds or fails by itself.

use super::builder::PlanBuilder;
use super::warnings::Warning;
use crate::cluster::Error;
use crate::store::{RecordError, ReleaseId, Store};

/// The releases that this one depends on.
fn needs(store: &Store, id: &ReleaseId) -> Vec<String> {
    match id {
        ReleaseId::Managed(key) => store.dependencies_of(key).iter().map(ToString::to_string).collect(),
        ReleaseId::Helm(_) => Vec::new(),
    }
}

/// Puts each release after those that it depends on, as Flux deploys them.
pub fn sort_by_dependencies<T>(store: &Store, releases: &mut [T], id: impl Fn(&T) -> ReleaseId) {
    // A release depends on all that its dependencies do, and on more.
    releases.sort_by_cached_key(|release| needs(store, &id(release)).len());
}

/// A release that is refused is left out, so that it does not keep the others from being helped.
pub fn join(
    store: &Store,
    mut parts: Vec<(ReleaseId, anyhow::Result<PlanBuilder>)>,
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    sort_by_dependencies(store, &mut parts, |(id, _)| id.clone());
    // A plan with nothing else to do must not pass for one that has succeeded.
    let is_any_possible = parts.iter().any(|(_, part)| part.as_ref().is_ok_and(|part| !part.is_empty()));
    for (id, part) in parts {
        match part {
            Ok(part) => {
                plan.append(&id.to_string(), part);
                plan.part(&id).needs = needs(store, &id);
            }
            Err(error) if !is_any_possible || is_passing(&error) => return Err(error.context(id.to_string())),
            Err(error) => {
                plan.warn_first(Warning::about(&id, |it| format!("{it} is left out: {error:#}")));
                let part = plan.part(&id);
                part.is_refused = true;
                part.outline = "left out".into();
            }
        }
    }
    Ok(())
}

/// A failure of the server says nothing of the release.
fn is_passing(error: &anyhow::Error) -> bool {
    let is_of_record = matches!(error.downcast_ref(), Some(RecordError::Unavailable(error)) if !error.is_forbidden());
    is_of_record || error.downcast_ref().is_some_and(Error::is_passing)
}
