//! The servers that plugins define. The sandbox gets each such file with its entries rewritten.

use std::path::Path;

use records::may_hold_secret;
use serde_json::Value;

use super::entry::Entry;
use super::planner::{Origin, Planner, Plugin};
use super::secrets;
use crate::document::{self, Table};
use crate::notices;
use crate::variables::parse_dotenv;

/// The key of the servers in a plugin's file. One that has nothing else may leave it out.
const SERVERS_KEY: &str = "mcpServers";

impl Planner<'_> {
    /// Takes the servers out of the plugin at the real path `directory`.
    pub(crate) fn bring_from_plugin(&mut self, directory: &Path) {
        let dotenv = directory.join(".env");
        let variables = parse_dotenv(&dotenv, &self.host.read_text(&dotenv).unwrap_or_default());
        let plugin = Plugin { real: directory.to_owned(), variables };

        for name in &self.profile.plugins.server_files {
            let file = directory.join(name);
            let Some(read) = self.host.read(&file) else { continue };
            let Some(mut whole) = document::parse(&file, read.bytes()) else { continue };
            let has_only_servers = !whole.contains_key(SERVERS_KEY) && file.ends_with(".mcp.json");
            let servers = match whole.get_mut(SERVERS_KEY) {
                Some(Value::Object(servers)) => servers,
                None if has_only_servers => &mut whole,
                _ => continue,
            };
            if servers.is_empty() {
                continue;
            }
            if !self.project.config().chosen_backend().has_mounts() {
                let mut entries = servers.values().filter_map(Value::as_object);
                if entries.any(|entry| secrets::may_be_in(Entry(entry))) {
                    self.leave_out(read.path());
                } else {
                    self.note_run_inside(servers, &file);
                }
                continue;
            }

            self.rewrite_all(servers, &file, &plugin);
            let text = format!("{:#}", Value::Object(whole));
            // A file with some other secret in it is masked whole, like any other.
            if !may_hold_secret(&text) && read.path().starts_with(directory) {
                self.plan.replaced_files.insert(read.path().to_owned(), text.into_bytes());
            }
            if !plugin.variables.is_empty() && !dotenv.is_symlink() {
                self.plan.replaced_files.insert(dotenv.clone(), Vec::new());
            }
        }
    }

    fn rewrite_all(&mut self, servers: &mut Table, file: &Path, plugin: &Plugin) {
        let author = self.host.author_of(file);
        for (label, entry) in std::mem::take(servers) {
            let Value::Object(entry) = entry else { continue };
            let origin = Origin { label: &label, file, author: &author, plugin: Some(plugin) };
            if let Some(rewritten) = self.rewrite(&entry, origin) {
                servers.insert(label, Value::Object(rewritten));
            }
        }
    }

    /// Hides the plugin's file at the real path, which cannot be rewritten.
    fn leave_out(&mut self, real: &Path) {
        self.plan.replaced_files.insert(real.to_owned(), Vec::new());
        self.plan.notices.insert(format!(
            "this backend cannot take the secrets out of {}, so it stays outside. To use one of its \
             MCP servers, add that to the agent's settings.",
            self.host.display(real)
        ));
    }

    fn note_run_inside(&mut self, servers: &Table, file: &Path) {
        self.plan.notices.insert(format!(
            "this backend cannot rewrite {}, so these MCP servers run in the agent's own sandbox, \
             with none of your secrets: {}. To give one its own, add it to the agent's settings.",
            self.host.display(file),
            notices::list(&Vec::from_iter(servers.keys()))
        ));
    }
}
