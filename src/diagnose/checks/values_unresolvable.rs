use crate::cluster::Address;
use crate::diagnose::root::Root;
use crate::diagnose::suspects::undeployed_commit;
use crate::diagnose::{Check, Code, Facts, Finding, Gap, Severity, Stage, State};
use crate::flux::{HelmRelease, Obstacle};
use crate::k8s::ObjectId;

pub const CODE: Code = &Check {
    name: "values-unresolvable",
    meaning: "A `valuesFrom` reference cannot be used.",
    explanation: EXPLANATION,
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Blocked,
    stage: Some(Stage::HelmRelease),
    gap: |_| Some(Gap::Desired),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
A ConfigMap or Secret in `valuesFrom` does not exist, lacks the key, or has content that Flux cannot use. Running
pods are not affected. The finding is a warning until helm-controller has failed because of it, and then critical.

1. Create or correct the object in the HelmRelease's namespace. With a `targetPath`, Helm reads a comma in the
   content as a separator, so escape it or set `literal`.
2. Check the result with `hrtop diff desired NAME`, and then run `hrtop reconcile NAME`.

If kustomize generates the object with a hash in its name, the finding says so. Add a `nameReference` for
`spec/valuesFrom/name`, or set `disableNameSuffixHash`.

Do not mark the reference as optional to get past the error. Flux would then deploy without those values.";

/// kustomize writes a hash in ten of these.
const HASH_LETTERS: &str = "2456789bcdfghkmt";
const HASH_LENGTH: usize = 10;

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr()?;
    let problems: Vec<&String> = facts.seen.desired.iter().flat_map(|desired| &desired.problems).collect();
    let reported = hr.blocked_by(Obstacle::Values);
    let first = problems.first().copied().or(reported.map(|ready| &ready.message))?;
    let severity = if reported.is_some() { Severity::Critical } else { Severity::Warning };
    let unusable = facts.seen.desired.as_ref().and_then(|desired| desired.unusable.clone());
    let advice = format!(
        "In namespace {}, create or correct the ConfigMap or Secret that spec.valuesFrom names, then reconcile. \
        If you mark it optional instead, Flux deploys without those values.",
        hr.key.namespace
    );
    let finding = Finding::new(CODE, severity, format!("its values cannot be built: {first}"))
        .roots(unusable.map(Root::Object).into_iter().chain(undeployed_commit(facts)))
        .since(reported.and_then(|ready| ready.since))
        .evidence(problems)
        .evidence(reported.map(|ready| facts.quote(ready)));
    let Some((wanted, generated)) = generated_twin(facts, hr) else { return Some(finding.fix(advice, None)) };
    let advice = "In the kustomization.yaml that generates it, add a nameReference for spec/valuesFrom/name under \
                  `configurations`, or set disableNameSuffixHash. One that is made by hand would not follow Git.";
    let twin = format!("{generated} exists, and seems to be {wanted} with the hash that kustomize adds to its name");
    Some(finding.evidence([twin]).fix(advice, None))
}

/// A missing object, and the newest one that a generator has made under its name.
fn generated_twin<'a>(facts: &Facts, hr: &'a HelmRelease) -> Option<(&'a Address, ObjectId)> {
    let objects = &facts.store.objects;
    let mut references = hr.values_from.iter().filter_map(|reference| reference.address());
    references.find_map(|address| {
        let prefix = format!("{}-", address.name);
        let is_hash = |suffix: &str| suffix.len() == HASH_LENGTH && suffix.chars().all(|it| HASH_LETTERS.contains(it));
        let named = objects.of_kind(address.resource.clone().into(), &address.namespace, &prefix);
        let twins = named.filter(|object| object.name.strip_prefix(&prefix).is_some_and(is_hash));
        let twin = twins.max_by_key(|object| object.created)?.id();
        objects.get(&ObjectId::at(address)).is_none().then_some((address, twin))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::DesiredFacts;
    use crate::diagnose::testing::*;

    #[test]
    fn a_broken_reference_is_found_before_the_controller_meets_it() {
        let scene = |problems: Vec<String>| {
            Scene::managed(|hr| hr)
                .seeing(|seen| seen.desired = Some(DesiredFacts { problems, ..DesiredFacts::default() }))
        };
        assert_eq!(scene(vec!["gone".into()]).find(CODE).unwrap().severity, Severity::Warning);
        assert_eq!(scene(Vec::new()).findings(), []);
    }

    #[test]
    fn the_controllers_own_error_is_not_also_a_failed_release() {
        let findings = Scene::managed(|hr| hr.condition("Ready", "False", "ValuesError", "not found", 5)).findings();
        assert_eq!(findings.iter().map(|finding| finding.code).collect::<Vec<_>>(), [CODE]);
    }
}
