//! The way to the internet: directly or through the company's proxy, and whom to trust there.

mod client;
mod company;
mod stream;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::HeaderMap;
use records::{EgressPolicy, Host};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

pub use self::client::HttpClient;
pub use self::company::CompanyProxy;
pub(crate) use self::stream::Upstream;
use crate::gate::Failure;
use crate::verdict::{Allowed, Denial, Reason};

/// How long one address has to itself before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

/// What the proxies of one session share.
#[derive(Debug)]
pub struct UpstreamConnector {
    /// For port 80 and plain HTTP, then for the rest.
    proxies: [Option<CompanyProxy>; 2],
    roots: Vec<CertificateDer<'static>>,
    tls: OnceLock<Option<ClientConfig>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Tunnel,
    /// Company proxies often refuse `CONNECT` to port 80, and expect the request itself.
    PlainHttp,
}

impl UpstreamConnector {
    /// `roots` verify the hosts that are intercepted, and a company proxy that speaks TLS.
    pub fn new(
        http: Option<CompanyProxy>,
        https: Option<CompanyProxy>,
        roots: Vec<CertificateDer<'static>>,
    ) -> Self {
        Self { proxies: [http, https], roots, tls: OnceLock::new() }
    }

    pub(crate) fn has_proxy(&self) -> bool {
        self.proxies.iter().any(Option::is_some)
    }

    pub(crate) async fn dial(
        &self,
        policy: &EgressPolicy,
        allowed: &Allowed,
        purpose: Purpose,
    ) -> Result<(Upstream, Option<HeaderMap>), Failure> {
        let target = allowed.target();
        let unreachable = |error| Failure::Unreachable(target.clone(), error);
        let [http, https] = &self.proxies;
        let proxy = if purpose == Purpose::PlainHttp || target.port == 80 { http } else { https };
        let proxy = proxy.as_ref().filter(|proxy| !proxy.is_bypassed_for(target));
        let (proxy, destination) = match (proxy, allowed.address()) {
            // A proxy that runs on this machine would take it for this machine.
            (Some(_), Err(name)) if name == "localhost" || name.ends_with(".localhost") => {
                return Err(Failure::Denied(Denial::new(
                    target,
                    Reason::Private(target.host.clone()),
                )));
            }
            (Some(proxy), Err(name)) => (proxy, format!("{name}:{}", target.port)),
            (Some(proxy), Ok(address)) if !address.is_loopback() => {
                (proxy, allowed.vet(policy, address).map_err(Failure::Denied)?.to_string())
            }
            _ => return Ok((Upstream::Tcp(direct(policy, allowed).await?), None)),
        };
        let stream = proxy.connect(self).await.map_err(unreachable)?;
        if purpose == Purpose::PlainHttp && allowed.address() == target_address(&target.host) {
            return Ok((stream, Some(proxy.headers())));
        }
        Ok((proxy.tunnel(stream, &destination).await.map_err(unreachable)?, None))
    }

    /// Speaks TLS over `stream`, and verifies that the other end is `host`.
    pub(crate) async fn secure(
        &self,
        stream: Upstream,
        host: &Host,
        protocols: &[&[u8]],
    ) -> io::Result<Upstream> {
        let build = || {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.roots.iter().cloned());
            let builder = ClientConfig::builder_with_provider(crate::intercept::provider());
            Some(
                builder
                    .with_safe_default_protocol_versions()
                    .ok()?
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            )
        };
        let mut config = self.tls.get_or_init(build).clone().ok_or(io::ErrorKind::Unsupported)?;
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.to_vec()).collect();
        let name = match target_address(host) {
            Ok(address) => ServerName::from(address),
            Err(name) => ServerName::try_from(name.to_owned()).map_err(io::Error::other)?,
        };
        let secured = TlsConnector::from(Arc::new(config)).connect(name, stream.buffered()).await?;
        Ok(Upstream::Tls(Box::new(secured)))
    }
}

fn target_address(host: &Host) -> Result<IpAddr, &str> {
    match host {
        Host::Address(address) => Ok(*address),
        Host::Name(name) => Err(name.as_str()),
    }
}

/// Resolves once, and dials only the addresses that it has checked.
async fn direct(policy: &EgressPolicy, allowed: &Allowed) -> Result<TcpStream, Failure> {
    let unreachable = |error| Failure::Unreachable(allowed.target().clone(), error);
    let (mut vetted, mut denial) = (Vec::new(), None);
    for address in resolve(allowed.address()).await.map_err(unreachable)? {
        match allowed.vet(policy, address) {
            Ok(address) => vetted.push(address),
            Err(refused) => denial = Some(refused),
        }
    }
    match denial {
        Some(denial) if vetted.is_empty() => Err(Failure::Denied(denial)),
        _ => first_to_answer(vetted).await.map_err(unreachable),
    }
}

/// To any address that `host` has. Only for a host that the user chose, and never a sandbox.
pub(crate) async fn connect_to(host: &Host, port: u16) -> io::Result<TcpStream> {
    let addresses = resolve(target_address(host)).await?;
    first_to_answer(addresses.into_iter().map(|ip| (ip, port).into()).collect()).await
}

async fn resolve(host: Result<IpAddr, &str>) -> io::Result<Vec<IpAddr>> {
    match host {
        Ok(address) => Ok(vec![address]),
        Err(name) => {
            Ok(tokio::net::lookup_host((name, 0)).await?.map(|found| found.ip()).collect())
        }
    }
}

async fn first_to_answer(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut last_error = io::ErrorKind::AddrNotAvailable.into();
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Some(Ok(Err(error)))) => last_error = error,
            Ok(None) => return Err(last_error),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}
