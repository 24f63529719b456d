//! The loopback ports that are open between the host and one sandbox.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, TcpListener};

use config_layers::{Config, Layer, Origin, PortRange, PublishedPort, Sourced};
use confine::Backend;
use proxy_core::{OpenPort, Proxy};
use records::{Code, Refusal};

use super::services::SessionServices;

/// The lowest port that an ordinary user may listen on, and the one to try in place of a lower.
const FIRST_UNPRIVILEGED: u16 = 1024;
const USUAL_WEB_PORT: u16 = 8080;
/// How many ports are tried, in search of a free one.
const MAX_TRIED: usize = 100;

/// One sandbox's open ports. Dropping this closes them.
#[derive(Debug)]
pub(crate) struct OpenPorts {
    backend: Backend,
    /// The host's ports that the sandbox reaches.
    forwarded: BTreeMap<u16, Open<()>>,
    /// By the port on the host, the sandbox's port that answers there.
    published: BTreeMap<u16, Open<u16>>,
}

#[derive(Debug)]
struct Open<T> {
    target: T,
    origin: Origin,
    /// It is `None` where the backend needs no listener of ours.
    listeners: Option<OpenPort>,
}

/// The proxy on which ports are opened.
#[derive(Clone, Copy)]
pub(crate) struct PortProxy<'a> {
    pub(crate) services: &'a SessionServices,
    pub(crate) proxy: &'a Proxy,
}

impl OpenPorts {
    /// Leads these ports of a new sandbox to the same ports of the host's loopback.
    pub(crate) fn forwarding(
        on: PortProxy<'_>,
        backend: Backend,
        host_ports: &[Sourced<PortRange>],
    ) -> Result<Self, Refusal> {
        let backend = backend.on_this_host();
        let mut ports = Self { backend, forwarded: BTreeMap::new(), published: BTreeMap::new() };
        for range in host_ports {
            ports.open_host_ports(on, range)?;
        }
        Ok(ports)
    }

    /// Opens the agent's ports: the config's, its callback ports, and the IDE's. It returns a warning
    /// for each port that is not published after all.
    pub(crate) fn for_agent(
        on: PortProxy<'_>,
        config: &Config,
        callback_ports: &[u16],
        ide_ports: &[u16],
    ) -> Result<(Self, Vec<String>), Refusal> {
        let mut host_ports = config.network.host_ports.clone();
        host_ports.extend(ide_ports.iter().map(|port| of_profile((*port).into())));
        let mut ports = Self::forwarding(on, config.chosen_backend(), &host_ports)?;

        let mut warnings = Vec::new();
        // For each port of the host's, the last layer counts.
        let mut by_host_port = BTreeMap::new();
        for port in &config.network.publish {
            let PublishedPort { host, inside } = port.value;
            if let Some(earlier) = by_host_port.insert(host, port)
                && earlier.value.inside != inside
            {
                let lost = earlier.value.inside;
                warnings.push(format!(
                    "port {host} is published twice: it leads to {inside}, and not to {lost}."
                ));
            }
        }
        for port in by_host_port.into_values() {
            match ports.try_publish(on, port) {
                Ok(()) => {}
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    warnings.push(format!(
                        "port {} is taken, so this session does not publish it. To use another, \
                         run `{}` elsewhere.",
                        port.value.host,
                        command_to_publish(port.value.inside)
                    ));
                }
                Err(error) => return Err(cannot_open(port.value.host, &port.origin, &error)),
            }
        }
        for &port in callback_ports {
            // One that is taken is skipped, because another session may be signing in.
            if !ports.forwarded.contains_key(&port)
                && !ports.published.contains_key(&port)
                && let Err(error) = ports.try_publish(on, &of_profile(port.into()))
            {
                tracing::debug!(port, %error, "did not publish a callback port");
            }
        }
        Ok((ports, warnings))
    }

    /// Adds ports of the host's to a sandbox that is running: all of them, or none.
    pub(crate) fn forward(
        &mut self,
        on: PortProxy<'_>,
        range: &Sourced<PortRange>,
    ) -> Result<(), Refusal> {
        if self.backend == Backend::Seatbelt {
            return Err(self.unchangeable("open a port of the host's for"));
        }
        self.open_host_ports(on, range)
    }

    /// Publishes a port of a sandbox that is running.
    pub(crate) fn publish(
        &mut self,
        on: PortProxy<'_>,
        port: &Sourced<PublishedPort>,
    ) -> Result<(), Refusal> {
        if self.backend == Backend::Seatbelt {
            let cause = "on macOS, a sandbox cannot listen on a port";
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Run the server outside."));
        }
        self.try_publish(on, port).map_err(|error| {
            let cause = format!("port {} cannot be opened: {error}", port.value.host);
            let other = command_to_publish(port.value.inside);
            Refusal::new(Code::ConfigInvalid, cause, format!("Choose another, as in `{other}`."))
        })
    }

    /// Closes the host's ports that are `unwanted`, with their connections. Returns whether any was open.
    pub(crate) fn close_host_ports(
        &mut self,
        on: PortProxy<'_>,
        is_unwanted: impl Fn(u16, &Origin) -> bool,
    ) -> Result<bool, Refusal> {
        let is_unwanted = |port: &u16, open: &mut Open<()>| is_unwanted(*port, &open.origin);
        if self
            .forwarded
            .iter_mut()
            .any(|(port, it)| is_unwanted(port, it) && it.listeners.is_none())
        {
            return Err(self.unchangeable("close a port of the host's to"));
        }
        let closed: BTreeMap<_, _> = self.forwarded.extract_if(.., is_unwanted).collect();
        // A port that has a route is also reached through the proxy's own.
        on.proxy.edit_policy(|it| it.routed_host_ports.retain(|port| !closed.contains_key(port)));
        Ok(close_all(closed.into_values()))
    }

    /// Like [`close_host_ports`](Self::close_host_ports), for published ports.
    pub(crate) fn close_published(
        &mut self,
        is_unwanted: impl Fn(PublishedPort, &Origin) -> bool,
    ) -> bool {
        let is_unwanted = |host: &u16, open: &mut Open<u16>| {
            is_unwanted(PublishedPort { host: *host, inside: open.target }, &open.origin)
        };
        close_all(self.published.extract_if(.., is_unwanted).map(|(_, open)| open))
    }

    /// Whether the sandbox's ports are the host's own, as they are without a network namespace.
    pub(crate) fn shares_host_network(&self) -> bool {
        self.backend != Backend::Namespaces
    }

    /// Whether the sandbox reaches this port of the host.
    pub(crate) fn forwards(&self, port: u16) -> bool {
        self.forwarded.contains_key(&port)
    }

    /// Each of the host's ports that the sandbox reaches.
    pub(crate) fn host_ports(&self) -> Vec<Sourced<PortRange>> {
        let ports = self.forwarded.iter();
        ports
            .map(|(port, it)| Sourced { value: (*port).into(), origin: it.origin.clone() })
            .collect()
    }

    pub(crate) fn published(&self) -> Vec<Sourced<PublishedPort>> {
        let mut ports = Vec::new();
        for (&host, open) in &self.published {
            let value = PublishedPort { host, inside: open.target };
            ports.push(Sourced { value, origin: open.origin.clone() });
        }
        ports
    }

    /// The refusal for what this backend cannot do to a running sandbox.
    pub(crate) fn unchangeable(&self, what: &'static str) -> Refusal {
        session_shim::refusal_for(confine::Error::Unchangeable { backend: self.backend, what })
    }

    fn open_host_ports(
        &mut self,
        on: PortProxy<'_>,
        Sourced { value: range, origin }: &Sourced<PortRange>,
    ) -> Result<(), Refusal> {
        let _reactor = on.services.enter_reactor();
        let mut opened = BTreeMap::new();
        for port in range.ports().filter(|port| !self.forwarded.contains_key(port)) {
            let mut listeners = None;
            // Seatbelt's profile names the port, and the sandbox connects to it directly.
            if self.backend != Backend::Seatbelt {
                let forwarded = on.proxy.forward(port);
                listeners = Some(forwarded.map_err(|error| cannot_open(port, origin, &error))?);
            }
            opened.insert(port, Open { target: (), origin: origin.clone(), listeners });
        }
        for port in opened.keys() {
            on.proxy.open_route_to_host_port(*port);
        }
        self.forwarded.append(&mut opened);
        Ok(())
    }

    fn try_publish(&mut self, on: PortProxy<'_>, port: &Sourced<PublishedPort>) -> io::Result<()> {
        let PublishedPort { host, inside } = port.value;
        if self.published.get(&host).is_some_and(|open| open.target == inside) {
            return Ok(());
        }
        close_all(self.published.remove(&host).into_iter());

        let mut listeners = None;
        if host != inside || !self.shares_host_network() {
            let _reactor = on.services.enter_reactor();
            listeners = Some(on.proxy.publish(host, inside)?);
        }
        self.published
            .insert(host, Open { target: inside, origin: port.origin.clone(), listeners });
        Ok(())
    }
}

/// The command that publishes the sandbox's port `inside`, at a port of the host's that is free now.
pub(crate) fn command_to_publish(inside: u16) -> String {
    let first = if inside < FIRST_UNPRIVILEGED { USUAL_WEB_PORT } else { inside };
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let host = (first..=u16::MAX).take(MAX_TRIED).find(is_free).unwrap_or(first);
    format!("airlock allow --publish {}", PublishedPort { host, inside })
}

/// Returns whether there was any.
fn close_all<T>(ports: impl Iterator<Item = Open<T>>) -> bool {
    let mut has_closed_any = false;
    for open in ports {
        has_closed_any = true;
        if let Some(listeners) = open.listeners {
            listeners.close();
        }
    }
    has_closed_any
}

fn of_profile<T>(value: T) -> Sourced<T> {
    Sourced::without_file(Layer::Profile, value)
}

fn cannot_open(port: u16, origin: &Origin, error: &io::Error) -> Refusal {
    let cause = format!("port {port} cannot be opened: {error}");
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => "Choose one above 1023, as in `8080:80`.",
        _ => "Stop what is using it, or choose another.",
    };
    origin.refuse(Code::ConfigInvalid, cause, remedy)
}
