//! Opens a private home, and shares the package managers' caches among a project's homes, and with
//! those of its linked worktrees.

use std::io;
use std::path::{Path, PathBuf};

use config_layers::Profile;
use confine::Policy;
use project::ApprovedProject;
use records::Refusal;
use store::{HostileDir, Lock, NoFollowPath, PrivateDir, ProjectState, real_path};

use crate::layout::{AGENTS_HOMES, CACHES, PLAIN_HOME, agent_of, home_location};
use crate::migration;

/// The directory of the caches that the project's homes share.
const SHARED_CACHES: &str = "caches";
/// Holds an empty directory for each home. Every session in a home holds a shared lock on its one.
const IN_USE: &str = "in-use";
/// Holds an empty directory for each worktree that shares the project's caches, with the name of
/// that worktree's data directory.
const WORKTREES: &str = "worktrees";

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
    pub(crate) fn open(
        project: &ApprovedProject,
        project_data: PrivateDir,
        profile: &Profile,
    ) -> Result<Self, Refusal> {
        let agent = agent_of(profile);
        // No other session may start while homes are split or caches are moved. A main checkout's
        // lock is always taken before a worktree's.
        let main_data = main_checkout_data(project)?;
        let main_lock = main_data.as_ref().map(lock_for_setup).transpose()?;
        let setup_lock = lock_for_setup(&project_data)?;

        let agents_homes = match project_data.child(AGENTS_HOMES)? {
            Some(homes) => homes,
            None => migration::split_home(&project_data)?,
        };
        let plain_home = project_data.hostile_child(PLAIN_HOME)?;
        let home = match agent {
            Some(agent) => agents_homes.hostile_child(agent)?,
            None => plain_home,
        };

        let keeper = main_data.as_ref().unwrap_or(&project_data);
        if main_data.is_some()
            && let Some(name) = project_data.path().file_name()
        {
            keeper.create_child(WORKTREES)?.create_child(name)?;
        }
        let worktrees = worktrees_of(keeper)?;

        // With no worktree and no agent, a project has only one home, and so nothing to share.
        let mut caches = Vec::new();
        if keeper.child(WORKTREES)?.is_some() || !agents_homes.names()?.is_empty() {
            let shared = keeper.create_child(SHARED_CACHES)?;
            share_idle_caches(keeper, &shared)?;
            for worktree in &worktrees {
                let is_locked = worktree.path() == project_data.path();
                let _lock = if is_locked { None } else { Some(lock_for_setup(worktree)?) };
                share_idle_caches(worktree, &shared)?;
            }
            caches = shared_caches_for(profile, home.path(), &shared);
        }

        let marker =
            project_data.create_child(IN_USE)?.create_child(agent.unwrap_or(PLAIN_HOME))?;
        let in_use_lock = marker.lock_shared()?;
        drop(setup_lock);
        drop(main_lock);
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

/// The data directory of the same project in the main checkout, if `project` is in a worktree that
/// its repository has registered.
fn main_checkout_data(project: &ApprovedProject) -> Result<Option<PrivateDir>, Refusal> {
    // Any name in the root will do.
    let in_main = git_repo::in_main_checkout(&project.bases().root.join("file"));
    match in_main.as_deref().and_then(Path::parent) {
        Some(root) if root.is_dir() && real_path(root) == root => {
            ProjectState::locate(&project.host().app_dirs, root)?.data_directory().map(Some)
        }
        _ => Ok(None),
    }
}

/// The data directories of the worktrees that have shared the caches of `project_data`.
fn worktrees_of(project_data: &PrivateDir) -> Result<Vec<PrivateDir>, Refusal> {
    let mut worktrees = Vec::new();
    let Some(list) = project_data.child(WORKTREES)? else { return Ok(worktrees) };
    for name in list.names()? {
        // `airlock clean` removes the directory of a worktree that is gone.
        worktrees.extend(PrivateDir::open(&project_data.path().with_file_name(name))?);
    }
    Ok(worktrees)
}

fn lock_for_setup(project_data: &PrivateDir) -> Result<Lock, Refusal> {
    project_data.create_child(IN_USE)?.lock()
}

/// Moves caches out of each of a project's homes that no session is using. The caller holds that
/// project's [set-up lock](lock_for_setup).
fn share_idle_caches(project_data: &PrivateDir, shared: &PrivateDir) -> Result<(), Refusal> {
    // A home of an earlier release has the agents' own files in it too, until it has been split.
    let Some(agents_homes) = project_data.child(AGENTS_HOMES)? else { return Ok(()) };
    let agents = agents_homes.names()?;
    let mut owners = vec![None];
    owners.extend(agents.iter().filter_map(|name| name.to_str()).map(Some));

    let in_use = project_data.create_child(IN_USE)?;
    for owner in owners {
        // A cache is not moved from under a running build.
        let is_idle = in_use.create_child(owner.unwrap_or(PLAIN_HOME))?.try_lock()?.is_some();
        if is_idle {
            share_caches_of(&home_location(project_data.path(), owner), owner, shared)?;
        }
    }
    Ok(())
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
