//! Which steps may be carried out at the same time.

use crate::action::context::CONCURRENCY;
use crate::action::op::Op;
use crate::action::plan::Step;
use crate::cluster::Resource;

/// How many of the first steps bring objects of one kind to their manifests. Helm orders kinds, because one kind may
/// need another, and it creates the objects of one kind together.
pub fn batch_length(steps: &[Step]) -> usize {
    let Some(kind) = steps.first().and_then(applied_kind) else { return 0 };
    steps.iter().take(CONCURRENCY).take_while(|step| applied_kind(step) == Some(kind)).count()
}

fn applied_kind(step: &Step) -> Option<&Resource> {
    let Op::Apply(apply) = &*step.op else { return None };
    // One that could not be rehearsed needs another object of the plan, so it waits for all that come before it.
    if apply.is_rehearsed { Some(&apply.address.resource) } else { None }
}
