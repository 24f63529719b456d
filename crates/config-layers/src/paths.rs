//! Paths as a config file writes them.

use std::path::{Path, PathBuf};

/// What `~` and relative paths stand for.
#[derive(Debug, Clone)]
pub struct PathBases {
    /// The user's home directory.
    pub home: PathBuf,
    /// The project root.
    pub root: PathBuf,
}

/// Why a path cannot be used, and what to write instead.
pub(crate) struct PathError {
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

impl PathError {
    /// An error whose cause is the quoted `path`, followed by `problem`.
    pub(crate) fn new(path: &str, problem: &str, remedy: impl Into<String>) -> Self {
        Self { cause: format!("{path:?} {problem}"), remedy: remedy.into() }
    }
}

/// What a relative path means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RelativePaths {
    /// It starts from the project root.
    FromRoot,
    /// It is an error, as it is in the global layer.
    Refused,
}

impl PathBases {
    /// Splits a path into the directory that it starts from and the rest.
    pub(crate) fn split<'a>(
        &self,
        path: &'a str,
        relative: RelativePaths,
    ) -> Result<(&Path, &'a str), PathError> {
        let refuse = |problem: &str, remedy: &str| Err(PathError::new(path, problem, remedy));
        if path.is_empty() {
            return refuse("is an empty path", "Remove it.");
        }
        if path.trim() != path {
            return refuse("has a space at one end", "Remove the space.");
        }

        let (first, rest) = path.split_once('/').unwrap_or((path, ""));
        match first {
            "" => Ok((Path::new("/"), rest)),
            "~" => Ok((&self.home, rest.trim_start_matches('/'))),
            _ if first.starts_with(['~', '$']) => {
                refuse("is not expanded", "Start it with `~/` or `/`; `./` keeps it as it is.")
            }
            _ if relative == RelativePaths::FromRoot => Ok((&self.root, path)),
            _ => refuse(
                "is relative, and the global layer serves every project",
                "Start it with `/` or `~/`.",
            ),
        }
    }

    /// Makes a path absolute, and drops its `.` components. Links and `..` are not resolved.
    pub(crate) fn absolute(
        &self,
        path: &str,
        relative: RelativePaths,
    ) -> Result<PathBuf, PathError> {
        let (base, rest) = self.split(path, relative)?;
        Ok(base.join(rest).components().collect())
    }

    /// A path as the user would write it, escaped: from the root or from `~`, if it lies there.
    pub fn display_path(&self, path: &Path) -> String {
        let shown = match (path.strip_prefix(&self.root), path.strip_prefix(&self.home)) {
            (Ok(rest), _) if self.root != self.home => Path::new(".").join(rest),
            (_, Ok(rest)) => Path::new("~").join(rest),
            _ => path.to_owned(),
        };
        let shown: PathBuf = shown.components().collect();
        records::escape_bytes(shown.as_os_str().as_encoded_bytes())
    }
}
