//! Keeps a draft's history whole when the project loses git objects that the draft borrows.
//!
//! Borrowing is what makes a draft quick to make. But the project's `git gc` knows nothing of the
//! draft, and the project's `.git` may be deleted. So the store has those objects too, and the draft
//! gets its own copy of them once any of their files has left the project.

use std::io;

use records::Refusal;
use rustix::fs;

use super::copy::Copier;
use super::record::{DRAFT_FILE, DraftRecord};
use crate::entry::{Entry, Files};
use crate::git::{Repositories, is_object};
use crate::history::History;
use crate::locked::LockedStore;
use crate::manifest::Manifest;
use crate::path::{Subtrees, TreePath};
use crate::tree::{self, Location, TEMP_NAME};
use crate::write::{create, remove_temp_file};

impl History {
    /// Gives the draft its own objects, if the project no longer has each file of those it borrows.
    pub(super) fn copy_objects_if_lost(
        &self,
        record: &mut DraftRecord,
        store: &LockedStore,
    ) -> Result<(), Refusal> {
        let Some(digest) = record.borrowed else { return Ok(()) };
        let _span = tracing::debug_span!("check the borrowed objects").entered();
        let repository = record.repository();
        let project = Location::of_project(&self.root, repository);
        let draft = self.subject(Some(&record.name), repository)?;
        let manifest: Manifest = store.objects.read_value(digest)?;
        let withheld: Subtrees = record.withheld_paths().collect();

        let has_copied = Copier::with(store, &project, &draft.location, |copier| {
            let mut by_repository = Vec::new();
            let mut is_any_lost = false;
            for git in record.git_paths() {
                let top = git.join("objects");
                if withheld.covers(&top) || withheld.has_any_in(&top) {
                    continue;
                }
                let repository = Repositories::from_iter([git.clone()]);
                let files = repository.objects_in(&manifest).files(&store.objects)?;
                is_any_lost |= has_lost_any(copier, &git, &files);
                by_repository.push((git, files));
            }
            if is_any_lost {
                for (git, files) in &by_repository {
                    let copied = copy_objects(copier, git, files);
                    copied
                        .map_err(Refusal::io(format!("copy the objects of {git} to the draft")))?;
                }
            }
            Ok(is_any_lost)
        })?;

        if has_copied {
            record.borrowed = None;
            draft.records.save(DRAFT_FILE, record)?;
        }
        Ok(())
    }
}

/// Whether the project lacks one of `files`, which are the directories of the objects of `git`, and
/// what was in those.
fn has_lost_any(copier: &Copier<'_>, git: &TreePath, files: &Files) -> bool {
    for (directory, _) in files.iter().filter(|(_, entry)| entry.is_directory()) {
        // One that cannot be listed is as good as lost.
        let names =
            copier.project.open_directory(directory).and_then(tree::list_names).unwrap_or_default();
        for (path, _) in directory.descendants_in(files) {
            if is_object(git, path)
                && names.binary_search_by(|name| name.as_slice().cmp(path.name())).is_err()
            {
                return true;
            }
        }
    }
    false
}

/// It does nothing if the agent has removed the draft's repository.
fn copy_objects(copier: &Copier<'_>, git: &TreePath, files: &Files) -> io::Result<()> {
    let objects = match copier.draft.open_directory(&git.join("objects")) {
        Err(errno) if tree::is_gone(errno) => return Ok(()),
        opened => opened?,
    };
    for (path, entry) in files {
        if entry.contents().is_some() && is_object(git, path) {
            copy_object(copier, path, entry)?;
        }
    }
    // The store may free its copies as soon as the record says that the draft has them.
    Ok(platform::sync_file_system(objects)?)
}

fn copy_object(copier: &Copier<'_>, path: &TreePath, entry: &Entry) -> io::Result<()> {
    let directory = match copier.create_directories(&path.parent().unwrap_or_default()) {
        // The agent has put something else in the directory's place.
        Err(errno) if tree::is_gone(errno) => return Ok(()),
        opened => opened?,
    };
    if tree::stat(&directory, path.name())?.is_none() {
        remove_temp_file(&directory)?;
        create(&directory, TEMP_NAME, entry, copier.objects)?;
        fs::renameat(&directory, TEMP_NAME, &directory, path.name())?;
    }
    Ok(())
}
