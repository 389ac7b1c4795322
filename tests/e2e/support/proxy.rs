//! A loopback proxy in front of a test control plane that records calls and makes chosen ones fail.
//!
//! It takes plain HTTP, one request per connection, and forwards with the administrator's
//! credentials. Impersonation headers pass through, so rights and the audit log work as without it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::ControlPlane;
use super::api::{Api, RUNTIME};

#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    /// The path with its query.
    pub uri: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Call {
    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        let found = self.headers.iter().find(|(key, _)| key == name);
        found.map_or("", |(_, value)| value)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        self.uri.contains("watch=true") || self.uri.contains("watch=1")
    }

    /// A request that could change the cluster: not a read, a dry run or an access review.
    pub fn is_change(&self) -> bool {
        self.method != "GET"
            && !self.uri.contains("dryRun=")
            && !self.path().ends_with("reviews")
            && super::items(&self.json()["dryRun"]).is_empty()
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Answer with this HTTP status, without forwarding.
    Status(u16),
    /// Answer that the server is busy, and ask for a pause of so many seconds.
    Busy(u32),
    /// Succeed with this text, without forwarding. It stands in for a kubelet that serves a log.
    Text(&'static str),
    /// The same for a log that is followed: send this text, and then whatever is added to it.
    Growing(&'static Mutex<String>),
    /// Close the connection without forwarding.
    DropBefore,
    /// Forward, then close the connection: it happened, but the caller cannot know.
    DropAfter,
    /// Neither forward nor answer.
    Hang,
    /// Forward, but never answer.
    HangAfter,
    /// Answer with this file in place of a pod, through a port-forward if that is what the call asks for.
    Serve(&'static [u8]),
}

type Rule = Arc<dyn Fn(&Call) -> Option<Fault> + Send + Sync>;

pub struct Proxy {
    address: SocketAddr,
    state: Arc<State>,
}

struct State {
    api: Api,
    rules: Mutex<Vec<Rule>>,
    calls: Mutex<Vec<Call>>,
    connections: Mutex<Vec<Arc<TcpStream>>>,
    faults: AtomicUsize,
    stopped: AtomicBool,
}

impl Proxy {
    pub fn new(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let state = Arc::new(State {
            api: plane.api.clone(),
            rules: Mutex::default(),
            calls: Mutex::default(),
            connections: Mutex::default(),
            faults: AtomicUsize::new(0),
            stopped: AtomicBool::new(false),
        });
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().map(Arc::new) {
                if shared.stopped.load(Ordering::SeqCst) {
                    return;
                }
                shared.connections.lock().unwrap().push(stream.clone());
                let state = shared.clone();
                std::thread::spawn(move || {
                    // An error only means that the caller has gone.
                    let _ = state.serve(&stream);
                    let mut connections = state.connections.lock().unwrap();
                    connections.retain(|other| !Arc::ptr_eq(other, &stream));
                });
            }
        });
        Self { address, state }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Asks `rule` about each call before it is forwarded. It may block, or act on the cluster.
    pub fn intercept(&self, rule: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) {
        self.state.rules.lock().unwrap().push(Arc::new(rule));
    }

    /// Fails every call that `matches`.
    pub fn fail_all(&self, fault: Fault, matches: impl Fn(&Call) -> bool + Send + Sync + 'static) {
        self.intercept(move |call| matches(call).then_some(fault));
    }

    /// Fails only the `nth` call that `matches`, counting from 1.
    pub fn fail_nth(&self, nth: usize, fault: Fault, matches: impl Fn(&Call) -> bool + Send + Sync + 'static) {
        let seen = AtomicUsize::new(0);
        self.fail_all(fault, move |call| matches(call) && seen.fetch_add(1, Ordering::SeqCst) + 1 == nth);
    }

    /// Fails the first `count` calls that `match`.
    pub fn fail_first(&self, count: usize, fault: Fault, matches: impl Fn(&Call) -> bool + Send + Sync + 'static) {
        let seen = AtomicUsize::new(0);
        self.fail_all(fault, move |call| matches(call) && seen.fetch_add(1, Ordering::SeqCst) < count);
    }

    /// Runs `action` just before the first call that `matches` is forwarded.
    pub fn before_first(
        &self,
        matches: impl Fn(&Call) -> bool + Send + Sync + 'static,
        action: impl FnOnce() + Send + 'static,
    ) {
        let action = Mutex::new(Some(action));
        self.intercept(move |call| {
            let action = matches(call).then(|| action.lock().unwrap().take())??;
            action();
            None
        });
    }

    /// Drops every rule, and forgets the calls and faults so far.
    pub fn reset(&self) {
        self.state.rules.lock().unwrap().clear();
        self.state.calls.lock().unwrap().clear();
        self.state.faults.store(0, Ordering::SeqCst);
    }

    /// Cuts every open connection, such as watches and calls that hang.
    pub fn disconnect(&self) {
        for stream in self.state.connections.lock().unwrap().iter() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.calls.lock().unwrap().clone()
    }

    /// How many faults have taken effect.
    pub fn faults(&self) -> usize {
        self.state.faults.load(Ordering::SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::SeqCst);
        self.reset();
        self.disconnect();
        // Wakes the accepting thread so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let call = read_call(stream)?;
        self.calls.lock().unwrap().push(call.clone());
        let rules = self.rules.lock().unwrap().clone();
        let Some(fault) = rules.iter().find_map(|rule| rule(&call)) else {
            return self.forward(&call, &mut stream);
        };
        if matches!(fault, Fault::DropAfter | Fault::HangAfter) && !call.is_watch() {
            self.forward(&call, &mut io::sink())?;
        }
        self.faults.fetch_add(1, Ordering::SeqCst);
        match fault {
            Fault::Status(code) => stream.write_all(failure(code, 1).as_bytes()),
            Fault::Busy(seconds) => stream.write_all(failure(429, seconds).as_bytes()),
            Fault::Text(text) => write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{text}"),
            Fault::Growing(text) => {
                stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
                let mut sent = 0;
                while !self.stopped.load(Ordering::SeqCst) {
                    let added = text.lock().unwrap()[sent..].to_owned();
                    stream.write_all(added.as_bytes())?;
                    sent += added.len();
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
                Ok(())
            }
            Fault::Serve(file) => super::artifacts::serve(&call, stream, file),
            Fault::DropBefore | Fault::DropAfter => Ok(()),
            Fault::Hang | Fault::HangAfter => stream.read(&mut [0]).map(drop),
        }
    }

    fn forward(&self, call: &Call, caller: &mut impl Write) -> io::Result<()> {
        let mut request = http::Request::builder().method(&*call.method).uri(&call.uri);
        for (name, value) in &call.headers {
            if !["host", "authorization", "accept-encoding"].contains(&name.as_str()) {
                request = request.header(name, value);
            }
        }
        let request = request.body(call.body.clone().into()).unwrap();
        let response = RUNTIME.block_on(self.api.0.send(request));
        let (head, mut body) = response.map_err(io::Error::other)?.into_parts();

        let mut text = format!("HTTP/1.1 {}\r\n", head.status);
        for name in ["content-type", "retry-after", "warning", "date"] {
            for value in head.headers.get_all(name) {
                text += &format!("{name}: {}\r\n", value.to_str().unwrap_or_default());
            }
        }
        text += "connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
        caller.write_all(text.as_bytes())?;
        while let Some(frame) = RUNTIME.block_on(body.frame()) {
            let data = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
            if !data.is_empty() {
                let size = format!("{:x}\r\n", data.len());
                caller.write_all(&[size.as_bytes(), &data, b"\r\n"].concat())?;
            }
        }
        caller.write_all(b"0\r\n\r\n")
    }
}

/// Reads one HTTP/1.1 request whose body, if it has one, has a stated length.
pub fn read_call(stream: &TcpStream) -> io::Result<Call> {
    let mut reader = BufReader::new(stream);
    let mut lines = (&mut reader).lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut words = first.split(' ').map(str::to_owned);
    let mut call = Call {
        method: words.next().unwrap_or_default(),
        uri: words.next().unwrap_or_default(),
        headers: Vec::new(),
        body: Vec::new(),
    };
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else {
            break;
        };
        call.headers.push((name.to_lowercase(), value.trim().into()));
    }
    call.body = vec![0; call.header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut call.body)?;
    Ok(call)
}

fn failure(code: u16, pause: u32) -> String {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        _ => "InternalError",
    };
    let message = format!("injected fault {code}");
    let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message}).to_string();
    let retry = if code == 429 { format!("retry-after: {pause}\r\n") } else { String::new() };
    format!(
        "HTTP/1.1 {code} {reason}\r\n{retry}content-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )
}
