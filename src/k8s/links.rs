//! The links between an object and others, from that object alone. `store::Graph` answers them backwards.

use Part::{ArgoInventory, FluxInventory, Named, Node, PodLabels, PodSelector, Usual};
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::{ApplierLabels, RELEASE_NAME, RELEASE_NAMESPACE};
use super::object_id::{ObjectId, is_built_in};
use super::read::lenient;
use super::reference::Reference;
use crate::cluster::{Address, Selector, group_of};
use crate::json::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Link {
    /// The garbage collector deletes it once all its owners are gone.
    OwnedBy(OwnerRef),
    /// Its labels name this Flux object. Labels can be copied, and they outlive what they name.
    AppliedBy(Reference),
    /// Its annotations name this Helm release.
    DeployedBy {
        namespace: String,
        release: String,
    },
    /// Its status lists this among the objects that it has applied.
    Applies(Reference),
    /// The same for a HelmRelease.
    Deploys(Reference),
    /// It needs this object.
    Uses(Reference),
    /// It scales or watches this object, and has nothing to do without it.
    ActsOn(Reference),
    /// It picks pods of its own namespace.
    Selects(Selector),
    RunsOn(Reference),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

/// A part of an object that holds links.
enum Part {
    /// Every field below this path that looks like a reference.
    Usual(&'static str),
    /// At this path are one or several objects that it uses, of this kind.
    Named(&'static str, &'static str),
    /// A map of labels that pods must have.
    PodLabels(&'static str),
    PodSelector(&'static str),
    Node(&'static str),
    FluxInventory(fn(Reference) -> Link),
    ArgoInventory,
}

/// Stands for all of Kubernetes' own groups in the table.
const BUILT_IN: &str = "";
/// Kinds without a row have the usual fields, anywhere but in their metadata and status.
const OTHER_KINDS: &[Part] = &[Usual("")];
const KINDS: &[(&str, &[&str], &[Part])] = &[
    (BUILT_IN, &["Pod"], &[Usual("spec"), Node("spec.nodeName")]),
    (BUILT_IN, &["Service"], &[PodLabels("spec.selector")]),
    (BUILT_IN, &["PodDisruptionBudget"], &[PodSelector("spec.selector")]),
    (BUILT_IN, &["NetworkPolicy"], &[PodSelector("spec.podSelector")]),
    (BUILT_IN, &["Ingress"], &[Usual("spec"), Usual("metadata.annotations")]),
    (BUILT_IN, &["PersistentVolumeClaim"], &[Usual("spec"), Named("spec.volumeName", "PersistentVolume")]),
    (BUILT_IN, &["PersistentVolume"], &[Usual("spec.csi"), Named("spec.storageClassName", "StorageClass")]),
    (BUILT_IN, &["CustomResourceDefinition"], &[Usual("spec.conversion")]),
    (BUILT_IN, &["Secret", "ConfigMap", "Namespace", "Node", "Role", "ClusterRole", "ControllerRevision"], &[]),
    (BUILT_IN, &["Endpoints", "EndpointSlice", "IPAddress", "LimitRange", "ResourceQuota", "FlowSchema"], &[]),
    (BUILT_IN, &["CSINode", "VolumeAttachment", "CertificateSigningRequest", "PriorityLevelConfiguration"], &[]),
    (
        ApplierLabels::HELM_RELEASE.group,
        &["HelmRelease"],
        &[Usual("spec"), Named("spec.dependsOn", "HelmRelease"), FluxInventory(Link::Deploys)],
    ),
    (
        ApplierLabels::KUSTOMIZATION.group,
        &["Kustomization"],
        &[Usual("spec"), Named("spec.dependsOn", "Kustomization"), FluxInventory(Link::Applies)],
    ),
    (
        ApplierLabels::RESOURCE_SET.group,
        &["ResourceSet", "FluxInstance"],
        &[Usual("spec"), FluxInventory(Link::Applies)],
    ),
    ("argoproj.io", &["Application"], &[ArgoInventory]),
];
/// These hold text for other programs, or say which objects a setting is for.
const NO_REFERENCES: [&str; 11] = [
    "metadata",
    "status",
    "values",
    "labels",
    "matchLabels",
    "selector",
    "nodeSelector",
    "patches",
    "postRenderers",
    "driftDetection",
    "ignore",
];
const ACTED_ON: [&str; 4] = ["scaleTargetRef", "targetRef", "targetRefs", "eventSources"];

/// `namespace` is where the object is, which one from a manifest need not say itself.
pub fn links(object: &Value, namespace: &str) -> Vec<Link> {
    let mut found: Vec<Link> =
        object.items("metadata.ownerReferences").iter().map(|owner| Link::OwnedBy(lenient(owner))).collect();
    for labels in [ApplierLabels::RESOURCE_SET, ApplierLabels::KUSTOMIZATION, ApplierLabels::HELM_RELEASE] {
        if let Some((namespace, name)) = labels.read(object) {
            let group = Some(labels.group.into());
            let applier = Reference { group, kind: labels.kind.into(), namespace: namespace.into(), name: name.into() };
            found.push(Link::AppliedBy(applier));
        }
    }
    if let Some(release) = object.annotation(RELEASE_NAME) {
        let namespace = object.annotation(RELEASE_NAMESPACE).unwrap_or_default().into();
        found.push(Link::DeployedBy { namespace, release: release.into() });
    }
    for part in parts_of(group_of(object.text("apiVersion")), object.kind()) {
        part.add_links(object, namespace, &mut found);
    }
    found
}

/// Whether an object of this kind can have links that its metadata does not show.
pub fn has_references(group: &str, kind: &str) -> bool {
    !parts_of(group, kind).is_empty()
}

fn parts_of(group: &str, kind: &str) -> &'static [Part] {
    let group = if is_built_in(group) { BUILT_IN } else { group };
    let row = KINDS.iter().find(|(own, kinds, _)| *own == group && kinds.contains(&kind));
    row.map_or(OTHER_KINDS, |(.., parts)| parts)
}

impl Part {
    fn add_links(&self, object: &Value, namespace: &str, found: &mut Vec<Link>) {
        match *self {
            Usual(path) => add_usual(object.at(path), namespace, found),
            Named(path, kind) => {
                let named = one_or_several(object.at(path)).iter();
                found.extend(named.filter_map(|name| Reference::to_kind(kind, name, namespace)).map(Link::Uses));
            }
            // A Service without labels selects nothing.
            PodLabels(path) if object.entries(path).next().is_none() => {}
            PodLabels(path) => found.extend(selects(&json!({"matchLabels": object.at(path)}))),
            PodSelector(path) if object.at(path).is_null() => {}
            PodSelector(path) => found.extend(selects(object.at(path))),
            Node(path) => found.extend(Reference::to_kind("Node", object.at(path), "").map(Link::RunsOn)),
            FluxInventory(link) => found.extend(ObjectId::inventory_of(object).map(Reference::from).map(link)),
            ArgoInventory => {
                let entries = object.items("status.resources").iter();
                found
                    .extend(entries.filter_map(|entry| Reference::to_kind(entry.kind(), entry, "")).map(Link::Applies));
            }
        }
    }
}

fn selects(selector: &Value) -> Option<Link> {
    Selector::text_of(selector).parse().ok().map(Link::Selects)
}

fn add_usual(map: &Value, namespace: &str, found: &mut Vec<Link>) {
    for (field, value) in map.entries("").filter(|(field, _)| !NO_REFERENCES.contains(&field.as_str())) {
        for item in one_or_several(value) {
            if let Some(reference) = Reference::in_field(field, item, namespace) {
                let link =
                    if ACTED_ON.contains(&field.as_str()) { Link::ActsOn(reference) } else { Link::Uses(reference) };
                if !found.contains(&link) {
                    found.push(link);
                }
            }
            add_usual(item, namespace, found);
        }
    }
}

fn one_or_several(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Link {
    pub fn is_use_of(&self, address: &Address) -> bool {
        matches!(self, Self::Uses(used) if used.is_to(address))
    }

    /// The object at its other end, for a link that names one by kind and name.
    pub fn reference(&self) -> Option<&Reference> {
        match self {
            Self::AppliedBy(reference)
            | Self::Applies(reference)
            | Self::Deploys(reference)
            | Self::Uses(reference)
            | Self::ActsOn(reference)
            | Self::RunsOn(reference) => Some(reference),
            Self::OwnedBy(_) | Self::DeployedBy { .. } | Self::Selects(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    /// The links of an object in `shop`, each as its relation and `Kind namespace/name`.
    fn links_of(api_version: &str, kind: &str, fields: &str) -> Vec<String> {
        let object = yaml::parse(&format!("{{apiVersion: {api_version}, kind: {kind}, {fields}}}")).unwrap();
        let describe = |link: &Link| {
            let relation = format!("{link:?}").split(['(', ' ']).next().unwrap().to_owned();
            match link.reference() {
                Some(to) => format!("{relation} {} {}/{}", to.kind, to.namespace, to.name),
                None => relation,
            }
        };
        let mut found: Vec<String> = links(&object, "shop").iter().map(describe).collect();
        found.sort();
        found
    }

    #[test]
    fn a_pod_uses_all_that_its_spec_names_and_runs_on_its_node() {
        let spec = "spec: {nodeName: n1, serviceAccountName: web, imagePullSecrets: [{name: pull}], \
            containers: [{name: app, envFrom: [{configMapRef: {name: env}}], \
                env: [{name: A, valueFrom: {secretKeyRef: {name: db, key: a}}}, {name: B, value: secret}]}], \
            volumes: [{name: a, persistentVolumeClaim: {claimName: data}}, {name: b, secret: {secretName: tls}}, \
                {name: c, projected: {sources: [{configMap: {name: ca}}]}}, \
                {name: d, csi: {nodePublishSecretRef: {name: vault}}}]}";
        let expected = [
            "RunsOn Node /n1",
            "Uses ConfigMap shop/ca",
            "Uses ConfigMap shop/env",
            "Uses PersistentVolumeClaim shop/data",
            "Uses Secret shop/db",
            "Uses Secret shop/pull",
            "Uses Secret shop/tls",
            "Uses Secret shop/vault",
            "Uses ServiceAccount shop/web",
        ];
        assert_eq!(links_of("v1", "Pod", spec), expected);
    }

    #[test]
    fn each_kind_has_the_links_of_its_row_or_the_usual_ones() {
        let cases: [(&str, &str, &str, &[&str]); 10] = [
            ("v1", "Service", "spec: {selector: {app: web}}", &["Selects"]),
            ("v1", "Service", "spec: {selector: {}}", &[]),
            ("v1", "ConfigMap", "data: {secretName: db}", &[]),
            (
                "networking.k8s.io/v1",
                "Ingress",
                "metadata: {annotations: {a/auth-secret: auth/users}}, \
                 spec: {tls: [{secretName: tls}], defaultBackend: {service: {name: web}}}",
                &["Uses Secret auth/users", "Uses Secret shop/tls", "Uses Service shop/web"],
            ),
            (
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                "spec: {scaleTargetRef: {kind: Deployment, name: web}}",
                &["ActsOn Deployment shop/web"],
            ),
            (
                "helm.toolkit.fluxcd.io/v2",
                "HelmRelease",
                "spec: {valuesFrom: [{kind: Secret, name: v}], values: {existingSecret: db}, dependsOn: [{name: db}], \
                 chart: {spec: {sourceRef: {kind: HelmRepository, name: charts, namespace: flux}}}}, \
                 status: {inventory: {entries: [{id: shop_web_apps_Deployment}]}}",
                &[
                    "Deploys Deployment shop/web",
                    "Uses HelmRelease shop/db",
                    "Uses HelmRepository flux/charts",
                    "Uses Secret shop/v",
                ],
            ),
            (
                "argoproj.io/v1alpha1",
                "Application",
                "status: {resources: [{kind: Service, namespace: shop, name: web}]}",
                &["Applies Service shop/web"],
            ),
            (
                "gateway.networking.k8s.io/v1",
                "HTTPRoute",
                "spec: {parentRefs: [{name: edge, namespace: net}], rules: [{backendRefs: [{name: web}]}]}",
                &["Uses Gateway net/edge", "Uses Service shop/web"],
            ),
            (
                "db.example.com/v1",
                "Database",
                "spec: {providerConfigRef: {name: aws}, credentialsSecret: db, configMaps: [a], size: large}, \
                 status: {secretName: made}",
                &["Uses ConfigMap shop/a", "Uses ProviderConfig shop/aws", "Uses Secret shop/db"],
            ),
            (
                "v1",
                "Secret",
                "metadata: {ownerReferences: [{uid: a}], annotations: {meta.helm.sh/release-name: web}, \
                 labels: {kustomize.toolkit.fluxcd.io/name: apps, kustomize.toolkit.fluxcd.io/namespace: flux}}",
                &["AppliedBy Kustomization flux/apps", "DeployedBy", "OwnedBy"],
            ),
        ];
        for (api_version, kind, fields, expected) in cases {
            assert_eq!(links_of(api_version, kind, fields), expected, "{kind}: {fields}");
        }
    }
}
