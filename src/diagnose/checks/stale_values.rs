use crate::diagnose::{Cause, Check, Code, Facts, Finding, Gap, Remedy, Severity, Stage, State};
use crate::flux::Unowned;
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "stale-values",
    meaning: "The HelmRelease has values that Git does not control.",
    explanation: EXPLANATION,
    fix: Some("Removes those values"),
    severities: &[Severity::Warning, Severity::Info],
    state: State::Outdated,
    stage: Some(Stage::HelmRelease),
    gap: |_| Some(Gap::Values),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A tool that applies a HelmRelease removes only the fields that it owns as a field manager. Any other key in
`spec.values` stays, even after you delete it from Git. `hrtop diff git NAME` shows whether Git still has these
keys.

- `unowned`: No field manager owns the key. Run the fix.
- `set-by-hand`: Another field manager, such as `kubectl-edit`, owns the key. Run the fix, or add the key to Git to
  keep it.
- `at-risk`: The tool owns `spec.values` as a whole but none of its keys, so a key that you delete from Git would
  stay. Make any harmless change to the HelmRelease in Git, and check again. The severity is info.

The cluster does not show whether a key was changed or added. So the fix first has the Kustomization apply the
HelmRelease from Git, which resets the keys that Git sets. It then removes the rest, which starts an upgrade.

The fix refuses while the Kustomization is suspended, ignores the key, or is told to skip the HelmRelease. If
another tool applies the HelmRelease, that tool must have applied it again since the key was set. Keys are not
reported while the HelmRelease has a hold.

Do not delete the HelmRelease to start again, because Flux would uninstall the release.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.hr()?;
    let applier = &hr.applier;
    let manager = &applier.manager;
    if applier.owns_values_whole {
        return Some(at_risk(manager));
    }
    // The hold explains these keys, and Git has had no chance to take them back.
    if applier.unowned.is_empty() || hr.notes.git_hold.is_some() {
        return None;
    }
    // A Kustomization can be made to show which keys it sets. Any other applier must have shown it already.
    let is_provable =
        applier.kustomization().is_some() || applier.unowned.iter().all(|key| applier.has_passed_over(key));
    let can_fix = applier.opt_out.is_none() && is_provable;
    let advice = if can_fix {
        "Let hrtop put these keys under Git's control again. A key that is not in Git is then removed, which \
        starts an upgrade. To keep a key, add it in Git first."
    } else {
        "Apply this HelmRelease from Git again, which resets the keys that Git sets. Then check whether this \
        finding remains."
    };
    let paths: Vec<_> = applier.unowned.iter().map(|unowned| unowned.path.clone()).collect();
    let owners = applier.unowned.iter().take(8).map(|Unowned { path, manager: owner, .. }| {
        format!("spec.values.{path} is owned by {}, not by {manager}", owner.as_deref().unwrap_or("no field manager"))
    });
    let is_by_hand = applier.unowned.iter().all(|unowned| unowned.manager.is_some());
    let summary = format!("the HelmRelease has values that Git does not control: {}", some_of(&paths, 2));
    let finding = Finding::new(CODE, Severity::Warning, summary)
        .cause(if is_by_hand { Cause::SetByHand } else { Cause::Unowned })
        .evidence(owners);
    Some(finding.fix(advice, can_fix.then_some(Remedy::RemoveValues(paths))))
}

fn at_risk(manager: &str) -> Finding {
    let advice = "Make any harmless change to this HelmRelease in Git, so that Kubernetes records a field manager for \
        each key. Then check whether this finding remains.";
    Finding::new(CODE, Severity::Info, "removing a key from its values in Git would have no effect")
        .cause(Cause::AtRisk)
        .evidence([format!(
            "in metadata.managedFields, {manager} owns spec.values as a whole, but none of the keys in it"
        )])
        .fix(advice, None)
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
        .find(CODE)
    }

    #[test]
    fn a_key_that_the_applier_does_not_own_is_stale() {
        assert_eq!(
            finding(json!({"f:a": {}})).unwrap().remedy,
            Some(Remedy::RemoveValues(vec![crate::json::FieldPath::of_keys(["b", "c.d"])]))
        );
        assert_eq!(finding(json!({})).unwrap().cause, Some(Cause::AtRisk));
    }

    #[test]
    fn owned_keys_and_objects_without_an_applier_are_fine() {
        assert_eq!(finding(json!({"f:a": {}, "f:b": {"f:c.d": {}}})), None);
        assert_eq!(Scene::managed(|hr| hr.with("spec.values.a", 1)).findings(), []);
    }
}
