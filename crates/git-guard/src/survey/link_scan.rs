//! Finds the files that have more than one name.
//!
//! Each file is looked at, except in directories that tools fill in bulk: installed packages,
//! build caches and git's objects. A tool links all of such a directory or none of it. So while its
//! entries are as they were at the last launch, one file stands for the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, FileType, Stat};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};
use store::{FileStamp, StoredPath, Time, Versioned};

use super::walk::Listing;

/// A directory with one of these in it can be made again by the tool that made it.
const BULK_MARKERS: &[&[u8]] = &[b"CACHEDIR.TAG", b"pyvenv.cfg", b"conda-meta"];

/// What the last scan of a tree saw. Without it, every file is looked at.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LinkScanCache {
    pub(crate) taken: Time,
    /// The root of each bulk directory, with its inode's number.
    pub(crate) bulk: BTreeSet<(StoredPath, u64)>,
    /// The files whose every name is in the tree.
    pub(crate) internal: BTreeSet<FileStamp>,
    /// The directories whose files this launch has looked at already, and found no link in.
    #[serde(skip)]
    pub(crate) without_hard_links: Arc<HashSet<PathBuf>>,
}

impl Versioned for LinkScanCache {
    const VERSION: u32 = 1;
}

/// The files with more than one name that one scan has found.
#[derive(Debug, Default)]
pub(crate) struct LinkScan {
    /// By device and inode.
    pub(crate) linked: BTreeMap<(u64, u64), LinkedFile>,
    pub(crate) bulk: BTreeSet<(StoredPath, u64)>,
    /// Whether some files were not looked at, so that a file may have more names than were seen.
    pub(crate) has_sampled: bool,
    /// Whether a bulk directory had to be looked at in full.
    pub(crate) has_rescanned: bool,
}

/// A file with more than one name.
#[derive(Debug)]
pub(crate) struct LinkedFile {
    pub(crate) stat: Stat,
    /// Those of its names that are in the tree.
    pub(crate) names: BTreeSet<PathBuf>,
}

impl LinkScan {
    pub(super) fn absorb(&mut self, other: Self) {
        for file in other.linked.into_values() {
            for name in file.names {
                self.add(name, file.stat);
            }
        }
        self.bulk.extend(other.bulk);
        self.has_sampled |= other.has_sampled;
        self.has_rescanned |= other.has_rescanned;
    }

    fn add(&mut self, name: PathBuf, stat: Stat) {
        let entry = self.linked.entry(platform::identity(&stat));
        entry.or_insert(LinkedFile { stat, names: BTreeSet::new() }).names.insert(name);
    }
}

/// Whether a directory's entries can be taken from the cache, as far as those above it show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Freshness {
    /// It is in no bulk directory.
    Ordinary,
    /// It is in a bulk directory, and nothing from that one's root down to it has changed.
    Unchanged,
    /// It is in a bulk directory that has changed, or it may have been moved there.
    Changed,
}

/// The scan of one directory.
pub(super) struct DirectoryScan<'a> {
    pub(super) cache: &'a LinkScanCache,
    pub(super) path: &'a Path,
    pub(super) directory: &'a OwnedFd,
    /// Whether it is the root of the tree, which never counts as a bulk directory.
    pub(super) is_root: bool,
}

impl DirectoryScan<'_> {
    /// Whether one sample is enough for this directory. That holds for git's loose objects, which
    /// are many and have nothing beneath them.
    pub(super) fn is_done_without_listing(
        &self,
        above: Freshness,
        link_scan: &mut LinkScan,
    ) -> Result<bool> {
        let holds_loose_objects = above == Freshness::Unchanged
            && self.path.file_name().is_some_and(|name| name.len() == 2)
            && self.path.parent().is_some_and(|parent| parent.ends_with(".git/objects"));
        if !(holds_loose_objects && self.is_unchanged(&rustix::fs::fstat(self.directory)?)) {
            return Ok(false);
        }
        link_scan.has_sampled = true;
        match platform::any_file_in(self.directory)? {
            Some(name) => Ok(!self.has_unknown_links(&name)?),
            None => Ok(true),
        }
    }

    /// Counts the directory's files. Returns what is then known of those beneath it.
    pub(super) fn count(
        &self,
        listing: &Listing,
        above: Freshness,
        link_scan: &mut LinkScan,
    ) -> Result<Freshness> {
        let freshness = match above {
            Freshness::Ordinary if self.is_root || !self.is_bulk(listing) => Freshness::Ordinary,
            Freshness::Changed => Freshness::Changed,
            Freshness::Ordinary | Freshness::Unchanged => {
                self.compare_with_cache(above, link_scan)?
            }
        };
        if freshness != Freshness::Unchanged && self.cache.without_hard_links.contains(self.path) {
            link_scan.has_rescanned |= freshness == Freshness::Changed;
            return Ok(freshness);
        }
        let files = listing.iter().filter(|(_, kind)| *kind == FileType::RegularFile);
        let mut names = files.map(|(name, _)| name).peekable();
        if freshness == Freshness::Unchanged
            && let Some(sample) = names.peek()
            && !self.has_unknown_links(sample)?
        {
            link_scan.has_sampled = true;
            return Ok(freshness);
        }
        link_scan.has_rescanned |= freshness == Freshness::Changed;
        for name in names {
            if let Some(stat) = self.stat_if_linked(name)? {
                link_scan.add(self.path.join(OsStr::from_bytes(name)), stat);
            }
        }
        Ok(freshness)
    }

    fn compare_with_cache(&self, above: Freshness, link_scan: &mut LinkScan) -> Result<Freshness> {
        let stat = rustix::fs::fstat(self.directory)?;
        let mut is_known = true;
        if above == Freshness::Ordinary {
            let root = (StoredPath(self.path.to_owned()), stat.st_ino);
            is_known = self.cache.bulk.contains(&root);
            link_scan.bulk.insert(root);
        }
        if is_known && self.is_unchanged(&stat) {
            Ok(Freshness::Unchanged)
        } else {
            Ok(Freshness::Changed)
        }
    }

    fn is_bulk(&self, listing: &Listing) -> bool {
        self.path.ends_with("node_modules")
            || self.path.ends_with(".git/objects")
            || listing.has_any(BULK_MARKERS)
    }

    fn is_unchanged(&self, directory: &Stat) -> bool {
        !Time::changed(directory).may_be_since(self.cache.taken)
    }

    fn has_unknown_links(&self, name: &[u8]) -> Result<bool> {
        let stat = self.stat_if_linked(name)?;
        Ok(stat.is_some_and(|stat| !self.cache.internal.contains(&FileStamp::of(&stat))))
    }

    fn stat_if_linked(&self, name: &[u8]) -> Result<Option<Stat>> {
        match rustix::fs::statat(self.directory, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if platform::link_count(&stat) > 1 => Ok(Some(stat)),
            Ok(_) | Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno),
        }
    }
}
