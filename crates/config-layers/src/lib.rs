//! Airlock's configuration: three layers of files, parsed, checked and merged with the command
//! line's flags and the agent's built-in profile.
//!
//! **Invariant:** no layer can remove another's denied host or hidden path, and the repo layer,
//! which anyone on the team can edit, cannot use or redirect a global secret unless the user's
//! local layer binds it. An unknown key is an error. `tests/merging.rs` checks the first two.
//!
//! **Never knows:** approval, the kernel, or the file system. It is given bytes and opens no file,
//! so what it parses is exactly what the caller checked.
//!
//! # Modules, in reading order
//!
//! | Module | Job |
//! |---|---|
//! | `schema`, `values` | One file as it is written, and the values that are checked while parsing |
//! | `parse`, `origin`, `suggest` | From bytes to a [`Document`], with errors that point at a line |
//! | `paths`, `pattern` | Paths, and the globs of `hide`, `protect` and `watch` |
//! | `profile` | What each known agent needs |
//! | `config` | The merged [`Config`], which the rest of Airlock reads |
//! | `merge` | From documents, flags and a profile to a [`Config`] |
//! | `settings`, `change` | A [`Config`] as a list, and the difference between two in words |
//! | `reload` | What a running session can take from a newer [`Config`] |
//! | `edit`, `starter` | Writing config files |
//!
//! # Adding a built-in profile
//!
//! 1. Write `profiles/NAME.toml`. Its keys are the fields of [`Profile`].
//! 2. Add it to `BUILT_IN` in `profile/registry.rs`.
//! 3. Name it in the help for `--profile`, in `bins`, and in the manual.
//!
//! # Adding a key, such as a new rule for routes
//!
//! 1. Declare it in its table in `schema/mod.rs`: for a route, `Route`. Its doc comment becomes its
//!    description in the JSON Schema.
//! 2. Add the merged value to the type of the same name in `config.rs`.
//! 3. Fill that in under `merge`: for a route, in `merge/network.rs`. If the key restricts, carry it
//!    into worktrees in `merge/worktree.rs` too.
//! 4. Describe it in `settings/mod.rs`, or `airlock config` and `airlock trust` will not show it.
//!
//! The syntax of a route's `allow` and `deny` rules is checked in `values/request_rule.rs`.
//! `proxy-core` enforces routes.

#![forbid(unsafe_code)]

mod change;
mod config;
mod edit;
mod merge;
mod origin;
mod parse;
mod paths;
mod pattern;
mod profile;
mod reload;
mod schema;
mod settings;
mod starter;
mod suggest;
mod values;

pub use change::PolicyChange;
pub use config::{
    Agent, Config, EnvValue, Injection, LOGIN_STAND_IN, McpServer, Network, Route, Scope, Secret,
    SecretId, SecretRef, SecretSource, SecretText, Snapshot, Ssh, Terminal, Tool, ToolGrants,
    is_enabled, stand_in_for,
};
pub use confine::Backend;
pub use edit::{
    GrantList, HostDecision, MirrorGrants, MirrorRoute, ServerGrants, WEB_PORTS, takes_back,
    with_allowed_hosts, with_grants, with_hosts, with_mirrors, with_servers, without_grants,
};
pub use merge::{AgentNeeds, Flags, RoutedKey, path_of_flag};
pub use origin::{Layer, Origin, Sourced};
pub use parse::{Document, MAX_CONFIG_SIZE};
pub use paths::PathBases;
pub use pattern::{IfMissing, PathPattern, PatternScope, PatternSet, is_foreign_directory};
pub use profile::{
    ApiKey, ConversationLayout, Conversations, Expansion, FixedSetting, HeaderVariable, LoginFile,
    OAuth, OwnVariables, Plugins, Profile, Provider, ProviderTable, RuleFiles, ServerFormat,
    SettingsFile, StoredKey, Switch, TokenCommand, UrlPattern,
};
pub use schema::json_schema;
pub use settings::Setting;
pub use starter::starter_config;
pub use values::{
    Checkpoint, CommandLine, LoginPlace, MAX_HOST_PORTS, Name, PortRange, ProjectAccess,
    PublishedPort, Unlisted, VarName,
};
