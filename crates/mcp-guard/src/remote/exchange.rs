//! One request to a remote server, and the messages that come back for it.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use records::{Code, Refusal};

use super::Remote;
use super::events::Events;
use super::mirror::Mirror;
use crate::relay::message::{self, Id, Line, Message};
use crate::{MAX_MESSAGE, Reporter};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// How often in a row a stream is opened again without anything having come of it.
const MAX_RETRIES: u32 = 5;

pub(super) struct Link {
    remote: Remote,
    to_relay: File,
    reporter: Reporter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What `initialize` settled, in revisions that have it.
    session: HeaderMap,
    mirror: Mirror,
}

/// The requests of one POST that are still to be answered, with their methods.
type Awaited = Vec<(String, String)>;

impl Link {
    pub(super) fn new(remote: Remote, to_relay: File, reporter: Reporter) -> Self {
        Self { remote, to_relay, reporter, state: Mutex::default() }
    }

    pub(super) fn is_modern(&self, message: &Message<'_>) -> bool {
        !self.state().mirror.headers(message).is_empty()
    }

    /// Every request in `bytes` gets an answer, if only an error.
    pub(super) async fn post(self: Arc<Self>, bytes: Vec<u8>) {
        let messages = Line::parse(&bytes).map(|line| line.messages).unwrap_or_default();
        let awaited = messages
            .iter()
            .filter_map(|it| Some((it.request_id()?.to_owned(), it.method.clone()?)));
        let mut awaited: Awaited = awaited.collect();
        let mut headers =
            messages.first().map(|first| self.state().mirror.headers(first)).unwrap_or_default();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if awaited.iter().any(|(_, method)| method == "initialize") {
            self.state().session.clear();
        }
        let body = Bytes::copy_from_slice(bytes.trim_ascii_end());
        let outcome = self.exchange(headers, body, &mut awaited).await;
        let refusal = outcome.inspect_err(|refusal| (self.reporter)(&refusal.to_string())).err();
        let refusal = refusal.unwrap_or_else(|| failed("it ended its response without an answer"));
        awaited.iter().for_each(|(id, _)| {
            self.deliver(message::error(Some(id), &refusal).into(), &mut Vec::new())
        });
    }

    /// Carries what the server says unasked, in revisions that have a stream for that.
    pub(super) async fn listen(self: Arc<Self>) {
        let _ = self.follow(None, &mut Events::default(), None).await;
    }

    pub(super) async fn end_session(&self) {
        if self.state().session.contains_key(SESSION) {
            let _ = self.send(Method::DELETE, HeaderMap::new(), Bytes::new()).await;
        }
    }

    async fn exchange(
        &self,
        headers: HeaderMap,
        body: Bytes,
        awaited: &mut Awaited,
    ) -> Result<(), Refusal> {
        let response = self.send(Method::POST, headers, body).await?;
        let status = response.status();
        if let Some(id) = response
            .headers()
            .get(SESSION)
            .filter(|_| awaited.iter().any(|it| it.1 == "initialize"))
        {
            self.state().session.insert(SESSION, id.clone());
        }
        if is_stream(&response) && !awaited.is_empty() {
            return self.follow(Some(response), &mut Events::default(), Some(awaited)).await;
        }
        let body = http_body_util::Limited::new(response.into_body(), MAX_MESSAGE).collect().await;
        let body = body.map(|body| Vec::from(body.to_bytes())).map_err(|error| {
            match error.is::<http_body_util::LengthLimitError>() {
                true => message::too_large("server"),
                false => failed(error),
            }
        })?;
        // An error may come without the id that it is for, and a client falls back by its code.
        let line = Line::parse(&body).and_then(|line| line.messages.into_iter().next());
        let unaddressed =
            line.as_ref().filter(|it| it.id().is_none()).and_then(|it| it.members.value("error"));
        match (unaddressed, awaited.first()) {
            (Some(error), Some((id, _))) if status != StatusCode::UNAUTHORIZED => {
                self.deliver(
                    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#).into(),
                    awaited,
                );
            }
            (None, _) if line.is_some() => self.deliver(body, awaited),
            _ if status.is_success() => {}
            _ => return Err(refused_with(status)),
        }
        Ok(())
    }

    /// Reads events until nothing is `awaited`, or for ever. A stream that breaks off is resumed.
    async fn follow(
        &self,
        mut response: Option<Response<Incoming>>,
        events: &mut Events,
        mut awaited: Option<&mut Awaited>,
    ) -> Result<(), Refusal> {
        let mut retries = 0;
        while retries <= MAX_RETRIES {
            let resume = events.last_id.as_ref().and_then(|id| id.parse().ok());
            let headers = resume
                .map(|id| (HeaderName::from_static("last-event-id"), id))
                .into_iter()
                .collect();
            let opened = match response.take() {
                Some(response) => Ok(response),
                None => self.send(Method::GET, headers, Bytes::new()).await,
            };
            if let Ok(opened) = opened {
                let status = opened.status();
                let mut body = is_stream(&opened)
                    .then(|| opened.into_body())
                    .ok_or_else(|| refused_with(status))?;
                while let Some(Ok(frame)) = body.frame().await {
                    retries = 0;
                    for data in events.push(frame.data_ref().map_or(&[], |data| data)) {
                        self.deliver(data, awaited.as_deref_mut().unwrap_or(&mut Vec::new()));
                    }
                    if awaited.as_ref().is_some_and(|awaited| awaited.is_empty()) {
                        return Ok(());
                    } else if events.size() > MAX_MESSAGE {
                        return Err(message::too_large("server"));
                    }
                }
            }
            if awaited.is_some() && events.last_id.is_none() {
                break;
            }
            events.restart();
            let pause = events.retry.unwrap_or(Duration::from_millis(250 << retries));
            tokio::time::sleep(pause.clamp(Duration::from_millis(50), Duration::from_secs(60)))
                .await;
            retries += 1;
        }
        Ok(())
    }

    async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Refusal> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (method, self.remote.url.clone());
        let all = request.headers_mut();
        all.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        all.insert(header::USER_AGENT, HeaderValue::from_static("airlock"));
        [self.remote.headers.clone(), self.state().session.clone(), headers]
            .into_iter()
            .for_each(|more| all.extend(more));
        self.remote.http.send(request).await.map_err(failed)
    }

    /// Passes a message on as one line, and takes note of what it answers.
    fn deliver(&self, mut bytes: Vec<u8>, awaited: &mut Awaited) {
        // In JSON they can only be white space.
        bytes.iter_mut().filter(|byte| b"\r\n".contains(byte)).for_each(|byte| *byte = b' ');
        bytes.truncate(bytes.trim_ascii_end().len());
        for message in Line::parse(&bytes).into_iter().flat_map(|line| line.messages) {
            let is_answered =
                |(id, _): &mut (String, _)| message.response_id().map(Id::of) == Some(Id::of(id));
            for (_, method) in awaited.extract_if(.., is_answered) {
                let result = || message.members.object("result");
                match &*method {
                    "initialize" => {
                        let version = result()
                            .string("protocolVersion")
                            .and_then(|version| version.parse().ok());
                        self.state()
                            .session
                            .extend(version.map(|version: HeaderValue| (VERSION, version)));
                    }
                    "tools/list" => self.state().mirror.learn(&result()),
                    _ => {}
                }
            }
        }
        bytes.push(b'\n');
        let _ = (&self.to_relay).write_all(&bytes);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_stream(response: &Response<Incoming>) -> bool {
    let kind = response
        .headers()
        .get(header::CONTENT_TYPE)
        .map(|kind| kind.as_bytes().to_ascii_lowercase());
    response.status().is_success()
        && kind.is_some_and(|kind| kind.starts_with(b"text/event-stream"))
}

fn failed(problem: impl std::fmt::Display) -> Refusal {
    Refusal::new(
        Code::ServerFailed,
        format!("the server could not be used: {problem}"),
        "Check its URL, and try again.",
    )
}

fn refused_with(status: StatusCode) -> Refusal {
    let remedy = match status.as_u16() {
        300..=399 => "Airlock follows no redirect. Give the final URL.",
        401 | 403 => "Give it a token with `--header`. Airlock does not sign in by OAuth.",
        404 => "Check its URL. If the session has expired, restart the server in your client.",
        _ => "Check its URL, and try again.",
    };
    Refusal::new(Code::ServerFailed, format!("the server answered with HTTP {status}"), remedy)
}
