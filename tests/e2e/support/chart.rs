//! Charts for the real Helm to install. In a template, `$NAME` is the objects' name
//! (`fullnameOverride`, or else the release's) and `$LABELS` is their labels as a flow mapping.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Chart {
    name: String,
    version: String,
    defaults: Value,
    labels: Value,
    templates: BTreeMap<String, String>,
}

const CONFIG: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: $NAME
  labels: $LABELS
data:
  logLevel: {{ .Values.logLevel | quote }}
"#;

const SECRET: &str = r#"apiVersion: v1
kind: Secret
metadata:
  name: $NAME
  labels: $LABELS
stringData:
  password: {{ .Values.password | quote }}
"#;

const SERVICE: &str = r#"apiVersion: v1
kind: Service
metadata:
  name: $NAME
  labels: $LABELS
spec:
  selector:
    app: $NAME
  ports:
    - name: http
      port: 80
"#;

const DEPLOYMENT: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: $NAME
  labels: $LABELS
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: $NAME
  template:
    metadata:
      labels:
        app: $NAME
      annotations:
        checksum/config: {{ print .Values.logLevel .Values.password | sha256sum | quote }}
    spec:
      containers:
        - name: app
          image: example.com/app:{{ .Values.image.tag }}
          envFrom:
            - configMapRef: { name: $NAME }
            - secretRef: { name: $NAME }
          {{- with .Values.env }}
          env:
            {{- range $key, $value := . }}
            - name: {{ $key }}
              value: {{ $value | quote }}
            {{- end }}
          {{- end }}
"#;

impl Chart {
    /// Chart `app` 1.0.0 with no templates.
    pub fn empty() -> Self {
        Self {
            name: "app".into(),
            version: "1.0.0".into(),
            defaults: json!({}),
            labels: json!({
                "app.kubernetes.io/instance": "{{ .Release.Name }}",
                "helm.sh/chart": "{{ .Chart.Name }}-{{ .Chart.Version | replace `+` `_` }}",
            }),
            templates: BTreeMap::new(),
        }
    }

    /// A ConfigMap, Secret, Service and Deployment, each in `<kind>.yaml`. The values are
    /// `replicas`, `image.tag`, `logLevel`, `password`, `env` and `fullnameOverride`.
    pub fn app() -> Self {
        Self::empty()
            .defaults(
                json!({"replicas": 2, "image": {"tag": "1.0.0"}, "logLevel": "info", "password": "chart-default"}),
            )
            .template("configmap.yaml", CONFIG)
            .template("secret.yaml", SECRET)
            .template("service.yaml", SERVICE)
            .template("deployment.yaml", DEPLOYMENT)
    }

    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    pub fn version(mut self, version: &str) -> Self {
        self.version = version.into();
        self
    }

    pub fn defaults(mut self, values: Value) -> Self {
        self.defaults = values;
        self
    }

    /// Adds or replaces a file under `templates/`.
    pub fn template(mut self, file: &str, text: &str) -> Self {
        self.templates.insert(file.into(), text.into());
        self
    }

    /// Adds a template that renders to `object`, with `$LABELS` unless it has labels of its own.
    pub fn object(self, mut object: Value) -> Self {
        if object["metadata"]["labels"].is_null() {
            object["metadata"]["labels"] = json!("$LABELS");
        }
        let file = format!("object-{:02}.yaml", self.templates.len());
        // As JSON, no string can be mistaken for one of YAML 1.1's booleans or numbers.
        let text = format!("# generated\n{object:#}\n").replace("\"$LABELS\"", "$LABELS");
        self.template(&file, &text)
    }

    /// Adds to `$LABELS` the two that helm-controller puts on whatever this HelmRelease renders.
    pub fn made_by_flux(mut self, namespace: &str, helmrelease: &str) -> Self {
        self.labels["helm.toolkit.fluxcd.io/namespace"] = json!(namespace);
        self.labels["helm.toolkit.fluxcd.io/name"] = json!(helmrelease);
        self
    }

    /// Names it after the namespace, so that no other test's `web` looks like where an orphan of it has moved to.
    pub fn retired(self, ns: &super::Namespace) -> Self {
        self.name(&ns.name)
    }

    pub fn write_to(&self, folder: &Path) {
        let templates = folder.join("templates");
        fs::create_dir_all(&templates).unwrap();
        let metadata =
            json!({"apiVersion": "v2", "name": self.name, "version": self.version, "appVersion": self.version});
        fs::write(folder.join("Chart.yaml"), metadata.to_string()).unwrap();
        fs::write(folder.join("values.yaml"), self.defaults.to_string()).unwrap();
        for (file, text) in &self.templates {
            let text = text
                .replace("$NAME", "{{ .Values.fullnameOverride | default .Release.Name }}")
                .replace("$LABELS", &self.labels.to_string());
            fs::write(templates.join(file), text).unwrap();
        }
    }
}
