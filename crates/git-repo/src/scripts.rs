//! Finds the files that a command may run, from the words that it has.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::shell::{self, Role, Word};
use store::real_path;

use crate::UserConfigs;

/// A word with one of these endings names a script, even if there is none yet.
const SCRIPT_EXTENSIONS: &[&str] = &[
    "awk", "bash", "cjs", "fish", "jq", "js", "lua", "mjs", "php", "pl", "ps1", "py", "rb", "sed",
    "sh", "ts", "zsh",
];

/// Aliases often mention these, and git only reads them.
const GITS_DATA: &[&str] = &[".gitattributes", ".gitignore", ".gitmodules", ".mailmap"];

/// How many of the directories that a command names are tried as its working directory.
const MAX_DIRECTORIES: usize = 16;

/// Which of a command's words count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Words {
    /// Each that names a file. A setting is short, and any of its words may be run.
    All,
    /// Only programs, and the scripts of interpreters. A hook mentions many files that it only
    /// reads.
    Executed,
}

/// Where a command is run.
pub(crate) struct CommandContext<'a> {
    pub(crate) user: &'a UserConfigs,
    pub(crate) work_tree: &'a Path,
    pub(crate) git_directories: &'a [PathBuf],
    /// The directory of the hook that the command is in, which `$(dirname "$0")` gives.
    pub(crate) hook_directory: Option<&'a Path>,
}

impl CommandContext<'_> {
    /// The files that `command` may run, as they are spelled. Some may not exist yet.
    pub(crate) fn files_named_by(&self, command: &str, counted: Words) -> BTreeSet<PathBuf> {
        let mut words = shell::words(command);
        let mut directories = vec![self.work_tree.to_owned()];
        // A directory may be an argument of `cd`, or of an option such as `-C`.
        let has_changed_directory = words.iter().any(is_change_of_directory);
        if counted == Words::All {
            // Some settings, such as `gpg.program`, are one path and not a command.
            let text = command.to_owned();
            words.push(Word { text, role: Role::Argument, follows_expansion: false });
        }

        let mut files = BTreeSet::new();
        for word in &words {
            let is_run = match word.role {
                Role::Script | Role::Module => true,
                Role::Program => word.text.contains('/'),
                Role::Argument => false,
            };
            let counts = is_run || counted == Words::All;
            if !counts && !has_changed_directory {
                continue;
            }
            for name in names_in(word) {
                for path in self.readings_of(&name, word, &directories) {
                    if counts && self.may_be_code(&path, &name, word.role) {
                        files.insert(path);
                    } else if has_changed_directory
                        && directories.len() < MAX_DIRECTORIES
                        && path.is_dir()
                        && !directories.contains(&path)
                    {
                        directories.push(path);
                    }
                }
            }
        }
        files
    }

    /// Each path that `name`, which is part of `word`, may stand for.
    fn readings_of(&self, name: &str, word: &Word, directories: &[PathBuf]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for directory in directories {
            paths.push(self.user.expand(name, directory));
        }
        let relative = name.trim_start_matches('/');
        if word.follows_expansion && !relative.is_empty() {
            paths.push(self.work_tree.join(relative));
            let others = self.git_directories.iter().map(PathBuf::as_path);
            for directory in others.chain(self.hook_directory) {
                let path = directory.join(relative);
                if path.exists() {
                    paths.push(path);
                }
            }
        }
        paths
    }

    fn may_be_code(&self, path: &Path, name: &str, role: Role) -> bool {
        let extension = path.extension().and_then(|extension| extension.to_str());
        let looks_like_code = matches!(role, Role::Script | Role::Module)
            || (role == Role::Program && name.contains('/'))
            || extension.is_some_and(|extension| SCRIPT_EXTENSIONS.contains(&extension));
        let Ok(metadata) = path.metadata() else {
            // An argument with blanks may be a whole command. What is run is one name, in quotes.
            let is_many_words = role == Role::Argument && name.contains(' ');
            let is_one_path =
                !is_many_words && !name.contains(['*', '?', '%']) && !name.ends_with('/');
            return is_one_path && (looks_like_code || name.starts_with("./"));
        };
        let real = real_path(path);
        let is_gits_data = self.git_directories.iter().any(|git| real.starts_with(git))
            || GITS_DATA.iter().any(|data| path.ends_with(data));
        if metadata.is_dir() {
            // Python and Node run a directory, and `run-parts` all that is in it.
            let mut whole =
                self.git_directories.iter().map(PathBuf::as_path).chain([self.work_tree]);
            let holds_scripts = role == Role::Script || extension == Some("d");
            holds_scripts && !whole.any(|directory| directory.starts_with(&real))
        } else {
            metadata.is_file() && (looks_like_code || !is_gits_data)
        }
    }
}

fn is_change_of_directory(word: &Word) -> bool {
    let option = word.text.split('=').next().unwrap_or_default();
    ["cd", "pushd", "-C", "--chdir", "--cwd", "--directory", "--prefix"].contains(&option)
}

/// The parts of a word that may be a file's name.
fn names_in(word: &Word) -> BTreeSet<String> {
    let text = &*word.text;
    let mut names = BTreeSet::new();
    if word.role == Role::Module {
        // Python looks for a module in the working directory first, and runs each package on the
        // way.
        let mut module = String::new();
        for part in text.split('.').filter(|part| !part.is_empty()).take(MAX_DIRECTORIES) {
            module += part;
            for ending in [".py", "/__init__.py", "/__main__.py"] {
                names.insert(format!("{module}{ending}"));
            }
            module.push('/');
        }
        return names;
    }
    names.insert(text.to_owned());
    // As in `--config=x`, `-fx`, `PATH=a:b` and `ext::x`.
    names.extend(text.split(['=', ':', ',']).map(str::to_owned));
    names.extend(text.split_once('=').map(|(_, value)| value.to_owned()));
    if text.starts_with('-') && !text.starts_with("--") {
        names.extend(text.get(2..).map(str::to_owned));
    }
    // As in `for hook in hooks.d/*`.
    names.extend(text.split_once("/*").map(|(directory, _)| format!("{directory}/")));
    names.retain(|name| !name.is_empty() && !name.starts_with('-'));
    names
}
