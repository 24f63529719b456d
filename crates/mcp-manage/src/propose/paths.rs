//! Finds the files that an entry names, and decides which of them it is safe to propose.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::PathBases;
use host_context::CredentialPaths;
use mcp_guard::{Client, ServerCommand};
use project::{ApprovedProject, STARTUP_FILES, code_paths_in};
use records::{Refusal, is_secret_name};
use store::{WritablePaths, real_path};

use crate::template;

/// One of these marks the top of a package.
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml", "deno.json"];
/// Nothing in these is proposed for writing, unless it is in the home.
const SYSTEM_DIRECTORIES: &[&str] =
    &["/usr", "/etc", "/dev", "/proc", "/sys", "/opt", "/var", "/run", "/nix"];
/// The values of these variables are lists of places to load code from.
const SEARCH_PATH_VARIABLES: &[&str] = &["PYTHONPATH", "NODE_PATH", "CLASSPATH"];
/// How clients spell the home directory.
const HOME_SPELLINGS: &[&str] = &["${userHome}", "${HOME}", "$HOME", "~"];
/// How clients spell the project's directory.
const PROJECT_SPELLING: &str = "${workspaceFolder}";

/// The paths to grant, spelled as they will be in the config, and notes on those left out.
#[derive(Debug, Default)]
pub(crate) struct PathGrants {
    pub(super) read: Vec<String>,
    pub(super) write: Vec<String>,
    pub(super) notes: Vec<String>,
    /// The real paths of those that are read.
    pub(crate) code: Vec<PathBuf>,
    /// Every other path that the entry names, whether or not it is proposed.
    pub(crate) data: Vec<PathBuf>,
}

/// Proposes reading for the code that `launch` names, and writing for its other paths. `project` is
/// the one that its entry is for, if any.
pub(crate) fn propose(
    global: &ApprovedProject,
    launch: &ServerCommand,
    project: Option<&Path>,
) -> PathGrants {
    let home = real_path(&global.bases().home);
    let mut proposer = Proposer {
        global,
        project,
        run_unconfined: places_that_run_unconfined(global, &home),
        home,
        working_directory: project.map(Path::to_owned),
        grants: PathGrants::default(),
    };

    let named_directory = proposer.named_working_directory(launch);
    if named_directory.is_some() {
        proposer.working_directory.clone_from(&named_directory);
    }
    proposer.add_command(&launch.argv);
    if let Some(directory) = &named_directory {
        proposer.add_readable(directory);
    }
    for (name, value) in &launch.values {
        proposer.add_variable(name, value);
    }
    proposer.grants
}

struct Proposer<'a> {
    global: &'a ApprovedProject,
    project: Option<&'a Path>,
    /// The real path of the home directory.
    home: PathBuf,
    /// Where the server starts, if that is known.
    working_directory: Option<PathBuf>,
    /// What is written in one of these places runs later, with no sandbox.
    run_unconfined: Vec<PathBuf>,
    grants: PathGrants,
}

impl Proposer<'_> {
    fn add_command(&mut self, words: &[String]) {
        let command_line: Vec<OsString> = words.iter().map(OsString::from).collect();
        let code_paths: Vec<String> = code_paths_in(&command_line).collect();

        for word in words {
            let word = match word.split_once('=') {
                Some((_flag, value)) if word.starts_with('-') => value,
                _ => word,
            };
            if code_paths.iter().any(|code_path| code_path == word) {
                if let Some(path) = self.absolute_path(word) {
                    self.add_code(&real_path(&path));
                }
            } else if word.split(' ').skip(1).any(looks_like_a_path) {
                // It is probably a whole command for a shell.
                self.grants.notes.push(format!("the paths in {word:?} are not granted"));
            } else if looks_like_a_path(word) || self.is_existing_path(word) {
                self.add_data(word);
            }
        }
    }

    fn add_variable(&mut self, name: &str, value: &str) {
        if is_secret_name(name) {
            return;
        }
        if SEARCH_PATH_VARIABLES.contains(&name) {
            for entry in value.split(':') {
                if let Some(path) = self.absolute_path(entry) {
                    self.add_readable(&path);
                }
            }
        } else if looks_like_a_path(value) && !value.contains(':') {
            self.add_data(value);
        }
    }

    /// Grants what the script at `path` needs: its package, or else the modules beside it.
    fn add_code(&mut self, path: &Path) {
        if !path.exists() || path.iter().any(|part| part == "node_modules") {
            return;
        }
        let has_manifest = |above: &&Path| MANIFESTS.iter().any(|name| above.join(name).is_file());
        let package = path.ancestors().skip(1).find(has_manifest);
        // A file with no extension is taken for a program, which needs nothing beside it.
        let own_directory = if path.extension().is_some() { path.parent() } else { None };

        let mut candidates = package.into_iter().chain(own_directory);
        // Every sandbox can read `/usr` already.
        if let Some(directory) = candidates.find(|directory| self.may_read(directory))
            && !directory.starts_with("/usr")
        {
            self.add_readable(directory);
        }
    }

    /// Grants writing to the file or directory that `word` names, or notes why it does not.
    fn add_data(&mut self, word: &str) {
        let Some(path) = self.absolute_path(word) else {
            let note = "differs from project to project. Grant the folders that you mean.";
            self.grants.notes.push(format!("{word} {note}"));
            return;
        };
        self.grants.data.push(path.clone());
        let Ok(candidates) = self.write_candidates(&path) else {
            let note =
                "is reached through a link that a sandbox could have made, and is not granted";
            self.grants.notes.push(format!("{word} {note}"));
            return;
        };
        if let Some(granted) = candidates.iter().find(|candidate| self.may_write(candidate)) {
            push_if_new(&mut self.grants.write, spell(&self.home, granted));
            return;
        }

        let reason = if candidates.is_empty() {
            "it does not exist"
        } else {
            "it is too wide, or holds credentials or files that run later"
        };
        let shown =
            PathBases { root: self.home.clone(), home: self.home.clone() }.display_path(&path);
        self.grants.notes.push(format!("{shown} is not granted: {reason}"));
    }

    /// The real paths of the existing places that would let a server write `path`, the best first.
    fn write_candidates(&self, path: &Path) -> Result<Vec<PathBuf>, Refusal> {
        // A database keeps its journal beside it, and a file that is to be made needs its folder.
        let is_database =
            path.extension().is_some_and(|extension| extension == "db" || extension == "sqlite");
        let folder = if is_database || !path.exists() { path.parent() } else { None };

        let mut candidates = Vec::new();
        for place in folder.into_iter().chain([path]) {
            if place.exists() {
                candidates.push(self.global.writable().resolve_strictly(place)?);
            }
        }
        Ok(candidates)
    }

    fn add_readable(&mut self, path: &Path) {
        match self.global.writable().resolve_strictly(path) {
            Ok(real) if real.exists() && self.may_read(&real) => {
                push_if_new(&mut self.grants.read, spell(&self.home, &real));
                self.grants.code.push(real);
            }
            Ok(_) => tracing::debug!("not proposing to read a path that is missing or sensitive"),
            Err(refusal) => {
                tracing::debug!(code = %refusal.code(), "not proposing to read an unsafe path");
            }
        }
    }

    /// Whether `path` is clear of the home as a whole, of credentials and of Airlock's own files,
    /// and can be written in a config.
    fn may_read(&self, path: &Path) -> bool {
        let app_dirs = &self.global.host().app_dirs;
        let anchor_check =
            WritablePaths::new([path]).and_then(|place| place.check_anchors(app_dirs));
        !self.home.starts_with(path)
            && CredentialPaths::of(&self.home).overlapping(path).next().is_none()
            && path.to_str().is_some()
            && anchor_check.is_ok()
    }

    fn may_write(&self, path: &Path) -> bool {
        let is_system = SYSTEM_DIRECTORIES.iter().any(|system| path.starts_with(system));
        let overlaps = |place: &PathBuf| place.starts_with(path) || path.starts_with(place);
        self.may_read(path)
            && (path.starts_with(&self.home) || !is_system)
            && !self.run_unconfined.iter().any(overlaps)
    }

    /// The working directory that the entry names, if it names one that can be worked out.
    fn named_working_directory(&self, launch: &ServerCommand) -> Option<PathBuf> {
        let directory = self.expand(launch.directory.as_deref()?)?;
        Some(self.project.unwrap_or(&self.home).join(directory))
    }

    /// Whether `word` has a slash in it, and names something that exists.
    fn is_existing_path(&self, word: &str) -> bool {
        word.contains('/') && self.absolute_path(word).is_some_and(|path| path.exists())
    }

    /// The path that `word` names, or `None` if that depends on where the client happens to be.
    fn absolute_path(&self, word: &str) -> Option<PathBuf> {
        let path = self.expand(word)?;
        if path.is_absolute() {
            return Some(path);
        }
        Some(self.working_directory.as_ref()?.join(path))
    }

    /// Expands a leading home or project directory. It is `None` for a word that starts with
    /// neither, and has some other variable.
    fn expand(&self, word: &str) -> Option<PathBuf> {
        if let Some(rest) = HOME_SPELLINGS.iter().find_map(|home| word.strip_prefix(home)) {
            return Some(self.home.join(rest.trim_start_matches('/')));
        }
        if let Some(project) = self.project
            && let Some(rest) = word.strip_prefix(PROJECT_SPELLING)
        {
            return Some(project.join(rest.trim_start_matches('/')));
        }
        if template::has_variables(word) { None } else { Some(word.into()) }
    }
}

/// The real paths of the user's start-up files, their clients' configs and the entries of `PATH`.
fn places_that_run_unconfined(global: &ApprovedProject, home: &Path) -> Vec<PathBuf> {
    let host = global.host();
    let mut places: Vec<PathBuf> = STARTUP_FILES.iter().map(|name| home.join(name)).collect();
    for client in Client::all() {
        places.extend(client.user_files(home, &host.env));
    }
    places.extend(host.search_path());
    places.iter().map(|place| real_path(place)).collect()
}

fn looks_like_a_path(word: &str) -> bool {
    let mut starts = ["/", "./", "../", PROJECT_SPELLING].iter().chain(HOME_SPELLINGS);
    word == "." || word == ".." || starts.any(|start| word.starts_with(start))
}

/// `path` as it is written in a config, with `~` for the home.
fn spell(home: &Path, path: &Path) -> String {
    match path.strip_prefix(home) {
        Ok(in_home) => format!("~/{}", in_home.display()),
        Err(_) => path.to_string_lossy().into_owned(),
    }
}

fn push_if_new(paths: &mut Vec<String>, path: String) {
    if !paths.contains(&path) {
        paths.push(path);
    }
}
