//! Reads `/proc`.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::io::{Errno, Result};

/// The value of a kernel setting such as `kernel.yama.ptrace_scope`, if this kernel has it.
pub(crate) fn sysctl(name: &str) -> Option<String> {
    let path = Path::new("/proc/sys").join(name.replace('.', "/"));
    let text = std::fs::read_to_string(path).ok()?;
    Some(text.trim().into())
}

/// A file of labelled lines, such as `/proc/1/status`. Any failure is `ESRCH`, since the usual cause
/// is that the process has gone.
pub(crate) struct Status(String);

impl Status {
    pub(crate) fn read(file: &Path) -> Result<Self> {
        let bytes = std::fs::read(file).or(Err(Errno::SRCH))?;
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// The number on the line that starts with `label`.
    pub(crate) fn number(&self, label: &str, radix: u32) -> Result<u64> {
        let text = self.0.lines().find_map(|line| line.strip_prefix(label)).ok_or(Errno::SRCH)?;
        u64::from_str_radix(text.trim(), radix).or(Err(Errno::SRCH))
    }
}

/// One decimal number of a [`Status`] file.
pub(crate) fn numeric_field(file: &Path, label: &str) -> Result<i32> {
    Status::read(file)?.number(label, 10)?.try_into().or(Err(Errno::SRCH))
}

/// The id of every process on the host.
pub(crate) fn all_pids() -> impl Iterator<Item = i32> {
    let entries = std::fs::read_dir("/proc")
        .inspect_err(|error| tracing::debug!(%error, "could not list the host's processes"));
    let entries = entries.into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// A path that leads to exactly this open file, whatever is renamed meanwhile.
pub(crate) fn magic_link(fd: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", fd.as_raw_fd())
}

/// Where an open file is now.
pub(crate) fn current_path(fd: &OwnedFd) -> Result<PathBuf> {
    std::fs::read_link(magic_link(fd)).or(Err(Errno::ACCESS))
}
