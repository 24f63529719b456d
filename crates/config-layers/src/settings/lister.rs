//! Adds settings of the common kinds to a list: switches, paths, patterns and rules.
//!
//! An `action` here is the rest of a sentence that starts "the agent may", and a `verb` is an
//! action that still lacks its object.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::setting::{Capability, Meaning, Setting, Subject};
use crate::config::List;
use crate::{Origin, PathBases, PathPattern, PatternScope, Sourced};

/// Either [`Meaning::Permits`] or [`Meaning::Forbids`].
type Effect = fn(Capability) -> Meaning;

/// Lists the settings of one table, which are all about one subject.
pub(super) struct Lister<'a> {
    pub(super) bases: &'a PathBases,
    settings: &'a mut Vec<Setting>,
    /// The table's dotted key. It is empty at the top level.
    table: String,
    subject: Subject,
}

impl<'a> Lister<'a> {
    /// A lister for the top level, which adds to `settings`.
    pub(super) fn new(bases: &'a PathBases, settings: &'a mut Vec<Setting>) -> Self {
        Self { bases, settings, table: String::new(), subject: Subject::Session }
    }

    /// A lister for the table with the full key `table`, which adds to the same list.
    pub(super) fn table(&mut self, table: impl Into<String>, subject: Subject) -> Lister<'_> {
        Lister { bases: self.bases, settings: self.settings, table: table.into(), subject }
    }

    pub(super) fn permits(
        &mut self,
        key: &str,
        value: impl Into<Value>,
        origin: &Origin,
        action: impl Into<String>,
    ) {
        self.push(key, value, origin, Meaning::Permits(self.capability(action)));
    }

    pub(super) fn forbids(
        &mut self,
        key: &str,
        value: impl Into<Value>,
        origin: &Origin,
        action: String,
    ) {
        self.push(key, value, origin, Meaning::Forbids(self.capability(action)));
    }

    pub(super) fn sets(&mut self, key: &str, value: impl Into<Value>, origin: &Origin) {
        self.push(key, value, origin, Meaning::Sets);
    }

    pub(super) fn implied(&mut self, key: &str, value: impl Into<Value>, origin: &Origin) {
        self.push(key, value, origin, Meaning::Implied);
    }

    /// Lists `value`. If it is the default, it is not reported as a change.
    pub(super) fn sets_unless_default<T: Into<Value> + PartialEq>(
        &mut self,
        key: &str,
        value: T,
        default: T,
        origin: &Origin,
    ) {
        let meaning = if value == default { Meaning::Implied } else { Meaning::Sets };
        self.push(key, value, origin, meaning);
    }

    /// Notes that permission for `wider_action` includes the setting that was listed last.
    pub(super) fn last_is_included_in(&mut self, wider_action: impl Into<String>) {
        let wider = Meaning::Permits(self.capability(wider_action));
        if let Some(setting) = self.settings.last_mut() {
            setting.included_in = Some(wider);
        }
    }

    /// Lists a switch that permits `action` when it is on.
    pub(super) fn switch(&mut self, key: &str, setting: &Option<Sourced<bool>>, action: &str) {
        match setting {
            Some(Sourced { value: true, origin }) => self.permits(key, true, origin, action),
            Some(Sourced { value: false, origin }) => self.implied(key, false, origin),
            None => {}
        }
    }

    /// Lists each item of `list` as the object of `verb`.
    pub(super) fn each<T: Display>(
        &mut self,
        key: &str,
        list: &List<T>,
        effect: Effect,
        verb: &str,
    ) {
        for Sourced { value, origin } in list {
            let meaning = effect(self.capability(format!("{verb} {value}")));
            self.push(key, value.to_string(), origin, meaning);
        }
    }

    /// Lists paths that may be read or written, as `verb` says.
    pub(super) fn grants(&mut self, key: &str, paths: &List<PathBuf>, verb: &str) {
        for Sourced { value: path, origin } in paths {
            let shown = self.bases.display_path(path);
            self.permits(key, path_text(path), origin, format!("{verb} {shown}"));
            self.last_is_included_in(format!("write {shown}"));
        }
    }

    pub(super) fn patterns(
        &mut self,
        key: &str,
        list: &List<PathPattern>,
        effect: Effect,
        verb: &str,
    ) {
        for Sourced { value: pattern, origin } in list {
            let elsewhere = match pattern.scope() {
                PatternScope::AsWritten => "",
                PatternScope::NameInProject => ", or that name deeper in the project",
                PatternScope::NameInEveryGrant => {
                    ", or that name elsewhere in the project or a grant"
                }
                PatternScope::EveryGrant => ", or the like in any grant",
            };
            let action =
                format!("{verb} {}{elsewhere}", self.bases.display_path(&pattern.to_path()));
            self.push(key, pattern.to_string(), origin, effect(self.capability(action)));
        }
    }

    /// Lists rules that allow. An empty list allows everything, and is listed as the rule `*`.
    pub(super) fn allow_rules(
        &mut self,
        key: &str,
        rules: &[String],
        origin: &Origin,
        action: impl Fn(&str) -> String,
    ) {
        let everything = ["*".to_owned()];
        let rules = if rules.is_empty() { &everything } else { rules };
        for rule in rules {
            self.permits(key, rule.as_str(), origin, action(rule));
            self.last_is_included_in(action("*"));
        }
    }

    pub(super) fn deny_rules(
        &mut self,
        key: &str,
        rules: &[String],
        origin: &Origin,
        action: impl Fn(&str) -> String,
    ) {
        for rule in rules {
            self.forbids(key, rule.as_str(), origin, action(rule));
        }
    }

    /// Lists rules that hold something for the user. What they match needs none of the `allowed` rules,
    /// so beside those they widen too.
    pub(super) fn ask_rules(
        &mut self,
        key: &str,
        rules: &[String],
        allowed: &[String],
        origin: &Origin,
        action: impl Fn(&str) -> String,
    ) {
        let scope = if allowed.is_empty() { "" } else { ", where an allow rule has that" };
        for rule in rules {
            let unasked = format!("{} without asking you each time{scope}", action(rule));
            self.forbids(key, rule.as_str(), origin, unasked);
            if !allowed.is_empty() && !allowed.contains(rule) {
                let asked = self.capability(format!("{} if you say yes", action(rule)));
                self.last_also_means(Meaning::Permits(asked));
            }
        }
    }

    fn last_also_means(&mut self, meaning: Meaning) {
        if let Some(setting) = self.settings.last_mut() {
            setting.second_meaning = Some(meaning);
        }
    }

    fn capability(&self, action: impl Into<String>) -> Capability {
        Capability { subject: self.subject.clone(), action: action.into() }
    }

    fn push(&mut self, key: &str, value: impl Into<Value>, origin: &Origin, meaning: Meaning) {
        let key =
            if self.table.is_empty() { key.to_owned() } else { format!("{}.{key}", self.table) };
        self.settings.push(Setting {
            key,
            value: value.into(),
            origin: origin.clone(),
            meaning,
            second_meaning: None,
            included_in: None,
        });
    }
}

/// A path as a setting's value.
pub(super) fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
