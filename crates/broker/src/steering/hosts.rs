//! Allows, denies and takes back hosts, for the agent and for the tools that share its allowlist.

use std::path::PathBuf;

use config_layers::WEB_PORTS;
use project::denies_all_of;
use proxy_core::{Explanation, Target};
use records::{EgressPolicy, Event, Host, HostPattern, Refusal};

use super::agent::RunningAgent;
use crate::egress::SessionServices;
use crate::requests::{WantedGrant, refused};

/// Refuses if a denial would keep one of `hosts` closed.
pub(crate) fn check(services: &SessionServices, hosts: &[HostPattern]) -> Result<(), Refusal> {
    project::rules_left_after_allowing(services.decisions().denials(), hosts, &[])?;
    Ok(())
}

/// `saved_in` are the config files that now allow them too. A daemon has no `agent`.
pub(crate) fn allow(
    services: &SessionServices,
    agent: Option<&RunningAgent>,
    hosts: &[HostPattern],
    saved_in: &[PathBuf],
) -> Result<(), Refusal> {
    services.decisions().allow(hosts, saved_in)?;
    for host in hosts {
        tracing::debug!(%host, reason = "airlock allow", "grant");
        services.log.record(Event::Allow { host: host.to_string() });
        if let Some(agent) = agent {
            let _reactor = services.enter_reactor();
            agent.parts.proxy.allow(host);
        }
    }
    settle_requests(services);
    Ok(())
}

/// Denies hosts to every sandbox of the session.
pub(crate) fn deny(services: &SessionServices, hosts: &[HostPattern], saved_in: &[PathBuf]) {
    for host in hosts {
        services.log.record(Event::Deny { host: host.to_string() });
    }
    services.decisions().deny(hosts, saved_in);
    settle_requests(services);
}

/// Answers the requests for hosts that are now open, or denied.
pub(super) fn settle_requests(services: &SessionServices) {
    let policy = services.decisions().agent_egress();
    let is_host_that = |grant: &WantedGrant, test: fn(&EgressPolicy, &HostPattern) -> bool| matches!(grant, WantedGrant::Host(host) if test(&policy, host));
    let denial = Err(refused("the user has denied that host"));
    services.requests.settle(|grant| is_host_that(grant, is_denied), &denial);
    services.requests.settle(|grant| is_host_that(grant, is_open), &Ok(()));
}

pub(super) fn is_denied(policy: &EgressPolicy, host: &HostPattern) -> bool {
    policy.deny.iter().any(|rule| denies_all_of(rule, host))
}

/// Whether `policy` lists all that `pattern` would allow.
pub(super) fn is_open(policy: &EgressPolicy, pattern: &HostPattern) -> bool {
    if policy.allow.contains(pattern) {
        return !is_denied(policy, pattern);
    }
    let Ok((host, port)) = Host::from_authority(pattern.to_string().as_bytes()) else {
        return false;
    };
    let ports = port.map_or(WEB_PORTS.to_vec(), |port| vec![port]);
    ports.into_iter().all(|port| {
        let explanation = proxy_core::explain(policy, &Target { host: host.clone(), port });
        matches!(explanation, Explanation::Listed(_) | Explanation::AllowedUnlisted)
    })
}
