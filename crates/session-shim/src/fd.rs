//! Waiting on descriptors, writing to them, and telling them apart.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::FileType;
use rustix::io::{Errno, Result};

/// A descriptor and the events to wait for on it. [`poll`] skips `None`.
pub(crate) type PollEntry<'a> = Option<(BorrowedFd<'a>, PollFlags)>;

/// Waits for `fd` to have input, or to end.
pub(crate) fn readable(fd: &impl AsFd) -> PollEntry<'_> {
    Some((fd.as_fd(), PollFlags::IN))
}

/// Waits for `fd` to have room.
pub(crate) fn writable(fd: &impl AsFd) -> PollEntry<'_> {
    Some((fd.as_fd(), PollFlags::OUT))
}

/// Waits only for the other end of `fd` to close, which `poll(2)` reports unasked.
pub(crate) fn closed(fd: &impl AsFd) -> PollEntry<'_> {
    Some((fd.as_fd(), PollFlags::empty()))
}

/// Polls the entries that are present, and returns what happened to each.
pub(crate) fn poll<const N: usize>(
    entries: [PollEntry<'_>; N],
    timeout: Option<Duration>,
) -> Result<[PollFlags; N]> {
    let mut polled = Vec::with_capacity(N);
    for &(fd, flags) in entries.iter().flatten() {
        polled.push(PollFd::from_borrowed_fd(fd, flags));
    }
    // A timeout that is too long to express is as good as none.
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, timeout.as_ref()))?;

    let mut events = polled.iter().map(PollFd::revents);
    Ok(entries.map(|entry| match entry {
        Some(_) => events.next().unwrap_or(PollFlags::empty()),
        None => PollFlags::empty(),
    }))
}

/// Whether `fd` has input, or has ended, within `timeout`.
pub(crate) fn is_readable_within(fd: &impl AsFd, timeout: Duration) -> Result<bool> {
    let [events] = poll([readable(fd)], Some(timeout))?;
    Ok(!events.is_empty())
}

/// Writes all of `bytes`, whether or not another program has left `sink` non-blocking.
pub(crate) fn write_all(sink: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(sink, bytes) {
            Ok(written) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(Errno::AGAIN | Errno::INTR) => {
                poll([writable(&sink)], None)?;
            }
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}

/// Opens a pipe, and returns its reading end and its writing end.
pub(crate) fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = io::pipe()?;
    Ok((reader.into(), writer.into()))
}

pub(crate) fn file_type(fd: BorrowedFd<'_>) -> Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(fd)?.st_mode))
}

/// Whether two descriptors lead to one file, as standard output and error do after `2>&1`.
pub(crate) fn is_same_file(first: BorrowedFd<'_>, second: BorrowedFd<'_>) -> Result<bool> {
    let first = rustix::fs::fstat(first)?;
    let second = rustix::fs::fstat(second)?;
    Ok(platform::identity(&first) == platform::identity(&second))
}
