//! The shim's side: answers the session's requests, once the sandbox is built.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use confine::{Child, JoinId};
use records::{Code, Refusal};

use crate::after_kill::KillHandler;
use crate::channel::Channel;
use crate::protocol::{Reply, Request, StateChange, StateReport};
use crate::refusals::refusal_for;
use crate::terminal_guard::TerminalGuard;

/// The answer to a request, with the descriptors that go with it.
type Answer = Result<Vec<OwnedFd>, Refusal>;

/// What the shim keeps between requests.
pub(crate) struct RequestServer<'a> {
    pub(crate) requests: &'a Channel,
    kill_handlers: &'a mut Vec<KillHandler>,
    terminal_guard: Option<TerminalGuard>,
    /// Where to report the exit of each process that has joined.
    joined: BTreeMap<JoinId, Channel>,
}

impl<'a> RequestServer<'a> {
    pub(crate) fn new(requests: &'a Channel, kill_handlers: &'a mut Vec<KillHandler>) -> Self {
        Self { requests, kill_handlers, terminal_guard: None, joined: BTreeMap::new() }
    }

    /// Carries out one request, and replies. It fails only if the session is gone.
    pub(crate) fn serve(
        &mut self,
        request: Request,
        fds: Vec<OwnedFd>,
        child: &mut Child,
    ) -> io::Result<()> {
        match request {
            Request::Join => match self.join(fds, child) {
                Ok(id) => {
                    reply(self.requests, Ok(Vec::new()))?;
                    self.requests.send(&id, &[])
                }
                Err(refusal) => reply(self.requests, Err(refusal)),
            },
            Request::RestoreMounts(path) => {
                let restored = child.restore_covers(true).map_err(refusal_for);
                reply(self.requests, restored.map(|()| Vec::new()))?;
                self.requests.send(&child.times_restored(path.as_ref()), &[])
            }
            other => reply(self.requests, self.answer(other, fds, child)),
        }
    }

    pub(crate) fn report_exit_of(&mut self, id: JoinId, status: ExitStatus) {
        let change = StateChange::Exited(status.into_raw());
        if let Some(channel) = self.joined.remove(&id)
            && let Err(error) = channel.send(&StateReport { change, ended_jobs: Vec::new() }, &[])
        {
            tracing::debug!(%error, "nobody waits for a process that had joined");
        }
    }

    /// Closes their channels, which says that they have died with the sandbox.
    pub(crate) fn forget_joined(&mut self) {
        self.joined.clear();
    }

    fn join(&mut self, fds: Vec<OwnedFd>, child: &mut Child) -> Result<JoinId, Refusal> {
        let [stdin, changes] = <[OwnedFd; 2]>::try_from(fds)
            .map_err(|_| Refusal::io("receive a stream")("too many open files"))?;
        let id = child.join(stdin).map_err(refusal_for)?;
        self.joined.insert(id, Channel::new(changes.into()));
        Ok(id)
    }

    fn answer(&mut self, request: Request, mut fds: Vec<OwnedFd>, child: &mut Child) -> Answer {
        match request {
            Request::Start => child.start().map_err(refusal_for)?,
            Request::Signal(signal, recipient) => {
                child.signal(signal, recipient).map_err(refusal_for)?;
            }
            Request::SignalJoined(id, signal, recipient) => {
                child.signal_joined(id, signal, recipient).map_err(refusal_for)?;
            }
            Request::Kill => child.kill().map_err(refusal_for)?,
            Request::Widen(rules) => child.widen(&rules).map_err(refusal_for)?,
            Request::CheckWidening(rules) => child.check_widening(&rules).map_err(refusal_for)?,
            Request::BringToForeground => child.bring_to_foreground().map_err(refusal_for)?,
            Request::ListenTcp(address) => return with_socket(child.listen_tcp(address), address),
            Request::BindUdp(address) => return with_socket(child.bind_udp(address), address),
            Request::TcpSocket(address) => return with_socket(child.tcp_socket(address), address),
            Request::OpenTerminal => {
                let terminal = child.open_terminal().map_err(refusal_for)?;
                return Ok(vec![terminal.device, terminal.controller]);
            }
            Request::CheckOwnAddress(address) => {
                if !child.is_own_address(address) {
                    let cause = "the sandbox does not listen there";
                    return Err(Refusal::new(Code::HostDenied, cause, ""));
                }
            }
            Request::CheckPeer(peer) => {
                if !child.is_inside(peer) {
                    tracing::debug!(%peer, "a connection did not come from the sandbox");
                    let cause = "the peer is not in the sandbox";
                    return Err(Refusal::new(Code::SessionInvalid, cause, ""));
                }
            }
            Request::GuardTerminal | Request::ReleaseTerminal => {
                TerminalGuard::replace(&mut self.terminal_guard, fds.pop());
            }
            Request::RunIfKilled(command) => {
                let handler = KillHandler::new(command, fds);
                self.kill_handlers.push(handler.map_err(Refusal::io("prepare for a kill"))?);
            }
            // These have a second message, so `serve` has answered them.
            Request::Join | Request::RestoreMounts(_) => {}
        }
        Ok(Vec::new())
    }
}

fn with_socket(opened: io::Result<impl Into<OwnedFd>>, address: SocketAddr) -> Answer {
    let socket = opened.map_err(Refusal::io(format!("listen on {address}")))?;
    Ok(vec![socket.into()])
}

pub(crate) fn reply(requests: &Channel, answer: Answer) -> io::Result<()> {
    match answer {
        Ok(fds) => requests.send(&Reply::Ok(()), &Vec::from_iter(fds.iter().map(AsFd::as_fd))),
        Err(refusal) => requests.send(&Reply::Err(refusal), &[]),
    }
}
