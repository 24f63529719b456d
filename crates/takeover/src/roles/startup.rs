//! The supervisor's start-up. Every check that can refuse runs here, before the settings are
//! pointed at Airlock.

use std::io;
use std::net::TcpListener;

use records::{Code, HostPattern, Refusal};
use store::Lock;

use crate::desktop::{self, DesktopKind};
use crate::error::unavailable;
use crate::journal::{Journal, Slot, Upstream};
use crate::probe::{self, Response};
use crate::recovery;
use crate::request::Request;
use crate::role::Role;
use crate::settings::{Endpoint, ProxySettings};
use crate::takeover::{DEFAULT_PORT, LockedTakeover, Pids, Takeover};

/// How many connections may wait while the worker is restarted.
const LISTEN_BACKLOG: i32 = 4096;
/// The port that asks the kernel for any free one.
const ANY_PORT: u16 = 0;

/// A takeover whose journal is on the disk, and which has not changed the settings yet.
pub(super) struct Prepared {
    pub(super) journal: Journal,
    pub(super) listener: TcpListener,
    /// Shows other processes that a supervisor is running.
    pub(super) supervisor_lock: Lock,
}

/// Prepares the takeover that `request` asks for. Returns `None` if it is running already.
pub(super) fn prepare(takeover: &Takeover, request: &Request) -> Result<Option<Prepared>, Refusal> {
    let _span = tracing::debug_span!("prepare the takeover").entered();
    let locked = lock_after_last_supervisor(takeover)?;
    let previous = takeover.readable_journal();
    if takeover.has_supervisor() {
        if previous.is_some_and(|running| satisfies(&running, request)) {
            return Ok(None);
        }
        return Err(unavailable(
            "a takeover is running already, with another port or other `[takeover]` settings",
            "To change it, run `airlock takeover off` first.",
        ));
    }

    if let Some(previous) = previous {
        finish_previous(&locked, previous)?;
    }
    if takeover.check_journal().is_err() {
        takeover.clear_orphaned_settings(&locked)?;
    }

    let desktop = match request.desktop {
        Some(desktop) => desktop,
        None => desktop::detect(&takeover.tools)?,
    };
    let (listener, port) = listen(request.port.unwrap_or(DEFAULT_PORT))?;
    tracing::debug!(%desktop, port, "listening");
    desktop::open(desktop, &takeover.tools).flush()?;
    if port == DEFAULT_PORT || takeover.check_journal().is_err() {
        // Settings that point at this port are left from a takeover whose journal is lost.
        takeover.clear_settings_pointing_at(&locked, desktop, port)?;
    }

    let mut journal = new_journal(takeover, request, desktop, port)?;
    let supervisor_lock = locked.become_supervisor()?;
    takeover.record_pids(&Pids::from([(Role::Supervisor, std::process::id())]), port)?;
    if let Err(refusal) = locked.begin(&journal) {
        locked.end(&mut journal, None);
        return Err(refusal);
    }
    Ok(Some(Prepared { journal, listener, supervisor_lock }))
}

/// Takes the lock. If the last takeover has ended and its supervisor is still there, this first
/// stops that supervisor, which needs the lock in order to exit.
fn lock_after_last_supervisor(takeover: &Takeover) -> Result<LockedTakeover<'_>, Refusal> {
    let locked = takeover.lock()?;
    let is_exiting = takeover.has_supervisor()
        && takeover.readable_journal().is_none_or(|journal| journal.is_finished());
    if !is_exiting {
        return Ok(locked);
    }
    let pids = takeover.pids();
    drop(locked);
    takeover.stop_supervisor(&pids);
    takeover.lock()
}

/// Whether the `running` takeover is the one that `request` asks for.
fn satisfies(running: &Journal, request: &Request) -> bool {
    running.wanted
        && request.port.is_none_or(|port| port == ANY_PORT || port == running.port)
        && request.desktop.is_none_or(|desktop| desktop == running.desktop)
        && running.deny == request.deny
        && running.bypass == bypass_list(running.desktop, request)
}

/// Restores what the previous takeover left, and refuses if that cannot be done.
fn finish_previous(locked: &LockedTakeover<'_>, mut previous: Journal) -> Result<(), Refusal> {
    recovery::end_abandoned(locked, &mut previous)?;
    if !previous.has_unreleased_slots() {
        return Ok(());
    }
    Err(Refusal::new(
        Code::DanglingSystemProxy,
        format!(
            "an earlier takeover left the settings at {}, which another program answers, or they cannot be read",
            previous.proxy()
        ),
        "To put back what you had before, run `airlock takeover off`.",
    ))
}

/// Listens on loopback. Returns the socket, and the port that it got.
fn listen(port: u16) -> Result<(TcpListener, u16), Refusal> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind(probe::loopback(port))?;
        rustix::net::listen(&listener, LISTEN_BACKLOG)?;
        let bound_port = listener.local_addr()?.port();
        Ok((listener, bound_port))
    };
    bind().map_err(|error| {
        unavailable(format!("port {port} cannot be used: {error}"), "Choose another with `--port`.")
    })
}

/// Reads the user's settings into a new journal.
fn new_journal(
    takeover: &Takeover,
    request: &Request,
    desktop: DesktopKind,
    port: u16,
) -> Result<Journal, Refusal> {
    let id = u128::from_le_bytes(store::random_bytes()?);
    let mut journal = Journal {
        instance: format!("{id:032x}"),
        wanted: true,
        deny: request.deny.clone(),
        bypass: bypass_list(desktop, request),
        ..Journal::empty(desktop, &takeover.tools, port)
    };

    for (name, original) in desktop::open(desktop, &takeover.tools).read()? {
        let Some(original) = original else {
            return Err(unavailable(
                format!("the proxy settings of {name} cannot be read"),
                "Check them in your desktop's network settings.",
            ));
        };
        tracing::debug!(slot = name, settings = original.summary(), "read the original settings");
        check_chainable(&name, &original, port)?;

        let upstream = Upstream::of(&original, desktop);
        if !journal.upstreams.contains(&upstream) {
            journal.upstreams.push(upstream);
        }
        journal.slots.insert(name, Slot::released(original));
    }
    Ok(journal)
}

/// Refuses unless a proxy on `port` can forward traffic to where `original` sends it.
fn check_chainable(name: &str, original: &ProxySettings, port: u16) -> Result<(), Refusal> {
    if let Some(feature) = original.why_unchainable() {
        return Err(unavailable(
            format!("{name} is set to use {feature}, which Airlock cannot honour"),
            "Nothing was changed. Set an HTTP proxy by hand, or none, and run this again.",
        ));
    }
    if original.points_at(&Endpoint::loopback(port)) {
        return Err(unavailable(
            format!(
                "the settings of {name} name port {port} already, for a proxy that Airlock has no record of"
            ),
            "Choose another with `--port`, or take that out of the settings.",
        ));
    }
    for proxy in original.active().web() {
        if let Some(address) = proxy.local_address()
            && let Response::Airlock(_) = probe::probe(address)
        {
            return Err(unavailable(
                format!("the proxy of {name} is an Airlock already, at {proxy}"),
                "Turn that off first, with the same XDG_STATE_HOME that it had.",
            ));
        }
    }
    Ok(())
}

fn bypass_list(desktop: DesktopKind, request: &Request) -> Vec<String> {
    // The request was made from patterns, so each of them parses.
    let patterns: Vec<HostPattern> =
        request.bypass.iter().filter_map(|pattern| pattern.parse().ok()).collect();
    desktop.bypass_list(&patterns)
}
