//! Adds an agent's profile to the merged files: its hosts, its variables, and routes for its keys.
//!
//! An API key in the user's environment never enters the sandbox. It becomes a secret with a route
//! to the vendor's host, and the agent gets a stand-in that the proxy replaces on the way out.

use std::time::Duration;

use records::{Environment, Host, HostPattern};

use crate::profile::ApiKey;
use crate::{
    Config, EnvValue, Injection, Layer, Name, Profile, Route, Scope, Secret, SecretId, SecretRef,
    SecretSource, Sourced, VarName, stand_in_for,
};

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

impl Config {
    /// Adds an agent's profile, given the user's environment. The files and the flags outrank it.
    /// Returns warnings, not yet escaped.
    pub fn add_profile(&mut self, profile: &Profile, env: &Environment) -> Vec<String> {
        if !profile.name.is_empty() {
            tracing::debug!(profile = profile.name, "adding the agent's profile");
        }
        for host in profile.hosts() {
            self.network.allow.push(from_profile(host.clone()));
        }

        // Keys come before the profile's variables, so that only the user's own settings count as
        // a decision about a key.
        let mut warnings = Vec::new();
        for key in &profile.keys {
            if env.non_empty(key.variable.as_str()).is_some() {
                warnings.extend(self.add_key(key, env));
            }
        }

        for name in &profile.passthrough_env {
            self.agent.passthrough_env.push(from_profile(name.clone()));
        }
        for (name, value) in &profile.env {
            let value = from_profile(EnvValue::Text(value.clone()));
            self.agent.env.entry(name.clone()).or_insert(value);
        }
        warnings
    }

    /// Routes a key that is set in `env`. Returns a warning if the agent cannot use it.
    fn add_key(&mut self, key: &ApiKey, env: &Environment) -> Option<String> {
        let name = &key.variable;
        if self.decides_variable(name) {
            tracing::debug!(variable = %name, "not routing a key: the config says what becomes of it");
            return None;
        }
        let source = SecretSource::Env(name.clone());
        if self.secrets.values().any(|secret| secret.value.source == source) {
            let remedy = "To give it one, write a route with that `placeholder_env`.";
            return Some(format!(
                "{name} is the source of one of your secrets, so the agent has no key. {remedy}"
            ));
        }

        let id = SecretId { scope: Scope::Profile, label: Name::from(name) };
        let secret = Secret {
            description: None,
            source,
            refresh: None,
            refresh_max_backoff: Duration::ZERO,
        };
        self.secrets.insert(id.clone(), from_profile(secret));

        let host = match self.destination_of(key, env) {
            Destination::Host(host) => host,
            Destination::UnlistedGateway { url_variable } => {
                self.set_stand_in(name);
                return Some(format!(
                    "{url_variable} names a host that is not allowed, so it gets only a stand-in for {name}. \
                     Allow the host, or use `--passthrough-env {name}`."
                ));
            }
        };

        if let Some(header) = self.header_set_by_user(&host) {
            // The user's own route supplies the credential. It replaces a stand-in only if that is
            // sent in the same header.
            tracing::debug!(variable = %name, "not routing a key: the host already gets a credential");
            if header.eq_ignore_ascii_case(&key.header) {
                self.set_stand_in(name);
            }
            return None;
        }

        tracing::debug!(variable = %name, "routing a key");
        let injection = Injection {
            header: key.header.clone(),
            template: key.value.clone(),
            secret: SecretRef { id, field: None },
        };
        // The route needs no rules: the proxy leaves the verdict to the user's own routes.
        self.network.routes.push(from_profile(Route::new(host, Some(injection))));
        self.set_stand_in(name);
        None
    }

    /// Whether the files or the flags say what the agent gets for the variable `name`.
    fn decides_variable(&self, name: &VarName) -> bool {
        let mut routes = self.network.routes.iter();
        self.agent.passthrough_env.iter().any(|passed| passed.value == *name)
            || self.agent.env.contains_key(name)
            || routes.any(|route| route.value.placeholder_env.as_ref() == Some(name))
    }

    fn set_stand_in(&mut self, name: &VarName) {
        let stand_in = EnvValue::Text(stand_in_for(name));
        self.agent.env.insert(name.clone(), from_profile(stand_in));
    }

    /// Where the agent will send `key`. If it is pointed at a gateway, the key is the gateway's,
    /// and must not go to the vendor.
    fn destination_of<'a>(&self, key: &'a ApiKey, env: &Environment) -> Destination<'a> {
        if let Some(url_variable) = &key.base_url
            && let Some(url) = env.non_empty(url_variable.as_str())
        {
            // A project's .envrc can set the URL, so that alone never allows a host.
            return match url.to_str().and_then(|url| self.allowed_host_of(url)) {
                Some(gateway) => Destination::Host(gateway),
                None => Destination::UnlistedGateway { url_variable },
            };
        }
        Destination::Host(key.host.0.clone())
    }

    /// The header in which the user's own routes send `host` a credential. As in the proxy, only
    /// the routes with the most specific host count.
    fn header_set_by_user(&self, host: &HostPattern) -> Option<&str> {
        let port = host.port().unwrap_or(HTTPS_PORT);
        let mut matching = Vec::new();
        for Sourced { value: route, .. } in &self.network.routes {
            let has_port = route.host.port().is_none_or(|listed| listed == port);
            let is_users_own = route.agent_stand_in().is_none() && !route.only_restricts;
            if has_port && route.host.overlaps(host) && is_users_own {
                matching.push(route);
            }
        }

        let closest = matching.iter().map(|route| route.host.specificity()).max()?;
        matching.retain(|route| route.host.specificity() == closest);
        let injection = matching.into_iter().find_map(|route| route.injection.as_ref())?;
        Some(&injection.header)
    }

    /// The host and port of `url`, if the agent's allowlist has them.
    fn allowed_host_of(&self, url: &str) -> Option<HostPattern> {
        let (scheme, rest) = url.split_once("://")?;
        let authority = rest.split('/').next()?;
        let (host, port) = Host::from_authority(authority.as_bytes()).ok()?;
        let port = port.unwrap_or(if scheme == "http" { HTTP_PORT } else { HTTPS_PORT });

        let has_port = |rule: &HostPattern| match rule.port() {
            Some(listed) => listed == port,
            None => [HTTP_PORT, HTTPS_PORT].contains(&port),
        };
        let is_allowed =
            self.egress().allow.iter().any(|rule| rule.covers(&host) && has_port(rule));
        if is_allowed { Some(HostPattern::from(host).with_port(port)) } else { None }
    }
}

/// Where an agent sends one of its keys.
enum Destination<'a> {
    /// To the vendor, or to a gateway that is allowed.
    Host(HostPattern),
    /// To a gateway that is not allowed, whose URL is in this variable.
    UnlistedGateway { url_variable: &'a VarName },
}

fn from_profile<T>(value: T) -> Sourced<T> {
    Sourced::without_file(Layer::Profile, value)
}
