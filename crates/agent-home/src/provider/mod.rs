//! Checks that an agent will send its requests where it does on the host, with the same key.
//!
//! An agent that misses its provider's setting uses the vendor's own API, and one that misses its
//! gateway's key sends the user's login there. So each comes along, or the launch is refused.
//!
//! A user can choose a provider in three ways, each with its module: `switches`, `gateways`, and a
//! `table` of providers in a settings file.

mod endpoint;
mod gateways;
mod refusals;
mod sandbox_view;
mod setup;
mod switches;
mod table;
mod variables;

use std::collections::BTreeSet;

use config_layers::{Config, VarName};
use records::{Environment, Refusal};

use self::refusals::unsupported;
use self::sandbox_view::SandboxView;
pub(crate) use self::setup::ProviderSetup;
use self::variables::Source;

impl ProviderSetup<'_> {
    /// Adds to the agent's `env` what its provider needs. Returns the variables that stay outside,
    /// and that it can do without.
    pub(crate) fn bring(
        &self,
        config: &Config,
        env: &mut Environment,
    ) -> Result<BTreeSet<String>, Refusal> {
        self.check_unsupported_settings()?;
        self.check_unparsed_files()?;
        let has_switched = self.bring_switches(env)?;
        let sandbox = SandboxView { config, env };
        let has_gateway = self.check_gateways(&sandbox)?;
        self.check_table(&sandbox)?;

        // The vendor's own API works without extra headers. Another provider may not.
        let mut left_out = BTreeSet::new();
        for name in &self.profile.provider.headers {
            let Some(headers) = self.variables.get(name.as_str()) else { continue };
            if env.get(name.as_str()).is_some() || headers.source.is_seen_inside() {
                continue;
            }
            if has_switched || has_gateway {
                return Err(unsupported(
                    format!("{headers} adds headers for your provider, and may hold a secret"),
                    format!(
                        "Set {name} in `[agent.env]` to the headers that the agent may read, or to \
                         \"\". For one with a secret, add a route that injects it."
                    ),
                ));
            }
            // One in a settings file is reported with the rest of that file.
            if headers.source == Source::Shell {
                tracing::debug!(%name, "left out a variable that adds headers");
                left_out.insert(name.to_string());
            }
        }
        Ok(left_out)
    }

    /// Refuses if the user has a setting that the profile knows cannot work in a sandbox.
    fn check_unsupported_settings(&self) -> Result<(), Refusal> {
        for (key, remedy) in &self.profile.provider.unsupported {
            if let Some(file) = self.settings.iter().find(|file| file.whole.contains_key(key)) {
                let cause = format!("`{key}` in ~/{} does not come along", file.path.display());
                return Err(unsupported(cause, remedy));
            }
        }
        Ok(())
    }

    /// Refuses if a settings file that does not parse seems to choose a provider.
    fn check_unparsed_files(&self) -> Result<(), Refusal> {
        let names = self.names_that_choose_a_provider();
        for file in self.settings {
            let Some(text) = &file.unparsed_text else { continue };
            if let Some(name) = names.iter().find(|name| text.contains(**name)) {
                let cause = format!(
                    "~/{} does not parse, and its `{name}` may choose a provider",
                    file.path.display()
                );
                return Err(unsupported(cause, "Correct the file's syntax."));
            }
        }
        Ok(())
    }

    fn names_that_choose_a_provider(&self) -> Vec<&str> {
        let provider = &self.profile.provider;
        let mut names = Vec::new();
        for switch in &provider.switches {
            names.extend(switch.variables.iter().map(VarName::as_str));
            names.extend(switch.settings.values().map(String::as_str));
        }
        for gateway in &provider.gateways {
            names.extend(gateway.variable.as_ref().map(VarName::as_str));
            names.extend(gateway.setting.as_deref());
            names.extend(gateway.helper.as_deref());
        }
        names.extend(provider.table.as_ref().map(|table| table.key.as_str()));
        names
    }
}
