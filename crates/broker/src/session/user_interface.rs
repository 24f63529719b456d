//! The ways in which a session reaches the user.

use std::sync::Arc;

use snapshot::ShowProgress;

use crate::guard::AskAbout;

/// How a session reaches the user. All the text that it is given is escaped.
pub struct UserInterface<'a> {
    /// Shows a warning that every such session repeats, so that the user may silence it.
    pub warn: &'a dyn Fn(&str),
    /// Shows what must not be missed: a failure, a connection that waits for the user, or something
    /// that is said only once. It must write to standard error.
    pub alert: Arc<dyn Fn(&str) + Send + Sync>,
    /// Shows how far the copy or the check of a snapshot has got.
    pub show_progress: ShowProgress<'a>,
    /// Asks about the changes that are about to be set aside, if there is somebody to ask.
    pub ask: Option<AskAbout<'a>>,
}
