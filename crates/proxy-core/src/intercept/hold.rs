//! Holds one request until the user has seen it, and said yes.

use http_body_util::{Either, Full};
use hyper::Request;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName};

use super::pools::RequestBody;
use crate::gate::Gate;
use crate::held::{Held, HeldRequest};
use crate::policy::{Failure, RouteRefusal, Target};
use crate::route::RequestView;

/// Reads all of `request` first, so that its sender cannot change what the user is shown. Returns
/// those very bytes. `credentials` are the headers that will be set afterwards.
pub(super) async fn until_approved(
    gate: &Gate,
    target: &Target,
    request: Request<Incoming>,
    credentials: Vec<HeaderName>,
) -> Result<Request<RequestBody>, Failure> {
    let (mut head, body) = request.into_parts();
    for name in credentials.iter().chain([&header::TRANSFER_ENCODING, &header::TRAILER]) {
        head.headers.remove(name);
    }
    let view = RequestView {
        method: head.method.as_str(),
        path: head.uri.path(),
        query: "",
        headers: &head.headers,
        has_ambiguous_framing: false,
    };
    let deny = |refusal| gate.deny(view.denial(target, RouteRefusal::NoYes(Box::new(refusal))));

    let (body, _room) = gate.held_bytes.read(body).await.map_err(deny)?;
    let mut headers = Vec::new();
    for (name, value) in &head.headers {
        headers.push((name.to_string(), value.as_bytes().to_vec()));
    }
    let held = HeldRequest {
        method: head.method.to_string(),
        url: head.uri.to_string(),
        headers,
        credentials: credentials.iter().map(ToString::to_string).collect(),
        body: body.clone(),
    };
    gate.session.ask_user(Held::Request(held)).await.map_err(deny)?;

    // The user may have closed the host meanwhile.
    gate.admit(target).await?;
    Ok(Request::from_parts(head, Either::Right(Full::new(body))))
}
