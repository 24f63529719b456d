//! Takes from an agent's settings the keys that its profile knows to be safe. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use config_layers::{Expansion, Profile, SettingsFile};
use records::{has_obvious_secret, is_secret_name};
use serde_json::Value;

use super::hooks::{self, HookProblem};
use super::keys::{KeyMatcher, KeyPath, strings_in};
use super::permissions::{self, RuleChanges};
use crate::document::Table;
use crate::expansion::{Reference, expand, is_variable_name, sole_variable};

/// A settings file, split into what is brought and what is not.
#[derive(Debug, Default)]
pub(crate) struct FilteredSettings {
    /// What is safe to bring.
    pub(crate) kept: Table,
    /// The keys that are left out, wholly or in part.
    pub(crate) left_out: BTreeSet<KeyPath>,
    /// The hooks that are left out, each with the reason.
    pub(crate) lost_hooks: BTreeMap<KeyPath, HookProblem>,
    /// The wider rules that have replaced prohibitions which may quote a secret.
    pub(crate) widened: BTreeSet<String>,
    /// What is named, in the keys that are kept, and needs more than the key itself.
    pub(crate) named: Vec<Named>,
}

/// Something that a setting names.
#[derive(Debug)]
pub(crate) struct Named {
    pub(crate) key: KeyPath,
    pub(crate) kind: NamedKind,
    pub(crate) text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NamedKind {
    /// A shell command.
    Hook,
    /// Perhaps a file or directory of instructions, skills or code.
    Path,
    Plugin,
    /// One more directory to work in.
    Directory,
}

/// The keys that a profile knows in one file.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowlist<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) file: &'a SettingsFile,
    pub(crate) keys: KeyMatcher<'a>,
}

impl Allowlist<'_> {
    pub(crate) fn filter(self, table: &Table) -> FilteredSettings {
        let mut filter =
            KeyFilter { allowlist: self, path: Vec::new(), result: FilteredSettings::default() };
        filter.result.kept = filter.filter_table(table);
        filter.result
    }

    /// Whether the profile has any use for the value at `path`.
    pub(crate) fn knows(self, path: &[String]) -> bool {
        let is_variable = path.first() == self.profile.provider.variables_key.as_ref();
        is_variable || self.lists().any(|list| self.keys.covers(list, path))
    }

    /// Whether the profile knows some key beneath `path`.
    pub(crate) fn leads_to_known_key(self, path: &[String]) -> bool {
        self.lists()
            .chain([&self.file.ignored, &self.profile.skip])
            .any(|list| self.keys.leads_on(list, path))
    }

    fn lists(&self) -> impl Iterator<Item = &Vec<String>> {
        let file = self.file;
        let plain =
            [&file.switches, &file.numbers, &file.values, &file.addresses, &file.references];
        let naming = [&file.paths, &file.plugins, &file.directories, &file.owners, &file.hooks];
        let rules = [&file.grants, &file.prohibitions, &file.rule_tables];
        let others = [&file.servers, &file.key_endings, &self.profile.bring];
        plain.into_iter().chain(naming).chain(rules).chain(others)
    }
}

/// Whether `url` has no account, no query and no well-known token in it.
pub(crate) fn is_bare_address(url: &str) -> bool {
    !url.contains(['@', '?', '#']) && !has_obvious_secret(url)
}

/// Walks through a settings file.
struct KeyFilter<'a> {
    allowlist: Allowlist<'a>,
    /// Where the walk is now.
    path: KeyPath,
    result: FilteredSettings,
}

impl KeyFilter<'_> {
    fn filter_table(&mut self, table: &Table) -> Table {
        let mut kept = Table::new();
        for (key, value) in table {
            if has_obvious_secret(key) {
                // The key itself must not be shown, so its table is reported in its place.
                self.note_left_out();
                continue;
            }
            self.path.push(key.clone());
            if let Some(value) = self.filter_value(value) {
                kept.insert(key.clone(), value);
            }
            self.path.pop();
        }
        kept
    }

    /// What is safe to bring of the `value` at the current path, if any of it is.
    fn filter_value(&mut self, value: &Value) -> Option<Value> {
        let Allowlist { profile, file, keys } = self.allowlist;
        // Servers and the endings of keys are rewritten, by the modules that know them.
        if self.is_in(&profile.skip) || self.is_in(&file.servers) || self.is_in(&file.key_endings) {
            return None;
        }
        if self.is_in(&file.hooks) {
            return self.filter_hooks(value);
        }
        if keys.covers(&profile.bring, &self.path) && !keys.leads_on(&file.hooks, &self.path) {
            return Some(value.clone());
        }

        let mut changes = RuleChanges::default();
        let kept = match value {
            _ if self.is_in(&file.rule_tables) => permissions::table(value, &mut changes),
            Value::Array(list) if self.is_in(&file.grants) => {
                permissions::grants(list, &mut changes)
            }
            Value::Array(list) if self.is_in(&file.prohibitions) => {
                permissions::prohibitions(list, &mut changes)
            }
            Value::Object(table) if self.is_another_projects(table) => return None,
            Value::Object(table) if self.allowlist.leads_to_known_key(&self.path) => {
                let kept = self.filter_table(table);
                if kept.is_empty() && !table.is_empty() {
                    return None;
                }
                Value::Object(kept)
            }
            Value::Array(items)
                if self.allowlist.leads_to_known_key(&self.path) || self.takes_text() =>
            {
                Value::Array(items.iter().filter_map(|item| self.filter_value(item)).collect())
            }
            _ if self.is_safe_scalar(value) => {
                self.note_what_is_named(value.as_str().unwrap_or_default());
                value.clone()
            }
            _ => {
                self.note_left_out();
                return None;
            }
        };
        if changes.has_dropped_a_rule {
            self.note_left_out();
        }
        self.result.widened.append(&mut changes.widened);
        Some(kept)
    }

    /// Takes a hook whole or not at all, or each such hook of a list.
    fn filter_hooks(&mut self, value: &Value) -> Option<Value> {
        if let Value::Array(list) = value
            && hooks::is_list_of_hooks(value)
        {
            return Some(list.iter().filter_map(|hook| self.filter_hooks(hook)).collect());
        }
        let is_asked_for = self.allowlist.keys.covers(&self.allowlist.profile.bring, &self.path);
        if let Some(problem) = hooks::problem_with(value)
            && !is_asked_for
        {
            self.result.lost_hooks.insert(self.path.clone(), problem);
            return None;
        }
        self.note_named(NamedKind::Hook, hooks::command_of(value));
        Some(value.clone())
    }

    /// Whether `table` says that it is about some other project.
    fn is_another_projects(&self, table: &Table) -> bool {
        let Allowlist { file, keys, .. } = self.allowlist;
        if !keys.leads_on(&file.owners, &self.path) {
            return false;
        }
        table.iter().any(|(key, value)| {
            let path = [self.path.as_slice(), std::slice::from_ref(key)].concat();
            let mut owners = strings_in(value).into_iter();
            keys.matches(&file.owners, &path)
                && owners.any(|owner| !keys.0.is_own(Path::new(owner)))
        })
    }

    /// Whether the allowlist has the current path as one for names, paths or prose.
    fn takes_text(&self) -> bool {
        let file = self.allowlist.file;
        let lists = [&file.values, &file.paths, &file.plugins, &file.directories, &file.owners];
        lists.into_iter().any(|list| self.is_in(list))
    }

    /// Whether the allowlist has the current path, and `value` is of the kind that it expects there.
    fn is_safe_scalar(&self, value: &Value) -> bool {
        let Allowlist { profile, file, keys } = self.allowlist;
        let text = match value {
            Value::Array(_) | Value::Object(_) => return false,
            Value::String(text) => text.clone(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
        };
        if self.is_in(&file.references) && sole_variable(&text, &profile.expansions).is_some() {
            return true;
        }
        if self.is_in(&file.addresses) {
            return is_bare_address(&text);
        }
        if self.is_in(&file.owners) && !keys.0.is_own_or_above(Path::new(&text)) {
            return false;
        }
        let is_switch = matches!(text.as_str(), "true" | "false" | "0" | "1");
        if is_switch && (self.is_in(&file.switches) || self.is_in(&file.numbers)) {
            return true;
        }

        // A key that is a path says nothing of its value.
        let has_secret_name =
            self.path.last().is_some_and(|key| is_secret_name(key) && !key.starts_with('/'));
        // In `env_http_headers`, a header's name leads to the name of a variable.
        let names_a_variable =
            self.path.iter().any(|key| key.starts_with("env_")) && is_variable_name(&text);
        if has_secret_name && !is_switch && !names_a_variable {
            return false;
        }
        (self.is_in(&file.numbers) && text.parse::<f64>().is_ok())
            || (self.takes_text() && !has_obvious_secret(&text))
    }

    /// Notes the files that `text`, which is kept, needs.
    fn note_what_is_named(&mut self, text: &str) {
        let Allowlist { profile, file, .. } = self.allowlist;
        for (list, kind) in [
            (&file.paths, NamedKind::Path),
            (&file.plugins, NamedKind::Plugin),
            (&file.directories, NamedKind::Directory),
        ] {
            if self.is_in(list) && !text.is_empty() {
                self.note_named(kind, text.to_owned());
            }
        }
        if profile.expansions.contains(&Expansion::File) {
            expand(text, &[Expansion::File], |reference| {
                if let Reference::File(path) = reference {
                    self.note_named(NamedKind::Path, path.to_owned());
                }
                None
            });
        }
    }

    fn note_named(&mut self, kind: NamedKind, text: String) {
        self.result.named.push(Named { key: self.path.clone(), kind, text });
    }

    /// Notes the current path for the user, unless the profile says that it, or a table above it,
    /// does not matter in a sandbox.
    fn note_left_out(&mut self) {
        if !self.allowlist.keys.covers(&self.allowlist.file.ignored, &self.path) {
            self.result.left_out.insert(self.path.clone());
        }
    }

    /// Whether one of `patterns` matches the current path.
    fn is_in(&self, patterns: &[String]) -> bool {
        self.allowlist.keys.matches(patterns, &self.path)
    }
}
