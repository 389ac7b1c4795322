//! Serves files on loopback, in place of a chart repository, a registry or source-controller.

use std::collections::BTreeMap;
use std::io::Write;
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use super::*;

#[derive(Default)]
struct State {
    /// By path, the content type and the content.
    files: BTreeMap<String, (&'static str, Vec<u8>)>,
    calls: Vec<Call>,
    authorization: String,
}

#[derive(Clone)]
pub struct FileServer {
    /// The host and the port.
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl FileServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let own = server.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let _ = read_call(&stream).and_then(|call| stream.write_all(&own.answer(call)));
            }
        });
        server
    }

    fn answer(&self, call: Call) -> Vec<u8> {
        let mut state = self.state.lock().unwrap();
        state.calls.push(call.clone());
        let (status, kind, content) = match state.files.get(call.path()) {
            _ if call.header("authorization") != state.authorization => (401, "", &[][..]),
            Some((kind, content)) => (200, *kind, content.as_slice()),
            None => (404, "", &[][..]),
        };
        let (length, digest) = (content.len(), digest(content));
        let head = format!(
            "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-type: {kind}\r\ncontent-length: {length}\r\ndocker-content-digest: {digest}\r\n\r\n"
        );
        [head.as_bytes(), if call.method == "HEAD" { b"" } else { content }].concat()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn put(&self, path: &str, kind: &'static str, content: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().files.insert(path.into(), (kind, content.into()));
    }

    /// From now on it refuses a call without this `Authorization` header.
    pub fn require(&self, authorization: &str) {
        self.state.lock().unwrap().authorization = authorization.into();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().calls.clone()
    }

    /// Makes it a repository with these versions of the chart `app`.
    pub fn put_charts(&self, charts: &[(&str, Vec<u8>)]) {
        let entry = |(version, archive): &(&str, Vec<u8>)| {
            self.put(&format!("/app-{version}.tgz"), "application/gzip", archive.clone());
            json!({"apiVersion": "v2", "name": "app", "version": version, "urls": [format!("app-{version}.tgz")]})
        };
        let index = json!({"apiVersion": "v1", "entries": {"app": Value::from_iter(charts.iter().map(entry))}});
        self.put("/index.yaml", "application/json", index.to_string());
    }

    /// Makes it a registry with this tag of the chart `app`, and returns the digest of that.
    pub fn push_chart(&self, tag: &str, version: &str, archive: Vec<u8>) -> String {
        const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
        let blob = |kind: &str, content: Vec<u8>| {
            self.put(&format!("/v2/app/blobs/{}", digest(&content)), "application/octet-stream", content.clone());
            json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest(&content), "size": content.len()})
        };
        let config =
            blob("config.v1+json", json!({"apiVersion": "v2", "name": "app", "version": version}).to_string().into());
        let layers = [blob("chart.content.v1.tar+gzip", archive)];
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).to_string();
        for reference in [tag, &digest(&manifest)] {
            self.put(&format!("/v2/app/manifests/{reference}"), MANIFEST, manifest.clone());
        }
        digest(manifest)
    }
}
