//! Says when some paths may have changed, and lets its thread sleep for as long as none has.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::Changes;

/// Closing an inotify descriptor takes longer than a whole short session. So until this age, and
/// whenever a path cannot be watched, a look is due after every pause.
const YOUTH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct PathWatcher {
    paths: Vec<PathBuf>,
    /// From a change until the look, so that a busy directory costs little.
    pause: Duration,
    born: Instant,
    due: Option<Instant>,
    changes: Option<Changes>,
}

impl PathWatcher {
    pub fn new(paths: Vec<PathBuf>, pause: Duration) -> Self {
        let born = Instant::now();
        Self { due: (!paths.is_empty()).then(|| born + pause), paths, pause, born, changes: None }
    }

    /// Wait until this is readable, or for [`patience`](Self::patience).
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.changes.as_ref().filter(|_| self.due.is_none()).map(AsFd::as_fd)
    }

    pub fn patience(&self) -> Option<Duration> {
        self.due.map(|due| due.saturating_duration_since(Instant::now()))
    }

    /// Whether to look now. Ask after each wait.
    pub fn is_due(&mut self, was_readable: bool) -> bool {
        let next = Instant::now() + self.pause;
        if was_readable {
            self.due = Some(next);
        } else if self.patience() == Some(Duration::ZERO) {
            self.due = (self.born.elapsed() < YOUTH || !self.watch()).then_some(next);
            return true;
        }
        false
    }

    /// Waits until a look is due, and returns false if `done` becomes readable first.
    pub fn wait(&mut self, done: Option<BorrowedFd<'_>>) -> bool {
        loop {
            let (own, patience) = (self.descriptor(), self.patience());
            let fds = done.into_iter().chain(own);
            let mut fds: Vec<_> =
                fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
            let patience = patience.and_then(|it| Timespec::try_from(it).ok());
            let _ = rustix::event::poll(&mut fds, patience.as_ref());
            let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
            if done.is_some() && ready.next() == Some(true) {
                return false;
            }
            let was_readable = ready.next() == Some(true);
            if self.is_due(was_readable) {
                return true;
            }
        }
    }

    /// Whether every change will now be heard of.
    fn watch(&mut self) -> bool {
        self.changes = self.changes.take().or_else(|| Changes::new().ok());
        let Some(changes) = &mut self.changes else { return false };
        changes.clear();
        self.paths.iter().all(|path| changes.add_way_to(path))
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn it_sleeps_until_a_path_or_a_directory_above_it_changes() {
        let top = tempfile::tempdir().unwrap();
        let at = |path| top.path().join(path);
        std::fs::create_dir_all(at("a/b/c")).unwrap();
        let mut path_watcher = PathWatcher::new(vec![at("a/b/c/file")], Duration::ZERO);
        path_watcher.born -= YOUTH;
        assert!(path_watcher.wait(None));
        let changes: [&dyn Fn() -> std::io::Result<()>; 3] = [
            &|| std::fs::write(at("a/b/c/file"), "new"),
            &|| std::fs::rename(at("a"), at("moved")),
            &|| std::fs::create_dir(at("a")),
        ];
        let is_readable = |path_watcher: &PathWatcher| {
            let fd = PollFd::from_borrowed_fd(path_watcher.descriptor().unwrap(), PollFlags::IN);
            rustix::event::poll(&mut [fd], Some(&Timespec::default())) == Ok(1)
        };
        for change in changes {
            assert!(path_watcher.patience().is_none() && !is_readable(&path_watcher));
            change().unwrap();
            assert!(is_readable(&path_watcher) && path_watcher.wait(None));
        }
    }
}
