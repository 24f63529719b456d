//! Makes git work in a draft, which has a copy of each repository's state and borrows its objects.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use git_repo::{Changes, Key, edit_config};
use records::Refusal;

use super::copy::{Copier, StandIn};
use crate::entry::{Files, LeftOut, NEW_FILE_MODE};
use crate::git::read_small_file;
use crate::manifest::Manifest;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::tree::{self, Location};

/// The git directories whose objects `manifest` leaves out.
pub(super) fn git_directories(manifest: &Manifest) -> Vec<TreePath> {
    let mut found = Vec::new();
    for (path, directory) in &manifest.directories {
        if directory.listing == Err(LeftOut::GitObjects) && !path.as_path().ends_with("lfs/objects")
        {
            found.extend(path.parent());
        }
    }
    found
}

/// Adds to `stand_ins` the config that each of `git_directories` gets in a draft.
pub(super) fn adjust_configs(
    git_directories: &[TreePath],
    files: &Files,
    objects: &Objects,
    stand_ins: &mut BTreeMap<TreePath, StandIn>,
) -> Result<(), Refusal> {
    for git in git_directories {
        // Each copy has a new inode and ctime, so git would otherwise read every file again.
        let mut changes = Changes::from([
            (Key::new("core", None, "checkstat"), vec!["minimal".into()]),
            (Key::new("core", None, "trustctime"), vec!["false".into()]),
        ]);
        if git.is_outside_project() {
            // This setting names the project's real path. Git finds the work tree without it.
            changes.insert(Key::new("core", None, "worktree"), Vec::new());
        }
        let path = git.join("config");
        let text = match stand_ins.get(&path) {
            Some(StandIn::Closed) => continue,
            Some(StandIn::Text(text)) => text.clone(),
            None if files.get(&path).is_some_and(|entry| entry.contents().is_some()) => {
                read_small_file(files.get(&path), objects)?
            }
            None => continue,
        };
        stand_ins.insert(path, StandIn::Text(edit_config(&text, &changes).unwrap_or(text)));
    }
    Ok(())
}

/// Each `.git` file that would lead out of a draft which lies at a path of its own, with the git
/// directory that it leads to in the project.
pub(super) fn find_pointers(
    project: &Location,
    files: &Files,
    objects: &Objects,
) -> Result<Vec<(TreePath, TreePath)>, Refusal> {
    let mut pointers = Vec::new();
    for (path, entry) in files.iter().filter(|(path, _)| path.name() == b".git") {
        let text = read_small_file(Some(entry), objects)?;
        let directory = project.real_path(&path.parent().unwrap_or_default());
        let Some(target) = git_repo::gitfile_target(&directory, &text) else { continue };
        let target = TreePath::in_project(&project.root, &target);
        let is_absolute = text.starts_with(b"gitdir: /");
        if files.contains_key(&target) && (is_absolute || target.is_outside_project()) {
            pointers.push((path.clone(), target));
        }
    }
    Ok(pointers)
}

/// Makes the `.git` file at `path` lead to `git_directory`, unless the agent has removed it.
pub(super) fn point_to(
    copier: &Copier<'_>,
    path: &TreePath,
    git_directory: &Path,
) -> io::Result<()> {
    let text = [b"gitdir: ", git_directory.as_os_str().as_encoded_bytes(), b"\n"].concat();
    let found = copier.draft.open_directory(&path.parent().unwrap_or_default());
    match found.and_then(|directory| copier.draft.open_file(directory, path)) {
        Ok(_) => copier.replace_file(path, NEW_FILE_MODE, &text),
        Err(errno) if tree::is_gone(errno) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Has the repository `git` look for objects in `borrowed` too, unless the agent has removed it.
pub(super) fn borrow_objects(
    copier: &Copier<'_>,
    git: &TreePath,
    borrowed: &Path,
) -> io::Result<()> {
    let objects = git.join("objects");
    let prepared = copier.draft.open_directory(&objects).and_then(|_| {
        copier.create_directories(&objects.join("pack"))?;
        copier.create_directories(&objects.join("info"))
    });
    match prepared {
        Ok(_) => {
            let text = [borrowed.as_os_str().as_encoded_bytes(), b"\n"].concat();
            copier.replace_file(&objects.join("info/alternates"), NEW_FILE_MODE, &text)
        }
        Err(errno) if tree::is_gone(errno) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
