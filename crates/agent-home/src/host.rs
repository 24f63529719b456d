//! The user's real home directory, to copy from.

use std::io;
use std::path::{Path, PathBuf};

use config_layers::Profile;
use project::ApprovedProject;
use records::{Environment, wildcard_matches};
use store::{Links, ReadOnce, WritablePaths, real_path};

use crate::document::MAX_FILE_SIZE;
use crate::project_paths::ProjectPaths;

/// The user's real home, and what is needed to read an agent's files there safely.
#[derive(Debug)]
pub(crate) struct HostHome {
    pub(crate) path: PathBuf,
    pub(crate) project_root: PathBuf,
    pub(crate) project: ProjectPaths,
    /// The environment of the user's shell.
    pub(crate) env: Environment,
    moved_directories: Vec<MovedDirectory>,
    writable: WritablePaths,
}

/// A directory of the agent's that a variable such as `CODEX_HOME` has moved.
#[derive(Debug)]
struct MovedDirectory {
    /// Its usual place in the home.
    usual: PathBuf,
    actual: PathBuf,
}

/// Who may have written a file of the host's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    /// A sandbox has been able to write this directory, in which the file lies.
    SandboxIn(PathBuf),
}

impl HostHome {
    pub(crate) fn of(project: &ApprovedProject, profile: &Profile) -> Self {
        let env = &project.host().env;
        let mut moved_directories = Vec::new();
        for (variable, usual) in &profile.moved_by {
            if let Some(actual) = env.non_empty(variable.as_str()) {
                moved_directories
                    .push(MovedDirectory { usual: usual.clone(), actual: actual.into() });
            }
        }
        Self {
            path: project.bases().home.clone(),
            project_root: project.bases().root.clone(),
            project: ProjectPaths::of(project),
            env: env.clone(),
            moved_directories,
            writable: project.writable().clone(),
        }
    }

    /// Where the agent has the file whose usual place in the home is `path`.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        for MovedDirectory { usual, actual } in &self.moved_directories {
            let actual = self.path.join(actual.strip_prefix("~").unwrap_or(actual));
            if let Ok(within) = path.strip_prefix(usual) {
                return actual.join(within);
            }
            // A file such as `~/.claude.json` moves into the directory that it is named after.
            if path.with_extension("") == *usual && path.extension().is_some() {
                return actual.join(path);
            }
        }
        self.path.join(path)
    }

    /// The usual place in the home of `path`, if that lies in a directory which has been moved.
    pub(crate) fn usual_place(&self, path: &Path) -> Option<PathBuf> {
        let mut moved = self.moved_directories.iter();
        moved.find_map(|MovedDirectory { usual, .. }| {
            Some(usual.join(path.strip_prefix(self.locate(usual)).ok()?))
        })
    }

    /// The usual places of the agent's files that match `pattern` and exist.
    pub(crate) fn find(&self, pattern: &Path) -> Vec<PathBuf> {
        let mut found = expand_wildcards(pattern, |directory| self.locate(directory));
        found.retain(|path| self.locate(path).exists());
        found
    }

    /// `text` as a path, if it is absolute or starts with `~/`.
    pub(crate) fn absolute(&self, text: &str) -> Option<PathBuf> {
        let path = match text.strip_prefix("~/") {
            Some(in_home) => self.path.join(in_home),
            None => PathBuf::from(text),
        };
        if path.is_absolute() { Some(path) } else { None }
    }

    /// `path` as it is shown to the user, with `~` for the home.
    pub(crate) fn display(&self, path: &Path) -> String {
        match path.strip_prefix(&self.path).or(path.strip_prefix(real_path(&self.path))) {
            Ok(in_home) => format!("~/{}", in_home.display()),
            Err(_) => path.display().to_string(),
        }
    }

    /// The real path of `path`, unless it is missing or a link that a sandbox could have written
    /// leads to it. A relative `path` starts from the home.
    pub(crate) fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let path = self.path.join(path);
        if !path.exists() {
            return None;
        }
        match self.writable.resolve_safely(&path) {
            Ok(place) => Some(place.real),
            Err(refusal) => {
                tracing::debug!(?path, code = %refusal.code(), "did not use a file of the host's");
                None
            }
        }
    }

    /// Who may have chosen what is at `path`.
    pub(crate) fn author_of(&self, path: &Path) -> Author {
        let Ok(resolved) = confine::resolve(path) else {
            return Author::SandboxIn(path.to_owned());
        };
        match self.writable.controlling_path(&resolved) {
            Some(place) => Author::SandboxIn(place.to_owned()),
            None => Author::User,
        }
    }

    /// Reads the file that [`resolve`](Self::resolve) finds.
    pub(crate) fn read(&self, path: &Path) -> Option<ReadOnce> {
        let real = self.resolve(path)?;
        ReadOnce::open(&real, Links::Refuse, MAX_FILE_SIZE).unwrap_or_else(|error| {
            tracing::debug!(?path, %error, "could not read a file of the host's");
            None
        })
    }

    /// Like [`read`](Self::read), as text with no byte order mark.
    pub(crate) fn read_text(&self, path: &Path) -> Option<String> {
        let file = self.read(path)?;
        Some(String::from_utf8_lossy(file.bytes()).trim_start_matches('\u{feff}').to_owned())
    }

    /// The text of the program at the real path, unless it is a compiled one.
    pub(crate) fn read_script(&self, real: &Path) -> Option<String> {
        /// A larger program is taken to be compiled.
        const MAX_SCRIPT_SIZE: u64 = 1 << 20;
        let is_small = real.metadata().is_ok_and(|metadata| metadata.len() <= MAX_SCRIPT_SIZE);
        if is_small { self.read_text(real).filter(|text| !text.contains('\0')) } else { None }
    }
}

impl Author {
    /// Whether a file by this author may have the file at the real path shown to a sandbox. A
    /// sandbox could name any file of the user's, so it is believed only about what it had already.
    pub(crate) fn may_name(&self, real: &Path) -> bool {
        match self {
            Self::User => true,
            Self::SandboxIn(place) => real.starts_with(place),
        }
    }
}

/// The relative paths that `pattern` stands for, in order. `locate` says where such a path is on the
/// host. A `*` matches no name that starts with a dot, and other names are not checked to exist.
pub(crate) fn expand_wildcards(pattern: &Path, locate: impl Fn(&Path) -> PathBuf) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let part_text = part.to_string_lossy();
        let mut next = Vec::new();
        for path in paths {
            if !part_text.contains('*') {
                next.push(path.join(part));
                continue;
            }
            for child in children(&locate(&path)) {
                let name = child.file_name().unwrap_or_default();
                let bytes = name.as_encoded_bytes();
                if !bytes.starts_with(b".") && wildcard_matches(&part_text, bytes) {
                    next.push(path.join(name));
                }
            }
        }
        paths = next;
    }
    paths
}

/// The entries of `directory`, in order. One that cannot be listed has none.
pub(crate) fn children(directory: &Path) -> Vec<PathBuf> {
    let list = || directory.read_dir()?.map(|entry| Ok(entry?.path())).collect();
    let listed: io::Result<Vec<PathBuf>> = list();
    let mut children = listed.unwrap_or_else(|error| {
        tracing::trace!(?directory, %error, "could not list a directory");
        Vec::new()
    });
    children.sort();
    children
}
