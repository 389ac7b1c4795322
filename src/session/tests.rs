//! A whole session against the in-memory API: what is published, what is read again, and what the reader notes.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::cluster::{Connection, Memory, Mutation, Write};
use crate::diagnose::checks;
use crate::flux::testing::HrBuilder;
use crate::helm::testing::RecordBuilder;
use crate::json::Json;
use crate::store::Freshness;

fn start(memory: Memory) -> Session {
    Session::start(Connection::for_tests(memory), ClusterId::default(), 1, &Options::for_tests())
}

fn record(name: &str) -> Value {
    RecordBuilder::new(1).with("name", name).secret()
}

fn values(text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values", "namespace": "shop"}, "data": {"values.yaml": text}})
}

async fn patch(session: &Session, object: Value) {
    let client = session.shared.client();
    let address = client.resource(object.text("apiVersion"), object.kind()).await.unwrap().at("shop", object.name());
    client.write(&Write::new(&address, Mutation::MergePatch(object))).await.unwrap();
}

/// The release, once all has been read and its row is as wanted.
async fn until(session: &Session, name: &str, is_wanted: impl Fn(&Row) -> bool) -> Arc<Diagnosed> {
    let find = |snapshot: &Snapshot| {
        snapshot.releases.iter().find(|it| it.row.id.name() == name && is_wanted(&it.row)).cloned()
    };
    let mut snapshots = session.snapshots();
    let waiting = snapshots.wait_for(|snapshot| snapshot.is_settled && find(snapshot).is_some());
    // The next tick would mend a row that was missed, so the wait ends before it.
    find(&tokio::time::timeout(Duration::from_secs(9), waiting).await.unwrap().unwrap()).unwrap()
}

#[tokio::test]
async fn a_change_reaches_the_rows_that_depend_on_it_and_no_others() {
    let waiting = HrBuilder::new("api").with("spec.dependsOn", json!([{"name": "db"}])).condition(
        "Ready",
        "False",
        "DependencyNotReady",
        "not ready",
        60,
    );
    let session = start(Memory::new(vec![HrBuilder::new("db").0, waiting.0, HrBuilder::new("other").0]));
    let (api, other) = (until(&session, "api", |_| true).await, until(&session, "other", |_| true).await);

    patch(
        &session,
        HrBuilder::new("db").with("spec.suspend", true).condition("Ready", "Unknown", "Progressing", "", 1).0,
    )
    .await;
    let blocked = until(&session, "api", |row| row.why.contains("suspended")).await;
    assert_ne!(blocked.row.version, api.row.version);
    assert!(Arc::ptr_eq(&other, &until(&session, "other", |_| true).await));
}

#[tokio::test]
async fn a_release_is_examined_again_when_its_values_change_and_a_reader_keeps_its_first_answer() {
    let hr =
        HrBuilder::new("web").at_revision(1).with("spec.valuesFrom", json!([{"kind": "ConfigMap", "name": "values"}]));
    let session = start(Memory::new(vec![hr.0.clone(), record("web"), values("{}")]));
    let has_new_values = |row: &Row| row.finding(checks::values_not_applied::CODE).is_some();
    until(&session, "web", |row| !has_new_values(row)).await;
    let reader = || session.shared.release_reader(Freshness::Cached);
    let earlier = reader();
    earlier.desired(&hr.build(), None, false).await;

    patch(&session, values("replicas: 3")).await;
    until(&session, "web", has_new_values).await;
    assert_eq!(earlier.desired(&hr.build(), None, false).await.values, json!({}));
    assert_eq!(reader().desired(&hr.build(), None, false).await.values, json!({"replicas": 3}));
}

#[tokio::test]
async fn releases_that_share_an_object_each_name_all_the_others_in_order() {
    let session = start(Memory::new(["c", "a", "b"].map(record).into()));
    for (name, others) in [("a", ["shop/b", "shop/c"]), ("b", ["shop/a", "shop/c"]), ("c", ["shop/a", "shop/b"])] {
        let shared = until(&session, name, |row| row.finding(checks::shared_objects::CODE).is_some()).await;
        let named = shared.row.findings[0].evidence.iter().map(|text| text.rsplit(' ').next().unwrap());
        assert_eq!(Vec::from_iter(named), others.repeat(2));
    }
}

#[tokio::test]
async fn a_release_has_no_helm_release_only_if_those_could_be_listed() {
    let listed = until(&start(Memory::new(vec![record("web")])), "web", |_| true).await;
    assert!(matches!(listed.release.hr.known(), Ok(None)));
    let not_in_file = until(&start(Memory::of_dump(vec![record("web")])), "web", |_| true).await;
    assert!(not_in_file.release.hr.known().is_err());
}
