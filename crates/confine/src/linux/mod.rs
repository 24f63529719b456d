//! What the two Linux backends share.
//!
//! Every sandbox runs under the seccomp filter of `seccomp`, which `bpf` compiles. A filter sees only
//! a call's registers. To judge a path or an address, it suspends the call and notifies a thread of
//! the caller, the `supervisor`, which inspects the process through a `notification`.

pub(crate) mod bpf;
pub(crate) mod features;
pub(crate) mod metadata_calls;
pub(crate) mod notification;
pub(crate) mod privileges;
pub(crate) mod procfs;
pub(crate) mod seccomp;
pub(crate) mod supervisor;
pub(crate) mod sys;
pub(crate) mod unix_sockets;
