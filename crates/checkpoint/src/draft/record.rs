//! The stored record of a draft.

use std::collections::BTreeMap;
use std::path::Path;

use git_repo::ObjectId;
use records::Digest;
use serde::{Deserialize, Serialize};
use store::{StoredPath, Time, Versioned};

use crate::names::{DraftName, SessionId};
use crate::path::TreePath;

/// It is written last, so a draft's directory without it is one whose making was interrupted.
pub(crate) const DRAFT_FILE: &str = "draft.json";

/// Paths are from the project's root, where they lie in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct DraftRecord {
    pub(crate) name: DraftName,
    pub(crate) created: Time,
    /// The manifest of the project when the draft was made.
    pub(crate) base: Digest,
    /// A manifest that has the git objects which the draft borrows, until it has its own copies.
    pub(crate) borrowed: Option<Digest>,
    /// The project's repository, if that lay outside it.
    pub(crate) repository: Option<StoredPath>,
    /// The git directories that were copied without their objects.
    pub(crate) git_directories: Vec<StoredPath>,
    /// Each `.git` file that leads to its git directory only from the project's own path, with that
    /// directory.
    pub(crate) pointers: Vec<(StoredPath, StoredPath)>,
    /// The paths at which the draft has a stand-in, or nothing. No change to them is ever applied.
    pub(crate) withheld: Vec<StoredPath>,
    /// The path of the project that its Python environments have written into them.
    pub(crate) environments_root: StoredPath,
    /// What has moved its base, in order: each apply, and each copy of a file that was revealed.
    pub(crate) applied: Vec<Applied>,
    /// The commit that each branch in the project was last given, by its git directory and its name.
    pub(crate) branches: BTreeMap<String, ObjectId>,
}

impl DraftRecord {
    pub(super) fn has_been_applied(&self) -> bool {
        !self.branches.is_empty() || self.applied.iter().any(|applied| applied.session.is_some())
    }

    pub(super) fn repository(&self) -> Option<&Path> {
        self.repository.as_ref().map(|path| path.0.as_path())
    }

    pub(super) fn git_paths(&self) -> impl Iterator<Item = TreePath> {
        self.git_directories.iter().map(|git| TreePath::new(&git.0))
    }

    pub(super) fn withheld_paths(&self) -> impl Iterator<Item = TreePath> {
        self.withheld.iter().map(|path| TreePath::new(&path.0))
    }
}

impl Versioned for DraftRecord {
    const VERSION: u32 = 1;
}

/// Changes that the project has taken. They move the base of the next merge, unless they are undone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Applied {
    /// There is none if the project had them all already.
    pub(crate) session: Option<SessionId>,
    /// A change set, from the base as it was then to the draft.
    pub(crate) changes: Digest,
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<DraftRecord>("*/drafts/*/draft.json");
}
