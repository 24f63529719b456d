//! The files that a git config names: its includes, its hooks, and the programs that it runs.

use std::path::{Path, PathBuf};

use records::Environment;
use store::real_path;

use crate::Config;

/// Git's own limit on nested includes.
const MAX_DEPTH: usize = 10;
const MAX_INCLUDES: usize = 256;

/// The sections in which a value may be a command that git runs unasked.
const SECTIONS_WITH_COMMANDS: &[&str] = &[
    "core",
    "credential",
    "diff",
    "filter",
    "gpg",
    "hook",
    "merge",
    "pager",
    "remote",
    "sequence",
    "trailer",
];

/// The config files that hold in all of a user's repositories.
#[derive(Debug, Clone)]
pub struct UserConfigs {
    home: PathBuf,
    files: Vec<PathBuf>,
}

impl UserConfigs {
    /// The system's file, and the user's own. They need not exist.
    pub fn locate(home: &Path, env: &Environment) -> Self {
        let xdg = env.non_empty("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let mut files =
            vec!["/etc/gitconfig".into(), xdg.join("git/config"), home.join(".gitconfig")];
        files.extend(env.non_empty("GIT_CONFIG_GLOBAL").map(PathBuf::from));
        Self { home: home.to_owned(), files }
    }
}

/// What some configs name.
#[derive(Debug, Default)]
pub struct NamedFiles {
    /// Included configs, as they are spelled, whatever their conditions.
    pub includes: Vec<PathBuf>,
    /// The real path of each `core.hooksPath`. The last is the one that git uses.
    pub hook_directories: Vec<PathBuf>,
    /// The real paths of the scripts in the work tree that git is told to run.
    pub scripts: Vec<PathBuf>,
}

impl NamedFiles {
    /// What the user's configs, and then a repository's own, name for git in `work_tree`.
    pub fn find(user: &UserConfigs, configs: &[PathBuf], work_tree: &Path) -> Self {
        let mut search = Search { home: &user.home, work_tree, found: Self::default() };
        for config in user.files.iter().chain(configs) {
            search.read(config, 0);
        }
        search.found
    }

    /// The real paths of all of them that lie beneath `directory`.
    pub fn into_paths_beneath(self, directory: &Path) -> Vec<PathBuf> {
        let mut paths = self.hook_directories;
        paths.extend(self.scripts);
        paths.extend(self.includes.iter().map(|path| real_path(path)));
        paths.retain(|path| path.starts_with(directory) && path != directory);
        paths
    }
}

struct Search<'a> {
    home: &'a Path,
    work_tree: &'a Path,
    found: NamedFiles,
}

impl Search<'_> {
    fn read(&mut self, file: &Path, depth: usize) {
        if !file.exists() {
            return;
        }
        let Some(config) = Config::read(&real_path(file)) else { return };
        for (key, value) in config.entries() {
            match key.parts() {
                ("core", _, "hookspath") => {
                    let directory = real_path(&self.expand(value, self.work_tree));
                    self.found.hook_directories.push(directory);
                }
                ("core", _, "attributesfile" | "excludesfile" | "worktree") => {}
                ("remote", _, "url" | "fetch") => {}
                ("include" | "includeif", _, "path") => {
                    if depth >= MAX_DEPTH || self.found.includes.len() >= MAX_INCLUDES {
                        continue;
                    }
                    let included = self.expand(value, file.parent().unwrap_or(file));
                    self.found.includes.push(included.clone());
                    self.read(&included, depth + 1);
                }
                (section, ..) if SECTIONS_WITH_COMMANDS.contains(&section) => {
                    self.add_scripts(value);
                }
                _ => {}
            }
        }
    }

    /// Adds a command's program, and the script that it is given.
    fn add_scripts(&mut self, command: &str) {
        let words = command.split([' ', '\t', '!', '"', '\'']).filter(|word| !word.is_empty());
        for word in words.take(2).filter(|word| word.contains(['/', '.'])) {
            let path = real_path(&self.expand(word, self.work_tree));
            if path.starts_with(self.work_tree) && !path.is_dir() {
                self.found.scripts.push(path);
            }
        }
    }

    fn expand(&self, value: &str, base: &Path) -> PathBuf {
        match value.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => base.join(value),
        }
    }
}
