//! The scripts that a hook runs, and the files that those need.
//!
//! Most agents go on when a hook fails. So a guard that misses a part would let everything pass.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use config_layers::{Expansion, Profile};
use host_context::{is_executable, may_hold_credentials};
use records::Refusal;
use records::shell::{self, Role};

use super::view::{Kind, View};
use crate::expansion::{Reference, expand};
use crate::host::{Author, children};
use crate::notices::{self, read_line};
use crate::settings::KeyPath;

/// No more scripts than this are searched for the files that they need.
const MAX_SCRIPTS: usize = 256;
/// A larger program is compiled, and is not searched.
const MAX_SCRIPT_SIZE: u64 = 1 << 20;

const SCRIPT_EXTENSIONS: &[&str] =
    &["awk", "bash", "cjs", "jq", "js", "lua", "mjs", "pl", "py", "rb", "sh", "ts", "zsh"];
/// The directories beside a script that come along if it mentions them.
const LIBRARIES: &[&str] =
    &["common", "dist", "helpers", "lib", "libs", "node_modules", "shared", "src", "utils"];

/// Which of the files that a command names are shown.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    /// Its arguments too.
    AllFiles,
    /// Those that it runs.
    AllThatRuns,
    /// Those that it runs, if they look like code. A command that the user did not write gets no more.
    Code,
}

/// One hook, as the user is told of it.
pub(super) struct Hook {
    pub(super) key: KeyPath,
    /// Its key and its file.
    pub(super) described: String,
    /// Whether it can stop what the agent is about to do.
    pub(super) is_guard: bool,
}

impl View<'_, '_> {
    /// Names `path`, which `hook` needs and which stays outside. For a guard, that is a refusal.
    pub(super) fn name_missing_part(
        &mut self,
        profile: &Profile,
        hook: &Hook,
        path: &Path,
    ) -> Result<(), Refusal> {
        let described = &hook.described;
        if !hook.is_guard {
            self.name_missing(path, &format!("the hook {described} needs"));
            return Ok(());
        }
        let path = self.host.display(path);
        let cause = format!("the hook {described} needs {path}, which stays outside");
        let remedy = format!("To show it to the agent, {}.", read_line(&path));
        Err(notices::lost_guard(cause, &remedy, profile, &hook.key.join(".")))
    }
}

/// The search for what one hook needs.
pub(super) struct HookSearch<'v, 'a, 't> {
    pub(super) view: &'v mut View<'a, 't>,
    pub(super) profile: &'v Profile,
    /// The scripts that are still to be searched.
    pending: Vec<PathBuf>,
    /// The real paths of those that have been.
    searched: BTreeSet<PathBuf>,
    /// The files that it needs, and that stay outside.
    missing: BTreeSet<PathBuf>,
}

impl<'v, 'a, 't> HookSearch<'v, 'a, 't> {
    /// Shows what `command` needs, which `author` wrote. Returns the files that stay outside.
    pub(super) fn show_needs(
        view: &'v mut View<'a, 't>,
        profile: &'v Profile,
        command: &str,
        author: &Author,
        wanted: Wanted,
    ) -> BTreeSet<PathBuf> {
        let mut search = Self {
            view,
            profile,
            pending: Vec::new(),
            searched: BTreeSet::new(),
            missing: BTreeSet::new(),
        };
        search.show_named(command, author, wanted);
        while search.searched.len() < MAX_SCRIPTS
            && let Some(script) = search.pending.pop()
        {
            search.search_script(&script);
        }
        search.missing
    }

    /// Shows the files that the words of a shell `command` name.
    fn show_named(&mut self, command: &str, author: &Author, wanted: Wanted) {
        let host = self.view.host;
        let command = expand(command, &[Expansion::Braces, Expansion::Dollar], |reference| {
            let Reference::Variable(name) = reference else { return None };
            let moves = self.profile.moved_by.keys().any(|variable| variable.as_str() == name);
            let value = if name == "HOME" { Some("~".as_ref()) } else { host.env.non_empty(name) };
            if name == "HOME" || moves { Some(value?.to_str()?.to_owned()) } else { None }
        });
        // A default such as that in `${CODEX_HOME:-$HOME/.codex}` has just come to light.
        let command = command.replace("$HOME/", "~/");

        for word in shell::words(&command) {
            let text = word.text.rsplit('=').next().unwrap_or_default();
            let Some(path) = host.absolute(text) else { continue };
            let is_named_to_run = matches!(word.role, Role::Program | Role::Script);
            let is_wanted =
                is_named_to_run || (word.role == Role::Argument && wanted == Wanted::AllFiles);
            if word.follows_expansion || !is_wanted || !path.is_file() {
                continue;
            }
            let is_code = is_script(&path) || is_executable(&path);
            if wanted == Wanted::Code && !is_code {
                if !self.view.is_visible(&store::real_path(&path)) {
                    self.missing.insert(store::real_path(&path));
                }
            } else if is_named_to_run || is_script(&path) {
                self.show_file(&path, author, Kind::Program);
            } else {
                self.show_file(&path, author, Kind::Scripts);
            }
        }
    }

    /// Shows the file at `path`, which a text by `author` names, or notes that it is missing.
    fn show_file(&mut self, path: &Path, author: &Author, kind: Kind) {
        let view = &mut *self.view;
        let is_shown = view.host.resolve(path).is_some_and(|real| {
            let is_safe = author.may_name(&real) && !may_hold_credentials(&real);
            (is_safe || view.is_visible(&real)) && view.show(path, kind).is_some()
        });
        if !is_shown {
            self.missing.insert(store::real_path(path));
        } else if kind == Kind::Program {
            self.pending.push(path.to_owned());
        }
    }

    /// Shows the other scripts that the one at `path` runs, and what it mentions in its directory.
    fn search_script(&mut self, path: &Path) {
        let host = self.view.host;
        let Some(real) = host.resolve(path) else { return };
        let is_small = real.metadata().is_ok_and(|metadata| metadata.len() <= MAX_SCRIPT_SIZE);
        let is_installed = real.starts_with("/usr") || real.starts_with(&host.project_root);
        if !is_small || is_installed || !self.searched.insert(real.clone()) {
            return;
        }
        let text = host.read_text(&real).unwrap_or_default();
        if text.contains('\0') {
            return;
        }
        let author = host.author_of(&real);
        let is_shell_script = text.lines().next().is_some_and(|first| first.ends_with("sh"))
            || real
                .extension()
                .is_some_and(|extension| extension.to_string_lossy().ends_with("sh"));
        if is_shell_script {
            self.show_named(&text, &author, Wanted::AllThatRuns);
        }

        let directories: BTreeSet<&Path> =
            [path, &real].iter().filter_map(|it| it.parent()).collect();
        for directory in directories {
            let has_neighbours = self.show_mentioned(directory, path, &text, &author);
            let is_python = real.extension().is_some_and(|extension| extension == "py");
            if is_python && has_neighbours {
                self.let_python_import_from(directory);
            }
        }
    }

    /// Python finds a module by listing its directory, which only a mount or a grant allows.
    fn let_python_import_from(&mut self, directory: &Path) {
        let real = store::real_path(directory);
        if self.view.sandbox.backend.has_mounts() || self.view.is_visible(&real) {
            return;
        }
        if self.holds_more_than_scripts(directory) {
            self.missing.insert(real);
        } else {
            self.view.sandbox.toolchains.allow_listing(directory);
        }
    }

    /// Shows the entries of `directory` that a script there mentions in its `text`. Returns whether
    /// there is code among them.
    fn show_mentioned(
        &mut self,
        directory: &Path,
        script: &Path,
        text: &str,
        author: &Author,
    ) -> bool {
        let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
        let mut words: BTreeSet<&str> = text.split(|c| !is_in_name(c)).collect();
        // As in Python's `from utils.rules import check`.
        let modules: Vec<&str> = words.iter().flat_map(|word| word.split('.')).collect();
        words.extend(modules);
        if words.contains("require") || words.contains("import") {
            words.extend(["node_modules", "package.json"]);
        }

        let is_crowded = self.holds_more_than_scripts(directory);
        let mut has_code = false;
        for entry in children(directory) {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let stem = entry.file_stem().unwrap_or_default().to_string_lossy();
            if entry.is_dir() {
                let is_library = LIBRARIES.contains(&&*name) || entry.join("__init__.py").exists();
                let is_in_home = directory == self.view.host.path;
                if is_library && !is_in_home && words.contains(&*name) {
                    self.show_file(&entry, author, Kind::Scripts);
                    has_code = true;
                }
            } else if is_script(&entry) && (words.contains(&*name) || words.contains(&*stem)) {
                self.show_file(&entry, author, Kind::Program);
                has_code |= entry.file_name() != script.file_name();
            } else if words.contains(&*name)
                && !is_crowded
                && !name.starts_with('.')
                && !is_log(&name)
            {
                self.show_file(&entry, author, Kind::Scripts);
            }
        }
        has_code
    }

    /// Whether `directory` is the home or the agent's own. A script there that mentions a file more
    /// likely guards it than needs it.
    fn holds_more_than_scripts(&self, directory: &Path) -> bool {
        let host = self.view.host;
        let own = self.profile.state.iter().map(|state| host.locate(state));
        let real = store::real_path(directory);
        own.chain([host.path.clone()]).any(|crowded| store::real_path(&crowded) == real)
    }
}

fn is_script(path: &Path) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension))
}

fn is_log(name: &str) -> bool {
    name.ends_with(".log") || name.ends_with(".jsonl")
}

/// The variables that a shell `command` uses.
pub(super) fn variables_in(command: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    expand(command, &[Expansion::Braces, Expansion::Dollar], |reference| {
        if let Reference::Variable(name) = reference {
            names.insert(name.to_owned());
        }
        None
    });
    names
}
