//! The differential test over generated pairs of manifests. `HRTOP_TEST_SEED` picks other pairs.
//!
//! Many pairs share one release, because running Helm costs more than an object does. A failure
//! names the object and the field.

use super::differential::Twins;
use super::*;

const PAIRS_PER_KIND: usize = 12;

impl Dice {
    fn word(&mut self) -> &'static str {
        ["one", "two", "three"][self.below(3)]
    }

    fn map(&mut self) -> Value {
        let keys = self.some(1, &["a", "b", "c", "d"]);
        keys.into_iter().map(|key| (key, self.word())).collect()
    }

    /// `required` plus a random part of `optional`.
    fn fields(&mut self, mut required: Value, optional: Value) -> Value {
        for (key, value) in optional.as_object().unwrap() {
            if self.below(3) > 0 {
                required[key] = value.clone();
            }
        }
        required
    }

    fn list<T: Copy>(&mut self, keys: &[T], item: impl Fn(&mut Self, T) -> Value) -> Value {
        let keys = self.some(1, keys);
        keys.into_iter().map(|key| item(self, key)).collect()
    }

    fn container(&mut self, name: &str) -> Value {
        let optional = json!({
            "args": self.some(1, &["-a", "-b", "-c"]),
            "env": self.list(&["A", "B", "C", "D"], |dice, name| match dice.below(4) {
                0 => json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": dice.word()}}}),
                _ => json!({"name": name, "value": dice.word()}),
            }),
            "ports": self.list(&[80, 443, 8080], |_, port| json!({"containerPort": port})),
            "volumeMounts": self.list(&["/a", "/b", "/c"], |_, path| json!({"name": "always", "mountPath": path})),
            "resources": {"limits": self.fields(json!({"cpu": "1"}), json!({"memory": "1Gi"}))},
        });
        let image = format!("example.com/{name}:{}", self.word());
        self.fields(json!({"name": name, "image": image}), optional)
    }

    fn volume(&mut self, name: &str) -> Value {
        match self.below(3) {
            0 => json!({"name": name, "emptyDir": {}}),
            1 => json!({"name": name, "configMap": {"name": self.word()}}),
            _ => json!({"name": name, "secret": {"secretName": self.word()}}),
        }
    }

    fn deployment(&mut self, name: &str) -> Value {
        let mut volumes = items(&self.list(&["x", "y", "z"], Self::volume)).to_vec();
        volumes.insert(self.below(volumes.len()), self.volume("always"));
        let required = json!({"containers": self.list(&["app", "web", "log"], Self::container), "volumes": volumes});
        let optional = json!({
            "initContainers": self.list(&["first", "second"], Self::container),
            "nodeSelector": self.map(),
            "tolerations": self.list(&["a", "b"], |_, key| json!({"key": key, "operator": "Exists"})),
            "imagePullSecrets": self.list(&["a", "b", "c"], |_, name| json!({"name": name})),
            "hostAliases": self.list(&["192.0.2.1", "192.0.2.2"], |dice, ip| {
                json!({"ip": ip, "hostnames": [dice.word()]})
            }),
        });
        let mut deployment = workload("Deployment", name, self.fields(required, optional));
        let optional = json!({"replicas": self.below(4), "minReadySeconds": 1 + self.below(3)});
        deployment["spec"] = self.fields(deployment["spec"].take(), optional);
        deployment
    }

    fn tree(&mut self, depth: usize) -> Value {
        let mut tree = json!({"leaf": self.word()});
        if depth > 0 {
            let optional = json!({
                "left": self.tree(depth - 1),
                "right": self.tree(depth - 1),
                "list": self.list(&["a", "b"], |dice, name| json!({"name": name, "value": dice.word()})),
            });
            tree = self.fields(tree, optional);
        }
        tree
    }

    fn manifest(&mut self) -> Vec<Value> {
        let mut objects = Vec::new();
        for name in (0..PAIRS_PER_KIND).map(|index| format!("pair-{index}")) {
            let ports = self.list(
                &[80, 443, 8080],
                |dice, port| json!({"name": format!("p{port}"), "port": port, "targetPort": dice.word()}),
            );
            let spec = json!({"ports": ports, "selector": self.map()});
            let candidates = [
                self.deployment(&name),
                object("v1", "Service", &name, json!({"spec": spec})),
                config_map(&name, self.map()),
                object("example.com/v1", "Widget", &name, json!({"spec": self.tree(2)})),
            ];
            for mut candidate in candidates {
                let optional = json!({"annotations": self.map(), "labels": self.map()});
                candidate["metadata"] = self.fields(candidate["metadata"].take(), optional);
                if self.below(8) > 0 {
                    objects.push(candidate);
                }
            }
        }
        objects
    }

    /// Edits by someone else: a sidecar somewhere among the containers, and keys in maps.
    fn meddle(&mut self, ns: &Namespace) {
        for mut deployment in ns.list("Deployment") {
            let pod = &mut deployment["spec"]["template"]["spec"];
            let containers = pod["containers"].as_array_mut().unwrap();
            let place = self.below(containers.len() + 2);
            if place <= containers.len() {
                containers.insert(place, json!({"name": "mesh", "image": "example.com/mesh:1"}));
                let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
                ns.edit("Deployment", text(&deployment["metadata"]["name"]), patch);
            }
        }
        for kind in ["ConfigMap", "Widget"] {
            for object in ns.list(kind) {
                let patch = json!({"metadata": {"annotations": {"by-hand": self.word()}}});
                ns.edit(kind, text(&object["metadata"]["name"]), patch);
            }
        }
    }
}

fn agrees_with(helm: Helm) {
    let seed = first_seed();
    let mut dice = Dice(seed);
    let (earlier, later) = (chart_of(dice.manifest()), chart_of(dice.manifest()));
    let twins = Twins::new(helm);
    twins.deploy(&earlier);
    twins.deploy(&later);
    twins.each(|ns| Dice(seed).meddle(ns));
    twins.roll_back_then_upgrade(&later);
}

#[test]
#[ignore = "needs a control plane"]
fn generated_rollbacks_agree_with_helm_3() {
    agrees_with(Helm::V3);
}

#[test]
#[ignore = "needs a control plane"]
fn generated_rollbacks_agree_with_helm_4() {
    agrees_with(Helm::V4);
}
