use crate::diagnose::git_chain::other_controllers_needed;
use crate::diagnose::root::Root;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Severity, Stage, State};
use crate::flux::{Component, Controller, HelmRelease};

pub const CODE: Code = &Check {
    name: "controller-down",
    meaning: "A Flux controller is not running.",
    explanation: EXPLANATION,
    severities: &[Severity::Warning],
    state: State::Stale,
    stage: Some(Stage::HelmRelease),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
Check the controller's pods and its log. A common reason is that it ran out of memory. The release's own pods are
not affected.

If the finding has no cause, helm-controller has no ready pod. Nothing is upgraded, and every HelmRelease's status
may be out of date. If hrtop finds no helm-controller at all, the finding is only `likely`, because it may run under
another name.

- `shard`: No helm-controller watches this HelmRelease's namespace and labels, or the shard that does has no ready
  pod. Check `--watch-label-selector`.
- `source-controller`: That controller is down, so no new commit or chart is fetched.
- `kustomize-controller`: That controller is down, so no change in Git is applied. This is reported on the releases
  that a Kustomization applies.";

const ADVICE: &str =
    "Look at the controller's pods and their logs. Until it runs again, changes in Git are not applied.";

fn check(facts: &Facts) -> Option<Finding> {
    let hr = facts.active_hr().filter(|hr| hr.controller.is_run_by_helm_controller)?;
    helm_controller(facts, hr).or_else(|| other_controller(facts))
}

fn helm_controller(facts: &Facts, hr: &HelmRelease) -> Option<Finding> {
    let exists = facts.store.has_controller()?;
    let own = facts.store.controllers_of(Component::Helm, &hr.key.namespace, &hr.labels);
    // Controllers that could not be listed may be the ones that watch it.
    if own.iter().any(|controller| controller.ready > 0) || (own.is_empty() && !facts.store.sees_all_controllers()) {
        return None;
    }
    let is_elsewhere = exists && own.iter().all(|controller| controller.is_shard());
    let name = match hr.labels.get(Controller::SHARD) {
        Some(shard) if is_elsewhere => format!("helm-controller of shard {shard}"),
        None if is_elsewhere => "helm-controller that watches it".into(),
        Some(_) | None => "helm-controller".into(),
    };
    let summary = format!("no {name} is ready, so this status may be out of date");
    let mut finding = down(summary, &own).proved(exists).roots([Root::Controller(name)]);
    if is_elsewhere {
        finding = finding.cause(Cause::Shard);
    }
    Some(match (exists, own.is_empty()) {
        (false, _) => finding.evidence(["no Deployment is named or labelled helm-controller"]),
        (true, true) => {
            finding.evidence(["no helm-controller is configured to watch this HelmRelease's namespace and labels"])
        }
        (true, false) => finding,
    })
}

/// These may run under any name or in another cluster, so finding none says nothing.
fn other_controller(facts: &Facts) -> Option<Finding> {
    let is_down = |controller: &Controller| controller.ready == 0;
    let mut others = facts.store.controllers(Component::Source).chain(facts.store.controllers(Component::Kustomize));
    if !others.any(is_down) {
        return None;
    }
    for (component, namespace, labels) in other_controllers_needed(facts) {
        let own = facts.store.controllers_of(component, &namespace, &labels);
        if own.is_empty() || !own.iter().all(|controller| is_down(controller)) {
            continue;
        }
        let (cause, effect) = match component {
            Component::Source => (Cause::SourceController, "no new commit or chart is fetched"),
            Component::Kustomize | Component::Helm => (Cause::KustomizeController, "no change in Git is applied"),
        };
        let finding = down(format!("no {component} is ready, so {effect}"), &own);
        return Some(finding.cause(cause).roots([Root::Controller(component.to_string())]));
    }
    None
}

fn down(summary: String, controllers: &[&Controller]) -> Finding {
    let pods = controllers.iter().map(|Controller { namespace, name, ready, wanted, .. }| {
        format!("Deployment {namespace}/{name} has {ready} of {wanted} pods ready")
    });
    Finding::new(CODE, Severity::Warning, summary).evidence(pods).fix(ADVICE, None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn it_concerns_flux_releases_only() {
        assert!(Scene::managed(|hr| hr).controller(0).find(CODE).is_some());
        assert_eq!(Scene::managed(|hr| hr).findings(), []);
        assert_eq!(Scene::new([Rev::new(1)]).controller(0).findings(), []);
    }

    #[test]
    fn a_release_depends_on_the_controller_of_its_own_shard() {
        let shard = |key: &str| serde_json::json!({Controller::SHARD: key});
        let cause = |labels| {
            let scene = Scene::managed(|hr| hr.with("metadata.labels", labels))
                .other_controller("helm-controller", "helm-controller", 1, "!sharding.fluxcd.io/key")
                .other_controller("helm-controller", "one", 0, "sharding.fluxcd.io/key=one")
                .other_controller("helm-controller", "two", 1, "sharding.fluxcd.io/key=two");
            scene.find(CODE).and_then(|finding| finding.cause)
        };
        let causes = [serde_json::json!({}), shard("one"), shard("two"), shard("none")].map(cause);
        assert_eq!(causes, [None, Some(Cause::Shard), None, Some(Cause::Shard)]);
    }

    #[test]
    fn kustomize_controller_matters_only_to_what_a_kustomization_applies() {
        let without = |name| move |scene: Scene| scene.other_controller(name, name, 0, "").find(CODE);
        let applied = || Scene::managed(|hr| hr.with("metadata.labels", applied_by("apps")));
        assert_eq!(without("kustomize-controller")(applied()).unwrap().cause, Some(Cause::KustomizeController));
        assert_eq!(without("kustomize-controller")(Scene::managed(|hr| hr)), None);
        assert_eq!(without("source-controller")(applied()).unwrap().cause, Some(Cause::SourceController));
    }
}
