//! The one walk of a tree. It finds the watched files, the tools' directories, the repositories,
//! the programs on `PATH` and, at launch, the hard links. It follows no link.

pub(crate) mod file_kind;
mod git_files;
pub(crate) mod hard_links;
mod link_scan;
pub(crate) mod programs;
pub(crate) mod repositories;
pub(crate) mod scope;
pub(crate) mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, NamedFiles, UserConfigs};
use rustix::fs::{CWD, FileType};
use store::{FileId, links_and_real_path, walk};

use self::file_kind::{FileKind, GRANTED_FILE, LINK, PROGRAM};
pub(crate) use self::git_files::live_hooks_in;
use self::link_scan::{DirectoryScan, Freshness};
pub(crate) use self::link_scan::{LinkScan, LinkScanCache};
use self::programs::{Candidate, Programs};
use self::repositories::{is_dot_git, may_be_git_directory};
use self::scope::Scope;
use self::walk::{Listing, open_directory};
use crate::state::tree::Tree;
use crate::tools::{checkouts_in, covering_directories};
use crate::watch_list::{Interest, Matcher};

/// What a survey has found.
#[derive(Debug, Default)]
pub(crate) struct SurveyFindings {
    pub(crate) files: BTreeMap<PathBuf, FileKind>,
    pub(crate) git_directories: BTreeSet<PathBuf>,
    /// The tools' directories that were not entered.
    pub(crate) skipped: BTreeMap<PathBuf, FileId>,
    /// Directories that could not be listed, and may hide anything.
    pub(crate) closed: Vec<PathBuf>,
    /// Files that look like the temporary files of a killed Airlock.
    pub(crate) temp_files: Vec<PathBuf>,
    /// The files and directories whose names start with `.env`, in any case.
    pub(crate) env_files: BTreeSet<PathBuf>,
    /// The files that are called `.gitignore`.
    pub(crate) ignore_files: BTreeSet<PathBuf>,
    pub(crate) link_scan: LinkScan,
    /// Watched links whose targets have not been looked at yet.
    links: Vec<PathBuf>,
    /// The directories that a relative entry of `PATH` may lead to.
    program_directories: Vec<Candidate>,
}

/// The tools' directories that a walk stays out of, because no sandbox can write them.
#[derive(Debug, Clone)]
pub(crate) enum SkipRule {
    /// Each one, except in these worktrees.
    AllOutside(Vec<PathBuf>),
    /// These, by their last name and their identity, wherever they have been moved.
    Only(BTreeSet<(PathBuf, FileId)>),
}

/// One walk of one tree.
pub(crate) struct Survey<'a> {
    root: PathBuf,
    pub(crate) matcher: Matcher,
    pub(crate) skip: SkipRule,
    /// With this, each file's links are counted too.
    link_cache: Option<&'a LinkScanCache>,
    scope: Scope,
    programs: Programs,
    pub(crate) found: SurveyFindings,
}

/// One directory to visit.
struct Job {
    directory: PathBuf,
    /// With none, the directory is visited only to count links.
    interest: Option<Interest>,
    freshness: Freshness,
}

impl<'a> Survey<'a> {
    pub(crate) fn new(
        root: &Path,
        matcher: Matcher,
        skip: SkipRule,
        link_cache: Option<&'a LinkScanCache>,
    ) -> Self {
        let scope = Scope::default();
        let programs = Programs::new(&scope.program_directories, &scope.aliases);
        let found = SurveyFindings::default();
        Self { root: root.to_owned(), matcher, skip, link_cache, scope, programs, found }
    }

    /// Walks the tree, and its git directory if that lies `outside`, for the journal that is open.
    pub(crate) fn run(&mut self, outside: Option<&Path>, tree: &Tree) {
        let scope = Scope::load(&tree.records).unwrap_or_else(|refusal| {
            tracing::debug!(cause = refusal.cause(), "could not read the survey's scope");
            // All else is still checked, and the user is told that something was not.
            self.found.closed.push(self.root.clone());
            Scope::default()
        });
        self.run_in(scope, outside, &tree.host.user_configs);
    }

    /// Like [`run`](Self::run), for a journal that is being opened or joined, whose `scope` is
    /// given.
    pub(crate) fn run_in(&mut self, scope: Scope, outside: Option<&Path>, configs: &UserConfigs) {
        let _span = tracing::debug_span!("survey").entered();
        self.programs = Programs::new(&scope.program_directories, &scope.aliases);
        self.scope = scope;
        let root = self.root.clone();
        self.enter([&*root].into_iter().chain(outside));
        self.add_programs();
        for file in &self.scope.granted_files {
            self.found.files.insert(file.0.clone(), GRANTED_FILE);
        }
        self.add_code_named_in_other_repositories(configs);
        self.add_git_directories_of_other_trees();
        tracing::debug!(root = ?self.root, watched_files = self.found.files.len(), "surveyed");
    }

    /// Walks `directories`, and whatever a watched link in them leads to.
    pub(crate) fn enter<'p>(&mut self, directories: impl Iterator<Item = &'p Path>) {
        let jobs = directories.map(|directory| Job {
            interest: Some(self.matcher.interest(directory)),
            directory: directory.to_owned(),
            freshness: Freshness::Ordinary,
        });
        self.walk_all(jobs.collect());
        let links = std::mem::take(&mut self.found.links);
        self.follow_links(links);
    }

    /// Counts the links in the tree, and looks for nothing else.
    pub(crate) fn count_links(&mut self) {
        let directory = self.root.clone();
        self.walk_all(vec![Job { directory, interest: None, freshness: Freshness::Ordinary }]);
    }

    /// What a watched link leads to in the tree is watched too, and so is each link on the way.
    pub(crate) fn follow_links(&mut self, mut links: Vec<PathBuf>) {
        let named: BTreeSet<PathBuf> = self.matcher.references().cloned().collect();
        while let Some(link) = links.pop() {
            // Such a link only leads towards a named file. The rest of its target is of no
            // interest.
            if named.contains(&link) && link.is_dir() && self.matcher.matched_part(&link).is_none()
            {
                continue;
            }
            let (traversed, target) = links_and_real_path(&link);
            for next in traversed.iter().filter(|next| **next != link && !next.is_dir()) {
                self.watch_target(next, &link);
            }
            self.watch_target(&target, &link);
            links.append(&mut self.found.links);
        }
    }

    fn watch_target(&mut self, target: &Path, link: &Path) {
        let Ok(relative) = target.strip_prefix(&self.root) else { return };
        // A link that is new is set aside itself, and must not take git's own files with it.
        let is_in_git = relative.iter().any(|name| is_dot_git(name.as_ref()));
        let may_watch = !is_in_git || (self.is_at_launch() && !is_dot_git(target));
        if may_watch && !link.starts_with(target) {
            self.watch_too(target);
        }
    }

    fn is_at_launch(&self) -> bool {
        self.link_cache.is_some()
    }

    fn is_own(&self, path: &Path) -> bool {
        path.starts_with(&self.root) && !self.scope.leaves_to_other_tree(path, &self.root)
    }

    /// Adds `path`, and all beneath it, to what is watched.
    fn watch_too(&mut self, path: &Path) {
        let is_skipped =
            covering_directories(path).any(|above| self.found.skipped.contains_key(above));
        if !self.is_own(path) || !self.matcher.add_reference(path) || is_skipped {
            return;
        }
        let Ok(stat) = rustix::fs::lstat(path) else { return };
        let mut found = SurveyFindings::default();
        let mut jobs = Vec::new();
        let kind = FileType::from_raw_mode(stat.st_mode);
        let interest = self.matcher.interest(path);
        if kind == FileType::Directory {
            let directory = path.to_owned();
            jobs.push(Job { directory, interest: Some(interest), freshness: Freshness::Ordinary });
        } else {
            found.add_file(path.to_owned(), kind, interest);
        }
        self.found.absorb(found);
        // Its links have been counted already.
        let link_cache = self.link_cache.take();
        self.walk_all(jobs);
        self.link_cache = link_cache;
    }

    /// Adds the programs that would be run in place of the host's, and the links that lead to them.
    fn add_programs(&mut self) {
        let mut candidates: BTreeSet<Candidate> =
            std::mem::take(&mut self.found.program_directories).into_iter().collect();
        candidates.extend(self.programs.candidates_of(&self.root));
        for Candidate { rule, spelled } in candidates {
            let (mut links, directory) = links_and_real_path(&spelled);
            links.retain(|link| self.is_own(link));
            let is_own = self.is_own(&directory);
            if !is_own && links.is_empty() {
                continue;
            }
            let mut files = self.programs.watched_in(rule, &directory);
            // At launch, one that cannot run is recorded too, because it may be made executable.
            files.retain(|file| self.is_at_launch() || !programs::cannot_run(file));
            if files.is_empty() {
                continue;
            }
            for link in links {
                self.found.files.entry(link).or_insert(PROGRAM);
            }
            if !is_own {
                continue;
            }
            for file in files {
                if self.is_at_launch() && file.is_symlink() {
                    self.found.links.push(file.clone());
                }
                self.found.files.insert(file, PROGRAM);
            }
        }
    }

    /// Each repository has hooks and scripts of its own, which its config may name by relative
    /// path.
    fn add_code_named_in_other_repositories(&mut self, user_configs: &UserConfigs) {
        let mut repositories = Vec::new();
        for work_tree in
            self.found.work_trees().into_iter().filter(|work_tree| *work_tree != self.root)
        {
            repositories.extend(GitDirs::of(&work_tree).map(|dirs| (dirs, work_tree)));
        }
        for git in &self.found.git_directories {
            let is_bare = !git.iter().any(|name| is_dot_git(name.as_ref()));
            if is_bare && *git != self.root {
                repositories.push((GitDirs::without_work_tree(git), git.clone()));
            }
        }
        for (dirs, work_tree) in repositories {
            let configs = dirs.configs();
            let mut named = NamedFiles::find(user_configs, &configs, &work_tree);
            named.includes.extend(configs.into_iter().filter(|config| config.is_symlink()));
            for path in named.into_paths_beneath(&self.root) {
                if !work_tree.starts_with(&path) {
                    self.watch_too(&path);
                }
            }
        }
        let links = std::mem::take(&mut self.found.links);
        self.follow_links(links);
    }

    /// A worktree here may belong to a repository that another tree's survey checks.
    fn add_git_directories_of_other_trees(&mut self) {
        for work_tree in self.found.work_trees() {
            if let Some(GitDirs { own, .. }) = GitDirs::of(&work_tree)
                && self.scope.leaves_to_other_tree(&own, &self.root)
                && own.join("HEAD").symlink_metadata().is_ok()
                && (own.join("objects").exists() || own.join("commondir").exists())
            {
                self.found.git_directories.insert(own);
            }
        }
    }

    fn walk_all(&mut self, jobs: Vec<Job>) {
        let outputs = walk(jobs, |job, found: &mut SurveyFindings, pending| {
            if let Err(errno) = self.visit(&job, found, pending) {
                tracing::debug!(directory = ?job.directory, %errno, "could not list a directory");
                found.closed.push(job.directory);
            }
        });
        for found in outputs {
            self.found.absorb(found);
        }
    }

    fn visit(
        &self,
        job: &Job,
        found: &mut SurveyFindings,
        pending: &mut Vec<Job>,
    ) -> rustix::io::Result<()> {
        if job.directory != self.root && self.scope.is_other_tree(&job.directory) {
            return Ok(());
        }
        let Some(directory) = open_directory(CWD, &job.directory)? else { return Ok(()) };
        let mut freshness = job.freshness;
        let mut directory_scan = None;
        if let Some(cache) = self.link_cache {
            let is_root = job.directory == self.root;
            directory_scan =
                Some(DirectoryScan { cache, path: &job.directory, directory: &directory, is_root });
        }
        if let Some(directory_scan) = &directory_scan
            && directory_scan.is_done_without_listing(freshness, &mut found.link_scan)?
        {
            return Ok(());
        }
        let listing = Listing::of(&directory)?;
        if let Some(directory_scan) = &directory_scan {
            freshness = directory_scan.count(&listing, freshness, &mut found.link_scan)?;
        }
        if job.interest.is_some() {
            self.programs.add_candidates(&job.directory, &listing, &mut found.program_directories);
        }
        for (name, kind) in listing.iter() {
            let is_of_interest = match job.interest {
                None => false,
                Some(Interest::None) => self.matcher.may_concern(name),
                Some(_) => true,
            };
            if kind != FileType::Directory && !is_of_interest {
                continue;
            }
            let path = job.directory.join(OsStr::from_bytes(name));
            let interest = match job.interest {
                Some(above) if is_of_interest => Some(self.matcher.interest_below(above, &path)),
                above => above,
            };
            if kind == FileType::Directory {
                self.add_directory(Job { directory: path, interest, freshness }, found, pending);
            } else if let Some(interest) = interest {
                found.add_file(path, kind, interest);
            }
        }
        if job.interest.is_some() && (may_be_git_directory(&listing) || is_dot_git(&job.directory))
        {
            for (path, kind) in git_files::files_in(&job.directory)? {
                if kind == FileKind::Hook && self.is_at_launch() && path.is_symlink() {
                    found.links.push(path.clone());
                }
                found.files.insert(path, kind);
            }
            found.git_directories.insert(job.directory.clone());
        }
        Ok(())
    }

    fn add_directory(&self, job: Job, found: &mut SurveyFindings, pending: &mut Vec<Job>) {
        if job.interest.is_some() && job.directory.file_name().is_some_and(is_env_name) {
            found.env_files.insert(job.directory.clone());
        }
        if job.interest.is_some()
            && let Some(identity) = self.identity_if_skipped(&job.directory)
        {
            if let Some(name) = checkouts_in(&job.directory) {
                let directory = job.directory.join(name);
                let interest = Some(self.matcher.interest(&directory));
                pending.push(Job { directory, interest, freshness: job.freshness });
            }
            found.skipped.insert(job.directory, identity);
            return;
        }
        pending.push(job);
    }

    fn identity_if_skipped(&self, directory: &Path) -> Option<FileId> {
        let name = directory.file_name()?;
        crate::tools::tool_directory(name)?;
        let identity = FileId::at(directory)?;
        let is_skipped = match &self.skip {
            SkipRule::AllOutside(worktrees) => {
                self.matcher.is_tool_directory(directory)
                    && !worktrees.iter().any(|worktree| directory.starts_with(worktree))
            }
            SkipRule::Only(known) => known.contains(&(name.into(), identity)),
        };
        if is_skipped { Some(identity) } else { None }
    }
}

impl SurveyFindings {
    /// Each directory that has a `.git`.
    pub(crate) fn work_trees(&self) -> BTreeSet<PathBuf> {
        let dot_gits = self.files.keys().chain(&self.git_directories);
        let dot_gits = dot_gits.filter(|path| is_dot_git(path));
        dot_gits.filter_map(|path| path.parent()).map(Path::to_owned).collect()
    }

    fn add_file(&mut self, path: PathBuf, kind: FileType, interest: Interest) {
        let name = path.file_name().unwrap_or_default().as_bytes();
        if name.starts_with(b".draft-") || store::is_abandoned_temp_file(name) {
            self.temp_files.push(path.clone());
        }
        if is_env_name(OsStr::from_bytes(name)) {
            self.env_files.insert(path.clone());
        }
        if kind == FileType::RegularFile && name.eq_ignore_ascii_case(b".gitignore") {
            self.ignore_files.insert(path.clone());
        }
        let file_kind = match (kind, interest) {
            _ if is_dot_git(&path) => FileKind::Pointer,
            (FileType::RegularFile | FileType::Symlink, Interest::Watched(reason)) => {
                FileKind::Code(reason)
            }
            (FileType::Symlink, Interest::Ancestor) => LINK,
            _ => return,
        };
        if kind == FileType::Symlink && file_kind != FileKind::Pointer {
            self.links.push(path.clone());
        }
        self.files.insert(path, file_kind);
    }

    fn absorb(&mut self, mut other: Self) {
        // A merge reads both maps once, which is the quicker way unless the other is far smaller.
        if other.files.len() > self.files.len() / 16 {
            self.files.append(&mut other.files);
        } else {
            self.files.extend(other.files);
        }
        self.git_directories.extend(other.git_directories);
        self.skipped.extend(other.skipped);
        self.closed.extend(other.closed);
        self.temp_files.extend(other.temp_files);
        self.env_files.extend(other.env_files);
        self.ignore_files.extend(other.ignore_files);
        self.links.extend(other.links);
        self.program_directories.extend(other.program_directories);
        self.link_scan.absorb(other.link_scan);
    }
}

pub(crate) fn is_env_name(name: &OsStr) -> bool {
    const PREFIX: &[u8] = b".env";
    name.as_bytes().get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
}
