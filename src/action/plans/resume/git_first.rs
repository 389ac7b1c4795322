//! What comes before a resume: having Git applied, and putting what Flux will then do through the gate.

use std::sync::Arc;

use crate::action::aftermath::{Aftermath, GoAhead};
use crate::action::builder::PlanBuilder;
use crate::action::context::Context;
use crate::action::git::{Git, PROBE, Threat};
use crate::action::recheck::Preparation;
use crate::action::request::Resume;
use crate::flux::{HelmRelease, KUSTOMIZE_RECONCILE, Notes};
use crate::json::Json;
use crate::render::{GitMatch, WhatIf};
use crate::store::{Release, Store};
use crate::text::some_of;

pub struct ResumedRelease {
    pub hr: Arc<HelmRelease>,
    /// `None` if it has no records here.
    pub release: Option<Release>,
    /// Its newest revision is not the controller's.
    pub is_rolled_back: bool,
    /// Whether Git has what it runs, if it has been held against Git.
    pub git: Option<GitMatch>,
}

impl ResumedRelease {
    /// From 1.5 the controller can miss a revision that it did not write, unless it is forced.
    pub fn is_forced(&self) -> bool {
        self.is_rolled_back && self.hr.controller.can_miss_foreign_revisions
    }

    fn go_ahead(&self, from_git: bool) -> GoAhead {
        let what_if = WhatIf { from_git, is_forced: self.is_forced(), ..WhatIf::default() };
        GoAhead { resumes: self.hr.is_suspended(), ..GoAhead::new(self.hr.clone(), what_if) }
    }
}

/// How a HelmRelease gets what Git has now, before it is resumed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum GitFirst {
    No,
    /// Git has been reaching it all along, so only a commit that is on its way can be missing.
    CatchUp,
    /// Its spec may still be the one that was rolled back from.
    Apply,
    /// Applying Git may itself set Flux going, so the newest commit is checked before that.
    CheckAndApply,
}

/// Adds the steps that have Git applied, and those that protect what Flux would delete.
pub async fn plan_until_resume(
    context: &Context,
    store: &Store,
    request: &Resume,
    releases: &[ResumedRelease],
    plan: &mut PlanBuilder,
) -> anyhow::Result<()> {
    let mut go_aheads = Vec::new();
    let mut applied = Vec::new();
    let mut checks_first = false;
    for resumed in releases {
        let hr = &resumed.hr;
        let git = Git::of(context, hr).await?;
        let way = if request.skips_git { GitFirst::No } else { choose_way(context, &git, resumed, plan).await? };
        let is_held = hr.notes.git_hold.is_some();
        let from_git = way == GitFirst::CheckAndApply || (way == GitFirst::Apply && git.can_be_built(context).await);
        if hr.is_suspended() || from_git {
            let go_ahead = resumed.go_ahead(from_git);
            // The list that previews go by may be older than a sync that this run has made.
            plan.preview(go_ahead.id(), WhatIf { written: vec![hr.object()], ..go_ahead.what_if.clone() });
            go_aheads.push(go_ahead);
        }
        match way {
            // Git follows at its next sync.
            GitFirst::No if is_held && git.is_running() => go_aheads.push(resumed.go_ahead(true)),
            GitFirst::CatchUp if !request.is_fetched => git.plan_catch_up(context, plan).await?,
            GitFirst::No | GitFirst::CatchUp => {}
            GitFirst::Apply | GitFirst::CheckAndApply => {
                checks_first |= way == GitFirst::CheckAndApply;
                let adds_hold = way == GitFirst::CheckAndApply && !is_held && !request.is_fetched;
                if adds_hold {
                    git.plan_hold(context, "being resumed", true, plan).await;
                }
                applied.push((git, hr, is_held || adds_hold));
            }
        }
    }
    if !request.is_fetched {
        for (git, ..) in &applied {
            git.plan_newest_commit(context, plan).await?;
        }
    }
    let mut precautions = Aftermath::new(context, store, request.delete_data).of_all(go_aheads).await?;
    if checks_first {
        plan.end_preparation(Preparation::FetchGit);
        std::mem::take(&mut precautions).add_to(plan)?.warn_that_they_stay(plan);
    }
    let mut hand_backs = Vec::new();
    for (git, hr, is_held) in applied {
        let lifted: Vec<&str> = Notes::ALL.into_iter().chain([KUSTOMIZE_RECONCILE]).filter(|_| is_held).collect();
        hand_backs.push((git, lifted));
        warn_of_stale_values(hr, plan);
    }
    Git::plan_hand_backs(context, &hand_backs, plan).await?;
    plan.end_preparation(Preparation::ApplyGit);
    precautions.add_to(plan)?.warn_that_they_stay(plan);
    Ok(())
}

async fn choose_way(
    context: &Context,
    git: &Git<'_>,
    resumed: &ResumedRelease,
    plan: &mut PlanBuilder,
) -> anyhow::Result<GitFirst> {
    let hr = &resumed.hr;
    if hr.notes.git_hold.is_some() {
        return Ok(GitFirst::CheckAndApply);
    }
    if !hr.is_suspended() {
        return Ok(GitFirst::No);
    }
    let can_sync = git.can_sync(context).await?;
    Ok(if can_sync && git.threat_to_suspend() == Threat::Certain {
        GitFirst::CheckAndApply
    } else if awaits_git(hr) || (can_sync && resumed.is_rolled_back) {
        GitFirst::Apply
    } else if let Some(why) = git.why_not_applying() {
        plan.warn(git.deploys_without_git(&why));
        GitFirst::No
    } else {
        GitFirst::CatchUp
    })
}

fn warn_of_stale_values(hr: &HelmRelease, plan: &mut PlanBuilder) {
    let added = some_of(hr.applier.unowned.iter().map(|key| &key.path), 4);
    if !added.is_empty() {
        plan.warn(format!(
            "Git resets {added} in {} only if it sets those keys; otherwise they stay until you remove them",
            hr.key
        ));
    }
}

/// Whether an earlier run handed it back to Git, and stopped before it saw Git applied.
pub fn awaits_git(hr: &HelmRelease) -> bool {
    hr.object().annotation(PROBE).is_some()
}
