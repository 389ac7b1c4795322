//! An HTTP proxy that tunnels to a test control plane and nowhere else, and can go silent like a dropped VPN.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use crate::support::*;

/// A name that only the tunnel knows. A server on loopback would be reached without the proxy of the environment.
pub const TUNNELLED_SERVER: &str = "https://cluster.invalid";

pub struct Tunnel {
    pub url: String,
    /// The method and target of each request.
    pub asked: mpsc::Receiver<String>,
    is_silent: Arc<AtomicBool>,
}

impl Tunnel {
    pub fn to(plane: &ControlPlane) -> Self {
        let server = text(&plane.config()["clusters"][0]["cluster"]["server"]).replace("https://", "");
        let (listener, (report, asked)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        let tunnel = Self { url, asked, is_silent: Arc::default() };
        let is_silent = tunnel.is_silent.clone();
        std::thread::spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let Ok(call) = read_call(&caller) else { continue };
                report.send(format!("{} {}", call.method, call.uri)).ok();
                let upstream = TcpStream::connect(&server).unwrap();
                caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
                for (from, to) in [(caller.try_clone().unwrap(), upstream.try_clone().unwrap()), (upstream, caller)] {
                    let is_silent = is_silent.clone();
                    std::thread::spawn(move || pass_on(from, to, &is_silent));
                }
            }
        });
        tunnel
    }

    /// While it is silent, connections stay open and nothing gets through.
    pub fn set_silent(&self, is_silent: bool) {
        self.is_silent.store(is_silent, Ordering::SeqCst);
    }
}

fn pass_on(mut from: TcpStream, mut to: TcpStream, is_silent: &AtomicBool) {
    let mut buffer = [0; 16384];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if !is_silent.load(Ordering::SeqCst) {
            to.write_all(&buffer[..count]).ok();
        }
    }
    if !is_silent.load(Ordering::SeqCst) {
        to.shutdown(Shutdown::Both).ok();
    }
}
