//! Serves one connection from the sandbox.
//!
//! The modules, from the outside in:
//!
//! - `forward_proxy` serves a client that follows `HTTPS_PROXY`. Its `CONNECT` becomes a tunnel.
//! - `tunnel` checks the first bytes of a tunnel, with `sniff`. It then either splices the tunnel
//!   through, or hands it to `origin`.
//! - `origin` answers HTTP in a server's place, and ends the client's TLS if the host is routed.
//! - `forwarder` sends each request on, for both `forward_proxy` and `origin`.

mod forward_proxy;
mod forwarder;
mod origin;
pub(crate) mod sniff;
mod state;
mod tunnel;

pub(crate) use self::forward_proxy::serve_forward_proxy;
pub(crate) use self::state::ProxyState;
pub(crate) use self::tunnel::serve_transparent;
