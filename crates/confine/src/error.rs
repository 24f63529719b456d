//! Why a sandbox did not start.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::{Backend, Shortfall};

/// Why a sandbox could not be planned, started or controlled. The command never runs unconfined.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This kernel would enforce the policy only in part.
    #[error("this kernel falls short: {0}")]
    Shortfall(Shortfall),
    /// A path in the policy is missing or cannot be reached.
    #[error("{path:?} cannot be used: {cause}")]
    Path {
        /// The path as the policy spells it.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// A rule contradicts another rule, or names a path that no rule may.
    #[error("{path:?} cannot be used: {reason}")]
    Conflict {
        /// The path that the rule names.
        path: PathBuf,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// The backend has no way to enforce a rule.
    #[error("{path:?} is named by a rule, and the {backend} backend cannot {what}")]
    Unenforceable {
        /// The real path that the rule names.
        path: PathBuf,
        /// The backend.
        backend: Backend,
        /// What it would have to do. This completes the sentence "the backend cannot ...".
        what: &'static str,
    },
    /// A grant cannot be added to a running sandbox, which has something else at this path.
    #[error("the running sandbox has something of its own at {0:?}, which the grant would replace")]
    InUse(PathBuf),
    /// A grant cannot be made again, since the sandbox has what the host used to have at this path.
    #[error(
        "{0:?} has been replaced since it was granted, and the running sandbox has the old one"
    )]
    Replaced(PathBuf),
    /// The backend cannot do something to a sandbox that is running.
    #[error("the {backend} backend cannot {what} a running sandbox")]
    Unchangeable {
        /// The backend.
        backend: Backend,
        /// What it would have to do, such as "add a path to".
        what: &'static str,
    },
    /// The backend is for another operating system.
    #[error("this system has no {0} backend")]
    NoSuchBackend(Backend),
    /// A grant is reached through a link that the sandbox could have written.
    #[error("{path:?} is reached through {link:?}, a link that the sandbox can rewrite")]
    RewritableLink {
        /// The path as the policy spells it.
        path: PathBuf,
        /// The link, which lies inside a write grant.
        link: PathBuf,
    },
    /// The policy names more paths than a sandbox can hold.
    #[error("the policy names {count} paths, and the limit is {limit}")]
    TooManyPaths {
        /// How many it names.
        count: usize,
        /// How many it may name.
        limit: usize,
    },
    /// The command cannot be handed to the kernel as it is.
    #[error("the command cannot be used: {0}")]
    InvalidCommand(&'static str),
    /// This host does not let the caller build a sandbox.
    #[error("{obstacle} (could not {step}: {cause})")]
    Unavailable {
        /// The likely reason.
        obstacle: Obstacle,
        /// What was being done.
        step: String,
        /// The operating system's error.
        cause: io::Error,
    },
    /// One step of building or controlling the sandbox failed.
    #[error("could not {step}: {cause}")]
    Step {
        /// What was being done.
        step: String,
        /// The operating system's error.
        cause: io::Error,
    },
    /// The sandbox has no such program.
    #[error("{0:?} was not found inside the sandbox")]
    NotFound(OsString),
    /// The program exists and cannot be executed.
    #[error("{program:?} cannot be executed: {cause}")]
    NotExecutable {
        /// The program as the command spells it.
        program: OsString,
        /// The operating system's error.
        cause: io::Error,
    },
}

impl Error {
    /// Wraps an error for `map_err`. `step` completes the sentence "could not ...".
    pub(crate) fn step<E: Into<io::Error>>(step: &str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Step { step: step.to_owned(), cause: cause.into() }
    }

    pub(crate) fn conflict(path: &Path, reason: &'static str) -> Self {
        Self::Conflict { path: path.to_owned(), reason }
    }

    /// Wraps an error about one of the policy's paths, for `map_err`.
    pub(crate) fn unusable_path(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Path { path: path.to_owned(), cause }
    }
}

/// What keeps a host from building sandboxes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Obstacle {
    /// `kernel.apparmor_restrict_unprivileged_userns` is on.
    #[error("AppArmor restricts user namespaces on this host")]
    AppArmor,
    /// A container runtime, or another sandbox, forbids nesting.
    #[error("this process runs in a container that forbids user namespaces or a new /proc")]
    Container,
    /// The named kernel setting forbids or limits namespaces.
    #[error("the sysctl {0} does not allow another namespace")]
    Sysctl(&'static str),
    /// The kernel lacks a feature.
    #[error("this kernel lacks user namespaces, seccomp or the mount calls of Linux 5.12")]
    Kernel,
    /// Landlock is absent, switched off, or older than Linux 5.19.
    #[error("this kernel has no Landlock of ABI 2 or later")]
    NoLandlock,
    /// `kernel.yama.ptrace_scope` is 2 or 3.
    #[error("Yama keeps a process from reading its own children's memory")]
    Yama,
    /// The caller is undumpable, so it cannot map its user id.
    #[error("the calling process is undumpable, so it cannot map its user id")]
    Undumpable,
    /// Nothing known explains the denial.
    #[error("this host denies user namespaces")]
    Unknown,
}
