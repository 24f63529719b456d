//! The user's git identity and habits, without the helpers, keys and tokens of their git config.
//!
//! The sandbox's config has the same `includeIf` conditions as the user's. Its own git judges them,
//! so they still hold after a checkout, and in a worktree or a clone that is made inside.

mod keys;
mod rebuild;
mod signing;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Checkout, GlobalConfig, Setting};
use records::Environment;

use self::rebuild::Rebuilder;
use crate::host::HostHome;
use crate::shown::SandboxFiles;

/// What a sandbox gets of the user's git config, and their global ignore file.
#[derive(Debug)]
pub struct GitFiles {
    config: Vec<u8>,
    /// The name and the text of each file that `config` includes.
    included: Vec<(String, Vec<u8>)>,
    ignore: Vec<u8>,
}

/// Git's global ignore file, which is whole only once the project has been surveyed.
#[derive(Debug)]
pub struct GitIgnore {
    /// Where the file goes, in the sandbox.
    pub path: PathBuf,
    /// It starts as the user's own ignore file.
    contents: Vec<u8>,
}

impl GitIgnore {
    /// Has git ignore the `hidden` files too, and puts the file in `policy`. Otherwise `git add -A`
    /// would commit their empty stand-ins, and `git stash -u` would fail.
    pub fn add_to(&mut self, policy: &mut Policy, hidden: &[PathBuf]) {
        for file in hidden {
            self.contents.extend(git_repo::ignore_line_for(file));
        }
        if !self.contents.is_empty() {
            policy.file(&self.path, self.contents.clone());
        }
    }
}

/// Where those files go. In either place `~/.gitconfig` outranks them, and that stays the
/// sandbox's own to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitConfigLocation {
    /// In `~/.config/git`.
    Usual,
    /// A grant has the usual place, as when the project is the user's dotfiles and `~/.config/git`
    /// leads into it. So the config takes the place of the system's, and includes that.
    AsSystemConfig,
}

const USUAL_DIRECTORY: &str = ".config/git";
const OTHER_DIRECTORY: &str = ".airlock-git";

impl GitConfigLocation {
    /// Chooses the usual place if it is free. `is_granted` is asked about paths under the home directory.
    pub fn choose(is_granted: impl Fn(&Path) -> bool) -> Self {
        let is_taken = |name: &&str| is_granted(&Path::new(USUAL_DIRECTORY).join(name));
        if ["config", "ignore"].iter().any(is_taken) { Self::AsSystemConfig } else { Self::Usual }
    }
}

impl GitFiles {
    /// Adds the config to a sandbox whose home is at `home`. Returns the ignore file, for the
    /// caller to complete and add.
    pub fn add_to(
        self,
        place: GitConfigLocation,
        home: &Path,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> GitIgnore {
        let mut directory = home.join(USUAL_DIRECTORY);
        let mut config = Vec::new();
        if place == GitConfigLocation::AsSystemConfig {
            directory = home.join(OTHER_DIRECTORY);
            config.extend(b"[include]\npath = /etc/gitconfig\n");
            config.extend(format!("[core]\nexcludesFile = ~/{OTHER_DIRECTORY}/ignore\n").bytes());
            env.set("GIT_CONFIG_SYSTEM", directory.join("config"));
        }
        config.extend(self.config);
        if !config.is_empty() {
            policy.file(directory.join("config"), config);
        }
        for (name, text) in self.included {
            policy.file(directory.join(name), text);
        }
        GitIgnore { path: directory.join("ignore"), contents: self.ignore }
    }
}

/// Builds the sandbox's files from the user's, and shows it the hooks and files that they name.
/// `signing_keys` are the public SSH keys that may sign, each with the path of its file. Returns the
/// notices too.
pub(crate) fn files(
    host: &HostHome,
    sandbox: &mut SandboxFiles<'_, '_>,
    signing_keys: &[(&Path, &str)],
) -> (GitFiles, Vec<String>) {
    let config_home = host.env.non_empty("XDG_CONFIG_HOME").map_or(".config".as_ref(), Path::new);
    let git_directory = config_home.join("git");
    let user = read_global_config(host, &git_directory);
    let checkout = Checkout::of(&host.project_root);
    let effective = user.settings_in(&checkout);

    let mut rebuilder = Rebuilder::new(host, sandbox, &checkout);
    let mut config = rebuilder.attributes_in(&git_directory);
    config.extend(rebuilder.rebuild(&user.items));
    let mut notices = rebuilder.notices(&effective);
    let included = rebuilder.included;
    for path in &user.unreadable {
        notices
            .push(format!("{} does not parse, so git has none of it inside", host.display(path)));
    }

    let (signing, notice) = signing::settings(&effective, &checkout, signing_keys);
    config.extend(git_repo::render_settings(signing.iter().map(|(key, value)| (key, &value[..]))));
    notices.extend(notice);
    let ignore = read_ignore_file(host, &effective, &git_directory);
    (GitFiles { config, included, ignore }, notices)
}

/// The user's global config files as one.
fn read_global_config(host: &HostHome, git_directory: &Path) -> GlobalConfig {
    let paths = match host.env.non_empty("GIT_CONFIG_GLOBAL") {
        Some(path) => vec![path.into()],
        None => vec![git_directory.join("config"), ".gitconfig".into()],
    };
    let mut config = GlobalConfig::default();
    for path in paths {
        config.add_file(&host.path.join(path), &host.path, &|path| {
            Some(host.read(path)?.into_bytes())
        });
    }
    config
}

/// The contents of the user's global ignore file. They are empty if there is none.
fn read_ignore_file(host: &HostHome, effective: &[&Setting], git_directory: &Path) -> Vec<u8> {
    let path = match signing::last_value(effective, "core.excludesfile") {
        Some(value) => {
            let path = Path::new(OsStr::from_bytes(value));
            path.strip_prefix("~").unwrap_or(path).to_owned()
        }
        None => git_directory.join("ignore"),
    };
    let Some(file) = host.read(&path) else { return Vec::new() };
    // An included config may be the project's, and must not be able to name a key file here.
    if !is_ignore_file(file.path()) {
        tracing::debug!(path = ?file.path(), "left out a file that is not named as ignore files are");
        return Vec::new();
    }
    file.into_bytes()
}

fn is_ignore_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains("ignore") || name.contains("exclude")
}
