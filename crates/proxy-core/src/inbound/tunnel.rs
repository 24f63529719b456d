//! Carries one connection to an allowed host, once its first bytes agree about the host.
//!
//! Many sites share one address, and tell their clients apart by the TLS server name or the Host
//! header. Without this check, a tunnel to an allowed site would reach all of its neighbours.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use records::Host;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::origin;
use super::sniff::{Sniffed, sniff};
use super::state::ProxyState;
use crate::client::Client;
use crate::policy::{Denial, Failure, HTTP_PORT, HTTPS_PORT, Reason, Target};
use crate::upstream::Upstream;
use crate::{http, splice};

/// How long an unfinished first line is held back, in case it becomes an HTTP request.
const PARTIAL_LINE_DELAY: Duration = Duration::from_millis(200);
/// How long a refused client has to show which protocol it would understand.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A TLS record that holds a fatal `access_denied` alert.
const TLS_ACCESS_DENIED: &[u8] = &[0x15, 3, 3, 0, 2, 2, 49];
/// How much is read at a time while the protocol is unknown.
const READ_SIZE: usize = 4096;

/// What has passed on a connection by the time that its protocol is known.
struct Preamble {
    /// All that the client has sent.
    bytes: Vec<u8>,
    sniffed: Sniffed,
    /// How many of the bytes have been passed on to the server already.
    forwarded: usize,
    server_spoke: bool,
}

/// What to do with a connection.
#[derive(Debug)]
enum Action {
    /// Parse its HTTP/1 requests, and check each.
    ServeHttp1,
    /// Intercept its HTTP/2, which has no TLS.
    InterceptHttp2,
    /// Intercept its TLS.
    InterceptTls,
    /// Pass its bytes through untouched.
    Tunnel,
    Deny(Reason),
    /// The client left without sending anything.
    Close,
}

/// Serves a client that connected to a synthetic or an allowed address, unaware of any proxy.
pub(crate) async fn serve_transparent(
    state: Arc<ProxyState>,
    mut client: Client,
    target: Target,
) -> io::Result<()> {
    match state.gate.admit_tunnel(&target).await {
        Ok(upstream) => run(state, client, upstream, target).await,
        Err(failure) => refuse(&mut client, Vec::new(), &failure).await,
    }
}

/// Serves a client that has been admitted to `target`.
///
/// With no `upstream` yet, the client must speak first, and what it says decides how to connect.
pub(super) async fn run(
    state: Arc<ProxyState>,
    client: Client,
    upstream: Option<Upstream>,
    target: Target,
) -> io::Result<()> {
    state.gate.until_closed(&target, carry(state.clone(), client, upstream, target.clone())).await
}

async fn carry(
    state: Arc<ProxyState>,
    mut client: Client,
    mut upstream: Option<Upstream>,
    target: Target,
) -> io::Result<()> {
    let preamble = read_preamble(&mut client, upstream.as_mut()).await?;
    let gate = &state.gate;
    let is_routed = gate.is_routed(&target);
    let action = if is_routed {
        action_for_routed(&preamble, &target, upstream.as_ref())
    } else {
        action_for_unrouted(&preamble, &target, upstream.as_ref())
    };
    debug!(
        host = gate.redact(&target.host),
        port = target.port,
        ?action,
        "read a tunnel's first bytes"
    );

    // The HTTP servers are boxed, so that a plain tunnel's task does not need room for them.
    let connected = match action {
        Action::Close => return Ok(()),
        Action::ServeHttp1 => {
            // A routed request takes its connection from the pool.
            if is_routed {
                upstream = None;
            }
            client.put_back(preamble.bytes);
            return Box::pin(origin::serve_cleartext_http1(state, client, target, upstream)).await;
        }
        Action::InterceptHttp2 => {
            client.put_back(preamble.bytes);
            return Box::pin(origin::serve_cleartext_http2(state, client, target)).await;
        }
        Action::InterceptTls => {
            drop(upstream);
            client.put_back(preamble.bytes);
            return Box::pin(origin::serve_tls(state, client, target)).await;
        }
        Action::Deny(reason) => {
            drop(upstream);
            Err(gate.deny(Denial::new(&target, reason)))
        }
        Action::Tunnel => match upstream {
            Some(upstream) => Ok(upstream),
            None => gate.connect(&target).await,
        },
    };

    match connected {
        Ok(upstream) => {
            client.put_back(preamble.unforwarded().to_vec());
            // A tunnel can last for hours, and need not keep this buffer.
            drop(preamble);
            splice::join(client, upstream).await
        }
        Err(failure) => refuse(&mut client, preamble.bytes, &failure).await,
    }
}

fn action_for_unrouted(
    preamble: &Preamble,
    target: &Target,
    upstream: Option<&Upstream>,
) -> Action {
    match &preamble.sniffed {
        Sniffed::Http if preamble.can_be_replayed() => Action::ServeHttp1,
        Sniffed::PartialLine if preamble.bytes.is_empty() && upstream.is_none() => Action::Close,
        sniffed => match check_server_name(sniffed, target) {
            Ok(()) => Action::Tunnel,
            Err(reason) => Action::Deny(reason),
        },
    }
}

/// A routed host's TLS and HTTP are always intercepted or denied. Only what is plainly another
/// protocol, on a port that is not the route's own, gets past the route.
///
/// There is no `upstream` yet on the route's own port.
fn action_for_routed(preamble: &Preamble, target: &Target, upstream: Option<&Upstream>) -> Action {
    let can_intercept = preamble.can_be_replayed();
    let names_other_host = check_server_name(&preamble.sniffed, target) == Err(Reason::OtherName);
    match preamble.sniffed {
        Sniffed::Http if can_intercept => Action::ServeHttp1,
        Sniffed::Http2 if can_intercept => Action::InterceptHttp2,
        Sniffed::Tls(_) if can_intercept && !names_other_host => Action::InterceptTls,
        Sniffed::Tls(_) | Sniffed::Http2 => Action::Deny(Reason::OtherName),
        Sniffed::PartialLine if preamble.bytes.is_empty() && upstream.is_none() => Action::Close,
        _ if upstream.is_none() => Action::Deny(Reason::Unnamed),
        _ => action_for_unrouted(preamble, target, upstream),
    }
}

/// Whether a connection that began so may go on untouched.
fn check_server_name(sniffed: &Sniffed, target: &Target) -> Result<(), Reason> {
    let target_is_a_name = matches!(target.host, Host::Name(_));
    match sniffed {
        Sniffed::Tls(Some(server_name)) => match Host::from_wire(server_name.as_bytes()) {
            Ok(host) if host == target.host => Ok(()),
            _ => Err(Reason::OtherName),
        },
        // Database drivers often send no name, and gRPC often skips TLS, but not on the web's ports.
        Sniffed::Tls(None) if target_is_a_name && target.port == HTTPS_PORT => Err(Reason::Unnamed),
        Sniffed::Http2 if target.port == HTTP_PORT => Err(Reason::Unnamed),
        // A request that was partly passed on can no longer be handed to the HTTP parser.
        Sniffed::Http => Err(Reason::Unnamed),
        Sniffed::PartialTls | Sniffed::Unreadable => Err(Reason::Unnamed),
        Sniffed::Tls(None) | Sniffed::Http2 | Sniffed::PartialLine | Sniffed::Other => Ok(()),
    }
}

impl Preamble {
    /// Whether nothing has passed between the client and the server yet, so that the proxy can
    /// still serve the connection from its first byte.
    fn can_be_replayed(&self) -> bool {
        self.forwarded == 0 && !self.server_spoke
    }

    fn unforwarded(&self) -> &[u8] {
        self.bytes.get(self.forwarded..).unwrap_or_default()
    }
}

/// Reads until the client's protocol is known, or it has no more to say.
///
/// Meanwhile the two sides must not be left waiting for each other. Whatever the server says is
/// passed on at once, and a line that the client does not finish is passed on after a delay.
async fn read_preamble(
    client: &mut Client,
    mut upstream: Option<&mut Upstream>,
) -> io::Result<Preamble> {
    let mut preamble = Preamble {
        bytes: Vec::new(),
        sniffed: Sniffed::PartialLine,
        forwarded: 0,
        server_spoke: false,
    };
    let mut from_server = Vec::with_capacity(READ_SIZE);
    let mut server_may_speak = upstream.is_some();

    while matches!(preamble.sniffed, Sniffed::PartialLine | Sniffed::PartialTls) {
        let is_holding_a_line = upstream.is_some()
            && preamble.sniffed == Sniffed::PartialLine
            && !preamble.unforwarded().is_empty();
        // Once part of the line has gone, holding back the rest would gain nothing.
        let delay = if preamble.forwarded == 0 { PARTIAL_LINE_DELAY } else { Duration::ZERO };
        preamble.bytes.reserve(READ_SIZE);

        tokio::select! {
            length = client.read_buf(&mut preamble.bytes) => {
                if length? == 0 {
                    break;
                }
                preamble.sniffed = sniff(&preamble.bytes);
            }
            length = read_from_server(upstream.as_deref_mut(), &mut from_server),
                if server_may_speak => {
                preamble.server_spoke = true;
                server_may_speak = length? > 0;
                client.write_all(&from_server).await?;
                from_server.clear();
                if server_may_speak {
                    client.flush().await?;
                } else {
                    client.shutdown().await?;
                }
            }
            () = sleep(delay), if is_holding_a_line => {
                if let Some(upstream) = &mut upstream {
                    upstream.write_all(preamble.unforwarded()).await?;
                }
                preamble.forwarded = preamble.bytes.len();
            }
        }
    }
    Ok(preamble)
}

async fn read_from_server(
    upstream: Option<&mut Upstream>,
    buffer: &mut Vec<u8>,
) -> io::Result<usize> {
    upstream.ok_or(io::ErrorKind::NotConnected)?.read_buf(buffer).await
}

/// Tells a client of a failure in its own protocol, if that has a way to say it. `bytes` is what the
/// client has sent so far.
async fn refuse(client: &mut Client, mut bytes: Vec<u8>, failure: &Failure) -> io::Result<()> {
    let refusing = async {
        while sniff(&bytes) == Sniffed::PartialLine {
            if client.read_buf(&mut bytes).await? == 0 {
                break;
            }
        }
        match (sniff(&bytes), failure) {
            (Sniffed::Http, _) => client.write_all(&http::raw_failure_response(failure)).await?,
            (Sniffed::Tls(_) | Sniffed::PartialTls, Failure::Denied(_)) => {
                client.write_all(TLS_ACCESS_DENIED).await?;
            }
            _ => return Ok(()),
        }

        // Closing with input unread would reset the connection, and could discard the answer.
        client.shutdown().await?;
        tokio::io::copy(client, &mut tokio::io::sink()).await?;
        Ok(())
    };
    timeout(REFUSAL_TIMEOUT, refusing).await?
}
