//! Who or what set off a revision. Kubernetes keeps only each writer's last write, so an earlier one may be unknown.

use jiff::{SignedDuration, Timestamp};

use crate::diagnose::{Cause, checks};
use crate::flux::{Commit, FORCE_AT, HelmRelease, ValuesWrite};
use crate::helm::Summary;
use crate::json::FieldPath;
use crate::k8s::managed_fields::{FieldOwner, owner_of};
use crate::query::target::Target;
use crate::text::some_of;

/// Helm and the API server each round their times, and have clocks of their own.
const SLACK: SignedDuration = SignedDuration::from_secs(2);
const UNKNOWN: &str = "trigger not known";

/// What is known of a release's writers now.
#[derive(Default)]
pub struct Writers {
    has_helm_release: bool,
    spec: Option<FieldOwner>,
    force: Option<FieldOwner>,
    values: Option<ValuesWrite>,
    /// Its controller answers drift with an upgrade, and there is drift.
    has_drift: bool,
    /// The Kustomizations that apply the HelmRelease.
    appliers: Vec<String>,
}

impl Writers {
    pub fn of(target: &Target) -> Self {
        let Some(hr) = target.release().hr.found() else { return Self::default() };
        let desired = target.diagnosed.seen().and_then(|seen| seen.desired.as_ref());
        let in_loop = target.row().finding(checks::upgrade_loop::CODE);
        Self {
            has_helm_release: true,
            spec: last_writer_of_spec(hr),
            force: owner_of(&hr.object(), &FieldPath::of_keys(["metadata", "annotations", FORCE_AT])),
            values: desired.and_then(|desired| desired.last_write.clone()),
            has_drift: in_loop.is_some_and(|finding| finding.cause == Some(Cause::Drift)),
            appliers: target.snapshot.store.listers_of(hr).iter().map(|key| key.name.clone()).collect(),
        }
    }

    /// `creator` is the field manager that stored the revision.
    pub fn trigger(
        &self,
        revision: &Summary,
        creator: &str,
        before: Option<&Summary>,
        commit: Option<&Commit>,
    ) -> String {
        let by = if creator.is_empty() { String::new() } else { format!(" by {creator}") };
        if revision.is_rollback() {
            return format!("rolled back{by}");
        }
        if !creator.is_empty() && !revision.is_by_flux {
            let aside = if self.has_helm_release { ", not by Flux" } else { "" };
            return format!("run{by}{aside}");
        }
        if let (Some(origin @ (namespace, name)), Some(earlier)) =
            (&revision.origin, before.and_then(|it| it.origin.as_ref()))
            && origin != earlier
        {
            return format!("HelmRelease {namespace}/{name}");
        }
        if let Some(commit) = commit {
            return commit.to_string();
        }
        before.and_then(|before| self.behind_upgrade(revision, before)).unwrap_or_else(|| UNKNOWN.into())
    }

    fn behind_upgrade(&self, revision: &Summary, before: &Summary) -> Option<String> {
        let is_since = |time: Option<Timestamp>| {
            time.zip(before.deployed_at).is_some_and(|(time, start)| start.duration_since(time) <= SLACK)
        };
        let is_between = |time: Option<Timestamp>| {
            time > before.deployed_at
                && time.zip(revision.deployed_at).is_some_and(|(time, end)| time.duration_since(end) <= SLACK)
        };
        let has_other_values = revision.values_hash != before.values_hash;
        let is_repeat = !has_other_values && revision.chart == before.chart;
        if self.appliers.len() > 1 && !is_repeat {
            return Some(format!("likely one of {}", some_of(&self.appliers, 3)));
        }
        if let Some(writer) = self.spec.as_ref().filter(|writer| is_between(writer.time) && !is_repeat) {
            return Some(format!("{} changed the HelmRelease", writer.manager));
        }
        if let Some(writer) = self.force.as_ref().filter(|writer| is_since(writer.time) && is_repeat) {
            return Some(format!("likely forced by {}", writer.manager));
        }
        if before.is_rollback() || (before.has_failed() && is_repeat) {
            return Some("Flux tries again".into());
        }
        if revision.is_by_flux && !before.is_by_flux {
            return Some("Flux undoes what it did not deploy".into());
        }
        // A later change of the spec hides whether there was one before this revision too.
        let has_same_spec = self.spec.as_ref().is_some_and(|writer| writer.time <= before.deployed_at);
        match &self.values {
            Some(ValuesWrite { object, writer, .. }) if has_other_values && has_same_spec && is_since(writer.time) => {
                Some(format!("{} wrote {object}", writer.manager))
            }
            _ if revision.chart != before.chart && has_same_spec => Some("a new chart from its source".into()),
            _ if is_repeat && self.has_drift => Some("likely drift".into()),
            _ => None,
        }
    }
}

fn last_writer_of_spec(hr: &HelmRelease) -> Option<FieldOwner> {
    let object = hr.object();
    let paths = [["spec", "values"], ["spec", "valuesFrom"], ["spec", "chart"], ["spec", "chartRef"]];
    paths.into_iter().filter_map(|path| owner_of(&object, &FieldPath::of_keys(path))).max_by_key(|writer| writer.time)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::helm::testing::{RecordBuilder, now};

    fn writer(manager: &str, minutes_ago: i64) -> FieldOwner {
        let time = Some(now() - SignedDuration::from_mins(minutes_ago));
        FieldOwner { manager: manager.into(), time, subresource: String::new() }
    }

    #[test]
    fn a_writer_is_named_only_if_its_write_can_have_come_between_the_two_revisions() {
        let before = RecordBuilder::new(1).minutes_ago(10).summary();
        let same = RecordBuilder::new(2).minutes_ago(5).summary();
        let changed = RecordBuilder::new(2).minutes_ago(5).with("config.token", 2).summary();
        let rotated = |minutes| ValuesWrite {
            object: "Secret/token".into(),
            writer: writer("rotator", minutes),
            is_from_git: false,
        };
        let old_spec = || Writers { spec: Some(writer("kubectl", 60)), ..Writers::default() };
        for (writers, revision, expected) in [
            (Writers { spec: Some(writer("kubectl", 6)), ..old_spec() }, &changed, "kubectl changed the HelmRelease"),
            (Writers { spec: Some(writer("kubectl", 1)), values: Some(rotated(6)), ..old_spec() }, &changed, UNKNOWN),
            (Writers { values: Some(rotated(6)), ..old_spec() }, &changed, "rotator wrote Secret/token"),
            (Writers { values: Some(rotated(30)), ..old_spec() }, &changed, UNKNOWN),
            (Writers { force: Some(writer("cron", 6)), ..old_spec() }, &same, "likely forced by cron"),
            (Writers { force: Some(writer("cron", 30)), ..old_spec() }, &same, UNKNOWN),
            (Writers { appliers: vec!["new".into(), "old".into()], ..old_spec() }, &changed, "likely one of new, old"),
        ] {
            assert_eq!(writers.trigger(revision, "", Some(&before), None), expected);
        }
        let mut by_flux = RecordBuilder::new(2).minutes_ago(5).with("config.token", 2).record();
        by_flux.creator = "helm-controller".into();
        let trigger = old_spec().trigger(&Summary::of(&by_flux), &by_flux.creator, Some(&before), None);
        assert_eq!(trigger, "Flux undoes what it did not deploy");
    }
}
