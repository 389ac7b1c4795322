//! What the flags say about how to log in, and the kubeconfig files that they lead to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use kube::config::{Kubeconfig, KubeconfigError};
use serde_json::Value;

use crate::text::read_text;

#[derive(Clone)]
pub struct Login {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub as_user: Option<String>,
    pub as_uid: Option<String>,
    pub as_groups: Vec<String>,
    pub timeout: Duration,
    pub disable_compression: bool,
    pub overrides: Overrides,
}

/// The flags that replace parts of one context.
#[derive(Clone, Default, PartialEq)]
pub struct Overrides {
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub tls_server_name: Option<String>,
    pub certificate_authority: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub token: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Login {
    /// The login for another context. The overrides stay behind: a token that was given for one cluster must not be
    /// sent to the next.
    pub fn for_context(&self, name: &str) -> Self {
        Self { context: Some(name.to_owned()), overrides: Overrides::default(), ..self.clone() }
    }
}

const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct MergedConfig {
    pub kubeconfig: Kubeconfig,
    /// The file that defines each user.
    pub user_files: HashMap<String, PathBuf>,
}

/// The names of all contexts. There are none if the kubeconfig cannot be read.
pub fn context_names(login: &Login) -> Vec<String> {
    let Ok(Some(merged)) = read_merged(login) else { return Vec::new() };
    merged.kubeconfig.contexts.into_iter().map(|context| context.name).collect()
}

/// A kubeconfig that came from a pipe can be read only once.
pub fn can_be_read_again(login: &Login) -> bool {
    kubeconfig_paths(login).is_ok_and(|paths| paths.iter().all(|path| path.is_file()))
}

/// The files to read. There are none if none was named and the usual one does not exist, or if `--server` needs none.
fn kubeconfig_paths(login: &Login) -> anyhow::Result<Vec<PathBuf>> {
    if let Some(path) = &login.kubeconfig {
        return Ok(vec![path.clone()]);
    }
    let listed = std::env::var_os("KUBECONFIG").unwrap_or_default();
    if listed.is_empty() {
        let Some(home) = std::env::home_dir() else { return Ok(Vec::new()) };
        let usual = home.join(".kube/config");
        return Ok(if usual.exists() { vec![usual] } else { Vec::new() });
    }
    // Like kubectl, pass over the files of the list that do not exist.
    let paths: Vec<_> = std::env::split_paths(&listed).filter(|path| path.exists()).collect();
    if paths.is_empty() && login.overrides.server.is_none() {
        bail!("the kubeconfig in $KUBECONFIG ({}) does not exist", listed.display());
    }
    Ok(paths)
}

pub fn read_merged(login: &Login) -> anyhow::Result<Option<MergedConfig>> {
    let paths = kubeconfig_paths(login)?;
    if paths.is_empty() {
        return Ok(None);
    }
    let mut merged = MergedConfig::default();
    for path in paths {
        let unreadable = || format!("the kubeconfig {} cannot be read", path.display());
        let next = read_file(&path).with_context(unreadable)?;
        for user in &next.auth_infos {
            merged.user_files.entry(user.name.clone()).or_insert_with(|| path.clone());
        }
        merged.kubeconfig = merged.kubeconfig.merge(next).map_err(without_excerpt).with_context(unreadable)?;
    }
    Ok(Some(merged))
}

fn read_file(path: &Path) -> anyhow::Result<Kubeconfig> {
    let mut document = crate::yaml::parse(&read_text(path, MAX_BYTES)?)?;
    if document.is_null() {
        return Ok(Kubeconfig::default());
    }
    ensure!(document.is_object(), "it is not a map of keys");
    read_as_go_does(&mut document);
    // Only the place is given, because serde's own message may quote a token.
    let mut kubeconfig: Kubeconfig = serde_path_to_error::deserialize(document)
        .map_err(|error| anyhow!("{} is not what a kubeconfig has there", error.path()))?;
    // kubectl leaves an empty current context behind, which must not hide the next file's.
    if kubeconfig.current_context.as_deref() == Some("") {
        kubeconfig.current_context = None;
    }
    let absolute = std::path::absolute(path)?;
    resolve_paths(&mut kubeconfig, absolute.parent().unwrap_or(path));
    Ok(kubeconfig)
}

/// Go makes no difference between a field that is null, empty or absent, and kube's types insist on some.
fn read_as_go_does(part: &mut Value) {
    /// Each map or list, with the fields that it or its entries must have.
    const REQUIRED: [(&str, &[&str]); 6] = [
        ("clusters", &["name"]),
        ("users", &["name"]),
        ("contexts", &["name"]),
        ("context", &["cluster"]),
        ("auth-provider", &["name"]),
        ("extensions", &["name", "extension"]),
    ];
    let Value::Object(fields) = part else { return };
    let is_mode = |value: &Value| matches!(value.as_str(), Some("Never" | "IfAvailable" | "Always"));
    fields.retain(|key, value| !value.is_null() && (key != "interactiveMode" || is_mode(value)));
    // An extension's body belongs to another program.
    for (key, value) in fields.iter_mut().filter(|(key, _)| *key != "extension") {
        let required = REQUIRED.iter().filter(|(name, _)| name == key).flat_map(|(_, required)| *required);
        let entries = if let Value::Array(entries) = value {
            entries.retain(|entry| !entry.is_null());
            entries.as_mut_slice()
        } else {
            std::slice::from_mut(value)
        };
        for entry in entries {
            read_as_go_does(entry);
            let Value::Object(entry) = entry else { continue };
            for &field in required.clone() {
                entry.entry(field).or_insert(if field == "extension" { Value::Null } else { "".into() });
            }
        }
    }
}

/// Keeps only the first line of an error, because the rest quotes the file with its tokens.
fn without_excerpt(error: KubeconfigError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

/// A relative path in a kubeconfig starts at that file's folder.
fn resolve_paths(kubeconfig: &mut Kubeconfig, folder: &Path) {
    for cluster in kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
        resolve_path(&mut cluster.certificate_authority, folder);
    }
    for user in kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut()) {
        resolve_path(&mut user.client_certificate, folder);
        resolve_path(&mut user.client_key, folder);
        resolve_path(&mut user.token_file, folder);
        // A command without a slash is looked up on PATH.
        if let Some(plugin) = &mut user.exec
            && plugin.command.as_ref().is_some_and(|command| command.contains('/'))
        {
            resolve_path(&mut plugin.command, folder);
        }
    }
}

fn resolve_path(setting: &mut Option<String>, folder: &Path) {
    *setting = match setting.as_deref() {
        None | Some("") => None,
        Some(path) => Some(folder.join(path).display().to_string()),
    };
}
