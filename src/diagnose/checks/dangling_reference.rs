use crate::diagnose::broken::{Broken, broken_objects};
use crate::diagnose::{Cause, Check, Code, Facts, Finding, Severity, Stage, State};

pub const CODE: Code = &Check {
    name: "dangling-reference",
    meaning: "An object points at nothing, or a workload was left at zero.",
    severities: &[Severity::Critical, Severity::Warning],
    state: State::Degraded,
    stage: Some(Stage::Objects),
    ..Check::of(check)
};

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
