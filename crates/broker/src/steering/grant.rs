//! What the user can give to a running session, and take back.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use config_layers::{Layer, PortRange, PublishedPort, Sourced};
use serde::{Deserialize, Serialize};

/// A path or a port for the agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grant {
    /// To read this absolute path.
    Read(OsString),
    /// To read and write this absolute path.
    Write(OsString),
    /// To serve a port on the host's loopback.
    Publish(PublishedPort),
    /// To reach ports of the host's loopback.
    HostPorts(PortRange),
}

/// Completes "the agent may ...".
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read(path) => write!(f, "read {:?}", Path::new(path)),
            Self::Write(path) => write!(f, "write {:?}", Path::new(path)),
            Self::Publish(PublishedPort { host, inside }) => {
                write!(f, "serve its port {inside} at localhost:{host}")
            }
            Self::HostPorts(range) => write!(f, "reach {} of this machine", range.in_words()),
        }
    }
}

/// A host or a port to take back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Revocation {
    /// A host's pattern.
    Host(String),
    /// A port that is published. One number stands for the port on either side.
    Publish(PublishedPort),
    /// Ports of the host's loopback.
    HostPorts(PortRange),
    /// A port of either kind.
    Port(u16),
}

impl Revocation {
    /// What `text` takes back, if it is a port, a range of ports or `HOST:PORT` in numbers.
    pub fn of_ports(text: &str) -> Option<Self> {
        if let Ok(port) = text.parse() {
            return Some(Self::Port(port));
        }
        text.parse().map(Self::HostPorts).or_else(|_| text.parse().map(Self::Publish)).ok()
    }
}

impl fmt::Display for Revocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => f.write_str(host),
            Self::Publish(port) => write!(f, "the published port {port}"),
            Self::HostPorts(range) => write!(f, "{} of this machine", range.in_words()),
            Self::Port(port) => write!(f, "port {port}"),
        }
    }
}

/// For how long the user means a grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Lifetime {
    Session,
    /// It goes into a config file too, so a reload takes it back if that file no longer has it.
    Saved,
}

impl Lifetime {
    pub(super) fn source<T>(self, value: T) -> Sourced<T> {
        Sourced::without_file(if self == Self::Saved { Layer::Local } else { Layer::Flag }, value)
    }
}

/// What a yes to a request has granted.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Granted {
    /// One call, which is under way.
    Once,
    Host(String),
    /// The notes are for the user, and are escaped.
    Path {
        grant: Grant,
        notes: Vec<String>,
    },
}
