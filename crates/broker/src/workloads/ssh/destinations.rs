//! The names in the user's SSH config that a session needs.

use git_repo::{Checkout, RemoteUrl};
use project::ApprovedProject;
use records::{Host, HostPattern};
use ssh_filter::client_config::{Destination, aliases};

use super::configs::{FlatConfig, Source};
use super::keys::safe_real_path;

/// Where each name leads that is for one of the `listed` hosts, or that one of the project's remotes
/// has. The user's other hosts stay unknown to the sandbox.
pub(super) fn find(project: &ApprovedProject, listed: &[HostPattern]) -> Vec<Destination> {
    let home = &project.bases().home;
    let source = Source { home, resolve: &|path| safe_real_path(project, path) };
    let config = FlatConfig::read(&home.join(".ssh/config"), &source).lines;

    let mut needed: Vec<String> = Vec::new();
    for url in
        Checkout::of(&project.bases().root).remote_urls().filter(|it| !it.starts_with("http"))
    {
        if let Some(RemoteUrl::Network { host, .. }) = RemoteUrl::parse(url) {
            needed.push(host.to_string());
        }
    }
    for pattern in listed {
        if let Ok((host, _)) = Host::from_authority(pattern.to_string().as_bytes()) {
            needed.push(host.to_string());
        }
    }

    let mut destinations: Vec<Destination> = Vec::new();
    for alias in aliases(&config).chain(needed.iter().map(String::as_str)) {
        let destination = Destination::of(alias, &config);
        let is_needed = needed.iter().any(|name| name.eq_ignore_ascii_case(alias))
            || listed_as(&destination, listed).is_some();
        if is_needed && destinations.iter().all(|known| known.alias != alias) {
            destinations.push(destination);
        }
    }
    destinations
}

/// The exact host and port that `destination` leads to, if one of `listed` covers it.
pub(super) fn listed_as(destination: &Destination, listed: &[HostPattern]) -> Option<HostPattern> {
    let (host, port) = Host::from_authority(destination.authority().as_bytes()).ok()?;
    let is_listed = listed.iter().any(|pattern| pattern.covers(&host) && pattern.port() == port);
    is_listed.then_some(HostPattern::from(host).with_port(port?))
}
