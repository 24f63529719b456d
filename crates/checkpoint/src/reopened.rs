//! Opens directories and files whose modes shut their owner out, and closes them again.
//!
//! Each mode is written to a log before it is changed. So if this process is killed, the next one
//! to lock the store closes them.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use records::Refusal;
use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::io::{Errno, Result};
use serde::{Deserialize, Serialize};
use store::PrivateDir;

use crate::entry::{OWNER_ALL, OWNER_READ};
use crate::path::TreePath;

/// Pairs of a real path and a [`Closed`], in `postcard`. For each path, the last one holds.
const LOG: &str = "reopened";
/// The most of a path that is given to the kernel at once. macOS takes 1,024 bytes.
const MAX_PIECE_SIZE: usize = 700;
const DIRECTORY_FLAGS: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
pub(crate) const MODE_BITS: u32 = 0o7777;

/// What the log says about one path.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Closed {
    /// It is to have this mode in the end.
    Directory(u32),
    /// It has this mode, except for the moment that it takes to open it.
    File(u32),
    /// The file has its mode back.
    Done,
}

/// The directories that are open to their owner only for now. Use it under the store's lock.
#[derive(Debug)]
pub(crate) struct Reopened {
    /// The store's directory, which has the log.
    store: PrivateDir,
    /// The mode that each is to have in the end, by its real path.
    modes: Mutex<BTreeMap<TreePath, u32>>,
    has_log: AtomicBool,
}

impl Reopened {
    /// Closes what a killed process has left open.
    pub(crate) fn recover(store: PrivateDir) -> std::result::Result<Self, Refusal> {
        let has_log = AtomicBool::new(store.path().join(LOG).exists());
        let reopened = Self { store, modes: Mutex::default(), has_log };
        reopened.close()?;
        Ok(reopened)
    }

    /// Opens the directory at the real path `path`, which may be of any length, and follows no link.
    /// It opens up whichever directory from `top` down to it is in the way.
    pub(crate) fn open_directory(&self, top: &Path, path: &Path) -> Result<OwnedFd> {
        let mut closed = Vec::new();
        for directory in path.ancestors().take_while(|directory| directory.starts_with(top)) {
            match open_without_links(directory) {
                Ok(opened) if closed.is_empty() => return Ok(opened),
                Ok(_) => break,
                Err(Errno::ACCESS) => closed.push(directory),
                Err(errno) => return Err(errno),
            }
        }
        for directory in closed.into_iter().rev() {
            match (directory.parent(), directory.file_name()) {
                (Some(parent), Some(name)) if directory != top => {
                    self.open_up(open_without_links(parent)?, name.as_ref(), directory)?;
                }
                _ => self.open_up(CWD, directory, directory)?,
            }
        }
        open_without_links(path)
    }

    fn open_up(&self, parent: impl AsFd, name: &Path, path: &Path) -> Result<()> {
        let stat = fs::statat(&parent, name, fs::AtFlags::SYMLINK_NOFOLLOW)?;
        let mode = platform::mode_of(&stat) & MODE_BITS;
        if mode & OWNER_ALL != OWNER_ALL && stat.st_uid == rustix::process::geteuid().as_raw() {
            self.remember(path, mode);
            platform::restore_access(parent, name, Mode::RWXU)?;
        }
        Ok(())
    }

    /// Opens the file at the real path `path`, which is in `directory`, and which its owner may not read.
    pub(crate) fn open_closed_file(&self, directory: impl AsFd, path: &Path) -> Result<OwnedFd> {
        let name = Path::new(path.file_name().ok_or(Errno::NOENT)?);
        let stat = fs::statat(&directory, name, fs::AtFlags::SYMLINK_NOFOLLOW)?;
        if stat.st_uid != rustix::process::geteuid().as_raw() {
            return Err(Errno::ACCESS);
        }
        self.log(path, Closed::File(platform::mode_of(&stat) & MODE_BITS));
        let before = platform::restore_access(&directory, name, Mode::RUSR)?;
        let file = open_for_reading(&directory, name)?;
        if platform::identity(&fs::fstat(&file)?) == platform::identity(&before) {
            fs::fchmod(&file, platform::permissions(platform::mode_of(&before)))?;
        }
        self.log(path, Closed::Done);
        Ok(file)
    }

    /// Gives `mode` to the open `directory`, which is at `path`. If that would shut its owner out,
    /// it takes full effect only at [`close`](Self::close).
    pub(crate) fn set_mode(&self, directory: impl AsFd, path: &Path, mode: u32) -> Result<()> {
        if mode & OWNER_ALL != OWNER_ALL || self.mode_of(path).is_some() {
            self.remember(path, mode);
        }
        fs::fchmod(directory, platform::permissions(mode | OWNER_ALL))
    }

    /// The mode that the directory at `path` is to have, if it is open only for now.
    pub(crate) fn mode_of(&self, path: &Path) -> Option<u32> {
        let modes = self.modes();
        if modes.is_empty() { None } else { modes.get(&TreePath::new(path)).copied() }
    }

    /// Gives each directory and file its mode.
    pub(crate) fn close(&self) -> std::result::Result<(), Refusal> {
        if !self.has_log.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let mut open = self.read_log()?;
        // The disk may have been too full for the log.
        for (path, mode) in std::mem::take(&mut *self.modes()) {
            open.insert(path, Closed::Directory(mode));
        }
        // A directory must be open for as long as what is in it is being closed.
        for (path, closed) in open.into_iter().rev() {
            let outcome = match closed {
                Closed::Directory(mode) => close_directory(path.as_path(), mode),
                Closed::File(mode) => close_file(path.as_path(), mode),
                Closed::Done => Ok(()),
            };
            match outcome {
                // What is gone, or is closed already, needs no closing.
                Ok(())
                | Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO | Errno::ACCESS) => {
                }
                Err(errno) => return Err(Refusal::io(format!("set the mode of {path:?}"))(errno)),
            }
        }
        self.store.remove(LOG)
    }

    fn read_log(&self) -> std::result::Result<BTreeMap<TreePath, Closed>, Refusal> {
        let path = self.store.path().join(LOG);
        let log = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Refusal::io(format!("read {path:?}")))?,
        };
        let mut logged = BTreeMap::new();
        let mut rest = log.as_slice();
        // A last pair that is cut short was never acted on.
        while let Ok(((path, closed), after)) = postcard::take_from_bytes(rest) {
            logged.insert(path, closed);
            rest = after;
        }
        Ok(logged)
    }

    fn remember(&self, path: &Path, mode: u32) {
        // The lock keeps the log in the same order as the map.
        let mut modes = self.modes();
        self.log(path, Closed::Directory(mode));
        modes.insert(TreePath::new(path), mode);
    }

    fn log(&self, path: &Path, closed: Closed) {
        self.has_log.store(true, Ordering::Relaxed);
        let append = || -> io::Result<()> {
            let pair =
                postcard::to_stdvec(&(TreePath::new(path), closed)).map_err(io::Error::other)?;
            self.store.append(LOG).map_err(io::Error::other)?.write_all(&pair)
        };
        if let Err(error) = append() {
            // The mode is still put back, unless this process is killed first.
            tracing::debug!(%error, ?path, "could not log a mode");
        }
    }

    fn modes(&self) -> MutexGuard<'_, BTreeMap<TreePath, u32>> {
        self.modes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sets `mode`, unless somebody else has changed the directory's since it was opened up.
fn close_directory(path: &Path, mode: u32) -> Result<()> {
    let directory = open_without_links(path)?;
    let current = platform::mode_of(&fs::fstat(&directory)?) & MODE_BITS;
    if current != mode && current == mode | OWNER_ALL {
        fs::fchmod(&directory, platform::permissions(mode))?;
    }
    Ok(())
}

/// Like [`close_directory`], for a file.
fn close_file(path: &Path, mode: u32) -> Result<()> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::NOENT)?;
    let file = open_for_reading(open_without_links(parent)?, name)?;
    let stat = fs::fstat(&file)?;
    let is_file = fs::FileType::from_raw_mode(stat.st_mode).is_file();
    if is_file && platform::mode_of(&stat) & MODE_BITS == mode | OWNER_READ {
        fs::fchmod(&file, platform::permissions(mode))?;
    }
    Ok(())
}

/// It follows no link, and waits on no FIFO.
pub(crate) fn open_for_reading(
    directory: impl AsFd,
    name: impl rustix::path::Arg,
) -> Result<OwnedFd> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    fs::openat(directory, name, flags, Mode::empty())
}

/// Each piece is opened through `.`, which also needs the right to search the directory.
fn open_without_links(path: &Path) -> Result<OwnedFd> {
    let mut directory: Option<OwnedFd> = None;
    let mut piece = PathBuf::new();
    for name in path {
        piece.push(name);
        if piece.as_os_str().len() > MAX_PIECE_SIZE {
            directory = Some(open_piece(directory, std::mem::take(&mut piece))?);
        }
    }
    open_piece(directory, piece)
}

fn open_piece(start: Option<OwnedFd>, mut piece: PathBuf) -> Result<OwnedFd> {
    piece.push(".");
    platform::open_without_links(start.as_ref().map_or(CWD, AsFd::as_fd), &piece, DIRECTORY_FLAGS)
}
