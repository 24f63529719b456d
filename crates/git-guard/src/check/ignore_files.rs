//! Finds the untracked `.gitignore` files that hide themselves. `git status` then shows no sign of
//! them, or of the files that they hide.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, Index};
use globset::Glob;
use store::Time;

use super::Check;
use crate::report::{describe_ignore_files, name_in};

/// Tools write such a file into the directories that they make. These are their usual names, apart
/// from those that start with a dot.
const OUTPUT_DIRECTORIES: &str =
    "__pycache__ build dist htmlcov node_modules out site-packages target vendor venv";

/// A directory with one of these files is a tool's own, whatever its name.
const OUTPUT_MARKERS: &[&str] =
    &["CACHEDIR.TAG", "CMakeCache.txt", "conda-meta", "meson-info", "pyvenv.cfg"];

impl Check<'_> {
    /// Returns a message for each work tree that has gained such a file since the launch.
    pub(crate) fn report_ignore_files(&self) -> Vec<String> {
        let mut by_work_tree: BTreeMap<&Path, Vec<&PathBuf>> = BTreeMap::new();
        for file in &self.found.ignore_files {
            let is_new = rustix::fs::lstat(file)
                .is_ok_and(|stat| Time::changed(&stat).may_be_since(self.journal.since));
            if is_new
                && git_repo::read_file(file).is_some_and(|bytes| hides_itself(&bytes))
                && let Some(work_tree) = git_repo::work_tree_above(file)
            {
                by_work_tree.entry(work_tree).or_default().push(file);
            }
        }
        let mut lines = Vec::new();
        for (work_tree, mut files) in by_work_tree {
            let dirs = GitDirs::of(work_tree);
            let dirs = dirs.filter(|dirs| self.journal.may_read_repository(&dirs.common));
            let Some(index) = dirs.and_then(|dirs| Index::read(&dirs)) else { continue };
            files.retain(|file| is_among_source(file, work_tree, &index));
            if !files.is_empty() {
                let names = files.iter().map(|file| name_in(work_tree, file)).collect();
                lines.push(describe_ignore_files(work_tree, names));
            }
        }
        lines
    }
}

/// Whether `file` is untracked, and is not in a directory that some tool has made for its output.
fn is_among_source(file: &Path, work_tree: &Path, index: &Index) -> bool {
    let Ok(relative) = file.strip_prefix(work_tree) else { return false };
    if index.get(relative).is_some() {
        return false;
    }
    let above = relative.ancestors().skip(1).filter(|directory| !directory.as_os_str().is_empty());
    let mut untracked = above.take_while(|directory| !index.has_files_in(directory));
    !untracked.any(|directory| is_output(&work_tree.join(directory)))
}

fn is_output(directory: &Path) -> bool {
    let name = directory.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || name.contains("cache")
        || OUTPUT_DIRECTORIES.split(' ').any(|usual| usual == name)
        || OUTPUT_MARKERS.iter().any(|marker| directory.join(marker).exists())
}

/// Whether a `.gitignore` with these bytes ignores itself. The last line that matches decides.
fn hides_itself(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    for line in text.trim_start_matches('\u{feff}').lines().rev() {
        let pattern = line.strip_prefix('!').unwrap_or(line).trim_end();
        let pattern = pattern.strip_prefix('/').unwrap_or(pattern);
        // Compiling a glob is slow, and a pattern that can match starts in one of these ways.
        if pattern.starts_with(['.', '*', '?', '[', '\\'])
            && !pattern.ends_with('/')
            && Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(".gitignore"))
        {
            return !line.starts_with('!');
        }
    }
    false
}
