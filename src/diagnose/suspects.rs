//! What may lie behind the trouble of a release: a node, an object that it needs, or a commit.

use jiff::{SignedDuration, Timestamp};

use super::{Facts, Root};
use crate::helm::Summary;
use crate::k8s::{Pod, PodFault};

/// A deploy that began no longer than this before the trouble is a suspect.
const JUST_BEFORE: SignedDuration = SignedDuration::from_mins(15);
/// Nothing ran before an install, so it is a suspect only if its pods never got going.
const FROM_THE_START: SignedDuration = SignedDuration::from_mins(2);
/// Helm stamps a revision with its own clock.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);

pub fn is_just_before(deploy: Timestamp, trouble: Timestamp) -> bool {
    (-CLOCK_SKEW..=JUST_BEFORE).contains(&trouble.duration_since(deploy))
}

/// What a pod's fault itself names. The pod is in `namespace`.
pub fn named_by(fault: &PodFault, namespace: &str) -> Option<Root> {
    match fault {
        PodFault::NodeLost { node } => (!node.is_empty()).then(|| Root::Node(node.clone())),
        _ => fault.blamed_object(namespace).map(Root::Object),
    }
}

/// The commit whose deploy began just before some trouble. If a pod has the trouble, that deploy must have made it.
pub fn commit_before(facts: &Facts, began: Option<Timestamp>, pod: Option<&Pod>) -> Option<Root> {
    let began = began?;
    let is_suspect = |revision: &Summary| revision.deployed_at.is_some_and(|time| is_just_before(time, began));
    let revisions = || facts.seen.revisions.iter();
    // One that began after the trouble is a suspect only by the clocks, so any other comes first.
    let is_earlier =
        |revision: &Summary| revision.deployed_at.is_some_and(|time| time.as_second() <= began.as_second());
    let deploy =
        revisions().find(|it| is_earlier(it) && is_suspect(it)).or_else(|| revisions().rfind(|it| is_suspect(it)))?;
    let made = pod.and_then(|pod| pod.created);
    // A rollback takes a while to replace the pods that the deploy made.
    let undoes = |it: &Summary| it.is_rollback() && it.has_worked() && (made.is_none() || made >= it.deployed_at);
    let is_undone = revisions().take_while(|it| it.revision() >= deploy.revision()).any(|it| undoes(it));
    let is_older_pod =
        made.zip(deploy.deployed_at).is_some_and(|(made, deployed)| deployed.duration_since(made) > CLOCK_SKEW);
    let origin = facts.seen.history().first_with_content_of(deploy);
    let has_run =
        origin.revision() == 1 && origin.deployed_at.is_some_and(|time| began.duration_since(time) > FROM_THE_START);
    if is_undone || is_older_pod || has_run || !is_suspect(origin) {
        return None;
    }
    facts.commits().get(&origin.revision()).cloned().map(Root::Commit)
}

/// The commit that a revision has its content from.
pub fn commit_behind(facts: &Facts, revision: &Summary) -> Option<Root> {
    let origin = facts.seen.history().first_with_content_of(revision);
    facts.commits().get(&origin.revision()).cloned().map(Root::Commit)
}

/// The commit that has changed the release, and that Flux has made no revision of.
pub fn undeployed_commit(facts: &Facts) -> Option<Root> {
    facts.inputs()?.undeployed_commit(&facts.seen.revisions).map(Root::Commit)
}
