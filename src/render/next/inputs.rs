//! Gathers what the next revision would be made from: its chart, its values and its names.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::Value;

use super::what_if::{Supposed, WhatIf};
use crate::cluster::Resource;
use crate::diff::as_stored;
use crate::flux::{Behaviour, Claim, Component, HelmRelease, NextChart, Obstacle, unsupported_fields};
use crate::helm::{ChartRef, Record, RecordMeta, Status, StorageKey, Summary};
use crate::json::{FieldPath, Json, same};
use crate::render::chart::Chart;
use crate::render::charts::{ChartFinder, ChartOrigin, FoundChart, changes_chart_source};
use crate::render::error::{Caveats, RenderError};
use crate::render::renderer::Readers;
use crate::render::revision::RenderJob;
use crate::render::served::NewKind;
use crate::render::settings::Settings;
use crate::render::upcoming::Upcoming;
use crate::store::{Release, Store, cpu_pool};
use crate::text::some_of;

const GIVE_CHART: &str = "`hrtop preview --chart` renders a local copy of it";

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
    /// The values that the controller compares with the deployed ones.
    compared_values: Value,
    pub upcoming: Arc<Upcoming>,
    pub caveats: Caveats,
}

struct NextValues {
    rendered: Value,
    /// Those that the HelmRelease itself asks for, without any that are preserved.
    compared: Value,
    integers: Vec<FieldPath>,
    preserves: bool,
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
        let doubt = supposed.as_ref().and_then(|it| it.caveats.doubts.first().cloned());
        self.gather_known(supposed).await.map_err(|error| error.despite(doubt.as_deref()))
    }

    async fn gather_known(&self, supposed: Option<Supposed>) -> Result<PreviewInputs, RenderError> {
        let release = self.release;
        let deployed_meta = release.deployed().filter(|meta| meta.status != Status::Uninstalled);
        let later_meta = release.newest().filter(|newest| deployed_meta.is_some_and(|it| it.uid != newest.uid));
        let deployed = self.record(deployed_meta).await?;
        let later = self.record(later_meta).await?;
        let mut values = self.values(supposed.as_ref(), deployed.as_deref()).await?;
        let (hr, upcoming, mut caveats) =
            supposed.map_or_else(Default::default, |it| (Some(it.hr), it.upcoming, it.caveats));
        let records: Vec<&Arc<Record>> = later.iter().chain(&deployed).collect();
        self.check_owner(&records, &mut caveats)?;
        let object = hr.as_ref().map(HelmRelease::object);
        let controller =
            match object.as_ref().filter(|_| hr.as_ref().is_some_and(|hr| hr.controller.is_run_by_helm_controller)) {
                Some(object) => self.reader.renderer.behaviour(Component::Helm, object).await,
                None => Behaviour::default(),
            };
        let FoundChart { mut chart, origin } = match (&self.what_if.chart, &hr) {
            (Some(path), _) => from_disk(path).await?,
            (None, Some(hr)) => {
                let pull = self.what_if.pull;
                let finder = ChartFinder {
                    readers: self.reader,
                    hr,
                    upcoming: &upcoming,
                    controller: &controller,
                    pull,
                    caveats: &mut caveats,
                };
                self.chart_of(finder, &records).await?
            }
            (None, None) => from_record(records.last().context("the release has no revision")?)
                .await
                .map_err(|error| anyhow!("{error:#}. {GIVE_CHART}"))?,
        };
        let reinstall = hr
            .as_ref()
            .zip(deployed.as_deref())
            .and_then(|(hr, it)| reason_to_reinstall(hr, it, Some(&chart.reference.name)));
        let upgraded = records.first().filter(|_| reinstall.is_none());
        match deployed.as_ref().filter(|_| upgraded.is_some()) {
            // Helm keeps the defaults of the deployed chart too.
            Some(deployed) if values.preserves => chart = Arc::new(chart.with_defaults(deployed.all_values())?),
            Some(_) => {}
            None => values.rendered.clone_from(&values.compared),
        }
        let settings = Settings::of(hr.as_ref(), &controller, upgraded.map(|record| record.as_ref()));
        caveats.gaps.extend(object.iter().flat_map(|object| gaps_of(object, &controller, &chart, settings)));
        if !chart.unchecked_schemas.is_empty() && !settings.skips_schema {
            let schemas = some_of(&chart.unchecked_schemas, 2);
            caveats
                .gaps
                .push(format!("the values were not checked against {schemas}, which refers to a remote schema"));
        }
        let job = RenderJob {
            release: hr.as_ref().map_or(release.helm_name(), |hr| &hr.wanted.release).into(),
            namespace: match (&hr, &deployed) {
                (Some(hr), _) => hr.wanted.target_namespace.clone(),
                (None, Some(deployed)) => deployed.namespace().into(),
                (None, None) => release.storage_namespace().into(),
            },
            revision: release.newest().filter(|_| reinstall.is_none()).map_or(1, |it| it.revision.saturating_add(1)),
            settings,
            deployed: deployed.clone(),
            helm_release: object.filter(|_| hr.as_ref().is_some_and(|hr| hr.controller.is_run_by_helm_controller)),
            upcoming_kinds: upcoming.written(&Resource::CRD.kind).flat_map(NewKind::defined_by).collect(),
            time_zone: "UTC",
            chart,
            values: values.rendered,
            integers: values.integers,
        };
        Ok(PreviewInputs {
            job,
            chart_origin: origin,
            hr,
            deployed,
            later,
            reinstall,
            compared_values: values.compared,
            upcoming,
            caveats,
        })
    }

    /// Without the HelmReleases, only the records tell whether Flux manages the release.
    fn check_owner(&self, records: &[&Arc<Record>], caveats: &mut Caveats) -> anyhow::Result<()> {
        let Err(spot) = self.release.hr.known() else { return Ok(()) };
        let id = &self.release.id;
        if records.iter().any(|record| Summary::of(record).origin.is_some()) {
            bail!("Flux has deployed {id}, and hrtop {spot}");
        }
        caveats.gaps.push(format!("{id} lacks Flux's labels, so it is taken for a plain Helm release; hrtop {spot}"));
        Ok(())
    }

    fn refuse_if_unable(&self) -> anyhow::Result<()> {
        let id = &self.release.id;
        if self.what_if.from_git || self.what_if.file.is_some() {
            self.release.required_hr("use --chart, --values and --set")?;
        }
        ensure!(!self.release.storage().is_some_and(|key| key.driver.is_helm2()), "{id} is a Helm 2 release");
        Ok(())
    }

    async fn record(&self, meta: Option<&RecordMeta>) -> anyhow::Result<Option<Arc<Record>>> {
        let Some(meta) = meta else { return Ok(None) };
        Ok(Some(self.reader.release.record(meta).await?))
    }

    async fn values(&self, supposed: Option<&Supposed>, deployed: Option<&Record>) -> Result<NextValues, RenderError> {
        let Some(Supposed { hr, references, .. }) = supposed else {
            let mut values = deployed.context("the release has no revision to start from")?.values().clone();
            let integers = self.what_if.change_values(&mut values)?;
            return Ok(NextValues { compared: values.clone(), rendered: values, integers, preserves: false });
        };
        if hr.is_remote {
            return Err(anyhow!("{} deploys to a remote cluster, which hrtop cannot read from here", hr.key).into());
        }
        let inline_wins = self.store.inline_values_win();
        let desired = self.reader.release.desired_with(hr, deployed, inline_wins, references).await;
        if let Some(spot) = desired.blind_spots.first() {
            return Err(anyhow!(spot.clone()).into());
        }
        if let Some(problem) = desired.problems.first() {
            return Err(RenderError::WouldFail(format!("its values cannot be built: {problem}")));
        }
        Ok(NextValues {
            compared: desired.compared_values().clone(),
            integers: desired.integers(),
            preserves: desired.preserves,
            rendered: desired.values,
        })
    }

    /// Where the chart cannot be had, one of the `records` may hold it. They are newest first.
    async fn chart_of(&self, mut finder: ChartFinder<'_>, records: &[&Arc<Record>]) -> Result<FoundChart, RenderError> {
        let unavailable = match finder.find().await {
            Err(RenderError::Unavailable(error)) => error,
            found => return found,
        };
        let ChartFinder { hr, upcoming, caveats, .. } = finder;
        let asks_anew =
            |path| self.release.hr.found().is_some_and(|live| live.object().at(path) != hr.object().at(path));
        let has_other_source = asks_anew("spec.chart.spec.valuesFiles")
            || asks_anew("spec.chartRef.name")
            || self.changes_sources(hr, upcoming).await;
        let has_next_chart = |record: &&Arc<Record>| {
            let chart = ChartRef::of(record);
            let has_name = hr.wanted_chart().is_none_or(|name| name == chart.name);
            has_name && !has_other_source && NextChart::of(hr, self.store.chart_source(hr), &chart) == NextChart::Same
        };
        // After a rollback, the chart that Flux wants is in the revision that was rolled back.
        let previous = self.record(self.release.records.iter().nth_back(1)).await.ok().flatten();
        let mut candidates = records.iter().copied().chain(&previous);
        let Some(record) = candidates.find(has_next_chart) else {
            return Err(anyhow!("{unavailable:#}. {GIVE_CHART}").into());
        };
        let found =
            from_record(record).await.map_err(|error| anyhow!("{unavailable:#}, and {error:#}. {GIVE_CHART}"))?;
        if self.reader.client().http().is_some() {
            caveats.notes.push(format!(
                "this preview uses the chart that Helm stored in revision {}, because hrtop \
                 could not fetch the chart: {unavailable:#}",
                record.revision()
            ));
        }
        Ok(found)
    }

    /// Whether what is upcoming gives one of the HelmRelease's sources another artifact.
    pub async fn changes_sources(&self, hr: &HelmRelease, upcoming: &Upcoming) -> bool {
        for key in &hr.sources {
            let is_written = upcoming.fates.contains_key(&key.id());
            if upcoming.trees.get(key).is_some_and(|tree| tree.changes(""))
                || (is_written
                    && changes_chart_source(key, self.reader.source(key).await.ok().flatten().as_ref(), upcoming))
            {
                return true;
            }
        }
        false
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

/// The settings of a HelmRelease and of its controller that a preview does not follow.
fn gaps_of(hr: &Value, controller: &Behaviour, chart: &Chart, settings: Settings) -> Vec<String> {
    let mut in_force = hr.clone();
    if settings.is_server_side || !settings.is_upgrade {
        in_force.take_out(&["spec", "upgrade", "force"]);
    }
    if let Some(account) = controller.default_service_account() {
        in_force.put(&["spec", "serviceAccountName"], account);
    }
    let mut gaps = unsupported_fields(&in_force);
    if controller.resolves_host_names() && chart.mentions("getHostByName") {
        gaps.push("helm-controller looks up host names for `getHostByName`, and hrtop does not".into());
    }
    gaps
}

async fn from_disk(path: &Path) -> anyhow::Result<FoundChart> {
    let owned = path.to_owned();
    let chart = cpu_pool::run(move || Chart::from_path(&owned))
        .await?
        .with_context(|| format!("cannot use {}", path.display()))?;
    Ok(FoundChart { chart: Arc::new(chart), origin: ChartOrigin::Local })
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
            && same(&as_stored(deployed.values()), &as_stored(&self.compared_values))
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
