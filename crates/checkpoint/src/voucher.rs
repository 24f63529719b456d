//! Which watched files of a checkpoint are the user's, when another sandbox could write the project
//! while it was taken.
//!
//! That sandbox's guard sets aside what it planted, when it ends. An undo must not bring it back.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Contents, StoredPath};

use crate::attribution::{Isolation, OutOfReach};
use crate::path::TreePath;
use crate::screen::{Screen, WatchedChange};

/// What one other guard knew. Paths are from the project's root, where they lie in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Voucher {
    out_of_reach: Vec<StoredPath>,
    exceptions: Vec<StoredPath>,
    /// Watched files that it trusted, in the order of their paths, each with its [`Contents::digest`].
    files: Vec<(StoredPath, Digest)>,
}

impl Voucher {
    /// `isolation` is where that guard's sandboxes could not write. All paths are real ones.
    pub fn new(root: &Path, isolation: &Isolation, trusted_files: &[(PathBuf, Digest)]) -> Self {
        let stored = |path: &PathBuf| TreePath::in_project(root, path).into();
        let mut files: Vec<_> =
            trusted_files.iter().map(|(path, digest)| (stored(path), *digest)).collect();
        files.sort();
        Self {
            out_of_reach: isolation.out_of_reach.iter().map(stored).collect(),
            exceptions: isolation.exceptions.iter().map(stored).collect(),
            files,
        }
    }
}

/// A screen that also passes each file for which all of some vouchers vouch.
pub(crate) struct VouchedScreen {
    inner: Box<dyn Screen>,
    root: PathBuf,
    vouchers: Vec<(OutOfReach, Voucher)>,
    /// The real paths of the links that never pass, because of what they lead to.
    suspect_links: BTreeSet<PathBuf>,
}

impl VouchedScreen {
    pub(crate) fn new(
        inner: Box<dyn Screen>,
        root: &Path,
        vouchers: &[Voucher],
        suspect_links: BTreeSet<PathBuf>,
    ) -> Self {
        let compile = |voucher: &Voucher| {
            let paths = |paths: &[StoredPath]| paths.iter().map(|path| path.0.clone()).collect();
            let isolation = Isolation {
                out_of_reach: paths(&voucher.out_of_reach),
                exceptions: paths(&voucher.exceptions),
                ..Isolation::default()
            };
            (OutOfReach::new(root, &isolation, &[]), voucher.clone())
        };
        Self {
            inner,
            root: root.to_owned(),
            vouchers: vouchers.iter().map(compile).collect(),
            suspect_links,
        }
    }

    fn is_vouched_for(&self, path: &Path, contents: &Contents) -> bool {
        let path = TreePath::in_project(&self.root, path);
        let file = (path.clone().into(), contents.digest());
        let mut vouchers = self.vouchers.iter();
        vouchers.all(|(out_of_reach, voucher)| {
            out_of_reach.covers(&path) || voucher.files.binary_search(&file).is_ok()
        })
    }
}

impl Screen for VouchedScreen {
    fn watches_file(&self, path: &Path) -> bool {
        self.inner.watches_file(path)
    }

    fn watches_link(&self, path: &Path) -> bool {
        self.inner.watches_link(path)
    }

    fn passes(&self, change: &WatchedChange) -> bool {
        if self.suspect_links.contains(&change.path) {
            return false;
        }
        let is_vouched_for =
            change.wanted.as_ref().is_none_or(|wanted| self.is_vouched_for(&change.path, wanted));
        is_vouched_for || self.inner.passes(change)
    }

    fn set_aside(&self, changes: &[WatchedChange]) -> Result<(), Refusal> {
        self.inner.set_aside(changes)
    }
}
