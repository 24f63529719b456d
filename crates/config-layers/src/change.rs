//! The difference between two merged configurations, in plain words.

use std::collections::{BTreeMap, BTreeSet};

use crate::settings::{Capability, Meaning, Subject};
use crate::{Config, PathBases, Setting};

/// What would change, as sentences that are not yet escaped.
#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PolicyChange {
    /// What becomes possible.
    pub widenings: Vec<String>,
    /// What changes without being wider or narrower in itself.
    pub others: Vec<String>,
    /// What stops being possible.
    pub narrowings: Vec<String>,
}

impl PolicyChange {
    /// Compares the effect of two configurations. Order, spelling and layer do not count.
    pub fn between(old: &Config, new: &Config, bases: &PathBases) -> Self {
        Self::in_keys(old, new, bases, |_| true)
    }

    /// Like [`between`](Self::between), for only the settings whose dotted key `is_wanted`.
    pub fn in_keys(
        old: &Config,
        new: &Config,
        bases: &PathBases,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Self {
        let mut old_settings = old.settings(bases);
        let mut new_settings = new.settings(bases);
        old_settings.retain(|setting| is_wanted(&setting.key));
        new_settings.retain(|setting| is_wanted(&setting.key));

        let mut change = Self::default();
        change.describe_added(&old_settings, &new_settings);
        change.describe_removed(&old_settings, &new_settings);
        change.describe_scalars(&old_settings, &new_settings);
        for note in &new.notes {
            if !old.notes.contains(note) {
                change.others.push(note.clone());
            }
        }
        change
    }

    /// Whether the two have the same effect.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn describe_added(&mut self, old: &[Setting], new: &[Setting]) {
        for meaning in only_in(new, old) {
            match meaning {
                Meaning::Permits(Capability { subject, action }) => {
                    self.widenings.push(format!("{subject} may now {action}"));
                }
                Meaning::Forbids(Capability { subject, action }) => {
                    self.narrowings.push(format!("{subject} may not {action}"));
                }
                Meaning::Sets | Meaning::Implied => {}
            }
        }
    }

    fn describe_removed(&mut self, old: &[Setting], new: &[Setting]) {
        for meaning in only_in(old, new) {
            match meaning {
                Meaning::Permits(Capability { subject, action }) => {
                    self.narrowings.push(format!("{subject} may no longer {action}"));
                }
                // A tool or server that is gone gains nothing from its rules going with it.
                Meaning::Forbids(capability) if is_gone(&capability.subject, new) => {}
                Meaning::Forbids(Capability { subject, action }) => {
                    self.widenings
                        .push(format!("{subject} may now {action} (a rule against it is gone)"));
                }
                Meaning::Sets | Meaning::Implied => {}
            }
        }
    }

    fn describe_scalars(&mut self, old: &[Setting], new: &[Setting]) {
        let before = scalars(old);
        let after = scalars(new);
        let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        for key in keys {
            let sentence = match (before.get(key), after.get(key)) {
                (Some(old), Some(new)) if old != new => format!("{key} is now {new}, not {old}"),
                (None, Some(new)) => format!("{key} is now {new}"),
                (Some(old), None) => format!("{key} is no longer {old}"),
                _ => continue,
            };
            self.others.push(sentence);
        }
    }
}

/// Whether `subject` is a tool or a server to which `settings` permit nothing.
fn is_gone(subject: &Subject, settings: &[Setting]) -> bool {
    let permits_subject = |setting: &Setting| match &setting.meaning {
        Meaning::Permits(capability) => capability.subject == *subject,
        _ => false,
    };
    matches!(subject, Subject::Tool(_) | Subject::Server(_))
        && !settings.iter().any(permits_subject)
}

/// The meanings of `settings` that `others` neither has nor includes in a wider one. Each comes
/// once, in order.
fn only_in<'a>(settings: &'a [Setting], others: &[Setting]) -> Vec<&'a Meaning> {
    let in_others: BTreeSet<_> = others.iter().flat_map(Setting::meanings).collect();
    let mut seen = BTreeSet::new();
    let mut meanings = Vec::new();
    for setting in settings {
        if setting.included_in.as_ref().is_some_and(|wider| in_others.contains(wider)) {
            continue;
        }
        for meaning in setting.meanings() {
            if !in_others.contains(meaning) && seen.insert(meaning) {
                meanings.push(meaning);
            }
        }
    }
    meanings
}

/// The value of each setting that is neither a permission nor a prohibition, by key.
fn scalars(settings: &[Setting]) -> BTreeMap<&str, &serde_json::Value> {
    let scalars = settings.iter().filter(|setting| setting.meaning == Meaning::Sets);
    scalars.map(|setting| (&*setting.key, &setting.value)).collect()
}
