//! The shim's side: builds one sandbox, and serves the session until that hangs up.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use confine::{Child, Command, Event, Facts, Plan, Stdio, Survey};
use platform::PathWatcher;
use records::{Code, Refusal};
use rustix::event::PollFlags;
use rustix::termios::{self, LocalModes, OptionalActions, Termios};

use crate::after_kill::Watcher;
use crate::channel::Channel;
use crate::protocol::{Change, Opening, Prepare, Reply, Request, StreamKind, VERSION};
use crate::relay::wait_for;
use crate::{reaper, refusal_for, relocate};

/// How soon a covered file is noticed that the host removed and then made again.
const LOOK_AFTER: Duration = Duration::from_millis(100);

/// Serves the session on standard input. When this returns, the sandbox is gone.
pub fn serve() -> Result<(), Refusal> {
    let stdin = io::stdin();
    if rustix::net::sockopt::socket_type(&stdin).is_err() {
        return Err(Refusal::new(
            Code::Usage,
            "airlock-shim is started by Airlock itself",
            "Use `airlock run`.",
        ));
    }
    // Out of the user's job, so that what kills the session leaves us to clean up after it.
    rustix::process::setsid().map_err(Refusal::io("leave the caller's session"))?;
    let socket = stdin.as_fd().try_clone_to_owned().map_err(Refusal::io("reach the session"))?;
    let mut watcher = None;
    let served = serve_session(&Channel(socket.into()), &mut watcher);
    if let Some(watcher) = watcher {
        // Standard input is the same socket, and a session that is waiting on it must not wait on.
        let _ = rustix::net::shutdown(&stdin, rustix::net::Shutdown::Both);
        watcher.wait().map_err(Refusal::io("check the project after a kill"))?;
    }
    match served.map_err(io::Error::downcast) {
        Err(Ok(error)) => Err(Refusal::new(
            Code::ConfineUnavailable,
            refusal_for(error).cause(),
            "The sandbox was killed, so that it has no more than it was promised. Start it again.",
        )),
        // Any other error means that the session is gone, and there is nobody left to tell.
        _ => Ok(()),
    }
}

fn serve_session(requests: &Channel, watcher: &mut Option<Watcher>) -> io::Result<()> {
    let (version, _) = requests.receive::<String>()?;
    if version != VERSION {
        let cause = format!("airlock is version {version}, and airlock-shim is {VERSION}");
        let refusal = Refusal::new(
            Code::ConfineUnavailable,
            cause,
            "Install all three programs again, together.",
        );
        return reply(requests, Err(refusal));
    }
    // While the session is still deciding, if it is.
    let [ordered] = wait_for([Some((requests.as_fd(), PollFlags::IN))], Some(Duration::ZERO))?;
    let survey = ordered.is_empty().then(Survey::take).and_then(Result::ok);
    let (order, fds) = loop {
        match requests.receive()? {
            (Opening::Watch(command), fds) => *watcher = Some(Watcher::new(command, fds)?),
            (Opening::Prepare(order), fds) => break (*order, fds),
        }
    };
    let mut fds = fds.into_iter();
    let changes = Channel(fds.next().ok_or(io::ErrorKind::InvalidData)?.into());
    // If the sandbox's init is killed, and had no namespace to take along, its children come here.
    let orphans = reaper::Orphans::adopt(!order.policy.chosen_backend().has_mounts());
    let mut child = match prepare(order, fds, survey) {
        Ok(child) => child,
        Err(refusal) => return reply(requests, Err(refusal)),
    };
    reply(requests, Ok(child.take_terminal()))?;
    // The sandbox has the user's limit by now. An attendant holds a descriptor for each listener.
    platform::raise_descriptor_limit();

    let (mut running, mut guard) = (true, None);
    let mut path_watcher = PathWatcher::new(child.covered(), LOOK_AFTER);
    let mounts = child.mount_table().map_err(io::Error::other)?;
    loop {
        let inputs =
            [Some(requests.as_fd()), Some(changes.as_fd()), running.then(|| child.as_fd())];
        let [a, b, c] = inputs.map(|fd| fd.map(|fd| (fd, PollFlags::IN)));
        let table = mounts.as_ref().filter(|_| running).map(|it| (it.as_fd(), PollFlags::PRI));
        let files = path_watcher.descriptor().map(|fd| (fd, PollFlags::IN));
        let [asked, hung_up, changed, uncovered, touched] =
            wait_for([a, b, c, table, files], path_watcher.patience())?;
        if (path_watcher.is_due(!touched.is_empty()) || !uncovered.is_empty()) && running {
            // If this fails the sandbox dies, rather than go on with less than it was promised.
            child.restore_covers(!uncovered.is_empty()).map_err(io::Error::other)?;
        }
        if !hung_up.is_empty() {
            return Ok(());
        } else if !changed.is_empty() {
            match child.next_event().map_err(io::Error::other)? {
                Event::Stopped(signal) => changes.send(&Change::Stopped(signal), &[])?,
                Event::Exited(status) => {
                    running = false;
                    orphans.end();
                    changes.send(&Change::Exited(status.into_raw()), &[])?;
                }
                _ => {}
            }
        } else if !asked.is_empty() {
            let (request, mut fds) = requests.receive()?;
            reply(requests, answer(&request, fds.pop(), &mut child, &mut guard))?;
            if let Request::RestoreCovers(path) = request {
                requests.send(&child.times_restored(path.as_ref()), &[])?;
            }
        }
    }
}

fn prepare(
    order: Prepare,
    mut pipes: impl Iterator<Item = OwnedFd>,
    survey: Option<Survey>,
) -> Result<Child, Refusal> {
    if order.holds_secrets {
        platform::forbid_core_dumps().map_err(Refusal::io("turn off core dumps"))?;
    }
    let [stdin, stdout, stderr] = order.streams.map(|kind| match kind {
        StreamKind::Null => Ok(Stdio::Null),
        StreamKind::Terminal => Ok(Stdio::Terminal),
        StreamKind::Pipe => pipes
            .next()
            .map(Stdio::Fd)
            .ok_or("too many open files")
            .map_err(Refusal::io("receive a stream")),
    });
    let mut command = Command::new("");
    command.current_dir(order.directory).stdio(stdin?, stdout?, stderr?);
    if order.background {
        command.in_background();
    }
    let complete = |command: &mut Command, locate: &dyn Fn(&Path) -> PathBuf| {
        command.program(relocate::argument(&order.program, locate));
        command.args(order.args.iter().map(|it| relocate::argument(it, locate)));
        let tmp = locate(Path::new("/tmp"));
        if tmp != Path::new("/tmp") {
            command.env("TMPDIR", tmp);
        }
        for (name, value) in &order.env {
            command.env(name, relocate::value(value, locate));
        }
    };
    let plan = Facts::gather_after(&order.policy, survey)
        .and_then(|facts| Plan::new(&order.policy, &facts));
    plan.and_then(|plan| plan.prepare_with(command, complete)).map_err(refusal_for)
}

fn answer(
    request: &Request,
    fd: Option<OwnedFd>,
    child: &mut Child,
    guard: &mut Option<TerminalGuard>,
) -> Result<Option<OwnedFd>, Refusal> {
    let done = match *request {
        Request::Start => child.start(),
        Request::Signal(signal, recipient) => child.signal(signal, recipient),
        Request::Kill => child.kill(),
        Request::RestoreCovers(_) => child.restore_covers(true),
        Request::Foreground => child.bring_to_foreground(),
        Request::ListenTcp(address) => return socket(child.listen_tcp(address), address),
        Request::BindUdp(address) => return socket(child.bind_udp(address), address),
        Request::TcpSocket(address) => return socket(child.tcp_socket(address), address),
        Request::Vouch(peer) if child.is_inside(peer) => Ok(()),
        Request::Vouch(_) => {
            return Err(Refusal::new(Code::SessionInvalid, "it is a stranger", ""));
        }
        Request::GuardTerminal | Request::ReleaseTerminal => {
            if let Some(earlier) = guard {
                earlier.saved = None;
            }
            *guard = fd.map(|terminal| TerminalGuard {
                saved: termios::tcgetattr(&terminal).ok(),
                terminal,
            });
            Ok(())
        }
    };
    done.map(|()| None).map_err(refusal_for)
}

fn socket(
    opened: io::Result<impl Into<OwnedFd>>,
    address: std::net::SocketAddr,
) -> Result<Option<OwnedFd>, Refusal> {
    opened.map(|socket| Some(socket.into())).map_err(Refusal::io(format!("listen on {address}")))
}

fn reply(requests: &Channel, answer: Result<Option<OwnedFd>, Refusal>) -> io::Result<()> {
    match answer {
        Ok(fd) => requests.send(&Reply::Ok(()), fd.as_ref().map(AsFd::as_fd).as_slice()),
        Err(refusal) => requests.send(&Reply::Err(refusal), &[]),
    }
}

/// Puts the user's terminal back if the session dies while it has it raw.
struct TerminalGuard {
    terminal: OwnedFd,
    saved: Option<Termios>,
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        // The user's shell may have been quicker. Its line editor leaves signals on; we did not.
        let ours = termios::tcgetattr(&self.terminal)
            .is_ok_and(|now| !now.local_modes.contains(LocalModes::ISIG));
        if let (true, Some(saved)) = (ours, &self.saved) {
            let _ = termios::tcsetattr(&self.terminal, OptionalActions::Now, saved);
        }
    }
}
