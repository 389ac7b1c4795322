//! From a command's arguments to the request that it makes.

use anyhow::{Context as _, bail, ensure};

use super::app::App;
use super::args::{Confirm, Global, HoldFlags, WriteCommand};
use super::fix::ChosenFix;
use crate::action::{Cleanup, Holding, Reconcile, Request, Resume, Rollback, Switch};
use crate::helm::StorageKey;
use crate::query::Naming;
use crate::store::ReleaseId;

impl WriteCommand {
    pub fn confirm(&self) -> &Confirm {
        match self {
            Self::Reconcile { target, .. }
            | Self::Suspend { target, .. }
            | Self::Resume { target, .. }
            | Self::Cleanup { target, .. } => &target.confirm,
            Self::Rollback { target, .. }
            | Self::Restart { target, .. }
            | Self::Unlock(target)
            | Self::Fix { target, .. } => &target.confirm,
            Self::Restore { confirm, .. } => confirm,
        }
    }

    /// With `--yes` nobody sees the plan first, so everything has to be spelled out.
    pub fn refuse_to_guess(&self, global: &Global) -> anyhow::Result<()> {
        if !matches!(self, Self::Restore { .. }) && global.selection().namespaces.is_empty() {
            bail!("with --yes, you must name the namespace with -n");
        }
        if matches!(self, Self::Rollback { revision: None, .. }) {
            bail!("with --yes, you must name the REVISION to roll back to");
        }
        Ok(())
    }

    /// For `hrtop fix`, also returns the finding to follow afterwards.
    pub async fn request(&self, app: &App) -> anyhow::Result<(Request, Option<ChosenFix>)> {
        let request = match self {
            Self::Reconcile { target, force, reset, with_source, from_git, data } => Request::Reconcile(Reconcile {
                releases: releases(app, &target.names).await?,
                force: *force,
                reset: *reset,
                with_source: *with_source,
                from_git: *from_git,
                delete_data: data.delete_data,
            }),
            Self::Suspend { target, reason, kustomization: true, .. } => {
                Request::SuspendKustomization { releases: releases(app, &target.names).await?, reason: reason.clone() }
            }
            Self::Suspend { target, reason, hold, kustomization: false } => Request::Suspend {
                releases: releases(app, &target.names).await?,
                reason: reason.clone(),
                hold: hold.holding(),
            },
            Self::Resume { target, skip_git, kustomization, data } => {
                let releases = releases(app, &target.names).await?;
                let resume = Resume { skips_git: *skip_git, delete_data: data.delete_data, ..Resume::new(releases) };
                if *kustomization { Request::ResumeKustomization(resume) } else { Request::Resume(resume) }
            }
            Self::Rollback { target, revision, deletion, wait, hold } => Request::Rollback(Rollback {
                hold: hold.holding(),
                no_hooks: deletion.no_hooks,
                delete_data: deletion.delete_data,
                wait: *wait,
                ..Rollback::new(release(app, &target.name).await?, *revision)
            }),
            Self::Cleanup { target, records_only, deletion, unmanaged } => Request::Cleanup(Cleanup {
                releases: stored_releases(app, &target.names).await?,
                records_only: *records_only,
                no_hooks: deletion.no_hooks,
                delete_data: deletion.delete_data,
                unmanaged: *unmanaged,
            }),
            Self::Restart { target, workloads } => {
                Request::Restart(release(app, &target.name).await?, workloads.clone())
            }
            Self::Unlock(target) => Request::Unlock(release(app, &target.name).await?),
            Self::Restore { backup, .. } => Request::Restore(backup.clone()),
            Self::Fix { target, code, delete_data } => {
                let fix = ChosenFix::find(app, &target.name, *code).await?;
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
    fn holding(&self) -> Holding {
        if self.hold {
            Holding::Always
        } else if self.no_hold {
            Holding::Never
        } else {
            Holding::IfNeeded
        }
    }
}

async fn release(app: &App, name: &str) -> anyhow::Result<ReleaseId> {
    Ok(app.find(name, Naming::Writing).await?.release)
}

async fn releases(app: &App, names: &[String]) -> anyhow::Result<Vec<ReleaseId>> {
    let mut ids = Vec::new();
    for name in names {
        let id = release(app, name).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

async fn stored_releases(app: &App, names: &[String]) -> anyhow::Result<Vec<StorageKey>> {
    let mut keys = Vec::new();
    for name in names {
        let row = app.row(&app.find(name, Naming::HelmOnly).await?)?;
        let key = row.storage().with_context(|| format!("{} has no Helm records here", row.id))?;
        if !keys.contains(key) {
            keys.push(key.clone());
        }
    }
    Ok(keys)
}
