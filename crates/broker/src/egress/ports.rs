//! Checks the loopback ports that are to be opened between the host and the agent's sandbox.
//!
//! A callback port is one on which an agent waits for its browser during a sign-in.

use std::collections::BTreeSet;

use config_layers::{Config, MAX_HOST_PORTS, PortRange, Sourced};
use confine::{Backend, Policy};
use records::{Code, Host, HostMapping, Refusal};

/// Refuses ports that contradict each other, or that could bring a credential to the agent.
pub(crate) fn check(config: &Config, callback_ports: &[u16]) -> Result<(), Refusal> {
    let network = &config.network;
    check_count(&network.host_ports)?;
    for Sourced { value: port, origin } in &network.publish {
        if network.has_host_port(port.inside) || network.has_host_port(port.host) {
            let cause = "this port is in `host_ports` too, so each side would lead to the other";
            return Err(origin.refuse(Code::ConfigInvalid, cause, "Keep one of the two."));
        }
    }

    let mut served_by_agent: Vec<u16> =
        network.publish.iter().map(|port| port.value.host).collect();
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

/// Refuses more of the host's ports than one sandbox can be given.
pub(crate) fn check_count(host_ports: &[Sourced<PortRange>]) -> Result<(), Refusal> {
    let mut ports = BTreeSet::new();
    for Sourced { value: range, origin } in host_ports {
        ports.extend(range.ports());
        if ports.len() > MAX_HOST_PORTS {
            let cause = format!("a sandbox can be given {MAX_HOST_PORTS} ports of the host's");
            return Err(origin.refuse(Code::LimitExceeded, cause, "Give a smaller range."));
        }
    }
    Ok(())
}

/// Lets a Seatbelt sandbox connect to these ports of the host's. Any other needs
/// [`OpenPorts`](super::OpenPorts).
pub(crate) fn add_to(policy: &mut Policy, host_ports: &[Sourced<PortRange>]) {
    if policy.chosen_backend() == Backend::Seatbelt {
        for port in host_ports.iter().flat_map(|range| range.value.ports()) {
            policy.host_port(port);
        }
    }
}
