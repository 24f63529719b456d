//! Starts the proxy of one sandbox, and lets the session change it while it runs.

use std::io;
use std::sync::Arc;

use records::{EgressPolicy, Host, HostPattern};
use tokio::net::UdpSocket;
use tokio::task::JoinSet;
use tracing::{debug, debug_span};

use crate::dns::{self, SyntheticHosts};
use crate::gate::{DenyList, Gate, SessionHooks};
use crate::inbound::{self, ProxyState};
use crate::intercept::{CertificateAuthority, Pools};
use crate::listener::Listeners;
use crate::network::{DNS_ADDRESS, PROXY_ADDRESS, SandboxNetwork, allowed_addresses};
use crate::policy::{Denials, Target, listed_ports};
use crate::port_forward::{self, OpenPort};
use crate::route::{Login, Route};
use crate::upstream::UpstreamConnector;

/// All that one sandbox's proxy is started with.
pub struct ProxySettings {
    /// Where the sandbox may connect. A route's host must be listed here too.
    pub policy: EgressPolicy,
    /// The hosts to intercept. Of the most specific routes that allow a request, the first is used.
    pub routes: Vec<Route>,
    /// The CA that certifies those hosts to the sandbox.
    pub authority: Option<Arc<CertificateAuthority>>,
    /// What opens connections to the internet.
    pub connector: Arc<UpstreamConnector>,
    /// The session that the proxy reports to.
    pub session: Arc<dyn SessionHooks>,
}

/// The proxy of one sandbox. Dropping it closes its listeners.
pub struct Proxy {
    state: Arc<ProxyState>,
    listeners: Listeners,
    synthetic_hosts: Arc<SyntheticHosts>,
    /// The tasks that serve the listeners. They are aborted when this is dropped.
    tasks: JoinSet<()>,
}

impl Proxy {
    /// Opens the listeners and serves them on the current tokio runtime.
    pub fn start(settings: ProxySettings, network: impl SandboxNetwork) -> io::Result<Self> {
        let _span = debug_span!("start the proxy").entered();
        let network: Arc<dyn SandboxNetwork> = Arc::new(network);
        let gate = Gate::new(
            settings.policy,
            settings.routes,
            settings.connector,
            settings.session,
            network.clone(),
        );
        let gate = Arc::new(gate);
        let listeners = Listeners::new(gate.clone(), network);
        let pools = Pools::new(gate.clone());
        let state = Arc::new(ProxyState { gate, authority: settings.authority, pools });
        let synthetic_hosts = Arc::new(SyntheticHosts::new(state.clone(), listeners.clone()));

        let mut proxy = Self { state, listeners, synthetic_hosts, tasks: JoinSet::new() };
        proxy.serve_proxy_port()?;
        proxy.serve_dns()?;
        proxy.serve_allowed_addresses()?;
        Ok(proxy)
    }

    /// Makes `port` of the host's loopback answer on the sandbox's. If a route names that port, its
    /// requests are intercepted.
    pub fn forward(&self, port: u16) -> io::Result<OpenPort> {
        let listen = |address| self.listeners.in_sandbox(address);
        if let Some(target) = self.routed_host_port(port) {
            let state = self.state.clone();
            let handler = move |client| inbound::serve_transparent(state, client, target);
            return OpenPort::serve(port, listen, handler);
        }
        let gate = self.state.gate.clone();
        OpenPort::serve(port, listen, move |client| port_forward::to_host(gate, client, port))
    }

    /// Lets the route for `port` of the host's loopback be used, if there is one.
    pub fn open_route_to_host_port(&self, port: u16) {
        if self.routed_host_port(port).is_some() && !self.policy().routed_host_ports.contains(&port)
        {
            self.edit_policy(|policy| policy.routed_host_ports.push(port));
        }
    }

    /// Makes the port `inside` of the sandbox's loopback answer at `on_host` of the host's.
    pub fn publish(&self, on_host: u16, inside: u16) -> io::Result<OpenPort> {
        let network = self.listeners.network.clone();
        let handler = move |client| port_forward::to_sandbox(network, client, inside);
        OpenPort::serve(on_host, |address| self.listeners.on_host(address), handler)
    }

    /// Changes the policy. Connections that it no longer allows end.
    pub fn edit_policy(&self, edit: impl FnOnce(&mut EgressPolicy)) {
        self.state.gate.edit_policy(edit);
    }

    /// Has the proxy handle the agent's login, on those of its hosts that have a route. Call it
    /// before the command starts. Only the first call counts.
    pub fn handle_login(&self, login: Login) {
        self.state.gate.login.get_or_init(|| login);
    }

    /// Adds to the allowlist. Connections that are being held for it go on.
    pub fn allow(&self, pattern: &HostPattern) {
        self.state.gate.allow(pattern);
        self.synthetic_hosts.refresh_listeners(pattern);
    }

    /// A handle by which to deny hosts while the proxy runs.
    pub fn deny_list(&self) -> DenyList {
        DenyList(Arc::downgrade(&self.state.gate))
    }

    /// The policy as it is now.
    pub fn policy(&self) -> Arc<EgressPolicy> {
        self.state.gate.policy()
    }

    /// What has been refused so far.
    pub fn denials(&self) -> Denials {
        self.state.gate.denials().clone()
    }

    /// The target of the first route for `port` of the host's loopback, as that route spells it.
    fn routed_host_port(&self, port: u16) -> Option<Target> {
        let mut hosts = self.state.gate.routes.iter().map(|route| &route.host);
        let pattern = hosts.find(|host| host.is_loopback() && host.port() == Some(port))?;
        let (host, _) = Host::from_authority(pattern.to_string().as_bytes()).ok()?;
        Some(Target { host, port })
    }

    /// Serves the clients that follow `HTTPS_PROXY`.
    fn serve_proxy_port(&mut self) -> io::Result<()> {
        let state = self.state.clone();
        let password = self.listeners.network.password();
        let listener = self.listeners.in_sandbox(PROXY_ADDRESS)?;
        let handler = move |client| inbound::serve_forward_proxy(state, client, password);
        self.tasks.spawn(listener.serve(handler));
        Ok(())
    }

    /// Serves DNS over UDP and TCP, as far as the backend can open those sockets.
    fn serve_dns(&mut self) -> io::Result<()> {
        let synthetic_hosts = self.synthetic_hosts.clone();
        let resolver = move |host: &Host| synthetic_hosts.resolve(host);

        if let Some(socket) = if_supported(self.listeners.network.bind_udp(DNS_ADDRESS))? {
            socket.set_nonblocking(true)?;
            self.tasks.spawn(dns::serve_udp(UdpSocket::from_std(socket)?, resolver.clone()));
        }
        if let Some(listener) = if_supported(self.listeners.in_sandbox(DNS_ADDRESS))? {
            self.tasks.spawn(listener.serve(move |client| dns::serve_tcp(client, resolver)));
        }
        Ok(())
    }

    /// Serves the clients that dial an allowed address directly, with no lookup.
    fn serve_allowed_addresses(&mut self) -> io::Result<()> {
        let policy = self.policy();
        for address in allowed_addresses(&policy) {
            let host = Host::Address(address);
            for port in listed_ports(&policy, &host) {
                let listener = match self.listeners.in_sandbox((address, port).into()) {
                    Ok(listener) => listener,
                    // If the host has no IPv6, there is nowhere for such a connection to go anyway.
                    Err(error)
                        if address.is_ipv6() || error.kind() == io::ErrorKind::Unsupported =>
                    {
                        debug!(%address, port, %error, "not listening on an allowed address");
                        continue;
                    }
                    Err(error) => return Err(error),
                };
                let state = self.state.clone();
                let target = Target { host: host.clone(), port };
                let handler = move |client| inbound::serve_transparent(state, client, target);
                self.tasks.spawn(listener.serve(handler));
            }
        }
        Ok(())
    }
}

/// Turns the error of a backend that cannot open such a socket into `None`.
fn if_supported<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Ok(socket) => Ok(Some(socket)),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
        Err(error) => Err(error),
    }
}
