//! What the user's commands do. Each first repairs what a crash has left.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use records::{Code, HostPattern, Refusal};
use rustix::process::{Pid, Signal};
use serde::{Deserialize, Serialize};

use crate::desktop::Kind;
use crate::journal::{Ending, Hold, Journal};
use crate::probe::{self, Answer};
use crate::reconcile::{Health, adopted};
use crate::roles::Role;
use crate::setting::Endpoint;
use crate::site::{Locked, Takeover};

pub(crate) const DEFAULT_PORT: u16 = 18431;
/// How long a supervisor has to exit by itself.
const GRACE: Duration = Duration::from_secs(3);

/// What `on` is asked for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Request {
    pub(crate) port: Option<u16>,
    pub(crate) desktop: Option<Kind>,
    pub(crate) deny: Vec<String>,
    pub(crate) bypass: Vec<String>,
}

impl Request {
    /// With no `desktop`, it is detected. Port 0 stands for any that is free.
    pub fn new(
        port: Option<u16>,
        desktop: Option<Kind>,
        [deny, bypass]: [&[HostPattern]; 2],
    ) -> Self {
        let [deny, bypass] =
            [deny, bypass].map(|all| all.iter().map(ToString::to_string).collect());
        Self { port, desktop, deny, bypass }
    }
}

/// How a takeover stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The system's proxy is Airlock.
    On,
    /// The earlier settings are back until the worker has recovered.
    Paused,
    /// There is none.
    Off,
    /// It has ended, and the settings may still name its port.
    Dangling,
}

/// What `status` shows.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// How it stands.
    pub state: State,
    /// Its port, unless it is off.
    pub port: Option<u16>,
    /// Whose settings it changes, unless it is off.
    pub desktop: Option<Kind>,
    /// Each of its processes.
    pub pids: BTreeMap<Role, u32>,
    /// Why the last one ended, unless the user ended it.
    pub reason: Option<&'static str>,
}

/// Something that is wrong with the system's proxy.
#[derive(Debug, PartialEq, Eq)]
pub enum Diagnosis {
    /// The settings name this proxy on this machine, and it does not serve.
    Dangling {
        /// The proxy.
        proxy: String,
        /// Whether [`Takeover::reset`] would take it out.
        is_ours: bool,
    },
    /// The listener is dead, for this reason, and the settings do not name it.
    Stopped(&'static str),
    /// The settings cannot be read, and may be ours.
    Unreadable(Refusal),
}

impl Takeover {
    /// Starts a supervisor, and returns once the settings name it. The flag is whether it is new.
    pub fn on(&self, request: &Request) -> Result<(Status, bool), Refusal> {
        let failed = |error: std::io::Error| Refusal::io("start airlockd")(error);
        let mut command = Role::Supervisor.command(self);
        let mut supervisor =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(failed)?;
        let (request, mut reply) = (serde_json::to_vec(request).unwrap_or_default(), Vec::new());
        supervisor.stdin.take().map(|mut pipe| pipe.write_all(&request));
        supervisor.stdout.take().map(|mut pipe| pipe.read_to_end(&mut reply));
        let reply = serde_json::from_slice::<Result<bool, Refusal>>(&reply);
        if !matches!(reply, Ok(Ok(true))) {
            let _ = supervisor.wait();
        }
        let is_new = reply.map_err(|_| failed(std::io::Error::other("it ended without a word")));
        // If it died halfway, this repairs that.
        let status = self.status();
        is_new?.and_then(|is_new| Ok((status?, is_new)))
    }

    /// What runs at login. A takeover from an earlier login could no longer reach the settings.
    pub fn repair(&self) -> Result<(), Refusal> {
        let is_elsewhere = |it: Journal| it.wanted && it.bus != self.tools.buses().next();
        match self.has_supervisor() && self.readable_journal().is_some_and(is_elsewhere) {
            true => self.off(),
            false => self.status().map(drop),
        }
    }

    /// Like [`off`](Self::off). It also clears a setting that names a dead port of Airlock's and is
    /// in no journal, and returns whether there was one.
    pub fn reset(&self) -> Result<bool, Refusal> {
        self.end()?;
        self.clear_orphan(&self.lock()?)
    }

    /// Restores the settings, and returns once the processes have gone.
    pub fn off(&self) -> Result<(), Refusal> {
        self.end()?;
        self.refuse_unreadable_journal(&self.lock()?)
    }

    /// Clears a setting that names a dead port of Airlock's and is in no journal that can be read.
    /// Returns whether there was one.
    pub(crate) fn clear_orphan(&self, locked: &Locked<'_>) -> Result<bool, Refusal> {
        let last = self.readable_journal();
        if last.as_ref().is_some_and(|journal| !journal.is_over()) {
            return Ok(false);
        }
        let Some(mut orphan) = self.orphan(last.as_ref()) else { return Ok(false) };
        locked.settle(&mut orphan, Health::Failing)?;
        Ok(true)
    }

    /// Names a journal that cannot be read, but first makes sure that the user is not left offline.
    fn refuse_unreadable_journal(&self, locked: &Locked<'_>) -> Result<(), Refusal> {
        let Err(refusal) = self.check_journal() else { return Ok(()) };
        if self.clear_orphan(locked)? {
            let note = "The system's proxy was a dead port of Airlock's, so now none is set.";
            return Err(refusal.with_detail([note.to_owned()]));
        }
        Err(refusal)
    }

    fn end(&self) -> Result<(), Refusal> {
        // One that is stopped may hold the lock.
        self.signal(&self.pids(), Signal::CONT);
        let locked = self.lock()?;
        let mut journal = self.readable_journal();
        if let Some(journal) = &mut journal {
            (journal.wanted, journal.ending) = (false, None);
            // If this fails too, the proxy keeps serving, and tries again.
            let saved = locked.save(journal);
            locked
                .settle(journal, Health::Failing)
                .or_else(|it| if journal.is_over() { Ok(()) } else { Err(it) })?;
            if !journal.is_over() {
                return Err(saved.err().unwrap_or_else(unreadable));
            }
        }
        let pids = self.pids();
        drop(locked);
        self.stop(&pids);
        Ok(())
    }

    /// Brings the settings in line with how things are, and says how that is.
    pub fn status(&self) -> Result<Status, Refusal> {
        // Before the lock, which the supervisor may need sooner.
        let running = self.readable_journal().filter(|_| self.has_supervisor());
        let is_down = |it: &Journal| (0..probe::FAILURES).all(|_| !probe::is_served(it));
        let failing = running.filter(is_down).map(|journal| journal.instance);
        let locked = self.lock()?;
        self.refuse_unreadable_journal(&locked)?;
        let mut journal = self.read_journal()?;
        let pids = self.pids();
        match &mut journal {
            Some(journal)
                if failing.as_ref() == Some(&journal.instance) && self.has_supervisor() =>
            {
                // The supervisor tries again, so this need not fail.
                let _ = locked.settle(journal, Health::Failing);
            }
            // It is the supervisor's to judge, since this shell may see the settings differently.
            Some(_) if self.has_supervisor() => {}
            Some(journal) => repair(&locked, journal)?,
            None => {}
        }
        let is_held = |it: &Journal| it.slots.values().any(|slot| slot.hold == Hold::Held);
        let state = match &journal {
            Some(it) if it.wanted && is_held(it) => State::On,
            Some(it) if it.wanted => State::Paused,
            Some(it) if it.holds_any() => State::Dangling,
            _ => State::Off,
        };
        let current = journal.as_ref().filter(|_| state != State::Off);
        Ok(Status {
            state,
            port: current.map(|it| it.port),
            desktop: current.map(|it| it.desktop),
            pids,
            reason: journal.and_then(|it| it.ending).map(Ending::reason),
        })
    }

    /// Looks at the live settings and at what answers, and changes nothing.
    pub fn diagnose(&self) -> Vec<Diagnosis> {
        let journal = self.readable_journal();
        let open = journal.as_ref().filter(|it| !it.is_over());
        let tools = open.map_or(self.tools.clone(), |it| self.tools.for_journal(it));
        let live = self.desktops(journal.as_ref()).map(|it| (it, it.open(&tools).read()));
        let (mut proxies, mut found) = (Vec::new(), Vec::new());
        for (desktop, live) in live {
            if open.is_some_and(|it| it.desktop == desktop)
                && !live.as_ref().is_ok_and(|it| it.values().all(Option::is_some))
            {
                found.push(Diagnosis::Unreadable(live.clone().err().unwrap_or_else(unreadable)));
            }
            for setting in live.iter().flat_map(BTreeMap::values).flatten() {
                proxies.extend(setting.active().into_iter().take(2).flatten().cloned());
            }
        }
        proxies.sort();
        proxies.dedup();
        for proxy in proxies {
            let Some(address) = proxy.local_address() else { continue };
            let (is_dead, is_ours) = match open.filter(|it| it.proxy() == proxy) {
                Some(journal) => ((0..probe::FAILURES).all(|_| !probe::is_served(journal)), true),
                None => {
                    let is_ours = proxy == Endpoint::ours(self.last_port(journal.as_ref()));
                    (probe::ask(address) == Answer::Nothing, is_ours && open.is_none())
                }
            };
            found
                .extend(is_dead.then(|| Diagnosis::Dangling { proxy: proxy.to_string(), is_ours }));
        }
        let stopped = match &journal {
            Some(it) if it.wanted && !self.has_supervisor() => Some(Ending::Died.reason()),
            Some(it) if it.wanted && !it.holds_any() => Some("its worker does not answer"),
            Some(it) => it.ending.map(Ending::reason),
            None => None,
        };
        found.extend(stopped.filter(|_| found.is_empty()).map(Diagnosis::Stopped));
        found
    }

    /// The journal's desktop, and this session's if that is another.
    fn desktops(&self, journal: Option<&Journal>) -> impl Iterator<Item = Kind> + use<> {
        let known = journal.map(|it| it.desktop);
        known.into_iter().chain(Kind::detect(&self.tools).ok().filter(|it| Some(*it) != known))
    }

    /// A journal for a setting that names a dead port of ours, and has none.
    fn orphan(&self, last: Option<&Journal>) -> Option<Journal> {
        let port = Some(self.last_port(last))
            .filter(|it| probe::ask(probe::address(*it)) == Answer::Nothing)?;
        self.desktops(last).find_map(|desktop| self.adopt(desktop, port))
    }

    /// A journal that has ended, for the settings that name `port`, if any do.
    pub(crate) fn adopt(&self, desktop: Kind, port: u16) -> Option<Journal> {
        let (us, live) = (Endpoint::ours(port), desktop.open(&self.tools).read().ok()?);
        let named =
            live.into_iter().filter_map(|(name, it)| Some((name, it.filter(|it| it.names(&us))?)));
        let slots: BTreeMap<_, _> = named.map(|(name, live)| (name, adopted(&live, &us))).collect();
        let journal = Journal { slots, ..Journal::empty(desktop, &self.tools, port) };
        journal.holds_any().then_some(journal)
    }

    /// Ends the supervisor that `pids` names, and waits for that.
    pub(crate) fn stop(&self, pids: &BTreeMap<Role, u32>) {
        for signals in [[Signal::TERM, Signal::CONT], [Signal::KILL; 2]] {
            let began = Instant::now();
            _ = signals.map(|signal| self.signal(pids, signal));
            while self.supervisor_in(pids).is_some() && began.elapsed() < GRACE {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
    }

    fn signal(&self, pids: &BTreeMap<Role, u32>, signal: Signal) {
        _ = self.supervisor_in(pids).map(|pid| rustix::process::kill_process(pid, signal));
    }

    /// Its id is believed only while it holds its lock.
    fn supervisor_in(&self, pids: &BTreeMap<Role, u32>) -> Option<Pid> {
        let id = pids
            .get(&Role::Supervisor)
            .filter(|id| self.pids().get(&Role::Supervisor) == Some(id))?;
        Pid::from_raw(id.cast_signed())
    }
}

/// Ends a takeover that has no supervisor. If another program answers on its port, the setting
/// stays: it may be the user's own proxy by now.
pub(crate) fn repair(locked: &Locked<'_>, journal: &mut Journal) -> Result<(), Refusal> {
    if journal.wanted {
        journal.end(Some(Ending::Died));
        let _ = locked.save(journal);
    }
    match journal.holds_any().then(|| probe::ask(probe::address(journal.port))) {
        Some(Answer::Other) => Ok(()),
        Some(Answer::Airlock(instance)) if instance != journal.instance => Ok(()),
        _ => locked.settle(journal, Health::Failing),
    }
}

fn unreadable() -> Refusal {
    Refusal::new(
        Code::TakeoverUnavailable,
        "some of the system's proxy settings cannot be read, so they were left as they are",
        "Check them in your desktop's network settings, and run this again.",
    )
}
