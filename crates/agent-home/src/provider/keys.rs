//! Finds the agent's keys wherever the user keeps them, and gives it stand-ins for them.

use std::time::Duration;

use config_layers::{
    ApiKey, CommandLine, RoutedKey, SecretSource, SecretText, StoredKey, VarName, stand_in_for,
};
use records::{HostPattern, Refusal};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::helper::HelperCheck;
use super::planner::Planner;
use super::refusals::unsupported;
use crate::document;
use crate::expansion::{command_in, sole_variable};
use crate::settings::{KeyMatcher, get_at, split_key};
use crate::variables::{Source, Variable};

/// How often a command that prints a key is run again. Agents do so about as often.
const HELPER_REFRESH: Duration = Duration::from_secs(300);

/// What people give as the key of a server that checks none. To mask these would spoil its answers.
const PLACEHOLDERS: &[&str] = &[
    "anything",
    "dummy",
    "dummy-key",
    "empty",
    "lm-studio",
    "lmstudio",
    "local",
    "no-key",
    "none",
    "not-needed",
    "ollama",
    "placeholder",
    "sk-no-key-required",
    "unused",
];

/// Where a key goes.
#[derive(Debug, Clone, Copy)]
pub(super) enum Destination<'a> {
    /// To the hosts that the profile gives for it.
    Vendor,
    Servers(&'a [Endpoint]),
}

/// How a key is sent.
#[derive(Debug, Clone)]
pub(super) struct Header {
    pub(super) name: String,
    /// Its value, with `{secret}` where the key goes.
    pub(super) template: String,
}

impl Header {
    pub(super) fn bearer() -> Self {
        Self { name: "Authorization".into(), template: "Bearer {secret}".into() }
    }

    pub(super) fn of(key: &ApiKey) -> Self {
        Self { name: key.header().into(), template: key.template().into() }
    }
}

impl Planner<'_> {
    /// Has the proxy attach `key`, if the user has it. Returns whether the agent will have one.
    pub(super) fn bring_key(&mut self, key: &ApiKey, to: Destination<'_>) -> Result<bool, Refusal> {
        let found = self.find_key(key);
        for name in [&key.variable].into_iter().chain(&key.other_variables) {
            self.mark_variable_handled(name.as_str());
        }
        if let Some(setting) = &key.setting {
            self.mark_setting_handled(setting);
        }
        let mut route = routed(&key.variable, Header::of(key), to);
        if let Destination::Vendor = to {
            route.hosts = key.hosts().cloned().collect();
        }
        route.requests = key.requests();
        self.bring_variable(found, route, to)
    }

    /// Gives the agent a stand-in in the variable that `route` is labelled with, if the user has a
    /// value for that. Returns whether the agent will have one.
    pub(super) fn bring_variable(
        &mut self,
        found: Option<Variable>,
        route: RoutedKey,
        to: Destination<'_>,
    ) -> Result<bool, Refusal> {
        let name = route.label.clone();
        if self.config().decides_variable(name.as_str()) {
            tracing::debug!(variable = %name, "not routing a key: the config says what becomes of it");
            self.check_placeholder(&name, to)?;
            return Ok(true);
        }
        let Some(found) = found else { return Ok(false) };
        if found.source == Source::ProjectSettings {
            return Ok(true);
        }
        if is_placeholder(&found.value) {
            self.set_variable(name.as_str(), &found.value);
            return Ok(true);
        }
        if found.source == Source::Shell && self.project.is_secret_source(&found.name) {
            let cause =
                format!("{found} is the source of one of your secrets, so the agent has no key");
            let remedy = "To give it one, write a route with that `placeholder_env`.";
            if let Destination::Servers(_) = to {
                return Err(unsupported(cause, remedy));
            }
            self.plan.warnings.push(format!("{cause}. {remedy}"));
            return Ok(false);
        }

        self.rewrite_key_endings(&found.value, &stand_in_for(&name));
        let source = match VarName::try_from(found.name.clone()) {
            Ok(exported) if found.source == Source::Shell => SecretSource::Env(exported),
            _ => SecretSource::Given(SecretText::new(&found.value)),
        };
        self.route(RoutedKey { source, is_variable: true, ..route }, &found, to)?;
        Ok(true)
    }

    /// Has the proxy attach the output of `command`, which the setting `named_by` gives. Returns the
    /// reason if that cannot be run on the host.
    pub(super) fn bring_helper(
        &mut self,
        named_by: &Variable,
        command: &str,
        route: RoutedKey,
        to: Destination<'_>,
    ) -> Result<Result<(), &'static str>, Refusal> {
        if let Err(reason) = self.check_helper(named_by, command) {
            return Ok(Err(reason));
        }
        let Ok(words) = CommandLine::try_from(["sh", "-c", command].map(String::from).to_vec())
        else {
            return Ok(Err("is no command"));
        };
        let source = SecretSource::output_of(words);
        let description = Some(format!("the key from {named_by}"));
        let route = RoutedKey { source, description, refresh: Some(HELPER_REFRESH), ..route };
        self.route(route, named_by, to)?;
        Ok(Ok(()))
    }

    /// Adds `route` to the plan, for the key that `named_by` gives.
    pub(super) fn route(
        &mut self,
        route: RoutedKey,
        named_by: &Variable,
        to: Destination<'_>,
    ) -> Result<(), Refusal> {
        if let Destination::Servers(endpoints) = to {
            for endpoint in endpoints {
                self.check_may_get(endpoint, named_by)?;
            }
        }
        self.plan.needs.keys.push(route);
        Ok(())
    }

    /// Whether some provider has claimed the key in this variable already.
    pub(super) fn is_routed(&self, name: &VarName) -> bool {
        self.plan.needs.keys.iter().any(|key| key.label == *name)
    }

    /// The key, from the first of its places in which the user has one.
    fn find_key(&self, key: &ApiKey) -> Option<Variable> {
        let in_setting = key.setting.as_deref().and_then(|setting| self.setting(setting));
        let mut names = [&key.variable].into_iter().chain(&key.other_variables);
        in_setting
            .or_else(|| names.find_map(|name| self.variables.get(name.as_str())))
            .or_else(|| self.stored_key(key.stored.as_ref()?))
    }

    fn stored_key(&self, stored: &StoredKey) -> Option<Variable> {
        let place = self.host.locate(&stored.path);
        let table = document::parse(&stored.path, self.host.read(&place)?.bytes())?;
        let text = get_at(&table, &split_key(&stored.key))?.as_str()?;
        let kinds = &self.profile.expansions;
        if let Some(name) = sole_variable(text, kinds) {
            return self.variables.get(name);
        }
        if text.is_empty() || command_in(text, kinds).is_some() {
            return None;
        }
        let author = self.host.author_of(&place);
        Some(Variable::in_file(&stored.key, text.to_owned(), &stored.path, &author))
    }

    /// Refuses if a route of the user's gives the agent a stand-in for `name`, and nothing replaces
    /// that on the way to a server that needs it.
    fn check_placeholder(&self, name: &VarName, to: Destination<'_>) -> Result<(), Refusal> {
        let Destination::Servers(endpoints) = to else { return Ok(()) };
        let mut routes = self.config().network.routes.iter();
        let has_stand_in = routes.any(|route| route.value.placeholder_env.as_ref() == Some(name));
        let is_replaced = endpoints.iter().any(|endpoint| self.has_users_route(endpoint));
        match endpoints.first() {
            Some(endpoint) if has_stand_in && !is_replaced => {
                let named_by = &endpoint.named_by;
                let cause = format!(
                    "{named_by} names {endpoint}, which would get only a stand-in for {name}"
                );
                Err(unsupported(cause, endpoint.how_to_supply(name.as_str())))
            }
            _ => Ok(()),
        }
    }

    /// A helper runs on the host with no sandbox, so nothing that a sandbox wrote may be part of it.
    fn check_helper(&self, named_by: &Variable, command: &str) -> Result<(), &'static str> {
        if named_by.source != Source::User {
            return Err("is in a file that a sandbox has been able to write");
        }
        let search_path = std::env::split_paths(&self.project.programs().search_path()).collect();
        HelperCheck { host: self.host, search_path }.check(command)
    }

    /// An agent remembers which keys the user has approved or declined by their last characters. The
    /// same answer then holds for the stand-in.
    fn rewrite_key_endings(&mut self, key: &str, stand_in: &str) {
        let matcher = KeyMatcher(&self.host.project);
        for file in self.settings.iter_mut() {
            let mut rewritten = Vec::new();
            for pattern in &file.keys.key_endings {
                for (path, list) in matcher.select(&file.whole, pattern) {
                    let mut endings =
                        list.as_array().into_iter().flatten().filter_map(Value::as_str);
                    if endings.any(|ending| ending == ending_of(key)) {
                        rewritten.push(path);
                    }
                }
            }
            for path in rewritten {
                file.replace(&path, Value::from(vec![ending_of(stand_in)]));
            }
        }
    }
}

/// A route for the key `label`, whose source is still to be filled in.
pub(super) fn routed(label: &VarName, header: Header, to: Destination<'_>) -> RoutedKey {
    let hosts: Vec<HostPattern> = match to {
        Destination::Vendor => Vec::new(),
        Destination::Servers(endpoints) => endpoints.iter().map(Endpoint::pattern).collect(),
    };
    RoutedKey {
        label: label.clone(),
        is_variable: false,
        source: SecretSource::Unbound,
        description: None,
        refresh: None,
        hosts,
        requests: Vec::new(),
        header: header.name,
        template: header.template,
    }
}

/// Whether `key` is a word that stands for no key.
pub(super) fn is_placeholder(key: &str) -> bool {
    PLACEHOLDERS.contains(&key.to_ascii_lowercase().as_str())
}

/// A label for the key at these keys of a settings file.
pub(super) fn label_for(parts: &[&str]) -> Result<VarName, Refusal> {
    let label = parts.join("_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    VarName::try_from(label).map_err(|_| {
        unsupported(format!("the name {} is too long", parts.join(".")), "Choose a shorter one.")
    })
}

/// The last twenty characters of `key`.
fn ending_of(key: &str) -> &str {
    const LENGTH: usize = 20;
    let key = key.trim();
    key.get(key.len().saturating_sub(LENGTH)..).unwrap_or(key)
}
