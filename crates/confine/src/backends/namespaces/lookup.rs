//! Finds, from outside a sandbox, the file that a path names inside it.
//!
//! Every lookup stays in the sandbox's root. Only the file that is found is judged, so a wrong
//! answer here can make a call fail, but cannot reach a file outside.

use std::ffi::OsStr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Result;

use super::paths::open_in_root;
use crate::linux::notification::{LastLink, Notification};

const OPEN_FLAGS: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Where a path starts.
#[derive(Debug, PartialEq, Eq)]
enum Start {
    Root,
    /// A link in the calling thread's own directory of `/proc`, such as `cwd` or `fd/3`.
    OwnLink(PathBuf),
    /// A link of another process, as a path from the sandbox's root, such as `proc/7/root`.
    OtherLink(PathBuf),
}

/// Opens, with `O_PATH`, the file that `path` names for the thread that made `call`, from its
/// descriptor `directory`.
pub(super) fn open_in_sandbox(
    call: &Notification,
    directory: i32,
    path: &[u8],
    last_link: LastLink,
) -> Result<OwnedFd> {
    if path.is_empty() {
        return call.open_path(directory, path, last_link);
    }
    let flags = match last_link {
        LastLink::Follow => OPEN_FLAGS,
        LastLink::NoFollow => OPEN_FLAGS | OFlags::NOFOLLOW,
    };
    let mut path = PathBuf::from(OsStr::from_bytes(path));
    if directory != libc::AT_FDCWD {
        path = Path::new("/dev/fd").join(directory.to_string()).join(path);
    }
    let root = rustix::fs::open(call.proc_path("root"), OPEN_FLAGS, Mode::empty())?;

    // A link in `/proc` is read as text, and never followed: it could lead out of the root.
    let (start, rest) = split(&path);
    let start = match start {
        Start::Root => c"/".into(),
        Start::OwnLink(link) => rustix::fs::readlink(call.proc_path(link), Vec::new())?,
        Start::OtherLink(link) => rustix::fs::readlinkat(&root, link, Vec::new())?,
    };
    let start = Path::new(OsStr::from_bytes(start.as_bytes()));
    let path: PathBuf = start.iter().chain(rest).collect();

    let file = open_in_root(root.as_fd(), &path, flags, ResolveFlags::NO_MAGICLINKS)?;
    call.check_still_waiting()?;
    Ok(file)
}

/// Splits `path` into where it starts, and the names after that.
///
/// Programs go through `/proc` to shorten a long path, and Java's tools to reach another's `/tmp`.
fn split(path: &Path) -> (Start, Vec<&OsStr>) {
    let names: Vec<&[u8]> = path.iter().map(OsStr::as_bytes).collect();
    let (start, rest) = match names.as_slice() {
        [b"/", b"dev", b"fd", fd, rest @ ..] if is_number(fd) => {
            (Start::OwnLink(to_path(&[b"fd", fd])), rest)
        }
        [b"/", after_root @ ..] => {
            split_process_link(after_root).unwrap_or((Start::Root, after_root))
        }
        relative => (Start::OwnLink("cwd".into()), relative),
    };
    (start, rest.iter().map(|name| OsStr::from_bytes(name)).collect())
}

/// Does the same for `names` that start with `proc/<process>/<link>`.
fn split_process_link<'a, 'n>(names: &'a [&'n [u8]]) -> Option<(Start, &'a [&'n [u8]])> {
    let [b"proc", process, after_process @ ..] = names else { return None };
    let (link, rest) = match after_process {
        [link @ (b"root" | b"cwd"), rest @ ..] => (to_path(&[link]), rest),
        [b"fd", fd, rest @ ..] if is_number(fd) => (to_path(&[b"fd", fd]), rest),
        _ => return None,
    };
    let start = match *process {
        b"self" | b"thread-self" => Start::OwnLink(link),
        _ if is_number(process) => Start::OtherLink(to_path(&[b"proc", process]).join(link)),
        _ => return None,
    };
    Some((start, rest))
}

fn to_path(names: &[&[u8]]) -> PathBuf {
    names.iter().map(|name| OsStr::from_bytes(name)).collect()
}

fn is_number(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_starts_at_the_link_that_it_names() {
        let cases = [
            ("a/../b", Start::OwnLink("cwd".into()), "a/../b"),
            ("//tmp/a", Start::Root, "tmp/a"),
            ("/dev/fd/3/a", Start::OwnLink("fd/3".into()), "a"),
            ("/proc/self/fd/3", Start::OwnLink("fd/3".into()), ""),
            ("/proc/7/root/tmp/a", Start::OtherLink("proc/7/root".into()), "tmp/a"),
            ("/proc/../cwd/a", Start::Root, "proc/../cwd/a"),
            ("/proc/self/fd/../a", Start::Root, "proc/self/fd/../a"),
        ];
        for (path, start, rest) in cases {
            assert_eq!(split(Path::new(path)), (start, Path::new(rest).iter().collect()), "{path}");
        }
    }
}
