//! Has an agent send its requests where it does on the host, with the same key, which stays outside.
//!
//! An agent that misses its provider's setting uses the vendor's own API, and one that misses its
//! gateway's key sends the user's login there. So each comes along, or the launch is refused.
//!
//! A user can choose a provider in three ways, each with its module: `switches`, a `table` of
//! providers in a settings file, and `gateways` in place of the vendor. `endpoint` opens the way to
//! a provider's server, and `keys` and `headers` have the proxy attach what the agent may not hold.

mod endpoint;
mod gateways;
mod headers;
mod helper;
mod keys;
mod own_variables;
mod planner;
mod refusals;
mod switches;
mod table;

use config_layers::{ApiKey, VarName};
use records::Refusal;

pub(crate) use self::planner::{Planner, ProviderPlan};
use self::refusals::unsupported;

impl Planner<'_> {
    /// Works out what the session needs for the agent's provider, and rewrites the settings that
    /// hold its keys.
    pub(crate) fn plan(mut self) -> Result<ProviderPlan, Refusal> {
        self.check_unsupported_settings()?;
        self.check_unparsed_files()?;
        // A key that one of the first two has claimed is that provider's, and not the vendor's.
        self.bring_switches()?;
        self.bring_table()?;
        self.bring_vendors_keys()?;
        self.bring_headers()?;
        self.bring_own_variables();
        Ok(self.plan)
    }

    /// Refuses if the user has a setting that the profile knows cannot work in a sandbox.
    fn check_unsupported_settings(&self) -> Result<(), Refusal> {
        for (key, remedy) in &self.profile.provider.unsupported {
            let is_chosen = self.profile.skip.contains(key) || self.profile.bring.contains(key);
            if !is_chosen && let Some(file) = self.files().find(|file| file.whole.contains_key(key))
            {
                let cause = format!("`{key}` in ~/{} does not come along", file.path.display());
                return Err(unsupported(cause, remedy));
            }
        }
        Ok(())
    }

    /// Refuses if a settings file that does not parse seems to choose a provider.
    fn check_unparsed_files(&self) -> Result<(), Refusal> {
        let names = self.names_that_choose_a_provider();
        for file in self.files() {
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
        let mut names: Vec<&str> = provider.login_urls.iter().map(String::as_str).collect();
        for switch in &provider.switches {
            names.extend(switch.variables.iter().map(VarName::as_str));
            names.extend(switch.settings.values().map(|value| value.trim_end_matches('*')));
        }
        for ApiKey { base_url, base_url_setting, helper, .. } in &self.profile.keys {
            names.extend(base_url.as_ref().map(VarName::as_str));
            names.extend(base_url_setting.as_deref());
            names.extend(helper.as_deref());
        }
        names.extend(provider.table.as_ref().map(|table| table.key.as_str()));
        names
    }
}
