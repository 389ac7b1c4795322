//! `hrtop preview --checkout`, on a clone whose parent Kustomization patches its children.

use std::path::PathBuf;

use super::*;

const KUSTOMIZE: &str = "kustomize.toolkit.fluxcd.io/v1";
const CLAIM: &str = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data, labels: $LABELS}\n\
                     spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n";
const ENCRYPTED: &str = "logLevel: ENC[AES256_GCM,data:first]\nsops: {mac: 'ENC[AES256_GCM,data:mac]'}\n";
const WEB: &str = "resources: [release.yaml, common.yaml]\nsecretGenerator: [{name: own, files: [values.yaml]}]\nconfigurations: [names.yaml]\n";
const NAMES: &str = "nameReference: [{kind: Secret, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}]\n";
const SECRET_NAME: &str = "own-k7m2c9d4fh";

/// Flux has applied the clone's only commit. `root` applies `web` and `other`, and `web` applies the release.
struct Fleet {
    stage: Stage,
    folder: PathBuf,
}

impl Fleet {
    fn new(prefix: &str) -> Self {
        let values = json!({"replicas": 3, "logLevel": "warn", "password": "Zq9x-variable", "image": {"tag": "1"}});
        let stage = Stage::with_values(prefix, Helm::V4, &Chart::app().template("claim.yaml", CLAIM), values);
        let fleet = Self { folder: stage.hrtop.home().join("fleet"), stage };
        let ns = &fleet.stage.ns;
        let files = [
            ("root/web.yaml", fleet.child("web").to_string()),
            ("root/other.yaml", fleet.child("other").to_string()),
            (
                "root/kustomization.yaml",
                json!({"resources": ["web.yaml", "other.yaml"], "patches": [patch_of_children(3)]}).to_string(),
            ),
            ("web/kustomization.yaml", WEB.into()),
            ("web/names.yaml", NAMES.into()),
            ("web/values.yaml", ENCRYPTED.into()),
            ("web/common.yaml", common("1").to_string()),
            ("web/release.yaml", fleet.release("own", json!({"password": "${password}"})).to_string()),
            (
                "other/a.yaml",
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}}).to_string(),
            ),
        ];
        files.iter().for_each(|(path, text)| fleet.save(path, text));
        let url = format!("https://git.example.com/{}", ns.name);
        for words in
            ["init -q -b main", &format!("remote add origin {url}"), "add -A", &format!("commit -q -m {}", ns.name)]
        {
            fleet.git(words);
        }
        let revision = format!("main@sha1:{}", fleet.git("rev-parse HEAD").trim());
        let artifact = archive(&Vec::from_iter(files.iter().map(|(path, text)| (*path, text.as_str()))));
        let spec = json!({"interval": "10m", "url": url, "ref": {"branch": "main"}});
        fleet.stage.artifacts.publish(ns, "GitRepository", "git", spec, &revision, artifact);
        fleet.apply_all(&revision);
        fleet
    }

    fn apply_all(&self, revision: &str) {
        let ns = &self.stage.ns;
        let secret = |name: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "type": "Opaque", "metadata": {"name": name}, "stringData": data});
        ns.apply("tests", secret("vars", json!({"password": "Zq9x-variable"})));
        let mut web = self.child("web");
        web["spec"]["patches"] = json!([patch_of_releases(3)]);
        let mut root = self.child("root");
        root["spec"]["postBuild"] = json!({});
        let release = self.release(SECRET_NAME, json!({"password": "Zq9x-variable", "replicas": 3}));
        let applied = [
            (
                "root",
                vec![web, {
                    let mut other = self.child("other");
                    other["spec"]["patches"] = json!([patch_of_releases(3)]);
                    other
                }],
            ),
            ("web", vec![release, common("1"), secret(SECRET_NAME, json!({"values.yaml": "logLevel: warn"}))]),
            ("other", vec![json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}})]),
        ];
        ns.apply("flux", root);
        // The stage has set the version by hand.
        ns.edit("HelmRelease", "web", json!({"metadata": {"managedFields": [{}]}, "spec": {"values": null}}));
        for (name, objects) in applied {
            let mut entries = Vec::new();
            for mut object in objects {
                object["metadata"]["labels"] =
                    json!({"kustomize.toolkit.fluxcd.io/name": name, "kustomize.toolkit.fluxcd.io/namespace": ns.name});
                let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
                let id = format!("{}_{}_{group}_{}", ns.name, text(&object["metadata"]["name"]), text(&object["kind"]));
                entries.push(json!({"id": id, "v": version}));
                ns.apply("kustomize-controller", object);
            }
            let status = json!({
                "inventory": {"entries": entries}, "lastAppliedRevision": revision, "lastAttemptedRevision": revision,
                "observedGeneration": 1, "conditions": [condition("Ready", "True", "ReconciliationSucceeded", "applied")],
            });
            ns.set_status("Kustomization", name, status);
        }
    }

    fn child(&self, name: &str) -> Value {
        let spec = json!({
            "interval": "10m", "prune": true, "path": name, "targetNamespace": self.stage.ns.name, "decryption": {"provider": "sops"},
            "sourceRef": {"kind": "GitRepository", "name": "git"}, "postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]},
        });
        json!({"apiVersion": KUSTOMIZE, "kind": "Kustomization", "metadata": {"name": name}, "spec": spec})
    }

    fn release(&self, secret: &str, values: Value) -> Value {
        let chart = json!({"chart": "app", "version": "1.0.0", "sourceRef": {"kind": "HelmRepository", "name": "charts", "namespace": self.stage.ns.name}});
        let values_from = json!([{"kind": "ConfigMap", "name": "common"}, {"kind": "Secret", "name": secret}]);
        let spec = json!({"interval": "10m", "chart": {"spec": chart}, "valuesFrom": values_from, "values": values});
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": "web"}, "spec": spec})
    }

    fn save(&self, path: &str, text: impl ToString) {
        std::fs::create_dir_all(self.folder.join(path).parent().unwrap()).unwrap();
        std::fs::write(self.folder.join(path), text.to_string()).unwrap();
    }

    fn git(&self, words: &str) -> String {
        let mut command = std::process::Command::new("git");
        command
            .current_dir(&self.folder)
            .args(["-c", "user.name=test", "-c", "user.email=test@example.com"])
            .args(words.split(' '));
        Process::spawn(&mut command).wait().ok().stdout
    }

    fn reset(&self) {
        self.git("checkout -q .");
        self.git("clean -qfd");
    }

    #[track_caller]
    fn preview(&self, flags: &str) -> Output {
        self.stage.run(&format!("preview --checkout fleet {flags}"))
    }
}

fn common(tag: &str) -> Value {
    let data = json!({"values.yaml": json!({"image": {"tag": tag}}).to_string()});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "common"}, "data": data})
}

fn patch_of_releases(replicas: u32) -> Value {
    let patch = json!([{"op": "add", "path": "/spec/values/replicas", "value": replicas}]);
    json!({"target": {"kind": "HelmRelease"}, "patch": patch.to_string()})
}

fn patch_of_children(replicas: u32) -> Value {
    let patch = json!([{"op": "add", "path": "/spec/patches", "value": [patch_of_releases(replicas)]}]);
    json!({"target": {"kind": "Kustomization"}, "patch": patch.to_string()})
}

/// Each release as its action, its name and the paths that change.
fn releases(report: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {}: {}", text(&it["action"]), text(&it["name"]), changed(it).join(", "));
    items(&report["releases"]).iter().map(describe).collect()
}

#[test]
#[ignore = "needs a control plane"]
fn only_edits_that_reach_a_release_are_reported() {
    let fleet = Fleet::new("checkout");
    fleet.preview("").ok().says("No release would change.");
    fleet.save("README.md", "news");
    fleet.save("web/kustomization.yaml", format!("\u{feff}# A comment.\n{WEB}owner: me\n").replace('\n', "\r\n"));
    fleet.preview("").ok().says("No release would change.");

    fleet.save(
        "root/kustomization.yaml",
        json!({"resources": ["web.yaml", "other.yaml"], "patches": [patch_of_children(5)]}),
    );
    assert_eq!(releases(&fleet.preview("-o json").exits(1).json()), ["upgrade web: Deployment/web spec.replicas"]);

    fleet.reset();
    fleet.save("web/common.yaml", common("2"));
    fleet.preview("").exits(1).says("restarts").says("example.com/app:2").says("reproduces revision 1");
    fleet
        .stage
        .run("preview web -f fleet/web/common.yaml")
        .exits(1)
        .says("a part of the checkout")
        .says("example.com/app:2");
    assert_eq!(fleet.stage.ns.hrtop.changes(), [""; 0]);
    assert_eq!(fleet.git("status --porcelain"), " M web/common.yaml\n");
}

#[test]
#[ignore = "needs a control plane"]
fn a_kustomization_that_does_not_build_deletes_nothing_and_spoils_no_other() {
    let fleet = Fleet::new("unbuilt");
    fleet.save("web/release.yaml", "kind: [");
    fleet.save("other/b.yaml", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new"}}));
    let report =
        fleet.preview("-o json").exits(2).says("creates ConfigMap/new").says("you have yet to add to Git").json();
    assert_eq!((releases(&report), &report["errors"][0]["name"]), (vec![], &json!("web")));
    assert!(text(&report["errors"][0]["error"]).starts_with("web/release.yaml: "), "{report}");

    fleet.reset();
    fleet
        .save("other/b.yaml", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new"}, "dta": {}}));
    fleet.save("web/common.yaml", common("2"));
    let report = fleet.preview("-o json").exits(2).says("other/b.yaml: the server refuses ConfigMap/new").json();
    assert_eq!(releases(&report).len(), 1);
    fleet.preview("web").exits(1);

    fleet.reset();
    fleet.save("web/release.yaml", fleet.release("own", json!({})).to_string().replace("HelmRelease", "HelmRelaese"));
    let report = fleet.preview("-o json").exits(2).says("web/release.yaml: the cluster does not serve").json();
    assert!(releases(&report).is_empty(), "{report}");

    fleet.reset();
    fleet.save(".sourceignore", "common.yaml");
    fleet.preview("").exits(2).says("web/common.yaml is not in the source");
}

#[test]
#[ignore = "needs a control plane"]
fn a_release_goes_with_its_kustomization_unless_something_keeps_it() {
    let fleet = Fleet::new("pruned");
    fleet.save("root/kustomization.yaml", json!({"resources": ["other.yaml"], "patches": [patch_of_children(3)]}));
    let report = fleet.preview("-o json").exits(1).says("it deletes PersistentVolumeClaim/data").json();
    assert_eq!(
        (&report["releases"][0]["action"], &report["releases"][0]["severity"]),
        (&json!("uninstall"), &json!("loses data"))
    );

    fleet.stage.change(json!({"suspend": true}));
    fleet.preview("").says("No release would change").says("as an orphan");
    fleet.stage.ns.edit("Kustomization", "web", json!({"spec": {"deletionPolicy": "Orphan"}}));
    fleet.preview("").ok().says("leaves its objects in the cluster");
}

#[test]
#[ignore = "needs a control plane"]
fn a_renamed_helm_release_with_the_same_release_is_installed_anew() {
    let fleet = Fleet::new("renamed");
    let mut release = fleet.release("own", json!({}));
    release["metadata"]["name"] = json!("shop");
    release["spec"]["releaseName"] = json!("web");
    fleet.save("web/release.yaml", release);
    let server = FileServer::start();
    server.put_charts(&[("1.0.0", Chart::app().packaged_with(&[]))]);
    let spec = json!({"interval": "10m", "url": server.url()});
    fleet.stage.ns.apply("flux", json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "metadata": {"name": "charts"}, "spec": spec}));
    fleet.stage.ns.delete("HelmChart", &format!("{}-web", fleet.stage.ns.name));
    let report = fleet.preview("--pull -o json").exits(1).says("/web has the same Helm release").json();
    assert_eq!(
        Vec::from_iter(items(&report["releases"]).iter().map(|it| text(&it["action"]))),
        ["uninstall", "install"]
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_changed_encrypted_value_is_never_no_change() {
    let fleet = Fleet::new("encrypted");
    fleet.save("web/values.yaml", ENCRYPTED.replace("first", "second"));
    let output = fleet
        .preview("")
        .exits(1)
        .says("1 release may change")
        .says(&format!("SOPS has encrypted data[\"values.yaml\"] in Secret/{SECRET_NAME}"));
    assert!(!output.stdout.contains("No differences") && !output.stdout.contains("would fail"), "{}", output.stdout);
    fleet.stage.run("diff git web").ok();

    // Without the artifact, Git says what has changed.
    fleet.stage.artifacts.proxy.reset();
    fleet.preview("").exits(1).says("SOPS has encrypted");
    fleet.reset();
    fleet.save("other/b.yaml", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new"}}));
    fleet.preview("").ok().says("No release would change.");
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_in_the_checkout_is_packaged_and_can_hold_more_releases() {
    let fleet = Fleet::new("own-chart");
    let from_git = |name: &str, path: &str, values: Value| {
        let chart = json!({"chart": path, "sourceRef": {"kind": "GitRepository", "name": "git"}});
        let spec = json!({"interval": "10m", "chart": {"spec": chart}, "values": values});
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"name": name}, "spec": spec})
    };
    Chart::empty()
        .template("child.yaml", &from_git("child", "./charts/app", json!({"fullnameOverride": "little"})).to_string())
        .write_to(&fleet.folder.join("charts/all"));
    Chart::app().write_to(&fleet.folder.join("charts/app"));
    fleet.save("other/all.yaml", from_git("all", "./charts/all", json!({})));
    let report = fleet.preview("-o json").exits(1).json();
    let child = "install child: ConfigMap/little, Deployment/little, Secret/little, Service/little";
    assert_eq!(releases(&report), ["install all: HelmRelease/child", child], "{report}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_comment_hides_secrets_and_keeps_text_as_text() {
    let fleet = Fleet::new("comment");
    let env = json!({"NOTE": "``` | <img src=x> @team", "COPY": "${password}", "LOUD": "${password^^}", "PART": "${password/-/.}"});
    fleet.save("web/release.yaml", fleet.release("own", json!({"password": "${password}", "env": env})));
    let comment =
        fleet.preview("-o markdown").exits(1).says("### 1 release would change.").says("| ↻ **restarts** |").stdout;
    assert!(!comment.to_lowercase().contains("zq9x"), "{comment}");
    let mut is_in_block = false;
    for event in pulldown_cmark::Parser::new(&comment) {
        match event {
            pulldown_cmark::Event::Start(pulldown_cmark::Tag::CodeBlock(_)) => is_in_block = true,
            pulldown_cmark::Event::End(pulldown_cmark::TagEnd::CodeBlock) => is_in_block = false,
            other => assert!(is_in_block || !format!("{other:?}").contains("<img"), "{comment}"),
        }
    }
    assert!(comment.contains("<img src=x>"), "{comment}");
    fleet.stage.run("list -o markdown").exits(2).says("only for preview and report");
}

#[test]
#[ignore = "needs a control plane"]
fn a_folder_that_is_no_clone_of_a_source_is_refused() {
    let fleet = Fleet::new("stranger");
    fleet.stage.run("preview --checkout nowhere").exits(2).says("cannot use nowhere");
    fleet.preview("nobody").exits(2).says("neither the cluster nor the checkout has a HelmRelease called nobody");
    fleet.stage.ns.delete("GitRepository", "git");
    fleet.preview("").exits(2).says("it is not a clone of any GitRepository");
}

#[test]
#[ignore = "needs a control plane"]
fn the_dashboard_follows_each_save() {
    let fleet = Fleet::new("saves");
    let terminal = fleet.stage.hrtop.terminal(&format!("--checkout fleet -n {}", fleet.stage.ns.name), 160, 50);
    terminal.wait_for("No release would change.");
    for tag in ["2", "3"] {
        fleet.save("web/common.yaml", common(tag));
        terminal.wait_for("1 release would change.").wait_for(&format!("example.com/app:{tag}"));
    }
    terminal.press(keys::ESC).wait_for("STATE").press(":checkout\r").wait_for("example.com/app:3");
}
