//! Plain HTTP reads through the API server: of its own paths, and of a pod's port.

use std::fmt::Display;

use async_trait::async_trait;
use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, HOST};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Body;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use tower::BoxError;

use super::api::{RawHttp, RawReply};
use super::error::{Error, Result};
use super::request::Address;
use super::server::Server;

#[async_trait]
impl RawHttp for Server {
    async fn get_path(&self, path: &str, accept: &str, limit: usize) -> Result<RawReply> {
        let request = Request::get(path).header(ACCEPT, accept).body(Vec::new()).map_err(bad_reply)?;
        collect(self.send_raw(&request).await?, limit).await
    }

    async fn get_from_pod(&self, pod: &Address, port: u16, path: &str, limit: usize) -> Result<RawReply> {
        tracing::debug!(namespace = pod.namespace, pod = pod.name, port, path, "port-forward");
        let pods: Api<Pod> = Api::namespaced(self.upgradable_client().await, &pod.namespace);
        let mut forwarder = pods.portforward(&pod.name, &[port]).await.map_err(|error| match error {
            kube::Error::Api(status) => Error::api(status.code, status.message),
            other => Error::Unreachable(other.to_string()),
        })?;
        let stream = forwarder.take_stream(port).ok_or_else(|| bad_reply("the port-forward has no stream"))?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(bad_reply)?;
        let request = Request::get(path).header(HOST, "localhost").body(Empty::<Bytes>::new()).map_err(bad_reply)?;
        // The connection ends once the sender has been dropped and the body has been read.
        let exchange = async move { collect(sender.send_request(request).await.map_err(bad_reply)?, limit).await };
        let (reply, _) = tokio::join!(exchange, connection);
        forwarder.abort();
        reply
    }
}

async fn collect<B: Body<Error: Into<BoxError>>>(response: Response<B>, limit: usize) -> Result<RawReply> {
    let (head, body) = response.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let body = Limited::new(body, limit).collect().await.map_err(bad_reply)?.to_bytes();
    Ok(RawReply { status: head.status.as_u16(), content_type: content_type.into(), body })
}

fn bad_reply(error: impl Display) -> Error {
    Error::BadReply(error.to_string())
}
