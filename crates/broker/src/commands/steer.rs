//! `airlock reload`, `airlock stop` and `airlock shell`, each of which is for one running session.

use std::ffi::OsString;
use std::io::{self, Read};
use std::time::Duration;

use host_context::HostContext;
use project::Selection;
use records::{Refusal, VERSION};
use session_shim::{CommandOutcome, JoiningCommand, TerminalFilter};

use crate::control::{
    ControlRequest, Sessions, Status, open_stream_to_session, read_response, refusal_from,
    request_of_session,
};
use crate::steering::Reloaded;

/// How long `stop` waits for a session to check its project and exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(120);
/// The variables that describe the user's terminal, which may not be the one that the session has.
const TERMINAL_VARIABLES: &[&str] = &["COLORTERM", "TERM", "TERM_PROGRAM"];

/// One running session, as the user's commands reach it.
#[derive(Debug)]
pub struct RemoteSession<'a> {
    host: &'a HostContext,
    status: Status,
}

impl<'a> RemoteSession<'a> {
    /// The session called `name`, or else the project's only one.
    pub fn find(
        host: &'a HostContext,
        selection: &Selection,
        name: Option<&str>,
    ) -> Result<Self, Refusal> {
        Ok(Self { host, status: Sessions::one(host, selection, name)? })
    }

    /// Has it apply its config as that is now.
    pub fn reload(&self) -> Result<Reloaded, Refusal> {
        request_of_session(&self.host.app_dirs, &self.status.id, ControlRequest::Reload)
    }

    /// Ends its command. It returns once the session has ended too, or asks the user a question.
    pub fn stop(&self) -> Result<(), Refusal> {
        let id = &self.status.id;
        let mut stream = open_stream_to_session(&self.host.app_dirs, id, ControlRequest::Stop)?;
        let mut wait = || -> io::Result<()> {
            read_response::<bool>(&stream)?;
            stream.set_read_timeout(Some(EXIT_TIMEOUT))?;
            stream.read_to_end(&mut Vec::new())?;
            Ok(())
        };
        wait().map_err(|error| refusal_from(id, error))
    }

    /// Runs a command in its agent's sandbox, with this process's streams. With no `words`, that is a
    /// shell.
    pub fn join(&self, words: Vec<OsString>) -> Result<CommandOutcome, Refusal> {
        let id = &self.status.id;
        let request = ControlRequest::Join { version: VERSION.into() };
        let stream = open_stream_to_session(&self.host.app_dirs, id, request)?;
        let is_filtered: bool = read_response(&stream).map_err(|error| refusal_from(id, error))?;

        let mut env = Vec::new();
        for name in TERMINAL_VARIABLES {
            env.extend(self.host.env.get(name).map(|value| (name.into(), value.into())));
        }
        let directory = Some(self.host.directory.clone().into());
        let filter = if is_filtered { TerminalFilter::On } else { TerminalFilter::Off };
        session_shim::join(stream, JoiningCommand { words, env, directory }, filter)
    }
}
