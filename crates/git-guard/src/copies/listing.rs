//! Lists all that is beneath a directory.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Stat};
use rustix::io::Errno;
use store::walk;

use crate::survey::walk::{Listing, open_directory};

/// The longest relative path that is entered. The copy lies deeper than the project, and the full
/// path of each of its files must still fit in `PATH_MAX`.
const MAX_PATH_SIZE: usize = 3072;

/// All that is beneath a directory. Paths are relative to it, and in no order.
#[derive(Debug, Default)]
pub(crate) struct Files {
    /// Regular files and links.
    pub(crate) files: Vec<(PathBuf, Stat)>,
    pub(crate) directories: Vec<PathBuf>,
    /// FIFOs and sockets, and directories that are too deep to be opened.
    pub(crate) others: Vec<PathBuf>,
    error: Option<Errno>,
}

impl Files {
    /// The directory called `not_entered` is listed, and what it holds is not.
    pub(crate) fn beneath(root: &File, not_entered: Option<&str>) -> io::Result<Self> {
        let outputs = walk(vec![PathBuf::new()], |directory, found: &mut Self, pending| {
            if not_entered.is_some_and(|name| directory == Path::new(name)) {
                return;
            }
            match found.visit(root, &directory, pending) {
                Ok(()) => {}
                Err(Errno::NAMETOOLONG) => found.others.push(directory),
                Err(errno) => found.error = Some(errno),
            }
        });
        let mut all = Self::default();
        all.files.reserve(outputs.iter().map(|found| found.files.len()).sum());
        for found in outputs {
            if let Some(errno) = found.error {
                return Err(errno.into());
            }
            all.files.extend(found.files);
            all.directories.extend(found.directories);
            all.others.extend(found.others);
        }
        Ok(all)
    }

    fn visit(&mut self, root: &File, path: &Path, pending: &mut Vec<PathBuf>) -> Result<(), Errno> {
        if path.as_os_str().len() > MAX_PATH_SIZE {
            return Err(Errno::NAMETOOLONG);
        }
        let Some(directory) = open_directory(root, &Path::new(".").join(path))? else {
            return Ok(());
        };
        for (name, kind) in Listing::of(&directory)?.iter() {
            let child = path.join(OsStr::from_bytes(name));
            match kind {
                FileType::Directory => {
                    self.directories.push(child.clone());
                    pending.push(child);
                }
                FileType::RegularFile | FileType::Symlink => {
                    match rustix::fs::statat(&directory, name, AtFlags::SYMLINK_NOFOLLOW) {
                        Ok(stat) => self.files.push((child, stat)),
                        Err(Errno::NOENT) => {}
                        Err(errno) => return Err(errno),
                    }
                }
                _ => self.others.push(child),
            }
        }
        Ok(())
    }
}

pub(super) fn is_link(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Symlink
}
