use crate::diagnose::broken::{Broken, broken_objects};
use crate::diagnose::cause::advice_for;
use crate::diagnose::objects::Sight;
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Remedy, Severity, Stage, State};
use crate::k8s::PodFault;

pub const CODE: Code = &Check {
    name: "object-unhealthy",
    meaning: "An object says that it has failed, or has waited too long.",
    explanation: EXPLANATION,
    fix: Some("Recreates a deleted object"),
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Degraded,
    stage: Some(Stage::Objects),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The finding quotes the deepest broken object, which is the cause, and lists the way down to it. It is critical if it
leaves the release unable to serve. `hrtop explain objects` says when an object counts as broken.

- `object-not-ready`: Fix what the object reports. Its events and its controller's log may say more.
- `absent`: An object of the manifest was deleted. The fix creates it again, in the way that `hrtop explain drift`
  describes. There is no fix while one of the release's CRDs is missing, or for a Helm 2 release.
- `kind-not-served`: The object's CRD was deleted. Install it again. Until then Helm can neither upgrade nor
  uninstall the release.

The broken object can also be the pod of a Job or an operator. `hrtop explain service-down` lists the causes.

A deleted object without a status, such as a ConfigMap, is reported here only if a pod needs it. Otherwise its
deletion is `drift`.";

fn check(facts: &Facts) -> Option<Finding> {
    let broken: Vec<Broken> = broken_objects(facts).into_iter().filter(|it| it.root().dangling.is_none()).collect();
    let first = broken.first()?;
    let root = first.root();
    let finding = Broken::finding(CODE, facts, &broken)?;
    let fault = first.fault(facts);
    Some(match (&root.sight, fault.as_ref().map(PodFault::kind)) {
        (_, Some(kind)) => finding.cause(kind).fix(advice_for(kind), None),
        (Sight::Gone, _) => finding.cause(Cause::Absent).fix(
            "Restore what Helm deployed. If the deletion was intended, remove the object from the chart instead.",
            can_restore(facts).then_some(Remedy::RestoreDrift),
        ),
        (Sight::KindGone, _) => finding.cause(Cause::KindNotServed).fix(
            format!(
                "Install the CRD of {} again. Until then Helm can neither upgrade nor uninstall the release.",
                root.id.kind
            ),
            None,
        ),
        _ => {
            let advice = format!("Fix what {} reports. Its events and its controller's log may say more.", root.id);
            finding.cause(Cause::ObjectNotReady).fix(advice, None)
        }
    })
}

/// The plan needs every kind of the manifest.
fn can_restore(facts: &Facts) -> bool {
    let is_served = facts.objects.tree.members.iter().all(|member| !matches!(member.sight, Sight::KindGone));
    is_served && facts.release.storage().is_some_and(|key| !key.driver.is_helm2())
}
