use crate::diagnose::broken::{Broken, broken_objects};
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Severity, Stage, State};

pub const CODE: Code = &Check {
    name: "dangling-reference",
    meaning: "An object points at nothing, or a workload was left at zero.",
    explanation: EXPLANATION,
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Degraded,
    stage: Some(Stage::Objects),
    ..Check::of(check)
};

const EXPLANATION: &str = "\
The finding is critical if it leaves the release unable to serve. An object that has just been written gets 30
seconds, because Helm writes one object after another.

- `no-endpoints`: A Service's selector matches no pod. Make the selector and the pods' labels agree.
- `no-port`: A Service names a port that its pods lack, or an Ingress or a route names one that its Service lacks.
  Make the ports agree. A container can listen on a port that it does not declare, so a missing port number on a pod
  is only `likely`.
- `absent`: An Ingress, route, webhook, autoscaler or volume claim names something that does not exist. Or a
  workload's next pod needs a missing Secret, ConfigMap, volume claim or ServiceAccount. Create it, or correct the
  reference.
- `left-at-zero`: A workload was scaled to zero, although its chart wants pods. Find out why before you scale it up.

hrtop does not report:

- A Service for a role that no pod has at the moment, if another Service reaches the same pods.
- A Service without pods that is outside the release's namespace, or whose pods an operator is to make.
- A workload put at zero by KEDA, Flagger or a scaler that saves the earlier number of replicas.";

fn check(facts: &Facts) -> Option<Finding> {
    let broken: Vec<Broken> = broken_objects(facts).into_iter().filter(|it| it.root().dangling.is_some()).collect();
    let dangling = broken.first()?.root().dangling?;
    let advice = match dangling.cause {
        Cause::NoEndpoints => "Make the Service's selector and the pods' labels agree.",
        Cause::NoPort => "Make the two ports agree.",
        Cause::LeftAtZero => "Find out why it was scaled to zero. If it should run, scale it to at least one pod.",
        _ => "Create the missing object, or correct the reference to it.",
    };
    Some(Broken::finding(CODE, facts, &broken)?.cause(dangling.cause).proved(dangling.is_proved).fix(advice, None))
}
