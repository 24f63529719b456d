//! A supervisor's start: all that may refuse, before any setting is touched.

use std::net::TcpListener;

use records::{Code, HostPattern, Refusal};
use store::Lock;

use crate::commands::{DEFAULT_PORT, Request, repair};
use crate::desktop::Kind;
use crate::journal::{Hold, Journal, Onward, Slot};
use crate::probe::{self, Answer};
use crate::reconcile::Health;
use crate::setting::{Endpoint, Setting};
use crate::site::{Locked, Takeover};

/// Connections that may wait while the worker is restarted.
const BACKLOG: i32 = 4096;

pub(super) struct Started {
    pub(super) journal: Journal,
    pub(super) listener: TcpListener,
    pub(super) running: Lock,
}

/// Nothing, if the takeover that was asked for is running already.
pub(super) fn start(site: &Takeover, request: &Request) -> Result<Option<Started>, Refusal> {
    let mut locked = site.lock()?;
    if site.has_supervisor() && site.readable_journal().is_none_or(|it| it.is_over()) {
        // It is on its way out.
        let pids = site.pids();
        drop(locked);
        site.stop(&pids);
        locked = site.lock()?;
    }
    let mut earlier = site.readable_journal();
    if site.has_supervisor() {
        let is_same = |it: &Journal| {
            request.port.is_none_or(|port| [0, it.port].contains(&port))
                && request.desktop.is_none_or(|desktop| desktop == it.desktop)
                && (it.wanted, &it.deny, &it.bypass)
                    == (true, &request.deny, &bypass(it.desktop, request))
        };
        let cause =
            "a takeover is running already, with another port or other `[takeover]` settings";
        let refusal = unavailable(cause, "To change it, run `airlock takeover off` first.");
        return earlier.filter(is_same).map(|_| None).ok_or(refusal);
    }
    if let Some(earlier) = &mut earlier {
        repair(&locked, earlier)?;
        if earlier.holds_any() {
            return Err(Refusal::new(
                Code::DanglingSystemProxy,
                format!(
                    "an earlier takeover left the settings at {}, which another program answers, or they cannot be read",
                    earlier.proxy()
                ),
                "To put back what you had before, run `airlock takeover off`.",
            ));
        }
    }
    if site.check_journal().is_err() {
        site.clear_orphan(&locked)?;
    }
    let desktop = request.desktop.map_or_else(|| Kind::detect(&site.tools), Ok)?;
    let (listener, port) = listen(request.port.unwrap_or(DEFAULT_PORT))?;
    desktop.open(&site.tools).synchronise()?;
    if port == DEFAULT_PORT || site.check_journal().is_err() {
        // A setting that names it is from a takeover whose journal is lost.
        site.adopt(desktop, port)
            .map(|mut it| locked.settle(&mut it, Health::Failing))
            .transpose()?;
    }
    let journal = survey(site, request, desktop, port)?;
    let running = locked.become_supervisor()?;
    site.record_pids(&[(super::Role::Supervisor, std::process::id())].into(), port)?;
    begin(&locked, journal).map(|journal| Some(Started { journal, listener, running }))
}

fn begin(locked: &Locked<'_>, mut journal: Journal) -> Result<Journal, Refusal> {
    locked.begin(&journal).inspect_err(|_| {
        journal.end(None);
        let _ = locked.save(&journal);
    })?;
    Ok(journal)
}

fn listen(port: u16) -> Result<(TcpListener, u16), Refusal> {
    let listen = || {
        let listener = TcpListener::bind(probe::address(port))?;
        rustix::net::listen(&listener, BACKLOG)?;
        listener.local_addr().map(|address| (listener, address.port()))
    };
    listen().map_err(|error: std::io::Error| {
        unavailable(format!("port {port} cannot be used: {error}"), "Choose another with `--port`.")
    })
}

fn survey(
    site: &Takeover,
    request: &Request,
    desktop: Kind,
    port: u16,
) -> Result<Journal, Refusal> {
    let mut id = [0; 16];
    getrandom::fill(&mut id).map_err(Refusal::io("draw random bytes"))?;
    let mut journal = Journal {
        instance: format!("{:032x}", u128::from_le_bytes(id)),
        wanted: true,
        deny: request.deny.clone(),
        bypass: bypass(desktop, request),
        ..Journal::empty(desktop, &site.tools, port)
    };
    for (name, earlier) in desktop.open(&site.tools).read()? {
        let cause = format!("the proxy settings of {name} cannot be read");
        let earlier = earlier
            .ok_or_else(|| unavailable(cause, "Check them in your desktop's network settings."))?;
        check(&name, &earlier, port)?;
        let onward = Onward::of(&earlier, desktop);
        journal.onward.extend((!journal.onward.contains(&onward)).then_some(onward));
        journal.slots.insert(name, Slot { earlier, hold: Hold::Released, yielded: false });
    }
    Ok(journal)
}

/// Whether traffic can be sent on as `earlier` sent it.
fn check(name: &str, earlier: &Setting, port: u16) -> Result<(), Refusal> {
    if let Some(hindrance) = earlier.hindrance() {
        return Err(unavailable(
            format!("{name} is set to use {hindrance}, which Airlock cannot honour"),
            "Nothing was changed. Set an HTTP proxy by hand, or none, and run this again.",
        ));
    }
    if earlier.names(&Endpoint::ours(port)) {
        let cause = format!(
            "the settings of {name} name port {port} already, for a proxy that Airlock has no record of"
        );
        return Err(unavailable(
            cause,
            "Choose another with `--port`, or take that out of the settings.",
        ));
    }
    for proxy in earlier.active().into_iter().take(2).flatten() {
        if proxy.local_address().is_some_and(|it| matches!(probe::ask(it), Answer::Airlock(_))) {
            let cause = format!("the proxy of {name} is an Airlock already, at {proxy}");
            return Err(unavailable(
                cause,
                "Turn that off first, with the same XDG_STATE_HOME that it had.",
            ));
        }
    }
    Ok(())
}

fn bypass(desktop: Kind, request: &Request) -> Vec<String> {
    desktop.bypass(&request.bypass.iter().flat_map(|it| it.parse()).collect::<Vec<HostPattern>>())
}

fn unavailable(cause: impl std::fmt::Display, remedy: &str) -> Refusal {
    Refusal::new(Code::TakeoverUnavailable, cause, remedy)
}
