//! One pass over all the releases of a cluster, which groups their findings by a shared cause.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use jiff::{SignedDuration, Timestamp};

use super::finding::cause_in;
use super::{Cause, Code, Finding, Root, Severity, State, checks};
use crate::flux::{Commit, HrKey};
use crate::k8s::FaultKind;
use crate::render::{GitAnswer, GitMatch};
use crate::store::ReleaseId;
use crate::text::count;

/// A client can notice that a server has gone before the server's own probes do.
const PROBE_DELAY: SignedDuration = SignedDuration::from_secs(60);

/// What the pass needs of one release.
#[derive(Clone, Copy)]
pub struct Verdict<'a> {
    pub id: &'a ReleaseId,
    /// The worst comes first.
    pub findings: &'a [Finding],
    pub depends_on: &'a [HrKey],
    pub git: Option<&'a GitMatch>,
    /// Its newest revision is an upgrade, and so neither its install nor a rollback.
    pub is_upgraded: bool,
}

/// One cause behind several releases, or a Kustomization that fails without any.
#[derive(Clone, Debug)]
pub struct Incident {
    pub root: Root,
    /// The worst of its releases'.
    pub state: State,
    pub summary: String,
    pub evidence: Vec<String>,
    pub advice: String,
    pub since: Option<Timestamp>,
    /// The one that is nearest to the cause comes first.
    pub members: Vec<IncidentMember>,
    has_upgrade: bool,
}

#[derive(Clone, Debug)]
pub struct IncidentMember {
    pub release: ReleaseId,
    /// The finding that makes it one.
    pub code: Code,
}

impl Incident {
    /// The commit that its releases can be rolled back from.
    pub fn undoable_commit(&self) -> Option<&Commit> {
        self.root.commit().filter(|_| self.has_upgrade && self.state != State::Held)
    }

    /// The cause, without what has been done about it.
    pub fn brief(&self) -> &str {
        cause_in(&self.summary)
    }
}

/// A finding of one release, with the roots that it has not been tried under yet.
struct Candidate<'a> {
    of: Verdict<'a>,
    finding: &'a Finding,
    roots: Vec<Root>,
}

/// `stopped` are the findings of Kustomizations without a release. The worst and largest incident comes first.
pub fn incidents(releases: &[Verdict], stopped: &[&Finding]) -> Vec<Incident> {
    let by_id: HashMap<&ReleaseId, Verdict> = releases.iter().map(|it| (it.id, *it)).collect();
    let mut candidates = Vec::new();
    for of in releases {
        let problems = of.findings.iter().filter(|finding| finding.severity != Severity::Info);
        candidates.extend(problems.map(|finding| Candidate {
            of: *of,
            finding,
            roots: roots_of(*of, finding, &by_id),
        }));
    }
    let mut groups = group(candidates, &by_id);
    for finding in stopped {
        let Some(root) = finding.roots.first() else { continue };
        groups.entry(root.clone()).or_default();
    }
    let described = groups.into_iter().filter_map(|(root, members)| describe(root, members, stopped));
    let mut incidents = Vec::from_iter(described);
    incidents.sort_by_key(|incident| (incident.state, Reverse(incident.members.len())));
    incidents
}

/// A finding goes to the first of its roots that another release has too.
fn group<'a>(
    mut open: Vec<Candidate<'a>>,
    by_id: &HashMap<&ReleaseId, Verdict<'a>>,
) -> BTreeMap<Root, Vec<Candidate<'a>>> {
    let mut groups: BTreeMap<Root, Vec<Candidate>> = BTreeMap::new();
    open.retain(|candidate| !candidate.roots.is_empty());
    // A finding that is alone at its last root stays there, since others may yet come.
    while !open.is_empty() {
        for mut candidate in open.drain(..) {
            groups.entry(candidate.roots.remove(0)).or_default().push(candidate);
        }
        for (root, members) in &mut groups {
            add_root_release(root, members, by_id);
            if members.iter().all(|it| members.first().is_some_and(|first| first.of.id == it.of.id)) {
                open.extend(members.extract_if(.., |it| !it.roots.is_empty()));
            }
        }
    }
    for members in groups.values_mut() {
        let mut seen = HashSet::new();
        members.retain(|member| seen.insert(member.of.id));
    }
    groups.retain(|_, members| members.len() > 1);
    groups
}

/// A release that others depend on belongs to the incident that it causes, and leads it.
fn add_root_release<'a>(root: &Root, members: &mut Vec<Candidate<'a>>, by_id: &HashMap<&ReleaseId, Verdict<'a>>) {
    let Root::Release(id) = root else { return };
    let has_dependant = members.iter().any(|member| !member.of.depends_on.is_empty() && member.of.id != id);
    if let Some(of) = by_id.get(id).filter(|_| has_dependant && members.iter().all(|member| member.of.id != id))
        && let Some(finding) = of.findings.first()
    {
        members.insert(0, Candidate { of: *of, finding, roots: Vec::new() });
    }
}

/// A dependency that is not serving comes before a commit, unless that commit has broken the dependency too.
fn roots_of(of: Verdict, finding: &Finding, by_id: &HashMap<&ReleaseId, Verdict>) -> Vec<Root> {
    let mut roots = finding.roots.clone();
    let commit = roots.iter().position(|root| root.commit().is_some());
    if let Some((dependency, outage)) = dependency_behind(of, finding, by_id)
        && !commit.and_then(|place| roots.get(place)).is_some_and(|commit| outage.roots.contains(commit))
    {
        roots.insert(commit.unwrap_or(roots.len()), Root::Release(dependency.clone()));
    }
    roots
}

/// The deepest release in `dependsOn` that went down first, if the finding is of a kind that can follow from that.
fn dependency_behind<'a>(
    of: Verdict<'a>,
    finding: &'a Finding,
    by_id: &HashMap<&ReleaseId, Verdict<'a>>,
) -> Option<(&'a ReleaseId, &'a Finding)> {
    let can_follow = |finding: &Finding| {
        let is_in_pods = matches!(finding.cause, Some(Cause::Pods(FaultKind::Crash | FaultKind::NotReady)));
        is_in_pods && finding.state() <= State::Failing
    };
    if !can_follow(finding) {
        return None;
    }
    let mut deepest = None;
    let mut seen = HashSet::from([of.id]);
    let mut pending = VecDeque::from_iter(of.depends_on);
    while let Some(key) = pending.pop_front() {
        let Some(dependency) = by_id.get(&ReleaseId::Managed(key.clone())).filter(|it| seen.insert(it.id)) else {
            continue;
        };
        let is_first = |outage: &&Finding| {
            outage.since.zip(finding.since).is_none_or(|(its, own)| its.duration_since(own) <= PROBE_DELAY)
        };
        let outage =
            dependency.findings.iter().find(|it| it.state() == State::Down && !it.is_accepted).filter(is_first);
        deepest = outage.map(|outage| (dependency.id, outage)).or(deepest);
        // One that is down for a reason of its own is as deep as it goes.
        if outage.is_none_or(can_follow) {
            pending.extend(dependency.depends_on);
        }
    }
    deepest
}

fn describe(root: Root, mut members: Vec<Candidate>, stopped: &[&Finding]) -> Option<Incident> {
    let is_root = |member: &Candidate| root == Root::Release(member.of.id.clone());
    members.sort_by_key(|it| (!is_root(it), it.finding.state(), checks::rank(it.finding.code), it.of.id));
    let stopped = Vec::from_iter(stopped.iter().copied().filter(|finding| finding.roots.first() == Some(&root)));
    let findings = || members.iter().map(|member| member.finding).chain(stopped.iter().copied());
    let lead = findings().next()?;
    let (summary, advice) = match &root {
        Root::Node(_) => (
            format!("{root} is not ready"),
            "Look at the node. Nothing is wrong with these releases, and a rollback does not help.".into(),
        ),
        Root::Commit(_) => describe_commit(&root, &members),
        Root::Object(id) if !lead.brief().contains(&id.name) => (format!("{id}: {}", lead.brief()), lead.fix.clone()),
        Root::Object(_) => (lead.brief().into(), lead.fix.clone()),
        Root::Release(id) if !lead.roots.contains(&root) => (
            format!("{id} is {}, and the others depend on it: {}", lead.state().word(), lead.brief()),
            format!("Fix {id} first. {}", lead.fix),
        ),
        Root::Release(_) | Root::Source(_) | Root::Kustomization(_) | Root::Controller(_) => {
            (lead.summary.to_string(), lead.fix.clone())
        }
    };
    let others = stopped.iter().filter(|finding| **finding != lead).filter_map(|finding| finding.evidence.first());
    Some(Incident {
        state: findings().map(Finding::state).min()?,
        summary,
        evidence: lead
            .evidence
            .iter()
            .filter(|_| !matches!(root, Root::Node(_)))
            .chain(others)
            .map(ToString::to_string)
            .collect(),
        advice,
        since: findings().filter_map(|finding| finding.since).min(),
        has_upgrade: members.iter().any(|it| it.of.is_upgraded),
        members: members.iter().map(|it| IncidentMember { release: it.of.id.clone(), code: it.finding.code }).collect(),
        root,
    })
}

/// The summary and the advice.
fn describe_commit(commit: &Root, members: &[Candidate]) -> (String, String) {
    let (held, broken): (Vec<&Candidate>, Vec<_>) =
        members.iter().partition(|it| it.finding.code == checks::held_back::CODE);
    if broken.is_empty() {
        let all = |wanted: GitAnswer| held.iter().all(|it| it.of.git.is_some_and(|git| git.answer == wanted));
        let undone =
            held.iter().filter(|it| it.of.git.is_some_and(|git| git.answer == GitAnswer::StillHasUndone)).count();
        let (git, advice) = match undone {
            0 if all(GitAnswer::Matches) => ("Git now has what they run".into(), "They can be resumed."),
            0 => {
                ("Git may not have what they run".into(), "The plan for a resume says what Flux would deploy to each.")
            }
            _ if undone == held.len() => ("Git still has it".into(), "Revert the commit in Git, and then resume them."),
            _ => (
                format!("Git still has it for {undone}"),
                "Revert the rest of the commit in Git, and then resume them.",
            ),
        };
        return (format!("rolled back from {commit}; {git}"), advice.into());
    }
    let is_held = |it: &&Candidate| {
        it.of.findings.iter().any(|own| own.code == checks::held_back::CODE && own.roots.contains(commit))
    };
    if broken.iter().all(is_held) {
        return (
            format!("rolled back from {commit}; {} not recovered yet", count(broken.len(), "release")),
            "Wait until the rollback has replaced the pods, and revert the commit in Git.".into(),
        );
    }
    let is_crash =
        |it: &&Candidate| matches!(it.finding.cause, Some(Cause::Pods(FaultKind::Crash | FaultKind::OutOfMemory)));
    let verb = if broken.iter().all(is_crash) { "crashing" } else { "failing" };
    let mut summary = format!("{verb} since {commit}");
    if !held.is_empty() {
        summary += &format!("; {} rolled back", count(held.len(), "release"));
    }
    // Of the commits that are pushed together, Flux sees only the last.
    let advice = if broken.iter().any(|it| it.of.is_upgraded) {
        "Roll them back together, and revert the change in Git. It is in this commit or in one pushed with it. \
        A rollback does not undo a database migration."
    } else {
        "They run no upgrade to roll back. Correct the change in Git. It is in this commit or in one pushed with it."
    };
    (summary, advice.into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::testing::minutes_ago;
    use crate::flux::Family;

    /// A release, its one finding, and what it depends on.
    struct Troubled(ReleaseId, [Finding; 1], Vec<HrKey>);

    fn key(name: &str) -> HrKey {
        HrKey { namespace: "shop".into(), name: name.into(), family: Family::Flux }
    }

    fn down(name: &str, fault: FaultKind, minutes: i64, roots: &[&Root]) -> Troubled {
        let finding = Finding::new(checks::service_down::CODE, Severity::Critical, "no pod is ready")
            .cause(Cause::Pods(fault))
            .since(Some(minutes_ago(minutes)))
            .roots(roots.iter().copied().cloned());
        Troubled(ReleaseId::Managed(key(name)), [finding], Vec::new())
    }

    fn crashing(name: &str, minutes: i64, roots: &[&Root]) -> Troubled {
        down(name, FaultKind::Crash, minutes, roots)
    }

    impl Troubled {
        fn verdict(&self) -> Verdict<'_> {
            Verdict { id: &self.0, findings: &self.1, depends_on: &self.2, git: None, is_upgraded: true }
        }

        fn needing(self, name: &str) -> Self {
            Self(self.0, self.1, vec![key(name)])
        }
    }

    fn commit(digit: &str) -> Root {
        Root::Commit(Commit::of(&digit.repeat(40)).unwrap())
    }

    /// Each incident as `root: members`.
    fn grouped(releases: &[Troubled]) -> Vec<String> {
        let tell = |incident: Incident| {
            let names = incident.members.iter().map(|it| it.release.to_string().replace("shop/", ""));
            format!("{}: {}", incident.root, Vec::from_iter(names).join(" "))
        };
        incidents(&Vec::from_iter(releases.iter().map(Troubled::verdict)), &[]).into_iter().map(tell).collect()
    }

    #[test]
    fn releases_that_only_fail_at_the_same_time_are_no_incident() {
        let releases = [crashing("a", 5, &[]), crashing("b", 5, &[&commit("1")]), crashing("c", 5, &[&commit("2")])];
        assert_eq!(grouped(&releases), [""; 0]);
    }

    #[test]
    fn a_finding_goes_to_the_first_of_its_roots_that_is_shared() {
        let (node, commit) = (Root::Node("n1".into()), commit("1"));
        let releases = [
            crashing("a", 5, &[&Root::Node("n2".into()), &commit]),
            crashing("b", 5, &[&commit]),
            crashing("c", 5, &[&node, &commit]),
            crashing("d", 5, &[&node]),
        ];
        assert_eq!(grouped(&releases), ["node n1: c d", "commit 1111111: a b"]);
    }

    #[test]
    fn the_deepest_dependency_that_went_down_first_leads_its_incident() {
        let releases = [
            crashing("api", 5, &[]).needing("db"),
            crashing("db", 6, &[]),
            crashing("web", 4, &[]).needing("api"),
            crashing("earlier", 30, &[]).needing("db"),
            down("no-image", FaultKind::ImagePull, 4, &[]).needing("db"),
        ];
        assert_eq!(grouped(&releases), ["HelmRelease shop/db: db api web"]);
    }

    #[test]
    fn a_commit_that_broke_a_dependency_too_is_the_root_of_both() {
        let commit = commit("1");
        let releases = [crashing("api", 5, &[&commit]).needing("db"), crashing("db", 5, &[&commit])];
        assert_eq!(grouped(&releases), ["commit 1111111: api db"]);
    }

    #[test]
    fn no_rollback_is_advised_for_releases_that_run_no_upgrade() {
        let releases = ["a", "b"].map(|name| crashing(name, 5, &[&commit("1")]));
        for is_upgraded in [true, false] {
            let found = incidents(&releases.each_ref().map(|it| Verdict { is_upgraded, ..it.verdict() }), &[]);
            assert_eq!(found[0].undoable_commit().is_some(), is_upgraded);
            assert_eq!(found[0].advice.starts_with("Roll them back"), is_upgraded);
        }
    }

    #[test]
    fn a_circle_of_dependencies_ends() {
        let releases = [crashing("a", 5, &[]).needing("b"), crashing("b", 30, &[]).needing("a")];
        assert_eq!(grouped(&releases), ["HelmRelease shop/b: b a"]);
    }
}
