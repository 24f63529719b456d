//! An HTTP/1 connection to a server, which is kept between one client's requests.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;

use super::server::MAX_HEADERS;
use crate::policy::Target;
use crate::upstream::Upstream;

/// A connection for requests to one target. `Via` is what its owner must remember about how it gets
/// there, such as whether it leads to an upstream proxy.
pub(crate) struct ServerConnection<Via> {
    target: Target,
    pub(crate) via: Via,
    sender: SendRequest<Incoming>,
}

impl<Via> ServerConnection<Via> {
    /// Starts to speak HTTP/1 on `upstream`.
    pub(crate) async fn start(upstream: Upstream, target: Target, via: Via) -> io::Result<Self> {
        let mut builder = Builder::new();
        builder.preserve_header_case(true).max_headers(MAX_HEADERS);
        let handshake = builder.handshake(TokioIo::new(upstream)).await;
        let (sender, connection) = handshake.map_err(io::Error::other)?;
        // If this task fails, the request that is in progress gets the error.
        tokio::spawn(connection.with_upgrades());
        Ok(Self { target, via, sender })
    }

    /// The connection that was kept from the last request, if it is for `target` and is still open.
    pub(crate) async fn reuse(kept: Option<Self>, target: &Target) -> Option<Self> {
        let mut connection = kept?;
        let is_usable = connection.target == *target && connection.sender.ready().await.is_ok();
        if is_usable { Some(connection) } else { None }
    }

    pub(crate) async fn send(
        &mut self,
        request: Request<Incoming>,
    ) -> io::Result<Response<Incoming>> {
        self.sender.send_request(request).await.map_err(io::Error::other)
    }
}
