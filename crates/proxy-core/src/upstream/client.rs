//! HTTP requests of Airlock's own, to one server that the user has named.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use records::{EgressPolicy, HostMapping, HostPattern, Refusal};

use super::{Purpose, Upstream, UpstreamConnector};
use crate::gate::Failure;
use crate::verdict::{Allowed, Target, verdict};

const CONNECT_WAIT: Duration = Duration::from_secs(30);

/// A pool of connections to one server. It goes out as the proxy does, and follows no redirect.
pub struct HttpClient {
    client: Client<Connector, Full<Bytes>>,
    is_confidential: bool,
}

impl HttpClient {
    /// `target` is allowed, at a private address too, unless `policy` denies it.
    pub fn new(
        target: Target,
        secure: bool,
        mut policy: EgressPolicy,
        outside: UpstreamConnector,
    ) -> Result<Self, Refusal> {
        policy.allow = vec![HostPattern::from(target.host.clone()).with_port(target.port)];
        let is_localhost = target.host.to_string() == "localhost";
        let mapping = if is_localhost {
            HostMapping::Fixed([127, 0, 0, 1].into(), None)
        } else {
            HostMapping::Private
        };
        let is_chosen = policy.hosts.contains_key(&target.host);
        policy.hosts.entry(target.host.clone()).or_insert(mapping);
        let allowed = verdict(&policy, &target).map_err(|denial| denial.refusal())?;
        let is_confidential =
            secure || allowed.address().is_ok_and(|address| address.is_loopback());
        let route =
            Route { policy, allowed, outside, secure, is_localhost: is_localhost && !is_chosen };
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .build(Connector(Arc::new(route)));
        Ok(Self { client, is_confidential })
    }

    /// Whether what is sent is encrypted, or stays on this machine.
    pub fn is_confidential(&self) -> bool {
        self.is_confidential
    }

    /// Sends a request on the current tokio runtime. An error is the deepest cause.
    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, String> {
        self.client.request(request).await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            causes.last().map(ToString::to_string).unwrap_or_default()
        })
    }
}

struct Route {
    policy: EgressPolicy,
    allowed: Allowed,
    outside: UpstreamConnector,
    secure: bool,
    /// Such a server may listen on either family's loopback.
    is_localhost: bool,
}

impl Route {
    async fn connect(&self) -> Result<Upstream, String> {
        let Target { host, port } = self.allowed.target();
        let stream = match self.outside.dial(&self.policy, &self.allowed, Purpose::Tunnel).await {
            Ok((stream, _)) => stream,
            Err(Failure::Denied(denial)) => return Err(denial.refusal().cause()),
            Err(Failure::Unreachable(_, error)) if self.is_localhost => {
                let other =
                    super::first_to_answer(vec![(std::net::Ipv6Addr::LOCALHOST, *port).into()])
                        .await;
                Upstream::Tcp(other.map_err(|_| error.to_string())?)
            }
            Err(Failure::Unreachable(_, error)) => return Err(error.to_string()),
        };
        match self.secure {
            true => self
                .outside
                .secure(stream, host, &[b"h2", b"http/1.1"])
                .await
                .map_err(|error| error.to_string()),
            false => Ok(stream),
        }
    }
}

#[derive(Clone)]
struct Connector(Arc<Route>);

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Upstream>;
    type Error = String;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, String>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), String>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let route = self.0.clone();
        Box::pin(async move {
            let connected = tokio::time::timeout(CONNECT_WAIT, route.connect()).await;
            connected.unwrap_or(Err("it did not answer".into())).map(TokioIo::new)
        })
    }
}
