//! Keeps a draft's stand-ins in step with the config, which may change between its sessions.

use std::collections::{BTreeMap, BTreeSet};

use records::{Code, Refusal};
use rustix::fs::{self, AtFlags, FileType, Stat};
use rustix::io::Errno;

use super::copy::{Copier, StandIn};
use super::record::{Applied, DRAFT_FILE, DraftRecord};
use crate::change_set::ChangeSet;
use crate::entry::NEW_FILE_MODE;
use crate::history::History;
use crate::locked::{LockedStore, Subject};
use crate::manifest::Manifest;
use crate::objects::Objects;
use crate::path::{Subtrees, TreePath};
use crate::tree::{self, Location, Tree};

/// A draft, and what the config now asks of it.
pub(super) struct Refresh<'a> {
    pub(super) history: &'a History,
    pub(super) project: &'a Location,
    pub(super) draft: &'a Subject,
    pub(super) stand_ins: &'a BTreeMap<TreePath, StandIn>,
    /// The protected paths. Each will be mounted on, and so must exist in the draft.
    pub(super) mount_points: Vec<TreePath>,
}

impl Refresh<'_> {
    pub(super) fn run(
        &self,
        record: &mut DraftRecord,
        store: &mut LockedStore,
    ) -> Result<(), Refusal> {
        self.copy_revealed(record, store)?;
        self.replace_newly_hidden(record, store)?;
        self.add_mount_points(record, store)
    }

    fn with_copier<T>(
        &self,
        store: &LockedStore,
        work: impl FnOnce(&Copier<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        Copier::with(store, self.project, &self.draft.location, |copier| {
            work(&Copier { stand_ins: self.stand_ins, ..*copier })
        })
    }

    /// Puts the project's file in place of each stand-in that is no longer needed.
    fn copy_revealed(
        &self,
        record: &mut DraftRecord,
        store: &mut LockedStore,
    ) -> Result<(), Refusal> {
        let hidden: Subtrees = self.stand_ins.keys().cloned().collect();
        let revealed = self.with_copier(store, |copier| {
            let mut revealed = Vec::new();
            for path in
                record.withheld_paths().filter(|path| !hidden.covers(path) && !path.is_gits())
            {
                if !remove_if_empty(copier.draft, &path) {
                    continue;
                }
                if stat(copier.project, &path).is_some() {
                    copier.copy_one(&path)?;
                }
                revealed.push(path);
            }
            Ok(revealed)
        })?;
        if revealed.is_empty() {
            return Ok(());
        }

        let revealed: Subtrees = revealed.into_iter().collect();
        record.withheld.retain(|path| !revealed.covers(&TreePath::new(&path.0)));
        let still_hidden = self.stand_ins.keys().filter(|path| revealed.covers(path));
        record.withheld.extend(still_hidden.map(|path| path.clone().into()));

        // The copies are the project's, and no work of the draft's, so its base moves to them.
        let mut changes = self.history.draft_changes(record, store, &|_| {})?.changes;
        changes.retain(|path, _| revealed.covers(path));
        let set = ChangeSet { changes, ..ChangeSet::default() };
        let changes = store.objects.write(|writer| writer.put_value(&set))?;
        record.applied.push(Applied { session: None, changes });
        self.draft.records.save(DRAFT_FILE, record)
    }

    /// Takes back the draft's copy of each of the project's files that the user has hidden since.
    fn replace_newly_hidden(
        &self,
        record: &mut DraftRecord,
        store: &mut LockedStore,
    ) -> Result<(), Refusal> {
        let withheld: Subtrees = record.withheld_paths().collect();
        let mut copies: Vec<&TreePath> = self.stand_ins.keys().collect();
        copies.retain(|path| !path.is_gits() && !withheld.covers(path));
        self.with_copier(store, |copier| {
            copies.retain(|path| {
                stat(copier.draft, path).is_some_and(|stat| file_type(&stat).is_file())
            });
            Ok(())
        })?;
        if copies.is_empty() {
            return Ok(());
        }

        let given = given_by_project(record, &store.objects)?;
        copies.retain(|path| given.contains(path));
        if copies.is_empty() {
            return Ok(());
        }
        let changes = self.history.draft_changes(record, store, &|_| {})?.changes;
        for path in copies {
            if changes.contains_key(path) {
                // The sandbox has a rule for what the config hides, and none for a `.env` file.
                if self.stand_ins.get(path) == Some(&StandIn::Closed) {
                    continue;
                }
                return Err(Refusal::new(
                    Code::DraftConflict,
                    format!(
                        "{path} is no longer revealed, and the draft {} has changed its copy of it",
                        record.name
                    ),
                    "Apply the draft and go on in a new one, or name the file in `reveal` again.",
                ));
            }
            self.withhold(record, path)?;
            self.with_copier(store, |copier| {
                copier
                    .replace_file(path, NEW_FILE_MODE, b"")
                    .map_err(Refusal::io(format!("empty {path} in the draft")))
            })?;
        }
        Ok(())
    }

    /// Adds each hidden or protected path that the project has and the draft lacks.
    fn add_mount_points(
        &self,
        record: &mut DraftRecord,
        store: &LockedStore,
    ) -> Result<(), Refusal> {
        let hidden: Subtrees = self.stand_ins.keys().cloned().collect();
        let closed = self.stand_ins.iter().filter(|(_, stand_in)| **stand_in == StandIn::Closed);
        self.with_copier(store, |copier| {
            for path in closed.map(|(path, _)| path).chain(&self.mount_points) {
                let is_needed =
                    stat(copier.draft, path).is_none() && stat(copier.project, path).is_some();
                if !is_needed || path.parents().any(|parent| hidden.covers(&parent)) {
                    continue;
                }
                for stand_in in self.stand_ins.keys().filter(|stand_in| stand_in.starts_with(path))
                {
                    self.withhold(record, stand_in)?;
                }
                copier.copy_one(path)?;
            }
            Ok(())
        })
    }

    /// Call it before the stand-in is written, so that this is never taken for the agent's work.
    fn withhold(&self, record: &mut DraftRecord, path: &TreePath) -> Result<(), Refusal> {
        if record.withheld_paths().any(|withheld| withheld == *path) {
            return Ok(());
        }
        record.withheld.push(path.clone().into());
        self.draft.records.save(DRAFT_FILE, record)
    }
}

/// The paths at which the draft was given the project's files. The rest are its own work, even if
/// the project has them now.
fn given_by_project(
    record: &DraftRecord,
    objects: &Objects,
) -> Result<BTreeSet<TreePath>, Refusal> {
    let base: Manifest = objects.read_value(record.base)?;
    let mut given: BTreeSet<TreePath> = base.files(objects)?.into_keys().collect();
    for applied in record.applied.iter().filter(|applied| applied.session.is_none()) {
        given.extend(objects.read_value::<ChangeSet>(applied.changes)?.changes.into_keys());
    }
    Ok(given)
}

/// It is `None` for what is missing or cannot be reached.
fn stat(tree: &Tree<'_>, path: &TreePath) -> Option<Stat> {
    let parent = tree.open_directory(&path.parent().unwrap_or_default());
    parent.and_then(|parent| tree::stat(parent, path.name())).ok()?
}

fn file_type(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Removes `path` if it is an empty file or directory. Returns whether it did.
fn remove_if_empty(tree: &Tree<'_>, path: &TreePath) -> bool {
    let flags = match stat(tree, path) {
        Some(stat) if file_type(&stat).is_dir() => AtFlags::REMOVEDIR,
        Some(stat) if file_type(&stat).is_file() && stat.st_size == 0 => AtFlags::empty(),
        _ => return false,
    };
    let parent = tree.open_for_writing(&path.parent().unwrap_or_default());
    let removed: Result<(), Errno> =
        parent.and_then(|parent| fs::unlinkat(parent, path.name(), flags));
    removed.is_ok()
}
