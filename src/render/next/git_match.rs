//! Whether Git has the chart version and the values that a release runs.

use std::collections::BTreeMap;

use super::{Supposed, WhatIf};
use crate::diff::{as_stored, changes};
use crate::flux::{Commit, EDIT, HelmRelease, Kustomization, NextChart, Source};
use crate::helm::{ChartRef, Record, Summary};
use crate::json::{FieldPath, Json};
use crate::render::Readers;
use crate::text::some_of;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GitMatch {
    /// `None` if the HelmRelease in the cluster stands in for Git, because no Kustomization is seen to apply it.
    pub commit: Option<Commit>,
    /// Git is not reaching the HelmRelease, so what it has was built to find out.
    pub is_built: bool,
    pub answer: GitAnswer,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GitAnswer {
    Matches,
    /// It has what the release was rolled back from.
    StillHasUndone,
    /// What resuming would change.
    Differs(String),
    /// The reason.
    Unknown(String),
}

/// What is compared, and what is known of the way from Git.
pub struct GitQuestion<'a> {
    pub hr: &'a HelmRelease,
    pub applier: Option<&'a Kustomization>,
    /// That of the applier.
    pub source: Option<&'a Source>,
    pub chart_source: Option<&'a Source>,
    pub inline_values_win: bool,
    pub running: &'a Record,
    /// The revision that it was rolled back from.
    pub undone: Option<&'a Summary>,
}

impl GitQuestion<'_> {
    pub async fn ask(&self, readers: Readers<'_>) -> GitMatch {
        let hold = self.hr.notes.git_hold.as_ref();
        let (Some(applier), Some(source)) = (self.applier, self.source) else {
            let answer = match hold {
                Some(_) => GitAnswer::Unknown(format!("{} or its source cannot be read", self.hr.applier.name())),
                None => self.compare(readers, None).await,
            };
            return GitMatch { commit: None, is_built: false, answer };
        };
        let in_spec = hold.map_or(&applier.revision_in_cluster, |hold| &hold.commit);
        let is_stopped = hold.is_some() || applier.is_suspended || applier.failure().is_some();
        let is_built = is_stopped && *in_spec != source.revision;
        let answer = if is_built {
            let what_if = WhatIf { from_git: true, drops_stale_values: true, ..WhatIf::default() };
            match what_if.suppose(readers, self.hr).await {
                Ok(supposed) => self.compare(readers, Some(&supposed)).await,
                Err(error) => GitAnswer::Unknown(error.to_string()),
            }
        } else if hold.is_some() && self.hr.object().annotation(EDIT).is_some() {
            GitAnswer::Differs("the values that were edited in the cluster".into())
        } else {
            self.compare(readers, None).await
        };
        let is_newest = is_built || *in_spec == source.revision;
        GitMatch { commit: if is_newest { source.commit.clone() } else { Commit::of(in_spec) }, is_built, answer }
    }

    /// Without what Git builds, it goes by the HelmRelease in the cluster.
    async fn compare(&self, readers: Readers<'_>, built: Option<&Supposed>) -> GitAnswer {
        let none = BTreeMap::new();
        let (hr, references) = built.map_or((self.hr, &none), |built| (&built.hr, &built.references));
        let desired = readers.release.desired_with(hr, Some(self.running), self.inline_values_win, references).await;
        let gap = desired.blind_spots.first().map(ToString::to_string).or(desired.problems.first().cloned());
        let gap = gap.or_else(|| built?.caveats.doubts.first().cloned());
        if let Some(gap) = gap {
            return GitAnswer::Unknown(gap);
        }
        let next_chart = |chart: &ChartRef| NextChart::of(hr, self.chart_source, chart);
        let is_undone = |undone: &Summary| {
            undone.values_hash == Summary::hash_values(&desired.values) && next_chart(&undone.chart) == NextChart::Same
        };
        let chart = ChartRef::of(self.running);
        let values = changes(&as_stored(self.running.values()), &as_stored(&desired.values));
        let paths = Vec::from_iter(values.into_iter().map(|change| change.path));
        let is_same = paths.is_empty() && next_chart(&chart) == NextChart::Same;
        // With the same chart and values, only a setting such as a post-renderer can have been rolled back.
        if self.undone.is_some_and(is_undone) && (!is_same || (hr.post_renders && hr.changed_settings.is_empty())) {
            return GitAnswer::StillHasUndone;
        }
        match (describe_changes(hr, &chart, &next_chart(&chart), &paths), next_chart(&chart)) {
            (Some(changes), _) => GitAnswer::Differs(changes),
            (None, NextChart::Unknown(why)) => GitAnswer::Unknown(why),
            (None, _) => GitAnswer::Matches,
        }
    }
}

/// What the controller would deploy that differs from what is deployed.
pub fn describe_changes(
    hr: &HelmRelease,
    deployed: &ChartRef,
    next: &NextChart,
    values: &[FieldPath],
) -> Option<String> {
    let mut changes = Vec::new();
    if let NextChart::Other(wanted) = next {
        changes.push(format!("chart {} → {wanted}", deployed.version));
    }
    if !values.is_empty() {
        let noun = if values.len() == 1 { "value" } else { "values" };
        changes.push(format!("the {noun} of {}", some_of(values, 3)));
    }
    changes.extend(hr.changed_settings.iter().map(|setting| format!("its {setting}")));
    (!changes.is_empty()).then(|| changes.join(" and "))
}

impl GitMatch {
    /// The answer as a sentence about a release, which `it` stands for.
    pub fn sentence(&self, it: &str) -> String {
        let git = if self.commit.is_some() { "Git" } else { "the HelmRelease" };
        match &self.answer {
            GitAnswer::Matches => format!("{git} has the chart version and values that {it} runs"),
            GitAnswer::StillHasUndone => format!("{git} still has what {it} was rolled back from"),
            GitAnswer::Differs(changes) => format!("{git} differs from what {it} runs, in {changes}"),
            GitAnswer::Unknown(why) => format!("hrtop cannot tell whether Git has what {it} runs: {why}"),
        }
    }
}
