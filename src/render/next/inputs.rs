//! Gathers what the next revision would be made from: its chart, its values and its names.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use serde_json::Value;

use super::what_if::{Supposed, WhatIf};
use crate::diff::as_stored;
use crate::flux::{Claim, HelmRelease, NextChart, Obstacle};
use crate::helm::{ChartRef, Record, RecordMeta, Status, StorageKey, Summary};
use crate::json::{Json, same};
use crate::render::chart::Chart;
use crate::render::chart_source::{ChartOrigin, FoundChart};
use crate::render::helm::RenderError;
use crate::render::renderer::Readers;
use crate::render::revision::RenderJob;
use crate::store::{Release, Store, cpu_pool};

pub struct PreviewInputs {
    pub job: RenderJob,
    pub chart_origin: ChartOrigin,
    /// The HelmRelease as it is supposed to be. A plain Helm release has none.
    pub hr: Option<HelmRelease>,
    /// The revision that runs now.
    pub deployed: Option<Arc<Record>>,
    /// The newest revision, if that is another, such as one that failed.
    pub later: Option<Arc<Record>>,
    /// Why the controller would uninstall the release first, if it would.
    pub reinstall: Option<String>,
    pub notes: Vec<String>,
}

pub struct Gatherer<'a> {
    pub reader: Readers<'a>,
    pub store: &'a Store,
    pub release: &'a Release,
    pub what_if: &'a WhatIf,
}

impl Gatherer<'_> {
    pub async fn gather(&self) -> Result<PreviewInputs, RenderError> {
        self.refuse_if_unable()?;
        let supposed = match self.release.hr.found() {
            Some(hr) => Some(self.what_if.suppose(self.reader, hr).await?),
            None => None,
        };
        self.gather_for(supposed).await
    }

    /// `supposed` is what the `WhatIf` makes of the release's HelmRelease, if it has one.
    pub async fn gather_for(&self, supposed: Option<Supposed>) -> Result<PreviewInputs, RenderError> {
        let release = self.release;
        let deployed_meta = release.deployed().filter(|meta| meta.status != Status::Uninstalled);
        let later_meta = release.newest().filter(|newest| deployed_meta.is_some_and(|it| it.uid != newest.uid));
        let deployed = self.record(deployed_meta).await?;
        let later = self.record(later_meta).await?;
        let values = self.values(supposed.as_ref(), deployed.as_deref()).await?;
        let (hr, mut notes) = supposed.map_or((None, Vec::new()), |it| (Some(it.hr), it.notes));
        if let Err(spot) = release.hr.known() {
            let id = &release.id;
            if later.iter().chain(&deployed).any(|record| Summary::of(record).origin.is_some()) {
                return Err(anyhow!("Flux has deployed {id}, and hrtop {spot}").into());
            }
            notes.push(format!("{id} lacks Flux's labels, so it is taken for a plain Helm release; hrtop {spot}"));
        }
        let records: Vec<&Arc<Record>> = later.iter().chain(&deployed).collect();
        let FoundChart { chart, origin } = self.chart(hr.as_ref(), &records, &mut notes).await?;
        let reinstall = hr
            .as_ref()
            .zip(deployed.as_deref())
            .and_then(|(hr, it)| reason_to_reinstall(hr, it, Some(&chart.reference.name)));
        let job = RenderJob {
            release: hr.as_ref().map_or(release.helm_name(), |hr| &hr.wanted.release).into(),
            namespace: match (&hr, &deployed) {
                (Some(hr), _) => hr.wanted.target_namespace.clone(),
                (None, Some(deployed)) => deployed.namespace().into(),
                (None, None) => release.storage_namespace().into(),
            },
            revision: if reinstall.is_some() {
                1
            } else {
                release.newest().map_or(1, |it| it.revision.saturating_add(1))
            },
            is_upgrade: deployed.is_some() && reinstall.is_none(),
            deployed: deployed.clone(),
            helm_release: hr.as_ref().filter(|hr| hr.controller.is_run_by_helm_controller).map(HelmRelease::object),
            post_renders_hooks: hr.as_ref().is_some_and(|hr| post_renders_hooks(hr, deployed.as_deref())),
            time_zone: "UTC",
            chart,
            values,
        };
        Ok(PreviewInputs { job, chart_origin: origin, hr, deployed, later, reinstall, notes })
    }

    fn refuse_if_unable(&self) -> anyhow::Result<()> {
        let id = &self.release.id;
        if self.what_if.from_git || self.what_if.file.is_some() {
            self.release.required_hr("use --chart, --values and --set")?;
        }
        match self.release.hr.found() {
            Some(hr) if hr.is_remote => bail!("{id} deploys to a remote cluster, which hrtop cannot read from here"),
            _ if self.release.storage().is_some_and(|key| key.driver.is_helm2()) => bail!("{id} is a Helm 2 release"),
            _ => Ok(()),
        }
    }

    async fn record(&self, meta: Option<&RecordMeta>) -> anyhow::Result<Option<Arc<Record>>> {
        let Some(meta) = meta else { return Ok(None) };
        Ok(Some(self.reader.release.record(meta).await?))
    }

    async fn values(&self, supposed: Option<&Supposed>, deployed: Option<&Record>) -> Result<Value, RenderError> {
        let Some(Supposed { hr, references, .. }) = supposed else {
            let mut values = deployed.context("the release has no revision to start from")?.values().clone();
            self.what_if.change_values(&mut values)?;
            return Ok(values);
        };
        let inline_wins = self.store.inline_values_win();
        let desired = self.reader.release.desired_with(hr, deployed, inline_wins, references).await;
        if let Some(spot) = desired.blind_spots.first() {
            return Err(anyhow!(spot.clone()).into());
        }
        match desired.problems.first() {
            Some(problem) => Err(RenderError::Chart(format!("its values cannot be built: {problem}"))),
            None => Ok(desired.values),
        }
    }

    /// `records` are newest first.
    async fn chart(
        &self,
        hr: Option<&HelmRelease>,
        records: &[&Arc<Record>],
        notes: &mut Vec<String>,
    ) -> anyhow::Result<FoundChart> {
        const GIVE_CHART: &str = "`hrtop preview --chart` renders a local copy of it";
        if let Some(path) = self.what_if.chart.clone() {
            let name = path.display().to_string();
            let chart =
                cpu_pool::run(move || Chart::from_path(&path)).await?.with_context(|| format!("cannot use {name}"))?;
            return Ok(FoundChart { chart: Arc::new(chart), origin: ChartOrigin::Local });
        }
        let Some(hr) = hr else {
            let deployed = records.last().context("the release has no revision")?;
            return from_record(deployed).await.map_err(|error| anyhow!("{error:#}. {GIVE_CHART}"));
        };
        let unavailable = match self.reader.renderer.chart_of(hr).await {
            Ok(found) => return Ok(found),
            Err(error) => error,
        };
        let has_next_chart = |record: &&Arc<Record>| {
            let chart = ChartRef::of(record);
            let has_name = hr.wanted_chart().is_none_or(|name| name == chart.name);
            has_name && NextChart::of(hr, self.store.chart_source(hr), &chart) == NextChart::Same
        };
        // After a rollback, the chart that Flux wants is in the revision that was rolled back.
        let previous = self.record(self.release.records.iter().nth_back(1)).await.ok().flatten();
        let mut candidates = records.iter().copied().chain(&previous);
        let Some(record) = candidates.find(has_next_chart) else { bail!("{unavailable:#}. {GIVE_CHART}") };
        let found =
            from_record(record).await.map_err(|error| anyhow!("{unavailable:#}, and {error:#}. {GIVE_CHART}"))?;
        if self.reader.client().http().is_some() {
            notes.push(format!(
                "this preview uses the chart that Helm stored in revision {}, because hrtop \
                 could not fetch the chart: {unavailable:#}",
                record.revision()
            ));
        }
        Ok(found)
    }
}

pub async fn from_record(record: &Arc<Record>) -> anyhow::Result<FoundChart> {
    let origin = ChartOrigin::Record(record.revision());
    let record = record.clone();
    let chart = cpu_pool::run(move || Chart::from_record(&record)).await??;
    Ok(FoundChart { chart: Arc::new(chart), origin })
}

/// `chart` is the name of the next chart, if that is known.
pub fn reason_to_reinstall(hr: &HelmRelease, deployed: &Record, chart: Option<&str>) -> Option<String> {
    let StorageKey { name, namespace, .. } = deployed.meta.key.clone();
    let old = Claim { release: name, storage_namespace: namespace, target_namespace: deployed.namespace().into() };
    let old_chart = ChartRef::of(deployed).name;
    hr.renames(&old, &old_chart, chart)
        .first()
        .map(|[what, from, to]| format!("its {what} changes from {from} to {to}"))
}

/// From 1.6 the controller does so by default. What it did last time is the best sign of its version and its gates.
fn post_renders_hooks(hr: &HelmRelease, deployed: Option<&Record>) -> bool {
    if let Some(strategy) = hr.object().some_text("spec.postRenderStrategy") {
        return strategy != "nohooks";
    }
    let mut hooks = deployed.into_iter().flat_map(Record::hooks).flat_map(|hook| &hook.manifest.objects);
    match hooks.next() {
        Some(hook) => hook.body.label("helm.toolkit.fluxcd.io/name").is_some(),
        None => deployed.is_none_or(Record::is_server_side),
    }
}

impl PreviewInputs {
    /// Whether the chart's version and the values are those of the deployed revision.
    pub fn repeats_deployed(&self) -> bool {
        let Some(deployed) = &self.deployed else { return false };
        let old = ChartRef::of(deployed);
        let new = &self.job.chart.reference;
        let has_same_settings = self.hr.as_ref().is_none_or(|hr| hr.changed_settings.is_empty());
        old.name == new.name
            && old.version == new.version
            && same(&as_stored(deployed.values()), &as_stored(&self.job.values))
            && has_same_settings
            && self.reinstall.is_none()
    }

    /// Whether the controller would find nothing to do. It does not compare what a chart renders.
    pub fn is_in_sync(&self) -> bool {
        let (Some(hr), Some(deployed)) = (&self.hr, &self.deployed) else { return false };
        let is_own = !hr.controller.reports_revision || hr.known_revision == Some(deployed.revision());
        // The controller counts a deployed revision whose test failed as a failed one, and retries it with an upgrade.
        let has_failed_test = !hr.is_ready() && hr.blocked_by(Obstacle::Test).is_some();
        let is_upgraded_anyway = has_failed_test || (hr.is_suspended() && hr.controller.upgrades_on_every_resume);
        self.repeats_deployed()
            && self.later.is_none()
            && deployed.status() == Status::Deployed
            && is_own
            && !is_upgraded_anyway
    }
}
