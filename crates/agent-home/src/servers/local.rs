//! A server that is a program on this machine.

use config_layers::Name;
use mcp_guard::ServerCommand;

use super::entry::Entry;
use super::planner::{BroughtServer, LocalServer, Origin, Outcome, Planner, ServerKind};
use super::secrets;
use crate::expansion::command_in;

impl Planner<'_> {
    /// Has the session run the server whose entry has the words `written`.
    pub(super) fn bring_local(
        &mut self,
        name: Name,
        written: Vec<String>,
        entry: Entry<'_>,
        origin: Origin<'_>,
    ) -> Outcome {
        if let Some(declared) = declared_name(&written) {
            return Outcome::Relayed(declared);
        }
        let mut command = match ServerCommand::from_words(written) {
            Ok(command) => command,
            Err(reason) => return Outcome::LeftOut(format!("{reason}. {}", how_to_declare(&name))),
        };
        let wrapped_name = command.wrapping.as_ref().map(|wrapping| wrapping.name.clone());
        let name = wrapped_name.and_then(|wrapped| Name::try_from(wrapped).ok()).unwrap_or(name);
        let is_known = self.plan.servers.iter().any(|server| server.name == name);
        if is_known || self.project.config().mcp.contains_key(&name) {
            return Outcome::Relayed(name);
        }

        let written = std::mem::take(&mut command.argv);
        command.argv = written.iter().map(|word| self.fill_in(word, &name, origin)).collect();
        if origin.plugin.is_some() && command.argv.iter().any(|word| word.contains("${")) {
            // Only the agent knows that variable, so it has to start this server itself.
            if secrets::may_be_in(entry) {
                let why = "only the agent can start it, and its entry may hold a secret.";
                return Outcome::LeftOut(format!("{why} {}", how_to_declare(&name)));
            }
            return Outcome::Unchanged;
        }
        command.directory = entry.text("cwd").map(|directory| {
            let directory = self.fill_in(directory, &name, origin);
            let in_plugin = origin.plugin.map(|plugin| plugin.real.join(&directory));
            in_plugin.map_or(directory, |path| path.to_string_lossy().into_owned())
        });
        command.values = origin.plugin.map(|plugin| plugin.variables.clone()).unwrap_or_default();
        for variable in entry.forwarded() {
            if let Some(value) = self.variable(variable, &name, origin) {
                command.values.push((variable.to_owned(), value));
            }
        }
        for (variable, text) in entry.variables() {
            if command_in(&text, &self.profile.expansions).is_some() {
                let why = format!("{variable} comes from a command. {}", how_to_declare(&name));
                return Outcome::LeftOut(why);
            }
            command.values.push((variable, self.fill_in(&text, &name, origin)));
        }

        let mut found = secrets::in_words(&command.argv);
        let mut holds_secrets = !found.is_empty();
        for (variable, value) in &command.values {
            found.extend(secrets::in_value(variable, value));
            holds_secrets |= !secrets::is_plain(variable, value);
        }
        self.mask(&name, found);

        let plugin = origin.plugin.map(|plugin| plugin.real.clone());
        let kind = ServerKind::Local(LocalServer { command, written, holds_secrets, plugin });
        self.plan.servers.push(BroughtServer { name: name.clone(), kind });
        Outcome::Relayed(name)
    }
}

/// The name in `airlock mcp run NAME`, which starts a server that the config declares.
fn declared_name(words: &[String]) -> Option<Name> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let ([program, "mcp", "run", name] | [program, "mcp", "run", name, "--profile-hash", _]) =
        words.as_slice()
    else {
        return None;
    };
    let is_airlock = program.rsplit('/').next() == Some("airlock");
    if is_airlock { Name::try_from((*name).to_owned()).ok() } else { None }
}

fn how_to_declare(name: &Name) -> String {
    format!("To run it, give it a `command` and its secrets under `[mcp.{name}]`.")
}
