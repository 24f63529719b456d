//! A layout compiled down to what init needs, so that applying it allocates nothing.

use std::fmt;

use seccompiler::BpfProgram;

use super::landlock_rules::LandlockRules;
use super::loopback;
use super::mount_plan::MountPlan;
use super::supervisor::CommandFilter;
use crate::layout::Layout;
use crate::linux::seccomp;
use crate::{Backend, Error, Facts, Policy};

/// Everything that the `namespaces` backend will do for one policy.
#[derive(Debug, Clone)]
pub(crate) struct NamespacesPlan {
    /// The contents of `/proc/self/uid_map`, which map the caller's id to itself and no other.
    pub(super) uid_map: String,
    pub(super) gid_map: String,
    /// The groups that may send the echo requests of `ping`: the caller's own.
    pub(super) ping_group_range: String,
    pub(super) loopback: Vec<loopback::Request>,
    pub(super) mounts: MountPlan,
    /// Root needs no capability to write much of `/proc`, or to change its modes for the host.
    pub(super) is_proc_read_only: bool,
    /// It is absent if the kernel has no usable Landlock.
    pub(super) landlock: Option<LandlockRules>,
    pub(super) seccomp_filter: BpfProgram,
    pub(super) command_filter: Option<CommandFilter>,
    /// It is kept only if the policy allows widening.
    pub(super) layout: Option<Layout>,
}

impl NamespacesPlan {
    pub(crate) fn new(layout: &Layout, policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        if !policy.host_ports.is_empty() {
            return Err(Error::Unenforceable {
                path: "localhost".into(),
                backend: Backend::Namespaces,
                what: "open a port of the host's",
            });
        }
        let mounts = MountPlan::new(layout)?;
        let landlock = match facts.landlock {
            Some(abi) => Some(LandlockRules::new(abi, layout, policy)?),
            None => None,
        };
        let seccomp_filter = seccomp::base_filter(policy)?;

        Ok(Self {
            uid_map: format!("{0} {0} 1", facts.uid),
            gid_map: format!("{0} {0} 1", facts.gid),
            ping_group_range: format!("{0} {0}", facts.gid),
            loopback: loopback::requests(&policy.local_addresses),
            mounts,
            is_proc_read_only: facts.uid == 0,
            landlock,
            seccomp_filter,
            command_filter: CommandFilter::new(layout, facts)?,
            layout: policy.allows_widening.then(|| layout.clone()),
        })
    }

    /// Logs what init is about to do, since init itself may not log.
    pub(super) fn log(&self) {
        if !tracing::enabled!(tracing::Level::DEBUG) {
            return;
        }
        for step in &self.mounts.steps {
            step.log();
        }
        let access = if self.is_proc_read_only { "read" } else { "write" };
        tracing::debug!(kind = "proc", target = "/proc", access, "mount");
        match &self.landlock {
            Some(rules) => rules.log(),
            None => tracing::debug!("this kernel has no usable Landlock"),
        }
    }
}

impl fmt::Display for NamespacesPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.landlock {
            Some(rules) => write!(f, "with seccomp and Landlock ABI {}", rules.abi.version()),
            None => f.write_str("with seccomp; this kernel has no usable Landlock"),
        }
    }
}
