//! One set of proxy settings, in terms that every desktop shares.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use proxy_core::UpstreamProxy;
use serde::{Deserialize, Serialize};

/// What [`ProxySettings::unsupported`] says when a script chooses the proxy.
pub(crate) const PAC: &str = "automatic proxy configuration (PAC)";

const LOOPBACK: &str = "127.0.0.1";

/// A desktop's own keys, with their values. A key that is absent is unset.
pub(crate) type RawValues = BTreeMap<String, serde_json::Value>;

/// The proxy settings of a desktop, or of one network service on macOS.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ProxySettings {
    pub(crate) mode: Field<Mode>,
    /// The proxy for plain HTTP.
    pub http: Field<Option<Endpoint>>,
    pub(crate) https: Field<Option<Endpoint>>,
    pub(crate) socks: Field<Option<Endpoint>>,
    /// The hosts that programs reach without a proxy.
    pub(crate) bypass: Field<Vec<String>>,
    /// Describes a feature in use that Airlock never writes and cannot honour, such as [`PAC`].
    #[serde(rename = "obstacle")]
    pub(crate) unsupported: Option<String>,
}

/// One field of [`ProxySettings`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Field<T> {
    pub(crate) value: T,
    /// The keys that `value` was read from, so that it can be restored exactly as it was written.
    /// It is `None` for a value that Airlock has chosen.
    #[serde(rename = "spelling")]
    pub(crate) raw: Option<RawValues>,
}

/// Names one [`Field`] of [`ProxySettings`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FieldName {
    Mode,
    Http,
    Https,
    Socks,
    Bypass,
}

/// The desktop's main proxy switch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// No proxy is used, though the settings may still name some.
    #[default]
    Direct,
    /// The proxies that the settings name are used.
    Manual,
    /// Something else decides, such as a script.
    Other,
}

/// A proxy's host and port. One that cannot be understood has its text as the host, and port 0.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Endpoint {
    pub(crate) host: String,
    pub(crate) port: u16,
}

/// The proxies that programs use now.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ActiveProxies<'a> {
    pub(crate) http: Option<&'a Endpoint>,
    pub(crate) https: Option<&'a Endpoint>,
    pub(crate) socks: Option<&'a Endpoint>,
}

impl ProxySettings {
    pub(crate) fn active(&self) -> ActiveProxies<'_> {
        if self.mode.value != Mode::Manual {
            return ActiveProxies::default();
        }
        ActiveProxies {
            http: self.http.value.as_ref(),
            https: self.https.value.as_ref(),
            socks: self.socks.value.as_ref(),
        }
    }

    /// Whether `proxy` is set for HTTP or for HTTPS, whether or not it is switched on.
    pub(crate) fn points_at(&self, proxy: &Endpoint) -> bool {
        self.http.value.as_ref() == Some(proxy) || self.https.value.as_ref() == Some(proxy)
    }

    /// Describes what keeps Airlock from forwarding traffic the way that these settings route it.
    pub(crate) fn why_unchainable(&self) -> Option<&str> {
        if let Some(feature) = &self.unsupported {
            return Some(feature);
        }
        let active = self.active();
        if active.socks.is_some() && (active.http.is_none() || active.https.is_none()) {
            return Some("a SOCKS proxy");
        }
        if !active.web().all(Endpoint::is_plain_http_proxy) {
            return Some("a proxy that is more than an HTTP host and port");
        }
        None
    }

    /// The fields to write to turn `live` into these settings.
    ///
    /// Their order is safe to stop in anywhere: the switch is turned on last and turned off first,
    /// so the endpoints are in use only while they are all as they should be.
    pub(crate) fn changes_from(&self, live: &Self) -> Vec<FieldName> {
        let comparisons = [
            (FieldName::Bypass, self.bypass.differs_from(&live.bypass)),
            (FieldName::Socks, self.socks.differs_from(&live.socks)),
            (FieldName::Http, self.http.differs_from(&live.http)),
            (FieldName::Https, self.https.differs_from(&live.https)),
            (FieldName::Mode, self.mode.differs_from(&live.mode)),
        ];
        let mut changes = Vec::new();
        for (field, differs) in comparisons {
            if differs {
                changes.push(field);
            }
        }
        if self.mode.value != Mode::Manual {
            changes.reverse();
        }
        changes
    }

    /// Whether every field has the same value in both, however it is written.
    pub(crate) fn has_same_values(&self, other: &Self) -> bool {
        self.mode.value == other.mode.value
            && self.http.value == other.http.value
            && self.https.value == other.https.value
            && self.socks.value == other.socks.value
            && self.bypass.value == other.bypass.value
    }

    /// The desktop's keys that `field` was read from.
    pub(crate) fn raw(&self, field: FieldName) -> Option<&RawValues> {
        match field {
            FieldName::Mode => self.mode.raw.as_ref(),
            FieldName::Http => self.http.raw.as_ref(),
            FieldName::Https => self.https.raw.as_ref(),
            FieldName::Socks => self.socks.raw.as_ref(),
            FieldName::Bypass => self.bypass.raw.as_ref(),
        }
    }

    /// The text that the desktop's `key` had when `field` was read.
    pub(crate) fn raw_text(&self, field: FieldName, key: &str) -> Option<&str> {
        self.raw(field)?.get(key)?.as_str()
    }

    /// The proxy in `field`. It is `None` for the fields that hold no proxy.
    pub(crate) fn endpoint(&self, field: FieldName) -> Option<&Endpoint> {
        match field {
            FieldName::Http => self.http.value.as_ref(),
            FieldName::Https => self.https.value.as_ref(),
            FieldName::Socks => self.socks.value.as_ref(),
            FieldName::Mode | FieldName::Bypass => None,
        }
    }

    /// One line for diagnostics. Unlike the `Debug` form, it never has a user name or a password.
    pub(crate) fn summary(&self) -> String {
        let describe = |field| self.endpoint(field).map_or("none".into(), Endpoint::summary);
        format!(
            "mode={:?} http={} https={} socks={} bypassed={} unsupported={}",
            self.mode.value,
            describe(FieldName::Http),
            describe(FieldName::Https),
            describe(FieldName::Socks),
            self.bypass.value.len(),
            self.unsupported.as_deref().unwrap_or("none"),
        )
    }
}

impl<T> Field<T> {
    /// A value that Airlock has chosen.
    pub fn new(value: T) -> Self {
        Self { value, raw: None }
    }

    /// A value that was read from the desktop's keys `raw`.
    pub(crate) fn with_raw(value: T, raw: RawValues) -> Self {
        Self { value, raw: Some(raw) }
    }

    fn differs_from(&self, live: &Self) -> bool
    where
        T: PartialEq,
    {
        self.value != live.value || (self.raw.is_some() && self.raw != live.raw)
    }
}

impl Endpoint {
    /// The endpoint of a takeover that listens on `port`.
    pub fn loopback(port: u16) -> Self {
        Self { host: LOOPBACK.into(), port }
    }

    /// Parses `host:port` or `host port`, perhaps after `http://`. A user name and password are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let text = text.strip_prefix("http://").unwrap_or(text).trim_end_matches('/');
        let is_plain = !text.contains("://") && !text.contains('@');

        let address = text.rsplit('@').next().unwrap_or(text);
        let host_and_port = address.rsplit_once(' ').or(address.rsplit_once(':'));
        let (host, port) = host_and_port.unwrap_or((address, "80"));
        let endpoint = match port.parse() {
            Ok(port) if is_plain => Self { host: host.trim_end_matches('/').into(), port },
            _ => Self { host: address.into(), port: 0 },
        };
        if endpoint.host.is_empty() { None } else { Some(endpoint) }
    }

    /// Its socket address, if it is on this machine.
    pub fn local_address(&self) -> Option<SocketAddr> {
        let host = if self.host == "localhost" { LOOPBACK } else { &self.host };
        let address: IpAddr = host.trim_matches(['[', ']']).parse().ok()?;
        if address.is_loopback() { Some(SocketAddr::new(address, self.port)) } else { None }
    }

    fn is_plain_http_proxy(&self) -> bool {
        !self.host.contains(['@', '/']) && UpstreamProxy::parse(&self.to_string(), "").is_ok()
    }

    /// GNOME and macOS store any text as the host, so it may hold a password.
    fn summary(&self) -> String {
        if self.is_plain_http_proxy() {
            records::escape(&self.to_string())
        } else {
            "(not a host and port)".into()
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_bare_ipv6 = self.host.contains(':') && !self.host.starts_with('[');
        if is_bare_ipv6 {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl<'a> ActiveProxies<'a> {
    /// The proxies for HTTP and for HTTPS.
    pub(crate) fn web(self) -> impl Iterator<Item = &'a Endpoint> {
        self.http.into_iter().chain(self.https)
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_its_exact_host_and_port() {
        for text in ["127.0.0.1:1080", "http://127.0.0.1 1080", "http://127.0.0.1:1080/"] {
            assert_eq!(Endpoint::parse(text), Some(Endpoint::loopback(1080)), "{text}");
        }
        for text in ["127.0.0.1:10800", "127.0.0.11:1080", "socks://127.0.0.1 1080"] {
            assert_ne!(Endpoint::parse(text), Some(Endpoint::loopback(1080)), "{text}");
        }
        assert_eq!(Endpoint::parse("[::1]:8").unwrap().to_string(), "[::1]:8");
        assert_eq!(Endpoint::parse("p.test").unwrap().to_string(), "p.test:80");
        assert_eq!(Endpoint::parse(""), None);
        assert_eq!(Endpoint::parse(":0"), None);
    }

    #[test]
    fn a_summary_has_no_password() {
        let settings = ProxySettings {
            http: Field::new(Some(Endpoint { host: "me:hunter2@p.test".into(), port: 8 })),
            https: Field::new(Endpoint::parse("http://me:hunter2@p.test:8")),
            socks: Field::new(Endpoint::parse("s.test:1")),
            ..ProxySettings::default()
        };
        let summary = settings.summary();
        assert!(!summary.contains("hunter2"), "{summary}");
        assert!(summary.contains("s.test:1"), "{summary}");
    }
}
