//! The real API server.

use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::api::{Cluster, Listing, RawHttp, ServedKind, ServedVersion, WatchEvent, WatchStream};
use super::error::{Error, Result};
use super::log::{self, RequestLog};
use super::login::{Credentials, LoggedIn};
use super::net::{Incoming, read_whole};
use super::protobuf;
use super::request::{Address, Query, Read, Write};
use super::wire::{self, HttpRequest};
use crate::json::Json;
use crate::text::{clip, exact_span, one_line};

const READ_RETRIES: u32 = 3;
/// The wait before a read is retried, if the server does not ask for another. It doubles with each retry.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
/// How much of an error reply is shown when it is not the API's own, such as a proxy's page.
const FOREIGN_REPLY_COLUMNS: usize = 200;

pub struct Server {
    pub credentials: Credentials,
    pub url: String,
    pub timeout: Duration,
    pub compresses: bool,
    /// A permit for each read that may be in flight.
    pub reads: Semaphore,
}

/// A response whose body has not been read yet.
struct Reply {
    response: Response<Incoming>,
    log: RequestLog,
}

impl Reply {
    fn status(&self) -> StatusCode {
        self.response.status()
    }

    fn retry_after(&self) -> Option<Duration> {
        let header = self.response.headers().get(RETRY_AFTER)?;
        let seconds = header.to_str().ok()?.parse().ok()?;
        Some(Duration::from_secs(seconds))
    }
}

impl Server {
    async fn with_timeout<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        // A login that is due may wait for the user, and that time is not the server's.
        self.credentials.current().await;
        match tokio::time::timeout(self.timeout, call).await {
            Ok(outcome) => outcome,
            Err(_) => {
                Err(Error::Unreachable(format!("no answer from {} within {}", self.url, exact_span(self.timeout))))
            }
        }
    }

    /// Sends a request, and sends it again with renewed credentials if the server rejects the current ones.
    async fn send(&self, request: &HttpRequest) -> Result<Reply> {
        let current = self.credentials.current().await;
        let reply = self.send_once(&current, request).await?;
        // A request that was turned away at the door did nothing, so even a write is safe to repeat.
        if reply.status() == StatusCode::UNAUTHORIZED
            && let Some(renewed) = self.credentials.renew(&current).await
        {
            // Dropping the reply logs it, which should come before the retry.
            drop(reply);
            log::retrying_after_login(request.method(), request.uri());
            return self.send_once(&renewed, request).await;
        }
        Ok(reply)
    }

    pub(super) async fn send_raw(&self, request: &HttpRequest) -> Result<Response<Incoming>> {
        Ok(self.with_timeout(self.send(request)).await?.response)
    }

    /// A client for a WebSocket, which needs HTTP/1.1.
    pub(super) async fn upgradable_client(&self) -> kube::Client {
        let login = self.credentials.current().await;
        let send = move |request: http::Request<kube::client::Body>| {
            let login = login.clone();
            async move { login.send_upgradable(request.map(|_| Vec::new())).await }
        };
        kube::Client::new(tower::service_fn(send), "default")
    }

    async fn send_once(&self, login: &LoggedIn, request: &HttpRequest) -> Result<Reply> {
        let mut log = RequestLog::start(request);
        match login.send(request.clone()).await {
            Ok(response) => {
                log.set_status(response.status());
                Ok(Reply { response, log })
            }
            Err(cause) => {
                let error = connection_error(&self.url, &cause);
                log.set_error(&error);
                Err(error)
            }
        }
    }

    /// Returns the body of a successful reply, and turns any other reply into an error.
    async fn read_body(&self, reply: Reply) -> Result<Bytes> {
        let status = reply.status();
        let retry_after = reply.retry_after();
        let Reply { response, mut log } = reply;
        let is_protobuf = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == protobuf::CONTENT_TYPE);
        let mut body = match read_whole(response).await {
            Ok(body) => body,
            Err(cause) => {
                let error = connection_error(&self.url, &cause);
                log.set_error(&error);
                return Err(error);
            }
        };
        log.set_size(body.len());
        if is_protobuf {
            body = protobuf::to_json(&body)?;
        }
        if status == StatusCode::UNAUTHORIZED
            && let Some(failure) = self.credentials.failure().await
        {
            return Err(Error::LoginFailed(failure));
        }
        if status.is_success() { Ok(body) } else { Err(reply_error(status, retry_after, &body)) }
    }

    async fn read(&self, mut request: HttpRequest) -> Result<Bytes> {
        if self.compresses {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let _permit = self.reads.acquire().await;
        self.with_timeout(self.read_with_retries(&request)).await
    }

    /// Reads are safe to repeat, so a busy server gets a few more tries, as far apart as it asks.
    async fn read_with_retries(&self, request: &HttpRequest) -> Result<Bytes> {
        let mut retries = 0;
        loop {
            let reply = self.send(request).await?;
            let status = reply.status();
            let retry_after = reply.retry_after();
            let is_busy = status == StatusCode::TOO_MANY_REQUESTS || retry_after.is_some();
            if !is_busy || retries == READ_RETRIES {
                return self.read_body(reply).await;
            }
            // Dropping the reply logs it, which should come before the wait.
            drop(reply);
            let delay = retry_after.unwrap_or(FIRST_RETRY_DELAY * 2_u32.pow(retries));
            retries += 1;
            log::retrying_read(request.uri(), status, retries, delay);
            tokio::time::sleep(delay).await;
        }
    }

    async fn write_once(&self, request: &HttpRequest) -> Result<Bytes> {
        let reply = self.send(request).await?;
        self.read_body(reply).await
    }
}

/// Names the step that failed and the innermost cause. The layers between them add nothing.
fn connection_error(url: &str, error: &anyhow::Error) -> Error {
    let cause = error.root_cause();
    if error.chain().len() == 1 {
        return Error::Unreachable(format!("cannot reach {url}: {cause}"));
    }
    Error::Unreachable(format!("cannot reach {url}: {error}: {cause}"))
}

fn reply_error(status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Error {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = if let Some(message) = reply.some_text("message") {
        message.to_owned()
    } else {
        let text = one_line(&String::from_utf8_lossy(body));
        format!("{status} {}", clip(&text, FOREIGN_REPLY_COLUMNS))
    };
    if let Some(retry_after) = retry_after
        && (status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error())
    {
        return Error::Busy { message, retry_after };
    }
    Error::api(status.as_u16(), message)
}

/// A watch sends one event on each line, in chunks that may end anywhere.
#[derive(Default)]
struct WatchDecoder {
    unfinished_line: BytesMut,
}

impl WatchDecoder {
    /// The events whose lines end in this chunk.
    fn decode(&mut self, chunk: &[u8]) -> Vec<Result<WatchEvent>> {
        let mut events = Vec::new();
        for part in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend_from_slice(part);
            if part.ends_with(b"\n") {
                let line = self.unfinished_line.split().freeze();
                events.push(wire::parse_watch_event(&line));
            }
        }
        events
    }
}

#[async_trait]
impl Cluster for Server {
    fn http(&self) -> Option<&dyn RawHttp> {
        Some(self)
    }

    async fn group_versions(&self) -> Result<Vec<ServedVersion>> {
        // The core group is not listed with the others.
        let (groups, core_kinds) = tokio::join!(self.read(wire::groups_request()?), self.resources("v1"));
        let mut versions = vec![ServedVersion { group_version: "v1".into(), kinds: core_kinds.ok() }];
        versions.extend(wire::parse_group_versions(&groups?)?);
        Ok(versions)
    }

    async fn resources(&self, group_version: &str) -> Result<Vec<ServedKind>> {
        let body = self.read(wire::kinds_request(group_version)?).await?;
        wire::parse_kinds(group_version, &body)
    }

    async fn get(&self, address: &Address, read: &Read) -> Result<Bytes> {
        self.read(wire::get_request(address, read)?).await
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut continue_token = String::new();
        loop {
            let body = self.read(wire::list_request(query, &continue_token)?).await?;
            let next_page = wire::add_page(&mut listing, &body)?;
            if query.limit.is_some() {
                return Ok(listing);
            }
            let Some(token) = next_page else { return Ok(listing) };
            continue_token = token;
        }
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream> {
        let request = wire::watch_request(query, version, seconds)?;
        let reply = self.with_timeout(self.send(&request)).await?;
        if !reply.status().is_success() {
            // With such a status, reading the body always gives the server's error.
            self.read_body(reply).await?;
            return Ok(futures::stream::empty().boxed());
        }
        let url = self.url.clone();
        let mut decoder = WatchDecoder::default();
        let events = reply.response.into_body().into_data_stream().flat_map(move |chunk| {
            let events = match chunk {
                Ok(chunk) => decoder.decode(&chunk),
                Err(cause) => vec![Err(connection_error(&url, &cause.into()))],
            };
            futures::stream::iter(events)
        });
        Ok(events.boxed())
    }

    async fn log(&self, pod: &Address, container: &str, previous: bool, lines: usize) -> Result<String> {
        let body = self.read(wire::pod_log_request(pod, container, previous, lines)?).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        let request = wire::write_request(write)?;
        let body = self.with_timeout(self.write_once(&request)).await?;
        Ok(serde_json::from_slice(&body)?)
    }
}
