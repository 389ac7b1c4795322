//! Hides the secrets in previews and in comparisons with Git, and adds a preview to the plans that lead to an upgrade.

use std::time::Duration;

use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

use super::mask::Mask;
use super::redactor::{Redact, Redacted, Redactor};
use crate::action::Plan;
use crate::cluster::limits;
use crate::diff::{Change, Sentence, Wording};
use crate::query::{self, Consequence, Effort, GitComparison, Preview, PreviewFailure, Weight};
use crate::render::WhatIf;
use crate::secrets::Loaded;
use crate::session::{ClusterId, ReleaseRef};
use crate::store::ReleaseId;
use crate::workspace::Workspace;

/// A plan is worth having without its preview, and should not wait long for one.
const PATIENCE: Duration = Duration::from_secs(10);

impl Redact for Consequence {
    fn hide(&mut self, mask: &Mask) {
        let Self { text, weight: _ } = self;
        text.hide(mask);
    }
}

impl Redact for Preview {
    fn hide(&mut self, mask: &Mask) {
        let Self { diff, consequences, failure, chart, verification, renderer: _, is_verified: _ } = self;
        diff.hide(mask);
        consequences.hide(mask);
        failure.hide(mask);
        chart.hide(mask);
        verification.hide(mask);
    }
}

impl Redact for PreviewFailure {
    fn hide(&mut self, mask: &Mask) {
        let (Self::WouldFail(text) | Self::Unavailable(text)) = self;
        text.hide(mask);
    }
}

impl Redact for GitComparison {
    fn hide(&mut self, mask: &Mask) {
        let Self { diff, commit: _, files: _ } = self;
        diff.hide(mask);
    }
}

impl Redactor {
    pub async fn compare_with_git(
        &self,
        workspace: &Workspace,
        id: &ReleaseRef,
        ignored_paths: &[String],
    ) -> Result<Redacted<GitComparison>, Redacted<String>> {
        let (comparison, secrets) = query::compare_with_git(workspace, id).await.into_unredacted();
        match comparison {
            Ok(comparison) => Ok(self.redact(Loaded::new(comparison.ignoring(ignored_paths), secrets))),
            Err(error) => Err(self.redact(Loaded::new(format!("{error:#}"), secrets))),
        }
    }
}

/// Adds what Flux would deploy after the plan, for each release that can be previewed in time.
pub(super) async fn with_previews(workspace: &Workspace, cluster: &ClusterId, plan: Loaded<Plan>) -> Loaded<Plan> {
    let (mut plan, mut secrets) = plan.into_unredacted();
    let wanted = if plan.is_empty() { Vec::new() } else { plan.previews.clone() };
    let deadline = Instant::now() + PATIENCE;
    let preview = async |(id, what_if): &(ReleaseId, WhatIf)| {
        let id = cluster.release(id.clone());
        timeout_at(deadline, query::preview(workspace, &id, what_if, Effort::Thorough)).await.ok()?.ok()
    };
    let renders: Vec<_> = wanted.iter().map(preview).collect();
    let previews: Vec<_> = futures::stream::iter(renders).buffered(limits::COMPARISONS).collect().await;
    for ((id, what_if), preview) in wanted.iter().zip(previews) {
        let Some(preview) = preview.map(|loaded| secrets.open(loaded)) else { continue };
        let is_only_release = wanted.len() == 1 && plan.releases == [id.to_string()];
        let mut lead = if is_only_release { String::new() } else { format!("{id}: ") };
        if plan.may_fetch_commit() {
            lead += "unless there is a newer commit, ";
        }
        let from_git = if what_if.from_git { changes_from_git(&preview) } else { None };
        plan.outlook.extend(
            from_git.into_iter().chain(sentences(&preview)).map(|text| Sentence::from(lead.as_str()).and(text)),
        );
        if is_only_release && !matches!(preview.failure, Some(PreviewFailure::Unavailable(_))) {
            match &mut plan.diff {
                Some(diff) => diff.sections.extend(preview.diff.sections),
                None => plan.diff = Some(preview.diff),
            }
        }
    }
    Loaded::new(plan, secrets)
}

/// The plan's own steps know only the spec in the cluster, and the diff may be below the fold.
fn changes_from_git(preview: &Preview) -> Option<Sentence> {
    let changes: Vec<Change> = preview.diff.changes().map(|(_, change)| change.clone()).collect();
    if changes.is_empty() {
        return None;
    }
    Some(Sentence::from("Git changes ").and(Sentence::of_changes(&changes, 3, Wording::LastSteps(2))))
}

fn sentences(preview: &Preview) -> Vec<Sentence> {
    let failure = match &preview.failure {
        Some(PreviewFailure::Unavailable(_)) => return Vec::new(),
        failure => failure.as_ref().map(PreviewFailure::sentence),
    };
    let weighty = preview.consequences.iter().filter(|consequence| consequence.weight != Weight::Note);
    failure.into_iter().chain(weighty.map(|consequence| consequence.text.clone())).map(Sentence::from).collect()
}
