//! Finds which host a request is for, and rewrites it for the next hop.

use std::io;

use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Uri};
use records::{Host, HostError};

use crate::policy::{Denial, HTTP_PORT, Reason, Target};

/// The target of a request. Every name in the request must be that same host.
///
/// A connection that was made to one host passes it as `fixed_target`, and can ask for no other.
pub(crate) fn target_of<B>(
    request: &Request<B>,
    fixed_target: Option<&Target>,
) -> Result<Target, Denial> {
    let is_connect = request.method() == Method::CONNECT;
    let target = match fixed_target {
        Some(target) if is_connect => return Err(Denial::new(target, Reason::OtherName)),
        Some(target) => target.clone(),
        None => target_in_uri(request)?,
    };

    let check_name = |authority: &[u8]| {
        let (host, _port) = parse_authority(authority)?;
        if host == target.host { Ok(()) } else { Err(Denial::new(&target, Reason::OtherName)) }
    };
    if let Some(authority) = request.uri().authority() {
        check_name(authority.as_str().as_bytes())?;
    }
    // The Host header of a CONNECT is not sent on, so it does not matter.
    if !is_connect {
        for value in request.headers().get_all(header::HOST) {
            check_name(value.as_bytes())?;
        }
    }
    Ok(target)
}

/// The target of a request to a proxy: `CONNECT host:port`, or a method and an absolute URL.
fn target_in_uri<B>(request: &Request<B>) -> Result<Target, Denial> {
    let Some(authority) = request.uri().authority() else {
        return Err(Denial::malformed(b"a request with no host", HostError::Empty));
    };
    let authority = authority.as_str().as_bytes();
    let (host, port) = parse_authority(authority)?;

    let is_connect = request.method() == Method::CONNECT;
    match (request.uri().scheme_str(), port) {
        (None, Some(port)) if is_connect => Ok(Target { host, port }),
        (Some("http" | "ws"), _) if !is_connect => {
            Ok(Target { host, port: port.unwrap_or(HTTP_PORT) })
        }
        // That includes an `https` URL, which would have to be sent on in the clear.
        _ => Err(Denial::malformed(authority, HostError::Url)),
    }
}

fn parse_authority(authority: &[u8]) -> Result<(Host, Option<u16>), Denial> {
    Host::from_authority(authority).map_err(|error| Denial::malformed(authority, error))
}

/// Rewrites a request as its origin server expects it.
pub(crate) fn rewrite_for_origin<B>(request: &mut Request<B>) {
    if let Some(authority) = request.uri().authority().cloned() {
        if let Ok(host) = HeaderValue::from_str(authority.as_str()) {
            request.headers_mut().entry(header::HOST).or_insert(host);
        }
        *request.uri_mut() = match request.uri().path_and_query() {
            Some(path) if path.as_str().starts_with('/') => Uri::from(path.clone()),
            _ => Uri::from_static("/"),
        };
    }

    let headers = request.headers_mut();
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    // After an upgrade to HTTP/2, the names in later requests could not be checked.
    if headers.get_all(header::UPGRADE).iter().any(mentions_h2c) {
        headers.remove(header::UPGRADE);
    }
}

fn mentions_h2c(value: &HeaderValue) -> bool {
    value.as_bytes().windows(3).any(|window| window.eq_ignore_ascii_case(b"h2c"))
}

/// Rewrites a request that is in the origin's form as the upstream proxy expects it.
pub(crate) fn rewrite_for_upstream_proxy<B>(
    request: &mut Request<B>,
    target: &Target,
    proxy_headers: &HeaderMap,
) -> io::Result<()> {
    if request.method() == Method::TRACE {
        return Err(io::Error::other("TRACE would echo the upstream proxy's password"));
    }
    let url = format!("http://{}:{}{}", target.host, target.port, request.uri());
    *request.uri_mut() = url.parse().map_err(io::Error::other)?;
    request.headers_mut().extend(proxy_headers.clone());
    Ok(())
}
