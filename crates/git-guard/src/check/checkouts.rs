//! Accepts the files that git checks out during a session, as soon as the evidence allows.
//!
//! The user and the agent share git's index. So the host's files must follow the agent's pull or
//! change of branch at once, or the user's next commit would undo it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use git_repo::{GitDirs, ObjectId, Refs};
use records::Refusal;
use store::FileStamp;

use super::{Check, open_copies};
use crate::Network;
use crate::evidence::Evidence;
use crate::state::journal::Journal;
use crate::state::tree::Tree;

/// The repository's state at the last check. While it stays the same, git's other work triggers no
/// new check.
#[derive(Debug)]
pub(crate) struct Checkouts {
    head: Option<ObjectId>,
    touched_in_copies: BTreeSet<(PathBuf, Option<FileStamp>)>,
    incoming: Option<IncomingState>,
}

/// The state that changes when commits from elsewhere may have been checked out. It is no evidence:
/// it only avoids a query to the remote after each of the agent's own commits.
#[derive(Debug, PartialEq)]
struct IncomingState {
    remote_branches: BTreeMap<String, ObjectId>,
    branch: Option<String>,
    /// Git writes `ORIG_HEAD` before each merge and rebase.
    last_merge: Option<FileStamp>,
}

impl Checkouts {
    /// Starts from the commit that was checked out at launch.
    pub(crate) fn since(journal: &Journal) -> Self {
        let head = journal.repositories.first().and_then(|repository| repository.head.clone());
        Self { head, touched_in_copies: BTreeSet::new(), incoming: None }
    }

    /// Call it when git has written its index or `HEAD`. It takes the tree's lock.
    pub(crate) fn follow(
        &mut self,
        tree: &Tree,
        network: Option<&dyn Network>,
    ) -> Result<(), Refusal> {
        let Some(dirs) = GitDirs::of(&tree.root()?) else { return Ok(()) };
        let refs = Refs::read(&dirs);
        let touched = touched_in_copies(tree)?;
        if refs.head() == self.head.as_ref() && touched.is_subset(&self.touched_in_copies) {
            return Ok(());
        }

        let merge_record = rustix::fs::lstat(dirs.own.join("ORIG_HEAD"));
        let incoming = Some(IncomingState {
            remote_branches: refs.under("refs/remotes/"),
            branch: refs.branch().map(str::to_owned),
            last_merge: merge_record.ok().as_ref().map(FileStamp::of),
        });
        let network = if incoming == self.incoming { None } else { network };
        *self = Self { head: refs.head().cloned(), touched_in_copies: touched, incoming };

        let mut check = Check::begin(tree, None)?;
        check.clear_death_time();
        // The check at the end finds the rest again, and reports it.
        check.inspect_files(&mut Evidence::new(tree, network))?;
        check.apply_trusted_changes()
    }
}

fn touched_in_copies(tree: &Tree) -> Result<BTreeSet<(PathBuf, Option<FileStamp>)>, Refusal> {
    let _lock = tree.lock()?;
    let mut touched = BTreeSet::new();
    if let Some(mut journal) = Journal::load(tree)? {
        for copy in open_copies(tree, &mut journal)? {
            touched.extend(copy.touched_files()?);
        }
    }
    Ok(touched)
}
