//! What a session puts in the private home besides settings: links to what is shown from elsewhere,
//! files of rules, and the profile's own files. What an earlier one put there is taken away again.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use store::{Contents, HostileDir, NoFollowPath, StoredPath};

use crate::briefing::Briefing;
use crate::document::{MAX_FILE_SIZE, left_alone};
use crate::rules::{self, RuleFile};
use crate::setup::AgentSetup;
use crate::shown::Shown;

/// What earlier sessions have put in one private home.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Placed {
    /// The places of mounts, which leave an empty file or directory, and of links.
    shown: BTreeSet<StoredPath>,
    /// The text that was last written to each file.
    written: BTreeMap<String, String>,
}

/// Whether another session is using a private home.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum HomeUse {
    Idle,
    Busy,
}

impl Placed {
    /// Makes the links and directories that `shown` needs. Returns a warning for each that cannot be made.
    pub(crate) fn update_links(
        &mut self,
        home: &HostileDir,
        shown: &Shown,
        usage: HomeUse,
    ) -> Vec<String> {
        // To remove the place of a mount would take that from the session which has it.
        if usage == HomeUse::Idle {
            for StoredPath(path) in std::mem::take(&mut self.shown).into_iter().rev() {
                if !shown.places.contains_key(&path) {
                    remove_placeholder(home, &path);
                }
            }
        }

        let mut warnings = Vec::new();
        for (path, target) in &shown.places {
            if path.ancestors().skip(1).any(|above| shown.places.contains_key(above)) {
                continue;
            }
            self.shown.insert(StoredPath(path.clone()));
            if let Some(copy) = self.written.remove(&*path.to_string_lossy())
                && let Err(error) = take_back(home, path, &copy)
            {
                warnings.push(left_alone(path, error));
            }
            if let Some(target) = target
                && let Err(error) = make_link(home, path, target)
            {
                warnings.push(left_alone(path, error));
            }
        }

        for path in &shown.directories {
            let is_shown = path.ancestors().any(|above| shown.places.contains_key(above));
            if !is_shown && let Err(error) = home.create_directory(path) {
                warnings.push(left_alone(path, error));
            }
        }
        warnings
    }

    /// Writes the rules, the copies that `shown` has, and the profile's files. It is an error if a
    /// file of rules cannot be written, and a warning if another cannot.
    pub(crate) fn update_files(
        &mut self,
        home: &HostileDir,
        setup: &AgentSetup,
        shown: &Shown,
        briefing: &Briefing,
    ) -> Result<Vec<String>, (PathBuf, io::Error)> {
        let mut earlier = std::mem::take(&mut self.written);
        for RuleFile { path, text, kind } in &setup.rules {
            let name = path.to_string_lossy().into_owned();
            let in_home = read(home, path).unwrap_or_default();
            let known = format!("{}\n{text}", earlier.remove(&name).unwrap_or_default());
            let format = setup.profile.rules.get(*kind);
            let added = format.map(|format| rules::added_inside(&in_home, &known, format));
            let whole = format!("{text}{}", added.unwrap_or_default());
            if whole != in_home {
                home.write(path, whole.as_bytes()).map_err(|error| (path.clone(), error))?;
            }
            self.written.insert(name, text.clone());
        }

        let mut warnings = Vec::new();
        let own = setup.profile.files.iter().map(|(path, text)| (path, briefing.fill_in(text)));
        let copies = shown.copies.iter().map(|(path, text)| (path, text.clone()));
        for (path, text) in copies.chain(own) {
            let name = path.to_string_lossy().into_owned();
            earlier.remove(&name);
            if read(home, path).as_ref() != Some(&text)
                && let Err(error) = home.write(path, text.as_bytes())
            {
                warnings.push(left_alone(path, error));
            }
            self.written.insert(name, text);
        }

        for (name, text) in earlier {
            let path = Path::new(&name);
            if let Err(error) = take_back(home, path, &text) {
                warnings.push(left_alone(path, error));
            }
        }
        Ok(warnings)
    }
}

/// Takes `text` out of the file that it was written to. What the agent has added after it stays.
fn take_back(home: &HostileDir, path: &Path, text: &str) -> io::Result<()> {
    match read(home, path).as_deref().and_then(|in_home| in_home.strip_prefix(text)) {
        Some("") => home.remove(path),
        Some(added) => home.write(path, added.as_bytes()),
        None => Ok(()),
    }
}

/// The text of a file in the private home, if it is one.
fn read(home: &HostileDir, path: &Path) -> Option<String> {
    match home.read(path, MAX_FILE_SIZE) {
        Ok(file) => String::from_utf8(file?.into_bytes()).ok(),
        Err(error) => {
            tracing::debug!(?path, %error, "could not read a file of the private home");
            None
        }
    }
}

fn make_link(home: &HostileDir, path: &Path, target: &Path) -> io::Result<()> {
    let wanted = Contents::link(target.as_os_str().as_encoded_bytes().to_vec());
    if let Ok(entry) = NoFollowPath::open_in(home, path)
        && entry.read(0).is_ok_and(|found| found == Some(wanted))
    {
        return Ok(());
    }
    remove_placeholder(home, path);
    home.link(path, target)
}

/// Removes a link, an empty file or an empty directory. Anything else is the agent's, and stays.
fn remove_placeholder(home: &HostileDir, path: &Path) {
    let Ok(entry) = NoFollowPath::open_in(home, path) else { return };
    // With a limit of nothing, only a link or an empty file can be read.
    if matches!(entry.read(0), Ok(Some(_))) {
        if let Err(error) = entry.remove() {
            tracing::debug!(?path, %error, "could not remove what an earlier session left");
        }
    } else {
        entry.remove_if_empty();
    }
}
