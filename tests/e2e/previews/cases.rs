//! Upgrades that are put together from features of charts and fields of the spec.

use super::*;

/// What the real helm-controller did in each of the cases that are kept.
pub const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/previews.json");

/// An upgrade of `Chart::app()`. In any text, `$GROUP` stands for an API group that no other test has.
#[derive(Default)]
pub struct Case {
    /// What the second version of the chart has besides, by path.
    files: Vec<(String, String)>,
    dependencies: Vec<Value>,
    /// It is merged over the spec for the upgrade.
    spec: Value,
    /// These are in the cluster before it.
    objects: Vec<Value>,
    pub is_client_side: bool,
    pub has_crds: bool,
}

type Feature = (&'static str, fn(&mut Case));

pub const FEATURES: &[Feature] = &[
    ("revision", |it| {
        it.config(
            "revision",
            "  number: \"{{ .Release.Revision }} {{ .Release.IsUpgrade }} {{ kindOf .Release.Revision }}\"",
        )
    }),
    ("yaml-1.1-words", |it| it.config("words", "  a: yes\n  b: off\n  c: 2024-01-31")),
    ("octal-and-anchor", |it| it.object("anchor", "", "data: {a: &a '1', b: *a}\nimmutable: False")),
    ("number-in-annotation", |it| it.object("number", "annotations: {port: 8080}", "")),
    ("null-annotations", |it| it.object("bare", "annotations: null", "data: null")),
    ("repeated-key", |it| it.config("twice", "  a: x\n  a: z")),
    ("block-at-the-end", |it| it.config("block", "  text: |\n    one\n    two\n")),
    ("block-before-another", |it| {
        it.config("blocks", "  text: |\n    one\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: after}")
    }),
    ("block-without-line-end", |it| it.config("unended", "  text: |\n    one\n{{- /* */ -}}")),
    ("list", |it| {
        it.template(
            "list",
            "apiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ConfigMap, metadata: {name: item}}",
        )
    }),
    ("lookup", |it| {
        it.config("found", "  level: {{ (lookup \"v1\" \"ConfigMap\" .Release.Namespace \"web\").data.logLevel }}")
    }),
    ("kube-version", |it| {
        it.config("kube", "  has: \"{{ .Capabilities.APIVersions.Has \"apps/v1/Deployment\" }} {{ semverCompare \"<1.35\" .Capabilities.KubeVersion.Version }}\"")
    }),
    ("hook", |it| it.object("chore", "annotations: {helm.sh/hook: pre-upgrade}", "data: {a: b}")),
    ("test-hook", |it| it.object("smoke", "annotations: {helm.sh/hook: test-success}", "")),
    ("unknown-hook", |it| it.object("odd", "annotations: {helm.sh/hook: crd-install}", "")),
    ("hook-with-a-taken-name", |it| it.object("web", "annotations: {helm.sh/hook: post-delete}", "")),
    ("hook-without-a-name", |it| {
        it.template(
            "nameless",
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {generateName: a-, annotations: {helm.sh/hook: post-delete}}",
        )
    }),
    ("own-crd", |it| it.defines("crds/own.yaml", "Own")),
    ("crd-of-a-quiet-subchart", |it| {
        it.subchart("crds", true);
        it.defines("charts/crds/crds/quiet.yaml", "Quiet");
    }),
    ("crd-of-a-disabled-subchart", |it| {
        it.subchart("extra", false);
        it.defines("charts/extra/crds/extra.yaml", "Extra");
    }),
    ("unserved-kind", |it| it.template("gone", "apiVersion: gone.$GROUP/v1\nkind: Gone\nmetadata: {name: gone}")),
    ("unserved-kind-removed", |it| {
        it.template("old", "apiVersion: old.$GROUP/v1\nkind: Old\nmetadata: {name: old}");
        it.post_render(json!({"patches": [{"target": {"kind": "Old"}, "patch": "{$patch: delete, kind: Old, metadata: {name: old}}"}]}));
    }),
    ("unknown-field", |it| it.object("typo", "", "dta: {a: b}")),
    ("object-of-another-release", |it| {
        it.config("shared", "  a: ours");
        let owner = json!({"meta.helm.sh/release-name": "owner", "meta.helm.sh/release-namespace": "other"});
        it.objects.push(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "shared", "annotations": owner}}),
        );
    }),
    ("schema-refuses", |it| it.files.push(("values.schema.json".into(), json!({"required": ["absent"]}).to_string()))),
    ("new-defaults", |it| {
        it.config("defaults", "  added: \"{{ .Values.added }}\"");
        it.files.push((
            "values.yaml".into(),
            json!({"replicas": 2, "image": {"tag": "2"}, "password": "chart-default", "added": "a"}).to_string(),
        ));
    }),
    ("target-paths", |it| {
        it.config(
            "numbers",
            "  types: \"{{ .Values.big }} {{ .Values.inline }} {{ index .Values.list 1 }} {{ .Values.global.size }}\"",
        );
        it.subchart("inner", true);
        it.files.push((
            "charts/inner/templates/a.yaml".into(),
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: inner}\ndata: {size: '{{ .Values.global.size }}'}"
                .into(),
        ));
        it.objects.push(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "size"}, "data": {"n": "10000000"}}),
        );
        let entries = ["big", "list[1]", "global.size"]
            .map(|path| json!({"kind": "ConfigMap", "name": "size", "valuesKey": "n", "targetPath": path}));
        it.set(json!({"valuesFrom": entries, "values": {"inline": 10_000_000}}));
    }),
    ("value-removed", |it| it.set(json!({"values": {"logLevel": null}}))),
    ("preserve-values", |it| it.set(json!({"upgrade": {"preserveValues": true}}))),
    ("new-image", |it| it.post_render(json!({"images": [{"name": "example.com/app", "newTag": "9"}]}))),
    ("patch-on-all", |it| {
        it.post_render(json!({"patches": [{"target": {"kind": "ConfigMap"}, "patch": "{kind: ConfigMap, metadata: {name: _, labels: {patched: 'yes'}}}"}]}))
    }),
    ("new-selector", |it| {
        let add = |path: &str| json!({"op": "add", "path": format!("/spec/{path}/tier"), "value": "a"});
        let patch = json!([add("selector/matchLabels"), add("template/metadata/labels")]).to_string();
        it.post_render(json!({"patches": [{"target": {"kind": "Deployment"}, "patch": patch}]}));
    }),
    ("common-metadata", |it| {
        it.set(json!({"commonMetadata": {"labels": {"team": "shop"}, "annotations": {"note": "on"}}}))
    }),
    ("no-hooks-post-rendered", |it| it.set(json!({"postRenderStrategy": "nohooks"}))),
    ("hooks-apart", |it| it.set(json!({"postRenderStrategy": "separate"}))),
    ("skip-crds", |it| it.set(json!({"upgrade": {"crds": "Skip"}}))),
    ("replace-crds", |it| it.set(json!({"upgrade": {"crds": "CreateReplace"}}))),
    ("no-takeover", |it| it.set(json!({"upgrade": {"disableTakeOwnership": true}}))),
    ("no-schema-check", |it| it.set(json!({"upgrade": {"disableSchemaValidation": true}}))),
    ("no-field-check", |it| it.set(json!({"upgrade": {"disableOpenAPIValidation": true}}))),
    ("client-side", |it| it.is_client_side = true),
];

impl Case {
    /// `name` is the names of its features, with spaces between them.
    pub fn new(name: &str) -> Self {
        let mut case = Self::default();
        for wanted in name.split(' ') {
            FEATURES.iter().find(|(feature, _)| *feature == wanted).unwrap().1(&mut case);
        }
        case
    }

    pub fn first_values() -> Value {
        json!({"logLevel": "warn"})
    }

    fn template(&mut self, name: &str, text: &str) {
        self.files.push((format!("templates/case-{name}.yaml"), text.into()));
    }

    fn object(&mut self, name: &str, metadata: &str, rest: &str) {
        self.template(
            name,
            &format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n  {metadata}\n{rest}"),
        );
    }

    fn config(&mut self, name: &str, data: &str) {
        self.object(name, "", &format!("data:\n{data}"));
    }

    /// Adds a CRD, and an object of its kind that is rendered if the kind is served.
    fn defines(&mut self, path: &str, kind: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        let version =
            json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
        let spec = json!({"group": "$GROUP", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.$GROUP")}, "spec": spec});
        self.files.push((path.into(), crd.to_string()));
        self.has_crds = true;
        let guard = format!("{{{{ if .Capabilities.APIVersions.Has \"$GROUP/v1/{kind}\" }}}}");
        self.template(
            &plural,
            &format!("{guard}\napiVersion: $GROUP/v1\nkind: {kind}\nmetadata: {{name: a}}\n{{{{ end }}}}"),
        );
    }

    fn subchart(&mut self, name: &str, is_enabled: bool) {
        self.files.push((
            format!("charts/{name}/Chart.yaml"),
            json!({"apiVersion": "v2", "name": name, "version": "1.0.0"}).to_string(),
        ));
        self.dependencies.push(json!({"name": name, "version": "1.0.0", "condition": format!("{name}.enabled")}));
        self.set(json!({"values": {name: {"enabled": is_enabled}}}));
    }

    fn post_render(&mut self, settings: Value) {
        let all = [items(&self.spec["postRenderers"]), &[json!({"kustomize": settings})]].concat();
        self.set(json!({"postRenderers": all}));
    }

    /// Unlike a merge patch, it keeps a null, which is for the patch that is sent later.
    fn set(&mut self, spec: Value) {
        fn merge(under: &mut Value, over: Value) {
            match over {
                Value::Object(fields) => fields.into_iter().for_each(|(key, field)| merge(&mut under[key], field)),
                other => *under = other,
            }
        }
        merge(&mut self.spec, spec);
    }

    /// Suspends the HelmRelease and changes it. Returns the second version of the chart.
    pub fn stage(&self, ns: &Namespace) -> Vec<u8> {
        ns.edit("HelmRelease", "web", json!({"spec": {"suspend": true}}));
        if self.spec.is_object() {
            ns.edit("HelmRelease", "web", json!({"spec": self.spec}));
        }
        for object in &self.objects {
            ns.apply("tests", object.clone());
        }
        let metadata =
            json!({"apiVersion": "v2", "name": "app", "version": "2.0.0", "dependencies": self.dependencies});
        let files = self
            .files
            .iter()
            .map(|(path, text)| (path.as_str(), text.replace("$GROUP", &format!("{}.example.com", ns.name))));
        let files = Vec::from_iter(files.chain([("Chart.yaml", metadata.to_string())]));
        Chart::app().packaged_with(&Vec::from_iter(files.iter().map(|(path, text)| (*path, text.as_str()))))
    }
}

/// What a preview or a diff says, in a form that is the same in every namespace.
pub fn outcome(ns: &Namespace, report: &Value) -> Value {
    if !report["error"].is_null() {
        return if report["wouldFail"] == true { json!("fails") } else { report["error"].clone() };
    }
    let describe = |change: &Value| {
        let after = change["after"].to_string().replace(&ns.name, "$NS");
        format!("{} {}: {after}", text(&change["object"]), text(&change["path"]))
    };
    let mut changes = Vec::from_iter(items(&report["changes"]).iter().map(describe));
    changes.sort();
    changes.into()
}

/// Runs each case, four at a time, and fails with all that went wrong.
pub fn check_all(names: &[String], check: impl Fn(&str) -> Option<String> + Sync) {
    let wrong: Vec<String> = std::thread::scope(|scope| {
        let check = &check;
        let part = |start| {
            scope.spawn(move || Vec::from_iter(names.iter().skip(start).step_by(4).filter_map(|name| check(name))))
        };
        Vec::from_iter((0..4).map(part)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(wrong.is_empty(), "{} of {}:\n{}", wrong.len(), names.len(), wrong.join("\n"));
}

pub fn kept_cases() -> serde_json::Map<String, Value> {
    serde_json::from_slice(&std::fs::read(KEPT).unwrap()).unwrap()
}
