//! Objects other than workloads: judged without a flag, in every front end, and never ticked unread.

use super::*;

const PASSWORD: &str = "quartz-Lantern-5521";

/// Release `web` with a Gadget that reads the release's Secret. Returns the Gadget's path.
fn deploy_gadget(ns: &Namespace, chart: Chart) -> String {
    let api_version = ns.custom_kind(json!({"x-kubernetes-preserve-unknown-fields": true}));
    let gadget = json!({
        "apiVersion": api_version, "kind": "Gadget", "metadata": {"name": "main"}, "spec": {"secretRef": {"name": "$NAME"}},
    });
    ns.deploy(Helm::V3, "web", &chart.object(gadget), json!({"password": PASSWORD}));
    ns.workloads_ready();
    format!("/apis/{api_version}/namespaces/{}/gadgets/main", ns.name)
}

fn report(ns: &Namespace, path: &str, status: &str) {
    let ready = old_condition("Ready", status, "LoginFailed", &format!("the password {PASSWORD} was refused"));
    ns.plane.patch(path, &json!({"status": {"conditions": [ready]}}));
}

#[test]
#[ignore = "needs a control plane"]
fn a_custom_resource_that_fails_is_quoted_and_masked_in_every_front_end() {
    let ns = Namespace::new("gadget");
    let path = deploy_gadget(&ns, Chart::app());
    let status_of_gadget = || {
        let trace = ns.run("trace web -o json").ok().json();
        items(&trace["objects"]).iter().find(|object| object["object"] == "Gadget/main").unwrap()["status"].clone()
    };
    assert_eq!(status_of_gadget(), "unjudged");
    let dashboard = ns.hrtop.terminal(&format!("-n {}", ns.name), 200, 40);
    dashboard.wait_for("Ready");

    report(&ns, &path, "False");
    dashboard.wait_for("Degraded").wait_for("Gadget/main: Ready=False (LoginFailed): the password");
    dashboard.press("\r").press("2").wait_for("[Objects]").wait_for("✖ Gadget/main");
    assert!(!dashboard.raw().contains(PASSWORD));
    assert_eq!(findings(&ns), ["web object-unhealthy/object-not-ready warning"]);
    assert_eq!(status_of_gadget(), "broken");
    let row = ns.run("list -o json").json()["releases"][0].clone();
    assert_eq!((text(&row["state"]), &row["objects"]["broken"]), ("degraded", &json!(1)));
    for command in ["list", "doctor", "trace web", "trace web -o json", "report web"] {
        assert!(!ns.run(command).says("was refused").text().contains(PASSWORD), "{command}");
    }

    report(&ns, &path, "True");
    dashboard.wait_for("✔ Gadget/main");
    assert_eq!(findings(&ns), NONE);
}

#[test]
#[ignore = "needs a control plane"]
fn a_kind_that_cannot_be_listed_gets_no_tick_and_a_failing_server_makes_the_release_unknown() {
    let ns = Namespace::new("unlisted");
    let path = deploy_gadget(&ns, Chart::app());
    report(&ns, &path, "True");
    ns.run("list").says("✔ Ready");
    let proxy = Proxy::new(&ns.plane);
    let run = |words: &str| ns.hrtop.through(&proxy).run(&format!("{words} -n {}", ns.name));

    proxy.fail_all(Fault::Status(403), |call| call.path().ends_with("/gadgets"));
    run("list").ok().says("· Ready").says("not judged: you may not list Gadgets");
    assert_eq!(run("doctor").ok().text().matches("cannot read Gadgets").count(), 1);

    for failing in ["/gadgets", "/sh.helm.release.v1.web.v1"] {
        proxy.reset();
        proxy.fail_all(Fault::Status(500), move |call| call.path().ends_with(failing));
        run("list").says("? Unknown");
        run("doctor").exits(2);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_tally_counts_a_silent_release_as_not_judged_and_a_broken_one_as_judged() {
    let ns = Namespace::new("tally");
    let path = deploy_gadget(&ns, Chart::empty());
    ns.run("doctor").ok().says("The objects of 1 release could not be judged.");
    report(&ns, &path, "False");
    assert!(!ns.run("doctor").exits(1).says("1 problem").text().contains("could not be judged"));
}
