//! A temporary directory for a process that has no session directory to use.

use records::Refusal;
use rustix::io::Errno;
use store::{AppDirs, ClaimedDir, PrivateDir};

/// A new directory that no sandbox sees. It is removed when the claim is dropped.
pub(crate) fn claim_scratch_directory(app_dirs: &AppDirs) -> Result<ClaimedDir, Refusal> {
    let parent = PrivateDir::create(&app_dirs.data)?.create_child("tmp")?;
    match parent.claim(&store::random_name()?, |_| Ok(()))? {
        Some((claim, ())) => Ok(claim),
        None => Err(Refusal::io("create a temporary directory")(Errno::EXIST)),
    }
}
