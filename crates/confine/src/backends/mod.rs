//! The three mechanisms that can enforce a layout, behind one type for planning and one for a
//! running sandbox.

#[cfg(target_os = "linux")]
mod landlock;
#[cfg(target_os = "linux")]
mod namespaces;
mod seatbelt;

use std::os::fd::OwnedFd;
use std::path::Path;
#[cfg(target_os = "linux")]
use std::sync::Arc;
use std::{fmt, io};

#[cfg(target_os = "linux")]
use self::landlock::{LandlockPlan, SeccompSupervisor};
#[cfg(target_os = "linux")]
use self::namespaces::{NamespacesPlan, NamespacesState};
use self::seatbelt::SeatbeltPlan;
#[cfg(target_os = "linux")]
use crate::facts::SocketProtection;
use crate::layout::Layout;
use crate::process::InitProcess;
use crate::staging::{StagedFiles, StagingPlan};
use crate::{Backend, Command, Error, Facts, Policy, Shortfall};

/// A layout, compiled for one backend.
#[derive(Debug, Clone)]
pub(crate) enum BackendPlan {
    #[cfg(target_os = "linux")]
    Namespaces(NamespacesPlan),
    #[cfg(target_os = "linux")]
    Landlock(StagingPlan, LandlockPlan),
    /// It can be planned on any system, which lets its tests run without a Mac.
    #[cfg_attr(target_os = "linux", allow(dead_code, reason = "only a Mac can launch it"))]
    Seatbelt(StagingPlan, SeatbeltPlan),
}

impl BackendPlan {
    pub(crate) fn new(layout: &Layout, policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        match policy.chosen_backend() {
            #[cfg(target_os = "linux")]
            Backend::Namespaces => NamespacesPlan::new(layout, policy, facts).map(Self::Namespaces),
            #[cfg(target_os = "linux")]
            Backend::Landlock => {
                let staging = StagingPlan::new(layout, policy, facts)?;
                Ok(Self::Landlock(staging, LandlockPlan::new(layout, policy, facts)?))
            }
            Backend::Seatbelt => {
                let staging = StagingPlan::new(layout, policy, facts)?;
                let plan = SeatbeltPlan::new(layout, policy);
                // A trial, so that a path which no profile can spell is refused before the launch.
                plan.profile(&staging.host_access(Path::new("/")), None)?;
                Ok(Self::Seatbelt(staging, plan))
            }
            other => Err(Error::NoSuchBackend(other)),
        }
    }

    pub(crate) fn backend(&self) -> Backend {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(_) => Backend::Namespaces,
            #[cfg(target_os = "linux")]
            Self::Landlock(..) => Backend::Landlock,
            Self::Seatbelt(..) => Backend::Seatbelt,
        }
    }

    /// What the backend enforces only in part, on the host that `facts` describes.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub(crate) fn shortfalls(&self, facts: &Facts) -> Vec<Shortfall> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(_) => match facts.socket_protection {
                SocketProtection::Landlock | SocketProtection::Supervisor => Vec::new(),
                SocketProtection::HideExisting => vec![Shortfall::SocketsInGrants],
            },
            #[cfg(target_os = "linux")]
            Self::Landlock(..) => Shortfall::OF_LANDLOCK.into(),
            Self::Seatbelt(..) => Shortfall::OF_SEATBELT.into(),
        }
    }

    /// Creates the sandbox's own files on the host, if the backend has no mounts.
    pub(crate) fn stage(&self) -> Result<Option<StagedFiles>, Error> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(_) => Ok(None),
            #[cfg(target_os = "linux")]
            Self::Landlock(staging, _) => StagedFiles::create(staging).map(Some),
            Self::Seatbelt(staging, _) => StagedFiles::create(staging).map(Some),
        }
    }

    /// Builds a sandbox whose init is waiting to start `command`. `staged` is what
    /// [`stage`](Self::stage) returned.
    pub(crate) fn launch(
        &self,
        staged: Option<&StagedFiles>,
        command: Command,
    ) -> Result<(InitProcess, BackendState), Error> {
        let _span = tracing::debug_span!("build the sandbox").entered();
        match (self, staged) {
            #[cfg(target_os = "linux")]
            (Self::Namespaces(plan), None) => {
                let (init, state) = plan.launch(command)?;
                Ok((init, BackendState::Namespaces(Box::new(state))))
            }
            #[cfg(target_os = "linux")]
            (Self::Landlock(_, plan), Some(staged)) => {
                let (init, supervisor) = plan.launch(staged.host_access(), command)?;
                Ok((init, BackendState::Landlock(Arc::new(supervisor))))
            }
            #[cfg(target_os = "macos")]
            (Self::Seatbelt(_, plan), Some(staged)) => {
                let init = plan.launch(&staged.host_access(), command)?;
                Ok((init, BackendState::Seatbelt))
            }
            _ => Err(Error::NoSuchBackend(self.backend())),
        }
    }
}

impl fmt::Display for BackendPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(plan) => write!(f, "namespaces ({plan})"),
            #[cfg(target_os = "linux")]
            Self::Landlock(_, plan) => write!(f, "landlock ({plan})"),
            Self::Seatbelt(..) => f.write_str("seatbelt"),
        }
    }
}

/// What a backend keeps in the caller while its sandbox runs.
#[derive(Debug)]
pub(crate) enum BackendState {
    #[cfg(target_os = "linux")]
    Namespaces(Box<NamespacesState>),
    #[cfg(target_os = "linux")]
    Landlock(Arc<SeccompSupervisor>),
    #[cfg(target_os = "macos")]
    Seatbelt,
}

impl BackendState {
    pub(crate) fn backend(&self) -> Backend {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(_) => Backend::Namespaces,
            #[cfg(target_os = "linux")]
            Self::Landlock(_) => Backend::Landlock,
            #[cfg(target_os = "macos")]
            Self::Seatbelt => Backend::Seatbelt,
        }
    }

    /// Starts the thread that answers the command's supervised calls, if the backend has one.
    /// `listener` is where the command's seccomp filter sends those calls.
    #[cfg_attr(target_os = "macos", expect(unused_variables))]
    pub(crate) fn start_supervisor(&self, listener: Option<OwnedFd>) -> io::Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Namespaces(state) => match &state.supervisor {
                Some(supervisor) => supervisor.start(listener.ok_or(io::ErrorKind::NotFound)?),
                None => Ok(()),
            },
            #[cfg(target_os = "linux")]
            Self::Landlock(supervisor) => {
                supervisor.start(listener.ok_or(io::ErrorKind::NotFound)?)
            }
            #[cfg(target_os = "macos")]
            Self::Seatbelt => Ok(()),
        }
    }
}
