//! Forwards requests to routed hosts: checks each, attaches its credential, and masks the response.
//!
//! The modules, from the outside in:
//!
//! - `authority` makes the certificates with which the proxy poses as a routed host.
//! - `forward` handles one request, from the route's verdict to the response.
//! - `login` attaches the agent's login, and makes the requests that issue and revoke it.
//! - `masked_request` changes a request so that its response can be masked. `range` does the part of
//!   that which concerns byte ranges.
//! - `masked_response`, `masked_body` and `websocket` mask what the server sends. `framed_filter`
//!   helps them where that is framed in messages.
//! - `pools` holds the connections to the servers.

mod authority;
mod forward;
mod framed_filter;
mod hold;
mod login;
mod masked_body;
mod masked_request;
mod masked_response;
mod pools;
mod range;
mod websocket;

pub use self::authority::CertificateAuthority;
pub(crate) use self::forward::forward;
pub(crate) use self::pools::Pools;
