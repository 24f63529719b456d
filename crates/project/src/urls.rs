//! Finds web URLs in text. Pure.

use records::{Host, HostPattern};

/// The ports that a host with no port is allowed on.
const WEB_PORTS: [u16; 2] = [80, 443];

/// The host of each web URL in `text`, without any user name or password.
///
/// Each is one exact host and never a wildcard, because the text is hostile.
pub fn hosts_in(text: &str) -> impl Iterator<Item = HostPattern> {
    let schemes = ["https://", "http://"].into_iter();
    let after_each_scheme = schemes.flat_map(|scheme| text.split(scheme).skip(1));
    after_each_scheme.filter_map(host_at_start)
}

/// The host with which `text` starts. `text` is whatever follows a URL's `://`.
fn host_at_start(text: &str) -> Option<HostPattern> {
    let ends_authority = |c: char| c.is_whitespace() || "/\"',|}#?".contains(c);
    let authority = text.split(ends_authority).next()?;
    let host_and_port = authority.rsplit('@').next()?;
    let (host, port) = Host::from_authority(host_and_port.as_bytes()).ok()?;

    let pattern = HostPattern::from(host);
    match port {
        Some(port) if !WEB_PORTS.contains(&port) => Some(pattern.with_port(port)),
        _ => Some(pattern),
    }
}
