//! Looks through one area for work. It reads names and times, and no file's contents.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::area::{Area, AreaKind};
use super::clear_work::{self, Role};
use super::rules::{self, TemporaryName, Umask};
use super::storage::Record;
use super::tree::{Directory, Entry, EntryKind, MAX_DEPTH, MAX_ENTRIES, Timestamp};
use super::worktrees::Worktree;

/// How many entries are read in one piece of work, so that a huge one leaves time for the others.
const MAX_ENTRIES_IN_A_PIECE: usize = 25_000;

/// What an area holds, by paths from its top.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) work: Vec<PathBuf>,
    /// Whether a temporary area has files that are kept and not named.
    pub(super) has_unnamed_files: bool,
    /// In a temporary area, the caches and what has no contents.
    pub(super) litter: Vec<PathBuf>,
}

/// One look through an area.
pub(super) struct Search<'a> {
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
    since: Timestamp,
    entries_left: usize,
    entries_left_in_piece: usize,
    /// How many more entries may be read under names that programs made up.
    generated_entries_left: usize,
    /// Whether this piece has files among installed packages that may be someone's own.
    piece_may_hold_work: bool,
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
    pub(super) fn new(area: &'a Area, record: &Record, root: &Path, all: &[Worktree]) -> Self {
        let worktrees: BTreeSet<_> = all.iter().filter_map(|it| it.place_in(area)).collect();
        let mount_points = record.mount_points.iter().filter_map(|it| area.relative(&it.0));
        let mut containers = BTreeSet::new();
        let mount_points: BTreeSet<PathBuf> = mount_points.map(Path::to_owned).collect();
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
            entries_left_in_piece: 0,
            generated_entries_left: MAX_ENTRIES,
            piece_may_hold_work: false,
            found: Found::default(),
        }
    }

    /// Finds the work that was made or changed at `since` or later.
    pub(super) fn run(mut self, since: Timestamp) -> io::Result<Found> {
        self.since = since;
        self.search_container(&Directory::open(&self.area.on_host)?, Path::new(""))?;
        Ok(self.found)
    }

    fn search_container(&mut self, directory: &Directory, at: &Path) -> io::Result<()> {
        let names = directory.names(usize::MAX)?;
        let litter_before = self.found.litter.len();
        for name in &names {
            let Some(entry) = directory.entry(name)? else { continue };
            let path = at.join(name);
            if entry.kind == EntryKind::File && self.mount_points.contains(&path) {
                continue;
            }
            let is_worktree = self.worktrees.contains(&path);
            let is_container =
                entry.kind == EntryKind::Directory && self.containers.contains(&path);
            if is_container && !is_worktree {
                let searched =
                    directory.child(name).and_then(|it| self.search_container(&it, &path));
                // The sandbox has closed it, so there is no telling what it holds.
                if searched.is_err() && entry.changed >= self.since {
                    self.found.work.push(path);
                }
            } else if is_worktree {
                if self.change_in_piece(directory, &path, &entry) != Change::None {
                    self.found.work.push(path);
                }
            } else if self.area.kind == AreaKind::Temporary {
                self.sort_temporary_piece(directory, path, &entry);
            } else if !rules::is_a_tools_in_home(&path, self.beside_project.as_deref())
                && let Change::At(changed) = self.change_in_piece(directory, &path, &entry)
            {
                self.found.work.push(changed);
            }
        }

        // A directory that was made only to hold a mount point goes with the litter in it.
        let litter = self.found.litter.iter().skip(litter_before);
        let litter_here = litter.filter(|path| path.parent() == Some(at)).count();
        let is_the_top = at.as_os_str().is_empty();
        if self.area.kind == AreaKind::Temporary && !is_the_top && litter_here == names.len() {
            self.found.litter.truncate(litter_before);
            self.found.litter.push(at.to_owned());
        }
        Ok(())
    }

    /// Decides whether a piece of a temporary area is named, is only kept, or is removed.
    fn sort_temporary_piece(&mut self, parent: &Directory, path: PathBuf, entry: &Entry) {
        let name = rules::judge_temporary(&path, entry, self.umask);
        if name == TemporaryName::Cache {
            self.found.litter.push(path);
            return;
        }
        match self.change_in_piece(parent, &path, entry) {
            Change::None if !self.piece_may_hold_work => self.found.litter.push(path),
            Change::At(changed) if name == TemporaryName::Chosen => self.found.work.push(changed),
            _ if name == TemporaryName::Generated && self.has_clear_work(parent, &path, entry) => {
                self.found.work.push(path);
            }
            _ => self.found.has_unnamed_files = true,
        }
    }

    fn has_clear_work(&mut self, parent: &Directory, path: &Path, entry: &Entry) -> bool {
        let limit = self.generated_entries_left.min(MAX_ENTRIES_IN_A_PIECE);
        let mut entries_left = limit;
        let is_found = clear_work::is_in(parent, path, entry, &mut entries_left);
        self.generated_entries_left -= limit - entries_left;
        is_found
    }

    fn change_in_piece(&mut self, parent: &Directory, path: &Path, entry: &Entry) -> Change {
        self.entries_left_in_piece = MAX_ENTRIES_IN_A_PIECE;
        self.piece_may_hold_work = false;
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
        let here = || Change::At(path.to_owned());
        match entry.kind {
            EntryKind::File if has_changed => return here(),
            EntryKind::File | EntryKind::NoContents => return Change::None,
            EntryKind::Directory => {}
        }
        // What cannot be looked through counts as work if it was touched itself. In a temporary
        // area everything was, so nothing is removed unseen.
        let unknown = if has_changed { here() } else { Change::None };
        let Ok(directory) = parent.child(name) else { return unknown };
        let role = Role::of(&directory);
        if role == Role::Cache {
            return Change::None;
        } else if path.components().count() > MAX_DEPTH {
            return unknown;
        }

        // A new entry sets both of a directory's times. A rename sets only one.
        let was_moved_here = entry.changed != entry.modified;
        let was_made = directory.created().is_none_or(|created| created >= since);
        let is_new = has_changed && (was_made || was_moved_here);
        // All in a new directory is new here, however old the files that were moved in with it.
        let since = if is_new { Timestamp::EARLIEST } else { since };

        let limit = self.entries_left.min(self.entries_left_in_piece);
        let Ok(names) = directory.names(limit) else { return unknown };
        self.entries_left -= names.len();
        self.entries_left_in_piece -= names.len();
        let mut is_partial = names.len() == limit;
        let mut change = Change::None;
        for name in names {
            let below = path.join(&name);
            if rules::is_cache(&below) {
                continue;
            } else if rules::holds_installed_packages(&below) {
                self.piece_may_hold_work = true;
                continue;
            } else if role == Role::Environment && rules::is_part_of_an_environment(&name) {
                self.piece_may_hold_work |= clear_work::may_be_in_part(&directory, &name);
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
                return here();
            }
            change = found;
        }
        if is_partial && change == Change::None { unknown } else { change }
    }
}
