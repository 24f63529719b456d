//! The hooks that plugins define, and the scripts outside a plugin that those run.

use std::path::Path;

use records::Refusal;
use serde_json::Value;

use super::hooks::{Hook, HookSearch, Wanted};
use super::view::View;
use crate::document;
use crate::settings::{KeyMatcher, command_of};
use crate::setup::AgentSetup;

impl View<'_, '_> {
    /// Shows the scripts of every plugin's hooks. Refuses if a guard would miss one.
    pub(super) fn show_plugin_hooks(&mut self, setup: &AgentSetup) -> Result<(), Refusal> {
        for plugin in &setup.plugins {
            for name in &setup.profile.plugins.hook_files {
                self.show_hooks_in(setup, plugin, &plugin.join(name))?;
            }
        }
        Ok(())
    }

    fn show_hooks_in(
        &mut self,
        setup: &AgentSetup,
        plugin: &Path,
        file: &Path,
    ) -> Result<(), Refusal> {
        let Some(read) = self.host.read(file) else { return Ok(()) };
        let Some(whole) = document::parse(file, read.bytes()) else { return Ok(()) };
        let profile = &setup.profile;
        let matcher = KeyMatcher(&self.host.project);
        let author = self.host.author_of(file);

        for (key, hooks) in matcher.select(&whole, "hooks.*") {
            if matcher.covers(&profile.skip, &key) {
                continue;
            }
            let hook = Hook {
                described: format!("{} in {}", key.join("."), self.host.display(file)),
                is_guard: matcher.covers(&profile.plugins.guards, &key),
                key,
            };
            if self.shown.masked.contains(read.path()) {
                self.name_missing_part(profile, &hook, read.path())?;
            }
            for mut command in commands_in(hooks) {
                for variable in &profile.plugins.root_variables {
                    let root = plugin.to_string_lossy();
                    command = command.replace(&format!("${{{variable}}}"), &root);
                }
                for path in HookSearch::show_needs(self, profile, &command, &author, Wanted::Code) {
                    self.name_missing_part(profile, &hook, &path)?;
                }
            }
        }
        Ok(())
    }
}

/// The commands in one event's list, whose items are hooks or groups of them.
fn commands_in(hooks: &Value) -> Vec<String> {
    let mut commands = Vec::new();
    for item in hooks.as_array().into_iter().flatten() {
        match item.get("hooks") {
            Some(group) => commands.extend(commands_in(group)),
            None => commands.push(command_of(item)),
        }
    }
    commands
}
