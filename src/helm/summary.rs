//! The little that background checks keep of a record once its body is dropped.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::chart_use::unknown_values;
use super::hook::{Hook, HookEvent, HookPhase};
use super::manifest::{Manifest, Object};
use super::merge;
use super::record::Record;
use super::storage::{RecordMeta, Status};
use crate::json::{FieldPath, Json, hash_of, map_scalars, plain, walk};
use crate::k8s::{ApplierLabels, ImageName, ObjectId, non_empty, workload};

/// What Helm and Flux allow each wait unless told otherwise.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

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
        let wanted = wanted.trim_start_matches('v');
        self.version.trim_start_matches('v') == wanted || self.plain_version().trim_start_matches('v') == wanted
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
    /// As for a `Record`.
    pub copied_to: Option<String>,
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
    /// The values that are set, and that the chart does not seem to read.
    pub unknown_values: Box<[FieldPath]>,
    pub manifest_hash: u64,
    /// The namespace and name of the HelmRelease that rendered it.
    pub origin: Option<(String, String)>,
    /// Flux's own controller wrote the record.
    pub is_by_flux: bool,
    pub objects: Vec<ListedObject>,
    pub hooks: Box<[ListedHook]>,
    pub workloads: Vec<Workload>,
    /// The images of all its objects that have a pod template.
    pub images: Box<[ListedImage]>,
    /// The Secrets that its pods read, by namespace and name.
    pub secrets_used: Box<[(String, String)]>,
    /// Why a document could not be read, if any could not.
    pub unparsed: Option<String>,
    pub failed_hook: Option<String>,
    /// How many times its action may use up the timeout: once for each hook it waits for, and once for the rollout.
    pub waits: u32,
    /// The same for a whole pass of Flux, which may upgrade, test and then roll back.
    pub waits_in_a_pass: u32,
    pub has_failed_test: bool,
    /// Its chart has a `crds` folder.
    pub has_crds: bool,
}

pub struct ListedObject {
    pub id: ObjectId,
    pub api_version: String,
}

pub struct ListedHook {
    pub id: ObjectId,
    pub runs_on_upgrade: bool,
}

impl ListedHook {
    fn all_of(hook: &Hook) -> impl Iterator<Item = Self> {
        let runs_on_upgrade = hook.runs_on(HookEvent::PreUpgrade) || hook.runs_on(HookEvent::PostUpgrade);
        hook.manifest.objects.iter().map(move |object| Self { id: object.id.clone(), runs_on_upgrade })
    }
}

pub struct Workload {
    pub id: ObjectId,
    pub template_hash: u64,
    /// The chart sets its replicas to zero.
    pub wants_no_pods: bool,
    pub images: Vec<String>,
    /// The release's own ConfigMaps and Secrets that its pods read, with a hash of their content.
    pub configs: Vec<(ObjectId, u64)>,
    /// A checksum annotation on the workload itself, where it restarts nothing.
    pub misplaced_checksum: Option<String>,
    /// Something other than Helm is expected to restart it.
    pub restarts_itself: bool,
}

pub struct ListedImage {
    pub image: String,
    /// The release's own values give its tag, and not the chart.
    pub is_chosen: bool,
}

impl ListedImage {
    fn all_of(record: &Record) -> Box<[Self]> {
        let images = record.manifest().objects.iter().flat_map(|object| workload::images(&object.body));
        let mut listed: Vec<Self> = Vec::new();
        for image in images {
            if listed.iter().all(|known| known.image != image) {
                listed.push(Self { image: image.into(), is_chosen: false });
            }
        }
        walk(record.values(), &mut |value| {
            let Some(text) = value.as_str().map(Cow::from).or(value.as_number().map(|it| it.to_string().into())) else {
                return;
            };
            let tag = text.split('@').next();
            for known in &mut listed {
                known.is_chosen |= known.image == text || ImageName::of(&known.image).tag == tag;
            }
        });
        listed.into()
    }
}

impl Summary {
    pub fn of(record: &Record) -> Self {
        let manifest = record.manifest();
        let hooks = record.hooks();
        let listed = |object: &Object| ListedObject { id: object.id.clone(), api_version: object.api_version().into() };
        Self {
            meta: record.meta.clone(),
            status: record.status(),
            namespace: record.namespace().into(),
            copied_to: record.copied_to.clone(),
            chart: ChartRef::of(record),
            deployed_at: record.deployed_at(),
            deleted_at: record.body.time("info.deleted"),
            description: record.description().into(),
            stored_bytes: record.stored_bytes,
            values_hash: Self::hash_values(record.values()),
            untyped_values_hash: hash_of(&map_scalars(record.values(), &|scalar| plain(scalar).into())),
            chart_hash: chart_hash(record.body.at("chart")),
            unknown_values: unknown_values(record.body.at("chart"), record.values()).into(),
            manifest_hash: manifest_hash(manifest),
            origin: origin(record),
            is_by_flux: record.is_by_flux(),
            objects: manifest.objects.iter().map(listed).collect(),
            hooks: hooks.iter().flat_map(ListedHook::all_of).collect(),
            workloads: manifest.objects.iter().filter_map(|object| Workload::of(object, manifest)).collect(),
            images: ListedImage::all_of(record),
            secrets_used: secrets_used(record).into_iter().collect(),
            unparsed: manifest.unparsed.first().map(|document| format!("{}: {}", document.source, document.cause)),
            failed_hook: hooks
                .iter()
                .find(|hook| delayed_release(hook))
                .map(|hook| format!("{}/{}", hook.kind, hook.name)),
            waits: 1 + awaited_runs_in_flight(hooks, record.status()),
            waits_in_a_pass: 2 + awaited_runs(hooks),
            has_crds: record.body.items("chart.files").iter().any(|file| file.text("name").starts_with("crds/")),
            has_failed_test: hooks.iter().any(is_failed_test),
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

    /// Whether the two differ in nothing but the build that Flux appends to the chart's version.
    pub fn has_content_of(&self, other: &Self) -> bool {
        let has_same_inputs = (self.chart_hash, self.values_hash, self.chart.plain_version())
            == (other.chart_hash, other.values_hash, other.chart.plain_version());
        has_same_inputs && (self.chart != other.chart || self.manifest_hash == other.manifest_hash || self.has_failed())
    }

    /// The revision that it says it went back to. Users can overwrite the description, so this is a hint.
    pub fn rollback_of(&self) -> Option<u32> {
        self.description.strip_prefix("Rollback to ")?.split_whitespace().next()?.parse().ok()
    }

    /// A rollback that has failed counts too, although it no longer says where to.
    pub fn is_rollback(&self) -> bool {
        self.description.starts_with("Rollback ")
    }

    /// A later rollback relabels a failed revision as superseded, but leaves its description.
    pub fn has_failed(&self) -> bool {
        self.status == Status::Failed
            || self.description.contains("failed:")
            || self.description.starts_with("Release unlocked")
    }

    pub fn began_at(&self) -> Option<Timestamp> {
        if self.status == Status::Uninstalling && self.deleted_at.is_some() {
            return self.deleted_at;
        }
        self.deployed_at.or(self.meta.created)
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

    pub fn is_bad(&self) -> bool {
        self.has_failed() || self.has_failed_test
    }

    /// Whether it is a revision to go back to: it was applied whole, and no test of it failed.
    pub fn is_good(&self) -> bool {
        self.has_worked() && !self.has_failed_test
    }
}

fn secrets_used(record: &Record) -> BTreeSet<(String, String)> {
    let mut used = BTreeSet::new();
    for object in record.all_manifests().flat_map(|manifest| &manifest.objects) {
        let namespace = non_empty(&object.id.namespace).unwrap_or(record.home());
        used.extend(workload::secrets_read(&object.body).into_iter().map(|name| (namespace.to_owned(), name)));
    }
    // A hook's Secret is often deleted once the hook has run, and the record has all that it held.
    for object in record.hooks().iter().filter(|hook| hook.kind == "Secret").flat_map(|hook| &hook.manifest.objects) {
        used.remove(&(object.id.namespace.clone(), object.id.name.clone()));
    }
    used
}

fn chart_hash(chart: &Value) -> u64 {
    let files = chart.items("templates").iter().chain(chart.items("files"));
    let files: Vec<(&str, &str)> = files.map(|file| (file.text("name"), file.text("data"))).collect();
    hash_of(&(files, chart.at("values")))
}

/// The order of the documents does not count.
fn manifest_hash(manifest: &Manifest) -> u64 {
    let mut documents: Vec<u64> = manifest.objects.iter().map(|object| hash_of(&object.body)).collect();
    documents.extend(manifest.unparsed.iter().map(|document| hash_of(&document.text)));
    documents.sort_unstable();
    hash_of(&documents)
}

/// Flux's post-renderer labels every object, so labels that only some have were pasted from elsewhere.
fn origin(record: &Record) -> Option<(String, String)> {
    let mut labels = record.manifest().objects.iter().map(|object| ApplierLabels::HELM_RELEASE.read(&object.body));
    let (namespace, name) = labels.next()??;
    (record.is_by_flux() || labels.all(|other| other == Some((namespace, name))))
        .then(|| (namespace.into(), name.into()))
}

fn delayed_release(hook: &Hook) -> bool {
    !hook.runs_on(HookEvent::Test) && matches!(hook.last_phase(), Some(HookPhase::Failed | HookPhase::Running))
}

fn is_failed_test(hook: &Hook) -> bool {
    hook.runs_on(HookEvent::Test) && hook.last_phase() == Some(HookPhase::Failed)
}

/// Helm waits only for hooks that run to an end.
fn is_awaited(hook: &Hook) -> bool {
    matches!(hook.kind.as_str(), "Job" | "Pod")
}

/// A hook runs once for each of its events.
fn awaited_runs(hooks: &[Hook]) -> u32 {
    let runs: usize = hooks.iter().filter(|hook| is_awaited(hook)).map(|hook| hook.events.len()).sum();
    u32::try_from(runs).unwrap_or(u32::MAX / 2)
}

/// The same, but only for the events of the action that is under way.
fn awaited_runs_in_flight(hooks: &[Hook], status: Status) -> u32 {
    let events = match status {
        Status::PendingInstall => [HookEvent::PreInstall, HookEvent::PostInstall],
        Status::PendingUpgrade => [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
        Status::PendingRollback => [HookEvent::PreRollback, HookEvent::PostRollback],
        Status::Uninstalling => [HookEvent::PreDelete, HookEvent::PostDelete],
        Status::Unknown | Status::Deployed | Status::Superseded | Status::Failed | Status::Uninstalled => return 0,
    };
    let mut runs = 0;
    for hook in hooks.iter().filter(|hook| is_awaited(hook)) {
        for event in events {
            runs += u32::from(hook.runs_on(event));
        }
    }
    runs
}

impl Workload {
    /// Returns `None` for an object that runs no pods.
    fn of(object: &Object, manifest: &Manifest) -> Option<Self> {
        let template = workload::pod_template(&object.body);
        if template.is_null() {
            return None;
        }
        let is_restarted_by_helm =
            workload::rolls_pods(&object.id.kind) && object.body.text("spec.updateStrategy.type") != "OnDelete";
        Some(Self {
            id: object.id.clone(),
            template_hash: hash_of(template),
            wants_no_pods: object.body.int("spec.replicas") == Some(0),
            images: workload::images(&object.body).map(str::to_owned).collect(),
            configs: config_hashes(object, manifest),
            misplaced_checksum: misplaced_checksum(&object.body, template),
            restarts_itself: !is_restarted_by_helm || has_reloader(&object.body, template),
        })
    }
}

fn config_hashes(object: &Object, manifest: &Manifest) -> Vec<(ObjectId, u64)> {
    let mut hashes = Vec::new();
    for (kind, name) in workload::configs(&object.body) {
        let namespace = object.id.namespace.clone();
        let id = ObjectId { kind, name, namespace, group: String::new() };
        if let Some(config) = manifest.find(&id) {
            let stored = merge::prepared(&config.body);
            hashes.push((id, hash_of(&(stored.at("data"), stored.at("binaryData")))));
        }
    }
    hashes
}

fn annotation_keys(object: &Value) -> impl Iterator<Item = &String> {
    object.entries("metadata.annotations").map(|(key, _)| key)
}

fn misplaced_checksum(object: &Value, template: &Value) -> Option<String> {
    annotation_keys(object).find(|key| key.contains("checksum") && template.annotation(key).is_none()).cloned()
}

/// Whether a controller or a sidecar looks after changes to its configuration.
fn has_reloader(object: &Value, template: &Value) -> bool {
    annotation_keys(object).any(|key| key.contains("reloader.stakater.com/") || key.starts_with("wave.pusher.com/"))
        || template.items("spec.containers").iter().any(|container| container.text("name").contains("reload"))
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
