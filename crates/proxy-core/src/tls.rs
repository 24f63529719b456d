//! The TLS settings that both sides of the proxy share.

use std::sync::Arc;
use std::time::Duration;

use rustls::CipherSuite;
use rustls::crypto::CryptoProvider;

/// How long a TLS handshake may take, with a client or with an intercepted server.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// The names of HTTP's versions in ALPN.
pub(crate) const ALPN_HTTP2: &[u8] = b"h2";
pub(crate) const ALPN_HTTP11: &[u8] = b"http/1.1";
pub(crate) const ALPN_HTTP10: &[u8] = b"http/1.0";

/// ring's cryptography, with AES-128 preferred: it is the quickest cipher, and no weaker than the
/// P-256 keys that are used with it.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which the manual states")]
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    provider
        .cipher_suites
        .sort_by_key(|suite| suite.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}
