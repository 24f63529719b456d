//! Loopback ports that are opened between the host and the agent's sandbox.
//!
//! A callback port is one on which an agent waits for its browser during a sign-in.

use std::collections::BTreeMap;
use std::io;

use config_layers::{Config, Origin, Sourced};
use confine::Backend;
use confine::Policy;
use proxy_core::Proxy;
use records::{Code, Host, HostMapping, Refusal};

use super::services::SessionServices;

/// Refuses ports that contradict each other, or that could bring a credential to the agent.
pub(crate) fn check(config: &Config, callback_ports: &[u16]) -> Result<(), Refusal> {
    let network = &config.network;
    let forwarded = by_number(&network.host_ports);
    if let Some(port) = network.publish.iter().find(|port| forwarded.contains_key(&port.value)) {
        let cause = "this port is in `host_ports` too, so each side would lead to the other";
        return Err(port.origin.refuse(Code::ConfigInvalid, cause, "Keep one of the two."));
    }

    let mut served_by_agent: Vec<u16> = network.publish.iter().map(|port| port.value).collect();
    served_by_agent.extend(callback_ports);
    for Sourced { value: (host, mapping), origin } in &network.hosts {
        let HostMapping::Fixed(address, mapped_port) = *mapping else { continue };
        let may_reach_agent = address.is_loopback()
            && served_by_agent.iter().any(|&port| mapped_port.is_none_or(|mapped| mapped == port));
        // A credential may go to a mapped loopback address in cleartext.
        let has_credential = config.all_routes().any(|route| {
            (route.injection.is_some() || route.is_for_login) && route.host.covers(host)
        });
        if may_reach_agent && has_credential {
            let cause = format!(
                "{host} has a credential, and this could lead it to a port that the agent serves"
            );
            let remedy = "Map it to a port that is not published.";
            return Err(origin.refuse(Code::ConfigInvalid, cause, remedy));
        }
    }
    Ok(())
}

/// A warning for each allowed host that is a loopback name, and so does not mean the host's.
pub(crate) fn loopback_warnings(config: &Config) -> Vec<String> {
    let mut warnings = Vec::new();
    for Sourced { value: host, .. } in &config.network.allow {
        let is_loopback = host.address().is_some_and(|address| address.is_loopback())
            || "localhost".parse::<Host>().is_ok_and(|localhost| host.covers(&localhost));
        if is_loopback {
            warnings.push(format!(
                "{host} is the sandbox's own loopback. To reach the host's, use `host_ports`."
            ));
        }
    }
    warnings
}

/// Opens the config's ports, and the callback ports, through the agent's proxy.
pub(crate) fn open(
    services: &SessionServices,
    proxy: &mut Proxy,
    config: &Config,
    callback_ports: &[u16],
) -> Result<(), Refusal> {
    let _reactor = services.enter_reactor();
    let backend = config.chosen_backend().on_this_host();
    let forwarded = by_number(&config.network.host_ports);

    forward(services, proxy, backend, &config.network.host_ports)?;

    // Without a network namespace, the sandbox's ports are the host's already.
    if backend == Backend::Namespaces {
        for (port, origin) in by_number(&config.network.publish) {
            proxy.publish(port).map_err(|error| cannot_open(port, origin, &error))?;
        }
        for &port in callback_ports {
            // One that is taken is skipped, because another session may be signing in.
            if !forwarded.contains_key(&port)
                && let Err(error) = proxy.publish(port)
            {
                tracing::debug!(port, %error, "did not publish a callback port");
            }
        }
    }
    Ok(())
}

/// Leads the IDE's ports of the agent's sandbox to the host's, unless `host_ports` has done that.
pub(crate) fn forward_for_ide(
    services: &SessionServices,
    proxy: &mut Proxy,
    config: &Config,
    ports: &[u16],
) -> Result<(), Refusal> {
    let _reactor = services.enter_reactor();
    let forwarded = by_number(&config.network.host_ports);
    for port in ports.iter().filter(|port| !forwarded.contains_key(port)) {
        if config.chosen_backend().on_this_host() != Backend::Seatbelt {
            proxy.forward(*port).map_err(Refusal::io("open the IDE's port"))?;
        }
    }
    Ok(())
}

/// Lets a Seatbelt sandbox connect to these ports of the host's. Any other needs [`forward`].
pub(crate) fn add_to(policy: &mut Policy, host_ports: &[Sourced<u16>]) {
    if policy.chosen_backend() == Backend::Seatbelt {
        for port in host_ports {
            policy.host_port(port.value);
        }
    }
}

/// Leads these ports of a sandbox to the same ports of the host's loopback.
pub(crate) fn forward(
    services: &SessionServices,
    proxy: &mut Proxy,
    backend: Backend,
    host_ports: &[Sourced<u16>],
) -> Result<(), Refusal> {
    if backend.on_this_host() == Backend::Seatbelt {
        return Ok(());
    }
    let _reactor = services.enter_reactor();
    for (port, origin) in by_number(host_ports) {
        proxy.forward(port).map_err(|error| cannot_open(port, origin, &error))?;
    }
    Ok(())
}

fn cannot_open(port: u16, origin: &Origin, error: &io::Error) -> Refusal {
    let cause = format!("port {port} cannot be opened: {error}");
    origin.refuse(Code::ConfigInvalid, cause, "Stop what is using it, or choose another.")
}

/// Each port once, with the last place that names it.
fn by_number(ports: &[Sourced<u16>]) -> BTreeMap<u16, &Origin> {
    ports.iter().map(|port| (port.value, &port.origin)).collect()
}
