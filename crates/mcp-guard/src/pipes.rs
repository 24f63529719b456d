//! The streams between the relay and its two peers.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;

use rustix::event::{PollFd, PollFlags, Timespec};

/// The two streams that connect us to one peer, a client or a server.
#[derive(Debug)]
pub struct PeerStreams {
    /// The stream that we read the peer's messages from.
    pub from: OwnedFd,
    /// The stream that we write messages for the peer to.
    pub to: OwnedFd,
}

/// Makes reads and writes wait, even on a stream that a client has set to non-blocking.
pub(crate) struct BlockingStream(File);

impl BlockingStream {
    pub(crate) fn new(stream: OwnedFd) -> Self {
        Self(stream.into())
    }

    /// Repeats `operation` until it need not wait. `ready` is the event that it waits for.
    fn retry(
        &mut self,
        ready: PollFlags,
        mut operation: impl FnMut(&mut File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match operation(&mut self.0) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
                {
                    wait_for_events(&mut [PollFd::new(&self.0, ready)], None);
                }
                result => return result,
            }
        }
    }
}

impl Read for BlockingStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, |file| file.read(buffer))
    }
}

impl Write for BlockingStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Polls `fds`. If that fails, as when a signal arrives, it returns early with no events set.
pub fn wait_for_events(fds: &mut [PollFd<'_>], timeout: Option<std::time::Duration>) {
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    if let Err(error) = rustix::event::poll(fds, timeout.as_ref()) {
        tracing::trace!(%error, "poll returned early");
    }
}
