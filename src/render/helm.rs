//! Runs `helm template`.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::Value;

use super::chart::Chart;
use super::process::{Scratch, confined, is_missing, run};
use super::relay::Relay;
use crate::cluster::Client;
use crate::store::cpu_pool;
use crate::yaml;

/// Before this version, `helm template` cannot `lookup`.
const OLDEST: (u32, u32) = (3, 13);

#[derive(Debug)]
pub enum RenderError {
    /// The controller would fail in the same way.
    Chart(String),
    /// Something kept hrtop from rendering. It says nothing about the chart.
    Unavailable(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for RenderError {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into())
    }
}

pub struct Helm {
    program: String,
    /// Such as `v4.2.0`.
    pub version: String,
    number: (u32, u32),
}

pub struct Template<'a> {
    pub chart: &'a Arc<Chart>,
    pub release: &'a str,
    pub namespace: &'a str,
    pub values: &'a Value,
    pub is_upgrade: bool,
    pub skips_schema: bool,
    pub time_zone: &'a str,
    pub cluster: ClusterAccess,
}

pub enum ClusterAccess {
    Live(Client),
    /// Helm is told of these API versions, besides those that it was built with. `lookup` finds nothing.
    Described(Vec<String>),
}

impl Helm {
    pub async fn find(program: &str) -> anyhow::Result<Self> {
        let scratch = Scratch::new()?;
        let mut command = confined(program, &scratch);
        command.args(["version", "--short"]);
        let output = match run(command, "").await {
            Err(error) if is_missing(&error) => {
                bail!(
                    "{program} is not installed. With helm 3 or 4 on the PATH, hrtop shows what an upgrade would deploy"
                )
            }
            output => output?,
        };
        let version = output.stdout.trim().split('+').next().unwrap_or_default().to_owned();
        let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
        let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next()) else {
            bail!("`helm version` did not give a version: {}{}", output.stdout.trim(), output.error());
        };
        ensure!((major, minor) >= OLDEST, "helm {version} is too old for a preview, which needs 3.13 or later");
        Ok(Self { program: program.to_owned(), version, number: (major, minor) })
    }

    /// Returns the manifest with its hooks, and adds the Secrets that the chart read to `looked_up`.
    pub async fn template(&self, template: Template<'_>, looked_up: &mut Vec<Value>) -> Result<String, RenderError> {
        let scratch = Scratch::new()?;
        let chart = template.chart.clone();
        let folder = scratch.path().to_owned();
        let chart_path = cpu_pool::run(move || chart.write_to(&folder)).await?.context("cannot write the chart")?;
        let mut command = confined(&self.program, &scratch);
        command.env("TZ", template.time_zone).arg("template").args(self.flags(&template));
        // After `--`, a release's name cannot be taken for a flag.
        command.arg("--").arg(template.release).arg(chart_path);
        let relay = match &template.cluster {
            ClusterAccess::Live(client) => Some(Relay::start(client.clone()).await?),
            ClusterAccess::Described(_) => None,
        };
        std::fs::write(scratch.path().join("kubeconfig"), relay.as_ref().map(Relay::kubeconfig).unwrap_or_default())?;
        let output = run(command, &yaml::to_string(template.values)).await?;
        let traffic = relay.map(Relay::finish).unwrap_or_default();
        looked_up.extend(traffic.secrets);
        if output.has_succeeded {
            return Ok(output.stdout);
        }
        if let Some(failure) = traffic.failure {
            return Err(anyhow!("the chart has to read something that hrtop cannot: {failure}").into());
        }
        let error = output.error();
        // Go's runtime and the flag parser write these, and neither is about the chart.
        if error.is_empty() || error.starts_with("unknown flag") || error.starts_with("fatal error") {
            return Err(anyhow!("helm {} failed: {error}", self.version).into());
        }
        Err(RenderError::Chart(error))
    }

    fn flags(&self, template: &Template) -> Vec<String> {
        let mut flags = vec![format!("--namespace={}", template.namespace), "--values=-".into()];
        let mut add_if = |is_wanted: bool, flag: &str| flags.extend(is_wanted.then(|| flag.to_owned()));
        let is_live = matches!(template.cluster, ClusterAccess::Live(_));
        add_if(template.is_upgrade, "--is-upgrade");
        add_if(template.skips_schema && self.number >= (3, 16), "--skip-schema-validation");
        add_if(is_live, "--dry-run=server");
        // The server's own dry run checks the objects later, and the schemas are a large download.
        add_if(is_live, "--disable-openapi-validation");
        add_if(is_live && self.number.0 == 3, "--validate");
        // Flux adopts objects that exist already.
        add_if(is_live && !template.is_upgrade && self.number >= (3, 17), "--take-ownership");
        if let ClusterAccess::Described(versions) = &template.cluster {
            flags.extend(versions.iter().map(|version| format!("--api-versions={version}")));
        }
        flags
    }
}
