//! Carries out the user's `allow` of a path or a port, and their `allow --revoke`.

use records::{Code, Event, HostPattern, Refusal};

use super::agent::RunningAgent;
use super::grant::{Grant, Lifetime, Revocation};
use crate::egress::SessionServices;
use crate::policy::Access;

impl RunningAgent {
    /// Returns what the user should know about the grant, escaped.
    pub(crate) fn grant(&self, grant: &Grant, lifetime: Lifetime) -> Result<Vec<String>, Refusal> {
        let guards = &mut *self.begin_change()?;
        match grant {
            Grant::Read(path) => {
                return self.add_path(guards, path.as_ref(), Access::Read, lifetime);
            }
            Grant::Write(path) => {
                return self.add_path(guards, path.as_ref(), Access::Write, lifetime);
            }
            Grant::Publish(port) => self.publish(&lifetime.source(*port))?,
            Grant::HostPorts(range) => self.forward(&lifetime.source(*range))?,
        }
        Ok(Vec::new())
    }
}

/// Takes back a host or a port, and ends its connections. Returns whether it was open.
///
/// It does not wait for another change, since that may take seconds. A daemon has no `agent`.
pub(crate) fn revoke(
    services: &SessionServices,
    agent: Option<&RunningAgent>,
    revocation: &Revocation,
) -> Result<bool, Refusal> {
    let was_open = match (revocation, agent) {
        (Revocation::Host(host), _) => services.decisions().revoke(&parse_host(host)?),
        (_, None) => false,
        (Revocation::Publish(port), Some(agent)) => agent.revoke_published(*port)?,
        (Revocation::HostPorts(range), Some(agent)) => agent.revoke_host_ports(*range)?,
        (Revocation::Port(port), Some(agent)) => {
            agent.revoke_host_ports((*port).into())? | agent.revoke_published((*port).into())?
        }
    };
    if was_open {
        services.log.record(Event::Revoke { what: revocation.to_string() });
    }
    Ok(was_open)
}

pub(crate) fn parse_host(text: &str) -> Result<HostPattern, Refusal> {
    text.parse().map_err(|error| {
        let remedy = "Give a host such as example.com or db.example.com:5432.";
        Refusal::new(Code::ConfigInvalid, format!("that is not a host: {error}"), remedy)
    })
}
