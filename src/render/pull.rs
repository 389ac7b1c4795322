//! Runs `helm pull`, with the user's own logins and none of the cluster's.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, ensure};
use serde_json::Value;

use super::chart::Chart;
use super::error::RenderError;
use super::helm::Helm;
use super::process::{Output, Scratch, run, without_clusters};
use crate::json::Json;
use crate::store::cpu_pool;
use crate::text::parse_version;

#[derive(Clone, Debug)]
pub struct ChartAddress {
    /// The URL of a chart repository or of a registry.
    pub repository: String,
    /// It is empty if the URL is that of the chart itself.
    pub name: String,
    /// A version, a range, or `@` and a digest.
    pub version: String,
    pub is_plain_http: bool,
}

#[derive(Clone)]
pub struct Pulled {
    pub chart: Arc<Chart>,
    /// For a chart from a registry, what Flux would call its revision: `tag@sha256:…`, or the digest alone.
    pub revision: String,
}

/// URLs are the same with and without a slash at their end.
pub fn is_same_url(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
}

impl ChartAddress {
    fn is_in_registry(&self) -> bool {
        self.repository.starts_with("oci://")
    }

    pub async fn pull(&self, helm: &Helm) -> Result<Pulled, RenderError> {
        self.check()?;
        let scratch = Scratch::new()?;
        let folder = scratch.path().join("pulled");
        std::fs::create_dir(&folder)?;
        let mut arguments = vec!["pull".to_owned(), format!("--destination={}", folder.display())];
        arguments.extend(self.arguments(helm, &scratch).await?);
        let output = run_helm(helm, &scratch, &arguments).await?;
        if !output.has_succeeded {
            return Err(self.failure(&output.error()));
        }
        let archive = std::fs::read_dir(&folder)?.next().context("helm has pulled nothing")??.path();
        let chart =
            cpu_pool::run(move || Chart::from_path(&archive)).await?.context("cannot use the chart that was pulled")?;
        let said =
            |lead: &str| output.stdout.lines().chain(output.stderr.lines()).find_map(|line| line.strip_prefix(lead));
        let digest = said("Digest: ").unwrap_or_default();
        let revision = match said("Pulled: ").and_then(|reference| reference.rsplit_once(':')) {
            Some((_, tag)) if !self.version.starts_with('@') => format!("{tag}@{digest}"),
            _ => digest.into(),
        };
        Ok(Pulled { chart: Arc::new(chart), revision })
    }

    /// Another scheme would run a plugin, and a name that climbs would leave the repository.
    fn check(&self) -> anyhow::Result<()> {
        let Self { repository, name, .. } = self;
        let is_known = ["http://", "https://", "oci://"].iter().any(|scheme| repository.starts_with(scheme));
        ensure!(is_known, "hrtop pulls charts only from http, https and oci URLs");
        let is_part =
            |part: &str| part.starts_with(char::is_alphanumeric) && !part.contains([':', '@', '?', '#', '%', '\\']);
        ensure!(name.is_empty() || name.split('/').all(is_part), "{name} is not the name of a chart");
        Ok(())
    }

    async fn arguments(&self, helm: &Helm, scratch: &Scratch) -> anyhow::Result<Vec<String>> {
        let mut arguments = Vec::from_iter(self.is_plain_http.then(|| "--plain-http".to_owned()));
        let digest = if self.version.starts_with('@') { self.version.as_str() } else { "" };
        if digest.is_empty() && !self.version.is_empty() {
            arguments.push(format!("--version={}", self.version));
        }
        let chart = if self.is_in_registry() {
            let url = format!("{}/{}", self.repository.trim_end_matches('/'), self.name);
            format!("{}{digest}", url.trim_end_matches('/'))
        } else if let Some(alias) = self.alias(helm, scratch).await? {
            format!("{alias}/{}", self.name)
        } else {
            arguments.push(format!("--repo={}", self.repository));
            self.name.clone()
        };
        arguments.extend(["--".into(), chart]);
        Ok(arguments)
    }

    /// Helm uses a login only for a repository that is called by the name under which the user added it.
    async fn alias(&self, helm: &Helm, scratch: &Scratch) -> anyhow::Result<Option<String>> {
        let listed = run_helm(helm, scratch, &["repo", "list", "--output=json"]).await?;
        let added: Value = serde_json::from_str(&listed.stdout).unwrap_or_default();
        let Some(own) = added.items("").iter().find(|it| is_same_url(it.text("url"), &self.repository)) else {
            return Ok(None);
        };
        let updated = run_helm(helm, scratch, &["repo", "update", "--", own.text("name")]).await?;
        // Helm 3 reports a repository that it cannot reach, and succeeds all the same.
        let refusal = updated
            .stdout
            .split_once("Unable to get an update")
            .map(|(_, rest)| rest.lines().nth(1).unwrap_or(rest).trim().to_owned());
        ensure!(
            updated.has_succeeded && refusal.is_none(),
            "cannot read the index of {}: {}",
            self.repository,
            refusal.unwrap_or_else(|| updated.error())
        );
        Ok(Some(own.text("name").into()))
    }

    /// Only a repository's own word that it lacks the chart says anything about Flux.
    fn failure(&self, error: &str) -> RenderError {
        let Self { repository, name, version, .. } = self;
        let is_absent = if self.is_in_registry() {
            // For a range, helm passes over tags that Flux accepts.
            (version.starts_with('@') || parse_version(version).is_some()) && error.ends_with(": not found")
        } else {
            error.starts_with("chart \"") && error.contains(" not found in ")
        };
        if is_absent {
            let wanted = format!("{name} {version}");
            return RenderError::WouldFail(format!(
                "the chart is not available: {repository} has no {}",
                wanted.trim()
            ));
        }
        anyhow!("cannot pull the chart from {repository}: {error}").into()
    }
}

/// Helm gets the user's repositories, logins and proxy. What it downloads stays in the scratch folder.
async fn run_helm(helm: &Helm, scratch: &Scratch, arguments: &[impl AsRef<str>]) -> anyhow::Result<Output> {
    let mut command = without_clusters(&helm.program, scratch);
    let caches = ["HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE", "HELM_CONTENT_CACHE"];
    command
        .envs(caches.map(|name| (name, scratch.path().join("helm"))))
        .env("HELM_NO_PLUGINS", "1")
        .env_remove("HELM_DEBUG");
    command.args(arguments.iter().map(AsRef::as_ref));
    run(command, "").await
}
