//! The objects that the project's repository borrows from others, as `git clone --reference` arranges.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, Repository, is_git_directory, read_file};
use records::Refusal;
use store::{PrivateDir, WritablePaths, file_name_for_path};

use super::made_by_user::Evidence;

/// In the data directory. It has an empty file for each directory of objects that a sandbox may have
/// named. Git hands such a name on to each local clone, where the file would seem to be the user's.
const NAMED_BY_SANDBOX: &str = "named-by-sandbox";
/// Git's own limit on alternates that have alternates.
const MAX_DEPTH: usize = 5;
const MAX_ALTERNATES: usize = 64;

/// The directories of objects that lie outside the project, as the repository spells them.
#[derive(Debug, Default)]
pub(crate) struct Alternates {
    /// Those that may be read.
    pub(crate) shown: Vec<PathBuf>,
    /// Those that a sandbox may have named.
    pub(crate) withheld: Vec<PathBuf>,
}

impl Alternates {
    /// Also puts on record what a sandbox may have named. So call it at the end of a session too.
    pub(crate) fn find(evidence: &Evidence, writable: &WritablePaths) -> Result<Self, Refusal> {
        let root = &evidence.root;
        let mut alternates = Self::default();
        let Some(GitDirs { common, .. }) = GitDirs::of(root) else { return Ok(alternates) };
        let is_projects = |path: &Path| writable.session_paths().any(|it| path.starts_with(it));
        if !is_projects(&common) {
            return Ok(alternates);
        }

        let mut repositories = vec![common.clone()];
        if common.join("modules").is_dir() {
            let all = Repository::with_submodules(&common, root);
            repositories = all.into_iter().map(|repository| repository.common).collect();
        }
        let mut pending: Vec<_> = repositories.iter().map(|it| (it.join("objects"), 0)).collect();
        while let Some((objects, depth)) = pending.pop() {
            let file = objects.join("info/alternates");
            for path in listed_in(&file, &objects) {
                let Ok(resolved) = writable.resolve_safely(&path) else { continue };
                let is_objects = resolved.real.ends_with("objects")
                    && resolved.real.parent().is_some_and(is_git_directory);
                let is_full = alternates.shown.len() + alternates.withheld.len() >= MAX_ALTERNATES;
                if !is_objects || is_projects(&resolved.real) || is_full || depth > MAX_DEPTH {
                    continue;
                }
                if is_users_choice(evidence, writable, &file, &resolved.real)? {
                    alternates.shown.push(path);
                    pending.push((resolved.real, depth + 1));
                } else {
                    alternates.withheld.push(resolved.real);
                }
            }
        }
        Ok(alternates)
    }
}

fn is_users_choice(
    evidence: &Evidence,
    writable: &WritablePaths,
    file: &Path,
    target: &Path,
) -> Result<bool, Refusal> {
    let Ok(resolved) = confine::resolve(file) else { return Ok(false) };
    if evidence.was_named_by_user(target)? {
        return Ok(true);
    }
    let marks = PrivateDir::create(&evidence.app_dirs.data)?.create_child(NAMED_BY_SANDBOX)?;
    let mark = file_name_for_path(target);
    if marks.path().join(&mark).exists() {
        return Ok(false);
    }
    let is_users = writable.controlling_path(&resolved).is_none()
        || (resolved.links.is_empty() && evidence.is_made_by_user(file)?);
    if is_users {
        evidence.note_named_by_user(target)?;
    } else {
        marks.write(&mark, b"")?;
    }
    Ok(is_users)
}

/// The paths in an `alternates` file. A relative one starts from `objects`.
fn listed_in(file: &Path, objects: &Path) -> Vec<PathBuf> {
    let bytes = read_file(file).unwrap_or_default();
    let lines = bytes.split(|byte| *byte == b'\n').take(MAX_ALTERNATES);
    let paths = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
    let absolute = |line: &[u8]| match Path::new(OsStr::from_bytes(line)) {
        path if path.is_absolute() => path.to_owned(),
        relative => store::real_path(&objects.join(relative)),
    };
    paths.map(absolute).collect()
}
