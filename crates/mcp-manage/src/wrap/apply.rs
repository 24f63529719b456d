//! Carries a plan out: the global layer, the records, and each client's file.

use std::path::Path;

use config_layers::{MAX_CONFIG_SIZE, Name};
use records::{Code, Digest, Refusal};
use store::{PrivateDir, real_path};

use super::{Change, Rewrapping};
use crate::registry::Record;
use crate::survey::{self, MAX_FILE_SIZE};

impl Rewrapping {
    /// Makes the changes. One file that fails does not stop the others; each failure is returned.
    pub fn apply(self) -> Result<Vec<Refusal>, Refusal> {
        let places = &self.caller.app_dirs;
        // First, so that no wrapped entry is ever without its grants or its record.
        if !self.tables.is_empty() {
            let path = real_path(&places.global_config);
            std::fs::create_dir_all(path.parent().unwrap_or(&path))
                .map_err(Refusal::io(format!("create {path:?}")))?;
            store::rewrite(&path, MAX_CONFIG_SIZE, |old| self.global_with_tables(old))?;
        }
        let save = |(name, record): (&Name, &Record)| match Record::load(places, name.as_str()) {
            Ok(Some(saved)) if saved == *record => Ok(()),
            _ => record.save(places, name.as_str()),
        };
        let is_enabling = self.changes.iter().all(|change| change.wrapping.is_some());
        is_enabling.then(|| self.records.iter().try_for_each(save)).transpose()?;
        let failures: Vec<_> = self
            .changes
            .chunk_by(|a, b| a.file == b.file)
            .filter_map(|changes| self.edit(changes).err())
            .collect();
        failures.is_empty().then(|| self.records.iter().try_for_each(save)).transpose()?;
        Ok(failures)
    }

    /// The edits are made anew on whatever the file holds now, if each entry is still as it was shown.
    fn edit(&self, changes: &[Change]) -> Result<(), Refusal> {
        let Some(Change { client, file: path, .. }) = changes.first() else { return Ok(()) };
        let mut replaced = Vec::new();
        let backups = PrivateDir::create(&self.caller.app_dirs.state.join("mcp/backups"))?;
        store::rewrite(path, MAX_FILE_SIZE, |old| {
            let mut file = survey::parse(*client, path, old.unwrap_or_default())?;
            for Change { place, before, wrapping, had_list, .. } in changes {
                let is_as_shown = file
                    .entries()
                    .iter()
                    .any(|it| it.place == *place && it.launch.as_ref() == Ok(before));
                file = is_as_shown
                    .then(|| file.rewrap(place, wrapping.as_ref(), *had_list))
                    .flatten()
                    .ok_or_else(|| {
                        let cause = format!(
                            "{path:?} was left alone: {:?} has just changed, or cannot be edited",
                            place.join(".")
                        );
                        Refusal::new(Code::ConfigInvalid, cause, "Run this again.")
                    })?;
            }
            let name = backup_name(path, old.unwrap_or_default());
            backups.write(&name, old.unwrap_or_default())?;
            // One from a try that lost a race is not of what was replaced.
            std::mem::replace(&mut replaced, vec![name.clone()])
                .iter()
                .filter(|it| **it != name)
                .try_for_each(|it| backups.remove(it))?;
            Ok(file.bytes())
        })
    }
}

fn backup_name(path: &Path, bytes: &[u8]) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!(
        "{:.8}-{:.8}-{name}",
        Digest::of(path.as_os_str().as_encoded_bytes()),
        Digest::of(bytes)
    )
}
