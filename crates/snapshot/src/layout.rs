//! The files of one snapshot, in its directory in the store.
//!
//! | Path | What it is |
//! |---|---|
//! | `ID/` | The snapshot's directory. The run that owns the snapshot holds its lock. |
//! | `ID/manifest.json` | What the copy held when it was made. |
//! | `ID/copy/` | Each nested run that borrows the copy holds a shared lock on this. |
//! | `ID/copy/NAME/` | The copy itself. |
//! | `ID/kept` | Marks a snapshot that stays until the user removes it. |

use std::ffi::OsStr;
use std::path::Path;

pub(crate) const MANIFEST_FILE: &str = "manifest.json";
pub(crate) const COPY_PARENT: &str = "copy";
pub(crate) const KEPT_MARKER: &str = "kept";

/// The snapshot's directory, if `copy` has the form of a copy's path.
pub(crate) fn snapshot_directory_of(copy: &Path) -> Option<&Path> {
    let parent = copy.parent()?;
    if parent.ends_with(COPY_PARENT) { parent.parent() } else { None }
}

/// A copy has the same name as its source, because plugins and packages often go by that name.
pub(crate) fn copy_name(source: &Path) -> &OsStr {
    source.file_name().unwrap_or(COPY_PARENT.as_ref())
}
