//! Carries lines between a client and a server, through a [`Gate`] that decides about each.

pub(crate) mod gate;
mod listings;
mod pending;
mod pinning;
mod threads;

use std::io::{self, PipeReader};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use records::{Code, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};

use self::gate::Gate;
use self::threads::{DRAIN_TIMEOUT, Shared};
use crate::message::MAX_MESSAGE;
use crate::pipes::{PeerStreams, wait_for_events};
use crate::settings::RelaySettings;

/// How long a server that owes no response has to exit once the client has gone.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long to wait for the last output of a server that had to be stopped.
const LAST_OUTPUT_TIMEOUT: Duration = Duration::from_millis(500);
/// Larger than the usual pipe, so that a large message crosses in few steps.
const PIPE_SIZE: usize = 256 << 10;

/// Why a relay has nothing more to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ended {
    /// The server closed its output.
    ByServer,
    /// The client has gone, and the server has had time to exit.
    ByClient,
    /// The relay's owner asked it to stop.
    OnRequest,
}

/// A relay that is running.
pub struct Relay {
    shared: Arc<Shared>,
    client_reader: RelayThread,
    server_reader: RelayThread,
    /// A duplicate of the stream to the client, to see the client close it without taking its lock.
    to_client: OwnedFd,
}

/// A thread whose end can be waited for with `poll`.
struct RelayThread {
    handle: JoinHandle<()>,
    /// The thread holds the other end of this pipe, which therefore closes when the thread ends.
    exited: PipeReader,
}

impl Relay {
    /// Reads the pins, and starts to relay.
    pub fn start(
        settings: RelaySettings,
        client: PeerStreams,
        server: PeerStreams,
    ) -> Result<Self, Refusal> {
        tracing::debug!(server = settings.server.name, "starting the relay");
        let gate = Gate::new(settings, MAX_MESSAGE)?;
        Self::spawn_threads(gate, client, server).map_err(Refusal::io("start the relay"))
    }

    /// Waits until the server has ended or should be ended, or until `stop` can be read.
    pub fn wait(&self, stop: BorrowedFd<'_>) -> Ended {
        let mut client_left: Option<Instant> = None;
        loop {
            let mut fds = vec![
                PollFd::new(&self.server_reader.exited, PollFlags::IN),
                PollFd::new(&stop, PollFlags::IN),
            ];
            if client_left.is_none() {
                fds.push(PollFd::new(&self.client_reader.exited, PollFlags::IN));
                fds.push(PollFd::new(&self.to_client, PollFlags::empty()));
                wait_for_events(&mut fds, None);
            } else {
                wait_for_events(&mut fds, Some(EXIT_TIMEOUT));
            }

            match fds.iter().position(|fd| !fd.revents().is_empty()) {
                Some(0) => return Ended::ByServer,
                Some(1) => return Ended::OnRequest,
                Some(_) => client_left = Some(Instant::now()),
                None => {
                    if let Some(left) = client_left
                        && (left.elapsed() >= DRAIN_TIMEOUT || !self.client_awaits_response())
                    {
                        return Ended::ByClient;
                    }
                }
            }
        }
    }

    /// Delivers the server's last output, and fails every request that is left. Call it once the
    /// server is dead. `how` says how it ended. No pin is written after this returns.
    pub fn finish(self, ended: Ended, how: &str) {
        let _span = tracing::debug_span!("finish the relay", ?ended).entered();
        // The wait has a limit, because a client that has stopped reading would block it.
        let timeout = if ended == Ended::ByServer { DRAIN_TIMEOUT } else { LAST_OUTPUT_TIMEOUT };
        let mut fds = [PollFd::new(&self.server_reader.exited, PollFlags::IN)];
        wait_for_events(&mut fds, Some(timeout));
        let Some(mut gate) = self.shared.take_gate() else { return };

        let should_answer = match ended {
            Ended::ByServer => true,
            // If that thread is still running, it is stuck writing to the client.
            Ended::ByClient => self.server_reader.handle.is_finished(),
            Ended::OnRequest => false,
        };
        if should_answer {
            let refusal = Refusal::new(
                Code::ServerFailed,
                format!("the server ended before it answered: {how}"),
                "Look at the client's log of it, and restart it.",
            );
            self.shared.write_to_client(&gate.abandon(&refusal));
        }
    }

    fn spawn_threads(gate: Gate, client: PeerStreams, server: PeerStreams) -> io::Result<Self> {
        for pipe in [&server.from, &client.to] {
            if let Err(error) = platform::resize_pipe(pipe, PIPE_SIZE) {
                tracing::trace!(%error, "could not enlarge a stream, which may be no pipe");
            }
        }
        let to_client = client.to.try_clone()?;
        let shared = Arc::new(Shared::new(gate, client.to, server.to));

        RelayThread::spawn(&shared, Shared::drain_queue)?;
        let server_reader = RelayThread::spawn(&shared, |shared| shared.read_server(server.from))?;
        let client_reader = RelayThread::spawn(&shared, |shared| shared.read_client(client.from))?;
        Ok(Self { shared, client_reader, server_reader, to_client })
    }

    /// Whether the client is owed a response, and is still there to read it.
    fn client_awaits_response(&self) -> bool {
        let mut fds = [PollFd::new(&self.to_client, PollFlags::empty())];
        let is_open = rustix::event::poll(&mut fds, Some(&Timespec::default())) == Ok(0);
        is_open && self.shared.owes_response()
    }
}

impl RelayThread {
    fn spawn(
        shared: &Arc<Shared>,
        work: impl FnOnce(&Shared) + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::clone(shared);
        let (exited, running) = io::pipe()?;
        let handle = thread::Builder::new().name("mcp".into()).spawn(move || {
            work(&shared);
            drop(running);
        })?;
        Ok(Self { handle, exited })
    }
}
