//! The names of the files in a checkpoint.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use store::StoredPath;

/// A path from the project's root, which is itself the empty path. The exception is a file in a
/// repository that lies outside the project, as a linked worktree's does: its path is absolute.
///
/// Paths are in the order of their bytes, so a directory comes before all that is in it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct TreePath(Vec<u8>);

impl TreePath {
    pub(crate) fn new(path: impl AsRef<Path>) -> Self {
        Self(path.as_ref().as_os_str().as_bytes().to_vec())
    }

    /// The name that the real path `path` has in a checkpoint of the project at `root`.
    pub(crate) fn in_project(root: &Path, path: &Path) -> Self {
        Self::new(path.strip_prefix(root).unwrap_or(path))
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_outside_project(&self) -> bool {
        self.0.starts_with(b"/")
    }

    pub(crate) fn join(&self, name: impl AsRef<[u8]>) -> Self {
        let separator: &[u8] = if self.is_root() { b"" } else { b"/" };
        Self([&self.0, separator, name.as_ref()].concat())
    }

    pub(crate) fn parent(&self) -> Option<Self> {
        self.as_path().parent().map(Self::new)
    }

    /// Each directory above this path, the nearest first.
    pub(crate) fn parents(&self) -> impl Iterator<Item = Self> {
        self.as_path().ancestors().skip(1).map(Self::new)
    }

    /// Its last name, which is empty for the root.
    pub(crate) fn name(&self) -> &[u8] {
        self.0.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    /// Whether this is `top`, or lies beneath it.
    pub(crate) fn starts_with(&self, top: &Self) -> bool {
        self == top || self.below(top).is_some()
    }

    /// The rest of this path, if it lies beneath `top`.
    pub(crate) fn below(&self, top: &Self) -> Option<&[u8]> {
        if top.is_root() {
            return if self.is_root() || self.is_outside_project() { None } else { Some(&self.0) };
        }
        self.0.strip_prefix(top.0.as_slice())?.strip_prefix(b"/")
    }

    /// Whether this is one of git's own directories or `.git` files, or lies in one.
    pub(crate) fn is_gits(&self) -> bool {
        let is_gits_name = |name: &[u8]| name.eq_ignore_ascii_case(b".git") || name == b".bare";
        self.is_outside_project() || self.0.split(|&byte| byte == b'/').any(is_gits_name)
    }

    /// The items of `map` that lie beneath this path.
    pub(crate) fn descendants_in<'a, T>(
        &'a self,
        map: &'a BTreeMap<Self, T>,
    ) -> impl Iterator<Item = (&'a Self, &'a T)> {
        let prefix = self.join("");
        let from_there = map.range((Bound::Excluded(prefix.clone()), Bound::Unbounded));
        let with_prefix = from_there.take_while(move |(path, _)| path.0.starts_with(&prefix.0));
        with_prefix.filter(|(path, _)| path.starts_with(self))
    }
}

/// The path as the user is shown it, escaped.
impl fmt::Display for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_root() { f.pad(".") } else { f.pad(&records::escape_bytes(&self.0)) }
    }
}

impl From<TreePath> for StoredPath {
    fn from(path: TreePath) -> Self {
        Self(path.as_path().to_owned())
    }
}

impl fmt::Debug for TreePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_path().fmt(f)
    }
}

/// Some paths, each with all that is beneath it.
#[derive(Debug, Default, Clone)]
pub(crate) struct Subtrees(BTreeMap<TreePath, ()>);

impl Subtrees {
    pub(crate) fn covers(&self, path: &TreePath) -> bool {
        !self.0.is_empty()
            && (self.0.contains_key(path) || path.parents().any(|top| self.0.contains_key(&top)))
    }

    /// Whether one of the paths lies beneath `directory`.
    pub(crate) fn has_any_in(&self, directory: &TreePath) -> bool {
        directory.descendants_in(&self.0).next().is_some()
    }
}

impl FromIterator<TreePath> for Subtrees {
    fn from_iter<I: IntoIterator<Item = TreePath>>(paths: I) -> Self {
        Self(paths.into_iter().map(|path| (path, ())).collect())
    }
}

#[test]
fn a_directory_holds_only_what_is_beneath_it() {
    let paths = ["", "a", "a-b", "a/b", "a/b/c", "a0", "/repository/HEAD"];
    let map: BTreeMap<TreePath, ()> = paths.map(|path| (TreePath::new(path), ())).into();
    let beneath = |top: &str| -> Vec<String> {
        TreePath::new(top).descendants_in(&map).map(|(path, ())| path.to_string()).collect()
    };
    assert_eq!(beneath("a"), ["a/b", "a/b/c"]);
    assert_eq!(beneath(""), ["a", "a-b", "a/b", "a/b/c", "a0"]);
    assert_eq!(beneath("/repository"), ["/repository/HEAD"]);
}
