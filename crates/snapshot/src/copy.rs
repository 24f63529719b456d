//! Copies a tree.
//!
//! Each entry of the manifest describes what was written, never what the source seemed to hold.
//! So the copy and the manifest agree, however the source changes meanwhile.

use std::ffi::OsStr;
use std::fs::{File, FileTimes, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use records::{Code, Refusal};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use store::StoredPath;

use crate::cache_tag::{CACHE_TAG_NAME, has_cache_tag};
use crate::error::invalid;
use crate::exclude::{Exclusions, PathKind};
use crate::manifest::Entry;
use crate::tree::{Directory, Hashed, MODE_BITS, hash_and_copy};
use crate::work::{Batch, Observer, Stage, WorkQueue, Worker};

const MAX_ENTRIES: usize = 500_000;

const PERMISSION_BITS: u32 = 0o777;
const SETUID_AND_SETGID: u32 = 0o6000;
const OWNER_READ: u32 = 0o400;
const OWNER_READ_AND_SEARCH: u32 = 0o500;

/// Copies the tree at `from` into the empty directory `to`. Returns the manifest's entries, sorted.
pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    exclusions: &Exclusions,
    observer: Observer<'_>,
) -> Result<Vec<(StoredPath, Entry)>, Refusal> {
    let copier = Copier {
        source_path: from,
        source: Directory::open(from).map_err(|errno| copy_refusal(from, errno.into()))?,
        destination: Directory::open(to).map_err(Refusal::io(format!("open {to:?}")))?,
        uid: rustix::process::geteuid().as_raw(),
        may_reflink: AtomicBool::new(true),
    };

    let mut queue = WorkQueue::new(Stage::Copying, observer);
    let directories = copier.walk(exclusions, &mut queue)?;
    // The first is the top, which exists already.
    for SourceDirectory { path, .. } in directories.iter().skip(1) {
        fs::mkdirat(&copier.destination, path, Mode::RWXU).map_err(copier.failed_at(path))?;
    }

    let mut entries =
        queue.run(|batch, worker, entries| copier.copy_batch(batch, worker, entries))?;
    tracing::debug!(reflinks = copier.may_reflink.load(Relaxed), "copied the files");

    // Directories get their modes last, and from the bottom up, because a mode may forbid writing.
    for SourceDirectory { path, mode } in directories.into_iter().rev() {
        let mode = copier.set_directory_mode(&path, mode).map_err(copier.failed_at(&path))?;
        entries.push((StoredPath(path), Entry::Directory { mode }));
    }
    entries.sort_unstable_by(|(one, _), (other, _)| one.0.as_os_str().cmp(other.0.as_os_str()));
    Ok(entries)
}

struct Copier<'a> {
    source_path: &'a Path,
    source: Directory,
    destination: Directory,
    uid: u32,
    /// It is cleared once the file system turns out to have no reflinks.
    may_reflink: AtomicBool,
}

/// A directory that is to be copied.
struct SourceDirectory {
    path: PathBuf,
    mode: u32,
}

impl Copier<'_> {
    /// Adds the source's files and links to `queue`. Returns its directories, parents first.
    fn walk(
        &self,
        exclusions: &Exclusions,
        queue: &mut WorkQueue<'_>,
    ) -> Result<Vec<SourceDirectory>, Refusal> {
        let _span = tracing::debug_span!("list the source").entered();
        let mut pending = vec![PathBuf::new()];
        let mut directories = Vec::new();
        let mut entry_count = 0;
        while let Some(path) = pending.pop() {
            queue.report_progress()?;
            // A directory that has been removed or replaced since its parent was listed is left out.
            let is_top = directories.is_empty();
            let directory = match self.source.open_directory(&path) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) if !is_top => continue,
                opened => opened.map_err(self.failed_at(&path))?,
            };
            let listing = match directory.list() {
                Err(Errno::NOENT) if !is_top => continue,
                listing => listing.map_err(self.failed_at(&path))?,
            };
            let may_be_cache = listing.iter().any(|(name, _)| name == CACHE_TAG_NAME);
            if !is_top && may_be_cache && has_cache_tag(&directory) {
                tracing::trace!(?path, "left out a cache directory");
                continue;
            }

            let mut files = Vec::new();
            for (name, file_type) in listing {
                let child = path.join(&name);
                if exclusions.matches(&child, PathKind::of(file_type)) {
                    continue;
                }
                match file_type {
                    FileType::Directory => pending.push(child),
                    FileType::RegularFile | FileType::Symlink => files.push(name),
                    _ => return Err(self.failed_at(&child)(ErrorKind::Unsupported)),
                }
                entry_count += 1;
            }
            if entry_count > MAX_ENTRIES {
                let cause = format!("{:?} holds more than {MAX_ENTRIES} entries", self.source_path);
                return Err(Refusal::new(Code::LimitExceeded, cause, "Exclude some of them."));
            }

            queue.add(&path, &files);
            let mode = directory.mode().map_err(self.failed_at(&path))?;
            directories.push(SourceDirectory { path, mode });
        }
        Ok(directories)
    }

    fn copy_batch(
        &self,
        Batch { directory, names }: &Batch,
        worker: &mut Worker<'_>,
        entries: &mut Vec<(StoredPath, Entry)>,
    ) -> Result<(), Refusal> {
        let from = match self.source.open_directory(directory) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(()),
            opened => opened.map_err(self.failed_at(directory))?,
        };
        let to = self.destination.open_directory(directory).map_err(self.failed_at(directory))?;
        for name in names {
            let path = directory.join(name);
            let copied =
                self.copy_entry(&from, &to, name, worker).map_err(self.failed_at(&path))?;
            if let Some(entry) = copied {
                entries.push((StoredPath(path), entry));
            }
        }
        Ok(())
    }

    /// Copies the file or link called `name`. Returns `None` if it is neither any longer.
    fn copy_entry(
        &self,
        from: &Directory,
        to: &Directory,
        name: &OsStr,
        worker: &mut Worker<'_>,
    ) -> io::Result<Option<Entry>> {
        let original = match from.open_file(name) {
            Ok(file) => file,
            Err(Errno::NOENT) => return Ok(None),
            // This is how opening a link fails, and the next is how opening a socket does.
            Err(Errno::LOOP) => return copy_link(from, to, name),
            Err(Errno::NXIO) => return Err(ErrorKind::Unsupported.into()),
            Err(errno) => return Err(errno.into()),
        };
        let metadata = original.metadata()?;
        if metadata.is_file() {
            self.copy_file(&original, &metadata, to, name, worker).map(Some)
        } else if metadata.is_dir() {
            Ok(None)
        } else {
            Err(ErrorKind::Unsupported.into())
        }
    }

    fn copy_file(
        &self,
        original: &File,
        metadata: &Metadata,
        to: &Directory,
        name: &OsStr,
        worker: &mut Worker<'_>,
    ) -> io::Result<Entry> {
        let mut wanted_mode = metadata.mode() & MODE_BITS;
        if metadata.uid() != self.uid {
            // Another user's setuid program must not become this user's.
            wanted_mode &= !SETUID_AND_SETGID;
        }
        let wanted_mode = self.verifiable_mode(wanted_mode, OWNER_READ);

        let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let initial_mode = wanted_mode & platform::permissions(PERMISSION_BITS);
        let copy = File::from(fs::openat(to, name, flags, initial_mode)?);
        let Hashed { size, sha256 } = if self.try_reflink(original, &copy) {
            hash_and_copy(&copy, copy.metadata()?.len(), worker, io::sink())?
        } else {
            hash_and_copy(original, metadata.len(), worker, &copy)?
        };
        copy.set_times(FileTimes::new().set_modified(metadata.modified()?))?;

        // The umask may have cleared some bits. The manifest gets the mode that the file really has.
        let mut mode = copy.metadata()?.mode() & MODE_BITS;
        if platform::permissions(mode) != wanted_mode {
            fs::fchmod(&copy, wanted_mode)?;
            mode = copy.metadata()?.mode() & MODE_BITS;
        }
        Ok(Entry::File { mode, size, sha256 })
    }

    /// Makes the empty file `copy` share the blocks of `original`. Returns whether it could.
    fn try_reflink(&self, original: &File, copy: &File) -> bool {
        if !self.may_reflink.load(Relaxed) {
            return false;
        }
        let Err(errno) = platform::reflink(copy, original) else { return true };

        // A reflink that fails part of the way may leave some bytes.
        if let Err(error) = copy.set_len(0) {
            tracing::debug!(%error, "could not empty a file after a failed reflink");
        }
        if matches!(errno, Errno::OPNOTSUPP | Errno::XDEV | Errno::NOTTY) {
            self.may_reflink.store(false, Relaxed);
        }
        false
    }

    /// Sets the mode of a directory in the copy, and returns the mode that it then has.
    fn set_directory_mode(&self, path: &Path, mode: u32) -> Result<u32, Errno> {
        let directory = self.destination.open_directory(path)?;
        fs::fchmod(&directory, self.verifiable_mode(mode, OWNER_READ_AND_SEARCH))?;
        directory.mode()
    }

    /// `mode` with the `rights` that this user needs in order to verify the copy. Root needs none.
    fn verifiable_mode(&self, mode: u32, rights: u32) -> Mode {
        platform::permissions(if self.uid == 0 { mode } else { mode | rights })
    }

    /// Turns an error at the relative `path` into a refusal that names the source's file.
    fn failed_at<E: Into<io::Error>>(&self, path: &Path) -> impl FnOnce(E) -> Refusal {
        move |error| copy_refusal(&self.source_path.join(path), error.into())
    }
}

/// Copies the link called `name`. Returns `None` if it is no link any longer.
fn copy_link(from: &Directory, to: &Directory, name: &OsStr) -> io::Result<Option<Entry>> {
    let target = match from.read_link(name) {
        Err(Errno::NOENT | Errno::INVAL) => return Ok(None),
        target => target?,
    };
    fs::symlinkat(&target, to, name)?;
    Ok(Some(Entry::Link { target: StoredPath(target) }))
}

fn copy_refusal(path: &Path, error: io::Error) -> Refusal {
    match error.kind() {
        ErrorKind::Unsupported => invalid(
            format!("{path:?} is a socket, a FIFO or a device, which cannot be copied"),
            "Exclude it, or remove it.",
        ),
        ErrorKind::InvalidFilename
        | ErrorKind::NotADirectory
        | ErrorKind::NotFound
        | ErrorKind::PermissionDenied => {
            invalid(format!("{path:?} cannot be read: {error}"), "Exclude it, or make it readable.")
        }
        _ => Refusal::io(format!("copy {path:?}"))(error),
    }
}
