//! Digests of a session's config as it was at the start, to tell later whether it has changed.

use std::path::{Path, PathBuf};

use config_layers::MAX_CONFIG_SIZE;
use records::Digest;
use store::{Links, ReadOnce};
use trust_ledger::MAX_PROGRAMS_SIZE;

/// The digest of each config file that was selected, and of each project file that those name.
#[derive(Debug, Default, Clone)]
pub struct Fingerprint {
    configs: Vec<FileDigest>,
    programs: Vec<FileDigest>,
}

#[derive(Debug, Clone)]
struct FileDigest {
    path: PathBuf,
    /// `None` if there was no such file.
    digest: Option<Digest>,
}

impl Fingerprint {
    /// The path of each config file that was selected, whether or not it existed.
    pub fn config_files(&self) -> Vec<String> {
        self.configs.iter().map(|file| file.path.to_string_lossy().into()).collect()
    }

    /// Whether a config file, or a project file that one names, is different now.
    pub fn has_changed(&self) -> bool {
        self.configs_have_changed() || self.programs_have_changed()
    }

    /// Whether a project file that a config file names is different now.
    pub fn programs_have_changed(&self) -> bool {
        self.programs.iter().any(FileDigest::has_changed)
    }

    /// Whether a config file is different now.
    pub fn configs_have_changed(&self) -> bool {
        self.configs.iter().any(FileDigest::has_changed)
    }

    pub(crate) fn add_config(&mut self, path: &Path, bytes: Option<&[u8]>) {
        self.configs.push(FileDigest { path: path.to_owned(), digest: bytes.map(Digest::of) });
    }

    /// Adds a main checkout's file as it is now. What is used of it is the ledger's copy.
    pub(crate) fn add_shared_config(&mut self, path: &Path) {
        let file = ReadOnce::open(path, Links::Follow, MAX_CONFIG_SIZE).unwrap_or_else(|error| {
            tracing::debug!(?path, %error, "could not read the main checkout's local file");
            None
        });
        self.add_config(path, file.as_ref().map(ReadOnce::bytes));
    }

    pub(crate) fn add_program(&mut self, path: PathBuf, bytes: &[u8]) {
        self.programs.push(FileDigest { path, digest: Some(Digest::of(bytes)) });
    }
}

impl FileDigest {
    /// Reads the file again, only to compare it. One that can no longer be read has changed.
    fn has_changed(&self) -> bool {
        match ReadOnce::open(&self.path, Links::Follow, MAX_PROGRAMS_SIZE) {
            Ok(file) => file.map(|file| file.digest()) != self.digest,
            Err(_) => true,
        }
    }
}
