//! Owns the listening socket, and acts on what becomes of the worker behind it.
//!
//! Restarts and probes have threads of their own, so a slow desktop tool delays neither.

use std::collections::BTreeMap;
use std::io::{self, PipeWriter, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Builder;
use std::time::{Duration, Instant, SystemTime};

use records::{Code, Refusal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Role;
use super::keeper::Keeper;
use super::start::{Started, start};
use crate::Takeover;
use crate::journal::{Ending, Journal};
use crate::probe::{self, FAILURES};
use crate::reconcile::Health;

/// A worker that has failed this many probes in a row is replaced.
const HOPELESS: u32 = 2 * FAILURES;
/// After a failure, this many must pass in a row before the settings are taken again.
const RECOVERY: u32 = 4;
/// How often to look for changes that others have made to the settings.
const LOOK: Duration = Duration::from_secs(3);
const FIRST_ANSWER: Duration = Duration::from_secs(10);

enum News {
    Started(Role, u32),
    /// It will not be started again.
    Spent,
    Probed(bool),
    Signalled,
}

struct Supervisor<'a> {
    site: &'a Takeover,
    journal: Journal,
    news: Receiver<News>,
    pids: BTreeMap<Role, u32>,
    /// The worker's, then the guardian's.
    keepers: [Arc<Keeper>; 2],
    /// The worker waits for this to close.
    _lifeline: PipeWriter,
}

/// It reads a request on standard input, and answers on standard output once it has an answer.
pub(super) fn run(site: &Takeover) -> Result<(), Refusal> {
    rustix::process::setsid().map_err(Refusal::io("leave the terminal"))?;
    let request = serde_json::from_reader(io::stdin()).map_err(Refusal::io("read the request"))?;
    let (mut supervisor, _running) = match start(site, &request) {
        Ok(Some(Started { journal, listener, running })) => {
            (Supervisor::new(site, journal, listener), running)
        }
        other => return reply(other.map(|_| false)),
    };
    let taken = supervisor.as_mut().map_err(|it| it.clone()).and_then(Supervisor::take);
    let ending = match (&mut supervisor, &taken) {
        (Ok(supervisor), Ok(())) => {
            let _ = reply(Ok(true));
            supervisor.watch()
        }
        _ => None,
    };
    // If this fails, the other two stay, to serve and to try again.
    if let Ok(Supervisor { journal, keepers, .. }) = &mut supervisor
        && site.wind_up(journal, ending, Duration::from_secs(1))
    {
        keepers.iter().for_each(|keeper| keeper.dismiss());
    }
    taken.or_else(|refusal| reply(Err(refusal)))
}

fn reply(reply: Result<bool, Refusal>) -> Result<(), Refusal> {
    let send = || {
        let mut output = io::stdout();
        output.write_all(&serde_json::to_vec(&reply)?).and_then(|()| output.flush())?;
        io::Result::Ok(rustix::stdio::dup2_stdout(std::fs::File::create("/dev/null")?)?)
    };
    send().map_err(Refusal::io("answer"))
}

impl<'a> Supervisor<'a> {
    fn new(site: &'a Takeover, journal: Journal, listener: TcpListener) -> Result<Self, Refusal> {
        let start = || {
            let ((send, news), keepers) = (channel(), <[Arc<Keeper>; 2]>::default());
            let ((workers_end, lifeline), (guardians_end, pulse)) = (io::pipe()?, io::pipe()?);
            let [mut worker, mut guardian] =
                [Role::Worker, Role::Guardian].map(|it| it.command(site));
            worker.stdin(OwnedFd::from(listener)).stdout(workers_end);
            guardian.stdin(guardians_end).stdout(Stdio::null()).process_group(0);

            let (mut signals, sender) = (Signals::new([SIGHUP, SIGINT, SIGTERM])?, send.clone());
            Builder::new()
                .spawn(move || signals.forever().for_each(|_| _ = sender.send(News::Signalled)))?;
            let children = [(Role::Worker, worker), (Role::Guardian, guardian)];
            for ((role, command), keeper) in children.into_iter().zip(keepers.clone()) {
                let send = send.clone();
                Builder::new().spawn(move || {
                    keeper.keep(command, |pid| _ = send.send(News::Started(role, pid)));
                    let _ = send.send(News::Spent);
                })?;
            }
            rustix::io::ioctl_fionbio(&pulse, true)?;
            let known = journal.clone();
            Builder::new().spawn(move || keep_probing(&known, &send, pulse))?;
            let pids = [(Role::Supervisor, std::process::id())].into();
            io::Result::Ok(Self { site, journal, news, pids, keepers, _lifeline: lifeline })
        };
        start().map_err(Refusal::io("start the takeover's processes"))
    }

    /// The settings are touched only once a request has been served, and the guardian is there.
    fn take(&mut self) -> Result<(), Refusal> {
        let (deadline, mut is_served) = (Instant::now() + FIRST_ANSWER, false);
        while !(is_served && self.pids.len() == 3) {
            match self.news.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(News::Started(role, pid)) => self.note(role, pid),
                Ok(News::Probed(passed)) => is_served = passed,
                // Whoever sent it has the last word, and `on` reports how things stand.
                Ok(News::Signalled) => {
                    return self.site.reconcile(&mut self.journal, Health::Failing, Some(None));
                }
                Ok(News::Spent) | Err(_) => {
                    let (cause, remedy) =
                        ("the proxy did not start", "Nothing was changed. Run `airlock doctor`.");
                    return Err(Refusal::new(Code::TakeoverUnavailable, cause, remedy));
                }
            }
        }
        self.site.reconcile(&mut self.journal, Health::Serving, None)
    }

    /// Returns when the takeover should end, with the reason.
    fn watch(&mut self) -> Option<Ending> {
        let (mut health, mut failed, mut passed) = (Health::Serving, 0, 0u32);
        let (mut looked, mut seen, mut is_settled) = (Instant::now(), None, true);
        while !self.journal.is_over() {
            let before = health;
            match self.news.recv() {
                Ok(News::Started(role, pid)) => self.note(role, pid),
                Ok(News::Probed(true)) => (failed, passed) = (0, passed.saturating_add(1)),
                Ok(News::Probed(false)) => {
                    (failed, passed) = (failed + 1, 0);
                    let [worker, _] = &self.keepers;
                    (failed % HOPELESS == 0).then(|| worker.replace());
                }
                Ok(News::Signalled) => return None,
                // The thread that probes never ends, so no error can come.
                Ok(News::Spent) | Err(_) => return Some(Ending::GaveUp),
            }
            if failed >= FAILURES {
                health = Health::Failing;
            } else if passed >= RECOVERY {
                health = Health::Serving;
            }
            let is_urgent =
                health != before || (health == Health::Failing && self.journal.holds_any());
            if is_urgent || looked.elapsed() >= LOOK {
                let stamp = self.stamp();
                if is_urgent
                    || !is_settled
                    || stamp.is_none()
                    || stamp != seen
                    || !self.is_on_record()
                {
                    is_settled = self.site.reconcile(&mut self.journal, health, None).is_ok();
                }
                (looked, seen) = (Instant::now(), stamp);
            }
        }
        None
    }

    fn note(&mut self, role: Role, pid: u32) {
        self.pids.insert(role, pid);
        let _ = self.site.record_pids(&self.pids, self.journal.port);
    }

    fn is_on_record(&self) -> bool {
        self.site.readable_journal().as_ref() == Some(&self.journal)
    }

    /// When the settings last changed, where that can be had without starting a program.
    fn stamp(&self) -> Option<SystemTime> {
        self.journal.desktop.open(&self.site.tools).store()?.metadata().ok()?.modified().ok()
    }
}

/// Each round also tells the guardian that this process still runs.
fn keep_probing(journal: &Journal, news: &Sender<News>, mut pulse: PipeWriter) {
    loop {
        let passed = probe::is_served(journal);
        let _ = (news.send(News::Probed(passed)), pulse.write(&[0]));
        std::thread::sleep(if passed { probe::INTERVAL } else { probe::RETRY });
    }
}
