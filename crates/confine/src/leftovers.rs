//! Lists the processes that have outlived a sandbox's command, from the host's `/proc`.

use std::ffi::OsString;
use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub(crate) use self::linux::beneath;

/// A process that has outlived the command. The sandbox has chosen all of this, so it is for
/// messages only.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Leftover {
    /// Its parent's index in the same list, unless its parent has exited.
    pub parent: Option<usize>,
    /// The start of its command line. There is at least one word.
    pub args: Vec<OsString>,
    /// The file that it runs, if that can be seen.
    pub executable: Option<PathBuf>,
    /// The inode of its standard input, if that is a pipe or a socket.
    pub input_pipe: Option<u64>,
    /// Whether it has left the command's session, as a daemon does.
    pub is_detached: bool,
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::VecDeque;
    use std::ffi::OsStr;
    use std::fs::{self, File};
    use std::io::Read;
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::{FileTypeExt, MetadataExt};
    use std::path::{Path, PathBuf};

    use rustix::process::Pid;

    use super::Leftover;

    const MAX_PROCESSES: usize = 256;
    /// A JVM's main class comes after its class path, which can be this long.
    const MAX_COMMAND_LINE: u64 = 64 << 10;

    /// The descendants of `init`. One that exits meanwhile is left out, and so is a zombie.
    pub(crate) fn beneath(init: Pid) -> Vec<Leftover> {
        let mut leftovers = Vec::new();
        let mut pending: VecDeque<_> = children(init).into_iter().map(|pid| (pid, None)).collect();
        while let Some((pid, parent)) = pending.pop_front()
            && leftovers.len() < MAX_PROCESSES
        {
            let Some(leftover) = read(pid, init) else { continue };
            let index = Some(leftovers.len());
            pending.extend(children(pid).into_iter().map(|child| (child, index)));
            leftovers.push(Leftover { parent, ..leftover });
        }
        leftovers
    }

    fn read(pid: Pid, init: Pid) -> Option<Leftover> {
        let directory = directory_of(pid);
        let mut line = Vec::new();
        let file = File::open(directory.join("cmdline")).ok()?;
        file.take(MAX_COMMAND_LINE).read_to_end(&mut line).ok()?;
        // A zombie has no command line, nor has a process that is on its way out.
        if line.is_empty() {
            return None;
        }
        Some(Leftover {
            parent: None,
            args: line.split(|byte| *byte == 0).map(|arg| OsStr::from_bytes(arg).into()).collect(),
            executable: fs::read_link(directory.join("exe")).ok(),
            input_pipe: pipe_at(&directory.join("fd/0")),
            is_detached: rustix::process::getsid(Some(pid)).ok()? != init,
        })
    }

    fn pipe_at(descriptor: &Path) -> Option<u64> {
        let metadata = descriptor.metadata().ok()?;
        let kind = metadata.file_type();
        if kind.is_fifo() || kind.is_socket() { Some(metadata.ino()) } else { None }
    }

    /// The kernel lists a child under the thread that started it.
    fn children(pid: Pid) -> Vec<Pid> {
        let mut children = Vec::new();
        let Ok(threads) = fs::read_dir(directory_of(pid).join("task")) else { return children };
        for thread in threads.flatten() {
            let Ok(list) = fs::read_to_string(thread.path().join("children")) else { continue };
            children.extend(list.split(' ').filter_map(|id| Pid::from_raw(id.parse().ok()?)));
        }
        children
    }

    fn directory_of(pid: Pid) -> PathBuf {
        format!("/proc/{}", pid.as_raw_pid()).into()
    }
}
