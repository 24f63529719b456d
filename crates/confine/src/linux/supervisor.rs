//! The thread that answers the system calls which a seccomp filter cannot judge.
//!
//! A call is never handed back to the kernel after a check of memory, because the sandbox could
//! change that memory in between. The supervisor makes the call itself, with the copy that it checked.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result, retry_on_intr};

use super::notification::{Notification, Response};
use super::{privileges, sys};

/// How many calls may be in threads of their own. Each holds two descriptors of this process too.
const MAX_WORKERS: usize = 256;
static WORKERS: AtomicUsize = AtomicUsize::new(0);

/// Starts a thread that passes each call from `listener` to `handle`, until the last process of the
/// sandbox has gone. If the thread ends sooner, the kernel fails their calls.
pub(crate) fn spawn(
    listener: OwnedFd,
    handle: impl Fn(Notification) + Send + 'static,
) -> io::Result<()> {
    let listener = Arc::new(listener);
    std::thread::Builder::new().name("supervisor".into()).spawn(move || {
        if let Err(error) = serve(&listener, handle) {
            tracing::debug!(%error, "the seccomp supervisor has failed");
        }
    })?;
    Ok(())
}

fn serve(listener: &Arc<OwnedFd>, handle: impl Fn(Notification)) -> Result<()> {
    // This thread acts for the sandbox, so it must have no more rights than that.
    privileges::drop_capabilities()?;
    if let Err(error) = sys::wake_up_synchronously(listener.as_fd()) {
        tracing::debug!(%error, "supervised calls are slower on this kernel");
    }
    loop {
        let mut polled = [PollFd::new(&**listener, PollFlags::IN)];
        retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
        // The listener hangs up when no process is left under its filter.
        if !polled.iter().any(|fd| fd.revents().contains(PollFlags::IN)) {
            return Ok(());
        }
        match Notification::receive(listener) {
            Ok(call) => handle(call),
            // The call may have been interrupted since the poll.
            Err(error) => tracing::trace!(%error, "could not receive a supervised call"),
        }
    }
}

/// Answers a call to `connect` with the function `connect`. A blocking socket may have to wait for
/// its peer, and gets a thread of its own so that other calls need not wait too.
pub(crate) fn respond_to_connect(
    call: Notification,
    socket: Result<OwnedFd>,
    connect: impl FnOnce(&Notification, OwnedFd) -> Result<Response> + Send + 'static,
) {
    let socket = match socket {
        Ok(socket) => socket,
        Err(errno) => return call.respond(Err(errno)),
    };
    // A sandbox that clears the flag meanwhile holds up only its own calls, since no other sandbox
    // shares this thread.
    if rustix::fs::fcntl_getfl(&socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK)) {
        call.respond(connect(&call, socket));
    } else {
        respond_in_new_thread(call, |call| connect(call, socket));
    }
}

/// Answers a call from a thread of its own, or with `EAGAIN` if there can be no more threads.
pub(crate) fn respond_in_new_thread(
    call: Notification,
    handle: impl FnOnce(&Notification) -> Result<Response> + Send + 'static,
) {
    let call = Arc::new(call);
    let workers_call = Arc::clone(&call);
    let work = move || {
        let response = handle(&workers_call);
        // The slot is freed first, so that the target's next call finds it free.
        WORKERS.fetch_sub(1, Ordering::Relaxed);
        workers_call.respond(response);
    };

    let has_room = WORKERS.fetch_add(1, Ordering::Relaxed) < MAX_WORKERS;
    if has_room && std::thread::Builder::new().spawn(work).is_ok() {
        return;
    }
    WORKERS.fetch_sub(1, Ordering::Relaxed);
    tracing::debug!(has_room, "no thread is free for a supervised call");
    call.respond(Err(Errno::AGAIN));
}

/// Locks state that the supervisor's threads share. One that panicked does not stop the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
