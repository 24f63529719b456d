//! Records the state of a tree in its journal, before a session's command can write it.

pub(crate) mod mounts;
pub(crate) mod private_state;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use git_repo::{Config, GitDirs, Refs};
use records::{Digest, Refusal};
use store::{FileId, FileStamp, NoFollowPath, ReadError, StoredPath, Time, real_path};
use tracing::{debug, debug_span};

use crate::check::live::sync_from_host;
use crate::check::new_commits::record_commits_of_other_trees;
use crate::check::{concealment, open_copies, unwritable_directories};
use crate::control_files::ControlFiles;
use crate::copies::{self, PrivateCopy};
use crate::evidence::upstreams::Upstream;
use crate::state::commits::SessionHistory;
use crate::state::journal::{Journal, OriginalFile};
use crate::state::quarantine::SetAside;
use crate::state::repository::RepositoryAtLaunch;
use crate::state::tree::Tree;
use crate::survey::file_kind::PROGRAM;
use crate::survey::hard_links::HardLinks;
use crate::survey::repositories::RepositoryPaths;
use crate::survey::scope::Scope;
use crate::survey::{SkipRule, Survey, SurveyFindings};
use crate::tools::covering_directories;
use crate::trees::is_cache;
use crate::watch_list::{Interest, Matcher, WatchList};
use crate::{GuardSpec, MAX_FILE_SIZE, Pattern};

/// Each copy is a mount. Past this many, the deepest directories are watched like other files.
const MAX_COPIES: usize = 256;

/// One session's start in one tree. Use it under the tree's lock.
pub(crate) struct Launch<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) spec: &'a GuardSpec,
    pub(crate) control: &'a ControlFiles,
    /// Everything that is set aside, the oldest first.
    pub(crate) set_aside: &'a [SetAside],
    pub(crate) outcome: LaunchOutcome,
}

/// What the rest of the guard needs to know of a launch.
#[derive(Debug, Default)]
pub(crate) struct LaunchOutcome {
    /// The directories of which this session is to have a private copy.
    pub(crate) copied: Vec<PathBuf>,
    /// The earlier bytes that have been stored, and may not be on the disk yet.
    pub(crate) new_blobs: Vec<Digest>,
    /// The files whose names start with `.env`, outside the directories that are copied.
    pub(crate) env_files: BTreeSet<PathBuf>,
    /// Messages for the user.
    pub(crate) messages: Vec<String>,
}

impl<'a> Launch<'a> {
    /// Opens a journal, or joins that of the sessions which are running. The journal that it
    /// returns is for building the sandboxes, and is not to be saved.
    pub(crate) fn run(mut self) -> Result<(Journal, LaunchOutcome), Refusal> {
        self.tree.remove_temp_files()?;
        for repository in &self.control.repositories {
            // This record is needed at exit, when it is too late to refuse, so check now that it
            // can be read.
            SessionHistory::load(&self.tree.host.app_dirs, &repository.common)?;
        }
        let mut journal = match Journal::load(self.tree)? {
            Some(shared) => self.join(shared)?,
            None => self.open()?,
        };
        // The stored journal keeps other trees' repositories as evidence. The mounts for those are
        // added by their own trees.
        journal
            .repositories
            .retain(|repository| !self.control.scope.is_other_tree(&repository.common.0));
        if is_cache(&self.control.root, self.spec) {
            // The `.env` files in a cache came with packages, and are not the user's.
            self.outcome.env_files.clear();
        }
        Ok((journal, self.outcome))
    }

    /// Surveys the tree, and opens a new journal for it.
    fn open(&mut self) -> Result<Journal, Refusal> {
        debug!(root = ?self.control.root, "opening a journal");
        let root = &self.control.root;
        let mut journal = self.empty_journal()?;
        self.create_mount_points(&mut journal)?;

        let links = self.hard_links();
        let mut skip = SkipRule::Only(BTreeSet::new());
        if self.spec.backend.has_mounts() {
            skip = SkipRule::AllOutside(self.control.removable_worktrees.clone());
        }
        let mut survey =
            Survey::new(root, Matcher::new(root, &journal.list), skip, Some(&links.cache));
        let scope = &self.control.scope;
        scope.save(&self.tree.records)?;
        survey.run_in(scope.clone(), self.git_directory_outside(), &self.tree.host.user_configs);

        journal.copied = self.choose_copies(&mut survey);
        journal.protected = self.protected_control_files();
        journal.protected.extend(journal.copied.clone());
        copies::remove_others(self.tree, journal.copied.keys().map(|path| &*path.0))?;
        let copies = self.refresh_copies(&mut journal, &mut survey)?;
        journal.list.referenced.extend(survey.matcher.references().cloned().map(StoredPath));

        let mut found = survey.found;
        self.outcome.env_files = std::mem::take(&mut found.env_files);
        let protected = journal.protected.keys().map(|path| path.0.clone()).collect();
        links.separate(std::mem::take(&mut found.link_scan), journal.since, &protected)?;
        // This must follow the separation, which gives files new inodes.
        self.record_files(&mut journal, &found)?;
        journal.repositories = self.repositories(&found);
        if self.control.own_repository().is_none() {
            journal.enclosing = enclosing_repository(root);
        }
        concealment::record_at_launch(self.tree, &journal)?;
        record_commits_of_other_trees(self.tree, &journal, &mut self.outcome.messages)?;

        let on_host =
            private_state::install(self.set_aside, self.spec.backend, &mut journal, &copies)?;
        journal.save(self.tree)?;
        // The journal is saved first, so that these are taken off the host again whatever happens.
        private_state::put_on_host(self.tree, &on_host)?;
        Ok(journal)
    }

    /// Brings each private copy that the journal lists up to date with the host's directory.
    fn refresh_copies(
        &mut self,
        journal: &mut Journal,
        survey: &mut Survey<'_>,
    ) -> Result<Vec<PrivateCopy>, Refusal> {
        let _span = debug_span!("refresh private copies").entered();
        let mut copies = Vec::new();
        for StoredPath(path) in journal.copied.clone().into_keys() {
            let mut copy = PrivateCopy::open(self.tree, &path, &journal.hidden)?;
            if copy.is_from_another_boot() {
                copy.reset()?;
            }
            let pulled = sync_from_host(self.tree, journal, &mut copy, &mut self.outcome.messages)?;
            survey.follow_links(pulled.links);
            self.outcome.copied.push(path);
            copies.push(copy);
        }
        Ok(copies)
    }

    /// Widens the journal of the sessions that are running, so that it guards this one too.
    fn join(&mut self, mut journal: Journal) -> Result<Journal, Refusal> {
        debug!(root = ?self.control.root, "joining an open journal");
        let root = &self.control.root;
        let own = self.empty_journal()?;
        let watched_before = Matcher::new(root, &journal.list);
        journal.died = None;
        journal.backend = own.backend;
        journal.list.widen(&own.list);
        journal.writable.extend(own.writable);
        journal.hidden.extend(own.hidden);

        let own_matcher = Matcher::new(root, &own.list);
        let mut still_protected = self.protected_control_files();
        for mut copy in open_copies(self.tree, &mut journal)? {
            let path = copy.path.clone();
            let may_copy = self.spec.backend.has_mounts() && !own_matcher.is_unwatched(&path);
            let is_read_only = self.control.hook_directories.contains(&path) && !self.is_project();
            if may_copy && !is_read_only && copy.host_identity().is_some() {
                sync_from_host(self.tree, &mut journal, &mut copy, &mut self.outcome.messages)?;
                if let Some(identity) = journal.copied.get(&*path) {
                    still_protected.insert(StoredPath(path.clone()), *identity);
                }
                self.outcome.copied.push(path);
            }
        }

        // What this session can write, and no earlier one could, is the user's as it is now.
        let mut newly_writable = journal.still_protected();
        newly_writable.retain(|path| !still_protected.contains_key(&**path));
        journal.protected.retain(|path, _| still_protected.contains_key(path));
        if !self.spec.can_protect() {
            newly_writable.extend(
                std::mem::take(&mut journal.tracked_configs).into_iter().map(|path| path.0),
            );
        }

        let mut scope = Scope::load(&self.tree.records)?;
        let had_own_programs =
            scope.program_directories.is_superset(&self.control.scope.program_directories);
        newly_writable.extend(scope.widen(&self.control.scope, root));
        scope.save(&self.tree.records)?;

        let links = self.hard_links();
        let matcher = Matcher::new(root, &journal.list);
        let mut survey =
            Survey::new(root, matcher, unwritable_directories(&journal), Some(&links.cache));
        survey.run_in(scope, self.git_directory_outside(), &self.tree.host.user_configs);
        let protected = journal.protected.keys().map(|path| path.0.clone()).collect();
        links.separate(std::mem::take(&mut survey.found.link_scan), own.since, &protected)?;
        self.outcome.env_files = std::mem::take(&mut survey.found.env_files);

        // Record the files that only this session watches or can write.
        for path in survey.found.files.keys().chain(&self.control.included) {
            let is_newly_watched = matches!(own_matcher.interest(path), Interest::Watched(_))
                && !matches!(watched_before.interest(path), Interest::Watched(_))
                && !path.ancestors().any(|above| own.list.referenced.contains(above));
            let is_newly_on_path = !had_own_programs
                && survey.found.files.get(path) == Some(&PROGRAM)
                && !journal.files.contains_key(&**path)
                && rustix::fs::lstat(path)
                    .is_ok_and(|stat| !Time::changed(&stat).may_be_since(journal.since));
            let is_newly_writable =
                covering_directories(path).any(|above| newly_writable.contains(above));
            if is_newly_watched || is_newly_on_path || is_newly_writable {
                let original = self.read_original(path)?;
                journal.files.extend(original.map(|original| (StoredPath(path.clone()), original)));
            }
        }
        journal.save(self.tree)?;
        Ok(journal)
    }

    /// Whether this tree is the project. Another repository in a write grant gets no private copy
    /// of its hooks: they are read-only.
    fn is_project(&self) -> bool {
        self.control.root == self.spec.root
    }

    /// A journal with what the plan knows, before any survey.
    fn empty_journal(&self) -> Result<Journal, Refusal> {
        let control = self.control;
        let stored =
            |paths: &mut dyn Iterator<Item = &PathBuf>| paths.cloned().map(StoredPath).collect();
        let own_hooks: Vec<PathBuf> =
            control.repositories.iter().map(|repository| repository.common.join("hooks")).collect();
        let mut tracked_configs = BTreeSet::new();
        if self.spec.can_protect() {
            tracked_configs = stored(&mut control.configs.iter());
        }
        let mut unwatch = self.spec.unwatch.clone();
        if is_cache(&control.root, self.spec) {
            unwatch.push(Pattern::new(&control.root, None));
        }
        Ok(Journal {
            root: StoredPath(control.root.clone()),
            since: self.tree.file_clock()?,
            boot: platform::boot_id(),
            backend: self.spec.host.backend.unwrap_or_default(),
            writable: self
                .spec
                .writable
                .session_paths()
                .map(|place| StoredPath(place.into()))
                .collect(),
            list: WatchList {
                watch: self.spec.watch.clone(),
                unwatch,
                referenced: stored(&mut control.hook_paths.iter().chain(&control.scripts)),
            },
            tracked_configs,
            configs: stored(&mut control.configs.iter().chain(&control.included)),
            absent: stored(&mut control.absent.iter()),
            exposed: stored(&mut control.removable.iter()),
            hook_directories: stored(&mut own_hooks.iter().chain(&control.hook_paths)),
            hidden: self.spec.hidden.iter().map(|path| StoredPath(real_path(path))).collect(),
            ..Journal::default()
        })
    }

    /// Creates the files and directories that are to be mounted on, where they are missing.
    fn create_mount_points(&self, journal: &mut Journal) -> Result<(), Refusal> {
        if !self.spec.backend.has_mounts() {
            return Ok(());
        }
        for fetch_head in &self.control.fetch_heads {
            if real_path(fetch_head) != *fetch_head {
                continue;
            }
            match std::fs::File::create_new(fetch_head) {
                Ok(_) => {
                    journal.mount_points.insert(StoredPath(fetch_head.clone()));
                }
                Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
                // Without this file the host's fetches are no evidence, and nothing else changes.
                Err(error) => debug!(path = ?fetch_head, %error, "could not create a mount point"),
            }
        }
        if !self.is_project() {
            return Ok(());
        }

        for directory in private_state::directories_needed(self.set_aside, journal) {
            if directory.symlink_metadata().is_err()
                && let Some(place) = NoFollowPath::find(&directory)
                    .map_err(Refusal::io(format!("open {directory:?}")))?
            {
                place.create_directory().map_err(Refusal::io(format!("create {directory:?}")))?;
                journal.absent.remove(&*directory);
                journal.mount_points.insert(StoredPath(directory));
            }
        }
        Ok(())
    }

    /// The directories that get a private copy. The survey goes on into those that do not.
    fn choose_copies(&self, survey: &mut Survey<'_>) -> BTreeMap<StoredPath, FileId> {
        let mut chosen = BTreeMap::new();
        if !self.spec.backend.has_mounts() {
            return chosen;
        }
        let off_limits: Vec<_> =
            self.spec.off_limits.iter().map(|pattern| pattern.compile()).collect();
        let is_off_limits = |path: &Path| off_limits.iter().any(|pattern| pattern.covers(path));
        let mut directories: Vec<(PathBuf, FileId)> =
            std::mem::take(&mut survey.found.skipped).into_iter().collect();
        directories.sort_by_key(|(path, _)| (is_off_limits(path), path.components().count()));
        let wanted = directories.iter().filter(|(path, _)| !is_off_limits(path)).count();
        let left_out = directories.split_off(wanted.min(MAX_COPIES));
        survey.found.skipped.extend(directories.iter().cloned());
        survey.skip = SkipRule::Only(BTreeSet::new());
        survey.enter(left_out.iter().map(|(path, _)| &**path));
        chosen.extend(directories.into_iter().map(|(path, identity)| (StoredPath(path), identity)));

        let root = &self.control.root;
        let mut hook_directories = Vec::new();
        if self.is_project() {
            hook_directories.extend(
                self.control.repositories.iter().map(|repository| repository.common.join("hooks")),
            );
        }
        let in_work_tree =
            self.control.hook_paths.iter().filter(|path| path.starts_with(root) && *path != root);
        hook_directories.extend(in_work_tree.cloned());
        for directory in hook_directories {
            let overlaps = |other: &StoredPath| {
                other.0.starts_with(&directory) || directory.starts_with(&other.0)
            };
            if let Ok(metadata) = directory.symlink_metadata()
                && metadata.is_dir()
                && !chosen.keys().any(overlaps)
                && !is_off_limits(&directory)
                && !survey.matcher.is_unwatched(&directory)
            {
                chosen.insert(StoredPath(directory), FileId::of(&metadata));
            }
        }
        chosen
    }

    /// The control files that this session's sandboxes cannot write.
    fn protected_control_files(&self) -> BTreeMap<StoredPath, FileId> {
        let mut paths = Vec::new();
        if self.spec.can_protect() {
            paths = self.control.protectable();
        }
        if self.spec.backend.has_mounts() {
            paths.extend(self.control.fetch_heads.iter().filter(|path| path.is_file()).cloned());
        }
        paths
            .into_iter()
            .filter_map(|path| Some((StoredPath(path.clone()), FileId::at(&path)?)))
            .collect()
    }

    fn hard_links(&self) -> HardLinks<'a> {
        let places = [&*self.control.root].into_iter().chain(self.git_directory_outside());
        let mut links = HardLinks::of(self.tree, places.map(Path::to_owned).collect());
        links.cache.without_hard_links = self.spec.without_hard_links.clone();
        links
    }

    /// The git directory of the tree's own repository, if it lies outside the tree, as a linked
    /// worktree's does.
    fn git_directory_outside(&self) -> Option<&Path> {
        let git = &self.control.own_repository()?.common;
        if git.starts_with(&self.control.root) { None } else { Some(git) }
    }

    /// Keeps the bytes of each watched file. One that the last session saw need not be read again.
    fn record_files(
        &mut self,
        journal: &mut Journal,
        found: &SurveyFindings,
    ) -> Result<(), Refusal> {
        let _span = debug_span!("record watched files").entered();
        let last = Journal::load_closed(self.tree)?.unwrap_or_default();
        let blobs = self.tree.blobs()?;
        let stored = blobs.digests()?;
        let mut reusable: HashMap<FileStamp, (&Path, OriginalFile)> = HashMap::new();
        for (StoredPath(path), original) in &last.files {
            if let Some(stamp) = original.stamp
                && original.digest.is_none_or(|digest| stored.contains(&digest))
            {
                reusable.insert(stamp, (path, *original));
            }
        }

        let mut files = Vec::new();
        let others = self.control.included.iter().chain(&self.control.removable);
        for path in found.files.keys().chain(others) {
            let stamp = rustix::fs::lstat(path).ok().map(|stat| FileStamp::of(&stat));
            let original = match stamp.and_then(|stamp| reusable.get(&stamp)) {
                Some((known_path, known)) if known_path == path => Some(*known),
                _ => self.read_original(path)?,
            };
            files.extend(original.map(|original| (StoredPath(path.clone()), original)));
        }
        journal.files.append(&mut BTreeMap::from_iter(files));
        if stored.len() > journal.files.len() || !self.outcome.new_blobs.is_empty() {
            blobs.keep_only(journal.files.values().filter_map(|original| original.digest))?;
        }
        Ok(())
    }

    /// Stores the bytes of the file at `path`, and returns its entry for the journal.
    fn read_original(&mut self, path: &Path) -> Result<Option<OriginalFile>, Refusal> {
        let failed = || Refusal::io(format!("read {path:?}"));
        let Some(place) = NoFollowPath::find(path).map_err(failed())? else { return Ok(None) };
        let Some(stat) = place.stat().map_err(failed())? else { return Ok(None) };
        let stamp = FileStamp::if_stable(&stat, Time::now());
        let mode = platform::mode_of(&stat);
        match place.read(MAX_FILE_SIZE) {
            Ok(None) => Ok(None),
            Ok(Some(contents)) => {
                let digest = self.tree.blobs()?.put(&contents)?;
                self.outcome.new_blobs.push(digest);
                Ok(Some(OriginalFile { mode: contents.mode, digest: Some(digest), stamp }))
            }
            Err(ReadError::Io(error)) if error.kind() != std::io::ErrorKind::PermissionDenied => {
                Err(failed()(error))
            }
            // It cannot be copied, so only its stamp can say that it has not changed.
            Err(_) => {
                Ok(Some(OriginalFile { mode, digest: None, stamp: Some(FileStamp::of(&stat)) }))
            }
        }
    }

    /// The tree's own repository, its submodules, the other repositories in it, and its neighbours.
    fn repositories(&self, found: &SurveyFindings) -> Vec<RepositoryAtLaunch> {
        let mut checkouts: Vec<RepositoryPaths> =
            self.control.repositories.iter().map(RepositoryPaths::of).collect();
        for work_tree in found.work_trees() {
            if let Some(dirs) = GitDirs::of(&work_tree)
                && (found.git_directories.contains(&dirs.common)
                    || self.control.scope.is_other_tree(&dirs.common))
                && !checkouts.iter().any(|known| known.common == dirs.common)
            {
                checkouts.push(RepositoryPaths { common: dirs.common, work_tree });
            }
        }
        for neighbour in &self.control.neighbours {
            if !checkouts.iter().any(|known| known.common == neighbour.common) {
                checkouts.push(neighbour.clone());
            }
        }
        checkouts.into_iter().map(repository_at_launch).collect()
    }
}

/// The repository whose work tree `root` is, or is in. This tree does not guard it.
fn enclosing_repository(root: &Path) -> Option<RepositoryAtLaunch> {
    let is_work_tree = |above: &&Path| {
        let Some(dirs) = GitDirs::of(above) else { return false };
        // The agent may have written the root's own pointer, so that counts only if it is
        // confirmed.
        *above != root
            || dirs.common.starts_with(root)
            || git_repo::repository_outside(root).is_some()
    };
    let work_tree = root.ancestors().find(is_work_tree)?;
    let common = GitDirs::of(work_tree)?.common;
    Some(repository_at_launch(RepositoryPaths { common, work_tree: work_tree.to_owned() }))
}

fn repository_at_launch(
    RepositoryPaths { common, work_tree }: RepositoryPaths,
) -> RepositoryAtLaunch {
    let dirs = match GitDirs::of(&work_tree) {
        Some(dirs) if dirs.common == common => dirs,
        _ => GitDirs::without_work_tree(&common),
    };
    let refs = Refs::read(&dirs);
    let config = Config::read(&common.join("config")).unwrap_or_default();
    RepositoryAtLaunch {
        head: refs.head().cloned(),
        tips: refs.tips(),
        only_on_remotes: refs.only_on_remotes(),
        identity: FileId::at(&common),
        upstream: Upstream::of(&config, refs.branch()),
        upstreams: Upstream::all_in(&config),
        work_trees: git_repo::work_trees_of(&common).into_iter().map(StoredPath).collect(),
        fetched: Vec::new(),
        common: StoredPath(common),
        work_tree: StoredPath(work_tree),
    }
}
