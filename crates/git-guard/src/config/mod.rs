//! Git's config files.
//!
//! The agent has a private copy of each. Its everyday changes are copied back to the host, and the
//! rest stay private until they are reviewed. The host's changes flow into the copy.
//!
//! - `rules` says which settings can run nothing, and `copy_back` applies that to the agent's copy.
//! - `visible` and `urls` say what a sandbox may see, and `redaction` applies that to the files
//!   that get no private copy.
//! - `private` and `tools_copies` keep the copies, and `host_file` writes the host's file.
//! - `tracker` and `writes` find out who changed the host's file during a session.

pub(crate) mod copy_back;
pub(crate) mod host_file;
pub(crate) mod private;
pub(crate) mod redaction;
pub(crate) mod rules;
pub(crate) mod tools_copies;
pub(crate) mod tracker;
pub(crate) mod urls;
pub(crate) mod visible;
mod writes;

use std::path::Path;

use git_repo::{Changes, Config};
use store::{Contents, real_path};

use self::rules::PathChecks;
use crate::state::journal::Journal;
use crate::state::quarantine::SetAside;

/// Why a change to a git config matters, as a review says it.
pub(crate) const REASON: &str = "git runs the programs that it names";

/// Answers the rules' questions about the paths that one config file names.
pub(crate) struct HostPathChecks<'a> {
    pub(crate) config: &'a Path,
    pub(crate) journal: &'a Journal,
}

impl PathChecks for HostPathChecks<'_> {
    fn is_in_tree(&self, work_tree: &str) -> bool {
        let git = self.config.parent().unwrap_or(self.config);
        real_path(&git.join(work_tree)).starts_with(&self.journal.root.0)
    }

    fn is_guarded_repository(&self, path: &Path) -> bool {
        if !path.is_absolute() {
            return false;
        }
        let Ok(resolved) = confine::resolve(path) else { return false };
        let real = &resolved.real;
        let in_work_tree = real
            .strip_prefix(&self.journal.root.0)
            .is_ok_and(|rest| !rest.iter().any(|name| name == "objects"));
        !resolved.links.iter().any(|link| self.journal.can_write(&link.at))
            && (in_work_tree || !self.journal.can_write(real))
            && (git_repo::is_git_directory(real) || git_repo::is_git_directory(&real.join(".git")))
    }
}

/// The settings in a file. One that is missing, or does not parse, has none.
pub(crate) fn settings_of(contents: Option<&Contents>) -> Config {
    contents.and_then(|contents| Config::parse(&contents.bytes)).unwrap_or_default()
}

/// The changes that a record of git settings holds.
pub(crate) fn all_changes(record: &SetAside) -> Changes {
    settings_of(record.earlier.as_ref()).changes_to(&settings_of(record.contents.as_ref()))
}

/// The changes that a record holds, split by whether they can still be made to some config.
pub(crate) struct SplitChanges {
    pub(crate) applicable: Changes,
    /// The changes to keys that have been given other values since.
    pub(crate) conflicting: Changes,
}

/// Splits the changes in `record` by whether they can still be made to `config`.
pub(crate) fn changes_for(record: &SetAside, config: &Config) -> SplitChanges {
    let earlier = settings_of(record.earlier.as_ref());
    let (applicable, conflicting) = all_changes(record).into_iter().partition(|(key, values)| {
        let now = config.values(key);
        let was = earlier.values(key);
        now == was || now == values || visible::visible_values(key, now) == was
    });
    SplitChanges { applicable, conflicting }
}
