//! Decides which directories a checkpoint leaves out.
//!
//! A marker such as `CACHEDIR.TAG` is only a file, which an agent can put anywhere. So it does not
//! count in a directory that was saved before it appeared in a session, or in which git tracks files.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use git_repo::{GitDirs, Index};
use snapshot::{CACHE_TAG_NAME, has_cache_tag};

use super::options::Purpose;
use crate::entry::LeftOut;
use crate::manifest::Listing;
use crate::path::TreePath;

/// A directory with one of these in it is a Python or conda environment.
const ENVIRONMENT_MARKERS: [&[u8]; 2] = [b"pyvenv.cfg", b"conda-meta"];

/// What Python's tools put at the top of a virtual environment.
const IN_AN_ENVIRONMENT: [&str; 9] =
    ["bin", CACHE_TAG_NAME, "etc", "include", "lib", "lib64", "man", "pyvenv.cfg", "share"];

/// A directory that a scan has come to.
pub(super) struct Candidate<'a> {
    pub(super) path: &'a TreePath,
    pub(super) real_path: &'a Path,
    pub(super) directory: &'a OwnedFd,
    /// Its names, in order.
    pub(super) names: &'a [Vec<u8>],
    /// Why the last scan left it out, if it did.
    pub(super) was_left_out: Option<LeftOut>,
    /// What the last scan saved of it.
    pub(super) old_listing: &'a Listing,
}

/// The rules for one scan.
#[derive(Debug, Default)]
pub(super) struct LeftOutRules {
    /// The index of each work tree that has been asked about.
    indexes: Mutex<BTreeMap<PathBuf, Index>>,
}

impl LeftOutRules {
    pub(super) fn reason(&self, candidate: &Candidate<'_>, purpose: Purpose) -> Option<LeftOut> {
        let path = candidate.path;
        if path.is_root() {
            return None;
        }
        if path.is_gits() {
            return candidate.reason_in_git(purpose);
        }

        let reason = candidate.rebuildable()?;
        if candidate.was_left_out.is_some_and(is_rebuildable) {
            return Some(reason);
        }
        if !candidate.old_listing.is_empty() {
            let had_marker = candidate.old_listing.iter().any(|(name, _)| is_marker(name));
            // Only a marker that has appeared between sessions is the user's.
            if had_marker || path.name() == b"node_modules" || !purpose.is_before_session() {
                return None;
            }
        }
        if self.has_tracked_files(candidate.real_path) { None } else { Some(reason) }
    }

    fn has_tracked_files(&self, directory: &Path) -> bool {
        let Some(work_tree) = git_repo::work_tree_above(directory) else { return false };
        let Ok(relative) = directory.strip_prefix(work_tree) else { return false };
        let mut indexes = self.indexes.lock().unwrap_or_else(PoisonError::into_inner);
        let index = indexes.entry(work_tree.to_owned()).or_insert_with(|| {
            GitDirs::of(work_tree).and_then(|dirs| Index::read(&dirs)).unwrap_or_default()
        });
        index.has_files_in(relative)
    }
}

impl Candidate<'_> {
    fn has(&self, name: &[u8]) -> bool {
        self.names.binary_search_by(|other| other.as_slice().cmp(name)).is_ok()
    }

    /// What the directory says of itself, if that is that a tool can make it again.
    fn rebuildable(&self) -> Option<LeftOut> {
        if self.path.name() == b"node_modules" || self.has(b"conda-meta") {
            return Some(LeftOut::Packages);
        }
        if self.has(b"pyvenv.cfg") {
            return if self.has_sources_beside_environment() {
                None
            } else {
                Some(LeftOut::Packages)
            };
        }
        if self.has(CACHE_TAG_NAME.as_bytes()) && has_cache_tag(self.directory) {
            return Some(LeftOut::Cache);
        }
        None
    }

    /// Whether somebody has run `python -m venv .` in a directory of their own files.
    fn has_sources_beside_environment(&self) -> bool {
        let is_named_as_one =
            String::from_utf8_lossy(self.path.name()).to_lowercase().contains("env");
        let is_environments = |name: &Vec<u8>| {
            name.starts_with(b".")
                || IN_AN_ENVIRONMENT.iter().any(|own| name.eq_ignore_ascii_case(own.as_bytes()))
        };
        !is_named_as_one && !self.names.iter().all(is_environments)
    }

    fn reason_in_git(&self, purpose: Purpose) -> Option<LeftOut> {
        if self.path.is_outside_project() && self.has(b".git") && self.old_listing.is_empty() {
            return Some(LeftOut::OtherCheckout);
        }
        let is_git_store =
            self.path.name() == b"objects" && (self.has(b"info") || self.has(b"pack"));
        let is_lfs_store = self.path.as_path().ends_with("lfs/objects");
        if purpose == Purpose::Draft && (is_git_store || is_lfs_store) {
            return Some(LeftOut::GitObjects);
        }
        None
    }
}

fn is_marker(name: &[u8]) -> bool {
    ENVIRONMENT_MARKERS.contains(&name) || name == CACHE_TAG_NAME.as_bytes()
}

/// Whether something at `path` could have a scan leave a directory out.
pub(crate) fn could_mark_directory(path: &TreePath) -> bool {
    is_marker(path.name()) || path.name() == b"node_modules"
}

pub(super) fn is_rebuildable(reason: LeftOut) -> bool {
    matches!(reason, LeftOut::Packages | LeftOut::Cache)
}
