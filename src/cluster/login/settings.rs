//! Works out the server and the user from the kubeconfig and the flags.

use std::path::PathBuf;

use anyhow::{Context as _, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};
use secrecy::ExposeSecret;

use super::kubeconfig::{Login, MergedConfig, Overrides, read_merged};
use crate::cluster::net::{Endpoint, Identity, Proxy, Trust};
use crate::text::some_of;

/// How many context names an error lists.
const CONTEXTS_SHOWN: usize = 12;

/// One context, with the flags applied to it.
#[derive(Clone)]
pub struct Settings {
    /// `None` if the flags or a pod's service account stand in for a context.
    pub context: Option<String>,
    /// What to call this connection on the screen.
    pub name: String,
    pub namespace: String,
    pub endpoint: Endpoint,
    pub compresses: bool,
    pub(super) cluster: Cluster,
    pub(super) user: AuthInfo,
    pub(super) saved_user: Option<SavedUser>,
}

/// Where a user is defined.
#[derive(Clone)]
pub struct SavedUser {
    pub name: String,
    pub file: PathBuf,
}

impl Settings {
    pub fn read(login: &Login) -> anyhow::Result<Self> {
        let has_server = login.overrides.server.is_some();
        let merged = match read_merged(login)? {
            Some(merged) => merged,
            None if has_server => MergedConfig::default(),
            None => return Self::of_pod(login),
        };
        let Some((name, context)) = choose_context(login, &merged.kubeconfig)? else {
            return Self::of_context(login, &merged, &Context::default());
        };
        let settings = Self::of_context(login, &merged, &context);
        let settings = settings.with_context(|| format!("context {name} cannot be used"))?;
        Ok(Self { context: Some(name.clone()), name, ..settings })
    }

    /// Whether logging in takes a program or a provider, which may be slow or may need the user.
    pub fn may_wait(&self) -> bool {
        self.user.exec.is_some() || self.user.auth_provider.is_some()
    }

    fn of_pod(login: &Login) -> anyhow::Result<Self> {
        let (None, Ok(pod)) = (&login.context, kube::Config::incluster()) else {
            bail!("no kubeconfig was found in $KUBECONFIG or at ~/.kube/config");
        };
        let cluster = Cluster {
            server: Some(pod.cluster_url.to_string()),
            certificate_authority: pod.root_cert_file.map(|path| path.display().to_string()),
            tls_server_name: pod.tls_server_name,
            ..Cluster::default()
        };
        let settings = Self::new(login, cluster, pod.auth_info)?;
        Ok(Self { name: "in-cluster".into(), namespace: pod.default_namespace, ..settings })
    }

    fn of_context(login: &Login, merged: &MergedConfig, context: &Context) -> anyhow::Result<Self> {
        let overrides = &login.overrides;
        let cluster_name = overrides.cluster.as_ref().unwrap_or(&context.cluster);
        let cluster = match merged.kubeconfig.clusters.iter().find(|named| named.name == *cluster_name) {
            Some(named) => named.cluster.clone().unwrap_or_default(),
            None if overrides.server.is_some() && overrides.cluster.is_none() => Cluster::default(),
            None => bail!("the kubeconfig has no cluster named {cluster_name}"),
        };
        let user_name = overrides.user.clone().or(context.user.clone()).unwrap_or_default();
        let user = match merged.kubeconfig.auth_infos.iter().find(|named| named.name == user_name) {
            Some(named) => named.auth_info.clone().unwrap_or_default(),
            // Like kubectl, go on without credentials if it is only the context that names a missing user.
            None if overrides.user.is_none() => AuthInfo::default(),
            None => bail!("the kubeconfig has no user named {user_name}"),
        };
        let mut settings = Self::new(login, cluster, user)?;
        if let Some(file) = merged.user_files.get(&user_name) {
            settings.saved_user = Some(SavedUser { name: user_name, file: file.clone() });
        }
        if let Some(namespace) = filled(&context.namespace) {
            settings.namespace = namespace.to_owned();
        }
        Ok(settings)
    }

    fn new(login: &Login, mut cluster: Cluster, mut user: AuthInfo) -> anyhow::Result<Self> {
        override_cluster(&mut cluster, &login.overrides);
        override_user(&mut user, login);
        let trust = trust_of(&cluster)?;
        let has_certificate = filled(&user.client_certificate).or(filled(&user.client_certificate_data)).is_some();
        let url = server_url(&cluster, trust != Trust::System || has_certificate)?;
        // A proxy in the kubeconfig is used whatever NO_PROXY says.
        let proxy = match filled(&cluster.proxy_url) {
            Some(proxy) => Some(Proxy::parse(proxy).context("its proxy-url cannot be used")?),
            None => Proxy::from_environment(&url)?,
        };
        let name = url.authority().map(ToString::to_string).unwrap_or_default();
        let endpoint = Endpoint { url, trust, server_name: filled(&cluster.tls_server_name).map(Into::into), proxy };
        // Credentials never cross a network in the clear. kubectl sends none over plain HTTP either.
        if !endpoint.uses_tls() && !endpoint.is_local() {
            user = AuthInfo {
                impersonate: user.impersonate,
                impersonate_uid: user.impersonate_uid,
                impersonate_groups: user.impersonate_groups,
                impersonate_user_extra: user.impersonate_user_extra,
                ..AuthInfo::default()
            };
        }
        // Over loopback, compressing a list takes longer than sending it.
        let compresses =
            !(login.disable_compression || cluster.disable_compression == Some(true) || endpoint.is_local());
        let namespace = "default".into();
        Ok(Self { context: None, name, namespace, endpoint, compresses, cluster, user, saved_user: None })
    }

    /// The client certificate that the kubeconfig or the flags give.
    pub(super) fn identity(&self) -> anyhow::Result<Option<Identity>> {
        let user = &self.user;
        let certificate_data = filled(&user.client_certificate_data);
        let certificate = read_pem("the client certificate", certificate_data, filled(&user.client_certificate))?;
        let Some(certificate) = certificate else { return Ok(None) };
        let key_data = user.client_key_data.as_ref().map(|data| data.expose_secret());
        let key = read_pem("the client key", key_data, filled(&user.client_key))?;
        Ok(Some(Identity { certificate, key: key.context("the client certificate has no key")? }))
    }
}

/// kubectl takes an empty setting for an absent one.
pub fn filled(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}

/// The context that the flag names, or else the current one. Flags that name a server need none.
fn choose_context(login: &Login, kubeconfig: &Kubeconfig) -> anyhow::Result<Option<(String, Context)>> {
    let name = filled(&login.context).or(filled(&kubeconfig.current_context));
    if name.is_none() && (login.overrides.server.is_some() || login.overrides.cluster.is_some()) {
        return Ok(None);
    }
    if kubeconfig.contexts.is_empty() {
        bail!("the kubeconfig has no contexts");
    }
    let choices = some_of(kubeconfig.contexts.iter().map(|context| &context.name), CONTEXTS_SHOWN);
    let Some(name) = name else {
        bail!("the kubeconfig has no current context, so choose one with --context ({choices})");
    };
    let Some(named) = kubeconfig.contexts.iter().find(|context| context.name == name) else {
        bail!("the kubeconfig has no context named {name} (it has {choices})");
    };
    Ok(Some((name.to_owned(), named.context.clone().unwrap_or_default())))
}

fn override_cluster(cluster: &mut Cluster, flags: &Overrides) {
    if flags.server.is_some() {
        cluster.server = flags.server.clone();
        // The saved name belongs to the saved server.
        cluster.tls_server_name = None;
    }
    if flags.tls_server_name.is_some() {
        cluster.tls_server_name = flags.tls_server_name.clone();
    }
    if flags.certificate_authority.is_some() {
        cluster.certificate_authority = flags.certificate_authority.clone();
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    if flags.insecure_skip_tls_verify.is_some() {
        cluster.insecure_skip_tls_verify = flags.insecure_skip_tls_verify;
    }
}

fn override_user(user: &mut AuthInfo, login: &Login) {
    let flags = &login.overrides;
    if let Some(token) = filled(&flags.token) {
        user.token = Some(token.into());
        user.token_file = None;
    }
    if flags.client_certificate.is_some() {
        user.client_certificate = flags.client_certificate.clone();
        user.client_certificate_data = None;
    }
    if flags.client_key.is_some() {
        user.client_key = flags.client_key.clone();
        user.client_key_data = None;
    }
    if flags.username.is_some() {
        user.username = flags.username.clone();
    }
    if let Some(password) = filled(&flags.password) {
        user.password = Some(password.into());
    }
    if login.as_user.is_some() {
        user.impersonate = login.as_user.clone();
        // The saved groups must not lend their rights to the user who is being tried out.
        user.impersonate_groups = Some(login.as_groups.clone());
        user.impersonate_uid = login.as_uid.clone();
    }
}

fn trust_of(cluster: &Cluster) -> anyhow::Result<Trust> {
    if cluster.insecure_skip_tls_verify == Some(true) {
        return Ok(Trust::Anyone);
    }
    let data = filled(&cluster.certificate_authority_data);
    let pem = read_pem("the certificate authority", data, filled(&cluster.certificate_authority))?;
    Ok(pem.map_or(Trust::System, Trust::Authorities))
}

/// A server without a scheme is reached with TLS if there is any setting for TLS.
fn server_url(cluster: &Cluster, has_tls_settings: bool) -> anyhow::Result<Uri> {
    let server = filled(&cluster.server).context("its cluster has no server")?;
    let usual_scheme = if has_tls_settings { "https" } else { "http" };
    let (scheme, rest) = server.split_once("://").unwrap_or((usual_scheme, server));
    let scheme = scheme.to_lowercase();
    // An account in the URL would be shown wherever the server is named.
    let rest = rest.rsplit_once('@').map_or(rest, |(_account, location)| location);
    match format!("{scheme}://{rest}").parse::<Uri>() {
        Ok(url) if matches!(scheme.as_str(), "http" | "https") && url.query().is_none() => Ok(url),
        Ok(_) | Err(_) => bail!("the server {scheme}://{rest} is not a URL like https://host:6443"),
    }
}

/// Reads a setting that is given either as base64 data or as the path of a file.
pub fn read_pem(what: &str, data: Option<&str>, path: Option<&str>) -> anyhow::Result<Option<Vec<u8>>> {
    let data: String = data.unwrap_or_default().split_whitespace().collect();
    if !data.is_empty() {
        return STANDARD.decode(data).map(Some).map_err(|_| anyhow!("{what} is not valid base64"));
    }
    let Some(path) = path else { return Ok(None) };
    let pem = std::fs::read(path).with_context(|| format!("cannot read {what} {path}"))?;
    Ok(Some(pem))
}
