//! The process that puts back a sandbox's overmounts.
//!
//! Init has given up the right to mount. So the caller forks a *remounter*, which joins the sandbox's
//! user and mount namespaces and waits there. It stays outside the PID namespace, and nothing inside
//! can see it. It acts as soon as the table of mounts changes, to keep the gap short.

use std::convert::Infallible;
use std::os::fd::{AsFd, OwnedFd};

use nix::sys::signal::SigSet;
use rustix::event::{PollFd, PollFlags};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::mount_step::Mount;
use super::new_root::NewRoot;
use crate::process::channel::Channel;
use crate::process::descriptors::duplicate;
use crate::process::message::{Message, ProcFile};
use crate::process::{InitProcess, LaunchStep, sys};

/// The caller's handle to a remounter. Dropping it kills the process.
#[derive(Debug)]
pub(super) struct Remounter {
    process: sys::ForkedProcess,
    channel: Channel,
    /// The error with which the process exited. It is sent once, so it is kept for later checks.
    failure: Option<Errno>,
}

/// The descriptors through which the remounter joins a sandbox.
struct SandboxDescriptors {
    mount_table: OwnedFd,
    user_namespace: OwnedFd,
    mount_namespace: OwnedFd,
    /// The directory at which the mounts' targets start, if that is not the root.
    base: Option<OwnedFd>,
}

impl Remounter {
    /// Forks a remounter that keeps `mounts` in place in the sandbox of `init`. Their targets start
    /// at the directory `base`, or else at the root.
    pub(super) fn spawn(
        init: &InitProcess,
        mounts: &[&Mount],
        base: Option<&OwnedFd>,
    ) -> Result<Self> {
        let sandbox = SandboxDescriptors {
            base: base.map(duplicate).transpose()?,
            mount_table: init.request_descriptor(Message::Open(ProcFile::MountTable))?,
            user_namespace: init.request_descriptor(Message::Open(ProcFile::UserNamespace))?,
            mount_namespace: init.request_descriptor(Message::Open(ProcFile::MountNamespace))?,
        };
        let (channel, to_caller) = Channel::pair()?;
        let process = sys::fork(sys::NO_NAMESPACES, || {
            let Err(errno) = serve(mounts, &sandbox, &to_caller);
            to_caller.send_best_effort(Message::Failed(LaunchStep::Mount.failed()(errno)));
            libc::EXIT_FAILURE
        })?;
        tracing::debug!(
            pid = process.pid.as_raw_pid(),
            mounts = mounts.len(),
            "forked a remounter"
        );
        Ok(Self { process, channel, failure: None })
    }

    /// Asks the remounter to check every mount now. If it has exited, the request is lost, and
    /// [`next_remounted`](Self::next_remounted) reads why it did.
    pub(super) fn request_check(&self) {
        self.channel.send_best_effort(Message::CheckMounts);
    }

    /// The index of the next mount that has been put back, or `None` once the check is complete.
    pub(super) fn next_remounted(&mut self) -> Result<Option<usize>> {
        match self.channel.receive() {
            Ok((Message::Remounted(index), _)) => return Ok(Some(index)),
            Ok((Message::Done, _)) => return Ok(None),
            Ok((Message::Failed(failure), _)) => self.failure = Some(failure.errno),
            Ok(_) | Err(_) => {}
        }
        match self.failure {
            // These two would be taken to mean that the sandbox has ended.
            None | Some(Errno::PIPE | Errno::CONNRESET) => Err(Errno::SRCH),
            Some(errno) => Err(errno),
        }
    }
}

impl Drop for Remounter {
    fn drop(&mut self) {
        if let Err(error) = self.process.kill().and_then(|()| self.process.wait()) {
            tracing::debug!(%error, "the remounter was gone already");
        }
    }
}

/// The remounter's whole life, which lasts until a mount fails or the caller is gone. It runs after a
/// fork, so it must not allocate, lock or log.
fn serve(mounts: &[&Mount], sandbox: &SandboxDescriptors, caller: &Channel) -> Result<Infallible> {
    SigSet::all().thread_block().map_err(sys::from_nix)?;
    // The user namespace comes first, because it gives the capability to join the other.
    move_into_link_name_space(sandbox.user_namespace.as_fd(), Some(LinkNameSpaceType::User))?;
    move_into_link_name_space(sandbox.mount_namespace.as_fd(), Some(LinkNameSpaceType::Mount))?;
    let mount_table = sandbox.mount_table.as_fd();
    let base = sandbox.base.as_ref().map(AsFd::as_fd);
    sys::close_all_except([Some(mount_table), Some(caller.as_fd()), base])?;
    let root = NewRoot::current()?;
    let base = match base {
        Some(directory) => NewRoot::at(duplicate(directory)?),
        None => NewRoot::current()?,
    };

    loop {
        let mut polled =
            [PollFd::new(&mount_table, PollFlags::PRI), PollFd::new(caller, PollFlags::IN)];
        retry_on_intr(|| rustix::event::poll(&mut polled, None))?;
        let [_, has_request] = polled.map(|fd| !fd.revents().is_empty());
        if has_request {
            caller.receive()?;
        }

        for (index, mount) in mounts.iter().enumerate() {
            if base.mount_if_missing(mount, &root)? {
                caller.send(Message::Remounted(index), None)?;
            }
        }
        if has_request {
            caller.send(Message::Done, None)?;
        }
    }
}
