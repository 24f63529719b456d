//! Records the commits, remotes and tracked branches that a session has added, so that later
//! sessions do not trust them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{Config, GitDirs, ObjectId, Refs};
use records::{Code, Refusal};
use store::FileId;

use super::{Check, SessionSettings};
use crate::evidence::objects::ObjectStore;
use crate::evidence::upstreams::Upstream;
use crate::state::commits::SessionHistory;
use crate::state::journal::{Journal, repositories_in_use};
use crate::state::repository::RepositoryAtLaunch;
use crate::state::tree::Tree;

/// The commits that a repository has gained.
struct NewCommits {
    ids: Vec<ObjectId>,
    /// Whether git's sandbox could not start, so that `ids` has only the tips.
    must_retry: bool,
}

impl Check<'_> {
    /// Adds what each repository has gained to its record of commits that are no evidence.
    pub(super) fn record_new_commits(&mut self, messages: &mut Vec<String>) -> Result<(), Refusal> {
        let known_trees =
            self.journal.all_repositories().map(|repository| repository.work_tree.0.clone());
        let work_trees: BTreeSet<PathBuf> = known_trees.chain(self.found.work_trees()).collect();
        for work_tree in work_trees {
            let Some(dirs) = GitDirs::of(&work_tree) else { continue };
            let common = &dirs.common;
            if self.journal.may_read_repository(common) {
                let known =
                    self.at_launch(common).flat_map(RepositoryAtLaunch::known_tips).collect();
                let store = ObjectStore::new(&self.tree.host, &self.journal, common);
                let commits = commits_since(&store, &known, &Refs::read(&dirs).tips(), messages);
                // A later session would trust a commit that is not on record, so the journal stays
                // open until a check has listed them all.
                self.findings.is_incomplete |= commits.must_retry;
                let new =
                    SessionHistory { commits: commits.ids, upstreams: self.new_upstreams(common) };
                new.add_to_record(&self.tree.host.app_dirs, common)?;
            }
        }
        Ok(())
    }

    /// The remotes and tracked branches that the agent has added to its private config. Where it
    /// has no private config, any new one may be the agent's.
    fn new_upstreams(&self, common: &Path) -> BTreeSet<Upstream> {
        let config = common.join("config");
        let mut upstreams = BTreeSet::new();
        if self.journal.tracked_configs.contains(&*config) {
            for SessionSettings { settings, .. } in &self.agent_settings {
                if settings.path == config {
                    upstreams.extend(settings.new_upstreams.iter().cloned());
                }
            }
        } else if self.journal.can_write(&config) && !self.journal.is_partial {
            upstreams = Upstream::all_in(&Config::read(&config).unwrap_or_default());
            for repository in self.at_launch(common) {
                upstreams.retain(|upstream| !repository.upstreams.contains(upstream));
            }
        }
        upstreams
    }

    /// The journal's entries for the git directory that is at `common` now.
    pub(super) fn at_launch(&self, common: &Path) -> impl Iterator<Item = &RepositoryAtLaunch> {
        let now = FileId::at(common);
        self.journal.all_repositories().filter(move |repository| match repository.identity {
            Some(identity) => now == Some(identity),
            None => repository.common.0 == common,
        })
    }
}

/// Records what the sessions that are running in other trees, such as other worktrees, have added
/// so far to the repositories of a `journal` that is being opened.
pub(crate) fn record_commits_of_other_trees(
    tree: &Tree,
    journal: &Journal,
    messages: &mut Vec<String>,
) -> Result<(), Refusal> {
    for theirs in repositories_in_use(&tree.open_journals)? {
        let is_same = |ours: &&RepositoryAtLaunch| {
            ours.identity.is_some() && ours.identity == theirs.identity
        };
        if let Some(ours) = journal.all_repositories().find(is_same) {
            let common = &ours.common.0;
            let store = ObjectStore::new(&tree.host, journal, common);
            let commits = commits_since(&store, &theirs.known_tips(), &ours.tips, messages).ids;
            let new = SessionHistory { commits, ..SessionHistory::default() };
            new.add_to_record(&tree.host.app_dirs, common)?;
        }
    }
    Ok(())
}

/// The commits that lead to `tips` and not to `known`.
fn commits_since(
    store: &ObjectStore,
    known: &BTreeSet<ObjectId>,
    tips: &BTreeSet<ObjectId>,
    messages: &mut Vec<String>,
) -> NewCommits {
    let new = tips - known;
    let mut commits = NewCommits { ids: new.iter().cloned().collect(), must_retry: false };
    match store.between(known, &new) {
        Ok(earlier) => commits.ids.extend(earlier),
        // With no git installed, no commit can serve as evidence either.
        Err(refusal) if refusal.code() == Code::CommandNotFound => {}
        Err(refusal) => {
            commits.must_retry = refusal.code() == Code::ConfineUnavailable;
            let common = &store.common;
            let cause = refusal.cause();
            messages.push(format!("the new commits in {common:?} could not be listed: {cause}"));
        }
    }
    commits
}
