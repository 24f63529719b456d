//! A session's two sockets.
//!
//! The agent socket runs tools and relays MCP servers, for whoever has the session's token. The
//! control socket serves the user's own commands, and takes a key that no sandbox can read.

mod agent_socket;
mod client;
mod control_socket;
mod explain;
mod handlers;
mod probes;
mod protocol;
mod server;
mod session_dir;
mod sessions;

pub(crate) use self::client::{
    ControlClient, open_stream_to_session, read_response, refusal_from, request_of_session,
};
pub(crate) use self::explain::{Asker, Sandbox, explain, explain_latest_denials};
pub(crate) use self::handlers::{SessionKind, SocketHandlers};
pub(crate) use self::protocol::{ControlRequest, REQUEST_TIMEOUT, only_a_daemon};
pub use self::protocol::{Kind, SecretStatus, Status};
pub(crate) use self::server::SocketServer;
pub(crate) use self::session_dir::{
    AGENT_SOCKET, CONTROL_SOCKET, KEY_FILE, SessionDir, find_session_dir, live_session_dirs,
};
pub use self::sessions::Sessions;
pub(crate) use self::sessions::{has_home, id_of, on_own_threads};
