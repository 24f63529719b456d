//! The caller's side of a sandbox: it forks init, and then sends it requests.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::sys::signal::{SigSet, SigmaskHow};
use rustix::io::Errno;
use rustix::net::SocketType;

use super::channel::Channel;
use super::confinement::{CommandSetup, Confinement};
use super::event::{Event, JoinId, Recipient};
use super::exec::{CommandStrings, Exec};
use super::failure::{Failure, LaunchStep};
use super::init::Init;
use super::joined::Joined;
use super::message::Message;
use super::terminal::Terminal;
use super::{streams, sys};
use crate::{Command, Error};

/// A sandbox's init, as the caller sees it. Dropping this ends the sandbox, and waits for that.
#[derive(Debug)]
pub(crate) struct InitProcess {
    process: sys::ForkedProcess,
    /// Whether killing init kills every other process inside.
    has_pid_namespace: bool,
    /// Carries the caller's requests, and init's replies.
    requests: Channel,
    /// Carries the news that the command has stopped or exited.
    events: Channel,
    /// The controlling side of the sandbox's terminal, until the caller takes it.
    terminal: Option<OwnedFd>,
    /// The command's program, for error messages.
    program: OsString,
    exit_status: Option<ExitStatus>,
    times_joined: i32,
}

impl InitProcess {
    /// Forks init, and waits until it has confined itself. The command is not started yet.
    pub(crate) fn launch<C: Confinement>(confinement: &C, command: Command) -> Result<Self, Error> {
        // Init cannot allocate, so all that it needs is built first.
        let strings = CommandStrings::new(&command, &confinement.wrapper())?;
        let joiner = command.joining_command().map(|joiner| CommandStrings::new(&joiner, &[]));
        let joiner = joiner.transpose()?;
        let Command { program, directory, stdio, starts_in_background, reports_leftovers, .. } =
            command;
        let stdio = streams::check(stdio)?;
        let (requests, init_requests) = Channel::pair().map_err(Error::step("open a channel"))?;
        let (events, init_events) = Channel::pair().map_err(Error::step("open a channel"))?;
        let setup = CommandSetup { directory: &strings.directory, stdio: &stdio };
        let mut init = Init {
            confinement,
            requests: &init_requests,
            events: &init_events,
            exec: Exec::new(&strings),
            joiner: joiner.as_ref().map(Exec::new),
            joined: Joined::default(),
            starts_in_background,
            reports_leftovers,
            terminal: None,
            command: None,
        };

        // Init inherits this mask and keeps it, so that none of the caller's handlers runs there.
        let previous_mask = SigSet::all()
            .thread_swap_mask(SigmaskHow::SIG_SETMASK)
            .map_err(Error::step("block signals"))?;
        let forked = sys::fork(C::NAMESPACES, || init.run(&setup));
        previous_mask.thread_set_mask().map_err(Error::step("unblock signals"))?;

        // These are init's now. While we hold its end of a channel, we would not see it die.
        drop(init_requests);
        drop(init_events);
        drop(stdio);

        let process =
            forked.map_err(|errno| confinement.explain(LaunchStep::Namespaces.failed()(errno)))?;
        tracing::debug!(pid = process.pid.as_raw_pid(), "forked the sandbox's init");
        let mut init = Self {
            process,
            has_pid_namespace: C::NAMESPACES != 0,
            requests,
            events,
            terminal: None,
            program,
            exit_status: None,
            times_joined: 0,
        };

        // Init's first message says whether it has confined itself.
        init.terminal = init.receive_reply().map_err(|failure| {
            tracing::debug!(?failure, "init could not build the sandbox");
            match failure.step {
                LaunchStep::Directory => Error::unusable_path(&directory)(failure.errno.into()),
                _ => confinement.explain(failure),
            }
        })?;
        Ok(init)
    }

    /// Returns once the command has been executed, with what [`Confinement::confine_command`] returned.
    pub(crate) fn start_command(&mut self) -> Result<Option<OwnedFd>, Error> {
        self.request(Message::Start).map_err(|failure| {
            tracing::debug!(?failure, "the command did not start");
            let program = self.program.clone();
            match (failure.step, failure.errno) {
                (LaunchStep::Exec, Errno::NOENT) => Error::NotFound(program),
                (LaunchStep::Exec, errno) => Error::NotExecutable { program, cause: errno.into() },
                _ => failure.into(),
            }
        })
    }

    /// Like [`start_command`](Self::start_command), for the joining program.
    pub(crate) fn join(&mut self, stdin: OwnedFd) -> Result<(JoinId, Option<OwnedFd>), Error> {
        streams::check_descriptor(stdin.as_fd())?;
        self.times_joined = self.times_joined.wrapping_add(1);
        let id = JoinId(self.times_joined);
        let sent = self.requests.send(Message::Join(id), Some(stdin.as_fd()));
        let started = sent.and_then(|()| self.receive_reply().map_err(|failure| failure.errno));
        Ok((id, started.map_err(Error::step("join the sandbox"))?))
    }

    pub(crate) fn signal_joined(
        &self,
        id: JoinId,
        signal: i32,
        recipient: Recipient,
    ) -> Result<(), Error> {
        self.request_unless_exited(Message::SignalJoined { id, signal, recipient })
            .map_err(Error::step("signal a process that has joined"))
    }

    /// A new terminal, among those that the sandbox sees.
    pub(crate) fn open_terminal(&self) -> Result<Terminal, Errno> {
        Terminal::with_controller(self.request_descriptor(Message::OpenTerminal)?)
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn pid(&self) -> rustix::process::Pid {
        self.process.pid
    }

    pub(crate) fn take_terminal(&mut self) -> Option<OwnedFd> {
        self.terminal.take()
    }

    /// Becomes readable when [`next_event`](Self::next_event) would not wait.
    pub(crate) fn events(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }

    pub(crate) fn next_event(&mut self) -> Result<Event, Error> {
        if let Some(status) = self.exit_status {
            return Ok(Event::Exited(status));
        }
        let status = match self.events.receive() {
            Ok((Message::Stopped(signal), _)) => return Ok(Event::Stopped(signal)),
            Ok((Message::Outlived, _)) => return Ok(Event::Outlived),
            Ok((Message::Left(id, status), _)) => {
                return Ok(Event::Left(id, ExitStatus::from_raw(status)));
            }
            Ok((Message::Exited(status), _)) => ExitStatus::from_raw(status),
            // Init was killed, or told to end. It can be reaped only after every other process
            // inside, so once it has been, the sandbox is empty.
            Ok(_) | Err(Errno::PIPE) => {
                self.kill_and_wait();
                ExitStatus::from_raw(libc::SIGKILL)
            }
            Err(errno) => return Err(Error::step("wait for the command")(errno)),
        };
        tracing::debug!(%status, "the sandboxed command has ended");
        self.exit_status = Some(status);
        Ok(Event::Exited(status))
    }

    pub(crate) fn signal_command(&self, signal: i32, recipient: Recipient) -> Result<(), Error> {
        self.request_unless_exited(Message::Signal { signal, recipient })
            .map_err(Error::step("signal the command"))
    }

    pub(crate) fn bring_to_foreground(&self) -> Result<(), Error> {
        self.request_unless_exited(Message::Foreground)
            .map_err(Error::step("give the command its terminal"))
    }

    pub(crate) fn end_leftovers(&self) -> Result<(), Error> {
        self.request_unless_exited(Message::EndLeftovers)
            .map_err(Error::step("end what has outlived the command"))
    }

    /// A new socket of init's network namespace, in the family of `address`.
    pub(crate) fn create_socket(
        &self,
        address: SocketAddr,
        kind: SocketType,
    ) -> Result<OwnedFd, Errno> {
        let is_stream = kind == SocketType::STREAM;
        self.request_descriptor(Message::CreateSocket { is_ipv6: address.is_ipv6(), is_stream })
    }

    /// Makes a request that init answers with a descriptor.
    pub(crate) fn request_descriptor(&self, request: Message) -> Result<OwnedFd, Errno> {
        let descriptor = self.request(request).map_err(|failure| failure.errno)?;
        // The kernel drops a descriptor for which we have no room.
        descriptor.ok_or(Errno::MFILE)
    }

    /// Kills every process inside, and does not wait for them.
    pub(crate) fn kill(&self) -> Result<(), Error> {
        let result = if self.has_pid_namespace {
            self.process.kill()
        } else {
            // Init must stay alive to kill the others, which it does when this channel closes.
            self.requests.shut_down()
        };
        match result {
            Ok(()) | Err(Errno::SRCH | Errno::NOTCONN) => Ok(()),
            Err(errno) => Err(Error::step("kill the sandbox")(errno)),
        }
    }

    /// Kills every process inside, and returns once init has exited.
    pub(crate) fn kill_and_wait(&mut self) {
        if let Err(error) = self.kill() {
            tracing::debug!(%error, "could not end the sandbox");
        }
        match self.process.wait() {
            // Init may have been reaped already, by us or by the program around us.
            Ok(_) | Err(Errno::CHILD) => {}
            Err(error) => tracing::debug!(%error, "could not wait for the sandbox's init"),
        }
    }

    /// Makes a request that no longer matters once the command has exited.
    fn request_unless_exited(&self, request: Message) -> Result<(), Errno> {
        match self.request(request).map_err(|failure| failure.errno) {
            Ok(_) | Err(Errno::PIPE | Errno::CONNRESET | Errno::SRCH) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    fn request(&self, request: Message) -> Result<Option<OwnedFd>, Failure> {
        self.requests.send(request, None).map_err(LaunchStep::Init.failed())?;
        self.receive_reply()
    }

    fn receive_reply(&self) -> Result<Option<OwnedFd>, Failure> {
        match self.requests.receive().map_err(LaunchStep::Init.failed())? {
            (Message::Done, fd) => Ok(fd),
            (Message::Failed(failure), _) => Err(failure),
            _ => Err(LaunchStep::Init.failed()(Errno::PROTO)),
        }
    }
}

impl Drop for InitProcess {
    fn drop(&mut self) {
        self.kill_and_wait();
    }
}
