//! What an `undo` or a `draft apply` is going to do.

use std::collections::{BTreeSet, HashSet};

use records::Refusal;

use crate::entry::{Change, Changes, Entry, Files, NEW_DIRECTORY_MODE, Node};
use crate::objects::ObjectWriter;
use crate::path::TreePath;

/// More paths than this in one sentence would hide the rest of it.
pub(crate) const MAX_NAMED: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// Each goes from what is there now to what should be.
    pub(crate) steps: Changes,
    /// The contents that some steps write, and that the store does not have yet.
    pub(crate) new_objects: Vec<Vec<u8>>,
    pub(crate) conflicts: BTreeSet<TreePath>,
}

impl Plan {
    /// Makes `path` hold `wanted`, unless it does already.
    pub(crate) fn set(&mut self, now: &Files, path: &TreePath, wanted: Option<&Entry>) {
        let step = Change::new(now.get(path), wanted);
        if !step.is_empty() {
            self.steps.insert(path.clone(), step);
        }
    }

    /// Makes `path` a file with these bytes.
    pub(crate) fn write(&mut self, now: &Files, path: &TreePath, mode: u32, bytes: Vec<u8>) {
        self.set(now, path, Some(&Entry::file(mode, &bytes)));
        self.new_objects.push(bytes);
    }

    /// Makes each directory above `path` that would not exist.
    pub(crate) fn create_parents(&mut self, now: &Files, path: &TreePath) {
        let directory = Entry::new(Node::Directory { mode: NEW_DIRECTORY_MODE });
        for parent in path.parents() {
            if self.steps.get(&parent).is_some_and(|step| step.after.is_none()) {
                self.steps.remove(&parent);
            }
            if now.contains_key(&parent) {
                return;
            }
            self.steps.entry(parent).or_insert_with(|| Change::new(None, Some(&directory)));
        }
    }

    /// Drops the steps that the rest of the tree does not allow. A directory that still has
    /// something in it stays. Returns the paths that cannot be written: those that such a directory
    /// has, and those that have no directory to be in.
    pub(crate) fn drop_impossible_steps(&mut self, now: &Files) -> Vec<TreePath> {
        let mut blocked = Vec::new();
        if self.steps.values().any(removes_directory) {
            let mut occupied: HashSet<TreePath> = HashSet::new();
            for path in now.keys().rev() {
                if occupied.contains(path) && self.steps.get(path).is_some_and(removes_directory) {
                    let step = self.steps.remove(path);
                    if step.is_some_and(|step| step.after.is_some()) {
                        blocked.push(path.clone());
                    }
                }
                if self.steps.get(path).is_none_or(|step| step.after.is_some()) {
                    occupied.extend(path.parent());
                }
            }
        }

        // A directory comes before what is in it, so its own step is settled by then.
        let is_new = |(_, step): &(&TreePath, &Change)| step.before.is_none();
        let created: Vec<TreePath> =
            self.steps.iter().filter(is_new).map(|(path, _)| path.clone()).collect();
        for path in created {
            let parent = path.parent().unwrap_or_default();
            let has_parent = match self.steps.get(&parent) {
                Some(step) => step.becomes_directory(),
                None => now.get(&parent).is_some_and(Entry::is_directory),
            };
            if !has_parent {
                self.steps.remove(&path);
                blocked.push(path);
            }
        }
        blocked
    }

    pub(crate) fn store_new_objects(&self, writer: &ObjectWriter<'_>) -> Result<(), Refusal> {
        for bytes in &self.new_objects {
            writer.put(bytes)?;
        }
        Ok(())
    }

    /// Whether the two would leave the same tree.
    pub(crate) fn has_same_effect(&self, other: &Self) -> bool {
        fn outcomes(plan: &Plan) -> impl Iterator<Item = impl PartialEq> {
            plan.steps
                .iter()
                .map(|(path, step)| (path, step.after.as_ref().map(|entry| &entry.node)))
        }
        outcomes(self).eq(outcomes(other))
    }
}

fn removes_directory(step: &Change) -> bool {
    step.was_directory() && !step.becomes_directory()
}

/// The first of `paths`, escaped and with commas between, and how many more there are. One that lies
/// beneath another of them is not named.
pub(crate) fn list_paths<'a>(paths: impl IntoIterator<Item = &'a TreePath>) -> String {
    let all: BTreeSet<&TreePath> = paths.into_iter().collect();
    let is_top = |path: &&&TreePath| !path.parents().any(|parent| all.contains(&parent));
    let tops: Vec<String> = all.iter().filter(is_top).map(ToString::to_string).collect();
    let mut list = tops.iter().take(MAX_NAMED).cloned().collect::<Vec<_>>().join(", ");
    if tops.len() > MAX_NAMED {
        list += &format!(" and {} more", tops.len() - MAX_NAMED);
    }
    list
}

/// A sentence that ends with `paths`, if there are any.
pub(crate) fn note<'a>(
    start: &str,
    paths: impl IntoIterator<Item = &'a TreePath>,
) -> Option<String> {
    let list = list_paths(paths);
    if list.is_empty() { None } else { Some(format!("{start}: {list}")) }
}
