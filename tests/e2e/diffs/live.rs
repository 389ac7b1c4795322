//! The deployed manifest against the cluster.

use super::{NONE, changes, diff};
use crate::support::*;

/// What real charts write and the server respells, fills in or drops.
const RESPELT: &str = r#"apiVersion: apps/v1
kind: StatefulSet
metadata: {name: $NAME, creationTimestamp: null, annotations: {}, labels: {empty: null}}
spec:
  serviceName: $NAME
  podManagementPolicy: ""
  selector: {matchLabels: {app: $NAME}}
  template:
    metadata: {labels: {app: $NAME}}
    spec:
      hostNetwork: false
      tolerations: []
      nodeSelector:
      volumes:
        - {name: scratch, emptyDir: {sizeLimit: 1024Mi, medium: ""}}
        - {name: config, configMap: {name: c, defaultMode: 0644}}
      containers:
        - name: db
          image: example.com/db:1
          imagePullPolicy: ""
          env: [{name: EMPTY, value: ""}, {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          ports: [{containerPort: 53, protocol: UDP}, {containerPort: 53, protocol: TCP}]
          readinessProbe: {tcpSocket: {port: 53}, initialDelaySeconds: 0, timeoutSeconds: 0}
          resources: {requests: {cpu: 0.5, memory: 0.5Gi}, limits: {cpu: 1000m, memory: 1e9}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2048Mi}}}
status: {replicas: 7}
---
apiVersion: v1
kind: Service
metadata: {name: $NAME}
spec: {type: NodePort, clusterIP: "", ports: [{port: 80, nodePort: null}]}
---
apiVersion: v1
kind: Secret
metadata: {name: $NAME}
data: {a: "", b: eA==}
stringData: {b: overrides, c: ""}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: $NAME}
roleRef: {apiGroup: "", kind: Role, name: reader}
subjects: [{kind: ServiceAccount, name: a, apiGroup: ""}, {kind: User, name: b}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: $NAME}
spec:
  schedule: "@daily"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}
"#;

#[test]
#[ignore = "needs a control plane"]
fn a_fresh_install_has_no_drift_and_no_finding() {
    let ns = Namespace::new("fresh");
    for (release, helm) in [("three", Helm::V3), ("four", Helm::V4)] {
        ns.deploy(helm, release, &Chart::empty().template("all.yaml", RESPELT), json!({}));
        assert_eq!(changes(&ns, &format!("live {release}")), NONE);
    }
    assert_eq!(ns.run("doctor --live -o json").ok().json()["findings"], json!([]));
}

#[test]
#[ignore = "needs a control plane"]
fn a_field_that_a_custom_schema_prunes_is_not_drift_and_a_removed_one_is() {
    let ns = Namespace::new("pruned");
    let api_version = ns.custom_kind(json!({"properties": {"interval": {"type": "string"}}}));
    let gadget = json!({
        "apiVersion": api_version,
        "kind": "Gadget",
        "metadata": {"name": "web"},
        "spec": {"interval": "15s", "unknown": 1},
    });
    ns.deploy(Helm::V3, "web", &Chart::empty().object(gadget), json!({}));
    assert_eq!(changes(&ns, "live web"), NONE);
    ns.edit(&format!("Gadget.{api_version}"), "web", json!({"spec": {"interval": null}}));
    assert!(changes(&ns, "live web").contains(&"removed Gadget/web spec.interval".to_owned()));
}

#[test]
#[ignore = "needs a control plane"]
fn an_edit_is_named_with_its_manager_by_a_reader_and_a_sidecar_is_not() {
    let ns = Namespace::new("edit");
    ns.deploy(Helm::V4, "web", &Chart::app(), json!({}));
    let sidecar = json!({"template": {"spec": {"containers": [{"name": "proxy", "image": "example.com/proxy:1"}]}}});
    ns.apply(
        "injector",
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": sidecar}),
    );
    ns.edit("ConfigMap", "web", json!({"data": {"logLevel": "debug"}, "metadata": {"labels": {"team": "a"}}}));
    ns.delete("Service", "web");
    assert_eq!(changes(&ns, "live web"), ["changed ConfigMap/web data.logLevel", "removed Service/web"]);

    let reader = Hrtop::restricted(&ns.plane);
    reader.grant(
        &ns.name,
        json!([{"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list"]}]),
    );
    let data = reader.run(&format!("diff live web -o json -n {}", ns.name)).exits(1).json();
    let [change] = items(&data["changes"]) else { panic!("what is forbidden is not gone: {data}") };
    assert_eq!([&change["before"], &change["after"], &change["manager"]], ["info", "debug", "kubectl-edit"]);
    assert!(change["time"].is_string());
    assert!(data["blindSpots"].to_string().contains("live Service objects"));
}

#[test]
#[ignore = "needs a control plane"]
fn ignore_rules_and_the_opt_out_are_honoured_with_drift_detection_off() {
    let ns = Namespace::new("ignored");
    ns.deploy(Helm::V3, "web", &Chart::app(), json!({}));
    let rules = json!([
        {"paths": ["/spec/replicas"], "target": {"kind": "Deployment"}},
        {"paths": [""], "target": {"name": "w"}},
    ]);
    ns.helmrelease(Engine::New, "web", json!({"driftDetection": {"mode": "disabled", "ignore": rules}}));
    ns.edit("Deployment", "web", json!({"spec": {"replicas": 9}}));
    let opt_out = json!({"annotations": {"helm.toolkit.fluxcd.io/driftDetection": "disabled"}});
    ns.edit("ConfigMap", "web", json!({"metadata": opt_out, "data": {"logLevel": "debug"}}));
    ns.edit("Secret", "web", json!({"stringData": {"password": "by-hand"}}));
    assert_eq!(changes(&ns, "live web"), ["changed Secret/web data.password"]);
    assert!(text(&diff(&ns, "live web")["changes"][0]["after"]).starts_with("‹masked"));
}

const ATOMIC: &str = r#"apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec: {podSelector: {}, policyTypes: [Ingress]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {pool: general}
      containers: [{name: app, image: example.com/app:1, securityContext: {allowPrivilegeEscalation: false}}]
"#;

#[test]
#[ignore = "needs a control plane"]
fn a_narrowed_selector_and_a_removed_false_are_drift_that_the_fix_undoes() {
    for helm in [Helm::V3, Helm::V4] {
        let ns = Namespace::new("atomic");
        ns.deploy(helm, "web", &Chart::empty().template("all.yaml", ATOMIC), json!({}));
        assert_eq!(changes(&ns, "live web"), NONE);

        ns.edit("Service", "web", json!({"spec": {"selector": {"track": "canary"}}}));
        let narrowed = json!({"spec": {"podSelector": {"matchLabels": {"app": "other"}}}}).to_string();
        ns.kubectl(&["patch", "networkpolicy", "web", "--type=merge", "-p", &narrowed]).ok();
        let pod = json!({"nodeSelector": {"zone": "a"}, "containers": [{"name": "app", "image": "example.com/app:1"}]});
        ns.edit("Deployment", "web", json!({"spec": {"template": {"spec": pod}}}));
        assert_eq!(
            changes(&ns, "live web"),
            [
                "added NetworkPolicy/web spec.podSelector.matchLabels.app",
                "added Service/web spec.selector.track",
                "removed Deployment/web spec.template.spec.containers[app].securityContext.allowPrivilegeEscalation",
                "added Deployment/web spec.template.spec.nodeSelector.zone",
            ]
        );

        ns.run("fix web drift --yes").ok();
        assert_eq!(changes(&ns, "live web"), NONE);
    }
}
