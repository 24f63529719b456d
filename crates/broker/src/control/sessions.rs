//! Finds the user's running sessions.

use std::io;
use std::path::Path;
use std::thread;
use std::time::Duration;

use host_context::HostContext;
use records::Refusal;
use store::PrivateDir;

use super::client::ControlClient;
use super::protocol::{ControlRequest, Status};
use super::session_dir::live_session_dirs;

/// How long a session has to say that it is running.
const STATUS_TIMEOUT: Duration = Duration::from_millis(2500);

/// Every running session of this user, in any project.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Sessions {
    /// Those that answered.
    pub sessions: Vec<Status>,
    /// The ids of those that did not, as when one is suspended or waits for a password.
    pub unresponsive: Vec<String>,
}

impl Sessions {
    /// Asks each session for its status.
    pub fn find(host: &HostContext) -> Result<Self, Refusal> {
        let directories = live_session_dirs(&host.app_dirs)?;
        let mut found = Self::default();
        for (directory, response) in directories.iter().zip(ask_all_at_once(&directories)) {
            let id = directory.path().file_name().unwrap_or_default().to_string_lossy();
            match response {
                Ok(status) => found.sessions.push(status),
                // It has ended meanwhile.
                Err(_) if !directory.path().exists() => {}
                Err(error) => {
                    tracing::debug!(session = %id, %error, "a session did not answer");
                    found.unresponsive.push(id.into());
                }
            }
        }
        found.sessions.sort_by(|a, b| (&a.root, a.pid).cmp(&(&b.root, b.pid)));
        Ok(found)
    }

    /// The sessions that answer in the project at `root`.
    pub(crate) fn of_project(host: &HostContext, root: &Path) -> Result<Vec<Status>, Refusal> {
        let mut sessions = Self::find(host)?.sessions;
        sessions.retain(|session| session.root == root.to_string_lossy());
        Ok(sessions)
    }
}

/// Each session is asked on a thread of its own, so that their timeouts do not add up.
fn ask_all_at_once(directories: &[PrivateDir]) -> Vec<io::Result<Status>> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for directory in directories {
            threads.push(thread::Builder::new().spawn_scoped(scope, move || {
                ControlClient::connect(directory)?
                    .request(ControlRequest::Status, Some(STATUS_TIMEOUT))
            }));
        }
        let join = |thread: io::Result<thread::ScopedJoinHandle<'_, _>>| {
            thread?.join().map_err(|_| io::Error::other("the thread panicked"))?
        };
        threads.into_iter().map(join).collect()
    })
}
