//! What a journal records of each repository: the commits and remotes that can serve as evidence.

use std::collections::{BTreeMap, BTreeSet};

use git_repo::ObjectId;
use serde::{Deserialize, Serialize};
use store::{FileId, StoredPath};

use crate::evidence::upstreams::Upstream;

/// One repository, as it was before any sandbox of the journal's sessions could write it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RepositoryAtLaunch {
    /// The git directory that has its objects and refs.
    pub(crate) common: StoredPath,
    pub(crate) work_tree: StoredPath,
    pub(crate) head: Option<ObjectId>,
    /// Every object that a ref named.
    pub(crate) tips: BTreeSet<ObjectId>,
    /// The tips that only a remote's branch named, by `REMOTE/BRANCH`.
    #[serde(default)]
    pub(crate) only_on_remotes: BTreeMap<String, ObjectId>,
    /// The identity of `common`, by which it is known after a rename.
    #[serde(default)]
    pub(crate) identity: Option<FileId>,
    /// What `git pull` would have fetched.
    #[serde(default)]
    pub(crate) upstream: Option<Upstream>,
    /// Every remote and tracked branch.
    #[serde(default)]
    pub(crate) upstreams: BTreeSet<Upstream>,
    /// Every place where it was checked out.
    #[serde(default)]
    pub(crate) work_trees: Vec<StoredPath>,
    /// What the host's own git has fetched since.
    #[serde(default)]
    pub(crate) fetched: Vec<HostFetch>,
}

/// A commit that the host's own git has fetched during a session.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HostFetch {
    pub(crate) id: ObjectId,
    /// Whether the commits before it count too, because the agent cannot have pushed them.
    pub(crate) with_history: bool,
    /// A branch that the agent may have pushed. It counts only if the user tracks it.
    #[serde(default)]
    pub(crate) doubtful_branch: Option<Upstream>,
}

impl RepositoryAtLaunch {
    /// The tips that no agent of this journal's sessions can have made.
    pub(crate) fn known_tips(&self) -> BTreeSet<ObjectId> {
        let fetched = self.fetched.iter().filter(|fetch| fetch.with_history).map(|fetch| &fetch.id);
        self.head.iter().chain(&self.tips).chain(fetched).cloned().collect()
    }
}
