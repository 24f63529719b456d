//! `airlock pending --follow`: keeps the requests of all the user's sessions up to date.
//!
//! Each session sends its list when that changes, so following wakes no session that is idle.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use host_context::HostContext;
use records::Refusal;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use store::AppDirs;

use crate::control::{
    ControlRequest, has_home, id_of, live_session_dirs, open_stream_to_session, read_response,
};
use crate::requests::{Attendance, PendingRequest};

/// How often the runtime directory is looked at, for sessions that have started.
const RESCAN: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Follows the requests of every session, those that start later too.
#[derive(Debug)]
pub struct RequestFeed {
    shared: Arc<Shared>,
    /// It is readable when a list has changed.
    changes: PipeReader,
}

#[derive(Debug)]
struct Shared {
    app_dirs: AppDirs,
    attendance: Attendance,
    /// The requests of each session that a thread follows.
    lists: Mutex<BTreeMap<String, Vec<PendingRequest>>>,
    wake: PipeWriter,
}

/// Why [`RequestFeed::wait`] has returned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FeedEvent {
    /// The requests may have changed.
    Requests,
    /// The caller's descriptor is readable.
    Input,
}

impl RequestFeed {
    /// Starts to follow.
    pub fn open(host: &HostContext, attendance: Attendance) -> Result<Self, Refusal> {
        let (changes, wake) = io::pipe().map_err(Refusal::io("open a pipe"))?;
        let app_dirs = host.app_dirs.clone();
        let shared = Arc::new(Shared { app_dirs, attendance, lists: Mutex::default(), wake });
        Ok(Self { shared, changes })
    }

    /// The requests that wait now.
    pub fn requests(&self) -> Vec<PendingRequest> {
        self.shared.lists().values().flatten().cloned().collect()
    }

    /// Waits until the requests change, or `input` is readable. A change is reported first.
    pub fn wait(&mut self, input: Option<BorrowedFd<'_>>) -> Result<FeedEvent, Refusal> {
        loop {
            self.follow_new_sessions()?;
            let mut polled = vec![PollFd::new(&self.changes, PollFlags::IN)];
            polled.extend(input.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
            rustix::io::retry_on_intr(|| poll(&mut polled, Some(&RESCAN)))
                .map_err(Refusal::io("wait for requests"))?;
            match polled.iter().position(|fd| !fd.revents().is_empty()) {
                Some(0) => break,
                Some(_) => return Ok(FeedEvent::Input),
                None => {}
            }
        }
        let count = self.changes.read(&mut [0; 256]).map_err(Refusal::io("wait for requests"))?;
        tracing::trace!(count, "the requests have changed");
        Ok(FeedEvent::Requests)
    }

    fn follow_new_sessions(&self) -> Result<(), Refusal> {
        for directory in live_session_dirs(&self.shared.app_dirs)? {
            let id = id_of(&directory);
            let mut lists = self.shared.lists();
            if lists.contains_key(&id) || !has_home(&directory, &self.shared.app_dirs) {
                continue;
            }
            lists.insert(id.clone(), Vec::new());
            // A session that is stopped then holds up only its own thread.
            let shared = self.shared.clone();
            let follow = move || shared.follow(&id);
            thread::Builder::new().spawn(follow).map_err(Refusal::io("start a thread"))?;
        }
        Ok(())
    }
}

impl Shared {
    fn follow(&self, id: &str) {
        let Err(error) = self.receive_lists(id);
        tracing::debug!(session = id, %error, "no longer following a session");
        self.lists().insert(id.to_owned(), Vec::new());
        if let Err(error) = (&self.wake).write_all(b".") {
            tracing::debug!(%error, "could not report a change");
        }
        // A daemon may come back under the same name. One of an older release is not asked in a loop.
        thread::sleep(RETRY_DELAY);
        self.lists().remove(id);
    }

    fn receive_lists(&self, id: &str) -> io::Result<Infallible> {
        let request = ControlRequest::Follow(self.attendance);
        let opened = open_stream_to_session(&self.app_dirs, id, request);
        let stream = opened.map_err(|refusal| io::Error::other(refusal.cause()))?;
        stream.set_read_timeout(None)?;
        let mut reader = BufReader::new(stream);
        loop {
            let requests = read_response(&mut reader)?;
            self.lists().insert(id.to_owned(), requests);
            (&self.wake).write_all(b".")?;
        }
    }

    fn lists(&self) -> MutexGuard<'_, BTreeMap<String, Vec<PendingRequest>>> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
