//! The thread that answers for the calls which a filter cannot judge.
//!
//! A call never goes on after a check of memory that the sandbox can change. The thread makes it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::call::{Answer, Call, link_to};
use super::sys;

/// How many calls may wait for a peer. Each holds a thread and two descriptors of this process.
const MAX_WAITING: usize = 256;
static WAITING: AtomicUsize = AtomicUsize::new(0);

/// Serves until the last process of the sandbox has gone. If it ends sooner, their calls fail.
pub(crate) fn start(listener: OwnedFd, attend: impl Fn(Call) + Send + 'static) -> io::Result<()> {
    let listener = Arc::new(listener);
    let serve = move || {
        // It acts for the sandbox, so it has no more rights than that.
        super::drop_capabilities()?;
        loop {
            let mut ready = [PollFd::new(&*listener, PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut ready, None))?;
            if !ready.iter().any(|it| it.revents().contains(PollFlags::IN)) {
                return Result::Ok(());
            }
            // The caller may have been interrupted since.
            let Ok(notice) = sys::receive(listener.as_fd()) else { continue };
            let (id, thread, number, args) =
                (notice.id, notice.pid, notice.data.nr.into(), notice.data.args);
            attend(Call { listener: listener.clone(), id, thread, number, args });
        }
    };
    std::thread::Builder::new().name("attendant".into()).spawn(serve).map(drop)
}

/// Answers with `connect`. That may have to wait for its peer, and the others must not wait for it.
pub(crate) fn connect(
    call: Call,
    socket: Result<OwnedFd>,
    connect: impl FnOnce(&Call, OwnedFd) -> Result<Answer> + Send + 'static,
) {
    let socket = match socket {
        Ok(socket) => socket,
        Err(errno) => return call.answer(Err(errno)),
    };
    // A sandbox that clears the flag meanwhile holds up only its own calls: no other shares this thread.
    if rustix::fs::fcntl_getfl(&socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK)) {
        return call.answer(connect(&call, socket));
    }
    aside(call, |call| connect(call, socket));
}

/// Answers from another thread.
pub(crate) fn aside(call: Call, answer: impl FnOnce(&Call) -> Result<Answer> + Send + 'static) {
    let call = Arc::new(call);
    let waiting = call.clone();
    let wait = move || {
        let answer = answer(&waiting);
        WAITING.fetch_sub(1, Relaxed);
        waiting.answer(answer);
    };
    if WAITING.fetch_add(1, Relaxed) >= MAX_WAITING
        || std::thread::Builder::new().spawn(wait).is_err()
    {
        WAITING.fetch_sub(1, Relaxed);
        call.answer(Err(Errno::AGAIN));
    }
}

/// Connects to the socket file that `path` led to, if that `is_allowed`.
pub(crate) fn connect_to_file(
    (call, socket): (&Call, &OwnedFd),
    (path, place): (&[u8], &OwnedFd),
    is_allowed: impl Fn() -> Result<bool>,
) -> Result<()> {
    let connect = || rustix::net::connect(socket, &SocketAddrUnix::new(link_to(place))?);
    let table = || std::fs::read(call.proc("net/unix")).unwrap_or_default();
    if is_allowed()? {
        connect()
    // Some programs remove a socket that refuses, and others try it again, so that must be the truth.
    } else if is_dead(place) || is_yet_to_listen(&table(), path) {
        Err(Errno::CONNREFUSED)
    // It may have begun to listen just now.
    } else if is_allowed()? {
        connect()
    } else {
        Err(Errno::ACCESS)
    }
}

/// Whether a network's table of Unix sockets has one with this file name that is only bound.
fn is_yet_to_listen(table: &[u8], path: &[u8]) -> bool {
    let is_slash = |byte: &u8| *byte == b'/';
    table.split(|byte| *byte == b'\n').any(|line| {
        let columns: Vec<_> = line.split(|it| *it == b' ').filter(|it| !it.is_empty()).collect();
        // No flags, a stream or packets, and not connected.
        matches!(columns[..], [_, _, _, b"00000000", b"0001" | b"0005", b"01", _, .., name]
            if name.rsplit(is_slash).next() == path.rsplit(is_slash).next())
    })
}

/// Whether no socket is bound to this file. A datagram socket finds that out and disturbs nobody.
pub(crate) fn is_dead(place: &OwnedFd) -> bool {
    let probe = || {
        let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
        let probe = rustix::net::socket_with(family, SocketType::DGRAM, flags, None)?;
        rustix::net::connect(probe, &SocketAddrUnix::new(link_to(place))?)
    };
    probe() == Err(Errno::CONNREFUSED)
}

/// Stands in for the pair of datagram sockets that `call` asks for. These too keep each message
/// apart, but can send only to each other. It does not allocate.
pub(crate) fn packet_pair(call: &Call) -> Result<(OwnedFd, OwnedFd)> {
    let flags = call.socket_flags() | SocketFlags::CLOEXEC;
    rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)
}

/// Whether calls can be attended to here. That needs Linux 5.19, and no supervisor above us, such
/// as WSL2 and some container managers have.
pub(crate) fn is_possible() -> bool {
    let is_filtered = rustix::thread::secure_computing_mode()
        != Ok(rustix::thread::SecureComputingMode::Disabled);
    // A filter stays with the thread that installs it.
    let try_out = || {
        let code = (libc::BPF_RET | libc::BPF_K) as u16;
        let allow = seccompiler::sock_filter { code, jt: 0, jf: 0, k: libc::SECCOMP_RET_ALLOW };
        rustix::thread::set_no_new_privs(true)
            .and_then(|()| sys::install_notifying_filter(&[allow]))
    };
    let is_free = || {
        std::thread::Builder::new().spawn(try_out).is_ok_and(|it| matches!(it.join(), Ok(Ok(_))))
    };
    sys::has_notifying_filters() && (!is_filtered || is_free())
}
