//! The processes of a sandbox, which are the same for every backend.
//!
//! The *caller* is the program that uses this crate. It forks *init*, which stays for the sandbox's
//! whole life, and init forks the *command*. A backend supplies its own steps as a [`Confinement`].
//!
//! # A launch, in order
//!
//! 1. The caller converts the command to C strings and checks its streams, because nothing may
//!    allocate after the fork (`handle`).
//! 2. The caller blocks every signal, so that none of its handlers runs in init, and forks into the
//!    backend's namespaces (`handle`).
//! 3. Init closes what it inherited, before any step could leak it, and starts a session (`init`).
//! 4. Init runs [`Confinement::confine_init`], all of which the command will inherit, and reports to
//!    the caller (the backend's `launch`).
//! 5. The caller opens its listeners and takes the terminal, so that the command finds them ready.
//!    Then it sends `Start` (`handle`).
//! 6. Init forks the command's process, which takes a process group and resets its signals (`init`).
//! 7. That process runs [`Confinement::confine_command`], for the limits that must not apply to init
//!    (the backend's `launch`).
//! 8. If every step has succeeded, it executes the program (`exec`).
//!
//! # Code that runs after a fork
//!
//! The caller may have other threads, and a forked process inherits their locks with nobody to
//! release them. So nothing that runs in init, or in the command before its exec, may allocate, lock,
//! log or unwind. All its strings and tables are built beforehand, and it reports a failure as a
//! [`Failure`] of fixed size.

pub(crate) mod channel;
mod confinement;
pub(crate) mod descriptors;
pub(crate) mod event;
mod exec;
mod failure;
mod handle;
#[cfg(target_os = "linux")]
mod handover;
mod init;
mod joined;
pub(crate) mod message;
mod streams;
pub(crate) mod sys;
mod terminal;

pub(crate) use self::confinement::{CommandSetup, Confinement};
pub(crate) use self::failure::Failure;
#[cfg(target_os = "linux")]
pub(crate) use self::failure::LaunchStep;
pub(crate) use self::handle::InitProcess;
pub use self::terminal::Terminal;
