//! Shows the Python from which the project's virtual environment was made, wherever that is installed.

use std::path::{Path, PathBuf};

use agent_home::SandboxFiles;
use git_repo::{GitDirs, Index, work_tree_above};
use records::Refusal;
use store::{Links, ReadOnce, real_path};

use crate::policy::made_by_user::Evidence;

const USUAL_NAMES: [&str; 4] = [".venv", "venv", "env", ".env"];
const MAX_LINKS: usize = 8;
const MAX_SETTINGS_SIZE: usize = 64 << 10;

/// Returns a notice for each interpreter that stays outside.
pub(super) fn show_interpreters(
    sandbox: &mut SandboxFiles<'_, '_>,
) -> Result<Vec<String>, Refusal> {
    let project = sandbox.project;
    let root = &project.bases().root;
    let mut environments =
        Vec::from_iter(project.host().env.non_empty("VIRTUAL_ENV").map(PathBuf::from));
    for directory in project.host().directory.ancestors().take_while(|it| it.starts_with(root)) {
        environments.extend(USUAL_NAMES.map(|name| directory.join(name)));
    }

    let mut notices = Vec::new();
    for environment in environments.iter().filter(|it| it.join("pyvenv.cfg").is_file()) {
        let environment = real_path(environment);
        let Some((naming, interpreter)) = base_interpreter(&environment) else { continue };
        let is_in_project = environment.starts_with(root);
        if sandbox.shows(&real_path(&interpreter)) {
            // It may be reached through a link of the host's, such as uv's for a minor version.
            sandbox.toolchains.offer(&interpreter);
            continue;
        }
        let is_users = if is_in_project {
            is_users_choice(&Evidence::of(project), &naming, &interpreter)?
        } else {
            let resolved = confine::resolve(&naming);
            resolved.is_ok_and(|it| project.writable().controlling_path(&it).is_none())
        };
        if !(is_users && sandbox.toolchains.add_python(&interpreter)) && interpreter.exists() {
            let bases = project.bases();
            notices.push(format!(
                "the Python of {} is {}, which stays outside, since a session may have made that link. \
                 If you did, put its directory on PATH, or make the environment again.",
                bases.display_path(&environment),
                bases.display_path(&interpreter)
            ));
        }
    }
    Ok(notices)
}

/// Whether it was the user who had the link or the file `naming` lead to `interpreter`.
fn is_users_choice(
    evidence: &Evidence,
    naming: &Path,
    interpreter: &Path,
) -> Result<bool, Refusal> {
    if evidence.was_named_by_user(interpreter)? {
        return Ok(true);
    }
    if may_be_tracked(naming) || !evidence.is_made_by_user(naming)? {
        return Ok(false);
    }
    evidence.note_named_by_user(interpreter)?;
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
