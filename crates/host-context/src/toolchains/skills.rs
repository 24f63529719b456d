//! Offers an agent's skills and instructions, without the credentials that their scripts use.

use std::path::Path;

use super::listing::{Entry, entries};
use super::names::{EntryKind, is_offered_in_skill, is_settings_in};
use super::state::{Mask, Toolchains};

/// Directories of installed packages. They are not searched, except for settings and credentials at
/// their top.
pub(super) const PACKAGES: &[&str] =
    &[".venv", "__pycache__", "node_modules", "site-packages", "venv"];

/// Each masked file costs a mount. A directory with more of them than this is masked whole.
const MAX_MASKED_FILES: usize = 128;

impl Toolchains<'_> {
    /// Offers a file or directory of an agent's skills or instructions. The targets of links
    /// directly in it are offered too, because skills are often installed as links.
    pub fn add_skills(&mut self, path: &Path) {
        let Some(real) = self.offer(path) else { return };
        self.mask_unsafe_files(&real);
        for link in entries(&real) {
            if link.is_link()
                && is_offered(&link)
                && let Some(target) = self.offer(&link.path)
            {
                self.mask_unsafe_files(&target);
            }
        }
    }

    /// Masks what is no part of a skill, at any depth beneath the real path `top`.
    fn mask_unsafe_files(&mut self, top: &Path) {
        let mut pending = vec![top.to_owned()];
        while let Some(directory) = pending.pop() {
            let name = directory.file_name().unwrap_or_default().to_string_lossy();
            let (offered, masked): (Vec<Entry>, Vec<Entry>) = entries(&directory)
                .into_iter()
                .filter(|entry| !entry.is_link())
                .partition(|entry| is_offered(entry) && !is_settings_in(&name, &entry.name));
            if masked.len() > MAX_MASKED_FILES {
                tracing::debug!(
                    ?directory,
                    "left out: too many of its files are no part of a skill"
                );
                self.mask(directory, Mask::Unreadable);
                continue;
            }

            for entry in &masked {
                self.mask_entry(&directory, entry);
            }
            for entry in offered {
                if !entry.is_directory() {
                    continue;
                }
                if PACKAGES.contains(&entry.name.as_str()) {
                    self.mask_credentials_in(&entry.path);
                    self.mask_settings_in(&entry.path);
                } else {
                    pending.push(entry.path);
                }
            }
        }
    }
}

fn is_offered(entry: &Entry) -> bool {
    // Most files pass by their names, which saves a look at each one's mode.
    let passes_as_file = !entry.is_directory() && is_offered_in_skill(&entry.name, EntryKind::File);
    passes_as_file || is_offered_in_skill(&entry.name, entry.kind())
}
