//! Resolves a host, and opens a TCP connection to it.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use records::EgressPolicy;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::trace;

use crate::policy::{Allowed, Endpoint, Failure, Target};

/// How long a lookup and a connection may take together.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_secs(30);

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

/// Connects to an allowed target. It resolves the name once, and dials only those addresses that it
/// has checked, so a name server cannot swap in another afterwards.
pub(super) async fn connect_checked(
    policy: &EgressPolicy,
    allowed: &Allowed,
) -> Result<TcpStream, Failure> {
    let unreachable = |error| Failure::Unreachable(allowed.target().clone(), error);

    let mut checked = Vec::new();
    let mut last_denial = None;
    for address in resolve(allowed.endpoint()).await.map_err(unreachable)? {
        match allowed.check_address(policy, address) {
            Ok(address) => checked.push(address),
            Err(denial) => {
                trace!(%address, reason = %denial.reason, "not dialling one of a host's addresses");
                last_denial = Some(denial);
            }
        }
    }

    match last_denial {
        Some(denial) if checked.is_empty() => Err(Failure::Denied(denial)),
        _ => connect_to_any(checked).await.map_err(unreachable),
    }
}

/// Connects to any address that `target` has, even a private one. This is only for a host that the
/// user chose, and never for one that a sandbox asked for.
pub(crate) async fn connect_unchecked(target: &Target) -> io::Result<TcpStream> {
    let addresses = resolve(Endpoint::from(&target.host)).await?;
    connect_to_any(addresses.into_iter().map(|ip| (ip, target.port).into()).collect()).await
}

async fn resolve(endpoint: Endpoint<'_>) -> io::Result<Vec<IpAddr>> {
    match endpoint {
        Endpoint::Address(address) => Ok(vec![address]),
        Endpoint::Name(name) => {
            let found = tokio::net::lookup_host((name, 0)).await?;
            Ok(found.map(|address| address.ip()).collect())
        }
    }
}

/// Tries the addresses in order, with the attempts overlapping, and returns the first to connect.
pub(super) async fn connect_to_any(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        if let Some(address) = untried.next() {
            trace!(%address, "dialling");
            attempts.spawn(TcpStream::connect(address));
        }
        let Ok(finished) = timeout(ATTEMPT_DELAY, attempts.join_next()).await else {
            // The attempts so far are slow, so the next one starts beside them.
            continue;
        };
        match finished {
            Some(Ok(Ok(stream))) => {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
            Some(Ok(Err(error))) => last_error = error,
            Some(Err(error)) => trace!(%error, "an attempt to connect did not run to its end"),
            None => return Err(last_error),
        }
    }
}
