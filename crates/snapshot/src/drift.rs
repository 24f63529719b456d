//! Compares a copy with its manifest.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::Refusal;
use rustix::fs::FileType;
use rustix::io::Errno;

use crate::exclude::PYCACHE;
use crate::manifest::{Entry, Manifest};
use crate::tree::{Directory, Hashed, MODE_BITS, hash_and_copy};
use crate::work::{Batch, Observer, Stage, WorkQueue, Worker};

/// One path in a copy that differs from the manifest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Drift {
    /// The path, relative to the top of the copy. The top itself is `.`.
    pub path: PathBuf,
    /// How it differs.
    pub change: Change,
}

/// How a path differs from the manifest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Change {
    /// It is new.
    Added,
    /// It is gone.
    Deleted,
    /// It has other contents, another target, or is another type of file.
    Modified,
    /// Only its mode differs.
    Mode,
    /// It cannot be read, so nothing can be proved of it.
    Unreadable,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Added => "added",
            Self::Deleted => "deleted",
            Self::Modified => "modified",
            Self::Mode => "mode",
            Self::Unreadable => "unreadable",
        })
    }
}

impl fmt::Display for Drift {
    /// Writes one line, with the path escaped.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<10} {}", self.change, records::escape_bytes(self.path.as_os_str().as_bytes()))
    }
}

impl Drift {
    fn new(path: &Path, change: Change) -> Self {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        Self { path: path.into(), change }
    }
}

/// The manifest's entries, by path.
type Expected<'a> = HashMap<&'a OsStr, &'a Entry>;

/// Every path in `copy` that differs from `manifest`, sorted. It fails only if `observer` stops it.
pub(crate) fn find(
    copy: &Path,
    manifest: &Manifest,
    observer: Observer<'_>,
) -> Result<Vec<Drift>, Refusal> {
    let top = match Directory::open(copy) {
        Ok(top) => top,
        Err(errno) => {
            let change = match errno {
                Errno::NOENT => Change::Deleted,
                Errno::LOOP | Errno::NOTDIR => Change::Modified,
                _ => Change::Unreadable,
            };
            return Ok(vec![Drift::new(Path::new(""), change)]);
        }
    };
    let expected: Expected<'_> =
        manifest.entries.iter().map(|(path, entry)| (path.0.as_os_str(), entry)).collect();

    let mut queue = WorkQueue::new(Stage::Verifying, observer);
    let mut drift = compare_listings(&top, expected.clone(), &mut queue)?;
    drift.extend(queue.run(|batch, worker, drift| {
        compare_batch(&top, &expected, batch, worker, drift);
        Ok(())
    })?);

    // A path is reported once, with the first of its changes in the order of `Change`.
    drift.sort();
    drift.dedup_by(|later, earlier| later.path == earlier.path);
    Ok(drift)
}

/// Walks the copy, and returns the drift that listings alone show. It adds to `queue` the files and
/// links that are still there, whose contents have yet to be compared.
fn compare_listings(
    top: &Directory,
    mut unseen: Expected<'_>,
    queue: &mut WorkQueue<'_>,
) -> Result<Vec<Drift>, Refusal> {
    let _span = tracing::debug_span!("list the copy").entered();
    let mut pending = vec![(PathBuf::new(), unseen.remove(OsStr::new("")))];
    let mut drift = Vec::new();
    let mut unreadable_directories = Vec::new();

    while let Some((path, expected)) = pending.pop() {
        queue.report_progress()?;
        // Opening it through `.` also needs the right to search it.
        let opened = top.open_directory(&path.join("."));
        let read = opened.and_then(|directory| Ok((directory.mode()?, directory.list()?)));
        let mode = match &read {
            Ok((mode, _)) => Ok(*mode),
            Err(_) => top.mode_at(&path),
        };
        if let Some(Entry::Directory { mode: expected_mode }) = expected
            && mode.is_ok_and(|mode| mode != *expected_mode)
        {
            drift.push(Drift::new(&path, Change::Mode));
        }
        let Ok((_, listing)) = read else {
            drift.push(Drift::new(&path, Change::Unreadable));
            unreadable_directories.push(path);
            continue;
        };

        let mut files = Vec::new();
        for (name, file_type) in listing {
            let child = path.join(&name);
            let expected = unseen.remove(child.as_os_str());
            match (expected, file_type) {
                (None, FileType::Directory) if name == PYCACHE => continue,
                (None, _) => drift.push(Drift::new(&child, Change::Added)),
                (Some(Entry::Directory { .. }), FileType::Directory) => {}
                (Some(Entry::File { .. }), FileType::RegularFile)
                | (Some(Entry::Link { .. }), FileType::Symlink) => files.push(name),
                (Some(_), _) => drift.push(Drift::new(&child, Change::Modified)),
            }
            if file_type == FileType::Directory {
                pending.push((child, expected));
            }
        }
        queue.add(&path, &files);
    }

    for path in unseen.into_keys().map(Path::new) {
        // What is in an unreadable directory may still be there.
        if !unreadable_directories.iter().any(|directory| path.starts_with(directory)) {
            drift.push(Drift::new(path, Change::Deleted));
        }
    }
    Ok(drift)
}

/// Compares the contents of the files in `batch`. Any error counts as [`Change::Unreadable`].
fn compare_batch(
    top: &Directory,
    expected: &Expected<'_>,
    batch: &Batch,
    worker: &mut Worker<'_>,
    drift: &mut Vec<Drift>,
) {
    let directory = top.open_directory(&batch.directory);
    for name in &batch.names {
        let path = batch.directory.join(name);
        let mut change = Some(Change::Unreadable);
        if let Ok(directory) = &directory
            && let Some(entry) = expected.get(path.as_os_str())
            && let Ok(compared) = compare_entry(directory, name, entry, worker)
        {
            change = compared;
        }
        if let Some(change) = change {
            drift.push(Drift::new(&path, change));
        }
    }
}

/// How the file or link called `name` differs from `entry`, if it does.
fn compare_entry(
    directory: &Directory,
    name: &OsStr,
    entry: &Entry,
    worker: &mut Worker<'_>,
) -> io::Result<Option<Change>> {
    match *entry {
        Entry::Link { ref target } => {
            // Compare the bytes, since `Path` would take `a/` and `a` for the same.
            let is_same = directory.read_link(name)?.as_os_str() == target.0.as_os_str();
            Ok(if is_same { None } else { Some(Change::Modified) })
        }
        Entry::File { mode, size, sha256 } => {
            let file = directory.open_file(name)?;
            let metadata = file.metadata()?;
            let has_same_contents = metadata.is_file()
                && metadata.len() == size
                && hash_and_copy(&file, size, worker, io::sink())? == Hashed { size, sha256 };
            if !has_same_contents {
                Ok(Some(Change::Modified))
            } else if metadata.mode() & MODE_BITS != mode {
                Ok(Some(Change::Mode))
            } else {
                Ok(None)
            }
        }
        Entry::Directory { .. } => Ok(Some(Change::Modified)),
    }
}
