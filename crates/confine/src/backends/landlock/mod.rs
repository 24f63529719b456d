//! The `landlock` backend, for hosts that deny user namespaces.
//!
//! Landlock confines files. A seccomp filter refuses what Landlock does not cover, and passes the
//! calls that depend on their arguments to a [`SeccompSupervisor`], which is a thread of the caller.
//!
//! Init stays outside the rules, where nothing inside can trace or signal it, and adopts orphans.
//! `launch` has the sequence, and is the file to read first.

mod filter;
mod launch;
mod metadata;
mod network;
mod plan;
mod processes;
mod rules;
mod shared_memory;
mod supervisor;

pub(super) use self::plan::LandlockPlan;
pub(super) use self::supervisor::SeccompSupervisor;
