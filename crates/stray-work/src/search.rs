//! Looks through one area for work. It reads names and times, and no file's contents.
//!
//! An item is a file or a tree that is judged as a whole: an entry at the top of the area, or in a
//! directory that is there only to hold a mount point or a worktree.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use store::StoredPath;

use crate::area::{Area, AreaKind};
use crate::clear_work::{self, DirectoryRole};
use crate::rules::{self, TemporaryName, Umask};
use crate::storage::SessionRecord;
use crate::tree::{Directory, Entry, EntryKind, MAX_DEPTH, MAX_ENTRIES, Timestamp};
use crate::worktrees::Worktree;

/// How many entries are read in one item of work, so that a huge one leaves time for the others.
const MAX_ENTRIES_PER_ITEM: usize = 25_000;

/// What an area holds, by paths from its top.
#[derive(Debug, Default)]
pub(crate) struct Found {
    /// What is named to the user.
    pub(crate) work: Vec<PathBuf>,
    /// Whether a temporary area has files that are kept and not named.
    pub(crate) has_unnamed_files: bool,
    /// What can be removed from a temporary area: the caches, and what has no contents.
    pub(crate) disposable: Vec<PathBuf>,
}

/// One look through an area.
pub(crate) struct Search<'a> {
    area: &'a Area,
    /// The directories above a mount point or a worktree. Each entry in one is judged by itself.
    containers: BTreeSet<PathBuf>,
    /// Where Airlock itself has put something.
    mount_points: BTreeSet<PathBuf>,
    /// The project's linked worktrees. Each is work, whatever its name.
    worktrees: BTreeSet<PathBuf>,
    /// The directory that holds the project, if that is in this area.
    beside_project: Option<PathBuf>,
    umask: Umask,
    /// What last changed before this is not the session's work.
    since: Timestamp,
    /// How many more entries may be read in the whole area.
    entries_left: usize,
    /// How many more may be read in the current item.
    entries_left_in_item: usize,
    /// How many more entries may be read under names that programs made up.
    generated_entries_left: usize,
    /// Whether the current item has files among installed packages that may be someone's own.
    item_may_hold_work: bool,
    found: Found,
}

/// What has happened in a tree since the session started.
#[derive(Debug, PartialEq, Eq)]
enum Change {
    None,
    /// All the changes are in this file or directory.
    At(PathBuf),
}

impl<'a> Search<'a> {
    /// Prepares to search `area`, for the session of `record` in the project at `root`.
    pub(crate) fn new(
        area: &'a Area,
        record: &SessionRecord,
        root: &Path,
        all_worktrees: &[Worktree],
    ) -> Self {
        let worktrees: BTreeSet<PathBuf> =
            all_worktrees.iter().filter_map(|worktree| worktree.path_in(area)).collect();
        let mut mount_points = BTreeSet::new();
        for StoredPath(path) in &record.mount_points {
            if let Some(in_area) = area.relative(path) {
                mount_points.insert(in_area.to_owned());
            }
        }
        let mut containers = BTreeSet::new();
        for path in mount_points.iter().chain(&worktrees) {
            containers.extend(path.ancestors().skip(1).map(Path::to_owned));
        }
        Self {
            area,
            containers,
            mount_points,
            worktrees,
            beside_project: area.relative(root).and_then(Path::parent).map(Path::to_owned),
            umask: record.umask,
            since: Timestamp::EARLIEST,
            entries_left: MAX_ENTRIES,
            entries_left_in_item: 0,
            generated_entries_left: MAX_ENTRIES,
            item_may_hold_work: false,
            found: Found::default(),
        }
    }

    /// Finds the work that was made or changed at `since` or later.
    pub(crate) fn run(mut self, since: Timestamp) -> io::Result<Found> {
        self.since = since;
        self.search_container(&Directory::open(&self.area.on_host)?, Path::new(""))?;
        tracing::debug!(
            area = ?self.area.on_host,
            work = self.found.work.len(),
            disposable = self.found.disposable.len(),
            entries_read = MAX_ENTRIES - self.entries_left,
            "searched for stray work"
        );
        Ok(self.found)
    }

    /// Judges each entry of `directory`, which is at `container` in the area.
    fn search_container(&mut self, directory: &Directory, container: &Path) -> io::Result<()> {
        let names = directory.names(usize::MAX)?;
        let disposable_before = self.found.disposable.len();
        for name in &names {
            let Some(entry) = directory.entry(name)? else { continue };
            let path = container.join(name);
            if entry.kind == EntryKind::File && self.mount_points.contains(&path) {
                continue;
            }
            let is_worktree = self.worktrees.contains(&path);
            let is_container =
                entry.kind == EntryKind::Directory && self.containers.contains(&path);
            if is_container && !is_worktree {
                let searched =
                    directory.child(name).and_then(|child| self.search_container(&child, &path));
                // The sandbox has closed it, so there is no telling what it holds.
                if searched.is_err() && entry.changed >= self.since {
                    self.found.work.push(path);
                }
            } else if is_worktree {
                if self.change_in_item(directory, &path, &entry) != Change::None {
                    self.found.work.push(path);
                }
            } else if self.area.kind == AreaKind::Temporary {
                self.classify_temporary_item(directory, path, &entry);
            } else if !rules::belongs_to_a_tool(&path, self.beside_project.as_deref())
                && let Change::At(changed) = self.change_in_item(directory, &path, &entry)
            {
                self.found.work.push(changed);
            }
        }

        // A directory that was made only to hold a mount point is removed if all that is in it is.
        let disposable = self.found.disposable.iter().skip(disposable_before);
        let disposable_here = disposable.filter(|path| path.parent() == Some(container)).count();
        let is_the_top = container.as_os_str().is_empty();
        if self.area.kind == AreaKind::Temporary && !is_the_top && disposable_here == names.len() {
            self.found.disposable.truncate(disposable_before);
            self.found.disposable.push(container.to_owned());
        }
        Ok(())
    }

    /// Decides whether an item of a temporary area is named, is only kept, or is removed.
    fn classify_temporary_item(&mut self, parent: &Directory, path: PathBuf, entry: &Entry) {
        let name = rules::judge_temporary(&path, entry, self.umask);
        if name == TemporaryName::Cache {
            self.found.disposable.push(path);
            return;
        }
        match self.change_in_item(parent, &path, entry) {
            Change::None if !self.item_may_hold_work => self.found.disposable.push(path),
            Change::At(changed) if name == TemporaryName::Chosen => self.found.work.push(changed),
            _ if name == TemporaryName::Generated && self.has_clear_work(parent, &path, entry) => {
                self.found.work.push(path);
            }
            _ => self.found.has_unnamed_files = true,
        }
    }

    /// Looks for clear work in an item with a made-up name, within the limit for all such items.
    fn has_clear_work(&mut self, parent: &Directory, path: &Path, entry: &Entry) -> bool {
        let limit = self.generated_entries_left.min(MAX_ENTRIES_PER_ITEM);
        let mut entries_left = limit;
        let is_found = clear_work::is_in(parent, path, entry, &mut entries_left);
        self.generated_entries_left -= limit - entries_left;
        is_found
    }

    /// Starts on a new item, and finds where it has changed.
    fn change_in_item(&mut self, parent: &Directory, path: &Path, entry: &Entry) -> Change {
        self.entries_left_in_item = MAX_ENTRIES_PER_ITEM;
        self.item_may_hold_work = false;
        self.change_in(parent, path.file_name().unwrap_or_default(), path, entry, self.since)
    }

    /// The topmost new file or directory at or beneath `path`. If there are several, the directory
    /// that holds them all.
    fn change_in(
        &mut self,
        parent: &Directory,
        name: &OsStr,
        path: &Path,
        entry: &Entry,
        since: Timestamp,
    ) -> Change {
        let has_changed = entry.changed >= since;
        let changed_here = || Change::At(path.to_owned());
        match entry.kind {
            EntryKind::File if has_changed => return changed_here(),
            EntryKind::File | EntryKind::NoContents => return Change::None,
            EntryKind::Directory => {}
        }
        // What cannot be looked through counts as work if it was touched itself. In a temporary
        // area everything was, so nothing is removed unseen.
        let unknown = if has_changed { changed_here() } else { Change::None };
        let Ok(directory) = parent.child(name) else { return unknown };
        let role = DirectoryRole::of(&directory);
        if role == DirectoryRole::Cache {
            return Change::None;
        }
        if path.components().count() > MAX_DEPTH {
            return unknown;
        }

        // A new entry sets both of a directory's times. A rename sets only one.
        let was_moved_here = entry.changed != entry.modified;
        let was_made = directory.created().is_none_or(|created| created >= since);
        let is_new = has_changed && (was_made || was_moved_here);
        // All in a new directory is new here, however old the files that were moved in with it.
        let since = if is_new { Timestamp::EARLIEST } else { since };

        let limit = self.entries_left.min(self.entries_left_in_item);
        let Ok(names) = directory.names(limit) else { return unknown };
        self.entries_left -= names.len();
        self.entries_left_in_item -= names.len();
        let mut is_partial = names.len() == limit;
        let mut change = Change::None;
        for name in names {
            let below = path.join(&name);
            if rules::is_cache(&below) {
                continue;
            }
            if rules::holds_installed_packages(&below) {
                self.item_may_hold_work = true;
                continue;
            }
            if role == DirectoryRole::Environment && rules::is_part_of_an_environment(&name) {
                self.item_may_hold_work |= clear_work::may_be_in_part(&directory, &name);
                continue;
            }
            let found = match directory.entry(&name) {
                Ok(Some(entry)) => self.change_in(&directory, &name, &below, &entry, since),
                Ok(None) => Change::None,
                Err(_) => {
                    is_partial = true;
                    Change::None
                }
            };
            if found == Change::None {
                continue;
            }
            // A change in `.git` is a change of the repository.
            if is_new || name == ".git" || change != Change::None {
                return changed_here();
            }
            change = found;
        }
        if is_partial && change == Change::None { unknown } else { change }
    }
}
