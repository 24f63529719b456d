//! Finds what a draft has changed since its base.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use records::{Digest, Refusal};
use snapshot::ShowProgress;

use super::record::DraftRecord;
use super::undone::still_applied;
use crate::entry::{self, Change, Changes, Entry, Files, Node};
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::path::{Subtrees, TreePath};
use crate::plan::note;
use crate::scan::{Previous, Purpose};

/// A draft, beside what it started from.
#[derive(Debug)]
pub(super) struct DraftChanges {
    pub(super) subject: Subject,
    /// The project when the draft was made, with all that has been applied since.
    pub(super) base: Files,
    pub(super) files: Files,
    /// The changes to the work tree that can be applied.
    pub(super) changes: Changes,
    /// The old path of each `.git` that the draft seems to have moved.
    pub(super) moved_repositories: Vec<TreePath>,
    /// What the user should know of the changes that cannot be applied.
    pub(super) notes: Vec<String>,
}

impl History {
    pub(super) fn draft_changes(
        &self,
        record: &DraftRecord,
        store: &mut LockedStore,
        show_progress: ShowProgress<'_>,
    ) -> Result<DraftChanges, Refusal> {
        let subject = self.subject(Some(&record.name), record.repository())?;
        let manifest: Manifest = store.objects.read_value(record.base)?;
        let mut base = manifest.files(&store.objects)?;
        let sessions = self.finished_with_checkpoint()?;
        for applied in &record.applied {
            for (path, change) in still_applied(applied, &sessions, &store.objects)? {
                entry::set(&mut base, &path, change.after.as_ref());
            }
        }

        let previous = store.latest(&subject).unwrap_or_else(|| Previous::from(manifest));
        let scan = store.scan_from(&subject, &previous, Purpose::Compare, show_progress)?;
        let mut files = scan.manifest.files(&store.objects)?;
        rebase_links(&mut files, &subject.location.root, &self.root);

        let mut sorted = Sorted::new(&base, &files, record);
        // git-lfs copies into the draft each file that it borrows.
        sorted
            .applicable
            .retain(|path, _| !path.is_gits() || !self.root.join(path.as_path()).exists());
        let notes = sorted.notes();
        let moved_repositories = if sorted.new_repositories.is_empty() {
            Vec::new()
        } else {
            sorted.removed_repositories
        };
        Ok(DraftChanges {
            subject,
            base,
            files,
            changes: sorted.applicable,
            moved_repositories,
            notes,
        })
    }
}

/// Without mounts, the agent knows the project by the draft's path, which will not last.
fn rebase_links(files: &mut Files, draft_root: &Path, project_root: &Path) {
    for entry in files.values_mut() {
        if let Node::Link { target } = &mut entry.node
            && let Ok(rest) = Path::new(OsStr::from_bytes(target)).strip_prefix(draft_root)
        {
            *target = project_root.join(rest).into_os_string().into_vec();
        }
    }
}

/// A draft's changes, sorted by what can become of them.
#[derive(Debug, Default)]
struct Sorted {
    applicable: Changes,
    new_repositories: Vec<TreePath>,
    removed_repositories: Vec<TreePath>,
    too_large: Vec<TreePath>,
    new_packages: Vec<TreePath>,
    /// The paths of stand-ins that the agent has written to.
    written_stand_ins: Vec<TreePath>,
    /// Those of stand-ins that it has moved or deleted.
    removed_stand_ins: Vec<TreePath>,
}

impl Sorted {
    /// It does no I/O.
    fn new(base: &Files, files: &Files, record: &DraftRecord) -> Self {
        let withheld: Subtrees = record.withheld_paths().collect();
        let left_out = base.iter().chain(files).filter(|(_, entry)| entry.is_left_out());
        let left_out: Subtrees = left_out.map(|(path, _)| path.clone()).collect();

        let mut sorted = Self::default();
        for path in
            record.withheld_paths().filter(|path| !path.is_gits() && !files.contains_key(path))
        {
            // What was too large to copy is missing too.
            if base.get(&path).is_none_or(|entry| !entry.is_unsaved()) {
                sorted.removed_stand_ins.push(path);
            }
        }
        for (path, change) in entry::compare(base, files) {
            if path.is_gits() {
                sorted.add_in_git(path, change);
            } else if change.before.is_none()
                && change.after.as_ref().is_some_and(Entry::is_left_out)
            {
                sorted.new_packages.push(path);
            } else if path.is_root() || left_out.covers(&path) || is_copy_of_unsaved(&change) {
                continue;
            } else if withheld.covers(&path) {
                if change.after.as_ref().is_some_and(|after| after.stamp.size() > 0) {
                    sorted.written_stand_ins.push(path);
                }
            } else {
                sorted.add_in_work_tree(path, change);
            }
        }
        sorted
    }

    fn add_in_git(&mut self, path: TreePath, change: Change) {
        if is_lfs_object(&path, &change) {
            self.applicable.insert(path, change);
        } else if path.name() == b".git" && change.before.is_none() {
            self.new_repositories.push(path);
        } else if path.name() == b".git" && change.after.is_none() {
            self.removed_repositories.push(path);
        }
    }

    fn add_in_work_tree(&mut self, path: TreePath, change: Change) {
        if let Some(after) = &change.after {
            let has_stand_ins_name =
                || self.removed_stand_ins.iter().any(|old| old.name() == path.name());
            let is_empty =
                after.stamp.size() == 0 && (after.contents().is_some() || after.mode() == Some(0));
            let is_moved_stand_in = change.before.is_none() && is_empty && has_stand_ins_name();
            if is_moved_stand_in || matches!(after.node, Node::Fifo { .. } | Node::Special) {
                return;
            }
            if after.is_unsaved() {
                return self.too_large.push(path);
            }
        }
        self.applicable.insert(path, change);
    }

    fn notes(&self) -> Vec<String> {
        let lists = [
            ("These are too large to apply, and stay in the draft", &self.too_large),
            ("These are installed packages or caches, and stay in the draft", &self.new_packages),
            (
                "The draft has new repositories, whose files arrive and whose history stays in it",
                &self.new_repositories,
            ),
            (
                "The draft has removed these repositories, and yours stay",
                &self.removed_repositories,
            ),
            (
                "Yours were hidden from the draft, so what it wrote in their place stays in it",
                &self.written_stand_ins,
            ),
            (
                "The draft has moved or deleted the place of these hidden files, and yours stay",
                &self.removed_stand_ins,
            ),
        ];
        lists.into_iter().filter_map(|(start, paths)| note(start, paths)).collect()
    }
}

/// Whether a file that was too large for the base is still the copy that the draft was given.
fn is_copy_of_unsaved(change: &Change) -> bool {
    let Change { before: Some(before), after: Some(after) } = change else { return false };
    before.is_unsaved()
        && before.stamp.size() == after.stamp.size()
        && before.modified == after.modified
}

/// Whether this is a new file of git-lfs. Such a file is named by its SHA-256, which checks it.
fn is_lfs_object(path: &TreePath, change: &Change) -> bool {
    let Some(digest) = change.after.as_ref().and_then(Entry::contents) else { return false };
    change.before.is_none() && path.as_path().ends_with(lfs_path(digest))
}

fn lfs_path(digest: Digest) -> String {
    let hex = digest.to_string();
    let second_pair: String = hex.chars().skip(2).take(2).collect();
    format!("lfs/objects/{hex:.2}/{second_pair}/{hex}")
}
