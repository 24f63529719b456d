//! A session's own certificate authority. Its key is never written anywhere.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use records::{Host, HostPattern};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use time::{Duration, OffsetDateTime};
use tracing::debug_span;

use crate::policy::host_prefix_length;
use crate::tls::{ALPN_HTTP2, ALPN_HTTP10, ALPN_HTTP11, crypto_provider};

/// How many hosts' certificates are cached. A wildcard route can have any number of hosts.
const MAX_CACHED: usize = 1024;

/// A certificate is valid from this long ago, in case the client's clock is behind.
const BACKDATING: Duration = Duration::days(1);
/// Some clients refuse a certificate that lasts more than 398 days.
const LIFETIME: Duration = Duration::days(365);

/// Certifies routed hosts. Its name constraints keep it from certifying any others.
pub struct CertificateAuthority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    server_configs: Mutex<HashMap<Host, Arc<ServerConfig>>>,
}

impl CertificateAuthority {
    /// A new authority for these hosts.
    pub fn new<'a>(hosts: impl IntoIterator<Item = &'a HostPattern>) -> io::Result<Self> {
        let _span = debug_span!("make the session's CA").entered();
        let mut params = certificate_params("Airlock session CA", Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        params.name_constraints = Some(name_constraints(hosts));

        let issuer = CertifiedIssuer::self_signed(params, new_key()?).map_err(io::Error::other)?;
        Ok(Self { issuer, server_configs: Mutex::default() })
    }

    /// The certificate for clients to trust.
    pub fn certificate(&self) -> &CertificateDer<'static> {
        self.issuer.der()
    }

    /// The TLS settings with which to answer as `host`.
    pub(crate) fn server_config(&self, host: &Host) -> io::Result<Arc<ServerConfig>> {
        let mut cache = self.server_configs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(config) = cache.get(host) {
            return Ok(config.clone());
        }
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        let config = Arc::new(self.new_server_config(host)?);
        cache.insert(host.clone(), config.clone());
        Ok(config)
    }

    fn new_server_config(&self, host: &Host) -> io::Result<ServerConfig> {
        // A certificate has an IPv6 address without its brackets.
        let name = host.to_string().replace(['[', ']'], "");
        let mut params = certificate_params("Airlock route", vec![name])?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.use_authority_key_identifier_extension = true;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];

        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.issuer).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());

        let mut config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.into()], key.into())
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![ALPN_HTTP2.into(), ALPN_HTTP11.into(), ALPN_HTTP10.into()];
        // The provider lists the quickest cipher first.
        config.ignore_client_order = true;
        Ok(config)
    }
}

/// Constraints that permit these hosts, with the names beneath them, and nothing else.
fn name_constraints<'a>(hosts: impl IntoIterator<Item = &'a HostPattern>) -> NameConstraints {
    let mut permitted = Vec::new();
    for host in hosts {
        permitted.push(match host.address() {
            Some(address) => subnet(address, host_prefix_length(address)),
            None => GeneralSubtree::DnsName(host.domain().unwrap_or_default()),
        });
    }

    // In X.509, a kind of name that no constraint mentions is not constrained at all.
    let mut excluded = Vec::new();
    if !permitted.iter().any(|subtree| matches!(subtree, GeneralSubtree::IpAddress(_))) {
        excluded.push(subnet(Ipv4Addr::UNSPECIFIED.into(), 0));
        excluded.push(subnet(Ipv6Addr::UNSPECIFIED.into(), 0));
    }
    if !permitted.iter().any(|subtree| matches!(subtree, GeneralSubtree::DnsName(_))) {
        permitted.push(GeneralSubtree::DnsName("invalid".into()));
    }
    NameConstraints { permitted_subtrees: permitted, excluded_subtrees: excluded }
}

fn subnet(address: IpAddr, prefix_length: u8) -> GeneralSubtree {
    GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(address, prefix_length))
}

/// A P-256 key. One on the default curve would take milliseconds to make.
fn new_key() -> io::Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(io::Error::other)
}

fn certificate_params(common_name: &str, alt_names: Vec<String>) -> io::Result<CertificateParams> {
    let mut params = CertificateParams::new(alt_names).map_err(io::Error::other)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);

    let now = OffsetDateTime::now_utc();
    params.not_before = now - BACKDATING;
    params.not_after = now + LIFETIME;
    Ok(params)
}

impl fmt::Debug for CertificateAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CertificateAuthority(..)")
    }
}
