//! Offers an agent's hook scripts and plugins, without the credentials that lie among them.
//!
//! A hook that misses one of its files usually lets everything pass. So unlike a skill's, these
//! files are judged by what is in them, where their names leave a doubt.

use std::path::{Path, PathBuf};

use records::may_hold_secret;
use store::{Links, ReadOnce};

use super::listing::{Entry, entries};
use super::names::{ScriptPart, part_among_scripts};
use super::skills::PACKAGES;
use super::state::{Mask, Toolchains, is_system};

/// A larger file is not searched for secrets. It is data, and no settings that a person has written.
const MAX_SEARCHED_SIZE: usize = 1 << 20;

impl Toolchains<'_> {
    /// Lets the sandbox list `directory`, as Python must to import a module from it. Only the entries
    /// that are offered can be read.
    pub fn allow_listing(&mut self, directory: &Path) {
        if let Some(resolved) = self.resolve(directory) {
            self.listable.insert(directory.to_owned(), resolved.real);
        }
    }

    /// Takes back the offer of the single file at the real path.
    pub fn withdraw(&mut self, real: &Path) {
        self.offered.retain(|_, offered| offered != real);
    }

    /// Offers a script or a directory of them, and what the links in that lead to. Returns the real
    /// paths of the files that are masked because they may hold a secret.
    pub fn add_scripts(&mut self, path: &Path) -> Vec<PathBuf> {
        let mut masked = Vec::new();
        let mut pending = Vec::from_iter(self.offer(path));
        while let Some(directory) = pending.pop() {
            if PACKAGES.iter().any(|name| directory.ends_with(name)) {
                self.mask_credentials_in(&directory);
                continue;
            }
            for entry in entries(&directory) {
                if entry.is_link() {
                    pending.extend(self.offer_target_of(&entry));
                } else if entry.name == ".git" {
                    self.mask_entry(&directory, &entry);
                } else if entry.is_directory() {
                    pending.push(entry.path);
                } else if may_hold_credentials(&entry.path) {
                    self.mask_entry(&directory, &entry);
                    let is_log = part_among_scripts(&entry.name) == ScriptPart::Log;
                    if !is_log && self.masks.contains_key(&entry.path) {
                        masked.push(entry.path);
                    }
                }
            }
        }
        masked
    }

    /// Shows `contents` in place of the file at the real path, which lies in what is offered.
    /// Without mounts, that file is unreadable instead.
    pub fn replace_file(&mut self, real: PathBuf, contents: Vec<u8>) {
        self.masks.insert(real, Mask::File(contents));
    }

    /// Whether the sandbox gets the host's own file at the real path, from what is found so far.
    pub fn shows(&self, real: &Path) -> bool {
        let is_offered = self.offered.values().any(|offered| real.starts_with(offered));
        let is_masked = real.ancestors().any(|ancestor| self.masks.contains_key(ancestor));
        (is_system(real) || is_offered) && !is_masked
    }

    /// Offers what a link among scripts leads to, unless that is shown already or may hold a
    /// credential. Returns its real path.
    fn offer_target_of(&mut self, link: &Entry) -> Option<PathBuf> {
        let real = self.resolve(&link.path)?.real;
        let is_known = self.offered.values().any(|offered| real.starts_with(offered));
        if is_known || is_system(&real) || (real.is_file() && may_hold_credentials(&real)) {
            return None;
        }
        self.offer(&link.path)
    }
}

/// Whether the file at the real path, which a script or an instruction names, must stay outside.
pub fn may_hold_credentials(real: &Path) -> bool {
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let part = part_among_scripts(&name);
    if part == ScriptPart::CodeOrText {
        return false;
    }
    match ReadOnce::open(real, Links::Refuse, MAX_SEARCHED_SIZE) {
        Ok(None) => false,
        Ok(Some(file)) if file.bytes().is_empty() => false,
        Ok(Some(file)) if part != ScriptPart::Credentials && part != ScriptPart::Log => {
            let is_program = file.bytes().starts_with(b"#!") || file.bytes().contains(&0);
            !is_program && may_hold_secret(&String::from_utf8_lossy(file.bytes()))
        }
        Ok(Some(_)) => true,
        Err(_) => part != ScriptPart::Other,
    }
}
