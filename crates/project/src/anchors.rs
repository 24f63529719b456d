//! Works out what a sandbox could write, and refuses if an anchor is among it.
//!
//! The anchors are the files on which Airlock's own decisions rest: the ledger, the pins, the
//! global config, the runtime directory and Airlock's binaries.

use std::path::{Path, PathBuf};

use config_layers::{Config, PathBases};
use host_context::HostContext;
use records::Refusal;
use store::{WritableHistory, WritablePaths, real_path};

use crate::root::{self, HomeAsRoot, exists};

/// Whether `grant` is `/tmp`, which as a grant always means the session's own and not the host's.
pub fn is_session_tmp(grant: &Path) -> bool {
    grant == Path::new("/tmp")
}

/// Refuses a root that is too wide, or that holds an anchor.
///
/// Until this has passed, the ledger and the global config may be the project's own forgeries.
pub(crate) fn check_root(
    host: &HostContext,
    bases: &PathBases,
    config: Option<&Config>,
) -> Result<(), Refusal> {
    let home = real_path(&bases.home);
    let home_as_root = match config.and_then(|config| config.allow_home_root.as_ref()) {
        Some(setting) if setting.value => HomeAsRoot::Allowed,
        _ => HomeAsRoot::Refused,
    };
    root::check_not_too_wide(&bases.root, &home, home_as_root)?;

    // A repository could otherwise keep a forged ledger beside a nested root.
    let repositories = root::repositories(&bases.root, &home, exists);
    let project_places = WritablePaths::new(repositories.chain([bases.root.as_path()]))?;
    project_places.check_anchors(&host.app_dirs)
}

/// Every place on the host that a sandbox can write under `config`. Refuses if one covers an anchor.
pub(crate) fn writable_places(
    host: &HostContext,
    bases: &PathBases,
    config: &Config,
) -> Result<WritablePaths, Refusal> {
    let mut places: Vec<PathBuf> =
        config.write_grants().into_iter().filter(|grant| !is_session_tmp(grant)).collect();
    places.push(bases.root.clone());
    places.extend(git_repo::repository_outside(&bases.root));
    let writable = WritablePaths::new(places)?;
    writable.check_anchors(&host.app_dirs)?;

    let home = real_path(&bases.home);
    let mut elsewhere = once_writable_places(host)?;
    elsewhere.extend(root::repositories(&bases.root, &home, exists).map(Path::to_owned));
    Ok(writable.with_other_sessions(elsewhere))
}

/// The places that earlier sandboxes could write, in any project.
pub(crate) fn once_writable_places(host: &HostContext) -> Result<Vec<PathBuf>, Refusal> {
    let home = real_path(&host.app_dirs.home);
    let places = WritableHistory::read(&host.app_dirs)?.into_paths();
    // One session with the home for its root would otherwise rule out every toolchain for good.
    Ok(places.filter(|place| !home.starts_with(place)).collect())
}
