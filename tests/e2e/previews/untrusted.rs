//! Charts and artifacts are written by others.

use std::net::TcpListener;

use super::*;

/// A loopback server that nothing may contact.
fn bystander() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
#[ignore = "needs a control plane"]
fn nothing_but_the_api_server_is_contacted() {
    let stage = Stage::new("confined", Helm::V4, &Chart::app());
    let (listener, url) = bystander();
    let schema = json!({"$ref": format!("{url}/schema.json")}).to_string();
    stage.publish("1.1.0", Chart::app().version("1.1.0").packaged_with(&[("values.schema.json", &schema)]));
    stage.run("preview web").exits(1).says("not checked against values.schema.json");

    let chart = format!("{}-web", stage.ns.name);
    stage.ns.set_status("HelmChart", &chart, json!({"artifact": {"url": format!("{url}/chart.tgz")}}));
    stage.run("preview web").exits(2).says("is not that of a Service in the cluster");
    assert!(listener.accept().is_err());
}

#[test]
#[ignore = "needs a control plane"]
fn a_bad_artifact_is_refused_and_nothing_is_left_on_disk() {
    let mut stage = Stage::new("archive", Helm::V4, &Chart::app());
    let scratch = stage.hrtop.home().join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    stage.hrtop = stage.hrtop.with_env("TMPDIR", scratch.to_str().unwrap());
    let left = || std::fs::read_dir(&scratch).unwrap().count();

    stage.publish("1.1.0", archive(&[("app/Chart.yaml", "name: app"), ("../../escaped", "x")]));
    stage.run("preview web").exits(2).says("../../escaped is outside the archive");
    stage.publish("1.1.0", Chart::app().version("1.1.0").packaged_with(&[]));
    stage.run("preview web").exits(1);
    stage.artifacts.replace_file(Chart::empty().packaged_with(&[]));
    stage.run("preview web").exits(2).says("does not match the digest");
    assert_eq!(left(), 0);

    let endless = "{{ range until 100000 }}{{ range until 100000 }}{{ end }}{{ end }}";
    stage.publish("1.2.0", Chart::app().version("1.2.0").template("a.yaml", endless).packaged_with(&[]));
    let has_chart = |entry: std::fs::DirEntry| entry.path().join("chart.tgz").exists();
    for (signal, status) in [("TERM", 143), ("INT", 130), ("HUP", 129)] {
        let process = stage.hrtop.spawn(&format!("preview web -n {}", stage.ns.name));
        wait_until("a render", || std::fs::read_dir(&scratch).unwrap().flatten().any(has_chart));
        process.signal(signal);
        let output = process.wait().exits(status);
        assert!(!output.text().contains("cannot be previewed"), "{}", output.text());
        assert_eq!(left(), 0);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_name_is_never_a_flag_and_an_error_hides_secrets() {
    let quote = "{{ if .Values.quote }}{{ fail .Values.password }}{{ end }}";
    let stage = Stage::new("flags", Helm::V4, &Chart::app().template("quote.yaml", quote));
    stage.change(json!({"values": {"quote": true, "password": "Zq9x-quoted-1"}}));
    let output = stage.run("preview web").exits(2).says("it would fail");
    assert!(!output.text().contains("Zq9x-quoted-1"), "{}", output.text());

    stage.change(json!({"releaseName": "--help"}));
    stage.run("preview web").exits(2).says("invalid release name");
}

#[test]
#[ignore = "needs a control plane"]
fn a_chart_that_never_ends_is_refused_at_the_limit() {
    let stage = Stage::new("endless", Helm::V4, &Chart::app());
    stage.run("preview web --chart /dev/zero").exits(2).says("/dev/zero").says("limit of");
}
