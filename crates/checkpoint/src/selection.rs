//! Which session, and which of its paths, the user has named.

use std::path::{Path, PathBuf};

use records::{Code, Refusal};

use crate::path::{Subtrees, TreePath};
use crate::session::Session;

/// What the user typed after `diff` or `undo`.
#[derive(Debug, Default, Clone)]
pub struct Selection {
    /// A session's id, or the start of one. With none, it is the last to end of those with a checkpoint.
    pub session: Option<String>,
    /// Absolute paths in the project. With none, it is all of the project.
    pub paths: Vec<PathBuf>,
}

/// The paths that a command is limited to.
#[derive(Debug, Default)]
pub(crate) struct PathFilter {
    named: Vec<TreePath>,
    subtrees: Subtrees,
}

impl PathFilter {
    /// `repository` is the project's, if that lies outside it.
    pub(crate) fn new(
        root: &Path,
        repository: Option<&Path>,
        paths: &[PathBuf],
    ) -> Result<Self, Refusal> {
        let mut named = Vec::new();
        for path in paths {
            if !path.starts_with(root) && !repository.is_some_and(|top| path.starts_with(top)) {
                let cause = format!("{path:?} is outside the project, {root:?}");
                return Err(Refusal::new(Code::Usage, cause, "Name a path in the project."));
            }
            named.push(TreePath::in_project(root, path));
        }
        Ok(Self { subtrees: named.iter().cloned().collect(), named })
    }

    pub(crate) fn selects_all(&self) -> bool {
        self.named.is_empty()
    }

    pub(crate) fn selects(&self, path: &TreePath) -> bool {
        self.selects_all() || self.subtrees.covers(path)
    }

    /// Whether a named path lies beneath `directory`.
    pub(crate) fn leads_through(&self, directory: &TreePath) -> bool {
        self.subtrees.has_any_in(directory)
    }

    /// Whether the user has named a git directory that holds `path`, or something in one.
    pub(crate) fn names_git_file(&self, path: &TreePath) -> bool {
        self.named.iter().any(|named| named.is_gits() && path.starts_with(named))
    }
}

/// The one of `sessions` whose id starts with `typed`.
pub(crate) fn find_session<'a>(
    sessions: impl Iterator<Item = &'a Session>,
    typed: &str,
) -> Result<&'a Session, Refusal> {
    let matching: Vec<&Session> = sessions.filter(|session| session.id.matches(typed)).collect();
    let cause = match matching.as_slice() {
        [session] if session.has_checkpoint() => return Ok(session),
        [session] => {
            return Err(no_checkpoint(format!(
                "the session {} has no checkpoint",
                session.label()
            )));
        }
        [] => format!("this project has no session {typed:?}"),
        _ => format!("{typed:?} is the start of several sessions' ids"),
    };
    Err(Refusal::new(Code::SessionInvalid, cause, "`airlock status --all` lists the sessions."))
}

/// The refusal for a project in which no session has a checkpoint.
pub(crate) fn no_session_with_checkpoint(root: &Path) -> Refusal {
    no_checkpoint(format!("no session in {root:?} has a checkpoint"))
}

fn no_checkpoint(cause: String) -> Refusal {
    let remedy = "One is taken under an agent's profile, and with `airlock run --checkpoint`.";
    Refusal::new(Code::SessionInvalid, cause, remedy)
}
