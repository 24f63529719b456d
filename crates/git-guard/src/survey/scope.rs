//! What a tree's surveys must know of its sessions: which directories are other trees', what is on
//! the user's `PATH`, and which single files are granted.
//!
//! It is stored, because the check may be made by another process, with another environment.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{FileId, Loaded, PrivateDir, StoredPath, Versioned};

use super::programs::ProgramDirectory;

const FILE: &str = "scope.json";

/// What a tree's surveys look at, beyond the watch list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Scope {
    /// The roots and git directories of the sessions' other trees, with their paths at launch. Each
    /// has a journal of its own. They are known by identity, because a directory can be renamed.
    pub(crate) other_trees: BTreeSet<(FileId, StoredPath)>,
    /// The entries of `PATH` that a sandbox can write.
    pub(crate) program_directories: BTreeSet<ProgramDirectory>,
    /// The names of git's aliases, in folded case, if there is such an entry.
    pub(crate) aliases: BTreeSet<String>,
    /// The watched files that are granted by themselves, outside every tree.
    #[serde(default)]
    pub(crate) granted_files: BTreeSet<StoredPath>,
}

impl Versioned for Scope {
    const VERSION: u32 = 1;
}

impl Scope {
    /// The scope of the open journal of the tree with these `records`. Most trees have the default.
    pub(crate) fn load(records: &PrivateDir) -> Result<Self, Refusal> {
        Ok(records.read_record(FILE)?.unwrap_or_default())
    }

    /// Call it under the tree's lock, before the journal is saved.
    pub(crate) fn save(&self, records: &PrivateDir) -> Result<(), Refusal> {
        match records.load::<Self>(FILE) {
            Loaded::Found(stored) if stored == *self => Ok(()),
            Loaded::Missing if *self == Self::default() => Ok(()),
            _ => records.save(FILE, self),
        }
    }

    /// Widens this scope to include `other`. Returns the granted files, and the directories in
    /// `root`, that it has gained.
    pub(crate) fn widen(&mut self, other: &Self, root: &Path) -> Vec<PathBuf> {
        self.program_directories.extend(other.program_directories.iter().cloned());
        self.aliases.extend(other.aliases.iter().cloned());
        let is_gained = |(identity, path): &(FileId, StoredPath)| {
            path.0.starts_with(root) && !other.has_tree(*identity)
        };
        let mut gained: Vec<PathBuf> =
            self.other_trees.extract_if(.., is_gained).map(|(_, path)| path.0).collect();
        for file in &other.granted_files {
            if self.granted_files.insert(file.clone()) {
                gained.push(file.0.clone());
            }
        }
        gained
    }

    /// Whether `directory` is the root or the git directory of another tree.
    pub(crate) fn is_other_tree(&self, directory: &Path) -> bool {
        !self.other_trees.is_empty()
            && FileId::at(directory).is_some_and(|identity| self.has_tree(identity))
    }

    /// Whether another tree checks `path`, and the one at `root` does not.
    pub(crate) fn leaves_to_other_tree(&self, path: &Path, root: &Path) -> bool {
        path.ancestors().take_while(|above| *above != root).any(|above| self.is_other_tree(above))
    }

    fn has_tree(&self, identity: FileId) -> bool {
        let mut from_there = self.other_trees.range((identity, StoredPath::default())..);
        from_there.next().is_some_and(|(known, _)| *known == identity)
    }
}
