//! Checks that an agent will send its requests where it does on the host, with the same key.
//!
//! An agent that misses its provider's setting uses the vendor's own API, and one that misses its
//! gateway's key sends the user's login there. So each comes along, or the launch is refused.

mod endpoint;
mod table;
mod variables;

use std::collections::BTreeSet;
use std::ffi::OsString;

use config_layers::{Config, Profile};
use records::{Code, Environment, Refusal, wildcard_fits};
use serde_json::Value;

use self::endpoint::{Endpoint, Inside};
use self::variables::{Source, Variable, Variables};
use super::allowlist::{is_bare_address, select};
use super::host::HostHome;
use super::settings::HostSettings;

/// How the user has set an agent up on the host.
pub(super) struct Setup<'a> {
    profile: &'a Profile,
    settings: &'a [HostSettings],
    args: &'a [OsString],
    variables: Variables<'a>,
}

impl<'a> Setup<'a> {
    pub(super) fn read(
        profile: &'a Profile,
        host: &'a HostHome,
        settings: &'a [HostSettings],
        args: &'a [OsString],
    ) -> Self {
        Self { profile, settings, args, variables: Variables::read(profile, host, settings) }
    }

    /// Adds to the agent's `env` what its provider needs. Returns the variables that stay outside,
    /// and that it can do without.
    pub(super) fn bring(
        &self,
        config: &Config,
        env: &mut Environment,
    ) -> Result<BTreeSet<String>, Refusal> {
        for (key, remedy) in &self.profile.provider.unsupported {
            if let Some(file) = self.settings.iter().find(|file| file.whole.contains_key(key)) {
                let cause = format!("`{key}` in ~/{} does not come along", file.path.display());
                return Err(unsupported(cause, remedy.clone()));
            }
        }
        self.check_broken_files()?;
        let has_switched = self.bring_switches(env)?;
        let inside = Inside { config, env };
        let has_gateway = self.check_gateways(&inside)?;
        self.check_table(&inside)?;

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
            if headers.source == Source::Shell {
                left_out.insert(name.to_string());
            }
        }
        Ok(left_out)
    }

    /// Refuses if a settings file that does not parse seems to choose a provider.
    fn check_broken_files(&self) -> Result<(), Refusal> {
        let provider = &self.profile.provider;
        let mut names: Vec<&str> = Vec::new();
        for switch in &provider.switches {
            names.extend(switch.variables.iter().map(|name| name.as_str()));
            names.extend(switch.settings.values().map(String::as_str));
        }
        for gateway in &provider.gateways {
            names.extend(gateway.variable.as_ref().map(|name| name.as_str()));
            names.extend(gateway.setting.as_deref());
            names.extend(gateway.helper.as_deref());
        }
        names.extend(provider.table.as_ref().map(|table| table.key.as_str()));
        for file in self.settings {
            let Some(text) = &file.broken_text else { continue };
            if let Some(name) = names.iter().find(|name| text.contains(**name)) {
                let cause = format!(
                    "~/{} does not parse, and its `{name}` may choose a provider",
                    file.path.display()
                );
                return Err(unsupported(cause, "Correct the file's syntax.".into()));
            }
        }
        Ok(())
    }

    /// Returns whether any is on.
    fn bring_switches(&self, env: &mut Environment) -> Result<bool, Refusal> {
        let mut has_switched = false;
        for switch in &self.profile.provider.switches {
            let mut chosen = Vec::new();
            for name in &switch.variables {
                let variable = self.variables.get(name.as_str()).filter(|it| is_on(&it.value));
                chosen.extend(variable.map(|variable| (variable.to_string(), name)));
            }
            for (key, value) in &switch.settings {
                let setting = self.setting(key).filter(|setting| setting.value == *value);
                chosen.extend(setting.map(|it| it.to_string()).zip(switch.variables.first()));
            }
            if let Some((what, name)) = chosen.iter().find(|it| env.get(it.1.as_str()).is_none()) {
                let value = if name.as_str().contains("_USE_") { "\"true\"" } else { "its value" };
                return Err(unsupported(
                    format!("{what} chooses a provider, and does not come along by itself"),
                    format!("In `[agent.env]`, set {name} to {value}. {}", switch.remedy),
                ));
            }
            let is_on_inside =
                |name: &str| env.get(name).is_some_and(|it| is_on(&it.to_string_lossy()));
            if switch.variables.iter().any(|name| is_on_inside(name.as_str())) {
                has_switched = true;
                self.bring_variables(&switch.with, env)?;
            }
        }
        Ok(has_switched)
    }

    /// Brings the variables that match `patterns`, such as a provider's region.
    fn bring_variables(&self, patterns: &[String], env: &mut Environment) -> Result<(), Refusal> {
        for name in self.variables.names() {
            let is_wanted = patterns.iter().any(|pattern| wildcard_fits(pattern, name.as_bytes()));
            if !is_wanted || env.get(&name).is_some() {
                continue;
            }
            let Some(variable) = self.variables.get(&name) else { continue };
            if !is_bare_address(&variable.value) {
                return Err(endpoint::has_credential(&variable.to_string()));
            }
            env.set(name, variable.value);
        }
        Ok(())
    }

    /// Returns whether there is one.
    fn check_gateways(&self, inside: &Inside<'_>) -> Result<bool, Refusal> {
        let mut has_gateway = false;
        for gateway in &self.profile.provider.gateways {
            let name = gateway.variable.as_ref().map(|name| name.as_str());
            let keys: Vec<&str> = gateway.keys.iter().map(|key| key.as_str()).collect();
            let helper = gateway.helper.as_deref();
            // The shell's value comes along even where a file outranks it.
            if let Some(name) = name.filter(|name| !inside.is_given(name))
                && let Some(url) = inside.env.get(name)
                && !is_bare_address(&url.to_string_lossy())
            {
                return Err(endpoint::has_credential(name));
            }
            let setting = gateway.setting.as_deref().and_then(|key| self.setting(key));
            let Some(url) = setting.or_else(|| self.url_inside(name?, inside)) else { continue };
            // The project's own key goes with the project's own gateway.
            let mut project_keys = keys.iter().filter_map(|key| self.variables.get(key));
            if project_keys.any(|key| key.source.is_seen_inside())
                || helper.is_some_and(|helper| self.variables.project_has_setting(helper))
            {
                continue;
            }
            let is_users_choice = name.is_some_and(|name| inside.is_given(name));
            let endpoint = Endpoint::parse(&url.to_string(), &url.value, is_users_choice)?;
            if url.source == Source::Dotenv {
                let remedy = format!("Export {} in the shell that starts Airlock.", url.name);
                return Err(unsupported(format!("{url} does not come along"), remedy));
            }
            if self.profile.hosts().any(|host| endpoint.is_at(host)) {
                continue;
            }
            has_gateway = true;
            self.check_gateway_key(&endpoint, &url, &keys, helper, inside)?;
            endpoint
                .check_reach(inside, keys.iter().copied().find(|key| inside.has_stand_in(key)))?;
            for key in keys {
                endpoint.check_route(key, inside)?;
            }
        }
        Ok(has_gateway)
    }

    /// Refuses if the gateway gets a key on the host, and would get another or the login inside.
    fn check_gateway_key(
        &self,
        endpoint: &Endpoint,
        url: &Variable,
        keys: &[&str],
        helper: Option<&str>,
        inside: &Inside<'_>,
    ) -> Result<(), Refusal> {
        let on_host: Vec<Variable> =
            keys.iter().filter_map(|key| self.variables.get(key)).collect();
        let has_key = keys.iter().any(|key| inside.has(key));
        let has_users_key = keys.iter().any(|key| inside.has(key) && inside.is_given(key));
        let is_lost = |key: &&Variable| !has_key || (key.source != Source::Shell && !has_users_key);
        let (what, name) = match on_host.iter().find(is_lost) {
            Some(key) => (key.to_string(), &*key.name),
            None => match helper.and_then(|helper| self.setting(helper)).zip(keys.first()) {
                Some((helper, name)) if !has_key => (helper.to_string(), *name),
                _ => return Ok(()),
            },
        };
        let cause = format!(
            "{what} gives the key for {endpoint}, and does not come along, so the agent could send \
             your login there"
        );
        let mut remedy = endpoint.how_to_supply(name);
        if url.name.ends_with("_URL") && !endpoint.is_local() {
            remedy += &format!(" Or export both {} and {name}, and allow that host.", url.name);
        }
        Err(unsupported(cause, remedy))
    }

    /// The value that the agent will have for a gateway's variable, or that it has on the host.
    fn url_inside(&self, name: &str, inside: &Inside<'_>) -> Option<Variable> {
        let on_host = self.variables.get(name);
        let is_in_config = inside.config.agent.env.keys().any(|key| key.as_str() == name);
        if !is_in_config || on_host.as_ref().is_some_and(|url| url.source.is_seen_inside()) {
            return on_host;
        }
        let value = inside.env.non_empty(name)?.to_string_lossy().into_owned();
        Some(Variable::in_shell(name, value))
    }

    /// The text that the last settings file to have `key` gives it.
    fn setting(&self, key: &str) -> Option<Variable> {
        self.settings.iter().rev().find_map(|file| {
            let value = select(&file.whole, key).into_iter().find_map(Value::as_str)?;
            (!value.is_empty()).then(|| Variable::in_settings(key, value.to_owned(), file))
        })
    }
}

fn is_on(value: &str) -> bool {
    !["", "0", "false", "no", "off"].contains(&&*value.trim().to_ascii_lowercase())
}

fn unsupported(cause: String, remedy: String) -> Refusal {
    Refusal::new(Code::ProviderUnsupported, cause, remedy)
}
