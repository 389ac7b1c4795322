//! From a command's arguments to the request that it makes.

use anyhow::{Context as _, bail, ensure};

use super::args::{Confirm, DeletionFlags, Global, HoldFlags, WriteCommand};
use super::fix::ChosenFix;
use super::invocation::Invocation;
use crate::action::{Cleanup, HoldChoice, Reconcile, Request, Resume, Rollback, Switch};
use crate::helm::StorageKey;
use crate::query::Naming;
use crate::session::{Depth, Scope};
use crate::store::ReleaseId;

impl WriteCommand {
    pub fn confirm(&self) -> &Confirm {
        match self {
            Self::Reconcile { target, .. } | Self::Suspend { target, .. } | Self::Cleanup { target, .. } => {
                &target.confirm
            }
            Self::Restart { target, .. } | Self::Unlock(target) | Self::Fix { target, .. } => &target.confirm,
            Self::Restore { confirm, .. } | Self::Resume { confirm, .. } | Self::Rollback { confirm, .. } => confirm,
        }
    }

    /// What has to be read before its request can be made.
    pub fn needs(&self) -> (Scope, Depth) {
        match self {
            Self::Fix { .. } => (Scope::Everything, Depth::Nothing),
            Self::Rollback { commit: Some(_), .. } => (Scope::Everything, Depth::Checks),
            _ => (Scope::Releases, Depth::Nothing),
        }
    }

    /// With `--yes` nobody sees the plan first, so everything has to be spelled out.
    pub fn refuse_to_guess(&self, global: &Global) -> anyhow::Result<()> {
        if matches!(
            self,
            Self::Restore { .. } | Self::Rollback { commit: Some(_), .. } | Self::Resume { commit: Some(_), .. }
        ) {
            return Ok(());
        }
        if global.selection().namespaces.is_empty() {
            bail!("with --yes, you must name the namespace with -n");
        }
        if matches!(self, Self::Rollback { revision: None, .. }) {
            bail!("with --yes, you must name the REVISION to roll back to");
        }
        Ok(())
    }

    /// For `hrtop fix`, also returns the finding to follow afterwards.
    pub async fn request(&self, call: &Invocation) -> anyhow::Result<(Request, Option<ChosenFix>)> {
        let request = match self {
            Self::Reconcile { target, force, reset, with_source, from_git, data } => Request::Reconcile(Reconcile {
                releases: releases(call, &target.names).await?,
                force: *force,
                reset: *reset,
                with_source: *with_source,
                from_git: *from_git,
                delete_data: data.delete_data,
            }),
            Self::Suspend { target, reason, kustomization: true, .. } => {
                Request::SuspendKustomization { releases: releases(call, &target.names).await?, reason: reason.clone() }
            }
            Self::Suspend { target, reason, hold, kustomization: false } => Request::Suspend {
                releases: releases(call, &target.names).await?,
                reason: reason.clone(),
                hold: hold.hold_choice(),
            },
            Self::Resume { names, commit, skip_git, kustomization, data, confirm: _ } => {
                let resume = match commit {
                    Some(commit) => {
                        call.settle().await?;
                        call.app.resume_of_commit(&call.selection, commit)?
                    }
                    None => Resume::new(releases(call, names).await?),
                };
                let resume = Resume { skips_git: *skip_git, delete_data: data.delete_data, ..resume };
                if *kustomization { Request::ResumeKustomization(resume) } else { Request::Resume(resume) }
            }
            Self::Rollback { name, commit, revision, deletion, wait, hold, confirm: _ } => {
                let rollback = match commit {
                    Some(commit) => {
                        call.settle().await?;
                        call.app.rollback_of_commit(&call.selection, commit).await?
                    }
                    None => Rollback::new(release(call, name.as_deref().unwrap_or_default()).await?, *revision),
                };
                let DeletionFlags { no_hooks, delete_data } = *deletion;
                Request::Rollback(Rollback { hold: hold.hold_choice(), no_hooks, delete_data, wait: *wait, ..rollback })
            }
            Self::Cleanup { target, records_only, deletion, unmanaged } => Request::Cleanup(Cleanup {
                releases: stored_releases(call, &target.names).await?,
                records_only: *records_only,
                no_hooks: deletion.no_hooks,
                delete_data: deletion.delete_data,
                unmanaged: *unmanaged,
            }),
            Self::Restart { target, workloads } => {
                Request::Restart(vec![release(call, &target.name).await?], workloads.clone())
            }
            Self::Unlock(target) => Request::Unlock(release(call, &target.name).await?),
            Self::Restore { backup, .. } => Request::Restore(backup.clone()),
            Self::Fix { target, code, delete_data } => {
                let fix = ChosenFix::find(call, &target.name, code).await?;
                let mut request = fix.request.clone();
                if *delete_data {
                    let has_switch = request.switches().iter().any(|(switch, _)| *switch == Switch::DeleteData);
                    ensure!(has_switch, "the fix for {code} deletes nothing, so it takes no --delete-data");
                    request.set(Switch::DeleteData, true);
                }
                return Ok((request, Some(fix)));
            }
        };
        Ok((request, None))
    }
}

impl HoldFlags {
    fn hold_choice(&self) -> HoldChoice {
        if self.hold {
            HoldChoice::Always
        } else if self.no_hold {
            HoldChoice::Never
        } else {
            HoldChoice::IfNeeded
        }
    }
}

async fn release(call: &Invocation, name: &str) -> anyhow::Result<ReleaseId> {
    Ok(call.find(name, Naming::Writing).await?.release)
}

async fn releases(call: &Invocation, names: &[String]) -> anyhow::Result<Vec<ReleaseId>> {
    let mut ids = Vec::new();
    for name in names {
        let id = release(call, name).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

async fn stored_releases(call: &Invocation, names: &[String]) -> anyhow::Result<Vec<StorageKey>> {
    let mut keys = Vec::new();
    for name in names {
        let row = call.row(&call.find(name, Naming::HelmOnly).await?)?;
        let key = row.storage().with_context(|| format!("{} has no Helm records here", row.id))?;
        if !keys.contains(key) {
            keys.push(key.clone());
        }
    }
    Ok(keys)
}
