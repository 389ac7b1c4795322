use serde_json::{Value, json};

use super::live::Compared;
use super::*;
use crate::helm::Object;
use crate::helm::testing::{RecordBuilder, config_map, deployment};
use crate::json::Json;

fn described(before: Value, after: Value) -> Vec<String> {
    changes(&before, &after).iter().map(|change| format!("{:?} {}", change.kind, change.path)).collect()
}

fn diff_of(before: Vec<Value>, after: Vec<Value>) -> Diff {
    let record = |objects| RecordBuilder::new(1).objects(objects).record();
    manifest_diff(Some(&record(before)), &record(after))
}

fn drift(manifest: Value, live: Value, ignored: &[&str]) -> Vec<String> {
    let ignored: Vec<String> = ignored.iter().map(|pointer| pointer.to_string()).collect();
    let compared = Compared::new(&Object::new(manifest, "shop"), Some(&live), ignored).unwrap();
    described(compared.deployed, compared.live.unwrap())
}

fn with_container(container: Value) -> Value {
    let mut object = deployment("app:1");
    object.put(&["spec", "selector"], json!({}));
    object.put(&["spec", "template", "spec", "containers"], container);
    object
}

#[test]
fn a_type_alone_is_a_change_and_a_spelling_is_not() {
    assert_eq!(
        described(json!({"a": 1, "b": 1}), json!({"a": "1", "b": 1.0, "c": {"d": 1}})),
        ["Retyped a", "Added c.d"]
    );
}

#[test]
fn list_items_match_by_name_or_else_by_content() {
    let item = |name: &str, value: i32| json!({"name": name, "value": value});
    assert_eq!(
        described(json!([item("a", 1), item("b", 1)]), json!([item("c", 1), item("b", 2), item("a", 1)])),
        ["Added [c]", "Changed [b].value"]
    );
    assert_eq!(described(json!(["x", "y"]), json!(["w", "x", "y"])), ["Added [0]"]);
}

#[test]
fn an_ignored_path_is_no_difference() {
    for (pattern, is_ignored) in
        [("data", true), ("ConfigMap/*:data.c*", true), ("Secret/*:data", false), ("dat", false)]
    {
        let mut diff = diff_of(vec![config_map("a")], vec![config_map("b")]);
        diff.ignore(&[pattern.into()]);
        assert_eq!(diff.has_differences(), !is_ignored, "{pattern}");
    }
}

#[test]
fn what_the_server_and_injectors_do_is_not_drift() {
    let manifest = with_container(json!([{
        "name": "app", "junk": 1, "stdin": false, "args": [], "ports": [{"containerPort": 80}, {"containerPort": 81}],
        "resources": {"limits": {"cpu": "1000m", "memory": "0.5Gi"}}, "env": [{"name": "A", "value": ""}],
    }]));
    let live = with_container(json!([{"name": "proxy"}, {
        "name": "app", "imagePullPolicy": "Always",
        "ports": [{"containerPort": 81, "protocol": "TCP"}, {"containerPort": 80, "protocol": "TCP"}],
        "resources": {"limits": {"cpu": "1", "memory": "512Mi"}}, "env": [{"name": "INJECTED"}, {"name": "A"}],
    }]));
    assert_eq!(drift(manifest, live, &[]), [""; 0]);
}

#[test]
fn an_edit_or_a_removal_is_drift_unless_it_is_ignored() {
    let manifest = with_container(json!([{"name": "app", "image": "a", "tty": true, "args": ["x", "y"]}]));
    let live = with_container(json!([{"name": "app", "image": "b", "args": ["x", "y", "z"]}]));
    let at = |change: &str, field: &str| format!("{change} spec.template.spec.containers[app].{field}");
    assert_eq!(
        drift(manifest.clone(), live.clone(), &[]),
        [at("Added", "args[2]"), at("Changed", "image"), at("Removed", "tty")]
    );
    assert_eq!(drift(manifest, live, &["/spec/template/spec/containers"]), [""; 0]);
}

#[test]
fn a_sentence_names_values_only_when_it_is_spelled() {
    let found = changes(&json!({"a": 1, "b": {"c": 2}, "d": 3}), &json!({"a": 5, "b": {"c": 6}}));
    let sentence = Sentence::from("then ").and(Sentence::of_changes(&found, 2, Wording::WholePath));
    assert_eq!(sentence, "then a changed, b.c changed and 1 more");
    assert_eq!(sentence.spelled(), "then a 1 → 5, b.c 2 → 6 and 1 more");
}

#[test]
fn a_trimmed_change_keeps_its_place_and_the_scalars_beside_it() {
    let pod = |value: &str| json!({"other": {"big": 1}, "env": [{"name": "A"}, {"name": "PIN", "value": value}]});
    let excerpt = changes(&pod("1"), &pod("2"))[0].trimmed().after_in.unwrap();
    assert_eq!(*excerpt.document, json!({"other": null, "env": [null, {"name": "PIN", "value": "2"}]}));
    assert_eq!(crate::json::FieldPath(excerpt.position).to_string(), "env[1].value");
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn owned_by(manager: &str, spec_fields: Value, mut live: Value) -> Value {
    live.put(&["metadata", "managedFields"], json!([{"manager": manager, "fieldsV1": {"f:spec": spec_fields}}]));
    live
}

#[test]
fn a_key_added_to_an_atomic_map_is_drift() {
    let pods = |selector: Value| json!({"template": {"spec": {"nodeSelector": selector}}});
    let peer = |selector: Value| json!({"podSelector": {}, "ingress": [{"from": [{"namespaceSelector": selector}]}]});
    let one = json!({"a": "1"});
    let two = json!({"a": "1", "b": "2"});
    let policy = ("networking.k8s.io/v1", "NetworkPolicy");
    let cases = [
        (("v1", "Service"), json!({"selector": one}), json!({"selector": two}), "spec.selector.b"),
        (("apps/v1", "Deployment"), pods(one.clone()), pods(two.clone()), "spec.template.spec.nodeSelector.b"),
        (
            policy,
            json!({"podSelector": {}}),
            json!({"podSelector": {"matchLabels": one}}),
            "spec.podSelector.matchLabels.a",
        ),
        (
            ("policy/v1", "PodDisruptionBudget"),
            json!({"selector": {"matchLabels": one}}),
            json!({"selector": {"matchLabels": two}}),
            "spec.selector.matchLabels.b",
        ),
        (
            policy,
            peer(json!({})),
            peer(json!({"matchLabels": one})),
            "spec.ingress[0].from[0].namespaceSelector.matchLabels.a",
        ),
    ];
    for ((api_version, kind), wanted, live, path) in cases {
        let found = drift(object(api_version, kind, wanted), object(api_version, kind, live), &[]);
        assert_eq!(found, [format!("Added {path}")]);
    }
}

#[test]
fn an_atomic_map_that_helm_does_not_set_or_wrote_last_is_not_drift() {
    let service = |selector: Value| object("v1", "Service", json!({"selector": selector}));
    let live = service(json!({"a": "1", "b": "2"}));
    for unset in [Value::Null, json!({})] {
        assert_eq!(drift(service(unset), live.clone(), &[]), [""; 0]);
    }
    let by_webhook = owned_by("helm", json!({"f:selector": {}}), live);
    assert_eq!(drift(service(json!({"a": "1"})), by_webhook, &[]), [""; 0]);
}

#[test]
fn the_managers_of_a_custom_resource_show_which_map_is_atomic() {
    let gadget = |selector: Value| object("example.com/v1", "Gadget", json!({"selector": selector}));
    let found = |listed: Value| {
        let live = owned_by("kubectl-edit", json!({"f:selector": listed}), gadget(json!({"a": "1", "b": "2"})));
        drift(gadget(json!({"a": "1"})), live, &[])
    };
    assert_eq!(found(json!({})), ["Added spec.selector.b"]);
    assert_eq!(found(json!({"f:b": {}})), [""; 0]);
}

#[test]
fn a_removed_false_is_drift_where_the_server_would_have_kept_it() {
    let context = json!({"allowPrivilegeEscalation": false, "runAsUser": 0});
    let manifest = with_container(json!([{"name": "app", "stdin": false, "securityContext": context}]));
    let live = with_container(json!([{"name": "app", "securityContext": {"runAsUser": 0}}]));
    assert_eq!(
        drift(manifest, live, &[]),
        ["Removed spec.template.spec.containers[app].securityContext.allowPrivilegeEscalation"]
    );
}

#[test]
fn a_false_in_a_place_that_the_server_does_not_know_is_not_drift() {
    let with_context = |context: Value| {
        let mut object = with_container(json!([{"name": "app"}]));
        object.put(&["spec", "template", "spec", "securityContext"], context);
        object
    };
    assert_eq!(drift(with_context(json!({"privileged": false})), with_context(json!({})), &[]), [""; 0]);
}
