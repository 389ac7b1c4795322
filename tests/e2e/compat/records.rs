//! Every form that Helm 3 and 4 have stored a release in.

use super::saved::*;
use super::*;

#[track_caller]
fn assert_reads_and_rolls_back(ns: &Namespace, helm: Helm) {
    let history = ns.run("history web -o json").ok().json();
    assert_eq!(column(&history["revisions"], "status"), json!(["superseded", "deployed"]));
    assert_eq!(changes(ns.run("diff values web -o json")), json!([["replicas", 2, 3]]));
    assert_eq!(changes(ns.run("diff manifest web -o json")), json!([["spec.replicas", 2, 3]]));

    ns.run("rollback web 1 --yes").ok();
    assert_eq!(ns.get("Deployment", "web")["spec"]["replicas"], 2);
    let history = ns.helm(helm, "history web -o json").ok().json();
    assert_eq!(column(&history, "status"), json!(["superseded", "superseded", "deployed"]));
}

/// Two revisions that Helm 3 made, each stored again as `reshape` says.
fn reshaped(reshape: impl Fn(&Record) -> Value) -> Namespace {
    let ns = Namespace::new("format");
    deploy_twice(&ns, Helm::V3, "web");
    for stored in ns.records("web") {
        ns.delete("Secret", stored.name());
        ns.plane.create(&reshape(&stored));
    }
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn helm_3_and_4_in_secrets_and_config_maps() {
    for helm in [Helm::V3, Helm::V4, Helm::V3ConfigMaps] {
        let ns = Namespace::new("driver");
        deploy_twice(&ns, helm, "web");
        assert_reads_and_rolls_back(&ns, helm);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn uncompressed_records() {
    let ns = reshaped(|stored| holding(&stored.body, stored.body.to_string().as_bytes()));
    assert_reads_and_rolls_back(&ns, Helm::V3);
}

#[test]
#[ignore = "needs a control plane"]
fn records_named_as_in_the_first_betas_of_helm_3() {
    let ns = reshaped(|stored| {
        let mut body = stored.body.clone();
        body["info"]["Description"] = body["info"].as_object_mut().unwrap().remove("description").unwrap();
        let mut early = record(&body);
        early["metadata"]["name"] = json!(format!("web.v{}", stored.revision()));
        early["type"] = json!("helm.sh/release");
        early
    });
    assert_eq!(ns.run("history web -o json").ok().json()["revisions"][1]["description"], "Upgrade complete");
    assert_reads_and_rolls_back(&ns, Helm::V3);
}

#[test]
#[ignore = "needs a control plane"]
fn a_record_that_cannot_be_read_says_why_and_spoils_only_its_row() {
    let ns = Namespace::new("corrupt");
    ns.plane.create(&record(&body(&ns.name, "good", 1)));
    ns.plane.create(&record(&body(&ns.name, "cut", 1)));
    ns.corrupt("cut", 1);
    let mut future = record(&body(&ns.name, "future", 1));
    future["type"] = json!("helm.sh/release.v2");
    ns.plane.create(&future);

    let list = ns.run("list -o json").ok().json();
    assert_eq!(row(&list, "helm/good")["state"], "ready");
    for (name, cause) in [("cut", "not valid gzip"), ("future", "helm.sh/release.v2 is not supported")] {
        assert_eq!(row(&list, &format!("helm/{name}"))["state"], "unreadable");
        ns.run(&format!("history {name}")).ok().says(cause);
        let refusal = ns.run(&format!("diff values {name}"));
        assert_eq!(refusal.exits(2).stderr.matches(cause).count(), 1);
    }
}
