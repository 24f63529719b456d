//! Tells work from what tools keep for themselves, by name. Pure.
//!
//! Every path here starts at the top of its area. In doubt, a thing is work: a needless line at exit
//! costs less than a lost file.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::generated;
use super::tree::{Entry, EntryKind};

/// A directory that holds one of these can be rebuilt: a tagged cache, or an environment of
/// Python's or conda's.
pub(super) const CACHE_MARKERS: &[&str] = &["CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];

/// The ends of paths that are caches wherever they are. Of `.git`, these are the parts that change
/// when a repository is only read, or that change only along with a ref.
const CACHES: &[&str] = &[
    ".DS_Store",
    ".cache",
    ".git/FETCH_HEAD",
    ".git/index",
    ".git/objects",
    ".gradle",
    ".npm",
    ".pnpm-store",
    "__pycache__",
    "node_modules",
];

/// Where tools keep things in a home directory, other than under a name that starts with a dot.
const TOOLS_IN_HOME: &[&str] =
    &["Library", "R", "go/bin", "go/pkg", "nltk_data", "perl5", "scikit_learn_data", "snap"];

/// Directories of a home in which each entry is some tool's, even if one of them is the project.
const HOLD_TOOLS_SETTINGS: &[&str] =
    &["", ".cache", ".claude", ".codex", ".config", ".local", ".local/share", ".local/state"];

/// Files in `/tmp` that take a command's output for a moment.
const SCRATCH_EXTENSIONS: &[&str] = &["err", "log", "out", "pid", "tmp"];

/// What a session's umask does to a file that is made in the ordinary way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Umask {
    /// Its group, or everyone, can read it.
    Open,
    /// Only its owner can.
    OwnerOnly,
}

/// Whether `path` is a cache, at whatever depth.
pub(super) fn is_cache(path: &Path) -> bool {
    CACHES.iter().any(|end| path.ends_with(end)) || is_one_of(path, &["go/bin", "go/pkg"])
}

/// Whether a tool or an agent keeps `path` in the home for itself. `beside_project` is the
/// directory that holds the project, if the home does.
pub(super) fn is_a_tools_in_home(path: &Path, beside_project: Option<&Path>) -> bool {
    if is_cache(path) {
        return true;
    }
    // A project can lie in a tool's directory, and `../second-project` is work there too.
    if let Some(parent) = beside_project
        && !is_one_of(parent, HOLD_TOOLS_SETTINGS)
        && path.starts_with(parent)
    {
        return false;
    }
    let is_hidden = path.as_os_str().as_encoded_bytes().starts_with(b".");
    is_hidden || TOOLS_IN_HOME.iter().any(|place| path.starts_with(place))
}

/// Whether `path` in a temporary directory is a tool's cache, or has a name that a program made up.
pub(super) fn is_a_tools_in_tmp(path: &Path, entry: &Entry, umask: Umask) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if is_cache(path) || generated::is_a_known_tools(&name) || generated::has_unique_id(&name) {
        return true;
    }
    // `mkstemp` and `mkdtemp` shut other users out. With the usual umask, little else does.
    let looks_random = umask == Umask::Open && generated::has_random_part(&name);
    entry.is_owner_only && (looks_random || generated::has_a_known_shape(&name))
}

/// Whether `path` in a temporary directory is a scratch file, such as `x` or `build.log`.
pub(super) fn is_scratch(path: &Path, entry: &Entry) -> bool {
    let is_one_letter = path.file_name().is_some_and(|name| name.len() == 1);
    let extension = path.extension().unwrap_or_default();
    let takes_output = SCRATCH_EXTENSIONS.iter().any(|it| extension == *it);
    entry.kind == EntryKind::File && (is_one_letter || takes_output)
}

fn is_one_of(path: &Path, list: &[&str]) -> bool {
    list.iter().any(|it| path == Path::new(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_has_tools_directories_and_work() {
        let is_a_tools = |path: &str, beside_project: &str| {
            is_a_tools_in_home(Path::new(path), Some(Path::new(beside_project)))
        };
        for path in [".npm", ".claude.json", ".installed", "go/pkg", "Library", "node_modules"] {
            assert!(is_a_tools(path, ""), "{path}");
        }
        for path in ["notes.md", "go", "go/src", "Results", "code/.second", "Library.md"] {
            assert!(!is_a_tools(path, ""), "{path}");
        }
        assert!(is_a_tools(".config/gh", ".config"));
        assert!(is_a_tools(".codex/sessions", ".codex/worktrees/1"));
        assert!(!is_a_tools(".codex/worktrees/1/second", ".codex/worktrees/1"));
    }
}
