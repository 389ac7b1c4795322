//! What the sources of a chart ask for now and next, and which repositories Flux has fetched a chart from.

use anyhow::anyhow;
use serde_json::Value;

use crate::flux::{Source, SourceKey, SourceKind};
use crate::json::Json;
use crate::k8s::managed_fields::content_changed_at;
use crate::render::error::RenderError;
use crate::render::pull::is_same_url;
use crate::render::upcoming::{Fate, Upcoming};
use crate::store::Artifact;

/// Where a chart that Flux has not fetched may be pulled from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Pull {
    Nowhere,
    /// From a repository that Flux has itself fetched a chart from.
    #[default]
    Known,
    Anywhere,
}

impl Pull {
    pub fn allowing_any(is_any_allowed: bool) -> Self {
        if is_any_allowed { Self::Anywhere } else { Self::Known }
    }
}

/// A source as it is, and the spec that it is about to have.
pub struct NextSource {
    pub key: SourceKey,
    pub live: Option<Value>,
    pub spec: Value,
}

impl NextSource {
    pub fn new(key: &SourceKey, live: Option<Value>, upcoming: &Upcoming) -> Result<Self, RenderError> {
        let spec = match (upcoming.fates.get(&key.id()), &live) {
            (Some(Fate::Written(written)), _) => match written.doubts.first() {
                Some(doubt) => return Err(anyhow!(doubt.clone()).into()),
                None => written.object.at("spec").clone(),
            },
            (Some(Fate::Unknown(why)), _) => return Err(anyhow!(why.clone()).into()),
            (Some(Fate::Deleted), _) => return Err(not_available(&format!("{key} would be deleted"))),
            (None, Some(live)) => live.at("spec").clone(),
            (None, None) => return Err(anyhow!("{key} does not exist").into()),
        };
        Ok(Self { key: key.clone(), live, spec })
    }

    /// The live object, if it asks for the artifact that it will ask for.
    pub fn unchanged(&self) -> Option<&Value> {
        self.live.as_ref().filter(|live| Source::asks_for_same(live.at("spec"), &self.spec))
    }
}

pub fn not_available(why: &str) -> RenderError {
    RenderError::WouldFail(format!("the chart is not available: {why}"))
}

/// Whether a source will ask for another artifact. `live` is `None` if it does not exist.
pub fn changes_chart_source(key: &SourceKey, live: Option<&Value>, upcoming: &Upcoming) -> bool {
    upcoming.fates.contains_key(&key.id())
        && !NextSource::new(key, live.cloned(), upcoming).is_ok_and(|next| next.unchanged().is_some())
}

fn has_seen_spec(source: &Value) -> bool {
    source.int("status.observedGeneration").is_none_or(|seen| Some(seen) >= source.int("metadata.generation"))
}

/// The artifact that helm-controller would take from a source now. `None` if the source has yet to try.
pub fn usable_artifact(source: &Value) -> Result<Option<Artifact>, RenderError> {
    let is_stalled = source.condition("Stalled").text("status") == "True";
    if let Some(artifact) = Artifact::of(source).filter(|_| has_seen_spec(source) && !is_stalled) {
        return Ok(Some(artifact));
    }
    let ready = source.condition("Ready");
    let is_about_spec =
        ready.int("observedGeneration").is_none_or(|seen| Some(seen) >= source.int("metadata.generation"));
    if ready.text("status") == "False" && is_about_spec {
        return Err(not_available(&format!("{} says: {}", Source::new(source).key, ready.text("message"))));
    }
    Ok(None)
}

/// Whether these sources prove that Flux has fetched a chart from this URL. An artifact alone does not, because it
/// stays when somebody changes the URL.
pub fn has_fetched_from(sources: &[Value], url: &str) -> bool {
    let has_worked = |source: &Value| has_seen_spec(source) && source.condition("Ready").text("status") == "True";
    sources.iter().filter(|source| is_same_url(source.text("spec.url"), url)).any(|object| {
        let repository = Source::new(object);
        if repository.key.is(SourceKind::OciRepository) {
            return has_worked(object) && Artifact::of(object).is_some();
        }
        let charts = sources.iter().map(Source::new).filter(|chart| chart.upstream.as_ref() == Some(&repository.key));
        let Some(last_fetch) = charts.filter_map(|chart| chart.fetched_at).max() else { return false };
        // An OCI HelmRepository has no status.
        let is_as_it_was =
            object.int("metadata.generation") == Some(1) || content_changed_at(object) < Some(last_fetch);
        if repository.is_static { is_as_it_was } else { is_as_it_was || has_worked(object) }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn source(kind: &str, generation: i64, spec: Value, ready: &str) -> Value {
        let artifact = json!({"url": "http://files", "lastUpdateTime": "2024-01-01T00:00:00Z"});
        let ready =
            json!({"type": "Ready", "status": ready, "observedGeneration": generation, "message": "no such version"});
        json!({
            "kind": kind, "spec": spec,
            "metadata": {"name": "a", "namespace": "b", "generation": generation, "creationTimestamp": "2024-02-01T00:00:00Z"},
            "status": {"artifact": artifact, "observedGeneration": 1, "conditions": [ready]},
        })
    }

    #[test]
    fn a_url_is_known_only_if_a_chart_has_come_from_it() {
        let url = "https://charts.example.com";
        let repository =
            |generation, ready| source("HelmRepository", generation, json!({"url": format!("{url}/")}), ready);
        let chart = source("HelmChart", 1, json!({"sourceRef": {"kind": "HelmRepository", "name": "a"}}), "True");
        assert!(has_fetched_from(&[repository(1, "True"), chart.clone()], url));
        assert!(!has_fetched_from(&[repository(1, "True"), chart.clone()], "https://charts.example.com/other"));
        assert!(!has_fetched_from(&[repository(1, "True")], url));
        assert!(!has_fetched_from(&[repository(2, "False"), chart], url));
        let registry = |generation, ready| [source("OCIRepository", generation, json!({"url": "oci://a/b"}), ready)];
        assert!(
            has_fetched_from(&registry(1, "True"), "oci://a/b")
                && !has_fetched_from(&registry(2, "False"), "oci://a/b")
        );
    }

    #[test]
    fn an_artifact_from_an_earlier_spec_is_not_used() {
        let chart = |generation, ready| usable_artifact(&source("HelmChart", generation, json!({}), ready));
        assert!(matches!(chart(1, "False"), Ok(Some(_))));
        assert!(matches!(chart(2, "Unknown"), Ok(None)));
        assert!(matches!(chart(2, "False"), Err(RenderError::WouldFail(error)) if error.contains("no such version")));
    }
}
