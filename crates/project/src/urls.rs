//! Finds web URLs in text. Pure.

use records::HostPattern;

/// One exact host for each web URL, without any password. Never a pattern: the text is hostile.
pub fn hosts_in(text: &str) -> impl Iterator<Item = HostPattern> {
    let urls = ["https://", "http://"].into_iter().flat_map(|scheme| text.split(scheme).skip(1));
    urls.filter_map(|url| {
        let authority = url.split(|c: char| c.is_whitespace() || "/\"',|}#?".contains(c)).next()?;
        let (host, port) =
            records::Host::from_authority(authority.rsplit('@').next()?.as_bytes()).ok()?;
        let host = HostPattern::from(host);
        Some(
            port.filter(|port| ![80, 443].contains(port))
                .map_or(host.clone(), |port| host.with_port(port)),
        )
    })
}
