//! The little that background checks keep of a record once its body is dropped.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Object, ObjectId, Record, RecordMeta, Status};
use crate::json::{Json, hash_of, map_scalars, plain};
use crate::k8s::workload;

/// Flux's post-renderer puts these on every object, so they are in the stored manifest.
const ORIGIN_NAME: &str = "helm.toolkit.fluxcd.io/name";
const ORIGIN_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ChartRef {
    pub name: String,
    pub version: String,
    pub app_version: String,
}

impl ChartRef {
    pub fn of(record: &Record) -> Self {
        let field = |name: &str| record.body.at("chart.metadata").text(name).to_owned();
        Self { name: field("name"), version: field("version"), app_version: field("appVersion") }
    }

    /// Flux may append a digest to the version that was asked for, and a leading `v` means nothing.
    pub fn is_version(&self, wanted: &str) -> bool {
        [self.version.as_str(), self.plain_version()]
            .iter()
            .any(|own| own.trim_start_matches('v') == wanted.trim_start_matches('v'))
    }

    /// The version without the commit or digest that Flux may append.
    pub fn plain_version(&self) -> &str {
        self.version.split('+').next().unwrap_or_default()
    }
}

pub struct Summary {
    pub meta: RecordMeta,
    pub status: Status,
    pub namespace: String,
    pub chart: ChartRef,
    pub deployed_at: Option<Timestamp>,
    /// When an uninstall began.
    pub deleted_at: Option<Timestamp>,
    pub description: String,
    pub stored_bytes: usize,
    pub values_hash: u64,
    /// The same for `1` and `"1"`.
    pub untyped_values_hash: u64,
    /// Of the chart's templates, files and defaults, whatever its version says.
    pub chart_hash: u64,
    pub manifest_hash: u64,
    /// The namespace and name of the HelmRelease that rendered it.
    pub origin: Option<(String, String)>,
    pub objects: Vec<Listed>,
    pub workloads: Vec<Workload>,
    /// Why a document could not be read, if any could not.
    pub unparsed: Option<String>,
    pub failed_hook: Option<String>,
    /// How many times over its action may use up the timeout: once for each hook it waits for, and once for the rollout.
    pub waits: u32,
    /// The same for a whole pass of Flux, which may upgrade, test and then roll back.
    pub waits_in_a_pass: u32,
    pub has_failed_test: bool,
}

pub struct Listed {
    pub id: ObjectId,
    pub api_version: String,
}

pub struct Workload {
    pub id: ObjectId,
    pub template_hash: u64,
    pub images: Vec<String>,
    /// The release's own ConfigMaps and Secrets that its pods read, with a hash of their content.
    pub configs: Vec<(ObjectId, u64)>,
    /// A checksum annotation on the workload itself, where it restarts nothing.
    pub misplaced_checksum: Option<String>,
    /// Something other than Helm is expected to restart it.
    pub restarts_itself: bool,
}

impl Summary {
    pub fn of(record: &Record) -> Self {
        let (manifest, chart) = (record.manifest(), record.body.at("chart"));
        let origin = |object: &Object| {
            Some((object.body.label(ORIGIN_NAMESPACE)?.into(), object.body.label(ORIGIN_NAME)?.into()))
        };
        let files = chart.items("templates").iter().chain(chart.items("files"));
        let files: Vec<_> = files.map(|file| (file.text("name"), file.text("data"))).collect();
        let mut objects: Vec<u64> = manifest.objects.iter().map(|object| hash_of(&object.body)).collect();
        objects.extend(manifest.unparsed.iter().map(|document| hash_of(&document.text)));
        objects.sort_unstable();
        let failed_hook = record
            .hooks()
            .iter()
            .find(|hook| !hook.runs_on("test") && matches!(hook.phase.as_str(), "Failed" | "Running"));
        let action = if record.status() == Status::Uninstalling {
            "delete"
        } else {
            record.status().name().trim_start_matches("pending-")
        };
        let mut waits = 1;
        let mut waits_in_a_pass = 2;
        for hook in record.hooks().iter().filter(|hook| matches!(hook.kind.as_str(), "Job" | "Pod")) {
            for event in &hook.events {
                waits += u32::from(event.ends_with(action));
                waits_in_a_pass += 1;
            }
        }
        Self {
            meta: record.meta.clone(),
            status: record.status(),
            namespace: record.namespace().into(),
            chart: ChartRef::of(record),
            deployed_at: record.deployed_at(),
            deleted_at: record.body.time("info.deleted"),
            description: record.description().into(),
            stored_bytes: record.stored_bytes,
            values_hash: Self::hash_values(record.values()),
            untyped_values_hash: hash_of(&map_scalars(record.values(), &|scalar| plain(scalar).into())),
            chart_hash: hash_of(&(files, chart.at("values"))),
            manifest_hash: hash_of(&objects),
            origin: manifest.objects.iter().find_map(origin),
            objects: manifest
                .objects
                .iter()
                .map(|object| Listed { id: object.id.clone(), api_version: object.api_version().into() })
                .collect(),
            workloads: manifest.objects.iter().filter_map(|object| Workload::of(object, record)).collect(),
            unparsed: manifest.unparsed.first().map(|document| format!("{}: {}", document.source, document.cause)),
            failed_hook: failed_hook.map(|hook| format!("{}/{}", hook.kind, hook.name)),
            waits,
            waits_in_a_pass,
            has_failed_test: record.hooks().iter().any(|hook| hook.runs_on("test") && hook.phase == "Failed"),
        }
    }

    /// Numbers count as floats, which is what they become on the way to Helm.
    pub fn hash_values(values: &Value) -> u64 {
        hash_of(&map_scalars(values, &|scalar| scalar.as_f64().map_or_else(|| scalar.clone(), Value::from)))
    }

    pub fn revision(&self) -> u32 {
        self.meta.revision
    }

    /// Equal for two revisions of the same chart version and values.
    pub fn inputs(&self) -> u64 {
        hash_of(&(&self.chart, self.values_hash))
    }

    /// The revision that it says it went back to. Users can overwrite the description, so this is a hint.
    pub fn rollback_of(&self) -> Option<u32> {
        self.description.strip_prefix("Rollback to ")?.split_whitespace().next()?.parse().ok()
    }

    /// A later rollback relabels a failed revision as superseded, but leaves its description.
    pub fn has_failed(&self) -> bool {
        self.status == Status::Failed
            || self.description.contains("failed:")
            || self.description.starts_with("Release unlocked")
    }

    pub fn began_at(&self) -> Option<Timestamp> {
        self.deleted_at.filter(|_| self.status == Status::Uninstalling).or(self.deployed_at).or(self.meta.created)
    }

    /// When an action in flight must have given up, allowing a minute for clocks that disagree.
    pub fn deadline(&self, timeout: Duration) -> Option<Timestamp> {
        self.began_at()?.checked_add(timeout * self.waits + Duration::from_secs(60)).ok()
    }

    /// Whether Helm applied the whole of it.
    pub fn has_worked(&self) -> bool {
        // A new install overwrites the description of the failed or uninstalled revision that it replaces.
        const UNFINISHED: [&str; 3] = ["Preparing upgrade", "Initial install underway", "superseded by new release"];
        let is_unfinished = UNFINISHED.contains(&self.description.as_str());
        self.status == Status::Deployed || (self.status == Status::Superseded && !self.has_failed() && !is_unfinished)
    }

    /// Whether it is a revision to go back to: it was applied whole, and no test of it failed.
    pub fn is_good(&self) -> bool {
        self.has_worked() && !self.has_failed_test
    }
}

impl Workload {
    fn of(object: &Object, record: &Record) -> Option<Self> {
        let template = Some(workload::pod_template(&object.body)).filter(|template| !template.is_null())?;
        let config = |(kind, name): (&str, &str)| {
            let id = ObjectId {
                kind: kind.into(),
                name: name.into(),
                namespace: object.id.namespace.clone(),
                group: String::new(),
            };
            let body = super::merge::prepared(&record.manifest().find(&id)?.body);
            Some((id, hash_of(&(body.at("data"), body.at("binaryData")))))
        };
        let annotations = || object.body.entries("metadata.annotations").map(|(key, _)| key);
        let has_reloader = annotations()
            .any(|key| key.contains("reloader.stakater.com/") || key.starts_with("wave.pusher.com/"))
            || template.items("spec.containers").iter().any(|container| container.text("name").contains("reload"));
        Some(Self {
            id: object.id.clone(),
            template_hash: hash_of(template),
            images: workload::images(&object.body).map(str::to_owned).collect(),
            configs: workload::configs(&object.body).into_iter().filter_map(config).collect(),
            misplaced_checksum: annotations()
                .find(|key| key.contains("checksum") && template.annotation(key).is_none())
                .cloned(),
            restarts_itself: has_reloader
                || !workload::rolls_pods(&object.id.kind)
                || object.body.text("spec.updateStrategy.type") == "OnDelete",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::helm::testing::RecordBuilder;

    #[test]
    fn a_hook_on_two_events_is_waited_for_twice() {
        let hooks = json!([{"name": "chore", "kind": "Job", "events": ["pre-upgrade", "post-upgrade", "pre-delete"]}]);
        assert_eq!(RecordBuilder::new(2).status("pending-upgrade").with("hooks", hooks).summary().waits, 3);
    }

    #[test]
    fn a_replaced_install_and_a_failed_test_are_nothing_to_go_back_to() {
        let superseded = || RecordBuilder::new(1).status("superseded");
        let test = |phase: &str| json!([{"kind": "Pod", "events": ["test"], "last_run": {"phase": phase}}]);
        assert!(superseded().with("hooks", test("Succeeded")).summary().is_good());
        assert!(!superseded().with("hooks", test("Failed")).summary().is_good());
        assert!(!superseded().with("info.description", "superseded by new release").summary().is_good());
    }
}
