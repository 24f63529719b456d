//! Installs the hooks and permissions that earlier sessions left. They have not been reviewed, so
//! they work only inside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use confine::Backend;
use git_repo::{Config, GitDirs, Key};
use records::{Digest, Refusal};
use store::{Contents, NoFollowPath, PrivateDir, StoredPath, real_path};

use crate::check::findings::hook_directory_of;
use crate::config::visible::without_credentials;
use crate::config::{changes_for, host_file, settings_of};
use crate::control_files::ControlFiles;
use crate::copies::PrivateCopy;
use crate::copies::listing::Files;
use crate::files::{self, Writer};
use crate::permissions;
use crate::state::journal::Journal;
use crate::state::quarantine::{ChangeKind, SetAside};
use crate::state::tree::Tree;

pub(super) const PRIVATE_CONFIG: &str = "private.gitconfig";

/// A private version of a file that must stand on the host, because there are no mounts.
pub(super) struct OnHost {
    path: PathBuf,
    replaces: Option<Digest>,
    contents: Contents,
}

/// The directories that private files are in.
pub(super) fn directories_needed(set_aside: &[SetAside], journal: &Journal) -> BTreeSet<PathBuf> {
    let mut directories = BTreeSet::new();
    for record in set_aside {
        let directory = match record.kind {
            ChangeKind::Hook => hook_directory_of(&record.path.0, journal),
            ChangeKind::Permissions => record.path.0.parent(),
            ChangeKind::File | ChangeKind::GitSettings => None,
        };
        directories.extend(directory.map(Path::to_owned));
    }
    directories
}

/// Writes the private files into `copies`. Returns those that have no copy to go in.
pub(super) fn install(
    set_aside: &[SetAside],
    backend: Backend,
    journal: &mut Journal,
    copies: &[PrivateCopy],
) -> Result<Vec<OnHost>, Refusal> {
    let mut on_host = Vec::new();
    for (path, contents) in private_versions(set_aside)? {
        let host = files::read(&path)?;
        if journal.hidden.iter().any(|hidden| path.starts_with(&hidden.0))
            || host.as_ref() == Some(&contents)
        {
            continue;
        }
        let digest = contents.digest();
        let containing_copy =
            copies.iter().find_map(|copy| Some((copy, path.strip_prefix(&copy.path).ok()?)));
        if let Some((copy, name)) = containing_copy {
            copy.put(name, &contents)?;
        } else if crate::tools::is_permission_list(&path) && !backend.has_mounts() {
            on_host.push(OnHost {
                path: path.clone(),
                replaces: host.as_ref().map(Contents::digest),
                contents,
            });
        } else {
            continue;
        }
        journal.private_files.insert(StoredPath(path), digest);
    }
    Ok(on_host)
}

pub(super) fn put_on_host(tree: &Tree, files: &[OnHost]) -> Result<(), Refusal> {
    for file in files {
        Writer::new(tree, 1)?.replace(&file.path, file.replaces, Some(&file.contents))?;
    }
    Ok(())
}

/// The newest private version of each file. A hook that the user has changed since has none.
fn private_versions(records: &[SetAside]) -> Result<BTreeMap<PathBuf, Contents>, Refusal> {
    let mut versions: BTreeMap<PathBuf, Contents> = BTreeMap::new();
    for record in records {
        let path = &record.path.0;
        let Some(contents) = &record.contents else { continue };
        let version = match record.kind {
            ChangeKind::File | ChangeKind::GitSettings => None,
            ChangeKind::Hook => {
                let on_host = files::read(path)?.as_ref().map(Contents::digest);
                if on_host != record.left {
                    continue;
                }
                Some(contents.clone())
            }
            ChangeKind::Permissions => {
                let so_far = match versions.get(path) {
                    Some(version) => Some(version.clone()),
                    None => files::read(path)?,
                };
                permissions::merge(record.earlier.as_ref(), contents, so_far.as_ref())
            }
        };
        versions.extend(version.map(|version| (path.clone(), version)));
    }
    Ok(versions)
}

/// For a sandbox without mounts: a config with the private settings of the project's repository,
/// and with a `core.hooksPath` that leads to the private hooks. It is written in `directory`, so
/// that none of it is live on the host. Returns the git directory that it is for, if there is any.
pub(crate) fn write_settings_without_mounts(
    control: &ControlFiles,
    journal: &Journal,
    records: &[SetAside],
    directory: &PrivateDir,
) -> Result<Option<PathBuf>, Refusal> {
    let Some(repository) = control.own_repository() else { return Ok(None) };
    let Some(dirs) = GitDirs::of(&control.root) else { return Ok(None) };
    let config_path = repository.common.join("config");
    let mut effective = settings_of(host_file::read(&config_path)?.as_ref());
    let mut private = Config::default();
    for record in records
        .iter()
        .filter(|record| record.kind == ChangeKind::GitSettings && record.path.0 == config_path)
    {
        let applicable = changes_for(record, &effective).applicable;
        effective.apply(&applicable);
        private.apply(&applicable);
    }
    let mut private = without_credentials(&private);

    let hooks = match private.last("core", None, "hookspath") {
        Some(path) => real_path(&control.root.join(path)),
        None => {
            control.hook_paths.first().cloned().unwrap_or_else(|| repository.common.join("hooks"))
        }
    };
    // A hook manager's scripts call each other, so all of its directory goes along.
    let probe = hooks.join("hook");
    let hooks_root = hook_directory_of(&probe, journal).unwrap_or(&hooks);
    let mut versions = private_versions(records)?;
    versions.retain(|path, _| path.starts_with(hooks_root));
    if !versions.is_empty()
        && let Ok(rest) = hooks.strip_prefix(hooks_root)
    {
        let copy = directory.path().join(hooks_root.file_name().unwrap_or_default());
        copy_hooks(hooks_root, versions, &copy, directory)?;
        let value = copy.join(rest).to_string_lossy().into_owned();
        private.set(&Key::new("core", None, "hookspath"), &[value]);
    }
    if private.is_empty() {
        return Ok(None);
    }
    directory.write_new(PRIVATE_CONFIG, private.render().as_bytes())?;
    Ok(Some(dirs.own))
}

/// Writes the host's files beneath `hooks_root` to `copy`, with the private `versions` over them.
fn copy_hooks(
    hooks_root: &Path,
    mut versions: BTreeMap<PathBuf, Contents>,
    copy: &Path,
    staging: &PrivateDir,
) -> Result<(), Refusal> {
    let failed = || Refusal::io(format!("copy the hooks in {hooks_root:?}"));
    let on_host = crate::survey::walk::open_directory(rustix::fs::CWD, hooks_root);
    if let Some(directory) = on_host.map_err(|errno| failed()(errno.into()))? {
        for (name, _) in Files::beneath(&directory.into(), None).map_err(failed())?.files {
            let path = hooks_root.join(name);
            if !versions.contains_key(&path) {
                // A relative link would lead nowhere from the copy.
                let mut contents = files::read(&path)?;
                if let Some(link) = contents.as_mut().filter(|file| file.is_link()) {
                    link.bytes = real_path(&path).into_os_string().into_encoded_bytes();
                }
                versions.extend(contents.map(|contents| (path, contents)));
            }
        }
    }
    for (path, contents) in versions {
        let destination = copy.join(path.strip_prefix(hooks_root).unwrap_or(Path::new("")));
        let place = NoFollowPath::create_parents(&destination).map_err(failed())?;
        let (temp_file, _) = place.create_temp_file_with(&contents, staging).map_err(failed())?;
        place.replace_with(temp_file).map_err(failed())?;
    }
    Ok(())
}
