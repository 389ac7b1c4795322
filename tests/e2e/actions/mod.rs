//! Everything that writes, proved on a real API server. This file holds what those tests share.

mod backup;
mod cleanup;
mod confirmed;
mod consequences;
mod differential;
mod evidence;
mod faults;
mod from_git;
mod generated;
mod git;
mod hooks;
mod invented;
mod kustomization;
mod lasting;
mod obstacles;
mod races;
mod reach;
mod real_controller;
mod released;
mod restart;
mod rollback;
mod safeguards;
mod several;
mod strays;
mod together;
mod triggers;
mod under_flux;
mod unlock;

use crate::support::*;

/// An action's `-o json` output.
struct Report(Value);

impl Report {
    #[track_caller]
    fn of(output: Output) -> Self {
        Self(output.json())
    }

    fn steps(&self) -> &[Value] {
        items(&self.0["steps"])
    }

    /// The step that does `action` to `Kind/name`.
    #[track_caller]
    fn step(&self, action: &str, object: &str) -> &Value {
        let mut steps = self.steps().iter();
        match steps.find(|step| step["action"] == action && step["object"] == object) {
            Some(step) => step,
            None => panic!("no step to {action} {object} in {:#}", self.0),
        }
    }

    /// The objects that get `action`, in order.
    fn objects(&self, action: &str) -> Vec<&str> {
        let steps = self.steps().iter().filter(|step| step["action"] == action);
        steps.map(|step| text(&step["object"])).collect()
    }

    #[track_caller]
    fn explains(&self, action: &str, object: &str, reason: &str) {
        let detail = text(&self.step(action, object)["detail"]).to_lowercase();
        let found = detail.contains(&reason.to_lowercase());
        assert!(found, "{object}: {detail:?} does not mention {reason:?}");
    }

    fn backup_path(&self) -> &str {
        text(&self.0["backup"])
    }

    /// `Kind/name` as the action's backup has it.
    #[track_caller]
    fn saved(&self, object: &str) -> Value {
        let backup: Value = serde_json::from_slice(&std::fs::read(self.backup_path()).unwrap()).unwrap();
        let (kind, name) = object.split_once('/').unwrap();
        match items(&backup["items"]).iter().find(|item| item["kind"] == kind && item["metadata"]["name"] == name) {
            Some(item) => item.clone(),
            None => panic!("{object} is not in the backup"),
        }
    }

    fn has_warning(&self, needle: &str) -> bool {
        let warnings = self.0["warnings"].to_string().to_lowercase();
        warnings.contains(&needle.to_lowercase())
    }

    #[track_caller]
    fn warns(&self, needle: &str) {
        assert!(self.has_warning(needle), "no warning about {needle:?} in {:#}", self.0);
    }
}

/// The plan for an action, which must be allowed.
#[track_caller]
fn plan(ns: &Namespace, words: &str) -> Report {
    Report::of(ns.run(&format!("{words} --dry-run -o json")).ok())
}

/// Carries out an action, which must succeed.
#[track_caller]
fn act(ns: &Namespace, words: &str) -> Report {
    Report::of(ns.run(&format!("{words} --yes -o json")).ok())
}

/// Starts an action as `person`, for the test to play the cluster's part meanwhile.
fn start(person: &Hrtop, ns: &Namespace, words: &str) -> Process {
    person.spawn(&format!("{words} --yes -o json -n {}", ns.name))
}

/// Asserts that an action is refused for `reason`, without one write.
#[track_caller]
fn refuses(ns: &Namespace, words: &str, reason: &str) {
    refuses_for(&Hrtop::admin(&ns.plane), ns, words, reason);
}

#[track_caller]
fn refuses_for(person: &Hrtop, ns: &Namespace, words: &str, reason: &str) {
    start(person, ns, words).wait().exits(2).says(reason);
    assert_eq!(person.changes(), [""; 0]);
}

fn tagged(tag: &str) -> Value {
    json!({"image": {"tag": tag}})
}

/// Release `web`: image tag `good` as revision 1, then `bad` as revision 2.
fn good_then_bad(ns: &Namespace, helm: Helm, chart: &Chart) {
    ns.deploy(helm, "web", chart, tagged("good"));
    ns.deploy(helm, "web", chart, tagged("bad"));
}

/// The image tag that Deployment `web` has now.
#[track_caller]
fn live_tag(ns: &Namespace) -> String {
    tag_of(ns, "web")
}

#[track_caller]
fn tag_of(ns: &Namespace, deployment: &str) -> String {
    let deployment = ns.get("Deployment", deployment);
    let image = text(&deployment["spec"]["template"]["spec"]["containers"][0]["image"]);
    image.rsplit(':').next().unwrap().to_owned()
}

/// [`Chart::app`] as the HelmRelease `web` would render it.
fn flux_app(ns: &Namespace) -> Chart {
    Chart::app().made_by_flux(&ns.name, "web")
}

/// Release `web-old`, left by a rename. It shares every object with `web` except ConfigMap `web-old-notes`.
/// The live annotations name `web`.
fn duplicate_sharing_objects(ns: &Namespace, helm: Helm, chart: Chart) -> Chart {
    let chart = chart.object(config_map("{{ .Release.Name }}-notes", json!({"a": "1"})));
    let values = json!({"fullnameOverride": "web"});
    ns.deploy(helm, "web-old", &chart, values.clone());
    ns.try_deploy(helm, "web", &chart, values, "--take-ownership").ok();
    ns.helmrelease(Engine::New, "web", json!({}));
    chart
}

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    let head = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut fields, &head);
    fields
}

fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = json!(value);
    object
}

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// A Deployment or StatefulSet with this pod spec.
fn workload(kind: &str, name: &str, pod: Value) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn one_container() -> Value {
    json!({"containers": [{"name": "app", "image": "example.com/app:1"}]})
}

fn chart_of(objects: impl IntoIterator<Item = Value>) -> Chart {
    objects.into_iter().fold(Chart::empty(), Chart::object)
}

fn is_write_to(call: &Call, part_of_path: &str) -> bool {
    call.is_change() && call.path().contains(part_of_path)
}

/// Has HelmRelease `web` acknowledge its next change in advance, so that a rollback need not wait for a controller.
fn acknowledge_suspend(ns: &Namespace) {
    ns.set_status("HelmRelease", "web", json!({"observedGeneration": 2}));
}

fn is_suspended(ns: &Namespace) -> bool {
    ns.get("HelmRelease", "web")["spec"]["suspend"] == true
}

const RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";

/// Whether kustomize-controller would leave HelmRelease `web` alone.
fn is_held(ns: &Namespace) -> bool {
    has_hold(&ns.get("HelmRelease", "web"))
}

fn has_hold(helm_release: &Value) -> bool {
    helm_release["metadata"]["annotations"][RECONCILE] == "disabled"
}
