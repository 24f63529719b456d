//! The files that an entry names, and which of them it is safe to propose.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::{Bases, ServerGrants};
use host_context::Credentials;
use mcp_guard::{Client, Launch};
use store::{Writable, real_path};

use crate::hash::pattern_of;
use project::ApprovedProject;
use project::STARTUP_FILES;
use project::code_in;
use records::names_a_secret;

/// One of these marks the top of a package.
const MANIFESTS: &[&str] = &["package.json", "pyproject.toml", "deno.json"];
const SYSTEM: &[&str] = &["/usr", "/etc", "/dev", "/proc", "/sys", "/opt", "/var", "/run", "/nix"];
/// Their values are lists of places to load code from.
const SEARCH_PATHS: &[&str] = &["PYTHONPATH", "NODE_PATH", "CLASSPATH"];

pub(super) struct Paths<'a> {
    user: &'a ApprovedProject,
    project: Option<&'a Path>,
    home: PathBuf,
    /// Where the server starts, if the entry says.
    start: Option<PathBuf>,
    /// What is written there runs later, with no sandbox.
    runs_later: Vec<PathBuf>,
    grants: &'a mut ServerGrants,
    notes: &'a mut Vec<String>,
}

impl<'a> Paths<'a> {
    pub(super) fn add(
        user: &'a ApprovedProject,
        (launch, project): (&Launch, Option<&'a Path>),
        grants: &'a mut ServerGrants,
        notes: &'a mut Vec<String>,
    ) {
        let (caller, home) = (user.host(), real_path(&user.bases().home));
        let startup = STARTUP_FILES.iter().map(|name| home.join(name));
        let clients = Client::all().flat_map(|client| client.user_files(&home, &caller.env));
        let runs_later =
            startup.chain(clients).chain(caller.search_path()).map(|it| real_path(&it)).collect();
        let mut paths = Self { user, project, home, start: None, runs_later, grants, notes };
        let directory = launch.directory.as_deref().and_then(|it| paths.expand(it));
        let directory = directory.map(|it| project.unwrap_or(&paths.home).join(it));
        paths.start = directory.clone().or(project.map(Path::to_owned));
        paths.add_words(launch);
        directory.iter().for_each(|directory| paths.read(directory));
        for (name, value) in launch.values.iter().filter(|(name, _)| !names_a_secret(name)) {
            if SEARCH_PATHS.contains(&&**name) {
                let entries: Vec<_> = value.split(':').filter_map(|it| paths.place(it)).collect();
                entries.iter().for_each(|entry| paths.read(entry));
            } else if looks_like_a_path(value) && !value.contains(':') {
                paths.data(value);
            }
        }
    }

    fn add_words(&mut self, launch: &Launch) {
        let words: Vec<OsString> = launch.words.iter().map(Into::into).collect();
        let code: Vec<_> = code_in(&words).collect();
        for word in &launch.words {
            let word =
                word.split_once('=').filter(|_| word.starts_with('-')).map_or(&**word, |it| it.1);
            if code.iter().any(|code| code == word) {
                self.place(word).into_iter().for_each(|path| self.code(&real_path(&path)));
            } else if word.contains(' ') && word.split(' ').skip(1).any(looks_like_a_path) {
                self.notes.push(format!("the paths in {word:?} are not granted"));
            } else if looks_like_a_path(word)
                || (word.contains('/') && self.place(word).is_some_and(|it| it.exists()))
            {
                self.data(word);
            }
        }
    }

    /// A script needs its package, or else the modules beside it.
    fn code(&mut self, path: &Path) {
        if !path.exists() || path.iter().any(|part| part == "node_modules") {
            return;
        }
        let has_manifest = |above: &&Path| MANIFESTS.iter().any(|name| above.join(name).is_file());
        let package = path.ancestors().skip(1).find(has_manifest);
        let beside = path.parent().filter(|_| path.extension().is_some());
        let top = package.into_iter().chain(beside).find(|top| self.may_read(top));
        top.into_iter().filter(|top| !top.starts_with("/usr")).for_each(|top| self.read(top));
    }

    fn data(&mut self, word: &str) {
        let Some(path) = self.place(word) else {
            let note = "differs from project to project. Grant the folders that you mean.";
            return self.notes.push(format!("{word} {note}"));
        };
        // A database keeps its journal beside it, and a file that is to be made needs its folder.
        let is_database = path.extension().is_some_and(|it| it == "db" || it == "sqlite");
        let folder = path.parent().filter(|_| is_database || !path.exists());
        let wanted = folder.into_iter().chain([&*path]).filter(|it| it.exists());
        let Ok(wanted) = wanted
            .map(|it| self.user.writable().resolve_strictly(it))
            .collect::<Result<Vec<_>, _>>()
        else {
            let note =
                "is reached through a link that a sandbox could have made, and is not granted";
            return self.notes.push(format!("{word} {note}"));
        };
        let why = match wanted.iter().find(|it| self.may_write(it)) {
            Some(path) => return push_new(&mut self.grants.write, spelled(&self.home, path)),
            None if wanted.is_empty() => "it does not exist",
            None => "it is too wide, or holds credentials or files that run later",
        };
        let shown = Bases { root: self.home.clone(), home: self.home.clone() }.show(&path);
        self.notes.push(format!("{shown} is not granted: {why}"));
    }

    fn read(&mut self, path: &Path) {
        let path = self.user.writable().resolve_strictly(path).ok();
        if let Some(path) = path.filter(|path| path.exists() && self.may_read(path)) {
            push_new(&mut self.grants.read, spelled(&self.home, &path));
        }
    }

    fn may_read(&self, path: &Path) -> bool {
        let anchors =
            Writable::new([path]).and_then(|it| it.check_anchors(&self.user.host().app_dirs));
        !self.home.starts_with(path)
            && Credentials::of(&self.home).overlapping(path).next().is_none()
            && path.to_str().is_some()
            && anchors.is_ok()
    }

    fn may_write(&self, path: &Path) -> bool {
        let is_system = SYSTEM.iter().any(|system| path.starts_with(system));
        self.may_read(path)
            && (path.starts_with(&self.home) || !is_system)
            && !self.runs_later.iter().any(|it| it.starts_with(path) || path.starts_with(it))
    }

    /// Nothing, if it depends on where the client happens to be.
    fn place(&self, word: &str) -> Option<PathBuf> {
        let path = self.expand(word)?;
        if path.is_absolute() { Some(path) } else { Some(self.start.as_ref()?.join(path)) }
    }

    fn expand(&self, word: &str) -> Option<PathBuf> {
        let homes = ["${userHome}", "${HOME}", "$HOME", "~"].map(|it| (it, Some(&*self.home)));
        let mut places = homes.into_iter().chain([("${workspaceFolder}", self.project)]);
        let expanded = places.find_map(|(start, place)| {
            Some(place?.join(word.strip_prefix(start)?.trim_start_matches('/')))
        });
        expanded.or_else(|| pattern_of(word).is_none().then(|| word.into()))
    }
}

fn looks_like_a_path(word: &str) -> bool {
    let starts = ["/", "~", "./", "../", "${userHome}", "${HOME}", "$HOME", "${workspaceFolder}"];
    [".", ".."].contains(&word) || starts.iter().any(|start| word.starts_with(start))
}

fn spelled(home: &Path, path: &Path) -> String {
    let under_home = path.strip_prefix(home).map(|rest| format!("~/{}", rest.display()));
    under_home.unwrap_or_else(|_| path.to_string_lossy().into())
}

fn push_new(all: &mut Vec<String>, path: String) {
    all.extend((!all.contains(&path)).then_some(path));
}
