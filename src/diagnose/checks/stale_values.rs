//! Values that Git can no longer remove, because its applier does not own them.

use crate::diagnose::{Code, Facts, Finding, Remedy, Severity};
use crate::flux::Unowned;
use crate::text::some_of;

pub fn check(facts: &Facts) -> Option<Finding> {
    let applier = &facts.hr()?.applier;
    if applier.owns_values_whole {
        return Some(
            Finding::new(Code::StaleValues, Severity::Info, "a key removed from its values in Git would stay in force")
                .cause("at-risk")
                .evidence([format!("{} owns spec.values only as a whole, and none of its keys", applier.manager)])
                .fix("Make any harmless change to this HelmRelease in Git, so that each key gets an owner, then look again.", None),
        );
    }
    // The hold explains these keys, and Git has had no chance to take them back.
    if applier.unowned.is_empty() || facts.hr()?.notes.git_hold.is_some() {
        return None;
    }
    // A Kustomization can be made to show which keys it sets. Any other applier must have shown it already.
    let is_provable = applier.kustomization.is_some() || applier.unowned.iter().all(|key| applier.has_passed_over(key));
    let can_fix = applier.opt_out.is_none() && is_provable;
    let advice = if can_fix {
        "Hand these keys back to Git. Those that Git does not set are removed, which starts an upgrade; to keep one, add it in Git."
    } else {
        "Let Git be applied to it again, which takes back the keys that Git sets. Then look again."
    };
    let paths: Vec<_> = applier.unowned.iter().map(|unowned| unowned.path.clone()).collect();
    let fact = |Unowned { path, manager, .. }: &Unowned| {
        format!(
            "spec.values.{path} is owned by {}, not by {}",
            manager.as_deref().unwrap_or("no field manager"),
            applier.manager
        )
    };
    Some(
        Finding::new(
            Code::StaleValues,
            Severity::Warning,
            format!("Git does not control {} in its values", some_of(&paths, 2)),
        )
        .cause(if applier.unowned.iter().all(|unowned| unowned.manager.is_some()) { "set-by-hand" } else { "unowned" })
        .evidence(applier.unowned.iter().take(8).map(fact))
        .fix(advice, can_fix.then_some(Remedy::RemoveValues(paths))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;
    use serde_json::{Value, json};

    fn finding(owned: Value) -> Option<Finding> {
        let entry = json!({"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": {"f:spec": {"f:values": owned}}});
        Scene::managed(|hr| {
            hr.with("spec.values", json!({"a": 1, "b": {"c.d": 2}})).with("metadata.managedFields", vec![entry])
        })
        .find(Code::StaleValues)
    }

    #[test]
    fn a_key_that_the_applier_does_not_own_is_stale() {
        assert_eq!(
            finding(json!({"f:a": {}})).unwrap().remedy,
            Some(Remedy::RemoveValues(vec![crate::json::FieldPath::of_keys(["b", "c.d"])]))
        );
        assert_eq!(finding(json!({})).unwrap().cause, Some("at-risk"));
    }

    #[test]
    fn owned_keys_and_objects_without_an_applier_are_fine() {
        assert_eq!(finding(json!({"f:a": {}, "f:b": {"f:c.d": {}}})), None);
        assert_eq!(Scene::managed(|hr| hr.with("spec.values.a", 1)).findings(), []);
    }
}
