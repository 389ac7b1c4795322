//! A release with each kind of secret planted in it. These secrets are called canaries.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine as _};

use crate::support::*;

/// Every canary holds this, so that a part of one counts as a leak too. Short ones are little more.
pub const MARK: &str = "Zq9x";

const SPREAD: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: spread, labels: $LABELS}
data:
  plain: {{ .Values.password | quote }}
  encoded: {{ .Values.password | b64enc | quote }}
  inside: {{ print "user:" .Values.password | b64enc | quote }}
  query: {{ .Values.password | urlquery | quote }}
  json: {{ dict "x" .Values.password | toJson | quote }}
  fromDefault: {{ .Values.mail.apiKey | quote }}
  fromTarget: {{ .Values.greeting | quote }}
  fromDocument: {{ .Values.shop.motto | quote }}
  url: {{ .Values.database | quote }}
  identity: {{ .Values.identity | quote }}
  indented: |
    start
      {{- .Values.tokens | nindent 6 }}
  app.ini: |
    user = web
    password = Zq9x i{{ .Release.Revision }}
---
apiVersion: v1
kind: Secret
metadata: {name: literal, labels: $LABELS}
data:
  pin: {{ print "Zq" "9x" .Release.Revision | b64enc }}
  session: {{ print "Zq" "9x-generated-" .Release.Revision | b64enc }}
"#;

pub fn values(n: u32) -> Value {
    json!({
        "password": format!("{MARK}&<p {n}>\"'+word"),
        "short": {"token": format!("{MARK}{n}")},
        "greeting": format!("{MARK}-target-{n}"),
        "shop": {"motto": format!("{MARK}-document-{n}"), format!("code{n}"): format!("{MARK}c{n}")},
        "database": format!("postgres://web:{MARK}u{n}@db/web"),
        "identity": format!("-----BEGIN PRIVATE KEY-----\n{MARK}key{n}\n-----END PRIVATE KEY-----\n"),
        "tokens": format!("{MARK}-first-line-of-{n}\n{MARK}-other-line-of-{n}"),
        "env": {"API_TOKEN": format!("{MARK}e{n}"), "HARMLESS": format!("{MARK}-target-{n}")},
        "existingSecret": "db-credentials",
        "image": {"tag": format!("{n}.0.0")},
    })
}

pub fn quoting(n: u32) -> String {
    let values = values(n);
    let quoted = [&values["password"], &values["greeting"], &values["shop"]["motto"], &values["database"]];
    format!("Upgrade \"web\" failed: rejected {} and {MARK}-default-key", quoted.map(text).join(" and "))
}

fn put_references(ns: &Namespace, n: u32) {
    let data =
        json!({"greeting": values(n)["greeting"], "values.yaml": json!({"shop": values(n)["shop"]}).to_string()});
    ns.apply(
        "tests",
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": data}),
    );
}

/// The HelmRelease takes some of its values from a Secret.
pub fn planted_spec() -> Value {
    let references = json!([
        {"kind": "Secret", "name": "values"},
        {"kind": "Secret", "name": "values", "valuesKey": "greeting", "targetPath": "greeting"},
    ]);
    json!({"values": {"greeting": null, "shop": null, "env": {"HARMLESS": null}}, "valuesFrom": references})
}

/// Three revisions with secrets of their own, two quoted in failures. The references have moved on to a fourth set.
pub fn planted(prefix: &str) -> Namespace {
    let ns = Namespace::new(prefix);
    let defaults = json!({"replicas": 1, "logLevel": "info", "mail": {"apiKey": format!("{MARK}-default-key")}});
    let chart = Chart::app().retired(&ns).defaults(defaults).template("spread.yaml", SPREAD);
    let chart = chart.template("NOTES.txt", "Log in with {{ .Values.password }}").made_by_flux(&ns.name, "web");
    for n in 1..=3 {
        ns.deploy(Helm::V3, "web", &chart, values(n));
    }
    for n in [1, 2] {
        ns.rewrite("web", n, |body| body["info"]["description"] = json!(quoting(n)));
    }
    put_references(&ns, 4);
    ns.helmrelease(Engine::New, "web", planted_spec());
    ns.edit("Secret", "web", json!({"stringData": {"password": format!("{MARK}-by-hand")}}));
    ns.edit("ConfigMap", "web", json!({"data": {"logLevel": format!("{MARK}-by-hand")}}));
    ns
}

/// Whether the mark is there as it is, or inside base64 at any offset.
pub fn leaks(printed: &str) -> bool {
    let decoded = printed
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c))
        .filter_map(|run| BASE64_STANDARD_NO_PAD.decode(run).ok());
    printed.contains(MARK) || decoded.into_iter().any(|bytes| String::from_utf8_lossy(&bytes).contains(MARK))
}

#[track_caller]
pub fn assert_no_leak(place: &str, text: &str) {
    let leaked: Vec<&str> = text.lines().filter(|line| leaks(line)).collect();
    assert!(leaked.is_empty(), "{place} shows:\n{}", leaked.join("\n"));
}

/// An error that quotes the values that the HelmRelease has now.
pub fn quoting_current_values() -> String {
    format!("cannot use {MARK}-target-4 or {}", text(&values(3)["password"]))
}

/// Has a controller say that it failed, quoting canaries.
pub fn report_failure(ns: &Namespace, kind: &str, name: &str, reason: &str) {
    let ready = condition("Ready", "False", reason, &quoting_current_values());
    ns.set_status(kind, name, json!({"conditions": [ready]}));
}

/// Gives the Deployment a pod that cannot start, and warnings about both. All of them quote canaries.
pub fn plant_pod_and_events(ns: &Namespace) {
    ns.apply("tests", json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}));
    let template = &ns.get("Deployment", "web")["spec"]["template"];
    let metadata = json!({"name": "web-abc-def", "labels": template["metadata"]["labels"]});
    ns.apply("tests", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}));
    let waiting = json!({"reason": "CreateContainerError", "message": quoting_current_values()});
    let container = json!({
        "name": "app", "image": "a", "imageID": "", "ready": false, "restartCount": 0, "state": {"waiting": waiting},
    });
    ns.set_status("Pod", "web-abc-def", json!({"phase": "Pending", "containerStatuses": [container]}));
    let subjects = [
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web"),
        ("apps/v1", "Deployment", "web"),
        ("v1", "Pod", "web-abc-def"),
    ];
    for (api_version, kind, name) in subjects {
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": kind.to_lowercase()},
            "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": ns.name, "name": name},
            "type": "Warning",
            "message": format!("an event says {}", quoting(1)),
            "lastTimestamp": minutes_ago(1),
        });
        ns.apply("tests", event);
    }
}

/// The same person, with a log at its most detailed level in [`written_files`].
pub fn logging_everything(hrtop: &Hrtop) -> Hrtop {
    hrtop.with_env("HRTOP_LOG", "trace")
}

/// The log and the journal. Backups are in a folder of their own, and are not masked.
pub fn written_files(hrtop: &Hrtop) -> String {
    let paths = std::fs::read_dir(hrtop.state_dir()).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| std::fs::read_to_string(path).unwrap()).collect()
}
