//! The list of the config and state directories that this user's launches have used.
//!
//! `HOME` and the XDG variables move those, so a launch cannot work out the others from its own
//! environment. The list lies beside the runtime directory, which no variable moves. A reboot clears
//! that, so a launch whose state is moved also notes its places in the usual state directories.

use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};

use crate::{AppDirs, Loaded, PrivateDir, StoredPath, Versioned};

/// The list's name in a state directory.
const IN_STATE: &str = "places";

/// The places that one environment leads to.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KnownPlaces {
    pub(crate) global_config: StoredPath,
    pub(crate) state: StoredPath,
    pub(crate) data: StoredPath,
}

impl Versioned for KnownPlaces {
    const VERSION: u32 = 1;
}

impl KnownPlaces {
    fn file_name(&self) -> String {
        let paths = [&self.global_config, &self.state, &self.data];
        let bytes = paths.map(|path| path.0.as_os_str().as_encoded_bytes()).join(&0);
        format!("{:.32}.json", Digest::of(&bytes))
    }

    fn is_deleted(&self) -> bool {
        let is_deleted = |path: &StoredPath| matches!(path.0.try_exists(), Ok(false));
        is_deleted(&self.state) && is_deleted(&self.data)
    }
}

/// The list's directory. It is not in the runtime directory, where all that no session holds is removed.
pub(crate) fn beside(runtime: &Path) -> PathBuf {
    runtime.with_added_extension("places")
}

/// Every entry in the list beside `runtime`, and in those of the `states`.
///
/// It is a cache: an entry that cannot be read is written again by the next launch that uses its places.
pub(crate) fn read<'a>(
    runtime: &Path,
    states: impl Iterator<Item = &'a PathBuf>,
) -> Vec<KnownPlaces> {
    let mut all = Vec::new();
    for path in states.map(|state| state.join(IN_STATE)).chain([beside(runtime)]) {
        if let Ok(Some(list)) = PrivateDir::open(&path) {
            all.extend(entries_in(&list).unwrap_or_default());
        }
    }
    all
}

/// Puts `places` on the list. Call it before anything is stored in them.
pub(crate) fn remember(places: &AppDirs) -> Result<(), Refusal> {
    let entry = KnownPlaces {
        global_config: StoredPath(places.global_config.clone()),
        state: StoredPath(places.state.clone()),
        data: StoredPath(places.data.clone()),
    };
    let name = entry.file_name();
    let mut lists = vec![beside(&places.runtime)];
    let mut states: Vec<&PathBuf> = places.usual_states.iter().collect();
    if places.has_moved_part() {
        states.push(&places.state);
    }
    for state in states {
        // A home that cannot be written is a common reason to move the state.
        if rustix::fs::access(state, rustix::fs::Access::WRITE_OK).is_ok() {
            lists.push(state.join(IN_STATE));
        }
    }
    for path in lists {
        let list = PrivateDir::create(&path)?;
        if matches!(list.load::<KnownPlaces>(&name), Loaded::Found(_)) {
            continue;
        }
        // First, so that no other launch takes the entry for one whose places are deleted.
        PrivateDir::create(&places.state)?;
        list.save_quickly(&name, &entry)?;
        for old in entries_in(&list)?.iter().filter(|old| old.is_deleted()) {
            list.remove(old.file_name())?;
        }
    }
    Ok(())
}

fn entries_in(list: &PrivateDir) -> Result<Vec<KnownPlaces>, Refusal> {
    let mut entries = Vec::new();
    for name in list.names()? {
        if let Some(name) = name.to_str().filter(|name| name.ends_with(".json"))
            && let Loaded::Found(entry) = list.load(name)
        {
            entries.push(entry);
        }
    }
    Ok(entries)
}
