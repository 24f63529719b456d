//! Finds a profile by its name, among the built-in ones and the user's own.

use std::collections::BTreeMap;

use records::{Code, Refusal};
use toml::{Table, Value};

use super::Profile;
use crate::{Name, Sourced};

/// Each built-in profile's name, which is its agent's command, and its text.
const BUILT_IN: &[(&str, &str)] = &[
    ("aider", include_str!("../../profiles/aider.toml")),
    ("claude", include_str!("../../profiles/claude.toml")),
    ("codex", include_str!("../../profiles/codex.toml")),
    ("copilot", include_str!("../../profiles/copilot.toml")),
    ("gemini", include_str!("../../profiles/gemini.toml")),
    ("goose", include_str!("../../profiles/goose.toml")),
    ("opencode", include_str!("../../profiles/opencode.toml")),
    ("pi", include_str!("../../profiles/pi.toml")),
];

/// In `--profile` and in `extends`, the name for no profile.
const NONE: &str = "none";

/// The lists that are one value, so that a profile replaces them and does not add to them.
const WHOLE_LISTS: &[&str] = &["command"];

/// The tables under `[profiles]`, as they are written. Each has been checked to be a [`Profile`].
#[derive(Debug, Clone, Default)]
pub(crate) struct UserProfiles(pub(crate) BTreeMap<Name, Sourced<Table>>);

impl Profile {
    /// The built-in profile of this name, if there is one.
    pub fn find(name: &str) -> Result<Option<Self>, Refusal> {
        UserProfiles::default().find(name)
    }

    /// Whether it is a built-in profile, or one of the user's that stands in for that.
    pub fn has_built_in_name(&self) -> bool {
        BUILT_IN.iter().any(|(name, _)| self.name == *name)
    }

    /// Every built-in profile.
    pub fn all() -> Result<Vec<Self>, Refusal> {
        BUILT_IN.iter().filter_map(|(name, _)| Self::find(name).transpose()).collect()
    }
}

impl UserProfiles {
    /// Refuses unless each of the user's profiles can be used.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        for (name, table) in &self.0 {
            if name.as_str() == NONE {
                let cause = "`none` stands for no profile";
                return Err(table.origin.invalid(cause, "Choose another name."));
            }
            self.find(name.as_str())?;
        }
        Ok(())
    }

    /// The profile that the user asked for by name. `none` is no profile, and an unknown name is an
    /// error.
    pub(crate) fn named(&self, name: &str) -> Result<Option<Profile>, Refusal> {
        let profile = self.find(name)?;
        if profile.is_some() || name == NONE {
            return Ok(profile);
        }
        let cause = format!("there is no profile {name:?}");
        Err(Refusal::new(Code::ConfigInvalid, cause, self.how_to_choose()))
    }

    pub(crate) fn find(&self, name: &str) -> Result<Option<Profile>, Refusal> {
        let Some(table) = self.whole_table(name, &mut Vec::new())? else { return Ok(None) };
        let profile = table.try_into().map_err(|error| broken(name, &error))?;
        Ok(Some(Profile { name: name.to_owned(), ..profile }))
    }

    /// The keys of the profile `name`, with those of all that it extends. `extending` has the
    /// profiles that led to it.
    fn whole_table<'a>(
        &'a self,
        name: &'a str,
        extending: &mut Vec<&'a str>,
    ) -> Result<Option<Table>, Refusal> {
        let own = self.0.iter().find(|(known, _)| known.as_str() == name);
        let Some((_, Sourced { value: own, origin })) = own else { return built_in(name) };
        if extending.contains(&name) {
            let cause = format!("the profile {name} extends itself, by way of another");
            return Err(origin.invalid(cause, "Change one `extends`."));
        }
        extending.push(name);

        let base = match own.get("extends").and_then(Value::as_str) {
            None => Some(built_in(name)?.unwrap_or_default()),
            Some(NONE) => Some(Table::new()),
            Some(base) if base == name => built_in(name)?,
            Some(base) => self.whole_table(base, extending)?,
        };
        let Some(mut whole) = base else {
            let cause = format!("the profile {name} extends one that does not exist");
            return Err(origin.invalid(cause, self.how_to_choose()));
        };
        for key in WHOLE_LISTS.iter().filter(|key| own.contains_key(**key)) {
            whole.remove(*key);
        }
        extend(&mut whole, own);
        Ok(Some(whole))
    }

    fn how_to_choose(&self) -> String {
        let mut names: Vec<&str> = BUILT_IN.iter().map(|(name, _)| *name).collect();
        names.extend(self.0.keys().map(Name::as_str));
        names.sort_unstable();
        names.dedup();
        format!("Use one of: {}, {NONE}.", names.join(", "))
    }
}

fn built_in(name: &str) -> Result<Option<Table>, Refusal> {
    let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) else {
        return Ok(None);
    };
    text.parse().map(Some).map_err(|error| broken(name, &error))
}

/// Adds `more` to `base`. Tables merge by key, lists are joined, and any other value is replaced.
fn extend(base: &mut Table, more: &Table) {
    for (key, value) in more {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(more)) => extend(base, more),
            (Some(Value::Array(base)), Value::Array(more)) if key == "settings" => {
                extend_settings(base, more);
            }
            (Some(Value::Array(base)), Value::Array(more)) => base.extend(more.iter().cloned()),
            _ => {
                base.insert(key.clone(), value.clone());
            }
        }
    }
}

/// Joins two lists of settings files, in which two entries for one file become one.
fn extend_settings(base: &mut Vec<Value>, more: &[Value]) {
    let path_of = |file: &Value| {
        let path = file.get("path").and_then(Value::as_str);
        path.map(|path| path.trim_start_matches("~/").to_owned())
    };
    for file in more {
        let same_file = base.iter_mut().find(|known| path_of(known) == path_of(file));
        match (same_file, file) {
            (Some(Value::Table(known)), Value::Table(file)) => extend(known, file),
            _ => base.push(file.clone()),
        }
    }
}

fn broken(name: &str, error: &toml::de::Error) -> Refusal {
    let cause = format!("the profile `{name}` is broken: {}", error.message());
    Refusal::new(Code::ConfigInvalid, cause, "If it is a built-in one, report this as a bug.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_profile_keeps_its_files_in_its_state() {
        let profiles = Profile::all().unwrap();
        assert_eq!(profiles.len(), BUILT_IN.len());
        for profile in profiles {
            let name = &profile.name;
            assert!(profile.hosts().count() > 0 && profile.is_for_program(name), "{name}");
            let settings = profile.settings.iter().map(|file| &file.path);
            for path in settings.chain(profile.login.iter().map(|file| &file.path)) {
                assert!(!profile.read.iter().any(|read| path.starts_with(read)), "{path:?}");
                assert!(profile.state.iter().any(|state| path.starts_with(state)), "{path:?}");
            }
            for file in &profile.login {
                assert!(file.fields.iter().all(|field| field.starts_with('/')), "{name}");
                for pointer in file.tokens.iter().chain(&file.keys).chain(&file.account) {
                    assert!(
                        file.fields.iter().any(|field| pointer.starts_with(field)),
                        "{pointer}"
                    );
                }
            }
        }
    }
}
