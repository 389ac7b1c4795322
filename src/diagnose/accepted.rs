//! Findings that someone knows about and has accepted. They stay in sight, as notes.

use std::str::FromStr;

use super::cause::Cause;
use super::checks;
use super::finding::{Code, Finding, Severity};
use crate::config::Config;
use crate::flux::ACCEPT;
use crate::store::Release;
use crate::text::matches_glob;

/// A finding's code, and perhaps one of its causes. It is written `drift` or `drift/autoscaled`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct FindingPattern {
    code: Code,
    cause: Option<Cause>,
}

impl FromStr for FindingPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (code, cause) = text.split_once('/').map_or((text, None), |(code, cause)| (code, Some(cause)));
        let code = checks::named(code).ok_or_else(|| format!("`{code}` is not the code of a finding"))?;
        let cause = cause.map(|cause| {
            serde_json::from_value(cause.into()).map_err(|_| format!("`{cause}` is not the cause of a finding"))
        });
        Ok(Self { code, cause: cause.transpose()? })
    }
}

impl FindingPattern {
    fn matches(self, finding: &Finding) -> bool {
        self.code == finding.code && self.cause.is_none_or(|cause| finding.cause == Some(cause))
    }
}

/// One entry under `accept` in the settings.
#[derive(Clone, Debug)]
pub struct Acceptance {
    finding: FindingPattern,
    /// A pattern for `namespace/name`.
    release: String,
    reason: String,
}

impl Acceptance {
    /// The entries that apply to this kubeconfig context. A mistake in any entry is an error.
    pub fn all_in(config: &Config, context: &str) -> anyhow::Result<Vec<Self>> {
        let mut accepted = Vec::new();
        for entry in &config.accept {
            let finding = entry.finding.parse().map_err(|problem: String| config.mistake(&entry.finding, &problem))?;
            if !entry.release.contains(['/', '*']) {
                return Err(
                    config.mistake(&entry.release, "write the release as NAMESPACE/NAME, where * is a wildcard")
                );
            }
            if entry.context.as_ref().is_none_or(|glob| matches_glob(glob, context)) {
                accepted.push(Self { finding, release: entry.release.clone(), reason: entry.reason.clone() });
            }
        }
        Ok(accepted)
    }
}

/// Turns the finding into a note if the release's annotation or the settings accept it.
pub fn accept(finding: &mut Finding, release: &Release, settings: &[Acceptance]) {
    let Some(by) = accepted_by(finding, release, settings) else { return };
    finding.severity = Severity::Info;
    finding.is_accepted = true;
    finding.evidence.push(format!("it is accepted by {by}").into());
}

fn accepted_by(finding: &Finding, release: &Release, settings: &[Acceptance]) -> Option<String> {
    let annotation = release.hr.found().map_or("", |hr| &hr.accepts);
    let mut annotated = annotation.split([',', ' ', '\n']).filter_map(|text| text.parse::<FindingPattern>().ok());
    if annotated.any(|pattern| pattern.matches(finding)) {
        return Some(format!("the annotation {ACCEPT} on its HelmRelease"));
    }
    let name = release.id.to_string();
    let entry = settings.iter().find(|entry| entry.finding.matches(finding) && matches_glob(&entry.release, &name))?;
    Some(if entry.reason.is_empty() { "your settings".into() } else { format!("your settings: {}", entry.reason) })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::diagnose::testing::*;

    fn blocked(annotation: &str) -> Scene {
        Scene::managed(|hr| {
            hr.condition("Ready", "False", "UpgradeFailed", "boom", 1)
                .with("metadata.annotations", json!({ACCEPT: annotation}))
        })
    }

    fn settings(text: &str) -> anyhow::Result<Vec<Acceptance>> {
        Acceptance::all_in(&Config::parse(Path::new("config.yaml"), text.into())?, "prod")
    }

    #[test]
    fn an_annotation_accepts_a_code_or_one_of_its_causes() {
        for (annotation, is_accepted) in [
            ("drift, release-failed", true),
            ("release-failed/error", true),
            ("release-failed/timeout", false),
            ("nonsense", false),
        ] {
            let finding = blocked(annotation).find(checks::release_failed::CODE).unwrap();
            assert_eq!((finding.is_accepted, finding.severity == Severity::Info), (is_accepted, is_accepted));
        }
    }

    #[test]
    fn the_settings_accept_by_release_and_context() {
        for (entry, is_accepted) in [
            ("release: 'shop/*'", true),
            ("release: blog/web", false),
            ("release: '*', context: 'prod*'", true),
            ("release: '*', context: staging", false),
        ] {
            let mut scene = blocked("");
            scene.accepted = settings(&format!("accept: [{{finding: release-failed, {entry}}}]")).unwrap();
            assert_eq!(scene.find(checks::release_failed::CODE).unwrap().is_accepted, is_accepted, "{entry}");
        }
    }

    #[test]
    fn a_mistake_in_the_settings_names_its_line() {
        let error = settings("accept:\n  - release: '*'\n    finding: drfit\n").unwrap_err().to_string();
        assert_eq!(error, "config.yaml: `drfit` is not the code of a finding at line 3");
    }
}
