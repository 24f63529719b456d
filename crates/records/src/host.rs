//! The one type for a host, however it was spelled and whichever way it came in.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

/// DNS's limits on a name and on one label of it, in bytes.
const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// The longest that a name can be in UTF-8, before it is converted to ASCII.
const MAX_UNICODE_NAME: usize = 4 * MAX_NAME;

/// A host in canonical form.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Host {
    /// A DNS name.
    Name(Name),
    /// An address. An IPv4 address written as IPv6 is held as IPv4.
    Address(IpAddr),
}

/// A DNS name: lower-case ASCII, with no trailing dot, that no resolver could take for an address.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Why some text is not a host, or not a host pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum HostError {
    #[error("it is empty, or has an empty label")]
    Empty,
    #[error("it is longer than a DNS name can be")]
    TooLong,
    #[error("a host name cannot contain {0:?}")]
    Character(char),
    #[error("it is neither a name nor an address in standard form")]
    OddAddress,
    #[error("it is not a valid international name")]
    International,
    #[error("the port must be a number from 1 to 65535")]
    Port,
    #[error("give the host alone, with no scheme or path")]
    Url,
    #[error("`*` and `**` stand for whole labels, and never for the last one")]
    Wildcard,
}

impl Host {
    /// Parses a host as it travels on the wire, where a name is always ASCII.
    pub fn from_wire(bytes: &[u8]) -> Result<Self, HostError> {
        let text = String::from_utf8_lossy(bytes);
        if let Some(inner) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            let address: Ipv6Addr = inner.parse().map_err(|_| HostError::OddAddress)?;
            return Ok(Self::Address(address.to_canonical()));
        }
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Self::Address(address.to_canonical()));
        }

        let name = text.strip_suffix('.').unwrap_or(&text).to_ascii_lowercase();
        if name.len() > MAX_NAME {
            return Err(HostError::TooLong);
        }
        for label in name.split('.') {
            check_label(label)?;
        }
        // Resolvers read `127.1`, `0x7f000001` and `0177.0.0.1` as addresses.
        if name.rsplit('.').next().is_some_and(is_number) {
            return Err(HostError::OddAddress);
        }
        Ok(Self::Name(Name(name)))
    }

    /// Parses `host`, `host:port` or `[address]:port` from the wire.
    pub fn from_authority(bytes: &[u8]) -> Result<(Self, Option<u16>), HostError> {
        let text = String::from_utf8_lossy(bytes);
        if text.contains('@') {
            return Err(HostError::Character('@'));
        }
        let (host, port) = split_port(&text)?;
        Ok((Self::from_wire(host.as_bytes())?, port))
    }
}

impl FromStr for Host {
    type Err = HostError;

    /// Parses a host as a person writes it. An international name becomes its ASCII form.
    fn from_str(text: &str) -> Result<Self, HostError> {
        Self::from_wire(to_ascii(text)?.as_bytes())
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(&name.0),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Converts an international name to its ASCII (Punycode) form. ASCII text is left as it is.
pub(crate) fn to_ascii(text: &str) -> Result<String, HostError> {
    if text.len() > MAX_UNICODE_NAME {
        Err(HostError::TooLong)
    } else if text.contains('/') {
        Err(HostError::Url)
    } else if text.is_ascii() {
        Ok(text.to_owned())
    } else {
        idna::domain_to_ascii(text).map_err(|_| HostError::International)
    }
}

/// Splits `host:port` into its parts. The port is optional, and the host is not checked.
pub(crate) fn split_port(text: &str) -> Result<(&str, Option<u16>), HostError> {
    let Some((host, port)) = text.rsplit_once(':') else {
        return Ok((text, None));
    };
    let colon_is_inside_ipv6_address = host.contains(':') && !host.ends_with(']');
    if colon_is_inside_ipv6_address {
        return Ok((text, None));
    }

    // `parse` alone would accept a leading `+`.
    let is_all_digits = port.bytes().all(|byte| byte.is_ascii_digit());
    match port.parse() {
        Ok(port) if is_all_digits && port != 0 => Ok((host, Some(port))),
        _ => Err(HostError::Port),
    }
}

fn check_label(label: &str) -> Result<(), HostError> {
    match label.chars().find(|&c| !c.is_ascii_alphanumeric() && c != '-' && c != '_') {
        Some(character) => Err(HostError::Character(character)),
        None if label.is_empty() => Err(HostError::Empty),
        None if label.len() > MAX_LABEL => Err(HostError::TooLong),
        None => Ok(()),
    }
}

/// Whether `label` is a decimal, octal or hexadecimal number, as `inet_aton` reads them.
fn is_number(label: &str) -> bool {
    match label.strip_prefix("0x") {
        Some(hex) => hex.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spellings_of_one_host_are_equal() {
        let spellings = [
            ("EXAMPLE.com.", "example.com"),
            ("Bücher.example", "xn--bcher-kva.example"),
            ("[::ffff:127.0.0.1]", "127.0.0.1"),
            ("2001:DB8:0::1", "[2001:db8::1]"),
        ];
        for (spelled, canonical) in spellings {
            assert_eq!(spelled.parse::<Host>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn ambiguous_spellings_are_refused() {
        let odd =
            ["127.1", "2130706433", "0x7f000001", "0177.0.0.1", "1.2.3.4.", "a.0x", "[::1%lo]"];
        for text in odd {
            assert_eq!(Host::from_wire(text.as_bytes()), Err(HostError::OddAddress), "{text}");
        }
        let bad =
            ["", ".", "a..b", "a.b..", "a\0.b", "a\r\n", "a b", "a%2eb", "a@b", "ü.test", "a\\b"];
        for text in bad {
            assert!(Host::from_wire(text.as_bytes()).is_err(), "{text:?}");
        }
        for text in ["a:", "a:0", "a:+80", "a:65536", "u:p@a:80", "a:80:80"] {
            assert!(Host::from_authority(text.as_bytes()).is_err(), "{text:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_parsed_host_prints_as_itself(text in r"[a-cA-C0-2x.:\[\]@ -]{0,9}") {
            if let Ok(host) = Host::from_wire(text.as_bytes()) {
                prop_assert_eq!(Host::from_wire(host.to_string().as_bytes()), Ok(host));
            }
        }
    }
}
