//! The hooks in files that the user did not write: a plugin's, and the project's own settings.

use std::path::Path;

use config_layers::Profile;
use records::Refusal;
use serde_json::Value;

use super::Hook;
use super::search::{HookSearch, Lacking, Wanted};
use crate::document;
use crate::settings::{KeyMatcher, command_of};
use crate::setup::AgentSetup;
use crate::shown::view::View;

impl View<'_, '_> {
    /// Shows the scripts of those hooks. Refuses if a guard would miss one.
    pub(in crate::shown) fn show_others_hooks(
        &mut self,
        setup: &AgentSetup,
    ) -> Result<(), Refusal> {
        let profile = &setup.profile;
        for plugin in &setup.plugins {
            for name in &profile.plugins.hook_files {
                self.show_hooks_in(profile, &plugin.join(name), Some(plugin))?;
            }
        }
        for name in &profile.provider.project_settings {
            self.show_hooks_in(profile, &self.host.project_root.join(name), None)?;
        }
        Ok(())
    }

    fn show_hooks_in(
        &mut self,
        profile: &Profile,
        file: &Path,
        plugin: Option<&Path>,
    ) -> Result<(), Refusal> {
        let Some(read) = self.host.read(file) else { return Ok(()) };
        let Some(whole) = document::parse(file, read.bytes()) else { return Ok(()) };
        let matcher = KeyMatcher(&self.host.project);
        let author = self.host.author_of(file);

        for (key, hooks) in matcher.select(&whole, "hooks.*") {
            let hook = Hook {
                described: format!("{} in {}", key.join("."), self.host.display(file)),
                is_guard: matcher.covers(&profile.plugins.guards, &key)
                    && !matcher.covers(&profile.optional_guards, &key),
                key,
            };
            if self.shown.masked.contains(read.path()) {
                let lacking =
                    Lacking { files: [read.path().to_owned()].into(), ..Lacking::default() };
                self.report(profile, &hook, &lacking)?;
            }
            for mut command in commands_in(hooks) {
                if let Some(plugin) = plugin {
                    for variable in &profile.plugins.root_variables {
                        command =
                            command.replace(&format!("${{{variable}}}"), &plugin.to_string_lossy());
                    }
                }
                let lacking = HookSearch::run(self, profile, &command, &author, Wanted::Code);
                self.report(profile, &hook, &lacking)?;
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
