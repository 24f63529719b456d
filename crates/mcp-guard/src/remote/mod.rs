//! Makes a server that speaks streamable HTTP look like one on a pair of pipes.

mod events;
mod exchange;
mod mirror;

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use proxy_core::{HttpClient, Target, UpstreamConnector};
use records::{Code, EgressPolicy, Host, Refusal};
use tokio::sync::mpsc::{Receiver, channel};
use tokio::task::{AbortHandle, JoinSet};

use self::exchange::Link;
use crate::relay::lines::{Lines, Next};
use crate::relay::message::{Id, Line};
use crate::{Ends, Reporter};

/// How long a notification, or the end of a session, may keep later messages waiting.
const PATIENCE: Duration = Duration::from_secs(10);

/// A server at a URL.
pub struct Remote {
    url: Uri,
    headers: HeaderMap,
    http: HttpClient,
}

impl Remote {
    /// `policy` says which hosts are denied, and how names are mapped. The URL's own host is allowed.
    pub fn new(
        url: &str,
        headers: &[(String, Vec<u8>)],
        policy: EgressPolicy,
        outside: UpstreamConnector,
    ) -> Result<Self, Refusal> {
        let unusable = |cause: &str, remedy| Refusal::new(Code::ConfigInvalid, cause, remedy);
        let (url, target) = parse(url).ok_or_else(|| {
            unusable(
                "--url is not an http or https URL with no password in it",
                "Correct it. Use `--header` for credentials.",
            )
        })?;
        let header = |(name, value): &(String, Vec<u8>)| {
            let mut value = HeaderValue::from_bytes(value).ok()?;
            value.set_sensitive(true);
            Some((name.parse::<HeaderName>().ok()?, value))
        };
        let headers: HeaderMap =
            headers.iter().map(header).collect::<Option<_>>().ok_or_else(|| {
                unusable(
                    "a header cannot be sent as it is",
                    "Write each as `Name: value`, on one line.",
                )
            })?;
        let http = HttpClient::new(target, url.scheme_str() == Some("https"), policy, outside)?;
        if !(headers.is_empty() || http.is_confidential()) {
            return Err(unusable(
                "a header would cross the network in cleartext",
                "Use an https URL.",
            ));
        }
        Ok(Self { url, headers, http })
    }

    /// Serves `ends` on threads of their own, until its input ends.
    pub fn serve(self, ends: Ends, reporter: Reporter) -> Result<(), Refusal> {
        let (sender, lines) = channel(1);
        let read = move || {
            let mut from = Lines::new(File::from(ends.from));
            while let Next::Line(line) = from.next() {
                _ = sender.blocking_send(line.to_vec());
            }
        };
        let link = Arc::new(Link::new(self, ends.to.into(), reporter));
        let started = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(
            |runtime| {
                std::thread::Builder::new().spawn(read)?;
                std::thread::Builder::new().spawn(move || runtime.block_on(dispatch(link, lines)))
            },
        );
        started.map(drop).map_err(Refusal::io("start the relay"))
    }
}

/// Requests run side by side. All else keeps its order, and so does `initialize`, which names the session.
async fn dispatch(link: Arc<Link>, mut lines: Receiver<Vec<u8>>) {
    let (mut requests, mut streams) = (JoinSet::new(), JoinSet::new());
    let mut by_id: HashMap<Id, (AbortHandle, bool)> = HashMap::new();
    while let Some(bytes) = lines.recv().await {
        while requests.try_join_next().is_some() {}
        by_id.retain(|_, (task, _)| !task.is_finished());
        let Some(first) = Line::parse(&bytes).and_then(|line| line.messages.into_iter().next())
        else {
            continue;
        };
        let (method, id) =
            (first.method.clone().unwrap_or_default(), first.request_id().map(Id::of));
        let cancelled = (method == "notifications/cancelled")
            .then(|| first.members.object("params").get("requestId"));
        let is_modern = link.is_modern(&first);
        // In the latest revision, hanging up is how a request is cancelled.
        if let Some((task, true)) = cancelled.flatten().and_then(|id| by_id.get(&Id::of(id))) {
            task.abort();
            continue;
        }
        let exchange = link.clone().post(bytes);
        match (&*method, id) {
            ("initialize", _) => exchange.await,
            ("subscriptions/listen", Some(id)) => {
                _ = by_id.insert(id, (streams.spawn(exchange), is_modern))
            }
            (_, Some(id)) => _ = by_id.insert(id, (requests.spawn(exchange), is_modern)),
            (_, None) => _ = tokio::time::timeout(PATIENCE, exchange).await,
        }
        if method == "notifications/initialized" {
            streams.spawn(link.clone().listen());
        }
    }
    while requests.join_next().await.is_some() {}
    streams.shutdown().await;
    _ = tokio::time::timeout(PATIENCE, link.end_session()).await;
}

fn parse(url: &str) -> Option<(Uri, Target)> {
    let url: Uri = url.parse().ok()?;
    let (host, port) = Host::from_authority(url.authority()?.as_str().as_bytes()).ok()?;
    let usual = [("http", 80), ("https", 443)]
        .into_iter()
        .find(|(scheme, _)| url.scheme_str() == Some(scheme))?;
    Some((url, Target { host, port: port.unwrap_or(usual.1) }))
}
