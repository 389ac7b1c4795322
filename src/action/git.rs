//! What Git will do to a HelmRelease: whether it is being applied, holding it out, and having it applied now.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::builder::PlanBuilder;
use super::context::Context;
use super::git_chain::{plan_catch_up, plan_catch_up_above, plan_sync, source_of};
use super::op::{Asked, GuardedPatch, Op, SyncGoal, Wait};
use super::plan::Verb;
use super::request::{HoldChoice, Switch};
use super::trigger::ask;
use super::warnings::Warning;
use crate::cluster::Address;
use crate::flux::{
    ApplierKind, Attribution, GIT_HOLD, GitHold, HelmRelease, KUSTOMIZE_RECONCILE, Kustomization, OptOut, Source,
};
use crate::json::Json;
use crate::render::{GitMatch, GitQuestion};
use crate::store::{ClusterObject, Release, Store};
use crate::text::stamp;

/// kustomize-controller applies an object only if something differs, and removes whatever kubectl has written.
/// So an annotation under a kubectl name makes it apply, and its disappearance proves that it has.
pub const PROBE: &str = "hrtop.dev/awaiting-git";
const PROBE_MANAGER: &str = "kubectl-hrtop";

/// The way from Git to one HelmRelease.
pub struct Git<'a> {
    hr: &'a HelmRelease,
    /// `None` if the labels name none, or it cannot be found or read. It may then be in another cluster.
    parent: Option<(Kustomization, ClusterObject)>,
}

/// What the next sync does to a suspend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threat {
    None,
    /// A suspend takes the field from the applier, and so hides whether Git sets it.
    Possible,
    Certain,
}

impl<'a> Git<'a> {
    pub async fn of(context: &Context, hr: &'a HelmRelease) -> anyhow::Result<Self> {
        let Some(key) = hr.applier.kustomization() else { return Ok(Self { hr, parent: None }) };
        let found = context.reader.applier(key).await?;
        let parent = found.found().map(|found| (Kustomization::new(&found.live), found.clone()));
        Ok(Self { hr, parent })
    }

    /// Why nothing in Git reaches the HelmRelease now.
    pub fn why_not_applying(&self) -> Option<String> {
        match self.hr.applier.opt_out {
            Some(opt_out) => Some(format!("{} is marked {}", self.hr.key, opt_out.mark())),
            None => self.why_stopped(),
        }
    }

    /// The same, leaving aside a hold of ours.
    fn why_stopped(&self) -> Option<String> {
        if let Some(opt_out) = self.hr.applier.opt_out {
            let is_our_hold = opt_out == OptOut::ReconcileDisabled && self.hr.notes.git_hold.is_some();
            if !is_our_hold {
                return Some(format!("{} is marked {}", self.hr.key, opt_out.mark()));
            }
        }
        if self.parent.as_ref().is_some_and(|(parent, _)| parent.is_suspended) {
            return Some(format!("{} is suspended", self.hr.applier.name()));
        }
        None
    }

    /// Whether the next sync sets this field to what Git says. `pointer` is a JSON Pointer.
    pub fn enforces(&self, pointer: &str) -> bool {
        self.why_not_applying().is_none() && !self.ignores(pointer)
    }

    fn ignores(&self, pointer: &str) -> bool {
        self.parent.as_ref().is_some_and(|(parent, _)| parent.ignores(self.hr.object(), pointer))
    }

    /// A Kustomization that is suspended counts too, because it will be resumed.
    pub fn threat_to_suspend(&self) -> Threat {
        let applier = &self.hr.applier;
        if applier.opt_out.is_some() || self.ignores("/spec/suspend") {
            return Threat::None;
        }
        let is_by_kubectl = self.hr.notes.suspension.as_ref().is_some_and(|suspend| suspend.by.starts_with("kubectl"));
        // Flux Operator takes over kubectl's fields, as kustomize-controller does.
        let is_in_resource_set = applier.key.as_ref().is_some_and(|key| key.kind == ApplierKind::ResourceSet);
        match applier.declared_suspend {
            Some(true) => Threat::None,
            Some(false) => Threat::Certain,
            None if is_by_kubectl && (applier.reverts_kubectl || is_in_resource_set) => Threat::Certain,
            None if self.hr.is_suspended() && applier.key.is_some() => Threat::Possible,
            None => Threat::None,
        }
    }

    /// Whether a hold is wanted, can be made, and is not there already.
    pub fn will_hold(&self, hold_choice: HoldChoice, is_needed: bool) -> bool {
        let is_wanted = match hold_choice {
            HoldChoice::Never => false,
            HoldChoice::IfNeeded => is_needed,
            HoldChoice::Always => true,
        };
        is_wanted && self.hr.applier.kustomization().is_some() && self.hr.applier.opt_out.is_none()
    }

    pub fn warn_if_unable_to_hold(&self, hold_choice: HoldChoice, plan: &mut PlanBuilder) {
        if hold_choice == HoldChoice::Always && self.hr.applier.kustomization().is_none() {
            plan.warn(format!("no Kustomization applies {}, so hrtop cannot add a hold", self.hr.key));
        }
    }

    /// Adds the step that makes a hold.
    pub async fn plan_hold(&self, context: &Context, reason: &str, protects_suspend: bool, plan: &mut PlanBuilder) {
        let commit = self.parent.as_ref().map(|(parent, _)| parent.applied_revision.clone());
        let hold = GitHold {
            attribution: Attribution {
                by: context.user().await.into(),
                reason: reason.into(),
                since: plan.noted_time(),
            },
            protects_suspend,
            commit: commit.unwrap_or_default(),
        };
        add_hold(&self.hr.address, &self.hr.uid, &self.hr.applier.name(), &hold, plan);
    }

    /// Whether Git reaches the HelmRelease once a hold of ours has gone.
    pub fn is_running(&self) -> bool {
        self.why_stopped().is_none()
    }

    /// `why` says what keeps Git from being applied.
    pub fn deploys_without_git(&self, why: &str) -> Warning {
        Warning::about(&self.hr.key, |it| {
            format!("{why}, so Flux deploys the spec that {it} has in the cluster, whatever Git says now")
        })
    }

    /// Whether what the Kustomization would apply can be worked out here.
    pub async fn can_be_built(&self, context: &Context) -> bool {
        let Some((_, parent)) = &self.parent else { return false };
        context.for_render().build(&parent.live).await.is_ok()
    }

    /// Whether we can make the Kustomization run now.
    pub async fn can_sync(&self, context: &Context) -> anyhow::Result<bool> {
        let Some((_, parent)) = &self.parent else { return Ok(false) };
        if self.why_stopped().is_some() {
            return Ok(false);
        }
        Ok(context.client().may("patch", &parent.address).await?)
    }

    /// The Kustomization, if it can be asked to run now. It refuses if there is no way to have Git applied.
    async fn parent_to_ask(&self, context: &Context, plan: &mut PlanBuilder) -> anyhow::Result<Option<&ClusterObject>> {
        let HelmRelease { key, applier, .. } = self.hr;
        if let Some(why) = self.why_stopped() {
            let lead = format!("Git cannot be applied to {key} first, because {why}; to go on without that, use");
            return Err(Switch::SkipGit.lifts(lead));
        }
        if self.can_sync(context).await? {
            return Ok(self.parent.as_ref().map(|(_, found)| found));
        }
        let name = applier.name();
        if !applier.reverts_kubectl {
            let lead = format!(
                "hrtop cannot make {name} apply Git now; to continue with the spec that {key} has in the cluster, use"
            );
            return Err(Switch::SkipGit.lifts(lead));
        }
        plan.warn(format!("hrtop cannot ask {name} to sync, so this waits for its next scheduled sync"));
        Ok(None)
    }

    /// Adds the steps that have Git applied to HelmReleases. Each comes with the annotations to remove on the way.
    /// `plan_newest_commit` comes first, so that the Kustomization can no longer apply an older commit.
    pub async fn plan_hand_backs(
        context: &Context,
        all: &[(Self, Vec<&str>)],
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<()> {
        let mut parents = Vec::new();
        for (git, lifted) in all {
            parents.push(git.parent_to_ask(context, plan).await?);
            git.plan_lifting(lifted, plan);
        }
        // One pass of a Kustomization serves all its releases.
        let mut asked: HashMap<&Address, Asked> = HashMap::new();
        for parent in parents.iter().flatten() {
            asked.entry(&parent.address).or_insert_with(|| ask(&parent.address, &parent.live, "apply it now", plan));
        }
        for ((Self { hr, .. }, _), parent) in all.iter().zip(parents) {
            let goal = SyncGoal::HelmRelease { address: hr.address.clone(), has_probe: hr.applier.reverts_kubectl };
            let wait = Wait::Synced(parent.and_then(|parent| asked.get(&parent.address).cloned()), goal);
            plan.step(Verb::Wait, &hr.address, "until Git has been applied, then plan again", Op::Wait(wait));
        }
        Ok(())
    }

    fn plan_lifting(&self, lifted: &[&str], plan: &mut PlanBuilder) {
        let hr = self.hr;
        let has_probe = hr.applier.reverts_kubectl;
        let mut annotations: Value = lifted.iter().map(|key| (*key, Value::Null)).collect();
        // A run that stops after the hand-back must leave a sign that Git has yet to be applied.
        if has_probe || (!lifted.is_empty() && hr.is_suspended()) {
            annotations.put(&[PROBE], stamp(plan.made_at));
        }
        if has_probe || !lifted.is_empty() {
            let patch = GuardedPatch::merge(&hr.address, &hr.uid, json!({"metadata": {"annotations": annotations}}));
            let detail = format!("let {} apply it from Git again", hr.applier.name());
            plan.step(Verb::HandBack, &hr.address, detail, Op::Patch(patch.by(PROBE_MANAGER)));
        }
    }

    /// Whether Git has the chart version and the values of the revision that runs.
    pub async fn compare(
        &self,
        context: &Context,
        store: &Store,
        release: &Release,
        plan: &mut PlanBuilder,
    ) -> anyhow::Result<Option<GitMatch>> {
        let Some(newest) = release.newest() else { return Ok(None) };
        // The plan itself warns of a revision that cannot be read.
        let Ok((running, summary)) = context.body(newest, plan).await else { return Ok(None) };
        let applier = self.parent.as_ref().map(|(parent, _)| parent);
        let source = match applier {
            Some(applier) => source_of(context, applier).await?,
            None => None,
        };
        let chart_source = chart_source(context, self.hr).await?;
        let undone = context.reader.last_attempt_before(release, &summary).await;
        let question = GitQuestion {
            hr: self.hr,
            applier,
            source: source.as_ref(),
            chart_source: chart_source.as_ref(),
            inline_values_win: store.inline_values_win(),
            running: &running,
            undone: undone.as_deref(),
        };
        Ok(Some(question.ask(context.for_render()).await))
    }

    /// Adds the steps that have the newest commit fetched, and the Kustomization apply it.
    pub async fn plan_newest_commit(&self, context: &Context, plan: &mut PlanBuilder) -> anyhow::Result<()> {
        let Some(parent) = self.parent_to_ask(context, plan).await? else { return Ok(()) };
        if let Some(hold) = &self.hr.notes.git_hold
            && let Some((kustomization, _)) = &self.parent
            && source_of(context, kustomization).await?.is_some_and(|source| source.revision == hold.commit)
        {
            plan.warn(Warning::about(&self.hr.key, |it| {
                format!(
                    "Flux has fetched no new commit since the hold was added to {it}; unless you have just pushed \
                 one, Git still has the old configuration"
                )
            }));
        }
        plan_catch_up_above(context, self.hr, plan).await?;
        plan_sync(context, parent, plan).await
    }

    /// Adds the steps that let a commit which is on its way arrive.
    pub async fn plan_catch_up(&self, context: &Context, plan: &mut PlanBuilder) -> anyhow::Result<()> {
        let Some((_, parent)) = self.parent.as_ref().filter(|_| self.is_running()) else { return Ok(()) };
        plan_catch_up_above(context, self.hr, plan).await?;
        if let Some(why) = plan_catch_up(context, parent, "until the commit is applied, then plan again", plan).await? {
            plan.warn(self.deploys_without_git(&why));
        }
        Ok(())
    }
}

/// Adds the step that takes a Flux object out of the hands of the Kustomization called `applier`.
pub fn add_hold(address: &Address, uid: &str, applier: &str, hold: &GitHold, plan: &mut PlanBuilder) {
    let annotations = json!({KUSTOMIZE_RECONCILE: "disabled", GIT_HOLD: json!(hold).to_string()});
    let patch = GuardedPatch::merge(address, uid, json!({"metadata": {"annotations": annotations}}));
    let detail = format!("{applier} does not update it from Git until it is resumed");
    plan.step(Verb::Hold, address, detail, Op::Patch(patch));
}

pub async fn chart_source(context: &Context, hr: &HelmRelease) -> anyhow::Result<Option<Source>> {
    let Some(key) = hr.sources.first() else { return Ok(None) };
    let found = context.reader.source(key).await?;
    Ok(found.found().map(|found| Source::new(&found.live)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Resource;
    use crate::flux::testing::HrBuilder;

    /// A HelmRelease that Kustomization `apps` applies. `owner` is the field manager of its `spec.suspend`.
    fn applied(suspend: Option<bool>, owner: &str) -> HrBuilder {
        let labels =
            json!({"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "shop"});
        let entry = |manager: &str, operation: &str, spec: Value| {
            json!({
                "manager": manager,
                "operation": operation,
                "fieldsV1": {"f:spec": spec},
            })
        };
        let entries = if owner == "kustomize-controller" {
            json!([entry(owner, "Apply", json!({"f:suspend": {}}))])
        } else {
            json!([entry("kustomize-controller", "Apply", json!({})), entry(owner, "Update", json!({"f:suspend": {}}))])
        };
        HrBuilder::new("web")
            .with("metadata.labels", labels)
            .with("metadata.managedFields", entries)
            .with("spec.suspend", suspend)
    }

    fn parent(spec: Value) -> Option<(Kustomization, ClusterObject)> {
        let object = json!({"spec": spec});
        Some((Kustomization::new(&object), ClusterObject { address: Resource::POD.at("shop", "apps"), live: object }))
    }

    #[test]
    fn git_threatens_a_suspend_if_it_will_enforce_that_field() {
        let declared = |suspend| applied(Some(suspend), "kustomize-controller");
        let opted_out = declared(false).with("metadata.annotations", json!({KUSTOMIZE_RECONCILE: "disabled"}));
        for (case, hr, spec, expected) in [
            ("Git says nothing", applied(None, "hrtop"), json!({}), Threat::None),
            ("Git says false", declared(false), json!({}), Threat::Certain),
            ("Git says true", declared(true), json!({}), Threat::None),
            ("kubectl suspended it", applied(Some(true), "kubectl-patch"), json!({}), Threat::Certain),
            ("a suspend hides what Git says", applied(Some(true), "flux"), json!({}), Threat::Possible),
            ("the Kustomization is suspended", declared(false), json!({"suspend": true}), Threat::Certain),
            ("it ignores the spec", declared(false), json!({"ignore": [{"paths": ["/spec"]}]}), Threat::None),
            (
                "it ignores another field",
                declared(false),
                json!({"ignore": [{"paths": ["/spec/sus"]}]}),
                Threat::Certain,
            ),
            ("the HelmRelease has opted out", opted_out, json!({}), Threat::None),
        ] {
            let hr = hr.build();
            assert_eq!(Git { hr: &hr, parent: parent(spec) }.threat_to_suspend(), expected, "{case}");
        }
    }

    #[test]
    fn a_hold_takes_a_kustomization_and_a_wish_or_a_need() {
        let from_git = applied(None, "hrtop").build();
        let by_hand = HrBuilder::new("web").build();
        for (hr, hold_choice, is_needed, expected) in [
            (&from_git, HoldChoice::Always, false, true),
            (&from_git, HoldChoice::IfNeeded, true, true),
            (&from_git, HoldChoice::IfNeeded, false, false),
            (&from_git, HoldChoice::Never, true, false),
            (&by_hand, HoldChoice::Always, true, false),
        ] {
            assert_eq!(
                Git { hr, parent: None }.will_hold(hold_choice, is_needed),
                expected,
                "{hold_choice:?}, {is_needed}"
            );
        }
    }
}
