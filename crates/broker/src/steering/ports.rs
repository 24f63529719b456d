//! Opens and closes the agent's ports while it runs, and finds those that it listens on.

use std::collections::BTreeSet;

use config_layers::{Config, Layer, Origin, PortRange, PublishedPort, Sourced};
use records::{Event, Refusal};
use serde::{Deserialize, Serialize};

use super::agent::RunningAgent;
use super::grant::Grant;
use super::reloaded::Reloaded;
use crate::egress::{PortProxy, command_to_publish, ports};

/// How many of the ports that are listened on are reported.
const MAX_LISTED: usize = 64;

/// A TCP port on which a program in the sandbox listens.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListeningPort {
    /// The port in the sandbox.
    pub port: u16,
    /// The port of the host's loopback that leads there, if one does.
    pub host_port: Option<u16>,
    /// Otherwise, the command that publishes it.
    pub command: Option<String>,
}

impl RunningAgent {
    pub(super) fn publish(&self, port: &Sourced<PublishedPort>) -> Result<(), Refusal> {
        let mut config = self.config_with_open_ports();
        config.network.publish.push(port.clone());
        ports::check(&config, &self.parts.config_source.profile.callback_ports)?;
        self.ports().open.publish(self.port_proxy(), port)?;
        self.record(Event::Grant { what: Grant::Publish(port.value).to_string() });
        Ok(())
    }

    pub(super) fn forward(&self, range: &Sourced<PortRange>) -> Result<(), Refusal> {
        let mut config = self.config_with_open_ports();
        config.network.host_ports.push(range.clone());
        ports::check(&config, &self.parts.config_source.profile.callback_ports)?;
        self.ports().open.forward(self.port_proxy(), range)?;
        self.record(Event::Grant { what: Grant::HostPorts(range.value).to_string() });
        Ok(())
    }

    /// Closes the ports that `unwanted` names, with their connections. Returns whether any was open.
    pub(super) fn revoke_published(&self, unwanted: PublishedPort) -> Result<bool, Refusal> {
        let mut ports = self.ports();
        let published = ports.open.published();
        let mut named = published.iter().map(|it| it.value).filter(|it| unwanted.names(*it));
        // Such a sandbox listens on the host's loopback itself, whether or not that was asked for.
        if ports.open.shares_host_network()
            && unwanted.host == unwanted.inside
            && named.clone().all(|port| port.host == port.inside)
            && self.listening().contains(&unwanted.inside)
        {
            return Err(ports.open.unchangeable("hide a port of"));
        }
        ports.revoked.extend(named.by_ref().map(|port| port.host));
        Ok(ports.open.close_published(|port, _| unwanted.names(port)))
    }

    pub(super) fn revoke_host_ports(&self, range: PortRange) -> Result<bool, Refusal> {
        let mut ports = self.ports();
        let open = ports.open.host_ports();
        let numbers = open.iter().flat_map(|it| it.value.ports());
        ports.revoked.extend(numbers.filter(|port| range.contains(*port)));
        ports.open.close_host_ports(self.port_proxy(), |port, _| range.contains(port))
    }

    /// Closes the ports that only an older config had, and opens those that `newer` adds.
    pub(super) fn reload_ports(&self, newer: &Config, reloaded: &mut Reloaded) {
        let network = &newer.network;
        let is_from_file =
            |origin: &Origin| !matches!(origin.layer(), Layer::Flag | Layer::Profile);
        let is_dropped = |port: PublishedPort, origin: &Origin| {
            is_from_file(origin) && network.publish.iter().all(|kept| kept.value != port)
        };
        let before = self.config_with_open_ports().network;
        for port in before.publish.iter().filter(|it| is_dropped(it.value, &it.origin)) {
            reloaded
                .applied
                .push(format!("the agent may no longer {}", Grant::Publish(port.value)));
        }
        self.ports().open.close_published(is_dropped);

        let is_dropped =
            |port, origin: &Origin| is_from_file(origin) && !network.has_host_port(port);
        let dropped = "the agent may no longer reach the ports that `host_ports` has lost";
        match self.ports().open.close_host_ports(self.port_proxy(), is_dropped) {
            Ok(true) => reloaded.applied.push(dropped.into()),
            Ok(false) => {}
            Err(refusal) => reloaded.note(dropped, Err(refusal)),
        }

        let revoked = self.ports().revoked.clone();
        for range in &network.host_ports {
            let mut parts = vec![range.value];
            for &port in &revoked {
                parts = parts.into_iter().flat_map(|part| part.without(port.into())).collect();
            }
            for value in parts {
                if !value.ports().all(|port| before.has_host_port(port)) {
                    let part = Sourced { value, origin: range.origin.clone() };
                    reloaded.note_grant(&Grant::HostPorts(value), self.forward(&part));
                }
            }
        }
        for (index, port) in network.publish.iter().enumerate() {
            let mut later = network.publish.iter().skip(index + 1);
            let is_settled = later.any(|it| it.value.host == port.value.host)
                || before.publish.iter().any(|open| open.value == port.value)
                || revoked.contains(&port.value.host);
            if !is_settled {
                reloaded.note_grant(&Grant::Publish(port.value), self.publish(port));
            }
        }
    }

    pub(crate) fn reaches_host_port(&self, port: u16) -> bool {
        self.ports().open.forwards(port)
    }

    /// The ports on which something in the sandbox listens now.
    pub(crate) fn listening_ports(&self) -> Vec<ListeningPort> {
        let listening = self.listening();
        let ports = self.ports();
        let published = ports.open.published();
        let mut listed = Vec::new();
        for port in listening.into_iter().take(MAX_LISTED) {
            let mut host_port =
                published.iter().find(|it| it.value.inside == port).map(|it| it.value.host);
            if ports.open.shares_host_network() {
                host_port = host_port.or(Some(port));
            }
            let command = host_port.is_none().then(|| command_to_publish(port));
            listed.push(ListeningPort { port, host_port, command });
        }
        listed
    }

    /// The config that holds, with the ports as they are open now.
    pub(crate) fn config_with_open_ports(&self) -> Config {
        let mut config = self.project().config().clone();
        let ports = self.ports();
        config.network.host_ports = ports.open.host_ports();
        config.network.publish = ports.open.published();
        config
    }

    fn listening(&self) -> BTreeSet<u16> {
        platform::listening_ports(Some(self.parts.shim_pid)).unwrap_or_default().of_descendants
    }

    fn port_proxy(&self) -> PortProxy<'_> {
        PortProxy { services: &self.parts.services, proxy: &self.parts.proxy }
    }
}
