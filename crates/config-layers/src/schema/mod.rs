//! One config file as it is written: every table, and every key.
//!
//! The doc comments on the tables and keys are the JSON Schema's descriptions, which users see.

mod wrappers;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;

use confine::Backend;
use records::{Host, HostMapping, HostPattern};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};

pub(crate) use self::wrappers::{Located, Parsed};
use crate::Profile;
use crate::values::{
    ArgumentRule, Checkpoint, CommandLine, HeaderName, HeaderTemplate, JsonPointer, LoginPlace,
    Name, PlainText, PortRange, ProjectAccess, ProxyUrl, PublishedPort, RequestRule, Unlisted,
    VarName,
};

/// Declares a struct for each table. It refuses unknown keys, and anything that is not a table.
macro_rules! tables {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, remote = "Self")]
        pub(crate) struct $name { $($(#[$attribute])* pub(crate) $key: $kind,)* }

        /// Serde's derived code would also accept an array, filling the fields by position. A grant
        /// could then be written without its key, where no reviewer would recognise it.
        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Visitor;

                impl<'de> de::Visitor<'de> for Visitor {
                    type Value = $name;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str("a table")
                    }

                    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<$name, A::Error> {
                        $name::deserialize(de::value::MapAccessDeserializer::new(map))
                    }
                }

                deserializer.deserialize_map(Visitor)
            }
        }
    )*};
}

/// An optional array.
pub(crate) type List<T> = Option<Vec<Located<T>>>;
/// An optional table whose keys the user chooses.
pub(crate) type Table<K, V> = Option<BTreeMap<Located<K>, V>>;
/// An optional array of host patterns.
pub(crate) type HostList = List<Parsed<HostPattern>>;

tables! {
    /// Airlock's configuration.
    File {
        /// Seconds that one tool call may take. The default is 300.
        timeout: Option<Located<NonZeroU32>>,
        /// Lets the home directory be the project root. Global or local layer only.
        allow_home_root: Option<Located<bool>>,
        /// The mechanism that confines a session. Global or local layer only.
        backend: Option<Located<Backend>>,
        agent: Option<Agent>,
        filesystem: Option<ToolFilesystem>,
        network: Option<Network>,
        /// Secrets, by label.
        secrets: Table<Name, Secret>,
        /// Tools that the broker runs for the agent, by name.
        tools: Table<Name, Tool>,
        ssh: Option<Ssh>,
        /// Frozen copies of trees, by name.
        snapshots: Table<Name, Snapshot>,
        /// The sandboxes of MCP servers, by name.
        mcp: Table<Name, McpServer>,
        /// Agents' profiles, by name. Global layer only.
        profiles: Table<Name, Profile>,
        takeover: Option<Located<Takeover>>,
    }

    /// The agent's sandbox.
    Agent {
        /// Seconds that the session may last. 0, the default, is no limit.
        timeout: Option<Located<u32>>,
        /// Whether a session can be undone. The default, "auto", is under an agent's profile.
        checkpoint: Option<Located<Checkpoint>>,
        /// Where the agent's login is kept. The default is "outside" if its profile has `oauth`.
        login: Option<Located<LoginPlace>>,
        /// Lets the agent read an image, and no text, from the clipboard. The default is false.
        paste_images: Option<Located<bool>>,
        /// Lets the agent open https pages of allowed hosts in your browser. The default is false.
        open_browser: Option<Located<bool>>,
        /// Lets the agent reach the IDE whose terminal it runs in. The default is false.
        ide: Option<Located<bool>>,
        /// Lets a profiler measure the session's own processes. The default is false.
        perf: Option<Located<bool>>,
        /// Variables that the agent inherits, beyond the built-in list.
        passthrough_env: List<VarName>,
        /// Variables to set. `$NAME` in NAME's own value extends it. The agent can read a secret that is put here.
        env: Table<VarName, EnvValue>,
        filesystem: Option<AgentFilesystem>,
        terminal: Option<AgentTerminal>,
    }

    /// The agent's terminal. Global or local layer only.
    AgentTerminal {
        /// Keeps the agent from reading the clipboard through the terminal. The default is true.
        filter: Option<Located<bool>>,
        /// The agent gets a terminal of its own, never yours. Only true is accepted.
        relay: Option<Located<bool>>,
        /// The agent can open more terminals of its own. Only true is accepted.
        pty: Option<Located<bool>>,
    }

    /// What the agent may touch, beyond the project and the system.
    AgentFilesystem {
        /// Paths that it may read.
        read: List<PlainText>,
        /// Paths that it may read and write.
        write: List<PlainText>,
        /// Paths or globs that it cannot read, though inside a grant. A name with no slash holds at any depth.
        hide: List<PlainText>,
        /// Paths or globs that it can read, though hidden by default. It never undoes `hide`.
        reveal: List<PlainText>,
        /// Paths or globs that it cannot change, though inside a write grant.
        protect: List<PlainText>,
        /// Paths or globs added to the files that are reviewed when a session ends.
        watch: List<PlainText>,
        /// Paths or globs taken out of those files.
        unwatch: List<PlainText>,
    }

    /// What every tool may touch.
    ToolFilesystem {
        /// Paths that tools may read.
        read: List<PlainText>,
        /// Paths that tools may read and write. "/tmp" is the session's own.
        write: List<PlainText>,
    }

    /// Where the session may connect.
    Network {
        /// Hosts, each with a port or else 80 and 443. `*` is one label, `**` one or more.
        allow: HostList,
        /// Hosts that stay closed whatever any layer allows. With no port, on every port.
        deny: HostList,
        /// What happens to other hosts.
        unlisted: Option<Located<Unlisted>>,
        /// Ports of the host's loopback that are reachable inside. "8000-8010" is a range.
        host_ports: List<PortRange>,
        /// Ports inside that are reachable on the host's loopback. "4100:5173" is 5173 at 4100.
        publish: List<PublishedPort>,
        /// A proxy to chain through. Global or local layer only.
        upstream_proxy: Option<Located<ProxyUrl>>,
        /// Certificates to trust for upstream TLS. Global or local layer only.
        extra_ca: List<PlainText>,
        /// A fixed address for a name, or "private". It does not allow the name.
        hosts: Table<Parsed<Host>, Parsed<HostMapping>>,
        /// Hosts whose requests get a credential on the way out.
        routes: List<Route>,
    }

    /// A host whose requests get a credential on the way out.
    Route {
        /// The host, which the route also allows.
        host: Parsed<HostPattern>,
        inject: Option<Inject>,
        /// A variable that holds a worthless stand-in for the secret.
        placeholder_env: Option<VarName>,
        /// Requests to allow, such as "GET /**". Empty: all that is not denied.
        allow: List<RequestRule>,
        /// Requests to deny.
        deny: List<RequestRule>,
        /// Requests that are held until you answer, and sent if you say yes.
        ask: List<RequestRule>,
    }

    /// The header that a route sets.
    Inject {
        /// The header's name.
        header: HeaderName,
        /// Its value, with `{secret}` in it. The default is the secret alone.
        value: Option<HeaderTemplate>,
        /// The secret's label.
        secret: Located<Name>,
        /// A JSON pointer to one field of the secret.
        field: Option<JsonPointer>,
    }

    /// The value of a secret.
    SecretUse {
        /// The secret's label.
        secret: Located<Name>,
        /// A JSON pointer to one field of the secret.
        field: Option<JsonPointer>,
    }

    /// Where a secret comes from. The repo layer may leave that to the local layer.
    Secret {
        /// What the secret is for, for whoever must bind it.
        description: Option<PlainText>,
        /// The kind of source.
        source: Option<Located<SourceKind>>,
        /// For "env", the variable; the default is the label. With no source, "global" binds the
        /// label to the global secret of the same name.
        from: Option<Located<VarName>>,
        /// For "command": the program and its arguments.
        command: Option<Located<CommandLine>>,
        /// For "command": seconds that it may take. The default is 60.
        timeout: Option<Located<NonZeroU32>>,
        /// For "command": variables to set.
        env: Option<Located<BTreeMap<VarName, PlainText>>>,
        /// For "command": start from an empty environment.
        env_clear: Option<Located<bool>>,
        /// For "file": its path.
        path: Option<Located<PlainText>>,
        /// For "keyring": the service.
        service: Option<Located<PlainText>>,
        /// For "keyring": the account.
        account: Option<Located<PlainText>>,
        /// For "package-manager": whose settings have the login, such as "npm", "maven" or "netrc".
        manager: Option<Located<PlainText>>,
        /// For "package-manager": the registry's name there, or else its address.
        registry: Option<Located<PlainText>>,
        /// Seconds after which the value is fetched again.
        refresh: Option<Located<NonZeroU32>>,
        /// The longest wait, in seconds, between failed refreshes. The default is 600.
        refresh_max_backoff: Option<Located<NonZeroU32>>,
    }

    /// A program that runs in a sandbox of its own, with secrets that the agent never sees.
    Tool {
        /// What the agent is told about the tool.
        description: Option<PlainText>,
        /// The program and its first arguments. The default is the tool's name.
        command: Option<Located<CommandLine>>,
        /// Its variables. Text may use {tool_state} and {sandbox_root}.
        env: Table<VarName, EnvValue>,
        /// Its hosts. The default is the session's allowlist.
        network: HostList,
        /// What it may do with the project.
        project: Option<ProjectAccess>,
        /// More paths that it may read.
        extra_read: List<PlainText>,
        /// More paths that it may read and write.
        extra_write: List<PlainText>,
        /// Arguments to allow, word by word; a last `*` takes the rest. Empty: all that is not denied.
        allow_args: List<ArgumentRule>,
        /// Arguments to deny, whatever follows them.
        deny_args: List<ArgumentRule>,
        /// Arguments with which a call is held until you answer, whatever follows them.
        ask_args: List<ArgumentRule>,
        /// Seconds that one call may take.
        timeout: Option<NonZeroU32>,
        /// The tool holds no secret, and reaches only its routes.
        proxy: Option<Located<bool>>,
        /// The routes of a proxy tool.
        routes: List<Route>,
        /// In the local layer: replace the repo's tool of this name.
        #[serde(rename = "override")]
        overrides: Option<Located<bool>>,
    }

    /// Use of the user's ssh-agent.
    Ssh {
        /// Public keys of the identities that the session may use.
        keys: List<PlainText>,
        /// The only hosts that it may log in to. They are allowed on port 22.
        hosts: HostList,
        /// Whether it may sign commits.
        sign: Option<Located<bool>>,
    }

    /// A frozen copy of a tree.
    Snapshot {
        /// The tree.
        path: Located<PlainText>,
        /// The variable that holds the copy's path.
        env: VarName,
        /// Globs to leave out.
        exclude: List<PlainText>,
        /// Whether writes are possible. They fail the run at exit.
        writable: Option<bool>,
    }

    /// The sandbox of one MCP server.
    McpServer {
        /// The server. Needed only to offer it inside a session.
        command: Option<Located<CommandLine>>,
        /// Paths that it may read.
        read: List<PlainText>,
        /// Paths that it may read and write.
        write: List<PlainText>,
        /// Its hosts.
        network: HostList,
        /// The ports of the host's loopback that it may reach.
        host_ports: List<PortRange>,
        /// Variables that it inherits.
        passthrough_env: List<VarName>,
        /// Variables to set.
        env: Table<VarName, EnvValue>,
    }

    /// The system proxy. Global layer only.
    Takeover {
        /// Hosts to block.
        deny: HostList,
        /// Hosts that do not go through the proxy.
        bypass: HostList,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SourceKind {
    Env,
    Command,
    File,
    Keyring,
    #[serde(rename = "package-manager")]
    PackageManager,
}

/// Text, or the value of a secret.
#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub(crate) enum EnvValue {
    Text(PlainText),
    Secret(SecretUse),
}

/// This is written by hand, because serde's untagged enums lose both the position and the reason of
/// an error.
impl<'de> Deserialize<'de> for EnvValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = EnvValue;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string, or { secret = \"LABEL\" }")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<EnvValue, E> {
                text.to_owned().try_into().map(EnvValue::Text).map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<EnvValue, A::Error> {
                SecretUse::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(EnvValue::Secret)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

/// A JSON Schema for config files, which editors use for completion and checks.
pub fn json_schema() -> serde_json::Value {
    let mut settings = SchemaSettings::draft07();
    settings.inline_subschemas = true;
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "airlock.toml".into());
    schema.to_value()
}
