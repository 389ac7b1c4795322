//! The five comparisons.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use futures::future::join_all;
use serde_json::json;

use super::live::{drift_rules, learn_live, unreadable};
use super::{Row, Session};
use crate::diff::live::{Compared, attribute};
use crate::diff::{Diff, Section, chart_sections, desired_diff};
use crate::fleet::{Release, heavy, read_desired};
use crate::helm::{Record, RecordMeta, Status, coalesce};
use crate::json::Json;
use crate::mask::Mask;
use crate::text::some_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Values,
    /// Over the chart's defaults.
    AllValues,
    Manifest,
    Chart,
    Desired,
    Live,
}

impl Session {
    /// `to` defaults to the newest revision, and `from` to the one before `to`.
    pub async fn compare(
        &self,
        row: &Row,
        comparison: Comparison,
        from: Option<u32>,
        to: Option<u32>,
        reveal: bool,
    ) -> anyhow::Result<Diff> {
        let release = &row.release;
        let mask = async { self.mask_of(release, usize::MAX).await.revealed(reveal) };
        let mut diff = match comparison {
            Comparison::Desired => self.desired(release, mask.await).await?,
            Comparison::Live => self.live(release, mask.await).await?,
            _ => {
                let records = self.records_of(release);
                let after = self.find(release, &records, to)?;
                let before = match from {
                    Some(_) => Some(self.find(release, &records, from)?),
                    None => records.iter().rfind(|meta| meta.revision < after.revision),
                };
                // Decoding both starts now, so that it does not queue behind the older revisions that the mask needs.
                let sides = join_all(before.into_iter().chain([after]).map(|meta| self.reader.records.body(meta)));
                let (_, mut mask) = tokio::join!(biased; sides, mask);
                let after = self.load(after, &mut mask).await?;
                let before = match before {
                    Some(before) => Some(self.load(before, &mut mask).await?),
                    None => None,
                };
                heavy::run(move || between(comparison, before.as_deref(), &after, &mask)).await?
            }
        };
        diff.ignore(&self.options.config.ignore_paths);
        Ok(diff)
    }

    pub(super) fn find<'a>(
        &self,
        release: &Release,
        records: &'a [RecordMeta],
        revision: Option<u32>,
    ) -> anyhow::Result<&'a RecordMeta> {
        let found = records.iter().rfind(|meta| revision.is_none_or(|revision| meta.revision == revision));
        found.ok_or_else(|| match (self.why_no_records(release), revision) {
            (_, Some(revision)) if !records.is_empty() => anyhow!(
                "{} has no revision {revision} (it has {})",
                release.id,
                some_of(records.iter().rev().map(|meta| meta.revision), 10)
            ),
            (Some(spot), _) => anyhow!("cannot read {}: {}", spot.what, spot.why),
            (None, _) => anyhow!("{} has no Helm records: nothing has been installed yet", release.id),
        })
    }

    /// Also teaches `mask` that revision's secrets.
    pub(super) async fn load(&self, meta: &RecordMeta, mask: &mut Mask) -> anyhow::Result<Arc<Record>> {
        let (record, summary) = self
            .reader
            .records
            .body(meta)
            .await
            .with_context(|| format!("revision {} cannot be read", meta.revision))?;
        mask.absorb(&summary.mask);
        mask.learn_values(record.values());
        mask.exempt(record.public_names());
        Ok(record)
    }

    async fn desired(&self, release: &Release, mut mask: Mask) -> anyhow::Result<Diff> {
        let Some(hr) = release.hr.clone() else {
            bail!("no HelmRelease claims {}, so nothing says what is desired", release.id)
        };
        let deployed = match (release.deployed(), self.why_no_records(release)) {
            (Some(deployed), _) => Some(self.load(deployed, &mut mask).await?),
            (None, Some(spot)) => bail!("cannot read {}: {}", spot.what, spot.why),
            (None, None) => None,
        };
        let fleet = self.snapshot().fleet.clone();
        let desired = read_desired(self.reader.client(), &hr, deployed.as_deref(), fleet.inline_values_win()).await;
        mask.absorb(&desired.mask);
        deployed.as_deref().inspect(|record| mask.exempt(record.public_names()));
        Ok(heavy::run(move || desired_diff(&hr, &desired, deployed.as_deref(), fleet.chart_source(&hr), &mask)).await?)
    }

    async fn live(&self, release: &Release, mut mask: Mask) -> anyhow::Result<Diff> {
        let newest = self.find(release, &release.records, None)?;
        let record = self.load(release.deployed().unwrap_or(newest), &mut mask).await?;
        let is_focus = self.snapshot().interest.focus.as_ref() == Some(&release.id);
        let found = self.reader.read_objects(&record.manifest().objects, is_focus).await;
        let mut diff = Diff {
            before: format!("#{} {}", record.revision(), record.status()),
            after: "live".into(),
            ..Diff::default()
        };
        diff.blind_spots = unreadable(release, &record.manifest().objects, &found);
        diff.notes.extend(
            record
                .manifest()
                .unparsed
                .iter()
                .map(|document| format!("{} does not parse, so it is not compared", document.source)),
        );
        if newest.revision != record.revision() && newest.status != Status::Uninstalled {
            diff.notes.push(format!(
                "revision {} is {}, so what Helm itself set may be its doing",
                newest.revision, newest.status
            ));
        }
        let rules = drift_rules(release);
        let compare = move || {
            learn_live(&mut mask, &record, &found);
            for (object, found) in record.manifest().objects.iter().zip(&found) {
                let Ok(live) = found.as_ref().map(Option::as_deref) else { continue };
                let Some(compared) =
                    Compared::new(object, live, &rules.ignored(object, live)).filter(Compared::has_drifted)
                else {
                    diff.unchanged += 1;
                    continue;
                };
                let shaped = compared.live.map(|shaped| mask.value(&shaped));
                let mut section =
                    Section::new(object.id.to_string(), Some(&mask.value(&compared.deployed)), shaped.as_ref());
                section.namespace =
                    Some(&object.id.namespace).filter(|own| *own != record.namespace()).cloned().unwrap_or_default();
                live.inspect(|live| attribute(&mut section.changes, live));
                diff.sections.push(section);
            }
            diff
        };
        Ok(heavy::run(compare).await?)
    }
}

fn between(comparison: Comparison, before: Option<&Record>, after: &Record, mask: &Mask) -> Diff {
    let values = |record: &Record| match comparison {
        Comparison::AllValues => mask.value(&coalesce(record.body.at("chart.values"), record.values())),
        _ => mask.value(record.values()),
    };
    let (sections, unchanged) = match comparison {
        Comparison::Manifest => return Diff::of_manifests(before, after, mask),
        Comparison::Chart => chart_sections(before, after, mask),
        _ => (vec![Section::of_values(&before.map_or_else(|| json!({}), values), &values(after))], 0),
    };
    Diff { sections, unchanged, ..Diff::between(before, after) }
}
