//! The record of one session.

use std::path::Path;

use records::{Digest, escape};
use serde::{Deserialize, Serialize};
use store::{StoredPath, Time, Versioned};

use crate::names::{DraftName, SessionId};
use crate::voucher::Voucher;

/// A longer command is cut short in a message.
const MAX_SHOWN_COMMAND: usize = 60;

/// A command that ran in a project, or an `undo` or a `draft apply` there.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Session {
    /// Its id.
    pub id: SessionId,
    /// Where the project was.
    pub root: StoredPath,
    /// Its command and arguments, with secrets masked.
    pub command: Vec<String>,
    /// The draft that it worked on, in place of the project.
    pub draft: Option<DraftName>,
    /// When it began.
    pub started: Time,
    /// When its last process was dead, or if that is not known, a time by which it was.
    pub ended: Option<Time>,
    /// Its exit status. A session that was killed has none.
    pub status: Option<u8>,
    /// Whether `ended` is the time of its end, and not a later one.
    pub(crate) is_end_known: bool,
    /// When the guard was done with what it had left. An undo or an apply has no such time.
    pub(crate) checked: Option<Time>,
    pub(crate) boot: Option<String>,
    pub(crate) action: Action,
    pub(crate) checkpoint: Option<Checkpoint>,
    /// The full names of the branches that it has set, if it is an apply.
    pub(crate) branches: Vec<String>,
}

impl Versioned for Session {
    const VERSION: u32 = 1;
}

/// What made a session's changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Run,
    Undo(SessionId),
    Apply(DraftName),
}

/// What it takes to undo a session. Paths are from the project's root, where they lie in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub(crate) saved: Saved,
    /// The project's repository, if that lay outside it.
    pub(crate) repository: Option<StoredPath>,
    /// How many files the work tree had.
    pub(crate) files: usize,
    /// The first of the directories and files that were left out.
    pub(crate) left_out: Vec<StoredPath>,
    /// The paths that the config kept every sandbox from writing.
    pub(crate) read_only: Vec<StoredPath>,
    /// One for each other guard whose sandboxes could write the project when it was taken.
    pub(crate) vouchers: Vec<Voucher>,
}

/// An object in the store.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Saved {
    /// The manifest of the tree before a session that has not been compared with it yet.
    Manifest(Digest),
    /// The session's change set.
    Changes(Digest),
}

impl Session {
    /// A session that begins now.
    pub(crate) fn new(id: SessionId, root: &Path, command: Vec<String>, action: Action) -> Self {
        Self {
            id,
            root: StoredPath(root.to_owned()),
            command,
            draft: None,
            started: Time::now(),
            ended: None,
            status: None,
            is_end_known: true,
            checked: None,
            boot: platform::boot_id(),
            action,
            checkpoint: None,
            branches: Vec::new(),
        }
    }

    /// Whether it can be undone.
    pub fn has_checkpoint(&self) -> bool {
        self.checkpoint.is_some()
    }

    pub(crate) fn change_set(&self) -> Option<Digest> {
        match self.checkpoint.as_ref()?.saved {
            Saved::Changes(digest) => Some(digest),
            Saved::Manifest(_) => None,
        }
    }

    /// Whether it is an `undo` or a `draft apply` that was killed, or that failed midway.
    pub(crate) fn is_unfinished(&self) -> bool {
        self.action != Action::Run && self.ended.is_none()
    }

    /// Whether the two may have written the same tree at the same time.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let ends_after = |one: &Self, time| one.ended.unwrap_or(one.started) > time;
        self.id != other.id
            && self.draft == other.draft
            && ends_after(self, other.started)
            && ends_after(other, self.started)
    }

    /// Its command on one line, escaped, and cut short if it is long.
    pub fn short_command(&self) -> String {
        let whole = self.command.join(" ");
        let mut short: String = whole.chars().take(MAX_SHOWN_COMMAND).collect();
        if short.len() < whole.len() {
            short += "...";
        }
        escape(&short)
    }

    /// Its id and its command, for a message.
    pub fn label(&self) -> String {
        let place = self.draft.as_ref().map(|name| format!(", on the draft {name}"));
        format!("{} (`{}`{})", self.id, self.short_command(), place.unwrap_or_default())
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Session>("*/checkpoints/*/sessions/*.json");
    test_fixtures::assert_opens_whole::<Session>("*/checkpoints/*/runs/*.json");
    test_fixtures::assert_opens_whole::<Session>("*/checkpoints/*/running/*/session.json");
}
