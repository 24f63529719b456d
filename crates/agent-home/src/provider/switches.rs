//! The variables and settings that switch an agent to another provider, such as a cloud's.

use config_layers::VarName;
use records::{Environment, Refusal, wildcard_matches};

use super::refusals::{credential_in_url, unsupported};
use super::setup::ProviderSetup;
use super::variables::Variable;
use crate::allowlist::is_bare_address;

impl ProviderSetup<'_> {
    /// Refuses if a switch is on at the host and missing from `env`. For each that is on in `env`,
    /// it adds the variables that go with it. Returns whether any is on there.
    pub(super) fn bring_switches(&self, env: &mut Environment) -> Result<bool, Refusal> {
        let mut is_any_on = false;
        for switch in &self.profile.provider.switches {
            let refuse_if_lost = |on_host: &Variable, name: &VarName| {
                if env.get(name.as_str()).is_some() {
                    return Ok(());
                }
                let value = if name.as_str().contains("_USE_") { "\"true\"" } else { "its value" };
                Err(unsupported(
                    format!("{on_host} chooses a provider, and does not come along by itself"),
                    format!("In `[agent.env]`, set {name} to {value}. {}", switch.remedy),
                ))
            };
            for name in &switch.variables {
                if let Some(variable) = self.variables.get(name.as_str())
                    && is_on(&variable.value)
                {
                    refuse_if_lost(&variable, name)?;
                }
            }
            // Inside, the switch's first variable does the job of each of its settings.
            for (key, value) in &switch.settings {
                if let Some(setting) = self.setting(key)
                    && setting.value == *value
                    && let Some(name) = switch.variables.first()
                {
                    refuse_if_lost(&setting, name)?;
                }
            }

            let is_on_inside = |name: &&VarName| {
                env.get(name.as_str()).is_some_and(|value| is_on(&value.to_string_lossy()))
            };
            if let Some(name) = switch.variables.iter().find(is_on_inside) {
                tracing::debug!(%name, "a variable switches the agent to another provider");
                is_any_on = true;
                self.bring_variables(&switch.with, env)?;
            }
        }
        Ok(is_any_on)
    }

    /// Adds the host's variables whose names match `patterns`, such as a provider's region.
    fn bring_variables(&self, patterns: &[String], env: &mut Environment) -> Result<(), Refusal> {
        for name in self.variables.names() {
            let is_wanted =
                patterns.iter().any(|pattern| wildcard_matches(pattern, name.as_bytes()));
            if !is_wanted || env.get(&name).is_some() {
                continue;
            }
            let Some(variable) = self.variables.get(&name) else { continue };
            if !is_bare_address(&variable.value) {
                return Err(credential_in_url(&variable));
            }
            tracing::debug!(name, "brought a variable that the provider needs");
            env.set(name, variable.value);
        }
        Ok(())
    }
}

/// Whether an agent takes a variable with this value to be switched on.
fn is_on(value: &str) -> bool {
    !matches!(value.trim().to_ascii_lowercase().as_str(), "" | "0" | "false" | "no" | "off")
}
