//! The HTTP requests to one remote server, and the messages that come back for them.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use proxy_core::HttpClient;
use records::{Code, Refusal};

use super::events::EventParser;
use super::headers::{RequestHeaders, VERSION_HEADER};
use crate::message::{self, MAX_MESSAGE, Message, RequestId, Side};
use crate::settings::Reporter;

const SESSION_HEADER: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_HEADER: HeaderName = HeaderName::from_static("last-event-id");

/// How many times in a row an event stream is reopened without anything arriving on it.
const MAX_RETRIES: u32 = 5;
/// The delay before a stream is reopened, unless the server names one. It doubles with each retry.
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(250);
const MIN_RETRY_DELAY: Duration = Duration::from_millis(50);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

/// Where a remote server is, and how it is reached.
pub(super) struct HttpEndpoint {
    pub(super) url: Uri,
    /// The user's own headers, which go with every request.
    pub(super) headers: HeaderMap,
    pub(super) client: HttpClient,
}

/// One conversation with a remote server.
pub(super) struct HttpSession {
    endpoint: HttpEndpoint,
    to_relay: File,
    reporter: Reporter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The session id and protocol version that `initialize` settled, in revisions that have it.
    session_headers: HeaderMap,
    request_headers: RequestHeaders,
}

/// A request in a POST, which has had no response yet.
struct Unanswered {
    /// The JSON text of its id.
    id: String,
    method: String,
}

impl HttpSession {
    pub(super) fn new(endpoint: HttpEndpoint, to_relay: File, reporter: Reporter) -> Self {
        Self { endpoint, to_relay, reporter, state: Mutex::default() }
    }

    /// Whether `message` is of revision 2026-07-28 or later.
    pub(super) fn is_of_latest_revision(&self, message: &Message<'_>) -> bool {
        !self.state().request_headers.for_message(message).is_empty()
    }

    /// Sends one line to the server. Every request in it gets a response, if only an error.
    pub(super) async fn post(self: Arc<Self>, line: Vec<u8>) {
        let messages = message::messages_in(&line);
        let mut unanswered = Vec::new();
        for message in &messages {
            if let Some(id) = message.request_id()
                && let Some(method) = &message.method
            {
                unanswered.push(Unanswered { id: id.to_owned(), method: method.clone() });
            }
        }

        let mut headers = match messages.first() {
            Some(first) => self.state().request_headers.for_message(first),
            None => HeaderMap::new(),
        };
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if has_initialize(&unanswered) {
            self.state().session_headers.clear();
        }

        let body = Bytes::copy_from_slice(line.trim_ascii_end());
        let refusal = match self.exchange(headers, body, &mut unanswered).await {
            Ok(()) => server_failed("it ended its response without an answer"),
            Err(refusal) => {
                (self.reporter)(&refusal.to_string());
                refusal
            }
        };
        for request in &unanswered {
            tracing::debug!(method = request.method, code = %refusal.code(), "got no response");
            self.deliver(message::error_response(Some(&request.id), &refusal).into(), None);
        }
    }

    /// Relays what the server sends unasked, in revisions that have a stream for that.
    pub(super) async fn listen(self: Arc<Self>) {
        // A server need not offer this stream.
        if let Err(refusal) = self.follow_stream(None, None).await {
            tracing::debug!(code = %refusal.code(), "the server has no stream of its own messages");
        }
    }

    /// Tells the server that the session is over, if it gave one an id.
    pub(super) async fn close(&self) {
        let has_id = self.state().session_headers.contains_key(SESSION_HEADER);
        if has_id
            && let Err(refusal) = self.send(Method::DELETE, HeaderMap::new(), Bytes::new()).await
        {
            tracing::debug!(code = %refusal.code(), "could not end the session");
        }
    }

    /// Makes one POST, and delivers what comes back, as a stream of events or as one body.
    async fn exchange(
        &self,
        headers: HeaderMap,
        body: Bytes,
        unanswered: &mut Vec<Unanswered>,
    ) -> Result<(), Refusal> {
        let response = self.send(Method::POST, headers, body).await?;
        let status = response.status();
        if has_initialize(unanswered)
            && let Some(id) = response.headers().get(SESSION_HEADER)
        {
            self.state().session_headers.insert(SESSION_HEADER, id.clone());
        }
        if is_event_stream(&response) && !unanswered.is_empty() {
            return self.follow_stream(Some(response), Some(unanswered)).await;
        }

        let body = read_body(response).await?;
        if let Some(first) = message::messages_in(&body).first() {
            let Some(error) = error_without_id(first) else {
                self.deliver(body, Some(unanswered));
                return Ok(());
            };
            // Give the error the request's id, since a client may fall back to another revision
            // by its code. For a 401, our own remedy is of more use.
            if let Some(Unanswered { id, .. }) = unanswered.first()
                && status != StatusCode::UNAUTHORIZED
            {
                let response = format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#);
                self.deliver(response.into(), Some(unanswered));
                return Ok(());
            }
        }
        if status.is_success() { Ok(()) } else { Err(status_refusal(status)) }
    }

    /// Delivers the events of a stream until nothing is `unanswered`, or for ever if that is `None`.
    /// A stream that breaks off is reopened. Without a first `response`, this opens one itself.
    async fn follow_stream(
        &self,
        mut response: Option<Response<Incoming>>,
        mut unanswered: Option<&mut Vec<Unanswered>>,
    ) -> Result<(), Refusal> {
        let mut events = EventParser::default();
        let mut retries = 0;
        while retries <= MAX_RETRIES {
            if response.is_none() {
                response = self.open_stream(events.last_id.as_deref()).await;
            }
            if let Some(response) = response.take() {
                if !is_event_stream(&response) {
                    return Err(status_refusal(response.status()));
                }
                let mut body = response.into_body();
                while let Some(Ok(frame)) = body.frame().await {
                    retries = 0;
                    let Some(bytes) = frame.data_ref() else { continue };
                    for message in events.push(bytes) {
                        self.deliver(message, unanswered.as_deref_mut());
                    }
                    if unanswered.as_ref().is_some_and(|requests| requests.is_empty()) {
                        return Ok(());
                    }
                    if events.buffered_size() > MAX_MESSAGE {
                        return Err(message::too_large(Side::Server));
                    }
                }
            }

            // The response to a POST can be resumed only from an event's id.
            if unanswered.is_some() && events.last_id.is_none() {
                break;
            }
            events.discard_unfinished();
            let delay = events.retry_delay.unwrap_or(FIRST_RETRY_DELAY * (1 << retries));
            tracing::debug!(retries, "an event stream broke off");
            tokio::time::sleep(delay.clamp(MIN_RETRY_DELAY, MAX_RETRY_DELAY)).await;
            retries += 1;
        }
        Ok(())
    }

    /// Asks for a stream of the events after `last_id`. Returns `None` if the server cannot be reached.
    async fn open_stream(&self, last_id: Option<&str>) -> Option<Response<Incoming>> {
        let mut headers = HeaderMap::new();
        if let Some(Ok(id)) = last_id.map(HeaderValue::from_str) {
            headers.insert(LAST_EVENT_HEADER, id);
        }
        match self.send(Method::GET, headers, Bytes::new()).await {
            Ok(response) => Some(response),
            Err(refusal) => {
                tracing::debug!(code = %refusal.code(), "could not open an event stream");
                None
            }
        }
    }

    async fn send(
        &self,
        method: Method,
        extra_headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Refusal> {
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method.clone();
        *request.uri_mut() = self.endpoint.url.clone();

        let headers = request.headers_mut();
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(header::ACCEPT, accepted);
        headers.insert(header::USER_AGENT, HeaderValue::from_static("airlock"));
        headers.extend(self.endpoint.headers.clone());
        headers.extend(self.state().session_headers.clone());
        headers.extend(extra_headers);

        let response = self.endpoint.client.send(request).await.map_err(server_failed)?;
        tracing::debug!(%method, status = response.status().as_u16(), "the remote server answered");
        Ok(response)
    }

    /// Passes a message to the relay as one line, and removes what it answers from `unanswered`.
    fn deliver(&self, mut bytes: Vec<u8>, unanswered: Option<&mut Vec<Unanswered>>) {
        // In JSON a line break can only be white space, so a space means the same.
        for byte in &mut bytes {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
        bytes.truncate(bytes.trim_ascii_end().len());

        if let Some(unanswered) = unanswered {
            for message in message::messages_in(&bytes) {
                let Some(id) = message.response_id().map(RequestId::from_json) else { continue };
                let is_answered =
                    |request: &mut Unanswered| RequestId::from_json(&request.id) == id;
                for request in unanswered.extract_if(.., is_answered) {
                    self.record_response(&request.method, &message);
                }
            }
        }

        bytes.push(b'\n');
        if let Err(error) = (&self.to_relay).write_all(&bytes) {
            tracing::debug!(%error, "could not pass a message to the relay, which may have ended");
        }
    }

    /// Keeps what later requests need from the response to a request with `method`.
    fn record_response(&self, method: &str, response: &Message<'_>) {
        let result = || response.members.object("result");
        match method {
            "initialize" => {
                if let Some(version) = result().string("protocolVersion")
                    && let Ok(version) = HeaderValue::from_str(&version)
                {
                    self.state().session_headers.insert(VERSION_HEADER, version);
                }
            }
            "tools/list" => self.state().request_headers.record_tools(&result()),
            _ => {}
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_initialize(requests: &[Unanswered]) -> bool {
    requests.iter().any(|request| request.method == "initialize")
}

/// The JSON text of the error in `message`, if it does not say which request it is for.
fn error_without_id<'a>(message: &Message<'a>) -> Option<&'a str> {
    if message.id().is_some() {
        return None;
    }
    message.members.non_null("error")
}

async fn read_body(response: Response<Incoming>) -> Result<Vec<u8>, Refusal> {
    match Limited::new(response.into_body(), MAX_MESSAGE).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err(message::too_large(Side::Server)),
        Err(error) => Err(server_failed(error)),
    }
}

fn is_event_stream(response: &Response<Incoming>) -> bool {
    let Some(content_type) = response.headers().get(header::CONTENT_TYPE) else { return false };
    response.status().is_success()
        && content_type.as_bytes().to_ascii_lowercase().starts_with(b"text/event-stream")
}

fn server_failed(problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        Code::ServerFailed,
        format!("the server could not be used: {problem}"),
        "Check its URL, and try again.",
    )
}

fn status_refusal(status: StatusCode) -> Refusal {
    let remedy = match status.as_u16() {
        300..=399 => "Airlock follows no redirect. Give the final URL.",
        401 | 403 => "Give it a token with `--header`. Airlock does not sign in by OAuth.",
        404 => "Check its URL. If the session has expired, restart the server in your client.",
        _ => "Check its URL, and try again.",
    };
    Refusal::new(Code::ServerFailed, format!("the server answered with HTTP {status}"), remedy)
}
