//! What Git will do to a HelmRelease: whether it is being applied, holding it out, and having it applied now.

use anyhow::bail;
use serde_json::{Value, json};

use super::context::Context;
use super::op::{Op, Patch, Wait};
use super::plan::{Plan, Verb};
use super::reconcile::ask;
use super::request::Holding;
use crate::cluster::Address;
use crate::flux::{
    GIT_HOLD, GitHold, HelmRelease, Hold, KUSTOMIZE_RECONCILE, Kustomization, OptOut, Source, SourceKey,
};
use crate::helm::Object;
use crate::json::Json;
use crate::text::stamp;

/// kustomize-controller applies an object only if something differs, and removes whatever kubectl has written.
/// So an annotation under a kubectl name makes it apply, and its disappearance proves that it has.
pub const PROBE: &str = "hrtop.dev/awaiting-git";
const PROBE_MANAGER: &str = "kubectl-hrtop";

/// The way from Git to one HelmRelease.
pub struct Git<'a> {
    hr: &'a HelmRelease,
    /// `None` if the labels name none, or it cannot be found or read. It may then be in another cluster.
    parent: Option<Parent>,
}

struct Parent {
    address: Address,
    object: Value,
    kustomization: Kustomization,
}

/// What the next sync does to a suspend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threat {
    None,
    /// A suspend takes the field from the applier, and so hides whether Git sets it.
    Possible,
    Certain,
}

impl<'a> Git<'a> {
    pub async fn of(context: &Context, hr: &'a HelmRelease) -> anyhow::Result<Self> {
        let Some((namespace, name)) = &hr.applier.kustomization else { return Ok(Self { hr, parent: None }) };
        let found = match context.flux_object(Kustomization::GROUP, "Kustomization", namespace, name).await {
            Err(error) if error.is_forbidden() => None,
            found => found?,
        };
        let parent =
            found.map(|(address, object)| Parent { address, kustomization: Kustomization::new(&object), object });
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
        let is_ours = |opt_out: OptOut| opt_out == OptOut::ReconcileDisabled && self.hr.notes.git_hold.is_some();
        if let Some(opt_out) = self.hr.applier.opt_out.filter(|opt_out| !is_ours(*opt_out)) {
            return Some(format!("{} is marked {}", self.hr.key, opt_out.mark()));
        }
        let is_suspended = self.parent.as_ref().is_some_and(|parent| parent.kustomization.is_suspended);
        is_suspended.then(|| format!("{} is suspended", self.hr.applier.name()))
    }

    /// Whether the next sync sets this field to what Git says. `pointer` is a JSON Pointer.
    pub fn enforces(&self, pointer: &str) -> bool {
        let object = Object::new(self.hr.object(), &self.hr.key.namespace);
        let ignored = self.parent.iter().flat_map(|parent| parent.kustomization.ignore.pointers_for(&object));
        let mut covering = ignored.filter(|ignored| format!("{pointer}/").starts_with(&format!("{ignored}/")));
        self.why_not_applying().is_none() && covering.next().is_none()
    }

    pub fn threat_to_suspend(&self) -> Threat {
        let applier = &self.hr.applier;
        let by_kubectl = self.hr.notes.suspension.as_ref().is_some_and(|hold| hold.by.starts_with("kubectl"));
        match applier.declared_suspend {
            _ if !self.enforces("/spec/suspend") => Threat::None,
            Some(true) => Threat::None,
            Some(false) => Threat::Certain,
            None if by_kubectl && applier.reverts_kubectl => Threat::Certain,
            None if self.hr.is_suspended() && applier.kustomization.is_some() => Threat::Possible,
            None => Threat::None,
        }
    }

    /// Whether a hold is wanted, can be made, and is not there already.
    pub fn will_hold(&self, holding: Holding, is_needed: bool, plan: &mut Plan) -> bool {
        let applier = &self.hr.applier;
        if holding == Holding::Always && applier.kustomization.is_none() {
            plan.warn(format!("no Kustomization applies {}, so it cannot be held out of Git", self.hr.key));
        }
        let is_wanted = holding == Holding::Always || (holding == Holding::IfNeeded && is_needed);
        is_wanted && applier.kustomization.is_some() && applier.opt_out.is_none()
    }

    /// The annotations that make a hold.
    pub async fn hold_marks(&self, context: &Context, reason: &str, protects_suspend: bool, plan: &Plan) -> Value {
        let since = stamp(plan.made_at).parse().ok();
        let hold = GitHold {
            hold: Hold { by: context.user().await.into(), reason: reason.into(), since },
            protects_suspend,
            commit: self
                .parent
                .as_ref()
                .map(|parent| parent.kustomization.applied_revision.clone())
                .unwrap_or_default(),
        };
        json!({KUSTOMIZE_RECONCILE: "disabled", GIT_HOLD: json!(hold).to_string()})
    }

    pub fn hold_detail(&self) -> String {
        format!("{} leaves it alone until it is resumed", self.hr.applier.name())
    }

    /// Whether `plan_sync` can make the Kustomization run now.
    pub async fn can_sync(&self, context: &Context) -> anyhow::Result<bool> {
        match &self.parent {
            Some(parent) if self.why_stopped().is_none() => Ok(context.client().may("patch", &parent.address).await?),
            _ => Ok(false),
        }
    }

    /// Adds the steps that have Git's newest commit applied to the HelmRelease. `lifted` are annotations to remove
    /// on the way, once the Kustomization can no longer apply an older commit.
    pub async fn plan_sync(&self, context: &Context, lifted: &[&str], plan: &mut Plan) -> anyhow::Result<()> {
        let hr = self.hr;
        if let Some(why) = self.why_stopped() {
            bail!("Git cannot be applied to {} first, because {why}; to go on without that, use --skip-git", hr.key);
        }
        let parent = if self.can_sync(context).await? { self.parent.as_ref() } else { None };
        match parent {
            Some(parent) => self.plan_newest_commit(context, parent, plan).await?,
            None if hr.applier.reverts_kubectl => plan.warn(format!(
                "{} cannot be asked to sync from here, so this waits for its next sync",
                hr.applier.name()
            )),
            None => {
                bail!("{} cannot be asked to sync from here; to go on without it, use --skip-git", hr.applier.name())
            }
        }

        let has_probe = hr.applier.reverts_kubectl;
        let mut annotations: Value = lifted.iter().map(|key| (*key, Value::Null)).collect();
        // A run that stops after the hand-back must leave a sign that Git has yet to be applied.
        if has_probe || (!lifted.is_empty() && hr.is_suspended()) {
            annotations.put(&[PROBE], stamp(plan.made_at));
        }
        if has_probe || !lifted.is_empty() {
            let patch = Patch::merge(&hr.address, &hr.uid, json!({"metadata": {"annotations": annotations}}));
            let detail = format!("to {}, which applies what Git says now", hr.applier.name());
            plan.step(Verb::HandBack, &hr.address, detail, Op::Patch(patch.by(PROBE_MANAGER)));
        }
        let kustomization = parent.map(|parent| ask(&parent.address, &parent.object, "apply it now", plan));
        let wait = Wait::Applied { address: hr.address.clone(), kustomization, has_probe };
        plan.step(Verb::Wait, &hr.address, "until Git has been applied, then plan again", Op::Wait(wait));
        Ok(())
    }

    async fn plan_newest_commit(&self, context: &Context, parent: &Parent, plan: &mut Plan) -> anyhow::Result<()> {
        let Some(key) = &parent.kustomization.source else { return Ok(()) };
        let found = match context.flux_object(SourceKey::GROUP, &key.kind, &key.namespace, &key.name).await {
            Err(error) if error.is_forbidden() => None,
            found => found?,
        };
        let unfetched = format!("{key} cannot be asked to fetch, so a commit from the last few minutes may be missed");
        let Some((address, object)) = found else {
            plan.warn(unfetched);
            return Ok(());
        };
        let source = Source::new(&object);
        if self.hr.notes.git_hold.as_ref().is_some_and(|hold| hold.commit == source.revision) {
            plan.warn(format!(
                "Flux has fetched no commit since {} was held; unless one was pushed just now, Git still asks for what it did then",
                self.hr.key
            ));
        }
        let is_askable = SourceKey::KINDS.contains(&key.kind.as_str()) && !source.is_suspended;
        if is_askable && context.client().may("patch", &address).await? {
            let asked = ask(&address, &object, "fetch the newest commit", plan);
            let wait = Wait::Answer { asked, controller: None, forced_after: None };
            plan.step(Verb::Wait, &address, "until it is fetched", Op::Wait(wait));
        } else {
            plan.warn(unfetched);
        }
        let kustomization = ask(&parent.address, &parent.object, "apply all of that commit", plan);
        let wait = Wait::Commit { kustomization, source: address };
        plan.step(Verb::Wait, &parent.address, "until the commit is applied", Op::Wait(wait));
        Ok(())
    }
}
