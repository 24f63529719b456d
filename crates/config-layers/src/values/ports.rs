//! The items of `host_ports` and `publish`. Each is a number, or a string with two.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer};
use serde::{Serialize, Serializer};

/// The most ports of the host's that one sandbox can be given. Each takes two listeners.
pub const MAX_HOST_PORTS: usize = 4096;

/// One port, or all from one to another: `5432` or `"32768-33000"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortRange {
    first: u16,
    last: u16,
}

/// A port of the sandbox, and where it answers on the host: `5173` or `"4100:5173"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublishedPort {
    /// The port on the host's loopback.
    pub host: u16,
    /// The port in the sandbox.
    pub inside: u16,
}

impl PortRange {
    /// Each port.
    pub fn ports(self) -> RangeInclusive<u16> {
        self.first..=self.last
    }

    /// Whether `port` is one of them.
    pub fn contains(self, port: u16) -> bool {
        self.ports().contains(&port)
    }

    /// What is left of it once `other` is taken out.
    pub fn without(self, other: Self) -> Vec<Self> {
        let mut left = Vec::new();
        if self.first < other.first {
            left.push(Self { first: self.first, last: self.last.min(other.first - 1) });
        }
        if self.last > other.last {
            left.push(Self { first: self.first.max(other.last + 1), last: self.last });
        }
        left
    }

    /// "port 5432", or "ports 32768-33000".
    pub fn in_words(self) -> String {
        if self.first == self.last { format!("port {self}") } else { format!("ports {self}") }
    }

    /// Its number, if it is one port.
    pub(crate) fn as_number(self) -> Option<u16> {
        (self.first == self.last).then_some(self.first)
    }
}

impl PublishedPort {
    /// Whether a user who types this means `other`. One number stands for the port on either side.
    pub fn names(self, other: Self) -> bool {
        self == other || self.as_number().is_some_and(|it| it == other.host || it == other.inside)
    }

    /// Its number, if that is the same on both sides.
    pub(crate) fn as_number(self) -> Option<u16> {
        (self.host == self.inside).then_some(self.host)
    }
}

impl From<u16> for PortRange {
    fn from(port: u16) -> Self {
        Self { first: port, last: port }
    }
}

impl From<u16> for PublishedPort {
    fn from(port: u16) -> Self {
        Self { host: port, inside: port }
    }
}

impl FromStr for PortRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Documents and chat programs turn a hyphen into an en dash.
        let (first, last) = text.split_once(['-', '\u{2013}']).unwrap_or((text, text));
        let remedy = "give a port from 1 to 65535, or a range such as \"8000-8010\"";
        let first = parse_port(first).ok_or(remedy)?;
        let last = parse_port(last).ok_or(remedy)?;
        if first > last {
            return Err(format!("a range starts with its lower port, as in \"{last}-{first}\""));
        }
        Ok(Self { first, last })
    }
}

impl FromStr for PublishedPort {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Docker's users also name the address. Ours is always loopback.
        let mut ports = text.trim();
        if ports.matches(':').count() == 2 {
            let loopback = ["127.0.0.1:", "localhost:"];
            ports = loopback.iter().find_map(|it| ports.strip_prefix(it)).unwrap_or(ports);
        }
        let (host, inside) = ports.split_once(':').unwrap_or((ports, ports));
        match (parse_port(host), parse_port(inside)) {
            (Some(host), Some(inside)) => Ok(Self { host, inside }),
            _ => Err("give a port from 1 to 65535, or the host's port and then the sandbox's, as \
                      in \"4100:5173\""
                .into()),
        }
    }
}

fn parse_port(text: &str) -> Option<u16> {
    text.trim().parse().ok().filter(|port| *port != 0)
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_number() {
            Some(port) => port.fmt(f),
            None => write!(f, "{}-{}", self.first, self.last),
        }
    }
}

impl fmt::Display for PublishedPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_number() {
            Some(port) => port.fmt(f),
            None => write!(f, "{}:{}", self.host, self.inside),
        }
    }
}

/// Has a type be written as a number if it is one, and otherwise as a string with `$separator`.
macro_rules! number_or_string {
    ($name:ident, $separator:literal) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                match self.as_number() {
                    Some(port) => serializer.serialize_u16(port),
                    None => serializer.collect_str(self),
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(Visitor(PhantomData))
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "anyOf": [
                    { "type": "integer", "minimum": 1, "maximum": 65535 },
                    { "type": "string", "pattern": concat!("[0-9]+(", $separator, "[0-9]+)?") },
                ] })
            }
        }
    };
}

number_or_string!(PortRange, "-");
number_or_string!(PublishedPort, ":");

struct Visitor<T>(PhantomData<T>);

impl<T: FromStr<Err = String>> de::Visitor<'_> for Visitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a port's number, or a string")
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

#[test]
fn ports_are_read_as_people_write_them() {
    let range = |text: &str| text.parse::<PortRange>().ok().map(|it| it.to_string());
    for text in ["80-90", " 80 - 90 ", "80\u{2013}90"] {
        assert_eq!(range(text).as_deref(), Some("80-90"));
    }
    assert_eq!(range("80-80").as_deref(), Some("80"));
    for text in ["", "0", "-1", "90-80", "1-65536", "1-2-3", "80:90"] {
        assert_eq!(range(text), None, "{text}");
    }

    let published = |text: &str| text.parse::<PublishedPort>().ok();
    for text in ["4100:5173", "4100 : 5173", "127.0.0.1:4100:5173"] {
        assert_eq!(published(text), Some(PublishedPort { host: 4100, inside: 5173 }));
    }
    for text in ["0:80", "80:", "0.0.0.0:4100:5173", "localhost:80", "80-90"] {
        assert_eq!(published(text), None, "{text}");
    }

    let whole = PortRange { first: 10, last: 20 };
    let pieces = [PortRange { first: 10, last: 14 }, PortRange { first: 16, last: 20 }];
    assert_eq!(whole.without(15.into()), pieces);
    assert_eq!(whole.without(30.into()), [whole]);
    assert_eq!(whole.without(PortRange { first: 1, last: 65535 }), []);
}
