//! The change that Git is still owed, after a rollback or an edit that was made in the cluster.

use serde_json::{Value, json};

use super::compare::{Comparison, diff_of};
use super::target::Target;
use crate::diagnose::{Cause, checks};
use crate::diff::Diff;
use crate::flux::{EDIT, Edit, HelmRelease};
use crate::json::{FieldPath, Json};
use crate::render::GitAnswer;
use crate::secrets::Loaded;
use crate::session::ReleaseRef;
use crate::workspace::Workspace;

pub struct UncommittedChange {
    pub release: ReleaseRef,
    /// After a rollback, from what runs to what Flux would deploy again.
    pub diff: Option<Diff>,
    /// After an edit, the part of `spec.values` that was set. A key that was removed is null.
    pub edit: Option<Value>,
    /// Why the diff is missing, if it should be there.
    pub unread: Option<String>,
}

/// The releases must have been examined.
pub async fn uncommitted_changes(workspace: &Workspace, ids: Vec<ReleaseRef>) -> Vec<Loaded<UncommittedChange>> {
    let mut uncommitted_changes = Vec::new();
    for id in &ids {
        uncommitted_changes.extend(uncommitted(workspace, id).await);
    }
    uncommitted_changes
}

/// Returns `None` if nothing has to be changed in Git.
async fn uncommitted(workspace: &Workspace, id: &ReleaseRef) -> Option<Loaded<UncommittedChange>> {
    let target = Target::of(workspace, id).ok()?;
    let held = target.row().finding(checks::held_back::CODE)?;
    let hr = target.release().hr.found()?;
    let is_rolled_back = held.cause == Some(Cause::RolledBack);
    let edit = if hr.notes.undone.is_none() { edited_values(hr) } else { None };
    let is_in_git = target.row().git.as_ref().is_some_and(|git| git.answer == GitAnswer::Matches);
    if is_in_git || (!is_rolled_back && edit.is_none()) {
        return None;
    }
    let mut uncommitted = UncommittedChange { release: id.clone(), diff: None, edit, unread: None };
    if is_rolled_back {
        match diff_of(workspace, &target, &Comparison::desired(id)).await {
            Ok(diff) => uncommitted.diff = Some(diff),
            Err(error) => uncommitted.unread = Some(format!("{error:#}")),
        }
    }
    Some(target.reader.finish(uncommitted).await)
}

fn edited_values(hr: &HelmRelease) -> Option<Value> {
    let edit: Edit = serde_json::from_str(hr.object().annotation(EDIT)?).ok()?;
    let values = hr.inline_values();
    let mut edited = json!({});
    for keys in edit.set.iter().chain(&edit.removed).filter(|keys| !keys.is_empty()) {
        let value = FieldPath::of_keys(keys).find(&values).cloned().unwrap_or_default();
        edited.put(&keys.iter().map(String::as_str).collect::<Vec<_>>(), value);
    }
    Some(edited)
}
