//! The broken objects that no finding about a workload or a failure tells of, each with its deepest cause.

use super::facts::Facts;
use super::failure::Failure;
use super::finding::{Code, Finding, Severity};
use super::objects::{Member, Relation, Sight};
use super::outage::{is_first_deploy, root_causes};
use super::root::Root;
use super::suspects::{commit_before, named_by};
use crate::helm::Status;
use crate::k8s::{Event, ObjectId, ObjectStatus, PodFault};
use crate::text::count;

const MOST_SHOWN: usize = 8;

/// From an object of the release down to the cause. It is never empty.
pub struct Broken<'a> {
    top: &'a Member,
    below: Vec<&'a Member>,
}

/// Those that say most come first.
pub fn broken_objects<'a>(facts: &'a Facts) -> Vec<Broken<'a>> {
    let is_leaving = facts.status() == Status::Uninstalling || facts.hr().is_some_and(|hr| hr.deleting_since.is_some());
    // Nobody has lost what never ran, or what was meant to go.
    if is_first_deploy(facts) && facts.status().is_in_flight() || is_leaving || facts.is_left_over() {
        return Vec::new();
    }
    let objects = &facts.objects;
    let mut told: Vec<ObjectId> = facts.health.missing.iter().map(|key| key.id()).collect();
    for (it, trouble) in facts.health.troubled() {
        told.push(it.workload.key.id());
        told.extend(root_causes(facts, &it.workload, trouble).into_iter().map(|root| root.id.clone()));
    }
    if facts.status() == Status::Failed && !facts.health.is_cut_off() {
        told.extend(Failure::of(facts).object);
    }
    let mut found = Vec::new();
    for (place, top) in objects.having(ObjectStatus::Broken).filter(|(_, it)| it.relation != Relation::Owned) {
        let below: Vec<&Member> = objects.chain_from(place).into_iter().skip(1).collect();
        let is_told = told.contains(&top.id) || below.iter().any(|member| told.contains(&member.id));
        if !is_told {
            told.push(below.last().unwrap_or(&top).id.clone());
            found.push(Broken { top, below });
        }
    }
    // A reference to an object that is gone follows from that.
    let gone: Vec<&ObjectId> =
        found.iter().filter(|it| matches!(it.top.sight, Sight::Gone)).map(|it| &it.top.id).collect();
    found.retain(|it| {
        let mut needs = it.top.sight.object().into_iter().flat_map(|object| &object.needs);
        it.top.dangling.is_none() || !needs.any(|need| gone.contains(&&need.target))
    });
    // A failed run does not stop a release from serving, so it comes last.
    found.sort_by_key(|it| {
        let is_run = matches!(it.top.id.kind.as_str(), "CronJob" | "Job");
        (is_run, it.below.is_empty(), it.root().dangling.is_some_and(|dangling| !dangling.is_proved))
    });
    found
}

impl<'a> Broken<'a> {
    pub fn root(&self) -> &'a Member {
        self.below.last().unwrap_or(&self.top)
    }

    /// The newest warning about the cause, if that adds to what it says itself.
    fn last_warning<'f>(&self, facts: &Facts<'f>) -> Option<&'f Event> {
        let Member { id, judgement, .. } = self.root();
        let is_about = |it: &&Event| it.object.name == id.name && it.concerns(&id.kind, &id.namespace, &id.name);
        let warnings = facts.seen.events.iter().filter(is_about).filter(|event| event.is_warning);
        warnings.max_by_key(|event| event.last_seen).filter(|event| !judgement.detail.contains(&event.message))
    }

    /// Why the server will not make the pods of a Job that has none.
    fn refusal(&self, facts: &Facts) -> Option<PodFault> {
        PodFault::from_event(self.last_warning(facts).filter(|event| event.object.kind == "Job")?)
    }

    /// What is wrong with the pod at the root, or keeps it from being made.
    pub fn fault(&self, facts: &Facts) -> Option<PodFault> {
        let pod = self.root().sight.object().and_then(|object| object.pod());
        pod.and_then(|pod| facts.seen.fault_of(pod)).or_else(|| self.refusal(facts))
    }

    fn lost_node(&self, facts: &Facts) -> Option<Root> {
        named_by(&self.fault(facts)?, "").filter(|root| matches!(root, Root::Node(_)))
    }

    /// One finding for them all, which the first one heads.
    pub fn finding(code: Code, facts: &Facts, all: &[Self]) -> Option<Finding> {
        let (first, others) = all.split_first()?;
        let objects = &facts.objects;
        let root = first.root();
        let node = first.lost_node(facts);
        let mut summary = match &node {
            Some(node) => format!("{node} is not ready; {} is on it", root.id),
            None => objects.describe(root),
        };
        if let Some(refusal) = first.refusal(facts) {
            summary += &format!("; a pod {refusal}");
        }
        if !first.below.is_empty() {
            let top = &first.top.id;
            // An owner that says it is fine may well serve, and lack only this part.
            summary += &match first.top.judgement.at(facts.now).is_unready() {
                true => format!("; so {top} does not work"),
                false => format!("; it belongs to {top}"),
            };
        }
        if !others.is_empty() {
            summary += &format!(" (and {})", count(others.len(), "more object"));
        }
        let severity = if facts.health.is_cut_off() { Severity::Critical } else { Severity::Warning };
        let members = all.iter().take(MOST_SHOWN).flat_map(|it| std::iter::once(&it.top).chain(&it.below));
        let warnings = all.iter().take(MOST_SHOWN).filter_map(|it| {
            let event = it.last_warning(facts)?;
            Some(format!("an event of {} {}: {}", it.root().id, facts.ago(event.last_seen), event.message))
        });
        let evidence = members.map(|member| objects.describe_with_age(member)).chain(warnings);
        let since = root.judgement.since;
        let roots = match node {
            Some(node) => vec![node],
            None => {
                let named = first.fault(facts).and_then(|fault| named_by(&fault, &root.id.namespace));
                let pod = root.sight.object().and_then(|object| object.pod());
                // Whoever has deleted an object, it was not the deploy that made it.
                let commit =
                    commit_before(facts, since, pod).filter(|_| !matches!(root.sight, Sight::Gone | Sight::KindGone));
                [named.unwrap_or_else(|| Root::Object(root.id.clone()))].into_iter().chain(commit).collect()
            }
        };
        Some(Finding::new(code, severity, summary).evidence(evidence).since(since).roots(roots))
    }
}
