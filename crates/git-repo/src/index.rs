//! Git's index, as its `gitformat-index` document describes it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::object::{SHA1_SIZE, SHA256_SIZE};
use crate::reftable::take_varint;
use crate::{Config, GitDirs, ObjectId, read_file};

/// The limit keeps a hostile index, whose paths share their beginnings, from growing when it is
/// read.
const MAX_TOTAL_PATH_SIZE: usize = 512 << 20;

/// The size of the `stat` data at the start of each entry.
const STAT_SIZE: usize = 40;
/// Where the mode is in that data.
const MODE_OFFSET: usize = 24;

const STAGE_SHIFT: u16 = 12;
const STAGE_MASK: u16 = 0b11;
const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_EXTENDED_FLAGS: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;

/// The files that git tracks in one work tree.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Index {
    /// In the order of their paths' bytes. A path with a conflict has several.
    entries: Vec<IndexEntry>,
}

/// One tracked file or submodule, or a directory that a sparse index leaves out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IndexEntry {
    /// Relative to the work tree.
    pub path: PathBuf,
    /// What is staged.
    pub id: ObjectId,
    /// Its type, and whether it is a program.
    pub mode: u32,
    /// 0, or in a conflict 1 for the base, 2 for our side and 3 for theirs.
    pub stage: u16,
    /// Set by `update-index --skip-worktree`, and by a sparse checkout.
    pub skip_worktree: bool,
    /// Set by `update-index --assume-unchanged`.
    pub assume_unchanged: bool,
}

impl Index {
    /// The work tree's index. A repository with no index tracks nothing. One whose index git could
    /// not use is `None`.
    pub fn read(dirs: &GitDirs) -> Option<Self> {
        let path = dirs.own.join("index");
        if path.symlink_metadata().is_err() {
            return Some(Self::default());
        }
        Self::parse(&read_file(&path)?, dirs)
    }

    /// Reads `bytes` as an index of the work tree with these directories.
    pub fn parse(bytes: &[u8], dirs: &GitDirs) -> Option<Self> {
        let config = Config::read(&dirs.common.join("config")).unwrap_or_default();
        let format = config.last("extensions", None, "objectformat");
        let id_size = if format == Some("sha256") { SHA256_SIZE } else { SHA1_SIZE };

        let file = IndexFile::parse(bytes, id_size)?;
        let mut entries = match file.link {
            Some(link) => join_with_shared_index(file.entries, link, &dirs.own, id_size)?,
            None => file.entries,
        };
        entries.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        Some(Self { entries })
    }

    /// Every entry, in the order of the paths' bytes.
    pub fn entries(&self) -> &[IndexEntry] {
        &self.entries
    }

    /// The entry for a path that is relative to the work tree.
    pub fn get(&self, path: &Path) -> Option<&IndexEntry> {
        let found =
            self.entries.binary_search_by(|entry| entry.path.as_os_str().cmp(path.as_os_str()));
        self.entries.get(found.ok()?)
    }

    /// Whether anything beneath a directory is tracked. Its path is relative to the work tree.
    pub fn has_files_in(&self, directory: &Path) -> bool {
        let with_slash = directory.join("");
        let earlier =
            self.entries.partition_point(|entry| entry.path.as_os_str() < with_slash.as_os_str());
        self.entries.get(earlier).is_some_and(|entry| entry.path.starts_with(directory))
    }
}

struct IndexFile<'a> {
    entries: Vec<IndexEntry>,
    /// The extension through which a split index names its other half.
    link: Option<&'a [u8]>,
}

impl<'a> IndexFile<'a> {
    fn parse(bytes: &'a [u8], id_size: usize) -> Option<Self> {
        // The file ends with a checksum.
        let mut rest = bytes.get(..bytes.len().checked_sub(id_size)?)?.strip_prefix(b"DIRC")?;
        let version = u32::from_be_bytes(take(&mut rest)?);
        if !(2..=4).contains(&version) {
            return None;
        }
        let mut entries = Vec::new();
        let mut path = Vec::new();
        let mut total_path_size = 0;
        for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
            entries.push(take_entry(&mut rest, &mut path, version, id_size)?);
            total_path_size += path.len();
            if total_path_size > MAX_TOTAL_PATH_SIZE {
                return None;
            }
        }
        let mut link = None;
        while !rest.is_empty() {
            let name: [u8; 4] = take(&mut rest)?;
            let size = take_length(&mut rest)?;
            let contents = rest.split_off(..size)?;
            if &name == b"link" {
                link = Some(contents);
            }
        }
        Some(Self { entries, link })
    }
}

/// In version 4 a path starts with a part of the one before, so `path` is changed in place.
fn take_entry(
    rest: &mut &[u8],
    path: &mut Vec<u8>,
    version: u32,
    id_size: usize,
) -> Option<IndexEntry> {
    let size_before = rest.len();
    let stat: [u8; STAT_SIZE] = take(rest)?;
    let mode = u32::from_be_bytes(take(&mut stat.get(MODE_OFFSET..)?)?);
    let id = ObjectId::from_bytes(rest.split_off(..id_size)?);
    let flags = u16::from_be_bytes(take(rest)?);
    let mut extended_flags = 0;
    if flags & HAS_EXTENDED_FLAGS != 0 {
        extended_flags = u16::from_be_bytes(take(rest)?);
    }
    if version == 4 {
        path.truncate(path.len().checked_sub(take_varint(rest)?)?);
    } else {
        path.clear();
    }
    let length = rest.iter().position(|&byte| byte == 0)?;
    path.extend(rest.split_off(..length)?);
    // One NUL ends the path. Before version 4, more of them fill the entry up to a multiple of 8.
    let padding = if version == 4 { 1 } else { 8 - (size_before - rest.len()) % 8 };
    rest.split_off(..padding)?;
    Some(IndexEntry {
        path: OsStr::from_bytes(path).into(),
        id,
        mode,
        stage: (flags >> STAGE_SHIFT) & STAGE_MASK,
        skip_worktree: extended_flags & SKIP_WORKTREE != 0,
        assume_unchanged: flags & ASSUME_UNCHANGED != 0,
    })
}

/// A split index lists which of the shared one's entries it deletes and replaces. Its first entries
/// are the replacements, and have no paths.
fn join_with_shared_index(
    own: Vec<IndexEntry>,
    mut link: &[u8],
    git_directory: &Path,
    id_size: usize,
) -> Option<Vec<IndexEntry>> {
    let shared_id = link.split_off(..id_size)?;
    if shared_id.iter().all(|&byte| byte == 0) {
        return Some(own);
    }
    let shared = read_file(&git_directory.join(format!("sharedindex.{}", hex::encode(shared_id))))?;
    let shared = IndexFile::parse(&shared, id_size)?.entries;
    let mut deleted = BTreeSet::new();
    let mut replaced = BTreeSet::new();
    if !link.is_empty() {
        deleted = take_bitmap(&mut link, shared.len())?;
        replaced = take_bitmap(&mut link, shared.len())?;
    }
    let mut own = own.into_iter();
    let mut entries = Vec::new();
    for (position, mut entry) in shared.into_iter().enumerate() {
        if replaced.contains(&position) {
            entry = IndexEntry { path: entry.path, ..own.next()? };
        }
        if !deleted.contains(&position) {
            entries.push(entry);
        }
    }
    entries.extend(own);
    Some(entries)
}

/// The positions of the set bits of an EWAH bitmap, as far as they are below `limit`.
///
/// The bitmap is a row of 64-bit words. A marker word stands for a run of words whose bits are all
/// alike, and says how many literal words follow it.
fn take_bitmap(rest: &mut &[u8], limit: usize) -> Option<BTreeSet<usize>> {
    let _bit_count = take_length(rest)?;
    let size = take_length(rest)?.checked_mul(8)?;
    let mut words = rest.split_off(..size)?;
    let _last_marker = take_length(rest)?;

    let mut set = BTreeSet::new();
    let mut position: usize = 0;
    while !words.is_empty() && position < limit {
        let marker = u64::from_be_bytes(take(&mut words)?);
        let run_length = usize::try_from((marker >> 1) & 0xffff_ffff).ok()?;
        let run_end = position.checked_add(run_length.checked_mul(64)?)?;
        if marker & 1 == 1 {
            set.extend(position..run_end.min(limit));
        }
        position = run_end;
        for _ in 0..marker >> 33 {
            let literal = u64::from_be_bytes(take(&mut words)?);
            for bit in 0..64 {
                if (literal >> bit) & 1 == 1 && position < limit {
                    set.insert(position);
                }
                position += 1;
            }
        }
    }
    Some(set)
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_length(rest: &mut &[u8]) -> Option<usize> {
    usize::try_from(u32::from_be_bytes(take(rest)?)).ok()
}
