//! Opens a byte stream to a server, through its proxy and with TLS where those apply.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower::ServiceExt;

use super::proxy::{Proxy, ProxyProtocol, bare_host, is_loopback};
use super::tls::{Identity, Trust, client_config};

#[derive(Clone)]
pub struct Endpoint {
    /// Its path, if it has one, goes in front of every request's.
    pub url: Uri,
    pub trust: Trust,
    /// The name that the certificate must have, if that is not the URL's host.
    pub server_name: Option<String>,
    pub proxy: Option<Proxy>,
}

impl Endpoint {
    pub fn uses_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// Whether requests stay on this machine.
    pub fn is_local(&self) -> bool {
        self.proxy.is_none() && is_loopback(&self.url)
    }

    /// The URL without a slash at its end.
    pub fn base(&self) -> String {
        self.url.to_string().trim_end_matches('/').to_owned()
    }
}

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const HTTP2: &[u8] = b"h2";
const HTTP1: &[u8] = b"http/1.1";

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

pub type Socket = Box<dyn Duplex>;

/// Which versions of HTTP the server may choose from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HttpOffer {
    Http1,
    Both,
}

pub struct Dialled {
    pub socket: Socket,
    pub speaks_http2: bool,
}

pub struct Dialler {
    server: Uri,
    /// `None` for plain HTTP.
    tls: Option<(TlsConnector, ServerName<'static>)>,
    proxy: Option<Proxy>,
    /// Set for a proxy that is itself reached with TLS.
    proxy_tls: Option<TlsConnector>,
}

impl Dialler {
    pub fn new(endpoint: &Endpoint, identity: Option<&Identity>) -> anyhow::Result<Self> {
        let mut dialler =
            Self { server: endpoint.url.clone(), tls: None, proxy: endpoint.proxy.clone(), proxy_tls: None };
        if endpoint.uses_tls() {
            let mut config = client_config(&endpoint.trust, identity)?;
            // kubectl reads the same variable, for gateways that mishandle HTTP/2.
            let avoids_http2 = std::env::var_os("DISABLE_HTTP2").is_some_and(|value| !value.is_empty());
            config.alpn_protocols = if avoids_http2 { vec![HTTP1.into()] } else { vec![HTTP2.into(), HTTP1.into()] };
            let name = endpoint.server_name.as_deref().unwrap_or(bare_host(&endpoint.url));
            dialler.tls = Some((Arc::new(config).into(), server_name(name)?));
        }
        // Like kubectl, check a proxy's certificate against the same authorities as the server's.
        if endpoint.proxy.as_ref().is_some_and(|proxy| proxy.protocol == ProxyProtocol::Https) {
            dialler.proxy_tls = Some(Arc::new(client_config(&endpoint.trust, None)?).into());
        }
        Ok(dialler)
    }

    /// The proxy that is handed whole requests, which is how plain HTTP passes through an HTTP proxy.
    pub fn forwarding_proxy(&self) -> Option<&Proxy> {
        let proxy = self.proxy.as_ref()?;
        if self.tls.is_none() && proxy.protocol != ProxyProtocol::Socks5 { Some(proxy) } else { None }
    }

    pub async fn dial(&self, offer: HttpOffer) -> anyhow::Result<Dialled> {
        let socket = match &self.proxy {
            Some(proxy) => {
                let name = || format!("through the proxy {}", bare_host(&proxy.address));
                self.dial_through(proxy).await.with_context(name)?
            }
            None => Box::new(tcp().oneshot(self.server.clone()).await?.into_inner()),
        };
        let Some((connector, name)) = &self.tls else { return Ok(Dialled { socket, speaks_http2: false }) };
        let mut config = connector.config().as_ref().clone();
        if offer == HttpOffer::Http1 {
            config.alpn_protocols = vec![HTTP1.into()];
        }
        let secured = TlsConnector::from(Arc::new(config)).connect(name.clone(), socket).await?;
        let speaks_http2 = secured.get_ref().1.alpn_protocol() == Some(HTTP2);
        Ok(Dialled { socket: Box::new(secured), speaks_http2 })
    }

    async fn dial_through(&self, proxy: &Proxy) -> anyhow::Result<Socket> {
        if proxy.protocol == ProxyProtocol::Socks5 {
            let mut socks = SocksV5::new(proxy.address.clone(), tcp());
            if let Some((user, password)) = proxy.account.clone() {
                socks = socks.with_auth(user, password);
            }
            return Ok(Box::new(socks.oneshot(self.server.clone()).await?.into_inner()));
        }
        if self.forwarding_proxy().is_some() {
            return Ok(dial_proxy(proxy.address.clone(), self.proxy_tls.clone()).await?.into_inner());
        }
        let tls = self.proxy_tls.clone();
        let to_proxy = tower::service_fn(move |address: Uri| dial_proxy(address, tls.clone()));
        let mut tunnel = Tunnel::new(proxy.address.clone(), to_proxy);
        if let Some(header) = proxy_authorization(proxy)? {
            tunnel = tunnel.with_auth(header);
        }
        Ok(tunnel.oneshot(self.server.clone()).await?.into_inner())
    }
}

pub fn proxy_authorization(proxy: &Proxy) -> anyhow::Result<Option<HeaderValue>> {
    let Some((user, password)) = &proxy.account else { return Ok(None) };
    Ok(Some(format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))).try_into()?))
}

async fn dial_proxy(address: Uri, tls: Option<TlsConnector>) -> anyhow::Result<TokioIo<Socket>> {
    let name = bare_host(&address).to_owned();
    let plain = tcp().oneshot(address).await?.into_inner();
    let socket: Socket = match tls {
        Some(connector) => Box::new(connector.connect(server_name(&name)?, plain).await?),
        None => Box::new(plain),
    };
    Ok(TokioIo::new(socket))
}

fn server_name(name: &str) -> anyhow::Result<ServerName<'static>> {
    ServerName::try_from(name.to_owned()).with_context(|| format!("{name} cannot be the name in a certificate"))
}

fn tcp() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    // Nagle's algorithm would hold a connection's first request back for 40 ms.
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector
}
