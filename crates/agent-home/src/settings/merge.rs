//! Decides what a settings file in the private home becomes, when both the user on the host and the
//! agent inside may have changed it. Pure.
//!
//! What has changed on the host is copied again, and the agent's changes to other keys stay. But the
//! agent cannot get rid of a hook, a server or a prohibition for longer than its session.

use serde_json::Value;

use super::allowlist::Allowlist;
use super::hooks::is_list_of_hooks;
use super::keys::KeyPath;
use crate::document::Table;

/// The three versions of a table, or of one value.
#[derive(Clone, Copy)]
pub(super) struct Versions<T> {
    /// As it is in the private home.
    pub(super) in_home: T,
    /// As it was last copied there.
    pub(super) seeded: T,
    /// As it would be copied now.
    pub(super) wanted: T,
}

/// When a value that has not changed on the host is copied again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Restore {
    Never,
    IfMissing,
    Always,
}

pub(super) fn merge(tables: Versions<&Table>, allowlist: Allowlist<'_>) -> Table {
    let fixed = allowlist.file.set.iter().map(|setting| setting.key.clone()).collect();
    Merger { allowlist, fixed, path: KeyPath::new() }.tables(tables)
}

struct Merger<'a> {
    allowlist: Allowlist<'a>,
    /// The keys that the profile sets.
    fixed: Vec<String>,
    path: KeyPath,
}

impl Merger<'_> {
    fn tables(&mut self, tables: Versions<&Table>) -> Table {
        let Versions { in_home, seeded, wanted } = tables;
        let mut merged = in_home.clone();
        let no_longer_wanted = seeded.keys().filter(|key| !wanted.contains_key(*key));
        for key in wanted.keys().chain(no_longer_wanted) {
            self.path.push(key.clone());
            let values = Versions {
                in_home: in_home.get(key),
                seeded: seeded.get(key),
                wanted: wanted.get(key),
            };
            match self.values(values) {
                Some(value) => merged.insert(key.clone(), value),
                None => merged.remove(key),
            };
            self.path.pop();
        }
        merged
    }

    fn values(&mut self, values: Versions<Option<&Value>>) -> Option<Value> {
        let Versions { in_home, seeded, wanted } = values;
        let Allowlist { file, keys, .. } = self.allowlist;
        let restore = self.restore();
        let is_one_value = keys.matches(&file.rule_tables, &self.path)
            || (keys.matches(&file.hooks, &self.path) && !wanted.is_some_and(is_list_of_hooks));

        let all = || [in_home, seeded, wanted].into_iter().flatten();
        if !is_one_value && all().all(Value::is_object) {
            return self.objects(values);
        }

        let is_unchanged_on_host = wanted == seeded;
        if is_unchanged_on_host && restore == Restore::Never {
            return in_home.cloned();
        }
        if !is_one_value && all().all(|value| self.is_a_set(value)) {
            return union(values);
        }
        if is_unchanged_on_host && restore == Restore::IfMissing && in_home.is_some() {
            return in_home.cloned();
        }
        wanted.cloned()
    }

    /// Merges values of which each is a table or is missing.
    fn objects(&mut self, values: Versions<Option<&Value>>) -> Option<Value> {
        let empty = Table::new();
        let tables = Versions {
            in_home: values.in_home.and_then(Value::as_object).unwrap_or(&empty),
            seeded: values.seeded.and_then(Value::as_object).unwrap_or(&empty),
            wanted: values.wanted.and_then(Value::as_object).unwrap_or(&empty),
        };
        let merged = self.tables(tables);
        // An empty table stays if the host has one too, and the agent has not removed it.
        let may_be_empty =
            values.wanted.is_some() && (tables.wanted.is_empty() || values.in_home.is_some());
        if merged.is_empty() && !may_be_empty { None } else { Some(Value::Object(merged)) }
    }

    fn restore(&self) -> Restore {
        let Allowlist { file, keys, .. } = self.allowlist;
        let touches =
            |list: &Vec<String>| keys.covers(list, &self.path) || keys.leads_on(list, &self.path);
        let always = [
            &file.guards,
            &file.prohibitions,
            &file.rule_tables,
            &file.key_endings,
            &file.restored,
            &self.fixed,
        ];
        if always.into_iter().any(touches) {
            Restore::Always
        } else if touches(&file.hooks) || touches(&file.servers) {
            Restore::IfMissing
        } else {
            Restore::Never
        }
    }

    /// Whether `value` is a list whose items stand by themselves, unlike the words of a command.
    fn is_a_set(&self, value: &Value) -> bool {
        let Allowlist { file, keys, .. } = self.allowlist;
        let lists =
            [&file.grants, &file.prohibitions, &file.key_endings, &file.restored, &self.fixed];
        let is_listed = lists.into_iter().any(|list| keys.matches(list, &self.path));
        value.is_array() && (is_listed || is_list_of_hooks(value))
    }
}

/// The host's items, and then those that were added inside.
fn union(lists: Versions<Option<&Value>>) -> Option<Value> {
    let items = |list: Option<&Value>| list.and_then(Value::as_array).cloned().unwrap_or_default();
    let seeded = items(lists.seeded);
    let mut merged = items(lists.wanted);
    for item in items(lists.in_home) {
        if !seeded.contains(&item) && !merged.contains(&item) {
            merged.push(item);
        }
    }
    if merged.is_empty() && lists.wanted.is_none() { None } else { Some(Value::Array(merged)) }
}
