//! Tells whether the host still has, at a grant's path, what was mounted from there.
//!
//! A mount holds on to the file or directory itself. If the host puts another in its place, as an
//! editor does when it saves, the sandbox goes on with the old one.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::layout::{Entry, FileKind, Layout};
use crate::policy::Access;

/// The number of an inode that is mounted is not given to another file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Inode {
    pub(super) device: u64,
    pub(super) number: u64,
}

/// By path, the inode of each grant.
#[derive(Debug, Default)]
pub(super) struct GrantedInodes(BTreeMap<PathBuf, Inode>);

impl GrantedInodes {
    /// Takes note of the grants that `layout` has. Those within another are not the user's own.
    pub(super) fn note(&mut self, layout: &Layout) {
        for (path, entry) in &layout.entries {
            if matches!(entry, Entry::Host { .. })
                && !layout.is_inside_grant(path)
                && layout.source_of(path) == *path
                && let Some(inode) = inode_at(path)
            {
                self.0.insert(path.clone(), inode);
            }
        }
    }

    /// Takes the grant at `path` out of `layout` if the host has replaced it, so that it is mounted
    /// anew. If so it returns the old inode. It refuses where that would not be enough.
    pub(super) fn forget_if_replaced(
        &self,
        layout: &mut Layout,
        path: &Path,
        access: Access,
    ) -> Result<Option<Inode>, Error> {
        let Some((at, &Entry::Host { access: had, kind })) = layout.deciding_entry(path) else {
            return Ok(None);
        };
        let Some(&old) = self.0.get(at).filter(|mounted| Some(**mounted) != inode_at(at)) else {
            return Ok(None);
        };
        // What keeps a writable directory's files hidden or read-only was made for the old one.
        let is_plain = kind == FileKind::File || had == Access::Read;
        let has_more_within =
            layout.entries_under(at).any(|(path, entry)| path != at && is_mount_to_keep(entry));
        if at != path || !is_plain || has_more_within || access < had {
            return Err(Error::Replaced(at.to_owned()));
        }
        layout.entries.retain(|entry, _| !entry.starts_with(path));
        Ok(Some(old))
    }

    /// Does the same for the grants that a new one at `directory` will lie over. They are then
    /// covered by it, and not moved onto it: the kernel cannot move a mount of a deleted file.
    pub(super) fn forget_replaced_beneath(
        &self,
        layout: &mut Layout,
        directory: &Path,
        access: Access,
    ) -> Result<(), Error> {
        if layout.access(directory) >= Some(access) {
            return Ok(());
        }
        for path in self.0.keys() {
            let is_beneath = path.starts_with(directory) && path != directory;
            if is_beneath && layout.entries.contains_key(path) && !layout.is_inside_grant(path) {
                self.forget_if_replaced(layout, path, access)?;
            }
        }
        Ok(())
    }
}

fn is_mount_to_keep(entry: &Entry) -> bool {
    !matches!(entry, Entry::Hidden(_) | Entry::File { .. })
}

fn inode_at(path: &Path) -> Option<Inode> {
    let metadata = path.symlink_metadata().ok()?;
    Some(Inode { device: metadata.dev(), number: metadata.ino() })
}
