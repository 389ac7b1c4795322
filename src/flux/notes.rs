//! What hrtop notes on a HelmRelease that it suspends, edits or holds out of Git, and what became of it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::applier::KUSTOMIZE_RECONCILE;
use super::commit::Commit;
use super::schema::suspend_of;
use crate::cluster::Write;
use crate::json::{FieldPath, Json, parse_time};
use crate::k8s::managed_fields::{self, owner_of};

pub const HELD_BY: &str = "hrtop.dev/held-by";
pub const HELD_REASON: &str = "hrtop.dev/held-reason";
pub const HELD_SINCE: &str = "hrtop.dev/held-since";
/// The commit that the release was rolled back from, along with others.
pub const HELD_COMMIT: &str = "hrtop.dev/held-commit";
/// Holds a `GitHold`. It shows that hrtop, and not Git or a person, turned the Kustomization's reconcile off.
pub const GIT_HOLD: &str = "hrtop.dev/git-hold";
/// Holds an `Edit`.
pub const EDIT: &str = "hrtop.dev/edit";

/// Who did something, why and when. Any part may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attribution {
    pub by: String,
    pub reason: String,
    pub since: Option<Timestamp>,
}

/// A HelmRelease that its Kustomization has been told to leave alone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GitHold {
    #[serde(flatten)]
    pub attribution: Attribution,
    /// It was made to protect a suspend, and not an edit of the values.
    pub protects_suspend: bool,
    /// What the Kustomization had applied when the hold began.
    pub commit: String,
}

/// The last edit of `spec.values`. Each path is a list of keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edit {
    pub by: String,
    pub since: Option<Timestamp>,
    pub set: Vec<Vec<String>>,
    pub removed: Vec<Vec<String>>,
}

/// An action of hrtop's that something else has reverted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undone {
    pub action: Attribution,
    /// The values that were put back. This is empty if the action was a suspend.
    pub paths: Vec<FieldPath>,
    /// The field manager that did it. Removing a field leaves no such trace.
    pub manager: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// This is set while the HelmRelease is suspended, whoever suspended it.
    pub suspension: Option<Attribution>,
    pub git_hold: Option<GitHold>,
    pub undone: Option<Undone>,
    /// The commit that hrtop has suspended it against, while that suspend is in force.
    pub held_commit: Option<Commit>,
}

impl Notes {
    /// The annotations that `resume` removes.
    pub const ALL: [&str; 6] = [HELD_BY, HELD_COMMIT, HELD_REASON, HELD_SINCE, GIT_HOLD, EDIT];

    pub fn of(object: &Value) -> Self {
        let noted = object.annotation(HELD_BY).map(|by| Attribution {
            by: by.into(),
            reason: object.annotation(HELD_REASON).unwrap_or_default().into(),
            since: object.annotation(HELD_SINCE).and_then(parse_time),
        });
        let suspender = owner_of(object, &FieldPath::of_keys(["spec", "suspend"]));
        let mut notes =
            Self { suspension: None, git_hold: git_hold(object), undone: undone_edit(object), held_commit: None };
        if suspend_of(object) == Some(true) {
            // The annotations outlast a resume by another tool, so they count only while our suspend is in force.
            notes.suspension = Some(match suspender {
                Some(other) if other.manager != Write::MANAGER => {
                    Attribution { by: other.manager, reason: String::new(), since: other.time }
                }
                _ => {
                    notes.held_commit = object.annotation(HELD_COMMIT).and_then(Commit::of);
                    noted.unwrap_or_default()
                }
            });
        } else if let Some(action) = noted {
            notes.undone = Some(Undone { action, paths: Vec::new(), manager: suspender.map(|owner| owner.manager) });
        }
        notes
    }
}

fn git_hold(object: &Value) -> Option<GitHold> {
    if !object.is_marked(KUSTOMIZE_RECONCILE, "disabled") {
        return None;
    }
    Some(serde_json::from_str(object.annotation(GIT_HOLD)?).unwrap_or_default())
}

fn undone_edit(object: &Value) -> Option<Undone> {
    let edit: Edit = serde_json::from_str(object.annotation(EDIT)?).ok()?;
    let mut undone = Undone {
        action: Attribution { by: edit.by, reason: String::new(), since: edit.since },
        paths: Vec::new(),
        manager: None,
    };
    let set = edit.set.iter().map(|keys| (keys, true));
    let removed = edit.removed.iter().map(|keys| (keys, false));
    for (keys, was_set) in set.chain(removed) {
        let path = FieldPath::of_keys(below_values(keys));
        let is_there = path.find(object).is_some();
        let writer = owner_of(object, &path).filter(|owner| owner.time >= edit.since).map(|owner| owner.manager);
        // A manager that changes a value takes the field from us. One that sets the same value shares it with us.
        let is_overwritten = writer.is_some() && !is_ours(object, keys);
        if is_there != was_set || is_overwritten {
            undone.paths.push(FieldPath::of_keys(keys));
            undone.manager = undone.manager.or(writer);
        }
    }
    if undone.paths.is_empty() { None } else { Some(undone) }
}

/// The keys that lead from the top of the HelmRelease to a value.
fn below_values(keys: &[String]) -> impl Iterator<Item = &str> {
    ["spec", "values"].into_iter().chain(keys.iter().map(String::as_str))
}

fn is_ours(object: &Value, keys: &[String]) -> bool {
    managed_fields::entries(object).any(|entry| entry.manager == Write::MANAGER && entry.owns_keys(below_values(keys)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn notes(annotations: Value, spec: Value, owners: &[(&str, Value)]) -> Notes {
        let entry = |(manager, spec): &(&str, Value)| json!({"manager": manager, "fieldsV1": {"f:spec": spec}});
        let entries: Vec<Value> = owners.iter().map(entry).collect();
        Notes::of(&json!({"metadata": {"annotations": annotations, "managedFields": entries}, "spec": spec}))
    }

    #[test]
    fn a_suspend_that_is_gone_while_its_notes_remain_was_undone() {
        let noted = || json!({HELD_BY: "ana"});
        let owned = || json!({"f:suspend": {}});
        assert_eq!(notes(noted(), json!({"suspend": true}), &[("hrtop", owned())]).undone, None);
        assert_eq!(notes(noted(), json!({}), &[]).undone.unwrap().manager, None);
        let by_git = notes(noted(), json!({"suspend": false}), &[("kustomize-controller", owned())]);
        assert_eq!(by_git.undone.unwrap().manager.unwrap(), "kustomize-controller");
    }

    #[test]
    fn an_edit_is_undone_by_another_value_and_not_by_the_same() {
        let edit = || json!({EDIT: r#"{"by": "ana", "set": [["a"]], "removed": [["b"]]}"#});
        let owned = || json!({"f:values": {"f:a": {}}});
        let undone = |values: Value, owners: &[(&str, Value)]| {
            notes(edit(), json!({"values": values}), owners).undone.map(|undone| undone.paths[0].to_string())
        };
        assert_eq!(undone(json!({"a": 2}), &[("hrtop", owned()), ("git", owned())]), None);
        assert_eq!(undone(json!({"a": 1}), &[("git", owned())]).unwrap(), "a");
        assert_eq!(undone(json!({"a": 2, "b": 1}), &[("hrtop", owned())]).unwrap(), "b");
    }

    #[test]
    fn only_our_own_mark_is_our_hold() {
        assert_eq!(notes(json!({KUSTOMIZE_RECONCILE: "disabled"}), json!({}), &[]).git_hold, None);
        assert_eq!(notes(json!({GIT_HOLD: "{}"}), json!({}), &[]).git_hold, None);
        let held = notes(json!({KUSTOMIZE_RECONCILE: "disabled", GIT_HOLD: r#"{"by": "ana"}"#}), json!({}), &[]);
        assert_eq!(held.git_hold.unwrap().attribution.by, "ana");
    }
}
