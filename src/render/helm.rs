//! Runs `helm template`.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::Value;

use super::chart::Chart;
use super::error::RenderError;
use super::process::{Scratch, confined, is_missing, run};
use super::relay::Relay;
use super::served::NewKind;
use crate::cluster::Client;
use crate::store::cpu_pool;
use crate::store::files::Files;
use crate::yaml;

/// Before this version, `helm template` cannot `lookup`.
const OLDEST: (u32, u32) = (3, 13);

pub struct Helm {
    pub(super) program: String,
    /// Such as `v4.2.0`.
    pub version: String,
    number: (u32, u32),
}

pub struct Template<'a> {
    pub chart: &'a Arc<Chart>,
    pub release: &'a str,
    pub namespace: &'a str,
    pub values: &'a Value,
    /// Files that are added to the chart, or that replace its own.
    pub overrides: Files,
    pub is_upgrade: bool,
    pub skips_schema: bool,
    pub time_zone: &'a str,
    /// Without a real API server, `lookup` finds nothing and the capabilities are helm's own.
    pub client: &'a Client,
    pub new_kinds: &'a [NewKind],
}

/// What helm printed.
pub struct Templated {
    /// The manifest with its hooks.
    pub text: String,
    /// A read that failed without making helm fail.
    pub failed_read: Option<String>,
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

    /// Adds the Secrets that the chart read to `looked_up`.
    pub async fn template(&self, template: Template<'_>, looked_up: &mut Vec<Value>) -> Result<Templated, RenderError> {
        let scratch = Scratch::new()?;
        let (chart, overrides) = (template.chart.clone(), template.overrides.clone());
        let folder = scratch.path().to_owned();
        let chart_path =
            cpu_pool::run(move || chart.write_to(&folder, &overrides)).await?.context("cannot write the chart")?;
        let mut command = confined(&self.program, &scratch);
        command.env("TZ", template.time_zone).arg("template").args(self.flags(&template));
        // After `--`, a release's name cannot be taken for a flag.
        command.arg("--").arg(template.release).arg(chart_path);
        let relay = match template.client.http() {
            Some(_) => Some(Relay::start(template.client.clone(), template.new_kinds.to_vec()).await?),
            None => None,
        };
        std::fs::write(scratch.path().join("kubeconfig"), relay.as_ref().map(Relay::kubeconfig).unwrap_or_default())?;
        let output = run(command, &yaml::to_string(template.values)).await?;
        let traffic = relay.map(Relay::finish).unwrap_or_default();
        looked_up.extend(traffic.secrets);
        let failed_read = traffic.failures.into_values().next();
        if output.has_succeeded {
            return Ok(Templated { text: output.stdout, failed_read });
        }
        if let Some(failure) = failed_read {
            return Err(anyhow!("the chart has to read something that hrtop cannot: {failure}").into());
        }
        let error = output.error();
        // Go's runtime and the flag parser write these, and neither is about the chart.
        if error.is_empty() || error.starts_with("unknown flag") || error.starts_with("fatal error") {
            return Err(anyhow!("helm {} failed: {error}", self.version).into());
        }
        if error.contains("invalid ownership metadata") {
            return Err(anyhow!(
                "helm {} cannot render an install over objects that exist, which needs 3.17",
                self.version
            )
            .into());
        }
        Err(RenderError::WouldFail(error))
    }

    /// Whether it prints the end of each document as its template has it. Earlier versions trim it.
    pub fn keeps_endings(&self) -> bool {
        self.number >= (4, 2)
    }

    fn flags(&self, template: &Template) -> Vec<String> {
        let mut flags = vec![format!("--namespace={}", template.namespace), "--values=-".into()];
        let mut add_if = |is_wanted: bool, flag: &str| flags.extend(is_wanted.then(|| flag.to_owned()));
        let is_live = template.client.http().is_some();
        add_if(template.is_upgrade, "--is-upgrade");
        add_if(template.skips_schema && self.number >= (3, 16), "--skip-schema-validation");
        add_if(is_live, "--dry-run=server");
        // The server's own dry run checks the objects later, and the schemas are a large download.
        add_if(is_live, "--disable-openapi-validation");
        add_if(is_live && self.number.0 == 3, "--validate");
        // hrtop itself checks who owns the objects that exist already.
        add_if(is_live && !template.is_upgrade && self.number >= (3, 17), "--take-ownership");
        if !is_live {
            flags.extend(
                template
                    .new_kinds
                    .iter()
                    .flat_map(NewKind::capabilities)
                    .map(|version| format!("--api-versions={version}")),
            );
        }
        flags
    }
}
