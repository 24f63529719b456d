//! Whether the agent's sandbox reaches the hosts that its hooks and servers need.

use config_layers::Profile;
use mcp_manage::RegistryQuery;
use project::{ApprovedProject, hosts_in};
use records::shell::{self, Role};
use records::{HostPattern, Unlisted};

/// These fetch the URLs among their arguments.
const CLIENTS: &[&str] = &["curl", "wget"];

/// The hosts that a shell `command` needs, and would not reach.
pub(crate) fn closed_hosts(
    project: &ApprovedProject,
    profile: &Profile,
    command: &str,
) -> Vec<HostPattern> {
    let mut hosts = hosts_needed_by(project, command);
    hosts.retain(|host| {
        let is_open = project.config().egress().unlisted != Unlisted::Deny && !host.is_loopback();
        !is_open && !is_allowed(project, profile, host)
    });
    hosts
}

/// The hosts that a shell `command` fetches from: a URL's, or the registry of `npx` and its like.
fn hosts_needed_by(project: &ApprovedProject, command: &str) -> Vec<HostPattern> {
    let words = shell::words(command);
    let root = &project.bases().root;
    let mut hosts = Vec::new();
    for simple in words.chunk_by(|_, next| next.role != Role::Program) {
        let texts: Vec<String> = simple.iter().map(|word| word.text.clone()).collect();
        let Some((program, args)) = texts.split_first() else { continue };
        if CLIENTS.contains(&program.rsplit('/').next().unwrap_or_default()) {
            hosts.extend(args.iter().flat_map(|arg| hosts_in(arg)));
            continue;
        }

        let package = args.iter().find(|arg| !arg.starts_with('-'));
        let is_installed =
            package.is_some_and(|it| root.join("node_modules/.bin").join(it).exists());
        if !is_installed && let Some(query) = RegistryQuery::for_command(project, &texts) {
            hosts.extend(query.find().map(|registry| registry.host));
        }
    }
    hosts
}

/// Whether the config or the profile lists `host` for the agent.
pub(crate) fn is_allowed(project: &ApprovedProject, profile: &Profile, host: &HostPattern) -> bool {
    let config = project.config();
    if host.is_loopback() {
        return config.network.has_host_port(port_of(host));
    }
    config.egress().allow.iter().chain(profile.hosts()).any(|rule| rule.overlaps(host))
}

pub(crate) fn how_to_allow(host: &HostPattern) -> String {
    if host.is_loopback() {
        format!("add `host_ports = [{}]` under `[network]`", port_of(host))
    } else {
        format!("run `airlock allow --global {host}`")
    }
}

fn port_of(host: &HostPattern) -> u16 {
    const HTTP_PORT: u16 = 80;
    host.port().unwrap_or(HTTP_PORT)
}
