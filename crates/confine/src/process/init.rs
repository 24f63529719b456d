//! The sandbox's first process: it starts the command, reaps orphans and serves the caller's requests.
//!
//! Init kills every other process in the sandbox before it exits. It exits as soon as the caller's
//! end of the request channel closes, which is how a sandbox dies with its caller.
//!
//! All of this file runs after the fork, so none of it may allocate, lock, log or unwind.

use std::convert::Infallible;
use std::ffi::c_int;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result as SysResult, retry_on_intr};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, WaitOptions};

use super::channel::Channel;
use super::confinement::{CommandSetup, Confinement};
use super::event::{JoinId, Recipient};
use super::exec::Exec;
use super::failure::{Failure, LaunchStep};
use super::joined::Joined;
use super::message::Message;
use super::terminal::Terminal;
use super::{streams, sys};

/// The exit status of a command's process that could not execute its program, as in a shell.
const EXIT_NOT_EXECUTED: c_int = 127;

/// How long a joining process has to execute its program. The sandbox could stop it before that,
/// and init would then never notice the caller's death.
const JOIN_TIMEOUT: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };

/// Init's state. The caller builds it before the fork.
pub(super) struct Init<'a, C> {
    pub(super) confinement: &'a C,
    pub(super) requests: &'a Channel,
    pub(super) events: &'a Channel,
    pub(super) exec: Exec<'a>,
    /// The program that may join the command.
    pub(super) joiner: Option<Exec<'a>>,
    pub(super) joined: Joined,
    pub(super) starts_in_background: bool,
    pub(super) reports_leftovers: bool,
    /// The command's side of the terminal, once it is attached.
    pub(super) terminal: Option<OwnedFd>,
    /// The command's process, once it has been forked.
    pub(super) command: Option<Pid>,
}

/// What init has learnt by collecting its children.
struct Reaped {
    /// The command's status, if it has just exited.
    command_status: Option<i32>,
    has_children: bool,
}

impl<C: Confinement> Init<'_, C> {
    /// Init's whole life. Returns its exit status. Every signal stays blocked throughout.
    pub(super) fn run(&mut self, setup: &CommandSetup<'_>) -> c_int {
        let outcome = self.confine_and_serve(setup);

        // This comes before the exit is reported, so that the caller never sees a survivor.
        if self.command.is_some() {
            self.confinement.kill_other_processes();
        }

        match outcome {
            Ok(status) => {
                #[expect(clippy::let_underscore_must_use, reason = "the caller is gone")]
                let _ = self.events.send(Message::Exited(status), None);
                libc::EXIT_SUCCESS
            }
            Err(failure) => {
                self.requests.send_best_effort(Message::Failed(failure));
                libc::EXIT_FAILURE
            }
        }
    }

    /// Returns the command's status, as `wait` gave it.
    fn confine_and_serve(&mut self, setup: &CommandSetup<'_>) -> Result<i32, Failure> {
        // The streams are copied into place first, because the next step closes their sources.
        streams::set_given_descriptors(setup.stdio).map_err(LaunchStep::Descriptors.failed())?;

        // An inherited descriptor would be a way out. Besides, a copy of the caller's end of a
        // channel would keep init from seeing the caller die.
        self.close_inherited_descriptors().map_err(LaunchStep::Descriptors.failed())?;

        // The caller's terminal stops being ours, so nothing inside can claim it or signal through
        // it. Only then can the backend attach the sandbox's own.
        rustix::process::setsid().map_err(LaunchStep::Init.failed())?;

        let terminal = self.confinement.confine_init(setup)?;
        self.serve(terminal).map_err(LaunchStep::Init.failed())
    }

    fn close_inherited_descriptors(&self) -> SysResult<()> {
        let terminal = self.confinement.host_terminal();
        sys::close_all_except([
            Some(self.requests.as_fd()),
            Some(self.events.as_fd()),
            self.confinement.kept_descriptor(),
            terminal.map(|terminal| terminal.controller.as_fd()),
            terminal.map(|terminal| terminal.device.as_fd()),
        ])
    }

    /// Tells the caller that the sandbox is ready, and serves it until the command exits. Returns the
    /// command's status. Fails with `EPIPE` when the caller is gone.
    fn serve(&mut self, terminal: Option<Terminal>) -> SysResult<i32> {
        // If the caller ignored SIGCHLD, the kernel would reap the command and discard its status.
        sys::reset_signal(libc::SIGCHLD);
        let child_events = sys::ChildEvents::new()?;

        let controller = terminal.as_ref().map(|terminal| terminal.controller.as_fd());
        self.requests.send(Message::Done, controller)?;
        // The controlling side is the caller's now, and this closes init's copy.
        self.terminal = terminal.map(|terminal| terminal.device);

        // The command's status, while processes that have outlived it still run.
        let mut outlived = None;
        loop {
            let mut polled = [
                PollFd::new(self.requests, PollFlags::IN),
                PollFd::new(&child_events, PollFlags::IN),
            ];
            retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
            let [has_request, has_child_event] = polled.map(|fd| !fd.revents().is_empty());

            if has_child_event {
                child_events.acknowledge()?;
                let Reaped { command_status, has_children } = self.reap_children();
                if let Some(status) = outlived.or(command_status) {
                    // Whoever kills a command expects its children to go too.
                    if !has_children || !self.reports_leftovers || !libc::WIFEXITED(status) {
                        return Ok(status);
                    }
                    if outlived.replace(status).is_none() {
                        self.events.send(Message::Outlived, None)?;
                    }
                }
            }
            if has_request {
                let (request, descriptor) = self.requests.receive()?;
                if let Some(status) = outlived {
                    match request {
                        Message::EndLeftovers => {
                            self.requests.send(Message::Done, None)?;
                            return Ok(status);
                        }
                        // The command's id may be another process's by now.
                        Message::Signal { .. } | Message::Foreground => {
                            self.requests.send(Message::Done, None)?;
                            continue;
                        }
                        _ => {}
                    }
                }
                match self.handle_request(request, descriptor) {
                    Ok(fd) => self.requests.send(Message::Done, fd.as_ref().map(AsFd::as_fd))?,
                    Err(failure) => self.requests.send(Message::Failed(failure), None)?,
                }
            }
        }
    }

    /// Collects every child that has changed state.
    fn reap_children(&mut self) -> Reaped {
        let mut command_status = None;
        loop {
            match rustix::process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                Ok(Some((pid, status))) if Some(pid) == self.command => {
                    match status.stopping_signal() {
                        Some(signal) => self.events.send_best_effort(Message::Stopped(signal)),
                        None => command_status = Some(status.as_raw()),
                    }
                }
                Ok(Some((pid, status))) => {
                    if !status.stopped()
                        && let Some(id) = self.joined.remove(pid)
                    {
                        self.events.send_best_effort(Message::Left(id, status.as_raw()));
                    }
                }
                Ok(None) => return Reaped { command_status, has_children: true },
                Err(_) => return Reaped { command_status, has_children: false },
            }
        }
    }

    /// Returns the descriptor to send with the reply, if there is one.
    fn handle_request(
        &mut self,
        request: Message,
        descriptor: Option<OwnedFd>,
    ) -> Result<Option<OwnedFd>, Failure> {
        let result = match (request, self.command) {
            (Message::Start, None) => return self.start_command(),
            (Message::Join(id), Some(_)) => return self.join(id, descriptor),
            (Message::SignalJoined { id, signal, recipient }, _) => {
                let process = self.joined.pid_of(id);
                process.and_then(|pid| send_signal(pid, signal, recipient)).map(|()| None)
            }
            (Message::OpenTerminal, _) => Terminal::open_controller().map(Some),
            (Message::CreateSocket { is_ipv6, is_stream }, _) => {
                let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
                let kind = if is_stream { SocketType::STREAM } else { SocketType::DGRAM };
                rustix::net::socket(family, kind, None).map(Some)
            }
            (Message::Open(file), _) => {
                let flags = OFlags::RDONLY | OFlags::CLOEXEC;
                rustix::fs::open(file.path(), flags, Mode::empty()).map(Some)
            }
            (Message::Signal { signal, recipient }, Some(command)) => {
                send_signal(command, signal, recipient).map(|()| None)
            }
            (Message::Foreground, Some(command)) => self.set_foreground(command).map(|()| None),
            _ => Err(Errno::INVAL),
        };
        result.map_err(LaunchStep::Init.failed())
    }

    /// Forks the command's process, and waits until it has executed its program. Returns what
    /// [`Confinement::confine_command`] returned there.
    fn start_command(&mut self) -> Result<Option<OwnedFd>, Failure> {
        let (from_command, to_init) = Channel::pair().map_err(LaunchStep::Init.failed())?;
        let forked = sys::fork(sys::NO_NAMESPACES, || {
            let Err(failure) = self.become_command(&to_init);
            to_init.send_best_effort(Message::Failed(failure));
            EXIT_NOT_EXECUTED
        });
        self.command = Some(forked.map_err(LaunchStep::Init.failed())?.pid);
        drop(to_init);

        // The streams are the command's alone from now on, so that its peers see it close them.
        streams::detach().map_err(LaunchStep::Streams.failed())?;
        wait_for_exec(&from_command, None)
    }

    /// Like [`start_command`](Self::start_command), for the joining program.
    fn join(&mut self, id: JoinId, stdin: Option<OwnedFd>) -> Result<Option<OwnedFd>, Failure> {
        let failed = LaunchStep::Init.failed();
        let stdin = stdin.ok_or(Errno::MFILE).map_err(&failed)?;
        self.joined.check_room().map_err(&failed)?;
        let (from_process, to_init) = Channel::pair().map_err(&failed)?;
        let forked = sys::fork(sys::NO_NAMESPACES, || {
            let Err(failure) = self.become_joiner(&stdin, &to_init);
            to_init.send_best_effort(Message::Failed(failure));
            EXIT_NOT_EXECUTED
        });
        let pid = forked.map_err(&failed)?.pid;
        drop(to_init);

        let started = wait_for_exec(&from_process, Some(&JOIN_TIMEOUT));
        match started {
            Ok(_) => self.joined.add(id, pid),
            Err(_) => sys::kill(pid.as_raw_pid(), libc::SIGKILL).map_err(&failed)?,
        }
        started
    }

    /// Runs in the joining process, which gets the command's own limits and a session of its own.
    fn become_joiner(&mut self, stdin: &OwnedFd, to_init: &Channel) -> Result<Infallible, Failure> {
        let failed = LaunchStep::Init.failed();
        rustix::stdio::dup2_stdin(stdin).map_err(&failed)?;
        rustix::process::setsid().map_err(&failed)?;
        // What the command was started to ignore is no concern of another terminal's.
        for signal in 1..=sys::LAST_SIGNAL {
            sys::reset_signal(signal);
        }
        SigSet::empty().thread_set_mask().map_err(sys::from_nix).map_err(&failed)?;
        self.confine_command(to_init)?;

        let joiner = self.joiner.as_mut().ok_or(Errno::INVAL).map_err(&failed)?;
        Err(LaunchStep::Exec.failed()(joiner.run()))
    }

    /// Runs in the command's process, and returns only if the program could not be executed.
    fn become_command(&mut self, to_init: &Channel) -> Result<Infallible, Failure> {
        // This comes while SIGTTOU is still blocked, or taking the terminal would stop the process.
        self.become_job().map_err(LaunchStep::Init.failed())?;
        self.reset_signals().map_err(LaunchStep::Init.failed())?;

        // This comes last, because it may install a filter whose calls nobody answers until the
        // caller has the listener. Our copy is closed, so the command cannot answer them itself.
        self.confine_command(to_init)?;

        Err(LaunchStep::Exec.failed()(self.exec.run()))
    }

    /// Adds the command's own limits, and sends any listener to init.
    fn confine_command(&self, to_init: &Channel) -> Result<(), Failure> {
        #[cfg(target_os = "linux")]
        if self.confinement.suspends_sendmsg() {
            let handover = super::handover::Handover::prepare(to_init);
            let handover = handover.map_err(LaunchStep::Init.failed())?;
            let listener = self.confinement.confine_command()?.ok_or(Errno::BADF);
            let sent = listener.and_then(|listener| handover.send(&listener));
            return sent.map_err(LaunchStep::Init.failed());
        }
        let Some(listener) = self.confinement.confine_command()? else { return Ok(()) };
        to_init.send(Message::Done, Some(listener.as_fd())).map_err(LaunchStep::Init.failed())
    }

    /// Gives the command a process group of its own. The kernel stops a process for job control only
    /// if its group has a parent in another group of the same session, which init then is.
    fn become_job(&self) -> SysResult<()> {
        rustix::process::setpgid(None, None)?;
        if !self.starts_in_background {
            self.set_foreground(rustix::process::getpid())?;
        }
        Ok(())
    }

    /// Removes the caller's signal handlers, and only then unblocks every signal.
    fn reset_signals(&self) -> SysResult<()> {
        for signal in 1..=sys::LAST_SIGNAL {
            // As after `nohup`, an ignored signal stays ignored. But Rust itself ignores SIGPIPE, and
            // a background job must stop to ask for the terminal, even inside a shell's `$(...)`.
            let stops_background_job =
                self.starts_in_background && matches!(signal, libc::SIGTTIN | libc::SIGTTOU);
            if signal == libc::SIGPIPE || stops_background_job {
                sys::reset_signal(signal);
            } else {
                sys::reset_signal_unless_ignored(signal);
            }
        }
        SigSet::empty().thread_set_mask().map_err(sys::from_nix)
    }

    /// Makes `group` the foreground job of the sandbox's terminal, if it has one.
    fn set_foreground(&self, group: Pid) -> SysResult<()> {
        match &self.terminal {
            Some(device) => rustix::termios::tcsetpgrp(device, group),
            None => Ok(()),
        }
    }
}

/// Waits until a forked process has executed its program. Returns its seccomp listener, if it has one.
fn wait_for_exec(
    from_process: &Channel,
    timeout: Option<&Timespec>,
) -> Result<Option<OwnedFd>, Failure> {
    let mut seccomp_listener = None;
    loop {
        let mut polled = [PollFd::new(from_process, PollFlags::IN)];
        let ready = retry_on_intr(|| rustix::event::poll(&mut polled, timeout));
        if ready.map_err(LaunchStep::Init.failed())? == 0 {
            return Err(LaunchStep::Init.failed()(Errno::TIMEDOUT));
        }
        match from_process.receive() {
            Ok((Message::Failed(failure), _)) => return Err(failure),
            Ok((_, fd)) => seccomp_listener = fd,
            // A successful exec closes the channel without a message.
            Err(_) => return Ok(seccomp_listener),
        }
    }
}

fn send_signal(command: Pid, signal: i32, recipient: Recipient) -> SysResult<()> {
    let pid = command.as_raw_pid();
    if recipient == Recipient::Group && sys::kill(-pid, signal).is_ok() {
        return Ok(());
    }
    // A command that has left its process group still gets the signal.
    sys::kill(pid, signal)
}
