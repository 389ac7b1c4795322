//! Helm 2's records, written field by field from its protobuf definitions.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::saved::gzip;
use super::*;

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    [bytes, vec![number as u8]].concat()
}

pub fn field(tag: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(content.as_ref().len() as u64), content.as_ref()].concat()
}

fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

pub fn config_map(namespace: &str, release: &str, revision: u64, status: &str, protobuf: &[u8]) -> Value {
    let labels = json!({"OWNER": "TILLER", "NAME": release, "STATUS": status, "VERSION": revision.to_string()});
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": format!("{release}.v{revision}"), "namespace": namespace, "labels": labels},
        "data": {"release": BASE64_STANDARD.encode(gzip(protobuf))},
    })
}

/// Two revisions of `release` in `tiller`, whose one Deployment is in `target`.
fn store(tiller: &Namespace, kind: &str, release: &str, target: &str) {
    for (revision, status, code) in [(1, "SUPERSEDED", 3), (2, "DEPLOYED", 1)] {
        let time = number(1, 1_550_000_000 + revision);
        let info = [field(1, number(1, code)), field(2, &time), field(3, &time), field(5, "Upgrade complete")];
        let metadata = [field(1, "app"), field(4, format!("0.{revision}.0")), field(13, "7")].concat();
        let manifest = format!(
            "---\n# Source: app/templates/deployment.yaml\napiVersion: extensions/v1beta1\nkind: Deployment\nmetadata:\n  name: {release}\nspec:\n  replicas: {revision}\n"
        );
        let protobuf = [
            field(1, release),
            field(2, info.concat()),
            field(3, [field(1, metadata), field(4, field(1, "replicas: 9\n"))].concat()),
            field(4, field(1, format!("debug: no\nreplicas: {revision}\n"))),
            field(5, manifest),
            number(7, revision),
            field(8, target),
        ];
        let mut object = config_map(&tiller.name, release, revision, status, &protobuf.concat());
        if kind == "Secret" {
            object["kind"] = json!(kind);
            object["data"]["release"] = json!(BASE64_STANDARD.encode(text(&object["data"]["release"])));
        }
        tiller.plane.create(&object);
    }
}

fn run(tiller: &Namespace, words: &str) -> Output {
    tiller.run(&format!("{words} --tiller-namespace {}", tiller.name))
}

#[test]
#[ignore = "needs a control plane"]
fn helm_2_has_history_and_diffs_but_no_rollback() {
    for kind in ["ConfigMap", "Secret"] {
        let tiller = Namespace::new("tiller");
        store(&tiller, kind, "web", "shop");
        assert_eq!(tiller.run("list -o json").ok().json()["releases"], json!([]));

        let list = run(&tiller, "list -o json").ok().json();
        let web = row(&list, "helm2/web");
        let shown = ["status", "chartVersion", "appVersion", "targetNamespace", "updated"].map(|key| text(&web[key]));
        assert_eq!(shown, ["deployed", "0.2.0", "7", "shop", "2019-02-12T19:33:22Z"]);
        let history = run(&tiller, "history web -o json").ok().json();
        assert_eq!(column(&history["revisions"], "status"), json!(["superseded", "deployed"]));
        assert_eq!(changes(run(&tiller, "diff values helm2/web -o json")), json!([["replicas", 1, 2]]));
        assert_eq!(changes(run(&tiller, "diff manifest web -o json")), json!([["spec.replicas", 1, 2]]));

        run(&tiller, "rollback web 1 --yes").exits(2).says("Helm 2");
        assert_eq!(tiller.hrtop.changes(), [""; 0]);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn what_a_migration_leaves_is_a_duplicate_that_records_only_removes() {
    let (tiller, shop) = (Namespace::new("tiller"), Namespace::new("migrated"));
    store(&tiller, "ConfigMap", "web", &shop.name);
    shop.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    assert_eq!(row(&run(&tiller, "list -o json").ok().json(), "helm2/web")["state"], "duplicate");
    let doctor = run(&tiller, "doctor -o json").exits(1).json();
    assert_eq!(doctor["findings"][0]["code"], "duplicate-release", "{doctor:#}");

    run(&tiller, "cleanup helm2/web --yes").exits(2).says("--records-only");
    run(&tiller, "cleanup helm2/web --records-only --yes").ok();
    assert_eq!(tiller.hrtop.changes(), ["delete configmaps/web.v1", "delete configmaps/web.v2"]);
    assert!(shop.has("Deployment", "web") && shop.statuses("web") == ["deployed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_legacy_helm_release_claims_its_helm_2_records() {
    let tiller = Namespace::new("tiller");
    let release = unique("web");
    store(&tiller, "ConfigMap", &release, &tiller.name);
    tiller.helmrelease(Engine::Legacy, "web", json!({"releaseName": release, "helmVersion": "v2"}));
    let list = run(&tiller, "list -o json").ok().json();
    assert_eq!((refs(&list), &row(&list, "legacy/web")["revision"]), (vec!["legacy/web"], &json!(2)));
    run(&tiller, &format!("cleanup {release} --records-only --yes")).exits(2).says("manages");
}
