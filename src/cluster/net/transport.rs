//! Sends requests over as few connections as it can.
//!
//! hyper-util's pool does not fit: it opens a connection for every request that starts before the first handshake
//! ends, and then keeps a single HTTP/2 connection, on which open watches can use up all the streams.

use std::error::Error as _;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use futures::TryStreamExt;
use http::header::{CONTENT_ENCODING, HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response, Uri};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::sync::Mutex;

use super::dial::{Dialler, Endpoint, HttpOffer, Socket, proxy_authorization};
use super::tls::Identity;
use crate::cluster::limits;

/// A connection is asked for a sign of life after this much silence, and is dropped if it gives none in time.
const PING_INTERVAL: Duration = Duration::from_secs(20);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_FRAME_BYTES: u32 = 256 << 10;
/// A gateway may have forgotten an HTTP/1 connection that was idle for longer.
const MAX_IDLE: Duration = Duration::from_secs(50);
/// How often a request is tried when connections close before the server has taken it.
const ATTEMPTS: usize = 4;

type Outgoing = Full<Bytes>;
pub type Incoming = BoxBody<Bytes, hyper::Error>;

pub struct Transport {
    base: String,
    dialler: Dialler,
    /// The lock is held while a connection is opened, so that requests which start together share it.
    shared: Mutex<Vec<SharedConnection>>,
    idle: Arc<parking_lot::Mutex<Vec<IdleConnection>>>,
    speaks_only_http1: AtomicBool,
}

/// An HTTP/2 connection. Each request holds a clone until its response has been read.
#[derive(Clone)]
struct SharedConnection {
    sender: http2::SendRequest<Outgoing>,
    /// Has as many owners as there are clones. It is set once the connection takes no new requests.
    is_retired: Arc<AtomicBool>,
}

impl SharedConnection {
    fn is_usable(&self) -> bool {
        !self.sender.is_closed() && !self.is_retired.load(Ordering::Relaxed)
    }

    fn has_room(&self) -> bool {
        Arc::strong_count(&self.is_retired) <= limits::STREAMS_PER_CONNECTION
    }
}

struct IdleConnection {
    sender: http1::SendRequest<Outgoing>,
    since: Instant,
}

enum Channel {
    Http1(http1::SendRequest<Outgoing>),
    Http2(SharedConnection),
}

impl Transport {
    pub fn new(endpoint: &Endpoint, identity: Option<&Identity>) -> anyhow::Result<Self> {
        Ok(Self {
            base: endpoint.base(),
            dialler: Dialler::new(endpoint, identity)?,
            shared: Mutex::default(),
            idle: Arc::default(),
            speaks_only_http1: AtomicBool::new(!endpoint.uses_tls()),
        })
    }

    /// The request's URI is a path, which goes after the endpoint's URL. A request is sent again only if the server
    /// certainly did not act on it, so this is safe for writes.
    pub async fn send(&self, request: Request<Vec<u8>>) -> anyhow::Result<Response<Incoming>> {
        let request = self.addressed(request)?;
        let mut attempt = 1;
        loop {
            let outcome = match self.channel().await? {
                Channel::Http1(sender) => self.send_http1(sender, self.for_http1(request.clone())?).await,
                Channel::Http2(connection) => send_http2(connection, request.clone()).await,
            };
            match outcome {
                Ok(response) => return Ok(response),
                Err(failure) if attempt < ATTEMPTS && was_not_taken(&failure) => attempt += 1,
                Err(failure) => return Err(failure.into_error().into()),
            }
        }
    }

    /// Sends a request over an HTTP/1 connection of its own, which the response can turn into a WebSocket.
    pub async fn send_upgradable(&self, request: Request<Vec<u8>>) -> anyhow::Result<Response<Incoming>> {
        let request = self.for_http1(self.addressed(request)?)?;
        let dialled = self.dialler.dial(HttpOffer::Http1).await?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(dialled.socket)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender.send_request(request).await?.map(BoxBody::new))
    }

    fn addressed(&self, request: Request<Vec<u8>>) -> anyhow::Result<Request<Outgoing>> {
        let mut request = request.map(Full::from);
        *request.uri_mut() = format!("{}{}", self.base, request.uri()).parse()?;
        let agent = HeaderValue::from_static(concat!("hrtop/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(USER_AGENT, agent);
        Ok(request)
    }

    async fn channel(&self) -> anyhow::Result<Channel> {
        if !self.speaks_only_http1.load(Ordering::Relaxed) {
            let mut shared = self.shared.lock().await;
            shared.retain(SharedConnection::is_usable);
            if let Some(connection) = shared.iter().find(|connection| connection.has_room()) {
                return Ok(Channel::Http2(connection.clone()));
            }
            // The request that held the lock before may have found this out.
            if !self.speaks_only_http1.load(Ordering::Relaxed) {
                let channel = self.open().await?;
                match &channel {
                    Channel::Http2(connection) => shared.push(connection.clone()),
                    Channel::Http1(_) => self.speaks_only_http1.store(true, Ordering::Relaxed),
                }
                return Ok(channel);
            }
        }
        match self.take_idle() {
            Some(sender) => Ok(Channel::Http1(sender)),
            None => self.open().await,
        }
    }

    fn take_idle(&self) -> Option<http1::SendRequest<Outgoing>> {
        let mut idle = self.idle.lock();
        idle.retain(|connection| connection.sender.is_ready() && connection.since.elapsed() < MAX_IDLE);
        Some(idle.pop()?.sender)
    }

    async fn open(&self) -> anyhow::Result<Channel> {
        let dialled = self.dialler.dial(HttpOffer::Both).await?;
        if dialled.speaks_http2 {
            return Ok(Channel::Http2(start_http2(dialled.socket).await?));
        }
        let (sender, connection) = http1::handshake(TokioIo::new(dialled.socket)).await?;
        tokio::spawn(connection);
        Ok(Channel::Http1(sender))
    }

    /// HTTP/1 names the host in a header, and gives the whole URL only to a proxy.
    fn for_http1(&self, mut request: Request<Outgoing>) -> anyhow::Result<Request<Outgoing>> {
        let url = request.uri().clone();
        if let Some(authority) = url.authority() {
            request.headers_mut().insert(HOST, authority.as_str().try_into()?);
        }
        if let Some(proxy) = self.dialler.forwarding_proxy() {
            if let Some(header) = proxy_authorization(proxy)? {
                request.headers_mut().insert(PROXY_AUTHORIZATION, header);
            }
        } else if let Some(path) = url.path_and_query() {
            *request.uri_mut() = Uri::from(path.clone());
        }
        Ok(request)
    }

    async fn send_http1(&self, mut sender: http1::SendRequest<Outgoing>, request: Request<Outgoing>) -> Sent {
        let response = sender.try_send_request(request).await.map_err(Box::new)?;
        let idle = self.idle.clone();
        tokio::spawn(async move {
            // It is ready again when the response has been read to its end.
            if sender.ready().await.is_ok() {
                let connection = IdleConnection { sender, since: Instant::now() };
                idle.lock().push(connection);
            }
        });
        Ok(response.map(BoxBody::new))
    }
}

type Sent = Result<Response<Incoming>, Box<TrySendError<Request<Outgoing>>>>;

async fn start_http2(socket: Socket) -> hyper::Result<SharedConnection> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new()).max_frame_size(MAX_FRAME_BYTES);
    builder.keep_alive_interval(PING_INTERVAL).keep_alive_timeout(PING_TIMEOUT).keep_alive_while_idle(true);
    let (sender, connection) = builder.handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    Ok(SharedConnection { sender, is_retired: Arc::default() })
}

async fn send_http2(mut connection: SharedConnection, request: Request<Outgoing>) -> Sent {
    let response = match connection.sender.try_send_request(request).await {
        Ok(response) => response,
        Err(failure) => {
            connection.is_retired.store(true, Ordering::Relaxed);
            return Err(Box::new(failure));
        }
    };
    // The body takes the clone along, so that the stream counts as in use for as long as the body lives.
    let keep_connection = move |error: hyper::Error| {
        let _kept = &connection;
        error
    };
    Ok(response.map(|body| BoxBody::new(body.map_err(keep_connection))))
}

/// Whether the request was never written, or the server has said that it did not start on it.
fn was_not_taken(failure: &TrySendError<Request<Outgoing>>) -> bool {
    if failure.message().is_some() {
        return true;
    }
    let Some(cause) = failure.error().source().and_then(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    let is_orderly_close = cause.is_go_away() && cause.reason() == Some(h2::Reason::NO_ERROR);
    cause.is_remote() && (is_orderly_close || cause.reason() == Some(h2::Reason::REFUSED_STREAM))
}

/// Whether a connection that was open ended before the reply did. The next one is likely to work.
pub fn was_cut_off(error: &anyhow::Error) -> bool {
    let is_cut = |error: &io::Error| {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
    };
    error.chain().any(|cause| {
        cause.downcast_ref().is_some_and(|it: &hyper::Error| it.is_incomplete_message() || it.is_canceled())
            || cause.downcast_ref().is_some_and(|it: &h2::Error| it.is_remote() || it.get_io().is_some_and(is_cut))
            || cause.downcast_ref().is_some_and(is_cut)
    })
}

/// The whole body of a response, decompressed.
pub async fn read_whole(response: Response<Incoming>) -> anyhow::Result<Bytes> {
    let is_compressed = response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    // Each chunk is let go as it arrives, so that a long list is in memory only once.
    let append = async |mut body: Vec<u8>, chunk: Bytes| {
        body.extend_from_slice(&chunk);
        Ok(body)
    };
    let body = response.into_body().into_data_stream().try_fold(Vec::new(), append).await?;
    if !is_compressed {
        return Ok(body.into_boxed_slice().into());
    }
    let mut plain = Vec::new();
    MultiGzDecoder::new(&*body).read_to_end(&mut plain)?;
    Ok(plain.into())
}
