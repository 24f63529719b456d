//! The providers that a settings file defines: Codex's `model_providers`, and opencode's `provider`.

use std::collections::BTreeSet;

use records::{HostPattern, Refusal, Unlisted};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::refusals::unsupported;
use super::sandbox_view::SandboxView;
use super::setup::ProviderSetup;
use crate::allowlist::{referenced_variable, select};
use crate::document::Table;
use crate::settings::option_values;

/// One provider, as all the settings files together define it.
#[derive(Default)]
struct Definition {
    /// Its key and the last file that has it, as they are shown to the user.
    named_by: String,
    url: Option<String>,
    /// The variables that it takes a key or a header from.
    variables: BTreeSet<String>,
    /// Those of its keys that it needs and that do not come along.
    left_out: Vec<String>,
}

impl ProviderSetup<'_> {
    /// Checks each provider that this launch may use.
    pub(super) fn check_table(&self, sandbox: &SandboxView<'_>) -> Result<(), Refusal> {
        for name in self.chosen_providers() {
            let definition = self.definition_of(&name);
            match &definition.url {
                Some(url) => self.check_defined(&definition, url, sandbox)?,
                None => self.check_well_known(&name, sandbox)?,
            }
        }
        Ok(())
    }

    /// Checks a provider to which the settings give a `url`.
    fn check_defined(
        &self,
        definition: &Definition,
        url: &str,
        sandbox: &SandboxView<'_>,
    ) -> Result<(), Refusal> {
        let named_by = &definition.named_by;
        let url = match referenced_variable(url) {
            None => url.to_owned(),
            Some(name) => match sandbox.env.non_empty(name) {
                Some(value) => value.to_string_lossy().into_owned(),
                None => {
                    let cause =
                        format!("{named_by} takes its URL from {name}, which does not come along");
                    return Err(unsupported(cause, format!("Use `--passthrough-env {name}`.")));
                }
            },
        };
        let endpoint = Endpoint::parse(named_by, &url)?;
        tracing::debug!(%endpoint, "the agent may use a provider that its settings define");
        if let Some(key) = definition.left_out.first()
            && !endpoint.has_users_route(sandbox)
        {
            let from_variable = "have the provider take it from a variable, and pass that through";
            let remedy = if endpoint.is_local() {
                format!("To hand it to the agent, {from_variable}.")
            } else {
                format!(
                    "Add a route for {endpoint} that injects it. If it is no secret, {from_variable}."
                )
            };
            let cause = format!(
                "{named_by} needs its `{key}`, which may hold a secret, and so stays outside"
            );
            return Err(unsupported(cause, remedy));
        }
        for name in &definition.variables {
            if self.variables.get(name).is_some() && !sandbox.has(name) {
                let cause = format!("{named_by} needs {name}, which does not come along");
                return Err(unsupported(cause, endpoint.how_to_supply(name)));
            }
            endpoint.check_route(name, sandbox)?;
        }
        endpoint.check_reachable(sandbox, None)
    }

    /// Checks a provider whose address the agent knows itself. If the agent cannot use it, it may
    /// fall back to another, so some allowed host must be named after it.
    fn check_well_known(&self, name: &str, sandbox: &SandboxView<'_>) -> Result<(), Refusal> {
        let Some(table) = &self.profile.provider.table else { return Ok(()) };
        let egress = sandbox.config.egress();
        let vendor = name.split('-').next().unwrap_or(name);
        let is_vendors = |host: &HostPattern| {
            host.to_string().replace('.', "").contains(vendor)
                && !self.profile.hosts().any(|own| own == host)
        };
        if !table.falls_back
            || table.built_in.iter().any(|known| known == name)
            || egress.unlisted != Unlisted::Deny
            || egress.allow.iter().any(is_vendors)
        {
            return Ok(());
        }
        Err(unsupported(
            format!(
                "{} is set to use the provider {name:?}, and no host of that is allowed",
                self.profile.name
            ),
            format!(
                "Add a route for its host that injects its key, with the key's variable as \
                 `placeholder_env`. If the host is not named after it, set `{}.{name}.{}` too.",
                table.key, table.url
            ),
        ))
    }

    /// The names of the providers that this launch may use.
    fn chosen_providers(&self) -> BTreeSet<String> {
        let Some(table) = &self.profile.provider.table else { return BTreeSet::new() };
        let mut choices = self.choices_in_settings(&table.chosen_by);
        choices.extend(self.choices_in_args(&table.options, &table.chosen_by));

        // A choice is a provider's name, or `PROVIDER/MODEL`.
        let names = choices.into_iter().filter_map(|choice| choice.split('/').next());
        let mut chosen: BTreeSet<String> = names.map(String::from).collect();
        if !table.falls_back {
            return chosen;
        }

        // With no choice, the agent may take any that is defined. And a login for a built-in one
        // would go to the address that the settings give it.
        let may_take_any = chosen.is_empty();
        for file in self.settings {
            let Some(Value::Object(defined)) = file.whole.get(&table.key) else { continue };
            let usable =
                defined.keys().filter(|name| may_take_any || table.built_in.contains(name));
            chosen.extend(usable.cloned());
        }
        for file in self.settings {
            let Some(disabled) = file.whole.get("disabled_providers") else { continue };
            for name in strings_in(disabled) {
                chosen.remove(name);
            }
        }
        chosen
    }

    /// The values of the `keys` that choose a provider, each from the last file that has it.
    fn choices_in_settings(&self, keys: &[String]) -> Vec<&str> {
        let layer = self.chosen_layer().unwrap_or_default();
        let mut choices = Vec::new();
        for key in keys {
            let key = key.replace("{layer}", &layer);
            let mut by_file = self.settings.iter().rev().map(|file| select(&file.whole, &key));
            if let Some(values) = by_file.find(|values| !values.is_empty()) {
                choices.extend(values.into_iter().filter_map(Value::as_str));
            }
        }
        choices
    }

    /// The choices that the command line makes with one of `options`. The value of such an option is
    /// a choice itself, or sets one of `keys` as `KEY=VALUE`.
    fn choices_in_args(&self, options: &[String], keys: &[String]) -> Vec<&str> {
        let mut choices = Vec::new();
        for value in option_values(self.args, options) {
            match value.split_once('=') {
                Some((key, choice)) if keys.iter().any(|known| known == key.trim()) => {
                    choices.push(choice.trim().trim_matches(['"', '\'']));
                }
                Some(_) => {}
                None => choices.push(value),
            }
        }
        choices
    }

    /// The named set of settings that is in use, which Codex calls a profile. The command line
    /// outranks the settings.
    fn chosen_layer(&self) -> Option<String> {
        let mut layer = self.setting("profile").map(|setting| setting.value);
        for file in &self.profile.settings {
            if let Some(last) = option_values(self.args, &file.layer_options).pop() {
                layer = Some(last.to_owned());
            }
        }
        layer
    }

    fn definition_of(&self, name: &str) -> Definition {
        let mut definition = Definition::default();
        let Some(table) = &self.profile.provider.table else { return definition };
        for file in self.settings {
            let Some(provider) = provider_in(&file.whole, &table.key, name) else { continue };
            definition.named_by = format!("{}.{name} in ~/{}", table.key, file.path.display());
            let url = select(provider, &table.url).into_iter().find_map(Value::as_str);
            if let Some(url) = url {
                definition.url = Some(url.to_owned());
            }
            for value in table.variables.iter().flat_map(|pattern| select(provider, pattern)) {
                definition.variables.extend(strings_in(value).into_iter().map(String::from));
            }
            let referenced = provider.values().flat_map(strings_in).filter_map(referenced_variable);
            definition.variables.extend(referenced.map(String::from));
            for key in &file.filtered.left_out {
                if let [table_key, provider_name, rest @ ..] = key.as_slice()
                    && *table_key == table.key
                    && provider_name == name
                    && rest.first().is_some_and(|first| table.needed.contains(first))
                {
                    definition.left_out.push(rest.join("."));
                }
            }
        }
        definition
    }
}

fn provider_in<'a>(settings: &'a Table, key: &str, name: &str) -> Option<&'a Table> {
    settings.get(key)?.get(name)?.as_object()
}

/// Every string in `value`, at any depth.
fn strings_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings_in).collect(),
        Value::Object(table) => table.values().flat_map(strings_in).collect(),
        _ => Vec::new(),
    }
}
