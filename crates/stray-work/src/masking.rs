//! Takes the session's secrets out of the temporary files that outlast it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use secrets::Masks;
use store::{NoFollowPath, PrivateDir, ReadError};

use crate::tree::{self, Coverage, Entry};

const MAX_FILE_SIZE: usize = 64 << 20;
/// How much is read in all. A sandbox can make sparse files of any size for nothing.
const MAX_TOTAL_SIZE: usize = 1 << 30;

/// What became of one area's files.
#[derive(Debug, Default)]
pub(crate) struct Masking {
    /// The files that held a secret.
    pub(crate) masked: Vec<PathBuf>,
    /// The areas in which some file could not be checked, or not be rewritten.
    pub(crate) unchecked: Vec<PathBuf>,
}

/// Replaces each secret in the files beneath the real path `top` with its marker.
pub(crate) fn mask_secrets(top: &Path, masks: &Masks, staging: &PrivateDir) -> Masking {
    let mut masking = Masking::default();
    let mut bytes_left = MAX_TOTAL_SIZE;
    let mut has_failed = false;
    let walked = tree::visit_files(top, &mut |path: &Path, _: &Entry| {
        match mask_file(path, masks, staging, &mut bytes_left) {
            Ok(true) => masking.masked.push(path.to_owned()),
            Ok(false) => {}
            Err(error) => {
                // One event for each area is enough, however many of its files fail.
                if !has_failed {
                    tracing::debug!(area = ?top, %error, "could not check a file for secrets");
                }
                has_failed = true;
            }
        }
        ControlFlow::Continue(())
    });
    if has_failed || walked != ControlFlow::Continue(Coverage::Whole) {
        masking.unchecked.push(top.to_owned());
    }
    masking
}

/// Masks one file, and takes its size off `bytes_left`. Returns whether it held a secret.
fn mask_file(
    path: &Path,
    masks: &Masks,
    staging: &PrivateDir,
    bytes_left: &mut usize,
) -> Result<bool, ReadError> {
    let file = NoFollowPath::open(path)?;
    let Some(mut contents) = file.read(MAX_FILE_SIZE.min(*bytes_left))? else {
        return Ok(false);
    };
    *bytes_left = bytes_left.saturating_sub(contents.bytes.len());
    let Some(masked) = masks.mask_if_found(&contents.bytes) else { return Ok(false) };
    contents.bytes = masked;
    file.write(&contents, staging)?;
    Ok(true)
}
