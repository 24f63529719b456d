//! One request to a routed host, and its response.

use std::io;
use std::time::Duration;

use http_body_util::{BodyExt, Either};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Request, StatusCode, Uri, Version};
use records::Event;
use tokio::time::timeout;
use tracing::debug;

use super::masked_request::MaskedRequest;
use super::pools::{Pools, Protocol};
use super::websocket;
use super::{hold, login};
use crate::client::spawn_relay;
use crate::gate::Gate;
use crate::http::framing::FramingConflict;
use crate::http::{self, Response};
use crate::policy::{Allowed, Failure, RouteRefusal, Scheme, Target};
use crate::route::{self, Attachment, Decision, LoginUse, RequestView};

/// Headers that are about one connection, and so are not passed on to the next.
const HOP_BY_HOP: &[&str] = &[
    "connection",
    "expect",
    "http2-settings",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "upgrade",
];

/// What a request that its route allows is sent with.
struct Authorized<'a> {
    attachment: Attachment<'a>,
    /// The headers that hold the secrets.
    credentials: Vec<(HeaderName, HeaderValue)>,
    needs_yes: bool,
    /// What to record once it goes.
    event: Event,
    path_and_query: String,
    login: LoginUse<'a>,
}

/// Checks a request, sends it on with its credential, and returns the response for the client.
///
/// The proxy speaks TLS to the server if, as `scheme` says, the client spoke it to the proxy.
pub(crate) async fn forward(
    gate: &Gate,
    pools: &Pools,
    mut request: Request<Incoming>,
    target: Target,
    scheme: Scheme,
    framing_conflict: &FramingConflict,
) -> Result<Response, Failure> {
    let allowed = gate.admit(&target).await?;
    let authorized = match authorize(gate, &request, &allowed, scheme, framing_conflict) {
        Ok(authorized) => authorized,
        Err(denial) => {
            await_small_body(request).await;
            return Err(denial);
        }
    };

    let destination = pools.destination(&target, upstream_protocol(request.version(), scheme));

    // WebSocket is the only upgrade that is passed on, because no other protocol could be masked.
    let client_upgrade = if asks_for_websocket(request.headers()) {
        Some(hyper::upgrade::on(&mut request))
    } else {
        None
    };
    rewrite(&mut request, &target, scheme, &authorized.path_and_query)
        .map_err(|error| destination.failure(&error))?;
    if client_upgrade.is_some() {
        let headers = request.headers_mut();
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }

    let mut credentials = authorized.credentials;
    let mut request = if authorized.needs_yes {
        let names = credentials.iter().map(|(name, _)| name.clone()).collect();
        // It is boxed so that other requests' futures do not need room for it.
        let approved = Box::pin(hold::until_approved(gate, &target, request, names)).await?;
        // The user may have taken minutes, in which a secret can expire.
        credentials = authorized.attachment.headers().map_err(|it| destination.deny(it))?;
        approved
    } else {
        request.map(Either::Left)
    };
    gate.session.observe(authorized.event);

    let headers = request.headers_mut();
    if let Some(stand_in) = authorized.login.stand_in {
        login::attach(stand_in, headers).await.map_err(|refusal| destination.deny(refusal))?;
    }
    // These go in last, so that nothing that the client sent can change or remove them.
    for (name, value) in credentials {
        headers.insert(name, value);
    }

    if let Some(endpoint) = authorized.login.endpoint {
        return login::exchange(pools, &target, endpoint, request).await;
    }

    let (masked_request, mut response) = if needs_masking(gate, &target) {
        let (masked_request, response) = MaskedRequest::send(&destination, request).await?;
        (Some(masked_request), response)
    } else {
        (None, destination.send(request).await?)
    };

    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let Some(client_upgrade) = client_upgrade else {
            return Err(destination.failure(&io::Error::other("it switched protocols unasked")));
        };
        let server_upgrade = hyper::upgrade::on(&mut response);
        let relay = websocket::relay(client_upgrade, server_upgrade, gate.session.new_redactor());
        spawn_relay(gate.until_closed(&target, relay));
    } else {
        remove_hop_by_hop(response.headers_mut());
    }
    // An HTTP/1.0 response would make the client's connection HTTP/1.0 too.
    *response.version_mut() = Version::HTTP_11;
    // The extensions hold the server's reason phrase, which is not masked.
    response.extensions_mut().clear();

    match masked_request {
        Some(masked_request) => {
            masked_request.respond(&destination, response, gate.session.new_redactor())
        }
        None => Ok(http::pass_through(response)),
    }
}

fn upstream_protocol(clients_version: Version, scheme: Scheme) -> Protocol {
    match (clients_version, scheme) {
        (Version::HTTP_2, Scheme::Https) => Protocol::PreferHttp2,
        (Version::HTTP_2, Scheme::Http) => Protocol::CleartextHttp2,
        _ => Protocol::Http1,
    }
}

/// Lets a refused HTTP/2 request finish, if it is about to. To answer before that resets its stream,
/// and curl then reports the reset in place of the reason for the refusal.
async fn await_small_body(request: Request<Incoming>) {
    const MAX_SIZE: u64 = 64 << 10;
    const MAX_WAIT: Duration = Duration::from_secs(1);
    let is_small = request.body().size_hint().exact().is_some_and(|size| size <= MAX_SIZE);
    if request.version() == Version::HTTP_2 && is_small {
        let arrived = matches!(timeout(MAX_WAIT, request.into_body().collect()).await, Ok(Ok(_)));
        debug!(arrived, "waited for the body of a refused request");
    }
}

/// Even if a request has no credential, an earlier one may have left the server one to echo.
fn needs_masking(gate: &Gate, target: &Target) -> bool {
    gate.routes.iter().any(|route| route.credential.is_some() && route.covers(target))
        || gate.login.get().is_some_and(|login| login.covers(target))
}

/// Gets the routes' verdict on a request, and records a denial. If it is allowed, this fetches its secrets.
fn authorize<'a>(
    gate: &'a Gate,
    request: &Request<Incoming>,
    allowed: &Allowed,
    scheme: Scheme,
    framing_conflict: &FramingConflict,
) -> Result<Authorized<'a>, Failure> {
    let target = allowed.target();
    let view = RequestView {
        method: request.method().as_str(),
        path: request.uri().path(),
        query: request.uri().query().unwrap_or_default(),
        headers: request.headers(),
        has_ambiguous_framing: framing_conflict.is_ambiguous(request.headers()),
    };
    let deny = |refusal: RouteRefusal| {
        debug!(
            host = gate.redact(&target.host),
            method = gate.redact(&view.method),
            reason = %refusal,
            "the route denies a request",
        );
        gate.deny(view.denial(target, refusal))
    };

    let decision = route::decide(&gate.routes, target, &view).map_err(deny)?;
    let login = match gate.login.get() {
        Some(login) => login.use_by(target, &view).map_err(deny)?,
        None => LoginUse::default(),
    };
    if !(decision.attachment.is_empty() && login.is_empty()) {
        check_confidential(allowed, scheme).map_err(deny)?;
    }
    let credentials = decision.attachment.headers().map_err(deny)?;

    debug!(
        host = gate.redact(&target.host),
        method = gate.redact(&view.method),
        rule = decision.rule,
        credentials = credentials.len(),
        "the route allows a request",
    );
    let event = Event::Request {
        host: target.host.to_string(),
        port: target.port,
        method: view.shown_method(),
        path: view.shown_path(),
    };
    let path_and_query = match login.endpoint {
        // The fields are all that the server reads, so that nothing in a query can contradict them.
        Some(endpoint) => endpoint.place.path.clone(),
        None => decision.attachment.path_and_query(request.uri()),
    };
    let Decision { attachment, needs_yes, .. } = decision;
    Ok(Authorized { attachment, credentials, needs_yes, event, path_and_query, login })
}

/// A credential travels only over TLS, or within this machine.
fn check_confidential(allowed: &Allowed, scheme: Scheme) -> Result<(), RouteRefusal> {
    if scheme == Scheme::Https || allowed.is_mapped_to_loopback() {
        Ok(())
    } else {
        Err(RouteRefusal::Cleartext)
    }
}

fn asks_for_websocket(headers: &HeaderMap) -> bool {
    let upgrade = headers.get(header::UPGRADE);
    upgrade.is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Addresses the request to the target that was checked, whatever it said itself, and removes what
/// belonged to the client's connection.
fn rewrite(
    request: &mut Request<Incoming>,
    target: &Target,
    scheme: Scheme,
    path_and_query: &str,
) -> Result<(), hyper::http::Error> {
    let Target { host, port } = target;
    let authority =
        if *port == scheme.default_port() { host.to_string() } else { format!("{host}:{port}") };
    *request.uri_mut() = Uri::builder()
        .scheme(scheme.as_str())
        .authority(authority)
        .path_and_query(path_and_query)
        .build()?;
    // The pool chooses the real version, and sets `Host` from the URI.
    *request.version_mut() = Version::HTTP_11;
    request.extensions_mut().clear();

    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);

    // HTTP/2 may split the cookies over several headers, and HTTP/1.1 may not.
    let cookies: Vec<_> =
        headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = HeaderValue::from_bytes(&cookies.join(b"; ".as_slice()))?;
        headers.insert(header::COOKIE, joined);
    }
    Ok(())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let present: Vec<_> =
        headers.keys().filter(|name| HOP_BY_HOP.contains(&name.as_str())).cloned().collect();
    for name in present {
        headers.remove(name);
    }
}
