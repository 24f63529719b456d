//! Serves a client that follows `HTTPS_PROXY` or `HTTP_PROXY`. Every request on a connection gets a
//! verdict of its own.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use records::{EgressPolicy, Token};
use tokio::time::timeout;
use tracing::debug;

use super::forwarder::{Forwarder, RESPONSE_TIMEOUT, into_response};
use super::state::ProxyState;
use super::tunnel;
use crate::client::Client;
use crate::gate::is_closed;
use crate::http::framing::ScannedStream;
use crate::http::{self, Response};
use crate::policy::{Failure, Scheme, Target};
use crate::upstream::Upstream;

/// Serves one connection to the proxy's own port. With a `password`, each request must bring it.
pub(crate) async fn serve_forward_proxy(
    state: Arc<ProxyState>,
    client: Client,
    password: Option<Token>,
) -> io::Result<()> {
    let forwarder = Forwarder::new(state, Scheme::Http);
    let connection = Arc::new(ProxyConnection { forwarder, password, target: Mutex::default() });

    let service = service_fn(|request| connection.clone().answer(request));
    let must_end = |policy: &EgressPolicy| match &*connection.target() {
        Some(target) => is_closed(policy, target),
        None => false,
    };
    let forwarder = &connection.forwarder;
    forwarder.state.gate.until(must_end, forwarder.serve_http1(client, service)).await
}

struct ProxyConnection {
    forwarder: Forwarder,
    password: Option<Token>,
    /// Where the latest plain request went, if that was allowed.
    target: Mutex<Option<Target>>,
}

impl ProxyConnection {
    fn target(&self) -> MutexGuard<'_, Option<Target>> {
        self.target.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Forwards a plain request, and notes its target so that the connection ends with that grant.
    async fn forward(
        &self,
        request: Request<Incoming>,
        target: Target,
    ) -> Result<Response, Failure> {
        // A target that is not allowed yet may be on hold, which other changes must not end.
        let is_allowed = !is_closed(&self.forwarder.state.gate.policy(), &target);
        *self.target() = is_allowed.then(|| target.clone());
        let response = self.forwarder.forward(request, target.clone()).await?;
        *self.target() = Some(target);
        Ok(response)
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>) -> Result<Response, Infallible> {
        Ok(into_response(timeout(RESPONSE_TIMEOUT, self.handle(request)).await))
    }

    async fn handle(&self, mut request: Request<Incoming>) -> Result<Response, Failure> {
        if let Some(password) = &self.password {
            let offered = request.headers_mut().remove(header::PROXY_AUTHORIZATION);
            if !offered.is_some_and(|offered| password.accepts(offered.as_bytes())) {
                debug!("refused a request that lacks the proxy's password");
                return Ok(password_required());
            }
        }

        let state = &self.forwarder.state;
        let target = http::target_of(&request, None).map_err(|denial| state.gate.deny(denial))?;
        if request.method() != Method::CONNECT {
            return self.forward(request, target).await;
        }

        // The tunnel begins once hyper has sent the response below.
        let upstream = state.gate.admit_tunnel(&target).await?;
        tokio::spawn(run_tunnel(state.clone(), hyper::upgrade::on(request), upstream, target));
        Ok(Response::new(http::full_body("")))
    }
}

async fn run_tunnel(
    state: Arc<ProxyState>,
    upgrade: OnUpgrade,
    upstream: Option<Upstream>,
    target: Target,
) {
    let result = match http::client_after_upgrade(upgrade, ScannedStream::into_inner).await {
        Ok(client) => tunnel::run(state.clone(), client, upstream, target).await,
        Err(error) => Err(error),
    };
    if let Err(error) = result {
        debug!(error = state.gate.redact(&error), "a tunnel ended with an error");
    }
}

fn password_required() -> Response {
    let text = "This proxy serves one sandbox. Use it as HTTPS_PROXY names it.\n";
    let mut response = http::text_response(StatusCode::PROXY_AUTHENTICATION_REQUIRED, text);
    let challenge = HeaderValue::from_static("Basic realm=\"airlock\"");
    response.headers_mut().insert(header::PROXY_AUTHENTICATE, challenge);
    response
}
