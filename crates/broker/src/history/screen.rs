//! Has the guard judge the changes that `checkpoint` is about to write to the project.

use std::path::Path;

use checkpoint::{Screen, WatchedChange};
use git_guard::{GuardPlan, GuardSpec, Incoming, IncomingChange};
use records::Refusal;

pub(crate) struct GuardScreen(Incoming);

impl GuardScreen {
    /// `copy` is the draft that the changes come from, if they do.
    pub(crate) fn open(spec: GuardSpec, copy: Option<&Path>) -> Result<Box<dyn Screen>, Refusal> {
        Ok(Box::new(Self(Incoming::survey(&GuardPlan::for_session(spec), copy)?)))
    }
}

impl Screen for GuardScreen {
    fn watches_file(&self, path: &Path) -> bool {
        self.0.watches_file(path)
    }

    fn watches_link(&self, path: &Path) -> bool {
        self.0.watches_link(path)
    }

    fn passes(&self, change: &WatchedChange) -> bool {
        self.0.passes(incoming(change))
    }

    fn set_aside(&self, changes: &[WatchedChange]) -> Result<(), Refusal> {
        self.0.set_aside(&changes.iter().map(incoming).collect::<Vec<_>>())
    }
}

fn incoming(change: &WatchedChange) -> IncomingChange<'_> {
    IncomingChange { path: &change.path, now: change.now.as_ref(), wanted: change.wanted.as_ref() }
}
