//! Records the commits that a session has added, so that later sessions do not trust them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git_repo::{GitDirs, ObjectId, Refs};
use records::{Code, Refusal};
use store::FileId;

use super::Check;
use crate::evidence::objects::ObjectStore;
use crate::state::commits;

impl Check<'_> {
    /// Adds what each repository has gained to its record of commits that vouch for nothing.
    pub(super) fn record_new_commits(&self, lines: &mut Vec<String>) -> Result<(), Refusal> {
        let known_trees =
            self.journal.repositories.iter().map(|repository| repository.work_tree.0.clone());
        let work_trees: BTreeSet<PathBuf> = known_trees.chain(self.found.work_trees()).collect();
        for work_tree in work_trees {
            let Some(dirs) = GitDirs::of(&work_tree) else { continue };
            let common = &dirs.common;
            if !self.journal.can_write(common) || !git_repo::is_git_directory(common) {
                continue;
            }
            let mut known: BTreeSet<ObjectId> = BTreeSet::new();
            for repository in &self.journal.repositories {
                let is_same = repository
                    .identity
                    .map_or(repository.common.0 == *common, |it| FileId::at(common) == Some(it));
                if is_same {
                    known.extend(repository.head.iter().chain(&repository.tips).cloned());
                    let fetched = repository.fetched.iter().filter(|fetch| fetch.with_history);
                    known.extend(fetched.map(|fetch| fetch.id.clone()));
                }
            }
            let new = &Refs::read(&dirs).tips() - &known;
            if new.is_empty() {
                continue;
            }
            let store = ObjectStore {
                shim: self.tree.host.shim.clone(),
                common: common.clone(),
                also_readable: None,
            };
            let mut commits: Vec<ObjectId> = new.iter().cloned().collect();
            match store.between(&known, &new) {
                Ok(earlier) => commits.extend(earlier),
                // With no git, no commit can vouch for anything either.
                Err(refusal) if refusal.code() == Code::CommandNotFound => {}
                Err(refusal) => lines.push(format!(
                    "the new commits in {common:?} could not be listed: {}",
                    refusal.cause()
                )),
            }
            commits::add(&self.tree.host.places, common, commits)?;
        }
        Ok(())
    }
}
