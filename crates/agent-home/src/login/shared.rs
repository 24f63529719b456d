//! The record of the logins that every project shares.

use std::collections::BTreeMap;
use std::path::PathBuf;

use config_layers::Profile;
use records::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{AppDirs, PrivateDir, Versioned};

use crate::document::Table;

/// The directory of the [`SharedLogins`], in Airlock's data directory.
pub(crate) const LOGINS: &str = "logins";

/// A login as it is stored: the fields of each file, by JSON pointer.
pub(crate) type LoginFiles = BTreeMap<PathBuf, Table>;

/// Airlock's own copy of one agent's logins, which every project gets. Once a session has kept them
/// outside, it has stand-ins for their secrets.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SharedLogins {
    pub(super) files: LoginFiles,
}

impl Versioned for SharedLogins {
    const VERSION: u32 = 1;
}

impl SharedLogins {
    /// Each text in the logins, among which are their secrets or the stand-ins for those.
    pub(super) fn texts(&self) -> Vec<&str> {
        let mut texts = Vec::new();
        let mut pending: Vec<&Value> = self.files.values().flat_map(Table::values).collect();
        while let Some(value) = pending.pop() {
            texts.extend(value.as_str());
            pending.extend(value.as_object().into_iter().flat_map(Table::values));
        }
        texts
    }
}

pub(crate) fn logins_file_name(profile: &Profile) -> String {
    format!("{}.json", profile.name)
}

/// The logins that every project shares for this agent, as they are now. This creates nothing.
pub(super) fn read_shared_logins(
    app_dirs: &AppDirs,
    profile: &Profile,
) -> Result<SharedLogins, Refusal> {
    let Some(logins) = PrivateDir::open(&app_dirs.data.join(LOGINS))? else {
        return Ok(SharedLogins::default());
    };
    Ok(logins.read_record(&logins_file_name(profile))?.unwrap_or_default())
}
