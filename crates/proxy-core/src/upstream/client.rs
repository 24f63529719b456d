//! HTTP requests of Airlock's own, to one server that the user has named.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use records::{EgressPolicy, HostMapping, HostPattern, Refusal};
use tokio::time::timeout;
use tracing::debug;

use super::connector::{Purpose, UpstreamConnector};
use super::stream::{Upstream, root_cause};
use super::tcp::{DIAL_TIMEOUT, connect_to_any};
use crate::policy::{Allowed, Endpoint, Failure, Scheme, Target, verdict};
use crate::tls::{ALPN_HTTP2, ALPN_HTTP11};

/// A pool of connections to one server. It goes out as the proxy does, and follows no redirect.
pub struct HttpClient {
    client: Client<PoolConnector, Full<Bytes>>,
    is_confidential: bool,
}

impl HttpClient {
    /// A client for `target`. That is allowed, at a private address too, unless `policy` denies it.
    pub fn new(
        target: Target,
        scheme: Scheme,
        mut policy: EgressPolicy,
        connector: Arc<UpstreamConnector>,
    ) -> Result<Self, Refusal> {
        policy.allow = vec![HostPattern::from(target.host.clone()).with_port(target.port)];

        // A mapping that the user wrote for the host is kept.
        let is_unmapped = !policy.hosts.contains_key(&target.host);
        let is_localhost = is_unmapped && target.host.to_string() == "localhost";
        if is_localhost {
            let loopback = HostMapping::Fixed(Ipv4Addr::LOCALHOST.into(), None);
            policy.hosts.insert(target.host.clone(), loopback);
        } else if is_unmapped {
            policy.hosts.insert(target.host.clone(), HostMapping::Private);
        }

        let allowed = verdict(&policy, &target).map_err(|denial| denial.refusal())?;
        let is_loopback =
            matches!(allowed.endpoint(), Endpoint::Address(address) if address.is_loopback());
        let is_confidential = scheme == Scheme::Https || is_loopback;

        let server = Server { policy, allowed, connector, scheme, is_localhost };
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(PoolConnector(Arc::new(server)));
        Ok(Self { client, is_confidential })
    }

    /// Whether what is sent is encrypted, or stays on this machine.
    pub fn is_confidential(&self) -> bool {
        self.is_confidential
    }

    /// Sends a request on the current tokio runtime. An error is the text of its root cause.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, String> {
        self.client.request(request).await.map_err(|error| root_cause(&error).to_string())
    }
}

/// The one server that a client talks to, and how to reach it.
struct Server {
    policy: EgressPolicy,
    allowed: Allowed,
    connector: Arc<UpstreamConnector>,
    scheme: Scheme,
    /// A server on `localhost` may listen on either family's loopback address.
    is_localhost: bool,
}

impl Server {
    async fn connect(&self) -> Result<Upstream, String> {
        let Target { host, port } = self.allowed.target();
        let stream = match self.connector.dial(&self.policy, &self.allowed, Purpose::Tunnel).await {
            Ok(dialled) => dialled.stream,
            Err(Failure::Denied(denial)) => return Err(denial.refusal().cause()),
            Err(Failure::Unreachable(_, ipv4_error)) if self.is_localhost => {
                let over_ipv6 = connect_to_any(vec![(Ipv6Addr::LOCALHOST, *port).into()]).await;
                Upstream::Tcp(over_ipv6.map_err(|_| ipv4_error.to_string())?)
            }
            Err(Failure::Unreachable(_, error)) => return Err(error.to_string()),
        };
        if self.scheme == Scheme::Http {
            return Ok(stream);
        }
        let handshake = self.connector.start_tls(stream, host, &[ALPN_HTTP2, ALPN_HTTP11]);
        handshake.await.map_err(|error| error.to_string())
    }
}

/// Opens the pool's connections. It ignores a request's URI, so no request can go anywhere else.
#[derive(Clone)]
struct PoolConnector(Arc<Server>);

impl tower_service::Service<Uri> for PoolConnector {
    type Response = TokioIo<Upstream>;
    type Error = String;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, String>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), String>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let server = self.0.clone();
        Box::pin(async move {
            let connected = timeout(DIAL_TIMEOUT, server.connect()).await;
            let connected = connected.unwrap_or_else(|_elapsed| Err("it did not answer".into()));
            if let Err(error) = &connected {
                let Target { host, port } = server.allowed.target();
                debug!(%host, port, error, "the upstream connection failed");
            }
            connected.map(TokioIo::new)
        })
    }
}
