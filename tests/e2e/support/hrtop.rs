//! The binary under test, run as one person with a home folder and a cluster user of their own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::process::isolated;
use super::{AuditEntry, ControlPlane, Output, Process, Proxy, Terminal, unique};

#[derive(Clone)]
pub struct Hrtop {
    /// The name that the cluster knows this person by.
    pub user: String,
    home: Arc<TempDir>,
    kubeconfig: Option<Arc<NamedTempFile>>,
    variables: Vec<(String, String)>,
    audit: Option<(ControlPlane, u64)>,
}

impl Hrtop {
    /// With no kubeconfig at all, as for `--demo`.
    pub fn offline() -> Self {
        Self {
            user: unique("operator"),
            home: Arc::new(TempDir::new().unwrap()),
            kubeconfig: None,
            variables: Vec::new(),
            audit: None,
        }
    }

    pub fn admin(plane: &ControlPlane) -> Self {
        Self::in_groups(plane, &["system:masters"])
    }

    /// A user with no rights until [`Self::grant`] gives some.
    pub fn restricted(plane: &ControlPlane) -> Self {
        Self::in_groups(plane, &["system:authenticated"])
    }

    /// The kubeconfig impersonates a fresh name, which sets this person apart in the audit log.
    fn in_groups(plane: &ControlPlane, groups: &[&str]) -> Self {
        let mut hrtop = Self::offline();
        hrtop.audit = Some((plane.clone(), plane.audit_length()));
        let mut config = plane.config();
        config["users"][0]["user"]["as"] = json!(hrtop.user);
        config["users"][0]["user"]["as-groups"] = json!(groups);
        hrtop.with_kubeconfig(&config)
    }

    /// Binds RBAC `rules` to this user in one namespace, or everywhere if it is empty.
    pub fn grant(&self, namespace: &str, rules: Value) {
        let (plane, _) = self.audit.as_ref().expect("a user of a control plane");
        let role = if namespace.is_empty() { "ClusterRole" } else { "Role" };
        let (group, name) = ("rbac.authorization.k8s.io", unique(&self.user));
        let metadata = json!({"name": name, "namespace": namespace});
        let version = format!("{group}/v1");
        plane.create(&json!({"apiVersion": version, "kind": role, "metadata": metadata, "rules": rules}));
        plane.create(&json!({
            "apiVersion": version,
            "kind": format!("{role}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": role, "name": name},
            "subjects": [{"apiGroup": group, "kind": "User", "name": self.user}],
        }));
        let rule = &rules[0];
        let attributes = json!({"namespace": namespace, "group": rule["apiGroups"][0], "resource": rule["resources"][0], "verb": rule["verbs"][0], "name": rule["resourceNames"][0]});
        let review = json!({"spec": {"user": self.user, "resourceAttributes": attributes}});
        super::wait_until("the authorizer to see the new role", || {
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            plane.request("POST", path, "json", &review).1["status"]["allowed"] == true
        });
    }

    pub fn kubeconfig(&self) -> Value {
        let file = self.kubeconfig.as_ref().expect("a kubeconfig");
        serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap()
    }

    /// The same person and home folder, with another kubeconfig.
    pub fn with_kubeconfig(&self, config: &Value) -> Self {
        let file = NamedTempFile::new().unwrap();
        fs::write(file.path(), config.to_string()).unwrap();
        Self { kubeconfig: Some(Arc::new(file)), ..self.clone() }
    }

    /// The same person and home folder, reaching the cluster through `proxy`.
    pub fn through(&self, proxy: &Proxy) -> Self {
        let mut config = self.kubeconfig();
        config["clusters"][0]["cluster"] = json!({"server": proxy.url()});
        self.with_kubeconfig(&config)
    }

    pub fn with_env(&self, variable: &str, value: &str) -> Self {
        let mut hrtop = self.clone();
        hrtop.variables.push((variable.into(), value.into()));
        hrtop
    }

    /// Also the working directory.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// `$XDG_STATE_HOME/hrtop`, which holds the journal and the backups.
    pub fn state_dir(&self) -> PathBuf {
        self.home().join("state/hrtop")
    }

    /// `$XDG_CONFIG_HOME/hrtop`.
    pub fn config_dir(&self) -> PathBuf {
        self.home().join("config/hrtop")
    }

    /// The command for `words`, split at whitespace. Add any argument that holds a space to the result.
    pub fn command(&self, words: &str) -> Command {
        let mut command = isolated(env!("CARGO_BIN_EXE_hrtop"), self.home());
        command
            .args(words.split_whitespace())
            .env("XDG_STATE_HOME", self.home().join("state"))
            .env("XDG_CONFIG_HOME", self.home().join("config"))
            .env("TERM", "xterm-256color")
            .env("LANG", "C.UTF-8");
        if let Some(file) = &self.kubeconfig {
            command.env("KUBECONFIG", file.path());
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn spawn(&self, words: &str) -> Process {
        Process::spawn(&mut self.command(words))
    }

    /// Runs it to the end, with no terminal.
    #[track_caller]
    pub fn run(&self, words: &str) -> Output {
        self.spawn(words).wait()
    }

    /// Starts it in a pseudo-terminal. Keep `self` alive meanwhile: it owns the home folder.
    pub fn terminal(&self, words: &str, columns: u16, rows: u16) -> Terminal {
        Terminal::spawn(&self.command(words), columns, rows)
    }

    /// Every request that the API server has had from this person.
    pub fn requests(&self) -> Vec<AuditEntry> {
        let (plane, offset) = self.audit.as_ref().expect("a user of a control plane");
        plane.audit(&self.user, *offset)
    }

    /// The requests that could have changed the cluster, each as `verb resource/name`.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.requests().into_iter().filter(AuditEntry::is_change);
        changes.map(|entry| format!("{} {}/{}", entry.verb, entry.resource, entry.name)).collect()
    }
}
