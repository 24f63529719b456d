//! Takes real secrets out of the copies that an agent has made of its login's files.

use std::fs;
use std::path::{Path, PathBuf};

use config_layers::{LoginFile, OAuth};
use records::{Code, Refusal};
use serde_json::Value;
use store::HostileDir;

use super::grants::Found;
use super::stand_in::{SecretKind, ending_of, is_real};
use super::translator::secret_pointers;
use crate::document::{self, MAX_FILE_SIZE};

/// What takes the place of a secret that no login has any more.
const REMOVED: &str = "airlock-login-removed";
/// A shorter text is no real secret, and could be any other part of a file.
const MIN_SECRET_LENGTH: usize = 8;

/// Replaces the real secrets in `file` and in its backups, even in those that do not parse.
pub(super) fn scrub(
    home: &HostileDir,
    file: &LoginFile,
    oauth: &OAuth,
    known: &[Found<'_>],
) -> Result<(), Refusal> {
    for path in copies_of(home, &file.path, &oauth.backups) {
        // A link or a directory holds no copy, and the agent cannot read what Airlock cannot.
        let Ok(Some(copy)) = home.read(&path, MAX_FILE_SIZE) else { continue };
        let text = String::from_utf8_lossy(copy.bytes());
        let mut scrubbed = text.to_string();
        for found in known {
            scrubbed = replace(&scrubbed, found.kind, found.real, &found.stand_in());
        }
        let whole = Value::Object(
            document::parse_text(&file.path, scrubbed.trim_start_matches('\u{feff}'))
                .unwrap_or_default(),
        );
        for (kind, pointer) in secret_pointers(file, oauth) {
            if let Some(old) =
                whole.pointer(pointer).and_then(Value::as_str).filter(|it| is_real(it))
            {
                scrubbed = replace(&scrubbed, kind, old, REMOVED);
            }
        }

        if scrubbed != text {
            home.write(&path, scrubbed.as_bytes()).map_err(|error| {
                let path = home.path().join(&path);
                let cause = format!("the real login cannot be taken out of {path:?}: {error}");
                Refusal::new(Code::IoFailed, cause, "Remove that file, or let Airlock write it.")
            })?;
        }
    }
    Ok(())
}

fn replace(text: &str, kind: SecretKind, real: &str, stand_in: &str) -> String {
    if real.len() < MIN_SECRET_LENGTH {
        return text.into();
    }
    let replaced = text.replace(real, stand_in);
    match (kind, ending_of(real), ending_of(stand_in)) {
        (SecretKind::Key, Some(old), Some(new)) => replaced.replace(old, new),
        _ => replaced,
    }
}

/// The files beside `original` and in the `backups` directories that have its name in theirs.
fn copies_of(home: &HostileDir, original: &Path, backups: &[PathBuf]) -> Vec<PathBuf> {
    let name = original.file_name().unwrap_or_default().to_string_lossy();
    let mut copies = Vec::new();
    for directory in backups.iter().map(PathBuf::as_path).chain(original.parent()) {
        // Only names come from here. Each file is read and written without following a link.
        let Ok(entries) = fs::read_dir(home.path().join(directory)) else { continue };
        for entry in entries.flatten() {
            if entry.file_name().to_string_lossy().contains(name.trim_start_matches('.')) {
                copies.push(directory.join(entry.file_name()));
            }
        }
    }
    copies
}
