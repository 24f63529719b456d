//! Records the commits, remotes and tracked branches that a session has added, so that later
//! sessions do not trust them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{Config, GitDirs, ObjectId, Refs};
use records::{Code, Refusal};
use store::FileId;

use super::Check;
use crate::evidence::objects::ObjectStore;
use crate::evidence::upstreams::Upstream;
use crate::state::commits::FromSessions;
use crate::state::journal::{Journal, RepositoryAtLaunch, repositories_in_use};
use crate::state::tree::Tree;

impl Check<'_> {
    /// Adds what each repository has gained to its record of what vouches for nothing.
    pub(super) fn record_new_commits(&self, lines: &mut Vec<String>) -> Result<(), Refusal> {
        let known_trees =
            self.journal.all_repositories().map(|repository| repository.work_tree.0.clone());
        let work_trees: BTreeSet<PathBuf> = known_trees.chain(self.found.work_trees()).collect();
        for work_tree in work_trees {
            let Some(dirs) = GitDirs::of(&work_tree) else { continue };
            let common = &dirs.common;
            if self.journal.may_read_repository(common) {
                let known =
                    self.at_launch(common).flat_map(RepositoryAtLaunch::known_tips).collect();
                let commits =
                    commits_since(self.tree, common, &known, &Refs::read(&dirs).tips(), lines);
                let new = FromSessions { commits, upstreams: self.new_upstreams(common) };
                new.add_to_record(&self.tree.host.app_dirs, common)?;
            }
        }
        Ok(())
    }

    /// Those that the agent has added to its private config. With none, any new one may be its.
    fn new_upstreams(&self, common: &Path) -> BTreeSet<Upstream> {
        let config = common.join("config");
        let mut upstreams = BTreeSet::new();
        if self.journal.tracked_configs.contains(&*config) {
            for (_, settings) in self.agent_settings.iter().filter(|(_, it)| it.path == config) {
                upstreams.extend(settings.new_upstreams.iter().cloned());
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
    lines: &mut Vec<String>,
) -> Result<(), Refusal> {
    for theirs in repositories_in_use(&tree.open_journals)? {
        let is_same = |ours: &&RepositoryAtLaunch| {
            ours.identity.is_some() && ours.identity == theirs.identity
        };
        if let Some(ours) = journal.all_repositories().find(is_same) {
            let common = &ours.common.0;
            let commits = commits_since(tree, common, &theirs.known_tips(), &ours.tips, lines);
            let new = FromSessions { commits, ..FromSessions::default() };
            new.add_to_record(&tree.host.app_dirs, common)?;
        }
    }
    Ok(())
}

/// The commits that lead to `tips` and not to `known`.
fn commits_since(
    tree: &Tree,
    common: &Path,
    known: &BTreeSet<ObjectId>,
    tips: &BTreeSet<ObjectId>,
    lines: &mut Vec<String>,
) -> Vec<ObjectId> {
    let new = tips - known;
    let store = ObjectStore {
        shim: tree.host.shim.clone(),
        common: common.to_owned(),
        also_readable: None,
    };
    let mut commits: Vec<ObjectId> = new.iter().cloned().collect();
    match store.between(known, &new) {
        Ok(earlier) => commits.extend(earlier),
        // With no git, no commit can vouch for anything either.
        Err(refusal) if refusal.code() == Code::CommandNotFound => {}
        Err(refusal) => lines.push(format!(
            "the new commits in {common:?} could not be listed: {}",
            refusal.cause()
        )),
    }
    commits
}
