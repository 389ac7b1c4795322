//! Hides the secrets in previews and in comparisons with Git, and adds a preview to the plans that lead to an upgrade.

use std::time::Duration;

use super::mask::Mask;
use super::redactor::{Redact, Redacted, Redactor};
use crate::action::{Plan, Request};
use crate::diff::{Change, Sentence, Wording};
use crate::query::{self, Consequence, Effort, GitComparison, Preview, PreviewFailure, Weight, WhatIf};
use crate::secrets::Loaded;
use crate::session::{ClusterId, ReleaseRef};
use crate::workspace::Workspace;

/// A plan is worth having without its preview, and should not wait long for one.
const PATIENCE: Duration = Duration::from_secs(10);

impl Redact for Consequence {
    fn hide(&mut self, mask: &Mask) {
        self.text.hide(mask);
    }
}

impl Redact for Preview {
    fn hide(&mut self, mask: &Mask) {
        self.diff.hide(mask);
        self.consequences.hide(mask);
        self.chart.hide(mask);
        self.verification.hide(mask);
        if let Some(PreviewFailure::WouldFail(text) | PreviewFailure::Unavailable(text)) = &mut self.failure {
            text.hide(mask);
        }
    }
}

impl Redact for GitComparison {
    fn hide(&mut self, mask: &Mask) {
        self.diff.hide(mask);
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

/// Adds what Flux would deploy after the plan, if the plan lets it deploy and that can be previewed.
pub(super) async fn with_preview(workspace: &Workspace, cluster: &ClusterId, plan: Loaded<Plan>) -> Loaded<Plan> {
    let (mut plan, mut secrets) = plan.into_unredacted();
    if !plan.is_empty()
        && let Some((id, what_if)) = supposed_by(workspace, cluster, &plan.request)
        && let Ok(Ok(loaded)) =
            tokio::time::timeout(PATIENCE, query::preview(workspace, &id, &what_if, Effort::Thorough)).await
    {
        let preview = secrets.open(loaded);
        if what_if.from_git {
            plan.outlook.extend(changes_from_git(&preview));
        }
        add_preview(&mut plan, preview);
    }
    Loaded::new(plan, secrets)
}

fn supposed_by(workspace: &Workspace, cluster: &ClusterId, request: &Request) -> Option<(ReleaseRef, WhatIf)> {
    let only = |releases: &[_]| match releases {
        [release] => Some(cluster.release(Clone::clone(release))),
        _ => None,
    };
    if let Request::EditValues { release, edited, .. } = request {
        return Some((
            cluster.release(release.clone()),
            WhatIf { inline_values: Some(edited.clone()), ..WhatIf::default() },
        ));
    }
    if let Request::Resume { releases, skips_git } = request {
        let id = only(releases)?;
        // Lifting a hold lets Git be applied first.
        let from_git = !skips_git && query::row(workspace, &id).ok()?.unredacted().is_held_out_of_git();
        return Some((id, WhatIf { from_git, ..WhatIf::default() }));
    }
    match request {
        Request::Reconcile(reconcile) if reconcile.reset && !reconcile.force => {
            Some((only(&reconcile.releases)?, WhatIf { from_git: reconcile.from_git, ..WhatIf::default() }))
        }
        _ => None,
    }
}

/// The plan's own steps know only the spec in the cluster, and the diff may be below the fold.
fn changes_from_git(preview: &Preview) -> Option<Sentence> {
    let changes: Vec<Change> = preview.diff.changes().map(|(_, change)| change.clone()).collect();
    if changes.is_empty() {
        return None;
    }
    Some(Sentence::from("Git changes ").and(Sentence::of_changes(&changes, 3, Wording::LastSteps(2))))
}

fn add_preview(plan: &mut Plan, preview: Preview) {
    match &preview.failure {
        Some(PreviewFailure::Unavailable(_)) => return,
        Some(failure @ PreviewFailure::WouldFail(_)) => plan.outlook.push(failure.sentence().into()),
        None => {}
    }
    let weighty = preview.consequences.into_iter().filter(|consequence| consequence.weight != Weight::Note);
    plan.outlook.extend(weighty.map(|consequence| consequence.text.into()));
    match &mut plan.diff {
        Some(diff) => diff.sections.extend(preview.diff.sections),
        None => plan.diff = Some(preview.diff),
    }
}
