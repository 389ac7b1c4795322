//! The real Helm binaries, and reading and rewriting the records that they store.

use std::io::{Read, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Chart, Namespace, Output, Process, minutes_ago, text};

/// Helm 3 applies client-side. Helm 4 applies server-side, unless the release began under Helm 3.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
    /// Helm 3 with `HELM_DRIVER=configmap`. Helm 4 is tested only with its revisions in Secrets.
    V3ConfigMaps,
}

/// One stored revision.
#[derive(Clone)]
pub struct Record {
    /// The Secret or ConfigMap.
    pub object: Value,
    /// The decoded release; `null` if it is corrupt.
    pub body: Value,
}

impl Record {
    pub fn decode(object: Value) -> Self {
        let read = || {
            let mut stored = STANDARD.decode(text(&object["data"]["release"])).ok()?;
            if object["kind"] == "Secret" {
                stored = STANDARD.decode(stored).ok()?;
            }
            let mut json = Vec::new();
            GzDecoder::new(&stored[..]).read_to_end(&mut json).ok()?;
            serde_json::from_slice(&json).ok()
        };
        let body = read().unwrap_or_default();
        Self { object, body }
    }

    /// The value for the object's `data.release`.
    pub fn encode(&self) -> String {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(self.body.to_string().as_bytes()).unwrap();
        let stored = STANDARD.encode(gzip.finish().unwrap());
        if self.object["kind"] == "Secret" { STANDARD.encode(stored) } else { stored }
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn revision(&self) -> u32 {
        let label = text(&self.object["metadata"]["labels"]["version"]);
        label.parse().unwrap()
    }

    pub fn status(&self) -> &str {
        text(&self.object["metadata"]["labels"]["status"])
    }
}

impl Namespace {
    /// Runs `helm WORDS -n NAMESPACE`.
    #[track_caller]
    pub fn helm(&self, helm: Helm, words: &str) -> Output {
        let mut command = self.plane.tool(match helm {
            Helm::V4 => "HRTOP_TEST_HELM4",
            Helm::V3 | Helm::V3ConfigMaps => "HRTOP_TEST_HELM3",
        });
        if helm == Helm::V3ConfigMaps {
            command.env("HELM_DRIVER", "configmap");
        }
        command.args(words.split_whitespace());
        Process::spawn(command.args(["-n", &self.name])).wait()
    }

    /// Installs or upgrades with exactly these values, and must succeed.
    #[track_caller]
    pub fn deploy(&self, helm: Helm, release: &str, chart: &Chart, values: Value) {
        self.try_deploy(helm, release, chart, values, "").ok();
    }

    /// An upgrade that is applied but ends as `failed`, because its pods never become ready.
    #[track_caller]
    pub fn deploy_failing(&self, helm: Helm, release: &str, chart: &Chart, values: Value) {
        self.try_deploy(helm, release, chart, values, "--wait --timeout 1s").exits(1);
    }

    #[track_caller]
    pub fn try_deploy(&self, helm: Helm, release: &str, chart: &Chart, values: Value, flags: &str) -> Output {
        let scratch = TempDir::new().unwrap();
        chart.write_to(&scratch.path().join("chart"));
        std::fs::write(scratch.path().join("values.json"), values.to_string()).unwrap();
        let scratch = scratch.path().display();
        // Fetching the OpenAPI schema would be most of Helm's running time.
        let words = format!(
            "upgrade --install {release} {scratch}/chart --reset-values -f {scratch}/values.json --disable-openapi-validation {flags}"
        );
        self.helm(helm, &words)
    }

    /// The release's records from either driver, oldest first.
    pub fn records(&self, release: &str) -> Vec<Record> {
        let mut records = Vec::new();
        for kind in ["Secret", "ConfigMap"] {
            let query = format!("?labelSelector=owner%3Dhelm,name%3D{release}");
            for mut object in self.plane.list(&(self.path(kind, "") + &query)) {
                object["apiVersion"] = json!("v1");
                object["kind"] = json!(kind);
                records.push(Record::decode(object));
            }
        }
        records.sort_by_key(Record::revision);
        records
    }

    #[track_caller]
    pub fn record(&self, release: &str, revision: u32) -> Record {
        let mut records = self.records(release).into_iter();
        match records.find(|record| record.revision() == revision) {
            Some(record) => record,
            None => panic!("{release} has no revision {revision}"),
        }
    }

    /// Each revision's status, oldest first.
    pub fn statuses(&self, release: &str) -> Vec<String> {
        let records = self.records(release);
        records.iter().map(|r| r.status().to_owned()).collect()
    }

    /// Edits a record's body in place. The `status` label follows it.
    #[track_caller]
    pub fn rewrite(&self, release: &str, revision: u32, edit: impl FnOnce(&mut Value)) {
        let mut record = self.record(release, revision);
        edit(&mut record.body);
        let labels = json!({"status": record.body["info"]["status"]});
        let patch = json!({"metadata": {"labels": labels}, "data": {"release": record.encode()}});
        self.patch_record(&record, &patch);
    }

    /// Gives a revision another status, as of that many minutes ago.
    #[track_caller]
    pub fn restate(&self, release: &str, revision: u32, status: &str, minutes: i64) {
        self.rewrite(release, revision, |body| {
            body["info"]["status"] = json!(status);
            body["info"]["last_deployed"] = json!(minutes_ago(minutes));
            if status.starts_with("uninstall") {
                body["info"]["deleted"] = json!(minutes_ago(minutes));
            }
        });
    }

    /// Dates the revisions `apart` minutes apart, the last of them `newest` minutes ago.
    pub fn retime(&self, release: &str, apart: i64, newest: i64) {
        let records = self.records(release);
        let oldest = newest + apart * (records.len() as i64 - 1);
        for (index, record) in (0..).zip(&records) {
            self.rewrite(release, record.revision(), |body| {
                body["info"]["first_deployed"] = json!(minutes_ago(oldest));
                body["info"]["last_deployed"] = json!(minutes_ago(oldest - apart * index));
            });
        }
    }

    /// Truncates a record so that it cannot be decoded.
    #[track_caller]
    pub fn corrupt(&self, release: &str, revision: u32) {
        let record = self.record(release, revision);
        let start = &text(&record.object["data"]["release"])[..64];
        self.patch_record(&record, &json!({"data": {"release": start}}));
    }

    /// Moves the records elsewhere, as Flux stores them when `targetNamespace` is set.
    pub fn move_records(&self, release: &str, storage: &Namespace) {
        for record in self.records(release) {
            let mut copy = record.object.clone();
            let labels = &record.object["metadata"]["labels"];
            copy["metadata"] = json!({"name": record.name(), "namespace": storage.name, "labels": labels});
            storage.plane.create(&copy);
            self.delete(text(&record.object["kind"]), record.name());
        }
    }

    fn patch_record(&self, record: &Record, patch: &Value) {
        let path = self.path(text(&record.object["kind"]), record.name());
        self.plane.patch(&(path + "?fieldManager=Helm"), patch);
    }
}
