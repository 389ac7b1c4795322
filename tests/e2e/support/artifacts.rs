//! A stand-in for source-controller's file server, behind a proxy in front of the API server.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::{Role, WebSocket};

use super::{Call, Chart, Fault, Namespace, Proxy, condition, digest};

const PORT: u16 = 9090;

/// It has one file, which is the last that was published.
pub struct Artifacts {
    pub proxy: Proxy,
    file: Arc<Mutex<&'static [u8]>>,
}

impl Artifacts {
    /// Makes the Service and the pod that an artifact's URL leads to.
    pub fn new(ns: &Namespace) -> Self {
        let labels = json!({"app": "files"});
        let spec = json!({"selector": labels, "ports": [{"port": 80, "targetPort": "http"}]});
        ns.apply("flux", json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "files"}, "spec": spec}));
        let container = json!({"name": "a", "image": "a", "ports": [{"name": "http", "containerPort": PORT}]});
        let metadata = json!({"name": "files", "labels": labels});
        ns.apply(
            "flux",
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}),
        );
        ns.set_status("Pod", "files", json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}));
        let artifacts = Self { proxy: Proxy::new(&ns.plane), file: Arc::new(Mutex::new(b"")) };
        artifacts.answer("/pods/files/portforward");
        artifacts
    }

    /// Serves the file for the calls whose path has this in it.
    pub fn answer(&self, part_of_path: &'static str) {
        let file = self.file.clone();
        self.proxy
            .intercept(move |call| call.path().contains(part_of_path).then(|| Fault::Serve(*file.lock().unwrap())));
    }

    /// Makes a source whose artifact is this file.
    pub fn publish(&self, ns: &Namespace, kind: &str, name: &str, spec: Value, revision: &str, file: Vec<u8>) {
        let version = "source.toolkit.fluxcd.io/v1";
        let source =
            ns.apply("flux", json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}));
        let artifact = json!({
            "url": format!("http://files.{}.svc.cluster.local./artifact.tgz", ns.name),
            "path": "artifact.tgz",
            "revision": revision,
            "digest": digest(&file),
            "lastUpdateTime": super::minutes_ago(0),
        });
        let ready = condition("Ready", "True", "Succeeded", "stored artifact");
        let generation = &source["metadata"]["generation"];
        ns.set_status(
            kind,
            name,
            json!({"artifact": artifact, "conditions": [ready], "observedGeneration": generation}),
        );
        self.replace_file(file);
    }

    pub fn replace_file(&self, file: Vec<u8>) {
        *self.file.lock().unwrap() = file.leak();
    }
}

pub fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, text) in files {
        // The name is written as it is, since some tests want one that the tar crate would refuse.
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(text.len() as u64);
        header.set_cksum();
        archive.append(&header, text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

impl Chart {
    /// The chart as `helm package` would make it, with these files besides.
    pub fn packaged_with(&self, files: &[(&str, &str)]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        self.write_to(folder.path());
        for (path, text) in files {
            let path = folder.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        archive.append_dir_all("app", folder.path()).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    }
}

pub(super) fn serve(call: &Call, mut stream: &TcpStream, file: &[u8]) -> io::Result<()> {
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", file.len());
    let reply = [head.as_bytes(), file].concat();
    let key = call.header("sec-websocket-key");
    if key.is_empty() {
        return stream.write_all(&reply);
    }
    let accept = derive_accept_key(key.as_bytes());
    write!(stream, "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade\r\n")?;
    write!(stream, "sec-websocket-accept: {accept}\r\nsec-websocket-protocol: v4.channel.k8s.io\r\n\r\n")?;
    // A frame begins with its channel, 0 for data and 1 for errors, and each channel begins with the port.
    let mut socket = WebSocket::from_raw_socket(stream, Role::Server, None);
    for channel in [0, 1] {
        socket.send([&[channel], PORT.to_le_bytes().as_slice()].concat().into()).map_err(io::Error::other)?;
    }
    socket.read().map_err(io::Error::other)?;
    socket.send([&[0], reply.as_slice()].concat().into()).map_err(io::Error::other)?;
    while socket.read().is_ok() {}
    Ok(())
}
