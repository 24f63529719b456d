//! Finds the programs in a tree that the user's shell, or their git, would run in place of the
//! host's.
//!
//! A directory of the project may be on `PATH`, as `bin`, `node_modules/.bin` and `.venv/bin` often
//! are. A program there with a name of its own runs only when the user asks for it, like any other
//! source code. One that is called `ls` or `git` runs unasked.

use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use records::wildcard_matches;
use serde::{Deserialize, Serialize};
use store::{StoredPath, links_and_real_path, real_path};

use super::walk::Listing;
use crate::GuardSpec;
use crate::tools::folded_name;

/// These are watched wherever they are on `PATH`, and whether or not the host has them.
const ALWAYS_WATCHED: &[&str] = &["airlock", "airlock-shim", "airlockd", "git"];

/// These are always watched too, with `git-` before them, because git looks for them by itself.
const RUN_BY_GIT: &[&str] = &["credential-*", "lfs", "merge-*", "remote-*"];

/// Activating an environment, or running one of a package's scripts, puts these on `PATH` later.
const LATER_ON_PATH: &[&str] = &[".venv/bin", "node_modules/.bin", "venv/bin"];

/// What a virtual environment is there to take the place of: tools that work on the project's code,
/// and commands that common libraries bring along.
const PYTHON_TOOLS: &str = "alembic black chardetect coverage cython django-admin docutils f2py* \
    flake8 flask fonttools httpx ipython* isort isympy jsonschema jupyter* markdown-it markdown_py \
    mypy* normalizer numpy-config pip pip3* py.test pybabel pycodestyle pydoc* pyflakes \
    pyftmerge pyftsubset pygmentize pylint* pyright pytest rst2* ruff sphinx-* stubgen tabulate tox \
    tqdm ttx uvicorn wheel";

/// What the programs in `node_modules/.bin` are there to take the place of.
const NODE_TOOLS: &str = "acorn babel biome browserslist esbuild eslint esparse esvalidate glob \
    handlebars he jest js-yaml jsesc json5 marked mime mkdirp mocha nanoid next ng node-gyp \
    node-which nodemon nopt parser playwright prettier resolve rimraf rollup sass semver terser \
    ts-node* tsc tsserver tsx uuid vite vitest webpack*";

/// An entry of `PATH` that a sandbox can write.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ProgramDirectory {
    location: Location,
    contents: Contents,
    /// The host's directories that come before it on `PATH`, and those that come after.
    earlier: Vec<StoredPath>,
    later: Vec<StoredPath>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Location {
    /// An absolute path, or one from the tree's root.
    At(StoredPath),
    /// A relative entry, which holds in whichever directory the user is. `.` is the empty path.
    Anywhere(StoredPath),
}

/// What the directory is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Contents {
    /// A project's own scripts.
    Scripts,
    PythonEnvironment,
    NodePackages,
    /// The user's installed programs, as in `~/.local/bin`. None of them is a project's source
    /// code.
    Installed,
}

impl ProgramDirectory {
    /// The entries of the user's `PATH` that a sandbox of this session can write or redirect.
    pub(crate) fn all_for(spec: &GuardSpec) -> Vec<Self> {
        let entries = &spec.host.search_path;
        let mut is_writable = Vec::new();
        for entry in entries {
            let (links, real) = links_and_real_path(entry);
            let mut traversed = links.iter().chain([&real]);
            is_writable.push(entry.is_relative() || traversed.any(|path| spec.can_write(path)));
        }
        let mut directories: Vec<Self> = Vec::new();
        let mut earlier = Vec::new();
        for (entry, is_writable) in entries.iter().zip(is_writable) {
            if is_writable {
                directories.push(Self {
                    location: Location::of(entry),
                    contents: Contents::of(entry, spec),
                    earlier: earlier.clone(),
                    later: Vec::new(),
                });
                continue;
            }
            earlier.push(StoredPath(entry.clone()));
            for directory in &mut directories {
                directory.later.push(StoredPath(entry.clone()));
            }
        }
        directories
    }

    /// The same directory by its path from `root`, which still leads there once the tree is
    /// renamed.
    pub(crate) fn relative_to(&self, root: &Path) -> Self {
        let mut relative = self.clone();
        if let Location::At(StoredPath(path)) = &mut relative.location
            && let Ok(rest) = path.strip_prefix(root)
        {
            *path = rest.to_owned();
        }
        relative
    }
}

impl Location {
    fn of(entry: &Path) -> Self {
        if entry.is_absolute() {
            return Self::At(StoredPath(entry.to_owned()));
        }
        // From one directory or another, `../bin` is any `bin`.
        let mut names = PathBuf::new();
        for component in entry.components() {
            match component {
                Component::Normal(name) => names.push(name),
                Component::ParentDir => {
                    names.pop();
                }
                _ => {}
            }
        }
        Self::Anywhere(StoredPath(names))
    }
}

impl Contents {
    fn of(entry: &Path, spec: &GuardSpec) -> Self {
        let real = real_path(&spec.root.join(entry));
        let environment = real.parent().filter(|above| *above != spec.root);
        let is_python = |environment: &Path| {
            let name = environment.file_name().unwrap_or_default();
            ["venv", ".venv", "env", ".env"].iter().any(|usual| name == *usual)
                || ["pyvenv.cfg", "conda-meta"]
                    .iter()
                    .any(|marker| environment.join(marker).exists())
        };
        let is_in_a_repository = || {
            let mut granted = real.ancestors().take_while(|above| spec.can_write(above));
            granted.any(|above| above.join(".git").exists())
        };
        if entry.ends_with("node_modules/.bin") {
            Self::NodePackages
        } else if environment.is_some_and(is_python) {
            Self::PythonEnvironment
        } else if entry.is_relative() || real.starts_with(&spec.root) || is_in_a_repository() {
            Self::Scripts
        } else {
            Self::Installed
        }
    }

    /// Whether a package manager is expected to put `program`, whose folded name is `name`, here.
    fn expects(self, program: &Path, name: &[u8]) -> bool {
        let is_among = |tools: &str| tools.split(' ').any(|tool| wildcard_matches(tool, name));
        match self {
            Self::PythonEnvironment => is_among(PYTHON_TOOLS) || is_link_to_python(program, name),
            Self::NodePackages => is_among(NODE_TOOLS),
            Self::Scripts | Self::Installed => false,
        }
    }
}

/// A virtual environment's `python` is a link to an installed one.
fn is_link_to_python(program: &Path, name: &[u8]) -> bool {
    let real = real_path(program);
    let is_installed = real.parent().is_some_and(|directory| directory.ends_with("bin"))
        && real.parent() != program.parent();
    let leads_to_python =
        real.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"));
    name.starts_with(b"python") && is_installed && leads_to_python
}

/// Decides which files in one tree's directories of programs are watched.
pub(super) struct Programs {
    directories: Vec<Rule>,
    aliases: BTreeSet<String>,
}

/// One directory, with the folded names in the host's later ones once they have been needed.
struct Rule {
    directory: ProgramDirectory,
    later_names: OnceLock<HashSet<OsString>>,
}

/// A directory that may hold programs.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    /// The index of its rule.
    pub(super) rule: usize,
    /// Its path, with links unresolved.
    pub(super) spelled: PathBuf,
}

impl Programs {
    pub(super) fn new(on_path: &BTreeSet<ProgramDirectory>, aliases: &BTreeSet<String>) -> Self {
        let later_on_path = LATER_ON_PATH.iter().map(|path| ProgramDirectory {
            location: Location::Anywhere(StoredPath(path.into())),
            contents: Contents::Scripts,
            earlier: Vec::new(),
            later: Vec::new(),
        });
        let all = on_path.iter().cloned().chain(later_on_path);
        let rules = all.map(|directory| Rule { directory, later_names: OnceLock::new() });
        Self { directories: rules.collect(), aliases: aliases.clone() }
    }

    /// The directories that are known without a walk of the tree at `root`.
    pub(super) fn candidates_of(&self, root: &Path) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (index, rule) in self.directories.iter().enumerate() {
            if let Location::At(StoredPath(path)) = &rule.directory.location {
                candidates.push(Candidate { rule: index, spelled: root.join(path) });
            }
        }
        candidates
    }

    /// Adds what a relative entry leads to from `directory`, which has the entries in `listing`.
    pub(super) fn add_candidates(
        &self,
        directory: &Path,
        listing: &Listing,
        found: &mut Vec<Candidate>,
    ) {
        for (index, rule) in self.directories.iter().enumerate() {
            let Location::Anywhere(StoredPath(entry)) = &rule.directory.location else { continue };
            let mut names = listing.iter().map(|(name, _)| OsStr::from_bytes(name));
            let leads_somewhere = match entry.iter().next() {
                Some(first) => names.any(|name| name.eq_ignore_ascii_case(first)),
                None => names.any(|name| self.has_watched_name(rule, name)),
            };
            // Nobody works inside an installed package, and some have a script called `install`.
            if leads_somewhere && !directory.iter().any(git_repo::is_package_directory) {
                found.push(Candidate { rule: index, spelled: directory.join(entry) });
            }
        }
    }

    /// The files in the real directory `directory` whose names make them watched, under rule
    /// `index`.
    pub(super) fn watched_in(&self, index: usize, directory: &Path) -> Vec<PathBuf> {
        let Some(rule) = self.directories.get(index) else { return Vec::new() };
        let mut files = git_repo::children(directory);
        files.retain(|file| self.is_watched(rule, file) && !file.is_dir());
        files
    }

    fn is_watched(&self, rule: &Rule, file: &Path) -> bool {
        let ProgramDirectory { contents, earlier, .. } = &rule.directory;
        let name = file.file_name().unwrap_or_default();
        let folded = folded_name(name);
        if *contents == Contents::Installed || self.is_always_watched(&folded) {
            return true;
        }
        rule.later_names().contains(&folded)
            && !contents.expects(file, folded.as_encoded_bytes())
            && !earlier.iter().any(|directory| directory.0.join(name).is_file())
    }

    /// The part of [`is_watched`](Self::is_watched) that needs no look at the file.
    fn has_watched_name(&self, rule: &Rule, name: &OsStr) -> bool {
        let folded = folded_name(name);
        self.is_always_watched(&folded) || rule.later_names().contains(&folded)
    }

    fn is_always_watched(&self, folded: &OsStr) -> bool {
        let Some(name) = folded.to_str() else { return false };
        match name.strip_prefix("git-") {
            Some(command) => {
                self.aliases.contains(command)
                    || RUN_BY_GIT
                        .iter()
                        .any(|pattern| wildcard_matches(pattern, command.as_bytes()))
            }
            None => ALWAYS_WATCHED.contains(&name),
        }
    }
}

impl Rule {
    fn later_names(&self) -> &HashSet<OsString> {
        self.later_names.get_or_init(|| {
            // `/bin` is often a link to `/usr/bin`.
            let later: BTreeSet<PathBuf> =
                self.directory.later.iter().map(|directory| real_path(&directory.0)).collect();
            let mut names = HashSet::new();
            for directory in later {
                // A directory that cannot be listed, or does not exist, gives no names.
                let Ok(entries) = directory.read_dir() else { continue };
                names.extend(entries.flatten().map(|entry| folded_name(&entry.file_name())));
            }
            names
        })
    }
}

/// Whether a shell would pass over the file at `path`. A link may come to lead to anything.
pub(super) fn cannot_run(path: &Path) -> bool {
    let metadata = path.symlink_metadata();
    metadata.is_ok_and(|metadata| {
        !metadata.is_symlink()
            && (!metadata.is_file() || metadata.permissions().mode() & 0o111 == 0)
    })
}
