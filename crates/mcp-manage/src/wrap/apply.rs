//! Carries a plan out: edits the global layer, the records, and each client's file.

use std::path::Path;

use config_layers::MAX_CONFIG_SIZE;
use mcp_guard::{ConfigFile, EmptyArgs};
use records::{Code, Digest, Refusal};
use store::{PrivateDir, real_path};

use super::plan::{EntryChange, WrapPlan};
use crate::client_files::{self, MAX_FILE_SIZE};

/// Where a client's file is copied before it is edited, within Airlock's state.
const BACKUPS: &str = "mcp/backups";

impl WrapPlan {
    /// Makes the changes. One file that fails does not stop the others; each failure is returned.
    pub fn apply(self) -> Result<Vec<Refusal>, Refusal> {
        // No wrapped entry may ever be without its grants or its record. So those are written
        // before an entry is wrapped, and a record forgets an entry only after it is unwrapped.
        if !self.new_tables.is_empty() {
            self.write_new_tables()?;
        }
        let is_enabling = self.changes.iter().all(|change| change.wrapping.is_some());
        if is_enabling {
            self.save_records()?;
        }

        let mut failures = Vec::new();
        for changes in self.changes.chunk_by(|one, next| one.file == next.file) {
            if let Err(refusal) = self.edit_client_file(changes) {
                failures.push(refusal);
            }
        }

        if failures.is_empty() {
            self.save_records()?;
        }
        Ok(failures)
    }

    fn write_new_tables(&self) -> Result<(), Refusal> {
        let path = real_path(&self.host.app_dirs.global_config);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))
            .map_err(Refusal::io(format!("create {path:?}")))?;
        store::rewrite(&path, MAX_CONFIG_SIZE, |old| self.with_new_tables(old.unwrap_or_default()))
    }

    fn save_records(&self) -> Result<(), Refusal> {
        for (name, record) in &self.records {
            record.save(&self.host.app_dirs, name.as_str())?;
        }
        Ok(())
    }

    /// Makes `changes`, which are all to one file, and keeps a backup of what it replaces.
    ///
    /// The client may be writing the file too, so the edits are made on whatever it holds now.
    fn edit_client_file(&self, changes: &[EntryChange]) -> Result<(), Refusal> {
        let Some(EntryChange { client, file: path, .. }) = changes.first() else { return Ok(()) };
        let backups = PrivateDir::create(&self.host.app_dirs.state.join(BACKUPS))?;
        let mut last_backup: Option<String> = None;

        store::rewrite(path, MAX_FILE_SIZE, |old| {
            let old = old.unwrap_or_default();
            let mut file = client_files::parse(*client, path, old)?;
            for change in changes {
                file = edit_entry(file, change)?;
            }

            let backup = backup_name(path, old);
            backups.write(&backup, old)?;
            // `rewrite` tries again if it loses a race. The earlier try's backup is then not of
            // what is replaced.
            if let Some(stale) = last_backup.replace(backup.clone())
                && stale != backup
            {
                backups.remove(&stale)?;
            }
            Ok(file.bytes())
        })?;
        tracing::debug!(?path, entries = changes.len(), "edited a client's file");
        Ok(())
    }
}

/// Makes one change to `file`, if the entry is still as the user was shown it.
fn edit_entry<'a>(file: ConfigFile<'a>, change: &EntryChange) -> Result<ConfigFile<'a>, Refusal> {
    let EntryChange { file: path, place, before, wrapping, had_list, .. } = change;
    let entries = file.entries();
    let is_as_shown = entries
        .iter()
        .any(|entry| entry.key_path == *place && entry.command.as_ref() == Ok(before));
    let empty_args = if *had_list { EmptyArgs::Keep } else { EmptyArgs::Remove };
    if is_as_shown && let Some(edited) = file.set_wrapping(place, wrapping.as_ref(), empty_args) {
        return Ok(edited);
    }
    let entry = place.join(".");
    let cause = format!("{path:?} was left alone: {entry:?} has just changed, or cannot be edited");
    Err(Refusal::new(Code::ConfigInvalid, cause, "Run this again."))
}

/// A name that differs for each file, and for each version of it.
fn backup_name(path: &Path, contents: &[u8]) -> String {
    let path_digest = Digest::of(path.as_os_str().as_encoded_bytes());
    let contents_digest = Digest::of(contents);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{path_digest:.8}-{contents_digest:.8}-{name}")
}
