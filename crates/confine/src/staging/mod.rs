//! Where the sandbox's own files go when its backend has no mounts.
//!
//! The host's files stay where they are. What a policy would have mounted in their place goes into a
//! staging directory that belongs to one sandbox, under the path that it would have had. So the
//! private `/tmp` is really `/tmp/confine-1000/18c2f/tmp`, and the command is told that path.

mod create;
mod directory;
mod files;
mod plan;

pub use self::directory::stages;
pub(crate) use self::files::StagedFiles;
pub(crate) use self::plan::{HostAccess, StagingPlan};
