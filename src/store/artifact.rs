//! Fetches a source's artifact through the API server. Its URL is written by others, and is never dialled.

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail, ensure};
use bytes::Bytes;
use http::Uri;
use serde_json::Value;
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::files::MOST_BYTES;
use crate::cluster::{Address, Client, Error, RawReply, Resource, Selector};
use crate::json::Json;
use crate::k8s::Pod;
use crate::text::hex;

const DEADLINE: Duration = Duration::from_secs(60);
/// Under Flux's default network policies a request through the Service gets no answer at all.
const PROXY_DEADLINE: Duration = Duration::from_secs(8);

/// What a source says about its current artifact.
#[derive(Clone)]
pub struct Artifact {
    pub revision: String,
    pub digest: String,
    url: String,
}

/// The Service that an artifact's URL names, and the path on it.
#[derive(Debug, PartialEq, Eq)]
struct Location {
    service: Address,
    port: u16,
    path: String,
}

impl Artifact {
    pub fn of(source: &Value) -> Option<Self> {
        let artifact = source.at("status.artifact");
        // Before Flux 2.0 it was a bare SHA-256 under another name.
        let checksum = artifact.some_text("checksum").map(|checksum| format!("sha256:{checksum}"));
        Some(Self {
            revision: artifact.text("revision").into(),
            digest: artifact.some_text("digest").map(str::to_owned).or(checksum).unwrap_or_default(),
            url: artifact.some_text("url")?.into(),
        })
    }

    pub async fn fetch(&self, client: &Client) -> anyhow::Result<Bytes> {
        if let Some(content) = client.stored_artifact(&self.url) {
            return Ok(content);
        }
        let location = Location::of(&self.url)?;
        let reply = tokio::time::timeout(DEADLINE, location.get(client)).await;
        let reply = reply.map_err(|_| anyhow!("{} did not send it within a minute", location.service))??;
        ensure!(reply.status == 200, "{} answered {} for {}", location.service, reply.status, location.path);
        self.check(&reply.body)?;
        Ok(reply.body)
    }

    fn check(&self, content: &[u8]) -> anyhow::Result<()> {
        let (algorithm, expected) = self.digest.split_once(':').context("its source gives no digest to check it by")?;
        let actual = match algorithm {
            "sha256" => hex(&Sha256::digest(content)),
            "sha384" => hex(&Sha384::digest(content)),
            "sha512" => hex(&Sha512::digest(content)),
            other => bail!("hrtop cannot check a digest made with {other}"),
        };
        ensure!(actual == expected, "what was fetched does not match the digest that its source gives");
        Ok(())
    }
}

impl Location {
    fn of(url: &str) -> anyhow::Result<Self> {
        let refusal = || anyhow!("its URL {url} is not that of a Service in the cluster, so hrtop does not fetch it");
        let uri: Uri = url.parse().map_err(|_| refusal())?;
        let labels: Vec<&str> = uri.host().unwrap_or_default().split('.').collect();
        let [name, namespace, "svc", ..] = labels.as_slice() else { return Err(refusal()) };
        // Through the API server's proxy, a path that climbs would reach the API itself.
        let climbs =
            uri.path().to_lowercase().replace("%2e", ".").replace("%2f", "/").split('/').any(|part| part == "..");
        let is_name = |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if uri.scheme_str() != Some("http") || climbs || !is_name(name) || !is_name(namespace) {
            return Err(refusal());
        }
        let service = Resource::SERVICE.at(namespace, name);
        Ok(Self { service, port: uri.port_u16().unwrap_or(80), path: uri.path().into() })
    }

    async fn get(&self, client: &Client) -> anyhow::Result<RawReply> {
        let refusal = match self.get_by_port_forward(client).await {
            Ok(reply) => return Ok(reply),
            Err(refusal) => refusal,
        };
        // Some gateways allow only the Service's proxy.
        let http = client.http().context("there is no cluster to fetch it from")?;
        let Address { namespace, name, .. } = &self.service;
        let path = format!("/api/v1/namespaces/{namespace}/services/{name}:{}/proxy{}", self.port, self.path);
        match tokio::time::timeout(PROXY_DEADLINE, http.get_path(&path, "*/*", MOST_BYTES)).await {
            Ok(Ok(reply)) if reply.status == 200 => Ok(reply),
            _ => Err(refusal),
        }
    }

    async fn get_by_port_forward(&self, client: &Client) -> anyhow::Result<RawReply> {
        let http = client.http().context("there is no cluster to fetch it from")?;
        let namespace = &self.service.namespace;
        let needs = |right: &'static str| {
            move |error: Error| {
                if !error.is_forbidden() {
                    return error.into();
                }
                anyhow!("you need the right to {right} in namespace {namespace}, or to get services/proxy there")
            }
        };
        let service = client.get(&self.service).await.map_err(needs("get services"))?;
        let service = service.with_context(|| format!("{} does not exist in {namespace}", self.service))?;
        let selector = Selector::text_of(&serde_json::json!({"matchLabels": service.at("spec.selector")}));
        ensure!(!selector.is_empty(), "{} selects no pods", self.service);
        let pods = client.list(&Resource::POD.all().within(namespace).labelled(selector).cached()).await;
        let pods = pods.map_err(needs("list pods"))?;
        let pod = pods.iter().find(|pod| Pod::new(pod).fault.is_none());
        let pod = pod.with_context(|| format!("{} has no ready pod", self.service))?;
        let port =
            self.port_of_pod(&service, pod).with_context(|| format!("{} has no port {}", self.service, self.port))?;
        let reply = http.get_from_pod(&Resource::POD.at(namespace, pod.name()), port, &self.path, MOST_BYTES).await;
        reply.map_err(needs("get and create pods/portforward"))
    }

    fn port_of_pod(&self, service: &Value, pod: &Value) -> Option<u16> {
        let port = service.items("spec.ports").iter().find(|port| port.int("port") == Some(self.port.into()))?;
        let Some(name) = port.at("targetPort").as_str() else {
            return port.int("targetPort").unwrap_or(self.port.into()).try_into().ok();
        };
        let mut ports = pod.items("spec.containers").iter().flat_map(|container| container.items("ports"));
        ports.find(|port| port.text("name") == name)?.int("containerPort")?.try_into().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_service_in_the_cluster_is_accepted() {
        let found = Location::of("http://shard-1.flux-system.svc.cluster.local./helmchart/a/b/c-1.tgz").unwrap();
        let service = Resource::SERVICE.at("flux-system", "shard-1");
        assert_eq!(found, Location { service, port: 80, path: "/helmchart/a/b/c-1.tgz".into() });
        for url in [
            "http://example.com/a.tgz",
            "http://127.0.0.1:9090/a.tgz",
            "https://a.b.svc/a.tgz",
            "http://a.b.svc/../../secrets",
            "http://a.b.svc/%2e%2E/secrets",
            "file:///a.tgz",
        ] {
            assert!(Location::of(url).is_err(), "{url}");
        }
    }

    #[test]
    fn content_is_checked_against_the_digest() {
        let artifact = |digest: String| Artifact { revision: String::new(), digest, url: String::new() };
        assert!(artifact(format!("sha256:{}", hex(&Sha256::digest("a")))).check(b"a").is_ok());
        assert!(artifact(format!("sha256:{}", hex(&Sha256::digest("a")))).check(b"b").is_err());
        assert!(artifact(String::new()).check(b"a").is_err());
    }
}
