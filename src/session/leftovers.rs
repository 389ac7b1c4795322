//! Looks for what a deployed release has left lying around: stray objects, and settings that have no effect.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::*;
use serde_json::Value;

use super::examine::Examiner;
use crate::cluster::{Address, Client, Error, Read, Resource, Result};
use crate::diagnose::{IdleSetting, Stray};
use crate::flux::{HelmRelease, Owner, Ownership, idle_post_renderers};
use crate::helm::{Object, Record, Status, Summary, crds_in};
use crate::json::Json;
use crate::k8s::{HOOK, ObjectId, has_keep_policy, managed_fields};
use crate::store::{Store, cpu_pool};

/// No more objects than this are read to see whether they are strays.
const MOST_CANDIDATES: usize = 50;

struct Candidate {
    api_version: String,
    /// The failed revision that lists it.
    made_by: Option<u32>,
}

impl Examiner<'_> {
    pub async fn find_leftovers(&mut self) {
        let Some(newest) = self.newest() else { return };
        let is_highest = self.release.newest().is_some_and(|record| record.uid == newest.meta.uid);
        if !is_highest || newest.status != Status::Deployed || newest.unparsed.is_some() {
            return;
        }
        let client = self.reader.client();
        let strays = find_strays(client, self.store, &self.result.seen.revisions).await;
        let mut strays = self.unless_unread("the stray objects", strays).unwrap_or_default();
        if !strays.is_empty()
            && let Some(record) = self.body(&newest.meta).await
        {
            // The chart may count on what a failed revision has made.
            strays.retain(|(address, _)| !record.all_manifests().flat_map(|it| &it.objects).any(|it| it.uses(address)));
            self.result.seen.strays = strays.into_iter().map(|(_, stray)| stray).collect();
        }

        let is_rendered_so =
            |hr: &&Arc<HelmRelease>| hr.post_renders && hr.is_ready() && hr.changed_settings.is_empty();
        let hr = self.release.hr.found().filter(is_rendered_so);
        // The first revision installs the CRDs itself.
        let may_skip_crds = newest.has_crds && newest.revision() > 1 && !client.is_dump();
        if hr.is_none() && !may_skip_crds {
            return;
        }
        let Some(record) = self.body(&newest.meta).await else { return };
        self.result.seen.idle_settings.extend(hr.into_iter().flat_map(|hr| idle_patches(hr, &record)));
        if may_skip_crds {
            let in_chart = cpu_pool::run(move || chart_crds(&record)).await.unwrap_or_default();
            let skipped = skipped_crds(client, in_chart).await;
            let skipped = self.unless_unread("the CRDs", skipped).unwrap_or_default();
            self.result.seen.idle_settings.extend(skipped);
        }
    }
}

/// `revisions` are newest first, and the newest is deployed.
async fn find_strays(client: &Client, store: &Store, revisions: &[Arc<Summary>]) -> Result<Vec<(Address, Stray)>> {
    let Some((newest, earlier)) = revisions.split_first() else { return Ok(Vec::new()) };
    let ours = [Owner::release(&newest.namespace, &newest.meta.key.name)];
    let mut strays = Vec::new();
    for (id, candidate) in candidates(store, newest, earlier).into_iter().take(MOST_CANDIDATES) {
        let resource = match client.nearest_resource(&candidate.api_version, &id.kind).await {
            Ok(resource) => resource,
            Err(Error::NotServed(_) | Error::NotInFile) => continue,
            Err(error) => return Err(error),
        };
        // A manifest gives a cluster-wide custom object a namespace too, so one in another namespace is the same.
        if !resource.namespaced && newest.objects.iter().any(|it| it.id.kind == id.kind && it.id.name == id.name) {
            continue;
        }
        let address = resource.at(&id.namespace, &id.name);
        let live = match client.read(&address, &Read::Metadata).await {
            Ok(Some(live)) => live,
            Ok(None) | Err(Error::NotInFile) => continue,
            Err(error) => return Err(error),
        };
        if Ownership::of(&live, &ours) == Ownership::Ours && stands_alone(&live) {
            let made_by = candidate.made_by;
            let is_from_helm = made_by.is_some() || managed_fields::helm_manager(&live).is_some();
            strays.push((address, Stray { id, made_by, is_kept: has_keep_policy(&live), is_from_helm }));
        }
    }
    Ok(strays)
}

fn candidates(store: &Store, newest: &Summary, earlier: &[Arc<Summary>]) -> BTreeMap<ObjectId, Candidate> {
    // A kind can move to another group and stay the same object.
    let is_listed = |id: &ObjectId| {
        newest
            .objects
            .iter()
            .any(|it| it.id.kind == id.kind && it.id.name == id.name && it.id.namespace == id.namespace)
    };
    let mut candidates = BTreeMap::new();
    let mut other_namespaces = BTreeSet::new();
    for workload in store.workloads.annotated_for(&newest.namespace, &newest.meta.key.name) {
        let key = &workload.key;
        let id = ObjectId {
            kind: key.kind.to_string(),
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            group: "apps".into(),
        };
        if !is_listed(&id) && key.namespace != newest.namespace {
            other_namespaces.insert(&key.namespace);
        }
        candidates.insert(id, Candidate { api_version: "apps/v1".into(), made_by: None });
    }
    // A workload in the wrong namespace seldom comes alone.
    for namespace in other_namespaces {
        for listed in newest.objects.iter().filter(|listed| listed.id.namespace == newest.namespace) {
            let id = ObjectId { namespace: namespace.clone(), ..listed.id.clone() };
            candidates.insert(id, Candidate { api_version: listed.api_version.clone(), made_by: None });
        }
    }
    // An upgrade deletes only what the last deployed revision listed, so it misses what a failed one added.
    for failed in earlier.iter().filter(|revision| revision.has_failed()) {
        for listed in &failed.objects {
            let candidate = Candidate { api_version: listed.api_version.clone(), made_by: Some(failed.revision()) };
            candidates.insert(listed.id.clone(), candidate);
        }
    }
    candidates.retain(|id, _| !is_listed(id));
    candidates
}

/// Whether nothing else is going to remove it.
fn stands_alone(live: &Value) -> bool {
    live.at("metadata.deletionTimestamp").is_null()
        && live.items("metadata.ownerReferences").is_empty()
        && live.annotation(HOOK).is_none()
}

fn idle_patches(hr: &HelmRelease, record: &Record) -> Vec<IdleSetting> {
    let objects: Vec<&Object> = record.all_manifests().flat_map(|manifest| &manifest.objects).collect();
    idle_post_renderers(&hr.object(), &objects).into_iter().map(IdleSetting::PostRenderer).collect()
}

/// The CRDs in the chart's `crds` folder. Reading them is slow, so this is for the CPU pool.
fn chart_crds(record: &Record) -> Vec<Value> {
    let files = record.body.items("chart.files").iter().filter(|file| file.text("name").starts_with("crds/"));
    files.flat_map(|file| crds_in(&BASE64_STANDARD.decode(file.text("data")).unwrap_or_default())).collect()
}

async fn skipped_crds(client: &Client, in_chart: Vec<Value>) -> Result<Vec<IdleSetting>> {
    let mut skipped = Vec::new();
    for crd in in_chart {
        // A CRD that is not there at all may have been left out on purpose.
        let Some(live) = client.get(&Resource::CRD.at("", crd.name())).await? else { continue };
        if let Some(lacks) = first_gap(&crd, &live) {
            skipped.push(IdleSetting::SkippedCrd { name: crd.name().into(), lacks });
        }
    }
    Ok(skipped)
}

/// A version or a field that the chart's CRD has and the live one lacks. A newer live CRD is fine.
fn first_gap(chart: &Value, live: &Value) -> Option<String> {
    for version in chart.items("spec.versions").iter().filter(|version| version.flag("storage")) {
        let name = version.text("name");
        let Some(served) = live.items("spec.versions").iter().find(|it| it.text("name") == name) else {
            let is_live_newer = live
                .items("spec.versions")
                .iter()
                .any(|it| chart.items("spec.versions").iter().all(|known| known.text("name") != it.text("name")));
            return (!is_live_newer).then(|| format!("version {name}"));
        };
        if let Some(field) = missing_field(version.at("schema.openAPIV3Schema"), served.at("schema.openAPIV3Schema")) {
            return Some(format!("the field {field} in {name}"));
        }
    }
    None
}

fn missing_field(wanted: &Value, live: &Value) -> Option<String> {
    for (name, schema) in wanted.entries("properties") {
        let Some(present) = live.at("properties").get(name) else { return Some(name.clone()) };
        if let Some(below) = missing_field(schema, present) {
            return Some(format!("{name}.{below}"));
        }
    }
    missing_field(wanted.get("items")?, live.get("items")?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The last version is the stored one, and has these fields in its spec.
    fn crd(versions: &[&str], fields: &[&str]) -> Value {
        let fields: serde_json::Map<String, Value> = fields.iter().map(|name| (name.to_string(), json!({}))).collect();
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}});
        let version = |name: &&str| json!({"name": name, "storage": Some(name) == versions.last(), "schema": schema});
        json!({"spec": {"versions": versions.iter().map(version).collect::<Value>()}})
    }

    #[test]
    fn only_a_live_crd_that_is_behind_the_chart_has_a_gap() {
        for (chart, live, expected) in [
            (crd(&["v1"], &["a"]), crd(&["v1"], &["a"]), None),
            (crd(&["v1"], &["a", "b"]), crd(&["v1"], &["a"]), Some("the field spec.b in v1")),
            (crd(&["v1", "v2"], &["a"]), crd(&["v1"], &["a"]), Some("version v2")),
            (crd(&["v1"], &["a"]), crd(&["v1"], &["a", "b"]), None),
            (crd(&["v1"], &["a"]), crd(&["v2"], &["a"]), None),
        ] {
            assert_eq!(first_gap(&chart, &live).as_deref(), expected, "{chart} {live}");
        }
    }
}
