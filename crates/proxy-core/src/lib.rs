//! The egress proxy: the only way out of a sandbox's network.
//!
//! There are three ways in. A client that follows `HTTPS_PROXY` sends `CONNECT`, or a plain HTTP
//! request with an absolute target. Any other client asks DNS, is given a synthetic address, and
//! connects there. All three parse the host into one [`records::Host`] and get the same verdict.
//! An allowed host is tunnelled untouched, unless it has a [`Route`].
//!
//! **Invariant:** no name is looked up and nothing is dialled for a sandbox without an `Allowed`,
//! which only `policy::verdict` can make. The exceptions are the loopback ports that the user
//! opened. A route's credential goes only on a request that the route allows, and is masked in the
//! response.
//!
//! **Never knows:** namespaces or config files. The caller opens the sockets inside the sandbox
//! (see [`SandboxNetwork`]), and hands over the policy as values.
//!
//! The modules, in reading order. Each uses only those above it.
//!
//! - `policy`: the verdict on a host and port, and the reasons for a denial. It does no I/O.
//! - `route`: the verdict on one request to a routed host, and its credential or its part in the
//!   agent's [`Login`]. It does no I/O.
//! - `client`, `tls`, `upstream`: the connections on either side of the proxy.
//! - `splice`, `http`: the plumbing that joins those connections.
//! - `gate`: asks for each verdict, records it, and dials what is allowed.
//! - `intercept`: forwards a request to a routed host, and masks the response.
//! - `inbound`: serves one connection from the sandbox.
//! - `network`, `listener`, `dns`, `port_forward`: the sockets inside the sandbox.
//! - `proxy`: starts all of that for one sandbox.
//! - `system`: a separate proxy for desktop programs, which confines nothing.

#![forbid(unsafe_code)]

mod client;
mod dns;
mod gate;
mod held;
mod http;
mod inbound;
mod intercept;
mod listener;
mod network;
mod policy;
mod port_forward;
mod proxy;
mod route;
mod splice;
mod system;
mod tls;
mod upstream;

pub use gate::{DenyList, SessionHooks};
pub use held::{Held, HeldRequest, UserAnswer};
pub use intercept::CertificateAuthority;
pub use network::{DNS_ADDRESS, PROXY_ADDRESS, SandboxNetwork, local_addresses};
pub use policy::{Denials, Explanation, Scheme, Target, explain};
pub use port_forward::OpenPort;
pub use proxy::{Proxy, ProxySettings};
pub use route::{
    Credential, Login, LoginAnswer, LoginCredential, LoginEndpoint, LoginFields, Passage, Place,
    Route, SendFields, explain_request,
};
pub use system::{SystemProxy, UpstreamPath};
pub use upstream::{HttpClient, UpstreamConnector, UpstreamProxy};

/// The parsers that read a client's raw bytes. They are public so that they can be fuzzed.
pub mod parsers {
    pub use crate::http::framing::{FramingConflict, FramingScanner};
    pub use crate::inbound::sniff::{Sniffed, sniff};
    pub use crate::route::path::{Case, path_matches, path_segments};
}
