//! Reads how far a Kustomization has come with a commit.

use anyhow::bail;
use futures::future::OptionFuture;

use super::state::{Progress, Run};
use super::wait::UNANSWERED;
use crate::action::git::PROBE;
use crate::action::git_chain::source_of;
use crate::action::op::{Asked, SyncGoal};
use crate::cluster::Lookup;
use crate::flux::{Condition, Kustomization, short_revision};
use crate::json::Json;

const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";
const HEALTH_CHECK_CANCELED: &str = "HealthCheckCanceled";
const HEALTH_CHECK_FAILED: &str = "HealthCheckFailed";

#[derive(Debug, PartialEq, Eq)]
enum SyncState<'a> {
    Applied,
    /// The objects are in the cluster, and their health checks are running or have failed.
    AppliedButUnhealthy,
    Suspended,
    WaitingForDependency(&'a Condition),
    Failed(&'a Condition),
    NotYet,
}

impl<'a> SyncState<'a> {
    fn of(kustomization: &'a Kustomization, fetched: &str, is_answered: bool) -> Self {
        if kustomization.is_suspended {
            return Self::Suspended;
        }
        let has_applied = kustomization.has_applied(fetched);
        // A request is answered only after the health checks, which may be waiting for this very HelmRelease.
        if has_applied && kustomization.is_checking_health {
            return Self::AppliedButUnhealthy;
        }
        let Some(ready) = &kustomization.ready else { return Self::NotYet };
        if !is_answered || ready.is_unknown() {
            return Self::NotYet;
        }
        if ready.is_true() {
            return if has_applied { Self::Applied } else { Self::NotYet };
        }
        match ready.reason.as_str() {
            HEALTH_CHECK_FAILED if has_applied => Self::AppliedButUnhealthy,
            HEALTH_CHECK_FAILED | HEALTH_CHECK_CANCELED => Self::NotYet,
            DEPENDENCY_NOT_READY => Self::WaitingForDependency(ready),
            _ => Self::Failed(ready),
        }
    }
}

impl Run<'_> {
    /// The source is looked up each time, because an earlier step may have pointed the Kustomization at another.
    pub async fn sync_progress(&self, asked: Option<&Asked>, goal: &SyncGoal) -> anyhow::Result<Progress<String>> {
        // The Kustomization is read first, so that a pass which has ended has had its effect on the HelmRelease.
        let object = OptionFuture::from(asked.map(|asked| self.existing(&asked.address))).await.transpose()?;
        if let SyncGoal::HelmRelease { address, has_probe: true } = goal
            && self.existing(address).await?.annotation(PROBE).is_none()
        {
            return Ok(Progress::Done("Git has been applied".into()));
        }
        let Some((asked, object)) = asked.zip(object) else { return Ok(Progress::Waiting(UNANSWERED.into())) };
        let is_answered = asked.is_answered(&object);
        // The health checks that are running may be those of a pass which left the HelmRelease alone.
        if matches!(goal, SyncGoal::HelmRelease { .. }) && !is_answered {
            return Ok(Progress::Waiting(UNANSWERED.into()));
        }
        let kustomization = Kustomization::new(&object);
        // A new spec may mend a failure that is still reported.
        let reported_for = object.condition("Ready").int("observedGeneration");
        if !kustomization.is_suspended && reported_for.is_some() && reported_for < object.int("metadata.generation") {
            return Ok(Progress::Waiting("it has not run with its newest spec yet".into()));
        }
        let fetched = self.fetched_revision(&kustomization).await?;
        let commit = short_revision(&fetched);
        match (SyncState::of(&kustomization, &fetched, is_answered), goal) {
            (_, SyncGoal::Commit) if kustomization.has_applied(&fetched) => {
                Ok(Progress::Done(format!("applied {commit}")))
            }
            (SyncState::Applied | SyncState::AppliedButUnhealthy, SyncGoal::HelmRelease { has_probe: true, .. }) => {
                bail!("the Kustomization ran but did not apply this HelmRelease, which may have been removed from Git")
            }
            (SyncState::Applied, _) => Ok(Progress::Done(format!("applied {commit}"))),
            (SyncState::AppliedButUnhealthy, _) => {
                Ok(Progress::Done(format!("applied {commit}; its health checks have not passed")))
            }
            (SyncState::Suspended, _) => bail!("it has been suspended since the plan was made"),
            (SyncState::WaitingForDependency(ready), _) => {
                self.check_dependencies(&kustomization).await?;
                Ok(Progress::Waiting(ready.message.clone()))
            }
            (SyncState::Failed(ready), _) => bail!("{}: {}", ready.reason, ready.message),
            (SyncState::NotYet, _) => Ok(Progress::Waiting(format!("it has not applied {commit} yet"))),
        }
    }

    /// Where its source cannot be read, the revision that it last tried is the newest that is known.
    async fn fetched_revision(&self, kustomization: &Kustomization) -> anyhow::Result<String> {
        let source = source_of(self.context, kustomization).await?;
        Ok(source.map_or_else(|| kustomization.attempted_revision.clone(), |source| source.revision))
    }

    /// A dependency needs a moment to apply a new commit too. This fails only for one that has tried and failed.
    async fn check_dependencies(&self, kustomization: &Kustomization) -> anyhow::Result<()> {
        for key in &kustomization.depends_on {
            let Lookup::Found(found) = self.context.reader.applier(key).await? else { continue };
            let dependency = Kustomization::new(&found.live);
            let fetched = self.fetched_revision(&dependency).await?;
            if let Some(ready) = dependency.failure()
                && !dependency.is_waiting_for_dependency()
                && dependency.attempted_revision == fetched
            {
                bail!("it depends on {key}: {}: {}", ready.reason, ready.message);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn kustomization(applied: &str, attempted: &str, ready: &str, reason: &str, healthy: &str) -> Kustomization {
        let conditions =
            json!([{"type": "Ready", "status": ready, "reason": reason}, {"type": "Healthy", "status": healthy}]);
        let status =
            json!({"lastAppliedRevision": applied, "lastAttemptedRevision": attempted, "conditions": conditions});
        Kustomization::new(&json!({"status": status}))
    }

    #[test]
    fn a_commit_is_not_applied_until_it_has_been_with_the_newest_spec() {
        let status = json!({"lastAppliedRevision": "new", "lastAttemptedRevision": "new", "observedGeneration": 1});
        for (generation, expected) in [(1, true), (2, false)] {
            let object = json!({"metadata": {"generation": generation}, "status": status});
            assert_eq!(Kustomization::new(&object).has_applied("new"), expected);
        }
    }

    #[test]
    fn a_sync_is_done_once_the_fetched_commit_is_in_the_cluster() {
        for (kustomization, is_answered, expected) in [
            (kustomization("new", "new", "True", "", "True"), true, "Applied"),
            (kustomization("new", "new", "True", "", "True"), false, "NotYet"),
            (kustomization("old", "old", "True", "", "True"), true, "NotYet"),
            (kustomization("old", "new", "Unknown", "", "True"), true, "NotYet"),
            (kustomization("old", "new", "Unknown", "", "Unknown"), false, "AppliedButUnhealthy"),
            (kustomization("old", "old", "Unknown", "", "Unknown"), true, "NotYet"),
            (kustomization("old", "new", "False", HEALTH_CHECK_FAILED, "False"), true, "AppliedButUnhealthy"),
            (kustomization("old", "old", "False", HEALTH_CHECK_FAILED, "False"), true, "NotYet"),
            (kustomization("old", "old", "False", HEALTH_CHECK_CANCELED, "False"), true, "NotYet"),
            (kustomization("old", "new", "False", "BuildFailed", "True"), false, "NotYet"),
            (kustomization("old", "new", "False", "BuildFailed", "True"), true, "Failed"),
            (kustomization("new", "new", "False", "BuildFailed", "True"), true, "Failed"),
            (kustomization("old", "new", "False", "BuildFailed", "Unknown"), true, "Failed"),
            (kustomization("old", "old", "False", DEPENDENCY_NOT_READY, "True"), true, "WaitingForDependency"),
            (Kustomization::new(&json!({"spec": {"suspend": true}})), false, "Suspended"),
        ] {
            let state = format!("{:?}", SyncState::of(&kustomization, "new", is_answered));
            assert_eq!(state.split('(').next(), Some(expected), "{:?}, {is_answered}", kustomization.ready);
        }
    }
}
