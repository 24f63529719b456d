//! Keeps what the agent writes to a granted file after the host has replaced that.
//!
//! Many editors save by putting a new file in the old one's place. A sandbox that was granted the file
//! by itself goes on with the old one, which no longer has a name.

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::{Refusal, escape};
use store::FileId;
use stray_work::StrayWork;

/// Each single file that the agent may write, as it was when that was granted.
#[derive(Debug, Default)]
pub(crate) struct GrantedFiles(Vec<(PathBuf, File)>);

impl GrantedFiles {
    /// Holds on to the write grant at the real path `path`, if that is a file.
    pub(crate) fn add(&mut self, path: &Path) {
        let is_held = |(_, file): &(PathBuf, File)| {
            file.metadata().is_ok_and(|it| Some(FileId::of(&it)) == FileId::at(path))
        };
        if !path.is_file() || self.0.iter().any(is_held) {
            return;
        }
        match File::open(path) {
            Ok(file) => self.0.push((path.to_owned(), file)),
            Err(error) => tracing::debug!(?path, %error, "could not open a granted file"),
        }
    }

    /// Call it once the sandbox is dead. It returns a warning for each file whose changes did not
    /// reach the host, escaped.
    pub(crate) fn rescue(self, stray_work: &StrayWork) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, file) in self.0 {
            let kept = match was_written_after_removal(&file) {
                Ok(false) => continue,
                Ok(true) => stray_work.keep_file(path.file_name().unwrap_or_default(), file),
                Err(error) => Err(Refusal::io("look at it")(error)),
            };
            let place = match kept {
                Ok(inside) => format!("Its version is kept as {inside:?}."),
                Err(refusal) => format!("Its version is lost: {}.", refusal.cause()),
            };
            warnings.push(escape(&format!(
                "{path:?} was replaced on the host, and the agent then wrote the old file. {place}"
            )));
        }
        warnings
    }
}

/// Losing its name sets a file's change time alone. A write sets the modification time too.
fn was_written_after_removal(file: &File) -> io::Result<bool> {
    let it = file.metadata()?;
    Ok(it.nlink() == 0 && (it.mtime(), it.mtime_nsec()) >= (it.ctime(), it.ctime_nsec()))
}
