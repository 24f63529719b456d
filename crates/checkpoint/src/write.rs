//! Makes planned changes to a tree.
//!
//! Each file is written under a temporary name, and renamed into its place only if what is there is
//! still what the plan saw. So a kill or a full disk leaves each path either old or new, and a hard
//! link is never written through.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

use records::Refusal;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;
use store::Time;

use crate::entry::{Change, Changes, Entry, Node, OWNER_ALL, Owner};
use crate::objects::{Objects, stream};
use crate::path::TreePath;
use crate::tree::{self, TEMP_NAME, Tree};

/// Up to this many files each wait for the disk. For more, one wait for the whole disk is quicker.
const MAX_SYNCED_SINGLY: usize = 32;

/// What became of a plan's changes.
#[derive(Debug, Default)]
pub(crate) struct Written {
    /// The paths that were left, because they have changed since the plan was made.
    pub(crate) changed_meanwhile: Vec<TreePath>,
    /// What was in the way and is not in the store, by the new name that it has been given.
    pub(crate) moved_aside: Vec<TreePath>,
    pub(crate) failures: Vec<Refusal>,
}

/// The outcome of one change.
#[derive(PartialEq, Eq)]
enum Outcome {
    Done,
    ChangedMeanwhile,
}

struct Writer<'a> {
    tree: &'a Tree<'a>,
    objects: &'a Objects,
    syncs_each_file: bool,
    written: Written,
}

/// Turns each path from its change's `before` into its `after`. It goes on past an error, unless
/// the disk is full.
pub(crate) fn write_changes(tree: &Tree<'_>, objects: &Objects, changes: &Changes) -> Written {
    let _span = tracing::debug_span!("write", changes = changes.len()).entered();
    let syncs_each_file = changes.len() <= MAX_SYNCED_SINGLY;
    let mut writer = Writer { tree, objects, syncs_each_file, written: Written::default() };

    // Removals come first, from the bottom up. They free names and space for the rest.
    let is_removed = |change: &Change| change.after.is_none() || change.swaps_type();
    let removals = changes.iter().rev().filter(|(_, change)| is_removed(change));
    let creations = changes.iter().filter(|(_, change)| change.after.is_some());
    let mut steps: Vec<_> =
        removals.map(|(path, change)| (path, change.before.as_ref(), None)).collect();
    for (path, change) in creations {
        let expected = if is_removed(change) { None } else { change.before.as_ref() };
        steps.push((path, expected, change.after.as_ref()));
    }

    for (path, expected, wanted) in steps {
        match writer.change(path, expected, wanted) {
            Ok(Outcome::Done) => {}
            Ok(Outcome::ChangedMeanwhile) => writer.written.changed_meanwhile.push(path.clone()),
            Err(error) => {
                let is_full = matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                );
                writer.written.failures.push(failure(path, error));
                if is_full {
                    break;
                }
            }
        }
    }
    if !syncs_each_file && let Err(errno) = sync_all(tree) {
        writer.written.failures.push(failure(&TreePath::default(), errno.into()));
    }
    writer.written.changed_meanwhile.dedup();
    writer.written
}

fn sync_all(tree: &Tree<'_>) -> Result<(), Errno> {
    platform::sync_file_system(tree.open_directory(&TreePath::default())?)
}

pub(crate) fn failure(path: &TreePath, error: io::Error) -> Refusal {
    match error.downcast::<Refusal>() {
        Ok(refusal) => refusal.with_detail([format!("So {path} was not written.")]),
        Err(error) => Refusal::io(format!("write {path}"))(error),
    }
}

impl Writer<'_> {
    fn change(
        &mut self,
        path: &TreePath,
        expected: Option<&Entry>,
        wanted: Option<&Entry>,
    ) -> io::Result<Outcome> {
        let keeps_directory = expected.is_some_and(Entry::is_directory) && wanted.is_some();
        let directory = if keeps_directory {
            self.tree.open_directory(path)
        } else {
            self.tree.open_for_writing(&path.parent().unwrap_or_default())
        };
        let directory = match directory {
            Err(errno) if tree::is_gone(errno) => return Ok(Outcome::ChangedMeanwhile),
            opened => opened?,
        };

        match wanted {
            Some(Entry { node: Node::Directory { mode }, .. }) if keeps_directory => {
                self.tree.set_directory_mode(&directory, path, *mode)?;
                Ok(Outcome::Done)
            }
            Some(Entry { node: Node::Directory { mode }, owner, .. }) => {
                let created = create_directory(self.tree, &directory, path, *mode);
                match created.and_then(|()| set_owner(&directory, path.name(), *owner)) {
                    Ok(()) => Ok(Outcome::Done),
                    Err(Errno::EXIST) => Ok(Outcome::ChangedMeanwhile),
                    Err(errno) => Err(errno.into()),
                }
            }
            Some(entry) => {
                let replaced = self.replace(&directory, path, expected, entry);
                if !matches!(replaced, Ok(Outcome::Done)) {
                    remove_temp_file(&directory)?;
                }
                replaced
            }
            None => self.remove(&directory, path, expected),
        }
    }

    fn replace(
        &mut self,
        directory: &OwnedFd,
        path: &TreePath,
        expected: Option<&Entry>,
        wanted: &Entry,
    ) -> io::Result<Outcome> {
        let file = create(directory, TEMP_NAME, wanted, self.objects)?;
        set_owner(directory, TEMP_NAME, wanted.owner.or(expected.and_then(|entry| entry.owner)))?;
        if let Some(file) = file
            && self.syncs_each_file
        {
            file.sync_all()?;
        }
        if !self.is_as_expected(directory, path, expected)? {
            return Ok(Outcome::ChangedMeanwhile);
        }
        if expected.is_some_and(Entry::is_unsaved) {
            self.move_aside(directory, path)?;
        }
        fs::renameat(directory, TEMP_NAME, directory, path.name())?;
        Ok(Outcome::Done)
    }

    fn remove(
        &mut self,
        directory: &OwnedFd,
        path: &TreePath,
        expected: Option<&Entry>,
    ) -> io::Result<Outcome> {
        if !self.is_as_expected(directory, path, expected)? {
            return Ok(Outcome::ChangedMeanwhile);
        }
        if expected.is_some_and(Entry::is_unsaved) {
            self.move_aside(directory, path)?;
            return Ok(Outcome::Done);
        }
        let is_directory = expected.is_some_and(Entry::is_directory);
        let flags = if is_directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        match fs::unlinkat(directory, path.name(), flags) {
            Ok(()) => Ok(Outcome::Done),
            Err(Errno::NOTEMPTY | Errno::EXIST) => Ok(Outcome::ChangedMeanwhile),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Renames what is at `path` to the first free name of the form `NAME.unsaved-1`.
    fn move_aside(&mut self, directory: &OwnedFd, path: &TreePath) -> io::Result<()> {
        for number in 1_u32.. {
            let name = [path.name(), format!(".unsaved-{number}").as_bytes()].concat();
            if tree::stat(directory, &name)?.is_none() {
                fs::renameat(directory, path.name(), directory, name.as_slice())?;
                self.written.moved_aside.push(path.parent().unwrap_or_default().join(name));
                break;
            }
        }
        Ok(())
    }

    fn is_as_expected(
        &self,
        directory: &OwnedFd,
        path: &TreePath,
        expected: Option<&Entry>,
    ) -> io::Result<bool> {
        let name = path.name();
        let Some(stat) = tree::stat(directory, name)? else { return Ok(expected.is_none()) };
        let Some(expected) = expected else { return Ok(false) };
        let now = self.tree.entry(directory, name, &stat, Time::now())?;
        match (&now.node, expected.contents()) {
            (Node::Directory { .. }, _) => Ok(expected.is_directory() || expected.is_left_out()),
            (Node::File { .. }, Some(digest))
                if !expected.is_stable || now.stamp != expected.stamp =>
            {
                let (file, _) = self.tree.open_file(directory, path)?;
                Ok(now.mode() == expected.mode()
                    && stream::hash(&file, now.stamp.size())? == digest)
            }
            _ => Ok(now.has_same_contents(expected)),
        }
    }
}

/// Gives something new to `owner`, where this user may: root always, and others within their groups.
fn set_owner(directory: &OwnedFd, name: &[u8], owner: Option<Owner>) -> Result<(), Errno> {
    let Some(owner) = owner else { return Ok(()) };
    // Even a change to the same owner would clear the setuid bit.
    if tree::stat(directory, name)?.is_none_or(|stat| Owner::of(&stat) == owner) {
        return Ok(());
    }
    let user = Some(Uid::from_raw_unchecked(owner.user));
    let group = Some(Gid::from_raw_unchecked(owner.group));
    match fs::chownat(directory, name, user, group, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::PERM | Errno::INVAL | Errno::NOTSUP) => Ok(()),
        changed => changed,
    }
}

pub(crate) fn remove_temp_file(directory: &OwnedFd) -> Result<(), Errno> {
    match fs::unlinkat(directory, TEMP_NAME, AtFlags::empty()) {
        Err(Errno::NOENT) => Ok(()),
        removed => removed,
    }
}

/// Makes the directory `path` in `parent`.
pub(crate) fn create_directory(
    tree: &Tree<'_>,
    parent: &OwnedFd,
    path: &TreePath,
    mode: u32,
) -> Result<(), Errno> {
    // Under the usual umask, this is its mode even if a kill comes next.
    fs::mkdirat(parent, path.name(), platform::permissions(mode | OWNER_ALL))?;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    tree.set_directory_mode(fs::openat(parent, path.name(), flags, Mode::empty())?, path, mode)
}

/// Makes the file, link or FIFO that `entry` describes, under a name that must be free. A file is
/// returned, still open.
pub(crate) fn create(
    directory: &OwnedFd,
    name: &[u8],
    entry: &Entry,
    objects: &Objects,
) -> io::Result<Option<File>> {
    match &entry.node {
        Node::File { mode, contents: Some(digest) } => {
            create_file(directory, name, *mode, |file| objects.copy_to(*digest, file)).map(Some)
        }
        Node::Link { target } => {
            fs::symlinkat(target.as_slice(), directory, name)?;
            Ok(None)
        }
        Node::Fifo { mode } => {
            platform::create_fifo(directory, name)?;
            let flags = OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let fifo = fs::openat(directory, name, flags, Mode::empty())?;
            fs::fchmod(fifo, platform::permissions(*mode))?;
            Ok(None)
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Makes a file, which is closed to other users until `fill` has written it.
pub(crate) fn create_file(
    directory: &OwnedFd,
    name: &[u8],
    mode: u32,
    fill: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = File::from(fs::openat(directory, name, flags, Mode::RUSR | Mode::WUSR)?);
    fill(&file)?;
    fs::fchmod(&file, platform::permissions(mode))?;
    Ok(file)
}
