//! Where a connection goes.

use std::fmt;
use std::net::IpAddr;

use records::{Host, HostPattern};

pub(crate) const HTTP_PORT: u16 = 80;
pub(crate) const HTTPS_PORT: u16 = 443;

/// The ports that an `allow` pattern with no port allows.
pub(super) const WEB_PORTS: [u16; 2] = [HTTP_PORT, HTTPS_PORT];

/// Where a client wants to connect.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The host.
    pub host: Host,
    /// The port.
    pub port: u16,
}

impl Target {
    /// Whether `rule`, read as an entry of `allow`, lists this target. With no port, such a rule
    /// lists only the web's ports.
    pub(crate) fn is_listed_by(&self, rule: &HostPattern) -> bool {
        let port_matches = match rule.port() {
            Some(port) => port == self.port,
            None => WEB_PORTS.contains(&self.port),
        };
        port_matches && rule.covers(&self.host)
    }

    /// Whether `rule`, read as an entry of `deny` or as a route's host, covers this target. With no
    /// port, such a rule covers every port.
    pub(crate) fn is_covered_by(&self, rule: &HostPattern) -> bool {
        rule.port().is_none_or(|port| port == self.port) && rule.covers(&self.host)
    }
}

impl fmt::Display for Target {
    /// Writes the target as the pattern that would allow it, and so without a web port.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.host.fmt(f)?;
        if WEB_PORTS.contains(&self.port) { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

/// Whether HTTP is spoken over TLS.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// In cleartext.
    Http,
    /// Over TLS.
    Https,
}

impl Scheme {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub(crate) fn default_port(self) -> u16 {
        match self {
            Self::Http => HTTP_PORT,
            Self::Https => HTTPS_PORT,
        }
    }
}

/// What to dial: an address as it is, or a name that has to be resolved first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Endpoint<'a> {
    Address(IpAddr),
    Name(&'a str),
}

impl<'a> From<&'a Host> for Endpoint<'a> {
    fn from(host: &'a Host) -> Self {
        match host {
            Host::Address(address) => Self::Address(*address),
            Host::Name(name) => Self::Name(name.as_str()),
        }
    }
}
