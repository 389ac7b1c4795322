//! Users who may see or do only part of it, and the two roles in assets/rbac.

use super::saved::{body, made_by_flux, record};
use super::*;

pub const VIEWER: &str = include_str!("../../../assets/rbac/viewer.yaml");
const OPERATOR: &str = include_str!("../../../assets/rbac/operator.yaml");

fn rules(role: &str) -> Value {
    serde_yaml::from_str::<Value>(role).unwrap()["rules"].take()
}

/// Someone with exactly that role in these namespaces. An empty one is the whole cluster.
pub fn holder_of(role: &str, namespaces: &[&str]) -> Hrtop {
    let user = Hrtop::restricted(&ControlPlane::shared());
    namespaces.iter().for_each(|namespace| user.grant(namespace, rules(role)));
    user
}

fn viewer_without(resource: &str) -> Hrtop {
    let mut rules = rules(VIEWER).as_array().unwrap().clone();
    rules.iter_mut().for_each(|rule| rule["resources"].as_array_mut().unwrap().retain(|own| own != resource));
    rules.retain(|rule| !items(&rule["resources"]).is_empty());
    let user = Hrtop::restricted(&ControlPlane::shared());
    user.grant("", json!(rules));
    user
}

/// `web` under Flux, and `gone`, whose HelmRelease has been deleted.
fn shop() -> Namespace {
    let ns = Namespace::new("access");
    deploy_twice(&ns, Helm::V3, "web");
    ns.helmrelease(Engine::New, "web", json!({}));
    ns.deploy(Helm::V3, "gone", &Chart::app().made_by_flux(&ns.name, "gone"), json!({}));
    ns.workloads_ready();
    ns
}

#[test]
fn the_operator_role_includes_the_viewer_role_which_only_reads() {
    let rights = |role: &str| {
        let mut rights = std::collections::BTreeSet::new();
        for rule in items(&rules(role)) {
            for (group, resource) in items(&rule["apiGroups"])
                .iter()
                .flat_map(|group| items(&rule["resources"]).iter().map(move |resource| (group, resource)))
            {
                rights.extend(
                    items(&rule["verbs"]).iter().map(|verb| [verb, group, resource].map(|word| text(word).to_owned())),
                );
            }
        }
        rights
    };
    assert!(rights(VIEWER).is_subset(&rights(OPERATOR)));
    assert!(rights(VIEWER).iter().all(|[verb, ..]| ["get", "list", "watch"].contains(&verb.as_str())));
}

#[test]
#[ignore = "needs a control plane"]
fn the_viewer_role_sees_everything_and_changes_nothing() {
    let (ns, viewer) = (shop(), holder_of(VIEWER, &[""]));
    for file in ["viewer", "operator"] {
        let path = format!("{}/assets/rbac/{file}.yaml", env!("CARGO_MANIFEST_DIR"));
        ns.kubectl(&["create", "--dry-run=server", "-f", &path]).ok();
    }
    let run = |words: &str| viewer.run(&format!("{words} -n {}", ns.name));
    for words in [
        "list",
        "history web",
        "diff manifest web",
        "diff desired web",
        "diff live web",
        "doctor web",
        "timeline",
        "report web",
    ] {
        assert_eq!(run(&format!("{words} -o json")).json()["blindSpots"], json!([]), "{words}");
    }
    assert_eq!(column(&run("doctor --live -o json").json()["findings"], "code"), json!(["orphaned-release"]));
    let refused: Vec<_> = viewer.requests().into_iter().filter(|request| request.code == 403).collect();
    assert!(refused.is_empty(), "{refused:#?}");

    run("suspend web --yes").exits(2).says("not allowed to patch");
    run("cleanup gone --yes").exits(2).says("not allowed to delete");
    run("rollback web 1 --yes").exits(2);
    assert_eq!(viewer.changes(), [""; 0]);
}

#[test]
#[ignore = "needs a control plane"]
fn the_operator_role_is_enough_for_every_action() {
    let (ns, operator) = (shop(), holder_of(OPERATOR, &[""]));
    let run = |words: &str| operator.run(&format!("{words} -n {} --yes -o json", ns.name)).ok().json();
    operator.run(&format!("reconcile web -n {} --with-source --dry-run", ns.name)).ok();
    run("suspend web");
    let generation = &ns.get("HelmRelease", "web")["metadata"]["generation"];
    ns.set_status("HelmRelease", "web", json!({"observedGeneration": generation}));
    run("rollback web 1");
    assert_eq!(ns.get("Deployment", "web")["spec"]["replicas"], 2);
    run("resume web");

    let cleaned = run("cleanup gone");
    assert!(!ns.has("Deployment", "gone") && cleaned["blindSpots"] == json!([]), "{cleaned:#}");
    run(&format!("restore {}", text(&cleaned["backup"])));
    ns.restate("gone", 1, "pending-upgrade", 60);
    run("unlock gone");
    assert!(ns.has("Deployment", "gone") && ns.statuses("gone") == ["failed"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_confined_user_works_in_their_namespaces_and_is_told_of_the_rest() {
    let (ns, second, closed) = (shop(), Namespace::new("second"), Namespace::new("closed"));
    for other in [&second, &closed] {
        other.plane.create(&record(&body(&other.name, "cart", 1)));
    }
    let user = holder_of(OPERATOR, &[&ns.name, &second.name]);
    let list = user.run(&format!("list -o json -n {},{},{}", ns.name, second.name, closed.name)).ok().json();
    assert_eq!(refs(&list), ["helm/cart", "helm/gone", "hr/web"]);
    assert!(is_blind_to(&list, &format!("HelmReleases outside {}, {}", ns.name, second.name)), "{list:#}");
    user.run(&format!("list -n {}", closed.name)).exits(2).says("forbidden");

    let mut config = user.kubeconfig();
    config["contexts"][0]["context"]["namespace"] = json!(ns.name);
    let user = user.with_kubeconfig(&config);
    user.run("list").ok().says("web").says("outside");
    assert_eq!(changes(user.run("diff values web -o json")), json!([["replicas", 2, 3]]));
    user.run("history deployment/web").ok().says("hr/web");
    // A HelmRelease in a namespace out of sight may store its release here.
    assert_eq!(user.run("doctor --live -o json").ok().json()["findings"], json!([]));
    user.run(&format!("cleanup gone -n {} --yes", ns.name)).exits(2).says("cannot be seen");

    deploy_twice(&ns, Helm::V4, "api");
    user.run(&format!("rollback api 1 -n {} --yes", ns.name)).ok();
}

#[test]
#[ignore = "needs a control plane"]
fn without_secrets_history_comes_from_the_status() {
    let (ns, user) = (shop(), viewer_without("secrets"));
    ns.helmrelease(Engine::Old, "old", json!({"releaseName": "gone"}));
    let run = |words: &str| user.run(&format!("{words} -n {} -o json", ns.name));
    let list = run("list").ok().json();
    assert!(row(&list, "hr/web")["revision"] == 2 && is_blind_to(&list, "Helm records in Secrets"), "{list:#}");
    let history = run("history web").ok().json();
    assert_eq!(column(&history["revisions"], "status"), json!(["superseded", "deployed"]));
    assert!(is_blind_to(&history, "Helm records"));
    assert_eq!(column(&run("history old").ok().json()["revisions"], "revision"), json!([1]));
    assert_eq!(run("doctor --live").ok().json()["findings"], json!([]));
    for words in ["diff values web", "diff live web", "rollback web 1 --yes"] {
        run(words).exits(2).says("forbidden");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn without_helm_releases_nothing_is_called_an_orphan() {
    let (ns, user) = (Namespace::new("unseen"), viewer_without("helmreleases"));
    ns.plane.create(&record(&made_by_flux(body(&ns.name, "gone", 1), (&ns.name, "gone"))));
    assert_eq!(row(&ns.run("list -o json").ok().json(), "helm/gone")["state"], "orphaned");
    let doctor = user.run(&format!("doctor -n {} -o json", ns.name)).ok().json();
    assert!(doctor["findings"] == json!([]) && is_blind_to(&doctor, "HelmReleases"), "{doctor:#}");
}

#[test]
#[ignore = "needs a control plane"]
fn a_forbidden_kind_is_a_blind_spot_and_not_drift() {
    let (ns, user) = (shop(), viewer_without("services"));
    let doctor = user.run(&format!("doctor web -n {} -o json", ns.name)).ok().json();
    assert!(doctor["findings"] == json!([]) && is_blind_to(&doctor, "Service"), "{doctor:#}");
}
