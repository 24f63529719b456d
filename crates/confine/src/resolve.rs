//! Path resolution that remembers the links it followed.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// The kernel's own limit on links in one lookup.
const MAX_LINKS: usize = 40;

/// Where a path really leads, and how it got there.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resolved {
    /// The path with no link, `.` or `..` left in it.
    pub real: PathBuf,
    /// What is at `real`.
    pub found: Found,
    /// Every link that was followed, in order.
    pub links: Vec<Link>,
}

/// What is at the end of a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Found {
    /// A directory.
    Directory,
    /// Anything else that exists.
    File,
    /// Nothing exists there.
    Missing,
    /// A directory along the path may not be searched. The real path ends at that directory.
    Closed,
}

/// One symbolic link.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Link {
    /// The link's own real path.
    pub at: PathBuf,
    /// Its contents.
    pub target: PathBuf,
}

/// Resolves an absolute path as the kernel would, but does not fail where the path ends early. A
/// loop of links counts as missing.
pub fn resolve(path: &Path) -> io::Result<Resolved> {
    if !path.is_absolute() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "the path is not absolute"));
    }
    if let Some(found) = look_up_plain_path(path) {
        return Ok(Resolved { real: path.components().collect(), found, links: Vec::new() });
    }

    let mut resolved = Resolved { real: "/".into(), found: Found::Directory, links: Vec::new() };
    // A stack, with the next name on top.
    let mut pending: Vec<OsString> = names(path).rev().collect();
    while let Some(name) = pending.pop() {
        // Nothing lies beneath a file.
        if resolved.found == Found::File {
            resolved.found = Found::Missing;
        }
        if name == ".." {
            resolved.real.pop();
            continue;
        }
        resolved.real.push(name);
        if resolved.found == Found::Missing {
            continue;
        }

        match fs::symlink_metadata(&resolved.real) {
            Ok(metadata) if metadata.is_symlink() && resolved.links.len() == MAX_LINKS => {
                resolved.found = Found::Missing;
            }
            Ok(metadata) if metadata.is_symlink() => {
                let target = match fs::read_link(&resolved.real) {
                    // Another process has removed it since.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {
                        resolved.found = Found::Missing;
                        continue;
                    }
                    result => result?,
                };
                let link = Link { at: resolved.real.clone(), target };
                resolved.real.pop();
                if link.target.is_absolute() {
                    resolved.real = "/".into();
                }
                pending.extend(names(&link.target).rev());
                resolved.links.push(link);
            }
            Ok(metadata) if metadata.is_dir() => {}
            Ok(_) => resolved.found = Found::File,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                resolved.found = Found::Missing;
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                resolved.real.pop();
                resolved.found = Found::Closed;
                break;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(resolved)
}

/// A shortcut for a path that has no link, `.` or `..` in it, as most do. The kernel can confirm
/// that in one call. `None` means that the path must be walked name by name.
#[cfg(target_os = "linux")]
fn look_up_plain_path(path: &Path) -> Option<Found> {
    use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};

    let bytes = path.as_os_str().as_encoded_bytes();
    let mut names = bytes.split(|&byte| byte == b'/').skip(1);
    if names.any(|name| matches!(name, b"" | b"." | b"..")) {
        return None;
    }

    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(file) => file,
        Err(rustix::io::Errno::NOENT) => return Some(Found::Missing),
        Err(_) => return None,
    };
    let file_type = FileType::from_raw_mode(fstat(&file).ok()?.st_mode);
    Some(if file_type.is_dir() { Found::Directory } else { Found::File })
}

/// macOS has no such shortcut.
#[cfg(target_os = "macos")]
fn look_up_plain_path(_: &Path) -> Option<Found> {
    None
}

/// Like [`resolve`], but if the last name is a link, the result is the link itself.
pub(crate) fn resolve_no_follow(path: &Path) -> io::Result<Resolved> {
    let Some((parent, name)) = path.parent().zip(path.file_name()) else {
        return resolve(path);
    };
    let mut resolved = resolve(parent)?;
    if resolved.found != Found::Closed {
        resolved.real.push(name);
        resolved.found = match fs::symlink_metadata(&resolved.real) {
            Ok(metadata) if metadata.is_dir() => Found::Directory,
            Ok(_) => Found::File,
            Err(_) => Found::Missing,
        };
    }
    Ok(resolved)
}

/// The components of `path`, without the root or any `.`.
fn names(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
    path.components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
        .map(|part| part.as_os_str().to_owned())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn agrees_with_the_kernel_and_names_each_link() {
        let dir = tempfile::tempdir().unwrap();
        let base = dir.path().canonicalize().unwrap();
        fs::create_dir_all(base.join("a/b")).unwrap();
        fs::write(base.join("a/file"), "").unwrap();
        symlink("a/b", base.join("near")).unwrap();
        symlink(base.join("near"), base.join("far")).unwrap();

        let path = base.join("far/../file");
        let resolved = resolve(&path).unwrap();
        assert_eq!(resolved.real, path.canonicalize().unwrap());
        assert_eq!(resolved.found, Found::File);
        let links: Vec<_> = resolved.links.into_iter().map(|link| link.at).collect();
        assert_eq!(links, [base.join("far"), base.join("near")]);
    }

    #[test]
    fn dead_ends_are_missing() {
        let dir = tempfile::tempdir().unwrap();
        let base = dir.path().canonicalize().unwrap();
        fs::write(base.join("file"), "").unwrap();
        symlink("nowhere", base.join("dangling")).unwrap();
        symlink("loop", base.join("loop")).unwrap();

        for name in ["dangling", "loop", "file/child", "absent/../file"] {
            assert_eq!(resolve(&base.join(name)).unwrap().found, Found::Missing, "{name}");
        }
        assert_eq!(resolve(&base.join("dangling/x")).unwrap().real, base.join("nowhere/x"));
        assert_eq!(resolve_no_follow(&base.join("dangling")).unwrap().found, Found::File);
    }
}
