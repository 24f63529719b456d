//! The kinds of file that a survey finds. The kind decides how a change to the file is judged.

/// What a file is to the tool that reads it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    /// A tool runs it. The text is the reason that the user is shown.
    Code(&'static str),
    Hook,
    GitConfig,
    /// A `.git` that is a file or a link.
    Pointer,
    /// The file that leads from a linked worktree's git directory to the shared one.
    CommonDir,
    /// The to-do list of a rebase, whose `exec` lines are commands.
    RebaseSteps,
    /// It names the merge strategy of a rebase or a cherry-pick that has stopped.
    Strategy,
}

pub(super) const LINK: FileKind =
    FileKind::Code("it is a link to where tools look for code to run");

pub(crate) const PROGRAM: FileKind =
    FileKind::Code("its directory is on your PATH, where it takes the place of another program");

pub(super) const GRANTED_FILE: FileKind =
    FileKind::Code("a program on the host runs it, or obeys it");
