//! Shows the Python from which the project's virtual environment was made, wherever that is installed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agent_home::SandboxFiles;
use git_repo::{GitDirs, Index, work_tree_above};
use project::ApprovedProject;
use records::Refusal;
use store::{Links, ReadOnce, real_path};

use crate::policy::made_by_user::{is_made_by_user, note_named_by_user, was_named_by_user};

const USUAL_NAMES: [&str; 4] = [".venv", "venv", "env", ".env"];
/// The search for environments goes no further than this many directories at each level.
const MAX_DIRECTORIES: usize = 256;
const MAX_LINKS: usize = 8;
const MAX_SETTINGS_SIZE: usize = 64 << 10;

/// Returns a notice for each interpreter that stays outside.
pub(super) fn show_interpreters(
    sandbox: &mut SandboxFiles<'_, '_>,
) -> Result<Vec<String>, Refusal> {
    let project = sandbox.project;
    let mut notices = Vec::new();
    for environment in find_environments(project) {
        let Some((naming, interpreter)) = base_interpreter(&environment) else { continue };
        if sandbox.shows(&real_path(&interpreter)) {
            // It may be reached through a link of the host's, such as uv's for a minor version.
            sandbox.toolchains.offer(&interpreter);
            continue;
        }
        if !interpreter.exists() {
            continue;
        }
        let reason = if !is_users_choice(project, &naming, &interpreter)? {
            "a session may have made that link. If you did, put its directory on PATH, or delete the \
             environment and make it again while no session runs"
        } else if sandbox.toolchains.add_python(&interpreter) {
            continue;
        } else {
            "it has no library beside it. To bring it, put its directory on PATH"
        };
        notices.push(format!(
            "the Python of {} is {}, which stays outside, since {reason}.",
            project.bases().display_path(&environment),
            project.bases().display_path(&interpreter)
        ));
    }
    Ok(notices)
}

/// The real paths of the active environment, of any in the project's first two levels, and of those
/// with a usual name in the third or on the way to the working directory.
fn find_environments(project: &ApprovedProject) -> BTreeSet<PathBuf> {
    let root = &project.bases().root;
    let mut candidates =
        Vec::from_iter(project.host().env.non_empty("VIRTUAL_ENV").map(PathBuf::from));
    for directory in project.host().directory.ancestors().take_while(|it| it.starts_with(root)) {
        candidates.extend(USUAL_NAMES.map(|name| directory.join(name)));
    }
    let first_level = subdirectories(std::slice::from_ref(root));
    let second_level = subdirectories(&first_level);
    for directory in &second_level {
        candidates.extend([directory.join(".venv"), directory.join("venv")]);
    }
    candidates.extend(first_level.into_iter().chain(second_level));
    candidates.retain(|candidate| candidate.join("pyvenv.cfg").is_file());
    candidates.iter().map(|environment| real_path(environment)).collect()
}

fn subdirectories(parents: &[PathBuf]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for parent in parents {
        // The sandbox could not use an environment in a directory that cannot be listed.
        let Ok(entries) = parent.read_dir() else { continue };
        for entry in entries.flatten() {
            let is_skipped = [".git", "node_modules"].iter().any(|name| entry.file_name() == *name);
            if !is_skipped && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                found.push(entry.path());
            }
            if found.len() == MAX_DIRECTORIES {
                return found;
            }
        }
    }
    found
}

/// Whether it was the user who had the link or the file `naming` lead to `interpreter`.
fn is_users_choice(
    project: &ApprovedProject,
    naming: &Path,
    interpreter: &Path,
) -> Result<bool, Refusal> {
    if was_named_by_user(project, interpreter)? {
        return Ok(true);
    }
    if !naming.starts_with(&project.bases().root) {
        let resolved = confine::resolve(naming);
        return Ok(resolved.is_ok_and(|it| project.writable().controlling_path(&it).is_none()));
    }
    if may_be_tracked(naming) || !is_made_by_user(project, naming)? {
        return Ok(false);
    }
    note_named_by_user(project, interpreter)?;
    Ok(true)
}

/// The user's git writes a tracked file, whoever has committed it.
fn may_be_tracked(file: &Path) -> bool {
    let Some(work_tree) = work_tree_above(file) else { return false };
    let Some(index) = GitDirs::of(work_tree).and_then(|dirs| Index::read(&dirs)) else {
        return true;
    };
    file.strip_prefix(work_tree).is_ok_and(|relative| index.get(relative).is_some())
}

/// The interpreter that `environment` runs, after the link or the file in it that names that.
fn base_interpreter(environment: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut link = real_path(&environment.join("bin")).join("python");
    for _ in 0..MAX_LINKS {
        let Ok(target) = link.read_link() else { break };
        let next = link.with_file_name(&target);
        if target.components().count() > 1 {
            return Some((link, next));
        }
        link = next;
    }

    // `venv --copies` has a copy of the program, which finds its library through this file.
    let settings = environment.join("pyvenv.cfg");
    let file = ReadOnce::open(&settings, Links::Refuse, MAX_SETTINGS_SIZE).ok()??;
    let text = String::from_utf8_lossy(file.bytes()).into_owned();
    let mut values = text.lines().filter_map(|line| line.split_once('='));
    let (_, home) = values.find(|(key, _)| key.trim() == "home")?;
    Some((settings, Path::new(home.trim()).join("python3")))
}
