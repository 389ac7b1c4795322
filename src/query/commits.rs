//! From a commit to the releases that it has changed, and to the requests that undo it and hand them back.

use std::sync::Arc;

use anyhow::{Context as _, ensure};

use super::target::Target;
use crate::action::{Resume, Rollback, WayBack};
use crate::diagnose::{Commits, ReleaseInputs, Root};
use crate::flux::Commit;
use crate::helm::Summary;
use crate::session::{Diagnosed, Row, Selection};
use crate::store::{Freshness, RecordError, Store};
use crate::workspace::Workspace;

/// Rolls these releases back to what they ran before the commit. `others` are those that it may have changed too.
pub fn undoing<'a>(commit: &Commit, rows: &[&Row], others: impl Iterator<Item = &'a Row>) -> Rollback {
    let mut rollback = Rollback { commit: Some(commit.clone()), ..Rollback::of(Vec::new()) };
    for row in rows {
        add_way_back(&mut rollback, row, first_revision(&row.commits, commit));
    }
    let others = others.filter(|other| other.commit() == Some(commit) && rows.iter().all(|row| row.id != other.id));
    rollback.left.extend(others.map(|row| (row.id.release.clone(), "it is not among those chosen")));
    rollback
}

/// Without a revision to undo, the release is only kept from getting one.
fn add_way_back(rollback: &mut Rollback, row: &Row, undoes: Option<u32>) {
    let release = row.id.release.clone();
    if undoes == Some(1) || (row.records().is_empty() && !row.is_remote()) {
        rollback.left.push((release, "it ran nothing before"));
    } else {
        rollback.releases.push(WayBack { undoes, ..WayBack::new(release, row.revision.filter(|_| undoes.is_none())) });
    }
}

fn first_revision(commits: &Commits, commit: &Commit) -> Option<u32> {
    commits.iter().find(|(_, own)| *own == commit).map(|(number, _)| *number)
}

/// Rolls back every release in the selection that the commit has changed. They must have been checked.
pub async fn rollback_of_commit(
    workspace: &Workspace,
    selection: &Selection,
    named: &Commit,
) -> anyhow::Result<Rollback> {
    let session = workspace.session(workspace.home())?;
    let snapshot = session.snapshot();
    let mut rollback = Rollback::of(Vec::new());
    for diagnosed in &snapshot.releases {
        let Some(commit) = known_commit(diagnosed, &snapshot.store, named) else { continue };
        rollback.commit = Some(commit.clone());
        let row = &diagnosed.row;
        if !row.is_in(selection) {
            rollback.left.push((row.id.release.clone(), "it is outside the namespaces or labels that you named"));
            continue;
        }
        let target = Target::new(session.clone(), snapshot.clone(), diagnosed.clone(), Freshness::Cached);
        let revisions = revisions_of(&target, usize::MAX)
            .await
            .with_context(|| format!("cannot read the history of {}", row.id))?;
        let first = first_revision(&commits_of(&target, &revisions), &commit);
        let root = Root::Commit(commit.clone());
        let is_still_broken = row.problems().any(|finding| finding.roots.contains(&root));
        let own = revisions.iter().find(|revision| Some(revision.revision()) == first);
        // A chart that is packaged for each commit gets a revision from every commit.
        let mut before = revisions.iter().filter(|it| Some(it.revision()) < first);
        if own.zip(before.next()).is_some_and(|(own, before)| before.is_good() && own.has_content_of(before)) {
            continue;
        }
        let is_last_change = match own {
            Some(own) => {
                let mut later = revisions.iter().filter(|it| it.revision() > own.revision() && !it.is_rollback());
                later.all(|later| later.has_content_of(own) || later.inputs() == own.inputs())
            }
            None => inputs_of(&target).and_then(|inputs| inputs.undeployed_commit(&revisions)) == Some(commit),
        };
        if is_last_change || is_still_broken {
            add_way_back(&mut rollback, row, first);
            rollback.unharmed.extend((!is_still_broken).then(|| row.id.release.clone()));
        } else {
            rollback.left.push((row.id.release.clone(), "it has been changed again since"));
        }
    }
    let commit = rollback.commit.as_ref().with_context(|| {
        format!(
            "no release is known to have been changed by {named}; `hrtop timeline` shows the commits that are known"
        )
    })?;
    ensure!(
        !rollback.releases.is_empty() || !rollback.left.is_empty(),
        "{commit} changed only the version of some charts, so there is nothing to roll back"
    );
    if let Some((release, why)) = rollback.left.first() {
        ensure!(
            !rollback.releases.is_empty(),
            "there is nothing to roll back from {commit}, which changed {release}: {why}"
        );
    }
    Ok(rollback)
}

/// Resumes the releases in the selection that were rolled back from the commit.
pub fn resume_of_commit(workspace: &Workspace, selection: &Selection, named: &Commit) -> anyhow::Result<Resume> {
    let snapshot = workspace.session(workspace.home())?.snapshot();
    let rows = snapshot.releases.iter().map(|diagnosed| &diagnosed.row).filter(|row| row.is_in(selection));
    let held = rows.filter(|row| row.held_commit().is_some_and(|commit| commit.is_called(named.full())));
    let releases = Vec::from_iter(held.map(|row| row.id.release.clone()));
    ensure!(!releases.is_empty(), "no release is suspended by a rollback from {named}");
    Ok(Resume::new(releases))
}

/// The commit in full, if it is known to have changed this release.
fn known_commit(diagnosed: &Diagnosed, store: &Store, named: &Commit) -> Option<Commit> {
    let inputs = ReleaseInputs::of(&diagnosed.release, diagnosed.seen(), store)?;
    let written =
        inputs.own().flat_map(|input| store.applied_writes(&input)).filter_map(|write| write.cause.commit().cloned());
    let of_row = diagnosed.row.commits.values().chain(diagnosed.row.held_commit()).cloned();
    of_row.chain(written).find(|commit| commit.is_called(named.full()))
}

pub(super) fn inputs_of(target: &Target) -> Option<ReleaseInputs<'_>> {
    ReleaseInputs::of(target.release(), target.diagnosed.seen(), &target.snapshot.store)
}

/// The newest few that can be read, newest first.
pub(super) async fn revisions_of(target: &Target, depth: usize) -> Result<Vec<Arc<Summary>>, RecordError> {
    let mut revisions = Vec::new();
    for meta in target.release().records.iter().rev().take(depth) {
        match target.reader.facts(meta).await {
            Ok(summary) => revisions.push(summary),
            Err(RecordError::Unreadable(_)) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(revisions)
}

/// A row has only the commits of the revisions that its checks needed, and those that it remembers.
pub(super) fn commits_of(target: &Target, revisions: &[Arc<Summary>]) -> Commits {
    let mut commits = target.row().commits.clone();
    commits.extend(inputs_of(target).into_iter().flat_map(|inputs| inputs.commits(revisions)));
    commits
}
