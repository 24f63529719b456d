//! Reads the user's settings for their package managers.

use std::path::{Path, PathBuf};

use package_settings::{Host, HostFile, UserSettings};
use records::Environment;
use store::{Links, ReadOnce, WritablePaths, real_path};

use crate::{HostContext, find_on_path};

/// No settings file is near this size.
const MAX_SIZE: usize = 1 << 20;

/// Reads every manager's files and variables. `writable` is what sandboxes can write.
pub fn read_package_settings(host: &HostContext, writable: &WritablePaths) -> UserSettings {
    let _span = tracing::debug_span!("read package managers' settings").entered();
    UserSettings::read(&UsersFiles { host, writable })
}

struct UsersFiles<'a> {
    host: &'a HostContext,
    writable: &'a WritablePaths,
}

impl Host for UsersFiles<'_> {
    fn env(&self) -> &Environment {
        &self.host.env
    }

    fn home(&self) -> &Path {
        &self.host.app_dirs.home
    }

    fn node_prefix(&self) -> Option<PathBuf> {
        // The program is `PREFIX/bin/node`.
        let node = find_on_path("node".as_ref(), &self.host.search_path())?;
        real_path(&node).ancestors().nth(2).map(Path::to_owned)
    }

    fn read(&self, path: &Path) -> Option<HostFile> {
        if !path.is_file() {
            return None;
        }
        // A link that a sandbox could have written may lead to any file of the user's.
        let Ok(resolved) = self.writable.resolve_safely(path) else {
            return Some(HostFile { text: None, is_users_own: false });
        };
        let text = match ReadOnce::open(&resolved.real, Links::Refuse, MAX_SIZE) {
            Ok(file) => Some(String::from_utf8_lossy(file?.bytes()).into_owned()),
            Err(error) => {
                tracing::debug!(?path, %error, "could not read a package manager's settings");
                None
            }
        };
        Some(HostFile { text, is_users_own: self.writable.controlling_path(&resolved).is_none() })
    }

    fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let Ok(entries) = directory.read_dir() else { return Vec::new() };
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}
