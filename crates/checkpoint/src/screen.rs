//! Keeps files that could run code, and that an agent wrote, from reaching the project unreviewed.
//!
//! This crate does not know which files those are. Its caller supplies a [`Screen`].

use std::path::{Path, PathBuf};

use records::Refusal;
use store::Contents;

use crate::entry::{Change, Entry, Files, Node};
use crate::limits::MAX_TEXT_SIZE;
use crate::objects::Objects;
use crate::path::{Subtrees, TreePath};
use crate::plan::{Plan, note};
use crate::tree::Location;

/// Decides which changes the user must review. Paths are real ones, in the project.
pub trait Screen {
    /// Whether a file at `path` could make a tool run code.
    fn watches_file(&self, path: &Path) -> bool;

    /// Whether a link at `path` could lead a tool to code.
    fn watches_link(&self, path: &Path) -> bool;

    /// Whether this change to a watched path needs no review.
    fn passes(&self, change: &WatchedChange) -> bool;

    /// Keeps the changes for the user to review. The project's files are not touched.
    fn set_aside(&self, changes: &[WatchedChange]) -> Result<(), Refusal>;
}

/// A change to a watched file or link.
#[derive(Debug)]
pub struct WatchedChange {
    /// Its real path.
    pub path: PathBuf,
    /// What is there now.
    pub now: Option<Contents>,
    /// What would take its place.
    pub wanted: Option<Contents>,
}

/// The steps that were taken out of a plan.
#[derive(Debug, Default)]
pub(crate) struct Held {
    pub(crate) for_review: Vec<WatchedChange>,
    paths_for_review: Vec<TreePath>,
    /// Those that cannot be shown in a review, or that depend on one that waits for it.
    dropped: Vec<TreePath>,
}

impl Held {
    /// Takes out of `plan` each step that `screen` does not pass, other than the `exempt` ones.
    pub(crate) fn take_from(
        plan: &mut Plan,
        now: &Files,
        screening: &Screening<'_>,
        exempt: impl Fn(&TreePath, &Change) -> bool,
    ) -> Result<Self, Refusal> {
        let mut held = Self::default();
        for (path, step) in plan.steps.iter().filter(|(path, step)| !exempt(path, step)) {
            let real_path = screening.location.real_path(path);
            if !step.entries().any(|entry| screening.watches(&real_path, entry)) {
                continue;
            }
            if !step.entries().all(|entry| screening.can_show(entry)) {
                held.dropped.push(path.clone());
                continue;
            }
            let change = WatchedChange {
                path: real_path,
                now: screening.contents(step.before.as_ref())?,
                wanted: screening.contents(step.after.as_ref())?,
            };
            if !screening.screen.passes(&change) {
                held.for_review.push(change);
                held.paths_for_review.push(path.clone());
            }
        }

        for path in held.paths_for_review.iter().chain(&held.dropped) {
            plan.steps.remove(path);
        }
        held.dropped.extend(plan.drop_impossible_steps(now));
        held.drop_empty_directories(plan);
        Ok(held)
    }

    /// Leaves out each new directory that was only to hold such files.
    fn drop_empty_directories(&self, plan: &mut Plan) {
        for path in self.paths_for_review.iter().chain(&self.dropped) {
            for parent in path.parents() {
                let is_new = plan.steps.get(&parent).is_some_and(|step| step.before.is_none());
                if is_new && parent.descendants_in(&plan.steps).next().is_none() {
                    plan.steps.remove(&parent);
                }
            }
        }
    }

    pub(crate) fn paths(&self) -> Subtrees {
        self.paths_for_review.iter().chain(&self.dropped).cloned().collect()
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let for_review = "These could run code later, so they wait for `airlock review`";
        let dropped =
            "These could run code later and cannot be reviewed as they are, so they are left out";
        [note(for_review, &self.paths_for_review), note(dropped, &self.dropped)]
            .into_iter()
            .flatten()
            .collect()
    }
}

/// A screen, and where to find the files that it is asked about.
pub(crate) struct Screening<'a> {
    pub(crate) screen: &'a dyn Screen,
    pub(crate) location: &'a Location,
    pub(crate) objects: &'a Objects,
}

impl Screening<'_> {
    fn watches(&self, path: &Path, entry: &Entry) -> bool {
        match entry.node {
            Node::Directory { .. } | Node::LeftOut(_) => false,
            Node::Link { .. } => self.screen.watches_link(path),
            _ => self.screen.watches_file(path),
        }
    }

    fn can_show(&self, entry: &Entry) -> bool {
        match entry.node {
            Node::Directory { .. } | Node::Link { .. } => true,
            Node::File { contents: Some(digest), .. } => {
                self.objects.size_of(digest).is_some_and(|size| size <= MAX_TEXT_SIZE)
            }
            _ => false,
        }
    }

    fn contents(&self, entry: Option<&Entry>) -> Result<Option<Contents>, Refusal> {
        Ok(match entry.map(|entry| &entry.node) {
            Some(Node::Link { target }) => Some(Contents::link(target.clone())),
            Some(Node::File { mode, contents: Some(digest) }) => {
                Some(Contents::file(*mode, self.objects.read(*digest)?))
            }
            _ => None,
        })
    }
}
