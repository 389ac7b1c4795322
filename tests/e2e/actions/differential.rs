//! A rollback by hrtop against one by Helm, of the same history in two namespaces.

use std::collections::BTreeMap;

use super::*;

const KINDS: [&str; 9] = [
    "ConfigMap",
    "Secret",
    "Service",
    "ServiceAccount",
    "Deployment",
    "StatefulSet",
    "PodDisruptionBudget",
    "Widget",
    "ClusterRole",
];

pub struct Twins {
    helm: Helm,
    by_helm: Namespace,
    by_hrtop: Namespace,
}

impl Twins {
    pub fn new(helm: Helm) -> Self {
        ControlPlane::shared().install_widget_crd();
        Self { helm, by_helm: Namespace::new("twin"), by_hrtop: Namespace::new("twin") }
    }

    pub fn each(&self, action: impl Fn(&Namespace)) {
        action(&self.by_helm);
        action(&self.by_hrtop);
    }

    pub fn deploy(&self, chart: &Chart) {
        self.each(|ns| ns.deploy(self.helm, "web", chart, json!({})));
    }

    /// Rolls back to revision 1, then upgrades to `next`. The twins must agree after each.
    #[track_caller]
    pub fn roll_back_then_upgrade(&self, next: &Chart) {
        self.roll_back();
        self.deploy(next);
        assert_same(&state(&self.by_helm), &state(&self.by_hrtop));
    }

    #[track_caller]
    fn roll_back(&self) {
        // hrtop always forces a server-side apply, as Flux does.
        let server_side = self.by_helm.record("web", 1).body["apply_method"] == "ssa";
        let force = if server_side { "--force-conflicts" } else { "" };
        self.by_helm.helm(self.helm, &format!("rollback web 1 {force}")).ok();
        act(&self.by_hrtop, "rollback web 1");
        assert_same(&state(&self.by_helm), &state(&self.by_hrtop));
    }
}

/// The namespace's objects and records, without what must differ between twins.
fn state(ns: &Namespace) -> BTreeMap<String, Value> {
    let mut state = BTreeMap::new();
    for kind in KINDS {
        for mut object in ns.list(kind) {
            let name = text(&object["metadata"]["name"]).to_owned();
            if kind == "ClusterRole" && !name.contains(&ns.name) {
                continue;
            }
            object["kind"] = json!(kind);
            let comparable = if object["metadata"]["labels"]["owner"] == "helm" {
                comparable_record(Record::decode(object))
            } else {
                comparable_object(object)
            };
            let anonymous = |text: String| text.replace(&ns.name, "twin");
            let value = serde_json::from_str(&anonymous(comparable.to_string())).unwrap();
            state.insert(anonymous(format!("{kind}/{name}")), value);
        }
    }
    state
}

fn comparable_object(mut object: Value) -> Value {
    // Who owns which field decides what later applies remove. A Secret's owners differ on purpose:
    // hrtop writes `data` where the manifest says `stringData`.
    let mut owners = json!({});
    for entry in items(&object["metadata"]["managedFields"]) {
        let owner = format!("{} {}", text(&entry["manager"]), text(&entry["operation"]));
        let comparable = entry["operation"] == "Apply" && object["kind"] != "Secret";
        owners[owner] = if comparable { entry["fieldsV1"].clone() } else { json!({}) };
    }
    let own = json!({
        "metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null},
        "spec": {"clusterIP": null, "clusterIPs": null},
    });
    json_patch::merge(&mut object, &own);
    object["owners"] = owners;
    object
}

fn comparable_record(Record { object, mut body }: Record) -> Value {
    let mut labels = object["metadata"]["labels"].clone();
    json_patch::merge(&mut labels, &json!({"createdAt": null, "modifiedAt": null}));
    // Helm 4 spells these unset fields differently from Helm 3, and both read either spelling.
    if body["info"]["deleted"] == "" {
        body["info"]["deleted"].take();
    }
    let unset = json!({
        "info": {"deleted": body["info"]["deleted"]},
        "chart": {"schemamodtime": null},
        "apply_method": body["apply_method"].as_str().unwrap_or("csa"),
    });
    json_patch::merge(&mut body, &unset);
    blank_times(&mut body);
    json!({"type": object["type"], "labels": labels, "body": body})
}

fn blank_times(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(blank_times),
        Value::Array(list) => list.iter_mut().for_each(blank_times),
        Value::String(time) if time.parse::<jiff::Timestamp>().is_ok() => *time = "a time".into(),
        _ => {}
    }
}

#[track_caller]
fn assert_same(by_helm: &BTreeMap<String, Value>, by_hrtop: &BTreeMap<String, Value>) {
    let (by_helm, by_hrtop) = (json!(by_helm), json!(by_hrtop));
    let differences: Vec<String> = json_patch::diff(&by_helm, &by_hrtop)
        .iter()
        .map(|difference| {
            let path = difference.path().as_str();
            let show = |side: &Value| side.pointer(path).map_or("absent".into(), Value::to_string);
            format!("{path}\n   helm: {}\n  hrtop: {}", show(&by_helm), show(&by_hrtop))
        })
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

fn cluster_role(name: &str, verbs: Value) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": verbs}]);
    let name = format!("{{{{ .Release.Namespace }}}}-{name}");
    object("rbac.authorization.k8s.io/v1", "ClusterRole", &name, json!({"rules": rules}))
}

fn widget(spec: Value) -> Value {
    object("example.com/v1", "Widget", "web", json!({"spec": spec}))
}

fn service(ports: Value) -> Value {
    object("v1", "Service", "web", json!({"spec": {"ports": ports}}))
}

fn secret(password: &str) -> Value {
    object("v1", "Secret", "web", json!({"stringData": {"password": password}}))
}

fn budget(labels: Value) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": labels}});
    object("policy/v1", "PodDisruptionBudget", "web", json!({"spec": spec}))
}

fn earlier() -> Chart {
    let pod = json!({
        "containers": [{
            "name": "app",
            "image": "example.com/app:1",
            "args": ["serve", "--quiet"],
            "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}],
            "ports": [{"containerPort": 8080}],
            "volumeMounts": [{"name": "config", "mountPath": "/etc/app"}],
        }],
        "volumes": [{"name": "config", "configMap": {"name": "web"}}],
    });
    chart_of([
        workload("Deployment", "web", pod),
        config_map("web", json!({"kept": "1", "changed": "1", "dropped": "1"})),
        config_map("dropped", json!({"a": "1"})),
        secret("first"),
        service(json!([{"name": "http", "port": 80}])),
        widget(json!({"size": 1, "list": ["a", "b"], "nested": {"a": 1}})),
        budget(json!({"app": "web"})),
        cluster_role("changed", json!(["get"])),
        cluster_role("dropped", json!(["get"])),
    ])
}

fn later() -> Chart {
    let pod = json!({
        "initContainers": [{"name": "migrate", "image": "example.com/app:2"}],
        "containers": [
            {
                "name": "app",
                "image": "example.com/app:2",
                "args": ["serve"],
                "env": [{"name": "C", "value": "3"}, {"name": "A", "value": "2"}],
                "ports": [{"containerPort": 8080}, {"containerPort": 9090}],
                "resources": {"limits": {"memory": "1Gi"}},
                "volumeMounts": [{"name": "config", "mountPath": "/config"}],
            },
            {"name": "exporter", "image": "example.com/exporter:1"},
        ],
        "volumes": [{"name": "config", "secret": {"secretName": "web"}}],
        "nodeSelector": {"disk": "ssd"},
    });
    let kept = config_map("added-and-kept", json!({"a": "1"}));
    chart_of([
        annotated(workload("Deployment", "web", pod), "example.com/added", "1"),
        config_map("web", json!({"kept": "1", "changed": "2", "added": "2"})),
        config_map("added", json!({"a": "1"})),
        annotated(kept, "helm.sh/resource-policy", "keep"),
        secret("second"),
        service(json!([{"name": "metrics", "port": 9090}, {"name": "http", "port": 80, "targetPort": 8080}])),
        widget(json!({"size": 2, "list": ["c"], "nested": {"b": 2}, "added": true})),
        budget(json!({"tier": "front"})),
        cluster_role("changed", json!(["get", "list"])),
        cluster_role("added", json!(["get"])),
    ])
    .version("2.0.0")
}

/// What a mesh's injector and a person with kubectl might have done since.
fn meddle(ns: &Namespace) {
    let sidecar = json!({"name": "mesh", "image": "example.com/mesh:1"});
    let pod = json!({"containers": [sidecar], "volumes": [{"name": "mesh", "emptyDir": {}}]});
    let spec = json!({"spec": {"template": {"spec": pod}}});
    ns.apply("injector", object("apps/v1", "Deployment", "web", spec));
    ns.edit("ConfigMap", "web", json!({"data": {"kept": "edited", "by-hand": "1"}}));
    ns.edit("Widget", "web", json!({"spec": {"by-hand": 1}}));
    ns.edit("Service", "web", json!({"metadata": {"labels": {"by-hand": "1"}}}));
}

fn every_kind_of_change(helm: Helm) {
    let twins = Twins::new(helm);
    twins.deploy(&earlier());
    twins.deploy(&later());
    twins.each(meddle);
    twins.roll_back_then_upgrade(&later());
}

#[test]
#[ignore = "needs a control plane"]
fn leaves_what_helm_3_leaves() {
    every_kind_of_change(Helm::V3);
}

#[test]
#[ignore = "needs a control plane"]
fn leaves_what_helm_4_leaves() {
    every_kind_of_change(Helm::V4);
}

#[test]
#[ignore = "needs a control plane"]
fn leaves_what_helm_leaves_with_the_configmap_driver() {
    every_kind_of_change(Helm::V3ConfigMaps);
}

#[test]
#[ignore = "needs a control plane"]
fn leaves_what_helm_4_leaves_of_a_release_begun_under_helm_3() {
    let twins = Twins::new(Helm::V4);
    twins.each(|ns| ns.deploy(Helm::V3, "web", &earlier(), json!({})));
    twins.deploy(&later());
    twins.roll_back_then_upgrade(&later());
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_side_target_removes_fields_that_a_client_side_upgrade_added() {
    let twins = Twins::new(Helm::V4);
    twins.deploy(&earlier());
    twins.each(|ns| ns.deploy(Helm::V3, "web", &later(), json!({})));
    twins.roll_back_then_upgrade(&later());
}

#[test]
#[ignore = "needs a control plane"]
fn custom_labels_values_and_notes_come_from_the_target() {
    let twins = Twins::new(Helm::V3);
    twins.each(|ns| {
        for team in ["red", "blue"] {
            let chart = Chart::app().template("NOTES.txt", team);
            let flags = format!("--labels team={team}");
            ns.try_deploy(Helm::V3, "web", &chart, tagged(team), &flags).ok();
        }
    });
    twins.roll_back();
    let record = twins.by_hrtop.record("web", 3);
    assert_eq!(record.object["metadata"]["labels"]["team"], "red");
}

#[test]
#[ignore = "needs a control plane"]
fn an_object_deleted_by_hand_comes_back() {
    for helm in [Helm::V3, Helm::V4] {
        let twins = Twins::new(helm);
        twins.each(|ns| {
            good_then_bad(ns, helm, &Chart::app());
            ns.delete("Service", "web");
        });
        twins.roll_back();
        assert!(twins.by_hrtop.has("Service", "web"));
    }
}

#[test]
#[ignore = "needs a control plane"]
fn odd_yaml_means_what_it_means_to_helm() {
    let odd = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: odd}\nspec:\n  \
        mode: 0644\n  on: yes\n  big: 1e3\n  twice: 1\n  twice: 2\n  day: 2024-01-02\n  \
        <<: {merged: off}\n  text: |\n    ---\n    naïve\n\
        ---\n# nothing\n---\napiVersion: v1\nkind: List\nitems:\n\
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: listed}, data: {80: http}}\n";
    let twins = Twins::new(Helm::V3);
    twins.deploy(&Chart::empty().template("odd.yaml", odd));
    twins.deploy(&Chart::empty());
    twins.roll_back();
    assert_eq!(twins.by_hrtop.get("Widget", "odd")["spec"]["mode"], 420);
}
