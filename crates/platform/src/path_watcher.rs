//! Says when some paths may have changed, and lets its thread sleep for as long as none has.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::DirectoryWatcher;

/// Closing an inotify descriptor takes longer than a whole short session. So a watcher that is
/// younger than this uses a timer instead.
const USE_TIMER_FOR: Duration = Duration::from_secs(1);

/// Tells its owner when to check some paths for changes.
///
/// It asks the kernel to watch them. At first, and whenever a path cannot be watched, a check is
/// simply due after every `delay`.
#[derive(Debug)]
pub struct PathWatcher {
    paths: Vec<PathBuf>,
    /// The time from a change until the check, so that a busy directory costs little.
    delay: Duration,
    created: Instant,
    next_check: Option<Instant>,
    directories: Option<DirectoryWatcher>,
}

/// Why the owner of a [`PathWatcher`] has stopped waiting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wakeup {
    /// The watcher's descriptor is readable.
    Readable,
    /// The timeout has passed, or something else has happened.
    Other,
}

impl Wakeup {
    /// From what `poll` has reported for the watcher's descriptor.
    pub fn from_poll(events: PollFlags) -> Self {
        if events.is_empty() { Self::Other } else { Self::Readable }
    }
}

impl PathWatcher {
    /// Watches `paths`, which need not exist. A check is due `delay` after a change.
    pub fn new(paths: Vec<PathBuf>, delay: Duration) -> Self {
        let created = Instant::now();
        let next_check = if paths.is_empty() { None } else { Some(created + delay) };
        Self { paths, delay, created, next_check, directories: None }
    }

    /// The descriptor to wait on, for at most [`timeout`](Self::timeout). There is none while a
    /// check is already scheduled.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        if self.next_check.is_some() {
            return None;
        }
        self.directories.as_ref().map(AsFd::as_fd)
    }

    /// The time until the next check, if one is scheduled.
    pub fn timeout(&self) -> Option<Duration> {
        self.next_check.map(|due| due.saturating_duration_since(Instant::now()))
    }

    /// Whether to check the paths now. Ask after each wait.
    pub fn is_due(&mut self, wakeup: Wakeup) -> bool {
        let after_delay = Instant::now() + self.delay;
        if wakeup == Wakeup::Readable {
            self.next_check = Some(after_delay);
            return false;
        }
        if self.timeout() != Some(Duration::ZERO) {
            return false;
        }
        let needs_timer = self.created.elapsed() < USE_TIMER_FOR || !self.watch_all();
        self.next_check = if needs_timer { Some(after_delay) } else { None };
        true
    }

    /// Waits until a check is due, and returns false if `cancel` becomes readable first.
    pub fn wait(&mut self, cancel: Option<BorrowedFd<'_>>) -> bool {
        loop {
            let mut polled = Vec::new();
            for fd in cancel.into_iter().chain(self.descriptor()) {
                polled.push(PollFd::from_borrowed_fd(fd, PollFlags::IN));
            }
            let timeout = self.timeout().and_then(|timeout| Timespec::try_from(timeout).ok());
            if let Err(error) = rustix::event::poll(&mut polled, timeout.as_ref()) {
                tracing::trace!(%error, "a wait for changed paths ended early");
            }

            let mut events = polled.iter().map(PollFd::revents);
            if cancel.is_some() && events.next().is_some_and(|events| !events.is_empty()) {
                return false;
            }
            let wakeup = events.next().map_or(Wakeup::Other, Wakeup::from_poll);
            if self.is_due(wakeup) {
                return true;
            }
        }
    }

    /// Has the kernel watch every path. Returns whether it will now report every change.
    fn watch_all(&mut self) -> bool {
        if self.directories.is_none() {
            match DirectoryWatcher::new() {
                Ok(directories) => self.directories = Some(directories),
                Err(error) => tracing::trace!(%error, "cannot watch paths, so a timer is used"),
            }
        }
        let Some(directories) = &mut self.directories else { return false };
        directories.clear();
        self.paths.iter().all(|path| directories.add_ancestors_of(path))
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use super::*;

    fn is_readable(watcher: &PathWatcher) -> bool {
        let fd = PollFd::from_borrowed_fd(watcher.descriptor().unwrap(), PollFlags::IN);
        rustix::event::poll(&mut [fd], Some(&Timespec::default())) == Ok(1)
    }

    #[test]
    fn it_sleeps_until_a_path_or_a_directory_above_it_changes() {
        let top = tempfile::tempdir().unwrap();
        let at = |path| top.path().join(path);
        std::fs::create_dir_all(at("a/b/c")).unwrap();
        let mut watcher = PathWatcher::new(vec![at("a/b/c/file")], Duration::ZERO);
        watcher.created -= USE_TIMER_FOR;
        assert!(watcher.wait(None));

        let changes: [&dyn Fn() -> std::io::Result<()>; 3] = [
            &|| std::fs::write(at("a/b/c/file"), "new"),
            &|| std::fs::rename(at("a"), at("moved")),
            &|| std::fs::create_dir(at("a")),
        ];
        for change in changes {
            assert!(watcher.timeout().is_none());
            assert!(!is_readable(&watcher));
            change().unwrap();
            assert!(is_readable(&watcher));
            assert!(watcher.wait(None));
        }
    }
}
