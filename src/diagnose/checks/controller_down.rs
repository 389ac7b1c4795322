//! No helm-controller is ready, so no HelmRelease's status is being kept up.

use crate::diagnose::{Code, Facts, Finding, Severity};
use crate::flux::Family;

pub fn check(facts: &Facts) -> Option<Finding> {
    facts.active_hr().filter(|hr| hr.key.family == Family::Flux)?;
    let controllers = || facts.fleet.controllers.values().map(AsRef::as_ref);
    let exists = facts
        .fleet
        .has_controller()
        .filter(|_| controllers().all(|controller: &crate::flux::Controller| controller.ready == 0))?;
    let fact = |found: &crate::flux::Controller| {
        format!("Deployment {}/{} has {} of {} pods ready", found.namespace, found.name, found.ready, found.wanted)
    };
    Some(
        Finding::new(
            Code::ControllerDown,
            Severity::Warning,
            "no helm-controller is ready, so this status may be out of date",
        )
        .proved(exists)
        .evidence(controllers().map(fact))
        .evidence((!exists).then_some("no Deployment is named or labelled helm-controller"))
        .root("helm-controller being down", None)
        .fix("Look at the controller's pods and log. Until it runs, nothing in Git is applied.", None),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::*;

    #[test]
    fn it_concerns_flux_releases_only() {
        assert!(Scene::managed(|hr| hr).controller(0).find(Code::ControllerDown).is_some());
        assert_eq!(Scene::managed(|hr| hr).findings(), []);
        assert_eq!(Scene::new([Rev::new(1)]).controller(0).findings(), []);
    }
}
