//! Writes the safe part of a settings file into the private home, with what the profile sets.

use std::path::{Path, PathBuf};

use config_layers::FixedSetting;
use serde_json::Value;
use store::{HostileDir, real_path};

use super::HostSettings;
use super::allowlist::Allowlist;
use super::keys::{get_at, map_strings, set_at, split_key};
use super::merge::{Versions, merge};
use crate::briefing::Briefing;
use crate::document::{self, Table};
use crate::host::HostHome;

/// What a settings file is seeded with, besides its own keys.
#[derive(Clone, Copy)]
pub(crate) struct SeedContext<'a> {
    pub(crate) host: &'a HostHome,
    pub(crate) home: &'a HostileDir,
    /// The value of `HOME` in the sandbox.
    pub(crate) home_inside: &'a Path,
    pub(crate) briefing: &'a Briefing,
}

impl HostSettings {
    /// Brings the private home's copy up to date. `seeded` is what was last copied, and is updated.
    /// An error is a warning for the user.
    pub(crate) fn seed(
        &self,
        allowlist: Allowlist<'_>,
        context: SeedContext<'_>,
        seeded: &mut Table,
    ) -> Result<(), String> {
        let mut wanted = self.filtered.kept.clone();
        if self.is_unreadable {
            // The last copy stays, and with it the user's prohibitions.
            wanted = allowlist.filter(seeded).kept;
        }
        self.relocate_keys(&mut wanted, allowlist, context);
        for setting in &self.keys.set {
            self.apply(setting, &mut wanted, context.briefing);
        }
        if wanted.is_empty() && seeded.is_empty() {
            return Ok(());
        }

        match document::load(context.home, &self.path)? {
            Some(in_home) => {
                let merged =
                    merge(Versions { in_home: &in_home, seeded, wanted: &wanted }, allowlist);
                if merged != in_home {
                    document::save(context.home, &self.path, &merged)?;
                }
            }
            None => document::save(context.home, &self.path, &wanted)?,
        }
        *seeded = wanted;
        Ok(())
    }

    /// Whether the user has the key that keeps `setting` from being set.
    pub(crate) fn is_exempt_from(&self, setting: &FixedSetting) -> bool {
        setting.unless.as_ref().is_some_and(|key| get_at(&self.whole, &split_key(key)).is_some())
    }

    fn apply(&self, setting: &FixedSetting, table: &mut Table, briefing: &Briefing) {
        let path = split_key(&setting.key);
        let users = get_at(table, &path);
        // Another file outranks the main one only in the keys that it has.
        let is_main_file = self.path == self.keys.path;
        if self.is_exempt_from(setting) || (!is_main_file && users.is_none()) {
            return;
        }

        let is_added = setting.value.as_str().is_some_and(Briefing::is_in);
        let value = match (users, map_strings(&setting.value, &|text| briefing.fill_in(text))) {
            (Some(Value::String(own)), Value::String(ours)) if is_added && !self.is_unreadable => {
                Value::String(format!("{own}\n\n{ours}"))
            }
            (Some(own), Value::Array(mut ours)) => {
                let mut items = own.as_array().cloned().unwrap_or_else(|| vec![own.clone()]);
                ours.retain(|item| !items.contains(item));
                items.append(&mut ours);
                Value::Array(items)
            }
            (_, ours) => ours,
        };
        set_at(table, &path, value);
    }

    /// Some keys start with the path of a file beside this one, such as that of the hooks which the
    /// user has trusted. They must say where that file is inside.
    fn relocate_keys(&self, table: &mut Table, allowlist: Allowlist<'_>, context: SeedContext<'_>) {
        let directory = self.path.parent().unwrap_or(Path::new(""));
        let on_host = context.host.locate(directory);
        let spellings = [real_path(&on_host), on_host];
        let inside = context.home_inside.join(directory);

        let mut relocated = Vec::new();
        for pattern in &self.keys.keyed_by_path {
            for (path, value) in allowlist.keys.select(table, pattern) {
                let entries = value.as_object().into_iter().flatten();
                let moved =
                    entries.map(|(key, value)| (relocate(key, &spellings, &inside), value.clone()));
                relocated.push((path, Value::Object(moved.collect())));
            }
        }
        for (path, value) in relocated {
            set_at(table, &path, value);
        }
    }
}

/// `key`, with `to` in place of whichever of the directories `from` it starts with.
fn relocate(key: &str, from: &[PathBuf], to: &Path) -> String {
    match from.iter().find_map(|directory| Path::new(key).strip_prefix(directory).ok()) {
        Some(within) => to.join(within).to_string_lossy().into_owned(),
        None => key.to_owned(),
    }
}
