//! One config file as it is written. The doc comments here are the JSON Schema's descriptions.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::num::{NonZeroU16, NonZeroU32};
use std::str::FromStr;

use confine::Backend;
use records::{Host, HostMapping, HostPattern};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};

use crate::values::{
    ArgumentRule, CommandLine, HeaderName, HeaderTemplate, Name, Plain, Pointer, ProjectAccess,
    ProxyUrl, RequestRule, Unlisted, VarName,
};

macro_rules! tables {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields, remote = "Self")]
        pub(crate) struct $name { $($(#[$attribute])* pub(crate) $key: $kind,)* }

        /// The derived reader would also take an array, and so grants with no key's name on them.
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

pub(crate) type List<T> = Option<Vec<At<T>>>;
pub(crate) type Table<K, V> = Option<BTreeMap<At<K>, V>>;
pub(crate) type Patterns = List<Parsed<HostPattern>>;

tables! {
    /// Airlock's configuration.
    File {
        /// Seconds that one tool call may take. The default is 300.
        timeout: Option<At<NonZeroU32>>,
        /// Lets the home directory be the project root. Global or local layer only.
        allow_home_root: Option<At<bool>>,
        /// The mechanism that confines a session. Global or local layer only.
        backend: Option<At<Backend>>,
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
        takeover: Option<At<Takeover>>,
    }

    /// The agent's sandbox.
    Agent {
        /// Seconds that the session may last. 0, the default, is no limit.
        timeout: Option<At<u32>>,
        /// Variables that the agent inherits, beyond the built-in list.
        passthrough_env: List<VarName>,
        /// Variables to set. The agent can read a secret that is put here.
        env: Table<VarName, EnvValue>,
        filesystem: Option<AgentFilesystem>,
        terminal: Option<AgentTerminal>,
    }

    /// The agent's terminal. Global or local layer only.
    AgentTerminal {
        /// Keeps the agent from reading the clipboard through the terminal. The default is true.
        filter: Option<At<bool>>,
        /// The agent gets a terminal of its own, never yours. Only true is accepted.
        relay: Option<At<bool>>,
        /// The agent can open more terminals of its own. Only true is accepted.
        pty: Option<At<bool>>,
    }

    /// What the agent may touch, beyond the project and the system.
    AgentFilesystem {
        /// Paths that it may read.
        read: List<Plain>,
        /// Paths that it may read and write.
        write: List<Plain>,
        /// Paths or globs that it cannot read, though inside a grant. A name with no slash holds at any depth.
        hide: List<Plain>,
        /// Paths or globs that it can read, though hidden by default. It never undoes `hide`.
        reveal: List<Plain>,
        /// Paths or globs that it cannot change, though inside a write grant.
        protect: List<Plain>,
        /// Paths or globs added to the files that are reviewed when a session ends.
        watch: List<Plain>,
        /// Paths or globs taken out of those files.
        unwatch: List<Plain>,
    }

    /// What every tool may touch.
    ToolFilesystem {
        /// Paths that tools may read.
        read: List<Plain>,
        /// Paths that tools may read and write. "/tmp" is the session's own.
        write: List<Plain>,
    }

    /// Where the session may connect.
    Network {
        /// Hosts, each with a port or else 80 and 443. `*` is one label, `**` one or more.
        allow: Patterns,
        /// Hosts that stay closed whatever any layer allows. With no port, on every port.
        deny: Patterns,
        /// What happens to other hosts.
        unlisted: Option<At<Unlisted>>,
        /// Ports of the host's loopback that are reachable inside.
        host_ports: List<NonZeroU16>,
        /// Ports inside that are reachable on the host's loopback.
        publish: List<NonZeroU16>,
        /// A proxy to chain through. Global or local layer only.
        upstream_proxy: Option<At<ProxyUrl>>,
        /// Certificates to trust for upstream TLS. Global or local layer only.
        extra_ca: List<Plain>,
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
    }

    /// The header that a route sets.
    Inject {
        /// The header's name.
        header: HeaderName,
        /// Its value, with `{secret}` in it. The default is the secret alone.
        value: Option<HeaderTemplate>,
        /// The secret's label.
        secret: At<Name>,
        /// A JSON pointer to one field of the secret.
        field: Option<Pointer>,
    }

    /// The value of a secret.
    SecretUse {
        /// The secret's label.
        secret: At<Name>,
        /// A JSON pointer to one field of the secret.
        field: Option<Pointer>,
    }

    /// Where a secret comes from. The repo layer may leave that to the local layer.
    Secret {
        /// What the secret is for, for whoever must bind it.
        description: Option<Plain>,
        /// The kind of source.
        source: Option<At<SourceKind>>,
        /// For "env", the variable; the default is the label. With no source, "global" binds the
        /// label to the global secret of the same name.
        from: Option<At<VarName>>,
        /// For "command": the program and its arguments.
        command: Option<At<CommandLine>>,
        /// For "command": seconds that it may take. The default is 60.
        timeout: Option<At<NonZeroU32>>,
        /// For "command": variables to set.
        env: Option<At<BTreeMap<VarName, Plain>>>,
        /// For "command": start from an empty environment.
        env_clear: Option<At<bool>>,
        /// For "file": its path.
        path: Option<At<Plain>>,
        /// For "keyring": the service.
        service: Option<At<Plain>>,
        /// For "keyring": the account.
        account: Option<At<Plain>>,
        /// Seconds after which the value is fetched again.
        refresh: Option<At<NonZeroU32>>,
        /// The longest wait, in seconds, between failed refreshes. The default is 600.
        refresh_max_backoff: Option<At<NonZeroU32>>,
    }

    /// A program that runs in a sandbox of its own, with secrets that the agent never sees.
    Tool {
        /// What the agent is told about the tool.
        description: Option<Plain>,
        /// The program and its first arguments. The default is the tool's name.
        command: Option<At<CommandLine>>,
        /// Its variables. Text may use {tool_state} and {sandbox_root}.
        env: Table<VarName, EnvValue>,
        /// Its hosts. The default is the session's allowlist.
        network: Patterns,
        /// What it may do with the project.
        project: Option<ProjectAccess>,
        /// More paths that it may read.
        extra_read: List<Plain>,
        /// More paths that it may read and write.
        extra_write: List<Plain>,
        /// Arguments to allow, word by word; a last `*` takes the rest. Empty: all that is not denied.
        allow_args: List<ArgumentRule>,
        /// Arguments to deny, whatever follows them.
        deny_args: List<ArgumentRule>,
        /// Seconds that one call may take.
        timeout: Option<NonZeroU32>,
        /// The tool holds no secret, and reaches only its routes.
        proxy: Option<At<bool>>,
        /// The routes of a proxy tool.
        routes: List<Route>,
        /// In the local layer: replace the repo's tool of this name.
        #[serde(rename = "override")]
        overrides: Option<At<bool>>,
    }

    /// Use of the user's ssh-agent.
    Ssh {
        /// Public keys of the identities that the session may use.
        keys: List<Plain>,
        /// The only hosts that it may log in to. They are allowed on port 22.
        hosts: Patterns,
        /// Whether it may sign commits.
        sign: Option<At<bool>>,
    }

    /// A frozen copy of a tree.
    Snapshot {
        /// The tree.
        path: At<Plain>,
        /// The variable that holds the copy's path.
        env: VarName,
        /// Globs to leave out.
        exclude: List<Plain>,
        /// Whether writes are possible. They fail the run at exit.
        writable: Option<bool>,
    }

    /// The sandbox of one MCP server.
    McpServer {
        /// The server. Needed only to offer it inside a session.
        command: Option<At<CommandLine>>,
        /// Paths that it may read.
        read: List<Plain>,
        /// Paths that it may read and write.
        write: List<Plain>,
        /// Its hosts.
        network: Patterns,
        /// Variables that it inherits.
        passthrough_env: List<VarName>,
        /// Variables to set.
        env: Table<VarName, EnvValue>,
    }

    /// The system proxy. Global layer only.
    Takeover {
        /// Hosts to block.
        deny: Patterns,
        /// Hosts that do not go through the proxy.
        bypass: Patterns,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SourceKind {
    Env,
    Command,
    File,
    Keyring,
}

/// Text, or the value of a secret.
#[derive(Debug, JsonSchema)]
#[schemars(untagged)]
pub(crate) enum EnvValue {
    Text(Plain),
    Secret(SecretUse),
}

/// By hand, because serde's untagged enums lose both the position and the reason of an error.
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

/// A value and its byte offset in the file. Offsets sort first, so a table keeps its order and two
/// spellings of one key stay apart.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct At<T> {
    pub(crate) offset: usize,
    pub(crate) value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = toml::Spanned::<Here<T>>::deserialize(deserializer)?;
        Ok(Self { offset: spanned.span().start, value: spanned.into_inner().0 })
    }
}

/// Has an error in a list's item point at the item, rather than at the list.
struct Here<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Here<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a key or a value")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<T, D::Error> {
                T::deserialize(value)
            }

            fn visit_str<E: de::Error>(self, key: &str) -> Result<T, E> {
                T::deserialize(de::value::StrDeserializer::new(key))
            }
        }

        deserializer.deserialize_newtype_struct("Here", Visitor(std::marker::PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A string that is parsed as a `T`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline, bound = "", description = "")]
pub(crate) struct Parsed<T>(pub(crate) T);

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let unusable = |error| de::Error::custom(format!("{text:?} cannot be used: {error}"));
        text.parse().map(Self).map_err(unusable)
    }
}
