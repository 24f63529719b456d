//! Finds the user's running sessions.

use std::io;
use std::path::Path;
use std::thread;
use std::time::Duration;

use host_context::HostContext;
use project::{Project, Selection};
use records::{Code, Refusal};
use rustix::process::Pid;
use store::{AppDirs, PrivateDir};

use super::client::{ControlClient, no_answer, request_of_session};
use super::protocol::{ControlRequest, Kind, Status, invalid_session};
use super::session_dir::{HOME_FILE, PID_FILE, ROOT_FILE, live_session_dirs};

/// How long a session has to say that it is running.
const STATUS_TIMEOUT: Duration = Duration::from_millis(2500);
/// The same, if its process seems to be suspended.
const SUSPENDED_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_FILE_SIZE: usize = 8192;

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
        Self::find_among(host, |_| true)
    }

    /// Like [`find`](Self::find), and also asks each on which ports its sandbox listens.
    pub fn with_ports(host: &HostContext) -> Result<Self, Refusal> {
        let mut found = Self::find(host)?;
        let roots: Vec<String> = found.agents().map(|session| session.root.clone()).collect();
        for session in found.sessions.iter_mut().filter(|session| session.kind == Kind::Run) {
            match request_of_session(&host.app_dirs, &session.id, ControlRequest::Listening) {
                Ok(listening) => session.listening = listening,
                Err(refusal) => tracing::debug!(cause = refusal.cause(), "got no list of ports"),
            }
            // The command must name the session, unless it is sure to find that one alone.
            let is_implied = host.directory.starts_with(&session.root)
                && roots.iter().filter(|root| host.directory.starts_with(root)).count() == 1;
            for command in session.listening.iter_mut().filter_map(|port| port.command.as_mut()) {
                if !is_implied {
                    *command += &format!(" --session {}", session.id);
                }
            }
        }
        Ok(found)
    }

    /// The sessions that were started with this home directory.
    pub(crate) fn of_home(host: &HostContext) -> Result<Self, Refusal> {
        Self::find_among(host, |directory| has_home(directory, &host.app_dirs))
    }

    /// The sessions of the project at `root`. No other is waited for.
    pub(crate) fn of_project(host: &HostContext, root: &Path) -> Result<Self, Refusal> {
        let mut found = Self::find_among(host, |directory| may_name(directory, ROOT_FILE, root))?;
        found.sessions.retain(|session| session.root == root.to_string_lossy());
        Ok(found)
    }

    /// The session that `name` means, if there is a name, and otherwise the project's.
    pub(crate) fn chosen(
        host: &HostContext,
        selection: &Selection,
        name: Option<&str>,
    ) -> Result<Self, Refusal> {
        let Some(name) = name.map(str::trim) else {
            return Self::of_project(host, &Project::root(host, selection)?);
        };
        let found = Self::find_among(host, |directory| is_called(directory, name))?;
        match found.ids().as_slice() {
            [_] => Ok(found),
            [] => Err(invalid_session(&format!("no running session is called {name:?}"))),
            ids => Err(name_one_of(ids)),
        }
    }

    /// Like [`chosen`](Self::chosen), where there must be just one. A daemon counts only if it is alone.
    pub(crate) fn one(
        host: &HostContext,
        selection: &Selection,
        name: Option<&str>,
    ) -> Result<Status, Refusal> {
        let mut found = Self::chosen(host, selection, name)?;
        if found.ids().len() > 1 {
            found.sessions.retain(|session| session.kind == Kind::Run);
        }
        match found.ids().as_slice() {
            [] => Err(invalid_session("this project has no session running")),
            [id] => found.sessions.first().cloned().ok_or_else(|| no_answer(id)),
            ids => Err(name_one_of(ids)),
        }
    }

    /// The sessions that answered, and have an agent.
    pub(crate) fn agents(&self) -> impl Iterator<Item = &Status> {
        self.sessions.iter().filter(|session| session.kind == Kind::Run)
    }

    /// A refusal for each session that did not answer.
    pub(crate) fn failures(&self) -> Vec<Refusal> {
        self.unresponsive.iter().map(|id| no_answer(id)).collect()
    }

    fn ids(&self) -> Vec<&str> {
        let answered = self.sessions.iter().map(|session| &session.id);
        answered.chain(&self.unresponsive).map(String::as_str).collect()
    }

    fn find_among(
        host: &HostContext,
        is_wanted: impl Fn(&PrivateDir) -> bool,
    ) -> Result<Self, Refusal> {
        let mut directories = live_session_dirs(&host.app_dirs)?;
        directories.retain(is_wanted);
        let mut found = Self::default();
        for (directory, response) in directories.iter().zip(ask_all_at_once(&directories)) {
            let id = id_of(directory);
            match response {
                Ok(status) => found.sessions.push(status),
                // It has ended meanwhile.
                Err(_) if !directory.path().exists() => {}
                Err(error) => {
                    tracing::debug!(session = %id, %error, "a session did not answer");
                    found.unresponsive.push(id);
                }
            }
        }
        found.sessions.sort_by(|a, b| (&a.root, a.pid).cmp(&(&b.root, b.pid)));
        Ok(found)
    }
}

pub(crate) fn id_of(directory: &PrivateDir) -> String {
    directory.path().file_name().unwrap_or_default().to_string_lossy().into()
}

/// Whether the session has this home directory. One with another has other config and approvals, so
/// a yes to its requests could not be saved from here.
pub(crate) fn has_home(directory: &PrivateDir, app_dirs: &AppDirs) -> bool {
    may_name(directory, HOME_FILE, &store::real_path(&app_dirs.home))
}

/// Whether the session's file `name` has `path`, or cannot be read.
fn may_name(directory: &PrivateDir, name: &str, path: &Path) -> bool {
    read_file(directory, name).is_none_or(|it| it == path.as_os_str().as_encoded_bytes())
}

/// Whether `name` is the start of the session's id, with or without its kind, or is its process's id.
fn is_called(directory: &PrivateDir, name: &str) -> bool {
    let id = id_of(directory);
    let (_, random_part) = id.split_once('-').unwrap_or_default();
    let is_its_process =
        process_of(directory).is_some_and(|it| it.as_raw_pid().to_string() == name);
    !name.is_empty() && (id.starts_with(name) || random_part.starts_with(name) || is_its_process)
}

fn name_one_of(ids: &[&str]) -> Refusal {
    let cause = format!("there are several sessions: {}", ids.join(", "));
    Refusal::new(Code::Usage, cause, "Name one. `airlock status` says which is which.")
}

fn process_of(directory: &PrivateDir) -> Option<Pid> {
    let text = String::from_utf8(read_file(directory, PID_FILE)?).ok()?;
    Pid::from_raw(text.trim().parse::<u32>().ok()?.try_into().ok()?)
}

fn read_file(directory: &PrivateDir, name: &str) -> Option<Vec<u8>> {
    Some(directory.read(name, MAX_FILE_SIZE).ok()??.into_bytes())
}

fn ask_all_at_once(directories: &[PrivateDir]) -> Vec<io::Result<Status>> {
    let ask = |directory: &PrivateDir| {
        let is_suspended = process_of(directory).is_some_and(platform::is_suspended);
        let timeout = if is_suspended { SUSPENDED_TIMEOUT } else { STATUS_TIMEOUT };
        ControlClient::connect(directory)?.request(ControlRequest::Status, Some(timeout))
    };
    on_own_threads(directories, ask).into_iter().map(|answer| answer?).collect()
}

/// Calls `ask` for all the `sessions` at once, so that none which hangs can hold up another.
pub(crate) fn on_own_threads<S: Sync, T: Send>(
    sessions: &[S],
    ask: impl Fn(&S) -> T + Sync,
) -> Vec<io::Result<T>> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for session in sessions {
            threads.push(thread::Builder::new().spawn_scoped(scope, || ask(session)));
        }
        let join = |thread: io::Result<thread::ScopedJoinHandle<'_, _>>| {
            thread?.join().map_err(|_| io::Error::other("the thread panicked"))
        };
        threads.into_iter().map(join).collect()
    })
}
