//! The proxy that the user's own traffic has to go through.

use std::net::IpAddr;
use std::{fmt, io};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{self, HeaderMap, HeaderValue};
use records::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Upstream, UpstreamConnector, connect_to, target_address};
use crate::verdict::Target;

const MAX_REPLY: usize = 16 << 10;

/// An upstream HTTP proxy. `Debug` does not show its password.
#[derive(Clone)]
pub struct CompanyProxy {
    secure: bool,
    host: Host,
    port: u16,
    authorization: Option<String>,
    /// The entries of `NO_PROXY`.
    bypass: Vec<String>,
}

impl CompanyProxy {
    /// The error never repeats the URL, which may hold a password.
    pub fn parse(url: &str, no_proxy: &str) -> Result<Self, &'static str> {
        let (secure, rest) = match url.split_once("://") {
            None => (false, url),
            Some(("http", rest)) => (false, rest),
            Some(("https", rest)) => (true, rest),
            Some(_) => return Err("only http:// and https:// proxies can be used"),
        };
        let (account, authority) =
            rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
        let (host, port) = Host::from_authority(authority.trim_end_matches('/').as_bytes())
            .or(Err("it does not name a host and port"))?;
        let authorization = account.map(|account| {
            let whole = if account.contains(':') { account.into() } else { format!("{account}:") };
            format!(
                "Basic {}",
                STANDARD.encode(percent_encoding::percent_decode_str(&whole).collect::<Vec<_>>())
            )
        });
        let bypass = no_proxy
            .split([',', ' '])
            .filter(|entry| !entry.is_empty())
            .map(str::to_lowercase)
            .collect();
        Ok(Self {
            secure,
            host,
            port: port.unwrap_or(if secure { 443 } else { 80 }),
            authorization,
            bypass,
        })
    }

    /// Whether certificates are needed to reach it.
    pub fn is_secure(&self) -> bool {
        self.secure
    }

    pub(crate) fn address(&self) -> (&Host, u16) {
        (&self.host, self.port)
    }

    /// As curl reads `NO_PROXY`: `*`, a name with all beneath it, an address or a range; and a port.
    pub(crate) fn is_bypassed_for(&self, target: &Target) -> bool {
        self.bypass.iter().any(|entry| {
            let entry = entry.strip_suffix(&format!(":{}", target.port)).unwrap_or(entry);
            match target_address(&target.host) {
                _ if entry == "*" => true,
                Ok(address) => in_range(address, entry.trim_matches(['[', ']'])),
                Err(name) => (name.strip_suffix(entry.trim_start_matches('*').trim_matches('.')))
                    .is_some_and(|rest| rest.is_empty() || rest.ends_with('.')),
            }
        })
    }

    pub(super) fn headers(&self) -> HeaderMap {
        let value =
            self.authorization.as_deref().and_then(|value| HeaderValue::from_str(value).ok());
        value.map(|value| (header::PROXY_AUTHORIZATION, value)).into_iter().collect()
    }

    /// The user chose this proxy, so its address may be a private one.
    pub(super) async fn connect(&self, outside: &UpstreamConnector) -> io::Result<Upstream> {
        let connect = async {
            let tcp = Upstream::Tcp(connect_to(&self.host, self.port).await?);
            if self.secure { outside.secure(tcp, &self.host, &[]).await } else { Ok(tcp) }
        };
        connect
            .await
            .map_err(|error: io::Error| io::Error::other(format!("the upstream proxy: {error}")))
    }

    /// Nothing of the reply but its status is passed on: an error page may quote the request.
    pub(super) async fn tunnel(
        &self,
        mut stream: Upstream,
        destination: &str,
    ) -> io::Result<Upstream> {
        let password =
            self.authorization.iter().map(|value| format!("Proxy-Authorization: {value}\r\n"));
        let password: String = password.collect();
        let request =
            format!("CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n{password}\r\n");
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        // A byte at a time, because what follows the head is the server's.
        let mut reply = Vec::new();
        while !(reply.ends_with(b"\r\n\r\n") || reply.ends_with(b"\n\n")) && reply.len() < MAX_REPLY
        {
            reply.push(stream.read_u8().await?);
        }
        match String::from_utf8_lossy(&reply)
            .split_whitespace()
            .nth(1)
            .and_then(|status| status.parse().ok())
        {
            Some(200..300) if reply.len() < MAX_REPLY => Ok(stream),
            status => Err(io::Error::other(format!(
                "the upstream proxy answered {}",
                status.unwrap_or(0u16)
            ))),
        }
    }
}

fn in_range(address: IpAddr, range: &str) -> bool {
    let (start, length) = range.split_once('/').unwrap_or((range, "128"));
    let differing = match (address, start.parse()) {
        (IpAddr::V4(a), Ok(IpAddr::V4(b))) => u128::from(a.to_bits() ^ b.to_bits()) << 96,
        (IpAddr::V6(a), Ok(IpAddr::V6(b))) => a.to_bits() ^ b.to_bits(),
        _ => return false,
    };
    length.parse().is_ok_and(|length| differing.leading_zeros() >= length)
}

impl fmt::Debug for CompanyProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CompanyProxy({}:{})", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_by_labels_ranges_and_ports() {
        let proxy =
            CompanyProxy::parse("u:p%40@p.test:3128", ".Corp.test, 10.0.0.0/8,::1,db.test:5432")
                .unwrap();
        assert_eq!(proxy.authorization.as_deref(), Some("Basic dTpwQA=="));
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
