//! What the caller can learn of a running command, and how it can signal it.

use std::process::ExitStatus;

/// A change in the command's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The signal with this number stopped the command.
    Stopped(i32),
    /// The command has exited, and other processes still run. They may, until the caller
    /// [ends them](crate::Child::end_leftovers). Only a command that has
    /// [asked for it](crate::Command::report_leftovers) gets this event.
    Outlived,
    /// The command has exited, and no process is left inside.
    Exited(ExitStatus),
    /// A process that had [joined](crate::Child::join) the sandbox has exited.
    Left(JoinId, ExitStatus),
}

/// Stands for one process that has [joined](crate::Child::join) a sandbox.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct JoinId(pub(crate) i32);

/// Who receives a signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Recipient {
    /// The command alone.
    Command,
    /// The command's process group, as when a terminal sends the signal.
    Group,
}
