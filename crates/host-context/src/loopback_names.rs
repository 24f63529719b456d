//! The names that the host gives to itself.

use std::net::IpAddr;

use records::Host;

/// More names than this are a list of blocked sites, and no developer's own.
const MAX_NAMES: usize = 256;

/// Each name that `/etc/hosts` puts at a loopback address, with that address.
pub fn loopback_names() -> Vec<(Host, IpAddr)> {
    match std::fs::read("/etc/hosts") {
        Ok(bytes) => parse(&String::from_utf8_lossy(&bytes)),
        Err(error) => {
            tracing::debug!(%error, "could not read the host's names");
            Vec::new()
        }
    }
}

fn parse(text: &str) -> Vec<(Host, IpAddr)> {
    let mut names = Vec::new();
    for line in text.trim_start_matches('\u{feff}').lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) else { continue };
        for name in words.filter_map(|word| word.parse::<Host>().ok()) {
            let is_new = !names.contains(&(name.clone(), address));
            if address.is_loopback() && matches!(name, Host::Name(_)) && is_new {
                names.push((name, address));
            }
            if names.len() == MAX_NAMES {
                return names;
            }
        }
    }
    names
}

#[test]
fn only_names_at_loopback_count() {
    let text = "127.0.0.1\tlocalhost App.test # old.test\r\n10.0.0.5 db.test\n0.0.0.0 ads.test\n::1 six.test\n";
    let names: Vec<_> =
        parse(text).iter().map(|(name, address)| format!("{name} {address}")).collect();
    assert_eq!(names, ["localhost 127.0.0.1", "app.test 127.0.0.1", "six.test ::1"]);
}
