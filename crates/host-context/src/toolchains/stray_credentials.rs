//! Masks the credentials that people leave inside the parts of an install tree that are offered.
//!
//! Those parts are too large to search whole at each launch, so only the places where a person
//! would put a file are looked at.

use std::collections::VecDeque;
use std::path::Path;

use super::listing::{Entry, entries, expand};
use super::names::{EntryKind, holds_credentials, is_program_settings};
use super::state::{Toolchains, is_system};

/// How far beneath a part to look, and in how many directories.
const MAX_DEPTH: usize = 2;
const MAX_DIRECTORIES: usize = 32;

/// Directories beneath which only installers write.
const NOT_SEARCHED: &[&str] = &["Cellar", "Homebrew", "include", "man", "opt", "site-packages"];

impl Toolchains<'_> {
    /// Searches the real directory `top`, which the user may have put together, a few levels deep.
    pub(super) fn mask_credentials_beneath(&mut self, top: &Path) {
        let mut pending = VecDeque::from([(top.to_owned(), 0)]);
        for _ in 0..MAX_DIRECTORIES {
            let Some((directory, depth)) = pending.pop_front() else { break };
            if NOT_SEARCHED.iter().any(|name| directory.ends_with(name)) {
                continue;
            }
            for entry in self.mask_credentials_in(&directory) {
                if depth < MAX_DEPTH {
                    pending.push_back((entry.path, depth + 1));
                }
            }
        }
    }

    /// Searches the real directory of one installed version: its `bin`, and its npm packages.
    pub(super) fn mask_credentials_in_release(&mut self, release: &Path) {
        self.mask_credentials_in(&store::real_path(&release.join("bin")));
        self.mask_credentials_in_packages(&release.join("lib/node_modules"));
    }

    /// Searches the top of each package in a `node_modules`.
    pub(super) fn mask_credentials_in_packages(&mut self, packages: &Path) {
        for package in expand(packages, "*") {
            // `npm link` makes a link to a checkout, which is not offered.
            if package.is_symlink() {
                continue;
            }
            let Some(resolved) = self.resolve(&package) else { continue };
            let subdirectories = self.mask_credentials_in(&resolved.real);
            let is_scope =
                package.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@"));
            if is_scope {
                for scoped in subdirectories {
                    self.mask_credentials_in(&scoped.path);
                }
            }
        }
    }

    /// Masks the settings files in a program's real directory, which is offered whole.
    pub(super) fn mask_settings_beside_program(&mut self, directory: &Path) {
        for entry in entries(directory) {
            if is_program_settings(&entry.name) && entry.kind() == EntryKind::File {
                self.mask_entry(directory, &entry);
            }
        }
    }

    /// Masks the credential files directly in a real directory. Returns its subdirectories, without
    /// links.
    pub(super) fn mask_credentials_in(&mut self, directory: &Path) -> Vec<Entry> {
        let mut subdirectories = Vec::new();
        if is_system(directory) {
            return subdirectories;
        }
        for entry in entries(directory) {
            if entry.is_link() {
                continue;
            }
            if entry.is_directory() {
                subdirectories.push(entry);
            } else if is_credential_file(&entry) {
                tracing::trace!(path = ?entry.path, "masked a credential file");
                self.mask_entry(directory, &entry);
            }
        }
        subdirectories
    }
}

fn is_credential_file(entry: &Entry) -> bool {
    // Most files pass by their names, which saves a look at each one's mode and size.
    holds_credentials(&entry.name, EntryKind::File)
        && holds_credentials(&entry.name, entry.kind())
        && entry.path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}
