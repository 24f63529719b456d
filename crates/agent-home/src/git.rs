//! The user's git identity and habits, without the helpers, keys and tokens of their git config.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{GlobalConfig, Key};
use records::Environment;

use crate::host::HostHome;

/// The settings that are brought, by section and name. None can run a program or hold a credential.
const SAFE_KEYS: &[(&str, &str)] = &[
    ("user", "name"),
    ("user", "email"),
    ("author", "name"),
    ("author", "email"),
    ("committer", "name"),
    ("committer", "email"),
    ("core", "autocrlf"),
    ("core", "eol"),
    ("init", "defaultBranch"),
    ("merge", "conflictStyle"),
    ("pull", "ff"),
    ("pull", "rebase"),
    ("push", "autoSetupRemote"),
    ("push", "default"),
    ("rebase", "autoSquash"),
    ("rebase", "autoStash"),
];

/// What `git lfs install` writes under `filter.lfs`.
const LFS_FILTER: &[(&str, &str)] = &[
    ("clean", "git-lfs clean -- %f"),
    ("smudge", "git-lfs smudge -- %f"),
    ("process", "git-lfs filter-process"),
    ("required", "true"),
];

/// What a sandbox gets of the user's git config, and their global ignore file.
#[derive(Debug)]
pub struct GitFiles {
    config: Vec<u8>,
    ignore: Vec<u8>,
}

/// Git's global ignore file, which is whole only once the project has been surveyed.
#[derive(Debug)]
pub struct GitIgnore {
    /// Where the file goes, in the sandbox.
    pub path: PathBuf,
    /// The contents of the user's own ignore file, with which it starts.
    pub user_patterns: Vec<u8>,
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
        GitIgnore { path: directory.join("ignore"), user_patterns: self.ignore }
    }
}

/// Builds the sandbox's files from the user's. `signing_keys` are the public SSH keys that may
/// sign, each with the path of its file.
pub(crate) fn files(host: &HostHome, signing_keys: &[(&Path, &str)]) -> GitFiles {
    let config_home = host.env.non_empty("XDG_CONFIG_HOME").map_or(".config".as_ref(), Path::new);
    let git_directory = config_home.join("git");
    let user = read_global_config(host, &git_directory);

    let mut brought = Vec::new();
    for (section, name) in SAFE_KEYS {
        brought.extend(setting(&user, section, name));
    }
    if let Some(key) = choose_signing_key(&user, signing_keys) {
        brought.push((Key::new("gpg", None, "format"), "ssh".into()));
        brought.push((Key::new("user", None, "signingKey"), format!("key::{key}").into()));
        brought.extend(setting(&user, "commit", "gpgSign"));
        brought.extend(setting(&user, "tag", "gpgSign"));
    }
    // Without its filter, git would commit large files whole, and say nothing.
    if user.value(&Key::new("filter", Some("lfs"), "clean")).is_some() {
        for &(name, value) in LFS_FILTER {
            brought.push((Key::new("filter", Some("lfs"), name), value.into()));
        }
    }
    tracing::debug!(
        keys = ?brought.iter().map(|(key, _)| key.to_string()).collect::<Vec<_>>(),
        "brought git's settings"
    );

    let config = git_repo::render_settings(brought.iter().map(|(key, value)| (key, &value[..])));
    GitFiles { config, ignore: read_ignore_file(host, &user, &git_directory) }
}

/// The user's global config files as one. Includes are followed, so that an identity for the
/// directory that the project is in applies.
fn read_global_config(host: &HostHome, git_directory: &Path) -> GlobalConfig {
    let paths = match host.env.non_empty("GIT_CONFIG_GLOBAL") {
        Some(path) => vec![path.into()],
        None => vec![git_directory.join("config"), ".gitconfig".into()],
    };
    let repository = host.project_root.join(".git");

    let mut config = GlobalConfig::default();
    for path in paths {
        let path = host.path.join(path);
        if let Some(file) = host.read(&path) {
            config.add_file(file.into_bytes(), &path, &host.path, &repository);
        }
    }
    config
}

/// A key with the user's value for it, if they have one.
fn setting(user: &GlobalConfig, section: &str, name: &str) -> Option<(Key, Vec<u8>)> {
    let key = Key::new(section, None, name);
    let value = user.value(&key)?;
    Some((key, value))
}

/// The key that `user.signingKey` gives or whose file it names, or else the first.
fn choose_signing_key<'a>(
    user: &GlobalConfig,
    signing_keys: &[(&Path, &'a str)],
) -> Option<&'a str> {
    let configured = user.value(&Key::new("user", None, "signingKey")).unwrap_or_default();
    let configured = String::from_utf8_lossy(&configured);
    let is_configured = |(path, key): &&(&Path, &str)| {
        configured.contains(key) || path.file_stem() == Path::new(&*configured).file_stem()
    };
    let (_, key) = signing_keys.iter().find(is_configured).or(signing_keys.first())?;
    Some(key)
}

/// The contents of the user's global ignore file. They are empty if there is none.
fn read_ignore_file(host: &HostHome, user: &GlobalConfig, git_directory: &Path) -> Vec<u8> {
    let path = match user.value(&Key::new("core", None, "excludesFile")) {
        Some(value) => {
            let path = Path::new(OsStr::from_bytes(&value));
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
