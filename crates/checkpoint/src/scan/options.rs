//! What a scan is for, and what it starts from.

use std::collections::BTreeSet;

use crate::manifest::Manifest;
use crate::path::TreePath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The checkpoint before a session. Git's loose objects never change by right, so a directory of
    /// them is taken as it was for as long as it has the same names.
    Checkpoint,
    /// What a new draft starts from. It leaves out git's objects.
    Draft,
    /// Finding what has changed. It looks at every file.
    Compare,
    /// Finding what the guard has just written. That is always by a rename, so it looks only into
    /// the directories that have changed.
    Renames,
}

impl Purpose {
    pub(super) fn is_before_session(self) -> bool {
        matches!(self, Self::Checkpoint | Self::Draft)
    }
}

/// An earlier scan of the same tree. A file with the stamp that it had then is not read again.
#[derive(Debug, Default)]
pub(crate) struct Previous {
    pub(crate) manifest: Manifest,
    /// Whether the store may have lost a pack since, so that each file must be looked up.
    pub(crate) may_lack_objects: bool,
    /// The directories that an undo or an apply has made since. No marker counts in those.
    pub(crate) written: BTreeSet<TreePath>,
}

impl From<Manifest> for Previous {
    fn from(manifest: Manifest) -> Self {
        Self { manifest, ..Self::default() }
    }
}
