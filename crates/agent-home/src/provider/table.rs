//! The providers that a settings file defines: Codex's `model_providers`, and opencode's `provider`.

use std::collections::BTreeSet;

use records::{Refusal, Unlisted};
use serde_json::Value;

use super::endpoint::{Endpoint, Inside};
use super::{Setup, unsupported};
use crate::allowlist::{referenced_variable, select};
use crate::document::Table;
use crate::settings::option_values;

/// One provider, as all the settings files together define it.
#[derive(Default)]
struct Definition {
    /// Its key, and the last file that has it.
    place: String,
    url: Option<String>,
    /// The variables that it takes a key or a header from.
    variables: BTreeSet<String>,
    /// Those of its keys that it needs and that do not come along.
    left_out: Vec<String>,
}

impl Setup<'_> {
    /// Checks each provider that this launch may use.
    pub(super) fn check_table(&self, inside: &Inside<'_>) -> Result<(), Refusal> {
        for name in self.chosen_providers() {
            let definition = self.definition_of(&name);
            match &definition.url {
                Some(url) => self.check_defined(&definition, url, inside)?,
                None => self.check_well_known(&name, inside)?,
            }
        }
        Ok(())
    }

    fn check_defined(
        &self,
        definition: &Definition,
        url: &str,
        inside: &Inside<'_>,
    ) -> Result<(), Refusal> {
        let place = &definition.place;
        let url = match referenced_variable(url) {
            None => url.to_owned(),
            Some(name) => match inside.env.non_empty(name) {
                Some(value) => value.to_string_lossy().into_owned(),
                None => {
                    let cause =
                        format!("{place} takes its URL from {name}, which does not come along");
                    return Err(unsupported(cause, format!("Use `--passthrough-env {name}`.")));
                }
            },
        };
        let endpoint = Endpoint::parse(place, &url, false)?;
        if let Some(key) = definition.left_out.first()
            && !endpoint.has_users_route(inside)
        {
            let from_variable = "have the provider take it from a variable, and pass that through";
            let remedy = if endpoint.is_local() {
                format!("To hand it to the agent, {from_variable}.")
            } else {
                format!(
                    "Add a route for {endpoint} that injects it. If it is no secret, {from_variable}."
                )
            };
            let cause =
                format!("{place} needs its `{key}`, which may hold a secret, and so stays outside");
            return Err(unsupported(cause, remedy));
        }
        for name in &definition.variables {
            if self.variables.get(name).is_some() && !inside.has(name) {
                let cause = format!("{place} needs {name}, which does not come along");
                return Err(unsupported(cause, endpoint.how_to_supply(name)));
            }
            endpoint.check_route(name, inside)?;
        }
        endpoint.check_reach(inside, None)
    }

    /// The agent knows this provider's address itself. If it lacks the key, it may take another.
    fn check_well_known(&self, name: &str, inside: &Inside<'_>) -> Result<(), Refusal> {
        let Some(table) = &self.profile.provider.table else { return Ok(()) };
        let egress = inside.config.egress();
        let vendor = name.split('-').next().unwrap_or(name);
        let is_vendors = |host: &records::HostPattern| {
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

    fn chosen_providers(&self) -> BTreeSet<String> {
        let Some(table) = &self.profile.provider.table else { return BTreeSet::new() };
        let mut defined = BTreeSet::new();
        for providers in self.settings.iter().filter_map(|it| it.whole.get(&table.key)?.as_object())
        {
            defined.extend(providers.keys().cloned());
        }
        let mut layers: Vec<String> =
            self.setting("profile").map(|it| it.value).into_iter().collect();
        for file in &self.profile.settings {
            layers.extend(
                option_values(self.args, &file.layer_options).into_iter().map(String::from),
            );
        }
        let mut choices = Vec::new();
        for pattern in &table.chosen_by {
            let pattern = pattern.replace("{layer}", layers.last().map_or("", |layer| layer));
            let values = self.settings.iter().rev().map(|file| select(&file.whole, &pattern));
            let last = values.into_iter().find(|values| !values.is_empty()).unwrap_or_default();
            choices.extend(last.into_iter().filter_map(Value::as_str));
        }
        for value in option_values(self.args, &table.options) {
            match value.split_once('=') {
                Some((key, name)) if table.chosen_by.iter().any(|it| it == key.trim()) => {
                    choices.push(name.trim().trim_matches(['"', '\'']));
                }
                Some(_) => {}
                None => choices.push(value),
            }
        }
        let mut chosen = BTreeSet::new();
        for choice in choices {
            chosen.extend(choice.split('/').next().map(String::from));
        }
        if table.falls_back {
            // A login for one of these would go to the address that the settings give it.
            let takes_any = chosen.is_empty();
            defined.retain(|name| takes_any || table.built_in.contains(name));
            chosen.append(&mut defined);
            for disabled in self.settings.iter().filter_map(|it| it.whole.get("disabled_providers"))
            {
                chosen.retain(|name| !strings_in(disabled).contains(&&**name));
            }
        }
        chosen
    }

    fn definition_of(&self, name: &str) -> Definition {
        let mut definition = Definition::default();
        let Some(table) = &self.profile.provider.table else { return definition };
        for file in self.settings {
            let Some(provider) = provider_in(&file.whole, &table.key, name) else { continue };
            definition.place = format!("{}.{name} in ~/{}", table.key, file.path.display());
            let url = select(provider, &table.url).into_iter().find_map(Value::as_str);
            definition.url = url.map(String::from).or(definition.url);
            for value in table.variables.iter().flat_map(|pattern| select(provider, pattern)) {
                definition.variables.extend(strings_in(value).into_iter().map(String::from));
            }
            let referenced = provider.values().flat_map(strings_in).filter_map(referenced_variable);
            definition.variables.extend(referenced.map(String::from));
            for key in &file.sorted.left_out {
                if let [top, provider, rest @ ..] = &key[..]
                    && (&**top, &**provider) == (&*table.key, name)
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
