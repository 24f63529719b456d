//! An upstream proxy: one that the user's own traffic has to go through, as on a company's network.

use std::net::IpAddr;
use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};
use records::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::socks::{self, Account};
use super::stream::Upstream;
use crate::policy::{Endpoint, Scheme, Target};

/// How long the head of the reply to a `CONNECT` may be.
const MAX_REPLY_HEAD: usize = 16 << 10;

const SOCKS_PORT: u16 = 1080;

/// How a proxy is spoken to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    /// HTTP, over TLS.
    Https,
    Socks5,
}

/// An upstream proxy. `Debug` does not show its password.
#[derive(Clone)]
pub struct UpstreamProxy {
    protocol: Protocol,
    address: Target,
    account: Option<Account>,
    /// The entries of `NO_PROXY`, in lower case.
    no_proxy: Vec<String>,
}

impl UpstreamProxy {
    /// Parses the values of `HTTPS_PROXY` and `NO_PROXY`. The error never repeats the URL, which may
    /// hold a password.
    pub fn parse(url: &str, no_proxy: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (protocol, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Protocol::Http, Scheme::Http.default_port()),
            "https" => (Protocol::Https, Scheme::Https.default_port()),
            "socks" | "socks5" | "socks5h" => (Protocol::Socks5, SOCKS_PORT),
            _ => return Err("only http://, https:// and socks5:// proxies can be used"),
        };
        let (account, authority) = match rest.rsplit_once('@') {
            Some((userinfo, authority)) => (Some(account_in(userinfo)), authority),
            None => (None, rest),
        };
        let (host, port) = Host::from_authority(authority.trim_end_matches('/').as_bytes())
            .map_err(|_| "it does not name a host and port")?;
        let address = Target { host, port: port.unwrap_or(default_port) };

        let entries = no_proxy.split([',', ' ']).filter(|entry| !entry.is_empty());
        let no_proxy = entries.map(str::to_lowercase).collect();
        Ok(Self { protocol, address, account, no_proxy })
    }

    /// Whether it speaks TLS, so that root certificates are needed to reach it.
    pub fn is_secure(&self) -> bool {
        self.protocol == Protocol::Https
    }

    pub(super) fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(crate) fn address(&self) -> &Target {
        &self.address
    }

    /// Whether `NO_PROXY` says to reach `target` directly.
    pub(crate) fn is_bypassed_for(&self, target: &Target) -> bool {
        self.no_proxy.iter().any(|entry| no_proxy_entry_matches(entry, target))
    }

    /// The headers to add to a plain HTTP request that is sent to this proxy.
    pub(super) fn request_headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        // It is made of base64, and so is always a valid value.
        if let Some(authorization) = self.account.as_ref().map(basic_authorization)
            && let Ok(value) = HeaderValue::from_str(&authorization)
        {
            headers.insert(header::PROXY_AUTHORIZATION, value);
        }
        headers
    }

    /// Asks the proxy at the other end of `stream` for a tunnel to `destination`.
    ///
    /// An error holds nothing of the reply but its status, because an error page may quote the
    /// request with its password.
    pub(super) async fn open_tunnel(
        &self,
        stream: &mut Upstream,
        destination: &Target,
    ) -> io::Result<()> {
        if self.protocol == Protocol::Socks5 {
            return socks::open_tunnel(stream, self.account.as_ref(), destination).await;
        }
        let destination = format!("{}:{}", destination.host, destination.port);
        let mut request = format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n");
        if let Some(authorization) = self.account.as_ref().map(basic_authorization) {
            request.push_str(&format!("Proxy-Authorization: {authorization}\r\n"));
        }
        request.push_str("\r\n");
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;

        let head = read_reply_head(stream).await?;
        // A reply with no readable status is reported as status 0.
        let status = status_of(&head).unwrap_or(0);
        if (200..300).contains(&status) && head.len() < MAX_REPLY_HEAD {
            Ok(())
        } else {
            Err(io::Error::other(format!("the upstream proxy answered {status}")))
        }
    }
}

/// The account in the `user:password` of a URL.
fn account_in(userinfo: &str) -> Account {
    let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
    let decoded = |text| percent_encoding::percent_decode_str(text).collect();
    Account { user: decoded(user), password: decoded(password) }
}

/// The value of `Proxy-Authorization`.
fn basic_authorization(Account { user, password }: &Account) -> String {
    format!("Basic {}", STANDARD.encode([user.as_slice(), password].join(&b':')))
}

/// Reads as far as the blank line, or the limit. It reads a byte at a time, because what follows the
/// head belongs to the tunnel.
async fn read_reply_head(stream: &mut Upstream) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    while !(head.ends_with(b"\r\n\r\n") || head.ends_with(b"\n\n")) && head.len() < MAX_REPLY_HEAD {
        head.push(stream.read_u8().await?);
    }
    Ok(head)
}

fn status_of(head: &[u8]) -> Option<u16> {
    String::from_utf8_lossy(head).split_whitespace().nth(1)?.parse().ok()
}

/// Reads one entry of `NO_PROXY` as curl does. It is `*`, a name with all beneath it, an address or a
/// CIDR range, and it may have a port.
fn no_proxy_entry_matches(entry: &str, target: &Target) -> bool {
    // An entry with another port keeps it, and then matches no host.
    let entry = entry.strip_suffix(&format!(":{}", target.port)).unwrap_or(entry);
    if entry == "*" {
        return true;
    }
    match Endpoint::from(&target.host) {
        Endpoint::Address(address) => is_in_range(address, entry.trim_matches(['[', ']'])),
        Endpoint::Name(name) => {
            let domain = entry.trim_start_matches('*').trim_matches('.');
            name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        }
    }
}

/// Whether `address` is in `range`, which is in CIDR notation or is one address.
fn is_in_range(address: IpAddr, range: &str) -> bool {
    let (network, prefix_length) = range.split_once('/').unwrap_or((range, "128"));
    // IPv4's bits go at the top, so that a prefix is counted alike in both families.
    let differing_bits = match (address, network.parse()) {
        (IpAddr::V4(address), Ok(IpAddr::V4(network))) => {
            u128::from(address.to_bits() ^ network.to_bits()) << 96
        }
        (IpAddr::V6(address), Ok(IpAddr::V6(network))) => address.to_bits() ^ network.to_bits(),
        _ => return false,
    };
    prefix_length.parse().is_ok_and(|length| differing_bits.leading_zeros() >= length)
}

impl fmt::Debug for UpstreamProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UpstreamProxy({}:{})", self.address.host, self.address.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_by_labels_ranges_and_ports() {
        let proxy =
            UpstreamProxy::parse("u:p%40@p.test:3128", ".Corp.test, 10.0.0.0/8,::1,db.test:5432")
                .unwrap();
        assert_eq!(proxy.request_headers()[header::PROXY_AUTHORIZATION], "Basic dTpwQA==");
        let bypassed =
            |host: &str, port| proxy.is_bypassed_for(&Target { host: host.parse().unwrap(), port });
        for (host, port) in [
            ("corp.test", 443),
            ("a.b.corp.test", 80),
            ("10.2.3.4", 80),
            ("[::1]", 80),
            ("db.test", 5432),
        ] {
            assert!(bypassed(host, port), "{host}");
        }
        for (host, port) in
            [("xcorp.test", 443), ("corp.test.evil", 443), ("11.0.0.1", 80), ("db.test", 443)]
        {
            assert!(!bypassed(host, port), "{host}");
        }
    }
}
