//! Charts that Flux has not fetched, and those whose version it changes.

use super::*;

const SOURCE: &str = "source.toolkit.fluxcd.io/v1";

fn scaled(version: &str) -> (&str, Vec<u8>) {
    let config = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: of-{version}}}");
    (
        version,
        Chart::app()
            .version(version)
            .template("own.yaml", &config)
            .packaged_with(&[("values-prod.yaml", "{replicas: 9, image: {tag: a}}")]),
    )
}

/// A suspended release whose chart came from this server.
fn with_repository(prefix: &str, helm: Helm) -> (Stage, FileServer) {
    let stage = Stage::new(prefix, helm, &Chart::app());
    let server = FileServer::start();
    server.put_charts(&["1.1.0", "1.2.0", "2.0.0-rc.1"].map(scaled));
    point_at(&stage, &server);
    stage.change(json!({"suspend": true}));
    (stage, server)
}

fn point_at(stage: &Stage, server: &FileServer) {
    let spec = json!({"interval": "10m", "url": server.url(), "secretRef": {"name": "login"}});
    stage.ns.apply(
        "flux",
        json!({"apiVersion": SOURCE, "kind": "HelmRepository", "metadata": {"name": "charts"}, "spec": spec}),
    );
    stage.ns.set_status("HelmRepository", "charts", json!({"observedGeneration": 1}));
}

fn ask_for(stage: &Stage, version: &str) {
    stage.change(json!({"chart": {"spec": {"version": version}}}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_version_or_a_range_is_pulled_only_when_a_preview_is_asked_for() {
    for helm in [Helm::V3, Helm::V4] {
        let (stage, server) = with_repository("pull", helm);
        ask_for(&stage, ">=1.0.1");
        stage.run("doctor web");
        assert!(server.calls().is_empty());
        stage
            .run("preview web")
            .exits(1)
            .says("it creates ConfigMap/of-1.2.0")
            .says(&format!("chart app 1.2.0 from {}", server.url()));
        stage.run("resume web --dry-run").ok().says("it creates ConfigMap/of-1.2.0");

        ask_for(&stage, "9.x");
        stage.run("preview web").exits(2).says("it would fail: the chart is not available");

        stage.change(
            json!({"chart": {"spec": {"version": "1.1.0", "valuesFiles": ["values.yaml", "./values-prod.yaml"]}}}),
        );
        stage.run("preview web").exits(1).says("chart app 1.1.0+2 from").says("replicas: 9");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn another_url_needs_the_flag_and_helm_uses_only_its_own_login() {
    let (stage, _) = with_repository("elsewhere", Helm::V4);
    let other = FileServer::start();
    other.put_charts(&[scaled("1.1.0")]);
    other.require("Basic bWU6bWluZQ==");
    point_at(&stage, &other);
    ask_for(&stage, "1.1.0");
    stage.run("preview web").exits(2).says("cannot be previewed").says("--pull");
    assert!(other.calls().is_empty());

    let refused = stage.run("preview web --pull -o json").exits(2).json();
    assert_eq!(refused["wouldFail"], false, "{refused}");
    assert!(other.calls().iter().all(|call| call.header("authorization").is_empty()));

    let added = json!({"repositories": [{"name": "mine", "url": other.url(), "username": "me", "password": "mine"}]});
    stage.write("repositories.yaml", &added.to_string());
    let hrtop =
        stage.hrtop.with_env("HELM_REPOSITORY_CONFIG", stage.hrtop.home().join("repositories.yaml").to_str().unwrap());
    hrtop.run(&format!("preview web --pull -n {}", stage.ns.name)).exits(1).says("it creates ConfigMap/of-1.1.0");
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_from_a_registry_gets_its_digest_and_must_match_its_tag() {
    let stage = Stage::new("registry", Helm::V4, &Chart::app());
    let server = FileServer::start();
    let spec = |tag: &str| json!({"interval": "10m", "url": format!("oci://{}/app", server.address), "insecure": true, "ref": {"tag": tag}});
    let revision = format!("v1.1.0@sha256:{}", "a".repeat(64));
    stage.artifacts.publish(
        &stage.ns,
        "OCIRepository",
        "app",
        spec("v1.1.0"),
        &revision,
        Chart::app().version("v1.1.0").packaged_with(&[]),
    );
    stage.change(json!({"chart": null, "chartRef": {"kind": "OCIRepository", "name": "app"}}));
    stage.run("preview web").exits(1).says("chart app 1.1.0+aaaaaaaaaaaa from OCIRepository");

    let digest = server.push_chart("1.2.0", "1.2.0", scaled("1.2.0").1);
    server.push_chart("2.0.0", "1.2.0", scaled("1.2.0").1);
    let with_tag = |tag: &str| {
        let source =
            json!({"apiVersion": SOURCE, "kind": "OCIRepository", "metadata": {"name": "app"}, "spec": spec(tag)});
        stage.write("web.yaml", &format!("{source}\n---\n{}", stage.ns.get("HelmRelease", "web")));
        stage.run("preview web -f web.yaml")
    };
    with_tag("1.2.0").exits(1).says(&format!("chart app 1.2.0+{} from oci://", &digest[7..19]));
    with_tag("2.0.0").exits(2).says("it would fail: the artifact's tag 2.0.0 does not match");
    with_tag("3.0.0").exits(2).says("it would fail: the chart is not available");

    stage.run_controller("helm-controller", "v1.6.2", "DisableChartDigestTracking=true");
    with_tag("1.2.0").exits(1).says("chart app 1.2.0 from oci://");
}
