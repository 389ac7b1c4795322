//! Several clusters at once. The two control planes that the tests share stand for staging and production.

mod compare;
mod dashboard;
mod list;

use crate::support::*;

/// A namespace of the same name in two clusters, and a person who can reach both.
struct Clusters {
    staging: Namespace,
    prod: Namespace,
    /// It never answers.
    silent: Proxy,
    /// It rejects every login.
    rejecting: Proxy,
    /// The context `slow` reaches staging through this.
    slow: Proxy,
    /// It has the contexts `staging` (the current one), `prod`, `silent`, `rejecting`, `slow` and `no-plugin`.
    hrtop: Hrtop,
}

impl Clusters {
    fn new(prefix: &str) -> Self {
        let staging = Namespace::new(prefix);
        let prod = Namespace::on(&ControlPlane::live(), &staging.name);
        let [silent, rejecting, slow] = [(); 3].map(|()| Proxy::new(&staging.plane));
        silent.fail_all(Fault::Hang, |_| true);
        rejecting.fail_all(Fault::Status(401), |_| true);
        let mut no_plugin = staging.hrtop.kubeconfig();
        let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "./no-such-plugin"});
        no_plugin["users"][0]["user"] = json!({"exec": plugin});
        let merged = merged_kubeconfig(&[
            ("staging", staging.hrtop.kubeconfig()),
            ("prod", prod.hrtop.kubeconfig()),
            ("silent", staging.hrtop.through(&silent).kubeconfig()),
            ("rejecting", staging.hrtop.through(&rejecting).kubeconfig()),
            ("slow", staging.hrtop.through(&slow).kubeconfig()),
            ("no-plugin", no_plugin),
        ]);
        let hrtop = staging.hrtop.with_kubeconfig(&merged);
        Self { staging, prod, silent, rejecting, slow, hrtop }
    }

    /// Deploys `web` to both. In staging its chart is a version ahead and it logs more.
    fn with_web(prefix: &str) -> Self {
        let clusters = Self::new(prefix);
        clusters.staging.deploy(Helm::V3, "web", &Chart::app().version("1.1.0"), json!({"logLevel": "debug"}));
        clusters.prod.deploy(Helm::V3, "web", &Chart::app(), json!({"logLevel": "warn"}));
        clusters
    }

    fn words(&self, words: &str) -> String {
        format!("{words} -n {}", self.staging.name)
    }

    #[track_caller]
    fn run(&self, words: &str) -> Output {
        self.hrtop.run(&self.words(words))
    }

    fn configure(&self, settings: &str) {
        std::fs::create_dir_all(self.hrtop.config_dir()).unwrap();
        std::fs::write(self.hrtop.config_dir().join("config.yaml"), settings).unwrap();
    }
}

/// Takes the first cluster and the first user of each kubeconfig. The first context is the current one.
fn merged_kubeconfig(contexts: &[(&str, Value)]) -> Value {
    let mut clusters = Vec::new();
    let mut users = Vec::new();
    let mut named = Vec::new();
    for (name, config) in contexts {
        clusters.push(json!({"name": name, "cluster": config["clusters"][0]["cluster"]}));
        users.push(json!({"name": name, "user": config["users"][0]["user"]}));
        named.push(json!({"name": name, "context": {"cluster": name, "user": name}}));
    }
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": contexts[0].0,
        "clusters": clusters,
        "users": users,
        "contexts": named,
    })
}

/// One field of each element of a list.
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[field])).collect()
}
