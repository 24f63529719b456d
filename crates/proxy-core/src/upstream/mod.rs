//! Connections to the internet: direct or through an upstream proxy, and with or without TLS.

mod client;
mod connector;
mod proxy;
mod socks;
mod stream;
mod tcp;

pub use self::client::HttpClient;
pub use self::connector::UpstreamConnector;
pub(crate) use self::connector::{Dialled, Purpose};
pub use self::proxy::UpstreamProxy;
pub(crate) use self::stream::{Upstream, root_cause};
pub(crate) use self::tcp::{DIAL_TIMEOUT, connect_unchecked};
