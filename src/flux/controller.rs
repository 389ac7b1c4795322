//! A Deployment of one of Flux's controllers, and the annotations that ask a controller to act now.

use std::collections::BTreeMap;

use serde_json::Value;
use strum::{Display, EnumString};

use crate::cluster::Selector;
use crate::json::Json;
use crate::k8s::{PodCounts, workload};

pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
pub const FORCE_AT: &str = "reconcile.fluxcd.io/forceAt";
pub const RESET_AT: &str = "reconcile.fluxcd.io/resetAt";

/// It is displayed as the controller's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
pub enum Component {
    #[strum(serialize = "helm-controller")]
    Helm,
    #[strum(serialize = "source-controller")]
    Source,
    #[strum(serialize = "kustomize-controller")]
    Kustomize,
}

#[derive(Clone, Debug)]
pub struct Controller {
    pub component: Component,
    pub namespace: String,
    pub name: String,
    pub ready: i64,
    pub wanted: i64,
    /// The image's tag.
    pub version: String,
    /// The label selector of its pods.
    pub selector: String,
    /// The account that it acts as for an object that names none.
    pub default_service_account: Option<String>,
    /// It refuses a source in another namespace than that of the object which names it.
    pub forbids_other_namespaces: bool,
    /// The feature gates that its arguments set.
    pub gates: BTreeMap<String, bool>,
    /// The labels that an object must have for this controller to reconcile it.
    watched_labels: Selector,
    watches_all_namespaces: bool,
}

impl Controller {
    pub const LABEL: &str = "app.kubernetes.io/component in (helm-controller,source-controller,kustomize-controller)";
    /// Some installers leave the label out, so helm-controller is also looked for by name.
    pub const NAME: &str = "metadata.name=helm-controller";
    /// The label that assigns an object to a shard.
    pub const SHARD: &str = "sharding.fluxcd.io/key";

    pub fn new(deployment: &Value) -> Self {
        let pods = PodCounts::of(deployment).unwrap_or_default();
        let tag = workload::images(deployment).next().and_then(tag_of);
        let component = deployment.label("app.kubernetes.io/component").and_then(|label| label.parse().ok());
        let watched_labels = flag(deployment, "--watch-label-selector").and_then(|text| text.parse().ok());
        Self {
            component: component.unwrap_or(Component::Helm),
            namespace: deployment.namespace().into(),
            name: deployment.name().into(),
            ready: pods.ready,
            wanted: pods.wanted,
            version: tag.unwrap_or_default().into(),
            selector: Selector::text_of(deployment.at("spec.selector")),
            default_service_account: flag(deployment, "--default-service-account").filter(|name| !name.is_empty()),
            forbids_other_namespaces: arguments(deployment)
                .iter()
                .any(|it| matches!(it.as_str(), "--no-cross-namespace-refs" | "--no-cross-namespace-refs=true")),
            gates: gates(deployment),
            watched_labels: watched_labels.unwrap_or_default(),
            watches_all_namespaces: flag(deployment, "--watch-all-namespaces").as_deref() != Some("false"),
        }
    }

    /// Up to 1.0, helm-controller lets inline values always beat a `targetPath`.
    pub fn is_before_1_1(&self) -> bool {
        self.version.starts_with("v0.") || self.version.starts_with("v1.0.")
    }

    pub fn watches(&self, namespace: &str, labels: &BTreeMap<String, String>) -> bool {
        let is_in_sight = self.watches_all_namespaces || self.namespace == namespace;
        is_in_sight && self.watched_labels.matches(|key| labels.get(key).map(String::as_str))
    }

    /// Whether it takes only the objects that are labelled for it.
    pub fn is_shard(&self) -> bool {
        !self.watched_labels.matches(|_| None)
    }
}

fn arguments(deployment: &Value) -> Vec<String> {
    let containers = workload::pod_template(deployment).items("spec.containers");
    containers.iter().flat_map(|container| container.texts("args")).collect()
}

/// Each value of a flag, which may be written `--name=value` or `--name value`.
fn flag_values(deployment: &Value, name: &str) -> Vec<String> {
    let mut arguments = arguments(deployment).into_iter();
    let mut values = Vec::new();
    while let Some(argument) = arguments.find(|argument| argument.split('=').next() == Some(name)) {
        values.extend(argument.split_once('=').map(|(_, value)| value.into()).or_else(|| arguments.next()));
    }
    values
}

fn flag(deployment: &Value, name: &str) -> Option<String> {
    flag_values(deployment, name).pop()
}

fn gates(deployment: &Value) -> BTreeMap<String, bool> {
    let lists = flag_values(deployment, "--feature-gates");
    let settings = lists.iter().flat_map(|list| list.split(',')).filter_map(|setting| setting.split_once('='));
    settings.map(|(gate, value)| (gate.trim().into(), value.trim().starts_with(['t', 'T', '1']))).collect()
}

/// An image is written `name:tag`, and may end in `@digest`.
fn tag_of(image: &str) -> Option<&str> {
    let without_digest = image.split('@').next()?;
    let (_, tag) = without_digest.rsplit_once(':')?;
    Some(tag)
}
