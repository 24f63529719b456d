//! Carries lines between a client and a server, a thread for each direction.
//!
//! The thread that reads the server never writes to it, so a full pipe cannot stop both. A third
//! thread writes what the server's answers have set free.

mod gate;
pub(crate) mod lines;
pub(crate) mod message;
mod pinning;

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use pins_tofu::{PinFile, ServerId};
use records::{Code, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};

use self::gate::{Gate, Output};
use self::lines::{Lines, Next};
use self::pinning::Pinning;

/// How long a server has to exit once its input has ended, and how long if it still owes answers.
const GRACE: Duration = Duration::from_secs(2);
const GRACE_IF_BUSY: Duration = Duration::from_secs(15);
const MAX_DIAGNOSTIC: usize = 64 << 10;
/// Larger than the usual pipe, so that a large message crosses in few steps.
const PIPE_SIZE: usize = 256 << 10;

/// Returns text with its secrets masked, if it has any.
pub type Mask = Arc<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;
/// Says escaped text to the user, and never on standard output.
pub type Reporter = Arc<dyn Fn(&str) + Send + Sync>;

/// What a relay is for.
pub struct Settings {
    /// The server.
    pub server: ServerId,
    /// Its pins.
    pub pins: PinFile,
    /// What masks its secrets, if it has any.
    pub mask: Option<Mask>,
    /// Where the relay's own words go.
    pub reporter: Reporter,
}

/// The streams of one side.
#[derive(Debug)]
pub struct Ends {
    /// What it says.
    pub from: OwnedFd,
    /// What it hears.
    pub to: OwnedFd,
}

/// Why a relay has nothing more to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    /// The server closed its output.
    ByServer,
    /// The client has gone, and the server has had its time.
    ByClient,
    /// Its owner said so.
    OnRequest,
}

/// A relay that is running.
pub struct Relay {
    shared: Arc<Shared>,
    /// Each closes when that side's thread has ended.
    client_done: PipeReader,
    server_done: PipeReader,
    server_thread: JoinHandle<()>,
}

struct Shared {
    /// Nothing, once the relay has finished.
    gate: Mutex<Option<Gate>>,
    has_backlog: Condvar,
    /// Taken before the gate, so that lines are written in the order in which they were decided.
    to_server: Mutex<Option<File>>,
    to_client: Mutex<File>,
    /// To see the client close its end without taking the lock.
    client_probe: OwnedFd,
    reporter: Reporter,
}

impl Relay {
    /// Reads the pins, and starts to relay.
    pub fn start(settings: Settings, client: Ends, server: Ends) -> Result<Self, Refusal> {
        let Settings { server: id, pins, mask, reporter } = settings;
        let gate = Gate::new(Pinning::open(id, pins, reporter.clone())?, mask, reporter.clone());
        let start = || {
            _ = [&server.from, &client.to].map(|pipe| platform::resize_pipe(pipe, PIPE_SIZE));
            let shared = Arc::new(Shared {
                gate: Mutex::new(Some(gate)),
                has_backlog: Condvar::new(),
                to_server: Mutex::new(Some(server.to.into())),
                client_probe: client.to.try_clone()?,
                to_client: Mutex::new(client.to.into()),
                reporter,
            });
            let spawn = |work: fn(&Shared, Option<OwnedFd>), from| {
                let (shared, (done, working)) = (shared.clone(), std::io::pipe()?);
                let thread = std::thread::Builder::new().name("mcp".into()).spawn(move || {
                    let _working: PipeWriter = working;
                    work(&shared, from);
                });
                thread.map(|thread| (done, thread))
            };
            spawn(Shared::serve_backlog, None)?;
            let (server_done, server_thread) = spawn(Shared::serve_server, Some(server.from))?;
            let (client_done, _) = spawn(Shared::serve_client, Some(client.from))?;
            std::io::Result::Ok(Self { shared, client_done, server_done, server_thread })
        };
        start().map_err(Refusal::io("start the relay"))
    }

    /// Waits until the server should be ended, or has ended, or `stop` can be read.
    pub fn wait(&self, stop: BorrowedFd<'_>) -> Ended {
        let mut client_left: Option<Instant> = None;
        loop {
            let mut fds = vec![
                PollFd::new(&self.server_done, PollFlags::IN),
                PollFd::new(&stop, PollFlags::IN),
            ];
            if client_left.is_none() {
                fds.push(PollFd::new(&self.client_done, PollFlags::IN));
                fds.push(PollFd::new(&self.shared.client_probe, PollFlags::empty()));
            }
            let patience = client_left.and_then(|_| Timespec::try_from(GRACE).ok());
            let _ = rustix::event::poll(&mut fds, patience.as_ref());
            match (fds.iter().position(|fd| !fd.revents().is_empty()), client_left) {
                (Some(0), _) => return Ended::ByServer,
                (Some(1), _) => return Ended::OnRequest,
                (Some(_), _) => client_left = Some(Instant::now()),
                (None, Some(since))
                    if since.elapsed() >= GRACE_IF_BUSY || !self.shared.is_awaited() =>
                {
                    return Ended::ByClient;
                }
                (None, _) => {}
            }
        }
    }

    /// Call it once the server is dead. It delivers what that still said, and fails every request that
    /// is left. No pin is written after it returns.
    pub fn finish(self, ended: Ended, how: &str) {
        // A client that has stopped reading must not keep us.
        let patience =
            Timespec::try_from(if ended == Ended::ByServer { GRACE_IF_BUSY } else { GRACE / 4 })
                .ok();
        let _ = rustix::event::poll(
            &mut [PollFd::new(&self.server_done, PollFlags::IN)],
            patience.as_ref(),
        );
        let gate = lock(&self.shared.gate).take();
        self.shared.has_backlog.notify_all();
        let cause = format!("the server ended before it answered: {how}");
        let refusal = Refusal::new(
            Code::ServerFailed,
            cause,
            "Look at the client's log of it, and restart it.",
        );
        if ended != Ended::OnRequest
            && (ended == Ended::ByServer || self.server_thread.is_finished())
        {
            gate.into_iter().for_each(|mut gate| self.shared.tell_client(&gate.abandon(&refusal)));
        }
    }
}

impl Shared {
    fn serve_client(&self, from: Option<OwnedFd>) {
        let Some(mut lines) = from.map(|from| Lines::new(Blocking(from.into()))) else { return };
        loop {
            let next = lines.next();
            let to_server = lock(&self.to_server);
            let output = self.with_gate(|gate| match next {
                Next::Line(line) if line.trim_ascii().is_empty() => Some(Output::default()),
                Next::Line(line) => Some(gate.client_said(line)),
                Next::TooLong { head, tail } => {
                    let id = message::id_at_either_end(&head, &tail);
                    Some(gate.refuse_client(id.as_deref(), &message::too_large("client")))
                }
                Next::End => None,
            });
            match output.flatten() {
                Some(output) => self.write(to_server, output),
                None => break,
            }
        }
        // The server's input ends only after what is still waiting.
        let has_backlog = |gate: &mut Option<Gate>| gate.as_ref().and_then(Gate::backlog).is_some();
        drop(self.has_backlog.wait_timeout_while(lock(&self.gate), GRACE_IF_BUSY, has_backlog));
        lock(&self.to_server).take();
    }

    fn serve_server(&self, from: Option<OwnedFd>) {
        let Some(mut lines) = from.map(|from| Lines::new(File::from(from))) else { return };
        loop {
            let line = match lines.next() {
                Next::Line(line) if line.trim_ascii().is_empty() => continue,
                Next::Line(line) => self.with_gate(|gate| gate.server_said(line)),
                Next::TooLong { head, tail } => {
                    let (id, refusal) =
                        (message::id_at_either_end(&head, &tail), message::too_large("server"));
                    (self.reporter)(&refusal.to_string());
                    self.with_gate(|gate| Some(gate.fail(id.as_deref(), &refusal).into()))
                }
                Next::End => None,
            };
            let Some(line) = line else { return };
            line.into_iter().for_each(|line| self.tell_client(&line));
        }
    }

    fn serve_backlog(&self, _: Option<OwnedFd>) {
        loop {
            let gate = lock(&self.gate);
            let Some(due) = gate.as_ref().map(Gate::backlog) else { return };
            match due.map(|due| due.saturating_duration_since(Instant::now())) {
                None => drop(self.has_backlog.wait(gate)),
                Some(left) if !left.is_zero() => drop(self.has_backlog.wait_timeout(gate, left)),
                Some(_) => {
                    drop(gate);
                    let to_server = lock(&self.to_server);
                    let output = self.with_gate(Gate::resume);
                    self.has_backlog.notify_all();
                    self.write(to_server, output.unwrap_or_default());
                }
            }
        }
    }

    fn with_gate<T>(&self, work: impl FnOnce(&mut Gate) -> T) -> Option<T> {
        let mut gate = lock(&self.gate);
        let result = work(gate.as_mut()?);
        gate.as_ref()?.backlog().inspect(|_| self.has_backlog.notify_all());
        Some(result)
    }

    /// A side that has stopped listening is noticed elsewhere.
    fn write(&self, mut to_server: MutexGuard<'_, Option<File>>, output: Output<'_>) {
        for line in &output.to_server {
            to_server.iter_mut().for_each(|server| _ = server.write_all(line));
        }
        drop(to_server);
        output.to_client.iter().for_each(|line| self.tell_client(line));
    }

    fn tell_client(&self, mut line: &[u8]) {
        let mut client = lock(&self.to_client);
        while !line.is_empty() {
            match client.write(line) {
                Ok(length) => line = line.get(length..).unwrap_or_default(),
                Err(error) if is_transient(&error, client.as_fd(), PollFlags::OUT) => {}
                Err(_) => return,
            }
        }
    }

    /// Whether the client is still there to take answers that it is owed.
    fn is_awaited(&self) -> bool {
        let closed = rustix::event::poll(
            &mut [PollFd::new(&self.client_probe, PollFlags::empty())],
            Some(&Timespec::default()),
        );
        closed == Ok(0) && self.with_gate(|gate| gate.is_busy()) == Some(true)
    }
}

/// A client may hand over a stream that does not block.
struct Blocking(File);

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        loop {
            match self.0.read(buffer) {
                Err(error) if is_transient(&error, self.0.as_fd(), PollFlags::IN) => {}
                result => return result,
            }
        }
    }
}

/// If it is, this waits until there is a point in trying again.
fn is_transient(error: &std::io::Error, fd: BorrowedFd<'_>, flags: PollFlags) -> bool {
    let is_transient = matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
    is_transient.then(|| rustix::event::poll(&mut [PollFd::new(&fd, flags)], None));
    is_transient
}

/// Says each line of a server's standard error, masked and escaped, until that ends.
pub fn relay_diagnostics(from: impl Read, mask: Option<&Mask>, reporter: &Reporter) {
    let (mut from, mut line) = (BufReader::new(from), Vec::new());
    while from
        .by_ref()
        .take(MAX_DIAGNOSTIC as u64)
        .read_until(b'\n', &mut line)
        .is_ok_and(|length| length > 0)
    {
        reporter(&diagnostic(mask.and_then(|mask| mask(&line)).as_ref().unwrap_or(&line)));
        line.clear();
    }
}

fn diagnostic(line: &[u8]) -> String {
    let line = line.trim_ascii_end();
    let parts = line.get(..MAX_DIAGNOSTIC).unwrap_or(line).split(|&byte| byte == b'\t');
    parts.map(records::escape_bytes).collect::<Vec<_>>().join("\t")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
