//! The log of a failed hook or pod, or the controller's lines about one release.

use anyhow::{Context as _, bail};
use serde_json::Value;

use super::Page;
use crate::cluster::Resource;
use crate::engine::{Row, Session};
use crate::flux::{Family, HelmRelease};
use crate::helm::Pod;
use crate::json::Json;
use crate::text::{Line, Tone};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LogSource {
    /// By name, among the release's own.
    Pod(String),
    Controller,
}

impl LogSource {
    /// Likeliest to explain a failure first.
    pub fn all(row: &Row) -> Vec<Self> {
        let (troubled, fine): (Vec<&Pod>, Vec<&Pod>) =
            row.seen.live.iter().flat_map(|live| live.pods()).partition(|pod| pod.problem.is_some());
        let named =
            |pods: Vec<&Pod>| pods.into_iter().map(|pod| Self::Pod(pod.address.name.clone())).collect::<Vec<_>>();
        [named(troubled), row.release.hr.iter().map(|_| Self::Controller).collect(), named(fine)].concat()
    }
}

impl std::fmt::Display for LogSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Pod(name) => write!(f, "Pod/{name}"),
            Self::Controller => write!(f, "the controller's lines about it"),
        }
    }
}

impl Session {
    pub async fn log(&self, row: &Row, source: &LogSource, reveal: bool) -> anyhow::Result<Page> {
        let text = match (source, &row.release.hr) {
            (LogSource::Controller, Some(hr)) => self.controller_log(hr).await?,
            _ => {
                let mut pods = row.seen.live.iter().flat_map(|live| live.pods());
                let pod =
                    pods.find(|pod| *source == LogSource::Pod(pod.address.name.clone())).context("that pod is gone")?;
                self.pod_log(pod).await?
            }
        };
        let mut mask = self.mask_of(&row.release, usize::MAX).await.revealed(reveal);
        mask.absorb(&row.seen.mask);
        let line = |line: &str| {
            Line::of(
                if ["error", "ERROR", "FATAL", "panic"].iter().any(|word| line.contains(word)) {
                    Tone::Bad
                } else {
                    Tone::Plain
                },
                line,
            )
        };
        let mut page: Page = mask.text(&text).lines().map(line).collect();
        // At the end, because that is where a log is read from.
        page.push(Line::of(
            Tone::Dim,
            format!("⋯ {} {source}", if text.is_empty() { "nothing in" } else { "the end of" }),
        ));
        Ok(page)
    }

    async fn pod_log(&self, pod: &Pod) -> anyhow::Result<String> {
        self.reader
            .client()
            .log(&pod.address, &pod.container, pod.is_restarting)
            .await
            .with_context(|| format!("cannot read the log of {}", pod.address))
    }

    async fn controller_log(&self, hr: &HelmRelease) -> anyhow::Result<String> {
        let controllers = self
            .snapshot()
            .fleet
            .controllers
            .values()
            .map(|found| (found.namespace.clone(), found.selector.clone()))
            .collect::<Vec<_>>();
        let places = match hr.key.family {
            Family::Legacy => {
                vec![(String::new(), "app=helm-operator".to_owned()), (String::new(), "name=helm-operator".into())]
            }
            Family::Flux if controllers.is_empty() => vec![("flux-system".into(), "app=helm-controller".into())],
            Family::Flux => controllers,
        };
        let mut pods = Vec::new();
        for (namespace, selector) in places {
            pods.extend(
                self.reader
                    .client()
                    .list(&Resource::POD.all().within(&namespace).labelled(selector).cached())
                    .await
                    .context("cannot list the controller's pods")?,
            );
        }
        if pods.is_empty() {
            bail!("the controller has no pod");
        }
        let mut lines = Vec::new();
        for pod in pods.iter().map(Pod::new).collect::<Vec<_>>() {
            lines.extend(self.pod_log(&pod).await?.lines().filter_map(|line| about(hr, line)));
        }
        Ok(lines.join("\n"))
    }
}

/// The line in plain words, if it is about this HelmRelease.
fn about(hr: &HelmRelease, line: &str) -> Option<String> {
    let (namespace, name) = (&hr.key.namespace, &hr.key.name);
    // The console encoding puts the fields, as JSON, after the message.
    let Some((lead, entry)) = line
        .find('{')
        .and_then(|start| Some((line.get(..start)?, serde_json::from_str::<Value>(line.get(start..)?).ok()?)))
    else {
        let marks = [format!("resource={namespace}:helmrelease/{name}"), format!("release={}", hr.wanted.release)];
        return line.split(' ').any(|field| marks.iter().any(|mark| mark == field)).then(|| line.into());
    };
    let is_its = [entry.text("controllerKind"), entry.text("reconciler kind")].contains(&"HelmRelease")
        && (entry.text("namespace"), entry.text("name")) == (namespace, name);
    let parts = [lead.trim(), entry.text("ts"), entry.text("level"), entry.text("msg"), entry.text("error")];
    is_its.then(|| parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("  "))
}
