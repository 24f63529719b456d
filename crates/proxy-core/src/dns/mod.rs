//! The sandbox's name server. It never looks anything up, because a lookup would carry data out.
//!
//! Each name gets a synthetic address instead, on which the proxy listens. A connection to that
//! address tells the proxy which name the client meant.

mod server;
mod synthetic;
mod table;

pub(crate) use self::server::{serve_tcp, serve_udp};
pub(crate) use self::synthetic::SyntheticHosts;
