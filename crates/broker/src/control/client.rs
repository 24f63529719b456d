//! The user's end of a session's control socket.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use records::Refusal;
use serde::de::DeserializeOwned;
use store::{AppDirs, PrivateDir};

use super::protocol::{ControlRequest, KeyedRequest, REQUEST_TIMEOUT, invalid_session};
use super::session_dir::{CONTROL_SOCKET, KEY_FILE};

const MAX_KEY_SIZE: usize = 1024;
const MAX_RESPONSE_SIZE: u64 = 16 << 20;

/// A connection to a session's control socket, which is good for one request.
#[derive(Debug)]
pub(crate) struct ControlClient {
    pub(crate) socket: UnixStream,
    key: String,
}

impl ControlClient {
    pub(crate) fn connect(session_dir: &PrivateDir) -> io::Result<Self> {
        let socket = UnixStream::connect(session_dir.path().join(CONTROL_SOCKET))?;
        let key_file = session_dir.read(KEY_FILE, MAX_KEY_SIZE).map_err(io::Error::other)?;
        let key_file = key_file.ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { socket, key: String::from_utf8_lossy(key_file.bytes()).into() })
    }

    /// Sends a request, and returns the response. A session's refusal comes back inside the error.
    /// With no `timeout`, it waits for as long as the session takes to start.
    pub(crate) fn request<T: DeserializeOwned>(
        mut self,
        request: ControlRequest,
        timeout: Option<Duration>,
    ) -> io::Result<T> {
        self.socket.set_read_timeout(timeout)?;
        self.socket.write_all(&serde_json::to_vec(&KeyedRequest { key: self.key, request })?)?;
        self.socket.shutdown(Shutdown::Write)?;

        let reader = BufReader::new(&self.socket).take(MAX_RESPONSE_SIZE);
        let response: Result<T, Refusal> = serde_json::from_reader(reader)?;
        response.map_err(io::Error::other)
    }
}

/// Sends one request to the session called `id`.
pub(crate) fn request_of_session<T: DeserializeOwned>(
    app_dirs: &AppDirs,
    id: &str,
    request: ControlRequest,
) -> Result<T, Refusal> {
    let Some(session_dir) = PrivateDir::open(&app_dirs.runtime.join(id))? else {
        return Err(invalid_session("the session has ended"));
    };
    let response = ControlClient::connect(&session_dir)
        .and_then(|client| client.request(request, Some(REQUEST_TIMEOUT)));
    response.map_err(|error| match error.downcast::<Refusal>() {
        Ok(refusal) => refusal,
        Err(error) => {
            tracing::debug!(session = id, %error, "a request to a session failed");
            invalid_session("the session did not answer")
        }
    })
}
