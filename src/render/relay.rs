//! Lets helm read the cluster for `lookup` and for its capabilities, through hrtop's own connection.
//!
//! So helm has the same identity as hrtop whatever flags chose it, never sees a credential, and cannot write.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::served::{NewKind, announce};
use crate::cluster::{Client, RawReply};
use crate::json::Json;
use crate::text::hex;

const MOST_BYTES: usize = 64 << 20;

/// It listens on loopback for as long as it is held, and answers only under a path that cannot be guessed.
pub struct Relay {
    url: String,
    state: Arc<RelayState>,
    _server: JoinSet<()>,
}

struct RelayState {
    client: Client,
    prefix: String,
    new_kinds: Vec<NewKind>,
    traffic: Mutex<Traffic>,
}

/// What matters of the replies that helm got.
#[derive(Default)]
pub struct Traffic {
    /// The Secrets that the chart looked up. It can put them anywhere.
    pub secrets: Vec<Value>,
    /// By path, the reads that were forbidden or did not get through. They are no fault of the chart.
    pub failures: BTreeMap<String, String>,
}

impl Relay {
    pub async fn start(client: Client, new_kinds: Vec<NewKind>) -> anyhow::Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| anyhow::anyhow!("{error}"))?;
        let prefix = format!("/{}", hex(&token));
        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let state = Arc::new(RelayState { client, prefix, new_kinds, traffic: Mutex::default() });
        let mut server = JoinSet::new();
        server.spawn(serve(listener, state.clone()));
        Ok(Self { url, state, _server: server })
    }

    pub fn kubeconfig(&self) -> String {
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "relay", "cluster": {"server": self.url}}],
            "contexts": [{"name": "relay", "context": {"cluster": "relay"}}],
            "current-context": "relay",
        });
        config.to_string()
    }

    pub fn finish(self) -> Traffic {
        std::mem::take(&mut self.state.traffic.lock())
    }
}

async fn serve(listener: TcpListener, state: Arc<RelayState>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        let state = state.clone();
        let service = service_fn(move |request| {
            let state = state.clone();
            async move { Ok::<_, Infallible>(state.answer(request).await) }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl RelayState {
    async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let (Some(path), Some(http)) = (target.strip_prefix(&self.prefix), self.client.http()) else {
            return refusal(StatusCode::NOT_FOUND);
        };
        if request.method() != Method::GET || !path.starts_with('/') {
            return refusal(StatusCode::METHOD_NOT_ALLOWED);
        }
        let accept = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or("*/*");
        let bare_path = path.split('?').next().unwrap_or_default();
        let announces =
            self.new_kinds.iter().any(|new| bare_path == "/apis" || bare_path == "/api" || bare_path == new.path());
        // Plain JSON gives discovery in its older form, which is the simpler to add to.
        let mut reply = http.get_path(path, if announces { "application/json" } else { accept }, MOST_BYTES).await;
        if let Ok(RawReply { status: status @ (200 | 404), content_type, body }) = &mut reply
            && announces
        {
            let mut answer =
                if *status == 200 { serde_json::from_slice(body).unwrap_or_default() } else { Value::Null };
            announce(&self.new_kinds, bare_path, &mut answer);
            (*status, *content_type, *body) = (200, "application/json".into(), answer.to_string().into());
        }
        let mut traffic = self.traffic.lock();
        match reply {
            Ok(reply) => {
                traffic.note(bare_path, &reply);
                let head = Response::builder().status(reply.status).header(CONTENT_TYPE, reply.content_type);
                head.body(Full::new(reply.body)).unwrap_or_else(|_| refusal(StatusCode::BAD_GATEWAY))
            }
            Err(error) => {
                traffic.failures.insert(bare_path.into(), error.to_string());
                refusal(StatusCode::BAD_GATEWAY)
            }
        }
    }
}

impl Traffic {
    fn note(&mut self, path: &str, reply: &RawReply) {
        let body = || serde_json::from_slice::<Value>(&reply.body).unwrap_or_default();
        if matches!(reply.status, 401 | 403 | 408 | 429 | 500..) {
            let message = body()
                .some_text("message")
                .map_or_else(|| format!("the server answered {}", reply.status), str::to_owned);
            self.failures.insert(path.into(), message);
            return;
        }
        // Helm tries some reads again.
        self.failures.remove(path);
        if reply.status == 200 && path.starts_with("/api/v1/") && path.contains("/secrets") {
            let body = body();
            let mut secrets = if body.kind() == "Secret" { vec![body] } else { body.items("items").to_vec() };
            for secret in &mut secrets {
                secret.put(&["kind"], "Secret");
            }
            self.secrets.extend(secrets);
        }
    }
}

fn refusal(status: StatusCode) -> Response<Full<Bytes>> {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}
