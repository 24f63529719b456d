//! Tells a checkpoint what the guard knows of a project's running or killed sessions.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use records::{Digest, Refusal};
use store::{FileId, PrivateDir, StoredPath};

use crate::GuardHost;
use crate::server::all_servers;
use crate::state::journal::Journal;
use crate::state::sessions;
use crate::state::tree::Tree;
use crate::tools::checkouts_in;

/// What the sandboxes that share one journal can and cannot have written. Paths are real ones.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// The files and directories that a mount has kept them from.
    pub out_of_reach: Vec<PathBuf>,
    /// The paths beneath those that they have changed all the same, or could have.
    pub exceptions: Vec<PathBuf>,
    /// The watched files as they were at launch, or have since been accepted.
    pub trusted_files: Vec<(PathBuf, Digest)>,
    /// Those of them that the user has kept in a review. Only [`Reach::of_sessions`] has any.
    pub kept_files: Vec<(PathBuf, Digest)>,
}

impl Reach {
    /// That of the project's sessions, from their start until the last one has been checked.
    pub fn of_sessions(host: &GuardHost, root: &Path) -> Result<Option<Self>, Refusal> {
        let tree = Tree::open(host, root)?;
        let Some(mut reach) = Journal::load(&tree)?.map(Self::from_journal) else {
            return Ok(None);
        };
        let quarantine = tree.quarantine()?;
        reach.kept_files = reach.trusted_files.clone();
        reach.kept_files.retain(|(path, digest)| quarantine.is_kept(path, Some(*digest)));
        Ok(Some(reach))
    }

    /// That of the project's sessions, and of each MCP server that writes there with no session.
    pub fn of_all(host: &GuardHost, root: &Path) -> Result<Vec<Self>, Refusal> {
        let tree = Tree::open(host, root)?;
        let mut journals = Vec::from_iter(Journal::load(&tree)?);
        for server in git_repo::children(&all_servers(&host.app_dirs)) {
            if server.join(tree.project.name()).is_dir()
                && let Some(server) = PrivateDir::open(&server)?
            {
                journals.extend(Journal::load(&Tree::open_for_server(
                    host,
                    root,
                    &Arc::new(server),
                )?)?);
            }
        }
        Ok(journals.into_iter().map(Self::from_journal).collect())
    }

    fn from_journal(journal: Journal) -> Self {
        let mut reach = Self::default();
        for (StoredPath(path), identity) in journal.protected {
            // A sandbox can move the directories above a private copy, and so take the host's
            // directory from its place. Those above a file are pinned.
            if journal.copied.contains_key(&*path) && FileId::at(&path) != Some(identity) {
                continue;
            }
            reach.exceptions.extend(checkouts_in(&path).map(|name| path.join(name)));
            reach.out_of_reach.push(path);
        }
        reach.exceptions.extend(journal.delivered.into_keys().map(|path| path.0));
        for (StoredPath(path), original) in journal.files {
            reach.trusted_files.extend(original.digest.map(|digest| (path, digest)));
        }
        reach
    }
}

/// Waits until the sandboxes of the killed session `id` are dead, and returns when they died, if its
/// shim has noted that. It is not known any more once the guard has checked the project.
pub fn time_of_death(
    host: &GuardHost,
    root: &Path,
    id: &str,
) -> Result<Option<SystemTime>, Refusal> {
    Ok(sessions::time_of_death(&Tree::open(host, root)?, id)?.map(SystemTime::from))
}
