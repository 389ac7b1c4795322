//! Decides whether a plan that was made again is still the plan that was confirmed.

use super::version::Digest;
use crate::helm::Status;

/// Steps that come first, and change what the rest of the plan has to do. The plan is made again after them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Preparation {
    #[default]
    None,
    /// Suspend the HelmRelease, and wait until its controller has stopped.
    StopFlux,
    /// Have the newest commit fetched, so that the rest can be checked against it. `ApplyGit` may follow.
    FetchGit,
    /// Have the Kustomization apply what Git says now.
    ApplyGit,
}

impl Preparation {
    pub fn waits_for_git(self) -> bool {
        matches!(self, Self::FetchGit | Self::ApplyGit)
    }
}

/// All of a plan that a person confirms, as digests of unmasked data.
#[derive(Clone, Default)]
pub struct Footprint {
    /// The UIDs of the HelmReleases that it is about.
    pub helm_releases: Vec<String>,
    pub preparation: Preparation,
    pub preparing_steps: Vec<Digest>,
    /// The other steps, leaving out those that only number and mark revisions.
    pub effects: Vec<Digest>,
    pub warnings: Vec<Digest>,
    /// The UID and status of each release's newest record.
    pub records: Vec<(String, Status)>,
    /// Someone else's hrtop wrote the newest record.
    pub has_rival: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum RecheckStage {
    BeforeWriting,
    AfterPreparation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proceed,
    /// It differs because of the preparation. Whoever is asked is asked again; `--yes` covers it.
    Settled,
    /// It differs because of something else, and nothing covers that.
    Moved,
}

pub fn recheck(stage: RecheckStage, confirmed: &Footprint, fresh: &Footprint) -> Verdict {
    let is_within = |fresh: &[Digest], confirmed: &[Digest]| fresh.iter().all(|digest| confirmed.contains(digest));
    if fresh.helm_releases != confirmed.helm_releases {
        return Verdict::Moved;
    }
    let has_known_warnings = is_within(&fresh.warnings, &confirmed.warnings);
    let has_same_records = fresh.records == confirmed.records;
    match stage {
        RecheckStage::BeforeWriting => {
            // A running controller keeps adding revisions, and a commit may be on its way. So the rest is compared
            // once the preparation has settled that.
            let is_compared_later = fresh.preparation != Preparation::None;
            let does_the_same = fresh.effects == confirmed.effects && has_known_warnings;
            if !is_within(&fresh.preparing_steps, &confirmed.preparing_steps) {
                Verdict::Moved
            } else if is_compared_later || (does_the_same && has_same_records) {
                Verdict::Proceed
            } else {
                Verdict::Moved
            }
        }
        RecheckStage::AfterPreparation => {
            let is_next = (confirmed.preparation, fresh.preparation) == (Preparation::FetchGit, Preparation::ApplyGit);
            let was_undone = fresh.preparation != Preparation::None && !is_next;
            let does_the_same =
                fresh.preparing_steps.iter().chain(&fresh.effects).eq(&confirmed.effects) && has_known_warnings;
            if was_undone || (fresh.has_rival && !has_same_records) {
                Verdict::Moved
            } else if does_the_same {
                Verdict::Proceed
            } else if confirmed.preparation.waits_for_git() || !has_same_records {
                Verdict::Settled
            } else {
                Verdict::Moved
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Preparation::{ApplyGit, FetchGit, StopFlux};
    use super::RecheckStage::{AfterPreparation, BeforeWriting};
    use super::Verdict::{Moved, Proceed, Settled};
    use super::*;

    fn digest(text: &str) -> Digest {
        Digest::of(&text.into())
    }

    /// A plan with this preparation, after the changes that the words name.
    fn plan(preparation: Preparation, changes: &str) -> Footprint {
        let mut plan = Footprint {
            helm_releases: vec!["web".into()],
            preparation,
            preparing_steps: if preparation == Preparation::None { vec![] } else { vec![digest("prepare")] },
            effects: vec![digest("update")],
            warnings: vec![digest("mind the gap")],
            records: vec![("v2".into(), Status::Deployed)],
            has_rival: false,
        };
        for change in changes.split_whitespace() {
            match change {
                "effect" => plan.effects = vec![digest("another update")],
                "new-warning" => plan.warnings.push(digest("new")),
                "no-warning" => plan.warnings.clear(),
                "revision" => plan.records = vec![("v3".into(), Status::Deployed)],
                "status" => plan.records = vec![("v2".into(), Status::Failed)],
                "rival" => plan.has_rival = true,
                "claimant" => plan.helm_releases.push("twin".into()),
                "more-preparation" => plan.preparing_steps.push(digest("hold")),
                unknown => panic!("{unknown}"),
            }
        }
        plan
    }

    #[test]
    fn a_plan_goes_ahead_only_as_it_was_confirmed() {
        let none = Preparation::None;
        for (stage, confirmed, fresh, changes, expected) in [
            (BeforeWriting, none, none, "", Proceed),
            (BeforeWriting, none, none, "no-warning", Proceed),
            (BeforeWriting, none, none, "effect", Moved),
            (BeforeWriting, none, none, "new-warning", Moved),
            (BeforeWriting, none, none, "revision", Moved),
            (BeforeWriting, none, none, "status", Moved),
            (BeforeWriting, none, none, "claimant", Moved),
            (BeforeWriting, none, StopFlux, "", Moved),
            (BeforeWriting, StopFlux, none, "", Proceed),
            (BeforeWriting, StopFlux, none, "effect", Moved),
            (BeforeWriting, StopFlux, StopFlux, "effect revision", Proceed),
            (BeforeWriting, StopFlux, StopFlux, "more-preparation", Moved),
            (BeforeWriting, StopFlux, StopFlux, "claimant", Moved),
            (BeforeWriting, ApplyGit, ApplyGit, "effect", Proceed),
            (BeforeWriting, ApplyGit, ApplyGit, "more-preparation", Moved),
            (AfterPreparation, FetchGit, ApplyGit, "", Settled),
            (AfterPreparation, ApplyGit, FetchGit, "", Moved),
            (AfterPreparation, StopFlux, none, "", Proceed),
            (AfterPreparation, StopFlux, none, "revision", Proceed),
            (AfterPreparation, StopFlux, none, "rival", Proceed),
            (AfterPreparation, StopFlux, none, "revision effect", Settled),
            (AfterPreparation, StopFlux, none, "revision rival", Moved),
            (AfterPreparation, StopFlux, none, "effect", Moved),
            (AfterPreparation, StopFlux, none, "new-warning", Moved),
            (AfterPreparation, StopFlux, StopFlux, "", Moved),
            (AfterPreparation, ApplyGit, none, "", Proceed),
            (AfterPreparation, ApplyGit, none, "effect", Settled),
            (AfterPreparation, ApplyGit, none, "claimant", Moved),
        ] {
            let verdict = recheck(stage, &plan(confirmed, ""), &plan(fresh, changes));
            assert_eq!(verdict, expected, "{stage:?}, {confirmed:?} then {fresh:?}, after {changes:?}");
        }
    }
}
