//! Follows a HelmRelease's sources to its next chart. Flux's own artifact is used wherever that will stay.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use serde_json::Value;

use super::package::{add_local_dependencies, chart_files, path_in_artifact, values_files, with_values_files};
use super::sources::{NextSource, Pull, changes_chart_source, has_fetched_from, not_available, usable_artifact};
use crate::flux::{Behaviour, DIGEST_DIGITS, HelmRelease, Source, SourceKey, SourceKind, hash_in};
use crate::json::{Json, plain};
use crate::render::chart::{Chart, read_metadata, version_with_build};
use crate::render::error::{Caveats, RenderError};
use crate::render::pull::{ChartAddress, Pulled, is_same_url};
use crate::render::renderer::Readers;
use crate::render::upcoming::{Tree, Upcoming};
use crate::store::Artifact;
use crate::store::files::Files;
use crate::text::parse_version;

/// Stands for a hash that does not exist yet.
const NO_HASH: &str = "000000000000";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChartOrigin {
    Artifact(SourceKey),
    /// It was pulled from this URL.
    Repository(String),
    Checkout,
    Record(u32),
    Local,
}

#[derive(Clone)]
pub struct FoundChart {
    pub chart: Arc<Chart>,
    pub origin: ChartOrigin,
}

pub struct ChartFinder<'a> {
    pub readers: Readers<'a>,
    pub hr: &'a HelmRelease,
    pub upcoming: &'a Upcoming,
    pub controller: &'a Behaviour,
    pub pull: Pull,
    pub caveats: &'a mut Caveats,
}

type Found = Result<FoundChart, RenderError>;

impl ChartFinder<'_> {
    pub async fn find(&mut self) -> Found {
        let key = self.hr.sources.first().context("its controller keeps no artifact of the chart")?;
        if key.namespace != self.hr.key.namespace && self.controller.forbids_other_namespaces() {
            return Err(not_available("helm-controller allows no source in another namespace"));
        }
        let live = self.readers.source(key).await?;
        // The controller does not pass its template on to the HelmChart while the HelmRelease is suspended.
        let source = match self.hr.sources.len() {
            1 => NextSource::new(key, live, self.upcoming)?,
            _ => NextSource { key: key.clone(), live, spec: self.hr.object().at("spec.chart.spec").clone() },
        };
        if key.is(SourceKind::HelmChart) {
            return self.of_helm_chart(&source).await;
        }
        let (found, revision) = self.of_whole_artifact(&source).await?;
        self.with_digest(found, &revision)
    }

    async fn fetch(&self, source: &Value, artifact: &Artifact) -> Found {
        let key = Source::new(source).key;
        let chart = self
            .readers
            .renderer
            .chart_of(artifact)
            .await
            .with_context(|| format!("cannot use the artifact of {key}"))?;
        Ok(FoundChart { chart, origin: ChartOrigin::Artifact(key) })
    }

    async fn of_helm_chart(&mut self, chart: &NextSource) -> Found {
        let key = SourceKey::referenced(chart.spec.at("sourceRef"), &chart.key.namespace)
            .context("its chart names no source")?;
        let is_from_repository = key.is(SourceKind::HelmRepository);
        let is_upcoming = self.upcoming.fates.contains_key(&key.id()) || self.upcoming.trees.contains_key(&key);
        // Not everyone may read the source, and it is seldom needed.
        let upstream = if is_upcoming || !is_from_repository { Some(self.readers.source(&key).await) } else { None };
        let known = upstream.as_ref().and_then(|read| read.as_ref().ok()?.as_ref());
        let stays = !changes_chart_source(&key, known, self.upcoming) && !self.upcoming.trees.contains_key(&key);
        if let Some(live) = chart.unchanged().filter(|live| stays && !is_behind(live, known))
            && let Some(artifact) = usable_artifact(live)?
        {
            return self.fetch(live, &artifact).await;
        }
        if is_from_repository
            && stays
            && let Some(found) = self.of_other_helm_chart(chart).await
        {
            return found;
        }
        let live = match upstream {
            Some(read) => read?,
            None => self.readers.source(&key).await?,
        };
        let upstream = NextSource::new(&key, live, self.upcoming)?;
        if !is_from_repository {
            return self.of_folder(chart, &upstream).await;
        }
        let address = ChartAddress {
            repository: upstream.spec.text("url").into(),
            name: chart.spec.text("chart").into(),
            version: chart.spec.text("version").into(),
            is_plain_http: upstream.spec.flag("insecure"),
        };
        let mut pulled = self.pull(&address, chart).await?.chart;
        if let Some(generation) = generation_in_version(chart) {
            pulled = Arc::new(with_values_files(&pulled, &chart.spec, pulled.files())?.with_build(&generation)?);
        }
        Ok(FoundChart { chart: pulled, origin: ChartOrigin::Repository(address.repository) })
    }

    /// Another HelmChart may have the version already, and so may its own from before its spec changed.
    async fn of_other_helm_chart(&self, chart: &NextSource) -> Option<Found> {
        let wanted = chart.spec.text("version").trim_start_matches(['=', 'v']);
        let others = self.readers.renderer.sources(SourceKind::HelmChart, &chart.key.namespace).await;
        let (other, artifact) = others.iter().find_map(|other| {
            let mut spec = other.at("spec").clone();
            spec.put(&["version"], chart.spec.at("version").clone());
            let is_same_chart = other.namespace() == chart.key.namespace
                && values_files(&spec).is_empty()
                && Source::asks_for_same(&spec, &chart.spec);
            let artifact = usable_artifact(other).ok().flatten().filter(|_| is_same_chart)?;
            (artifact.revision.trim_start_matches('v') == wanted).then_some((other, artifact))
        })?;
        Some(self.fetch(other, &artifact).await)
    }

    /// For a chart in a Git repository or a bucket.
    async fn of_folder(&mut self, chart: &NextSource, upstream: &NextSource) -> Found {
        let (tree, origin) = match self.upcoming.trees.get(&upstream.key) {
            Some(tree) => (tree.clone(), ChartOrigin::Checkout),
            None => (self.fetched_tree(upstream).await?, ChartOrigin::Artifact(upstream.key.clone())),
        };
        let path = path_in_artifact(chart.spec.text("chart"));
        let mut files = chart_files(&tree.files, &path)?;
        let follows_commits = chart.spec.text("reconcileStrategy") == "Revision";
        let commit = follows_commits.then(|| self.digits_of(tree.commit.as_deref()));
        let build = Vec::from_iter(commit.into_iter().chain(generation_in_version(chart))).join(".");
        let mut version = plain(read_metadata(&files)?.at("version"));
        if !build.is_empty() {
            version = version_with_build(&version, &build).map_err(|error| not_available(&error.to_string()))?;
        }
        if let Some(live) = chart.unchanged()
            && let Ok(Some(artifact)) = usable_artifact(live)
            && artifact.revision == version
        {
            let paths = values_files(&chart.spec).into_iter().map(|file| path_in_artifact(&file)).chain([path.clone()]);
            if tree.fetched.is_some() && Vec::from_iter(paths).iter().any(|path| tree.changes(path)) {
                self.caveats.warnings.push(format!(
                    "Flux does not deploy the changes to the chart {path} until you raise the version in its Chart.yaml"
                ));
            }
            return self.fetch(live, &artifact).await;
        }
        for address in add_local_dependencies(&mut files, &tree.files, &path)? {
            let dependency = self.dependency(&address, chart).await?;
            files.copy(&dependency, "", &format!("charts/{}", address.name))?;
        }
        let mut packaged =
            with_values_files(&Chart::new(files, tree.files.get(&path).is_none())?, &chart.spec, &tree.files)?;
        if !build.is_empty() {
            packaged = packaged.with_build(&build)?;
        }
        Ok(FoundChart { chart: Arc::new(packaged), origin })
    }

    async fn fetched_tree(&self, source: &NextSource) -> anyhow::Result<Tree> {
        let key = &source.key;
        let artifact = source
            .unchanged()
            .and_then(Artifact::of)
            .with_context(|| format!("{key} has yet to fetch what it will ask for"))?;
        let files = self
            .readers
            .renderer
            .files_of(&artifact)
            .await
            .with_context(|| format!("cannot use the artifact of {key}"))?;
        Ok(Tree { fetched: Some(files.clone()), files, commit: Some(hash_in(&artifact.revision).into()) })
    }

    /// The chart that Flux has packaged shows that it has fetched from the repositories of its dependencies.
    async fn dependency(&mut self, address: &ChartAddress, chart: &NextSource) -> Result<Files, RenderError> {
        if let Some(live) = &chart.live
            && let Some(artifact) = Artifact::of(live)
            && let Ok(packaged) = self.fetch(live, &artifact).await
        {
            let metadata = read_metadata(packaged.chart.files())?;
            let is_known =
                metadata.items("dependencies").iter().any(|it| is_same_url(it.text("repository"), &address.repository));
            if is_known && self.pull == Pull::Known {
                return Ok(self.readers.renderer.pull(address).await?.chart.files().clone());
            }
        }
        Ok(self.pull(address, chart).await?.chart.files().clone())
    }

    /// For an OCIRepository or an ExternalArtifact. Also returns the artifact's revision.
    async fn of_whole_artifact(&mut self, source: &NextSource) -> Result<(FoundChart, String), RenderError> {
        let key = &source.key;
        if let Some(tree) = self.upcoming.trees.get(key).filter(|tree| tree.changes("")) {
            let chart = Arc::new(Chart::new(tree.files.without_top_folder()?, false)?);
            return Ok((
                FoundChart { chart, origin: ChartOrigin::Checkout },
                format!("sha256:{}", self.digits_of(None)),
            ));
        }
        if let Some(live) = source.unchanged()
            && let Some(artifact) = usable_artifact(live)?
        {
            return Ok((self.fetch(live, &artifact).await?, artifact.revision));
        }
        if !key.is(SourceKind::OciRepository) {
            return Err(anyhow!("{key} has fetched nothing").into());
        }
        let (url, wanted) = (source.spec.text("url"), source.spec.at("ref"));
        let version = match (wanted.some_text("digest"), wanted.some_text("semver")) {
            (Some(digest), _) => format!("@{digest}"),
            (None, Some(range)) => range.into(),
            (None, None) => wanted.some_text("tag").unwrap_or("latest").into(),
        };
        let others = self.readers.renderer.sources(SourceKind::OciRepository, &key.namespace).await;
        for other in others.iter().filter(|other| {
            is_same_url(other.text("spec.url"), url)
                && other.at("spec.layerSelector") == source.spec.at("layerSelector")
        }) {
            let is_trusted = Source::new(other).key == *key || matches!(usable_artifact(other), Ok(Some(_)));
            let is_wanted = |it: &Artifact| it.revision.split_once('@').is_some_and(|(tag, _)| tag == version);
            if let Some(artifact) = Artifact::of(other).filter(|artifact| is_trusted && is_wanted(artifact)) {
                return Ok((self.fetch(other, &artifact).await?, artifact.revision));
            }
        }
        if wanted.some_text("semver").is_some() && !version.starts_with('@') {
            self.check_range(source)?;
        }
        let address = ChartAddress {
            repository: url.into(),
            name: String::new(),
            version: version.replace('_', "+"),
            is_plain_http: source.spec.flag("insecure"),
        };
        let Pulled { chart, revision } = self.pull(&address, source).await?;
        Ok((FoundChart { chart, origin: ChartOrigin::Repository(url.into()) }, revision))
    }

    /// Helm resolves a range with the same library as Flux, but not always from the same tags.
    fn check_range(&self, source: &NextSource) -> anyhow::Result<()> {
        const INSTEAD: &str = "name the tag, or give the chart with --chart";
        if source.spec.some_text("ref.semverFilter").is_some() {
            bail!("helm cannot resolve a range with the semverFilter of {}; {INSTEAD}", source.key);
        }
        if source.live.as_ref().and_then(Artifact::of).is_some_and(|artifact| artifact.revision.starts_with('v')) {
            bail!("helm cannot resolve a range among tags that begin with v, as those of {} do; {INSTEAD}", source.key);
        }
        Ok(())
    }

    /// helm-controller changes the version of a chart whose artifact has a digest for its revision.
    fn with_digest(&self, found: FoundChart, revision: &str) -> Found {
        let Some((_, digits)) = revision.rsplit_once(':') else { return Ok(found) };
        let version = &found.chart.reference.version;
        let tag = revision.split_once('@').map_or("", |(tag, _)| tag);
        if let Some((tagged, _)) = parse_version(&tag.replace('_', "+"))
            && !parse_version(version).is_some_and(|(own, _)| own.cmp_precedence(&tagged).is_eq())
        {
            return Err(RenderError::WouldFail(format!(
                "the artifact's tag {tag} does not match the chart's version {version}"
            )));
        }
        let hr = self.hr;
        let has_tracked = hr.attempted_digest.is_empty() || hr.attempted_version.contains('+');
        if !self.controller.tracks_chart_digest().unwrap_or(has_tracked) {
            return Ok(found);
        }
        let digits = digits.get(..DIGEST_DIGITS).with_context(|| format!("{revision} has no digest"))?;
        let chart = found.chart.with_build(digits).map_err(|error| RenderError::WouldFail(error.to_string()))?;
        Ok(FoundChart { chart: Arc::new(chart), ..found })
    }

    fn digits_of(&mut self, hash: Option<&str>) -> String {
        if hash.is_none() {
            self.caveats
                .gaps
                .push(format!("the chart's version will end in a hash that does not exist yet, shown as {NO_HASH}"));
        }
        hash.and_then(|hash| hash.get(..DIGEST_DIGITS)).unwrap_or(NO_HASH).into()
    }

    /// `source` is the one that would fetch it.
    async fn pull(&mut self, address: &ChartAddress, source: &NextSource) -> Result<Pulled, RenderError> {
        let wanted = format!("{} {}", address.name, address.version);
        let unfetched = format!("Flux has not fetched {} yet", wanted.trim());
        if self.pull == Pull::Nowhere || self.readers.client().http().is_none() {
            return Err(anyhow!(unfetched).into());
        }
        if self.pull == Pull::Known && !self.is_known(&address.repository, source).await {
            let url = &address.repository;
            let advice = "With --pull, hrtop contacts it all the same";
            return Err(anyhow!("{unfetched}, and is not seen to have fetched any chart from {url}. {advice}").into());
        }
        if source.spec.at("verify").is_object() {
            self.caveats.gaps.push(
                "hrtop does not take spec.verify into account: it checks no signature of a chart that it pulls".into(),
            );
        }
        self.readers.renderer.pull(address).await
    }

    async fn is_known(&self, url: &str, source: &NextSource) -> bool {
        if has_fetched_from(source.live.as_slice(), url) {
            return true;
        }
        let mut sources = Vec::new();
        for kind in [SourceKind::OciRepository, SourceKind::HelmRepository, SourceKind::HelmChart] {
            sources.extend_from_slice(&self.readers.renderer.sources(kind, &source.key.namespace).await);
        }
        has_fetched_from(&sources, url)
    }
}

/// Whether a HelmChart has yet to package the newest commit of its source.
fn is_behind(chart: &Value, upstream: Option<&Value>) -> bool {
    let newest = upstream.filter(|upstream| upstream.kind() != "HelmRepository").and_then(Artifact::of);
    chart
        .some_text("status.observedSourceArtifactRevision")
        .zip(newest)
        .is_some_and(|(seen, newest)| seen != newest.revision)
}

/// With `valuesFiles`, source-controller puts the HelmChart's generation into the version.
fn generation_in_version(chart: &NextSource) -> Option<String> {
    let present = chart.live.as_ref().and_then(|live| live.int("metadata.generation")).unwrap_or(0);
    (!values_files(&chart.spec).is_empty()).then(|| (present + i64::from(chart.unchanged().is_none())).to_string())
}
