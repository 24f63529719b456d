//! Merges a draft's changes with what the project has now.

use std::collections::{BTreeMap, BTreeSet};

use records::Refusal;

use super::renames::RenameCandidates;
use super::text::{MergedText, Versions, merge_texts};
use crate::entry::{Change, Changes, Entry, Files, Node, OWNER_ALL, is_same};
use crate::names::DraftName;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::plan::Plan;

/// No setuid, setgid or sticky bit comes from a draft.
const PERMISSION_BITS: u32 = 0o777;

/// `None` is for a version that is absent.
type Entries<'a> = Versions<Option<&'a Entry>>;

pub(super) type FindPaths<'a> =
    &'a dyn Fn(&BTreeSet<TreePath>) -> Result<BTreeSet<TreePath>, Refusal>;

/// Plans how one draft's changes reach the project.
pub(super) struct Merger<'a> {
    name: &'a DraftName,
    /// The project when the draft was made.
    base: &'a Files,
    /// The project as it is now.
    now: &'a Files,
    objects: &'a Objects,
    pub(super) plan: Plan,
    /// The new path of each file that one side has moved, and that has taken the other's edit along.
    pub(super) followed: Vec<TreePath>,
    /// By its old path, each file that one side has moved and that is in conflict, with its new path.
    moved: BTreeMap<TreePath, (TreePath, Versions<Entry>)>,
}

/// What became of the conflicts that were written out.
#[derive(Debug, Default)]
pub(super) struct Marked {
    /// The files that the user is to look at.
    pub(super) to_resolve: Vec<TreePath>,
    /// The user's versions of these stay.
    pub(super) deleted_in_draft: Vec<TreePath>,
    /// Something of the user's is in the way of these.
    pub(super) unwritten: BTreeSet<TreePath>,
}

impl<'a> Merger<'a> {
    pub(super) fn new(
        name: &'a DraftName,
        base: &'a Files,
        now: &'a Files,
        objects: &'a Objects,
    ) -> Self {
        Self {
            name,
            base,
            now,
            objects,
            plan: Plan::default(),
            followed: Vec::new(),
            moved: BTreeMap::new(),
        }
    }

    /// Adds a step for each of `changes` that merges cleanly, and a conflict for each other.
    /// `find_unsuitable` gives those of some paths to which no edit may follow a file.
    pub(super) fn merge_all(
        &mut self,
        changes: &Changes,
        find_unsuitable: FindPaths<'_>,
    ) -> Result<(), Refusal> {
        for (path, change) in changes {
            let versions = Versions {
                base: change.before.as_ref(),
                yours: self.now.get(path),
                theirs: change.after.as_ref(),
            };
            if !self.merge_into(path, versions)? {
                self.plan.conflicts.insert(path.clone());
            }
        }
        if !self.plan.conflicts.is_empty() {
            self.merge_moves_of_both(changes)?;
            self.follow_renames(changes, find_unsuitable)?;
        }
        let blocked = self.plan.drop_impossible_steps(self.now);
        self.plan.conflicts.extend(blocked);
        Ok(())
    }

    /// Plans to write the merge of `versions` at `path`. Returns false if they conflict.
    fn merge_into(&mut self, path: &TreePath, versions: Entries<'_>) -> Result<bool, Refusal> {
        let Versions { base, yours, .. } = versions;
        let theirs = with_merged_mode(versions);
        let theirs = theirs.as_ref();
        if have_same_contents(yours, base) || have_same_contents(yours, theirs) {
            // A file that is too large to save is not deleted, since no undo could bring it back.
            if theirs.is_none() && yours.is_some_and(Entry::is_unsaved) {
                return Ok(false);
            }
            self.take(path, theirs);
            return Ok(true);
        }

        let Some(Entry { node: Node::File { mode, .. }, .. }) = theirs else { return Ok(false) };
        if have_same_contents(base, theirs)
            && let Some(digest) = yours.and_then(Entry::contents)
        {
            // The draft has changed only the mode or the place, and the user the contents.
            self.take(path, Some(&Entry::new(Node::File { mode: *mode, contents: Some(digest) })));
            return Ok(true);
        }
        let Some(MergedText { bytes, has_conflicts: false }) = self.merge_text(versions)? else {
            return Ok(false);
        };
        self.plan.write(self.now, path, *mode, bytes);
        Ok(true)
    }

    /// Settles the conflicts in which both sides have moved a file to the same place.
    fn merge_moves_of_both(&mut self, changes: &Changes) -> Result<(), Refusal> {
        let now = self.now;
        let gone = changes
            .iter()
            .filter(|(path, change)| change.after.is_none() && !now.contains_key(path));
        let mut gone = RenameCandidates::new(
            gone.filter_map(|(path, change)| Some((path, change.before.as_ref()?))),
        );
        for path in self.plan.conflicts.clone() {
            if let Some(Change { before: None, after: Some(theirs) }) = changes.get(&path)
                && let Some((_, base)) = gone.claim_match(&path, theirs, self.objects)?
                && self.merge_into(
                    &path,
                    Versions { base: Some(base), yours: now.get(&path), theirs: Some(theirs) },
                )?
            {
                self.plan.conflicts.remove(&path);
            }
        }
        Ok(())
    }

    /// Settles the conflicts in which one side has edited a file, and the other has moved it.
    fn follow_renames(
        &mut self,
        changes: &Changes,
        find_unsuitable: FindPaths<'_>,
    ) -> Result<(), Refusal> {
        let Self { base, now, .. } = *self;
        let is_gone_on_one_side = |path: &TreePath| {
            let is_deleted = changes.get(path).is_some_and(|change| change.after.is_none());
            is_deleted || !now.contains_key(path)
        };
        if !self.plan.conflicts.iter().any(is_gone_on_one_side) {
            return Ok(());
        }
        let mut in_draft = BTreeMap::new();
        for (path, change) in changes.iter().filter(|(path, _)| !now.contains_key(path)) {
            if let Change { before: None, after: Some(entry) } = change {
                in_draft.insert(path, entry);
            }
        }
        let mut in_project: BTreeMap<&TreePath, &Entry> = now.iter().collect();
        in_project.retain(|path, _| !base.contains_key(path) && !changes.contains_key(path));
        let added =
            in_draft.keys().chain(in_project.keys()).copied().filter(|path| !path.is_gits());
        let unsuitable = find_unsuitable(&added.cloned().collect())?;
        let is_suitable = |(path, _): &(&TreePath, &Entry)| !unsuitable.contains(path);
        let mut added_by_draft = RenameCandidates::new(in_draft.into_iter().filter(is_suitable));
        let mut added_by_user = RenameCandidates::new(in_project.into_iter().filter(is_suitable));

        for path in self.plan.conflicts.clone() {
            let Some(change) = changes.get(&path) else { continue };
            let Some(base) = &change.before else { continue };
            let found = match (now.get(&path), &change.after) {
                (Some(yours), None) => added_by_draft
                    .claim_match(&path, base, self.objects)?
                    .map(|(place, theirs)| (place, Versions { base, yours, theirs })),
                (None, Some(theirs)) => added_by_user
                    .claim_match(&path, base, self.objects)?
                    .map(|(place, yours)| (place, Versions { base, yours, theirs })),
                _ => None,
            };
            let Some((place, Versions { base, yours, theirs })) = found else { continue };
            if yours.contents().is_none() || theirs.contents().is_none() {
                continue;
            }
            if self.merge_into(
                place,
                Versions { base: Some(base), yours: Some(yours), theirs: Some(theirs) },
            )? {
                self.plan.set(now, &path, None);
                self.plan.conflicts.remove(&path);
                self.followed.push(place.clone());
            } else {
                let versions =
                    Versions { base: base.clone(), yours: yours.clone(), theirs: theirs.clone() };
                self.moved.insert(path, (place.clone(), versions));
            }
        }
        Ok(())
    }

    /// Writes each conflict out for the user to resolve: in the file, if it is text, and otherwise
    /// with the draft's version beside it.
    pub(super) fn mark_conflicts(&mut self, changes: &Changes) -> Result<Marked, Refusal> {
        let mut marked = Marked::default();
        let mut originals = BTreeMap::new();
        let moved = std::mem::take(&mut self.moved);
        for path in std::mem::take(&mut self.plan.conflicts) {
            let Some(change) = changes.get(&path) else { continue };
            let mut place = &path;
            let mut versions = Versions {
                base: change.before.as_ref(),
                yours: self.now.get(&path),
                theirs: change.after.as_ref(),
            };
            if let Some((new_place, Versions { base, yours, theirs })) = moved.get(&path) {
                place = new_place;
                versions = Versions { base: Some(base), yours: Some(yours), theirs: Some(theirs) };
            }

            if let (Some(merged), Some(mode)) =
                (self.merge_text(versions)?, versions.yours.and_then(Entry::mode))
            {
                self.plan.set(self.now, &path, None);
                self.plan.steps.remove(place);
                self.plan.write(self.now, place, mode, merged.bytes);
                marked.to_resolve.push(place.clone());
                continue;
            }
            let name = [path.name(), b".", self.name.as_str().as_bytes(), b".draft"].concat();
            let beside = path.parent().unwrap_or_default().join(name);
            match &change.after {
                Some(theirs) if !theirs.is_directory() && !self.now.contains_key(&beside) => {
                    let alone = Versions { base: None, yours: None, theirs: Some(theirs) };
                    self.take(&beside, with_merged_mode(alone).as_ref());
                    marked.to_resolve.push(beside.clone());
                    originals.insert(beside, path);
                }
                Some(_) => {
                    marked.unwritten.insert(path);
                }
                None => marked.deleted_in_draft.push(path),
            }
        }
        for blocked in self.plan.drop_impossible_steps(self.now) {
            marked.to_resolve.retain(|path| *path != blocked);
            // A version that could not be written beside its file stands for that file.
            marked.unwritten.insert(originals.remove(&blocked).unwrap_or(blocked));
        }
        Ok(marked)
    }

    /// Makes `path` hold `entry`. If the user has deleted its directory, that is made again.
    fn take(&mut self, path: &TreePath, entry: Option<&Entry>) {
        self.plan.steps.remove(path);
        if is_same(self.now.get(path), entry) {
            return;
        }
        self.plan.set(self.now, path, entry);
        if entry.is_some() {
            self.plan.create_parents(self.now, path);
        }
    }

    /// It is `None` unless both sides are text. A file that both have added has an empty base.
    fn merge_text(&self, versions: Entries<'_>) -> Result<Option<MergedText>, Refusal> {
        let base = match versions.base {
            None => Some(Vec::new()),
            base => self.objects.read_text(base)?,
        };
        let Some(base) = base else { return Ok(None) };
        let Some(yours) = self.objects.read_text(versions.yours)? else { return Ok(None) };
        let Some(theirs) = self.objects.read_text(versions.theirs)? else { return Ok(None) };
        Ok(Some(merge_texts(Versions { base: &base, yours: &yours, theirs: &theirs }, self.name)))
    }
}

fn have_same_contents(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.has_same_contents(other),
        _ => one.is_none() && other.is_none(),
    }
}

/// The draft's entry, with the user's mode in all but the bits that the draft has changed.
fn with_merged_mode(Versions { base, yours, theirs }: Entries<'_>) -> Option<Entry> {
    let theirs = theirs?;
    let mode_of = |entry: Option<&Entry>| {
        entry
            .filter(|entry| {
                std::mem::discriminant(&entry.node) == std::mem::discriminant(&theirs.node)
            })?
            .mode()
    };
    let merge = |their_mode: u32| match (mode_of(base), mode_of(yours)) {
        (Some(base), Some(yours)) => {
            let changed = (base ^ their_mode) & PERMISSION_BITS;
            yours & !changed | their_mode & changed
        }
        (None, Some(yours)) => yours,
        (_, None) => their_mode & PERMISSION_BITS,
    };
    let node = match &theirs.node {
        Node::File { mode, contents } => Node::File { mode: merge(*mode), contents: *contents },
        Node::Directory { mode } if mode_of(yours) == Some(merge(*mode)) => {
            Node::Directory { mode: merge(*mode) }
        }
        // A draft cannot shut the user out of a directory.
        Node::Directory { mode } => Node::Directory { mode: merge(*mode) | OWNER_ALL },
        other => other.clone(),
    };
    Some(Entry::new(node))
}
