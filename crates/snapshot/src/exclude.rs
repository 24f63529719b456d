//! What is left out of a copy.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use records::{Code, Refusal};
use rustix::fs::FileType;

/// Python writes this directory wherever it imports from. It is never copied, and a new one is no drift.
pub(crate) const PYCACHE: &str = "__pycache__";

/// Version history, virtual environments and caches. These names are left out at any depth.
const NEVER_COPIED: &[&str] = &[
    ".cache",
    ".git",
    ".hg",
    ".hypothesis",
    ".jj",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tox",
    ".venv",
    PYCACHE,
];

/// What to leave out of a copy, beside version history, virtual environments and caches.
#[derive(Debug, Clone, Default)]
pub struct Exclusions {
    patterns: GlobSet,
    /// The patterns that ended in `/`, which match only directories.
    directory_patterns: GlobSet,
    paths: Vec<PathBuf>,
    predicates: Vec<Predicate>,
}

/// Whether a path is a directory's, which some patterns require.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PathKind {
    Directory,
    Other,
}

impl PathKind {
    pub(crate) fn of(file_type: FileType) -> Self {
        if file_type == FileType::Directory { Self::Directory } else { Self::Other }
    }
}

/// Says whether to leave out a path, which is relative to the top of the tree.
#[derive(Clone)]
struct Predicate(Arc<dyn Fn(&Path) -> bool + Send + Sync>);

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Predicate")
    }
}

impl Exclusions {
    /// Parses patterns as `.gitignore` has them. One with no `/` matches at any depth, one with a `/` starts from the
    /// top, and one that ends in `/` matches only directories.
    pub fn new(patterns: &[String]) -> Result<Self, Refusal> {
        let mut any_kind = GlobSetBuilder::new();
        let mut directories_only = GlobSetBuilder::new();
        for pattern in patterns {
            let set = if pattern.ends_with('/') { &mut directories_only } else { &mut any_kind };
            set.add(parse_pattern(pattern)?);
        }
        let refusal = |error| unusable_pattern(patterns, error);
        Ok(Self {
            patterns: any_kind.build().map_err(refusal)?,
            directory_patterns: directories_only.build().map_err(refusal)?,
            ..Self::default()
        })
    }

    /// Also leaves out those of the real `paths` that lie in `source`.
    #[must_use]
    pub fn and_paths(mut self, source: &Path, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        for path in paths {
            if let Ok(relative) = path.strip_prefix(source) {
                self.paths.push(relative.to_owned());
            }
        }
        self
    }

    /// Also leaves out each path, relative to the top of the tree, for which `is_excluded` is true.
    #[must_use]
    pub fn and_matching(
        mut self,
        is_excluded: impl Fn(&Path) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.predicates.push(Predicate(Arc::new(is_excluded)));
        self
    }

    /// Whether it leaves out `path`, or a directory above it. `path` is relative to the top of
    /// the tree, and is taken to be no directory itself.
    pub fn excludes(&self, path: &Path) -> bool {
        self.matches(path, PathKind::Other)
            || path.ancestors().skip(1).any(|parent| self.matches(parent, PathKind::Directory))
    }

    /// Whether it leaves out nothing but what every copy does.
    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty()
            && self.directory_patterns.is_empty()
            && self.paths.is_empty()
            && self.predicates.is_empty()
    }

    /// Whether `path` itself is excluded. It is relative to the top of the tree, which never is.
    pub(crate) fn matches(&self, path: &Path, kind: PathKind) -> bool {
        let Some(name) = path.file_name() else { return false };
        NEVER_COPIED.iter().any(|never| name == *never)
            || self.paths.iter().any(|excluded| path.starts_with(excluded))
            || self.predicates.iter().any(|predicate| predicate.0(path))
            || self.patterns.is_match(path)
            || (kind == PathKind::Directory && self.directory_patterns.is_match(path))
    }
}

/// Turns one `.gitignore` pattern into a glob over paths from the top of the tree.
fn parse_pattern(pattern: &str) -> Result<Glob, Refusal> {
    let path = pattern.trim_end_matches('/');
    if path.is_empty()
        || path.starts_with('!')
        || path.starts_with("~/")
        || path.split('/').any(|part| part == "..")
    {
        return Err(unusable_pattern(pattern, "it must name something inside the tree"));
    }
    let glob = if path.contains('/') {
        path.trim_start_matches("./").trim_start_matches('/').to_owned()
    } else {
        format!("**/{path}")
    };
    let glob = GlobBuilder::new(&glob).literal_separator(true).build();
    glob.map_err(|error| unusable_pattern(pattern, error.kind()))
}

fn unusable_pattern(pattern: impl fmt::Debug, problem: impl fmt::Display) -> Refusal {
    Refusal::new(
        Code::ConfigInvalid,
        format!("cannot exclude {pattern:?}: {problem}"),
        "`*` and `?` match within a name, and `**` any depth.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_read_as_in_gitignore() {
        let patterns = ["*.log", "/top", "docs/*.md", "out/", "./here"].map(String::from);
        let exclusions = Exclusions::new(&patterns).unwrap();
        for (path, kind, is_excluded) in [
            ("a/b.log", PathKind::Other, true),
            ("top", PathKind::Other, true),
            ("a/top", PathKind::Other, false),
            ("docs/a.md", PathKind::Other, true),
            ("docs/a/b.md", PathKind::Other, false),
            ("a/out", PathKind::Directory, true),
            ("a/out", PathKind::Other, false),
            ("here", PathKind::Other, true),
            ("a/.git", PathKind::Other, true),
            (".gitignore", PathKind::Other, false),
        ] {
            assert_eq!(exclusions.matches(path.as_ref(), kind), is_excluded, "{path}");
        }
        for bad in ["", "/", "!a", "../a", "[a"] {
            assert_eq!(Exclusions::new(&[bad.into()]).unwrap_err().code(), Code::ConfigInvalid);
        }
    }
}
