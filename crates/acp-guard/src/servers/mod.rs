//! Decides what becomes of each MCP server that the editor gives the agent. Pure.
//!
//! The agent starts these servers itself, so it can read all that their entries have.

mod plain;

use std::collections::BTreeSet;
use std::fmt;

use config_layers::{Name, VarName};
use mcp_guard::ServerCommand;
use records::may_quote_secret;
use serde_json::{Value, json};

use crate::message::shorten;

/// The longest list of servers, in bytes.
const MAX_LIST: usize = 1 << 20;

/// What a session can do for the editor's MCP servers.
pub struct SessionServers {
    /// The servers that the session runs itself.
    pub names: BTreeSet<Name>,
    /// The variables with which `airlock mcp run` finds the session. The agent has them already,
    /// but many agents give a server only the variables that its entry names.
    pub variables: Vec<(String, String)>,
    /// Whether the sandbox can reach this port of the host's loopback now.
    pub reaches_host_port: Box<dyn Fn(u16) -> bool + Send>,
}

// This leaves out the variables, because one is the session's token.
impl fmt::Debug for SessionServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.names.fmt(f)
    }
}

/// What the agent gets in place of the editor's list.
pub(crate) struct Rewritten {
    /// The JSON text of the list.
    pub(crate) list: String,
    /// A line for each server that stays outside. They are not escaped.
    pub(crate) notices: Vec<String>,
}

/// Why a server stays outside, and what would bring it along.
struct Withheld(String);

impl SessionServers {
    /// Rewrites the JSON text of an `mcpServers` list.
    pub(crate) fn rewrite(&self, list: &str) -> Rewritten {
        let mut kept = Vec::new();
        let mut notices = Vec::new();
        let entries = read_list(list).unwrap_or_else(|| {
            notices.push("the editor's MCP servers stay outside: their list is unreadable.".into());
            Vec::new()
        });
        for entry in &entries {
            let label = text_at(entry, "name");
            match self.decide(label, entry) {
                Ok(entry) => kept.push(entry),
                Err(Withheld(why)) => notices.push(format!(
                    "the editor's MCP server {} stays outside: {why}",
                    shorten(label)
                )),
            }
        }
        Rewritten { list: Value::from(kept).to_string(), notices }
    }

    fn decide(&self, label: &str, entry: &Value) -> Result<Value, Withheld> {
        let Some(name) = name_for(label) else {
            return Err(Withheld("its name cannot be used. Give it a shorter one.".into()));
        };
        if self.names.contains(&name) {
            return Ok(self.relay_entry(label, &name));
        }
        match entry.get("type").and_then(Value::as_str) {
            None | Some("stdio") => self.decide_local(label, name, entry),
            Some(transport @ ("http" | "sse")) => self.decide_remote(label, transport, entry),
            Some(_) => Err(Withheld(format!(
                "it would run in the editor, or its type is unknown. {}",
                how_to_declare(&name, &[])
            ))),
        }
    }

    fn decide_local(&self, label: &str, name: Name, entry: &Value) -> Result<Value, Withheld> {
        let mut argv = vec![text_at(entry, "command").to_owned()];
        for argument in items_at(entry, "args") {
            argv.push(argument.as_str().map_or_else(|| argument.to_string(), str::to_owned));
        }
        // The entry may start Airlock already, which `airlock mcp enable` makes it do.
        let name = name_after_airlock(&argv).unwrap_or(name);
        if self.names.contains(&name) {
            return Ok(self.relay_entry(label, &name));
        }

        let mut variables = Vec::new();
        let mut secret_names = Vec::new();
        for variable in items_at(entry, "env") {
            let name = text_at(variable, "name");
            let value = text_at(variable, "value");
            if plain::is_variable(name, value) {
                variables.push((name.to_owned(), value.to_owned()));
            } else {
                secret_names.push(name);
            }
        }
        let withheld = |why| Withheld(format!("{why}. {}", how_to_declare(&name, &secret_names)));
        let command = ServerCommand::from_words(argv).map_err(withheld)?;
        if !secret_names.is_empty() || !plain::is_command(&command.argv) {
            return Err(withheld("its entry may hold a secret"));
        }

        let mut argv = command.argv;
        if command.wrapping.is_some() {
            // It keeps its pins, which the session applies.
            argv = [relay_command(&name), vec!["--".into()], argv].concat();
            variables.extend_from_slice(&self.variables);
        }
        Ok(stdio_entry(label, &argv, &variables))
    }

    fn decide_remote(
        &self,
        label: &str,
        transport: &str,
        entry: &Value,
    ) -> Result<Value, Withheld> {
        let url = text_at(entry, "url");
        let has_headers = !items_at(entry, "headers").is_empty();
        let Some(server) = plain::server_of(url) else {
            let why = "its URL may hold a secret. To use it, move its entry to the agent's own \
                       settings, where the session keeps the URL from the agent.";
            return Err(Withheld(why.into()));
        };
        if has_headers {
            return Err(Withheld(format!(
                "its headers may hold a secret. To use it, take them out of the editor's entry, and \
                 add `[[network.routes]]` with `host = \"{server}\"` and `inject = {{ header = \
                 \"Authorization\", value = \"Bearer {{secret}}\", secret = \"LABEL\" }}` to the \
                 global config."
            )));
        }
        let port = server.port().unwrap_or(if url.starts_with("https") { 443 } else { 80 });
        if server.is_loopback() && !(self.reaches_host_port)(port) {
            return Err(Withheld(format!(
                "it runs on this machine with no sandbox, and so can do all that you can. To let \
                 the agent use it, run `airlock allow --host-port {port} --save`."
            )));
        }
        Ok(json!({ "type": transport, "name": label, "url": url, "headers": [] }))
    }

    /// The entry with which the agent reaches the session's server `name`.
    fn relay_entry(&self, label: &str, name: &Name) -> Value {
        stdio_entry(label, &relay_command(name), &self.variables)
    }
}

fn read_list(list: &str) -> Option<Vec<Value>> {
    if list.len() > MAX_LIST {
        return None;
    }
    let entries: Option<Vec<Value>> = serde_json::from_str(list).ok()?;
    Some(entries.unwrap_or_default())
}

fn text_at<'a>(object: &'a Value, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// The items of a list. A value that is no list counts as one item, so that it is judged too.
fn items_at<'a>(object: &'a Value, key: &str) -> &'a [Value] {
    match object.get(key) {
        None | Some(Value::Null) => &[],
        Some(Value::Array(items)) => items,
        Some(other) => std::slice::from_ref(other),
    }
}

/// Airlock's name for the server that the editor calls `label`.
fn name_for(label: &str) -> Option<Name> {
    let words: Vec<&str> =
        label.split(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).collect();
    let name = words.join("-");
    let name = name.trim_matches(['-', '.']);
    Name::try_from(if name.is_empty() { "editor" } else { name }.to_owned()).ok()
}

/// The name in `airlock mcp run NAME`.
fn name_after_airlock(argv: &[String]) -> Option<Name> {
    let [program, mcp, run, name, ..] = argv else { return None };
    if program.rsplit('/').next() != Some("airlock") || mcp != "mcp" || run != "run" {
        return None;
    }
    Name::try_from(name.clone()).ok()
}

fn relay_command(name: &Name) -> Vec<String> {
    ["airlock", "mcp", "run", name.as_str()].map(String::from).into()
}

fn stdio_entry(label: &str, argv: &[String], variables: &[(String, String)]) -> Value {
    let env: Vec<Value> =
        variables.iter().map(|(name, value)| json!({ "name": name, "value": value })).collect();
    json!({ "name": label, "command": argv.first(), "args": argv.get(1..), "env": env })
}

/// The config that makes the session run the server `name`, with the secrets in `variables`.
fn how_to_declare(name: &Name, variables: &[&str]) -> String {
    let mut lines = String::from("`command = [\"PROGRAM\", \"ARGUMENT\"]`");
    for variable in variables {
        if VarName::try_from((*variable).to_owned()).is_ok() && !may_quote_secret(variable) {
            lines += &format!(", `env.{variable}.secret = \"LABEL\"`");
        }
    }
    format!("To run it, add {lines} under `[mcp.{}]` in the global config.", table_key(name))
}

/// `name` as a key in TOML.
fn table_key(name: &Name) -> String {
    if name.as_str().contains(['.', '+']) { format!("\"{name}\"") } else { name.to_string() }
}
