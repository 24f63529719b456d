//! The vendor's own API, and the gateways that the user puts in its place.

use config_layers::{ApiKey, stand_in_for};
use records::{HostPattern, Refusal};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::keys::{Destination, Header, label_for, routed};
use super::planner::Planner;
use super::refusals::{credential_in_url, unsupported};
use crate::notices::profile_line;
use crate::settings::{get_at, is_bare_address, split_key};
use crate::variables::{Source, Variable};

impl Planner<'_> {
    /// Routes each of the profile's keys to its gateway, or else to its vendor.
    pub(super) fn bring_vendors_keys(&mut self) -> Result<(), Refusal> {
        let mut has_key = false;
        let mut gateways = Vec::new();
        for key in &self.profile.keys {
            if self.is_routed(&key.variable) {
                has_key = true;
                continue;
            }
            let url = self.url_for(key)?;
            // The project's own key goes with the project's own gateway.
            if url.is_some() && self.project_supplies_a_key() {
                continue;
            }
            let gateway = match &url {
                Some(url) => self.open_gateway(url, key.hosts())?,
                None => None,
            };
            gateways.extend(gateway.clone());
            let to = match &gateway {
                Some(gateway) => Destination::Servers(std::slice::from_ref(gateway)),
                None if key.hosts().next().is_none() => continue,
                None => Destination::Vendor,
            };
            has_key |= self.bring_key(key, to)?;
            if let Some(setting) = &key.helper {
                if has_key {
                    self.mark_setting_handled(setting);
                } else {
                    self.bring_key_helper(key, setting, to)?;
                    has_key = self.setting(setting).is_some();
                }
            }
        }

        // With a key for its gateway, the agent does not send its login there.
        if has_key {
            gateways.clear();
        }
        for setting in &self.profile.provider.login_urls {
            if let Some(url) = self.setting(setting) {
                gateways.extend(self.open_gateway(&url, self.profile.hosts())?);
            }
        }
        for gateway in &gateways {
            self.send_login_to(gateway);
        }
        Ok(())
    }

    /// The variable or setting that points the agent at a gateway for `key`. A variable comes along.
    fn url_for(&mut self, key: &ApiKey) -> Result<Option<Variable>, Refusal> {
        let mut first = None;
        for name in key.base_url.iter().chain(&key.other_base_urls) {
            // The shell's value comes along even where a file outranks it, so it is checked too.
            if let Some(exported) = self.variables.in_shell(name.as_str())
                && !is_bare_address(&exported.value)
                && !self.config().decides_variable(name.as_str())
            {
                return Err(credential_in_url(name));
            }
            if let Some(url) = self.variable(name.as_str()) {
                self.bring_address(&url);
                first.get_or_insert(url);
            }
        }
        Ok(first.or_else(|| self.setting(key.base_url_setting.as_deref()?)))
    }

    /// Gives the agent the variable `url`, unless it reads that from the project itself.
    pub(super) fn bring_address(&mut self, url: &Variable) {
        if url.source != Source::ProjectSettings && is_bare_address(&url.value) {
            self.set_variable(&url.name, &url.value);
        }
    }

    /// Opens the way to the server of `url`. It returns none if that is one of the `usual` hosts.
    fn open_gateway<'h>(
        &mut self,
        url: &Variable,
        mut usual: impl Iterator<Item = &'h HostPattern>,
    ) -> Result<Option<Endpoint>, Refusal> {
        let endpoint = self.endpoint_of(url)?;
        if usual.any(|host| endpoint.is_covered_by(host)) {
            return Ok(None);
        }
        self.open(&endpoint)?;
        Ok(Some(endpoint))
    }

    /// Whether a key comes from the project's own settings, which the agent reads inside too.
    fn project_supplies_a_key(&self) -> bool {
        self.profile.keys.iter().any(|key| {
            let variable = self.variables.get(key.variable.as_str());
            variable.is_some_and(|variable| variable.source == Source::ProjectSettings)
                || key.helper.as_ref().is_some_and(|it| self.variables.project_has_setting(it))
        })
    }

    /// Has the session run the command in `setting`, and gives the agent one that prints a stand-in.
    fn bring_key_helper(
        &mut self,
        key: &ApiKey,
        setting: &str,
        to: Destination<'_>,
    ) -> Result<(), Refusal> {
        let Some(helper) = self.setting(setting) else { return Ok(()) };
        let mut chosen = self.profile.skip.iter().chain(&self.profile.bring);
        if chosen.any(|key| key == setting) {
            return Ok(());
        }
        let label = label_for(&[setting])?;
        let mut route = routed(&label, Header::of(key), to);
        if let Destination::Vendor = to {
            route.hosts = key.hosts().cloned().collect();
        }

        match (self.bring_helper(&helper, &helper.value, route, to)?, to) {
            (Ok(()), _) => {
                let path = split_key(setting);
                let command = Value::from(format!("echo {}", stand_in_for(&label)));
                for file in self.settings.iter_mut() {
                    if get_at(&file.whole, &path).is_some() {
                        file.replace(&path, command.clone());
                    }
                }
            }
            (Err(reason), Destination::Servers([gateway, ..])) => {
                let cause = format!(
                    "{helper} gives the key for {gateway}, and {reason}, so the agent could send \
                     your login there"
                );
                return Err(unsupported(cause, gateway.how_to_supply(key.variable.as_str())));
            }
            (Err(reason), _) => {
                self.mark_setting_handled(setting);
                self.plan.notices.insert(format!(
                    "{helper} {reason}, so it is not run. To run it in the sandbox, where the agent \
                     can read the key, {}.",
                    profile_line(self.profile, "bring", setting)
                ));
            }
        }
        Ok(())
    }
}
