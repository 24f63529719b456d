//! Covers the credentials that people leave inside the parts of an install tree that are shown.
//!
//! Those parts are too large to search whole at each launch, so only the places where a person would
//! put a file are looked at.

use std::collections::VecDeque;
use std::path::Path;

use super::listing::{Entry, entries, matches};
use super::names::{Kind, holds_credentials, is_program_settings};
use super::trees::kind_of;
use super::{Toolchains, is_system};

/// How far beneath a part to look, and in how many directories.
const MAX_DEPTH: usize = 2;
const MAX_DIRECTORIES: usize = 32;

/// Only installers write beneath these.
const NOT_SEARCHED: &[&str] = &["Cellar", "Homebrew", "include", "man", "opt", "site-packages"];

impl Toolchains<'_> {
    /// For a real directory of a tree that the user may have put together.
    pub(super) fn cover_leftovers_beneath(&mut self, top: &Path) {
        let mut pending = VecDeque::from([(top.to_owned(), 0)]);
        for _ in 0..MAX_DIRECTORIES {
            let Some((directory, depth)) = pending.pop_front() else { break };
            if NOT_SEARCHED.iter().any(|name| directory.ends_with(name)) {
                continue;
            }
            for entry in self.cover_leftovers_in(&directory) {
                if depth < MAX_DEPTH {
                    pending.push_back((entry.path, depth + 1));
                }
            }
        }
    }

    /// For the real directory of one installed version.
    pub(super) fn cover_leftovers_of_release(&mut self, release: &Path) {
        self.cover_leftovers_in(&store::real_path(&release.join("bin")));
        self.cover_leftovers_in_packages(&release.join("lib/node_modules"));
    }

    /// For the top of each package in a `node_modules`.
    pub(super) fn cover_leftovers_in_packages(&mut self, packages: &Path) {
        for package in matches(packages, "*") {
            // `npm link` makes a link to a checkout, which is not shown.
            let Some(place) = self.resolve(&package).filter(|_| !package.is_symlink()) else {
                continue;
            };
            let subdirectories = self.cover_leftovers_in(&place.real);
            if package.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"@")) {
                for scoped in subdirectories {
                    self.cover_leftovers_in(&scoped.path);
                }
            }
        }
    }

    /// For the real directory of a program that lies in a part which is shown whole.
    pub(super) fn cover_settings_beside_program(&mut self, directory: &Path) {
        for entry in entries(directory) {
            if is_program_settings(&entry.name) && kind_of(&entry) == Kind::File {
                self.withhold(directory, &entry);
            }
        }
    }

    /// Covers the files directly in a real directory. Returns its subdirectories, less links.
    pub(super) fn cover_leftovers_in(&mut self, directory: &Path) -> Vec<Entry> {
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
            } else if is_leftover(&entry) {
                self.withhold(directory, &entry);
            }
        }
        subdirectories
    }
}

fn is_leftover(entry: &Entry) -> bool {
    // Most files pass by their names, which saves a look at each one's mode and size.
    holds_credentials(&entry.name, Kind::File)
        && holds_credentials(&entry.name, kind_of(entry))
        && entry.path.metadata().is_ok_and(|metadata| metadata.len() > 0)
}
