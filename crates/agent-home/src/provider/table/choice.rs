//! Which of the providers in a settings file a launch may use.

use std::collections::BTreeSet;

use crate::arguments::option_values;
use crate::provider::planner::Planner;
use crate::settings::{KeyMatcher, strings_in};

impl Planner<'_> {
    /// The names of the providers that this launch may use.
    pub(super) fn chosen_providers(&self) -> BTreeSet<String> {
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
        let mut defined = self.defined_providers();
        defined.retain(|name| may_take_any || table.built_in.contains_key(name));
        chosen.append(&mut defined);
        chosen
    }

    /// The names of the providers that the settings define, and do not turn off.
    pub(super) fn defined_providers(&self) -> BTreeSet<String> {
        let Some(table) = &self.profile.provider.table else { return BTreeSet::new() };
        let mut names = BTreeSet::new();
        for defined in self.files().filter_map(|file| file.whole.get(&table.key)?.as_object()) {
            names.extend(defined.keys().cloned());
        }
        for disabled in self.files().filter_map(|file| file.whole.get("disabled_providers")) {
            for name in strings_in(disabled) {
                names.remove(name);
            }
        }
        names
    }

    /// The values of the `keys` that choose a provider, each from the last file that has it.
    fn choices_in_settings(&self, keys: &[String]) -> Vec<&str> {
        let layer = self.chosen_layer().unwrap_or_default();
        let mut choices = Vec::new();
        for key in keys {
            let key = key.replace("{layer}", &layer);
            let matcher = KeyMatcher(&self.host.project);
            let mut by_file = self.files().rev().map(|file| matcher.select(&file.whole, &key));
            if let Some(values) = by_file.find(|values| !values.is_empty()) {
                choices.extend(values.into_iter().filter_map(|(_, value)| value.as_str()));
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
}
