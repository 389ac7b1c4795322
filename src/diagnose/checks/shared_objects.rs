use crate::diagnose::{Check, Code, Facts, Finding, Severity, State};
use crate::text::some_of;

pub const CODE: Code = &Check {
    name: "shared-objects",
    meaning: "Two releases contain the same object.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning],
    state: State::Risky,
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The object is in both manifests, so each upgrade overwrites the other release's version of it.

Do not run `helm uninstall` on either release, because that deletes the shared object. If one release is no longer
needed, run `hrtop cleanup NAME` on it, which keeps shared objects and data. If you need both, rename the object in
the values of one of them.";

fn check(facts: &Facts) -> Option<Finding> {
    let (_, other) = facts.shared.first()?;
    let objects = some_of(facts.shared.iter().filter(|(_, with)| with == other).map(|(id, _)| id), 2);
    let each =
        facts.shared.iter().take(8).map(|(id, other)| format!("{id} is also in the manifest of release {other}"));
    let advice = "Do not run `helm uninstall` on either release, because it deletes the objects that they \
        share. If one release is no longer needed, clean it up with hrtop. Otherwise rename the objects in Git.";
    let summary = format!("shares {objects} with release {}", other.name);
    Some(Finding::new(CODE, Severity::Warning, summary).evidence(each).fix(advice, None))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn the_same_name_is_shared_only_in_the_same_namespace() {
        let with = |namespace: &str| {
            Scene::new([Rev::new(1)])
                .other_release(Rev::new(1).with("name", "twin").with("namespace", namespace))
                .find(CODE)
        };
        assert_eq!(with("shop").unwrap().summary, "shares ConfigMap/web, Deployment/web with release twin");
        assert_eq!(with("other"), None);
    }
}
