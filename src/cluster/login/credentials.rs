//! Logs in, and logs in again when the credentials expire or the server stops accepting them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use jiff::{SignedDuration, Timestamp};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tower::{BoxError, Layer, ServiceExt};

use super::credential::{Credential, basic, bearer};
use super::kubeconfig::{Login, can_be_read_again};
use super::settings::{Settings, filled};
use super::{oidc, plugin};
use crate::cluster::log;
use crate::cluster::net::{Incoming, Transport};

/// All watches are rejected at the same moment, and the plugin should not run once for each of them.
const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(10);
/// A token that something else keeps fresh, such as a token file, is read again after this long.
const REREAD_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub struct Credentials(Arc<Mutex<LoginState>>);

struct LoginState {
    /// It names the context, so that a later change of the current one cannot redirect a renewal.
    login: Login,
    settings: Settings,
    current: Arc<LoggedIn>,
    logged_in_at: Instant,
    /// When the last renewal ended, whether it worked or not.
    renewed_at: Option<Instant>,
    /// Why the last renewal failed.
    failure: Option<String>,
}

/// The connections and the headers of one login.
pub struct LoggedIn {
    transport: Arc<Transport>,
    credential: Credential,
    headers: HeaderMap,
}

impl LoggedIn {
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> anyhow::Result<Response<Incoming>> {
        request.headers_mut().extend(self.headers.clone());
        self.transport.send(request).await
    }

    pub async fn send_upgradable(&self, mut request: Request<Vec<u8>>) -> anyhow::Result<Response<Incoming>> {
        request.headers_mut().extend(self.headers.clone());
        self.transport.send_upgradable(request).await
    }
}

impl Credentials {
    pub async fn new(settings: Settings, login: &Login) -> anyhow::Result<Self> {
        let login = Login { context: settings.context.clone(), ..login.clone() };
        // In a task of its own, so that a refresh token is never spent by a caller who then stops waiting.
        let state = tokio::spawn(LoginState::new(settings, login)).await??;
        Ok(Self(Arc::new(Mutex::new(state))))
    }

    /// The login to use now. This waits for a renewal that is due, which may be waiting for the user.
    pub async fn current(&self) -> Arc<LoggedIn> {
        let state = self.0.lock().await;
        let current = state.current.clone();
        // Credentials that arrive expired, as with a wrong clock, must not run the plugin for every request.
        let is_due = current.credential.has_expired() && state.logged_in_at.elapsed() >= MIN_RENEWAL_INTERVAL;
        drop(state);
        if is_due && let Some(renewed) = self.renew(&current).await {
            return renewed;
        }
        current
    }

    /// A login to try in place of an expired or rejected one. It picks up a login made in another terminal.
    pub async fn renew(&self, old: &Arc<LoggedIn>) -> Option<Arc<LoggedIn>> {
        let mut state = self.0.clone().lock_owned().await;
        if !Arc::ptr_eq(&state.current, old) {
            return Some(state.current.clone());
        }
        if state.renewed_at.is_some_and(|then| then.elapsed() < MIN_RENEWAL_INTERVAL) {
            return None;
        }
        // In a task of its own, so that a prompt outlasts the request that caused it.
        tokio::spawn(async move { state.renew().await }).await.ok()?
    }

    /// Why the last renewal failed, if it did.
    pub async fn failure(&self) -> Option<String> {
        self.0.lock().await.failure.clone()
    }
}

impl LoginState {
    async fn new(settings: Settings, login: Login) -> anyhow::Result<Self> {
        let credential = obtain(&settings, login.timeout, None).await?;
        let transport = Arc::new(Transport::new(&settings.endpoint, credential.identity.as_ref())?);
        let headers = headers(&settings.user, &credential)?;
        let current = Arc::new(LoggedIn { transport, credential, headers });
        Ok(Self { login, settings, current, logged_in_at: Instant::now(), renewed_at: None, failure: None })
    }

    async fn renew(&mut self) -> Option<Arc<LoggedIn>> {
        let outcome = self.log_in_again().await;
        self.renewed_at = Some(Instant::now());
        if let Err(error) = outcome {
            log::login_failed();
            self.failure = Some(format!("{error:#}"));
            return None;
        }
        self.failure = None;
        Some(self.current.clone())
    }

    async fn log_in_again(&mut self) -> anyhow::Result<()> {
        let settings = self.latest_settings();
        let old = &self.current;
        let credential = obtain(&settings, self.login.timeout, Some(&old.credential)).await?;
        // A certificate is shown when a connection opens, so a new one needs new connections. A new token does not.
        let is_same_tls =
            credential.identity == old.credential.identity && settings.endpoint.trust == self.settings.endpoint.trust;
        let transport = if is_same_tls {
            old.transport.clone()
        } else {
            Arc::new(Transport::new(&settings.endpoint, credential.identity.as_ref())?)
        };
        let headers = headers(&settings.user, &credential)?;
        self.current = Arc::new(LoggedIn { transport, credential, headers });
        self.settings = settings;
        self.logged_in_at = Instant::now();
        Ok(())
    }

    /// The settings as they are saved now, or else those that were last used.
    fn latest_settings(&self) -> Settings {
        // If the context has come to mean another server, that server must not get this session's requests.
        if can_be_read_again(&self.login)
            && let Ok(saved) = Settings::read(&self.login)
            && saved.endpoint.url == self.settings.endpoint.url
            && saved.context == self.settings.context
        {
            return saved;
        }
        self.settings.clone()
    }
}

/// Tries a user's ways to log in, in kubectl's order. `old` is a credential that is no longer any good.
async fn obtain(settings: &Settings, timeout: Duration, old: Option<&Credential>) -> anyhow::Result<Credential> {
    let user = &settings.user;
    let identity = settings.identity()?;
    if let Some(credential) = saved_credential(user)? {
        return Ok(Credential { identity, ..credential });
    }
    if let Some(provider) = &user.auth_provider {
        let credential = match provider.name.as_str() {
            "oidc" => oidc::credential(provider, settings.saved_user.as_ref(), timeout).await?,
            "gcp" => gcp_credential(settings).await?,
            name => bail!("the auth provider {name} is not supported; use a credential plugin in its place"),
        };
        return Ok(Credential { identity, ..credential });
    }
    if let Some(config) = &user.exec
        && identity.is_none()
    {
        return plugin::credential(config, settings, timeout, old).await;
    }
    Ok(Credential { identity, ..Credential::default() })
}

/// A token or a password that needs no login.
fn saved_credential(user: &AuthInfo) -> anyhow::Result<Option<Credential>> {
    let token = user.token.as_ref().map(|token| token.expose_secret()).unwrap_or_default();
    if let Some(path) = filled(&user.token_file) {
        match std::fs::read_to_string(path) {
            Ok(text) => return Ok(Some(short_lived(bearer(&text)?))),
            Err(error) if token.is_empty() => bail!("cannot read the token file {path}: {error}"),
            Err(_) => {}
        }
    }
    let authorization = if !token.is_empty() {
        bearer(token)?
    } else if let Some(name) = filled(&user.username) {
        basic(name, user.password.as_ref().map(|password| password.expose_secret()).unwrap_or_default())?
    } else {
        return Ok(None);
    };
    Ok(Some(Credential { authorization: Some(authorization), ..Credential::default() }))
}

fn short_lived(authorization: HeaderValue) -> Credential {
    let expires = Timestamp::now().checked_add(REREAD_INTERVAL).ok();
    Credential { authorization: Some(authorization), identity: None, expires }
}

/// kubectl has dropped this provider, but kube still has it, and gives its token only to a request that passes by.
async fn gcp_credential(settings: &Settings) -> anyhow::Result<Credential> {
    let mut config = kube::Config::new(settings.endpoint.url.clone());
    config.auth_info.auth_provider = settings.user.auth_provider.clone();
    let header = tokio::task::spawn_blocking(move || gcp_header(&config)).await?;
    let header = header.context("the gcp auth provider gave no token; use gke-gcloud-auth-plugin in its place")?;
    Ok(Credential { authorization: Some(header), ..Credential::default() })
}

/// Drops kube's errors, because they quote the helper's output, which may hold a token.
fn gcp_header(config: &kube::Config) -> Option<HeaderValue> {
    let read_header = |request: Request<String>| {
        let header = request.headers().get(AUTHORIZATION).cloned();
        std::future::ready(Ok::<_, BoxError>(Response::new(header)))
    };
    let service = config.auth_layer().ok()??.layer(tower::service_fn(read_header));
    let response = Handle::current().block_on(service.oneshot(Request::new(String::new())));
    response.ok()?.into_body()
}

fn headers(user: &AuthInfo, credential: &Credential) -> anyhow::Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    if let Some(authorization) = &credential.authorization {
        headers.insert(AUTHORIZATION, authorization.clone());
    }
    let mut add = |name: &str, value: &str| {
        let value = HeaderValue::from_bytes(value.as_bytes()).context("a name to impersonate is not valid")?;
        headers.append(HeaderName::try_from(name)?, value);
        anyhow::Ok(())
    };
    if let Some(name) = filled(&user.impersonate) {
        add("impersonate-user", name)?;
    }
    if let Some(uid) = filled(&user.impersonate_uid) {
        add("impersonate-uid", uid)?;
    }
    for group in user.impersonate_groups.iter().flatten() {
        add("impersonate-group", group)?;
    }
    for (key, values) in user.impersonate_user_extra.iter().flatten() {
        for value in values {
            add(&format!("impersonate-extra-{}", utf8_percent_encode(key, NON_ALPHANUMERIC)), value)?;
        }
    }
    Ok(headers)
}
