//! The first half of a scan: looks once at each directory and file, and reads no contents.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};

use records::{Code, Digest, Refusal};
use rustix::fs::{self, AtFlags};
use rustix::io::Errno;
use store::{FileStamp, Time};

use super::left_out::{Candidate, LeftOutRules, is_rebuildable};
use super::options::{Previous, Purpose};
use crate::entry::{Entry, LeftOut, Owner};
use crate::limits::{MAX_ENTRIES, MAX_PATH_SIZE};
use crate::manifest::{Directory, Listing};
use crate::objects::{MIN_UNPACKED_SIZE, Objects};
use crate::path::TreePath;
use crate::tree::{self, TEMP_NAME, Tree};

/// One directory, as a scan has found it.
#[derive(Debug)]
pub(super) struct Visited {
    pub(super) path: TreePath,
    pub(super) mode: u32,
    pub(super) owner: Option<Owner>,
    pub(super) stamp: Option<FileStamp>,
    pub(super) contents: Contents,
    pub(super) files: usize,
    /// The size of those files whose contents are in the store already.
    pub(super) saved_bytes: u64,
    /// Whether each file was looked at, and none has a second name.
    pub(super) has_no_hard_links: bool,
    pub(super) has_dot_git: bool,
}

#[derive(Debug)]
pub(super) enum Contents {
    /// Its listing is in the store, under this digest.
    Unchanged(Digest),
    /// The files in it that have no contents are still to be read.
    Changed(Listing),
    LeftOut(LeftOut),
}

struct Lister<'a> {
    tree: &'a Tree<'a>,
    objects: &'a Objects,
    previous: &'a Previous,
    purpose: Purpose,
    rules: LeftOutRules,
    started: Time,
    entry_count: AtomicUsize,
}

/// Visits every directory of `tree`. They are returned in no particular order.
pub(super) fn list_tree(
    tree: &Tree<'_>,
    objects: &Objects,
    previous: &Previous,
    purpose: Purpose,
) -> Result<Vec<Visited>, Refusal> {
    let _span = tracing::debug_span!("look at each file").entered();
    let lister = Lister {
        tree,
        objects,
        previous,
        purpose,
        rules: LeftOutRules::default(),
        started: Time::now(),
        entry_count: AtomicUsize::new(0),
    };
    let outputs =
        store::walk(tree.location.tops(), |path, found: &mut Vec<_>, pending| {
            match lister.visit(&path, pending) {
                Ok(visited) => found.push(Ok(visited)),
                Err(errno) if tree::is_gone(errno) && !path.is_root() => {}
                Err(errno) => {
                    let real_path = tree.location.real_path(&path);
                    found.push(Err(Refusal::io(format!("list {real_path:?}"))(errno)));
                }
            }
        });
    if purpose.is_before_session() && lister.is_past_limit() {
        return Err(Refusal::new(
            Code::LimitExceeded,
            format!("{:?} has more than {MAX_ENTRIES} files", tree.location.root),
            "Move some out of it, or put a CACHEDIR.TAG in the directories that can be made again.",
        ));
    }
    outputs.into_iter().flatten().collect()
}

impl Lister<'_> {
    fn is_past_limit(&self) -> bool {
        self.entry_count.load(Ordering::Relaxed) > MAX_ENTRIES
    }

    fn visit(&self, path: &TreePath, pending: &mut Vec<TreePath>) -> Result<Visited, Errno> {
        let old = self.previous.manifest.directories.get(path);
        let was_left_out = old.and_then(|old| old.listing.err());
        let is_new = old.is_none() || was_left_out.is_some();
        if path.as_bytes().len() > MAX_PATH_SIZE || (is_new && self.is_past_limit()) {
            return Ok(Visited::left_out(path, LeftOut::PastLimit));
        }
        let directory = match self.tree.open_directory(path) {
            Err(Errno::ACCESS | Errno::PERM) if !path.is_root() => {
                return Ok(Visited::left_out(path, LeftOut::Unreadable));
            }
            opened => opened?,
        };
        // Whatever a session has done to such a directory, it stays left out until the next one.
        if let Some(reason) = was_left_out
            && is_rebuildable(reason)
            && !self.purpose.is_before_session()
        {
            return Ok(Visited::left_out(path, reason));
        }

        let stat = fs::fstat(&directory)?;
        let stamp = FileStamp::if_stable(&stat, self.started);
        let stored = old.and_then(|old| self.stored_listing(old));
        let has_same_names =
            stored.is_some() && stamp.is_some() && old.is_some_and(|old| old.stamp == stamp);
        let (old_digest, old_listing) = stored.unzip();
        let old_listing = old_listing.unwrap_or_default();
        let names = if has_same_names {
            old_listing.iter().map(|(name, _)| name.clone()).collect()
        } else {
            tree::list_names(&directory)?
        };

        let candidate = Candidate {
            path,
            real_path: &self.tree.location.real_path(path),
            directory: &directory,
            names: &names,
            was_left_out,
            old_listing: &old_listing,
        };
        if !self.previous.written.contains(path)
            && let Some(reason) = self.rules.reason(&candidate, self.purpose)
        {
            return Ok(Visited::left_out(path, reason));
        }
        self.entry_count.fetch_add(names.len(), Ordering::Relaxed);

        let mut visited = Visited {
            mode: self.tree.directory_mode(path, &stat),
            owner: Some(Owner::of(&stat)),
            stamp,
            ..Visited::new(path, Contents::Changed(Listing::new()))
        };
        let is_trusted = has_same_names && self.trusts_names_in(path, &old_listing);
        let mut listing = None;
        if !is_trusted {
            listing = Some(self.examine(&directory, names, &old_listing, &mut visited)?);
        }
        let has_unsaved = visited.count(listing.as_ref().unwrap_or(&old_listing), pending);
        let is_same = listing.as_ref().is_none_or(|listing| *listing == old_listing);
        visited.contents = match old_digest {
            Some(digest) if is_same && !has_unsaved => Contents::Unchanged(digest),
            _ => Contents::Changed(listing.unwrap_or(old_listing)),
        };
        Ok(visited)
    }

    /// The listing that the last scan stored. It serves as a cache, so a damaged one is passed over.
    fn stored_listing(&self, old: &Directory) -> Option<(Digest, Listing)> {
        let digest = old.listing.ok()?;
        Some((digest, self.objects.read_value(digest).ok()?))
    }

    /// Whether a directory that has the same names can be taken to have the same files.
    fn trusts_names_in(&self, path: &TreePath, old_listing: &Listing) -> bool {
        let holds_loose_objects = || {
            let is_in_objects = path.parent().is_some_and(|parent| parent.name() == b"objects");
            path.name().len() == 2 && is_in_objects && path.is_gits()
        };
        let is_trusted = match self.purpose {
            Purpose::Renames => true,
            Purpose::Checkpoint => holds_loose_objects(),
            Purpose::Draft | Purpose::Compare => false,
        };
        is_trusted && old_listing.iter().all(|(_, entry)| self.is_still_stored(entry))
    }

    fn is_still_stored(&self, entry: &Entry) -> bool {
        let may_be_lost = self.previous.may_lack_objects || entry.stamp.size() >= MIN_UNPACKED_SIZE;
        !may_be_lost || entry.contents().is_none_or(|digest| self.objects.contains(digest))
    }

    /// Looks at each of `names`. A file that is as `old_listing` has it keeps its contents.
    fn examine(
        &self,
        directory: &OwnedFd,
        names: Vec<Vec<u8>>,
        old_listing: &Listing,
        visited: &mut Visited,
    ) -> Result<Listing, Errno> {
        visited.has_no_hard_links = true;
        let mut listing = Listing::with_capacity(names.len());
        let mut old_entries = old_listing.iter().peekable();
        for name in names {
            if name == TEMP_NAME && self.remove_temp_file(&visited.path) {
                continue;
            }
            let Some(stat) = tree::stat(directory, &name)? else { continue };
            let mut entry = match self.tree.entry(directory, &name, &stat, self.started) {
                // It was a link a moment ago.
                Err(Errno::NOENT | Errno::INVAL) => continue,
                entry => entry?,
            };
            if !entry.is_directory() && platform::link_count(&stat) > 1 {
                visited.has_no_hard_links = false;
            }

            while old_entries.next_if(|(old_name, _)| *old_name < name).is_some() {}
            if let Some((_, old)) = old_entries.next_if(|(old_name, _)| *old_name == name)
                && old.is_stable
                && (old.stamp, old.modified, old.mode())
                    == (entry.stamp, entry.modified, entry.mode())
                && self.is_still_stored(old)
            {
                entry = old.clone();
            }
            listing.push((name, entry));
        }
        Ok(listing)
    }

    /// Removes what an undo was writing when it was killed. Returns whether it could.
    fn remove_temp_file(&self, path: &TreePath) -> bool {
        let directory = self.tree.open_for_writing(path);
        directory.and_then(|directory| fs::unlinkat(directory, TEMP_NAME, AtFlags::empty())).is_ok()
    }
}

impl Visited {
    fn left_out(path: &TreePath, reason: LeftOut) -> Self {
        Self::new(path, Contents::LeftOut(reason))
    }

    fn new(path: &TreePath, contents: Contents) -> Self {
        Self {
            path: path.clone(),
            mode: 0,
            owner: None,
            stamp: None,
            contents,
            files: 0,
            saved_bytes: 0,
            has_no_hard_links: false,
            has_dot_git: false,
        }
    }

    /// Counts the files, and adds the subdirectories to `pending`. Returns whether a file's contents
    /// are missing.
    fn count(&mut self, listing: &Listing, pending: &mut Vec<TreePath>) -> bool {
        let mut has_unsaved = false;
        for (name, entry) in listing {
            self.has_dot_git |= name == b".git";
            if entry.is_directory() {
                pending.push(self.path.join(name));
                continue;
            }
            self.files += 1;
            if entry.is_unsaved() {
                has_unsaved = true;
            } else {
                self.saved_bytes += entry.stamp.size();
            }
        }
        has_unsaved
    }
}
