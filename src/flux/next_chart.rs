//! The chart that Flux would deploy now, as far as the HelmRelease and its source show it.

use super::helm_release::HelmRelease;
use super::source::{Source, SourceKind};
use crate::helm::ChartRef;

/// How many digits of an artifact's digest Flux puts after the `+` of the chart's version.
pub const DIGEST_DIGITS: usize = 12;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NextChart {
    Same,
    /// A version, or an artifact's tag and digest.
    Other(String),
    /// The reason why it cannot be known.
    Unknown(String),
}

impl NextChart {
    /// `source` is the first of the HelmRelease's sources, if it was read.
    pub fn of(hr: &HelmRelease, source: Option<&Source>, deployed: &ChartRef) -> Self {
        let by_version =
            |version: &str| if deployed.is_version(version) { Self::Same } else { Self::Other(version.into()) };
        if let Some(version) = hr.pinned_version() {
            return by_version(version);
        }
        let Some(key) = hr.sources.first() else {
            // The legacy operator has no source objects, and records a commit here for a chart from Git.
            return if hr.attempted_version.contains('.') { by_version(&hr.attempted_version) } else { Self::Same };
        };
        let Some(source) = source else { return Self::Unknown(format!("{key} was not read")) };
        if source.revision.is_empty() {
            return Self::Unknown(format!("{key} has fetched nothing"));
        }
        if !key.is(SourceKind::HelmChart) {
            return Self::of_artifact(hr, &source.revision, deployed);
        }
        // The controller does not pass a new range on to its HelmChart while the HelmRelease is suspended.
        let is_generated = hr.sources.len() > 1;
        if is_generated && range(&source.chart_version) != range(&hr.chart_version) {
            return Self::Unknown(format!("Flux has not resolved the range {} yet", range(&hr.chart_version)));
        }
        by_version(&source.revision)
    }

    /// `revision` is `tag@sha256:digits`, or the digest alone.
    fn of_artifact(hr: &HelmRelease, revision: &str, deployed: &ChartRef) -> Self {
        let (tag, digest) = revision.split_once('@').unwrap_or(("", revision));
        let digits = digest.rsplit(':').next().unwrap_or_default();
        let is_same = match deployed.version.split_once('+') {
            Some((_, suffix)) if suffix.len() == DIGEST_DIGITS => digits.starts_with(suffix),
            _ if !hr.attempted_digest.is_empty() => hr.attempted_digest == digest,
            _ => deployed.is_version(tag) || deployed.is_version(revision),
        };
        if is_same {
            return Self::Same;
        }
        Self::Other(format!("{tag}+{digits:.DIGEST_DIGITS$}"))
    }
}

/// An empty version means the newest.
fn range(version: &str) -> &str {
    if version.is_empty() { "*" } else { version }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::flux::testing::HrBuilder;

    fn next(hr: HrBuilder, spec: Value, revision: &str, deployed: &str) -> NextChart {
        let source = Source::new(&json!({"spec": spec, "status": {"artifact": {"revision": revision}}}));
        NextChart::of(&hr.build(), Some(&source), &ChartRef { version: deployed.into(), ..ChartRef::default() })
    }

    #[test]
    fn a_range_is_what_its_helm_chart_resolved_unless_the_range_has_changed_since() {
        let hr = || HrBuilder::new("web").with("spec.chart.spec.version", ">=1");
        assert_eq!(next(hr(), json!({"version": ">=1"}), "3.0.0", "1.0.0"), NextChart::Other("3.0.0".into()));
        assert_eq!(next(hr(), json!({"version": ">=1"}), "1.0.0", "1.0.0"), NextChart::Same);
        assert!(matches!(next(hr(), json!({"version": "1.x"}), "1.0.0", "1.0.0"), NextChart::Unknown(_)));
        assert!(matches!(NextChart::of(&hr().build(), None, &ChartRef::default()), NextChart::Unknown(_)));
    }

    #[test]
    fn an_oci_artifact_is_compared_by_digest() {
        let reference = json!({"chartRef": {"kind": "OCIRepository", "name": "app"}});
        let hr = || HrBuilder::new("web").with("spec", reference.clone());
        let deployed = "1.0.0+aaaaaaaaaaaa";
        assert_eq!(next(hr(), json!({}), &format!("latest@sha256:{}", "a".repeat(64)), deployed), NextChart::Same);
        assert_eq!(
            next(hr(), json!({}), &format!("2.0.0@sha256:{}", "b".repeat(64)), deployed),
            NextChart::Other("2.0.0+bbbbbbbbbbbb".into())
        );
    }
}
