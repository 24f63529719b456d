//! The `namespaces` backend: a new root made from an allowlist, in new user, mount, PID, IPC and
//! network namespaces, under Landlock and seccomp.
//!
//! `plan` compiles a layout in the caller. `launch` applies it in the sandbox's init, in order, and
//! is the file to read first. `widen_plan` and `widen` do the same for a grant that is added later.

mod diagnose;
mod granted;
mod groups;
mod landlock_rules;
mod launch;
mod lookup;
mod loopback;
mod mount_plan;
mod mount_step;
mod new_root;
mod overmounts;
mod paths;
mod plan;
mod remounter;
mod sockets;
mod supervisor;
mod widen;
mod widen_plan;

pub(super) use self::launch::NamespacesState;
pub(super) use self::plan::NamespacesPlan;
