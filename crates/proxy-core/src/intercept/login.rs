//! Attaches the agent's login to a request, and makes the requests that issue and revoke it.

use std::cell::Cell;
use std::io;
use std::time::Duration;

use super::pools::RequestBody;
use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, StatusCode};
use records::{Code, Refusal};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::masked_body::Decoder;
use super::pools::{Destination, Pools, Protocol};
use crate::http::{self, Response};
use crate::policy::{Failure, RouteRefusal, Target};
use crate::route::{LoginAnswer, LoginEndpoint, LoginFields, StandInHeader};

/// The largest request to an endpoint, and the largest answer. Both are far above any real one.
const MAX_BODY_SIZE: usize = 128 << 10;
/// How long an endpoint may take. Other sessions wait meanwhile, and to give up may lose the login.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(60);

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// The headers that start so could change how the body is read, or cut the answer short.
const DROPPED_HEADERS: &[&str] = &[
    "accept",
    "connection",
    "content-",
    "if-",
    "range",
    "request-range",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "x-range",
];

/// Puts the real secret in the place of a stand-in. One that is unknown stays, for the server to reject.
pub(super) async fn attach(
    header: StandInHeader,
    headers: &mut HeaderMap,
) -> Result<(), RouteRefusal> {
    let StandInHeader { name, prefix, stand_in, look_ups } = header;
    let look_up = move || look_ups.iter().find_map(|look_up| look_up(&stand_in).transpose());
    let unusable =
        || Refusal::new(Code::SecretUnavailable, "the login cannot be attached", "Sign in again.");
    let found = spawn_blocking(look_up).await.unwrap_or_else(|_crash| Some(Err(unusable())));

    if let Some(secret) = found.transpose().map_err(login_refusal)? {
        let mut value = HeaderValue::from_str(&format!("{prefix}{secret}"))
            .map_err(|_| login_refusal(unusable()))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(())
}

/// Has the session answer a request to one of the login's endpoints.
pub(super) async fn exchange(
    pools: &Pools,
    target: &Target,
    endpoint: &LoginEndpoint,
    request: Request<RequestBody>,
) -> Result<Response, Failure> {
    let destination = pools.destination(target, Protocol::Http1);
    let (mut head, body) = request.into_parts();
    let format = Format::of(&head.headers);
    let Some(fields) = read_whole(body).await.ok().and_then(|body| format.parse(&body)) else {
        let cause = "a request about the login must be a small JSON object or form";
        let refusal = Refusal::new(Code::RouteDenied, cause, "Send it as one, uncompressed.");
        return Err(destination.deny(login_refusal(refusal)));
    };
    set_headers(&mut head.headers, format);

    // A kept connection may have been closed, and a refresh cannot safely be sent twice.
    let sender = Sender { pools: pools.fresh(), target: target.clone(), head, format };
    let exchange = endpoint.exchange.clone();
    let reactor = Handle::current();
    // A blocking task is not cancelled with the client's request, so no token is lost with that.
    let task = spawn_blocking(move || {
        let failure = Cell::new(None);
        let send = |fields: &LoginFields| match reactor.block_on(sender.send(fields)) {
            Ok(answer) => Some(answer),
            Err(error) => {
                failure.set(Some(error));
                None
            }
        };
        let answer = exchange(fields, &send);
        failure.take().map_or(Ok(answer), Err)
    });

    match task.await.map_err(|error| destination.failure(&error))?? {
        Ok(answer) => Ok(respond(&destination, answer)),
        Err(refusal) => {
            let is_passing = refusal.code() != Code::RouteDenied;
            let mut response = http::failure_response(&destination.deny(login_refusal(refusal)));
            if is_passing {
                // An agent may take a 4xx for the end of its login.
                *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
            }
            Ok(response)
        }
    }
}

/// How a request's fields are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Form,
}

impl Format {
    fn of(headers: &HeaderMap) -> Self {
        let content_type = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
        let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
        if content_type.starts_with(FORM.as_bytes()) { Self::Form } else { Self::Json }
    }

    fn parse(self, body: &[u8]) -> Option<LoginFields> {
        if self == Self::Json && !body.is_empty() {
            return serde_json::from_slice(body).ok();
        }
        let pairs = form_urlencoded::parse(body);
        Some(pairs.map(|(name, value)| (name.into_owned(), value.into())).collect())
    }

    /// The body is always written anew, so that the server reads the same fields as the session did.
    fn write(self, fields: &LoginFields) -> String {
        if self == Self::Json && !fields.is_empty() {
            return Value::Object(fields.clone()).to_string();
        }
        let mut form = form_urlencoded::Serializer::new(String::new());
        for (name, value) in fields {
            form.append_pair(name, value.as_str().unwrap_or_default());
        }
        form.finish()
    }
}

fn set_headers(headers: &mut HeaderMap, format: Format) {
    let is_dropped = |name: &str| DROPPED_HEADERS.iter().any(|start| name.starts_with(start));
    let dropped: Vec<_> =
        headers.keys().filter(|name| is_dropped(name.as_str())).cloned().collect();
    for name in dropped {
        headers.remove(name);
    }
    let content_type = if format == Format::Form { FORM } else { JSON };
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::ACCEPT, HeaderValue::from_static(JSON));
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

/// Sends one client's request to an endpoint, with whichever fields the session has chosen.
struct Sender {
    pools: Pools,
    target: Target,
    head: Parts,
    format: Format,
}

impl Sender {
    async fn send(&self, fields: &LoginFields) -> Result<LoginAnswer, Failure> {
        let destination = self.pools.destination(&self.target, Protocol::Http1);
        let body = self.format.write(fields);
        let mut head = self.head.clone();
        head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        let request = Request::from_parts(head, Either::Right(Full::from(body)));

        let ask = async {
            let response = destination.send(request).await?;
            read_answer(response).await.map_err(|error| destination.failure(&error))
        };
        timeout(EXCHANGE_TIMEOUT, ask).await.map_err(|elapsed| destination.failure(&elapsed))?
    }
}

async fn read_answer(response: hyper::Response<Incoming>) -> io::Result<LoginAnswer> {
    let (head, body) = response.into_parts();
    let mut body = read_whole(body).await?;
    // The server was asked not to compress, but some do so anyway.
    let coding = head.headers.get(header::CONTENT_ENCODING).map(HeaderValue::as_bytes);
    if let Some(mut decoder) = Decoder::for_coding(&coding.unwrap_or_default().to_ascii_lowercase())
    {
        body = decoder.decode(&body)?.into();
    }
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    Ok(LoginAnswer { status: head.status.as_u16(), fields: serde_json::from_slice(json).ok() })
}

async fn read_whole(
    body: impl Body<Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
) -> io::Result<Bytes> {
    let collected = Limited::new(body, MAX_BODY_SIZE).collect().await;
    Ok(collected.map_err(io::Error::other)?.to_bytes())
}

/// The response for the client. It has none of the server's headers, since any might hold a token.
fn respond(destination: &Destination<'_>, answer: LoginAnswer) -> Response {
    let status = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let Some(fields) = answer.fields else {
        let withheld = "Airlock withheld this answer: it is not JSON, and may hold a token.\n";
        return http::text_response(status, if status.is_success() { "" } else { withheld });
    };
    let mut masked = Vec::new();
    let mut filter = destination.gate.session.new_redactor();
    filter.push(Value::Object(fields).to_string().as_bytes(), &mut masked);
    filter.finish(&mut masked);

    let mut response = http::text_response(status, masked);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    response
}

fn login_refusal(refusal: Refusal) -> RouteRefusal {
    RouteRefusal::Login(refusal.into())
}
