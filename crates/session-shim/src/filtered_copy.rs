//! Copies a pipe's contents through a filter, such as the one that masks secrets in a tool's output.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use records::StreamFilter;
use rustix::event::PollFlags;
use rustix::io::{Errno, Result};

use crate::fd::{closed, poll, readable, write_all};

/// Small enough to stay in the processor's cache between reading, filtering and writing.
const CHUNK: usize = 64 * 1024;
/// The size of a pipe that carries a large stream.
pub(crate) const LARGE_PIPE: usize = 256 * 1024;

/// Reads no faster than `sink` is drained, and fails with `EPIPE` when nobody reads that any more.
pub(crate) fn copy_filtered(
    source: OwnedFd,
    sink: OwnedFd,
    mut filter: impl StreamFilter,
) -> Result<()> {
    let mut input = Vec::new();
    let mut output = Vec::new();
    let mut are_pipes_enlarged = false;
    loop {
        let [source_events, sink_events] =
            poll([readable(&source), closed(&sink)], filter.idle_timeout())?;
        if !sink_events.is_empty() {
            return Err(Errno::PIPE);
        }

        input.clear();
        output.clear();
        if source_events.is_empty() {
            filter.release(&mut output);
        } else {
            let available = rustix::io::ioctl_fionread(&source)? as usize;
            if available == 0 && source_events.contains(PollFlags::HUP) {
                filter.finish(&mut output);
                return write_all(sink.as_fd(), &output);
            }
            input.reserve(available.clamp(1, CHUNK));
            rustix::io::read(&source, rustix::buffer::spare_capacity(&mut input))?;
            filter.push(&input, &mut output);
        }

        // Only a stream that needs large pipes gets them: a user's pipes share one allowance of memory.
        if input.len() >= CHUNK / 2 && !are_pipes_enlarged {
            enlarge_pipe(source.as_fd());
            enlarge_pipe(sink.as_fd());
            are_pipes_enlarged = true;
        }
        write_all(sink.as_fd(), &output)?;
    }
}

/// Makes a pipe faster, if the system lets it.
pub(crate) fn enlarge_pipe(pipe: BorrowedFd<'_>) {
    if let Err(error) = platform::resize_pipe(pipe, LARGE_PIPE) {
        tracing::trace!(%error, "could not enlarge a pipe");
    }
}
