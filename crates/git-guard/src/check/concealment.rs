//! Names what has been kept from `git status` since the launch. The user reads that to see what an
//! agent has done. Nothing is undone here, because the user may have done it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git_repo::{Config, GitDirs, Index, Refs, Repository};
use records::Refusal;
use store::{FileId, FileStamp, Time, real_path};

use super::Check;
use crate::report::describe_concealed;
use crate::state::concealment::{Concealed, Concealment, ConcealmentMethod};
use crate::state::journal::Journal;
use crate::state::tree::Tree;

/// The files in a repository's `info` directory that no commit tracks and no status shows.
const INFO_FILES: &[(&str, ConcealmentMethod)] = &[
    ("exclude", ConcealmentMethod::Exclude),
    ("attributes", ConcealmentMethod::Attributes),
    ("grafts", ConcealmentMethod::Grafts),
];

/// The settings with which `git status` shows less.
const SETTINGS: &[(&str, &str)] = &[
    ("core", "excludesfile"),
    ("core", "ignorestat"),
    ("diff", "ignoresubmodules"),
    ("status", "showuntrackedfiles"),
];

/// One work tree and its git directories.
struct Checkout {
    work_tree: PathBuf,
    dirs: GitDirs,
}

/// Records what is concealed before the first sandbox starts. Call it under the tree's lock.
pub(crate) fn record_at_launch(tree: &Tree, journal: &Journal) -> Result<(), Refusal> {
    let cached = Concealment::cached(tree);
    let now =
        find_concealed(&checkouts_of(journal), cached.as_ref().unwrap_or(&Concealment::default()));
    if cached.as_ref() != Some(&now) {
        now.save(tree)?;
    }
    Ok(())
}

impl Check<'_> {
    /// Returns a message for each method by which more is concealed than at launch.
    pub(crate) fn report_concealment(&self) -> Result<Vec<String>, Refusal> {
        // The release that opened this journal may have recorded nothing.
        if self.journal.may_lack_files() {
            return Ok(Vec::new());
        }
        let at_launch = Concealment::at_launch(&self.tree.records)?;
        let checkouts = checkouts_of(&self.journal);
        let now = find_concealed(&checkouts, &at_launch);
        let mut lines = Vec::new();
        for checkout in &checkouts {
            let Some(identity) = FileId::at(&checkout.dirs.own) else { continue };
            let Some(concealed) = now.directories.get(&identity) else { continue };
            let earlier = at_launch.directories.get(&identity);
            let mut new_items: BTreeMap<ConcealmentMethod, Vec<&str>> = BTreeMap::new();
            for item @ (method, text) in &concealed.items {
                if !earlier.is_some_and(|earlier| earlier.items.contains(item)) {
                    new_items.entry(*method).or_default().push(text);
                }
            }
            for (method, items) in new_items {
                lines.push(describe_concealed(&checkout.work_tree, method, &items));
            }
        }
        if now != at_launch && !Journal::is_open(self.tree) {
            now.save(self.tree)?;
        }
        Ok(lines)
    }
}

/// The repositories that a sandbox can write, with their submodules. A clone that a session has
/// made is not among them: `git status` shows its whole directory as new.
pub(super) fn repositories_of(journal: &Journal) -> Vec<Repository> {
    let root = &journal.root.0;
    let mut known: Vec<(PathBuf, &Path)> = Vec::new();
    known.extend(GitDirs::of(root).map(|dirs| (dirs.common, root.as_path())));
    known.extend(
        journal
            .repositories
            .iter()
            .map(|repository| (repository.common.0.clone(), &*repository.work_tree.0)),
    );
    let mut seen = BTreeSet::new();
    let mut repositories = Vec::new();
    for (common, work_tree) in known {
        if seen.contains(&common) || !journal.can_write(&common) {
            continue;
        }
        for repository in Repository::with_submodules(&common, work_tree) {
            if journal.may_read_repository(&repository.common)
                && seen.insert(repository.common.clone())
            {
                repositories.push(repository);
            }
        }
    }
    repositories
}

fn checkouts_of(journal: &Journal) -> Vec<Checkout> {
    let mut checkouts = Vec::new();
    for Repository { common, work_tree, linked } in repositories_of(journal) {
        for worktree in linked {
            let dirs = GitDirs { own: worktree.record, common: common.clone() };
            checkouts.extend(worktree.work_tree.map(|work_tree| Checkout { work_tree, dirs }));
        }
        // The project may be a linked worktree, and then this index is the main checkout's.
        let work_tree = git_repo::main_work_tree(&common).map_or(work_tree, Path::to_owned);
        checkouts.push(Checkout { work_tree, dirs: GitDirs::without_work_tree(&common) });
    }
    checkouts
}

/// What is concealed now. An index that has not changed since `earlier` is not read again.
fn find_concealed(checkouts: &[Checkout], earlier: &Concealment) -> Concealment {
    let mut now = Concealment::default();
    for checkout in checkouts {
        let GitDirs { own, common } = &checkout.dirs;
        let Some(identity) = FileId::at(own) else { continue };
        let stat = rustix::fs::lstat(own.join("index")).ok();
        let index = stat.and_then(|stat| FileStamp::if_stable(&stat, Time::now()));
        let mut items = match earlier.directories.get(&identity) {
            Some(known) if index.is_some() && known.index == index => {
                let mut items = known.items.clone();
                items.retain(|(method, _)| {
                    matches!(
                        method,
                        ConcealmentMethod::SkipWorktree | ConcealmentMethod::AssumeUnchanged
                    )
                });
                items
            }
            _ => marked_in_index(checkout),
        };
        items.extend(settings_in(&own.join("config.worktree")));
        if own == common {
            items.extend(settings_in(&common.join("config")));
            for (name, method) in INFO_FILES {
                let lines = lines_of(&common.join("info").join(name));
                items.extend(lines.into_iter().map(|line| (*method, line)));
            }
            items.extend(
                replaced_objects(&checkout.dirs).map(|id| (ConcealmentMethod::Replacement, id)),
            );
        }
        now.directories.insert(identity, Concealed { index, items });
    }
    now
}

fn marked_in_index(checkout: &Checkout) -> BTreeSet<(ConcealmentMethod, String)> {
    let mut items = BTreeSet::new();
    // With an index that cannot be read, `git status` fails, and so misleads nobody.
    let Some(index) = Index::read(&checkout.dirs) else { return items };
    let is_sparse = checkout.dirs.own.join("info/sparse-checkout").exists();
    let mut files = PresentFiles { work_tree: &checkout.work_tree, missing_directory: None };
    for entry in index.entries() {
        let name = || records::escape_bytes(entry.path.as_os_str().as_bytes());
        if entry.assume_unchanged {
            items.insert((ConcealmentMethod::AssumeUnchanged, name()));
        }
        // A sparse checkout marks each file that it leaves out.
        if entry.skip_worktree && (!is_sparse || files.has(&entry.path)) {
            items.insert((ConcealmentMethod::SkipWorktree, name()));
        }
    }
    items
}

/// Says which files a work tree has. A sparse checkout may lack millions, in a few directories.
struct PresentFiles<'a> {
    work_tree: &'a Path,
    /// The highest missing directory above the last file that was missing.
    missing_directory: Option<&'a Path>,
}

impl<'a> PresentFiles<'a> {
    fn has(&mut self, relative: &'a Path) -> bool {
        if self.missing_directory.is_some_and(|directory| relative.starts_with(directory)) {
            return false;
        }
        if let Ok(metadata) = self.work_tree.join(relative).symlink_metadata() {
            return !metadata.is_dir();
        }
        let above = relative.ancestors().skip(1);
        self.missing_directory =
            above.take_while(|directory| !self.work_tree.join(directory).exists()).last();
        false
    }
}

fn settings_in(path: &Path) -> Vec<(ConcealmentMethod, String)> {
    let config = Config::read(path).unwrap_or_default();
    let mut items = Vec::new();
    for (section, name) in SETTINGS {
        let Some(value) = config.last(section, None, name) else { continue };
        let shows_everything = *section == "status" && ["all", "normal"].contains(&value);
        if !shows_everything {
            items.push((ConcealmentMethod::Setting, format!("{section}.{name}={value}")));
        }
    }
    items
}

/// The lines of one of the [`INFO_FILES`] that can conceal something.
fn lines_of(path: &Path) -> Vec<String> {
    let target = real_path(path);
    if target != path {
        return vec![format!("a link to {target:?}")];
    }
    let bytes = git_repo::read_file(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_end);
    let conceals = |line: &&str| !(line.is_empty() || line.starts_with(['#', '!']));
    lines.filter(conceals).filter(|line| !is_routine(line)).map(str::to_owned).collect()
}

/// Claude Code excludes its own files as a matter of course, and all of `.claude` is watched.
/// Apple's git starts each repository with `.DS_Store`.
fn is_routine(line: &str) -> bool {
    let is_one_word = !line.contains(char::is_whitespace);
    (is_one_word && line.starts_with("**/.claude/")) || line == ".DS_Store"
}

fn replaced_objects(dirs: &GitDirs) -> impl Iterator<Item = String> + use<> {
    Refs::replacements(dirs)
        .into_iter()
        .map(|(replaced, id)| format!("{replaced:.12} (by {:.12})", id.to_string()))
}
