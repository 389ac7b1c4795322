//! A release at a glance: its verdict, its objects, the way back to Git, and the releases around it.

use std::time::Duration;

use super::target::Target;
use crate::cluster;
use crate::diagnose::{LiveState, State};
use crate::flux::{ApplierKey, HelmRelease, Kustomization, Source, SourceKey};
use crate::json::Json;
use crate::secrets::Loaded;
use crate::session::{ReleaseRef, Row};
use crate::store::{ClusterObject, ReleaseId};
use crate::workspace::Workspace;

pub struct Overview {
    pub row: Row,
    pub live: Option<LiveState>,
    /// The API version and the interval of its HelmRelease.
    pub managed: Option<(String, Duration)>,
    /// From the repository to the chart.
    pub sources: Vec<ChartSource>,
    pub applied_by: Option<AppliedBy>,
    pub dependencies: Vec<Related>,
    pub dependants: Vec<Related>,
}

pub struct ChartSource {
    pub key: SourceKey,
    /// `None` if it was not seen.
    pub source: Option<Source>,
}

/// The Kustomization that applies the HelmRelease.
pub struct AppliedBy {
    pub name: String,
    /// Holds `None` if it no longer exists.
    pub details: cluster::Result<Option<AppliedFrom>>,
}

pub struct AppliedFrom {
    pub is_suspended: bool,
    pub repository: Option<String>,
    pub path: String,
    pub commit: String,
}

pub struct Related {
    pub id: ReleaseRef,
    /// `None` if it was not seen.
    pub state: Option<State>,
}

pub async fn overview(workspace: &Workspace, id: &ReleaseRef) -> anyhow::Result<Loaded<Overview>> {
    let target = Target::of(workspace, id)?;
    let mut overview = Overview {
        row: target.row().clone(),
        live: target.diagnosed.seen().and_then(|seen| seen.live.clone()),
        managed: None,
        sources: Vec::new(),
        applied_by: None,
        dependencies: Vec::new(),
        dependants: Vec::new(),
    };
    if let Some(hr) = target.release().hr.found() {
        overview.managed = Some((hr.address.resource.api_version.to_string(), hr.interval));
        for (key, source) in target.snapshot.store.sources_of(hr).into_iter().rev() {
            source.inspect(|source| target.reader.note_source(source));
            overview.sources.push(ChartSource { key: key.clone(), source: source.cloned() });
        }
        if let Some(key) = hr.applier.kustomization() {
            let details = applied_from(&target, key).await;
            overview.applied_by = Some(AppliedBy { name: format!("{}/{}", key.namespace, key.name), details });
        }
        overview.dependencies =
            hr.depends_on.iter().map(|key| related(&target, ReleaseId::Managed(key.clone()))).collect();
        overview.dependants = dependants(&target, hr);
    }
    Ok(target.reader.finish(overview).await)
}

async fn applied_from(target: &Target, key: &ApplierKey) -> cluster::Result<Option<AppliedFrom>> {
    let found = target.reader.find(key.kind.group(), key.kind.into(), &key.namespace, &key.name).await?;
    let Some(ClusterObject { live: object, .. }) = found else { return Ok(None) };
    let kustomization = Kustomization::new(&object);
    let source = kustomization.source.as_ref().and_then(|key| target.snapshot.store.source(key));
    source.inspect(|source| target.reader.note_source(source));
    Ok(Some(AppliedFrom {
        is_suspended: kustomization.is_suspended,
        repository: source.map(|source| source.url.clone()),
        path: object.some_text("spec.path").unwrap_or("./").into(),
        commit: kustomization.applied_revision,
    }))
}

fn related(target: &Target, id: ReleaseId) -> Related {
    let state = target.snapshot.find(&id).map(|diagnosed| diagnosed.row.state);
    Related { id: target.row().id.cluster.release(id), state }
}

fn dependants(target: &Target, hr: &HelmRelease) -> Vec<Related> {
    let releases = target.snapshot.releases.iter();
    let waiting = releases.filter(|it| it.release.hr.found().is_some_and(|other| other.depends_on.contains(&hr.key)));
    waiting.map(|it| Related { id: it.row.id.clone(), state: Some(it.row.state) }).collect()
}
