//! Chooses how to reach an allowed target, and verifies the servers that Airlock speaks TLS to.

use std::io;
use std::sync::{Arc, OnceLock};

use hyper::HeaderMap;
use records::{EgressPolicy, Host};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use tracing::{debug, trace};

use super::proxy::{Protocol, UpstreamProxy};
use super::stream::Upstream;
use super::tcp::{connect_checked, connect_unchecked};
use crate::policy::{Allowed, Denial, Endpoint, Failure, HTTP_PORT, Reason, Target};
use crate::tls;

/// Opens connections to the internet. The proxies of one session share it.
#[derive(Debug)]
pub struct UpstreamConnector {
    /// The upstream proxy for port 80 and for plain HTTP requests.
    http_proxy: Option<UpstreamProxy>,
    /// The upstream proxy for everything else.
    https_proxy: Option<UpstreamProxy>,
    roots: Vec<CertificateDer<'static>>,
    /// It is built on first use, because parsing the roots takes time and many sessions never need it.
    tls_config: OnceLock<Result<ClientConfig, rustls::Error>>,
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// A stream of bytes to the server.
    Tunnel,
    /// Plain HTTP requests. Upstream proxies often refuse `CONNECT` to port 80, and expect to be
    /// sent the request itself.
    PlainHttp,
}

/// A new connection.
pub(crate) struct Dialled {
    pub(crate) stream: Upstream,
    /// Set if the stream ends at the upstream proxy and not at the server: the headers that each
    /// request then needs. That happens only for [`Purpose::PlainHttp`].
    pub(crate) proxy_headers: Option<HeaderMap>,
}

impl UpstreamConnector {
    /// `roots` verify the hosts that are intercepted, and an upstream proxy that speaks TLS.
    pub fn new(
        http_proxy: Option<UpstreamProxy>,
        https_proxy: Option<UpstreamProxy>,
        roots: Vec<CertificateDer<'static>>,
    ) -> Self {
        Self { http_proxy, https_proxy, roots, tls_config: OnceLock::new() }
    }

    pub(crate) fn has_proxy(&self) -> bool {
        self.http_proxy.is_some() || self.https_proxy.is_some()
    }

    /// Connects to an allowed target. This can still be denied, for the address that it leads to.
    pub(crate) async fn dial(
        &self,
        policy: &EgressPolicy,
        allowed: &Allowed,
        purpose: Purpose,
    ) -> Result<Dialled, Failure> {
        let target = allowed.target();
        let Some(proxy) = self.proxy_for(allowed, purpose) else {
            let stream = Upstream::Tcp(connect_checked(policy, allowed).await?);
            return Ok(Dialled { stream, proxy_headers: None });
        };
        let destination = destination_for_proxy(policy, allowed).map_err(Failure::Denied)?;

        trace!(proxy = %proxy.address(), "connecting through the upstream proxy");
        let unreachable = |error| Failure::Unreachable(target.clone(), error);
        let mut stream = self.connect_to_proxy(proxy).await.map_err(|error| {
            unreachable(io::Error::other(format!("the upstream proxy: {error}")))
        })?;

        // The proxy would resolve the name in a plain request by itself. So a host that the user
        // has mapped to an address needs a tunnel to that address.
        let is_remapped = allowed.endpoint() != Endpoint::from(&target.host);
        if purpose == Purpose::PlainHttp && !is_remapped && proxy.protocol() != Protocol::Socks5 {
            return Ok(Dialled { stream, proxy_headers: Some(proxy.request_headers()) });
        }
        proxy.open_tunnel(&mut stream, &destination).await.map_err(unreachable)?;
        Ok(Dialled { stream, proxy_headers: None })
    }

    /// Speaks TLS over `stream`, and verifies that the other end is `host`.
    pub(crate) async fn start_tls(
        &self,
        stream: Upstream,
        host: &Host,
        alpn_protocols: &[&[u8]],
    ) -> io::Result<Upstream> {
        let mut config =
            self.tls_config.get_or_init(|| self.build_tls_config()).clone().map_err(|error| {
                debug!(%error, "could not set up TLS");
                io::ErrorKind::Unsupported
            })?;
        config.alpn_protocols = alpn_protocols.iter().map(|protocol| protocol.to_vec()).collect();

        let server_name = match Endpoint::from(host) {
            Endpoint::Address(address) => ServerName::from(address),
            Endpoint::Name(name) => {
                ServerName::try_from(name.to_owned()).map_err(io::Error::other)?
            }
        };
        let connector = TlsConnector::from(Arc::new(config));
        let tls = connector.connect(server_name, stream.buffered()).await.map_err(with_remedy)?;
        Ok(Upstream::Tls(Box::new(tls)))
    }

    fn build_tls_config(&self) -> Result<ClientConfig, rustls::Error> {
        let mut roots = RootCertStore::empty();
        let (usable, unparsable) = roots.add_parsable_certificates(self.roots.iter().cloned());
        debug!(usable, unparsable, "read the root certificates");

        let builder = ClientConfig::builder_with_provider(tls::crypto_provider());
        let builder = builder.with_safe_default_protocol_versions()?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    /// The upstream proxy to go through, or `None` to connect directly.
    fn proxy_for(&self, allowed: &Allowed, purpose: Purpose) -> Option<&UpstreamProxy> {
        if matches!(allowed.endpoint(), Endpoint::Address(address) if address.is_loopback()) {
            return None;
        }
        let target = allowed.target();
        let is_http = purpose == Purpose::PlainHttp || target.port == HTTP_PORT;
        let proxy = if is_http { self.http_proxy.as_ref() } else { self.https_proxy.as_ref() };
        proxy.filter(|proxy| !proxy.is_bypassed_for(target))
    }

    /// The user chose this proxy, so its address may be a private one.
    async fn connect_to_proxy(&self, proxy: &UpstreamProxy) -> io::Result<Upstream> {
        let stream = Upstream::Tcp(connect_unchecked(proxy.address()).await?);
        match proxy.protocol() {
            Protocol::Http | Protocol::Socks5 => Ok(stream),
            Protocol::Https => self.start_tls(stream, &proxy.address().host, &[]).await,
        }
    }
}

/// Says what to do about a server whose certificate no known root has signed.
fn with_remedy(error: io::Error) -> io::Error {
    let cause = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    if cause != Some(&rustls::CertificateError::UnknownIssuer.into()) {
        return error;
    }
    let remedy = "If your company has a root of its own, name its file in `[network] extra_ca`";
    io::Error::new(error.kind(), format!("{error}. {remedy}."))
}

/// The host and port to ask an upstream proxy for. A name is left for the proxy to resolve.
fn destination_for_proxy(policy: &EgressPolicy, allowed: &Allowed) -> Result<Target, Denial> {
    let target = allowed.target();
    match allowed.endpoint() {
        // An upstream proxy that runs on this machine would take such a name for this machine.
        Endpoint::Name(name) if name == "localhost" || name.ends_with(".localhost") => {
            Err(Denial::new(target, Reason::Private(target.host.to_string())))
        }
        Endpoint::Name(_) => Ok(target.clone()),
        Endpoint::Address(address) => {
            let checked = allowed.check_address(policy, address)?;
            Ok(Target { host: Host::Address(checked.ip()), port: checked.port() })
        }
    }
}
