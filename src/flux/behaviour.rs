//! What a controller does differently, depending on its version and its arguments.

use super::controller::Controller;
use crate::text::parse_version;

/// An answer is `None` where the controller's Deployment cannot be read, or does not tell.
#[derive(Clone, Default)]
pub struct Behaviour(pub Option<Controller>);

impl Behaviour {
    fn is_at_least(&self, minor: u64) -> Option<bool> {
        let (version, _) = parse_version(&self.0.as_ref()?.version)?;
        Some((version.major, version.minor) >= (1, minor))
    }

    fn gate(&self, name: &str) -> Option<bool> {
        self.0.as_ref()?.gates.get(name).copied()
    }

    fn has_helm_4_defaults(&self) -> Option<bool> {
        if self.gate("UseHelm3Defaults") == Some(true) { Some(false) } else { self.is_at_least(5) }
    }

    /// For a HelmRelease without a `postRenderStrategy`. The patch releases of 1.5 differ in this.
    pub fn post_renders_hooks(&self) -> Option<bool> {
        match (self.is_at_least(5), self.is_at_least(6)) {
            (Some(true), Some(false)) => None,
            _ => self.has_helm_4_defaults(),
        }
    }

    /// Whether a document that ends without a line break reaches the post-renderers so.
    pub fn keeps_endings(&self) -> bool {
        self.is_at_least(6) == Some(true)
    }

    pub fn installs_server_side(&self) -> bool {
        self.has_helm_4_defaults() != Some(false)
    }

    /// Whether it adopts an object that exists already, unless the HelmRelease says otherwise.
    pub fn takes_ownership(&self) -> bool {
        self.is_at_least(2) != Some(false)
    }

    /// Whether it puts an OCI artifact's digest into the chart's version.
    pub fn tracks_chart_digest(&self) -> Option<bool> {
        self.0.as_ref().map(|_| self.gate("DisableChartDigestTracking") != Some(true))
    }

    pub fn resolves_host_names(&self) -> bool {
        self.gate("AllowDNSLookups") == Some(true)
    }

    /// Whether a variable that is not set fails the build.
    pub fn substitutes_strictly(&self) -> Option<bool> {
        self.gate("StrictPostBuildSubstitutions").or(self.is_at_least(9))
    }

    pub fn forbids_other_namespaces(&self) -> bool {
        self.0.as_ref().is_some_and(|controller| controller.forbids_other_namespaces)
    }

    pub fn default_service_account(&self) -> Option<&str> {
        self.0.as_ref()?.default_service_account.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn running(tag: &str, args: &[&str]) -> Behaviour {
        let container = json!({"image": format!("example.com/controller:{tag}"), "args": args});
        Behaviour(Some(Controller::new(
            &json!({"kind": "Deployment", "spec": {"template": {"spec": {"containers": [container]}}}}),
        )))
    }

    #[test]
    fn a_gate_beats_the_version_and_an_unread_controller_says_nothing() {
        let gates = [
            "--feature-gates=OOMWatch=true,UseHelm3Defaults=true",
            "--feature-gates",
            "DisableChartDigestTracking=true",
        ];
        assert_eq!(
            ["v1.4.5", "v1.5.2", "v1.6.2", "latest"].map(|tag| running(tag, &[]).post_renders_hooks()),
            [Some(false), None, Some(true), None]
        );
        assert_eq!(running("v1.6.2", &gates).post_renders_hooks(), Some(false));
        assert_eq!(running("v1.6.2", &gates).tracks_chart_digest(), Some(false));
        assert_eq!(["v1.8.0", "v1.9.4"].map(|tag| running(tag, &[]).substitutes_strictly()), [Some(false), Some(true)]);
        assert_eq!(
            running("v1.9.4", &["--feature-gates=StrictPostBuildSubstitutions=false"]).substitutes_strictly(),
            Some(false)
        );
        assert_eq!(Behaviour(None).substitutes_strictly(), None);
    }
}
