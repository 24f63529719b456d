//! Whether the sandbox can reach a provider's server, and whether the key will.

use std::fmt;

use config_layers::{Layer, Route, Sourced};
use records::{Host, HostPattern, Refusal, Unlisted};

use super::refusals::{credential_in_url, unsupported};
use super::sandbox_view::SandboxView;
use crate::allowlist::is_bare_address;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// A server that the user has named in place of the vendor's.
pub(super) struct Endpoint {
    /// The variable or setting that names it.
    named_by: String,
    host: Host,
    port: u16,
}

impl Endpoint {
    /// The server of `url`, which the variable or setting `named_by` gives. A URL that may have a
    /// credential in it is refused.
    pub(super) fn parse(named_by: &str, url: &str) -> Result<Self, Refusal> {
        if !is_bare_address(url) {
            return Err(credential_in_url(named_by));
        }
        Self::parse_allowing_credentials(named_by, url)
    }

    /// Like [`parse`](Self::parse), for a URL that the user has chosen to hand to the agent.
    pub(super) fn parse_allowing_credentials(named_by: &str, url: &str) -> Result<Self, Refusal> {
        let Some((host, port)) = host_and_port_of(url) else {
            let remedy = "Give it a URL such as https://gateway.example.com, or remove it.";
            return Err(unsupported(format!("{named_by} is not a URL"), remedy));
        };
        Ok(Self { named_by: named_by.to_owned(), host, port })
    }

    /// Whether an entry of an allowlist has this server.
    pub(super) fn is_covered_by(&self, pattern: &HostPattern) -> bool {
        let has_port = match pattern.port() {
            Some(port) => port == self.port,
            None => matches!(self.port, HTTP_PORT | HTTPS_PORT),
        };
        has_port && pattern.covers(&self.host)
    }

    /// Whether it is on the host's own loopback.
    pub(super) fn is_local(&self) -> bool {
        match &self.host {
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
            Host::Name(name) => name.as_str() == "localhost",
        }
    }

    /// Refuses unless the sandbox may connect to this server.
    ///
    /// `stand_in` is a key for this server of which the agent has only a stand-in.
    pub(super) fn check_reachable(
        &self,
        sandbox: &SandboxView<'_>,
        stand_in: Option<&str>,
    ) -> Result<(), Refusal> {
        let Self { named_by, port, .. } = self;
        if self.is_local() {
            if sandbox.config.network.host_ports.iter().any(|open| open.value == *port) {
                return Ok(());
            }
            return Err(unsupported(
                format!("{named_by} names {self}, which in a sandbox is the sandbox's own"),
                format!("Add `host_ports = [{port}]` to `[network]`."),
            ));
        }
        let egress = sandbox.config.egress();
        if egress.unlisted != Unlisted::Deny
            || egress.allow.iter().any(|rule| self.is_covered_by(rule))
        {
            return Ok(());
        }
        let mut cause = format!("{named_by} names {self}, which is not allowed");
        if let Some(key) = stand_in {
            cause += &format!(", and so gets only a stand-in for {key}");
        }
        let remedy = format!(
            "If that is your provider, use `--allow-host {self}`, or add it to `[network] allow`."
        );
        Err(unsupported(cause, remedy))
    }

    /// Refuses if the agent has a stand-in for `key`, and nothing replaces it on the way here.
    pub(super) fn check_route(&self, key: &str, sandbox: &SandboxView<'_>) -> Result<(), Refusal> {
        // A profile's route replaces only the stand-in of its own key.
        let replaces_key = |route: &Sourced<Route>| match route.value.agent_stand_in() {
            Some(stand_in) => sandbox.env.get(key) == Some(stand_in.as_ref()),
            None => true,
        };
        if !sandbox.has_stand_in(key) || self.routes(sandbox).any(replaces_key) {
            return Ok(());
        }
        let mut remedy = self.how_to_supply(key);
        let variable = self.named_by.split(' ').next().unwrap_or_default();
        if variable.ends_with("_URL") && !self.is_local() {
            remedy += &format!(" Or export {variable}, with that host in `[network] allow`.");
        }
        let cause =
            format!("{} names {self}, which would get only a stand-in for {key}", self.named_by);
        Err(unsupported(cause, remedy))
    }

    /// Whether the user has written a route that attaches a credential for this server.
    pub(super) fn has_users_route(&self, sandbox: &SandboxView<'_>) -> bool {
        self.routes(sandbox).any(|route| route.origin.layer() != Layer::Profile)
    }

    /// A sentence on how to get the key in the variable `key` to this server.
    pub(super) fn how_to_supply(&self, key: &str) -> String {
        if self.is_local() {
            // The sandbox's loopback does not pass through the proxy.
            return format!(
                "Export {key}, and hand it to the agent with `--passthrough-env {key}`."
            );
        }
        format!(
            "Make the key a secret, from a variable, a file or a command, and add a route for {self} \
             that injects it, with `placeholder_env = \"{key}\"`."
        )
    }

    /// The routes that attach a credential to requests for this server.
    fn routes<'a>(&'a self, sandbox: &SandboxView<'a>) -> impl Iterator<Item = &'a Sourced<Route>> {
        sandbox.config.network.routes.iter().filter(|Sourced { value: route, .. }| {
            let has_port = route.host.port().is_none_or(|port| port == self.port);
            route.injection.is_some()
                && has_port
                && route.host.covers(&self.host)
                && !self.is_local()
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            HTTP_PORT | HTTPS_PORT => write!(f, "{}", self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

fn host_and_port_of(url: &str) -> Option<(Host, u16)> {
    let (scheme, rest) = url.trim().split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    let without_account = authority.rsplit('@').next()?;
    let (host, port) = Host::from_authority(without_account.as_bytes()).ok()?;
    let usual_port = if scheme.eq_ignore_ascii_case("http") { HTTP_PORT } else { HTTPS_PORT };
    Some((host, port.unwrap_or(usual_port)))
}
