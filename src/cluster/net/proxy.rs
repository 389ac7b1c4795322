//! Chooses the proxy for a server by the rules of Go's standard library, which are kubectl's.

use std::net::IpAddr;

use anyhow::{Context, bail};
use http::Uri;
use ipnet::IpNet;
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProxyProtocol {
    Http,
    Https,
    Socks5,
}

#[derive(Clone)]
pub struct Proxy {
    pub protocol: ProxyProtocol,
    /// The host and the port, under the scheme `http`.
    pub address: Uri,
    /// A user name and a password.
    pub account: Option<(String, String)>,
}

impl Proxy {
    /// An error never quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (protocol, usual_port) = match scheme.to_lowercase().as_str() {
            "http" => (ProxyProtocol::Http, 80),
            "https" => (ProxyProtocol::Https, 443),
            "socks5" | "socks5h" => (ProxyProtocol::Socks5, 1080),
            _ => bail!("a proxy's URL must start with http://, https:// or socks5://"),
        };
        let (account, location) = rest.rsplit_once('@').unwrap_or(("", rest));
        let location: Uri = format!("http://{location}").parse().context("the proxy's URL is not valid")?;
        let host = location.host().unwrap_or_default();
        let address = format!("http://{host}:{}", location.port_u16().unwrap_or(usual_port)).parse()?;
        Ok(Self { protocol, address, account: parse_account(account) })
    }

    /// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` name for this server.
    pub fn from_environment(server: &Uri) -> anyhow::Result<Option<Self>> {
        let name = if server.scheme_str() == Some("https") { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let Some(url) = variable(name) else { return Ok(None) };
        if is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) {
            return Ok(None);
        }
        let proxy = Self::parse(&url).with_context(|| format!("${name} cannot be used"))?;
        Ok(Some(proxy))
    }
}

fn parse_account(account: &str) -> Option<(String, String)> {
    if account.is_empty() {
        return None;
    }
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decode(user), decode(password)))
}

/// The variable in upper case wins over the one in lower case, unless it is empty.
fn variable(name: &str) -> Option<String> {
    let names = [name.to_owned(), name.to_lowercase()];
    names.iter().filter_map(|name| std::env::var(name).ok()).find(|value| !value.is_empty())
}

/// The host without the brackets of an IPv6 address.
pub fn bare_host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = bare_host(url);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    if is_loopback(server) {
        return true;
    }
    let host = bare_host(server).to_lowercase();
    let usual_port = if server.scheme_str() == Some("https") { 443 } else { 80 };
    let port = server.port_u16().unwrap_or(usual_port);
    no_proxy.to_lowercase().split(',').any(|entry| covers(entry.trim(), &host, port))
}

/// Whether one entry of `NO_PROXY` covers the host and the port.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    let address: Option<IpAddr> = host.parse().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    // This comes before the port is split off, because a bare IPv6 address has colons too.
    if let Ok(listed) = entry.parse::<IpAddr>() {
        return address == Some(listed);
    }
    let name = match entry.rsplit_once(':') {
        Some((name, listed_port)) if listed_port.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    if name.is_empty() {
        return false;
    }
    if let Some(address) = address {
        return name.parse() == Ok(address);
    }
    if let Some(domain) = name.strip_prefix("*.").or(name.strip_prefix('.')) {
        return host.ends_with(&format!(".{domain}"));
    }
    host == name || host.ends_with(&format!(".{name}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (server, no_proxy, expected) in [
            ("https://127.0.0.9:6443", "", true),
            ("https://localhost", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.example.com", "", false),
            ("https://api.example.com", "other,", false),
            ("https://api.example.com", "other, Example.com,", true),
            ("https://example.com", "example.com", true),
            ("https://badexample.com", "example.com", false),
            ("https://example.com", ".example.com", false),
            ("https://api.example.com", "*.example.com", true),
            ("https://api.example.com", "example.com:443", true),
            ("https://api.example.com:6443", "example.com:443", false),
            ("https://api.example.com", "a,*", true),
            ("https://10.1.2.3", "10.0.0.0/8", true),
            ("https://11.1.2.3", "10.0.0.0/8", false),
            ("https://10.1.2.3", "2.3", false),
            ("https://10.1.2.3:6443", "10.1.2.3:6443", true),
            ("https://[fd00::1]", "fd00::1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
        ] {
            assert_eq!(is_exempt(&server.parse().unwrap(), no_proxy), expected, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_may_leave_out_its_scheme_and_port_and_carry_an_account() {
        let bare = Proxy::parse("proxy:3128").unwrap();
        assert_eq!((bare.protocol, bare.address.to_string()), (ProxyProtocol::Http, "http://proxy:3128/".into()));
        let socks = Proxy::parse("socks5h://me:p%40ss@bastion/").unwrap();
        assert_eq!((socks.protocol, socks.address.port_u16()), (ProxyProtocol::Socks5, Some(1080)));
        assert_eq!(socks.account, Some(("me".into(), "p@ss".into())));
        let refusal = Proxy::parse("ftp://me:hunter2@proxy").err().unwrap();
        assert!(!format!("{refusal:#}").contains("hunter2"));
    }
}
