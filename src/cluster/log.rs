//! What the log says about requests, watches and retries.
//!
//! Every event of this module is written here, so that one file shows what can reach the log. It never gets a body, a
//! header, the server's address or the text of an error, because each of them can hold a secret.

use std::time::{Duration, Instant};

use http::{Method, Request, StatusCode, Uri};

use super::error::Error;
use super::request::Query;

/// Logs one request when it is dropped, so that a request that timed out or was cancelled is logged too.
pub struct RequestLog {
    method: Method,
    /// The path and the query. The server's address is added by a later layer.
    uri: Uri,
    started: Instant,
    status: Option<StatusCode>,
    bytes: Option<usize>,
    error: Option<&'static str>,
}

impl RequestLog {
    pub fn start<B>(request: &Request<B>) -> Self {
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            started: Instant::now(),
            status: None,
            bytes: None,
            error: None,
        }
    }

    pub fn set_status(&mut self, status: StatusCode) {
        self.status = Some(status);
    }

    /// The size of the reply's body, after decompression.
    pub fn set_size(&mut self, bytes: usize) {
        self.bytes = Some(bytes);
    }

    pub fn set_error(&mut self, error: &Error) {
        self.error = Some(error.kind());
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        let has_outcome = self.status.is_some() || self.error.is_some();
        let message = if has_outcome { "request" } else { "request timed out or was cancelled" };
        tracing::debug!(
            method = %self.method,
            path = %self.uri,
            status = self.status.map(|status| status.as_u16()),
            error = self.error,
            ms = self.started.elapsed().as_millis(),
            bytes = self.bytes,
            "{message}"
        );
    }
}

/// Logs the start of a watch at once, and its end when it is dropped.
pub struct WatchLog<'a> {
    query: &'a Query,
    started: Instant,
    end: WatchEnd,
}

pub enum WatchEnd {
    /// The caller no longer wanted the watch.
    Cancelled,
    /// The server closed the watch, as it was asked to after a while.
    Closed,
    /// The server did not close the watch in time, so the connection is taken to be dead.
    Silent,
    Failed(Error),
}

impl<'a> WatchLog<'a> {
    pub fn start(query: &'a Query, version: &str) -> Self {
        tracing::info!(kind = &*query.resource.kind, namespace = query.namespace, version, "watch started");
        Self { query, started: Instant::now(), end: WatchEnd::Cancelled }
    }

    pub fn finish(mut self, end: WatchEnd) {
        self.end = end;
    }
}

impl Drop for WatchLog<'_> {
    fn drop(&mut self) {
        let kind = &*self.query.resource.kind;
        let namespace = self.query.namespace.as_str();
        let ms = self.started.elapsed().as_millis();
        match &self.end {
            WatchEnd::Cancelled => tracing::info!(kind, namespace, ms, why = "cancelled", "watch ended"),
            WatchEnd::Closed => tracing::info!(kind, namespace, ms, why = "closed", "watch ended"),
            WatchEnd::Silent => tracing::warn!(kind, namespace, ms, why = "silent", "watch ended"),
            WatchEnd::Failed(error) => {
                tracing::warn!(kind, namespace, ms, why = error.kind(), status = error.code(), "watch ended");
            }
        }
    }
}

pub fn retrying_read(path: &Uri, error: &Error, retry: u32) {
    tracing::warn!(%path, why = error.kind(), retry, "retrying a read that the server turned away");
}

pub fn retrying_after_login(method: &Method, path: &Uri) {
    tracing::warn!(%method, %path, "retrying with renewed credentials");
}

pub fn login_failed() {
    tracing::warn!("the credentials could not be renewed");
}

pub fn backing_off(delay: Duration) {
    tracing::info!(delay_ms = delay.as_millis(), "backing off before asking again");
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};
    use std::sync::Arc;

    use super::*;
    use crate::cluster::request::Resource;

    fn logged(emit: impl FnOnce()) -> String {
        let mut file = Arc::new(tempfile::tempfile().unwrap());
        let subscriber = tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_writer(file.clone());
        tracing::subscriber::with_default(subscriber.finish(), emit);
        let mut text = String::new();
        file.rewind().unwrap();
        file.read_to_string(&mut text).unwrap();
        text
    }

    #[test]
    fn a_request_is_logged_without_its_headers_and_body() {
        let request = Request::put("/api/v1/secrets?dryRun=All").header("authorization", "hunter2").body("hunter2");
        let text = logged(|| {
            let mut log = RequestLog::start(&request.unwrap());
            log.set_status(StatusCode::CONFLICT);
            log.set_size(12);
        });
        for part in ["method=PUT", "path=/api/v1/secrets?dryRun=All", "status=409", "ms=", "bytes=12"] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
        assert!(!text.contains("hunter2"), "{text}");
    }

    #[test]
    fn a_failed_watch_is_logged_without_the_servers_message() {
        let query = Resource::SECRET.all();
        let error = Error::api(422, "the value hunter2 is not allowed");
        let text = logged(|| WatchLog::start(&query, "7").finish(WatchEnd::Failed(error)));
        for part in ["watch started", "watch ended", r#"kind="Secret""#, r#"why="api""#, "status=422"] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
        assert!(!text.contains("hunter2"), "{text}");
    }
}
