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
use crate::state::journal::RepositoryAtLaunch;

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
                let commits = self.new_commits(&dirs, lines);
                let new = FromSessions { commits, upstreams: self.new_upstreams(common) };
                new.add_to_record(&self.tree.host.places, common)?;
            }
        }
        Ok(())
    }

    fn new_commits(&self, dirs: &GitDirs, lines: &mut Vec<String>) -> Vec<ObjectId> {
        let common = &dirs.common;
        let mut known: BTreeSet<ObjectId> = BTreeSet::new();
        for repository in self.at_launch(common) {
            known.extend(repository.head.iter().chain(&repository.tips).cloned());
            let fetched = repository.fetched.iter().filter(|fetch| fetch.with_history);
            known.extend(fetched.map(|fetch| fetch.id.clone()));
        }
        let new = &Refs::read(dirs).tips() - &known;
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
        commits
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
    fn at_launch(&self, common: &Path) -> impl Iterator<Item = &RepositoryAtLaunch> {
        self.journal.all_repositories().filter(move |repository| match repository.identity {
            Some(identity) => FileId::at(common) == Some(identity),
            None => repository.common.0 == common,
        })
    }
}
