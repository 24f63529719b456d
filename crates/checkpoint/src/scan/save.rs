//! The second half of a scan: chooses which of the new and changed files to save, and saves them.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use records::{Code, Refusal};
use rustix::io::Errno;
use snapshot::{Progress, ShowProgress, Stage};
use store::FileStamp;

use super::list::{Contents, Visited};
use super::options::Purpose;
use crate::entry::{Entry, Node};
use crate::limits::{MAX_CHECKPOINT_SIZE, MAX_FILE_SIZE};
use crate::objects::ObjectWriter;
use crate::path::TreePath;
use crate::tree::{self, Tree};

/// Small enough to share out one large directory, and large enough to be worth opening it for.
const BATCH_SIZE: usize = 64;
/// A checkpoint leaves this share of the disk's free space, as a divisor, for the session's work.
const SPARE_SHARE: u64 = 10;

/// A file whose contents the store lacks.
struct Unsaved<'a> {
    directory: &'a TreePath,
    name: &'a [u8],
    entry: &'a mut Entry,
    is_chosen: bool,
}

/// Saves the contents that the listings of `visited` lack. Returns how many files were left out to
/// keep the checkpoint within its size.
pub(super) fn save_contents(
    tree: &Tree<'_>,
    writer: &ObjectWriter<'_>,
    visited: &mut [Visited],
    purpose: Purpose,
    show_progress: ShowProgress<'_>,
) -> Result<usize, Refusal> {
    let saved_bytes: u64 = visited.iter().map(|directory| directory.saved_bytes).sum();
    let mut files = unsaved_files(visited);
    if files.is_empty() {
        return Ok(0);
    }
    let _span = tracing::debug_span!("save files", files = files.len()).entered();

    let free_space = writer.objects.free_space();
    let room_on_disk = free_space - free_space / SPARE_SHARE;
    let mut budget = MAX_CHECKPOINT_SIZE.saturating_sub(saved_bytes);
    if !purpose.is_before_session() {
        // A session that has filled the disk can be undone all the same.
        budget = budget.min(room_on_disk);
    }
    let needed = choose(&mut files, budget);
    if needed > room_on_disk {
        return Err(no_room(needed, free_space));
    }
    let over_budget = files.iter().filter(|file| !file.is_chosen).count();
    files.retain(|file| file.is_chosen);
    save_all(tree, writer, &mut files, show_progress)?;
    Ok(over_budget)
}

/// The files that have no contents yet, and are not too large, grouped by directory.
fn unsaved_files(visited: &mut [Visited]) -> Vec<Unsaved<'_>> {
    let mut files = Vec::new();
    for Visited { path, contents, .. } in visited {
        let Contents::Changed(listing) = contents else { continue };
        // Without its packs, a repository has no history.
        let holds_git_packs = path.is_gits() && path.name() == b"pack";
        for (name, entry) in listing {
            if entry.is_unsaved() && (holds_git_packs || entry.stamp.size() <= MAX_FILE_SIZE) {
                files.push(Unsaved { directory: path, name, entry, is_chosen: false });
            }
        }
    }
    files
}

/// Chooses the smallest files first, since those are the source code. Returns the size of all that
/// it has chosen.
fn choose(files: &mut [Unsaved<'_>], budget: u64) -> u64 {
    let mut by_size: Vec<&mut Unsaved<'_>> = files.iter_mut().collect();
    by_size.sort_unstable_by_key(|file| file.entry.stamp.size());
    let mut total: u64 = 0;
    for file in by_size {
        let with_this = total.saturating_add(file.entry.stamp.size());
        if with_this > budget {
            break;
        }
        total = with_this;
        file.is_chosen = true;
    }
    total
}

fn save_all(
    tree: &Tree<'_>,
    writer: &ObjectWriter<'_>,
    files: &mut [Unsaved<'_>],
    show_progress: ShowProgress<'_>,
) -> Result<(), Refusal> {
    let total = files.len();
    let mut batches = Vec::new();
    for in_one_directory in files.chunk_by_mut(|one, other| one.directory == other.directory) {
        batches.extend(in_one_directory.chunks_mut(BATCH_SIZE));
    }

    let done = AtomicUsize::new(0);
    let failure = OnceLock::new();
    show_progress(Progress { stage: Stage::Saving, done: 0, total });
    store::walk(batches, |batch, buffer: &mut Vec<u8>, _| {
        if failure.get().is_some() {
            return;
        }
        if let Err(refusal) = save_batch(tree, writer, batch, buffer) {
            failure.get_or_init(|| refusal);
        }
        let done = done.fetch_add(batch.len(), Ordering::Relaxed) + batch.len();
        show_progress(Progress { stage: Stage::Saving, done, total });
    });
    show_progress(Progress { stage: Stage::Saving, done: total, total });
    failure.into_inner().map_or(Ok(()), Err)
}

fn save_batch(
    tree: &Tree<'_>,
    writer: &ObjectWriter<'_>,
    batch: &mut [Unsaved<'_>],
    buffer: &mut Vec<u8>,
) -> Result<(), Refusal> {
    let Some(path) = batch.first().map(|file| file.directory) else { return Ok(()) };
    let directory = match tree.open_directory(path) {
        Err(errno) if tree::is_gone(errno) => return Ok(()),
        opened => opened.map_err(|errno| failed(tree, path, errno.into()))?,
    };
    for file in batch {
        let saved = save_file(tree, writer, &directory, file, buffer);
        saved.map_err(|error| failed(tree, &path.join(file.name), error))?;
    }
    Ok(())
}

/// A file that has gone, or that belongs to another user and is closed, stays unsaved.
fn save_file(
    tree: &Tree<'_>,
    writer: &ObjectWriter<'_>,
    directory: &OwnedFd,
    Unsaved { directory: parent, name, entry, .. }: &mut Unsaved<'_>,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    let (file, stat) = match tree.open_file(directory, &parent.join(name)) {
        Err(Errno::NOENT | Errno::ACCESS | Errno::PERM) => return Ok(()),
        opened => opened?,
    };
    // If the file has changed since it was listed, its old stamp has the next scan read it again.
    let size = FileStamp::of(&stat).size().min(entry.stamp.size().max(MAX_FILE_SIZE));
    if let Node::File { contents, .. } = &mut entry.node {
        *contents = Some(writer.put_file(&file, size, buffer)?);
    }
    Ok(())
}

fn failed(tree: &Tree<'_>, path: &TreePath, error: io::Error) -> Refusal {
    Refusal::io(format!("save {:?}", tree.location.real_path(path)))(error)
}

fn no_room(needed: u64, free_space: u64) -> Refusal {
    let needed = records::ByteSize(needed);
    let free_space = records::ByteSize(free_space);
    Refusal::new(
        Code::IoFailed,
        format!("saving the project takes {needed}, and Airlock's disk has only {free_space} free"),
        "Free some space. `airlock clean` shows what Airlock itself stores.",
    )
}
