//! Puts into words why a workload is short of pods, since when, and whether a deploy came just before.

use jiff::Timestamp;

use super::cause::advice_for;
use super::facts::Facts;
use super::finding::{Code, Finding, Remedy, Severity};
use super::health::WorkloadHealth;
use super::objects::Member;
use super::root::Root;
use super::suspects::{commit_before, is_just_before, named_by};
use super::trouble::Trouble;
use crate::cluster::Resource;
use crate::helm::Status;
use crate::k8s::{FaultKind, LiveWorkload, ObjectId, PodFault};
use crate::text::{age, count};

/// Whether the release is still being installed. Nobody has lost a service that never ran.
pub fn is_first_deploy(facts: &Facts) -> bool {
    let records = &facts.release.records;
    let has_run = records.iter().any(|record| matches!(record.status, Status::Deployed | Status::Superseded));
    let is_controller_trying = facts.active_hr().is_some_and(|hr| hr.given_up().is_none() && !hr.is_ready());
    let is_leaving = facts.hr().is_some_and(|hr| hr.deleting_since.is_some());
    !has_run && !is_leaving && (facts.status().is_in_flight() || is_controller_trying)
}

/// Returns `None` if no workload is given.
pub fn describe_outage(
    facts: &Facts,
    code: Code,
    severity: Severity,
    troubled: &[(&WorkloadHealth, &Trouble)],
) -> Option<Finding> {
    let (worst, trouble) = troubled.iter().min_by_key(|(_, trouble)| trouble.kind())?;
    let workload = &worst.workload;
    let wanted = workload.wanted;
    // Old pods may have served while a new one was already in trouble. A crash loop, though, is available at times.
    let is_crash = trouble.fault.as_ref().is_some_and(PodFault::is_crash);
    let down_since = workload.unavailable_since.filter(|_| workload.ready == 0 && !is_crash);
    let duration = age(trouble.since.max(down_since), facts.now);
    let shortage = match (workload.ready, trouble.since) {
        (0, None) => "is down".into(),
        (0, Some(_)) => format!("has been down for {duration}"),
        (ready, None) => format!("has only {ready} of {wanted} pods ready"),
        (ready, Some(_)) => format!("has had only {ready} of {wanted} pods ready for {duration}"),
    };
    let root = root_causes(facts, workload, trouble).into_iter().next();
    let reason = root.map_or_else(|| reason(trouble), |root| facts.objects.describe(root));
    let mut summary = format!("{reason}; {} {shortage}", workload.key);
    let deploy = last_deploy(facts);
    let blocker = trouble.blocking_pod(workload);
    let is_elsewhere = root.is_some() || trouble.kind().is_of_node();
    let is_recent = |began: Timestamp| trouble.since.is_some_and(|since| is_just_before(began, since));
    let suspect =
        deploy.filter(|(_, began)| is_recent(*began) && !is_elsewhere && !has_old_template(workload, trouble));
    let restored = facts.newest().filter(|newest| newest.has_worked()).and_then(|newest| newest.rollback_of());
    match (suspect, deploy) {
        _ if has_old_template(workload, trouble) => summary += ", in a pod that still has an earlier template",
        _ if is_elsewhere => {}
        (Some(_), _) if let Some(restored) = restored => {
            summary += &format!(", in the version that it was rolled back to, that of revision {restored}")
        }
        (Some((1, _)), _) => summary += ", starting just after the install",
        (Some((revision, _)), _) => summary += &format!(", starting just after revision {revision}"),
        (None, Some((_, began))) if Some(began) < trouble.since => summary += ", with no recent deploy",
        (None, Some((revision, _))) if trouble.since.is_some() => {
            summary += &format!(", starting before revision {revision}")
        }
        (None, _) => {}
    }
    let finding = Finding::new(code, severity, summary).cause(trouble.kind()).since(trouble.since.max(down_since));
    let mut finding = finding.roots(roots_of(facts, workload, trouble));
    for (it, trouble) in troubled {
        finding = finding.evidence(evidence(facts, it, trouble));
    }
    if let Some((revision, began)) = deploy {
        let verb = if facts.status() == Status::Deployed { "was deployed" } else { "was started" };
        finding = finding.evidence([format!("revision {revision} {verb} {}", facts.ago(Some(began)))]);
    }
    if let Some(pod) = blocker {
        let advice = format!(
            "{} already has a newer template, and does not replace a pod that is not ready. Delete {}, so that it is \
             made again from that template.",
            workload.key, pod.address
        );
        return Some(finding.fix(advice, Remedy::DeletePod(ObjectId::at(&pod.address))));
    }
    if let Some(root) = root.filter(|_| trouble.kind() == FaultKind::MissingConfig) {
        return Some(finding.fix(format!("Fix what {} reports. The pods start by themselves then.", root.id), None));
    }
    let advice = advice_for(trouble.kind());
    Some(match suspect.and_then(|(revision, _)| good_revision_before(facts, revision)) {
        Some(good) => finding.fix(
            format!(
                "{advice} If the last deploy caused this, roll back to revision {good}. A rollback does not \
                undo a database migration."
            ),
            Remedy::RollBack(good),
        ),
        None => finding.fix(advice, None),
    })
}

/// What other releases may have in common with this trouble.
pub fn roots_of(facts: &Facts, workload: &LiveWorkload, trouble: &Trouble) -> Vec<Root> {
    let needed = root_causes(facts, workload, trouble).first().map(|member| Root::Object(member.id.clone()));
    let named = trouble.fault.as_ref().and_then(|fault| named_by(fault, &workload.key.namespace));
    let mut roots = Vec::from_iter(needed.or(named));
    if !trouble.kind().is_of_node() && !has_old_template(workload, trouble) {
        // Pods come and go in a workload that stays down, and a later deploy is not to blame for that.
        let began = workload.unavailable_since.filter(|_| workload.ready == 0).into_iter().chain(trouble.since).min();
        roots.extend(commit_before(facts, began, trouble.pod.as_ref()));
    }
    roots
}

/// The broken objects that keep the workload's pods from a Secret or a volume.
pub fn root_causes<'a>(facts: &'a Facts, workload: &LiveWorkload, trouble: &Trouble) -> Vec<&'a Member> {
    let objects = &facts.objects;
    let is_meant = |first: &&Member| match trouble.kind() {
        FaultKind::MissingConfig => first.id.kind != Resource::CLAIM.kind,
        FaultKind::UnboundClaim => first.id.kind == Resource::CLAIM.kind,
        _ => false,
    };
    let below = objects.place_of(&workload.key.id()).into_iter().flat_map(|place| objects.broken_below(place));
    let chains = below.map(|below| objects.chain_from(below)).filter(|chain| chain.first().is_some_and(is_meant));
    chains.filter_map(|chain| chain.last().copied()).collect()
}

fn has_old_template(workload: &LiveWorkload, trouble: &Trouble) -> bool {
    trouble.pod.as_ref().is_some_and(|pod| workload.has_outgrown(pod))
}

/// The fault in a few words.
pub fn reason(trouble: &Trouble) -> String {
    let Some(fault) = &trouble.fault else { return "pods are not ready".into() };
    let reason = match (fault, fault.kind()) {
        (PodFault::ImagePull { image, .. }, _) => format!("cannot pull {image}"),
        (PodFault::CrashLoop(exit) | PodFault::ContainerFailed(exit), FaultKind::Crash) => {
            format!("crash loop ({exit})")
        }
        (PodFault::CannotStart { message, .. }, FaultKind::MissingConfig) => message.clone(),
        (_, FaultKind::OutOfMemory) => "out of memory".into(),
        (_, FaultKind::Quota) => "the namespace's quota rejects its pods".into(),
        (_, FaultKind::UnboundClaim) => match trouble.pod.as_ref().map(|pod| pod.claims.as_slice()) {
            Some([claim]) => format!("the volume claim {claim} is not bound"),
            _ => "a volume claim is not bound".into(),
        },
        (PodFault::Unschedulable { message }, _) if message.contains("Insufficient memory") => {
            "its pods cannot be scheduled (insufficient memory)".into()
        }
        (PodFault::Unschedulable { message }, _) if message.contains("Insufficient cpu") => {
            "its pods cannot be scheduled (insufficient CPU)".into()
        }
        (_, FaultKind::Unschedulable) => "its pods cannot be scheduled".into(),
        (PodFault::NodeLost { node }, _) if !node.is_empty() => format!("node {node} is not ready"),
        _ => format!("a pod {fault}"),
    };
    let Some(pod) = &trouble.pod else { return reason };
    let reason = reason + &pod.container_role.naming(&pod.container);
    match usize::try_from(pod.restarts) {
        Ok(restarts @ 1..) => format!("{reason}, {}", count(restarts, "restart")),
        _ => reason,
    }
}

pub fn evidence(facts: &Facts, health: &WorkloadHealth, trouble: &Trouble) -> Vec<String> {
    let workload = &health.workload;
    let since =
        trouble.since.map(|since| format!("; the problem began {}", facts.ago(Some(since)))).unwrap_or_default();
    let mut evidence = vec![format!("{} has {} of {} pods ready", workload.key, workload.ready, workload.wanted)];
    match (&trouble.pod, &trouble.fault) {
        (Some(pod), Some(fault)) => {
            evidence.push(format!("{} {fault}{}{since}", pod.address, pod.container_role.naming(&pod.container)))
        }
        (None, Some(fault)) => evidence.push(format!("a pod {fault}")),
        (_, None) => evidence.push(format!("no pod or event gives a reason{since}")),
    }
    if trouble.kind() == FaultKind::UnboundClaim {
        let claims = trouble.pod.iter().flat_map(|pod| &pod.claims);
        evidence.extend(claims.map(|claim| describe_claim(facts, &workload.key.namespace, claim)));
    }
    let objects = &facts.objects;
    let owners =
        objects.place_of(&workload.key.id()).into_iter().flat_map(|place| objects.tree.ancestry(place).skip(1));
    for owner in owners.filter_map(|place| objects.tree.members.get(place)) {
        evidence.push(format!("it belongs to {}", objects.describe(owner)));
    }
    evidence
        .extend(root_causes(facts, workload, trouble).into_iter().take(3).map(|root| objects.describe_with_age(root)));
    evidence
}

fn describe_claim(facts: &Facts, namespace: &str, claim: &str) -> String {
    let events = facts.seen.events.iter().filter(|event| event.concerns("PersistentVolumeClaim", namespace, claim));
    match events.max_by_key(|event| event.last_seen) {
        Some(event) => format!("an event of PersistentVolumeClaim/{claim} says: {}", event.message),
        None => format!("it mounts PersistentVolumeClaim/{claim}"),
    }
}

/// The newest revision's number, and when it began.
fn last_deploy(facts: &Facts) -> Option<(u32, Timestamp)> {
    let record = facts.release.newest()?;
    let began = facts.newest().and_then(|newest| newest.deployed_at).or(record.created)?;
    Some((record.revision, began))
}

/// Returns `None` after a rollback too, since the revision before that is the one that someone wanted rid of.
fn good_revision_before(facts: &Facts, revision: u32) -> Option<u32> {
    let newest = facts.newest()?;
    if newest.rollback_of().is_some() {
        return None;
    }
    facts
        .seen
        .history()
        .last_good_before(revision)
        .filter(|good| facts.can_roll_back_to(good))
        .map(|good| good.revision())
}
