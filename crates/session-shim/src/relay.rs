//! Carries a standard stream to or from a pipe that only the sandbox shares.
//!
//! A sandbox never gets one of the host's own descriptors. Through `/proc/self/fd` it could reopen
//! that in the other direction, and so write into the pipe that a host shell reads its script from.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use platform::Blocking;
use rustix::event::PollFlags;
use rustix::fs::{FileType, SeekFrom};
use rustix::io::{Errno, Result};
use rustix::net::RecvFlags;

use crate::clipboard::{OutputFilter, TerminalFilter};
use crate::fd::{closed, file_type, is_readable_within, pipe, poll, readable, writable, write_all};
use crate::filtered_copy::{LARGE_PIPE, copy_filtered, enlarge_pipe};

const PAGE: usize = 4096;
/// Input is handed over a page at a time, and consumed only once it has been read, until this much
/// has gone. So `while read line; do airlock run ...; done` loses no line.
const EXACT_INPUT: usize = 1 << 20;

/// A thread that carries one stream.
#[derive(Debug)]
pub(crate) struct Relay {
    thread: JoinHandle<Result<()>>,
}

impl Relay {
    /// Feeds a new pipe from `source`, and returns the end to read.
    pub(crate) fn input(source: impl AsFd + Send + 'static) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = input_pipe()?;
        Ok((Self::input_to(source, writer)?, reader))
    }

    /// Feeds an [`input_pipe`] from `source`, and takes no more from that than the pipe's reader does.
    pub(crate) fn input_to(source: impl AsFd + Send + 'static, pipe: OwnedFd) -> io::Result<Self> {
        Self::spawn(move || {
            // A source that cannot be read counts as ended.
            if let Err(error) = feed(source.as_fd(), pipe.as_fd()) {
                tracing::trace!(%error, "stopped relaying standard input");
            }
            Ok(())
        })
    }

    /// Feeds `pipe` from `source` as fast as it goes, for a reader that will take it all.
    pub(crate) fn bulk_input_to(
        source: impl AsFd + Send + 'static,
        pipe: OwnedFd,
    ) -> io::Result<Self> {
        Self::spawn(move || copy(source.as_fd(), pipe.as_fd()))
    }

    /// Drains a new pipe into `sink`, and returns the end to write.
    pub(crate) fn output(
        sink: BorrowedFd<'static>,
        filter: TerminalFilter,
    ) -> io::Result<(Self, OwnedFd)> {
        let (reader, writer) = pipe()?;
        Ok((Self::output_from(reader, sink, filter)?, writer))
    }

    /// Drains `pipe` into `sink`. Only a terminal is filtered: a file or a pipe may carry any data.
    pub(crate) fn output_from(
        pipe: OwnedFd,
        sink: BorrowedFd<'static>,
        filter: TerminalFilter,
    ) -> io::Result<Self> {
        if filter == TerminalFilter::On && rustix::termios::isatty(sink) {
            let terminal = sink.try_clone_to_owned()?;
            return Self::spawn(move || copy_filtered(pipe, terminal, OutputFilter::default()));
        }
        Self::spawn(move || copy(pipe.as_fd(), sink))
    }

    /// Waits for the stream to end. A reader that left early is no error.
    pub(crate) fn finish(self) -> io::Result<()> {
        match self.thread.join() {
            Ok(Ok(()) | Err(Errno::PIPE | Errno::CONNRESET)) => Ok(()),
            Ok(Err(errno)) => Err(errno.into()),
            Err(_) => Err(io::Error::other("the relay crashed")),
        }
    }

    fn spawn(work: impl FnOnce() -> Result<()> + Send + 'static) -> io::Result<Self> {
        Ok(Self { thread: thread::Builder::new().name("relay".into()).spawn(work)? })
    }
}

/// Opens a pipe with room for one page, which is therefore writable only when it is empty. Returns
/// its reading end and its writing end.
pub(crate) fn input_pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe()?;
    platform::resize_pipe(&writer, PAGE)?;
    Ok((reader, writer))
}

/// Copies `source` to an [`input_pipe`], as [`EXACT_INPUT`] describes.
fn feed(source: BorrowedFd<'_>, sink: BorrowedFd<'_>) -> Result<()> {
    let source_type = file_type(source)?;
    let can_peek = platform::HAS_SPLICE
        && matches!(source_type, FileType::Fifo | FileType::RegularFile | FileType::Socket);
    let mut page = [0; PAGE];
    let mut total = 0;
    while can_peek && total < EXACT_INPUT {
        wait_for_input(source, sink)?;
        let offered = match peek(source_type, source, sink, &mut page) {
            Ok(0) => return Ok(()),
            Err(Errno::AGAIN | Errno::INTR) => continue,
            offered => offered?,
        };

        // The pipe is writable again once its reader has taken everything, or has gone.
        let [sink_events] = poll([writable(&sink)], None)?;
        if sink_events.contains(PollFlags::ERR) {
            let unread = rustix::io::ioctl_fionread(sink)? as usize;
            return consume(source, offered.saturating_sub(unread), &mut page);
        }
        consume(source, offered, &mut page)?;
        total += offered;
    }
    enlarge_pipe(sink);
    copy(source, sink)
}

/// Copies the next bytes of `source` to `sink`, and leaves them in `source`. Returns how many.
fn peek(
    source_type: FileType,
    source: BorrowedFd<'_>,
    sink: BorrowedFd<'_>,
    page: &mut [u8],
) -> Result<usize> {
    let length = match source_type {
        FileType::Fifo => return platform::tee(source, sink, page.len()),
        FileType::Socket => {
            let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
            let (length, _) = rustix::net::recv(source, &mut *page, flags)?;
            length
        }
        _ => {
            let offset = rustix::fs::seek(source, SeekFrom::Current(0))?;
            rustix::io::pread(source, &mut *page, offset)?
        }
    };
    write_all(sink, page.get(..length).unwrap_or_default())?;
    Ok(length)
}

/// Takes `count` bytes out of `source`, and drops them.
fn consume(source: BorrowedFd<'_>, count: usize, page: &mut [u8]) -> Result<()> {
    // Another reader of the same source may have taken the bytes meanwhile.
    let has_input = is_readable_within(&source, Duration::ZERO)?;
    if has_input
        && count > 0
        && let Some(buffer) = page.get_mut(..count)
    {
        rustix::io::read(source, buffer)?;
    }
    Ok(())
}

/// Copies until `source` ends or `sink` closes.
fn copy(source: BorrowedFd<'_>, sink: BorrowedFd<'_>) -> Result<()> {
    // A splice into a file would race other writers for its offset, so only pipes are spliced.
    let are_pipes = file_type(source)? == FileType::Fifo && file_type(sink)? == FileType::Fifo;
    let mut buffer = Vec::new();
    loop {
        wait_for_input(source, sink)?;
        let moved = if are_pipes && platform::HAS_SPLICE {
            platform::splice_pipe(source, sink, LARGE_PIPE, Blocking::Yes)
        } else {
            read_and_write(source, sink, &mut buffer)
        };
        match moved {
            Ok(0) => return Ok(()),
            Ok(_) | Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => {
                poll([writable(&sink)], None)?;
            }
            Err(errno) => return Err(errno),
        }
    }
}

fn read_and_write(
    source: BorrowedFd<'_>,
    sink: BorrowedFd<'_>,
    buffer: &mut Vec<u8>,
) -> Result<usize> {
    buffer.clear();
    buffer.reserve(LARGE_PIPE);
    let length = rustix::io::read(source, rustix::buffer::spare_capacity(&mut *buffer))?;
    write_all(sink, buffer)?;
    Ok(length)
}

/// Waits until `source` has input or has ended, or fails once nobody reads `sink`.
fn wait_for_input(source: BorrowedFd<'_>, sink: BorrowedFd<'_>) -> Result<()> {
    let [_, sink_events] = poll([readable(&source), closed(&sink)], None)?;
    if sink_events.is_empty() { Ok(()) } else { Err(Errno::PIPE) }
}
