//! Checks a proxy's health by sending a real request through it.
//!
//! These functions block, so call them from plain threads only.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use proxy_core::SystemProxy;

use crate::journal::Journal;

/// This many failed probes in a row mean that the proxy is down.
pub(crate) const FAILURE_THRESHOLD: u32 = 3;

const TIMEOUT: Duration = Duration::from_millis(600);
const SHORT_TIMEOUT: Duration = Duration::from_millis(150);
/// A worker's whole response is shorter than this.
const RESPONSE_LIMIT: usize = 1024;

/// What a probe found at an address.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Response {
    /// A worker answered, of the takeover with this instance id.
    Airlock(String),
    /// Another program answered.
    Other,
    /// Something listens there, but sent nothing in time.
    Silent,
    /// Nothing listens there.
    Refused,
}

pub(crate) fn probe(address: SocketAddr) -> Response {
    probe_within(address, TIMEOUT)
}

/// Probes a port on loopback.
pub(crate) fn probe_port(port: u16) -> Response {
    probe(loopback(port))
}

/// Whether this takeover's own worker answers. Anything else, whatever its cause, is a failure.
pub(crate) fn worker_answers(journal: &Journal) -> bool {
    worker_answers_within(journal, TIMEOUT)
}

/// Like [`worker_answers`] with a shorter timeout, for when the user may be offline meanwhile.
pub(crate) fn worker_answers_promptly(journal: &Journal) -> bool {
    worker_answers_within(journal, SHORT_TIMEOUT)
}

/// Whether this takeover's worker fails [`FAILURE_THRESHOLD`] probes in a row.
pub(crate) fn worker_is_down(journal: &Journal) -> bool {
    (0..FAILURE_THRESHOLD).all(|_| !worker_answers(journal))
}

pub(crate) fn loopback(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

fn worker_answers_within(journal: &Journal, timeout: Duration) -> bool {
    let response = probe_within(loopback(journal.port), timeout);
    matches!(response, Response::Airlock(instance) if instance == journal.instance)
}

fn probe_within(address: SocketAddr, timeout: Duration) -> Response {
    // What arrived before an error or the timeout still tells who is there.
    let mut received = Vec::new();
    if let Err(error) = exchange(address, timeout, &mut received) {
        tracing::trace!(%address, %error, "a probe did not complete");
        if error.kind() == ErrorKind::ConnectionRefused {
            return Response::Refused;
        }
    }
    match String::from_utf8_lossy(&received).split_once("\r\n\r\nairlock ") {
        Some((_, instance)) => Response::Airlock(instance.into()),
        None if received.is_empty() => Response::Silent,
        None => Response::Other,
    }
}

/// Sends the probe's request, and adds the start of the response to `received`.
fn exchange(address: SocketAddr, timeout: Duration, received: &mut Vec<u8>) -> io::Result<()> {
    let deadline = Instant::now() + timeout;
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;

    let host = SystemProxy::PROBE_HOST;
    let request =
        format!("GET http://{host}/ HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes())?;

    let mut buffer = [0; RESPONSE_LIMIT];
    while received.len() < RESPONSE_LIMIT {
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut buffer) {
            Ok(0) => break,
            Ok(length) => received.extend(buffer.iter().take(length)),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
