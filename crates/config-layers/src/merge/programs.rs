//! Merges tools and MCP servers, with the commands and variables that they are given.

use std::collections::BTreeMap;

use records::Refusal;

use super::reader::{LayerReader, is_on, items, seconds, values};
use crate::schema::{self, Located};
use crate::{CommandLine, Config, EnvValue, Layer, McpServer, Name, Tool, VarName};

/// Variables that Airlock sets in every sandbox, and that a config may not.
const RESERVED_VARIABLES: &[&str] = &["AIRLOCK_SANDBOX", "AIRLOCK_ADDR", "AIRLOCK_SESSION"];

impl LayerReader<'_> {
    pub(super) fn merge_tools(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, table) in self.document.file.tools.iter().flatten() {
            self.check_override(name, table, config)?;
            let tool = self.tool(name, table)?;
            let shadowed = config.tools.insert(name.value.clone(), self.sourced(name, tool));
            config.notes.extend(self.shadowing_note("tool", &name.value, shadowed));
        }
        Ok(())
    }

    pub(super) fn merge_servers(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, table) in self.document.file.mcp.iter().flatten() {
            let server = McpServer {
                command: table.command.as_ref().map(|command| self.command(command)).transpose()?,
                read: values(self.paths(&table.read)?),
                write: values(self.paths(&table.write)?),
                network: values(self.hosts(&table.network)),
                host_ports: items(&table.host_ports).map(|port| port.value).collect(),
                passthrough_env: items(&table.passthrough_env)
                    .map(|name| name.value.clone())
                    .collect(),
                env: self.env(&table.env)?,
            };
            let shadowed = config.mcp.insert(name.value.clone(), self.sourced(name, server));
            config.notes.extend(self.shadowing_note("MCP server", &name.value, shadowed));
        }
        Ok(())
    }

    /// Checks a command. A program with a slash in it is a path, and follows the rules for paths.
    pub(super) fn command(&self, command: &Located<CommandLine>) -> Result<CommandLine, Refusal> {
        if let Some(program) = command.value.words().first()
            && program.contains('/')
            && let Err(error) = self.absolute(program)
        {
            return Err(self.invalid(command, error.cause, "Start it with `/` or `~/`."));
        }
        Ok(command.value.clone())
    }

    /// Reads the value that an `env` table gives to the variable `name`.
    pub(super) fn env_value(
        &self,
        name: &Located<VarName>,
        value: &schema::EnvValue,
    ) -> Result<EnvValue, Refusal> {
        if RESERVED_VARIABLES.contains(&name.value.as_str()) {
            let cause = format!("Airlock sets {} itself", name.value);
            return Err(self.invalid(name, cause, "Remove it."));
        }
        Ok(match value {
            schema::EnvValue::Text(text) => EnvValue::Text(text.to_string()),
            schema::EnvValue::Secret(used) => {
                EnvValue::Secret(self.secret_ref(&used.secret, &used.field)?)
            }
        })
    }

    /// The local layer must say `override = true` to replace the repo's tool, and no other layer
    /// may.
    fn check_override(
        &self,
        name: &Located<Name>,
        table: &schema::Tool,
        config: &Config,
    ) -> Result<(), Refusal> {
        if let Some(overrides @ Located { value: true, .. }) = &table.overrides {
            if self.layer() == Layer::Local {
                return Ok(());
            }
            let cause = "`override` belongs to the local layer only";
            return Err(self.invalid(overrides, cause, "Remove it."));
        }

        let existing = config.tools.get(&name.value);
        if existing.is_some_and(|tool| tool.origin.layer() == Layer::Repo) {
            let cause = format!("the repo layer already has a tool `{}`", name.value);
            return Err(self.invalid(name, cause, "To replace it whole, add `override = true`."));
        }
        Ok(())
    }

    fn tool(&self, name: &Located<Name>, table: &schema::Tool) -> Result<Tool, Refusal> {
        if name.value.as_str().starts_with("airlock") {
            let cause = "names that start with `airlock` are taken";
            return Err(self.invalid(name, cause, "Rename the tool."));
        }
        let command = match &table.command {
            Some(command) => self.command(command)?,
            None => CommandLine::from(&name.value),
        };
        // An empty list allows nothing, while no list means the session's allowlist.
        let hosts = values(self.hosts(&table.network));
        let network = if table.network.is_some() { Some(hosts) } else { None };
        let routes = items(&table.routes).map(|route| self.route(&route.value));

        let tool = Tool {
            description: table.description.as_ref().map(ToString::to_string),
            env: self.env(&table.env)?,
            network,
            project: table.project.unwrap_or_default(),
            extra_read: values(self.paths(&table.extra_read)?),
            extra_write: values(self.paths(&table.extra_write)?),
            allow_args: self.allow_args(table, &command)?,
            deny_args: self.wide_rules(&table.deny_args, &name.value, &command)?,
            ask_args: self.wide_rules(&table.ask_args, &name.value, &command)?,
            command,
            timeout: table.timeout.map(seconds),
            routes: routes.collect::<Result<_, _>>()?,
        };
        if is_on(&table.proxy) {
            self.check_proxy_tool(name, &tool)?;
        } else if !tool.routes.is_empty() {
            return Err(self.invalid(name, "only a proxy tool has routes", "Add `proxy = true`."));
        }
        Ok(tool)
    }

    /// A proxy tool never holds a secret, and reaches nothing but its routes.
    fn check_proxy_tool(&self, name: &Located<Name>, tool: &Tool) -> Result<(), Refusal> {
        let refuse = |cause, remedy| Err(self.invalid(name, cause, remedy));
        if tool.routes.is_empty() {
            return refuse("a proxy tool needs a route", "Add one under its `routes`.");
        }
        if tool.env.values().any(|value| matches!(value, EnvValue::Secret(_))) {
            return refuse("a proxy tool holds no secret", "Give the secret to a route instead.");
        }
        if tool.network.is_some() {
            return refuse("a proxy tool reaches only its routes", "Remove its `network`.");
        }
        Ok(())
    }

    fn env(
        &self,
        table: &schema::Table<VarName, schema::EnvValue>,
    ) -> Result<BTreeMap<VarName, EnvValue>, Refusal> {
        let mut env = BTreeMap::new();
        for (name, value) in table.iter().flatten() {
            env.insert(name.value.clone(), self.env_value(name, value)?);
        }
        Ok(env)
    }
}
