//! `list`, names and selectors, and behaving well in a shell.

use super::saved::{body, record};
use super::*;

#[test]
#[ignore = "needs a control plane"]
fn list_agrees_with_helm() {
    let (ns, other) = (Namespace::new("agree"), Namespace::new("agree"));
    deploy_twice(&ns, Helm::V4, "web");
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.deploy(Helm::V3, "api", &Chart::app(), json!({}));
    ns.deploy_failing(Helm::V3, "api", &Chart::app().version("2.0.0"), json!({}));
    other.deploy(Helm::V3, "web", &Chart::app().name("other"), json!({}));
    other.helm(Helm::V3, "uninstall web --keep-history").ok();
    for revision in [9, 10] {
        other.plane.create(&record(&body(&other.name, "dotted.v1", revision)));
    }
    other.restate("dotted.v1", 10, "pending-upgrade", 1);

    let summarised = |rows: &Value, line: &dyn Fn(&Value) -> String| {
        let is_ours = |row: &&Value| row["namespace"] == *ns.name || row["namespace"] == *other.name;
        let line = |row: &Value| format!("{} {} {} {}", row["namespace"], row["name"], row["status"], line(row));
        items(rows).iter().filter(is_ours).map(line).collect::<std::collections::BTreeSet<_>>()
    };
    let theirs = summarised(&ns.helm(Helm::V3, "list -A --all --max 0 -o json").ok().json(), &|row| {
        format!("{} {} {}", text(&row["revision"]), text(&row["chart"]), text(&row["app_version"]))
    });
    let ours = summarised(&ns.hrtop.run("list -A -o json").ok().json()["releases"], &|row| {
        format!(
            "{} {}-{} {}",
            row["revision"],
            text(&row["chart"]),
            text(&row["chartVersion"]),
            text(&row["appVersion"])
        )
    });
    assert_eq!((ours.len(), &ours), (4, &theirs));
}

#[test]
#[ignore = "needs a control plane"]
fn list_fetches_no_secret_but_the_records_that_it_checks() {
    let ns = Namespace::new("frugal");
    for (release, revision) in [("web", 1), ("web", 2), ("plain", 1), ("plain", 2)] {
        let mut body = body(&ns.name, release, revision);
        body["info"]["first_deployed"] = body["info"]["last_deployed"].clone();
        ns.plane.create(&record(&body));
    }
    ns.helmrelease(Engine::New, "web", json!({}));
    let proxy = Proxy::new(&ns.plane);
    ns.hrtop.through(&proxy).run(&format!("list -n {}", ns.name)).ok();
    let with_bodies = proxy.calls().into_iter().filter(|call| {
        ["/secrets", "/configmaps"].iter().any(|kind| call.path().contains(kind))
            && !call.header("accept").contains("PartialObjectMetadata")
    });
    let with_bodies: Vec<_> = with_bodies.map(|call| call.path().to_owned()).collect();
    assert!(with_bodies.contains(&ns.path("Secret", "sh.helm.release.v1.plain.v2")));
    let others = with_bodies.iter().filter(|path| !path.contains("/sh.helm.release.v1."));
    assert_eq!(
        others.filter(|path| path.contains(&ns.name) || !path.contains("/namespaces/")).count(),
        0,
        "{with_bodies:?}"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn reading_sends_no_write_verb() {
    let ns = Namespace::new("browse");
    deploy_twice(&ns, Helm::V4, "web");
    ns.helmrelease(Engine::New, "web", json!({}));
    let diffs = ["values", "manifest", "chart", "desired", "live"].map(|what| format!("diff {what} web"));
    for words in
        ["list", "history web", "doctor --live", "timeline", "report web"].map(String::from).iter().chain(&diffs)
    {
        let output = ns.run(words);
        assert!(matches!(output.code, Some(0 | 1)), "{output}");
    }
    let requests = ns.hrtop.requests();
    assert!(requests.len() > 10 && !requests.iter().any(AuditEntry::has_write_verb), "{requests:#?}");
}

#[test]
#[ignore = "needs a control plane"]
fn an_ambiguous_name_lists_its_candidates_and_a_prefix_settles_it() {
    let (ns, other) = (Namespace::new("twins"), Namespace::new("twins"));
    for (place, release, revision) in [(&ns, "web", 1), (&ns, "new", 2), (&ns, "old", 3), (&other, "web", 4)] {
        place.plane.create(&record(&body(&place.name, release, revision)));
    }
    ns.helmrelease(Engine::Old, "web", json!({"releaseName": "new"}));
    ns.helmrelease(Engine::Legacy, "web", json!({"releaseName": "old"}));
    ns.run("history web").exits(2).says("ambiguous").says("hr/web").says("legacy/web").says("helm/web");
    ns.hrtop.run("history helm/web").exits(2).says(&format!("-n {}", ns.name)).says("ambiguous");
    for (name, revision) in [("helm/web", 1), ("hr/web", 2), ("new", 2), ("legacy/web", 3)] {
        assert_eq!(
            ns.run(&format!("history {name} -o json")).ok().json()["revisions"][0]["revision"],
            revision,
            "{name}"
        );
    }
    other.run("history we").exits(2).says("no release matches we").says("did you mean");
}

#[test]
#[ignore = "needs a control plane"]
fn one_name_in_both_drivers_is_told_apart_and_either_can_be_cleaned_up() {
    let ns = Namespace::new("drivers");
    ns.deploy(Helm::V3ConfigMaps, "web", &Chart::app(), json!({}));
    deploy_twice(&ns, Helm::V3, "web");
    for command in ["history web", "history helm/web", "cleanup web --yes"] {
        ns.run(command).exits(2).says("helm.secret/web").says("helm.configmap/web");
    }
    for (name, count) in [("helm.configmap/web", 1), ("helm.secret/web", 2)] {
        let history = ns.run(&format!("history {name} -o json")).ok().json();
        assert_eq!(history["revisions"].as_array().unwrap().len(), count, "{name}");
    }

    let shared = ns.get("Deployment", "web");
    ns.run("cleanup helm.configmap/web --unmanaged --yes").ok();
    let left: Vec<_> = ns.records("web").into_iter().map(|record| record.object["kind"].clone()).collect();
    assert_eq!(left, ["Secret", "Secret"]);
    assert_eq!(ns.get("Deployment", "web"), shared);
}

#[test]
#[ignore = "needs a control plane"]
fn a_namespace_that_starts_like_a_prefix_settles_nothing() {
    let ns = Namespace::new("helm-system");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    for name in ["first", "second"] {
        ns.helmrelease(Engine::New, name, json!({"releaseName": "web"}));
    }
    ns.run(&format!("suspend {}/web --yes", ns.name)).exits(2).says("hr/first").says("hr/second");
}

#[test]
#[ignore = "needs a control plane"]
fn a_workload_or_its_pod_finds_the_release() {
    let ns = Namespace::new("paged");
    ns.deploy(Helm::V3, "shop", &Chart::app(), json!({"fullnameOverride": "checkout"}));
    let deployment = ns.get("Deployment", "checkout");
    let owned = |owner: &Value, name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": owner["kind"], "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]});
        json!({"name": name, "namespace": ns.name, "ownerReferences": [owner]})
    };
    let spec = json!({"selector": deployment["spec"]["selector"], "template": deployment["spec"]["template"]});
    let set = ns.plane.create(
        &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": owned(&deployment, "set"), "spec": spec}),
    );
    ns.plane.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": owned(&set, "running"), "spec": spec["template"]["spec"]}));

    for name in
        ["deployment/checkout", "deploy/checkout", "deployments.apps/checkout", "pod/running", "pod/checkout-5d9c-gone"]
    {
        assert_eq!(ns.run(&format!("history {name} -o json")).ok().json()["ref"], "helm/shop", "{name}");
    }
    ns.run("history pod/stranger").exits(2).says("no release matches");
    ns.run("rollback deployment/checkout 1 --yes").exits(2).says("release's own name");
}

#[test]
#[ignore = "needs a control plane"]
fn a_selector_narrows_the_view_and_makes_no_orphans() {
    let ns = Namespace::new("labels");
    ns.try_deploy(Helm::V3, "plain", &Chart::empty(), json!({}), "--labels team=data").ok();
    ns.deploy(Helm::V3, "web", &Chart::app().made_by_flux(&ns.name, "web"), json!({}));
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.edit("HelmRelease", "web", json!({"metadata": {"labels": {"team": "shop"}}}));
    for (selector, expected) in [("team=shop", &["hr/web"][..]), ("team!=shop", &["helm/plain"]), ("!team", &[])] {
        assert_eq!(refs(&ns.run(&format!("list -l {selector} -o json")).ok().json()), expected, "{selector}");
    }
    ns.run("list -l team=a=b").exits(2).says("not a label selector");
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    for words in ["list --demo -o json", "completions bash", "man", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Hrtop::offline().command(words).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{words}");
    }
}

#[test]
fn completions_and_the_manual_need_no_cluster() {
    let hrtop = Hrtop::offline();
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        hrtop.run(&format!("completions {shell}")).ok().says("rollback").says("tiller-namespace");
    }
    let complete = r#"eval "$($0 completions bash)"; COMP_WORDS=(hrtop rollb); COMP_CWORD=1; _hrtop hrtop rollb hrtop; echo "${COMPREPLY[@]}""#;
    assert_eq!(run_in_shell(&hrtop, complete).ok().stdout, "rollback\n");
    hrtop.run("man").ok().says(".TH hrtop 1").says("rollback");
}

#[test]
#[ignore = "needs a control plane"]
fn as_a_kubectl_plugin_it_still_writes_under_its_own_name() {
    let ns = Namespace::new("plugin");
    ns.helmrelease(Engine::New, "web", json!({}));
    let kubectl = std::env::var("HRTOP_TEST_KUBECTL").unwrap();
    let script = format!("ln -s $0 kubectl-hrtop; PATH=$PWD:$PATH {kubectl} hrtop suspend web -n {} --yes", ns.name);
    run_in_shell(&ns.hrtop, &script).ok();
    let hr = ns.get("HelmRelease", "web");
    let owns_suspend = |entry: &&Value| entry["fieldsV1"]["f:spec"]["f:suspend"].is_object();
    // kustomize-controller would undo a suspend whose manager starts with `kubectl`.
    assert_eq!(items(&hr["metadata"]["managedFields"]).iter().find(owns_suspend).unwrap()["manager"], "hrtop");
}
