//! Finds the paths that differ from a given one only in case.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use records::fold_case;

/// The directories that have been listed so far, each with its names under their folded form.
#[derive(Default)]
pub(super) struct Listings(HashMap<PathBuf, HashMap<OsString, Vec<OsString>>>);

impl Listings {
    /// Each existing path that is `path` but for the case of the names after `start`.
    pub(super) fn spellings(&mut self, start: &Path, path: &Path) -> Vec<PathBuf> {
        let Ok(rest) = path.strip_prefix(start) else { return vec![path.to_owned()] };
        let mut found = vec![start.to_owned()];
        for name in rest {
            let mut next = Vec::new();
            for directory in &found {
                next.push(directory.join(name));
                // The user did not name these, so one that is a link is not followed.
                let others = self.other_cases(directory, name).map(|other| directory.join(other));
                next.extend(others.filter(|other| !(other.is_symlink() && other.is_dir())));
            }
            // Behind a directory that we may not enter, the path may well exist.
            next.retain(|path| {
                path.try_exists().unwrap_or_else(|error| is_permission_denied(&error))
            });
            found = next;
        }
        found
    }

    /// A directory that cannot be listed has no other spellings that we could find.
    fn other_cases(&mut self, directory: &Path, name: &OsStr) -> impl Iterator<Item = &OsString> {
        let listing = self.0.entry(directory.to_owned()).or_insert_with(|| {
            let mut names: HashMap<_, Vec<_>> = HashMap::new();
            for entry in directory.read_dir().into_iter().flatten().flatten() {
                let name = entry.file_name();
                names.entry(fold_case(&name)).or_default().push(name);
            }
            names
        });
        listing.get(&fold_case(name)).into_iter().flatten().filter(move |other| *other != name)
    }
}

fn is_permission_denied(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::PermissionDenied
}
