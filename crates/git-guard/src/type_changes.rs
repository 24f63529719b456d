//! Undoes a change of type at a repository's hook or config: it moves the new entry away, and puts
//! the original back.
//!
//! Where nothing is read-only, a sandbox can put a directory in a hook's place, or a file in that
//! of the directory of hooks. The check reads and replaces only files, so this comes before it.

use std::path::{Path, PathBuf};

use records::Refusal;
use store::{FileId, NoFollowPath, StoredPath};

use crate::files::Writer;
use crate::state::journal::Journal;
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;

/// Undoes each such change that a sandbox may have made. Call it under the tree's lock. Returns
/// messages for the user.
pub(crate) fn undo_type_changes(
    tree: &Tree,
    journal: &Journal,
    sandboxes: SandboxState,
) -> Result<Vec<String>, Refusal> {
    let mut messages = Vec::new();
    for repository in &journal.repositories {
        let git = &repository.common.0;
        if repository.identity.is_some_and(|identity| FileId::at(git) != Some(identity)) {
            continue;
        }
        let originals = writable_originals(git, journal);
        let mut has_moved_any = false;
        for path in &originals {
            let Some(entry) = wrong_type_entry(path, git) else { continue };
            let is_the_users = sandboxes == SandboxState::AllDead
                && rustix::fs::lstat(entry).is_ok_and(|stat| journal.changed_after_death(&stat));
            if !is_the_users {
                messages.push(move_away(entry, git)?);
                has_moved_any = true;
            }
        }
        // Every missing file is put back. The move has changed the directory's ctime, so the check
        // would take a deletion there for the user's own.
        if has_moved_any {
            restore_missing(tree, journal, &originals)?;
        }
    }
    Ok(messages)
}

/// The hooks and the config that the git directory `git` had at launch, and that no mount covers.
fn writable_originals<'a>(git: &Path, journal: &'a Journal) -> Vec<&'a Path> {
    let hooks = git.join("hooks");
    let from_hooks = journal.files.range(StoredPath(hooks.clone())..).map(|(path, _)| &*path.0);
    let mut paths: Vec<&Path> = from_hooks.take_while(|path| path.starts_with(&hooks)).collect();
    for name in ["config", "config.worktree"] {
        paths.extend(journal.files.get_key_value(&*git.join(name)).map(|(path, _)| &*path.0));
    }
    paths.retain(|path| !path.ancestors().any(|above| journal.protected.contains_key(above)));
    paths
}

/// The first entry from `git` down to `path` that has the wrong type: a directory at `path` itself,
/// or anything but a directory above it.
fn wrong_type_entry<'a>(path: &'a Path, git: &Path) -> Option<&'a Path> {
    let steps: Vec<&Path> = path.ancestors().take_while(|above| *above != git).collect();
    for step in steps.into_iter().rev() {
        let is_directory = step.symlink_metadata().ok()?.is_dir();
        if is_directory == (step == path) {
            return Some(step);
        }
    }
    None
}

/// Renames `entry` to a name that git ignores. It stays in the git directory, because a rename
/// cannot leave the file system.
fn move_away(entry: &Path, git: &Path) -> Result<String, Refusal> {
    let destination: PathBuf = git.join(format!("set-aside-{}", store::random_name()?));
    let rename = || NoFollowPath::open(entry)?.rename_to(&NoFollowPath::open(&destination)?);
    // Moving a directory needs the right to write it.
    if entry.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        let regained = platform::restore_access(rustix::fs::CWD, entry, rustix::fs::Mode::RWXU);
        regained.map_err(Refusal::io(format!("open {entry:?}")))?;
    }
    rename().map_err(Refusal::io(format!("set {entry:?} aside")))?;
    Ok(format!(
        "{entry:?} was replaced during the session, and is back. What stood there is now {destination:?}."
    ))
}

fn restore_missing(tree: &Tree, journal: &Journal, paths: &[&Path]) -> Result<(), Refusal> {
    let blobs = tree.blobs()?;
    let writer = Writer::new(tree, paths.len())?;
    for path in paths.iter().filter(|path| path.symlink_metadata().is_err()) {
        if let Some(original) = journal.original(path, &blobs) {
            writer.replace(path, None, Some(&original))?;
        }
    }
    writer.finish()
}
