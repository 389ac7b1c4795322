//! From a finding to the action that fixes it.

use crate::action::{Cleanup, Deletion, HoldChoice, Reconcile, Repair, Request, Resume, Rollback};
use crate::diagnose::{Finding, Remedy, State};
use crate::flux::Commit;
use crate::session::{ClusterId, Row};
use crate::text::shell_word;

pub fn fix_request(row: &Row, finding: &Finding) -> Option<Request> {
    let id = row.id.release.clone();
    let reconcile = Reconcile { releases: vec![id.clone()], ..Reconcile::default() };
    let repair = Repair { release: id.clone(), delete_data: false };
    Some(match finding.remedy.clone()? {
        Remedy::Suspend => {
            Request::Suspend { releases: vec![id], reason: finding.code.to_string(), hold: HoldChoice::IfNeeded }
        }
        Remedy::Resume => Request::Resume(Resume::new(vec![id])),
        Remedy::Reconcile => Request::Reconcile(reconcile),
        Remedy::ResetRetries => Request::Reconcile(Reconcile { reset: true, ..reconcile }),
        Remedy::ReconcileWithSource(root) => {
            Request::Reconcile(Reconcile { releases: vec![root], with_source: true, ..reconcile })
        }
        Remedy::RollBack(revision) => Request::Rollback(Rollback::new(id, Some(revision))),
        Remedy::RestoreDrift => Request::RestoreDrift(repair),
        Remedy::Restart(workloads) => Request::Restart(vec![id], workloads),
        Remedy::RemoveValues(paths) => {
            Request::RemoveValues { release: id, paths, is_git_applied: false, delete_data: false }
        }
        Remedy::Unlock => Request::Unlock(id),
        Remedy::CleanUp { records_only } => {
            Request::Cleanup(Cleanup { releases: vec![row.storage()?.clone()], records_only, ..Cleanup::default() })
        }
        Remedy::ReconcileFromGit => Request::Reconcile(Reconcile { from_git: true, ..reconcile }),
        Remedy::ResumeKustomization => Request::ResumeKustomization(Resume::new(vec![id])),
        Remedy::DeleteStrays(objects) => Request::DeleteStrays(Deletion { release: id, objects, delete_data: false }),
        Remedy::DeleteHook(hook) => {
            Request::DeleteHooks(Deletion { release: id, objects: vec![hook], delete_data: false })
        }
        Remedy::Recreate(objects) => Request::Recreate(Deletion { release: id, objects, delete_data: false }),
        Remedy::DeletePod(pod) => Request::DeletePod(id, pod),
        Remedy::SwitchStrategy => Request::SwitchStrategy(repair),
        Remedy::MapRemovedApis => Request::MapRemovedApis(repair),
        Remedy::DropRecord(revision) => Request::DropRecord(id, revision),
    })
}

/// The command that does the same, to paste into a shell.
pub fn fix_command(row: &Row, finding: &Finding) -> Option<String> {
    finding.remedy.as_ref()?;
    let name = row.id.reference();
    let namespace = shell_word(row.id.namespace());
    Some(format!("hrtop fix {} {} -n {namespace}{}", shell_word(&name), finding.code, row.id.cluster.flag()))
}

/// The command that rolls an incident's releases back from a commit, or hands them back once all are rolled back.
pub fn commit_command(cluster: &ClusterId, commit: &Commit, state: State) -> String {
    let action = if state == State::Held { "resume" } else { "rollback" };
    format!("hrtop {action} --commit {}{}", commit.short(), cluster.flag())
}
