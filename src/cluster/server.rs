//! The real API server, reached through kube's authenticated connection.

use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::credentials::{Credentials, describe};
use super::{Address, Change, Cluster, Error, Event, Listing, Query, Read, Resource, Result, Served, Write};
use crate::json::Json;
use crate::text::{clip, one_line};

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const PAGE_SIZE: &str = "2000";
const READ_RETRIES: u32 = 3;
const LOG_LINES: &str = "2000";

pub struct Server {
    pub credentials: Credentials,
    pub url: String,
    pub timeout: Duration,
}

#[derive(Deserialize)]
struct Page<'a> {
    #[serde(default)]
    metadata: Value,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchLine<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Server {
    async fn in_time<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let late = |_| Error::Unreachable(format!("no answer from {} within {:?}", self.url, self.timeout));
        tokio::time::timeout(self.timeout, call).await.map_err(late)?
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Response<Body>> {
        let request = request.body(body).map_err(|error| Error::api(400, format!("not a valid request: {error}")))?;
        let send = async |client: &kube::Client| {
            client.send(request.clone().map(Body::from)).await.map_err(|error| lost(&self.url, &error))
        };
        let current = self.credentials.current().await;
        let response = send(&current.client).await?;
        // A request that was turned away at the door did nothing, so even a write is safe to repeat.
        if response.status() == 401
            && let Some(renewed) = self.credentials.renew(&current).await
        {
            return send(&renewed).await;
        }
        Ok(response)
    }

    async fn body_of(&self, response: Response<Body>) -> Result<Bytes> {
        let status = response.status();
        let retry_after = retry_after(&response);
        let body = response.into_body().collect_bytes().await.map_err(|error| lost(&self.url, &error))?;
        if status.is_success() {
            return Ok(body);
        }
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        let unexplained = || format!("{status} {}", clip(&one_line(&String::from_utf8_lossy(&body)), 200));
        let message = reply.some_text("message").map_or_else(unexplained, str::to_owned);
        match retry_after {
            Some(retry_after) if status == 429 || status.is_server_error() => Err(Error::Busy { message, retry_after }),
            _ => Err(Error::api(status.as_u16(), message)),
        }
    }

    /// Reads are safe to repeat, so a busy server gets a few more tries, as far apart as it asks.
    async fn read(&self, url: &str, accept: &str) -> Result<Bytes> {
        self.in_time(async {
            let mut tries = 0;
            loop {
                let response = self.send(Request::get(url).header(ACCEPT, accept), Vec::new()).await?;
                let asked = retry_after(&response);
                if tries == READ_RETRIES || (response.status() != 429 && asked.is_none()) {
                    return self.body_of(response).await;
                }
                tokio::time::sleep(asked.unwrap_or(Duration::from_millis(250 << tries))).await;
                tries += 1;
            }
        })
        .await
    }
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

fn lost(url: &str, error: &kube::Error) -> Error {
    Error::Unreachable(format!("cannot reach {url}: {}", describe(error)))
}

fn root(api_version: &str) -> String {
    if api_version.contains('/') { format!("/apis/{api_version}") } else { format!("/api/{api_version}") }
}

/// Names come from manifests and from people, so they are escaped and can never reach another path.
fn path(resource: &Resource, namespace: &str, name: &str) -> String {
    let segment = |text: &str| match text {
        "" => String::new(),
        _ => format!("/{}", form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")),
    };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces{}", segment(namespace)) };
    format!("{}{scope}/{}{}", root(&resource.api_version), resource.plural, segment(name))
}

/// An empty name would address the whole collection, and a delete would empty it.
fn object_path(address: &Address) -> Result<String> {
    if matches!(address.name.as_str(), "" | "." | "..") || (address.resource.namespaced && address.namespace.is_empty())
    {
        return Err(Error::api(400, format!("{address} has no usable name or namespace")));
    }
    Ok(path(&address.resource, &address.namespace, &address.name))
}

fn with_parameters(path: String, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path,
        query => format!("{path}?{query}"),
    }
}

fn collection_url(query: &Query, more: &[(&str, &str)]) -> String {
    let selectors = [("labelSelector", query.labels.as_str()), ("fieldSelector", &query.fields)];
    with_parameters(path(&query.resource, &query.namespace, ""), &[&selectors, more].concat())
}

fn watch_event(line: &Bytes) -> Result<Event> {
    let WatchLine { kind, object } = serde_json::from_slice(line)?;
    let object = line.slice_ref(object.get().as_bytes());
    match kind {
        "ADDED" | "MODIFIED" => Ok(Event::Applied(object)),
        "DELETED" => Ok(Event::Deleted(object)),
        "BOOKMARK" => Ok(Event::Bookmark(object)),
        _ => {
            let status: Value = serde_json::from_slice(&object)?;
            Err(Error::api(
                status.int("code").and_then(|code| code.try_into().ok()).unwrap_or(500),
                status.text("message"),
            ))
        }
    }
}

#[async_trait]
impl Cluster for Server {
    async fn group_versions(&self) -> Result<Vec<String>> {
        let reply: Value = serde_json::from_slice(&self.read("/apis", JSON).await?)?;
        let versions = reply.items("groups").iter().flat_map(|group| group.items("versions"));
        Ok(["v1"].into_iter().chain(versions.map(|version| version.text("groupVersion"))).map(str::to_owned).collect())
    }

    async fn resources(&self, group_version: &str) -> Result<Vec<Served>> {
        let reply: Value = serde_json::from_slice(&self.read(&root(group_version), JSON).await?)?;
        let mut served = Vec::new();
        for entry in reply.items("resources") {
            let is_subresource = entry.text("name").contains('/');
            if is_subresource {
                continue;
            }
            let resource = Resource {
                api_version: group_version.to_owned().into(),
                kind: entry.kind().to_owned().into(),
                plural: entry.text("name").to_owned().into(),
                namespaced: entry.flag("namespaced"),
            };
            let has_verb = |verb: &str| entry.items("verbs").iter().any(|listed| listed == verb);
            served.push(Served { resource, is_stored: has_verb("list") && has_verb("delete") });
        }
        Ok(served)
    }

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes> {
        let path = object_path(address)?;
        match read {
            Read::Fresh => self.read(&path, JSON).await,
            Read::Metadata => self.read(&path, METADATA).await,
            Read::NotOlderThan(version) => {
                self.read(&with_parameters(path, &[("resourceVersion", version)]), JSON).await
            }
        }
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        let (mut listing, mut next) = (Listing::default(), String::new());
        loop {
            let url = match query {
                // The cache ignores a limit at version 0, and a consistent read waits up to 100 ms for it to catch up.
                Query { limit: Some(limit), cached: true, .. } => collection_url(
                    query,
                    &[
                        ("limit", &limit.to_string()),
                        ("resourceVersion", "1"),
                        ("resourceVersionMatch", "NotOlderThan"),
                    ],
                ),
                Query { limit: Some(limit), .. } => collection_url(query, &[("limit", &limit.to_string())]),
                Query { cached: true, .. } => collection_url(query, &[("resourceVersion", "0")]),
                _ => collection_url(query, &[("limit", PAGE_SIZE), ("continue", &next)]),
            };
            let body = self.read(&url, if query.metadata_only { METADATA_LIST } else { JSON }).await?;
            let page: Page = serde_json::from_slice(&body)?;
            listing.items.extend(page.items.into_iter().flatten().map(|item| body.slice_ref(item.get().as_bytes())));
            listing.version = page.metadata.text("resourceVersion").into();
            next = page.metadata.text("continue").into();
            if next.is_empty() || query.limit.is_some() {
                return Ok(listing);
            }
        }
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<BoxStream<'static, Result<Event>>> {
        let seconds = seconds.to_string();
        let parameters = [
            ("watch", "true"),
            ("resourceVersion", version),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
        ];
        let request = Request::get(collection_url(query, &parameters))
            .header(ACCEPT, if query.metadata_only { METADATA } else { JSON });
        let response = self.in_time(self.send(request, Vec::new())).await?;
        if !response.status().is_success() {
            return self.body_of(response).await.map(|_| futures::stream::empty().boxed());
        }
        let (url, mut unfinished) = (self.url.clone(), BytesMut::new());
        let lines = response.into_body().into_data_stream().flat_map(move |chunk| {
            let mut events = Vec::new();
            match chunk {
                Err(error) => events.push(Err(lost(&url, &error))),
                Ok(chunk) => {
                    for part in chunk.split_inclusive(|byte| *byte == b'\n') {
                        unfinished.extend_from_slice(part);
                        events.extend(part.ends_with(b"\n").then(|| watch_event(&unfinished.split().freeze())));
                    }
                }
            }
            futures::stream::iter(events)
        });
        Ok(lines.boxed())
    }

    async fn log(&self, pod: &Address, container: &str, previous: bool) -> Result<String> {
        let parameters = [
            ("container", container),
            ("tailLines", LOG_LINES),
            ("limitBytes", "4000000"),
            ("previous", if previous { "true" } else { "" }),
        ];
        let url = with_parameters(format!("{}/log", object_path(pod)?), &parameters);
        Ok(String::from_utf8_lossy(&self.read(&url, "*/*").await?).into_owned())
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        let Write { address, change, manager, dry_run } = write;
        let (method, content_type, body) = match change {
            Change::Create(body) => (Method::POST, JSON, body.clone()),
            Change::Replace(body) => (Method::PUT, JSON, body.clone()),
            Change::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", body.clone()),
            Change::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", body.clone()),
            Change::Apply(body) => (Method::PATCH, "application/apply-patch+yaml", body.clone()),
            Change::Delete { uid, resource_version } => {
                let given = [("uid", uid), ("resourceVersion", resource_version)]
                    .into_iter()
                    .filter(|(_, value)| !value.is_empty());
                let preconditions: Value = given.map(|(key, value)| (key, value.as_str())).collect();
                // A delete with a body reads its options, the dry run included, from the body alone.
                let dry_run = Vec::from_iter(dry_run.then_some("All"));
                (
                    Method::DELETE,
                    JSON,
                    json!({"propagationPolicy": "Background", "preconditions": preconditions, "dryRun": dry_run}),
                )
            }
        };
        let path = if method == Method::POST {
            path(&address.resource, &address.namespace, "")
        } else {
            object_path(address)?
        };
        let parameters = [
            ("fieldManager", if method == Method::DELETE { "" } else { manager }),
            ("force", if matches!(change, Change::Apply(_)) { "true" } else { "" }),
            ("dryRun", if *dry_run { "All" } else { "" }),
        ];
        let request = Request::builder().method(method).uri(with_parameters(path, &parameters));
        let request = request.header(CONTENT_TYPE, content_type).header(ACCEPT, JSON);
        let reply = self
            .in_time(async { self.body_of(self.send(request, body.to_string().into_bytes()).await?).await })
            .await?;
        Ok(serde_json::from_slice(&reply)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_inside_a_watch_is_an_error_worth_retrying() {
        let line = br#"{"type": "ERROR", "object": {"kind": "Status", "code": 410, "message": "too old"}}"#;
        let error = watch_event(&Bytes::from_static(line)).err().unwrap();
        assert!(error == Error::api(410, "too old") && error.is_passing());
    }

    #[test]
    fn a_name_cannot_reach_another_path() {
        assert_eq!(
            object_path(&Resource::SECRET.at("n", "a/../b?x")),
            Ok("/api/v1/namespaces/n/secrets/a%2F..%2Fb%3Fx".into())
        );
        for (namespace, name) in [("n", ""), ("n", ".."), ("", "a")] {
            assert!(object_path(&Resource::SECRET.at(namespace, name)).is_err());
        }
    }
}
