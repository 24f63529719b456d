//! Gives each sandbox a proxy, which is its only way to the network, and certificates to trust.
//!
//! `proxy-core` decides each connection and request. This module connects it to a sandbox, to the
//! vault and to the log.

mod ca_bundles;
mod certificate_formats;
mod decisions;
mod held;
mod login;
mod nss;
mod open_ports;
pub(crate) mod ports;
mod reactor;
mod roots;
mod routes;
mod services;
mod transport;
mod upstream_proxies;

pub(crate) use self::ca_bundles::{CaBundles, HasRoutes};
pub(crate) use self::open_ports::{OpenPorts, PortProxy, command_to_publish};
pub(crate) use self::routes::{add_stand_ins, route_without_credential};
pub(crate) use self::services::{Announce, ServicesSpec, SessionServices, lock};
pub(crate) use self::transport::{ProxyTransport, add_proxy_addresses};
pub(crate) use self::upstream_proxies::{UpstreamProxies, own_connector};
