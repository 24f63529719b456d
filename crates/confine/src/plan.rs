//! A policy made concrete for one host.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::child::Parts;
use crate::layout::{Entry, Layout};
use crate::policy::Access;
use crate::stage::Stage;
use crate::{Backend, Child, Command, Error, Facts, Policy, Shortfall, seatbelt};
#[cfg(target_os = "linux")]
use crate::{facts::SocketRule, landlocked, namespaces};

/// Exactly what a sandbox will be. Displaying a plan lists it, one rule to a line.
#[derive(Debug, Clone)]
pub struct Plan {
    layout: Layout,
    recipe: Recipe,
    shortfalls: Vec<Shortfall>,
}

#[derive(Debug, Clone)]
enum Recipe {
    #[cfg(target_os = "linux")]
    Namespaces(namespaces::Recipe),
    #[cfg(target_os = "linux")]
    Landlock(Stage, landlocked::Recipe),
    Seatbelt(Stage, seatbelt::Recipe),
}

impl Plan {
    /// Decides how to enforce `policy` on the host that `facts` describes. It does no I/O.
    ///
    /// On Linux, a [`Shortfall`] is an error unless the policy chose its backend by name.
    pub fn new(policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        let (layout, backend) = (Layout::new(policy, facts)?, policy.chosen_backend());
        let stage = || Stage::new(&layout, policy, facts, backend);
        let (recipe, shortfalls) = match backend {
            #[cfg(target_os = "linux")]
            Backend::Namespaces => {
                let recipe = namespaces::Recipe::new(&layout, policy, facts)?;
                let shortfall =
                    (facts.sockets == SocketRule::Hiding).then_some(Shortfall::SocketsInGrants);
                if let (Backend::Auto, Some(shortfall)) = (policy.backend, shortfall) {
                    return Err(Error::Shortfall(shortfall));
                }
                (Recipe::Namespaces(recipe), shortfall.into_iter().collect())
            }
            #[cfg(target_os = "linux")]
            Backend::Landlock => (
                Recipe::Landlock(stage()?, landlocked::Recipe::new(&layout, policy, facts)?),
                Shortfall::OF_LANDLOCK.into(),
            ),
            Backend::Seatbelt => (
                Recipe::Seatbelt(stage()?, seatbelt::Recipe::new(&layout, policy)),
                Shortfall::OF_SEATBELT.into(),
            ),
            other => return Err(Error::NoSuchBackend(other)),
        };
        let plan = Self { layout, recipe, shortfalls };
        plan.profile_at(Path::new("/")).map(|_| plan)
    }

    /// The backend that will enforce the plan. Never [`Backend::Auto`].
    pub fn backend(&self) -> Backend {
        match self.recipe {
            #[cfg(target_os = "linux")]
            Recipe::Namespaces(_) => Backend::Namespaces,
            #[cfg(target_os = "linux")]
            Recipe::Landlock(..) => Backend::Landlock,
            Recipe::Seatbelt(..) => Backend::Seatbelt,
        }
    }

    /// What the backend enforces only in part, on this host.
    pub fn shortfalls(&self) -> &[Shortfall] {
        &self.shortfalls
    }

    /// What the sandbox will find at the real path `path`, and the place whose rule decides that.
    pub fn sight<'a>(&self, path: &'a Path) -> (Sight, &'a Path) {
        let nearest =
            path.ancestors().find_map(|above| Some((self.layout.entries.get(above)?, above)));
        match nearest {
            Some((Entry::Host { access: Access::Write, .. }, at))
                if self.layout.source_of(at) != at =>
            {
                (Sight::Private, at)
            }
            Some((Entry::Host { access: Access::Write, .. }, at)) => (Sight::Writable, at),
            Some((Entry::Host { access: Access::Read, .. }, at)) => (Sight::ReadOnly, at),
            Some((Entry::Hidden { .. }, at)) => (Sight::Hidden, at),
            Some((_, at)) => (Sight::Private, at),
            None if crate::layout::is_reserved(path) => (Sight::Private, path),
            None => (Sight::Absent, path),
        }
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
        let stage = match &self.recipe {
            #[cfg(target_os = "linux")]
            Recipe::Namespaces(recipe) => {
                adjust(&mut command, &Path::to_owned);
                let (process, parts) = recipe.launch(command)?;
                return Ok(Child::new(process, parts, None));
            }
            #[cfg(target_os = "linux")]
            Recipe::Landlock(stage, _) => stage,
            Recipe::Seatbelt(stage, _) => stage,
        };
        let built = stage.build()?;
        adjust(&mut command, &|path| stage.locate(&built.root, path));
        command.directory = stage.locate(&built.root, &command.directory);
        let reach = stage.reach(&built.root);
        let (process, parts) = match &self.recipe {
            #[cfg(target_os = "linux")]
            Recipe::Landlock(_, recipe) => {
                recipe.launch(reach, command).map(|(it, with)| (it, Parts::Landlock(with)))?
            }
            #[cfg(target_os = "macos")]
            Recipe::Seatbelt(_, recipe) => (recipe.launch(&reach, command)?, Parts::Seatbelt),
            #[cfg(target_os = "linux")]
            _ => return Err(Error::NoSuchBackend(self.backend())),
        };
        Ok(Child::new(process, parts, Some((stage.clone(), built))))
    }

    /// The Seatbelt profile, for a stage at `root`. Any other backend has none.
    pub(crate) fn profile_at(&self, root: &Path) -> Result<String, Error> {
        match &self.recipe {
            Recipe::Seatbelt(stage, recipe) => recipe.profile(&stage.reach(root), None),
            #[cfg(target_os = "linux")]
            _ => Ok(String::new()),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.recipe {
            #[cfg(target_os = "linux")]
            Recipe::Namespaces(recipe) => writeln!(f, "backend    namespaces ({recipe})"),
            #[cfg(target_os = "linux")]
            Recipe::Landlock(_, recipe) => {
                writeln!(f, "backend    landlock (ABI {}, with seccomp)", recipe.abi.version())
            }
            Recipe::Seatbelt(..) => writeln!(f, "backend    seatbelt"),
        }?;
        for shortfall in &self.shortfalls {
            writeln!(f, "shortfall  {shortfall}")?;
        }
        for (path, entry) in &self.layout.entries {
            let source = self.layout.source_of(path);
            match entry {
                Entry::Host { access: Access::Write, .. } if source != *path => {
                    writeln!(f, "private    {path:?} from {source:?}")
                }
                Entry::Host { access: Access::Read, .. } => writeln!(f, "read       {path:?}"),
                Entry::Host { access: Access::Write, .. } => writeln!(f, "write      {path:?}"),
                Entry::Substitute(source, _) => writeln!(f, "private    {path:?} from {source:?}"),
                Entry::Alias { source, socket: true } => {
                    writeln!(f, "socket     {path:?} from {source:?}")
                }
                Entry::Alias { source, .. } => writeln!(f, "read       {path:?} from {source:?}"),
                Entry::Temporary => writeln!(f, "temporary  {path:?}"),
                Entry::File { .. } => writeln!(f, "generated  {path:?}"),
                Entry::Link(target) => writeln!(f, "link       {path:?} to {target:?}"),
                Entry::Hidden { .. } => writeln!(f, "hidden     {path:?}"),
            }?;
        }
        self.layout.pinned.keys().try_for_each(|path| writeln!(f, "immovable  {path:?}"))
    }
}

/// What a sandbox finds at a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sight {
    /// The host's own, to read and write.
    Writable,
    /// The host's own, to read.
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
    use crate::facts::Abi;

    /// Uses sockets of its own, and then exits with what the host's says.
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
        let work = tempfile::tempdir().unwrap();
        let socket = work.path().join("host socket");
        let _listener = UnixListener::bind(&socket).unwrap();
        let args = ["-Sc", PROBE, socket.to_str().unwrap()];
        let mut unconfined = std::process::Command::new("/usr/bin/python3");
        assert!(unconfined.args(args).current_dir(&work).status().unwrap().success());

        let mut policy = Policy::new();
        policy.read_system().write(work.path());
        for version in 0..=Abi::of_this_kernel().map_or(0, Abi::version) {
            for can_attend in [true, false] {
                let facts =
                    Facts::gather_for(&policy, Abi::new(version), || can_attend, None).unwrap();
                let falls_short = version < 9 && !can_attend;
                let unnamed = Plan::new(policy.backend(Backend::Auto), &facts);
                assert_eq!(matches!(unnamed, Err(Error::Shortfall(_))), falls_short);
                let plan = Plan::new(policy.backend(Backend::Namespaces), &facts).unwrap();
                assert_eq!(plan.shortfalls().is_empty(), !falls_short);
                let mut command = Command::new("/usr/bin/python3");
                command.args(args).current_dir(work.path());
                if version < 9 && can_attend {
                    command.args(["attended"]);
                }
                let status = plan.spawn(command).unwrap().wait().unwrap();
                assert_eq!(status.code(), Some(libc::EACCES), "ABI {version}");
            }
        }
    }
}
