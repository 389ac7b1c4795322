//! Compares two operands, each a state of some release.

use std::sync::Arc;

use anyhow::bail;
use futures::future::join_all;
use serde_json::json;

use super::target::Target;
use crate::diff::live::{Compared, attribute};
use crate::diff::{Diff, Section, chart_diff, desired_diff, manifest_diff};
use crate::helm::{Record, RecordMeta, Status, coalesce};
use crate::json::Json;
use crate::secrets::{Loaded, Secrets};
use crate::session::{ReleaseRef, drift_rules, unreadable_kinds};
use crate::store::heavy;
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
    Chart,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    before: Operand,
    after: Operand,
    aspect: Aspect,
}

impl Comparison {
    /// `to` defaults to the newest revision, and `from` to the one before `to`.
    pub fn revisions(id: &ReleaseRef, aspect: Aspect, from: Option<u32>, to: Option<u32>) -> Self {
        let before = if from.is_some() { RevisionChoice::At(from) } else { RevisionChoice::Before(to) };
        Self {
            before: Operand::Revision(id.clone(), before),
            after: Operand::Revision(id.clone(), RevisionChoice::At(to)),
            aspect,
        }
    }

    pub fn desired(id: &ReleaseRef) -> Self {
        let before = Operand::Revision(id.clone(), RevisionChoice::Deployed);
        Self { before, after: Operand::Desired(id.clone()), aspect: Aspect::Values }
    }

    pub fn live(id: &ReleaseRef) -> Self {
        let before = Operand::Revision(id.clone(), RevisionChoice::Deployed);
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

impl Operand {
    fn release(&self) -> &ReleaseRef {
        match self {
            Self::Revision(id, _) | Self::Desired(id) | Self::Live(id) => id,
        }
    }
}

pub async fn compare(workspace: &Workspace, comparison: &Comparison) -> anyhow::Result<Loaded<Diff>> {
    let Comparison { before, after, aspect } = comparison;
    let left = Target::of(workspace, before.release())?;
    let right = Target::of(workspace, after.release())?;
    let Operand::Revision(_, earlier) = before else { bail!("the first side of a comparison must be a revision") };
    let mut secrets = Secrets::default();
    let mut diff = match after {
        Operand::Revision(_, later) => {
            let later = choose(&right, *later)?;
            let earlier = choose(&left, *earlier)?;
            between_revisions((&left, earlier), (&right, later), *aspect, &mut secrets).await?
        }
        Operand::Desired(_) => against_desired(&left, *earlier, &right, &mut secrets).await?,
        Operand::Live(_) => against_live(&left, *earlier, &right, &mut secrets).await?,
    };
    if before.release() != after.release() {
        secrets.add(&left.secrets().await);
    }
    diff.ignore(&workspace.options().config.ignore_paths);
    Ok(Loaded::new(diff, secrets))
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
            (None, Some(spot)) => bail!("cannot read {}: {}", spot.what, spot.why),
            (deployed, _) => Ok(deployed.cloned()),
        },
    }
}

type Side<'a> = (&'a Target, Option<RecordMeta>);

async fn read(side: &Side<'_>, secrets: &mut Secrets) -> anyhow::Result<Option<Arc<Record>>> {
    match side {
        (target, Some(meta)) => Ok(Some(target.body(meta, secrets).await?)),
        (_, None) => Ok(None),
    }
}

async fn between_revisions(
    before: Side<'_>,
    after: Side<'_>,
    aspect: Aspect,
    secrets: &mut Secrets,
) -> anyhow::Result<Diff> {
    // Decoding both starts now, so that it does not queue behind the older revisions that the secrets need.
    let sides = [&before, &after].into_iter();
    let decoding: Vec<_> =
        sides.filter_map(|(target, meta)| Some(target.reader().records.body(meta.as_ref()?))).collect();
    let (_, recent) = tokio::join!(biased; join_all(decoding), after.0.secrets());
    secrets.add(&recent);
    let Some(after) = read(&after, secrets).await? else { bail!("there is no revision to compare") };
    let before = read(&before, secrets).await?;
    Ok(heavy::run(move || diff_of_records(aspect, before.as_deref(), &after)).await?)
}

fn diff_of_records(aspect: Aspect, before: Option<&Record>, after: &Record) -> Diff {
    let values: fn(&Record) -> serde_json::Value = match aspect {
        Aspect::Manifest => return manifest_diff(before, after),
        Aspect::Chart => return chart_diff(before, after),
        Aspect::Values => |record| record.values().clone(),
        Aspect::AllValues => |record| coalesce(record.body.at("chart.values"), record.values()),
    };
    let section = Section::of_values(&before.map_or_else(|| json!({}), values), &values(after));
    Diff { sections: vec![section], ..Diff::between(before, after) }
}

async fn against_desired(
    left: &Target,
    choice: RevisionChoice,
    right: &Target,
    secrets: &mut Secrets,
) -> anyhow::Result<Diff> {
    let Some(hr) = right.release().hr.clone() else {
        bail!("no HelmRelease manages {}, so there are no desired values to compare with", right.release().id)
    };
    secrets.add(&right.secrets().await);
    let deployed = read(&(left, choose(left, choice)?), secrets).await?;
    let fleet = right.snapshot.fleet.clone();
    let loaded = right.reader().references.desired(&hr, deployed.as_deref(), fleet.inline_values_win()).await;
    let desired = secrets.open(loaded);
    Ok(heavy::run(move || desired_diff(&hr, &desired, deployed.as_deref(), fleet.chart_source(&hr))).await?)
}

async fn against_live(
    left: &Target,
    choice: RevisionChoice,
    right: &Target,
    secrets: &mut Secrets,
) -> anyhow::Result<Diff> {
    let newest = left.record(None)?;
    secrets.add(&right.secrets().await);
    let record = left.body(&choose(left, choice)?.unwrap_or(newest.clone()), secrets).await?;
    let objects = &record.manifest().objects;
    let is_focus = right.snapshot.interest.focus.as_ref() == Some(&right.row().id);
    let found = secrets.open(right.reader().live.read(objects, is_focus).await);

    let mut diff = Diff { before: Diff::title_of(&record), after: "live".into(), ..Diff::default() };
    diff.blind_spots = unreadable_kinds(right.release(), objects, &found);
    for document in &record.manifest().unparsed {
        diff.notes.push(format!("{} does not parse, so it is not compared", document.source));
    }
    if newest.revision != record.revision() && newest.status != Status::Uninstalled {
        let RecordMeta { revision, status, .. } = newest;
        diff.notes.push(format!(
            "revision {revision} is {status}, so it may have caused the differences in fields that Helm set"
        ));
    }
    let rules = drift_rules(right.release());
    let comparing = heavy::run(move || {
        for (object, found) in record.manifest().objects.iter().zip(&found) {
            let Ok(live) = found.as_ref().map(Option::as_deref) else { continue };
            let compared = Compared::new(object, live, &rules.ignored(object, live));
            let Some(compared) = compared.filter(Compared::has_drifted) else {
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
