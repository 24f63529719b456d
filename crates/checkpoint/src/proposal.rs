//! What the user is shown before an `undo` or a `draft apply`, and after it. All text is escaped.

use records::Refusal;

use crate::names::SessionId;
use crate::plan::Plan;

/// What a command would do.
#[derive(Debug)]
pub struct Proposal {
    /// The session or the draft that it is about, as a part of a sentence.
    pub subject: String,
    /// A line for each path that would change.
    pub files: Vec<String>,
    /// A line for each change to git's state.
    pub git: Vec<String>,
    /// What else the user should know, as sentences.
    pub notes: Vec<String>,
    /// The refusal for the paths that an undo would leave, because they have changed since.
    pub conflict: Option<Refusal>,
    pub(crate) plan: Plan,
    /// Whether it would add a branch, or set something aside for review.
    pub(crate) has_other_work: bool,
}

impl Proposal {
    /// Whether it would change nothing.
    pub fn is_empty(&self) -> bool {
        self.plan.steps.is_empty() && !self.has_other_work
    }
}

/// What a command has done.
#[derive(Debug)]
pub struct Outcome {
    /// The session that it is on record as. There is none if no file or branch was to be changed.
    pub session: Option<SessionId>,
    /// What the user should know, as sentences.
    pub notes: Vec<String>,
    /// Why some of it was not done.
    pub failure: Option<Refusal>,
}
