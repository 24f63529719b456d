//! Decides what an undo puts back in one git directory.
//!
//! If nobody else has touched the repository, every byte goes back. Otherwise its files cannot be
//! judged one by one: a later commit may need the session's objects, `git status` rewrites the index
//! and changes nothing, and `git gc` moves a branch from one file to another.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use git_repo::{GitDirs, Index};
use records::Refusal;

use super::files::{Ruling, UndoPlan, rule};
use super::worktrees::OtherWorktrees;
use crate::change_set::ChangeSet;
use crate::entry::{Change, Entry, Files, NEW_FILE_MODE, is_same, is_same_or_reopened};
use crate::git::{PACKED_REFS, Refs, is_object, read_small_file, without_refs};
use crate::objects::Objects;
use crate::path::TreePath;
use crate::selection::PathFilter;
use crate::tree::Location;

/// Git's notes of what it did last. A later version of one is left, and is no conflict.
const NOTES: [&str; 6] =
    ["AUTO_MERGE", "COMMIT_EDITMSG", "FETCH_HEAD", "ORIG_HEAD", "gc.log", "gc.pid"];
const STASH_LOG: &str = "logs/refs/stash";

/// One repository, at three moments.
pub(super) struct RepositoryUndo<'a> {
    pub(super) git: &'a TreePath,
    pub(super) set: &'a ChangeSet,
    /// All repositories' files before the session, less their objects.
    pub(super) before: &'a Files,
    pub(super) now: &'a Files,
    pub(super) filter: &'a PathFilter,
    /// The branches that the user's `draft apply` has set during the session.
    pub(super) applied_branches: &'a BTreeSet<&'a str>,
    pub(super) location: &'a Location,
    /// The real path of the project, which is not that of a draft.
    pub(super) root: &'a Path,
    pub(super) objects: &'a Objects,
}

type Rulings = BTreeMap<TreePath, Ruling>;

/// A repository's refs at three moments.
struct RefStates {
    before: Refs,
    after: Refs,
    now: Refs,
}

impl RefStates {
    fn has_changed_since(&self, name: &str) -> bool {
        self.now.get(name) != self.after.get(name) && self.now.get(name) != self.before.get(name)
    }
}

impl RepositoryUndo<'_> {
    /// Adds to `rulings` each of the repository's changes that is not to be judged by itself. It
    /// adds steps to `undo` for the refs that have to be set one by one.
    pub(super) fn decide(&self, rulings: &mut Rulings, undo: &mut UndoPlan) -> Result<(), Refusal> {
        let refreshed = self.rule_on_indexes(rulings)?;
        let mut later = self.changed_since();
        later.retain(|path| !refreshed.contains(path));
        let others = OtherWorktrees::find(
            self.git,
            self.root,
            [self.before, &self.set.git_after],
            self.objects,
        )?;
        let read_refs = |files| Refs::read(self.git, files, self.objects);
        let refs = RefStates {
            before: read_refs(self.before)?,
            after: read_refs(&self.set.git_after)?,
            now: read_refs(self.now)?,
        };
        let their_refs = self.their_refs(&refs, &others);
        let has_theirs =
            !their_refs.is_empty() || self.changes().any(|(path, _)| others.own(self.git, path));
        let is_whole = self.filter.selects(self.git);
        if later.is_empty() && !has_theirs && is_whole {
            return Ok(());
        }

        if !later.is_empty() && !self.before.contains_key(self.git) {
            // The session made this repository, and somebody has worked in it since.
            rulings.extend(self.changes().map(|(path, _)| (path.clone(), Ruling::Leave)));
            if is_whole {
                undo.plan.conflicts.insert(self.git.clone());
            }
            return Ok(());
        }
        for (path, change) in self.changes() {
            if let Some(ruling) = self.careful_ruling(path, change, &others) {
                rulings.insert(path.clone(), ruling);
            }
        }
        if !is_whole {
            return Ok(());
        }

        let packed_refs = self.git.join(PACKED_REFS);
        let tables = self.git.join("reftable");
        let has_repacked =
            later.contains(&packed_refs) || self.set.changes.contains_key(&packed_refs);
        if self.before.contains_key(&tables) {
            if !their_refs.is_empty() || later.iter().any(|path| path.starts_with(&tables)) {
                self.leave_reftables(&tables, &refs, rulings, undo);
            }
        } else if has_repacked || !their_refs.is_empty() {
            self.set_refs_one_by_one(&refs, &their_refs, rulings, undo)?;
        }
        self.keep_what_later_work_rests_on(&refs, &later, rulings, undo);
        Ok(())
    }

    /// The session's changes in this repository, less those in a submodule's that lies in it.
    fn changes(&self) -> impl Iterator<Item = (&TreePath, &Change)> {
        let changes = &self.set.changes;
        let all =
            changes.get_key_value(self.git).into_iter().chain(self.git.descendants_in(changes));
        all.filter(|(path, _)| self.set.repositories.of(path) == Some(self.git))
    }

    /// The files, other than objects, that are neither as the session left them nor as it found them.
    fn changed_since(&self) -> BTreeSet<TreePath> {
        let after = &self.set.git_after;
        let mut changed = BTreeSet::new();
        for (path, entry) in self.git.descendants_in(self.now).chain(self.git.descendants_in(after))
        {
            let now = self.now.get(path);
            let is_own =
                self.set.repositories.of(path) == Some(self.git) && !is_object(self.git, path);
            let is_known =
                is_same_or_reopened(now, after.get(path)) || is_same(now, self.before.get(path));
            if is_own && !entry.is_directory() && !is_known {
                changed.insert(path.clone());
            }
        }
        changed
    }

    /// Compares each index by what it stages. Returns those that git has only refreshed since.
    fn rule_on_indexes(&self, rulings: &mut Rulings) -> Result<BTreeSet<TreePath>, Refusal> {
        let mut refreshed = BTreeSet::new();
        for (path, now) in
            self.git.descendants_in(self.now).filter(|(path, _)| path.name() == b"index")
        {
            let after = self.set.git_after.get(path);
            let has_head =
                path.parent().is_some_and(|own| self.now.contains_key(&own.join("HEAD")));
            if !has_head || is_same(Some(now), after) || now.is_directory() {
                continue;
            }
            let staged_after = self.read_index(path, after)?;
            let staged_now = self.read_index(path, Some(now))?;
            if staged_after.is_some() && staged_now == staged_after {
                refreshed.insert(path.clone());
                rulings.insert(path.clone(), Ruling::Restore);
                continue;
            }
            // Either the session staged nothing, or an earlier undo has put that back.
            let staged_before = self.read_index(path, self.before.get(path))?;
            if (staged_after.is_some() && staged_before == staged_after)
                || staged_now == staged_before
            {
                rulings.insert(path.clone(), Ruling::Leave);
            }
        }
        Ok(refreshed)
    }

    /// It is `None` for an index that git could not use.
    fn read_index(&self, path: &TreePath, entry: Option<&Entry>) -> Result<Option<Index>, Refusal> {
        if entry.is_none() {
            return Ok(Some(Index::default()));
        }
        let dirs = GitDirs {
            own: self.location.real_path(&path.parent().unwrap_or_default()),
            common: self.location.real_path(self.git),
        };
        Ok(Index::parse(&read_small_file(entry, self.objects)?, &dirs))
    }

    /// The refs that changed during the session by the user's doing: another worktree's branch, a
    /// draft's, and the remotes' if the host's git fetched. One that was deleted always comes back.
    fn their_refs<'r>(&self, refs: &'r RefStates, others: &OtherWorktrees) -> BTreeSet<&'r str> {
        let is_fetch_head =
            |path: &TreePath| path.name() == b"FETCH_HEAD" && path.starts_with(self.git);
        let has_fetched = self.set.by_user.iter().any(is_fetch_head);
        let mut names = refs.before.changed_in(&refs.after);
        names.retain(|name| {
            let is_theirs = others.branches.contains(*name)
                || self.applied_branches.contains(*name)
                || (has_fetched && name.starts_with("refs/remotes/"));
            is_theirs && refs.after.get(name).is_some()
        });
        names
    }

    /// The ruling on one change, in a repository that somebody else has worked in.
    fn careful_ruling(
        &self,
        path: &TreePath,
        change: &Change,
        others: &OtherWorktrees,
    ) -> Option<Ruling> {
        if is_object(self.git, path) && change.before.is_none() {
            return Some(Ruling::Leave);
        }
        if others.own(self.git, path) && !self.filter.names_git_file(path) {
            return Some(Ruling::Theirs);
        }
        let name = String::from_utf8_lossy(path.below(self.git)?);
        let is_log = name.split('/').any(|part| part == "logs") && name != STASH_LOG;
        let is_note = is_log
            || is_object(self.git, path)
            || name.starts_with("objects/info/")
            || name == "info/refs"
            || NOTES.iter().any(|note| path.name() == note.as_bytes());
        if is_note && rule(change, self.now.get(path)) == Ruling::Conflict {
            return Some(Ruling::Leave);
        }
        None
    }

    /// Reftables hold all refs together, so they go back whole or not at all.
    fn leave_reftables(
        &self,
        tables: &TreePath,
        refs: &RefStates,
        rulings: &mut Rulings,
        undo: &mut UndoPlan,
    ) {
        for (path, _) in tables.descendants_in(&self.set.changes) {
            rulings.insert(path.clone(), Ruling::Leave);
        }
        for name in refs.before.changed_in(&refs.after) {
            if refs.now.get(name) != refs.before.get(name) {
                undo.plan.conflicts.insert(self.git.join(name));
            }
        }
    }

    /// Gives each ref that the session changed its earlier value, as a loose ref.
    fn set_refs_one_by_one(
        &self,
        refs: &RefStates,
        their_refs: &BTreeSet<&str>,
        rulings: &mut Rulings,
        undo: &mut UndoPlan,
    ) -> Result<(), Refusal> {
        let packed_refs = self.git.join(PACKED_REFS);
        rulings.insert(packed_refs.clone(), Ruling::Leave);
        for (path, change) in self.git.join("refs").descendants_in(&self.set.changes) {
            // A directory that the session made stays too, since a ref may be written in it.
            if !change.was_directory() {
                rulings.insert(path.clone(), Ruling::Leave);
            }
        }

        let mut removed = BTreeSet::new();
        for name in refs.before.changed_in(&refs.after) {
            let path = self.git.join(name);
            if name == "HEAD" || refs.now.get(name) == refs.before.get(name) {
                continue;
            }
            if their_refs.contains(name) {
                undo.theirs.insert(path);
            } else if refs.has_changed_since(name) || self.is_needed_by_later_work(name, refs) {
                undo.plan.conflicts.insert(path);
            } else if let Some(value) = refs.before.get(name) {
                undo.plan.write(self.now, &path, NEW_FILE_MODE, format!("{value}\n").into());
                undo.plan.create_parents(self.now, &path);
            } else {
                undo.plan.set(self.now, &path, None);
                removed.insert(name);
            }
        }

        if let Some(entry) = self.now.get(&packed_refs).filter(|entry| entry.contents().is_some()) {
            let kept = without_refs(&read_small_file(Some(entry), self.objects)?, &removed);
            undo.plan.write(self.now, &packed_refs, entry.mode().unwrap_or(NEW_FILE_MODE), kept);
        }
        Ok(())
    }

    /// Whether the ref is a branch that the session made and the user has since switched to, or is
    /// the newest stash, when the list of stashes has changed.
    fn is_needed_by_later_work(&self, name: &str, refs: &RefStates) -> bool {
        if name == "refs/stash" {
            let log = self.git.join(STASH_LOG);
            let now = self.now.get(&log);
            return !is_same(now, self.set.git_after.get(&log))
                && !is_same(now, self.before.get(&log));
        }
        refs.before.get(name).is_none() && refs.now.branch() == Some(name) && self.keeps_head(refs)
    }

    /// Whether `HEAD` stays as it is now, because the user has moved it or has committed on it.
    fn keeps_head(&self, refs: &RefStates) -> bool {
        refs.has_changed_since("HEAD")
            || refs.now.branch().is_some_and(|name| refs.has_changed_since(name))
    }

    /// Keeps the refs that are as the session left them, but that later work depends on: a branch
    /// that the user has switched to, `HEAD` after a commit, and the newest stash.
    fn keep_what_later_work_rests_on(
        &self,
        refs: &RefStates,
        later: &BTreeSet<TreePath>,
        rulings: &mut Rulings,
        undo: &mut UndoPlan,
    ) {
        if later.is_empty() {
            return;
        }
        for name in refs.before.changed_in(&refs.after) {
            let is_needed = if name == "HEAD" {
                self.keeps_head(refs)
            } else {
                self.is_needed_by_later_work(name, refs)
            };
            if is_needed && refs.now.get(name) != refs.before.get(name) {
                rulings.insert(self.git.join(name), Ruling::Leave);
                undo.plan.conflicts.insert(self.git.join(name));
            }
        }
    }
}
