//! Seeds the private home with those of the user's settings that are known to be safe.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use config_layers::{Config, Profile, SettingsFile};
use serde_json::Value;
use store::HostileDir;

use crate::allowlist::{self, FilteredSettings, KeyPath};
use crate::document::{self, Table};
use crate::host::HostHome;

/// No more keys than this are spelled out in one notice.
const MAX_NAMES_IN_NOTICE: usize = 24;

/// One of the agent's settings files on the host, read once.
pub(crate) struct HostSettings {
    /// Its usual place in the home.
    pub(crate) path: PathBuf,
    /// All of it, secrets included.
    pub(crate) whole: Table,
    pub(crate) filtered: FilteredSettings,
    /// Whether it exists, and cannot be read or does not parse.
    is_unreadable: bool,
    /// Its text, if that does not parse.
    pub(crate) unparsed_text: Option<String>,
    allowlist: SettingsFile,
}

// This shows only the path, because the contents may hold secrets.
impl std::fmt::Debug for HostSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

/// The files that the agent would read on the host with these arguments. Later ones outrank earlier.
pub(crate) fn read_all(host: &HostHome, profile: &Profile, args: &[OsString]) -> Vec<HostSettings> {
    let mut all = Vec::new();
    for file in &profile.settings {
        let mut paths = vec![file.path.clone()];
        paths.extend(file.also.iter().cloned());
        // An option such as `--profile NAME` makes the agent read one more file.
        for layer in option_values(args, &file.layer_options) {
            if layer.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                paths.push(file.layer_path.replace("{layer}", layer).into());
            }
        }
        all.extend(paths.into_iter().map(|path| HostSettings::read(host, path, file)));
    }
    all
}

/// The values that `args` give to any of `options`, as `--name value`, `--name=value` or `-nvalue`.
pub(crate) fn option_values<'a>(args: &'a [OsString], options: &[String]) -> Vec<&'a str> {
    let mut values = Vec::new();
    let mut words = args.iter().filter_map(|arg| arg.to_str());
    while let Some(word) = words.next() {
        for option in options {
            match word.strip_prefix(option) {
                Some("") => values.extend(words.next()),
                Some(rest) if !option.starts_with("--") => {
                    values.push(rest.trim_start_matches('='))
                }
                Some(rest) => values.extend(rest.strip_prefix('=')),
                None => {}
            }
        }
    }
    values
}

impl HostSettings {
    fn read(host: &HostHome, path: PathBuf, allowlist: &SettingsFile) -> Self {
        let place = host.locate(&path);
        let file = host.read(&place);
        let table = file.as_ref().and_then(|file| document::parse(&path, file.bytes()));
        let mut unparsed_text = None;
        if table.is_none() {
            unparsed_text = file.map(|file| String::from_utf8_lossy(file.bytes()).into_owned());
        }
        let is_unreadable = table.is_none() && place.exists();
        let whole = table.unwrap_or_default();
        let filtered = allowlist::filter(&whole, allowlist);
        if is_unreadable {
            tracing::debug!(path = ?place, "a settings file cannot be read, or does not parse");
        } else if !whole.is_empty() {
            tracing::debug!(
                path = ?place,
                brought = ?filtered.kept.keys().collect::<Vec<_>>(),
                left_out = ?dotted_keys(&filtered.left_out),
                widened_rules = filtered.widened.len(),
                "filtered a settings file"
            );
        }
        Self { path, whole, filtered, is_unreadable, unparsed_text, allowlist: allowlist.clone() }
    }

    /// Takes out the variables that Airlock's config sets, which a settings file would outrank.
    pub(crate) fn drop_variables_set_by(&mut self, config: &Config, variables_key: &str) {
        for name in config.agent.env.keys() {
            if let Some(Value::Object(variables)) = self.filtered.kept.get_mut(variables_key) {
                variables.remove(name.as_str());
            }
            self.filtered.left_out.remove(&vec![variables_key.to_owned(), name.to_string()]);
        }
    }

    /// Copies the keys that have changed on the host since `seeded` was copied, and updates that.
    /// The agent's own changes to other keys stay. An error is a warning for the user.
    pub(crate) fn seed(&self, home: &HostileDir, seeded: &mut Table) -> Result<(), String> {
        let mut wanted = self.filtered.kept.clone();
        if self.is_unreadable {
            // The last copy stays, and with it the user's prohibitions.
            wanted = allowlist::filter(seeded, &self.allowlist).kept;
        }
        if wanted.is_empty() && seeded.is_empty() {
            return Ok(());
        }
        let in_home = match document::load(home, &self.path)? {
            Some(_) if wanted == *seeded => return Ok(()),
            Some(mut in_home) => {
                in_home.retain(|key, _| wanted.contains_key(key) || !seeded.contains_key(key));
                for (key, value) in &wanted {
                    if seeded.get(key) != Some(value) {
                        in_home.insert(key.clone(), value.clone());
                    }
                }
                in_home
            }
            None => wanted.clone(),
        };
        document::save(home, &self.path, &in_home)?;
        *seeded = wanted;
        Ok(())
    }

    /// Names what stays outside or is widened, unless it is `reported` already, and updates that set.
    pub(crate) fn new_notices(&self, reported: &mut BTreeSet<String>) -> Vec<String> {
        let file = self.path.display();
        let left_out = dotted_keys(&self.filtered.left_out);
        let mut notices = Vec::new();
        if self.is_unreadable {
            let notice =
                format!("~/{file} cannot be read or does not parse, so the sandbox did not get it");
            if reported.insert(notice.clone()) {
                notices.push(notice);
            }
            return notices;
        }
        if let Some(keys) = list_new(&left_out, reported) {
            notices.push(format!(
                "these parts of ~/{file} stay outside, because they run on the host or may hold a \
                 secret: {keys}. Set a variable with `[agent.env]`, and the rest in that file inside \
                 the sandbox."
            ));
        }
        if let Some(rules) = list_new(&self.filtered.widened, reported) {
            notices.push(format!(
                "some prohibitions in ~/{file} may quote a secret, so they are wider inside: {rules}."
            ));
        }
        *reported = left_out.union(&self.filtered.widened).cloned().collect();
        notices
    }
}

fn dotted_keys(keys: &BTreeSet<KeyPath>) -> BTreeSet<String> {
    keys.iter().map(|key| key.join(".")).collect()
}

/// Those of `names` that are not `reported` yet, with commas between them, if there are any.
fn list_new(names: &BTreeSet<String>, reported: &BTreeSet<String>) -> Option<String> {
    let mut new: Vec<String> = names.difference(reported).cloned().collect();
    if new.is_empty() {
        return None;
    }
    if new.len() > MAX_NAMES_IN_NOTICE {
        let more = new.len() - MAX_NAMES_IN_NOTICE;
        new.truncate(MAX_NAMES_IN_NOTICE);
        new.push(format!("and {more} more"));
    }
    Some(new.join(", "))
}
