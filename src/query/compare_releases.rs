//! Compares what two releases have deployed. They may be in different clusters.

use std::sync::Arc;

use anyhow::Context as _;

use super::target::Target;
use crate::diff::{Diff, release_manifest_diff, release_values_diff};
use crate::helm::{ChartRef, Record, Status, coalesce};
use crate::json::Json;
use crate::secrets::{Loaded, Secrets};
use crate::session::ReleaseRef;
use crate::store::heavy;
use crate::workspace::Workspace;

/// What is compared. Values always come with the charts' names and versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseParts {
    Values,
    /// The values merged over the chart's defaults.
    AllValues,
    Manifest,
    /// The values, and then the manifest.
    Everything,
}

struct DeployedSide {
    title: String,
    record: Arc<Record>,
    note: Option<String>,
}

pub async fn compare_releases(
    workspace: &Workspace,
    first: &ReleaseRef,
    second: &ReleaseRef,
    parts: ReleaseParts,
) -> anyhow::Result<Loaded<Diff>> {
    let (first, second) = tokio::try_join!(side(workspace, first), side(workspace, second))?;
    // A secret of either release is hidden on both sides.
    let mut secrets = Secrets::default();
    let first = secrets.open(first);
    let second = secrets.open(second);
    let before = first.record;
    let after = second.record;
    let comparing = heavy::run(move || diff_of(parts, &before, &after));
    let mut diff = Diff { before: first.title, after: second.title, ..comparing.await? };
    diff.notes.extend(first.note.into_iter().chain(second.note));
    diff.ignore(&workspace.options().config.ignore_paths);
    Ok(Loaded::new(diff, secrets))
}

fn diff_of(parts: ReleaseParts, before: &Record, after: &Record) -> Diff {
    match parts {
        ReleaseParts::Values => release_values_diff(before, after, |record| record.values().clone()),
        ReleaseParts::AllValues => {
            release_values_diff(before, after, |record| coalesce(record.body.at("chart.values"), record.values()))
        }
        ReleaseParts::Manifest => release_manifest_diff(before, after),
        ReleaseParts::Everything => {
            let mut sections = diff_of(ReleaseParts::Values, before, after).sections;
            let manifest = release_manifest_diff(before, after);
            sections.extend(manifest.sections);
            Diff { sections, ..manifest }
        }
    }
}

async fn side(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<DeployedSide>> {
    let target = Target::of(workspace, id)?;
    let newest = target.record(None).with_context(|| format!("cannot compare {id}"))?;
    let deployed = target.release().deployed().unwrap_or(&newest);
    let record = target.reader.record(deployed).await.with_context(|| format!("cannot compare {id}"))?;
    let mut note = None;
    if newest.status != Status::Deployed {
        let compared = deployed.revision;
        note =
            Some(format!("revision {} of {id} is {}; this shows revision {compared}", newest.revision, newest.status));
    }
    let title = format!("{id} #{} ({})", record.revision(), ChartRef::of(&record).version);
    Ok(target.reader.finish(DeployedSide { title, record, note }).await)
}
