//! The network policy of one sandbox.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::host::Host;
use crate::pattern::HostPattern;

/// Where a sandbox may connect. The default allows nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EgressPolicy {
    /// The hosts that are allowed. With no port, a pattern allows 80 and 443.
    pub allow: Vec<HostPattern>,
    /// The hosts that are denied, even if `allow` lists them. With no port, a pattern denies every
    /// port.
    pub deny: Vec<HostPattern>,
    /// How some hosts are reached. An entry here does not allow its host.
    pub hosts: BTreeMap<Host, HostMapping>,
    /// The ports of the host's loopback that have a route, and so are reached through the proxy.
    pub routed_host_ports: Vec<u16>,
    /// What happens to a host that neither list names.
    pub unlisted: Unlisted,
}

/// What happens to a connection to a host that no list names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Unlisted {
    /// It is refused.
    #[default]
    Deny,
    /// It is held until the user allows it.
    Ask,
    /// It is let through, and logged.
    Allow,
}

/// One entry of `[network.hosts]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HostMapping {
    /// Dial this address, and this port if there is one.
    Fixed(IpAddr, Option<u16>),
    /// Resolve as usual, and accept a private result.
    Private,
}

impl FromStr for HostMapping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "private" {
            return Ok(Self::Private);
        }
        match Host::from_authority(text.as_bytes()) {
            Ok((Host::Address(address), port)) => Ok(Self::Fixed(address, port)),
            _ => Err("give an IP address, an address and port, or \"private\""),
        }
    }
}

impl fmt::Display for HostMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Fixed(address, None) => Host::Address(address).fmt(f),
            Self::Fixed(address, Some(port)) => write!(f, "{}:{port}", Host::Address(address)),
            Self::Private => f.write_str("private"),
        }
    }
}
