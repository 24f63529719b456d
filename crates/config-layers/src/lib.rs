//! Airlock's configuration: three layers, parsed, checked and merged; and the agents' profiles.
//!
//! This crate is given bytes and never opens a file, so what it parses is what the caller checked.

#![forbid(unsafe_code)]

mod change;
mod config;
mod edit;
mod flags;
mod keys;
mod merge;
mod origin;
mod parse;
mod paths;
mod pattern;
mod profile;
mod schema;
mod settings;
mod starter;
mod suggest;
mod values;

pub use change::PolicyChange;
pub use config::{
    Agent, Config, EnvValue, McpServer, Network, Route, Scope, Secret, SecretId, SecretRef,
    SecretSource, Snapshot, Ssh, Terminal, Tool,
};
pub use confine::Backend;
pub use edit::{ServerGrants, with_allowed_hosts, with_servers};
pub use flags::Flags;
pub use keys::stand_in_for;
pub use origin::{Layer, Origin, Sourced};
pub use parse::{Document, MAX_CONFIG_SIZE, json_schema};
pub use paths::Bases;
pub use pattern::{IfMissing, PathPattern, PatternSet, Reach, is_foreign_directory};
pub use profile::{LoginFile, Profile, SettingsFile};
pub use settings::Setting;
pub use starter::starter;
pub use values::{CommandLine, Name, ProjectAccess, Unlisted, VarName};
