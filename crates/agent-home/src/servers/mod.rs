//! The user's MCP servers. Each entry is taken out of the agent's settings, with its secrets, and
//! one that reaches the server through the session takes its place.

mod entry;
mod local;
mod planner;
mod plugins;
mod remote;
mod secrets;

use serde_json::Value;

use self::planner::Origin;
pub use self::planner::{BroughtServer, LocalServer, RemoteServer, ServerKind};
pub(crate) use self::planner::{Planner, ServerPlan};
use crate::settings::{HostSettings, KeyMatcher, set_at};

impl Planner<'_> {
    /// Takes the servers out of one settings file.
    pub(crate) fn bring_from_settings(&mut self, file: &mut HostSettings) {
        let matcher = KeyMatcher(&self.host.project);
        let mut entries = Vec::new();
        for pattern in &file.keys.servers {
            for (key, entry) in matcher.select(&file.whole, &format!("{pattern}.*")) {
                let is_table_of_servers = matcher.matches(&file.keys.servers, &key);
                if !is_table_of_servers && !matcher.covers(&self.profile.skip, &key) {
                    entries.push((key, entry.clone()));
                }
            }
        }

        let place = self.host.locate(&file.path);
        for (key, entry) in entries {
            if matcher.covers(&self.profile.bring, &key) {
                file.replace(&key, entry);
                continue;
            }
            let Value::Object(entry) = entry else { continue };
            let Some(label) = key.last() else { continue };
            let origin = Origin { label, file: &place, author: &file.author, plugin: None };
            let rewritten = self.rewrite(&entry, origin);
            for unknown in self.unknown_keys(&entry) {
                file.filtered.left_out.insert([key.as_slice(), &[unknown]].concat());
            }
            if let Some(rewritten) = rewritten {
                set_at(&mut file.filtered.kept, &key, Value::Object(rewritten));
            }
        }
    }
}
