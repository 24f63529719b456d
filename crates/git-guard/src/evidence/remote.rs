//! Asks a remote what the user's next pull would bring. Refs inside the repository prove nothing,
//! because the agent can write them.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{ObjectId, RemoteUrl};
use records::{Environment, Refusal};
use store::{PrivateDir, real_path};

use super::objects::{ObjectStore, bare_config};
use super::upstreams::Upstream;
use crate::Network;
use crate::confined_git::GitCommand;
use crate::state::journal::Journal;
use crate::state::repository::RepositoryAtLaunch;

/// What a remote has on the branches that the user tracks, and on its default branch.
pub(super) struct RemoteTips {
    pub(super) tips: Vec<ObjectId>,
    /// Has those of their objects that the repository lacks.
    pub(super) store: ObjectStore,
}

/// How a remote can be reached.
enum Route<'a> {
    Network(&'a dyn Network),
    Directory(PathBuf),
}

/// What the agent can do to a remote.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    None,
    MayPush,
    /// It can write the remote as it likes, as when that is the repository itself.
    Writes,
}

/// With no `network` to ask, any server may be within the agent's reach.
pub(super) fn agents_access(
    url: &str,
    work_tree: &Path,
    journal: &Journal,
    network: Option<&dyn Network>,
) -> Access {
    match (RemoteUrl::parse(url), network) {
        (Some(RemoteUrl::Local(path)), _) => match out_of_reach(&path, work_tree, journal) {
            Some(_) => Access::None,
            None => Access::Writes,
        },
        (Some(RemoteUrl::Network { host, port }), Some(network))
            if !network.agent_can_reach(&host, port) =>
        {
            Access::None
        }
        _ => Access::MayPush,
    }
}

/// The real path of a remote on this machine, if no sandbox can write it or a link that leads to
/// it.
fn out_of_reach(path: &Path, work_tree: &Path, journal: &Journal) -> Option<PathBuf> {
    let resolved = confine::resolve(&work_tree.join(path)).ok()?;
    // Git tries the name with `.git` added too.
    let with_suffix = real_path(&resolved.real.with_added_extension("git"));
    let links = resolved.links.iter().map(|link| &link.at);
    if links.chain([&resolved.real, &with_suffix]).any(|place| journal.can_write(place)) {
        return None;
    }
    Some(if resolved.real.exists() { resolved.real } else { with_suffix })
}

/// Fetches into `scratch` from the remote of the first of `upstreams`. Returns `None` if it cannot
/// be asked from this session.
pub(super) fn fetch(
    repository: &RepositoryAtLaunch,
    upstreams: &[Upstream],
    journal: &Journal,
    local: &ObjectStore,
    network: Option<&dyn Network>,
    scratch: &PrivateDir,
) -> Result<Option<RemoteTips>, Refusal> {
    let Some(upstream) = upstreams.first() else { return Ok(None) };
    let route = match (RemoteUrl::parse(&upstream.url), network) {
        (Some(RemoteUrl::Network { host, port }), Some(network)) if network.allows(&host, port) => {
            Route::Network(network)
        }
        (Some(RemoteUrl::Local(path)), _) => {
            match out_of_reach(&path, &repository.work_tree.0, journal) {
                Some(directory) if directory.exists() => Route::Directory(directory),
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    let borrowed = local.common.join("objects");
    create_repository(scratch, repository, &borrowed)?;

    let fetch_ref = |name: &str| {
        let (mut policy, mut env) = match &route {
            Route::Network(network) => network.requirements(),
            Route::Directory(_) => (Policy::new(), Environment::default()),
        };
        policy.write(scratch.path()).read(&borrowed);
        env.set("GIT_DIR", scratch.path());
        env.set("GIT_CONFIG_GLOBAL", scratch.path().join("config"));
        env.set("GIT_TERMINAL_PROMPT", "0");
        let mut url = upstream.url.clone();
        if let Route::Directory(directory) = &route {
            policy.read(directory);
            url = directory.to_string_lossy().into_owned();
        }
        let args = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-auto-gc",
            "--update-shallow",
            "--append",
            "--",
            &url,
            name,
        ];
        let command = GitCommand { policy, env, directory: Path::new("/"), args: &args };
        match &route {
            Route::Network(network) => command.spawn_online(*network)?.finish(),
            Route::Directory(_) => command.spawn(&local.shim, local.backend)?.finish(),
        }
    };
    // Any of these refs may be missing from the remote, so one fetch that succeeds is enough.
    let mut outcome = fetch_ref("HEAD");
    let on_this_remote = upstreams.iter().filter(|other| other.url == upstream.url);
    for branch in on_this_remote.filter_map(|other| other.branch.as_ref()) {
        outcome = fetch_ref(branch).or(outcome);
    }
    outcome?;

    let fetched = git_repo::read_file(&scratch.path().join("FETCH_HEAD")).unwrap_or_default();
    let tips = git_repo::parse_fetch_head(&fetched).into_iter().rev().map(|line| line.id).collect();
    let store = ObjectStore {
        common: scratch.path().to_owned(),
        also_readable: Some(borrowed),
        ..local.clone()
    };
    Ok(Some(RemoteTips { tips, store }))
}

/// Makes an empty repository that borrows the project's objects, so that only what is missing from
/// those is downloaded. It has none of the project's settings.
fn create_repository(
    scratch: &PrivateDir,
    repository: &RepositoryAtLaunch,
    borrowed: &Path,
) -> Result<(), Refusal> {
    let mut config = repository.head.as_ref().map(bare_config).unwrap_or_default();
    // Without `alternateRefsCommand`, git would run in the project to list its refs.
    config += "[core]\nalternateRefsCommand = true\n[safe]\ndirectory = *\n";
    scratch.write_new("config", config.as_bytes())?;
    scratch.write_new("HEAD", b"ref: refs/heads/none\n")?;
    let heads = scratch.create_child("refs")?.create_child("heads")?;
    if let Some(head) = &repository.head {
        heads.write_new("at-launch", format!("{head}\n").as_bytes())?;
    }
    let alternates = [borrowed.as_os_str().as_encoded_bytes(), b"\n"].concat();
    scratch.create_child("objects")?.create_child("info")?.write_new("alternates", &alternates)?;
    if let Some(shallow) = git_repo::read_file(&repository.common.0.join("shallow")) {
        scratch.write_new("shallow", &shallow)?;
    }
    Ok(())
}
