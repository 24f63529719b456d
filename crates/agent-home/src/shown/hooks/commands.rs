//! The files that the words of a shell command, or of a shell script, name.

use std::path::{Path, PathBuf};

use config_layers::Expansion;
use host_context::is_executable;
use records::shell::{self, Role, Word};

use super::mentions::{is_data, is_log, is_script};
use super::search::{HookSearch, ShellText, Wanted, is_package};
use crate::expansion::{Reference, expand};
use crate::host::Author;
use crate::shown::view::Kind;

/// After one of these comes the directory from which later words start.
const BEFORE_A_DIRECTORY: &[&str] = &["cd", "-C", "--cwd", "--directory", "--prefix", "--project"];
/// These read each file that they are given. A `done` is given one with `<`.
const READERS: &[&str] = &["cat", "done", "head", "mapfile", "readarray", "sort", "tail"];
/// These open none of their arguments.
const PRINTERS: &[&str] = &["case", "echo", "for", "printf"];
/// These take a pattern, and read the files after that, and the one after `-f`.
const SEARCHERS: &[&str] = &["awk", "egrep", "fgrep", "grep", "jq", "rg", "sed", "yq"];

/// What a command does with a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Use {
    Runs,
    Reads,
    /// It takes the path as text, as a guard does with the files that it protects.
    OnlyNames,
    Unknown,
}

impl HookSearch<'_, '_, '_> {
    /// Shows the files that the words of a shell command name.
    pub(super) fn show_named(&mut self, shell: ShellText<'_>) {
        let words = shell::words(&self.with_known_variables(shell.text));
        // Where relative words start from, once the command has said so.
        let mut start: Option<PathBuf> = None;
        let mut program = "";
        let mut previous: Option<&Word> = None;
        for word in &words {
            let before = previous.replace(word);
            if word.role == Role::Program {
                program = word.text.rsplit('/').next().unwrap_or_default();
            }
            let Some(path) = self.path_of(word, start.as_deref(), shell.directory) else {
                continue;
            };
            let names_start = word.text.starts_with("PYTHONPATH=")
                || before.is_some_and(|it| BEFORE_A_DIRECTORY.contains(&it.text.as_str()));
            if path.is_dir() && names_start {
                self.enter(&path, shell.author);
                start = Some(path);
            } else if word.role == Role::Module && path.exists() {
                let kind = if path.is_dir() { Kind::Scripts } else { Kind::Program };
                self.show_file(&path, shell.author, kind);
            } else if path.is_file() {
                self.show_word(use_of(word, before, program, &path), &path, shell);
            }
        }
    }

    fn show_word(&mut self, usage: Use, path: &Path, shell: ShellText<'_>) {
        let is_code = is_script(path) || is_executable(path);
        match (usage, shell.wanted) {
            (Use::Runs, Wanted::Code) if !is_code => self.note_missing(path),
            (Use::Runs, _) => self.show_file(path, shell.author, Kind::Program),
            _ if is_log(path) || usage == Use::OnlyNames => {}
            (_, Wanted::AllFiles) => {
                let kind = if is_script(path) { Kind::Program } else { Kind::Scripts };
                self.show_file(path, shell.author, kind);
            }
            (Use::Reads, Wanted::Used) if !self.is_agents_own(path) => {
                if is_data(path) {
                    self.show_file(path, shell.author, Kind::Scripts);
                } else {
                    self.note_missing(path);
                }
            }
            _ => {}
        }
    }

    /// `command`, with the variables filled in that say where the user's files are.
    fn with_known_variables(&self, command: &str) -> String {
        let expanded = expand(command, &[Expansion::Braces, Expansion::Dollar], |reference| {
            let Reference::Variable(name) = reference else { return None };
            if name == "HOME" {
                return Some("~".into());
            }
            let moves = self.profile.moved_by.keys().any(|variable| variable.as_str() == name);
            let value = self.host.env.non_empty(name)?.to_str()?;
            if moves || name.starts_with("XDG_") { Some(value.to_owned()) } else { None }
        });
        // A default such as that in `${CODEX_HOME:-$HOME/.codex}` has just come to light.
        expanded.replace("$HOME/", "~/")
    }

    /// The path that `word` stands for, if that is known.
    fn path_of(&self, word: &Word, start: Option<&Path>, own: Option<&Path>) -> Option<PathBuf> {
        let text = word.text.rsplit('=').next().unwrap_or_default();
        if word.follows_expansion {
            // In a script, the expansion is most likely its own directory.
            return Some(own?.join(text.strip_prefix('/')?));
        }
        if word.role == Role::Module {
            let module = start?.join(text.split('.').next()?);
            return Some(if module.is_dir() { module } else { module.with_extension("py") });
        }
        self.host.absolute(text).or_else(|| Some(start?.join(text)))
    }

    /// Lets a command change into `directory`, and run the package there.
    fn enter(&mut self, directory: &Path, author: &Author) {
        self.view.make_directory(directory);
        if is_package(directory) && !self.holds_more_than_scripts(directory) {
            self.show_package(directory, None, author);
        }
    }
}

/// What `program` does with the file at `path`, which `word` names after the word `before`.
fn use_of(word: &Word, before: Option<&Word>, program: &str, path: &Path) -> Use {
    if word.role == Role::Script || (word.role == Role::Program && is_executable(path)) {
        return Use::Runs;
    }
    // What stands where a program would may be an item of a list, or a pattern of a `case`.
    if word.role == Role::Program || PRINTERS.contains(&program) {
        return Use::OnlyNames;
    }
    let Some(before) = before else { return Use::Unknown };
    if SEARCHERS.contains(&program) {
        let follows_pattern = before.role == Role::Argument && !before.text.starts_with('-');
        let follows_file_option = before.text.starts_with('-') && before.text.ends_with('f');
        return if follows_pattern || follows_file_option { Use::Reads } else { Use::OnlyNames };
    }
    if READERS.contains(&program) { Use::Reads } else { Use::Unknown }
}
