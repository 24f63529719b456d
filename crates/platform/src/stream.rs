//! Tells whether anyone will see what is written to a stream.

use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec};

/// Whether `stream` is a terminal that has been closed, or a pipe that nobody reads.
pub fn has_lost_its_reader(stream: impl AsFd) -> bool {
    let mut polled = [PollFd::new(&stream, PollFlags::OUT)];
    let result = rustix::event::poll(&mut polled, Some(&Timespec::default()));
    let [polled] = polled;
    result.is_err() || polled.revents().intersects(PollFlags::HUP | PollFlags::ERR)
}
