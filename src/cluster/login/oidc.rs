//! The `oidc` auth provider: an ID token in the kubeconfig, and a refresh token that gets the next one.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use jiff::Timestamp;
use kube::config::AuthProviderConfig;
use serde_json::Value;

use super::credential::{Credential, basic, bearer};
use super::save_tokens::TokenFile;
use super::settings::{SavedUser, read_pem};
use crate::cluster::net::{Endpoint, Proxy, Transport, Trust, read_whole};
use crate::json::Json;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
/// A token that expires this soon might not survive the way to the server.
const EXPIRY_MARGIN_SECONDS: i64 = 10;

/// A refresh token may work only once, and several contexts may share it.
static REFRESHING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

pub async fn credential(
    config: &AuthProviderConfig,
    user: Option<&SavedUser>,
    timeout: Duration,
) -> anyhow::Result<Credential> {
    if let Some(credential) = Provider(config.config.clone()).unexpired()? {
        return Ok(credential);
    }
    let _only_one = REFRESHING.lock().await;
    // Spending the refresh token without saving the next would log the user out of kubectl too.
    let cannot_save = "the OIDC token has expired, and a new one could not be saved";
    let file = TokenFile::open(user.context(cannot_save)?).context(cannot_save)?;
    // Another connection, or kubectl, may have refreshed the tokens since they were read.
    let provider = Provider(file.provider_settings()?);
    if let Some(credential) = provider.unexpired()? {
        return Ok(credential);
    }
    let reply =
        tokio::time::timeout(timeout, provider.refresh()).await.context("the OIDC provider did not answer")??;
    let mut tokens = Vec::new();
    for (key, field) in [(REFRESH_TOKEN, "refresh_token"), (ID_TOKEN, "id_token")] {
        if let Some(token) = reply.some_text(field) {
            tokens.push((key, token.to_owned()));
        }
    }
    let saved = tokio::task::spawn_blocking(move || file.save(&tokens)).await?;
    saved.context("the new OIDC tokens could not be saved")?;
    credential_of(reply.some_text("id_token").context("the OIDC provider gave no ID token")?)
}

fn credential_of(token: &str) -> anyhow::Result<Credential> {
    // A token whose expiry cannot be read is left for the server to judge.
    Ok(Credential { authorization: Some(bearer(token)?), identity: None, expires: expiry(token) })
}

fn expiry(token: &str) -> Option<Timestamp> {
    let payload = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&payload).ok()?;
    let seconds = claims.at("exp").as_f64()? as i64;
    Timestamp::from_second(seconds.saturating_sub(EXPIRY_MARGIN_SECONDS)).ok()
}

/// The `config` of the auth provider.
struct Provider(HashMap<String, String>);

impl Provider {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn require(&self, key: &str) -> anyhow::Result<&str> {
        self.get(key).with_context(|| format!("the OIDC token has expired and there is no {key}, so log in again"))
    }

    fn unexpired(&self) -> anyhow::Result<Option<Credential>> {
        let Some(token) = self.get(ID_TOKEN) else { return Ok(None) };
        let credential = credential_of(token)?;
        Ok(if credential.has_expired() { None } else { Some(credential) })
    }

    /// Spends the refresh token, and returns the provider's reply.
    async fn refresh(&self) -> anyhow::Result<Value> {
        self.require(REFRESH_TOKEN)?;
        let issuer = self.require("idp-issuer-url")?.trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration")).body(Vec::new())?;
        let (status, description) = self.send(discovery).await?;
        let Some(url) = description.some_text("token_endpoint") else {
            bail!("the OIDC provider {issuer} names no token endpoint ({status})");
        };
        // Providers want the client's secret either in a header or in the form. Like kubectl, try both.
        let mut answer = self.send(self.token_request(url, SecretPlace::Header)?).await?;
        if answer.0.is_client_error() {
            answer = self.send(self.token_request(url, SecretPlace::Form)?).await?;
        }
        let (status, reply) = answer;
        if !status.is_success() {
            // Only the code is shown, because the description may quote the token.
            let code = reply.some_text("error").unwrap_or(status.as_str());
            bail!("the OIDC provider refused the refresh token ({code}), so log in again");
        }
        Ok(reply)
    }

    fn token_request(&self, url: &str, place: SecretPlace) -> anyhow::Result<Request<Vec<u8>>> {
        let client = self.require("client-id")?;
        let secret = self.get("client-secret");
        let mut fields = vec![("grant_type", "refresh_token"), ("refresh_token", self.require(REFRESH_TOKEN)?)];
        let mut request = Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        match place {
            SecretPlace::Header => {
                let escape = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
                request = request.header(AUTHORIZATION, basic(&escape(client), &escape(secret.unwrap_or_default()))?);
            }
            SecretPlace::Form => {
                fields.push(("client_id", client));
                fields.extend(secret.map(|secret| ("client_secret", secret)));
            }
        }
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        Ok(request.header(ACCEPT, "application/json").body(form.into_bytes())?)
    }

    /// The request's URI is a whole URL.
    async fn send(&self, mut request: Request<Vec<u8>>) -> anyhow::Result<(StatusCode, Value)> {
        let url = request.uri().clone();
        let (Some(scheme), Some(authority), Some(path)) = (url.scheme(), url.authority(), url.path_and_query()) else {
            bail!("the OIDC provider's address {url} is not a URL");
        };
        *request.uri_mut() = Uri::from(path.clone());
        let data = self.get("idp-certificate-authority-data");
        let pem = read_pem("the OIDC provider's authority", data, self.get("idp-certificate-authority"))?;
        let endpoint = Endpoint {
            url: format!("{scheme}://{authority}").parse()?,
            trust: pem.map_or(Trust::System, Trust::Authorities),
            server_name: None,
            proxy: Proxy::from_environment(&url)?,
        };
        let sent = Transport::new(&endpoint, None)?.send(request).await;
        let response = sent.with_context(|| format!("cannot reach the OIDC provider {authority}"))?;
        let status = response.status();
        let body = read_whole(response).await?;
        Ok((status, serde_json::from_slice(&body).unwrap_or_default()))
    }
}

#[derive(Clone, Copy)]
enum SecretPlace {
    Header,
    Form,
}
