//! Runs every check on a release, and sums the findings up.

use std::collections::BTreeSet;

use super::accepted::{Acceptance, accept};
use super::facts::Facts;
use super::finding::{Finding, Severity};
use super::health::Serving;
use super::objects::{Member, Relation};
use super::state::State;
use super::{Code, checks};
use crate::cluster::{BlindSpot, Error};
use crate::diff::Sentence;
use crate::flux::HelmRelease;
use crate::helm::Status;
use crate::k8s::{Kind, ObjectStatus};
use crate::text::some_of;

/// The worst comes first.
pub fn diagnose(facts: &Facts, accepted: &[Acceptance]) -> Vec<Finding> {
    let mut findings: Vec<Finding> = checks::ALL.iter().filter_map(|code| (code.find)(facts)).collect();
    for finding in &mut findings {
        debug_assert!(finding.code.severities.contains(&finding.severity), "{}", finding.code);
        accept(finding, facts.release, accepted);
    }
    let mut findings = without_hidden(findings);
    findings.sort_by_key(|finding| (finding.severity, finding.state() != State::Down));
    findings
}

fn without_hidden(mut findings: Vec<Finding>) -> Vec<Finding> {
    let found: Vec<(Code, bool)> = findings.iter().map(|finding| (finding.code, finding.is_accepted)).collect();
    findings.retain(|finding| {
        // Whoever accepts one problem has not accepted another that lies behind it.
        let hides_it = |(other, is_accepted): &(Code, bool)| {
            other.disproves.contains(&finding.code)
                || (other.hides.contains(&finding.code) && (finding.is_accepted || !is_accepted))
        };
        !found.iter().any(hides_it)
    });
    findings
}

/// The state, with the reason in plain words. `findings` are worst first.
pub fn state_of(facts: &Facts, findings: &[Finding]) -> (State, Sentence) {
    let Some(worst) = findings.first() else { return without_findings(facts) };
    if worst.severity != Severity::Info {
        return (worst.state(), worst.summary.clone());
    }
    let (state, why) = without_findings(facts);
    if worst.is_accepted {
        // What was accepted is no reason to look as if something were under way.
        let state = if state == State::Progressing && !facts.status().is_in_flight() { State::Accepted } else { state };
        return (state, Sentence::from("accepted: ").and(worst.summary.clone()));
    }
    if state == State::Progressing || failed_read(facts).is_some() {
        (state, why)
    } else {
        (state, worst.summary.clone())
    }
}

fn without_findings(facts: &Facts) -> (State, Sentence) {
    let (state, why) = match facts.hr() {
        Some(hr) => of_helm_release(hr, facts.status()),
        None => of_plain_release(facts.status()),
    };
    if let Some(spot) = failed_read(facts) {
        return (State::Unknown, spot.to_string().into());
    }
    if state == State::Ready && facts.health.serving == Some(Serving::Down) {
        return (State::Progressing, "a workload has no ready pod; if that lasts, it counts as down".into());
    }
    if state == State::Ready
        && let Some(waiting) = waiting_object(facts)
    {
        return (State::Progressing, waiting.into());
    }
    if state == State::Ready
        && let Some(unjudged) = unjudged_objects(facts)
    {
        return (state, unjudged.into());
    }
    if !facts.hr().is_some_and(|hr| hr.is_remote) {
        return (state, why.into());
    }
    let why = if why.is_empty() { "remote cluster".into() } else { format!("remote cluster: {why}") };
    (state, why.into())
}

/// Something that the verdict needs, and that the server failed to give.
pub fn failed_read(facts: &Facts) -> Option<BlindSpot> {
    let objects = facts.objects.unread().filter_map(|(member, error)| Some((Kind::of(&member.id), error?)));
    let mut failed = objects.filter(|(_, error)| error.is_passing());
    facts.seen.failed_read.clone().or_else(|| failed.next().map(|(kind, error)| BlindSpot::new(kind.plural(), error)))
}

/// Pods come and go, and Jobs run, in a release that is ready.
fn waiting_object(facts: &Facts) -> Option<String> {
    let is_news = |member: &&Member| {
        let runs_pods = member.sight.object().is_some_and(|object| object.pods.is_some());
        member.relation != Relation::Owned && !runs_pods && member.quote().is_some()
    };
    let member = facts.objects.having(ObjectStatus::Waiting).map(|(_, member)| member).find(is_news)?;
    Some(facts.objects.describe(member))
}

fn unjudged_objects(facts: &Facts) -> Option<String> {
    if facts.objects.tree.is_cut_short {
        return Some(format!("not judged beyond its first {} objects", facts.objects.tree.members.len()));
    }
    let forbidden = facts.objects.unread().filter(|(_, error)| error.is_some_and(Error::is_forbidden));
    let kinds: BTreeSet<String> = forbidden.map(|(member, _)| Kind::of(&member.id).plural()).collect();
    if !kinds.is_empty() {
        return Some(format!("not judged: you may not list {}", some_of(kinds, 3)));
    }
    facts.objects.not_understood().map(|member| format!("not judged: {}", facts.objects.describe(member)))
}

/// Whether a tick would rest on evidence: something says that it works, and all that could say otherwise was understood.
pub fn is_judged(facts: &Facts) -> bool {
    let objects = &facts.objects;
    let has_verdict = objects.all().any(|(.., status)| matches!(status, ObjectStatus::Ok | ObjectStatus::Paused));
    has_verdict && objects.are_all_read() && objects.not_understood().is_none()
}

fn of_plain_release(status: Status) -> (State, String) {
    match status {
        Status::Deployed => (State::Ready, String::new()),
        Status::Uninstalled => (State::Uninstalled, "uninstalled with its history kept".into()),
        _ if status.is_in_flight() => (State::Progressing, format!("a Helm operation is running ({status})")),
        _ => (State::Unknown, format!("its newest revision is {status}")),
    }
}

fn of_helm_release(hr: &HelmRelease, status: Status) -> (State, String) {
    let said = hr.ready().map_or(&hr.phase, |ready| &ready.message).clone();
    if hr.is_suspended() {
        (State::Suspended, "suspended".into())
    } else if hr.deleting_since.is_some() {
        (State::Progressing, "being deleted".into())
    } else if status.is_in_flight() {
        (State::Progressing, format!("a Helm operation is running ({status})"))
    } else if hr.is_at_work() {
        (State::Progressing, said)
    } else if hr.is_ready() && (0..hr.generation).contains(&hr.observed_generation) {
        (State::Progressing, "the controller has not seen the newest spec yet".into())
    } else if hr.is_ready() {
        (State::Ready, String::new())
    } else if hr.ready().is_none() && said.is_empty() {
        (State::Unknown, "the controller has reported nothing yet".into())
    } else {
        (State::Progressing, said)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::Code;
    use crate::diagnose::checks::{release_failed, rollout_failing, stale_condition, upgrade_loop};

    fn shown(found: [(Code, bool); 2]) -> Vec<Code> {
        let findings =
            found.map(|(code, is_accepted)| Finding { is_accepted, ..Finding::new(code, Severity::Warning, "") });
        without_hidden(findings.into()).iter().map(|finding| finding.code).collect()
    }

    #[test]
    fn no_set_of_findings_hides_itself_completely() {
        for first in checks::ALL {
            assert!(checks::ALL.iter().all(|second| !shown([(first, false), (second, false)]).is_empty()), "{first}");
        }
    }

    #[test]
    fn an_accepted_finding_hides_only_what_is_accepted_too_or_is_untrue() {
        let (looping, failing) = (upgrade_loop::CODE, rollout_failing::CODE);
        assert_eq!(shown([(looping, true), (failing, false)]), [looping, failing]);
        assert_eq!(shown([(looping, true), (failing, true)]), [looping]);
        assert_eq!(shown([(stale_condition::CODE, true), (release_failed::CODE, false)]), [stale_condition::CODE]);
    }
}
