//! Finds and shows the scripts that one hook runs, and the files that those need.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use config_layers::Profile;
use host_context::may_hold_credentials;
use records::has_written_secret;
use store::real_path;

use super::mentions::{is_log, paths_in};
use crate::host::{Author, HostHome};
use crate::shown::view::{Kind, View};

/// No more scripts than this are searched for the files that they need.
const MAX_SCRIPTS: usize = 256;

/// One of these marks the top of a package.
const MANIFESTS: &[&str] = &["deno.json", "package.json", "pyproject.toml"];
/// What a package's scripts need, besides those.
const PACKAGE_PARTS: &[&str] = &["node_modules", "tsconfig.json", "uv.lock"];
/// The directories of a package's own code.
const CODE_PARTS: &[&str] = &["build", "dist", "lib", "src"];

/// Which of the files that a command names are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// All, since the user has written the command for this hook.
    AllFiles,
    /// Those that it plainly runs or reads. A guard's script also names the files that it protects.
    Used,
    /// Those that it runs, if they look like code. A command that the user did not write gets no more.
    Code,
}

/// What a hook needs, and may not get.
#[derive(Debug, Default)]
pub(super) struct Lacking {
    /// The real paths that it runs or reads.
    pub(super) files: BTreeSet<PathBuf>,
    /// Those that it writes.
    pub(super) logs: BTreeSet<PathBuf>,
    /// Its commands that may fetch something.
    pub(super) fetching: Vec<String>,
}

/// The search for what one hook needs.
pub(super) struct HookSearch<'v, 'a, 't> {
    pub(super) view: &'v mut View<'a, 't>,
    pub(super) host: &'a HostHome,
    pub(super) profile: &'v Profile,
    /// What the hook's own command may have.
    pub(super) wanted: Wanted,
    /// The scripts that are still to be searched.
    pending: Vec<PathBuf>,
    /// The real paths of those that have been.
    pub(super) searched: BTreeSet<PathBuf>,
    pub(super) lacking: Lacking,
}

/// A shell command or script.
#[derive(Clone, Copy)]
pub(super) struct ShellText<'a> {
    pub(super) text: &'a str,
    pub(super) author: &'a Author,
    pub(super) wanted: Wanted,
    /// The real directory of the script, if it is one.
    pub(super) directory: Option<&'a Path>,
}

impl<'v, 'a, 't> HookSearch<'v, 'a, 't> {
    /// Shows what `command` needs, which `author` wrote.
    pub(super) fn run(
        view: &'v mut View<'a, 't>,
        profile: &'v Profile,
        command: &str,
        author: &Author,
        wanted: Wanted,
    ) -> Lacking {
        let mut search = Self {
            host: view.host,
            view,
            profile,
            wanted,
            pending: Vec::new(),
            searched: BTreeSet::new(),
            lacking: Lacking { fetching: vec![command.to_owned()], ..Lacking::default() },
        };
        search.show_named(ShellText { text: command, author, wanted, directory: None });
        for word in paths_in(command) {
            if let Some(path) = search.host.absolute(&word).filter(|path| is_log(path)) {
                search.prepare_log(&path);
            }
        }
        while search.searched.len() < MAX_SCRIPTS
            && let Some(script) = search.pending.pop()
        {
            search.search_script(&script);
        }
        search.lacking
    }

    /// Shows the file at `path`, which a text by `author` names, or notes that it is missing.
    pub(super) fn show_file(&mut self, path: &Path, author: &Author, kind: Kind) {
        let view = &mut *self.view;
        let is_shown = self.host.resolve(path).is_some_and(|real| {
            let is_safe = || {
                author.may_name(&real)
                    && (real.is_dir() || !may_hold_credentials(&real))
                    && !holds_a_secret(self.host, &real)
            };
            (view.is_visible(&real) || is_safe()) && view.show(path, kind).is_some()
        });
        if !is_shown {
            self.note_missing(path);
        } else if kind == Kind::Program {
            // The program of a virtual environment is a link out of it, and needs all of it.
            let environment = path.ancestors().nth(2).filter(|it| it.join("pyvenv.cfg").is_file());
            match environment {
                Some(it) if !author.may_name(&real_path(it)) => self.note_missing(it),
                Some(_) => self.view.sandbox.toolchains.add_script(path),
                None => {}
            }
            self.pending.push(path.to_owned());
        }
    }

    pub(super) fn note_missing(&mut self, path: &Path) {
        let real = real_path(path);
        if !self.view.is_visible(&real) {
            self.lacking.files.insert(real);
        }
    }

    /// Lets a hook write its log at `path` in the private home, or notes that it cannot.
    pub(super) fn prepare_log(&mut self, path: &Path) {
        let real = real_path(path);
        let Some(directory) = path.parent().filter(|it| it.is_dir()) else { return };
        if self.view.is_granted(&real) || !real.starts_with(real_path(&self.host.path)) {
            return;
        }
        if self.view.is_visible(&real_path(directory)) {
            self.lacking.logs.insert(real);
        } else {
            self.view.make_directory(directory);
        }
    }

    /// Shows what the `script` of a package needs. With none, any of its code may run.
    pub(super) fn show_package(&mut self, package: &Path, script: Option<&Path>, author: &Author) {
        if self.view.is_visible(&real_path(package)) {
            return;
        }
        let code = CODE_PARTS
            .iter()
            .filter(|name| script.is_none_or(|it| it.starts_with(package.join(name))));
        for part in MANIFESTS.iter().chain(PACKAGE_PARTS).chain(code).map(|name| package.join(name))
        {
            if part.exists() {
                self.show_file(&part, author, Kind::Scripts);
            }
        }
        let python = package.join(".venv/bin/python");
        if python.exists() {
            self.show_file(&python, author, Kind::Program);
        }
    }

    /// Whether `directory` is the home or the agent's own.
    pub(super) fn holds_more_than_scripts(&self, directory: &Path) -> bool {
        let own = self.profile.state.iter().map(|state| self.host.locate(state));
        let real = real_path(directory);
        own.chain([self.host.path.clone()]).any(|crowded| real_path(&crowded) == real)
    }

    /// Whether the agent itself keeps settings, a login or conversations at `path`. It has its own
    /// such file inside.
    pub(super) fn is_agents_own(&self, path: &Path) -> bool {
        let profile = self.profile;
        let mut files = Vec::from_iter(profile.settings.iter().map(|file| &file.path));
        files.extend(profile.settings.iter().flat_map(|file| &file.also));
        files.extend(profile.login.iter().map(|file| &file.path));
        files.extend(profile.conversations.iter().map(|kind| &kind.path));
        files.extend(profile.servers.sign_ins.iter().chain(&profile.provider.dotenv));
        let real = real_path(path);
        files.into_iter().any(|usual| real_path(&self.host.locate(usual)) == real)
    }
}

/// Whether the file at the real path is a script with a secret written in it.
pub(super) fn holds_a_secret(host: &HostHome, real: &Path) -> bool {
    real.is_file() && host.read_script(real).is_some_and(|text| has_written_secret(&text))
}

pub(super) fn is_package(directory: &Path) -> bool {
    MANIFESTS.iter().any(|name| directory.join(name).is_file())
}
