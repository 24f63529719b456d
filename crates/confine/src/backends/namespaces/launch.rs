//! Builds a sandbox with namespaces. [`Confinement::confine_init`] below is the whole sequence, and
//! says why each step is where it is. The header of [`crate::process`] has the steps around it.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result as SysResult};
use rustix::process::WaitOptions;

use super::diagnose::{self, HostSettings};
use super::granted::GrantedInodes;
use super::loopback;
use super::new_root::{NewRoot, write_all};
use super::overmounts::Overmounts;
use super::plan::NamespacesPlan;
use super::supervisor::NamespacesSupervisor;
use crate::layout::Layout;
use crate::linux::{self, privileges};
use crate::process::sys::errno::last_errno;
use crate::process::{CommandSetup, Confinement, Failure, InitProcess, LaunchStep, Terminal, sys};
use crate::{Command, Error};

/// What the caller keeps while a sandbox with namespaces runs.
#[derive(Debug)]
pub(crate) struct NamespacesState {
    pub(crate) overmounts: Overmounts,
    pub(crate) supervisor: Option<NamespacesSupervisor>,
    /// What the sandbox sees now, if it can be widened.
    pub(super) layout: Option<Layout>,
    pub(super) granted: GrantedInodes,
    pub(super) times_widened: usize,
}

impl NamespacesPlan {
    /// Runs in the caller. Returns once init is confined, and is waiting to start the command.
    pub(crate) fn launch(&self, command: Command) -> Result<(InitProcess, NamespacesState), Error> {
        self.log();
        let supervisor = self.command_filter.as_ref().map(NamespacesSupervisor::new).transpose()?;
        // This notes what is at each path before it is mounted over, so that a file which the host
        // replaces during the launch is noticed.
        let overmounts = Overmounts::new(&self.mounts.restorable);

        let layout = self.layout.clone();
        let mut granted = GrantedInodes::default();
        if let Some(layout) = &layout {
            granted.note(layout);
        }

        let init = InitProcess::launch(self, command)?;
        Ok((init, NamespacesState { overmounts, supervisor, layout, granted, times_widened: 0 }))
    }
}

impl Confinement for NamespacesPlan {
    /// The new user namespace gives init every capability over the other four, and none on the host.
    const NAMESPACES: i32 = libc::CLONE_NEWUSER
        | libc::CLONE_NEWNS
        | libc::CLONE_NEWPID
        | libc::CLONE_NEWIPC
        | libc::CLONE_NEWNET;

    /// Runs in init, which is PID 1 of the new namespaces. It must not allocate, lock or log.
    fn confine_init(&self, command: &CommandSetup<'_>) -> Result<Option<Terminal>, Failure> {
        // 1. Identity. Nothing can be created in the new root until our ids are mapped.
        self.map_ids().map_err(LaunchStep::Identity.failed())?;

        // 2. Network. This needs capabilities, and a /proc that is still writable.
        loopback::configure(&self.loopback).map_err(LaunchStep::Loopback.failed())?;
        self.allow_low_ports_and_ping();

        // 3. Mounts. Their sources are paths of the host, so its root must still be ours.
        let root = NewRoot::create().map_err(LaunchStep::Root.failed())?;
        for (index, step) in self.mounts.steps.iter().enumerate() {
            root.apply(step).map_err(LaunchStep::Mount.failed_at(index))?;
        }

        // 4. /proc. It comes after the other mounts because it hides the pins among them, and before
        //    the pivot because the kernel allows a new /proc only while the host's is still mounted.
        let mounted = if self.is_proc_read_only {
            root.mount_read_only_proc()
        } else {
            root.mount_writable_proc()
        };
        mounted.map_err(LaunchStep::Proc.failed())?;

        // 5. Pivot. From here on, only what was mounted above can be reached by path.
        root.enter().map_err(LaunchStep::Pivot.failed())?;

        // 6. Streams. They come after the pivot, so that the terminal and /dev/null are the sandbox's.
        let terminal = command.attach_streams_to_new_terminal()?;

        // 7. No new privileges. Without capabilities, seccomp requires this, and it stops a setuid
        //    program from gaining any.
        rustix::thread::set_no_new_privs(true).map_err(LaunchStep::Privileges.failed())?;

        // 8. Landlock. It forbids mounting, so it comes after the pivot. It comes while we still hold
        //    the capabilities to open every path that a rule names.
        if let Some(rules) = &self.landlock {
            rules.enforce().map_err(LaunchStep::Landlock.failed())?;
        }

        // 9. Capabilities. No later step needs one.
        privileges::drop_capabilities().map_err(LaunchStep::Privileges.failed())?;

        // 10. Tracing. Init has a copy of the caller's memory and holds the channels, so nothing
        //     inside may trace it. An undumpable process could not have written its id maps.
        privileges::forbid_tracing().map_err(LaunchStep::Privileges.failed())?;

        // 11. Working directory. With no capability left, this fails where the command would.
        command.enter_directory()?;

        // 12. Seccomp. It is last because it denies calls that the steps above use.
        seccompiler::apply_filter(&self.seccomp_filter)
            .map_err(|_| LaunchStep::Seccomp.failed()(last_errno()))?;
        Ok(terminal)
    }

    /// Runs in the command's process. Init stays outside this filter, so its own calls never wait for
    /// the supervisor.
    fn confine_command(&self) -> Result<Option<OwnedFd>, Failure> {
        let Some(filter) = &self.command_filter else { return Ok(None) };
        let listener = linux::sys::install_notifying_filter(&filter.program)
            .map_err(LaunchStep::Seccomp.failed())?;
        Ok(Some(listener))
    }

    fn kill_other_processes(&self) {
        // From PID 1 of a namespace, -1 means every other process in that namespace. From any other
        // process it would mean all of the user's, hence the check.
        if rustix::process::getpid().is_init() {
            #[expect(clippy::let_underscore_must_use, reason = "it fails if no process is left")]
            let _ = sys::kill(-1, libc::SIGKILL);
        }
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
    }

    fn explain(&self, failure: Failure) -> Error {
        let cause = failure.errno.into();
        // A missing system call is the kernel's fault, and not that of one mount.
        if failure.step == LaunchStep::Mount
            && failure.errno != Errno::NOSYS
            && let Some(step) = self.mounts.steps.get(failure.index)
        {
            return Error::Step { step: step.to_string(), cause };
        }

        let settings = HostSettings::read();
        tracing::debug!(?failure, ?settings, "looking for the cause among the host's settings");
        match diagnose::find_obstacle(failure, &settings) {
            Some(obstacle) => {
                Error::Unavailable { obstacle, step: failure.step.description().into(), cause }
            }
            None => failure.into(),
        }
    }
}

impl NamespacesPlan {
    fn map_ids(&self) -> SysResult<()> {
        // The kernel lets an unprivileged process map a group only once `setgroups` is denied.
        write_file(c"/proc/self/setgroups", b"deny")?;
        write_file(c"/proc/self/uid_map", self.uid_map.as_bytes())?;
        write_file(c"/proc/self/gid_map", self.gid_map.as_bytes())
    }

    /// Lets the sandbox listen on ports below 1024, and use `ping`. Both are harmless in a network
    /// of its own.
    #[expect(
        clippy::let_underscore_must_use,
        reason = "conveniences that a container's read-only /proc/sys refuses, and init cannot log"
    )]
    fn allow_low_ports_and_ping(&self) {
        let _ = write_file(c"/proc/sys/net/ipv4/ip_unprivileged_port_start", b"0");
        let _ =
            write_file(c"/proc/sys/net/ipv4/ping_group_range", self.ping_group_range.as_bytes());
    }
}

fn write_file(path: &CStr, bytes: &[u8]) -> SysResult<()> {
    let file = rustix::fs::open(path, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?;
    write_all(&file, bytes)
}
