//! Compares a revision of a release with another state of it, or with another release.

use std::sync::Arc;

use anyhow::{Context as _, bail};
use serde_json::{Value, json};

use super::target::Target;
use crate::diff::live::{Compared, attribute};
use crate::diff::{Diff, Section, chart_diff, desired_diff, manifest_diff, release_manifest_diff, release_values_diff};
use crate::helm::{ChartRef, Record, RecordMeta, Status};
use crate::secrets::{Loaded, Secrets};
use crate::session::ReleaseRef;
use crate::store::{LiveSource, cpu_pool};
use crate::workspace::Workspace;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RevisionChoice {
    /// The revision with this number, or else the newest.
    At(Option<u32>),
    /// The revision before that one. The oldest has none, and is compared with nothing.
    Before(Option<u32>),
    /// The one that Helm takes to be running.
    Deployed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    Revision(ReleaseRef, RevisionChoice),
    /// What the HelmRelease asks for.
    Desired(ReleaseRef),
    /// The objects in the cluster.
    Live(ReleaseRef),
}

/// The part of the operands that is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aspect {
    Values,
    /// The values merged over the chart's defaults.
    AllValues,
    Manifest,
    ValuesAndManifest,
    Chart,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    before: RevisionChoice,
    after: Operand,
    aspect: Aspect,
}

impl Comparison {
    /// `to` defaults to the newest revision, and `from` to the one before `to`.
    pub fn revisions(id: &ReleaseRef, aspect: Aspect, from: Option<u32>, to: Option<u32>) -> Self {
        let before = if from.is_some() { RevisionChoice::At(from) } else { RevisionChoice::Before(to) };
        Self { before, after: Operand::Revision(id.clone(), RevisionChoice::At(to)), aspect }
    }

    pub fn desired(id: &ReleaseRef) -> Self {
        let before = RevisionChoice::Deployed;
        Self { before, after: Operand::Desired(id.clone()), aspect: Aspect::Values }
    }

    pub fn live(id: &ReleaseRef) -> Self {
        let before = RevisionChoice::Deployed;
        Self { before, after: Operand::Live(id.clone()), aspect: Aspect::Manifest }
    }

    /// Whether both sides are revisions with fixed numbers, so that the result cannot change.
    pub fn is_fixed(&self) -> bool {
        matches!(self.after, Operand::Revision(_, RevisionChoice::At(Some(_))))
    }

    /// Whether the two differ in nothing but which revisions they compare.
    pub fn is_like(&self, other: &Self) -> bool {
        let has_same_kind = std::mem::discriminant(&self.after) == std::mem::discriminant(&other.after);
        has_same_kind && self.aspect == other.aspect && self.after.release() == other.after.release()
    }
}

impl Aspect {
    fn values_of(self, record: &Record) -> Value {
        if self == Self::AllValues { record.all_values() } else { record.values().clone() }
    }
}

impl Operand {
    fn release(&self) -> &ReleaseRef {
        match self {
            Self::Revision(id, _) | Self::Desired(id) | Self::Live(id) => id,
        }
    }
}

pub async fn compare(workspace: &Workspace, comparison: &Comparison) -> anyhow::Result<Loaded<Diff>> {
    let target = Target::of(workspace, comparison.after.release())?;
    let diff = diff_of(workspace, &target, comparison).await?;
    Ok(target.reader.finish(diff).await)
}

pub(super) async fn diff_of(workspace: &Workspace, target: &Target, comparison: &Comparison) -> anyhow::Result<Diff> {
    let Comparison { before, after, aspect } = comparison;
    let mut diff = match after {
        Operand::Revision(_, later) => between_revisions(target, *before, *later, *aspect).await?,
        Operand::Desired(_) => against_desired(target, *before).await?,
        Operand::Live(_) => against_live(target, *before).await?,
    };
    diff.ignore(&workspace.options().config.ignore_paths);
    Ok(diff)
}

/// Returns `None` where the choice may rightly come to nothing.
fn choose(target: &Target, choice: RevisionChoice) -> anyhow::Result<Option<RecordMeta>> {
    match choice {
        RevisionChoice::At(revision) => Ok(Some(target.record(revision)?)),
        RevisionChoice::Before(revision) => {
            let later = target.record(revision)?;
            Ok(target.records().into_iter().rfind(|meta| meta.revision < later.revision))
        }
        RevisionChoice::Deployed => match (target.release().deployed(), target.why_no_records()) {
            (None, Some(spot)) => bail!(spot),
            (deployed, _) => Ok(deployed.cloned()),
        },
    }
}

async fn read(target: &Target, choice: RevisionChoice) -> anyhow::Result<Option<Arc<Record>>> {
    match choose(target, choice)? {
        Some(meta) => Ok(Some(target.reader.record(&meta).await?)),
        None => Ok(None),
    }
}

async fn between_revisions(
    target: &Target,
    before: RevisionChoice,
    after: RevisionChoice,
    aspect: Aspect,
) -> anyhow::Result<Diff> {
    let (after, before) = tokio::join!(read(target, after), read(target, before));
    let Some(after) = after? else { bail!("there is no revision to compare") };
    let before = before?;
    Ok(cpu_pool::run(move || diff_of_records(aspect, before.as_deref(), &after)).await?)
}

fn diff_of_records(aspect: Aspect, before: Option<&Record>, after: &Record) -> Diff {
    match aspect {
        Aspect::Manifest => manifest_diff(before, after),
        Aspect::Chart => chart_diff(before, after),
        Aspect::ValuesAndManifest => {
            let mut values = diff_of_records(Aspect::Values, before, after).sections;
            let mut diff = manifest_diff(before, after);
            values.retain(|section| !section.is_unchanged());
            diff.sections.splice(..0, values);
            diff
        }
        Aspect::Values | Aspect::AllValues => {
            let earlier = before.map_or_else(|| json!({}), |before| aspect.values_of(before));
            Diff {
                sections: vec![Section::of_values(&earlier, &aspect.values_of(after))],
                ..Diff::between(before, after)
            }
        }
    }
}

async fn against_desired(target: &Target, choice: RevisionChoice) -> anyhow::Result<Diff> {
    let hr = target.release().required_hr("there are no desired values to compare with")?.clone();
    let deployed = read(target, choice).await?;
    let store = target.snapshot.store.clone();
    let desired = target.reader.desired(&hr, deployed.as_deref(), store.inline_values_win()).await;
    Ok(cpu_pool::run(move || desired_diff(&hr, &desired, deployed.as_deref(), store.chart_source(&hr))).await?)
}

async fn against_live(target: &Target, choice: RevisionChoice) -> anyhow::Result<Diff> {
    let newest = target.record(None)?;
    let record = target.reader.record(&choose(target, choice)?.unwrap_or(newest.clone())).await?;
    let is_focus = target.snapshot.interest.focus.as_ref() == Some(&target.row().id);
    let source = if is_focus { LiveSource::Watched } else { LiveSource::Fresh };
    let found = target.reader.live(&record.manifest().objects, source, &target.release().id).await;

    let mut diff = Diff { before: Diff::title_of(&record), after: "live".into(), ..Diff::default() };
    diff.blind_spots = target.reader.blind_spots();
    for document in &record.manifest().unparsed {
        diff.notes.push(format!("{} does not parse, so it is not compared", document.source));
    }
    if newest.revision != record.revision() && newest.status != Status::Uninstalled {
        let RecordMeta { revision, status, .. } = newest;
        diff.notes.push(format!(
            "revision {revision} is {status}, so it may have caused the differences in fields that Helm set"
        ));
    }
    let rules = target.release().drift_rules();
    let comparing = cpu_pool::run(move || {
        for (object, found) in record.manifest().objects.iter().zip(&found) {
            let Ok(live) = found.as_ref().map(Option::as_deref) else { continue };
            let Some(compared) = Compared::if_drifted(object, live, &rules) else {
                diff.unchanged += 1;
                continue;
            };
            let mut section = Section::new(object.id.to_string(), Some(&compared.deployed), compared.live.as_ref());
            if object.id.namespace != record.namespace() {
                section.namespace.clone_from(&object.id.namespace);
            }
            if let Some(live) = live {
                attribute(&mut section.changes, live);
            }
            diff.sections.push(section);
        }
        diff
    });
    Ok(comparing.await?)
}

struct DeployedSide {
    title: String,
    record: Arc<Record>,
    note: Option<String>,
}

/// Compares what two releases have deployed. They may be in different clusters.
pub async fn compare_releases(
    workspace: &Workspace,
    [first, second]: [&ReleaseRef; 2],
    aspect: Aspect,
) -> anyhow::Result<Loaded<Diff>> {
    let (first, second) = tokio::try_join!(side(workspace, first), side(workspace, second))?;
    // A secret of either release is hidden on both sides.
    let mut secrets = Secrets::default();
    let first = secrets.open(first);
    let second = secrets.open(second);
    let (before, after) = (first.record, second.record);
    let diff = cpu_pool::run(move || diff_of_releases(aspect, &before, &after)).await?;
    let mut diff = Diff { before: first.title, after: second.title, ..diff };
    diff.notes.extend(first.note.into_iter().chain(second.note));
    diff.ignore(&workspace.options().config.ignore_paths);
    Ok(Loaded::new(diff, secrets))
}

fn diff_of_releases(aspect: Aspect, before: &Record, after: &Record) -> Diff {
    match aspect {
        Aspect::Values | Aspect::AllValues => release_values_diff(before, after, |record| aspect.values_of(record)),
        Aspect::Manifest => release_manifest_diff(before, after),
        Aspect::Chart => chart_diff(Some(before), after),
        Aspect::ValuesAndManifest => {
            let mut diff = diff_of_releases(Aspect::Values, before, after);
            let manifest = release_manifest_diff(before, after);
            diff.sections.extend(manifest.sections);
            diff.notes.extend(manifest.notes);
            diff.unchanged += manifest.unchanged;
            diff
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
