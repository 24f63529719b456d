//! What one session changed. Once a session has ended, this is all that is kept of its checkpoint.

use std::collections::HashSet;

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};

use crate::entry::{self, Change, Changes, Entry, Files};
use crate::git::Repositories;
use crate::manifest::Manifest;
use crate::objects::Objects;
use crate::path::TreePath;

/// It is stored as an object, in `postcard`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChangeSet {
    pub(crate) changes: Changes,
    /// What changed meanwhile where no sandbox could write. That was the user.
    pub(crate) by_user: Vec<TreePath>,
    /// The repositories in which something changed.
    pub(crate) repositories: Repositories,
    /// All that those held afterwards, less their objects. Git's files make sense only together.
    pub(crate) git_after: Files,
    /// The directories of their objects beforehand. A later `git gc` may remove the objects that
    /// only the earlier refs and index had need of.
    pub(crate) git_objects_before: Manifest,
}

impl ChangeSet {
    /// For the `changes` that led from the tree `before` to the tree `after`.
    pub(crate) fn between(
        before: &Manifest,
        after: &Manifest,
        changes: Changes,
        objects: &Objects,
    ) -> Result<Self, Refusal> {
        let repositories = Repositories::find(&[before, after]).holding(changes.keys());
        let git_after = after.files_in(objects, |path, _| repositories.has_state_at(path))?;
        let git_objects_before = repositories.objects_in(before);
        Ok(Self { changes, by_user: Vec::new(), repositories, git_after, git_objects_before })
    }

    /// For `changes` that are about to be made to the files `now`, in or beside `repositories`.
    pub(crate) fn planned(now: &Files, changes: Changes, repositories: &Repositories) -> Self {
        let repositories = repositories.holding(changes.keys());
        let mut git_after = Files::new();
        for git in repositories.iter() {
            let files = git.descendants_in(now).chain(now.get_key_value(git));
            let state = files.filter(|(path, _)| repositories.has_state_at(path));
            git_after.extend(state.map(|(path, entry)| (path.clone(), entry.clone())));
        }
        for (path, change) in changes.iter().filter(|(path, _)| repositories.has_state_at(path)) {
            entry::set(&mut git_after, path, change.after.as_ref());
        }
        Self { changes, repositories, git_after, ..Self::default() }
    }

    /// Like `git_after`, before the changes.
    pub(crate) fn git_before(&self) -> Files {
        let mut files = self.git_after.clone();
        for (path, change) in &self.changes {
            if self.repositories.has_state_at(path) {
                entry::set(&mut files, path, change.before.as_ref());
            }
        }
        files
    }

    /// The objects that the change set which is stored as `digest` needs, itself included, less
    /// those that are `known`.
    pub(crate) fn objects_of(
        digest: Digest,
        known: &HashSet<Digest>,
        objects: &Objects,
    ) -> Result<HashSet<Digest>, Refusal> {
        let set: Self = objects.read_value(digest)?;
        let mut found = set.git_objects_before.objects_beyond(known, objects)?;
        let entries = set.changes.values().flat_map(Change::entries).chain(set.git_after.values());
        found.extend(entries.filter_map(Entry::contents).chain([digest]));
        found.retain(|digest| !known.contains(digest));
        Ok(found)
    }
}
