//! `--filter` and `hrtop get`.

use crate::support::*;

fn matching(hrtop: &Hrtop, words: &str, filter: &str) -> String {
    let output = Process::spawn(hrtop.command(&format!("list -o json {words}")).args(["--filter", filter])).wait();
    let list = output.ok().json();
    let mut names: Vec<&str> = items(&list["releases"]).iter().map(|release| text(&release["name"])).collect();
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn each_form_of_the_filter_narrows_the_list() {
    let hrtop = Hrtop::offline();
    for (filter, expected) in [
        ("shop SQL", "mysql"),
        ("ns:ingress !cert", "external-dns ingress-nginx"),
        ("redis | mysql", "mysql redis"),
        ("state:stalled,stuck", "checkout metabase"),
        ("chart:airflow<6.8", "airflow-airflow"),
        ("chart:airflow>=6.8.0", "airflow"),
        ("suspended", "keycloak"),
        ("image:grafana", "grafana"),
        ("commit:5d2e9ab", "cart pricing shipping"),
        ("commit:0000000", ""),
        ("node:prod-eu-d1", "forum loki superset"),
        ("node:prod-eu-d", ""),
        ("image:nothing-runs-this", ""),
    ] {
        assert_eq!(matching(&hrtop, "--demo", filter), expected, "{filter}");
    }
    assert_eq!(matching(&hrtop, "--demo --contexts *", "context:staging chart:redis>20.11"), "redis");
    hrtop.run("--demo list --filter image:grafana").ok().says("IMAGE").says("grafana:");
    hrtop.run("--demo doctor --filter metabase").exits(1).says("in 1 release.");
    assert!(!hrtop.run("--demo timeline --filter mysql").ok().says("shop/mysql").stdout.contains("shop/checkout"));
}

#[test]
fn a_bad_filter_is_an_error_and_not_an_empty_list() {
    let hrtop = Hrtop::offline();
    hrtop.run("--demo list --filter state:dwon").exits(2).says("`dwon` is not a state");
    hrtop.run("--demo suspend redis -n shop --yes --filter redis").exits(2).says("does not accept --filter");
}

#[test]
#[ignore = "needs a control plane"]
fn images_are_those_that_run_and_not_those_of_a_failed_revision() {
    let ns = Namespace::live("filter-images");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    ns.await_rollout("Deployment", "web");
    ns.deploy_failing(Helm::V3, "web", &Chart::app(), json!({"image": {"tag": "unpullable"}}));
    let words = format!("-n {}", ns.name);
    wait_until("the rollout to begin", || matching(&ns.hrtop, &words, "image:app:1.0.0") == "web");
    assert_eq!(matching(&ns.hrtop, &words, "image:unpullable"), "");
}

#[test]
#[ignore = "needs a control plane"]
fn get_prints_what_helm_get_does() {
    let ns = Namespace::new("get");
    let metadata = json!({"name": "before", "annotations": {"helm.sh/hook": "pre-delete"}});
    let hook = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let chart = Chart::app().object(hook).template("NOTES.txt", "Revision {{ .Release.Revision }} is ready.");
    for replicas in [1, 3] {
        ns.deploy(Helm::V3, "web", &chart, json!({"replicas": replicas}));
    }
    let documents = |output: Output| -> Vec<Value> {
        let parts = output.stdout.split("---\n").filter(|part| !part.trim().is_empty());
        parts.map(|part| serde_yaml::from_str(part).unwrap()).collect()
    };
    for words in ["values web", "values web --revision 1", "manifest web", "hooks web"] {
        let format = if words.starts_with("values") { "-o yaml" } else { "" };
        let of_helm = documents(ns.helm(Helm::V3, &format!("get {words} {format}")).ok());
        assert_eq!(documents(ns.run(&format!("get {words} --show-secrets")).ok()), of_helm, "{words}");
    }
    ns.run("get notes web --revision 1").ok().says("Revision 1 is ready.");
    let all = ns.run("get values web --all -o json").ok().json();
    assert_eq!(all["values"]["logLevel"], "info");
    assert!(text(&all["values"]["password"]).starts_with("‹masked"), "{all}");
    ns.run("get values web --revision 9").exits(2).says("no revision 9");
}
