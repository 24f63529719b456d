//! Gives a run frozen copies of trees, and checks them when it has ended.
//!
//! The `snapshot` crate copies and verifies. This module decides what is copied, and where a
//! sandbox sees the copy.

mod configured;
mod copy;
mod git_status;
mod mounts;
mod storage;

pub(crate) use self::configured::{ConfiguredSnapshots, explain_source_path};
pub(crate) use self::copy::{RunCopy, until_interrupted};
pub(super) use self::mounts::{copy_containing, grant_within};
pub(crate) use self::storage::{exclusions, reserve, snapshot_store};
