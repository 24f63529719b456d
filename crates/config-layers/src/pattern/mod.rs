//! The patterns of `hide`, `protect`, `watch`, `reveal` and `unwatch`, and which paths they match.
//!
//! `read` turns what the user wrote into [`PathPattern`]s, after `mistakes` has refused what would
//! match nothing. `set` tests many patterns at once.

mod mistakes;
mod read;
mod set;

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use records::fold_case;

pub(crate) use self::read::{Purpose, check_glob, read};
pub use self::set::PatternSet;

/// A path, or a glob beneath a directory.
#[derive(Debug, Clone)]
pub struct PathPattern {
    /// Where the pattern starts: the project root, the home directory or `/`.
    start: PathBuf,
    /// The part before the first wildcard.
    base: PathBuf,
    /// The rest, as it was written.
    glob: Option<Glob>,
    /// The glob that is matched. It lacks a last `/**`, where that stands for a whole directory.
    wildcards: Option<String>,
    reach: PatternScope,
    /// Whether case is ignored, as it is by the patterns that restrict.
    ignores_case: bool,
    if_missing: IfMissing,
    /// Compiled from `wildcards` at first use. It holds `None` if they are too complex.
    matcher: OnceLock<Option<GlobSet>>,
}

/// Where a pattern applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PatternScope {
    /// At its base, or beneath it.
    AsWritten,
    /// A plain name, at any depth of the project but not in a [foreign](is_foreign_directory)
    /// directory.
    NameInProject,
    /// A plain name in the global layer. It applies as `NameInProject` does, and in every grant
    /// too.
    NameInEveryGrant,
    /// It starts with `**/`, and applies in the project and in every grant.
    EveryGrant,
}

/// What it means when nothing is at a pattern's path. A missing path cannot be kept read-only.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum IfMissing {
    /// It is a mistake.
    Refuse,
    /// It is a mistake, unless the pattern was meant as this absolute path.
    RefuseUnlessAbsolute(PathBuf),
    /// There is nothing to do.
    Ignore,
}

/// Whether the names in a directory of this name were chosen by git or by a package's author.
/// A user who hides `config` or protects `Makefile` does not mean those.
pub fn is_foreign_directory(name: &OsStr) -> bool {
    name == ".git" || name == "node_modules" || name == "site-packages"
}

impl PathPattern {
    /// A pattern for one file, whatever characters its path has.
    pub(crate) fn of_file(path: PathBuf) -> Self {
        Self {
            start: path.clone(),
            base: path,
            glob: None,
            wildcards: None,
            reach: PatternScope::AsWritten,
            ignores_case: true,
            if_missing: IfMissing::Ignore,
            matcher: OnceLock::new(),
        }
    }

    /// The directory that the pattern starts from: the project root, the home directory or `/`.
    pub fn start(&self) -> &Path {
        &self.start
    }

    /// The part before the first wildcard.
    pub fn base(&self) -> &Path {
        &self.base
    }

    /// The rest, as it was written, relative to the base.
    pub fn glob(&self) -> Option<&Glob> {
        self.glob.as_ref()
    }

    /// Where it applies.
    pub fn scope(&self) -> PatternScope {
        self.reach
    }

    /// What it means when nothing is at its path.
    pub fn if_missing(&self) -> &IfMissing {
        &self.if_missing
    }

    /// How many levels beneath the base a match can lie. It is 0 if it matches the base itself.
    pub fn max_depth(&self) -> usize {
        match &self.wildcards {
            None => 0,
            Some(text) if text.contains("**") => usize::MAX,
            Some(text) => text.split('/').count(),
        }
    }

    /// The same pattern for real paths, given a function that resolves links and `..`.
    #[must_use]
    pub fn resolved(&self, real_path: impl Fn(&Path) -> PathBuf) -> Self {
        if self.reach != PatternScope::AsWritten {
            return self.clone();
        }
        Self { base: real_path(&self.base), ..self.clone() }
    }

    /// Whether it matches `path`, or a directory above it.
    pub fn matches_path_or_ancestor(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.matches(ancestor))
    }

    /// Whether it could match `directory`, something above it, or something in it.
    pub fn may_overlap(&self, directory: &Path) -> bool {
        let top = match self.reach {
            PatternScope::AsWritten => &self.base,
            PatternScope::NameInProject => &self.start,
            PatternScope::NameInEveryGrant | PatternScope::EveryGrant => return true,
        };
        self.strip_prefix(directory, top).is_some() || self.strip_prefix(top, directory).is_some()
    }

    /// The whole pattern, read as a plain path.
    pub fn to_path(&self) -> PathBuf {
        self.glob.as_ref().map_or_else(|| self.base.clone(), |glob| self.base.join(glob.glob()))
    }

    /// The same pattern, with no complaint if nothing is at its path.
    pub(crate) fn optional(self) -> Self {
        Self { if_missing: IfMissing::Ignore, ..self }
    }

    /// The same pattern where it applies at a fixed depth only. One with `**` has no such form.
    pub(crate) fn at_fixed_depth(self) -> Option<Self> {
        if self.max_depth() == usize::MAX {
            return None;
        }
        Some(Self { reach: PatternScope::AsWritten, ..self })
    }

    /// Whether it matches `path` itself.
    pub fn matches(&self, path: &Path) -> bool {
        match self.reach {
            PatternScope::AsWritten => {
                self.strip_prefix(path, &self.base).is_some_and(|rest| self.wildcards_match(rest))
            }
            PatternScope::NameInProject => {
                path.strip_prefix(&self.start).is_ok_and(|rest| self.ends_with_name(rest))
            }
            // What the project and the directories above it are called does not count.
            PatternScope::NameInEveryGrant | PatternScope::EveryGrant
                if self.start.starts_with(path) =>
            {
                false
            }
            PatternScope::NameInEveryGrant => {
                self.ends_with_name(path.strip_prefix(&self.start).unwrap_or(path))
            }
            PatternScope::EveryGrant => {
                let rest = path.strip_prefix(&self.base).or_else(|_| path.strip_prefix("/"));
                rest.is_ok_and(|rest| self.wildcards_match(rest))
            }
        }
    }

    /// Whether `path` ends with the pattern's plain name, and lies in no foreign directory.
    fn ends_with_name(&self, path: &Path) -> bool {
        let mut parts = path.iter();
        let Some(name) = parts.next_back() else { return false };
        let Some(wanted) = self.base.file_name() else { return false };
        self.is_same_name(name, wanted) && !parts.any(is_foreign_directory)
    }

    /// Whether the wildcards match `rest`, which is relative to the base.
    fn wildcards_match(&self, rest: &Path) -> bool {
        let Some(wildcards) = &self.wildcards else { return rest.as_os_str().is_empty() };
        if rest.as_os_str().is_empty() {
            return false;
        }
        match self.matcher.get_or_init(|| self.compile(wildcards)) {
            Some(globs) => {
                globs.is_match(rest)
                    || (self.ignores_case && globs.is_match(fold_case(rest.as_os_str())))
            }
            // The globs are too complex to compile. Fail closed: a pattern that restricts, which
            // is one that ignores case, matches everything, and one that loosens matches nothing.
            None => self.ignores_case,
        }
    }

    /// Compiles every way in which `wildcards` can be read.
    fn compile(&self, wildcards: &str) -> Option<GlobSet> {
        let mut variants = vec![wildcards.to_owned(), with_literal_groups(wildcards)];
        if self.ignores_case {
            let folded: Vec<String> = variants.iter().map(|text| fold_text(text)).collect();
            variants.extend(folded);
        }
        variants.sort();
        variants.dedup();

        let mut globs = GlobSetBuilder::new();
        // `wildcards` itself is known to be a glob. A variant that is not one adds nothing.
        for glob in variants.iter().filter_map(|text| build_glob(text).ok()) {
            globs.add(glob);
        }
        globs.build().ok()
    }

    /// What follows `prefix` in `path`, ignoring case if this pattern does.
    fn strip_prefix<'a>(&self, path: &'a Path, prefix: &Path) -> Option<&'a Path> {
        let mut parts = path.components();
        for wanted in prefix {
            if !self.is_same_name(parts.next()?.as_os_str(), wanted) {
                return None;
            }
        }
        Some(parts.as_path())
    }

    fn is_same_name(&self, one: &OsStr, other: &OsStr) -> bool {
        one == other || (self.ignores_case && fold_case(one) == fold_case(other))
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_path().display().fmt(f)
    }
}

/// `wildcards` with its brackets and braces escaped. They also stand for themselves, because
/// `app/[id].tsx` may be a file's real name.
fn with_literal_groups(wildcards: &str) -> String {
    let mut escaped = String::new();
    for character in wildcards.chars() {
        if "[]{}".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

fn build_glob(text: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(text).literal_separator(true).build()
}

/// `text` in the form in which names are compared when case is ignored.
fn fold_text(text: &str) -> String {
    fold_case(text.as_ref()).to_string_lossy().into_owned()
}
