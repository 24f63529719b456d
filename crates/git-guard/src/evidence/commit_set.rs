//! What a set of commits has at a path.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use git_repo::{ObjectId, TreeEntry, with_unix_line_ends};
use store::Contents;

use super::objects::{MAX_COMMITS, Objects};

/// How far back to look from a commit that was made, or has arrived, during a session.
pub(super) const MAX_RECENT: usize = 500;

/// Each name in one directory, with every version that the commits have of it, the newest first.
type Directory = BTreeMap<Vec<u8>, Vec<TreeEntry>>;

/// Each directory is read once, however many files in it are asked about.
#[derive(Default)]
pub(super) struct CommitSet {
    pub(super) ids: BTreeSet<ObjectId>,
    root_trees: Vec<ObjectId>,
    directories: HashMap<PathBuf, Rc<Directory>>,
}

impl CommitSet {
    pub(super) fn of(objects: &mut Objects, commits: impl IntoIterator<Item = ObjectId>) -> Self {
        let mut set = Self::default();
        for id in commits.into_iter().take(MAX_COMMITS) {
            set.root_trees.extend(objects.commit(&id).and_then(|commit| commit.tree.clone()));
            set.ids.insert(id);
        }
        set
    }

    /// Whether one of the commits has `contents` at the relative path `path`.
    pub(super) fn has(&mut self, objects: &mut Objects, path: &Path, contents: &Contents) -> bool {
        let versions = self.versions(objects, path);
        let Some(sample) = versions.first() else { return false };
        let mut ids = vec![sample.id.for_object("blob", &contents.bytes)];
        ids.extend(
            with_unix_line_ends(&contents.bytes).map(|bytes| sample.id.for_object("blob", &bytes)),
        );
        let matches = |entry: &TreeEntry| {
            entry.is_blob() && entry.is_link() == contents.is_link() && ids.contains(&entry.id)
        };
        versions.iter().any(matches)
    }

    /// The newest few versions of a file.
    pub(super) fn files(
        &mut self,
        objects: &mut Objects,
        path: &Path,
        limit: usize,
    ) -> Vec<Contents> {
        let mut files = Vec::new();
        for entry in self.versions(objects, path).into_iter().filter(TreeEntry::is_blob).take(limit)
        {
            files.extend(objects.read(&entry.id).map(|bytes| Contents { mode: entry.mode, bytes }));
        }
        files
    }

    /// Every entry that the commits have at the relative path `path`, the newest first.
    pub(super) fn versions(&mut self, objects: &mut Objects, path: &Path) -> Vec<TreeEntry> {
        let mut versions: Vec<TreeEntry> = Vec::new();
        let mut current = PathBuf::new();
        for name in path {
            let directory = match self.directories.get(&current) {
                Some(directory) => directory.clone(),
                None => {
                    let trees = if current.as_os_str().is_empty() {
                        self.root_trees.clone()
                    } else {
                        versions
                            .iter()
                            .filter(|entry| entry.is_tree())
                            .map(|entry| entry.id.clone())
                            .collect()
                    };
                    let directory = Rc::new(merge_trees(objects, trees));
                    self.directories.insert(current.clone(), directory.clone());
                    directory
                }
            };
            versions = directory.get(name.as_bytes()).cloned().unwrap_or_default();
            current.push(name);
        }
        versions
    }
}

fn merge_trees(objects: &mut Objects, mut trees: Vec<ObjectId>) -> Directory {
    let mut seen_trees = BTreeSet::new();
    trees.retain(|id| seen_trees.insert(id.clone()));
    let mut directory = Directory::new();
    for tree in trees.iter().filter_map(|id| objects.tree(id)) {
        for (name, entry) in tree.iter() {
            match directory.get_mut(name) {
                // Most entries are as they were in the commit before, so look from the end.
                Some(versions) if versions.iter().rev().any(|known| known == entry) => {}
                Some(versions) => versions.push(entry.clone()),
                None => {
                    directory.insert(name.clone(), vec![entry.clone()]);
                }
            }
        }
    }
    directory
}

/// `tips` and the commits before them, the nearest first, up to `limit`.
pub(super) fn with_ancestors(
    objects: &mut Objects,
    tips: impl IntoIterator<Item = ObjectId>,
    limit: usize,
) -> Vec<ObjectId> {
    let mut pending: VecDeque<ObjectId> = tips.into_iter().take(limit / 2).collect();
    let mut seen = BTreeSet::new();
    let mut commits = Vec::new();
    while let Some(id) = pending.pop_front() {
        if commits.len() == limit {
            break;
        }
        if seen.insert(id.clone())
            && let Some(commit) = objects.commit(&id)
        {
            pending.extend(commit.parents.iter().cloned());
            commits.push(id);
        }
    }
    commits
}

/// Whether `head` lacks the relative path `path`, and so does every commit on some way from it back
/// to one that is `trusted`.
pub(super) fn lacks_back_to(
    objects: &mut Objects,
    head: &ObjectId,
    path: &Path,
    trusted: &BTreeSet<ObjectId>,
) -> bool {
    let mut pending = VecDeque::from([head.clone()]);
    let mut seen = BTreeSet::new();
    while let Some(id) = pending.pop_front() {
        if seen.len() == MAX_RECENT || !seen.insert(id.clone()) {
            continue;
        }
        let Some(commit) = objects.commit(&id) else { continue };
        if commit.tree.as_ref().is_some_and(|tree| surely_lacks(objects, tree, path)) {
            if trusted.contains(&id) {
                return true;
            }
            pending.extend(commit.parents.iter().cloned());
        }
    }
    false
}

/// A tree that cannot be read proves nothing, because the agent can delete objects.
fn surely_lacks(objects: &mut Objects, root: &ObjectId, path: &Path) -> bool {
    let mut id = root.clone();
    for name in path {
        let Some(tree) = objects.tree(&id) else { return false };
        match tree.get(name.as_bytes()) {
            Some(entry) if entry.is_tree() => id = entry.id.clone(),
            Some(_) => return false,
            None => return true,
        }
    }
    true
}
