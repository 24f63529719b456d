//! The proxy that desktop programs are pointed at during a takeover.
//!
//! It confines nothing, so it shares no decision with a sandbox's proxy. All that is not denied
//! passes, to any address. Nothing is intercepted, and no credential is added.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use records::{Code, Event, HostPattern, Refusal};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tracing::debug;

use crate::client::{self, Client, spawn_relay};
use crate::http::{self, Response, ServerConnection};
use crate::policy::{Failure, Scheme, Target, find_deny_rule};
use crate::splice;
use crate::upstream::{DIAL_TIMEOUT, Purpose, Upstream, UpstreamProxy, connect_unchecked};

/// How long an upstream proxy has to answer, when there is another path to try after it.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(2);

/// An advisory proxy: programs use it only if they choose to.
pub struct SystemProxy {
    /// The hosts to refuse. With no port, a pattern denies every port.
    pub deny: Vec<HostPattern>,
    /// The paths to the internet. Each is tried in turn, until a connection is made.
    pub upstream_paths: Vec<UpstreamPath>,
    /// The answer to a request for [`PROBE_HOST`](Self::PROBE_HOST).
    pub identity: String,
    /// Records each decision.
    pub observe: Box<dyn Fn(Event) + Send + Sync>,
}

/// One path to the internet. The default is the direct one.
#[derive(Debug, Clone, Default)]
pub struct UpstreamPath {
    /// The proxy for plain requests.
    pub http: Option<UpstreamProxy>,
    /// The proxy for `CONNECT`.
    pub https: Option<UpstreamProxy>,
}

/// What a connection was opened for, and what is at its other end.
#[derive(Clone, Copy)]
struct Hop {
    purpose: Purpose,
    is_upstream_proxy: bool,
}

/// The connection that a client's last request used. It is kept even after a `CONNECT` that failed,
/// because signing in to an upstream proxy may take several requests on one connection.
type KeptConnection = Option<ServerConnection<Hop>>;

impl SystemProxy {
    /// A name that no server has. Asking for it shows whether this proxy is the one on a port.
    pub const PROBE_HOST: &str = "probe.airlock.invalid";

    /// Serves for ever, on the current tokio runtime.
    pub async fn serve(self, listener: std::net::TcpListener) -> io::Result<Infallible> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let proxy = Arc::new(self);
        loop {
            let (stream, _peer) = client::accept(&listener).await;
            tokio::spawn(proxy.clone().serve_client(Client::new(stream, None)));
        }
    }

    async fn serve_client(self: Arc<Self>, client: Client) {
        let kept = Mutex::new(None);
        let service = service_fn(|request| self.answer(request, &kept));
        let connection =
            http::http1_server(Scheme::Http).serve_connection(TokioIo::new(client), service);
        if let Err(error) = connection.with_upgrades().await {
            debug!(%error, "a connection ended with an error");
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        kept: &Mutex<KeptConnection>,
    ) -> Result<Response, Infallible> {
        let target = match http::target_of(&request, None) {
            Ok(target) => target,
            Err(denial) => {
                debug!(reason = %denial.reason, "denied");
                return Ok(http::failure_response(&Failure::Denied(denial)));
            }
        };
        if target.host.to_string() == Self::PROBE_HOST {
            return Ok(http::text_response(StatusCode::OK, self.identity.clone()));
        }
        if let Some(rule) = find_deny_rule(&self.deny, &target) {
            return Ok(self.deny_by_rule(&target, rule));
        }

        let mut kept = kept.lock().await;
        match self.forward(request, &target, &mut kept).await {
            Ok(response) => Ok(response),
            Err(error) => {
                let Target { host, port } = &target;
                debug!(%host, port, %error, "the upstream connection failed");
                Ok(http::failure_response(&Failure::Unreachable(target, error)))
            }
        }
    }

    /// Records a denial, and returns the response that explains it.
    fn deny_by_rule(&self, target: &Target, rule: &HostPattern) -> Response {
        debug!(host = %target.host, port = target.port, %rule, "denied");
        let reason = format!("it is denied by \"{rule}\"");
        let cause = format!("Airlock refused {target}: {reason}");
        (self.observe)(Event::Denial {
            code: Code::HostDenied,
            subject: target.to_string(),
            reason,
        });

        let remedy =
            "To allow it, take that out of `[takeover] deny`, and turn the takeover off and on.";
        let refusal = Refusal::new(Code::HostDenied, cause, remedy);
        http::text_response(StatusCode::FORBIDDEN, format!("{refusal}\n"))
    }

    async fn forward(
        &self,
        mut request: Request<Incoming>,
        target: &Target,
        kept: &mut KeptConnection,
    ) -> io::Result<Response> {
        let purpose =
            if request.method() == Method::CONNECT { Purpose::Tunnel } else { Purpose::PlainHttp };
        let client_upgrade = hyper::upgrade::on(&mut request);

        let same_purpose = kept.take().filter(|connection| connection.via.purpose == purpose);
        let mut connection = match ServerConnection::reuse(same_purpose, target).await {
            Some(connection) => connection,
            None => {
                self.record_connection(target);
                let (stream, hop) = self.dial(target, purpose).await?;
                if purpose == Purpose::Tunnel && !hop.is_upstream_proxy {
                    spawn_relay(run_tunnel(client_upgrade, stream));
                    return Ok(Response::new(http::full_body("")));
                }
                ServerConnection::start(Upstream::Tcp(stream), target.clone(), hop).await?
            }
        };

        // An upstream proxy gets the request as it came, with the client's own password if it has one.
        if !connection.via.is_upstream_proxy {
            http::rewrite_for_origin(&mut request);
        }
        let mut response = connection.send(request).await?;
        *kept = Some(connection);

        let is_tunnel_open = purpose == Purpose::Tunnel && response.status().is_success();
        if is_tunnel_open || response.status() == StatusCode::SWITCHING_PROTOCOLS {
            spawn_relay(http::join_upgrades(client_upgrade, hyper::upgrade::on(&mut response)));
        }
        Ok(http::pass_through(response))
    }

    fn record_connection(&self, target: &Target) {
        debug!(host = %target.host, port = target.port, rule = "takeover", "allowed");
        (self.observe)(Event::Connection {
            host: target.host.to_string(),
            port: target.port,
            rule: Some("takeover".into()),
        });
    }

    /// Connects by the first path that works. A path is given up for the next only if its upstream
    /// proxy does not answer: if the server itself does not, another path would do no better.
    async fn dial(&self, target: &Target, purpose: Purpose) -> io::Result<(TcpStream, Hop)> {
        let mut paths = self.upstream_paths.iter().peekable();
        while let Some(path) = paths.next() {
            let proxy = path.proxy_for(target, purpose);
            let has_fallback = proxy.is_some() && paths.peek().is_some();
            let time_limit = if has_fallback { FALLBACK_TIMEOUT } else { DIAL_TIMEOUT };

            let next_hop = proxy.map_or(target, UpstreamProxy::address);
            let connected = timeout(time_limit, connect_unchecked(next_hop)).await;
            match connected.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                Ok(stream) => {
                    return Ok((stream, Hop { purpose, is_upstream_proxy: proxy.is_some() }));
                }
                Err(error) if has_fallback => {
                    debug!(proxy = %next_hop, %error, "trying the next path after a failure");
                }
                Err(error) => return Err(error),
            }
        }
        Err(io::ErrorKind::NotConnected.into())
    }
}

impl UpstreamPath {
    /// The upstream proxy to use for `target`, or `None` to connect directly.
    fn proxy_for(&self, target: &Target, purpose: Purpose) -> Option<&UpstreamProxy> {
        let proxy = match purpose {
            Purpose::Tunnel => self.https.as_ref(),
            Purpose::PlainHttp => self.http.as_ref(),
        };
        proxy.filter(|proxy| !proxy.is_bypassed_for(target))
    }
}

async fn run_tunnel(client_upgrade: OnUpgrade, server: TcpStream) -> io::Result<()> {
    let client = http::client_after_upgrade(client_upgrade, std::convert::identity).await?;
    splice::join(client, Upstream::Tcp(server)).await
}
