//! Finds the write grants that are single files and could run code. No walk of a tree comes to
//! them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, NamedFiles};
use store::real_path;

use crate::GuardSpec;
use crate::control_files::ControlFiles;
use crate::tools::tool_directory;
use crate::trees::containing_tree;
use crate::watch_list::{Interest, Matcher, WatchList};

/// The granted files that are watched, and lie in none of `trees`.
pub(crate) fn watched_outside(trees: &[ControlFiles], spec: &GuardSpec) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::new();
    for file in spec.writable.session_paths() {
        if file.is_file() && containing_tree(trees, file).is_none() && is_watched(file, spec) {
            files.insert(file.to_owned());
        }
    }
    files
}

fn is_watched(file: &Path, spec: &GuardSpec) -> bool {
    let watch = spec.watch.clone();
    let list = WatchList { watch, unwatch: spec.unwatch.clone(), ..WatchList::default() };
    let matcher = Matcher::new(Path::new("/"), &list);
    if matcher.is_unwatched(file) {
        return false;
    }
    let is_listed = matches!(matcher.interest(file), Interest::Watched(_));
    (is_listed && !is_data_beside_a_tools_settings(file, spec))
        || is_on_path(file, spec)
        || is_named_by_git(file, spec)
}

/// People keep a server's data with their agent's own files, as in `~/.claude/memory.json`.
fn is_data_beside_a_tools_settings(file: &Path, spec: &GuardSpec) -> bool {
    let Ok(in_home) = file.strip_prefix(real_path(&spec.host.app_dirs.home)) else { return false };
    let is_in_a_tools_directory = in_home.iter().next().and_then(tool_directory).is_some();
    let spelled = in_home.to_string_lossy().to_lowercase();
    let name = spelled.rsplit('/').next().unwrap_or_default();
    let is_data =
        [".db", ".json", ".jsonl", ".sqlite", ".txt"].iter().any(|ending| name.ends_with(ending));
    let is_settings = ["config", "hook", "mcp.", "settings"].iter().any(|word| name.contains(word));
    is_in_a_tools_directory && is_data && !is_settings
}

fn is_on_path(file: &Path, spec: &GuardSpec) -> bool {
    spec.host.search_path.iter().any(|entry| file.parent() == Some(&real_path(entry)))
}

fn is_named_by_git(file: &Path, spec: &GuardSpec) -> bool {
    let work_tree = git_repo::work_tree_above(file).unwrap_or(&spec.root);
    let mut configs = Vec::new();
    if let Some(dirs) = GitDirs::of(work_tree) {
        configs = dirs.configs().to_vec();
    }
    let named = NamedFiles::find(&spec.host.user_configs, &configs, work_tree);
    named.into_paths_beneath(Path::new("/")).iter().any(|path| file.starts_with(path))
}
