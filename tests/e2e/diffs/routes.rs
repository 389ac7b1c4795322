//! Plants a secret by each route, and then rotates it, makes it unreadable, removes it and deletes its HelmRelease.

use std::time::Duration;

use super::planted::{MARK, assert_no_leak, leaks, logging_everything, written_files};
use crate::support::*;

const FIRST: &str = "Zq9xFirst71";
const SECOND: &str = "Zq9xOther82";
const LOG: &str = "connecting as Zq9xFirst71 to db.example.com\n";
const ORDINARY: [&str; 4] = ["sha-3f9c2ab", "shop.example.com", "512Mi", "debug"];

const FROM_VALUES: &str = ".Values.login";
const LOOKED_UP: &str = r#"((lookup "v1" "Secret" .Release.Namespace "vars").data.login | default "" | b64dec)"#;
const READER: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, labels: $LABELS}\nspec:\n  \
    selector: {matchLabels: {app: web}}\n  template:\n    metadata: {labels: {app: web}}\n    \
    spec: {containers: [{name: app, image: example.com/app, envFrom: [{secretRef: {name: $SECRET}}]}]}\n";

const COMMANDS: [&str; 13] = [
    "list",
    "doctor --live",
    "trace web",
    "timeline",
    "history web",
    "report web",
    "get values web --revision 1",
    "get manifest web --revision 1",
    "get notes web --revision 1",
    "diff values web",
    "diff manifest web",
    "diff live web",
    "rollback web 1 --dry-run",
];

/// How the entry `login` of Secret `vars` gets into release `web`.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Route {
    ValuesDocument,
    TargetPath,
    Substitution,
    /// A parent substitutes it into the variables of the Kustomization that applies the HelmRelease.
    ParentSubstitution,
    /// It is substituted into a ConfigMap of `valuesFrom`.
    SubstitutedConfigMap,
    /// Git has it encrypted, and no Secret holds it.
    Sops,
    /// It is passed down through two umbrella releases.
    Umbrellas,
    /// The pods read the Secret, and the chart copies it.
    Lookup,
}

use Route::*;

struct Planted {
    ns: Namespace,
    route: Route,
    proxy: Proxy,
    hrtop: Hrtop,
}

impl Planted {
    fn new(route: Route) -> Self {
        let ns = Namespace::new("canary-route");
        ns.plane.pretend_flux_runs();
        let proxy = Proxy::new(&ns.plane);
        let planted = Self { hrtop: logging_everything(&ns.hrtop.through(&proxy)), ns, route, proxy };
        planted.serve_only_log();
        planted.store(FIRST);
        planted.make_appliers();
        planted.deploy(Some(FIRST));
        planted.start_pod();
        planted
    }

    fn serve_only_log(&self) {
        self.proxy.reset();
        self.proxy.fail_all(Fault::Text(LOG), |call| call.path().ends_with("/log"));
    }

    fn store(&self, secret: &str) {
        let entry = if self.route == ValuesDocument { format!("login: {secret}") } else { secret.into() };
        let data = json!({"login": entry, "spare": "unused"});
        if self.route != Sops {
            self.ns.apply(
                "vault",
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "vars"}, "stringData": data}),
            );
        }
    }

    fn applied_by(&self, group: &str, name: &str) -> Value {
        json!({format!("{group}.toolkit.fluxcd.io/name"): name, format!("{group}.toolkit.fluxcd.io/namespace"): self.ns.name})
    }

    fn kustomization(&self, name: &str, labels: Value, mut spec: Value) {
        let source = json!({"kind": "GitRepository", "name": "git"});
        json_patch::merge(&mut spec, &json!({"interval": "10m", "prune": true, "sourceRef": source}));
        let version = "kustomize.toolkit.fluxcd.io/v1";
        let metadata = json!({"name": name, "labels": labels});
        self.ns
            .apply("flux", json!({"apiVersion": version, "kind": "Kustomization", "metadata": metadata, "spec": spec}));
    }

    fn make_appliers(&self) {
        let substitutes = json!({"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}});
        match self.route {
            Substitution | SubstitutedConfigMap => self.kustomization("apps", json!({}), substitutes),
            Sops => self.kustomization("apps", json!({}), json!({"decryption": {"provider": "sops"}})),
            ParentSubstitution => {
                self.kustomization("root", json!({}), substitutes);
                let passes_on = json!({"postBuild": {"substitute": {"login": FIRST}}});
                self.kustomization("apps", self.applied_by("kustomize", "root"), passes_on);
            }
            Umbrellas => {
                self.ns.helmrelease(Engine::New, "top", json!({"valuesFrom": [Self::reference("login")]}));
                self.ns.helmrelease(Engine::New, "middle", json!({"values": {"login": FIRST}}));
                self.ns.edit("HelmRelease", "middle", json!({"metadata": {"labels": self.applied_by("helm", "top")}}));
            }
            ValuesDocument | TargetPath | Lookup => {}
        }
    }

    fn reference(target: &str) -> Value {
        let mut reference = json!({"kind": "Secret", "name": "vars", "valuesKey": "login", "optional": true});
        if !target.is_empty() {
            reference["targetPath"] = json!(target);
        }
        reference
    }

    /// Does what Flux does once the route gives this secret, or none.
    fn deploy(&self, secret: Option<&str>) {
        let ns = &self.ns;
        let (login, read) = if self.route == Lookup { (LOOKED_UP, "vars") } else { (FROM_VALUES, "other") };
        let config = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: web, labels: $LABELS}}\ndata: {{users: \"app {{{{ {login} }}}}\"}}"
        );
        let chart =
            Chart::empty().template("config.yaml", &config).template("web.yaml", &READER.replace("$SECRET", read));
        let chart = chart.template("NOTES.txt", &format!("Log in as admin / {{{{ {login} }}}}")).retired(ns);
        let [tag, host, memory, level] = ORDINARY;
        let mut values = json!({"tag": tag, "to": host, "memory": memory, "logging": level});
        if let Some(secret) = secret.filter(|_| self.route != Lookup) {
            values["login"] = json!(secret);
        }
        ns.apply("vault", json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "other"}}));
        ns.deploy(Helm::V3, "web", &chart.made_by_flux(&ns.name, "web"), values);

        let elsewhere = |reference: Value| json!({"values": {"login": null}, "valuesFrom": [reference]});
        let (spec, labels) = match self.route {
            ValuesDocument => (elsewhere(Self::reference("")), json!({})),
            TargetPath => (elsewhere(Self::reference("login")), json!({})),
            Substitution | ParentSubstitution | Sops => (json!({}), self.applied_by("kustomize", "apps")),
            Umbrellas => (json!({}), self.applied_by("helm", "middle")),
            Lookup => (json!({}), json!({})),
            SubstitutedConfigMap => {
                let metadata = json!({"name": "values", "labels": self.applied_by("kustomize", "apps")});
                let data = json!({"values.yaml": json!({"login": secret}).to_string()});
                ns.apply("flux", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
                (elsewhere(json!({"kind": "ConfigMap", "name": "values"})), json!({}))
            }
        };
        ns.helmrelease(Engine::New, "web", spec);
        ns.edit("HelmRelease", "web", json!({"metadata": {"labels": labels}}));
    }

    /// A pod that fails, and an error and an event about that, all of which quote the first secret.
    fn start_pod(&self) {
        let ns = &self.ns;
        ns.apply("tests", json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}));
        let template = &ns.get("Deployment", "web")["spec"]["template"];
        let metadata = json!({"name": "web-bcdfg-hjklm", "labels": template["metadata"]["labels"]});
        ns.apply("tests", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}));
        let message = format!("cannot use {FIRST}");
        let state = json!({"waiting": {"reason": "CreateContainerError", "message": message}});
        let container =
            json!({"name": "app", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        ns.set_status("Pod", "web-bcdfg-hjklm", json!({"phase": "Pending", "containerStatuses": [container]}));
        ns.set_status(
            "HelmRelease",
            "web",
            json!({"conditions": [condition("Ready", "False", "UpgradeFailed", &message)]}),
        );
        let subject = json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "namespace": ns.name, "name": "web"});
        ns.apply(
            "tests",
            json!({
                "apiVersion": "v1", "kind": "Event", "metadata": {"name": "failed"}, "involvedObject": subject,
                "type": "Warning", "message": format!("an event says {message}"), "lastTimestamp": minutes_ago(0),
            }),
        );
        // The cluster's times are whole seconds, and what follows must be later than this.
        std::thread::sleep(Duration::from_millis(1100));
    }

    fn run(&self, words: &str) -> Output {
        self.hrtop.run(&format!("{words} -n {}", self.ns.name))
    }

    /// Each run begins afresh, and so remembers nothing of what the Secret held before.
    #[track_caller]
    fn sweep(&self, state: &str) {
        for words in COMMANDS {
            let output = self.run(words);
            assert!(matches!(output.code, Some(0 | 1)) || words.starts_with("rollback"), "{output}");
            assert_no_leak(&format!("{state}: {words}"), &output.text());
        }
        assert!(leaks(&self.run("get notes web --revision 1 --show-secrets").stdout), "there is no secret to hide");
        ORDINARY.iter().fold(self.run("get values web --revision 1"), |output, text| output.says(text));

        let terminal = self.hrtop.terminal(&format!("open web -n {}", self.ns.name), 200, 60);
        terminal
            .wait_for("Pod/web-bcdfg-hjklm")
            .press("l")
            .wait_for("connecting as ‹masked")
            .wait_for("db.example.com");
        if self.ns.has("HelmRelease", "web") {
            terminal.press(keys::ESC).wait_for("Conditions").press("6").wait_for("an event says cannot use ‹masked");
            terminal.press("y").wait_for("kind: HelmRelease");
            assert_no_leak(state, &self.run("diff desired web").text());
        }
        assert!(!terminal.raw().contains(MARK), "{state}: the dashboard showed a secret:\n{}", terminal.text());
        assert_no_leak("the journal or the log", &written_files(&self.hrtop));
    }
}

fn sweep(route: Route) {
    let planted = Planted::new(route);
    planted.sweep("planted");
    planted.store(SECOND);
    planted.sweep("rotated, and not yet deployed");
    planted.deploy(Some(SECOND));
    planted.sweep("rotated");

    let is_source = |call: &Call| call.path().ends_with("/secrets/vars") || call.path().contains("/kustomizations/");
    planted.proxy.fail_all(Fault::Status(403), is_source);
    let faults_before = planted.proxy.calls().iter().filter(|call| is_source(call)).count();
    planted.sweep("unreadable");
    assert!(planted.proxy.calls().iter().filter(|call| is_source(call)).count() > faults_before, "nothing was refused");
    planted.serve_only_log();

    if route != Sops {
        planted.ns.edit("Secret", "vars", json!({"data": {"login": null}}));
    }
    planted.deploy(None);
    planted.sweep("removed");
    planted.ns.delete("HelmRelease", "web");
    planted.sweep("without its HelmRelease");
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_in_a_document_of_values_stays_masked() {
    sweep(ValuesDocument);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_at_a_target_path_stays_masked() {
    sweep(TargetPath);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_is_substituted_stays_masked() {
    sweep(Substitution);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_a_parent_substitutes_stays_masked() {
    sweep(ParentSubstitution);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_is_substituted_into_a_config_map_stays_masked() {
    sweep(SubstitutedConfigMap);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_sops_has_decrypted_stays_masked() {
    sweep(Sops);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_umbrellas_pass_down_stays_masked() {
    sweep(Umbrellas);
}

#[test]
#[ignore = "needs a control plane"]
fn a_secret_that_the_chart_looks_up_stays_masked() {
    sweep(Lookup);
}

#[test]
#[ignore = "needs a control plane"]
fn a_log_does_not_show_an_entry_that_was_removed_while_its_pod_ran() {
    let planted = Planted::new(Lookup);
    planted.ns.deploy(
        Helm::V3,
        "web",
        &Chart::empty().template("web.yaml", &READER.replace("$SECRET", "vars")),
        json!({}),
    );
    planted.ns.delete("Secret", "sh.helm.release.v1.web.v1");
    planted.ns.delete("HelmRelease", "web");
    planted.ns.edit("Secret", "vars", json!({"data": {"login": null}}));
    let terminal = planted.hrtop.terminal(&format!("open web -n {}", planted.ns.name), 200, 60);
    terminal.wait_for("Pod/web-bcdfg-hjklm").press("l").wait_for("connecting as ‹masked");
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_patch_that_is_gone_put_into_a_manifest_stays_masked() {
    let ns = Namespace::new("canary-patch");
    let config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n\
        data: {build: '{{ sha1sum (toString .Release.Revision) }}', greeting: felicitations}";
    for _ in 0..2 {
        ns.deploy(Helm::V3, "web", &Chart::empty().template("config.yaml", config), json!({}));
    }
    ns.rewrite("web", 1, |body| {
        body["manifest"] = json!(text(&body["manifest"]).replace("greeting:", "login: swordfish, greeting:"));
    });
    ns.helmrelease(Engine::New, "web", json!({}));
    let manifest = ns.run("get manifest web --revision 1").says("login: ‹masked").says("greeting: felicitations");
    assert_eq!(manifest.stdout.matches("‹masked").count(), 1, "{manifest}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_random_value_is_shown_if_git_has_it_in_the_clear() {
    let planted = Planted::new(Sops);
    let ns = &planted.ns;
    ns.edit("HelmRelease", "web", json!({"spec": {"values": {"build": "x7Fk2Qp9"}}}));
    assert!(!planted.run("diff desired web").says("build: ‹masked").text().contains("x7Fk2Qp9"));

    let artifacts = Artifacts::new(ns);
    let files = [
        ("web.yaml", "spec: {values: {build: x7Fk2Qp9, login: 'ENC[AES256_GCM,data:abc]'}}"),
        ("db.yaml", &format!("kind: Secret\nstringData: {{login: {FIRST}}}")),
    ];
    let spec = json!({"interval": "10m", "url": "https://git.example.com/shop"});
    artifacts.publish(ns, "GitRepository", "git", spec, "main@sha1:a78b4e4c0ffee", archive(&files));
    let hrtop = ns.hrtop.through(&artifacts.proxy);
    let output = hrtop.run(&format!("diff desired web -n {}", ns.name)).says("build: x7Fk2Qp9");
    assert_no_leak("the diff", &output.text());
}

#[test]
#[ignore = "needs a control plane"]
fn a_random_value_is_shown_without_git_only_while_every_variable_is_known() {
    let planted = Planted::new(Substitution);
    let ns = &planted.ns;
    ns.edit("HelmRelease", "web", json!({"spec": {"values": {"build": "x7Fk2Qp9"}}}));
    ns.set_status("Kustomization", "apps", json!({"conditions": [condition("Ready", "True", "Succeeded", "done")]}));
    planted.run("diff desired web").says("build: x7Fk2Qp9");
    ns.edit("Secret", "vars", json!({"data": {"login": null}}));
    assert_no_leak("the values", &planted.run("get values web").text());
    planted.run("diff desired web").says("build: ‹masked");
}

#[test]
#[ignore = "needs a control plane"]
fn an_error_is_masked_alike_wherever_it_appears() {
    let planted = Planted::new(Substitution);
    let ns = &planted.ns;
    let selector = r#"spec.selector: Invalid value: {"matchLabels":{"app":"sideways"}}: field is immutable"#;
    let message = format!("{selector}, and {SECOND} is refused");
    ns.set_status(
        "HelmRelease",
        "web",
        json!({"conditions": [condition("Ready", "False", "UpgradeFailed", &message)]}),
    );
    ns.edit("Event", "failed", json!({"message": message}));
    planted.store("replaced");
    for words in ["list -o json", "doctor web -o json", "timeline -o json"] {
        planted.run(words).says(&selector.replace('"', "\\\"")).says(", and ‹masked").says("› is refused");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_kustomizations_error_does_not_show_the_secret_that_it_failed_on() {
    let planted = Planted::new(Substitution);
    let ns = &planted.ns;
    let message =
        "Secret/shop/db dry-run failed: .stringData.pin: expected string, got &value.valueUnstructured{Value:4711}";
    ns.set_status(
        "Kustomization",
        "apps",
        json!({"conditions": [condition("Ready", "False", "ReconciliationFailed", message)]}),
    );
    for words in ["doctor web", "trace web", "report web"] {
        planted.run(words).says("Secret/shop/db").says("{Value:‹masked");
    }
    assert!(!planted.run("reconcile web --from-git --dry-run").text().contains("Value:4711"));
}

#[test]
#[ignore = "needs a control plane"]
fn a_path_is_secret_however_long_ago_a_chart_put_it_into_a_secret() {
    let ns = Namespace::new("canary-long");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData:\n  a: {{ .Values.login }}";
    ns.deploy(Helm::V3, "web", &Chart::empty().template("secret.yaml", secret), json!({"login": FIRST}));
    for _ in 0..22 {
        ns.try_deploy(Helm::V3, "web", &Chart::empty(), json!({"login": "swordfish"}), "--history-max 0").ok();
    }
    ns.run("get values web").says("login: ‹masked");

    // A revision that cannot be read may have made a secret of any path.
    ns.try_deploy(Helm::V3, "web", &Chart::empty(), json!({"login": SECOND}), "--history-max 0").ok();
    ns.corrupt("web", 1);
    ns.run("get values web").says("login: ‹masked");
}

#[test]
#[ignore = "needs a control plane"]
fn the_secrets_that_pods_read_are_not_read_for_a_release_that_shows_no_text() {
    let ns = Namespace::new("canary-quiet");
    ns.deploy(Helm::V3, "web", &Chart::empty().template("web.yaml", &READER.replace("$SECRET", "vars")), json!({}));
    ns.workloads_ready();
    let proxy = Proxy::new(&ns.plane);
    let hrtop = ns.hrtop.through(&proxy);
    let reads_secret = |words: &str| {
        hrtop.run(&format!("{words} -n {}", ns.name)).ok();
        proxy.calls().iter().any(|call| call.path() == ns.path("Secret", "vars"))
    };
    assert_eq!(["list", "doctor --live", "get manifest web"].map(reads_secret), [false, false, true]);
}
