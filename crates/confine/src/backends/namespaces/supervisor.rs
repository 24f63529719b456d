//! The calls that this backend passes to a supervisor, which is a thread of the caller.
//!
//! The caller owns the sandbox's user namespace, and so the supervisor can read any process in it.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use seccompiler::BpfProgram;

use super::groups::Account;
use super::sockets::{self, SocketSupervisor};
use crate::facts::SocketProtection;
use crate::layout::Layout;
use crate::linux::bpf::{self, Verdict};
use crate::linux::{seccomp, supervisor};
use crate::{Error, Facts};

/// The seccomp filter that sends some of the command's calls to a [`NamespacesSupervisor`].
#[derive(Debug, Clone)]
pub(super) struct CommandFilter {
    pub(super) program: BpfProgram,
    /// The host's sockets that the policy allows, if the supervisor must keep it from the others.
    allowed_sockets: Option<Vec<PathBuf>>,
    account: Account,
}

impl CommandFilter {
    /// It is `None` if the kernel does all that is needed.
    pub(super) fn new(layout: &Layout, facts: &Facts) -> Result<Option<Self>, Error> {
        let account =
            Account { uid: facts.uid, gid: facts.gid, other_groups: facts.other_groups.clone() };
        let mut program = BpfProgram::new();
        let mut supervised = Vec::new();
        let mut allowed_sockets = None;
        if facts.socket_protection == SocketProtection::Supervisor {
            let mut denied = seccomp::supervisor_bypasses();
            denied.push(seccomp::unix_datagram_socket());
            bpf::append_table(&mut program, denied, Verdict::Fail(libc::EPERM))?;
            supervised.extend(sockets::supervised_calls());
            allowed_sockets = Some(sockets::allowed_by(layout));
        }
        if !account.other_groups.is_empty() {
            supervised.extend(account.supervised_calls());
        }
        if supervised.is_empty() {
            return Ok(None);
        }
        bpf::append_table(&mut program, supervised, Verdict::Supervise)?;
        Ok(Some(Self { program, allowed_sockets, account }))
    }
}

/// Answers the calls that a [`CommandFilter`] suspends.
#[derive(Debug)]
pub(crate) struct NamespacesSupervisor {
    sockets: Option<Arc<SocketSupervisor>>,
    account: Account,
}

impl NamespacesSupervisor {
    pub(super) fn new(filter: &CommandFilter) -> Result<Self, Error> {
        let sockets = filter.allowed_sockets.as_deref().map(SocketSupervisor::new).transpose()?;
        Ok(Self { sockets: sockets.map(Arc::new), account: filter.account.clone() })
    }

    /// Starts the thread that answers the calls which arrive at `listener`.
    pub(crate) fn start(&self, listener: OwnedFd) -> io::Result<()> {
        let sockets = self.sockets.clone();
        let account = self.account.clone();
        supervisor::spawn(listener, move |call| match (call.syscall, &sockets) {
            (libc::SYS_connect | libc::SYS_listen | libc::SYS_socketpair, Some(sockets)) => {
                sockets.handle(call);
            }
            _ => call.respond(account.change_group(&call)),
        })
    }
}
