//! Objects of one kind are written together, and kinds one after the other.

use std::sync::{Arc, Barrier};

use super::*;

const MAPS: [&str; 3] = ["a", "b", "c"];

/// Three ConfigMaps and a Deployment, all of which differ between the two revisions.
fn release(helm: Helm) -> Namespace {
    let ns = Namespace::new("together");
    let mut chart = Chart::app();
    for name in MAPS {
        chart = chart.object(config_map(name, json!({"tag": "{{ .Values.image.tag }}"})));
    }
    good_then_bad(&ns, helm, &chart);
    ns
}

#[test]
#[ignore = "needs a control plane"]
fn the_objects_of_a_kind_do_not_wait_for_each_other_and_the_next_kind_waits_for_all() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = release(helm);
        let proxy = Proxy::new(&ns.plane);
        // No write gets through until all three have arrived.
        let line = Arc::new(Barrier::new(MAPS.len()));
        for name in MAPS {
            let line = line.clone();
            let path = ns.path("ConfigMap", name);
            proxy.before_first(
                move |call| call.is_change() && call.path() == path,
                move || {
                    line.wait();
                },
            );
        }
        start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().ok();
        let calls = proxy.calls();
        let last_map = calls.iter().rposition(|call| is_write_to(call, "/configmaps/")).unwrap();
        let deployment = calls.iter().position(|call| is_write_to(call, "/deployments/")).unwrap();
        assert!(last_map < deployment, "{helm:?}");
        assert!(MAPS.iter().all(|name| ns.get("ConfigMap", name)["data"]["tag"] == "good"), "{helm:?}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn when_one_of_them_fails_each_is_reported_and_the_next_kind_is_not_begun() {
    let ns = release(Helm::V4);
    let proxy = Proxy::new(&ns.plane);
    proxy.fail_all(Fault::Status(403), |call| is_write_to(call, "/configmaps/b"));
    let output = start(&ns.hrtop.through(&proxy), &ns, "rollback web 1").wait().exits(2);
    let report = Report::of(output.says("update ConfigMap/b: injected fault 403"));
    for (name, status, tag) in [("a", "done", "good"), ("b", "failed", "bad"), ("c", "done", "good")] {
        assert_eq!(report.step("update", &format!("ConfigMap/{name}"))["status"], status);
        assert_eq!(ns.get("ConfigMap", name)["data"]["tag"], tag);
    }
    assert_eq!(report.step("update", "Deployment/web")["status"], "not-done");
    assert_eq!(live_tag(&ns), "bad");
    assert_eq!(ns.statuses("web"), ["superseded", "deployed", "failed"]);
}
