//! Makes a server that speaks streamable HTTP look like one on a pair of pipes.

pub(crate) mod events;
mod headers;
mod session;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use hyper::Uri;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use proxy_core::{HttpClient, Scheme, Target, UpstreamConnector};
use records::{Code, EgressPolicy, Host, Refusal};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use self::session::{HttpEndpoint, HttpSession};
use crate::lines::{LineReader, ReadLine};
use crate::message::{self, MAX_MESSAGE, RequestId};
use crate::pipes::PeerStreams;
use crate::settings::Reporter;

/// How long a notification may keep later messages waiting, and how long ending a session may take.
const SEND_TIMEOUT: Duration = Duration::from_secs(10);

/// An MCP server at a URL.
pub struct RemoteServer {
    endpoint: HttpEndpoint,
}

impl RemoteServer {
    /// `headers` go with every request. `policy` says which hosts are denied, and how names are
    /// mapped. The URL's own host is allowed.
    pub fn new(
        url: &str,
        headers: &[(String, Vec<u8>)],
        policy: EgressPolicy,
        connector: Arc<UpstreamConnector>,
    ) -> Result<Self, Refusal> {
        let Some((url, target)) = parse_url(url) else {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                "the server's URL is not an http or https URL with no password in it",
                "Correct it. Use `--header` for credentials.",
            ));
        };
        let Some(headers) = parse_headers(headers) else {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                "a header cannot be sent as it is",
                "Write each as `Name: value`, on one line.",
            ));
        };
        tracing::debug!(server = %target, headers = headers.len(), "using a remote server");

        let scheme = if url.scheme_str() == Some("https") { Scheme::Https } else { Scheme::Http };
        let client = HttpClient::new(target, scheme, policy, connector)?;
        if !headers.is_empty() && !client.is_confidential() {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                "a header would cross the network in cleartext",
                "Use an https URL.",
            ));
        }
        Ok(Self { endpoint: HttpEndpoint { url, headers, client } })
    }

    /// Acts as the server on the streams of a `relay`, on new threads, until its input ends.
    pub fn serve(self, relay: PeerStreams, reporter: Reporter) -> Result<(), Refusal> {
        let session = HttpSession::new(self.endpoint, relay.to.into(), reporter);
        spawn_threads(Arc::new(session), relay.from.into()).map_err(Refusal::io("start the relay"))
    }
}

fn spawn_threads(session: Arc<HttpSession>, from_relay: File) -> io::Result<()> {
    let (sender, receiver) = mpsc::channel(1);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    thread::Builder::new().spawn(move || read_lines(from_relay, &sender))?;
    thread::Builder::new().spawn(move || runtime.block_on(dispatch(session, receiver)))?;
    Ok(())
}

fn read_lines(from_relay: File, sender: &Sender<Vec<u8>>) {
    let mut lines = LineReader::new(from_relay, MAX_MESSAGE);
    while let ReadLine::Line(line) = lines.next_line() {
        if sender.blocking_send(line.to_vec()).is_err() {
            tracing::debug!("dropped a message, since the connection's thread has ended");
        }
    }
}

/// A request whose POST is under way.
struct InFlight {
    task: AbortHandle,
    /// In the latest revision a request is cancelled by hanging up, and not by a notification.
    is_cancelled_by_hangup: bool,
}

/// Posts each line to the server. Requests run side by side. Everything else keeps its order, and
/// so does `initialize`, since later requests need the session id that it returns.
async fn dispatch(session: Arc<HttpSession>, mut lines: Receiver<Vec<u8>>) {
    // At the end, requests are waited for, and streams, which never end, are dropped.
    let mut requests = JoinSet::new();
    let mut streams = JoinSet::new();
    let mut in_flight: HashMap<RequestId, InFlight> = HashMap::new();

    while let Some(line) = lines.recv().await {
        while requests.try_join_next().is_some() {}
        in_flight.retain(|_, request| !request.task.is_finished());

        let Some(first) = message::messages_in(&line).into_iter().next() else { continue };
        let method = first.method.clone().unwrap_or_default();
        if method == "notifications/cancelled"
            && let Some(cancelled) = first.params().get("requestId")
            && let Some(request) = in_flight.get(&RequestId::from_json(cancelled))
            && request.is_cancelled_by_hangup
        {
            request.task.abort();
            continue;
        }

        let id = first.request_id().map(RequestId::from_json);
        let is_cancelled_by_hangup = session.is_of_latest_revision(&first);
        let post = Arc::clone(&session).post(line);
        if method == "initialize" {
            post.await;
        } else if let Some(id) = id {
            let tasks = if method == "subscriptions/listen" { &mut streams } else { &mut requests };
            in_flight.insert(id, InFlight { task: tasks.spawn(post), is_cancelled_by_hangup });
        } else if timeout(SEND_TIMEOUT, post).await.is_err() {
            tracing::debug!(method, "the server did not take a message in time");
        }

        if method == "notifications/initialized" {
            streams.spawn(Arc::clone(&session).listen());
        }
    }

    while requests.join_next().await.is_some() {}
    streams.shutdown().await;
    if timeout(SEND_TIMEOUT, session.close()).await.is_err() {
        tracing::debug!("the server did not end the session in time");
    }
}

/// Parses an http or https URL that has no user name or password.
fn parse_url(url: &str) -> Option<(Uri, Target)> {
    let url: Uri = url.parse().ok()?;
    let (host, port) = Host::from_authority(url.authority()?.as_str().as_bytes()).ok()?;
    let default_port = match url.scheme_str()? {
        "http" => 80,
        "https" => 443,
        _ => return None,
    };
    Some((url, Target { host, port: port.unwrap_or(default_port) }))
}

/// Each value is marked as sensitive, since these headers usually hold credentials.
fn parse_headers(headers: &[(String, Vec<u8>)]) -> Option<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let mut value = HeaderValue::from_bytes(value).ok()?;
        value.set_sensitive(true);
        map.append(name.parse::<HeaderName>().ok()?, value);
    }
    Some(map)
}
