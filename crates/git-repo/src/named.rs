//! The files that git's configs and hooks name: includes, directories of hooks, and scripts.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use store::{links_and_real_path, real_path};

use crate::files::read_at_most;
use crate::scripts::{CommandContext, Words};
use crate::{Config, Key, MAX_INCLUDE_DEPTH, UserConfigs, children};

/// A larger hook is a program, and not a script that somebody wrote.
const MAX_HOOK_SIZE: usize = 256 << 10;

/// The sections that have no command. In any other, each value may be one, so that a setting which
/// git or one of its extensions gains later is covered.
const SECTIONS_WITHOUT_COMMANDS: &[&str] = &[
    "advice",
    "author",
    "branch",
    "color",
    "column",
    "committer",
    "extensions",
    "http",
    "i18n",
    "maintenance",
    "pretty",
    "safe",
    "user",
];

/// The names of the directories into which package managers install other people's code.
pub const PACKAGE_DIRECTORIES: &[&str] = &["node_modules", "site-packages"];

/// Whether `name` is one of the [`PACKAGE_DIRECTORIES`].
pub fn is_package_directory(name: &OsStr) -> bool {
    PACKAGE_DIRECTORIES.iter().any(|known| name == *known)
}

/// What some configs, and the hooks that go with them, name. The paths may be anywhere.
#[derive(Debug, Default)]
pub struct NamedFiles {
    /// The user's own configs and all that is included, as they are spelled, whatever their
    /// conditions.
    pub includes: Vec<PathBuf>,
    /// The real path of each `core.hooksPath`. The last is the one that git uses.
    pub hook_directories: Vec<PathBuf>,
    /// The real paths of the scripts that git is told to run, and of each link on the way to
    /// anything that is named here.
    pub scripts: BTreeSet<PathBuf>,
    /// The name of each alias. A program called `git-NAME` would be run in its place.
    pub aliases: BTreeSet<String>,
}

impl NamedFiles {
    /// What the user's configs, and then a repository's own, name for git in `work_tree`.
    pub fn find(user: &UserConfigs, configs: &[PathBuf], work_tree: &Path) -> Self {
        let mut git_directories: Vec<PathBuf> =
            configs.iter().filter_map(|config| config.parent()).map(Path::to_owned).collect();
        git_directories.push(work_tree.join(".git"));
        git_directories.dedup();
        let context = CommandContext {
            user,
            work_tree,
            git_directories: &git_directories,
            hook_directory: None,
        };
        let mut search = Search { context, seen: BTreeSet::new(), found: Self::default() };
        for file in &user.files {
            search.include(file, 0);
        }
        for config in configs {
            search.read(config, 0);
        }
        search.add_settings(&user.from_environment, work_tree, 0);
        if let Some(git) = &user.git {
            search.add_script(git);
        }

        if let Some(common) = configs.first().and_then(|config| config.parent()) {
            search.add_own_hooks(&common.join("hooks"));
        }
        for directory in search.found.hook_directories.clone() {
            search.add_hooks_in(&directory);
            // Husky's hooks only call those of the same name in the directory above.
            if let Some(husky) = directory.parent().filter(|above| above.ends_with(".husky")) {
                search.add_hooks_in(husky);
            }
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
    context: CommandContext<'a>,
    /// Each file that has been included, with the real directory that its own includes start from.
    seen: BTreeSet<(PathBuf, PathBuf)>,
    found: NamedFiles,
}

impl Search<'_> {
    fn include(&mut self, file: &Path, depth: usize) {
        let (links, real) = links_and_real_path(file);
        self.found.scripts.extend(links);
        let directory = real_path(file.parent().unwrap_or(file));
        if depth <= MAX_INCLUDE_DEPTH && self.seen.insert((real, directory)) {
            self.found.includes.push(file.to_owned());
            self.read(file, depth);
        }
    }

    fn read(&mut self, file: &Path, depth: usize) {
        if file.exists()
            && let Some(config) = Config::read(&real_path(file))
        {
            self.add_settings(&config, file.parent().unwrap_or(file), depth);
        }
    }

    /// Relative includes start from `directory`.
    fn add_settings(&mut self, config: &Config, directory: &Path, depth: usize) {
        let CommandContext { user, work_tree, .. } = self.context;
        for (key, value) in config.entries().filter(|(_, value)| !value.is_empty()) {
            if key.section == "alias" {
                self.found.aliases.insert(key.subsection.as_ref().unwrap_or(&key.name).clone());
            }
            match key.parts() {
                ("include" | "includeif", _, "path") => {
                    self.include(&user.expand(value, directory), depth + 1);
                }
                ("core", _, "hookspath") => self.add_hooks_path(value),
                ("init", _, "templatedir") => {
                    let template = user.expand(value, work_tree);
                    self.add_script(&template.join("hooks"));
                    self.add_script(&template.join("config"));
                }
                _ if may_be_a_command(key, value) => {
                    let command = value.strip_prefix('!').unwrap_or(value);
                    for file in self.context.files_named_by(command, Words::All) {
                        self.add_script(&file);
                    }
                }
                _ => {}
            }
        }
    }

    fn add_hooks_path(&mut self, value: &str) {
        let CommandContext { user, work_tree, git_directories, .. } = self.context;
        let spelled = user.expand(value, work_tree);
        let (links, real) = links_and_real_path(&spelled);
        self.found.scripts.extend(links);
        self.found.hook_directories.push(real);
        // The hooks of a push run in the git directory, so a relative path starts from there.
        for git in git_directories {
            let for_pushes = user.expand(value, git);
            if for_pushes != spelled {
                for hook in ["pre-receive", "update", "post-receive", "post-update"] {
                    self.add_script(&for_pushes.join(hook));
                }
            }
        }
    }

    fn add_own_hooks(&mut self, directory: &Path) {
        if directory.is_symlink() {
            self.add_script(directory);
        }
        self.add_hooks_in(directory);
    }

    /// Adds what the hooks in `directory` link to, and the scripts that they call.
    fn add_hooks_in(&mut self, directory: &Path) {
        for hook in children(directory) {
            if hook.extension().is_some_and(|extension| extension == "sample") {
                continue;
            }
            if hook.is_symlink() {
                self.add_script(&hook);
            }
            let Some(bytes) = read_at_most(&real_path(&hook), MAX_HOOK_SIZE) else { continue };
            let context = CommandContext { hook_directory: Some(directory), ..self.context };
            for file in context.files_named_by(&String::from_utf8_lossy(&bytes), Words::Executed) {
                // Packages are replaced at each install, and are what the project runs anyway.
                let is_packaged = file.iter().any(is_package_directory);
                if !is_packaged && file.is_file() {
                    self.add_script(&file);
                }
            }
        }
    }

    fn add_script(&mut self, path: &Path) {
        let (links, real) = links_and_real_path(path);
        self.found.scripts.extend(links);
        if !self.context.work_tree.starts_with(&real) {
            self.found.scripts.insert(real);
        }
    }
}

fn may_be_a_command(key: &Key, value: &str) -> bool {
    match key.parts() {
        (section, ..) if SECTIONS_WITHOUT_COMMANDS.contains(&section) => false,
        (_, _, "url" | "pushurl") => value.starts_with("ext::"),
        ("submodule", _, name) => name == "update",
        ("remote", _, "fetch" | "push") | (_, _, "template" | "worktree") => false,
        // Such as `core.excludesFile` and `blame.ignoreRevsFile`. An alias may have any name.
        (section, _, name) if name.ends_with("file") => section == "alias",
        _ => !["true", "false"].contains(&value) && value.parse::<i64>().is_err(),
    }
}
