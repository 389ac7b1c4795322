//! The real API server.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::stream::BoxStream;
use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body_util::BodyExt;
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::api::{Cluster, Listing, LogStream, RawHttp, ServedKind, ServedVersion, WatchEvent, WatchStream};
use super::error::{Error, Result};
use super::limits;
use super::log::{self, RequestLog};
use super::login::{Credentials, LoggedIn};
use super::net::{Incoming, explain_refusal, read_whole, was_cut_off};
use super::pace::{Pauses, charge, jittered};
use super::protobuf;
use super::request::{Address, Query, Read, Resource, Write};
use super::wire::{self, HttpRequest};
use crate::json::Json;
use crate::text::{clip, exact_span, one_line};

/// As many as kubectl makes.
const READ_RETRIES: u32 = 10;
/// The wait before a read is retried, if the server does not ask for another. It grows with each retry.
const RETRY_DELAY: Duration = Duration::from_millis(100);
/// How much of an error reply is shown when it is not the API's own, such as a proxy's page.
const FOREIGN_REPLY_COLUMNS: usize = 200;

pub struct Server {
    credentials: Credentials,
    url: String,
    timeout: Duration,
    compresses: bool,
    /// A permit for each read that may be in flight.
    reads: Semaphore,
    pauses: Arc<Pauses>,
    /// The kinds whose metadata a gateway does not give alone.
    whole_kinds: Mutex<HashSet<Resource>>,
}

/// Why one try at a request has failed.
struct Failure {
    error: Error,
    /// The server was busy, or the connection was cut.
    is_worth_retrying: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { is_worth_retrying: matches!(error, Error::Busy { .. } | Error::Api { code: 429, .. }), error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

type Tried<T> = std::result::Result<T, Failure>;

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
        parse_retry_after(header.to_str().ok()?, Timestamp::now())
    }

    fn is_busy(&self) -> bool {
        let status = self.status();
        status == StatusCode::TOO_MANY_REQUESTS || (status.is_server_error() && self.retry_after().is_some())
    }
}

/// The header holds a number of seconds, or a date.
fn parse_retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = text.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

impl Server {
    pub fn new(credentials: Credentials, url: String, timeout: Duration, compresses: bool) -> Self {
        let reads = Semaphore::new(limits::READS_PER_CLUSTER);
        Self { credentials, url, timeout, compresses, reads, pauses: Arc::default(), whole_kinds: Mutex::default() }
    }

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
    async fn send(&self, request: &HttpRequest) -> Tried<Reply> {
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

    /// For a read whose reply is wanted whatever its status, unless the server is too busy to give one.
    pub(super) async fn send_raw(&self, request: &HttpRequest) -> Result<Response<Incoming>> {
        let attempt = || async {
            let reply = self.send(request).await?;
            if reply.is_busy() { Err(self.refusal(reply).await) } else { Ok(reply.response) }
        };
        self.with_retries(request, attempt).await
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

    async fn send_once(&self, login: &LoggedIn, request: &HttpRequest) -> Tried<Reply> {
        let mut log = RequestLog::start(request);
        charge(1, 0);
        match login.send(request.clone()).await {
            Ok(response) => {
                log.set_status(response.status());
                Ok(Reply { response, log })
            }
            Err(cause) => Err(self.connection_failure(&cause, &mut log)),
        }
    }

    fn connection_failure(&self, cause: &anyhow::Error, log: &mut RequestLog) -> Failure {
        let error = connection_error(&self.url, cause);
        log.set_error(&error);
        Failure { error, is_worth_retrying: was_cut_off(cause) }
    }

    /// For a reply whose status is not a success.
    async fn refusal(&self, reply: Reply) -> Failure {
        let status = reply.status();
        self.read_body(reply).await.err().unwrap_or_else(|| Error::api(status.as_u16(), status.to_string()).into())
    }

    /// Returns the body of a successful reply, and turns any other reply into an error.
    async fn read_body(&self, reply: Reply) -> Tried<Bytes> {
        let status = reply.status();
        let retry_after = reply.retry_after();
        let Reply { response, mut log } = reply;
        let is_protobuf = response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == protobuf::CONTENT_TYPE);
        let body = read_whole(response).await.map_err(|cause| self.connection_failure(&cause, &mut log))?;
        log.set_size(body.len());
        charge(0, body.len());
        if is_protobuf {
            protobuf::check(&body)?;
        }
        if status == StatusCode::UNAUTHORIZED
            && let Some(failure) = self.credentials.failure().await
        {
            return Err(Error::LoginFailed(failure).into());
        }
        if status.is_success() { Ok(body) } else { Err(reply_error(status, retry_after, &body).into()) }
    }

    async fn read(&self, mut request: HttpRequest) -> Result<Bytes> {
        if self.compresses {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let _permit = self.reads.acquire().await;
        self.with_retries(&request, || self.exchange(&request)).await
    }

    async fn exchange(&self, request: &HttpRequest) -> Tried<Bytes> {
        let reply = self.send(request).await?;
        self.read_body(reply).await
    }

    /// Reads are safe to repeat, so they get more tries, as far apart as the server asks and while the timeout allows.
    async fn with_retries<T, F: Future<Output = Tried<T>>>(
        &self,
        request: &HttpRequest,
        attempt: impl Fn() -> F,
    ) -> Result<T> {
        let path = request.uri().path();
        let tries = async {
            let deadline = Instant::now() + self.timeout - self.timeout / 10;
            let mut retries = 0;
            loop {
                self.pauses.wait(path, deadline).await?;
                let Failure { error, is_worth_retrying } = match attempt().await {
                    Ok(answer) => return Ok(answer),
                    Err(failure) => failure,
                };
                self.pauses.note(path, &error);
                retries += 1;
                let next_try = Instant::now() + jittered(RETRY_DELAY * retries);
                if !is_worth_retrying || retries > READ_RETRIES || next_try >= deadline {
                    return Err(error);
                }
                log::retrying_read(request.uri(), &error, retries);
                tokio::time::sleep_until(next_try).await;
            }
        };
        self.with_timeout(tries).await
    }

    /// For a reply that goes on for long, and so has no time limit once it has begun.
    async fn open_stream(&self, request: &HttpRequest) -> Result<BoxStream<'static, Result<Bytes>>> {
        let path = request.uri().path();
        // The caller has to learn at once that the stream is not open.
        self.pauses.wait(path, Instant::now()).await?;
        let opening = async {
            let reply = self.send(request).await?;
            if reply.status().is_success() { Ok(reply) } else { Err(self.refusal(reply).await.into()) }
        };
        let reply = self.with_timeout(opening).await.inspect_err(|error| self.pauses.note(path, error))?;
        let url = self.url.clone();
        let chunks = reply.response.into_body().into_data_stream();
        Ok(chunks.map(move |chunk| chunk.map_err(|cause| connection_error(&url, &cause.into()))).boxed())
    }

    async fn list_pages(&self, query: &Query, cuts_down: bool) -> Result<Listing> {
        let request = if cuts_down { wire::whole_objects_request } else { wire::list_request };
        let mut listing = Listing::default();
        let mut continue_token = String::new();
        loop {
            let body = self.read(request(query, &continue_token)?).await?;
            let earlier_items = listing.items.len();
            let next_page = wire::add_page(&mut listing, &body)?;
            for item in listing.items.iter_mut().skip(earlier_items).filter(|_| cuts_down) {
                *item = wire::metadata_of(item)?;
            }
            let Some(token) = next_page.filter(|_| query.limit.is_none()) else { return Ok(listing) };
            continue_token = token;
        }
    }

    fn gives_metadata_alone(&self, resource: &Resource) -> bool {
        !self.whole_kinds.lock().contains(resource)
    }

    /// Returns whether the request is worth making again for whole objects.
    fn note_refusal_of_metadata(&self, resource: &Resource, error: &Error) -> bool {
        let is_refused = wire::is_refusal_of_metadata(error);
        if is_refused {
            self.whole_kinds.lock().insert(resource.clone());
        }
        is_refused
    }
}

/// Names the step that failed and the innermost cause. The layers between them add nothing.
fn connection_error(url: &str, error: &anyhow::Error) -> Error {
    if let Some(why) = error.downcast_ref().and_then(explain_refusal) {
        return Error::Unreachable(format!("cannot reach {url}: {why}"));
    }
    let cause = error.root_cause();
    if error.chain().len() == 1 {
        return Error::Unreachable(format!("cannot reach {url}: {cause}"));
    }
    Error::Unreachable(format!("cannot reach {url}: {error}: {cause}"))
}

fn reply_error(status: StatusCode, retry_after: Option<Duration>, body: &Bytes) -> Error {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = reply.some_text("message").map(str::to_owned).or_else(|| protobuf::error_message(body));
    let message = message.unwrap_or_else(|| {
        let text = one_line(&String::from_utf8_lossy(body));
        format!("{status} {}", clip(&text, FOREIGN_REPLY_COLUMNS))
    });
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
        match self.read(wire::get_request(address, read)?).await {
            Err(error) if *read == Read::Metadata && wire::is_refusal_of_metadata(&error) => {
                wire::metadata_of(&self.read(wire::get_request(address, &Read::Fresh)?).await?)
            }
            outcome => outcome,
        }
    }

    async fn list(&self, query: &Query) -> Result<Listing> {
        let cuts_down = query.metadata_only && !self.gives_metadata_alone(&query.resource);
        match self.list_pages(query, cuts_down).await {
            Err(error)
                if query.metadata_only && !cuts_down && self.note_refusal_of_metadata(&query.resource, &error) =>
            {
                self.list_pages(query, true).await
            }
            outcome => outcome,
        }
    }

    async fn watch(&self, query: &Query, version: &str, seconds: u64) -> Result<WatchStream> {
        let metadata_only = query.metadata_only && self.gives_metadata_alone(&query.resource);
        let request = wire::watch_request(&Query { metadata_only, ..query.clone() }, version, seconds)?;
        let path = request.uri().path().to_owned();
        let chunks = self.open_stream(&request).await?;
        let pauses = self.pauses.clone();
        let mut decoder = WatchDecoder::default();
        let events = chunks.flat_map(move |chunk| {
            let events = match chunk {
                Ok(chunk) => decoder.decode(&chunk),
                Err(error) => vec![Err(error)],
            };
            events.iter().filter_map(|event| event.as_ref().err()).for_each(|error| pauses.note(&path, error));
            futures::stream::iter(events)
        });
        Ok(events.boxed())
    }

    async fn log(&self, pod: &Address, container: &str, previous: bool, lines: usize) -> Result<String> {
        let body = self.read(wire::pod_log_request(pod, container, previous, lines)?).await?;
        Ok(String::from_utf8_lossy(&body).into_owned())
    }

    async fn follow_log(&self, pod: &Address, container: &str, lines: usize) -> Result<LogStream> {
        self.open_stream(&wire::follow_log_request(pod, container, lines)?).await
    }

    async fn write(&self, write: &Write) -> Result<Value> {
        let request = wire::write_request(write)?;
        let body = self.with_timeout(async { Ok(self.exchange(&request).await?) }).await?;
        Ok(serde_json::from_slice(&body)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_given_in_seconds_or_as_a_date() {
        let now = "2026-01-01T00:00:00Z".parse().unwrap();
        let seconds = |text| parse_retry_after(text, now).map(|pause| pause.as_secs());
        assert_eq!(seconds("8"), Some(8));
        assert_eq!(seconds("Thu, 01 Jan 2026 00:00:20 GMT"), Some(20));
        assert_eq!(seconds("Wed, 31 Dec 2025 00:00:00 GMT"), Some(0));
        assert_eq!(seconds("soon"), None);
    }
}
