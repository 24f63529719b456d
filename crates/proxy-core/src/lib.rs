//! The egress proxy: the only way out of a sandbox's network.
//!
//! There are three ways in. A client that follows `HTTPS_PROXY` sends `CONNECT`, or a plain HTTP
//! request with an absolute target. Any other client asks DNS, is given a synthetic address, and
//! connects there. All three parse the host into one [`records::Host`] and meet one verdict.
//!
//! An allowed host is tunnelled untouched, unless it has a [`Route`].

#![forbid(unsafe_code)]

mod addresses;
mod client;
mod denials;
mod dns;
mod gate;
mod http;
mod intercept;
mod names;
mod opening;
mod ports;
mod proxy;
mod route;
mod splice;
mod system;
mod tunnel;
mod upstream;
mod verdict;

pub use denials::Denials;
pub use gate::{Session, Settings};
pub use intercept::Authority;
pub use proxy::{DNS_ADDRESS, Network, PROXY_ADDRESS, Proxy, local_addresses};
pub use route::{Credential, Route, explain_request};
pub use system::{SystemProxy, Way};
pub use upstream::{CompanyProxy, HttpClient, UpstreamConnector};
pub use verdict::{Explanation, Target, explain};
