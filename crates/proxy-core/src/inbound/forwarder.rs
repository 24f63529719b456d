//! Sends the HTTP requests of one client's connection on to their servers.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::service::Service;
use hyper::{HeaderMap, Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use tokio::time::error::Elapsed;

use super::state::ProxyState;
use crate::client::{IDLE_PERIOD, Stream, spawn_relay};
use crate::http::framing::{FramingConflict, FramingScanner, ScannedStream};
use crate::http::{self, Response, ServerConnection};
use crate::intercept;
use crate::policy::{Failure, Scheme, Target};
use crate::route::Route;
use crate::upstream::{Purpose, Upstream};

/// How long a server may take to begin its response. It is the longest that a connection may idle.
pub(super) const RESPONSE_TIMEOUT: Duration = IDLE_PERIOD.saturating_mul(2);

/// The headers for the upstream proxy, if a connection leads to that and not to the server itself.
type ProxyHeaders = Option<HeaderMap>;

/// The state of one client's HTTP connection.
pub(super) struct Forwarder {
    pub(super) state: Arc<ProxyState>,
    /// Whether the client speaks TLS to the proxy.
    scheme: Scheme,
    framing_conflict: FramingConflict,
    /// The connection that the last request without a route used, kept for the next.
    kept: Mutex<Option<ServerConnection<ProxyHeaders>>>,
}

impl Forwarder {
    pub(super) fn new(state: Arc<ProxyState>, scheme: Scheme) -> Self {
        Self { state, scheme, framing_conflict: FramingConflict::default(), kept: Mutex::default() }
    }

    /// Uses a connection to `target` that is open already for the first request.
    pub(super) async fn adopt(&mut self, upstream: Upstream, target: Target) -> io::Result<()> {
        *self.kept.get_mut() = Some(ServerConnection::start(upstream, target, None).await?);
        Ok(())
    }

    /// Reads HTTP/1 requests from `client`, and has `service` answer them.
    pub(super) async fn serve_http1<S>(&self, client: impl Stream, service: S) -> io::Result<()>
    where
        S: Service<Request<Incoming>, Response = Response, Error = Infallible>,
    {
        // Ambiguous framing matters only where a smuggled request would get past a route's rules.
        let gate = &self.state.gate;
        let scanner = if gate.routes.iter().any(Route::has_rules) || gate.login.get().is_some() {
            Some(FramingScanner::new(self.framing_conflict.clone()))
        } else {
            None
        };
        let client = TokioIo::new(ScannedStream::new(client, scanner));
        let connection = http::http1_server(self.scheme).serve_connection(client, service);
        connection.with_upgrades().await.map_err(io::Error::other)
    }

    /// Gets a verdict on one request, sends it on, and returns the response for the client.
    pub(super) async fn forward(
        &self,
        request: Request<Incoming>,
        target: Target,
    ) -> Result<Response, Failure> {
        let ProxyState { gate, pools, .. } = &*self.state;
        if gate.is_routed(&target) {
            intercept::forward(gate, pools, request, target, self.scheme, &self.framing_conflict)
                .await
        } else {
            // It is boxed so that a routed request's future does not need room for it.
            Box::pin(self.forward_unrouted(request, target)).await
        }
    }

    /// Forwards a plain HTTP request to a host that has no route.
    async fn forward_unrouted(
        &self,
        mut request: Request<Incoming>,
        target: Target,
    ) -> Result<Response, Failure> {
        let gate = &self.state.gate;
        gate.check_not_denied(&target)?;
        let unreachable = |error| gate.unreachable(&target, error);
        let client_upgrade = hyper::upgrade::on(&mut request);
        http::rewrite_for_origin(&mut request);

        let mut kept = self.kept.lock().await;
        let mut connection = match ServerConnection::reuse(kept.take(), &target).await {
            Some(connection) => connection,
            None => {
                let dialled = gate.dial(&target, Purpose::PlainHttp).await?;
                ServerConnection::start(dialled.stream, target.clone(), dialled.proxy_headers)
                    .await
                    .map_err(unreachable)?
            }
        };

        if let Some(proxy_headers) = &connection.via {
            http::rewrite_for_upstream_proxy(&mut request, &target, proxy_headers)
                .map_err(unreachable)?;
        }
        let mut response = connection.send(request).await.map_err(unreachable)?;
        if connection.via.is_some()
            && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        {
            return Err(unreachable(io::Error::other("the upstream proxy refused the password")));
        }
        *kept = Some(connection);

        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let upstream_upgrade = hyper::upgrade::on(&mut response);
            let relay = http::join_upgrades(client_upgrade, upstream_upgrade);
            spawn_relay(gate.until_closed(&target, relay));
        }
        Ok(http::pass_through(response))
    }
}

/// The response for a request that was handled within [`RESPONSE_TIMEOUT`], or was not.
pub(super) fn into_response(outcome: Result<Result<Response, Failure>, Elapsed>) -> Response {
    match outcome {
        Ok(Ok(response)) => response,
        Ok(Err(failure)) => http::failure_response(&failure),
        Err(_elapsed) => {
            let mut response = Response::new(http::full_body("The server did not answer.\n"));
            *response.status_mut() = StatusCode::GATEWAY_TIMEOUT;
            response
        }
    }
}
