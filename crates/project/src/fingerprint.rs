//! What a session's config was when it started, to tell later whether that has changed.

use std::path::{Path, PathBuf};

use records::Digest;
use store::{Links, ReadOnce};
use trust_ledger::MAX_PROGRAMS_SIZE;

/// Each file that counted, with its digest, or none if it was absent.
#[derive(Debug, Default, Clone)]
pub struct Fingerprint {
    configs: Vec<(PathBuf, Option<Digest>)>,
    programs: Vec<(PathBuf, Option<Digest>)>,
}

impl Fingerprint {
    pub(super) fn add(&mut self, path: &Path, bytes: Option<&[u8]>) {
        self.configs.push((path.to_owned(), bytes.map(Digest::of)));
    }

    pub(super) fn add_program(&mut self, path: PathBuf, bytes: &[u8]) {
        self.programs.push((path, Some(Digest::of(bytes))));
    }

    pub fn config_files(&self) -> Vec<String> {
        self.configs.iter().map(|(path, _)| path.to_string_lossy().into()).collect()
    }

    pub fn has_changed(&self) -> bool {
        self.configs_have_changed() || self.programs.iter().any(differs)
    }

    pub fn configs_have_changed(&self) -> bool {
        self.configs.iter().any(differs)
    }
}

fn differs((path, then): &(PathBuf, Option<Digest>)) -> bool {
    let now = ReadOnce::open(path, Links::Follow, MAX_PROGRAMS_SIZE);
    !now.is_ok_and(|now| now.map(|file| file.digest()) == *then)
}
