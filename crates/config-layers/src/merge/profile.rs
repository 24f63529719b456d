//! Adds an agent's profile to the merged files, with what the user's own set-up of that agent needs.
//!
//! An API key never enters the sandbox. It becomes a secret with a route to its provider, and the
//! agent gets a stand-in that the proxy replaces on the way out.

use std::collections::BTreeMap;
use std::time::Duration;

use records::{Code, Host, HostMapping, HostPattern, Refusal};

use crate::config::DEFAULT_MAX_BACKOFF;
use crate::pattern::{self, Purpose};
use crate::{
    Config, EnvValue, Injection, Layer, Name, PathBases, Profile, Route, Scope, Secret, SecretId,
    SecretRef, SecretSource, SecretText, Sourced, VarName, stand_in_for,
};

const HTTPS_PORT: u16 = 443;

/// What an agent needs from its session, given how the user has set it up on the host.
#[derive(Debug, Clone, Default)]
pub struct AgentNeeds {
    /// Its provider's hosts.
    pub hosts: Vec<HostPattern>,
    /// Those of them that may lead to a private address.
    pub private_hosts: Vec<Host>,
    /// The ports of gateways on the host's loopback.
    pub host_ports: Vec<u16>,
    /// The paths that its settings keep it from reading, as they are written there.
    pub hide: Vec<String>,
    /// The paths that they keep it from writing.
    pub protect: Vec<String>,
    /// The hosts that they keep it from reaching.
    pub deny: Vec<String>,
    /// Variables to set, unless the config sets them.
    pub variables: BTreeMap<VarName, String>,
    /// Its keys.
    pub keys: Vec<RoutedKey>,
    /// The hosts on which the proxy handles its login.
    pub login_hosts: Vec<HostPattern>,
    /// The names of its MCP servers, whose tables in the config then count.
    pub servers: Vec<Name>,
    /// The secrets of those servers, by label, which are masked wherever they show.
    pub server_secrets: BTreeMap<Name, SecretText>,
}

/// A key that the proxy attaches to the agent's requests.
#[derive(Debug, Clone)]
pub struct RoutedKey {
    /// The name that its stand-in is made from.
    pub label: VarName,
    /// Whether the variable of that name is to hold the stand-in.
    pub is_variable: bool,
    /// Where the real key comes from.
    pub source: SecretSource,
    /// What the user knows it as, if a command prints it.
    pub description: Option<String>,
    /// How often it is fetched again.
    pub refresh: Option<Duration>,
    /// The only hosts that get it.
    pub hosts: Vec<HostPattern>,
    /// Rules for the requests that get it. With none, all do.
    pub requests: Vec<String>,
    /// The name of the header that carries it.
    pub header: String,
    /// The header's value, with `{secret}` where the key goes.
    pub template: String,
}

impl Config {
    /// The profile for a command of this name, if there is one.
    pub fn profile_for_program(&self, name: &str) -> Result<Option<Profile>, Refusal> {
        self.profiles.find(name)
    }

    /// The profile that `--profile` names. It is an error if there is none, unless that is `none`.
    pub fn profile_named(&self, name: &str) -> Result<Option<Profile>, Refusal> {
        self.profiles.named(name)
    }

    /// Adds an agent's profile and its `needs`. The files and the flags outrank both.
    pub fn add_profile(&mut self, profile: &Profile, needs: AgentNeeds) {
        if !profile.name.is_empty() {
            tracing::debug!(profile = profile.name, "adding the agent's profile");
        }
        for (host, requests) in profile.limited_hosts() {
            if !self.network.allow.iter().any(|allowed| allowed.value.overlaps(host)) {
                let route = Route { allow: requests, ..Route::new(host.clone(), None) };
                self.network.routes.push(from_profile(route));
            }
        }
        for host in profile.hosts().cloned().chain(needs.hosts) {
            self.network.allow.push(from_profile(host));
        }
        for host in needs.private_hosts {
            // The last entry for a host counts, so the user's own still does.
            self.network.hosts.insert(0, from_profile((host, HostMapping::Private)));
        }
        self.network
            .host_ports
            .extend(needs.host_ports.into_iter().map(|port| from_profile(port.into())));
        for key in needs.keys {
            self.add_key(key);
        }
        for host in needs.login_hosts {
            self.network.routes.push(from_profile(Route::for_login(host)));
        }

        for name in &profile.passthrough_env {
            self.agent.passthrough_env.push(from_profile(name.clone()));
        }
        for (name, value) in profile.env.clone().into_iter().chain(needs.variables) {
            self.agent.env.entry(name).or_insert(from_profile(EnvValue::Text(value)));
        }

        for name in needs.servers {
            if let Some(table) = self.idle_servers.remove(&name) {
                self.mcp.insert(name, table);
            }
        }
        for (label, text) in needs.server_secrets {
            let id = SecretId { scope: Scope::Server, label };
            self.secrets.insert(id, from_profile(secret_from(SecretSource::Given(text), None)));
        }
    }

    /// Adds what the agent's own settings forbid. Refuses if one of those rules cannot be read.
    pub fn add_agents_own_rules(
        &mut self,
        needs: &AgentNeeds,
        bases: &PathBases,
    ) -> Result<(), Refusal> {
        let unreadable = |text: &str| {
            let cause = format!("the rule {text:?} of the agent's own sandbox cannot be enforced");
            Refusal::new(Code::ProhibitionUnsupported, cause, "Write it as a plain path or host.")
        };
        for (texts, purpose, patterns) in [
            (&needs.hide, Purpose::Hide, &mut self.agent.hide),
            (&needs.protect, Purpose::Protect, &mut self.agent.protect),
        ] {
            for text in texts {
                // Claude Code also spells an absolute path with two slashes.
                let plain = text.strip_prefix('/').filter(|it| it.starts_with('/')).unwrap_or(text);
                let readings = pattern::read(plain, purpose, Layer::Local, bases);
                patterns
                    .extend(readings.map_err(|_| unreadable(text))?.into_iter().map(from_profile));
            }
        }
        for text in &needs.deny {
            self.network.deny.push(from_profile(text.parse().map_err(|_| unreadable(text))?));
        }
        Ok(())
    }

    /// Whether the files or the flags say what the agent gets for the variable `name`.
    pub fn decides_variable(&self, name: &str) -> bool {
        let mut placeholders =
            self.network.routes.iter().filter_map(|route| route.value.placeholder_env.as_ref());
        self.agent.passthrough_env.iter().any(|passed| passed.value.as_str() == name)
            || self.agent.env.keys().any(|set| set.as_str() == name)
            || placeholders.any(|placeholder| placeholder.as_str() == name)
    }

    /// The header in which the user's own routes send `host` a credential. As in the proxy, only
    /// the routes with the most specific host count.
    pub fn header_set_by_user(&self, host: &HostPattern) -> Option<&str> {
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

    fn add_key(&mut self, key: RoutedKey) {
        let id = SecretId { scope: Scope::Profile, label: Name::from(&key.label) };
        let secret =
            Secret { description: key.description, ..secret_from(key.source, key.refresh) };
        self.secrets.insert(id.clone(), from_profile(secret));

        let mut needs_stand_in = false;
        for host in key.hosts {
            if let Some(header) = self.header_set_by_user(&host) {
                // The user's own route supplies the credential. It replaces a stand-in only if that
                // is sent in the same header.
                tracing::debug!(key = %key.label, "not routing a key: the host already gets a credential");
                needs_stand_in |= header.eq_ignore_ascii_case(&key.header);
                continue;
            }
            tracing::debug!(key = %key.label, "routing a key");
            let injection = Injection {
                header: key.header.clone(),
                template: key.template.clone(),
                secret: SecretRef { id: id.clone(), field: None },
            };
            // These rules say only which requests get the key. The user's routes give the verdict.
            let route = Route { allow: key.requests.clone(), ..Route::new(host, Some(injection)) };
            self.network.routes.push(from_profile(route));
            needs_stand_in = true;
        }
        if needs_stand_in && key.is_variable {
            let stand_in = EnvValue::Text(stand_in_for(&key.label));
            self.agent.env.insert(key.label, from_profile(stand_in));
        }
    }
}

fn secret_from(source: SecretSource, refresh: Option<Duration>) -> Secret {
    Secret { description: None, source, refresh, refresh_max_backoff: DEFAULT_MAX_BACKOFF }
}

fn from_profile<T>(value: T) -> Sourced<T> {
    Sourced::without_file(Layer::Profile, value)
}
