//! The other variables that configure an agent, such as the names of its models.

use config_layers::{OwnVariables, VarName};
use records::{has_obvious_secret, is_secret_name, wildcard_matches};

use super::planner::Planner;
use crate::notices;
use crate::settings::get_at;
use crate::variables::{Source, Variable};

impl Planner<'_> {
    /// Brings each that is safe, and names the others.
    pub(super) fn bring_own_variables(&mut self) {
        let OwnVariables { all, values, ignored, .. } = &self.profile.variables;
        let mut left_out = Vec::new();
        for name in self.variables.names() {
            let is_passed =
                self.profile.passthrough_env.iter().any(|passed| passed.as_str() == name);
            let is_own = is_passed || matches_any(all, &name) || matches_any(values, &name);
            if !is_own || matches_any(ignored, &name) || self.is_dealt_with(&name) {
                continue;
            }
            let Some(variable) = self.variables.get(&name) else { continue };
            if self.is_in_settings(&variable) || (is_passed && variable.source == Source::Shell) {
                continue;
            }

            let value = variable.value.as_str();
            let is_switch = value.parse::<f64>().is_ok()
                || ["true", "false", "on", "off", "yes", "no"].contains(&&*value.to_lowercase());
            let takes_text = is_passed || matches_any(values, &name);
            let is_safe = is_switch || (takes_text && !has_obvious_secret(value));
            if is_safe && !is_secret_name(&name) {
                self.set_variable(&name, value);
            } else if !variable.source.is_projects() {
                left_out.push(variable);
            }
        }

        if let Some(first) = left_out.first() {
            self.plan.notices.insert(format!(
                "these variables stay outside, because they may hold a secret or name something \
                 of the host's: {}. To hand one to the agent, export it and use \
                 `--passthrough-env {}`.",
                notices::list(&left_out),
                first.name
            ));
        }
    }

    /// Whether the config or another part of the profile says what becomes of the variable `name`.
    fn is_dealt_with(&self, name: &str) -> bool {
        let profile = self.profile;
        let mut names: Vec<&VarName> = profile.moved_by.keys().chain(profile.env.keys()).collect();
        names.extend(self.plan.needs.variables.keys());
        names.extend(self.plan.needs.keys.iter().map(|key| &key.label));
        let mut keys = Vec::from_iter(&profile.keys);
        for switch in &profile.provider.switches {
            if matches_any(&switch.with, name) {
                return true;
            }
            keys.extend(&switch.keys);
            names.extend(switch.base_url.iter().chain(&switch.skips_auth));
        }
        for key in keys {
            names.extend([&key.variable].into_iter().chain(&key.other_variables));
        }
        names.iter().any(|known| known.as_str() == name)
            || self.config().decides_variable(name)
            || self.project.is_secret_source(name)
    }

    /// Whether a settings file sets `variable`, so that it comes or is named with that file.
    fn is_in_settings(&self, variable: &Variable) -> bool {
        let Some(key) = &self.profile.provider.variables_key else { return false };
        let path = [key.clone(), variable.name.clone()];
        variable.source == Source::ProjectSettings
            || self.files().any(|file| get_at(&file.whole, &path).is_some())
    }
}

pub(super) fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_matches(pattern, name.as_bytes()))
}
