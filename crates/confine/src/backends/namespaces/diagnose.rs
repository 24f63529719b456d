//! Works out why a host refused to build a sandbox.

use std::fs;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::DumpableBehavior;

use crate::Obstacle;
use crate::linux::procfs;
use crate::process::{Failure, LaunchStep};

const UNPRIVILEGED_CLONE: &str = "kernel.unprivileged_userns_clone";

/// One limit for each kind of namespace that a sandbox needs.
const LIMITS: [&str; 5] = [
    "user.max_user_namespaces",
    "user.max_mnt_namespaces",
    "user.max_pid_namespaces",
    "user.max_ipc_namespaces",
    "user.max_net_namespaces",
];

/// The settings of a host that can keep it from building a sandbox.
#[derive(Debug, Default)]
pub(super) struct HostSettings {
    apparmor_restricts: bool,
    unprivileged_clone_off: bool,
    /// One of [`LIMITS`] that is zero.
    zero_limit: Option<&'static str>,
    in_container: bool,
    undumpable: bool,
}

impl HostSettings {
    pub(super) fn read() -> Self {
        Self {
            apparmor_restricts: sysctl_is("kernel.apparmor_restrict_unprivileged_userns", "1"),
            unprivileged_clone_off: sysctl_is(UNPRIVILEGED_CLONE, "0"),
            zero_limit: LIMITS.into_iter().find(|limit| sysctl_is(limit, "0")),
            in_container: is_under_seccomp_filter() || has_container_marker(),
            undumpable: rustix::process::dumpable_behavior() != Ok(DumpableBehavior::Dumpable),
        }
    }
}

fn sysctl_is(name: &str, value: &str) -> bool {
    procfs::sysctl(name).is_some_and(|text| text == value)
}

fn is_under_seccomp_filter() -> bool {
    fs::read_to_string("/proc/self/status")
        .is_ok_and(|status| status.lines().any(|line| line == "Seccomp:\t2"))
}

/// Whether the file that Docker or Podman puts in a container is here.
fn has_container_marker() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|path| Path::new(path).exists())
}

/// What about the host explains this failure, if anything does.
pub(super) fn find_obstacle(failure: Failure, settings: &HostSettings) -> Option<Obstacle> {
    match (failure.step, failure.errno) {
        (LaunchStep::Namespaces, Errno::NOSPC | Errno::USERS) => {
            Some(Obstacle::Sysctl(settings.zero_limit.unwrap_or(LIMITS[0])))
        }
        (_, Errno::NOSYS) | (LaunchStep::Namespaces | LaunchStep::Seccomp, Errno::INVAL) => {
            Some(Obstacle::Kernel)
        }
        (_, Errno::PERM | Errno::ACCESS) => explain_denial(failure, settings),
        _ => None,
    }
}

/// What denied this step its permission.
fn explain_denial(failure: Failure, settings: &HostSettings) -> Option<Obstacle> {
    let obstacle = match failure.step {
        LaunchStep::Namespaces if settings.unprivileged_clone_off => {
            Obstacle::Sysctl(UNPRIVILEGED_CLONE)
        }
        LaunchStep::Identity if settings.undumpable => Obstacle::Undumpable,
        // A container masks parts of /proc, and the kernel then refuses one that has no masks.
        LaunchStep::Proc => Obstacle::Container,
        // AppArmor lets the namespaces be made and denies their use. A container denies them whole.
        LaunchStep::Namespaces if failure.errno == Errno::PERM && settings.in_container => {
            Obstacle::Container
        }
        LaunchStep::Namespaces
        | LaunchStep::Identity
        | LaunchStep::Loopback
        | LaunchStep::Root
        | LaunchStep::Pivot => {
            if settings.apparmor_restricts {
                Obstacle::AppArmor
            } else if settings.in_container {
                Obstacle::Container
            } else {
                Obstacle::Unknown
            }
        }
        _ => return None,
    };
    Some(obstacle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_host_is_told_apart() {
        let ubuntu = HostSettings { apparmor_restricts: true, ..HostSettings::default() };
        let docker_on_ubuntu = HostSettings {
            in_container: true,
            apparmor_restricts: true,
            ..HostSettings::default()
        };
        let debian = HostSettings { unprivileged_clone_off: true, ..HostSettings::default() };
        let no_network = HostSettings { zero_limit: Some(LIMITS[4]), ..HostSettings::default() };
        let plain = HostSettings::default();
        let cases = [
            (&ubuntu, LaunchStep::Identity, Errno::ACCESS, Some(Obstacle::AppArmor)),
            (&ubuntu, LaunchStep::Loopback, Errno::PERM, Some(Obstacle::AppArmor)),
            (&docker_on_ubuntu, LaunchStep::Namespaces, Errno::PERM, Some(Obstacle::Container)),
            (
                &debian,
                LaunchStep::Namespaces,
                Errno::PERM,
                Some(Obstacle::Sysctl(UNPRIVILEGED_CLONE)),
            ),
            (&no_network, LaunchStep::Namespaces, Errno::NOSPC, Some(Obstacle::Sysctl(LIMITS[4]))),
            (&plain, LaunchStep::Mount, Errno::NOSYS, Some(Obstacle::Kernel)),
            (&plain, LaunchStep::Namespaces, Errno::PERM, Some(Obstacle::Unknown)),
            (&ubuntu, LaunchStep::Namespaces, Errno::NOMEM, None),
        ];
        for (settings, step, errno, expected) in cases {
            let obstacle = find_obstacle(step.failed()(errno), settings);
            assert_eq!(obstacle, expected, "{step:?} {settings:?}");
        }
    }
}
