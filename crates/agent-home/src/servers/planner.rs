//! Decides what becomes of one server's entry.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

use config_layers::{Expansion, McpServer, Name, Profile, SecretText};
use mcp_guard::ServerCommand;
use mcp_manage::WrapRecord;
use project::ApprovedProject;
use records::{has_obvious_secret, wildcard_matches};
use serde_json::{Value, json};

use super::entry::Entry;
use super::secrets;
use crate::document::Table;
use crate::expansion::{Reference, expand};
use crate::host::{Author, HostHome};
use crate::settings::{map_strings, strings_in};
use crate::variables::Variables;

/// In a plugin's files, these stand for the project.
const PROJECT_VARIABLES: &[&str] = &["CLAUDE_PROJECT_DIR", "workspacePath"];

/// One of the user's servers, which the session runs for the agent.
pub struct BroughtServer {
    /// Airlock's name for it, as in `[mcp.NAME]`.
    pub name: Name,
    /// Where it runs.
    pub kind: ServerKind,
}

/// Where a server runs.
pub enum ServerKind {
    /// In a sandbox of its own.
    Local(LocalServer),
    /// At a URL.
    Remote(RemoteServer),
}

/// A program that an entry starts.
pub struct LocalServer {
    /// Its words and its variables, with the agent's references filled in.
    pub command: ServerCommand,
    /// Its words as they are written, which is how `mcp enable` has hashed them.
    pub written: Vec<String>,
    /// Whether a word or a variable may be a secret.
    pub holds_secrets: bool,
    /// The real path of the plugin that it is part of.
    pub plugin: Option<PathBuf>,
}

/// A server that speaks streamable HTTP.
pub struct RemoteServer {
    /// Where it is.
    pub url: SecretText,
    /// Each header's name and value.
    pub headers: Vec<(String, Vec<u8>)>,
}

// This shows only the name, because the rest holds secrets.
impl fmt::Debug for BroughtServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// What a session does so that the agent has its servers.
#[derive(Debug, Default)]
pub(crate) struct ServerPlan {
    pub(crate) servers: Vec<BroughtServer>,
    /// What is to be masked, by label.
    pub(crate) secrets: BTreeMap<Name, SecretText>,
    /// What the sandbox gets in place of a plugin's file, by its real path.
    pub(crate) replaced_files: BTreeMap<PathBuf, Vec<u8>>,
    /// What stays outside, and is named once.
    pub(crate) notices: BTreeSet<String>,
}

/// Works out a [`ServerPlan`].
pub(crate) struct Planner<'a> {
    pub(crate) project: &'a ApprovedProject,
    pub(crate) profile: &'a Profile,
    pub(crate) host: &'a HostHome,
    pub(crate) variables: &'a Variables<'a>,
    pub(crate) plan: ServerPlan,
}

/// Where an entry is.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    /// The agent's name for the server.
    pub(super) label: &'a str,
    pub(super) file: &'a Path,
    pub(super) author: &'a Author,
    pub(super) plugin: Option<&'a Plugin>,
}

/// The plugin that defines a server.
pub(super) struct Plugin {
    pub(super) real: PathBuf,
    /// The variables in its own `.env`.
    pub(super) variables: Vec<(String, String)>,
}

/// What becomes of an entry.
pub(super) enum Outcome {
    /// The agent reaches the server of this name through the session.
    Relayed(Name),
    /// It has no secret, and the agent uses it as it is.
    Unchanged,
    /// It stays outside. The text says why, and what would bring it.
    LeftOut(String),
}

impl Planner<'_> {
    /// What the agent gets in place of `entry`, if anything.
    pub(super) fn rewrite(&mut self, entry: &Table, origin: Origin<'_>) -> Option<Table> {
        let mut kept = entry.clone();
        kept.retain(|key, value| {
            self.is_kept(key) && !strings_in(value).into_iter().any(has_obvious_secret)
        });

        let read = Entry(entry);
        let outcome = if self.is_agents_own(read) {
            Outcome::Unchanged
        } else if read.argv().is_none() && read.url().is_none() {
            // It only changes an entry of another file.
            return Some(kept);
        } else {
            self.decide(read, origin)
        };
        match outcome {
            Outcome::Relayed(name) => {
                kept.extend(self.relay_to(&name, origin));
                Some(kept)
            }
            Outcome::Unchanged => Some(entry.clone()),
            Outcome::LeftOut(why) => {
                let Origin { label, file, .. } = origin;
                let file = self.host.display(file);
                self.plan
                    .notices
                    .insert(format!("the MCP server {label} in {file} stays outside: {why}"));
                None
            }
        }
    }

    /// The keys of `entry` that have no effect inside.
    pub(super) fn unknown_keys(&self, entry: &Table) -> Vec<String> {
        if self.is_agents_own(Entry(entry)) {
            return Vec::new();
        }
        entry
            .keys()
            .filter(|key| !Entry::is_known_key(key) && !self.is_kept(key))
            .cloned()
            .collect()
    }

    fn decide(&mut self, entry: Entry<'_>, origin: Origin<'_>) -> Outcome {
        let Some(name) = self.choose_name(origin.label) else {
            return Outcome::LeftOut("its name cannot be used. Give it a shorter one.".into());
        };
        let declared = &self.project.config().mcp;
        if entry.is_disabled() || declared.contains_key(&name) {
            return Outcome::Relayed(name);
        }
        if *origin.author != Author::User {
            return Outcome::LeftOut(format!(
                "a sandbox has been able to write that file. To run it, give it a `command` under \
                 `[mcp.{name}]`."
            ));
        }
        match entry.argv() {
            Some(written) => self.bring_local(name, written, entry, origin),
            None => self.bring_remote(name, entry, origin),
        }
    }

    /// Airlock's name for the server that the agent calls `label`.
    fn choose_name(&self, label: &str) -> Option<Name> {
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
        let plain = label.replace(|c| !is_in_name(c), "-");
        let mut stem = plain.trim_matches(['-', '.']).to_owned();
        // The grants and secrets of a server that `mcp enable` has wrapped are for that one alone.
        let record = WrapRecord::load(&self.project.host().app_dirs, &stem);
        if stem.is_empty() || !matches!(record, Ok(None)) {
            stem = format!("{}-{stem}", self.profile.name);
        }
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = [stem.clone()].into_iter().chain(numbered);
        let free =
            names.find(|name| self.plan.servers.iter().all(|it| it.name.as_str() != name))?;
        Name::try_from(free).ok()
    }

    /// Has the session mask `secrets`, which belong to the server `name`.
    pub(super) fn mask(&mut self, name: &Name, secrets: Vec<&str>) {
        for (index, secret) in secrets.into_iter().enumerate() {
            if let Ok(label) = Name::try_from(format!("{name:.100}-{}", index + 1)) {
                self.plan.secrets.insert(label, SecretText::new(secret));
            }
        }
    }

    /// `text`, with what it refers to filled in as the agent would on the host.
    pub(super) fn fill_in(&mut self, text: &str, server: &Name, origin: Origin<'_>) -> String {
        let mut kinds = self.profile.expansions.clone();
        if origin.plugin.is_some() {
            kinds.push(Expansion::Braces);
        }
        let host = self.host;
        expand(&text.replace("${/}", "/"), &kinds, |reference| match reference {
            Reference::Variable(name) => self.variable(name, server, origin),
            Reference::File(path) => {
                let path = host.absolute(path).or(origin.file.parent().map(|it| it.join(path)))?;
                Some(host.read_text(&path)?.trim().to_owned())
            }
        })
    }

    /// The value of a variable that the entry of `server` asks for.
    pub(super) fn variable(
        &mut self,
        name: &str,
        server: &Name,
        origin: Origin<'_>,
    ) -> Option<String> {
        if let Some(plugin) = origin.plugin {
            if self.profile.plugins.root_variables.iter().any(|root| root == name) {
                return Some(plugin.real.to_string_lossy().into_owned());
            }
            if let Some((_, value)) = plugin.variables.iter().find(|(own, _)| own == name) {
                return Some(value.clone());
            }
            if PROJECT_VARIABLES.contains(&name) {
                return Some(self.host.project.root.to_string_lossy().into_owned());
            }
            let table = self.table_of(server);
            let is_passed =
                table.is_some_and(|it| it.passthrough_env.iter().any(|v| v.as_str() == name));
            if !is_passed && !secrets::is_plain(name, &self.variables.users(name)?) {
                self.plan.notices.insert(format!(
                    "the MCP server {server} is a plugin's, and does not get your {name}. To give it \
                     that, add `passthrough_env = [\"{name}\"]` under `[mcp.{server}]` in the global \
                     config."
                ));
                return Some(String::new());
            }
        }
        if !self.project.is_secret_source(name) {
            return self.variables.users(name);
        }
        if self.table_of(server).is_none_or(|table| table.env.is_empty()) {
            self.plan.notices.insert(format!(
                "the MCP server {server} does not get {name}, which is the source of one of your \
                 secrets. To give it that, add `env.{name}.secret = \"LABEL\"` under `[mcp.{server}]`."
            ));
        }
        None
    }

    /// What the config grants to the server `name`.
    pub(super) fn table_of(&self, name: &Name) -> Option<&McpServer> {
        Some(&self.project.config().idle_servers.get(name)?.value)
    }

    /// The keys with which the agent starts `airlock mcp run NAME`.
    fn relay_to(&self, name: &Name, origin: Origin<'_>) -> Table {
        let mut relay = Value::Object(self.profile.servers.relay.clone());
        // Every agent's plugins spell an entry in the usual way, even if its settings do not.
        let is_unusual = !self.profile.servers.relay.contains_key("command");
        if self.profile.servers.relay.is_empty() || (origin.plugin.is_some() && is_unusual) {
            relay = json!({ "command": "airlock", "args": ["mcp", "run", "{name}"] });
        }
        match map_strings(&relay, &|text| text.replace("{name}", name.as_str())) {
            Value::Object(table) => table,
            _ => Table::new(),
        }
    }

    fn is_kept(&self, key: &str) -> bool {
        self.profile.servers.kept.iter().any(|pattern| wildcard_matches(pattern, key.as_bytes()))
    }

    fn is_agents_own(&self, entry: Entry<'_>) -> bool {
        let own_types = &self.profile.servers.own_types;
        let is_own_type = own_types.iter().any(|own| entry.text("type") == Some(own));
        is_own_type && entry.variables().is_empty()
    }
}
