//! Random actions in random worlds of releases that share, adopt and use each other's objects.
//!
//! `HRTOP_TEST_SEED` is the first world's seed, and `HRTOP_TEST_WORLDS` is how many worlds are tried.

mod checker;

use self::checker::{Snapshot, harms};
use super::from_git::{applied_by, kustomization};
use super::*;

const RELEASES: [&str; 3] = ["red", "green", "blue"];
const ACTIONS_PER_WORLD: usize = 6;
/// No name is a part of another, so the checker can find a reference by searching for it.
const POOL: [(&str, &str); 12] = [
    ("ConfigMap", "conf-a"),
    ("ConfigMap", "conf-b"),
    ("ConfigMap", "conf-c"),
    ("Secret", "secret-a"),
    ("Secret", "secret-b"),
    ("Secret", "secret-c"),
    ("ServiceAccount", "account-a"),
    ("Service", "front-a"),
    ("PersistentVolumeClaim", "disk-a"),
    ("PersistentVolumeClaim", "disk-b"),
    ("Widget", "widget-a"),
    ("Widget", "widget-b"),
];

struct World {
    ns: Namespace,
    dice: Dice,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut world = Self { ns: Namespace::live("invented"), dice: Dice(seed) };
        let helm = world.dice.pick(&[Helm::V3, Helm::V4]);
        for release in RELEASES.repeat(2) {
            world.deploy(helm, release);
        }
        // An upgrade starts from the last revision that worked, so what only a failed one has is left as a stray.
        let release = world.dice.pick(&RELEASES);
        world.ns.restate(release, 1, "deployed", 30);
        world.ns.restate(release, 2, "failed", 20);
        world.deploy(helm, release);
        for number in 0..6 {
            world.meddle(number);
        }
        world
    }

    fn deploy(&mut self, helm: Helm, release: &str) {
        let mut objects = vec![self.user(release)];
        for (kind, name) in POOL {
            if self.dice.one_in(3) {
                objects.push(self.pooled(kind, name));
            }
        }
        let flags = if helm == Helm::V4 { "--take-ownership --force-conflicts" } else { "--take-ownership" };
        self.ns.try_deploy(helm, release, &chart_of(objects), json!({}), flags).ok();
        self.settle();
    }

    fn settle(&self) {
        self.ns.await_garbage_collection();
        let is_settled =
            |claim: &Value| claim["metadata"]["deletionTimestamp"].is_null() && claim["status"]["phase"] == "Bound";
        wait_until("the claims to settle", || self.ns.list("PersistentVolumeClaim").iter().all(is_settled));
    }

    fn name_of(&mut self, kind: &str) -> &'static str {
        let names: Vec<&str> = POOL.iter().filter(|(own, _)| *own == kind).map(|(_, name)| *name).collect();
        self.dice.pick(&names)
    }

    fn pooled(&mut self, kind: &str, name: &str) -> Value {
        let word = self.dice.pick(&["one", "two"]);
        let made = match kind {
            "ConfigMap" => config_map(name, json!({"key": word})),
            "Secret" => object("v1", kind, name, json!({"stringData": {"key": word}})),
            "Service" => object("v1", kind, name, json!({"spec": {"ports": [{"port": 80}]}})),
            "Widget" => {
                object("example.com/v1", kind, name, json!({"spec": {"secretRef": {"name": self.name_of("Secret")}}}))
            }
            "PersistentVolumeClaim" => claim(name),
            _ => object("v1", kind, name, json!({})),
        };
        let made = annotated(made, "listed", &format!("{name}!"));
        if self.dice.one_in(8) { annotated(made, "helm.sh/resource-policy", "keep") } else { made }
    }

    /// An object that refers to some of the pool. It runs no pod, which would keep a deleted claim in place.
    fn user(&mut self, name: &str) -> Value {
        let (config, secret) = (self.name_of("ConfigMap"), self.name_of("Secret"));
        let mut pod = one_container();
        let disk = json!({"name": "d", "persistentVolumeClaim": {"claimName": self.name_of("PersistentVolumeClaim")}});
        let projected = json!({"name": "p", "projected": {"sources": [{"configMap": {"name": config}}]}});
        pod["volumes"] = json!(self.dice.some(0, &[&disk, &projected]));
        match self.dice.below(3) {
            0 => pod["containers"][0]["envFrom"] = json!([{"secretRef": {"name": secret}}]),
            1 => pod["imagePullSecrets"] = json!([{"name": secret}]),
            _ => pod["serviceAccountName"] = json!("account-a"),
        }
        let mut deployment = workload("Deployment", name, pod);
        deployment["spec"]["replicas"] = json!(0);
        let backend = json!({"service": {"name": "front-a", "port": {"number": 80}}});
        let routes = json!({"defaultBackend": backend, "tls": [{"secretName": secret}]});
        if self.dice.one_in(4) {
            object("networking.k8s.io/v1", "Ingress", name, json!({"spec": routes}))
        } else {
            deployment
        }
    }

    /// Somebody else makes, adopts, fills in or changes something.
    fn meddle(&mut self, number: usize) {
        let existing: Vec<(&str, &str)> = POOL.into_iter().filter(|(kind, name)| self.ns.has(kind, name)).collect();
        if existing.is_empty() {
            return;
        }
        let (kind, name) = self.dice.pick(&existing);
        let outsider = format!("outsider-{number}");
        let patch = |ns: &Namespace, manager: &str, patch: Value| {
            ns.plane.patch(&format!("{}?fieldManager={manager}", ns.path(kind, name)), &patch)
        };
        match (self.dice.below(8), kind) {
            (0, _) => {
                let user = self.user(&outsider);
                self.ns.apply("kubectl", user);
            }
            (1, _) => {
                self.ns.apply("flux", kustomization("apps", json!({})));
                let version = self.ns.get(kind, name)["apiVersion"].take();
                applied_by(&self.ns, object(text(&version), kind, name, json!({})), "apps");
            }
            (2, _) => {
                let mark = json!({"argocd.argoproj.io/tracking-id": format!("app:/{kind}:{name}")});
                patch(&self.ns, "argocd-controller", json!({"metadata": {"annotations": mark}}));
            }
            (3, _) => {
                self.ns.apply(
                    "operator",
                    if self.dice.one_in(2) { claim(&outsider) } else { config_map(&outsider, json!({})) },
                );
                self.settle();
                let made = if self.ns.has("ConfigMap", &outsider) { "ConfigMap" } else { "PersistentVolumeClaim" };
                self.ns.attach(made, &outsider, &self.ns.get(kind, name));
            }
            (4, "ConfigMap" | "Secret") => {
                let spec = json!({"suspend": true, "valuesFrom": [{"kind": kind, "name": name}]});
                self.ns.helmrelease(Engine::New, &outsider, spec);
            }
            (_, "Widget") => {
                _ = patch(&self.ns, "operator", json!({"metadata": {"finalizers": ["example.com/destroy"]}}))
            }
            (_, "Secret") => _ = patch(&self.ns, "rotator", json!({"data": {"key": checker::ROTATED}})),
            (_, "ConfigMap") => _ = patch(&self.ns, "kubectl-edit", json!({"data": {"key": "by hand"}})),
            _ => {
                _ = patch(
                    &self.ns,
                    "kubectl-annotate",
                    json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}),
                )
            }
        }
    }

    /// Returns whether the action deleted or overwrote anything.
    fn act_and_check(&mut self, seed: u64) -> bool {
        let release = self.dice.pick(&RELEASES);
        let action = match self.dice.below(7) {
            0 | 1 => format!("cleanup {release} --unmanaged"),
            2 => format!("fix {release} drift"),
            3 => format!("fix {release} stray-object"),
            _ => format!("rollback {release} {}", 1 + self.dice.below(2)),
        };
        let deletes_data = self.dice.one_in(4);
        let words = format!("{action} {} --yes --timeout 1s", if deletes_data { "--delete-data" } else { "" });
        let before = Snapshot::of(&self.ns);
        let output = self.ns.run(&words).text();
        self.settle();
        let after = Snapshot::of(&self.ns);
        let found = harms(&before, &after, release, deletes_data);
        assert!(found.is_empty(), "seed {seed}: hrtop {words} -n {}\n{found:#?}\n{output}", self.ns.name);
        assert!(!output.contains("panicked") && !output.contains("Usage:"), "seed {seed}: {words}\n{output}");
        after.differs_from(&before)
    }
}

#[test]
#[ignore = "needs a control plane"]
fn no_action_loses_data_breaks_a_reference_or_touches_what_is_not_its_own() {
    let worlds: u64 = std::env::var("HRTOP_TEST_WORLDS").map_or(4, |worlds| worlds.parse().unwrap());
    let mut effective = 0;
    for seed in (first_seed()..).take(worlds as usize) {
        let mut world = World::new(seed);
        effective += (0..ACTIONS_PER_WORLD).filter(|_| world.act_and_check(seed)).count() as u64;
    }
    println!("{effective} actions changed something");
    assert!(effective >= worlds, "refusing everything is no way to pass");
}
