//! The objects without which another cannot work. These are the few of its links that are sure to be such.

use std::fmt;

use serde_json::{Value, json};

use super::kind::Kind;
use super::links::{Link, links};
use super::object_id::ObjectId;
use super::workload::{has_ended, pod_template};
use crate::cluster::{Resource, group_of};
use crate::json::Json;

const GATEWAY_API: &str = "gateway.networking.k8s.io";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Need {
    pub target: ObjectId,
    /// For a Service, the port that it must have.
    pub port: Option<Port>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Port {
    Number(i64),
    Name(String),
}

impl Port {
    pub fn of(value: &Value) -> Option<Self> {
        value.as_i64().map(Self::Number).or(value.some_text("").map(|name| Self::Name(name.into())))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

pub fn needs(object: &Value) -> Vec<Need> {
    let kind = Kind::of_object(object);
    let mut found = match (kind.group(), kind.name()) {
        ("networking.k8s.io", "Ingress") => of_ingress(object),
        (GATEWAY_API, "Gateway") => by_kind(object, "spec.listeners", "tls.certificateRefs", Resource::SECRET),
        (GATEWAY_API, _) => by_kind(object, "spec.rules", "backendRefs", Resource::SERVICE),
        ("admissionregistration.k8s.io", _) => {
            let services = object.items("webhooks").iter().map(|webhook| webhook.at("clientConfig.service"));
            services.filter_map(|service| need(Resource::SERVICE.into(), service, "")).collect()
        }
        ("autoscaling", _) => Vec::from_iter(scale_target(object).map(|target| Need { target, port: None })),
        _ if kind.is_custom() || has_ended(object) => Vec::new(),
        _ => of_pods(object),
    };
    found.sort_by(|a, b| a.target.cmp(&b.target));
    found.dedup();
    found
}

/// `reference` has a name, and perhaps a namespace and a port.
fn need(kind: Kind, reference: &Value, namespace: &str) -> Option<Need> {
    let target = kind.at(reference.some_text("namespace").unwrap_or(namespace), reference.some_text("name")?);
    let port = ["port", "port.number", "port.name"].iter().find_map(|path| Port::of(reference.at(path)));
    Some(Need { target, port })
}

pub fn scale_target(autoscaler: &Value) -> Option<ObjectId> {
    let target = autoscaler.at("spec.scaleTargetRef");
    let kind = Kind::new(target.some_text("apiVersion").map_or("apps", group_of), target.some_text("kind")?);
    Some(need(kind, target, autoscaler.namespace())?.target)
}

fn of_ingress(ingress: &Value) -> Vec<Need> {
    let paths = ingress.items("spec.rules").iter().flat_map(|rule| rule.items("http.paths"));
    let backends = paths.map(|path| path.at("backend.service")).chain([ingress.at("spec.defaultBackend.service")]);
    // With this port, AWS's controller takes the name to be that of an action in the annotations.
    let backends = backends.filter(|service| service.text("port.name") != "use-annotation");
    let services = backends.filter_map(|service| need(Resource::SERVICE.into(), service, ingress.namespace()));
    let secrets = ingress.items("spec.tls").iter().filter_map(|tls| tls.some_text("secretName"));
    let secret = |name| Need { target: Kind::from(Resource::SECRET).at(ingress.namespace(), name), port: None };
    services.chain(secrets.map(secret)).collect()
}

/// The Gateway API's references mean a usual kind unless they name another.
fn by_kind(object: &Value, list: &str, references: &str, usual: Resource) -> Vec<Need> {
    let usual = Kind::from(usual);
    let all = object.items(list).iter().flat_map(|item| item.items(references));
    let counts = |reference: &&Value| {
        let is_usual = reference.some_text("kind").is_none_or(|kind| kind == usual.name());
        is_usual && reference.text("group").is_empty() && reference.int("weight") != Some(0)
    };
    all.filter(counts).filter_map(|reference| need(usual, reference, object.namespace())).collect()
}

fn of_pods(object: &Value) -> Vec<Need> {
    let spec = pod_template(object).at("spec");
    let containers = spec.items("containers").iter().chain(spec.items("initContainers"));
    let variables = containers.clone().flat_map(|it| it.items("env")).map(|variable| variable.at("valueFrom"));
    let volumes = spec.items("volumes").iter();
    let projected = volumes.clone().flat_map(|volume| volume.items("projected.sources"));
    let sources = containers.flat_map(|it| it.items("envFrom")).chain(variables).chain(volumes).chain(projected);
    let mut required = vec![json!({"serviceAccountName": spec.at("serviceAccountName")})];
    for (field, source) in sources.flat_map(|source| source.entries("")) {
        let is_reference = ["secret", "configMap", "persistentVolumeClaim"].iter().any(|it| field.starts_with(it));
        if is_reference && !source.flag("optional") {
            required.push(json!({field: source}));
        }
    }
    let found = links(&json!({"kind": "Pod", "spec": {"sources": required}}), object.namespace());
    let targets =
        found.iter().filter_map(Link::reference).map(|to| Kind::new("", &to.kind).at(&to.namespace, &to.name));
    // Kubernetes makes this account itself.
    let targets = targets.filter(|target| !(target.kind == "ServiceAccount" && target.name == "default"));
    targets.map(|target| Need { target, port: None }).collect()
}

/// A StatefulSet names each claim after its template, itself and an ordinal. It makes one that is missing.
pub fn claims_from_templates(object: &Value) -> Vec<ObjectId> {
    const MOST_PODS: i64 = 100;
    let first = object.int("spec.ordinals.start").unwrap_or(0);
    let ordinals = first..first.saturating_add(object.int("spec.replicas").unwrap_or(1).min(MOST_PODS));
    let templates =
        object.items("spec.volumeClaimTemplates").iter().filter(|_| Kind::of_object(object).is("StatefulSet"));
    let names =
        templates.flat_map(|it| ordinals.clone().map(|ordinal| format!("{}-{}-{ordinal}", it.name(), object.name())));
    names.map(|name| Kind::from(Resource::CLAIM).at(object.namespace(), &name)).collect()
}
