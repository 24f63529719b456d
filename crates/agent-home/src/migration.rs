//! Splits the one private home that a project once had for all its commands.
//!
//! Each agent's state moves to a home of its own. That home also gets a copy of the other files,
//! which stay where they are.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use config_layers::Profile;
use records::{Refusal, wildcard_matches};
use store::{HostileDir, NoFollowPath, PrivateDir, real_path};

use crate::layout::{AGENTS_HOMES, CACHES, PLAIN_HOME};

/// The homes are made under this name, so that a migration that is cut short is taken up again.
const UNFINISHED: &str = "homes.new";
/// A file or a tree at the top of the home is copied only if it is within these two limits.
const MAX_ENTRIES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;

/// Makes the directory of the agents' homes. From then on, nothing in the plain home reaches them.
pub(crate) fn split_home(project_data: &PrivateDir) -> Result<PrivateDir, Refusal> {
    let old_home = real_path(project_data.path()).join(PLAIN_HOME);
    if old_home.exists() {
        let _span = tracing::debug_span!("split the old private home").entered();
        let homes = project_data.create_child(UNFINISHED)?;
        // This reopens the old home if a sandbox has closed it.
        project_data.hostile_child(PLAIN_HOME)?;
        for profile in Profile::all()? {
            for path in state_of(&profile, &old_home) {
                let new_home = real_path(homes.create_child(&profile.name)?.path());
                move_between(&old_home, &new_home, &path)
                    .map_err(Refusal::io(format!("move {:?}", old_home.join(&path))))?;
            }
        }
        for agent in homes.names()? {
            let new_home = real_path(homes.path()).join(agent);
            for path in small_trees(&old_home) {
                copy(&old_home, &new_home, &path)
                    .map_err(Refusal::io(format!("copy {:?}", old_home.join(&path))))?;
            }
        }
        project_data.rename(UNFINISHED, AGENTS_HOMES)?;
    }
    project_data.create_child(AGENTS_HOMES)
}

/// The agent's own files and directories, from the top of `home`. None is reached through a link.
fn state_of(profile: &Profile, home: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for pattern in &profile.state {
        let parent = pattern.parent().unwrap_or(Path::new(""));
        let name = pattern.file_name().unwrap_or_default().to_string_lossy();
        let matches = |path: &PathBuf| {
            wildcard_matches(&name, path.file_name().unwrap_or_default().as_encoded_bytes())
        };
        found.extend(children(home, parent).into_iter().filter(matches));
    }
    found
}

/// Moves `path` from the home `from` to the same place in the home `to`, following no link.
fn move_between(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let source = NoFollowPath::open(&from.join(path))?;
    let destination = NoFollowPath::create_parents(&to.join(path))?;
    source.rename_to(&destination)
}

/// Every path in each tree at the top of `home` that is within the limits, parents first. Caches
/// are left out, since they will be shared.
fn small_trees(home: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for top in children(home, Path::new("")) {
        let mut tree = Vec::new();
        let mut bytes = 0;
        let mut pending = vec![top];
        while tree.len() <= MAX_ENTRIES
            && let Some(path) = pending.pop()
        {
            let Ok(metadata) = home.join(&path).symlink_metadata() else { continue };
            if !CACHES.iter().any(|cache| path == Path::new(cache)) {
                bytes += metadata.len().min(MAX_BYTES + 1);
                pending.extend(children(home, &path));
                tree.push(path);
            }
        }
        if tree.len() <= MAX_ENTRIES && bytes <= MAX_BYTES {
            all.append(&mut tree);
        }
    }
    all
}

/// Copies one file or link from the home `from` to the home `to`, or makes one directory there. No
/// sandbox has had `to` yet.
fn copy(from: &Path, to: &Path, path: &Path) -> io::Result<()> {
    let source = from.join(path);
    let destination = to.join(path);
    let has_real_parent =
        destination.parent().is_some_and(|parent| HostileDir::open(parent).is_ok());
    if !has_real_parent || destination.symlink_metadata().is_ok() {
        return Ok(());
    }
    if HostileDir::open(&source).is_ok() {
        return DirBuilder::new().mode(0o700).create(destination);
    }
    // A socket or a FIFO has nothing to copy. What cannot be read is still in the old home.
    let Ok(Some(contents)) = NoFollowPath::read_at(&source, MAX_BYTES as usize) else {
        return Ok(());
    };
    if contents.is_link() {
        return std::os::unix::fs::symlink(OsStr::from_bytes(&contents.bytes), destination);
    }
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(contents.mode & 0o777);
    options.open(destination)?.write_all(&contents.bytes)
}

/// The entries of a directory in `home`, by their paths from its top. A link has none.
fn children(home: &Path, directory: &Path) -> Vec<PathBuf> {
    let path = home.join(directory);
    if HostileDir::open(&path).is_err() {
        return Vec::new();
    }
    match fs::read_dir(&path) {
        Ok(entries) => entries.flatten().map(|entry| directory.join(entry.file_name())).collect(),
        Err(error) => {
            tracing::debug!(?path, %error, "could not list a directory of the old private home");
            Vec::new()
        }
    }
}
