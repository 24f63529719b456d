//! A session's directory, within the user's runtime directory.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use records::{Refusal, Token};
use store::{AppDirs, ClaimedDir, PrivateDir};

pub(crate) const AGENT_SOCKET: &str = "agent.sock";
pub(crate) const CONTROL_SOCKET: &str = "control.sock";
pub(crate) const KEY_FILE: &str = "key";
pub(super) const PID_FILE: &str = "pid";
/// It has the project's path, so that a command need not wait for another project's session.
pub(super) const ROOT_FILE: &str = "root";
/// It has the real path of the home directory that the session was started with.
pub(super) const HOME_FILE: &str = "home";

/// This session's directory, with both its sockets listening. Clients wait until they are served.
/// The directory is removed when its claim is dropped.
#[derive(Debug)]
pub(crate) struct SessionDir {
    pub(super) id: String,
    pub(super) claim: ClaimedDir,
    pub(super) agent_listener: UnixListener,
    pub(super) control_listener: UnixListener,
    /// What a client of the control socket must send.
    pub(super) key: Token,
    /// What a client of the agent socket must send.
    pub(super) token: Token,
}

impl SessionDir {
    /// Takes the directory called `id`. It is `None` if a living session has that.
    pub(crate) fn claim(
        app_dirs: &AppDirs,
        id: &str,
        root: &Path,
    ) -> Result<Option<Self>, Refusal> {
        let key = Token::new(store::random_bytes()?);
        let token = Token::new(store::random_bytes()?);
        let home = store::real_path(&app_dirs.home);
        let create_files = |directory: &PrivateDir| {
            directory.write_new(KEY_FILE, key.expose().as_bytes())?;
            directory.write_new(PID_FILE, format!("{}\n", std::process::id()).as_bytes())?;
            directory.write_new(ROOT_FILE, root.as_os_str().as_encoded_bytes())?;
            directory.write_new(HOME_FILE, home.as_os_str().as_encoded_bytes())?;
            Ok((directory.listen(AGENT_SOCKET)?, directory.listen(CONTROL_SOCKET)?))
        };
        let claimed = PrivateDir::create(&app_dirs.runtime)?.claim(id, create_files)?;
        let Some((claim, (agent_listener, control_listener))) = claimed else { return Ok(None) };
        Ok(Some(Self { id: id.into(), claim, agent_listener, control_listener, key, token }))
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn directory(&self) -> &PrivateDir {
        self.claim.directory()
    }

    /// The path of a file in the directory.
    pub(crate) fn path_of(&self, name: &str) -> PathBuf {
        self.directory().path().join(name)
    }

    pub(crate) fn token(&self) -> &Token {
        &self.token
    }
}

/// The directories of the sessions that are running. It removes those of dead sessions.
pub(crate) fn live_session_dirs(app_dirs: &AppDirs) -> Result<Vec<PrivateDir>, Refusal> {
    match PrivateDir::open(&app_dirs.runtime)? {
        Some(runtime) => runtime.claims(),
        None => Ok(Vec::new()),
    }
}

/// The directory called `id`, if a living session has it.
pub(crate) fn find_session_dir(
    app_dirs: &AppDirs,
    id: &str,
) -> Result<Option<PrivateDir>, Refusal> {
    Ok(live_session_dirs(app_dirs)?.into_iter().find(|directory| directory.path().ends_with(id)))
}
