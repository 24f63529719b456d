//! The list of the config, state and data directories that this user's launches have used.
//!
//! `HOME` and the XDG variables move those directories, so a launch cannot work out from its own
//! environment where other launches keep theirs, and yet its sandbox must not write them. The list
//! therefore lies beside the runtime directory, which no variable moves. A reboot clears that copy,
//! so a launch whose state is moved also adds its entry to a list in the default state directories.
//!
//! The list is a cache: an entry that cannot be read is written again by the next launch that uses
//! its directories.

use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};

use crate::{Loaded, PrivateDir, StoredPath, Versioned};

/// One entry of the list: the paths that one environment leads to.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownDirs {
    pub(crate) global_config: StoredPath,
    pub(crate) state: StoredPath,
    pub(crate) data: StoredPath,
}

impl Versioned for KnownDirs {
    const VERSION: u32 = 1;
}

impl KnownDirs {
    /// Adds this entry to the list at `list_path` unless it is there, and prunes stale entries.
    pub(crate) fn add_to_list(&self, list_path: &Path) -> Result<(), Refusal> {
        let list = PrivateDir::create(list_path)?;
        let name = self.file_name();
        if matches!(list.load::<Self>(&name), Loaded::Found(_)) {
            return Ok(());
        }

        // Create the state directory first, or another launch could prune the new entry as stale.
        PrivateDir::create(&self.state.0)?;
        list.save_without_sync(&name, self)?;

        for entry in entries_in(&list)? {
            if entry.is_stale() {
                list.remove(entry.file_name())?;
            }
        }
        Ok(())
    }

    fn file_name(&self) -> String {
        let paths = [&self.global_config, &self.state, &self.data];
        let bytes = paths.map(|path| path.0.as_os_str().as_encoded_bytes()).join(&0);
        format!("{:.32}.json", Digest::of(&bytes))
    }

    /// Whether both of the entry's directories have been deleted.
    fn is_stale(&self) -> bool {
        let is_deleted = |path: &StoredPath| matches!(path.0.try_exists(), Ok(false));
        is_deleted(&self.state) && is_deleted(&self.data)
    }
}

/// The path of the list that lies beside the runtime directory. It cannot be inside, because
/// everything there that no session holds gets removed.
pub(crate) fn list_beside(runtime: &Path) -> PathBuf {
    runtime.with_added_extension("places")
}

/// The path of the list in the state directory `state`.
pub(crate) fn list_in(state: &Path) -> PathBuf {
    state.join("places")
}

/// The entries of the list at `list_path`. A list that cannot be read has none.
pub(crate) fn read_list(list_path: &Path) -> Vec<KnownDirs> {
    let entries = match PrivateDir::open(list_path) {
        Ok(Some(list)) => entries_in(&list),
        Ok(None) => Ok(Vec::new()),
        Err(refusal) => Err(refusal),
    };
    entries.unwrap_or_else(|refusal| {
        tracing::debug!(cause = %refusal.cause(), "could not read a list of known directories");
        Vec::new()
    })
}

fn entries_in(list: &PrivateDir) -> Result<Vec<KnownDirs>, Refusal> {
    let mut entries = Vec::new();
    for name in list.record_names()? {
        if let Loaded::Found(entry) = list.load(&name) {
            entries.push(entry);
        }
    }
    Ok(entries)
}
