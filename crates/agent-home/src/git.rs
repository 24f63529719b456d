//! The user's git identity and habits, without the helpers, keys and tokens of their git config.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use gix_config::file::includes::{self, conditional};
use gix_config::file::{Metadata, init};
use gix_config::path::interpolate;
use gix_config::{File, Source};
use records::Environment;

use super::host::HostHome;

/// None of these can run a program or hold a credential.
const KEYS: &[&str] = &[
    "user.name",
    "user.email",
    "author.name",
    "author.email",
    "committer.name",
    "committer.email",
    "core.autocrlf",
    "core.eol",
    "init.defaultBranch",
    "merge.conflictStyle",
    "pull.ff",
    "pull.rebase",
    "push.autoSetupRemote",
    "push.default",
    "rebase.autoSquash",
    "rebase.autoStash",
];

/// What `git lfs install` writes.
const LFS_FILTER: &[(&str, &str)] = &[
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
    ("filter.lfs.required", "true"),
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
    pub path: PathBuf,
    pub users_own: Vec<u8>,
}

/// Where those files go. Git reads either place below `~/.gitconfig`, which stays the sandbox's own
/// to write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitPlace {
    Usual,
    /// A grant has the usual place, as when the project is the user's dotfiles and `~/.config/git`
    /// leads into it. So the config takes the place of the system's, and includes that.
    AsSystemConfig,
}

const USUAL_DIRECTORY: &str = ".config/git";
const OTHER_DIRECTORY: &str = ".airlock-git";

impl GitPlace {
    /// `is_granted` is asked about paths under the home directory.
    pub fn choose(is_granted: impl Fn(&Path) -> bool) -> Self {
        let is_taken = |name: &&str| is_granted(&Path::new(USUAL_DIRECTORY).join(name));
        if ["config", "ignore"].iter().any(is_taken) { Self::AsSystemConfig } else { Self::Usual }
    }
}

impl GitFiles {
    /// Adds the config to a sandbox whose home is at `home`.
    pub fn add_to(
        self,
        place: GitPlace,
        home: &Path,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> GitIgnore {
        let mut directory = home.join(USUAL_DIRECTORY);
        let mut config = Vec::new();
        if place == GitPlace::AsSystemConfig {
            directory = home.join(OTHER_DIRECTORY);
            config.extend(b"[include]\npath = /etc/gitconfig\n");
            config.extend(format!("[core]\nexcludesFile = ~/{OTHER_DIRECTORY}/ignore\n").bytes());
            env.set("GIT_CONFIG_SYSTEM", directory.join("config"));
        }
        config.extend(self.config);
        if !config.is_empty() {
            policy.file(directory.join("config"), config);
        }
        GitIgnore { path: directory.join("ignore"), users_own: self.ignore }
    }
}

/// `signing_keys` are the public SSH keys that may sign, each with its file.
pub(super) fn files(host: &HostHome, signing_keys: &[(&Path, &str)]) -> GitFiles {
    let directory = host.env.non_empty("XDG_CONFIG_HOME").map_or(".config".as_ref(), Path::new);
    let directory = directory.join("git");
    let sources = match host.env.non_empty("GIT_CONFIG_GLOBAL") {
        Some(path) => vec![path.into()],
        None => vec![directory.join("config"), ".gitconfig".into()],
    };
    let configs: Vec<_> = sources.iter().filter_map(|path| read(host, path)).collect();
    let value = |key: &str| configs.iter().rev().find_map(|config| config.string(key));

    let mut copy = File::default();
    for key in KEYS {
        value(key).map(|value| copy.set_raw_value(*key, &**value));
    }
    let chosen = value("user.signingKey").map(|key| key.to_string()).unwrap_or_default();
    let is_chosen = |(path, key): &&(&Path, &str)| {
        chosen.contains(key) || path.file_stem() == Path::new(&chosen).file_stem()
    };
    if let Some((_, key)) = signing_keys.iter().find(is_chosen).or(signing_keys.first()) {
        _ = copy.set_raw_value("gpg.format", "ssh");
        _ = copy.set_raw_value("user.signingKey", &*format!("key::{key}"));
        for key in ["commit.gpgSign", "tag.gpgSign"] {
            value(key).map(|value| copy.set_raw_value(key, &**value));
        }
    }
    // Without its filter, git would commit large files whole, and say nothing.
    if value("filter.lfs.clean").is_some() {
        LFS_FILTER.iter().for_each(|(key, value)| _ = copy.set_raw_value(*key, *value));
    }
    let ignore = value("core.excludesFile").map_or(directory.join("ignore"), |path| {
        let path = Path::new(std::ffi::OsStr::from_bytes(&path));
        path.strip_prefix("~").unwrap_or(path).to_owned()
    });
    // An included file may be the project's, and must not be able to name a key file here.
    let ignore = host.read(&ignore).filter(|file| is_ignore_file(file.path()));

    let ignore = ignore.map(|file| file.into_bytes()).unwrap_or_default();
    GitFiles { config: copy.to_bstring().into(), ignore }
}

/// Follows includes, so that an identity for the directory that the project is in applies.
fn read(host: &HostHome, path: &Path) -> Option<File> {
    let mut bytes = host.read(path)?.into_bytes();
    let git_directory: PathBuf = host.root.join(".git");
    let includes = includes::Options::follow(
        interpolate::Context { home_dir: Some(&host.path), ..Default::default() },
        conditional::Context { git_dir: Some(&git_directory), ..Default::default() },
    );
    let options = init::Options { includes, lossy: true, ignore_io_errors: true };
    File::from_bytes_owned(
        &mut bytes,
        Metadata::from(Source::User).at(host.path.join(path)),
        options,
    )
    .ok()
}

fn is_ignore_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains("ignore") || name.contains("exclude")
}
