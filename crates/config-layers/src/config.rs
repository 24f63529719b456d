//! The merged configuration. Paths are absolute, and each use of a secret is bound to one secret.
//!
//! Fields carry the names of their keys, which the schema and the manual describe.

#![allow(missing_docs, reason = "`schema` documents the key that each field is named after")]

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use package_settings::LoginId;
use records::{EgressPolicy, Host, HostMapping, HostPattern};

use crate::profile::UserProfiles;
use crate::{
    Backend, Checkpoint, CommandLine, Layer, LoginPlace, Name, PathPattern, PortRange,
    ProjectAccess, PublishedPort, Sourced, Unlisted, VarName,
};

const SSH_PORT: u16 = 22;
const DEFAULT_TOOL_TIMEOUT: Duration = Duration::from_secs(300);
pub(crate) const DEFAULT_COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const DEFAULT_MAX_BACKOFF: Duration = Duration::from_secs(600);

/// Values from every layer, the lowest first.
pub(crate) type List<T> = Vec<Sourced<T>>;

/// Whether a switch that is off by default has been turned on.
pub fn is_enabled(switch: &Option<Sourced<bool>>) -> bool {
    switch.as_ref().is_some_and(|switch| switch.value)
}

/// All layers, merged.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// Every layer's value is kept, because the repo's does not apply to a global tool.
    pub(crate) timeout: List<Duration>,
    pub allow_home_root: Option<Sourced<bool>>,
    pub backend: Option<Sourced<Backend>>,
    pub agent: Agent,
    /// `[filesystem] read`.
    pub tools_read: List<PathBuf>,
    /// `[filesystem] write`.
    pub tools_write: List<PathBuf>,
    pub network: Network,
    pub secrets: BTreeMap<SecretId, Sourced<Secret>>,
    pub tools: BTreeMap<Name, Sourced<Tool>>,
    pub ssh: Ssh,
    pub snapshots: BTreeMap<Name, Sourced<Snapshot>>,
    pub mcp: BTreeMap<Name, Sourced<McpServer>>,
    /// The user's tables for servers that are no part of the session, unless the agent has them.
    pub idle_servers: BTreeMap<Name, Sourced<McpServer>>,
    pub(crate) profiles: UserProfiles,
    pub takeover_deny: List<HostPattern>,
    pub takeover_bypass: List<HostPattern>,
    /// What one layer replaced of another's, in words.
    pub notes: Vec<String>,
}

/// `[agent]`: the agent's sandbox.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Agent {
    /// Zero is no limit.
    pub timeout: Option<Sourced<Duration>>,
    pub checkpoint: Option<Sourced<Checkpoint>>,
    pub login: Option<Sourced<LoginPlace>>,
    pub paste_images: Option<Sourced<bool>>,
    pub open_browser: Option<Sourced<bool>>,
    pub ide: Option<Sourced<bool>>,
    pub perf: Option<Sourced<bool>>,
    pub passthrough_env: List<VarName>,
    pub env: BTreeMap<VarName, Sourced<EnvValue>>,
    pub read: List<PathBuf>,
    pub write: List<PathBuf>,
    pub hide: List<PathPattern>,
    /// Takes back what is hidden by default, and never what `hide` names.
    pub reveal: List<PathPattern>,
    pub protect: List<PathPattern>,
    pub watch: List<PathPattern>,
    pub unwatch: List<PathPattern>,
    pub terminal: Terminal,
}

/// `[agent.terminal]`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Terminal {
    pub filter: Option<Sourced<bool>>,
    /// Only `true` is accepted, so this is kept only for `airlock config` to list.
    pub(crate) relay: Option<Sourced<bool>>,
    /// Only `true` is accepted here too.
    pub(crate) pty: Option<Sourced<bool>>,
}

impl Terminal {
    /// Whether the agent's output is filtered, as it is unless a layer turns that off.
    pub fn is_filtered(&self) -> bool {
        self.filter.as_ref().is_none_or(|filter| filter.value)
    }
}

/// `[network]`: where the session may connect.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Network {
    pub allow: List<HostPattern>,
    pub deny: List<HostPattern>,
    pub unlisted: Option<Sourced<Unlisted>>,
    pub host_ports: List<PortRange>,
    pub publish: List<PublishedPort>,
    pub upstream_proxy: Option<Sourced<String>>,
    pub extra_ca: List<PathBuf>,
    /// The last entry for a host is the one that counts.
    pub hosts: List<(Host, HostMapping)>,
    pub routes: List<Route>,
}

impl Network {
    /// Whether `host_ports` has this port.
    pub fn has_host_port(&self, port: u16) -> bool {
        self.host_ports.iter().any(|range| range.value.contains(port))
    }
}

/// A host whose requests are checked against rules, and may get a credential.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Route {
    pub host: HostPattern,
    /// The `inject` key.
    pub injection: Option<Injection>,
    pub placeholder_env: Option<VarName>,
    pub allow: Vec<String>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
    /// It comes from another checkout's local layer, so it opens no host and allows no request.
    pub only_restricts: bool,
    /// It only has the host intercepted, so that the proxy can handle the agent's login there.
    pub is_for_login: bool,
}

impl Route {
    /// A route with no rules.
    pub(crate) fn new(host: HostPattern, injection: Option<Injection>) -> Self {
        Self {
            host,
            injection,
            placeholder_env: None,
            allow: Vec::new(),
            deny: Vec::new(),
            ask: Vec::new(),
            only_restricts: false,
            is_for_login: false,
        }
    }

    /// A route with which the proxy handles the agent's login on `host`.
    pub(crate) fn for_login(host: HostPattern) -> Self {
        Self { is_for_login: true, ..Self::new(host, None) }
    }

    /// If a profile made this route for one of the agent's keys, the stand-in for that key. For the
    /// agent's login, it is the text that all of its stand-ins have.
    pub fn agent_stand_in(&self) -> Option<String> {
        if self.is_for_login {
            return Some(LOGIN_STAND_IN.into());
        }
        let id = &self.injection.as_ref()?.secret.id;
        if id.scope != Scope::Profile {
            return None;
        }
        let variable = VarName::try_from(id.label.to_string()).ok()?;
        Some(stand_in_for(&variable))
    }
}

/// The header that a route adds to each request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Injection {
    /// The header's name.
    pub header: String,
    /// The header's value, with `{secret}` where the secret goes.
    pub template: String,
    pub secret: SecretRef,
}

/// The text that marks a stand-in for a token or key of an agent's login.
pub const LOGIN_STAND_IN: &str = "airlock-login-";

/// What a sandbox holds in place of a routed secret. It never changes, because agents ask their
/// user about each new key.
pub fn stand_in_for(variable: &VarName) -> String {
    format!("airlock-stand-in-for-{variable}")
}

/// The value of a variable in an `env` table.
#[derive(Debug, Clone)]
pub enum EnvValue {
    Text(String),
    Secret(SecretRef),
}

/// A use of a secret, whole or one field of it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SecretRef {
    pub id: SecretId,
    /// A JSON pointer.
    pub field: Option<String>,
}

/// Identifies a secret. The label is not enough: the user and a project may use one label for
/// different secrets.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct SecretId {
    pub scope: Scope,
    pub label: Name,
}

/// Whose secret a label names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The user's, from the global layer.
    Global,
    /// The project's, from the repo or the local layer.
    Project,
    /// The agent's own key, which its profile routes.
    Profile,
    /// One that the agent's settings give to an MCP server.
    Server,
}

impl fmt::Display for SecretId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scope {
            Scope::Global => write!(f, "the global secret {}", self.label),
            Scope::Profile => write!(f, "the agent's key {}", self.label),
            Scope::Server => write!(f, "the MCP server's secret {}", self.label),
            Scope::Project => write!(f, "the secret {}", self.label),
        }
    }
}

/// `[secrets.LABEL]`: where a secret comes from.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Secret {
    pub description: Option<String>,
    pub source: SecretSource,
    pub refresh: Option<Duration>,
    pub refresh_max_backoff: Duration,
}

/// How the value of a secret is obtained.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SecretSource {
    /// The repo declares the label, and the local layer has not bound it.
    Unbound,
    /// The local layer bound the label to the global secret, which its uses name directly.
    Global,
    Env(VarName),
    /// It is written in one of the agent's own files, which has been read. No config has this.
    Given(SecretText),
    Command {
        command: CommandLine,
        timeout: Duration,
        env: BTreeMap<VarName, String>,
        env_clear: bool,
    },
    File(PathBuf),
    Keyring {
        service: String,
        account: String,
    },
    /// A login in the user's settings for a package manager.
    PackageManager(LoginId),
}

impl SecretSource {
    /// The output of a command that runs in the user's own environment.
    pub fn output_of(command: CommandLine) -> Self {
        let env = BTreeMap::new();
        Self::Command { command, timeout: DEFAULT_COMMAND_TIMEOUT, env, env_clear: false }
    }
}

/// Text that is a secret, and so does not show in diagnostics.
#[derive(Clone, PartialEq, Eq)]
pub struct SecretText(String);

impl SecretText {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for SecretText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SecretText")
    }
}

/// `[tools.NAME]`: a program that runs in a sandbox of its own.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Tool {
    pub description: Option<String>,
    pub command: CommandLine,
    pub env: BTreeMap<VarName, EnvValue>,
    /// With `None`, the tool gets the session's allowlist.
    pub network: Option<Vec<HostPattern>>,
    pub project: ProjectAccess,
    pub extra_read: Vec<PathBuf>,
    pub extra_write: Vec<PathBuf>,
    pub allow_args: Vec<String>,
    pub deny_args: Vec<String>,
    pub ask_args: Vec<String>,
    pub(crate) timeout: Option<Duration>,
    /// Empty unless this is a proxy tool.
    pub routes: Vec<Route>,
}

/// `[ssh]`: use of the user's ssh-agent.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Ssh {
    pub keys: List<PathBuf>,
    pub hosts: List<HostPattern>,
    pub sign: Option<Sourced<bool>>,
}

/// `[snapshots.NAME]`: a frozen copy of a tree.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Snapshot {
    pub path: PathBuf,
    pub env: VarName,
    pub exclude: Vec<String>,
    pub writable: bool,
}

/// `[mcp.NAME]`: the sandbox of one MCP server.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct McpServer {
    pub command: Option<CommandLine>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: Vec<HostPattern>,
    pub host_ports: Vec<PortRange>,
    pub passthrough_env: Vec<VarName>,
    pub env: BTreeMap<VarName, EnvValue>,
}

/// The paths that a tool is granted, besides the project.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolGrants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl Config {
    /// The backend that a layer names, or else [`Backend::Auto`].
    pub fn chosen_backend(&self) -> Backend {
        self.backend.as_ref().map_or(Backend::Auto, |backend| backend.value)
    }

    /// Where the agent may connect.
    pub fn egress(&self) -> EgressPolicy {
        let mut policy = self.egress_from(Layers::All);
        for Sourced { value: route, .. } in &self.network.routes {
            if let Some(port) = self.routed_host_port(route) {
                policy.routed_host_ports.push(port);
            } else if !route.only_restricts && !route.is_for_login {
                policy.allow.push(route.host.clone());
            }
        }
        policy.allow.extend(self.ssh_hosts());
        policy.unlisted = match self.network.unlisted.as_ref().map(|mode| mode.value) {
            None | Some(Unlisted::Deny) => records::Unlisted::Deny,
            Some(Unlisted::Ask) => records::Unlisted::Ask,
            Some(Unlisted::Allow) => records::Unlisted::Allow,
        };
        policy
    }

    /// The port of the host's loopback that `route` is for, if `host_ports` has it.
    pub fn routed_host_port(&self, route: &Route) -> Option<u16> {
        let port = route.host.port()?;
        if self.network.has_host_port(port) && route.host.is_loopback() { Some(port) } else { None }
    }

    /// `[ssh] hosts`, each with its port.
    pub fn ssh_hosts(&self) -> impl Iterator<Item = HostPattern> {
        self.ssh
            .hosts
            .iter()
            .map(|host| host.value.with_port(host.value.port().unwrap_or(SSH_PORT)))
    }

    /// The agent's routes, then those of each proxy tool.
    pub fn all_routes(&self) -> impl Iterator<Item = &Route> {
        let tools = self.tools.values().flat_map(|tool| &tool.value.routes);
        self.network.routes.iter().map(|route| &route.value).chain(tools)
    }

    /// Where a tool of this layer may connect, if it has no hosts of its own.
    pub fn shared_egress(&self, layer: Layer) -> EgressPolicy {
        self.egress_from(Layers::applying_in(layer))
    }

    /// Where a tool may connect.
    pub fn tool_egress(&self, tool: &Sourced<Tool>) -> EgressPolicy {
        let mut policy = self.egress_from(Layers::applying_to(tool));
        if let Some(own) = &tool.value.network {
            policy.allow.clone_from(own);
        } else if !tool.value.routes.is_empty() {
            policy.allow = tool.value.routes.iter().map(|route| route.host.clone()).collect();
        }
        policy
    }

    /// Where an MCP server may connect.
    pub fn server_egress(&self, server: &Sourced<McpServer>) -> EgressPolicy {
        let mut policy = self.egress_from(Layers::applying_to(server));
        policy.allow.clone_from(&server.value.network);
        policy
    }

    /// For a server of the user's that has no table: it allows no host, and the repo layer does not
    /// redirect any.
    pub fn closed_egress(&self) -> EgressPolicy {
        let mut policy = self.egress_from(Layers::AllButRepo);
        policy.allow.clear();
        policy
    }

    /// The paths that a tool is granted: those of `[filesystem]`, and its own.
    pub fn tool_grants(&self, tool: &Sourced<Tool>) -> ToolGrants {
        let layers = Layers::applying_to(tool);
        let mut read = layers.select(&self.tools_read);
        read.extend_from_slice(&tool.value.extra_read);
        let mut write = layers.select(&self.tools_write);
        write.extend_from_slice(&tool.value.extra_write);
        ToolGrants { read, write }
    }

    /// How long one call of a tool may take.
    pub fn tool_timeout(&self, tool: &Sourced<Tool>) -> Duration {
        let shared = Layers::applying_to(tool).select(&self.timeout).pop();
        tool.value.timeout.or(shared).unwrap_or(DEFAULT_TOOL_TIMEOUT)
    }

    /// Every path that the config lets any sandbox write.
    pub fn write_grants(&self) -> Vec<PathBuf> {
        let shared = self.agent.write.iter().chain(&self.tools_write).map(|path| &path.value);
        let tools = self.tools.values().flat_map(|tool| &tool.value.extra_write);
        let servers = self.mcp.values().flat_map(|server| &server.value.write);
        shared.chain(tools).chain(servers).cloned().collect()
    }

    /// Every path that the config lets any sandbox read or write.
    pub fn all_grants(&self) -> Vec<PathBuf> {
        let shared = self.agent.read.iter().chain(&self.tools_read).map(|path| &path.value);
        let tools = self.tools.values().flat_map(|tool| &tool.value.extra_read);
        let servers = self.mcp.values().flat_map(|server| &server.value.read);
        shared.chain(tools).chain(servers).cloned().chain(self.write_grants()).collect()
    }

    /// The hosts that `layers` allow and map. Every layer's denials always apply.
    fn egress_from(&self, layers: Layers) -> EgressPolicy {
        let mut policy = EgressPolicy::default();
        policy.allow = layers.select(&self.network.allow);
        policy.deny = Layers::All.select(&self.network.deny);
        policy.hosts.extend(layers.select(&self.network.hosts));
        policy
    }
}

/// Which layers' shared settings apply to a sandbox.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layers {
    All,
    AllButRepo,
}

impl Layers {
    /// The layers for a tool or a server. A global one may hold a global secret, so the repo layer
    /// must not widen or redirect it.
    fn applying_to<T>(program: &Sourced<T>) -> Self {
        Self::applying_in(program.origin.layer())
    }

    fn applying_in(layer: Layer) -> Self {
        if layer == Layer::Global { Self::AllButRepo } else { Self::All }
    }

    /// The values in `list` that come from these layers.
    fn select<T: Clone>(self, list: &List<T>) -> Vec<T> {
        list.iter()
            .filter(|item| self == Self::All || item.origin.layer() != Layer::Repo)
            .map(|item| item.value.clone())
            .collect()
    }
}
