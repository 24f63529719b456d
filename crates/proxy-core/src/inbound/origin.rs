//! Serves HTTP to a client that believes that it is talking to the server itself.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use hyper::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::forwarder::{Forwarder, RESPONSE_TIMEOUT, into_response};
use super::state::ProxyState;
use crate::client::{Client, Stream};
use crate::http::{self, MAX_HEAD_SIZE, Response};
use crate::policy::{Failure, Scheme, Target};
use crate::tls::{ALPN_HTTP2, HANDSHAKE_TIMEOUT};
use crate::upstream::Upstream;

/// Serves HTTP/1 without TLS. The first request uses `upstream`, if that is connected already.
pub(super) async fn serve_cleartext_http1(
    state: Arc<ProxyState>,
    client: Client,
    target: Target,
    upstream: Option<Upstream>,
) -> io::Result<()> {
    let mut forwarder = Forwarder::new(state, Scheme::Http);
    if let Some(upstream) = upstream {
        forwarder.adopt(upstream, target.clone()).await?;
    }
    Arc::new(OriginConnection { forwarder, target }).serve_http1(client).await
}

/// Serves HTTP/2 without TLS, for a routed host.
pub(super) async fn serve_cleartext_http2(
    state: Arc<ProxyState>,
    client: Client,
    target: Target,
) -> io::Result<()> {
    let forwarder = Forwarder::new(state, Scheme::Http);
    Arc::new(OriginConnection { forwarder, target }).serve_http2(client).await
}

/// Ends the client's TLS with a certificate from the session's CA, and serves the HTTP inside it.
/// This is only for a routed host.
pub(super) async fn serve_tls(
    state: Arc<ProxyState>,
    client: Client,
    target: Target,
) -> io::Result<()> {
    let authority = state.authority.as_ref().ok_or(io::ErrorKind::Unsupported)?;
    let acceptor = TlsAcceptor::from(authority.server_config(&target.host)?);
    let mut client = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(client)).await??;

    let (_, tls) = client.get_mut();
    tls.set_buffer_limit(Some(MAX_HEAD_SIZE));
    let chose_http2 = tls.alpn_protocol() == Some(ALPN_HTTP2);

    let forwarder = Forwarder::new(state, Scheme::Https);
    let connection = Arc::new(OriginConnection { forwarder, target });
    if chose_http2 {
        connection.serve_http2(client).await
    } else {
        connection.serve_http1(client).await
    }
}

struct OriginConnection {
    forwarder: Forwarder,
    /// The one target that this connection may ask for.
    target: Target,
}

impl OriginConnection {
    async fn serve_http1(self: Arc<Self>, client: impl Stream) -> io::Result<()> {
        let service = service_fn(|request| self.clone().answer(request));
        self.forwarder.serve_http1(client, service).await
    }

    async fn serve_http2(self: Arc<Self>, client: impl Stream) -> io::Result<()> {
        http::serve_http2(client, service_fn(move |request| self.clone().answer(request))).await
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        Ok(into_response(timeout(RESPONSE_TIMEOUT, self.handle(request)).await))
    }

    async fn handle(&self, request: Request<Incoming>) -> Result<Response, Failure> {
        let gate = &self.forwarder.state.gate;
        let target =
            http::target_of(&request, Some(&self.target)).map_err(|denial| gate.deny(denial))?;
        self.forwarder.forward(request, target).await
    }
}
