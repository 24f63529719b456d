//! Whether the sandbox can reach a provider's server, and whether the key will.

use std::fmt;

use config_layers::{Config, EnvValue, Layer, Route, Sourced, VarName, stand_in_for};
use records::{Environment, Host, HostPattern, Refusal, Unlisted};

use super::unsupported;
use crate::allowlist::is_bare_address;

/// A server that the user has named in place of the vendor's.
pub(super) struct Endpoint {
    /// The variable or setting that names it.
    named_by: String,
    host: Host,
    port: u16,
}

/// What the agent's sandbox will have.
pub(super) struct Inside<'a> {
    pub(super) config: &'a Config,
    pub(super) env: &'a Environment,
}

impl Endpoint {
    /// A URL with a credential in it is refused, unless the user has chosen to hand it over.
    pub(super) fn parse(named_by: &str, url: &str, is_handed_over: bool) -> Result<Self, Refusal> {
        if !is_handed_over && !is_bare_address(url) {
            return Err(has_credential(named_by));
        }
        let parse = || {
            let (scheme, rest) = url.trim().split_once("://")?;
            let server = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
            let (host, port) = Host::from_authority(server.as_bytes()).ok()?;
            let usual_port = if scheme.eq_ignore_ascii_case("http") { 80 } else { 443 };
            Some(Self { named_by: named_by.to_owned(), host, port: port.unwrap_or(usual_port) })
        };
        parse().ok_or_else(|| {
            let remedy = "Give it a URL such as https://gateway.example.com, or remove it.";
            unsupported(format!("{named_by} is not a URL"), remedy.into())
        })
    }

    /// Whether an entry of an allowlist has this server.
    pub(super) fn is_at(&self, pattern: &HostPattern) -> bool {
        let has_port = pattern.port().map_or([80, 443].contains(&self.port), |it| it == self.port);
        has_port && pattern.covers(&self.host)
    }

    /// Whether it is on the host's own loopback.
    pub(super) fn is_local(&self) -> bool {
        match &self.host {
            Host::Address(address) => address.is_loopback() || address.is_unspecified(),
            Host::Name(name) => name.as_str() == "localhost",
        }
    }

    /// `stand_in` is a key for this server of which the agent has only a stand-in.
    pub(super) fn check_reach(
        &self,
        inside: &Inside<'_>,
        stand_in: Option<&str>,
    ) -> Result<(), Refusal> {
        let Self { named_by, port, .. } = self;
        if self.is_local() {
            if inside.config.network.host_ports.iter().any(|open| open.value == *port) {
                return Ok(());
            }
            return Err(unsupported(
                format!("{named_by} names {self}, which in a sandbox is the sandbox's own"),
                format!("Add `host_ports = [{port}]` to `[network]`."),
            ));
        }
        let egress = inside.config.egress();
        if egress.unlisted != Unlisted::Deny || egress.allow.iter().any(|it| self.is_at(it)) {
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
    pub(super) fn check_route(&self, key: &str, inside: &Inside<'_>) -> Result<(), Refusal> {
        // A profile's route replaces only the stand-in of its own key.
        let replaces_it = |route: &Sourced<Route>| {
            route.value.agent_stand_in().is_none_or(|it| inside.env.get(key) == Some(it.as_ref()))
        };
        if !inside.has_stand_in(key) || self.routes(inside).any(replaces_it) {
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
    pub(super) fn has_users_route(&self, inside: &Inside<'_>) -> bool {
        self.routes(inside).any(|route| route.origin.layer() != Layer::Profile)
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

    fn routes<'a>(&'a self, inside: &Inside<'a>) -> impl Iterator<Item = &'a Sourced<Route>> {
        inside.config.network.routes.iter().filter(|Sourced { value: route, .. }| {
            let has_port = route.host.port().is_none_or(|port| port == self.port);
            route.inject.is_some() && has_port && route.host.covers(&self.host) && !self.is_local()
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            80 | 443 => write!(f, "{}", self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

impl Inside<'_> {
    /// Whether the agent will have a value for this variable, if only a stand-in.
    pub(super) fn has(&self, name: &str) -> bool {
        let mut set = self.config.agent.env.iter();
        self.env.non_empty(name).is_some()
            || set.any(|(key, it)| key.as_str() == name && matches!(it.value, EnvValue::Secret(_)))
    }

    pub(super) fn has_stand_in(&self, name: &str) -> bool {
        let stand_in = VarName::try_from(name.to_owned()).map(|name| stand_in_for(&name));
        stand_in.is_ok_and(|stand_in| self.env.get(name).is_some_and(|value| *value == *stand_in))
    }

    /// Whether the user's own config or flags say what becomes of this variable.
    pub(super) fn is_given(&self, name: &str) -> bool {
        let agent = &self.config.agent;
        let passed = agent.passthrough_env.iter().map(|it| (&it.value, &it.origin));
        let set = agent.env.iter().map(|(key, it)| (key, &it.origin));
        let routes = self.config.network.routes.iter();
        let routed = routes.filter_map(|it| Some((it.value.placeholder_env.as_ref()?, &it.origin)));
        let mut all = passed.chain(set).chain(routed);
        all.any(|(key, origin)| key.as_str() == name && origin.layer() != Layer::Profile)
    }
}

pub(super) fn has_credential(named_by: &str) -> Refusal {
    unsupported(
        format!(
            "{named_by} has an account, a query or a token in its URL, which the agent could read"
        ),
        "Take that out of the URL, and add a route for the host that injects it as a header."
            .into(),
    )
}
