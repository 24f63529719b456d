//! Whether a changed file's bytes are the user's or the team's, by evidence that the agent cannot
//! forge.
//!
//! Refs, reflogs and times of modification prove nothing. What counts is a commit's id, learnt
//! where the agent could not interfere: before the launch, from the host's own fetch, or from the
//! remote. The id then vouches for every object beneath it.

mod commit_set;
pub(crate) mod fetches;
pub(crate) mod merge;
pub(crate) mod objects;
pub(crate) mod remote;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, ObjectId, Refs};
use records::Refusal;
use store::{Contents, NoFollowPath, OnceWritable, PrivateDir, StoredPath, real_path};

use self::commit_set::{CommitSet, with_ancestors};
use self::objects::{ObjectStore, Objects};
use crate::state::commits;
use crate::state::journal::{Journal, RepositoryAtLaunch};
use crate::state::quarantine::Quarantine;
use crate::state::tree::Tree;
use crate::{MAX_FILE_SIZE, Network};

/// How many of a file's versions are tried as the parts of a merge.
const MAX_MERGED_VERSIONS: usize = 24;
/// More than any real nesting of submodules.
const MAX_DEPTH: usize = 10;

/// Some commits of one repository.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Commits {
    HeadAtLaunch,
    /// What the refs named at launch, less what arrived during any session.
    TrustedTips,
    /// Those, and all before them, likewise.
    TrustedHistory,
    /// What the refs named at launch, and all before that, whoever made it.
    WholeHistory,
    /// What the host has fetched since, and what a trusted superproject names as this submodule.
    Arrived,
    Remote,
    HeadNow,
    TipsNow,
}

/// Why a file may stay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// It is in the history from before the launch.
    History,
    /// It has arrived since. The next session could not tell, so this must be remembered.
    Arrived,
}

/// The evidence about one tree. It is gathered only when a file needs it, and then kept.
pub(crate) struct Evidence<'a> {
    tree: &'a Tree,
    network: Option<&'a dyn Network>,
    /// By work tree.
    repositories: BTreeMap<PathBuf, RepositoryEvidence>,
    scratch: Option<store::Claim>,
    problems: Vec<String>,
}

struct RepositoryEvidence {
    at_launch: RepositoryAtLaunch,
    dirs: GitDirs,
    store: ObjectStore,
    objects: Objects,
    from_sessions: BTreeSet<ObjectId>,
    sets: BTreeMap<Commits, CommitSet>,
    /// The other work trees of the repository that no sandbox has ever been able to write.
    host_worktrees: Option<Vec<PathBuf>>,
}

/// A file, as a repository would know it.
struct TrackedPath {
    work_tree: PathBuf,
    relative: PathBuf,
}

impl<'a> Evidence<'a> {
    pub(crate) fn new(tree: &'a Tree, network: Option<&'a dyn Network>) -> Self {
        Self { tree, network, repositories: BTreeMap::new(), scratch: None, problems: Vec::new() }
    }

    /// Why `contents` may stay at `path`, if they may. `before` is what the file held at launch.
    pub(crate) fn source_of(
        &mut self,
        journal: &Journal,
        quarantine: &Quarantine,
        path: &Path,
        contents: &Contents,
        before: Option<&Contents>,
    ) -> Result<Option<Source>, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(None) };
        // The user may have committed on top of the agent's commit, with its file still in it.
        if !quarantine.disputes(path, contents)? {
            for commits in [Commits::TrustedTips, Commits::TrustedHistory] {
                if self.has(journal, &file, commits, contents)? {
                    return Ok(Some(Source::History));
                }
            }
        }
        if self.has(journal, &file, Commits::Arrived, contents)?
            || self.is_in_a_host_worktree(journal, &file, contents)?
        {
            return Ok(Some(Source::Arrived));
        }
        let mut versions = self.files(journal, &file, Commits::Arrived, MAX_MERGED_VERSIONS)?;
        for version in self.files(journal, &file, Commits::TrustedHistory, MAX_MERGED_VERSIONS)? {
            if !quarantine.disputes(path, &version)? {
                versions.push(version);
            }
        }
        if self.is_merge(journal, &file, contents, before, &versions)? {
            return Ok(Some(Source::Arrived));
        }
        if !self.may_have_been_pulled(journal, &file)? {
            return Ok(None);
        }
        versions.splice(..0, self.files(journal, &file, Commits::Remote, MAX_MERGED_VERSIONS)?);
        let is_the_remotes = self.has(journal, &file, Commits::Remote, contents)?
            || self.is_merge(journal, &file, contents, before, &versions)?;
        Ok(is_the_remotes.then_some(Source::Arrived))
    }

    /// Whether git could give `contents` back, if they were overwritten.
    pub(crate) fn is_recoverable(
        &mut self,
        journal: &Journal,
        path: &Path,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(false) };
        for commits in [Commits::HeadAtLaunch, Commits::Arrived, Commits::WholeHistory] {
            if self.has(journal, &file, commits, contents)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a ref now leads straight to `contents`.
    pub(crate) fn is_committed(
        &mut self,
        journal: &Journal,
        path: &Path,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        match self.locate(journal, path)? {
            Some(file) => self.has(journal, &file, Commits::TipsNow, contents),
            None => Ok(false),
        }
    }

    /// What the commit that is checked out has at `path`.
    pub(crate) fn at_head(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<Option<Contents>, Refusal> {
        self.in_commit(journal, path, Commits::HeadNow)
    }

    /// What the commit that was checked out at launch has at `path`.
    pub(crate) fn at_launch_head(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<Option<Contents>, Refusal> {
        self.in_commit(journal, path, Commits::HeadAtLaunch)
    }

    /// Forgets where the refs are now, because they may move before the next question.
    pub(crate) fn forget_refs(&mut self) {
        for repository in self.repositories.values_mut() {
            repository
                .sets
                .retain(|commits, _| !matches!(commits, Commits::HeadNow | Commits::TipsNow));
        }
    }

    pub(crate) fn network(&self) -> Option<&'a dyn Network> {
        self.network
    }

    /// What could not be found out, as sentences for the user.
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

    fn in_commit(
        &mut self,
        journal: &Journal,
        path: &Path,
        commit: Commits,
    ) -> Result<Option<Contents>, Refusal> {
        match self.locate(journal, path)? {
            Some(file) => Ok(self.files(journal, &file, commit, 1)?.pop()),
            None => Ok(None),
        }
    }

    /// The remote is asked only about a file that git may have written: some commit here has one
    /// of that name, in a version that the launch's commit does not have.
    fn may_have_been_pulled(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
    ) -> Result<bool, Refusal> {
        let mut versions = |commits| {
            self.ask(journal, &file.work_tree, commits, |set, objects| {
                set.versions(objects, &file.relative)
            })
        };
        let at_launch = versions(Commits::HeadAtLaunch)?;
        Ok(versions(Commits::TipsNow)?.iter().any(|version| !at_launch.contains(version)))
    }

    /// The user may have committed the file in another worktree, and then merged that branch here.
    fn is_in_a_host_worktree(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        let Some(repository) = self.repositories.get_mut(&file.work_tree) else { return Ok(false) };
        if repository.host_worktrees.is_none() {
            let places = &self.tree.host.places;
            let once_writable = OnceWritable::read(places)?;
            // A sandbox also writes its private home and its temporary directories.
            let private = [real_path(&places.data), real_path(&places.runtime), "/dev".into()];
            let mut worktrees = Vec::new();
            for StoredPath(path) in &repository.at_launch.work_trees {
                let is_private = private.iter().any(|place| path.starts_with(place));
                if !is_private && !once_writable.covers(path) && !journal.can_write(path) {
                    worktrees.push(path.clone());
                }
            }
            repository.host_worktrees = Some(worktrees);
        }
        let has_it = |worktree: &PathBuf| {
            let there = NoFollowPath::read_at(&worktree.join(&file.relative), MAX_FILE_SIZE);
            there.is_ok_and(|there| there.is_some_and(|there| there.digest() == contents.digest()))
        };
        Ok(repository.host_worktrees.iter().flatten().any(has_it))
    }

    /// Whether `contents` are a merge of the user's file with one of some trusted `versions`.
    fn is_merge(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        contents: &Contents,
        before: Option<&Contents>,
        versions: &[Contents],
    ) -> Result<bool, Refusal> {
        let files = versions.iter().filter(|version| !version.is_link());
        let mut others: Vec<&[u8]> = files.map(|version| &*version.bytes).collect();
        if contents.is_link() || others.is_empty() {
            return Ok(false);
        }
        // The user's side is what was checked out at launch, or on a branch that was checked out since.
        let at_head = self.files(journal, file, Commits::HeadNow, 1)?;
        let at_head =
            at_head.iter().map(|version| &*version.bytes).filter(|bytes| others.contains(bytes));
        let ours: Vec<&[u8]> =
            before.map(|before| &*before.bytes).into_iter().chain(at_head).collect();
        // Both sides may have added the file.
        others.push(b"");
        Ok(merge::is_merge_of(&contents.bytes, &ours, &others))
    }

    fn has(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        commits: Commits,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        self.ask(journal, &file.work_tree, commits, |set, objects| {
            set.has(objects, &file.relative, contents)
        })
    }

    fn files(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        commits: Commits,
        limit: usize,
    ) -> Result<Vec<Contents>, Refusal> {
        self.ask(journal, &file.work_tree, commits, |set, objects| {
            set.files(objects, &file.relative, limit)
        })
    }

    fn ask<T: Default>(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
        commits: Commits,
        question: impl FnOnce(&mut CommitSet, &mut Objects) -> T,
    ) -> Result<T, Refusal> {
        let is_known =
            self.repositories.get(work_tree).is_some_and(|it| it.sets.contains_key(&commits));
        let ids = if is_known { Vec::new() } else { self.list(journal, work_tree, commits)? };
        let Some(repository) = self.repositories.get_mut(work_tree) else {
            return Ok(T::default());
        };
        let objects = &mut repository.objects;
        let set = repository.sets.entry(commits).or_insert_with(|| CommitSet::of(objects, ids));
        Ok(question(set, objects))
    }

    fn list(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
        commits: Commits,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let mut ids = match commits {
            Commits::Arrived => self.named_by_superproject(journal, work_tree)?,
            Commits::Remote => return self.ask_remote(journal, work_tree),
            _ => Vec::new(),
        };
        let Some(repository) = self.repositories.get_mut(work_tree) else { return Ok(ids) };
        let at_launch = &repository.at_launch;
        let launch_tips = at_launch.head.iter().chain(&at_launch.tips).cloned();
        match commits {
            Commits::HeadAtLaunch => ids.extend(at_launch.head.clone()),
            Commits::TrustedTips => ids.extend(launch_tips),
            Commits::TrustedHistory | Commits::WholeHistory => {
                ids = with_ancestors(&mut repository.objects, launch_tips);
            }
            Commits::Arrived => {
                let fetched = at_launch.fetched.iter().rev();
                ids.extend(fetched.clone().map(|fetch| fetch.id.clone()));
                let tips = fetched.filter(|fetch| fetch.with_history).map(|fetch| fetch.id.clone());
                let earlier = with_ancestors(&mut repository.objects, tips);
                ids.extend(earlier.into_iter().filter(|id| !repository.from_sessions.contains(id)));
            }
            Commits::HeadNow => ids.extend(Refs::read(&repository.dirs).head().cloned()),
            Commits::TipsNow => {
                let refs = Refs::read(&repository.dirs);
                ids.extend(refs.head().cloned());
                // The new ones first, in case there are more than can be looked at.
                let (old, new): (Vec<_>, Vec<_>) =
                    refs.tips().into_iter().partition(|id| at_launch.tips.contains(id));
                ids.extend(new.into_iter().chain(old));
            }
            Commits::Remote => {}
        }
        if matches!(commits, Commits::TrustedTips | Commits::TrustedHistory) {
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
        let mut sources = vec![Commits::TrustedTips, Commits::TrustedHistory, Commits::Arrived];
        if self.may_have_been_pulled(journal, &place)? {
            sources.push(Commits::Remote);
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

    fn ask_remote(
        &mut self,
        journal: &Journal,
        work_tree: &Path,
    ) -> Result<Vec<ObjectId>, Refusal> {
        let has_upstream =
            self.repositories.get(work_tree).is_some_and(|it| it.at_launch.upstream.is_some());
        if !has_upstream {
            return Ok(Vec::new());
        }
        let scratch = self.scratch_directory()?;
        let Some(repository) = self.repositories.get_mut(work_tree) else { return Ok(Vec::new()) };
        match remote::fetch(
            &repository.at_launch,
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
    fn locate(&mut self, journal: &Journal, path: &Path) -> Result<Option<TrackedPath>, Refusal> {
        let mut above =
            path.ancestors().skip(1).take_while(|above| above.starts_with(&journal.top.0));
        let Some(work_tree) = above.find(|above| above.join(".git").symlink_metadata().is_ok())
        else {
            return Ok(None);
        };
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
        let known = &journal.repositories;
        // A worktree that the agent added shares its repository's history.
        let at_launch = known
            .iter()
            .find(|repository| repository.work_tree.0 == work_tree)
            .or(known.iter().find(|repository| repository.common.0 == dirs.common));
        let common = at_launch.map_or(&dirs.common, |repository| &repository.common.0).clone();
        if !journal.can_write(&common) || !git_repo::is_git_directory(&common) {
            return Ok(None);
        }
        let mut from_sessions = BTreeSet::new();
        if at_launch.is_some() {
            from_sessions = commits::from_sessions(&self.tree.host.places, &common)?;
        }
        let store = ObjectStore { shim: self.tree.host.shim.clone(), common, also_readable: None };
        Ok(Some(RepositoryEvidence {
            at_launch: at_launch.cloned().unwrap_or_default(),
            dirs,
            objects: Objects::new(store.clone()),
            store,
            from_sessions,
            sets: BTreeMap::new(),
            host_worktrees: None,
        }))
    }
}
