//! The two things that this crate does with a kqueue.

use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};

/// A timeout that does not wait.
pub(super) const NO_WAIT: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 0 };

/// Has `queue` report `events` of `subject`: a descriptor, a signal or a process, as `filter` says.
pub(super) fn register(
    queue: &Kqueue,
    subject: i32,
    filter: EventFilter,
    events: FilterFlag,
) -> nix::Result<()> {
    let flags = EvFlags::EV_ADD | EvFlags::EV_CLEAR;
    let change = KEvent::new(subject as usize, filter, flags, events, 0, 0);
    queue.kevent(&[change], &mut [], None)?;
    Ok(())
}

/// Takes one event, if one comes within `timeout`.
pub(super) fn next_event(queue: &Kqueue, timeout: libc::timespec) -> nix::Result<Option<KEvent>> {
    let blank =
        KEvent::new(0, EventFilter::EVFILT_USER, EvFlags::empty(), FilterFlag::empty(), 0, 0);
    let mut events = [blank];
    let count = queue.kevent(&[], &mut events, Some(timeout))?;
    let [event] = events;
    Ok(if count > 0 { Some(event) } else { None })
}
