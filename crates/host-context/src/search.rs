//! Finds a program, and the interpreter that it asks for, without running either.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

/// The kernel reads no more of a `#!` line.
const MAX_SHEBANG_LENGTH: u64 = 256;

/// The execute bits of the owner, the group and others.
const ANY_EXECUTE: u32 = 0o111;

/// The first executable file called `name` in `directories`.
pub fn find_on_path(name: &OsStr, directories: &[PathBuf]) -> Option<PathBuf> {
    directories.iter().map(|directory| directory.join(name)).find(|path| is_executable(path))
}

/// The path that a shell in `working_directory` would run for the command `name`.
pub(crate) fn find_command(
    name: &OsStr,
    working_directory: &Path,
    search_path: &[PathBuf],
) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        Some(working_directory.join(name))
    } else {
        find_on_path(name, search_path)
    }
}

/// Whether `path` leads to a file that somebody may execute.
pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| {
        metadata.is_file() && metadata.permissions().mode() & ANY_EXECUTE != 0
    })
}

/// The program that the script at `path` runs with, if it is a script.
pub fn interpreter_of(path: &Path, directories: &[PathBuf]) -> Option<PathBuf> {
    match read_start(path) {
        Ok(start) => interpreter_in(&start, directories),
        Err(error) => {
            tracing::trace!(%error, ?path, "could not look for a `#!` line");
            None
        }
    }
}

/// The first bytes of a regular file. Anything else has none, and is never waited for.
fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
    let mut start = Vec::new();
    if file.metadata()?.is_file() {
        file.take(MAX_SHEBANG_LENGTH).read_to_end(&mut start)?;
    }
    Ok(start)
}

/// The program that the `#!` line of `script` names. For `env`, it is the program that `env` runs.
pub fn interpreter_in(script: &[u8], directories: &[PathBuf]) -> Option<PathBuf> {
    let line = script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let program = Path::new(OsStr::from_bytes(words.next()?));
    if !program.ends_with("env") {
        return Some(program.to_owned());
    }

    // Skip `env`'s options and assignments.
    match words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))? {
        path if path.contains(&b'/') => Some(OsStr::from_bytes(path).into()),
        name => find_on_path(OsStr::from_bytes(name), directories),
    }
}
