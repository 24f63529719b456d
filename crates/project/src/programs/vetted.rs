//! A command in which every word has been vetted.

use std::ffi::OsString;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use records::Refusal;
use store::PrivateDir;

/// Only [`Programs::vet`](super::Programs::vet) makes one.
#[derive(Debug)]
pub struct Vetted<'a>(pub(super) Vec<Piece<'a>>);

/// One word. A prefix is what comes before a path, as `--file=` does.
#[derive(Debug)]
pub(super) enum Piece<'a> {
    Text(OsString),
    /// A program or script that no sandbox can write.
    Code {
        prefix: String,
        path: PathBuf,
    },
    /// The approved copy of a project file.
    Copy {
        prefix: String,
        name: &'a str,
        bytes: &'a [u8],
    },
}

impl<'a> Vetted<'a> {
    /// The command line, given that the copies are in the directory `copies`.
    pub fn words(&self, copies: &Path) -> Vec<OsString> {
        let joined =
            |prefix: &str, path: &Path| [prefix.as_ref(), path.as_os_str()].into_iter().collect();
        let word = |piece: &Piece<'_>| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Code { prefix, path } => joined(prefix, path),
            Piece::Copy { prefix, name, .. } => joined(prefix, &copies.join(name)),
        };
        self.0.iter().map(word).collect()
    }

    /// The installed programs and scripts that it names.
    pub fn installed_code(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Code { path, .. } => Some(&**path),
            _ => None,
        })
    }

    /// Each copy, by its path in the project.
    pub fn copies(&self) -> std::collections::BTreeMap<&'a str, &'a [u8]> {
        let copy = |piece: &Piece<'a>| match *piece {
            Piece::Copy { name, bytes, .. } => Some((name, bytes)),
            _ => None,
        };
        self.0.iter().filter_map(copy).collect()
    }

    /// Puts the copies in `directory`, ready to run.
    pub fn write_copies(&self, directory: &PrivateDir) -> Result<(), Refusal> {
        for (name, bytes) in self.copies() {
            let path = directory.path().join(name);
            PrivateDir::create(path.parent().unwrap_or(&path))?;
            directory.write_new(name, bytes)?;
            let made = std::fs::set_permissions(&path, Permissions::from_mode(0o500));
            made.map_err(Refusal::io(format!("make {path:?} executable")))?;
        }
        Ok(())
    }
}
