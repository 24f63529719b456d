//! Finds the repository that could track a file, and what its commits of each kind have there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git_repo::{Config, GitDirs, ObjectId, Refs};
use records::Refusal;
use store::{Contents, PrivateDir};

use super::commit_set::{CommitSet, MAX_RECENT, with_ancestors};
use super::objects::{MAX_COMMITS, ObjectStore, Objects};
use super::remote::{self, Access};
use super::upstreams::Upstream;
use crate::Network;
use crate::state::commits::SessionHistory;
use crate::state::journal::Journal;
use crate::state::repository::RepositoryAtLaunch;
use crate::state::tree::Tree;

/// More than any real nesting of submodules.
const MAX_DEPTH: usize = 10;

/// The evidence about one tree. It is gathered only when a file needs it, and then kept.
pub(crate) struct Evidence<'a> {
    pub(super) tree: &'a Tree,
    network: Option<&'a dyn Network>,
    /// By work tree.
    pub(super) repositories: BTreeMap<PathBuf, RepositoryEvidence>,
    /// The directory into which remotes are fetched.
    scratch: Option<store::ClaimedDir>,
    problems: Vec<String>,
}

/// A group of one repository's commits. The groups differ in how far they can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CommitGroup {
    /// What was checked out at launch.
    HeadAtLaunch,
    /// What the refs named at launch, less what arrived during any session.
    TrustedTips,
    /// Those tips and their ancestors, less what arrived during any session.
    TrustedHistory,
    /// What the refs named at launch, and all before that, whoever made it.
    WholeHistory,
    /// What the host has fetched since, and what a trusted superproject names as this submodule.
    Arrived,
    /// The tips of the remote's branches that the user follows.
    Remote,
    /// The commits just before those. A teammate may have pushed again since the agent pulled.
    RemoteHistory,
    /// What is checked out now. The agent may have made this commit, and those of the groups below.
    HeadNow,
    /// What is checked out now, and the commits just before it.
    RecentHistory,
    /// The same for each branch that has moved since the launch.
    RecentBranches,
    /// What the refs name now.
    TipsNow,
}

/// What has been read so far of one repository.
pub(super) struct RepositoryEvidence {
    pub(super) at_launch: RepositoryAtLaunch,
    dirs: GitDirs,
    store: ObjectStore,
    objects: Objects,
    /// The commits that earlier sessions added, which are no evidence.
    from_sessions: BTreeSet<ObjectId>,
    /// The remotes and branches that the user has chosen.
    followed: BTreeSet<Upstream>,
    sets: BTreeMap<CommitGroup, CommitSet>,
}

/// A file, as a repository would know it.
pub(super) struct TrackedPath {
    pub(super) work_tree: PathBuf,
    pub(super) relative: PathBuf,
}

impl RepositoryEvidence {
    /// The remotes' branches at launch that the user does not track, if an agent could have pushed
    /// them. It may have kept no ref of its own, so that the commits never went on record.
    fn doubtful_tips(
        &self,
        journal: &Journal,
        network: Option<&dyn Network>,
    ) -> BTreeSet<ObjectId> {
        let work_tree = &self.at_launch.work_tree.0;
        let is_out_of_reach = |upstream: &Upstream| {
            remote::agents_access(&upstream.url, work_tree, journal, network) == Access::None
        };
        if self
            .at_launch
            .upstreams
            .iter()
            .filter(|upstream| upstream.branch.is_none())
            .all(is_out_of_reach)
        {
            return BTreeSet::new();
        }
        let config = Config::read(&self.store.common.join("config")).unwrap_or_default();
        let branches = &self.at_launch.only_on_remotes;
        let mut doubtful: BTreeSet<ObjectId> = branches.values().cloned().collect();
        for (name, id) in branches {
            if Upstream::behind(&config, name)
                .is_some_and(|upstream| self.followed.contains(&upstream))
            {
                doubtful.remove(id);
            }
        }
        doubtful
    }

    /// What the user's pull would fetch, on the branch of the launch and on the present one.
    fn upstreams(&self) -> Vec<Upstream> {
        let config = Config::read(&self.store.common.join("config")).unwrap_or_default();
        let present = Upstream::of(&config, Refs::read(&self.dirs).branch());
        let mut upstreams = Vec::from_iter(self.at_launch.upstream.clone());
        upstreams.extend(
            present.filter(|upstream| upstream.branch.is_some() && !upstreams.contains(upstream)),
        );
        upstreams.retain(|upstream| self.followed.contains(upstream));
        if upstreams.is_empty() {
            upstreams.extend(
                Upstream::of(&config, None).filter(|upstream| self.followed.contains(upstream)),
            );
        }
        upstreams
    }
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(tree: &'a Tree, network: Option<&'a dyn Network>) -> Self {
        Self { tree, network, repositories: BTreeMap::new(), scratch: None, problems: Vec::new() }
    }

    /// Forgets where the refs are now, because they may move before the next question.
    pub(crate) fn forget_refs(&mut self) {
        for repository in self.repositories.values_mut() {
            for commits in [
                CommitGroup::HeadNow,
                CommitGroup::RecentHistory,
                CommitGroup::RecentBranches,
                CommitGroup::TipsNow,
            ] {
                repository.sets.remove(&commits);
            }
        }
    }

    pub(crate) fn network(&self) -> Option<&'a dyn Network> {
        self.network
    }

    /// What could not be found out, as messages for the user.
    pub(crate) fn take_problems(&mut self) -> Vec<String> {
        for repository in self.repositories.values_mut() {
            if let Some(refusal) = repository.objects.failure.take() {
                let git = &repository.dirs.common;
                self.problems
                    .push(format!("the commits in {git:?} could not be read: {}", refusal.cause()));
            }
        }
        std::mem::take(&mut self.problems)
    }

    /// The remote is asked only about a file that git may have written: some commit here has one
    /// of that name, in a version that the launch's commit does not have.
    pub(super) fn may_have_been_pulled(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
    ) -> Result<bool, Refusal> {
        let mut versions = |commits| {
            self.ask(journal, &file.work_tree, commits, |set, objects| {
                set.versions(objects, &file.relative)
            })
        };
        let at_launch = versions(CommitGroup::HeadAtLaunch)?;
        Ok(versions(CommitGroup::TipsNow)?.iter().any(|version| !at_launch.contains(version)))
    }

    /// Whether one of `commits` has `contents` at the file's path.
    pub(super) fn has(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        commits: CommitGroup,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        self.ask(journal, &file.work_tree, commits, |set, objects| {
            set.has(objects, &file.relative, contents)
        })
    }

    /// The newest `limit` versions that `commits` have of the file.
    pub(super) fn files(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        commits: CommitGroup,
        limit: usize,
    ) -> Result<Vec<Contents>, Refusal> {
        self.ask(journal, &file.work_tree, commits, |set, objects| {
            set.files(objects, &file.relative, limit)
        })
    }

    pub(super) fn ids(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
        commits: CommitGroup,
    ) -> Result<BTreeSet<ObjectId>, Refusal> {
        self.ask(journal, work_tree, commits, |set, _| set.ids.clone())
    }

    /// Calls `question` with the set of `commits`, which is listed when it is first needed.
    pub(super) fn ask<T: Default>(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
        commits: CommitGroup,
        question: impl FnOnce(&mut CommitSet, &mut Objects) -> T,
    ) -> Result<T, Refusal> {
        let is_known = self
            .repositories
            .get(work_tree)
            .is_some_and(|repository| repository.sets.contains_key(&commits));
        let ids = if is_known { Vec::new() } else { self.list(journal, work_tree, commits)? };
        let Some(repository) = self.repositories.get_mut(work_tree) else {
            return Ok(T::default());
        };
        let objects = &mut repository.objects;
        let set = repository.sets.entry(commits).or_insert_with(|| CommitSet::of(objects, ids));
        Ok(question(set, objects))
    }

    /// The ids of one group of commits.
    fn list(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
        commits: CommitGroup,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let mut ids = match commits {
            CommitGroup::Arrived => self.named_by_superproject(journal, work_tree)?,
            CommitGroup::Remote => return self.ask_remote(journal, work_tree),
            CommitGroup::RemoteHistory => {
                self.ids(journal, work_tree, CommitGroup::Remote)?.into_iter().collect()
            }
            _ => Vec::new(),
        };
        let Some(repository) = self.repositories.get_mut(work_tree) else { return Ok(ids) };
        let at_launch = &repository.at_launch;
        let launch_tips = at_launch.head.iter().chain(&at_launch.tips).cloned();
        match commits {
            CommitGroup::HeadAtLaunch => ids.extend(at_launch.head.clone()),
            CommitGroup::TrustedTips | CommitGroup::TrustedHistory => {
                let doubtful = repository.doubtful_tips(journal, self.network);
                ids.extend(launch_tips.filter(|id| !doubtful.contains(id)));
                if commits == CommitGroup::TrustedHistory {
                    ids = with_ancestors(&mut repository.objects, ids, MAX_COMMITS);
                }
            }
            CommitGroup::WholeHistory => {
                ids = with_ancestors(&mut repository.objects, launch_tips, MAX_COMMITS);
            }
            CommitGroup::Arrived => {
                let fetched = at_launch.fetched.iter().rev();
                for fetch in fetched.clone() {
                    let is_followed = |branch| {
                        repository.followed.iter().any(|upstream| upstream.is_source_of(branch))
                    };
                    if fetch.doubtful_branch.as_ref().is_none_or(is_followed) {
                        ids.push(fetch.id.clone());
                    }
                }
                let tips = fetched.filter(|fetch| fetch.with_history).map(|fetch| fetch.id.clone());
                let earlier = with_ancestors(&mut repository.objects, tips, MAX_COMMITS);
                ids.extend(earlier.into_iter().filter(|id| !repository.from_sessions.contains(id)));
            }
            CommitGroup::HeadNow => ids.extend(Refs::read(&repository.dirs).head().cloned()),
            CommitGroup::TipsNow => {
                let refs = Refs::read(&repository.dirs);
                ids.extend(refs.head().cloned());
                // The new ones first, in case there are more than can be looked at.
                let (old, new): (Vec<_>, Vec<_>) =
                    refs.tips().into_iter().partition(|id| at_launch.tips.contains(id));
                ids.extend(new.into_iter().chain(old));
            }
            CommitGroup::RecentHistory => {
                let head = Refs::read(&repository.dirs).head().cloned();
                ids = with_ancestors(&mut repository.objects, head, MAX_RECENT);
            }
            CommitGroup::RemoteHistory => {
                ids = with_ancestors(&mut repository.objects, ids, MAX_RECENT)
            }
            CommitGroup::RecentBranches => {
                let branches = Refs::read(&repository.dirs).under("refs/heads/").into_values();
                let moved: Vec<ObjectId> =
                    branches.filter(|id| !at_launch.tips.contains(id)).collect();
                ids = with_ancestors(&mut repository.objects, moved, MAX_RECENT);
            }
            CommitGroup::Remote => {}
        }
        if matches!(commits, CommitGroup::TrustedTips | CommitGroup::TrustedHistory) {
            ids.retain(|id| !repository.from_sessions.contains(id));
        }
        Ok(ids)
    }

    /// The commits at which a trusted commit of the repository above has this one as a submodule.
    fn named_by_superproject(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let depth = work_tree.ancestors().filter(|above| above.join(".git").exists()).count();
        if depth > MAX_DEPTH {
            return Ok(Vec::new());
        }
        let Some(place) = self.locate(journal, work_tree)? else { return Ok(Vec::new()) };
        let mut sources =
            vec![CommitGroup::TrustedTips, CommitGroup::TrustedHistory, CommitGroup::Arrived];
        if self.may_have_been_pulled(journal, &place)? {
            sources.push(CommitGroup::Remote);
        }
        let mut ids = Vec::new();
        for commits in sources {
            let versions = self.ask(journal, &place.work_tree, commits, |set, objects| {
                set.versions(objects, &place.relative)
            })?;
            ids.extend(
                versions.into_iter().filter(|entry| entry.is_submodule()).map(|entry| entry.id),
            );
        }
        Ok(ids)
    }

    /// Fetches the branches that the user follows, and returns their tips. If that fails there are
    /// none, and the user is told.
    fn ask_remote(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let upstreams =
            self.repositories.get(work_tree).map(RepositoryEvidence::upstreams).unwrap_or_default();
        if upstreams.is_empty() {
            return Ok(Vec::new());
        }
        let scratch = self.scratch_directory()?;
        let Some(repository) = self.repositories.get_mut(work_tree) else { return Ok(Vec::new()) };
        match remote::fetch(
            &repository.at_launch,
            &upstreams,
            journal,
            &repository.store,
            self.network,
            &scratch,
        ) {
            Ok(None) => Ok(Vec::new()),
            Ok(Some(fetched)) => {
                repository.objects.add_store(fetched.store);
                Ok(fetched.tips)
            }
            Err(refusal) => {
                let cause = refusal.cause();
                self.problems.push(format!(
                    "the remote of {work_tree:?} could not be asked what it has: {cause}"
                ));
                Ok(Vec::new())
            }
        }
    }

    /// An empty directory, which is removed when the evidence is dropped.
    fn scratch_directory(&mut self) -> Result<PrivateDir, Refusal> {
        let name = store::random_name()?;
        if self.scratch.is_none() {
            let claimed = self.tree.data.create_child("fetched")?.claim(&name, |_| Ok(()))?;
            self.scratch = claimed.map(|(claim, ())| claim);
        }
        let claim = self.scratch.as_ref().ok_or("its name is taken");
        claim.map_err(Refusal::io("create a directory"))?.directory().create_child(name)
    }

    /// Finds the repository that could track `path`.
    pub(super) fn locate(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<Option<TrackedPath>, Refusal> {
        let root =
            journal.enclosing.as_ref().map_or(&journal.root, |repository| &repository.work_tree);
        let Some(work_tree) = git_repo::work_tree_above(path) else { return Ok(None) };
        if !work_tree.starts_with(&root.0) {
            return Ok(None);
        }
        let relative = path.strip_prefix(work_tree).unwrap_or(path);
        if relative.starts_with(".git") {
            return Ok(None);
        }
        if !self.repositories.contains_key(work_tree) {
            let Some(repository) = self.open_repository(journal, work_tree)? else {
                return Ok(None);
            };
            self.repositories.insert(work_tree.to_owned(), repository);
        }
        Ok(Some(TrackedPath { work_tree: work_tree.to_owned(), relative: relative.to_owned() }))
    }

    fn open_repository(
        &self,
        journal: &Journal,
        work_tree: &Path,
    ) -> Result<Option<RepositoryEvidence>, Refusal> {
        let Some(dirs) = GitDirs::of(work_tree) else { return Ok(None) };
        // A worktree that the agent added shares its repository's history.
        let at_launch = journal
            .all_repositories()
            .find(|repository| repository.work_tree.0 == work_tree)
            .or(journal.all_repositories().find(|repository| repository.common.0 == dirs.common));
        let common = at_launch.map_or(&dirs.common, |repository| &repository.common.0).clone();
        if !journal.may_read_repository(&common) {
            return Ok(None);
        }
        let mut from_sessions = SessionHistory::default();
        let mut followed = BTreeSet::new();
        if let Some(at_launch) = at_launch {
            from_sessions = SessionHistory::load(&self.tree.host.app_dirs, &common)?;
            followed.clone_from(&at_launch.upstreams);
            let config = common.join("config");
            if journal.tracked_configs.contains(&*config) || !journal.can_write(&config) {
                followed.extend(Upstream::all_in(&Config::read(&config).unwrap_or_default()));
            }
            followed.retain(|upstream| !upstream.is_covered_by(&from_sessions.upstreams));
        }
        let store = ObjectStore::new(&self.tree.host, journal, &common);
        Ok(Some(RepositoryEvidence {
            at_launch: at_launch.cloned().unwrap_or_default(),
            dirs,
            objects: Objects::new(store.clone()),
            store,
            from_sessions: from_sessions.commits.into_iter().collect(),
            followed,
            sets: BTreeMap::new(),
        }))
    }
}
