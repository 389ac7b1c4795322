//! The log of a hook's or a workload's pod, or the controller's lines about one release.

use std::fmt;

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::target::Target;
use crate::cluster::Resource;
use crate::flux::{Component, Family, HelmRelease};
use crate::json::Json;
use crate::k8s::{ObjectId, Pod};
use crate::secrets::Loaded;
use crate::session::{ReleaseRef, Row};
use crate::store::{Freshness, ReleaseReader};
use crate::workspace::Workspace;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LogSource {
    /// One of the release's own pods, by name.
    Pod(String),
    Controller,
}

impl LogSource {
    /// The one that is likeliest to explain a failure comes first.
    pub fn all(row: &Row) -> Vec<Self> {
        let pods = row.pods.clone().unwrap_or_default();
        let mut sources: Vec<Self> = pods.troubled.into_iter().map(Self::Pod).collect();
        if row.has_helm_release() {
            sources.push(Self::Controller);
        }
        sources.extend(pods.healthy.into_iter().map(Self::Pod));
        sources
    }
}

impl fmt::Display for LogSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(name) => write!(f, "Pod/{name}"),
            Self::Controller => write!(f, "the controller's log for this release"),
        }
    }
}

pub struct Log {
    pub source: LogSource,
    pub text: String,
}

/// Without a source, it reads the likeliest one.
pub async fn log(workspace: &Workspace, id: &ReleaseRef, source: Option<LogSource>) -> anyhow::Result<Loaded<Log>> {
    let target = Target::reading(workspace, id, Freshness::Fresh)?;
    let likeliest = LogSource::all(target.row()).into_iter().next();
    let source = source.or(likeliest).context("it has no pod whose log could be read")?;
    let text = match &source {
        LogSource::Controller => controller_log(&target).await?,
        LogSource::Pod(name) => {
            let live = target.diagnosed.seen().and_then(|seen| seen.live.as_ref());
            let pod = live.and_then(|live| live.pods().find(|pod| pod.address.name == *name));
            match pod {
                Some(pod) => pod_log(&target.reader, pod).await?,
                None => remembered_log(&target, name).context("that pod is gone")?,
            }
        }
    };
    Ok(target.reader.finish(Log { source, text }).await)
}

/// The log of a pod as it was last read, before the pod was deleted.
fn remembered_log(target: &Target, name: &str) -> Option<String> {
    let (pod, log) = target.diagnosed.seen()?.remembered_logs().find(|(pod, _)| pod.address.name == name)?;
    target.reader.note_pod(pod, log);
    Some(log.into())
}

/// The log of a pod, or of that pod of an object which is likeliest to explain a failure.
pub async fn object_log(workspace: &Workspace, id: &ReleaseRef, object: &ObjectId) -> anyhow::Result<Loaded<Log>> {
    let target = Target::reading(workspace, id, Freshness::Fresh)?;
    let live = target.diagnosed.seen().and_then(|seen| seen.live.as_ref());
    let live = live.context("the live objects have not been read yet")?;
    let pod = if object.is_pod() {
        live.pods().find(|pod| pod.address.name == object.name && pod.address.namespace == object.namespace)
    } else {
        let pods = live.objects.iter().filter(|it| it.id == *object).flat_map(|it| &it.pods);
        let owned = live.owned_pods.iter().filter(|owned| owned.owners.contains(object)).map(|owned| &owned.pod);
        pods.chain(owned).min_by_key(|pod| pod.fault.is_none())
    };
    let pod = pod.with_context(|| format!("{object} has no pod whose log could be read"))?;
    let text = pod_log(&target.reader, pod).await?;
    Ok(target.reader.finish(Log { source: LogSource::Pod(pod.address.name.clone()), text }).await)
}

async fn pod_log(reader: &ReleaseReader, pod: &Pod) -> anyhow::Result<String> {
    reader.log(pod).await.with_context(|| format!("cannot read the log of {}", pod.address))
}

async fn controller_log(target: &Target) -> anyhow::Result<String> {
    let hr = target.release().required_hr("no controller has a log of it")?;
    let client = target.reader.client();
    let mut pods = Vec::new();
    for (namespace, selector) in controller_pods(target, hr) {
        let listed = client.list(&Resource::POD.all().within(namespace).labelled(selector).cached()).await;
        pods.extend(listed.context("cannot list the controller's pods")?.iter().map(Pod::new));
    }
    if pods.is_empty() {
        bail!("the controller has no pod");
    }
    let mut lines = Vec::new();
    for pod in &pods {
        // The rest of this log is about other releases, and is not shown.
        let log = client.log(&pod.address, &pod.container, pod.is_restarting).await;
        let log = log.with_context(|| format!("cannot read the log of {}", pod.address))?;
        lines.extend(log.lines().filter_map(|line| line_about(hr, line)));
    }
    for line in &lines {
        target.reader.note_controller_line(line);
    }
    Ok(lines.join("\n"))
}

/// Where to look for the controller's pods, as namespaces and label selectors.
fn controller_pods<'a>(target: &'a Target, hr: &HelmRelease) -> Vec<(&'a str, &'a str)> {
    let controllers = target.snapshot.store.controllers_of(Component::Helm, &hr.key.namespace, &hr.labels);
    match hr.key.family {
        Family::Legacy => vec![("", "app=helm-operator"), ("", "name=helm-operator")],
        Family::Flux if controllers.is_empty() => vec![("flux-system", "app=helm-controller")],
        Family::Flux => controllers.into_iter().map(|it| (it.namespace.as_str(), it.selector.as_str())).collect(),
    }
}

/// The line in plain words, if it is about this HelmRelease.
fn line_about(hr: &HelmRelease, line: &str) -> Option<String> {
    let namespace = &hr.key.namespace;
    let name = &hr.key.name;
    let Some((lead, entry)) = split_structured(line) else {
        let marks = [format!("resource={namespace}:helmrelease/{name}"), format!("release={}", hr.wanted.release)];
        return line.split(' ').any(|field| marks.iter().any(|mark| mark == field)).then(|| line.into());
    };
    let is_about_kind = entry.text("controllerKind") == "HelmRelease" || entry.text("reconciler kind") == "HelmRelease";
    if !is_about_kind || entry.text("namespace") != namespace || entry.text("name") != name {
        return None;
    }
    let parts = [lead.trim(), entry.text("ts"), entry.text("level"), entry.text("msg"), entry.text("error")];
    Some(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  "))
}

/// The JSON encoding has nothing but fields. The console encoding puts them after the message.
fn split_structured(line: &str) -> Option<(&str, Value)> {
    let (lead, fields) = line.split_at(line.find('{')?);
    Some((lead, serde_json::from_str(fields).ok()?))
}
