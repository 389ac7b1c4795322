//! What a preview says, set beside what Helm then does.

use super::*;
use crate::support::keys::ESC;

const CLAIM: &str = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, labels: $LABELS}\n\
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";

#[test]
#[ignore = "needs a control plane"]
fn a_preview_names_the_changes_that_the_upgrade_then_makes() {
    for helm in [Helm::V3, Helm::V4] {
        let stage = Stage::new("preview", helm, &Chart::app());
        let quiet = stage.run("preview web -o json").ok().json();
        assert_eq!((&quiet["verified"], changed(&quiet)), (&json!(true), vec![]));
        assert!(text(&quiet["consequences"][0]).starts_with("Flux would not upgrade"), "{quiet}");

        let next = Chart::app().version("1.1.0").template("claim.yaml", CLAIM);
        let values = json!({"image": {"tag": "2.0.0"}, "password": "Zq9x-next-one"});
        stage.publish("1.1.0", next.packaged_with(&[]));
        stage.change(json!({"values": values}));
        let output = stage.run("preview web -o json").exits(1).says("it restarts the pods of Deployment/web");
        assert!(!output.text().contains("Zq9x-next-one"));
        assert_eq!(stage.ns.hrtop.changes(), [""; 0]);

        stage.ns.deploy(stage.helm, "web", &next.made_by_flux(&stage.ns.name, "web"), values);
        assert_eq!(changed(&output.json()), changed(&stage.run("diff manifest web -o json").json()), "{helm:?}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_failed_test_is_retried_with_an_upgrade_unless_it_is_ignored() {
    let stage = Stage::new("retested", Helm::V4, &Chart::app());
    for (ready, is_in_sync) in [("False", false), ("True", true)] {
        let conditions = ["Ready", "TestSuccess"].map(|kind| {
            condition(kind, if kind == "Ready" { ready } else { "False" }, "TestFailed", "Helm test failed")
        });
        stage.ns.set_status("HelmRelease", "web", json!({"conditions": conditions}));
        let preview = stage.run("preview web").ok();
        assert_eq!(preview.stdout.contains("Flux would not upgrade"), is_in_sync, "{}", preview.stdout);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn failures_are_foretold() {
    let check = "{{ if .Values.db }}{{ fail \"db.host is required\" }}{{ end }}";
    let stage = Stage::new("foretold", Helm::V4, &Chart::app().template("check.yaml", check));
    let failure = stage.run("preview web --set db=true -o json").exits(2).json();
    assert!(text(&failure["error"]).contains("db.host is required") && failure["wouldFail"] == true, "{failure}");

    let selector = json!([{"op": "add", "path": "/spec/selector/matchLabels/tier", "value": "a"},
                          {"op": "add", "path": "/spec/template/metadata/labels/tier", "value": "a"}]);
    let patch = json!({"target": {"kind": "Deployment"}, "patch": selector.to_string()});
    stage.change(json!({"postRenderers": [{"kustomize": {"patches": [patch]}}], "values": {"replicas": 3}}));
    stage.run("preview web").exits(2).says("the server refuses Deployment/web").says("field is immutable");

    let before = stage.hrtop.requests().iter().filter(|request| request.has_write_verb()).count();
    stage.run("preview web --readonly").exits(1).says("no dry run in read-only mode");
    assert_eq!(stage.hrtop.requests().iter().filter(|request| request.has_write_verb()).count(), before);
}

#[test]
#[ignore = "needs a control plane"]
fn deletions_hooks_and_a_reinstall_come_first() {
    let stage = Stage::new("consequences", Helm::V3, &Chart::app().template("claim.yaml", CLAIM));
    let hook = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}\n";
    stage.publish("2.0.0", Chart::app().version("2.0.0").template("hook.yaml", hook).packaged_with(&[]));
    let report = stage.run("preview web -o json").exits(1).json();
    let expected =
        ["it deletes PersistentVolumeClaim/data, and it holds data", "it runs the pre-upgrade hook ConfigMap/migrate"];
    assert_eq!(report["consequences"], json!(expected));

    stage.change(json!({"releaseName": "site"}));
    stage
        .run("preview web")
        .exits(1)
        .says("it uninstalls the release first, because its release name changes from web to site");
}

#[test]
#[ignore = "needs a control plane"]
fn lookup_is_live_and_what_is_random_is_marked() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web, labels: $LABELS}\ndata:\n  \
                    random: {{ randAlpha 12 }}\n  found: {{ dig \"data\" \"key\" \"none\" (lookup \"v1\" \"Secret\" .Release.Namespace \"found\") }}\n";
    for helm in [Helm::V3, Helm::V4] {
        let stage = Stage::new("lookup", helm, &Chart::empty().template("a.yaml", template));
        let data = json!({"key": "Zq9x-looked-up"});
        stage.ns.apply(
            "test",
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "found"}, "stringData": data}),
        );
        let output = stage.run("preview web --set new=1 -o json").exits(1);
        let report = output.json();
        assert_eq!(changed(&report), ["ConfigMap/web data.found", "ConfigMap/web data.random"]);
        let anew: Vec<&Value> = items(&report["changes"]).iter().filter(|it| it["madeAnew"] == true).collect();
        assert_eq!(anew.iter().map(|change| text(&change["path"])).collect::<Vec<_>>(), ["data.random"]);
        assert!(!output.text().contains("WnE5eC1sb29rZWQtdXA"), "what it looked up is a secret: {report}");
        assert_eq!(report["verified"], false, "the Secret did not exist at the install");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_file_is_taken_as_people_keep_it() {
    let stage = Stage::new("file", Helm::V4, &Chart::app());
    let file = "\u{feff}apiVersion: v1\nkind: ConfigMap\nmetadata: {name: more}\ndata: {values.yaml: 'replicas: 5'}\n---\n\
                apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: &app web}\nspec:\n  releaseName: *app\n  \
                chart: {spec: {chart: app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}\n  \
                valuesFrom: [{kind: ConfigMap, name: more}]\n";
    stage.write("web.yaml", &file.replace('\n', "\r\n"));
    assert_eq!(
        changed(&stage.run("preview web -f web.yaml -o json").exits(1).json()),
        ["Deployment/web spec.replicas"]
    );

    stage.write("new.yaml", &file.replace("&app web", "&app blog"));
    stage.run("preview blog -f new.yaml").exits(1).says("it installs 4 objects");
    stage.write("values.yaml", "- not a map");
    stage.run("preview web --values values.yaml").exits(2).says("cannot use values.yaml");
}

#[test]
#[ignore = "needs a control plane"]
fn without_the_artifact_a_record_or_a_local_chart_serves() {
    let stage = Stage::new("fallback", Helm::V4, &Chart::app());
    stage.artifacts.proxy.reset();
    stage.artifacts.proxy.fail_all(Fault::Status(403), |call| {
        call.path().contains("/files") && call.path().contains("port") || call.path().contains("/proxy/")
    });
    stage.run("preview web --set replicas=3").exits(1).says("stored in revision 1").says("pods/portforward");

    stage.publish("1.1.0", Chart::app().version("1.1.0").packaged_with(&[]));
    stage.run("preview web").exits(2).says("cannot be previewed").says("get and create pods/portforward");
    Chart::app().version("1.1.0").template("claim.yaml", CLAIM).write_to(&stage.hrtop.home().join("chart"));
    stage.run("preview web --chart chart").exits(1).says("it creates PersistentVolumeClaim/data");

    stage.artifacts.proxy.reset();
    stage.artifacts.proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/portforward"));
    stage.artifacts.answer("/services/files:80/proxy/");
    stage.run("preview web").exits(1).says("chart app 1.1.0 from HelmChart");
}

#[test]
#[ignore = "needs a control plane"]
fn after_a_rollback_the_revision_that_was_rolled_back_has_the_next_chart() {
    let stage = Stage::new("rolled-back", Helm::V4, &Chart::app());
    let next = Chart::app().version("1.1.0").template("claim.yaml", CLAIM);
    stage.publish("1.1.0", next.packaged_with(&[]));
    for chart in [next, Chart::app()] {
        stage.ns.deploy(stage.helm, "web", &chart.made_by_flux(&stage.ns.name, "web"), json!({}));
    }
    stage.artifacts.proxy.reset();
    stage
        .artifacts
        .proxy
        .fail_all(Fault::Status(403), |call| call.path().ends_with("/portforward") || call.path().contains("/proxy/"));
    stage.run("preview web").exits(1).says("chart app 1.1.0 from revision 2");
}

#[test]
#[ignore = "needs a control plane"]
fn without_helm_only_the_preview_is_missing() {
    let stage = Stage::new("nohelm", Helm::V4, &Chart::app());
    stage.change(json!({"suspend": true, "values": {"replicas": 3}}));
    let bare = stage.hrtop.with_env("PATH", "/nonexistent");
    bare.run(&format!("preview web -n {}", stage.ns.name)).exits(2).says("helm is not installed");
    let plan = bare.run(&format!("resume web --dry-run -o json -n {}", stage.ns.name)).ok().json();
    assert_eq!(plan["preview"], json!([]));

    stage.change(json!({"values": {"image": {"tag": "2.0.0"}}}));
    stage.run("resume web --dry-run").ok().says("Afterwards: it restarts the pods of Deployment/web");
}

#[test]
#[ignore = "needs a control plane"]
fn the_next_tab_and_the_editor_show_the_manifest() {
    let check = "{{ if .Values.db }}{{ fail \"db.host is required\" }}{{ end }}";
    let stage = Stage::new("editor", Helm::V4, &Chart::app().template("check.yaml", check));
    let terminal = stage.hrtop.terminal(&format!("open web -n {}", stage.ns.name), 160, 50);
    terminal
        .wait_for("Conditions")
        .press("5")
        .wait_for("Comparisons")
        .press("Gk")
        .wait_for("Flux would not upgrade")
        .wait_for("reproduces revision 1");
    terminal.press("e").wait_for("spec.values").wait_for("Flux would not upgrade");
    terminal.press("logLevel: debug").wait_for("it restarts the pods of Deployment/web");
    terminal.press("\rdb: true").wait_for("it would fail: execution error at (app/templates/check.yaml");
    terminal.press("\x07").wait_for("Chart defaults").wait_for("replicas");
    terminal.press("\x0f").wait_for("copied the edit");
    terminal.press(ESC);
    assert_eq!(stage.ns.hrtop.changes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_busy_server_is_never_a_failing_upgrade() {
    let reads = "{{ $_ := lookup \"v1\" \"ConfigMap\" .Release.Namespace \"busy\" }}";
    let stage = Stage::new("busy", Helm::V4, &Chart::app().template("reads.yaml", reads));
    for fault in [Fault::Status(503), Fault::Busy(60), Fault::DropBefore] {
        stage.artifacts.proxy.reset();
        stage.artifacts.proxy.fail_all(fault, |call| call.path().ends_with("/configmaps/busy"));
        let report = stage.run("preview web --set replicas=3 -o json").exits(2).json();
        assert_eq!((&report["wouldFail"], &report["complete"]), (&json!(false), &json!(false)), "{report}");

        stage.artifacts.proxy.reset();
        stage.artifacts.proxy.fail_all(fault, |call| call.uri.contains("dryRun"));
        stage.run("preview web --set replicas=3").exits(1).says("incomplete: there was no dry run for Deployment/web");
    }
    stage.artifacts.proxy.reset();
    stage.artifacts.proxy.fail_first(3, Fault::Busy(1), |call| call.path().ends_with("/configmaps/busy"));
    assert_eq!(stage.run("preview web --set replicas=3 -o json").exits(1).json()["complete"], true);
}

#[test]
#[ignore = "needs a control plane"]
fn an_incomplete_preview_names_the_field_and_never_says_that_nothing_differs() {
    let stage = Stage::new("incomplete", Helm::V4, &Chart::app());
    stage.change(json!({"serviceAccountName": "tenant"}));
    stage.run("preview web").ok().says("No differences");
    let output = stage
        .run("preview web --set unused=1")
        .exits(1)
        .says("incomplete: hrtop does not take the HelmRelease's spec.serviceAccountName");
    assert!(!output.stdout.contains("No differences"), "{}", output.stdout);
}

#[test]
#[ignore = "needs a control plane"]
fn a_removed_value_is_an_upgrade_even_if_it_is_preserved() {
    let stage = Stage::with_values("preserved", Helm::V4, &Chart::app(), json!({"replicas": 3, "logLevel": "warn"}));
    stage.change(json!({"upgrade": {"preserveValues": true}, "values": {"replicas": null}}));
    let output = stage.run("preview web").ok();
    assert!(!output.stdout.contains("Flux would not upgrade"), "{}", output.stdout);
}

#[test]
#[ignore = "needs a control plane"]
fn a_server_side_upgrade_overwrites_crds_and_a_plan_sees_the_loss() {
    for (helm, overwrites) in [(Helm::V4, true), (Helm::V3, false)] {
        let stage = Stage::new("crds", helm, &Chart::app());
        let group = format!("{}.example.com", stage.ns.name);
        let crd = |field: &str| {
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {field: {"type": "string"}}}});
            let versions = [json!({"name": "v1", "served": true, "storage": true, "schema": schema})];
            let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": "Vault", "plural": "vaults"}, "versions": versions});
            json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("vaults.{group}")}, "spec": spec})
        };
        stage.ns.plane.apply("helm-controller", &crd("key"));
        let vault =
            json!({"apiVersion": format!("{group}/v1"), "kind": "Vault", "metadata": {"name": "a"}, "key": "b"});
        let path = format!("/apis/{group}/v1/namespaces/{}/vaults", stage.ns.name);
        wait_until("the kind to be served", || stage.ns.plane.request("POST", &path, "json", &vault).0 == 201);
        stage.change(json!({"suspend": true}));
        let uses_new_field =
            json!({"apiVersion": format!("{group}/v1"), "kind": "Vault", "metadata": {"name": "b"}, "other": "c"});
        let chart = Chart::app().version("1.1.0").object(uses_new_field);
        stage.publish("1.1.0", chart.packaged_with(&[("crds/vault.yaml", &crd("other").to_string())]));
        if overwrites {
            stage
                .run("preview web")
                .exits(1)
                .says("it changes CRDs")
                .says("the field key, which the server would drop");
            stage.run("resume web --dry-run").exits(2).says("the field key, which the server would drop");
        } else {
            stage.run("preview web").exits(1).says("it leaves CRDs as they are");
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn only_the_tests_that_the_filters_leave_are_run() {
    let test = |name: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{helm.sh/hook: test-success}}}}"
        )
    };
    let stage = Stage::new("filters", Helm::V4, &Chart::app());
    stage.publish(
        "1.1.0",
        Chart::app()
            .version("1.1.0")
            .template("a.yaml", &test("quick"))
            .template("b.yaml", &test("slow"))
            .packaged_with(&[]),
    );
    stage.change(json!({"test": {"enable": true, "filters": [{"name": "slow", "exclude": true}]}}));
    assert_eq!(
        stage.run("preview web -o json").json()["consequences"],
        json!(["it runs the test hook ConfigMap/quick"])
    );
}
