//! Copies the project into a draft, on several threads.
//!
//! What a checkpoint holds comes from the store, so the draft is exactly its base, however the
//! project changes meanwhile. Installed packages and the like come from the project itself. Every
//! file is a copy or a reflink, and never a hard link.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use records::Refusal;
use rustix::fs::{self, FileType};
use rustix::io::Errno;
use snapshot::{Progress, ShowProgress, Stage};
use store::{FileStamp, Time};

use crate::entry::{Entry, LeftOut, NEW_DIRECTORY_MODE, NEW_FILE_MODE, Node};
use crate::limits::MAX_EXTRA_SIZE;
use crate::locked::LockedStore;
use crate::manifest::{Listing, Manifest};
use crate::objects::Objects;
use crate::path::TreePath;
use crate::tree::{self, Location, TEMP_NAME, Tree};
use crate::write::{create, create_directory, create_file, remove_temp_file};

/// What a draft has in place of a file that no sandbox may read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StandIn {
    /// An empty file or directory, with no permissions.
    Closed,
    /// A file with these bytes.
    Text(Vec<u8>),
}

pub(super) struct Copier<'a> {
    pub(super) project: &'a Tree<'a>,
    pub(super) draft: &'a Tree<'a>,
    /// A directory that it does not list is copied from the project itself.
    pub(super) manifest: &'a Manifest,
    pub(super) objects: &'a Objects,
    pub(super) stand_ins: &'a BTreeMap<TreePath, StandIn>,
}

/// What one thread has done.
#[derive(Default)]
struct Output {
    skipped: Vec<TreePath>,
    failure: Option<Refusal>,
}

impl Copier<'_> {
    /// Lets `work` use a copier that has no manifest and no stand-ins.
    pub(super) fn with<T>(
        store: &LockedStore,
        project: &Location,
        draft: &Location,
        work: impl FnOnce(&Copier<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        store.with_trees(|reopened| {
            work(&Copier {
                project: &Tree::new(project, reopened),
                draft: &Tree::new(draft, reopened),
                manifest: &Manifest::default(),
                objects: &store.objects,
                stand_ins: &BTreeMap::new(),
            })
        })
    }

    /// Fills `directories`, which exist in the draft and are empty. Returns the paths that were too
    /// large to copy, or could not be read. `expected` is about how many files there are.
    pub(super) fn fill(
        &self,
        directories: Vec<TreePath>,
        expected: usize,
        show_progress: ShowProgress<'_>,
    ) -> Result<Vec<TreePath>, Refusal> {
        let _span = tracing::debug_span!("copy the project").entered();
        let copied = AtomicUsize::new(0);
        let outputs = store::walk(directories, |path, output: &mut Output, pending| {
            if output.failure.is_some() {
                return;
            }
            match self.fill_directory(&path, &mut output.skipped, pending) {
                Ok(count) => {
                    let done = copied.fetch_add(count, Ordering::Relaxed) + count;
                    // Packages were not counted, so the total may turn out to be larger.
                    show_progress(Progress {
                        stage: Stage::Copying,
                        done,
                        total: expected.max(done + 1),
                    });
                }
                Err(error) => {
                    output.failure = Some(Refusal::io(format!("copy {path} to the draft"))(error))
                }
            }
        });
        show_progress(Progress { stage: Stage::Copying, done: expected, total: expected });

        let mut skipped = Vec::new();
        for output in outputs {
            if let Some(refusal) = output.failure {
                return Err(refusal);
            }
            skipped.extend(output.skipped);
        }
        Ok(skipped)
    }

    /// Copies what the project has now at `path`, where the draft has nothing. It makes the
    /// directories above it.
    pub(super) fn copy_one(&self, path: &TreePath) -> Result<(), Refusal> {
        let mut pending = Vec::new();
        let mut copy = || -> io::Result<()> {
            let parent = path.parent().unwrap_or_default();
            let from = self.project.open_directory(&parent)?;
            let Some(stat) = tree::stat(&from, path.name())? else { return Ok(()) };
            let entry = self.project.entry(&from, path.name(), &stat, Time::now())?;
            self.copy_entry(&self.create_directories(&parent)?, path, &entry, &mut pending)
                .map(drop)
        };
        copy().map_err(Refusal::io(format!("copy {path} to the draft")))?;
        self.fill(pending, 0, &|_| {}).map(drop)
    }

    /// Replaces a file of the draft in one step, since another of its sessions may be reading it.
    pub(super) fn replace_file(&self, path: &TreePath, mode: u32, bytes: &[u8]) -> io::Result<()> {
        let directory = self.draft.open_for_writing(&path.parent().unwrap_or_default())?;
        remove_temp_file(&directory)?;
        create_file(&directory, TEMP_NAME, mode, |mut file| file.write_all(bytes))?;
        Ok(fs::renameat(&directory, TEMP_NAME, &directory, path.name())?)
    }

    /// Opens a directory of the draft, and first makes it and those above it if they are missing.
    pub(super) fn create_directories(&self, path: &TreePath) -> Result<OwnedFd, Errno> {
        let is_missing =
            |path: &TreePath| matches!(self.draft.open_directory(path), Err(Errno::NOENT));
        let missing: Vec<TreePath> =
            [path.clone()].into_iter().chain(path.parents()).take_while(is_missing).collect();
        for directory in missing.iter().rev() {
            let parent = self.draft.open_for_writing(&directory.parent().unwrap_or_default())?;
            create_directory(self.draft, &parent, directory, NEW_DIRECTORY_MODE)?;
        }
        self.draft.open_for_writing(path)
    }

    /// Returns how many entries it has.
    fn fill_directory(
        &self,
        path: &TreePath,
        skipped: &mut Vec<TreePath>,
        pending: &mut Vec<TreePath>,
    ) -> io::Result<usize> {
        let listing = match self.manifest.directories.get(path).map(|directory| directory.listing) {
            Some(Ok(digest)) => self.objects.read_value(digest).map_err(io::Error::other)?,
            _ => self.list_in_project(path)?,
        };
        let to = self.draft.open_directory(path)?;
        for (name, entry) in &listing {
            let child = path.join(name);
            if !self.copy_entry(&to, &child, entry, pending)? {
                skipped.push(child);
            }
        }
        Ok(listing.len())
    }

    fn list_in_project(&self, path: &TreePath) -> Result<Listing, Errno> {
        let directory = match self.project.open_directory(path) {
            Err(errno) if tree::is_gone(errno) || errno == Errno::ACCESS => {
                return Ok(Listing::new());
            }
            opened => opened?,
        };
        let now = Time::now();
        let mut listing = Listing::new();
        for name in tree::list_names(&directory)? {
            if let Some(stat) = tree::stat(&directory, &name)? {
                let entry = self.project.entry(&directory, &name, &stat, now)?;
                listing.push((name, entry));
            }
        }
        Ok(listing)
    }

    /// Makes `path` in the open directory `to`. Returns false if it has to be left out.
    fn copy_entry(
        &self,
        to: &OwnedFd,
        path: &TreePath,
        entry: &Entry,
        pending: &mut Vec<TreePath>,
    ) -> io::Result<bool> {
        let file = match (self.stand_ins.get(path), &entry.node) {
            (Some(_), Node::Directory { .. }) => {
                create_directory(self.draft, to, path, 0)?;
                None
            }
            (Some(StandIn::Closed), _) => Some(create_file(to, path.name(), 0, |_| Ok(()))?),
            (Some(StandIn::Text(text)), _) => {
                Some(create_file(to, path.name(), NEW_FILE_MODE, |mut file| file.write_all(text))?)
            }
            (None, Node::Directory { .. }) => return self.copy_directory(to, path, pending),
            (None, Node::File { mode, contents: None }) => match self.open_in_project(path)? {
                Some(from) => {
                    Some(create_file(to, path.name(), *mode, |file| copy_file(&from, file))?)
                }
                None => return Ok(false),
            },
            (None, Node::Special) => None,
            (None, _) => create(to, path.name(), entry, self.objects)?,
        };
        // With their times kept, git's index and the build's outputs stay valid.
        if let Some(file) = file {
            file.set_modified(entry.modified.into())?;
        }
        Ok(true)
    }

    fn copy_directory(
        &self,
        to: &OwnedFd,
        path: &TreePath,
        pending: &mut Vec<TreePath>,
    ) -> io::Result<bool> {
        let mode = match self
            .manifest
            .directories
            .get(path)
            .map(|directory| (directory.listing, directory.mode))
        {
            Some((Ok(_), mode)) => mode,
            Some((Err(LeftOut::GitObjects), _)) => {
                create_directory(self.draft, to, path, NEW_DIRECTORY_MODE)?;
                return Ok(true);
            }
            Some((Err(LeftOut::Cache), _)) if self.is_larger_than_limit(path) => return Ok(false),
            Some((Err(LeftOut::OtherCheckout), _)) => return Ok(true),
            Some((Err(LeftOut::Unreadable | LeftOut::PastLimit), _)) => return Ok(false),
            Some((Err(LeftOut::Cache | LeftOut::Packages), _)) | None => {
                match self.project.open_directory(path).and_then(fs::fstat) {
                    Ok(stat) => self.project.directory_mode(path, &stat),
                    Err(errno) if tree::is_gone(errno) => return Ok(true),
                    Err(Errno::ACCESS) => return Ok(false),
                    Err(errno) => return Err(errno.into()),
                }
            }
        };
        create_directory(self.draft, to, path, mode)?;
        pending.push(path.clone());
        Ok(true)
    }

    /// It is `None` for a file that is gone, closed or too large.
    fn open_in_project(&self, path: &TreePath) -> Result<Option<File>, Errno> {
        let directory = self.project.open_directory(&path.parent().unwrap_or_default());
        match directory.and_then(|directory| self.project.open_file(directory, path)) {
            Ok((file, stat)) if FileStamp::of(&stat).size() <= MAX_EXTRA_SIZE => Ok(Some(file)),
            Err(errno) if !tree::is_gone(errno) && errno != Errno::ACCESS => Err(errno),
            _ => Ok(None),
        }
    }

    /// Adds up the files beneath `top`, and stops as soon as they are past the limit.
    fn is_larger_than_limit(&self, top: &TreePath) -> bool {
        let total = AtomicU64::new(0);
        let is_past_limit = || total.load(Ordering::Relaxed) > MAX_EXTRA_SIZE;
        store::walk(vec![top.clone()], |path, (): &mut (), pending| {
            // What cannot be read here is not copied either.
            let Ok(directory) = self.project.open_directory(&path) else { return };
            for name in tree::list_names(&directory).unwrap_or_default() {
                let Ok(Some(stat)) = tree::stat(&directory, &name) else { continue };
                total.fetch_add(FileStamp::of(&stat).size(), Ordering::Relaxed);
                if FileType::from_raw_mode(stat.st_mode).is_dir() && !is_past_limit() {
                    pending.push(path.join(name));
                }
            }
        });
        is_past_limit()
    }
}

fn copy_file(mut from: &File, mut to: &File) -> io::Result<()> {
    // On Linux this is `copy_file_range`, which makes a reflink where the disk can.
    io::copy(&mut from, &mut to).map(drop)
}
