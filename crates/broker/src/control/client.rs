//! The user's end of a session's control socket.

use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use records::{Code, Refusal};
use rustix::io::FdFlags;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketType};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use store::{AppDirs, PrivateDir};

use super::protocol::{ControlRequest, KeyedRequest, REQUEST_TIMEOUT, invalid_session};
use super::session_dir::{CONTROL_SOCKET, KEY_FILE};

const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);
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
        let socket = connect_within(&session_dir.path().join(CONTROL_SOCKET), CONNECT_TIMEOUT)?;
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
        self.send(request)?;
        self.socket.shutdown(Shutdown::Write)?;
        read_response(BufReader::new(&self.socket))
    }

    /// Sends a request, and keeps the connection open both ways.
    fn send(&mut self, request: ControlRequest) -> io::Result<()> {
        let key = std::mem::take(&mut self.key);
        self.socket.write_all(&serde_json::to_vec(&KeyedRequest { key, request })?)
    }
}

/// Reads one response, and nothing after it. A session's refusal comes back inside the error.
pub(crate) fn read_response<T: DeserializeOwned>(reader: impl Read) -> io::Result<T> {
    let mut json = serde_json::Deserializer::from_reader(reader.take(MAX_RESPONSE_SIZE));
    Result::<T, Refusal>::deserialize(&mut json)?.map_err(io::Error::other)
}

/// A session that is stopped accepts nobody. Once its queue is full, a plain `connect` waits for ever.
fn connect_within(path: &Path, timeout: Duration) -> io::Result<UnixStream> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    let socket = UnixStream::from(socket);
    socket.set_write_timeout(Some(timeout))?;
    rustix::net::connect(&socket, &SocketAddrUnix::new(path)?)?;
    Ok(socket)
}

/// Sends one request to the session called `id`.
pub(crate) fn request_of_session<T: DeserializeOwned>(
    app_dirs: &AppDirs,
    id: &str,
    request: ControlRequest,
) -> Result<T, Refusal> {
    let timeout = request.timeout();
    talk_to_session(app_dirs, id, |client| client.request(request, Some(timeout)))
}

/// Sends a request after which the connection goes on. Its response is the first thing to read there.
pub(crate) fn open_stream_to_session(
    app_dirs: &AppDirs,
    id: &str,
    request: ControlRequest,
) -> Result<UnixStream, Refusal> {
    talk_to_session(app_dirs, id, |mut client| {
        client.socket.set_read_timeout(Some(REQUEST_TIMEOUT))?;
        client.send(request)?;
        Ok(client.socket)
    })
}

fn talk_to_session<T>(
    app_dirs: &AppDirs,
    id: &str,
    talk: impl FnOnce(ControlClient) -> io::Result<T>,
) -> Result<T, Refusal> {
    let Some(session_dir) = PrivateDir::open(&app_dirs.runtime.join(id))? else {
        return Err(invalid_session("the session has ended"));
    };
    ControlClient::connect(&session_dir).and_then(talk).map_err(|error| refusal_from(id, error))
}

/// The session's own refusal, if `error` holds one.
pub(crate) fn refusal_from(id: &str, error: io::Error) -> Refusal {
    match error.downcast::<Refusal>() {
        Ok(refusal) => refusal,
        Err(error) => {
            tracing::debug!(session = id, %error, "a request to a session failed");
            no_answer(id)
        }
    }
}

pub(crate) fn no_answer(id: &str) -> Refusal {
    let remedy = "If it is suspended, continue it with `fg` in its terminal.";
    Refusal::new(Code::SessionStale, format!("the session {id} does not answer"), remedy)
}
