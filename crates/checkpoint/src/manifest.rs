//! The stored description of a whole tree.
//!
//! A manifest names each directory's listing by its digest. So a checkpoint stores only the
//! listings that have changed, and two checkpoints are compared without reading the rest.

use std::collections::{BTreeMap, HashSet};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::FileStamp;

use crate::entry::{self, Changes, Entry, Files, LeftOut, Node, Owner};
use crate::objects::Objects;
use crate::path::TreePath;

/// The entries of one directory, in the order of their names. Of a subdirectory it says only that
/// there is one: the manifest has the rest.
pub(crate) type Listing = Vec<(Vec<u8>, Entry)>;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) directories: BTreeMap<TreePath, Directory>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Directory {
    pub(crate) mode: u32,
    pub(crate) owner: Option<Owner>,
    /// While it has this stamp, it has the same names. One that had just changed has none.
    pub(crate) stamp: Option<FileStamp>,
    /// The digest of its [`Listing`], or why it has none.
    pub(crate) listing: Result<Digest, LeftOut>,
}

impl Directory {
    fn entry(&self) -> Entry {
        let node = match self.listing {
            Ok(_) => Node::Directory { mode: self.mode },
            Err(reason) => Node::LeftOut(reason),
        };
        Entry { owner: self.owner, ..Entry::new(node) }
    }
}

impl Manifest {
    /// Everything in the tree.
    pub(crate) fn files(&self, objects: &Objects) -> Result<Files, Refusal> {
        self.files_in(objects, |_, _| true)
    }

    /// The directories that `is_wanted` chooses, and the files that are directly in those.
    pub(crate) fn files_in(
        &self,
        objects: &Objects,
        is_wanted: impl Fn(&TreePath, &Directory) -> bool,
    ) -> Result<Files, Refusal> {
        let mut files = Vec::new();
        for (path, directory) in &self.directories {
            if !is_wanted(path, directory) {
                continue;
            }
            files.push((path.clone(), directory.entry()));
            let Ok(digest) = directory.listing else { continue };
            for (name, entry) in objects.read_value::<Listing>(digest)? {
                if !entry.is_directory() {
                    files.push((path.join(name), entry));
                }
            }
        }
        Ok(Files::from_iter(files))
    }

    /// How `later` differs from this.
    pub(crate) fn changes_to(&self, later: &Self, objects: &Objects) -> Result<Changes, Refusal> {
        let before = self.files_in(objects, |path, directory| later.differs_at(path, directory))?;
        let after = later.files_in(objects, |path, directory| self.differs_at(path, directory))?;
        Ok(entry::compare(&before, &after))
    }

    fn differs_at(&self, path: &TreePath, other: &Directory) -> bool {
        let own = self.directories.get(path);
        own.is_none_or(|own| own.mode != other.mode || own.listing != other.listing)
    }

    /// Adds to `needed` the manifest that is stored as `digest`, and each object that it refers to.
    pub(crate) fn mark(
        digest: Digest,
        objects: &Objects,
        needed: &mut HashSet<Digest>,
    ) -> Result<(), Refusal> {
        needed.insert(digest);
        let more = objects.read_value::<Self>(digest)?.objects_beyond(needed, objects)?;
        needed.extend(more);
        Ok(())
    }

    /// The objects that it refers to. It passes over the listings in `known`, with their files.
    pub(crate) fn objects_beyond(
        &self,
        known: &HashSet<Digest>,
        objects: &Objects,
    ) -> Result<HashSet<Digest>, Refusal> {
        let mut found = HashSet::new();
        for directory in self.directories.values() {
            if let Ok(digest) = directory.listing
                && !known.contains(&digest)
            {
                found.insert(digest);
                let listing: Listing = objects.read_value(digest)?;
                found.extend(listing.iter().filter_map(|(_, entry)| entry.contents()));
            }
        }
        Ok(found)
    }
}
