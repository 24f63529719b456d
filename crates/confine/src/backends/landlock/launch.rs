//! Builds a sandbox with Landlock. The three functions that make up the sequence are in the order in
//! which they run. The header of [`crate::process`] has the steps around them.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::process::Signal;

use super::network::SocketAccess;
use super::plan::LandlockPlan;
use super::supervisor::SeccompSupervisor;
use super::{processes, rules};
use crate::linux::{privileges, sys};
use crate::process::{CommandSetup, Confinement, Failure, InitProcess, LaunchStep, Terminal};
use crate::staging::HostAccess;
use crate::{Command, Error};

impl LandlockPlan {
    /// Runs in the caller. Returns once init is waiting to start the command.
    pub(crate) fn launch(
        &self,
        host_access: HostAccess,
        command: Command,
    ) -> Result<(InitProcess, SeccompSupervisor), Error> {
        // The terminal comes first, because a rule must name its device.
        let terminal = Terminal::open_on_host(&command)?;

        // The ruleset is built here, because listing directories allocates. Only the command's
        // process enforces it.
        let ruleset = rules::build(self.abi, &host_access, &self.hidden, terminal.as_ref())?;

        let confinement = LandlockConfinement { plan: self, ruleset, terminal };
        let init = InitProcess::launch(&confinement, command)?;
        let LandlockConfinement { ruleset, terminal, .. } = confinement;
        drop(terminal);

        // The supervisor comes last, because it knows the sandbox's processes by init's id.
        let supervisor = SeccompSupervisor::new(self, host_access, init.pid(), ruleset)
            .map_err(Error::step("start the seccomp supervisor"))?;
        Ok((init, supervisor))
    }
}

/// What init and the command's process need, for one launch.
struct LandlockConfinement<'a> {
    plan: &'a LandlockPlan,
    ruleset: OwnedFd,
    terminal: Option<Terminal>,
}

impl Confinement for LandlockConfinement<'_> {
    /// Runs in init. It must not allocate, lock or log.
    fn confine_init(&self, command: &CommandSetup<'_>) -> Result<Option<Terminal>, Failure> {
        // 1. Streams.
        let terminal = command.attach_streams_to_host_terminal(self.host_terminal())?;

        // 2. Orphans. With no PID namespace, the sandbox's processes are init's descendants. So init
        //    must adopt those that lose their parent, and must be able to list them to kill them.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))
            .map_err(LaunchStep::Init.failed())?;
        processes::for_each_child(|_| {}).map_err(LaunchStep::Children.failed())?;

        // 3. Privileges. The command inherits these limits, and needs the first of them to use
        //    Landlock and seccomp.
        rustix::thread::set_no_new_privs(true).map_err(LaunchStep::Privileges.failed())?;
        privileges::drop_capabilities().map_err(LaunchStep::Privileges.failed())?;

        // 4. Tracing. Init has a copy of the caller's memory, and is under no rule.
        privileges::forbid_tracing().map_err(LaunchStep::Privileges.failed())?;

        // 5. Working directory. With no capability left, this fails where the command would.
        command.enter_directory()?;
        Ok(terminal)
    }

    /// Runs in the command's process. It must not allocate, lock or log.
    fn confine_command(&self) -> Result<Option<OwnedFd>, Failure> {
        // 6. If init is killed, it cannot kill the command, so the kernel must.
        rustix::process::set_parent_process_death_signal(Some(Signal::KILL))
            .map_err(LaunchStep::Init.failed())?;

        // 7. Landlock.
        sys::landlock_restrict_self(self.ruleset.as_fd()).map_err(LaunchStep::Landlock.failed())?;

        // 8. Seccomp. It is last because a supervised call would wait until the caller has this
        //    listener.
        let listener = sys::install_notifying_filter(&self.plan.seccomp_filter)
            .map_err(LaunchStep::Seccomp.failed())?;
        Ok(Some(listener))
    }

    fn suspends_sendmsg(&self) -> bool {
        self.plan.socket_access == SocketAccess::Copy
    }

    fn kill_other_processes(&self) {
        processes::kill_descendants();
    }

    fn kept_descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.ruleset.as_fd())
    }

    fn host_terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }
}
