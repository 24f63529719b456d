//! Connections to routed hosts, kept for the next request.

use std::error::Error;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::{Either, Full};
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use records::Host;
use tokio::time::timeout;

use crate::gate::Gate;
use crate::http::{MAX_HEAD_SIZE, MAX_HEADERS};
use crate::policy::{Denial, Failure, Reason, RouteRefusal, Scheme, Target};
use crate::tls::{ALPN_HTTP2, ALPN_HTTP11, HANDSHAKE_TIMEOUT};
use crate::upstream::{Upstream, root_cause};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_HOST: usize = 64;

/// The client's body, or one that the proxy has made.
pub(super) type RequestBody = Either<Incoming, Full<Bytes>>;

type Pool = Client<PoolConnector, RequestBody>;
type BoxError = Box<dyn Error + Send + Sync>;

/// What the server is offered. It follows what the client speaks, because an upgrade needs HTTP/1.1
/// and gRPC needs HTTP/2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    /// HTTP/2 over TLS if the server agrees, and otherwise HTTP/1.1.
    PreferHttp2,
    CleartextHttp2,
}

/// One pool for each [`Protocol`], made on first use.
pub(crate) struct Pools {
    gate: Arc<Gate>,
    http1: OnceLock<Pool>,
    prefer_http2: OnceLock<Pool>,
    cleartext_http2: OnceLock<Pool>,
}

impl Pools {
    pub(crate) fn new(gate: Arc<Gate>) -> Self {
        Self {
            gate,
            http1: OnceLock::new(),
            prefer_http2: OnceLock::new(),
            cleartext_http2: OnceLock::new(),
        }
    }

    /// Pools for the same gate that have no connections yet.
    pub(super) fn fresh(&self) -> Self {
        Self::new(self.gate.clone())
    }

    /// The way to send requests to `target`.
    pub(super) fn destination<'a>(
        &'a self,
        target: &'a Target,
        protocol: Protocol,
    ) -> Destination<'a> {
        let pool = match protocol {
            Protocol::Http1 => &self.http1,
            Protocol::PreferHttp2 => &self.prefer_http2,
            Protocol::CleartextHttp2 => &self.cleartext_http2,
        };
        Destination { gate: &self.gate, target, pool: pool.get_or_init(|| self.new_pool(protocol)) }
    }

    fn new_pool(&self, protocol: Protocol) -> Pool {
        Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_PER_HOST)
            .http1_title_case_headers(true)
            .http1_max_buf_size(MAX_HEAD_SIZE)
            .http1_max_headers(MAX_HEADERS)
            .http2_only(protocol == Protocol::CleartextHttp2)
            .http2_max_header_list_size(MAX_HEAD_SIZE as u32)
            .build(PoolConnector { gate: self.gate.clone(), protocol })
    }
}

/// The server that a request goes to, and the pool through which it gets there.
pub(super) struct Destination<'a> {
    pub(super) gate: &'a Gate,
    target: &'a Target,
    pool: &'a Pool,
}

impl Destination<'_> {
    pub(super) async fn send(
        &self,
        request: Request<RequestBody>,
    ) -> Result<Response<Incoming>, Failure> {
        self.pool.request(request).await.map_err(|error| self.failure(&error))
    }

    /// Records that the route refuses this request, or its response.
    pub(super) fn deny(&self, refusal: impl Into<RouteRefusal>) -> Failure {
        self.gate.deny(Denial::new(self.target, Reason::Route(refusal.into())))
    }

    /// What to tell the client of a request that failed with `error`.
    pub(super) fn failure(&self, error: &(dyn Error + 'static)) -> Failure {
        let cause = root_cause(error);
        match cause.downcast_ref() {
            // The gate has recorded it already.
            Some(DeniedError(denial)) => Failure::Denied(denial.clone()),
            None => self.gate.unreachable(self.target, io::Error::other(cause.to_string())),
        }
    }
}

/// Opens a pool's connections. Each goes through the gate, like any other.
#[derive(Clone)]
struct PoolConnector {
    gate: Arc<Gate>,
    protocol: Protocol,
}

impl PoolConnector {
    async fn connect(self, uri: Uri) -> Result<TokioIo<Upstream>, BoxError> {
        let scheme = if uri.scheme_str() == Some("https") { Scheme::Https } else { Scheme::Http };
        let authority = uri.authority().ok_or("no host")?;
        let (host, port) = Host::from_authority(authority.as_str().as_bytes())?;
        let target = Target { host, port: port.unwrap_or(scheme.default_port()) };

        let stream = match self.gate.connect(&target).await {
            Ok(stream) => stream,
            Err(Failure::Denied(denial)) => return Err(DeniedError(denial).into()),
            Err(Failure::Unreachable(_, error)) => return Err(error.into()),
        };
        if scheme == Scheme::Http {
            return Ok(TokioIo::new(stream));
        }

        let alpn_protocols: &[&[u8]] = match self.protocol {
            Protocol::Http1 => &[ALPN_HTTP11],
            Protocol::PreferHttp2 | Protocol::CleartextHttp2 => &[ALPN_HTTP2, ALPN_HTTP11],
        };
        let handshake = self.gate.connector.start_tls(stream, &target.host, alpn_protocols);
        Ok(TokioIo::new(timeout(HANDSHAKE_TIMEOUT, handshake).await??))
    }
}

impl tower_service::Service<Uri> for PoolConnector {
    type Response = TokioIo<Upstream>;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, BoxError>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

/// Carries a denial out through the pool, which passes on only boxed errors.
#[derive(Debug)]
struct DeniedError(Denial);

impl fmt::Display for DeniedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reason.fmt(f)
    }
}

impl Error for DeniedError {}
