//! The worker is the proxy. If the supervisor dies, it serves on until the settings are restored.

use std::io;
use std::net::TcpListener;
use std::time::Duration;

use proxy_core::{SystemProxy, UpstreamPath, UpstreamProxy};
use records::{Event, Refusal};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit};

use super::shutdown::restore_with_retries;
use crate::desktop::DesktopKind;
use crate::journal::{EndReason, Journal};
use crate::settings::Endpoint;
use crate::takeover::Takeover;

/// The worker carries the whole desktop's connections, so the usual limit is too low.
const OPEN_FILE_LIMIT: u64 = 1 << 16;

/// Standard input is the listening socket. Standard output is the reading end of a pipe that closes
/// when the supervisor dies.
pub(super) fn run(
    takeover: &Takeover,
    mut journal: Journal,
    observe: Box<dyn Fn(Event) + Send + Sync>,
) -> Result<(), Refusal> {
    raise_open_file_limit();
    let proxy = SystemProxy {
        // The journal's list was made from patterns, so each of them parses.
        deny: journal.deny.iter().filter_map(|pattern| pattern.parse().ok()).collect(),
        upstream_paths: upstream_routes(&journal),
        identity: format!("airlock {}", journal.instance),
        observe,
    };
    spawn_proxy_thread(proxy).map_err(Refusal::io("start the proxy"))?;

    while rustix::io::read(rustix::stdio::stdout(), &mut [0]) == Err(Errno::INTR) {}
    tracing::debug!("the supervisor has died");
    restore_with_retries(takeover, &mut journal, Some(EndReason::Died), Duration::MAX);
    Ok(())
}

fn raise_open_file_limit() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let wanted = maximum.map_or(OPEN_FILE_LIMIT, |maximum| maximum.min(OPEN_FILE_LIMIT));
    let limit = Rlimit { current: Some(wanted), maximum };
    if let Err(error) = rustix::process::setrlimit(Resource::Nofile, limit) {
        tracing::debug!(%error, "could not raise the limit on open files");
    }
}

fn spawn_proxy_thread(proxy: SystemProxy) -> io::Result<()> {
    let listener = TcpListener::from(rustix::stdio::stdin().try_clone_to_owned()?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::Builder::new().spawn(move || runtime.block_on(proxy.serve(listener)))?;
    Ok(())
}

/// The routes to the internet, in the order in which they are tried: the user's earlier proxies,
/// or a direct connection if there were none.
fn upstream_routes(journal: &Journal) -> Vec<UpstreamPath> {
    let bypass = bypass_list(journal);
    // Start-up has refused any proxy that does not parse.
    let parse = |proxy: &Endpoint| UpstreamProxy::parse(&proxy.to_string(), &bypass).ok();

    let mut routes = Vec::new();
    for upstream in &journal.upstreams {
        if !upstream.is_direct() {
            let http = upstream.http.as_ref().and_then(parse);
            let https = upstream.https.as_ref().and_then(parse);
            routes.push(UpstreamPath { http, https });
        }
    }
    // On a Mac each proxy belongs to one network, and the Mac may be on another by now.
    if routes.is_empty() || journal.desktop == DesktopKind::Macos {
        routes.push(UpstreamPath::default());
    }
    routes
}

/// The hosts that are reached without an upstream proxy, separated by commas.
fn bypass_list(journal: &Journal) -> String {
    let mut hosts = Vec::new();
    for slot in journal.slots.values() {
        hosts.extend(slot.original.bypass.value.iter().map(String::as_str));
    }
    hosts.extend(journal.bypass.iter().map(String::as_str));
    hosts.push("127.0.0.0/8");
    hosts.join(",")
}
