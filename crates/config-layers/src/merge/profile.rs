//! What an agent's profile adds to the merged files: hosts, variables, and routes for its keys.

use std::time::Duration;

use records::{Environment, Host, HostPattern};
use serde::Deserialize;

use crate::flags::from;
use crate::schema::Parsed;
use crate::{
    Config, EnvValue, Layer, Name, Profile, Route, Scope, Secret, SecretId, SecretRef,
    SecretSource, VarName,
};

/// A variable that holds the key to a model's API.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Key {
    variable: VarName,
    host: Parsed<HostPattern>,
    header: String,
    /// With `{secret}` in it.
    value: String,
    /// The variable that points the agent at a gateway instead.
    base_url: Option<VarName>,
}

impl Config {
    /// Adds an agent's profile, given the user's environment. The files and the flags outrank it.
    /// Returns warnings, not yet escaped.
    pub fn add_profile(&mut self, profile: &Profile, env: &Environment) -> Vec<String> {
        self.network.allow.extend(profile.hosts().map(|host| from(Layer::Profile, host.clone())));
        let keys = profile.keys.iter().filter(|key| env.non_empty(key.variable.as_str()).is_some());
        let warnings = keys.filter_map(|key| self.add_key(key, env)).collect();
        let names = profile.passthrough_env.iter().cloned();
        self.agent.passthrough_env.extend(names.map(|name| from(Layer::Profile, name)));
        for (name, value) in &profile.env {
            let value = from(Layer::Profile, EnvValue::Text(value.clone()));
            self.agent.env.entry(name.clone()).or_insert(value);
        }
        warnings
    }

    fn add_key(&mut self, key: &Key, env: &Environment) -> Option<String> {
        let name = &key.variable;
        let is_source = |secret: &Secret| secret.source == SecretSource::Env(name.clone());
        if self.agent.passthrough_env.iter().any(|passed| passed.value == *name)
            || self.agent.env.contains_key(name)
            || self
                .network
                .routes
                .iter()
                .any(|route| route.value.placeholder_env.as_ref() == Some(name))
        {
            // The user has said what becomes of this variable.
            return None;
        } else if self.secrets.values().any(|secret| is_source(&secret.value)) {
            let remedy = "To give it one, write a route with that `placeholder_env`.";
            return Some(format!(
                "{name} is the source of one of your secrets, so the agent has no key. {remedy}"
            ));
        }
        let id = SecretId { scope: Scope::Profile, label: Name::try_from(name.to_string()).ok()? };
        let source = SecretSource::Env(name.clone());
        let secret = Secret {
            description: None,
            source,
            refresh: None,
            refresh_max_backoff: Duration::ZERO,
        };
        self.secrets.insert(id.clone(), from(Layer::Profile, secret));

        let inject = (key.header.clone(), key.value.clone(), SecretRef { id, field: None });
        let url =
            key.base_url.as_ref().and_then(|name| Some((name, env.non_empty(name.as_str())?)));
        // A project's .envrc can set the URL, so that alone never allows a host.
        let gateway = url.and_then(|(_, url)| self.listed_host_of(url.to_str()?));
        // A gateway's key is not the vendor's to see.
        let host = if url.is_some() { gateway.as_ref() } else { Some(&key.host.0) };
        if host.is_none_or(|host| self.route_key(host, &inject)) {
            self.agent
                .env
                .insert(name.clone(), from(Layer::Profile, EnvValue::Text(stand_in_for(name))));
        }
        let (variable, _) = url.filter(|_| gateway.is_none())?;
        Some(format!(
            "{variable} names a host that is not allowed, so it gets only a stand-in for {name}. \
             Allow the host, or use `--passthrough-env {name}`."
        ))
    }

    /// Returns whether the host then gets a credential in this header, so that a stand-in is replaced.
    fn route_key(&mut self, host: &HostPattern, inject: &(String, String, SecretRef)) -> bool {
        if let Some(header) = self.header_set_by_user(host) {
            return header.eq_ignore_ascii_case(&inject.0);
        }
        // It needs no rules: the proxy leaves the verdict to the user's own routes.
        let route = Route {
            host: host.clone(),
            inject: Some(inject.clone()),
            placeholder_env: None,
            allow: Vec::new(),
            deny: Vec::new(),
            only_restricts: false,
        };
        self.network.routes.push(from(Layer::Profile, route));
        true
    }

    /// The header in which the user's own routes send `host` a credential. As in the proxy, only
    /// the routes with the most specific host count.
    fn header_set_by_user(&self, host: &HostPattern) -> Option<&str> {
        let port = host.port().unwrap_or(443);
        let mut covering = Vec::new();
        for route in self.network.routes.iter().map(|route| &route.value) {
            let has_port = route.host.port().is_none_or(|listed| listed == port);
            let decides = route.agent_stand_in().is_none() && !route.only_restricts;
            if has_port && route.host.overlaps(host) && decides {
                covering.push(route);
            }
        }
        let closest = covering.iter().map(|route| route.host.specificity()).max()?;
        covering.retain(|route| route.host.specificity() == closest);
        let (header, ..) = covering.into_iter().find_map(|route| route.inject.as_ref())?;
        Some(header)
    }

    fn listed_host_of(&self, url: &str) -> Option<HostPattern> {
        let (scheme, rest) = url.split_once("://")?;
        let (host, port) = Host::from_authority(rest.split('/').next()?.as_bytes()).ok()?;
        let port = port.unwrap_or(if scheme == "http" { 80 } else { 443 });
        let lists = |rule: &HostPattern| {
            rule.covers(&host) && rule.port().map_or([80, 443].contains(&port), |p| p == port)
        };
        self.egress().allow.iter().any(lists).then(|| HostPattern::from(host).with_port(port))
    }
}

impl Route {
    /// If a profile made this route for one of the agent's keys, the stand-in for that key.
    pub fn agent_stand_in(&self) -> Option<String> {
        let (_, _, secret) = self.inject.as_ref()?;
        if secret.id.scope != Scope::Profile {
            return None;
        }
        let variable = VarName::try_from(secret.id.label.to_string()).ok()?;
        Some(stand_in_for(&variable))
    }
}

/// What a sandbox holds in place of a routed secret. It never changes, because agents ask their
/// user about each new key.
pub fn stand_in_for(variable: &VarName) -> String {
    format!("airlock-stand-in-for-{variable}")
}
