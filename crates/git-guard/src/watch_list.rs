//! Decides which paths are watched: the built-in list, the user's changes to it, and the files
//! that git's config or a watched link leads to. It does no I/O.
//!
//! Every comparison folds case, as the built-in list's does.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use store::StoredPath;

use crate::paths::rebase;
pub(crate) use crate::tools::built_in::Interest;
use crate::tools::built_in::{self, Match};
use crate::tools::{HOOKS, folded, folded_path, is_instructions, tool_directory};

const BY_CONFIG: &str = "your config watches it";
const BY_REFERENCE: &str = "git's hooks or config, or a link that is watched, lead to it";

/// A path and all beneath it, or whatever matches a glob beneath a directory. It is stored as the
/// pair of that path and the glob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pattern(StoredPath, Option<String>);

impl Pattern {
    /// `glob` is matched against paths relative to `base`.
    pub fn new(base: &Path, glob: Option<&str>) -> Self {
        Self(StoredPath(base.to_owned()), glob.map(str::to_owned))
    }

    fn base(&self) -> &Path {
        &self.0.0
    }

    fn glob(&self) -> Option<&str> {
        self.1.as_deref()
    }

    /// Follows the rename of the directory `from` to `to`.
    pub(crate) fn rebase(&mut self, from: &Path, to: &Path) {
        self.0 = StoredPath(rebase(self.base(), from, to));
    }

    /// Compiles it to match in any case.
    pub(crate) fn compile(&self) -> CompiledPattern {
        let mut globs = Vec::new();
        if let Some(glob) = self.glob() {
            // The config's parser has accepted it. Were it to fail here, all of `base` would match.
            globs.extend(compile_glob(glob));
            if !globs.is_empty() {
                globs.extend(compile_glob(&String::from_utf8_lossy(&folded(glob.as_bytes()))));
            }
        }
        CompiledPattern { base: folded_path(self.base()), globs }
    }

    /// Compiles it to match only in its own case. That is for `unwatch`, which must take no more
    /// off the list than it says.
    fn compile_exact(&self) -> Option<ExactPattern> {
        let glob = match self.glob() {
            Some(glob) => Some(compile_glob(glob)?),
            None => None,
        };
        Some(ExactPattern { base: self.base().to_owned(), glob })
    }
}

fn compile_glob(glob: &str) -> Option<GlobMatcher> {
    Some(GlobBuilder::new(glob).literal_separator(true).build().ok()?.compile_matcher())
}

/// A pattern that ignores case.
#[derive(Debug, Clone)]
pub(crate) struct CompiledPattern {
    /// With its case folded.
    base: PathBuf,
    /// The glob as it was written, and folded. Folding alone would narrow one such as `[!A-Z]*`.
    globs: Vec<GlobMatcher>,
}

impl CompiledPattern {
    pub(crate) fn covers(&self, path: &Path) -> bool {
        let folded = folded_path(path);
        let Ok(folded_rest) = folded.strip_prefix(&self.base) else { return false };
        if self.globs.is_empty() {
            return true;
        }
        let rest: PathBuf = path.iter().skip(self.base.iter().count()).collect();
        let mut candidates = rest.ancestors().chain(folded_rest.ancestors());
        candidates.any(|above| self.globs.iter().any(|glob| glob.is_match(above)))
    }
}

/// A pattern that is case-sensitive.
#[derive(Debug, Clone)]
struct ExactPattern {
    base: PathBuf,
    glob: Option<GlobMatcher>,
}

impl ExactPattern {
    fn covers(&self, path: &Path) -> bool {
        let Ok(rest) = path.strip_prefix(&self.base) else { return false };
        self.glob.as_ref().is_none_or(|glob| rest.ancestors().any(|above| glob.is_match(above)))
    }
}

/// What one tree's sessions add to the built-in list, and take out of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WatchList {
    pub(crate) watch: Vec<Pattern>,
    pub(crate) unwatch: Vec<Pattern>,
    /// The real paths that git's config, or a watched link, leads to.
    #[serde(rename = "hooks")]
    pub(crate) referenced: BTreeSet<StoredPath>,
}

impl WatchList {
    /// Watches whatever either list does.
    pub(crate) fn widen(&mut self, other: &Self) {
        for pattern in &other.watch {
            if !self.watch.contains(pattern) {
                self.watch.push(pattern.clone());
            }
        }
        self.unwatch.retain(|pattern| other.unwatch.contains(pattern));
    }
}

/// A [`WatchList`] that is ready to be asked about the paths beneath `root`.
#[derive(Debug, Clone)]
pub(crate) struct Matcher {
    root: PathBuf,
    watch: Vec<CompiledPattern>,
    unwatch: Vec<ExactPattern>,
    referenced: BTreeSet<PathBuf>,
    /// The same paths, with their case folded as it is in the two sets below.
    folded_references: HashSet<PathBuf>,
    /// Each directory above a path that is named outright.
    ancestors: HashSet<PathBuf>,
    /// Each name in those paths.
    names: HashSet<Vec<u8>>,
}

impl Matcher {
    pub(crate) fn new(root: &Path, list: &WatchList) -> Self {
        let mut matcher = Self {
            root: root.to_owned(),
            watch: list.watch.iter().map(Pattern::compile).collect(),
            unwatch: list.unwatch.iter().filter_map(Pattern::compile_exact).collect(),
            referenced: BTreeSet::new(),
            folded_references: HashSet::new(),
            ancestors: HashSet::new(),
            names: HashSet::new(),
        };
        for pattern in list.watch.iter().filter(|pattern| pattern.glob().is_none()) {
            matcher.add_ancestors_of(pattern.base());
        }
        for StoredPath(path) in &list.referenced {
            matcher.add_reference(path);
        }
        matcher
    }

    /// Watches the real path `path` too. Returns false if it was already referenced.
    pub(crate) fn add_reference(&mut self, path: &Path) -> bool {
        self.add_ancestors_of(path);
        self.folded_references.insert(folded_path(path));
        self.referenced.insert(path.to_owned())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn references(&self) -> impl Iterator<Item = &PathBuf> {
        self.referenced.iter()
    }

    /// Whether a name could start a match. It spares a walk from building most paths.
    pub(crate) fn may_concern(&self, name: &[u8]) -> bool {
        if name.starts_with(b".") || self.watch.iter().any(|pattern| !pattern.globs.is_empty()) {
            return true;
        }
        let name = folded(name);
        built_in::may_start_a_match(&name)
            || (!self.names.is_empty() && self.names.contains(&*name))
    }

    /// Whether the user's own `watch` names `path`. Every change to such a file is reviewed.
    pub(crate) fn is_watched_by_config(&self, path: &Path) -> bool {
        self.watch.iter().any(|pattern| pattern.covers(path))
    }

    pub(crate) fn is_unwatched(&self, path: &Path) -> bool {
        self.unwatch.iter().any(|pattern| pattern.covers(path))
    }

    /// The interest in `path`, given that in the directory which holds it.
    pub(crate) fn interest_below(&self, above: Interest, path: &Path) -> Interest {
        match above {
            Interest::Watched(BY_CONFIG) if !self.is_unwatched(path) => above,
            // A watched directory may hold what is inert.
            _ => self.interest(path),
        }
    }

    /// Whether `path` is watched. The user's `unwatch` wins over everything else.
    pub(crate) fn interest(&self, path: &Path) -> Interest {
        if self.is_unwatched(path) {
            return Interest::None;
        }
        if self.is_watched_by_config(path) {
            return Interest::Watched(BY_CONFIG);
        }
        let by_name = self.built_in_match(path).map(|found| found.interest);
        if let Some(watched @ Interest::Watched(_)) = by_name {
            return watched;
        }
        let folded = folded_path(path);
        if self.is_referenced(&folded) {
            return Interest::Watched(BY_REFERENCE);
        }
        if by_name.is_some() || self.ancestors.contains(&folded) {
            return Interest::Ancestor;
        }
        Interest::None
    }

    /// The end of `path` that the built-in list matches, such as `.vscode/tasks.json`.
    pub(crate) fn matched_part(&self, path: &Path) -> Option<PathBuf> {
        let Match { interest: Interest::Watched(_), start } = self.built_in_match(path)? else {
            return None;
        };
        Some(path.strip_prefix(&self.root).ok()?.iter().skip(start).collect())
    }

    /// Whether `path` is a tool's directory, and is not in a package.
    pub(crate) fn is_tool_directory(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.root) else { return false };
        relative.file_name().and_then(tool_directory).is_some()
            && !built_in::is_unsearched(relative)
            && !folded_path(relative).iter().any(|part| part == ".git")
            && !self.is_unwatched(path)
    }

    /// Whether a directory has no use but to hold what is watched.
    pub(crate) fn is_only_for_tools(&self, directory: &Path) -> bool {
        let is_referenced = self.referenced.contains(directory) && !directory.ends_with("hooks");
        directory != self.root && (self.built_in_match(directory).is_some() || is_referenced)
    }

    /// Why a file in the private copy of `directory` matters.
    pub(crate) fn reason_in(&self, directory: &Path, path: &Path) -> &'static str {
        match self.interest(path) {
            Interest::Watched(reason) => reason,
            _ => directory.file_name().and_then(tool_directory).unwrap_or(HOOKS),
        }
    }

    fn built_in_match(&self, path: &Path) -> Option<Match> {
        built_in::best_match(path.strip_prefix(&self.root).ok()?)
    }

    fn is_referenced(&self, folded: &Path) -> bool {
        let mut above = folded.ancestors();
        above.any(|above| self.folded_references.contains(above) && !is_instructions(above))
    }

    fn add_ancestors_of(&mut self, path: &Path) {
        self.ancestors.extend(folded_path(path).ancestors().skip(1).map(Path::to_owned));
        let beneath_root = folded_path(path.strip_prefix(&self.root).unwrap_or(path));
        self.names.extend(beneath_root.iter().map(|name| name.as_bytes().to_vec()));
    }
}
