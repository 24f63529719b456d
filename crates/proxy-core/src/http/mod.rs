//! HTTP plumbing that the sandbox's proxy and the system proxy share.

mod batched;
pub(crate) mod framing;
mod request;
mod response;
mod server;
mod server_connection;

pub(crate) use self::request::{rewrite_for_origin, rewrite_for_upstream_proxy, target_of};
pub(crate) use self::response::{
    NextFrame, Response, failure_response, full_body, pass_through, raw_failure_response,
    text_response,
};
pub(crate) use self::server::{
    MAX_HEAD_SIZE, MAX_HEADERS, client_after_upgrade, http1_server, join_upgrades, serve_http2,
};
pub(crate) use self::server_connection::ServerConnection;
