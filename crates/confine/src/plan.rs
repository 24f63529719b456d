//! A policy made concrete for one host.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::backends::BackendPlan;
use crate::layout::{self, Entry, Layout};
use crate::policy::Access;
use crate::{Backend, Child, Command, Error, Facts, Policy, Shortfall};

/// Exactly what a sandbox will be. Displaying a plan lists it, one rule to a line.
#[derive(Debug, Clone)]
pub struct Plan {
    layout: Layout,
    pub(crate) backend_plan: BackendPlan,
    shortfalls: Vec<Shortfall>,
}

impl Plan {
    /// Decides how to enforce `policy` on the host that `facts` describes. It does no I/O.
    ///
    /// On Linux, a [`Shortfall`] is an error unless the policy chose its backend by name.
    pub fn new(policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        let _span = tracing::debug_span!("plan").entered();
        tracing::debug!(
            backend = %policy.chosen_backend(),
            requested = %policy.backend,
            landlock_abi = facts.landlock.map(|abi| abi.version()),
            "chose a backend"
        );

        let layout = Layout::new(policy, facts)?;
        let backend_plan = BackendPlan::new(&layout, policy, facts)?;

        let shortfalls = backend_plan.shortfalls(facts);
        for shortfall in &shortfalls {
            tracing::debug!(%shortfall, "the backend falls short");
        }
        // On macOS there is no stronger backend to ask for.
        if policy.backend == Backend::Auto
            && backend_plan.backend() == Backend::Namespaces
            && let Some(shortfall) = shortfalls.first()
        {
            return Err(Error::Shortfall(*shortfall));
        }
        Ok(Self { layout, backend_plan, shortfalls })
    }

    /// The backend that will enforce the plan. Never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        self.backend_plan.backend()
    }

    /// What the backend enforces only in part, on this host.
    pub fn shortfalls(&self) -> &[Shortfall] {
        &self.shortfalls
    }

    /// What the sandbox will find at the real path `path`, and the path whose rule decides that.
    pub fn sight<'a>(&self, path: &'a Path) -> (Sight, &'a Path) {
        let Some((rule_path, entry)) = self.layout.deciding_entry(path) else {
            let visibility = if layout::is_reserved(path) { Sight::Private } else { Sight::Absent };
            return (visibility, path);
        };
        let visibility = match entry {
            Entry::Host { access: Access::Write, .. } => {
                // A directory that is redirected stands for the host's own.
                let is_private_copy = self.layout.source_of(rule_path) != rule_path
                    && !self.layout.redirected.contains(rule_path);
                if is_private_copy { Sight::Private } else { Sight::Writable }
            }
            Entry::Host { access: Access::Read, .. } => Sight::ReadOnly,
            Entry::Hidden(_) => Sight::Hidden,
            _ => Sight::Private,
        };
        (visibility, rule_path)
    }

    /// Builds a sandbox and starts `command` in it.
    pub fn spawn(&self, command: Command) -> Result<Child, Error> {
        let mut child = self.prepare(command)?;
        child.start()?;
        Ok(child)
    }

    /// Builds a sandbox whose command waits for [`Child::start`], so that the caller can open
    /// listeners and set up the terminal first.
    pub fn prepare(&self, command: Command) -> Result<Child, Error> {
        self.prepare_with(command, |_, _| {})
    }

    /// Like [`prepare`](Self::prepare). First, `adjust` may change the command. It is given what
    /// [`Child::locate`] will say.
    pub fn prepare_with(
        &self,
        mut command: Command,
        adjust: impl FnOnce(&mut Command, &dyn Fn(&Path) -> PathBuf),
    ) -> Result<Child, Error> {
        // A backend without mounts keeps the sandbox's own files in a new directory on the host.
        // That comes first, because the command's paths and the backend's rules depend on its name.
        let staged = self.backend_plan.stage()?;
        let locate = |path: &Path| match &staged {
            Some(staged) => staged.locate(path),
            None => path.to_owned(),
        };
        adjust(&mut command, &locate);
        command.directory = locate(&command.directory);

        let (init, backend) = self.backend_plan.launch(staged.as_ref(), command)?;
        Ok(Child::new(init, backend, staged))
    }

    fn write_entry(&self, f: &mut fmt::Formatter<'_>, path: &Path, entry: &Entry) -> fmt::Result {
        match entry {
            Entry::Host { access: Access::Read, .. } => writeln!(f, "read       {path:?}"),
            Entry::Host { access: Access::Write, .. } => {
                let source = self.layout.source_of(path);
                if source == path {
                    writeln!(f, "write      {path:?}")
                } else {
                    writeln!(f, "private    {path:?} from {source:?}")
                }
            }
            Entry::Substitute { source, .. } => writeln!(f, "private    {path:?} from {source:?}"),
            Entry::Alias { source, is_socket: true } => {
                writeln!(f, "socket     {path:?} from {source:?}")
            }
            Entry::Alias { source, .. } => writeln!(f, "read       {path:?} from {source:?}"),
            Entry::Temporary => writeln!(f, "temporary  {path:?}"),
            Entry::File { .. } => writeln!(f, "generated  {path:?}"),
            Entry::Link(target) => writeln!(f, "link       {path:?} to {target:?}"),
            Entry::Hidden(_) => writeln!(f, "hidden     {path:?}"),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "backend    {}", self.backend_plan)?;
        for shortfall in &self.shortfalls {
            writeln!(f, "shortfall  {shortfall}")?;
        }
        for (path, entry) in &self.layout.entries {
            self.write_entry(f, path, entry)?;
        }
        for path in self.layout.pinned.keys() {
            writeln!(f, "immovable  {path:?}")?;
        }
        Ok(())
    }
}

/// What a sandbox finds at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// The host's own file, to read and write.
    Writable,
    /// The host's own file, to read.
    ReadOnly,
    /// Something unreadable.
    Hidden,
    /// Something of the sandbox's own, and not the host's.
    Private,
    /// Nothing.
    Absent,
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;
    use crate::landlock_abi::LandlockAbi;

    /// Checks that its own sockets work, and then exits with the errno of a connection to the host's.
    /// With a second argument, it expects to be refused a datagram socket.
    const PROBE: &str = "import os, sys
from socket import *
own = socket(AF_UNIX); own.bind('own'); own.listen(); socket(AF_UNIX).connect('own'); os.unlink('own')
a, b = socketpair(AF_UNIX, SOCK_DGRAM); a.send(b'x'); assert b.recv(1) == b'x'
try: socket(AF_UNIX, SOCK_DGRAM); assert not sys.argv[2:]
except PermissionError: assert sys.argv[2:]
sys.exit(socket(AF_UNIX).connect_ex(sys.argv[1]))";

    /// Older kernels are simulated by planning for them; the sandboxes are real.
    #[test]
    fn a_host_socket_in_a_grant_is_unreachable_at_every_landlock_version() {
        xtask::require!(USER_NAMESPACES, PYTHON);
        let work = tempfile::tempdir().unwrap();
        let socket = work.path().join("host socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let args = ["-Sc", PROBE, socket.to_str().unwrap()];
        let mut unconfined = std::process::Command::new("/usr/bin/python3");
        assert!(unconfined.args(args).current_dir(&work).status().unwrap().success());

        let mut policy = Policy::new();
        policy.read_system().write(work.path());
        for version in 0..=LandlockAbi::of_this_kernel().map_or(0, LandlockAbi::version) {
            for can_supervise in [true, false] {
                let abi = LandlockAbi::new(version);
                let facts = Facts::gather_for_kernel(&policy, abi, || can_supervise, None).unwrap();
                let falls_short = version < 9 && !can_supervise;
                let automatic = Plan::new(policy.backend(Backend::Auto), &facts);
                assert_eq!(matches!(automatic, Err(Error::Shortfall(_))), falls_short);
                let plan = Plan::new(policy.backend(Backend::Namespaces), &facts).unwrap();
                assert_eq!(plan.shortfalls().is_empty(), !falls_short);

                let mut command = Command::new("/usr/bin/python3");
                command.args(args).current_dir(work.path());
                if version < 9 && can_supervise {
                    command.args(["supervised"]);
                }
                let status = plan.spawn(command).unwrap().wait().unwrap();
                assert_eq!(status.code(), Some(libc::EACCES), "ABI {version}");
            }
        }
    }
}
