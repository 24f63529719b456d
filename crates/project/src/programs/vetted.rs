//! A command in which every word has been vetted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use records::Refusal;
use store::PrivateDir;

/// The mode of an approved copy: its owner may read and run it.
const COPY_MODE: u32 = 0o500;

/// A command that runs only approved copies of project files, and code that no sandbox can write.
///
/// Only [`Programs::vet`](crate::Programs::vet) makes one.
#[derive(Debug)]
pub struct VettedCommand<'a> {
    pub(super) words: Vec<VettedWord<'a>>,
}

/// One word of such a command. A `prefix` is what comes before a path, such as `--file=`.
#[derive(Debug)]
pub(super) enum VettedWord<'a> {
    /// A word that is passed on as it is.
    Text(OsString),
    /// A program or script that no sandbox can write.
    InstalledCode { prefix: String, path: PathBuf },
    /// The approved copy of the file that has the path `name` in the project.
    ApprovedCopy { prefix: String, name: &'a str, bytes: &'a [u8] },
}

impl<'a> VettedCommand<'a> {
    /// The command line, given that the approved copies are in `copies_directory`.
    pub fn words(&self, copies_directory: &Path) -> Vec<OsString> {
        let spell = |word: &VettedWord<'_>| match word {
            VettedWord::Text(text) => text.clone(),
            VettedWord::InstalledCode { prefix, path } => with_prefix(prefix, path),
            VettedWord::ApprovedCopy { prefix, name, .. } => {
                with_prefix(prefix, &copies_directory.join(name))
            }
        };
        self.words.iter().map(spell).collect()
    }

    /// The installed programs and scripts that it names.
    pub fn installed_code(&self) -> impl Iterator<Item = &Path> {
        self.words.iter().filter_map(|word| match word {
            VettedWord::InstalledCode { path, .. } => Some(path.as_path()),
            _ => None,
        })
    }

    /// The bytes of each approved copy, by its path in the project.
    pub fn copies(&self) -> BTreeMap<&'a str, &'a [u8]> {
        let mut copies = BTreeMap::new();
        for word in &self.words {
            if let VettedWord::ApprovedCopy { name, bytes, .. } = *word {
                copies.insert(name, bytes);
            }
        }
        copies
    }

    /// Puts the copies in `directory`, ready to run.
    pub fn write_copies(&self, directory: &PrivateDir) -> Result<(), Refusal> {
        for (name, bytes) in self.copies() {
            let path = directory.path().join(name);
            PrivateDir::create(path.parent().unwrap_or(&path))?;
            directory.write_new(name, bytes)?;
            std::fs::set_permissions(&path, Permissions::from_mode(COPY_MODE))
                .map_err(Refusal::io(format!("make {path:?} executable")))?;
        }
        Ok(())
    }
}

/// `prefix` and `path` as one word.
pub(super) fn with_prefix(prefix: &str, path: &Path) -> OsString {
    let mut word = OsString::from(prefix);
    word.push(path);
    word
}
