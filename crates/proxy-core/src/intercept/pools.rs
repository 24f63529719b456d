//! Upstream connections for routed hosts, kept for the next request.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use http_body_util::{Either, Empty};
use hyper::Uri;
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use records::Host;

use crate::gate::{Failure, Gate};
use crate::http::MAX_HEAD;
use crate::upstream::Upstream;
use crate::verdict::{Denial, Target};

const KEEP_FOR: Duration = Duration::from_secs(30);
const MAX_KEPT: usize = 64;
const HANDSHAKE_WAIT: Duration = Duration::from_secs(30);

/// The client's body, or none where a request is sent a second time.
pub(super) type RequestBody = Either<Incoming, Empty<Bytes>>;

/// The upstream is offered what the client speaks. An upgrade needs HTTP/1.1, and gRPC HTTP/2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    PreferHttp2,
    CleartextHttp2,
}

#[derive(Default)]
pub(crate) struct Pools([OnceLock<Client<Connector, RequestBody>>; 3]);

impl Pools {
    pub(super) fn of(gate: &Arc<Gate>, protocol: Protocol) -> &Client<Connector, RequestBody> {
        let [http1, prefer_http2, cleartext_http2] = &gate.pools.0;
        let pool = match protocol {
            Protocol::Http1 => http1,
            Protocol::PreferHttp2 => prefer_http2,
            Protocol::CleartextHttp2 => cleartext_http2,
        };
        pool.get_or_init(|| {
            let mut builder = Client::builder(TokioExecutor::new());
            builder
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(KEEP_FOR)
                .pool_max_idle_per_host(MAX_KEPT);
            builder
                .http1_title_case_headers(true)
                .http1_max_buf_size(MAX_HEAD)
                .http1_max_headers(crate::http::MAX_HEADERS);
            builder
                .http2_only(protocol == Protocol::CleartextHttp2)
                .http2_max_header_list_size(MAX_HEAD as u32);
            builder.build(Connector { gate: Arc::downgrade(gate), protocol })
        })
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    gate: Weak<Gate>,
    protocol: Protocol,
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Upstream>;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Self::Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let Self { gate, protocol } = self.clone();
        Box::pin(async move {
            let (gate, secure) =
                (gate.upgrade().ok_or("the proxy has closed")?, uri.scheme_str() == Some("https"));
            let (host, port) =
                Host::from_authority(uri.authority().ok_or("no host")?.as_str().as_bytes())?;
            let target = Target { host, port: port.unwrap_or(if secure { 443 } else { 80 }) };
            let upstream = gate.connect(&target).await.map_err(|failure| match failure {
                Failure::Denied(denial) => Self::Error::from(Refused(denial)),
                Failure::Unreachable(_, error) => error.into(),
            })?;
            let protocols: &[&[u8]] = match protocol {
                _ if !secure => return Ok(TokioIo::new(upstream)),
                Protocol::Http1 => &[b"http/1.1"],
                _ => &[b"h2", b"http/1.1"],
            };
            let secured = tokio::time::timeout(
                HANDSHAKE_WAIT,
                gate.outside.secure(upstream, &target.host, protocols),
            );
            Ok(TokioIo::new(secured.await??))
        })
    }
}

impl Connection for Upstream {
    fn connected(&self) -> Connected {
        if self.speaks_h2() { Connected::new().negotiated_h2() } else { Connected::new() }
    }
}

/// Carries a denial out through the pool.
#[derive(Debug)]
struct Refused(Denial);

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.reason.fmt(f)
    }
}

impl std::error::Error for Refused {}

/// What the client is told of a request that failed.
pub(super) fn failure(target: &Target, error: &(dyn std::error::Error + 'static)) -> Failure {
    let deepest =
        std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    match deepest.downcast_ref() {
        Some(Refused(denial)) => Failure::Denied(denial.clone()),
        None => Failure::Unreachable(target.clone(), io::Error::other(deepest.to_string())),
    }
}
