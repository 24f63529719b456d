//! Whether the agent's sandbox reaches the hosts that its hooks and servers need.

use config_layers::Profile;
use mcp_guard::ServerCommand;
use mcp_manage::ServerNeeds;
use project::{ApprovedProject, hosts_in};
use records::shell::{self, Role};
use records::{HostPattern, Refusal, Unlisted};

use crate::host::HostHome;
use crate::notices;
use crate::settings::{HostSettings, NamedKind};

/// These fetch the URLs among their arguments.
const CLIENTS: &[&str] = &["curl", "wget"];

/// Refuses if a guard in `file` needs a host that it would not reach.
pub(crate) fn check_guards(
    project: &ApprovedProject,
    profile: &Profile,
    host: &HostHome,
    file: &HostSettings,
) -> Result<(), Refusal> {
    for hook in file.filtered.named.iter().filter(|named| named.kind == NamedKind::Hook) {
        if !file.is_guard(&hook.key, profile, host) {
            continue;
        }
        for needed in hosts_needed_by(project, &hook.text) {
            let is_open = project.config().egress().unlisted != Unlisted::Deny;
            if !is_allowed(project, profile, &needed) && (needed.is_loopback() || !is_open) {
                let described = file.describe_key(&hook.key);
                let cause = format!("the hook {described} needs {needed}, which is not allowed");
                let remedy = format!("To allow it, {}.", how_to_allow(&needed));
                return Err(notices::lost_hook(cause, &remedy, profile, &hook.key));
            }
        }
    }
    Ok(())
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
        if !is_installed
            && let Ok(command) = ServerCommand::from_words(texts)
            && let Ok(needs) = ServerNeeds::of(project, &command, root)
        {
            hosts.extend(needs.registry.and_then(|query| query.find()).map(|found| found.host));
        }
    }
    hosts
}

/// Whether the config or the profile lists `host` for the agent.
pub(crate) fn is_allowed(project: &ApprovedProject, profile: &Profile, host: &HostPattern) -> bool {
    let config = project.config();
    if host.is_loopback() {
        return config.network.host_ports.iter().any(|open| open.value == port_of(host));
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
