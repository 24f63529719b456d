//! Seeds the private home with those of the user's settings that are known to be safe.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use config_layers::{Config, Profile, SettingsFile};
use serde_json::Value;
use store::HostileDir;

use super::allowlist::{self, Sorted};
use super::document::{self, Table};
use super::host::HostHome;

/// No more keys than this are spelled out in one notice.
const MAX_NAMED: usize = 24;

/// One of the agent's settings files on the host, read once.
pub(super) struct HostSettings {
    /// Its usual place in the home.
    pub(super) path: PathBuf,
    /// All of it, secrets included.
    pub(super) whole: Table,
    pub(super) sorted: Sorted,
    is_unreadable: bool,
    /// Its text, if that does not parse.
    pub(super) broken_text: Option<String>,
    allowlist: SettingsFile,
}

impl std::fmt::Debug for HostSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

/// The files that the agent would read on the host with these arguments. Later ones outrank earlier.
pub(super) fn read_all(host: &HostHome, profile: &Profile, args: &[OsString]) -> Vec<HostSettings> {
    let mut all = Vec::new();
    for file in &profile.settings {
        let mut paths = vec![file.path.clone()];
        paths.extend(file.also.iter().cloned());
        for layer in option_values(args, &file.layer_options) {
            if layer.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                paths.push(file.layer_path.replace("{layer}", layer).into());
            }
        }
        all.extend(paths.into_iter().map(|path| HostSettings::read(host, path, file)));
    }
    all
}

/// The values that `args` give to any of `options`.
pub(super) fn option_values<'a>(args: &'a [OsString], options: &[String]) -> Vec<&'a str> {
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
        let mut broken_text = None;
        if table.is_none() {
            broken_text = file.map(|file| String::from_utf8_lossy(file.bytes()).into_owned());
        }
        let is_unreadable = table.is_none() && place.exists();
        let whole = table.unwrap_or_default();
        let sorted = allowlist::sort(&whole, allowlist);
        Self { path, whole, sorted, is_unreadable, broken_text, allowlist: allowlist.clone() }
    }

    /// Takes out the variables that Airlock's config sets, which a settings file would outrank.
    pub(super) fn yield_to(&mut self, config: &Config, variables_key: &str) {
        for name in config.agent.env.keys() {
            if let Some(Value::Object(variables)) = self.sorted.kept.get_mut(variables_key) {
                variables.remove(name.as_str());
            }
            self.sorted.left_out.remove(&vec![variables_key.to_owned(), name.to_string()]);
        }
    }

    /// Copies the keys that changed on the host since `seeded`. The agent's own changes to others stay.
    pub(super) fn seed(&self, home: &HostileDir, seeded: &mut Table) -> Result<(), String> {
        let mut wanted = self.sorted.kept.clone();
        if self.is_unreadable {
            // The last copy stays, and with it the user's prohibitions.
            wanted = allowlist::sort(seeded, &self.allowlist).kept;
        }
        if wanted.is_empty() && seeded.is_empty() {
            return Ok(());
        }
        let ours = match document::load(home, &self.path)? {
            Some(_) if wanted == *seeded => return Ok(()),
            Some(mut ours) => {
                ours.retain(|key, _| wanted.contains_key(key) || !seeded.contains_key(key));
                for (key, value) in &wanted {
                    if seeded.get(key) != Some(value) {
                        ours.insert(key.clone(), value.clone());
                    }
                }
                ours
            }
            None => wanted.clone(),
        };
        document::save(home, &self.path, &ours)?;
        *seeded = wanted;
        Ok(())
    }

    /// Says what does not come along, unless it is among what has been `named` before.
    pub(super) fn notices(&self, named: &mut BTreeSet<String>) -> Vec<String> {
        let file = self.path.display();
        let keys: BTreeSet<String> = self.sorted.left_out.iter().map(|key| key.join(".")).collect();
        let mut notices = Vec::new();
        if self.is_unreadable {
            let notice =
                format!("~/{file} cannot be read or does not parse, so the sandbox did not get it");
            if named.insert(notice.clone()) {
                notices.push(notice);
            }
            return notices;
        }
        if let Some(keys) = list(&(&keys - named)) {
            notices.push(format!(
                "these parts of ~/{file} stay outside, because they run on the host or may hold a \
                 secret: {keys}. Set a variable with `[agent.env]`, and the rest in that file inside \
                 the sandbox."
            ));
        }
        if let Some(rules) = list(&(&self.sorted.widened - named)) {
            notices.push(format!(
                "some prohibitions in ~/{file} may quote a secret, so they are wider inside: {rules}."
            ));
        }
        *named = &keys | &self.sorted.widened;
        notices
    }
}

fn list(names: &BTreeSet<String>) -> Option<String> {
    let mut shown: Vec<String> = names.iter().take(MAX_NAMED).cloned().collect();
    if names.len() > MAX_NAMED {
        shown.push(format!("and {} more", names.len() - MAX_NAMED));
    }
    (!shown.is_empty()).then(|| shown.join(", "))
}
