//! Host patterns, as in `[network] allow` and `deny`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::host::{Host, HostError, split_port, to_ascii};

/// A host, or a name with wildcards, and perhaps a port.
///
/// `*` stands for exactly one label and `**` for one or more.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostPattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Hosts {
    Address(IpAddr),
    Labels(Vec<String>),
}

impl HostPattern {
    /// Whether the pattern covers `host`, whatever the port.
    pub fn covers(&self, host: &Host) -> bool {
        match (&self.hosts, host) {
            (Hosts::Address(ours), Host::Address(theirs)) => ours == theirs,
            (Hosts::Labels(ours), Host::Name(name)) => {
                let labels: Vec<&str> = name.as_str().split('.').collect();
                intersect(ours, &labels)
            }
            _ => false,
        }
    }

    /// Whether some host is covered by both patterns, whatever the ports.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.hosts, &other.hosts) {
            (Hosts::Labels(ours), Hosts::Labels(theirs)) => intersect(ours, theirs),
            (ours, theirs) => ours == theirs,
        }
    }

    /// A key for ranking the patterns that cover one host. The most specific has the greatest key.
    ///
    /// More fixed labels come first, then `*` before `**`, and last a port before none.
    pub fn specificity(&self) -> impl Ord + Copy + use<> {
        let labels = match &self.hosts {
            Hosts::Labels(labels) => labels.as_slice(),
            Hosts::Address(_) => &[],
        };
        let fixed = labels.iter().filter(|label| !is_wildcard(label)).count();
        let any_depth = labels.iter().filter(|label| *label == "**").count();
        (fixed, labels.len(), Reverse(any_depth), self.port.is_some())
    }

    /// Whether it stands for more than one host.
    pub fn has_wildcard(&self) -> bool {
        matches!(&self.hosts, Hosts::Labels(labels) if labels.iter().any(|label| is_wildcard(label)))
    }

    /// The port, if the pattern names one.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The address, if the pattern is one.
    pub fn address(&self) -> Option<IpAddr> {
        match self.hosts {
            Hosts::Address(address) => Some(address),
            Hosts::Labels(_) => None,
        }
    }

    /// Whether it is `localhost`, or an address of the loopback interface.
    pub fn is_loopback(&self) -> bool {
        match &self.hosts {
            Hosts::Address(address) => address.is_loopback() || address.is_unspecified(),
            Hosts::Labels(labels) => labels == &["localhost"],
        }
    }

    /// The name that every covered name is, or is under: what follows the last wildcard.
    pub fn domain(&self) -> Option<String> {
        let Hosts::Labels(labels) = &self.hosts else { return None };
        let after_last_wildcard = labels.rsplit(|label| is_wildcard(label)).next()?;
        Some(after_last_wildcard.join("."))
    }

    /// The same hosts, on this port.
    #[must_use]
    pub fn with_port(&self, port: u16) -> Self {
        Self { hosts: self.hosts.clone(), port: Some(port) }
    }

    /// How an international name looks to a reader, if this is one.
    pub fn international_spelling(&self) -> Option<String> {
        let Hosts::Labels(labels) = &self.hosts else { return None };
        // A label that cannot be decoded is marked in the spelling, which is only for display.
        let (spelling, _validity) = idna::domain_to_unicode(&labels.join("."));
        if spelling.is_ascii() { None } else { Some(spelling) }
    }
}

/// Whether some name matches both lists of labels. A name is a list without wildcards.
///
/// This searches the pairs of positions that the two lists can reach by matching the same labels.
/// Each pair is visited once, so no pattern makes it take exponential time.
fn intersect(ours: &[String], theirs: &[impl AsRef<str>]) -> bool {
    let mut pending = vec![(0, 0)];
    let mut seen = BTreeSet::new();

    while let Some((our_index, their_index)) = pending.pop() {
        let (our_label, their_label) = match (ours.get(our_index), theirs.get(their_index)) {
            (None, None) => return true,
            (Some(ours), Some(theirs)) => (ours.as_str(), theirs.as_ref()),
            _ => continue,
        };
        if our_label != their_label && !is_wildcard(our_label) && !is_wildcard(their_label) {
            continue;
        }
        for our_next in next_positions(our_index, our_label) {
            for their_next in next_positions(their_index, their_label) {
                if seen.insert((our_next, their_next)) {
                    pending.push((our_next, their_next));
                }
            }
        }
    }
    false
}

/// Where a pattern can be after `label`, at `index`, has matched one label of a name. A `**` may
/// stay where it is to match more.
fn next_positions(index: usize, label: &str) -> RangeInclusive<usize> {
    if label == "**" { index..=index + 1 } else { index + 1..=index + 1 }
}

fn is_wildcard(label: &str) -> bool {
    matches!(label, "*" | "**")
}

impl From<Host> for HostPattern {
    fn from(host: Host) -> Self {
        let hosts = match host {
            Host::Address(address) => Hosts::Address(address),
            Host::Name(name) => Hosts::Labels(name.as_str().split('.').map(Into::into).collect()),
        };
        Self { hosts, port: None }
    }
}

impl FromStr for HostPattern {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        if text.contains('/') {
            return Err(HostError::Url);
        }
        let (host, port) = split_port(text)?;
        let host = to_ascii(host)?.to_ascii_lowercase();
        if !host.contains('*') {
            let host = Host::from_wire(host.as_bytes())?;
            return Ok(Self { port, ..host.into() });
        }

        let labels: Vec<&str> = host.strip_suffix('.').unwrap_or(&host).split('.').collect();
        let has_partial_wildcard =
            labels.iter().any(|label| label.contains('*') && !is_wildcard(label));
        let ends_in_wildcard = labels.last().is_some_and(|label| is_wildcard(label));
        if has_partial_wildcard || ends_in_wildcard {
            return Err(HostError::Wildcard);
        }
        // Apart from its wildcards, the pattern must be a valid name.
        Host::from_wire(host.replace('*', "x").as_bytes())?;

        Ok(Self { hosts: Hosts::Labels(labels.into_iter().map(Into::into).collect()), port })
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hosts {
            Hosts::Address(address) => Host::Address(*address).fmt(f)?,
            Hosts::Labels(labels) => f.write_str(&labels.join("."))?,
        }
        if let Some(port) = self.port {
            write!(f, ":{port}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> HostPattern {
        text.parse().unwrap()
    }

    #[test]
    fn matching_respects_label_boundaries() {
        let cases = [
            ("example.com", "example.com", true),
            ("example.com", "badexample.com", false),
            ("example.com", "example.com.evil.test", false),
            ("example.com", "a.example.com", false),
            ("*.example.com", "a.example.com", true),
            ("*.example.com", "example.com", false),
            ("*.example.com", "a.b.example.com", false),
            ("**.example.com", "a.b.c.example.com", true),
            ("**.example.com", "example.com", false),
            ("s3.*.Example.COM.", "s3.eu.example.com", true),
            ("*.bücher.example", "a.xn--bcher-kva.example", true),
            ("[::ffff:192.0.2.1]:80", "192.0.2.1", true),
        ];
        for (text, host, expected) in cases {
            assert_eq!(pattern(text).covers(&host.parse().unwrap()), expected, "{text} {host}");
        }
    }

    #[test]
    fn a_narrower_pattern_is_more_specific() {
        let widening = [
            "a.b.x.test:443",
            "a.b.x.test",
            "*.b.x.test:443",
            "*.b.x.test",
            "**.b.x.test",
            "*.*.x.test",
            "*.**.x.test",
            "**.x.test",
        ];
        for pair in widening.windows(2) {
            assert!(pattern(pair[0]).specificity() > pattern(pair[1]).specificity(), "{pair:?}");
        }
    }

    #[test]
    fn overlap_is_symmetric() {
        let cases = [
            ("*.a.test", "b.*.test", true),
            ("**.test", "**.b.a.test:22", true),
            ("*.test", "**.a.test", false),
            ("a.test", "b.test", false),
        ];
        for (a, b, expected) in cases {
            assert_eq!(pattern(a).overlaps(&pattern(b)), expected, "{a} {b}");
            assert_eq!(pattern(b).overlaps(&pattern(a)), expected, "{b} {a}");
        }
    }

    #[test]
    fn bad_patterns_say_what_is_wrong() {
        let cases = [
            ("https://example.com", HostError::Url),
            ("10.0.0.0/8", HostError::Url),
            ("*", HostError::Wildcard),
            ("example.*", HostError::Wildcard),
            ("*example.com", HostError::Wildcard),
            ("*.0.0.1", HostError::OddAddress),
            ("example.com:http", HostError::Port),
            (".example.com", HostError::Empty),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<HostPattern>(), Err(expected), "{text}");
        }
    }
}
