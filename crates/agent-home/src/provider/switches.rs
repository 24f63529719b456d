//! The variables and settings that switch an agent to another provider, such as a cloud's.

use std::time::Duration;

use config_layers::{RoutedKey, SecretSource, Switch, TokenCommand};
use host_context::find_on_path;
use records::{Refusal, wildcard_matches};

use super::endpoint::{Chooser, Endpoint};
use super::keys::{Destination, Header, routed};
use super::own_variables::matches_any;
use super::planner::Planner;
use super::refusals::{credential_in_url, unsupported};
use crate::settings::is_bare_address;
use crate::variables::{Source, Variable};

impl Planner<'_> {
    /// Brings each provider that a switch chooses, with its region and its credential.
    pub(super) fn bring_switches(&mut self) -> Result<(), Refusal> {
        for switch in &self.profile.provider.switches {
            let Some(choice) = self.choice_of(switch) else { continue };
            tracing::debug!(name = choice.name, "the agent is switched to another provider");
            // A user who sets the variable in the config has seen to the credential too.
            let mut names = switch.variables.iter();
            let is_in_config = names.any(|name| self.config().decides_variable(name.as_str()));

            let is_usable = !switch.urls.is_empty() && self.bring_provider(switch, &choice)?;
            if !is_usable && !is_in_config {
                return Err(refuse(switch, &choice));
            }
            if switch.variables.iter().any(|name| name.as_str() == choice.name) {
                self.bring_address(&choice);
            }
            self.bring_variables(&switch.with)?;
        }
        Ok(())
    }

    /// The variable or setting that turns `switch` on, if one does.
    fn choice_of(&self, switch: &Switch) -> Option<Variable> {
        let mut variables = switch.variables.iter().filter_map(|name| self.variable(name.as_str()));
        if let Some(variable) = variables.find(|variable| is_on(&variable.value)) {
            return Some(variable);
        }
        // The config has turned it off.
        if switch.variables.iter().any(|name| self.config().decides_variable(name.as_str())) {
            return None;
        }
        switch.settings.iter().find_map(|(key, pattern)| {
            let setting = self.variable(key).or_else(|| self.setting(key))?;
            if wildcard_matches(pattern, setting.value.as_bytes()) { Some(setting) } else { None }
        })
    }

    /// Opens the way to the provider, and routes its credential. Returns whether it has one.
    fn bring_provider(&mut self, switch: &Switch, choice: &Variable) -> Result<bool, Refusal> {
        let url = switch
            .base_url
            .as_ref()
            .and_then(|name| self.variable(name.as_str()).or_else(|| self.setting(name.as_str())));
        let endpoints = match &url {
            Some(url) => vec![self.endpoint_of(url)?],
            None => self.own_endpoints(switch, choice)?,
        };
        for endpoint in &endpoints {
            self.open(endpoint)?;
        }
        if let Some(url) = &url {
            self.bring_address(url);
        }

        let to = Destination::Servers(&endpoints);
        let mut has_credential = endpoints.iter().any(|endpoint| self.has_users_route(endpoint));
        for key in &switch.keys {
            has_credential |= self.bring_key(key, to)?;
        }
        let skips_auth = switch.skips_auth.as_ref().and_then(|name| self.variable(name.as_str()));
        if let Some(skips_auth) = skips_auth.filter(|variable| is_on(&variable.value)) {
            // A gateway signs in to the cloud, and takes the agent's usual keys.
            self.bring_address(&skips_auth);
            if url.is_some() {
                for key in &self.profile.keys {
                    self.bring_key(key, to)?;
                }
            }
            return Ok(true);
        }
        match &switch.token {
            Some(token) if !has_credential => self.bring_token(switch, token, choice, to),
            Some(_) => Ok(true),
            None => Ok(has_credential || switch.keys.is_empty()),
        }
    }

    /// Has the session run the cloud's own command for a token. Returns whether it can.
    fn bring_token(
        &mut self,
        switch: &Switch,
        token: &TokenCommand,
        choice: &Variable,
        to: Destination<'_>,
    ) -> Result<bool, Refusal> {
        let program = token.command.words().first().map_or("", String::as_str);
        let search_path: Vec<_> =
            std::env::split_paths(&self.project.programs().search_path()).collect();
        if choice.source.is_projects() || find_on_path(program.as_ref(), &search_path).is_none() {
            return Ok(false);
        }
        let route = RoutedKey {
            is_variable: true,
            source: SecretSource::output_of(token.command.clone()),
            description: Some(format!(
                "the token for {choice}, from `{}`,",
                token.command.words().join(" ")
            )),
            refresh: Some(Duration::from_secs(token.refresh.into())),
            requests: token.key.requests(),
            ..routed(&token.key.variable, Header::of(&token.key), to)
        };
        self.route(route, &Variable::new("your token", String::new(), Source::User), to)?;
        if let Some(name) = &switch.skips_auth {
            self.set_variable(name.as_str(), "1");
        }
        Ok(true)
    }

    /// The provider's own servers, for the user's region.
    fn own_endpoints(&self, switch: &Switch, choice: &Variable) -> Result<Vec<Endpoint>, Refusal> {
        let mut endpoints = Vec::new();
        for template in &switch.urls {
            let Some((before, rest)) = template.split_once('{') else {
                endpoints.push(Endpoint::parse(
                    &choice.to_string(),
                    template,
                    chooser_of(&[choice]),
                )?);
                continue;
            };
            let (alternatives, after) = rest.split_once('}').unwrap_or((rest, ""));
            for part in self.first_set(alternatives) {
                if !part.value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
                    let cause = format!("{part} cannot be part of a host's name");
                    return Err(unsupported(cause, "Use letters, digits and dashes."));
                }
                let url = format!("{before}{}{after}", part.value);
                let mut endpoint =
                    Endpoint::parse(&choice.to_string(), &url, chooser_of(&[choice, &part]))?;
                // A whole first label is a customer's name, and no region: anybody can have one.
                if before.ends_with('/') && after.starts_with('.') {
                    endpoint.chooser = self.chooser_of(&part, &endpoint);
                }
                endpoints.push(endpoint);
            }
        }
        Ok(endpoints)
    }

    /// The values of the first of the `alternatives`, which have bars between them, that has any. One
    /// in upper case names variables, and any other is a value itself.
    fn first_set(&self, alternatives: &str) -> Vec<Variable> {
        for alternative in alternatives.split('|') {
            if !alternative.starts_with(|c: char| c.is_ascii_uppercase()) {
                return vec![Variable::new(alternative, alternative.to_owned(), Source::User)];
            }
            let mut names = self.variables.names();
            names.extend(self.config().agent.env.keys().map(ToString::to_string));
            names.retain(|name| wildcard_matches(alternative, name.as_bytes()));
            let values: Vec<Variable> =
                names.iter().filter_map(|name| self.variable(name)).collect();
            if !values.is_empty() {
                return values;
            }
        }
        Vec::new()
    }

    /// Brings the host's variables whose names match `patterns`, such as a provider's region.
    fn bring_variables(&mut self, patterns: &[String]) -> Result<(), Refusal> {
        for name in self.variables.names() {
            if !matches_any(patterns, &name) || self.config().decides_variable(&name) {
                continue;
            }
            let Some(variable) = self.variables.get(&name) else { continue };
            if !is_bare_address(&variable.value) {
                return Err(credential_in_url(&variable));
            }
            self.bring_address(&variable);
        }
        Ok(())
    }
}

/// Who chose a cloud's server, of whose name these variables are part.
fn chooser_of(variables: &[&Variable]) -> Chooser {
    let has_projects_part = variables.iter().any(|variable| variable.source.is_projects());
    if has_projects_part { Chooser::Unknown } else { Chooser::Profile }
}

fn refuse(switch: &Switch, choice: &Variable) -> Refusal {
    if !switch.urls.is_empty() {
        let cause =
            format!("{choice} chooses a provider, and no credential for that can stay outside");
        return unsupported(cause, &switch.remedy);
    }
    let cause = format!("{choice} chooses a provider, and does not come along by itself");
    let Some(name) = switch.variables.iter().find(|name| name.as_str() == choice.name) else {
        return unsupported(cause, &switch.remedy);
    };
    let value = if name.as_str().contains("_USE_") { "\"true\"" } else { "its value" };
    unsupported(cause, format!("In `[agent.env]`, set {name} to {value}. {}", switch.remedy))
}

/// Whether an agent takes a variable with this value to be switched on.
fn is_on(value: &str) -> bool {
    !matches!(value.trim().to_ascii_lowercase().as_str(), "" | "0" | "false" | "no" | "off")
}
