//! Gives a file an inode of its own if it has a name outside the tree.
//!
//! uv, pnpm and a local `git clone` link a project's files to a cache or to another project. A
//! sandbox that wrote such a file would change those too. Links within the tree stay.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use records::{Code, Refusal};
use rustix::fs::{Gid, Mode, Stat, Uid, XattrFlags};
use store::{AppDirs, FileStamp, Loaded, NoFollowPath, PrivateDir, TempFile, Time};
use tracing::{debug, debug_span};

use super::link_scan::LinkedFile;
use super::{LinkScan, LinkScanCache, SkipRule, Survey};
use crate::state::tree::Tree;
use crate::tools::covering_directories;
use crate::watch_list::{Matcher, WatchList};

/// How many copies wait for the disk together. Each holds two descriptors.
const BATCH_SIZE: usize = 256;
/// The room for all the names of a file's extended attributes, and for each value.
const ATTRIBUTE_NAMES_SIZE: usize = 1024;
const ATTRIBUTE_VALUE_SIZE: usize = 4096;

/// The hard links beneath one directory that sandboxes will write.
pub(crate) struct HardLinks<'a> {
    tree: &'a Tree,
    /// The directory, and then a git directory that belongs to it.
    places: Vec<PathBuf>,
    cache_name: String,
    pub(crate) cache: LinkScanCache,
}

impl<'a> HardLinks<'a> {
    /// The cache is kept with the records of `tree`. Call this under that tree's lock.
    pub(crate) fn of(tree: &'a Tree, places: Vec<PathBuf>) -> Self {
        let first = places.first().map_or(Path::new(""), PathBuf::as_path);
        let cache_name = format!("links-{}.json", store::file_name_for_path(first));
        let cache = match tree.shared.load(&cache_name) {
            Loaded::Found(cache) => cache,
            Loaded::Missing | Loaded::Unreadable => LinkScanCache::default(),
        };
        Self { tree, places, cache_name, cache }
    }

    /// Walks the places for their links alone.
    pub(crate) fn scan(&self) -> LinkScan {
        scan_links(&self.places, &self.cache)
    }

    /// Separates each file in a scan that was begun at `taken`. A name beneath one of `protected`
    /// counts as outside, because no sandbox may write it.
    pub(crate) fn separate(
        &self,
        mut link_scan: LinkScan,
        taken: Time,
        protected: &BTreeSet<PathBuf>,
    ) -> Result<(), Refusal> {
        let _span = debug_span!("separate hard links").entered();
        let is_doubtful = |file: &LinkedFile| {
            has_other_names(file) && !self.cache.internal.contains(&FileStamp::of(&file.stat))
        };
        if link_scan.has_sampled && link_scan.linked.values().any(is_doubtful) {
            // The other names may be among the files that were not looked at.
            link_scan = scan_links(&self.places, &LinkScanCache::default());
        }
        let mut internal = BTreeSet::new();
        if link_scan.has_sampled {
            internal.clone_from(&self.cache.internal);
        }
        let mut shared = Vec::new();
        for mut file in link_scan.linked.into_values() {
            let count = file.names.len();
            file.names
                .retain(|name| !covering_directories(name).any(|above| protected.contains(above)));
            let stamp = FileStamp::of(&file.stat);
            if !has_other_names(&file) || (file.names.len() == count && internal.contains(&stamp)) {
                internal.insert(stamp);
            } else if sandbox_could_write(&file.stat) {
                shared.push(file);
            }
        }
        if !shared.is_empty() {
            debug!(files = shared.len(), "copying files that are hard links to somewhere else");
            let staging = self.tree.staging()?;
            for batch in shared.chunks(BATCH_SIZE) {
                separate_batch(batch, &staging)?;
            }
        }
        if link_scan.has_rescanned || internal != self.cache.internal {
            let cache =
                LinkScanCache { taken, bulk: link_scan.bulk, internal, ..LinkScanCache::default() };
            self.tree.shared.save_without_sync(&self.cache_name, &cache)?;
        }
        Ok(())
    }
}

/// Separates a file that is granted by itself, if it has another name.
pub(crate) fn separate_granted_file(path: &Path, app_dirs: &AppDirs) -> Result<(), Refusal> {
    let stat = rustix::fs::lstat(path).map_err(|errno| refusal(path, &errno.into()))?;
    let file = LinkedFile { stat, names: [path.to_owned()].into() };
    if has_other_names(&file) && sandbox_could_write(&stat) {
        separate_batch(&[file], &PrivateDir::create(&app_dirs.state)?)?;
    }
    Ok(())
}

fn scan_links(places: &[PathBuf], cache: &LinkScanCache) -> LinkScan {
    let mut link_scan = LinkScan::default();
    for place in places {
        let matcher = Matcher::new(place, &WatchList::default());
        let mut survey = Survey::new(place, matcher, SkipRule::Only(BTreeSet::new()), Some(cache));
        survey.count_links();
        link_scan.absorb(survey.found.link_scan);
    }
    link_scan
}

fn has_other_names(file: &LinkedFile) -> bool {
    (file.names.len() as u64) < platform::link_count(&file.stat)
}

/// A file's owner can give itself any right to it.
fn sandbox_could_write(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::geteuid().as_raw()
        || Mode::from_raw_mode(stat.st_mode).intersects(Mode::WGRP | Mode::WOTH)
}

/// A copy that is ready to take the place of a file's first name.
struct Replacement<'a> {
    file: &'a LinkedFile,
    first_name: &'a Path,
    place: NoFollowPath,
    temp_file: TempFile,
}

fn separate_batch(files: &[LinkedFile], staging: &PrivateDir) -> Result<(), Refusal> {
    let mut replacements = Vec::new();
    let mut last_copy = None;
    for file in files {
        let Some(first_name) = file.names.first() else { continue };
        let prepare = || {
            let place = NoFollowPath::open(first_name)?;
            let (temp_file, copy) = place.create_temp_file(staging)?;
            copy_file(&place.open_file()?, &copy, &file.stat)?;
            io::Result::Ok((Replacement { file, first_name, place, temp_file }, copy))
        };
        match prepare() {
            Ok((replacement, copy)) => {
                replacements.push(replacement);
                last_copy = Some((first_name, copy));
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(refusal(first_name, &error)),
        }
    }
    // After a power cut, no name may lead to a copy whose bytes never reached the disk.
    if let Some((name, copy)) = last_copy {
        platform::sync_file_system(copy).map_err(|errno| refusal(name, &errno.into()))?;
    }
    for replacement in replacements {
        let name = replacement.first_name;
        replacement.commit(staging).map_err(|error| refusal(name, &error))?;
    }
    Ok(())
}

impl Replacement<'_> {
    fn commit(self, staging: &PrivateDir) -> io::Result<()> {
        let original = &self.file.stat;
        let Some(now) = self.place.stat()? else { return Ok(()) };
        if now.st_ino != original.st_ino {
            return Ok(());
        }
        let modified = |stat: &Stat| platform::times_of(stat).last_modification;
        if modified(&now) != modified(original) || now.st_size != original.st_size {
            return Err(io::Error::other("another program is writing it"));
        }
        self.place.replace_with(self.temp_file)?;
        for name in self.file.names.iter().skip(1) {
            let Some(other) = NoFollowPath::find(name)? else { continue };
            if other.stat()?.is_some_and(|stat| stat.st_ino == original.st_ino) {
                other.replace_with(other.create_temp_hard_link(&self.place, staging)?)?;
            }
        }
        Ok(())
    }
}

/// Copies the bytes, by reflink where the disk has them, and all that programs can see of the
/// inode.
fn copy_file(mut original: &File, mut copy: &File, stat: &Stat) -> io::Result<()> {
    if platform::reflink(copy, original).is_err() {
        io::copy(&mut original, &mut copy)?;
    }
    // Only root can give a file away, or to a group that it is not in. The copy then stays the
    // user's.
    let group = Some(Gid::from_raw(stat.st_gid));
    let changed = rustix::fs::fchown(copy, Some(Uid::from_raw(stat.st_uid)), group)
        .or_else(|_| rustix::fs::fchown(copy, None, group));
    if let Err(errno) = changed {
        debug!(%errno, "could not give a copy its original's owner or group");
    }
    copy_attributes(original, copy);
    rustix::fs::fchmod(copy, Mode::from_raw_mode(stat.st_mode))?;
    Ok(rustix::fs::futimens(copy, &platform::times_of(stat))?)
}

/// Copies the extended attributes, and so the ACLs, that this user may read and set.
fn copy_attributes(original: &File, copy: &File) {
    let mut names = [0; ATTRIBUTE_NAMES_SIZE];
    let length = match rustix::fs::flistxattr(original, &mut names[..]) {
        Ok(length) => length,
        Err(errno) => {
            tracing::trace!(%errno, "could not list a file's extended attributes");
            return;
        }
    };
    for name in names.get(..length).unwrap_or_default().split(|&byte| byte == 0) {
        let mut value = [0; ATTRIBUTE_VALUE_SIZE];
        if !name.is_empty()
            && let Ok(length) = rustix::fs::fgetxattr(original, name, &mut value[..])
        {
            let value = value.get(..length).unwrap_or_default();
            // This fails for a security label, which is the system's to set. It has set one
            // already.
            if let Err(errno) = rustix::fs::fsetxattr(copy, name, value, XattrFlags::empty()) {
                tracing::trace!(%errno, "could not copy an extended attribute");
            }
        }
    }
}

fn refusal(path: &Path, error: &io::Error) -> Refusal {
    Refusal::new(
        Code::IoFailed,
        format!("{path:?} is a hard link to a file elsewhere, and could not be copied: {error}"),
        "Nothing was run. Free some space, or replace the file with a copy of it, then try again.",
    )
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<LinkScanCache>("*/links-*.json");
}
