//! Where a project's private homes are.
//!
//! Each agent has its own, and commands with no profile have another. In a shared home, any command
//! could read an agent's login, or leave it a program, a shell profile or a setting. Only the caches
//! of package managers are common to them all.

use std::path::{Path, PathBuf};

use config_layers::Profile;
use confine::Policy;
use records::Refusal;
use store::{HostileDir, Lock, NoFollowPath, PrivateDir, real_path};

use super::migration;

/// The home of commands with no profile.
pub(super) const PLAIN_HOME: &str = "home";
/// Holds the home of each agent.
pub(super) const AGENTS_HOMES: &str = "homes";
const SHARED_CACHES: &str = "caches";
/// Holds a directory for each home. Its sessions share that directory's lock.
const IN_USE: &str = "in-use";

/// What package managers and compilers can fetch or build again.
pub(super) const CACHES: &[&str] = &[
    ".bun/install/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".yarn/berry/cache",
    "Library/Caches",
    "go/pkg",
];

/// One private home, in use for as long as this lives.
#[derive(Debug)]
pub(super) struct Directories {
    /// Holds the homes and Airlock's record of them. No sandbox sees this directory.
    pub(super) holder: PrivateDir,
    pub(super) home: HostileDir,
    /// The caches that this home shares: each place in it, and the directory to show there.
    caches: Vec<(&'static str, PathBuf)>,
    _in_use: Lock,
}

/// Where the home of `agent` is, or with none, that of plain commands.
pub fn location(holder: &Path, agent: Option<&str>) -> PathBuf {
    match agent {
        Some(agent) => holder.join(AGENTS_HOMES).join(agent),
        None => holder.join(PLAIN_HOME),
    }
}

impl Directories {
    pub(super) fn open(holder: PrivateDir, profile: &Profile) -> Result<Self, Refusal> {
        let agent = Some(profile.name).filter(|name| !name.is_empty());
        let in_use = holder.create_child(IN_USE)?;
        let lock = in_use.lock()?;
        let homes = match holder.child(AGENTS_HOMES)? {
            Some(homes) => homes,
            None => migration::split_home(&holder)?,
        };
        let mut home = holder.hostile_child(PLAIN_HOME)?;
        if let Some(agent) = agent {
            home = homes.hostile_child(agent)?;
        }
        let mut caches = Vec::new();
        let agents = homes.names()?;
        if !agents.is_empty() {
            let shared = holder.create_child(SHARED_CACHES)?;
            let names = agents.iter().filter_map(|name| name.to_str()).map(Some);
            for other in [None].into_iter().chain(names) {
                // A cache is not moved from under a running build.
                if in_use.create_child(other.unwrap_or(PLAIN_HOME))?.try_lock()?.is_some() {
                    take_caches(&location(holder.path(), other), other, &shared)?;
                }
            }
            caches = caches_for(profile, home.path(), &shared);
        }
        let _in_use = in_use.create_child(agent.unwrap_or(PLAIN_HOME))?.lock_shared()?;
        drop(lock);
        Ok(Self { holder, home, caches, _in_use })
    }

    /// Shows the shared caches in the home, which the sandbox has at `inside`. Call it once `policy`
    /// has all its grants.
    pub(super) fn add_caches(&self, policy: &mut Policy, inside: &Path) {
        let real_home = real_path(inside);
        for (cache, source) in &self.caches {
            let path = inside.join(cache);
            let is_granted =
                policy.places().any(|place| path.starts_with(place) && !inside.starts_with(place));
            // A rule would follow the host's link, and land somewhere else.
            let is_linked = real_path(&path) != real_home.join(cache);
            if !is_granted && !is_linked {
                policy.substitute(path, source);
            }
        }
    }
}

/// Moves each cache that is not shared yet out of a home that no session is using.
fn take_caches(home: &Path, agent: Option<&str>, shared: &PrivateDir) -> Result<(), Refusal> {
    let home = real_path(home);
    for cache in CACHES {
        let path = home.join(cache);
        let destination = real_path(shared.path()).join(shared_name(cache));
        if !is_filled_directory(&path) || destination.exists() {
            continue;
        }
        let profile = Profile::find(agent.unwrap_or_default())?.unwrap_or_default();
        if !holds_state(&profile, cache) {
            let rename =
                || NoFollowPath::open(&path)?.rename_to(&NoFollowPath::open(&destination)?);
            // It is only a cache. If the sandbox has made it immovable, it stays that home's own.
            let _stays_in_its_home = rename();
        }
    }
    Ok(())
}

/// The shared caches, less those of which this home has one of its own.
fn caches_for(profile: &Profile, home: &Path, shared: &PrivateDir) -> Vec<(&'static str, PathBuf)> {
    let home = real_path(home);
    let mut caches = Vec::new();
    for cache in CACHES {
        let source = shared.path().join(shared_name(cache));
        let is_shared = source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if is_shared && !holds_state(profile, cache) && !is_filled_directory(&home.join(cache)) {
            caches.push((*cache, source));
        }
    }
    caches
}

/// Whether the agent keeps files there that no other command may change, such as its plugins.
fn holds_state(profile: &Profile, cache: &str) -> bool {
    profile.state.iter().any(|state| state.starts_with(cache))
}

/// Whether `path` is a directory with something in it, and no link leads there.
fn is_filled_directory(path: &Path) -> bool {
    HostileDir::open(path).is_ok() && path.read_dir().is_ok_and(|mut it| it.next().is_some())
}

fn shared_name(cache: &str) -> String {
    cache.trim_start_matches('.').replace('/', "-")
}
