//! Checks that Landlock can enforce a layout, and compiles the seccomp filter. It does no I/O.

use std::path::PathBuf;
use std::{fmt, io};

use seccompiler::BpfProgram;

use super::filter;
use super::network::SocketAccess;
use crate::landlock_abi::LandlockAbi;
use crate::layout::{Entry, Layout};
use crate::policy::Access;
use crate::{Backend, Error, Facts, Obstacle, Policy};

/// What the `landlock` backend can decide before it knows the staging directory.
#[derive(Debug, Clone)]
pub(crate) struct LandlockPlan {
    pub(super) abi: LandlockAbi,
    /// The paths inside read grants that the rules must leave out.
    pub(super) hidden: Vec<PathBuf>,
    pub(super) host_ports: Vec<u16>,
    pub(super) socket_access: SocketAccess,
    pub(super) seccomp_filter: BpfProgram,
}

impl LandlockPlan {
    pub(crate) fn new(layout: &Layout, policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        let Some(abi) = facts.landlock else {
            return Err(unavailable(Obstacle::NoLandlock, "use Landlock"));
        };
        if facts.forbids_tracing {
            return Err(unavailable(Obstacle::Yama, "check the command's calls"));
        }
        check_no_denial_in_write_grant(layout)?;

        let mut hidden = Vec::new();
        for (path, entry) in &layout.entries {
            if matches!(entry, Entry::Hidden(_)) {
                hidden.push(layout.source_of(path));
            }
        }
        let socket_access =
            if facts.can_copy_descriptors { SocketAccess::Copy } else { SocketAccess::Create };
        Ok(Self {
            abi,
            hidden,
            host_ports: policy.host_ports.clone(),
            socket_access,
            seccomp_filter: filter::compile(policy, abi, socket_access)?,
        })
    }
}

impl fmt::Display for LandlockPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ABI {}, with seccomp", self.abi.version())
    }
}

/// A Landlock right holds for all that is beneath its directory, and no rule can take it away again.
fn check_no_denial_in_write_grant(layout: &Layout) -> Result<(), Error> {
    for (path, entry) in &layout.entries {
        let Some((_, Entry::Host { access: Access::Write, .. })) = layout.entry_above(path) else {
            continue;
        };
        let what = match entry {
            Entry::Hidden(_) => "hide it inside a write grant",
            Entry::Host { access: Access::Read, .. } => "keep it read-only inside a write grant",
            _ => continue,
        };
        return Err(Error::Unenforceable { path: path.clone(), backend: Backend::Landlock, what });
    }
    Ok(())
}

fn unavailable(obstacle: Obstacle, step: &str) -> Error {
    Error::Unavailable { obstacle, step: step.into(), cause: io::ErrorKind::Unsupported.into() }
}
