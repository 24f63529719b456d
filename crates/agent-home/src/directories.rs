//! Opens a private home, and shares the package managers' caches among a project's homes.

use std::io;
use std::path::{Path, PathBuf};

use config_layers::Profile;
use confine::Policy;
use records::Refusal;
use store::{HostileDir, Lock, NoFollowPath, PrivateDir, real_path};

use crate::layout::{AGENTS_HOMES, CACHES, PLAIN_HOME, agent_of, home_location};
use crate::migration;

/// The directory of the caches that the project's homes share.
const SHARED_CACHES: &str = "caches";
/// Holds an empty directory for each home. Every session in a home holds a shared lock on its one.
const IN_USE: &str = "in-use";

/// One private home, which is marked as in use for as long as this lives.
#[derive(Debug)]
pub(crate) struct Directories {
    /// Holds the homes and Airlock's record of them. No sandbox sees this directory.
    pub(crate) project_data: PrivateDir,
    pub(crate) home: HostileDir,
    caches: Vec<SharedCache>,
    _in_use: Lock,
}

/// A cache that is mounted into a home.
#[derive(Debug)]
struct SharedCache {
    /// Its place in the home, which is one of [`CACHES`].
    in_home: &'static str,
    /// The shared directory on the host.
    source: PathBuf,
}

impl Directories {
    pub(crate) fn open(project_data: PrivateDir, profile: &Profile) -> Result<Self, Refusal> {
        let agent = agent_of(profile);
        let in_use = project_data.create_child(IN_USE)?;
        // No other session may start while homes are split or caches are moved.
        let setup_lock = in_use.lock()?;

        let agents_homes = match project_data.child(AGENTS_HOMES)? {
            Some(homes) => homes,
            None => migration::split_home(&project_data)?,
        };
        let plain_home = project_data.hostile_child(PLAIN_HOME)?;
        let home = match agent {
            Some(agent) => agents_homes.hostile_child(agent)?,
            None => plain_home,
        };

        // A project in which no agent has run has only one home, and so nothing to share.
        let mut caches = Vec::new();
        let agents = agents_homes.names()?;
        if !agents.is_empty() {
            let shared = project_data.create_child(SHARED_CACHES)?;
            let mut owners = vec![None];
            owners.extend(agents.iter().filter_map(|name| name.to_str()).map(Some));
            for owner in owners {
                // A cache is not moved from under a running build.
                let marker = in_use.create_child(owner.unwrap_or(PLAIN_HOME))?;
                let is_idle = marker.try_lock()?.is_some();
                if is_idle {
                    share_caches_of(&home_location(project_data.path(), owner), owner, &shared)?;
                }
            }
            caches = shared_caches_for(profile, home.path(), &shared);
        }

        let in_use_lock = in_use.create_child(agent.unwrap_or(PLAIN_HOME))?.lock_shared()?;
        drop(setup_lock);
        Ok(Self { project_data, home, caches, _in_use: in_use_lock })
    }

    /// Mounts the shared caches in the home, which the sandbox has at `home_inside`. Call it once
    /// `policy` has all its grants.
    pub(crate) fn add_caches(&self, policy: &mut Policy, home_inside: &Path) {
        let real_home = real_path(home_inside);
        for SharedCache { in_home, source } in &self.caches {
            let path = home_inside.join(in_home);
            let is_granted = policy
                .places()
                .any(|place| path.starts_with(place) && !home_inside.starts_with(place));
            // A rule would follow the host's link, and land somewhere else.
            let is_linked = real_path(&path) != real_home.join(in_home);
            if is_granted || is_linked {
                tracing::debug!(cache = in_home, is_granted, is_linked, "left out a shared cache");
            } else {
                policy.substitute(path, source);
            }
        }
    }
}

/// Moves each cache that is not shared yet out of a home that no session is using.
fn share_caches_of(home: &Path, agent: Option<&str>, shared: &PrivateDir) -> Result<(), Refusal> {
    let home = real_path(home);
    for cache in CACHES {
        let path = home.join(cache);
        let destination = real_path(shared.path()).join(shared_name(cache));
        if !is_filled_directory(&path) || destination.exists() {
            continue;
        }
        let profile = Profile::find(agent.unwrap_or_default())?.unwrap_or_default();
        if holds_state(&profile, cache) {
            continue;
        }
        // It is only a cache. If the sandbox has made it immovable, it stays that home's own.
        if let Err(error) = rename_without_links(&path, &destination) {
            tracing::debug!(?path, %error, "could not share a cache");
        }
    }
    Ok(())
}

fn rename_without_links(from: &Path, to: &Path) -> io::Result<()> {
    NoFollowPath::open(from)?.rename_to(&NoFollowPath::open(to)?)
}

/// The shared caches, less those of which this home has one of its own.
fn shared_caches_for(profile: &Profile, home: &Path, shared: &PrivateDir) -> Vec<SharedCache> {
    let home = real_path(home);
    let mut caches = Vec::new();
    for cache in CACHES {
        let source = shared.path().join(shared_name(cache));
        let is_shared = source.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if is_shared && !holds_state(profile, cache) && !is_filled_directory(&home.join(cache)) {
            caches.push(SharedCache { in_home: cache, source });
        }
    }
    caches
}

/// Whether the agent keeps files in `cache` that no other command may change, such as its plugins.
fn holds_state(profile: &Profile, cache: &str) -> bool {
    profile.state.iter().any(|state| state.starts_with(cache))
}

/// Whether `path` is a directory with something in it, and no link leads there.
fn is_filled_directory(path: &Path) -> bool {
    HostileDir::open(path).is_ok()
        && path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// `cargo-git` for `.cargo/git`.
fn shared_name(cache: &str) -> String {
    cache.trim_start_matches('.').replace('/', "-")
}
