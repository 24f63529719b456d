//! An agent's settings files: read once on the host, filtered by the profile's allowlist, and copied
//! into the private home.

mod allowlist;
mod hooks;
mod keys;
mod merge;
mod permissions;
mod restrictions;
mod seed;
mod state_file;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use config_layers::{Profile, SettingsFile};
use records::Refusal;
use serde_json::Value;

pub(crate) use self::allowlist::{Allowlist, FilteredSettings, Named, NamedKind, is_bare_address};
pub(crate) use self::hooks::command_of;
pub(crate) use self::keys::{
    KeyMatcher, KeyPath, get_at, map_strings, set_at, split_key, strings_in,
};
pub(crate) use self::restrictions::{add_restrictions, check_may_write};
pub(crate) use self::seed::SeedContext;
use crate::arguments::option_values;
use crate::document::{self, Table};
use crate::host::{Author, HostHome};
use crate::notices::{self, profile_line};

/// One of the agent's settings files on the host, read once.
pub(crate) struct HostSettings {
    /// Its usual place in the home.
    pub(crate) path: PathBuf,
    /// All that the profile knows of it, secrets included.
    pub(crate) whole: Table,
    pub(crate) filtered: FilteredSettings,
    pub(crate) author: Author,
    /// It is not for a layer that the arguments have not chosen.
    pub(crate) is_in_use: bool,
    /// Whether it exists, and cannot be read or does not parse.
    is_unreadable: bool,
    /// Its text, if that does not parse.
    pub(crate) unparsed_text: Option<String>,
    /// What the profile says of its keys.
    pub(crate) keys: SettingsFile,
}

// This shows only the path, because the contents may hold secrets.
impl std::fmt::Debug for HostSettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.path.fmt(f)
    }
}

/// The files that the agent may read on the host. Later ones outrank earlier.
pub(crate) fn read_all(host: &HostHome, profile: &Profile, args: &[OsString]) -> Vec<HostSettings> {
    let mut all = Vec::new();
    for file in &profile.settings {
        for pattern in [&file.path].into_iter().chain(&file.also) {
            let has_wildcard = pattern.to_string_lossy().contains('*');
            let paths = if has_wildcard { host.find(pattern) } else { vec![pattern.clone()] };
            all.extend(paths.into_iter().map(|path| HostSettings::read(host, profile, file, path)));
        }

        // An option such as `--profile NAME` makes the agent read one more file. All such files are
        // copied, since a script inside may give that option.
        let layer_path = file.layer_path.to_string_lossy();
        if layer_path.is_empty() {
            continue;
        }
        let chosen = option_values(args, &file.layer_options);
        for path in host.find(Path::new(&layer_path.replace("{layer}", "*"))) {
            let is_in_use =
                chosen.iter().any(|layer| path == Path::new(&layer_path.replace("{layer}", layer)));
            all.push(HostSettings { is_in_use, ..HostSettings::read(host, profile, file, path) });
        }
    }
    all
}

impl HostSettings {
    fn read(host: &HostHome, profile: &Profile, keys: &SettingsFile, path: PathBuf) -> Self {
        let allowlist = Allowlist { profile, file: keys, keys: KeyMatcher(&host.project) };
        let place = host.locate(&path);
        let file = host.read(&place);
        let table = file.as_ref().and_then(|file| parse(&path, file.bytes(), allowlist));
        let mut unparsed_text = None;
        if table.is_none() {
            unparsed_text = file.map(|file| String::from_utf8_lossy(file.bytes()).into_owned());
        }
        let is_unreadable = table.is_none() && place.exists();
        let whole = table.unwrap_or_default();
        let filtered = allowlist.filter(&whole);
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
        Self {
            author: host.author_of(&place),
            is_in_use: true,
            keys: keys.clone(),
            path,
            whole,
            filtered,
            is_unreadable,
            unparsed_text,
        }
    }

    pub(crate) fn allowlist<'a>(
        &'a self,
        profile: &'a Profile,
        host: &'a HostHome,
    ) -> Allowlist<'a> {
        Allowlist { profile, file: &self.keys, keys: KeyMatcher(&host.project) }
    }

    /// Gives the sandbox `value` at `key`, in place of what the host has there.
    pub(crate) fn replace(&mut self, key: &[String], value: Value) {
        set_at(&mut self.filtered.kept, key, value);
        self.mark_handled(key);
    }

    /// Notes that `key` takes effect in some other way, so that the user need not hear of it.
    pub(crate) fn mark_handled(&mut self, key: &[String]) {
        let table = key.split_last().map(|(_, table)| table);
        self.filtered
            .left_out
            .retain(|left_out| !left_out.starts_with(key) && Some(left_out.as_slice()) != table);
    }

    /// Takes out a variable that the session sets, and that a settings file would outrank.
    pub(crate) fn drop_variable(&mut self, variables_key: &str, name: &str) {
        if let Some(Value::Object(variables)) = self.filtered.kept.get_mut(variables_key) {
            variables.remove(name);
        }
        self.filtered.left_out.remove(&vec![variables_key.to_owned(), name.to_owned()]);
    }

    /// Whether the key at `path` guards against the agent, in this launch.
    pub(crate) fn is_guard(&self, path: &[String], profile: &Profile, host: &HostHome) -> bool {
        let matcher = KeyMatcher(&host.project);
        self.is_in_use
            && matcher.covers(&self.keys.guards, path)
            && !matcher.covers(&profile.optional_guards, path)
    }

    /// `path`, and the file that it is in, as they are shown to the user.
    pub(crate) fn describe_key(&self, path: &[String]) -> String {
        format!("{} in ~/{}", path.join("."), self.path.display())
    }

    /// Refuses if a guard stays outside. Otherwise it returns a notice for each other hook that does.
    pub(crate) fn check_hooks(
        &self,
        profile: &Profile,
        host: &HostHome,
    ) -> Result<Vec<String>, Refusal> {
        self.check_is_readable(profile, host)?;
        let mut lost = Vec::new();
        for (path, problem) in &self.filtered.lost_hooks {
            lost.push((path, problem.describe()));
        }
        for path in self.filtered.left_out.iter().filter(|path| self.is_guard(path, profile, host))
        {
            lost.push((path, "is not understood"));
        }

        let mut notices = Vec::new();
        for (path, problem) in lost {
            let key = path.join(".");
            let cause =
                format!("the hook {} {problem}, so it stays outside", self.describe_key(path));
            let remedy = format!(
                "To hand it to the agent as it is, {}.",
                profile_line(profile, "bring", &key)
            );
            if self.is_guard(path, profile, host) {
                return Err(notices::lost_hook(cause, &remedy, profile, path));
            }
            notices.push(format!("{cause}. {remedy}"));
        }
        Ok(notices)
    }

    /// Refuses if the file may have guards or prohibitions, and they cannot be read.
    fn check_is_readable(&self, profile: &Profile, host: &HostHome) -> Result<(), Refusal> {
        let shown = format!("~/{}", self.path.display());
        if !self.is_unreadable || !self.is_in_use || profile.skip.contains(&shown) {
            return Ok(());
        }
        let keys = &self.keys;
        let mut guarding = keys.guards.iter().chain(&keys.prohibitions).chain(&keys.rule_tables);
        let (cause, remedy) = match &self.unparsed_text {
            Some(text)
                if guarding
                    .any(|key| key.rsplit('.').next().is_some_and(|it| text.contains(it))) =>
            {
                (format!("{shown} does not parse"), "Correct the file's syntax.")
            }
            None if guarding.next().is_some() && host.locate(&self.path).is_file() => (
                format!(
                    "{shown} cannot be read, or a sandbox could have written a link on the way"
                ),
                "Make it an ordinary file that you can read, or link straight to one.",
            ),
            _ => return Ok(()),
        };
        Err(notices::lost_guard(cause, remedy, profile, &shown))
    }

    /// Names what stays outside or is widened, unless it is `reported` already, and updates that set.
    pub(crate) fn new_notices(
        &self,
        profile: &Profile,
        reported: &mut BTreeSet<String>,
    ) -> Vec<String> {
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
        let new_keys: Vec<&String> = left_out.difference(reported).collect();
        if let Some(first) = new_keys.first() {
            notices.push(format!(
                "these parts of ~/{file} stay outside, because they run on the host or may hold a \
                 secret: {}. To hand one to the agent as it is, {}.",
                notices::list(&new_keys),
                profile_line(profile, "bring", first)
            ));
        }
        let new_rules: Vec<&String> = self.filtered.widened.difference(reported).collect();
        if !new_rules.is_empty() {
            notices.push(format!(
                "some prohibitions in ~/{file} may quote a secret, so they are wider inside: {}.",
                notices::list(&new_rules)
            ));
        }
        *reported = left_out.union(&self.filtered.widened).cloned().collect();
        notices
    }
}

fn parse(path: &Path, bytes: &[u8], allowlist: Allowlist<'_>) -> Option<Table> {
    let is_mostly_state = allowlist.file.ignored.iter().any(|pattern| pattern == "**");
    let text = document::decode(path, bytes)?;
    // One with comments is no strict JSON, but neither is it large.
    if is_mostly_state && let Ok(known) = state_file::parse_known(&text, allowlist) {
        return Some(known);
    }
    document::parse_text(path, &text)
}

fn dotted_keys(keys: &BTreeSet<KeyPath>) -> BTreeSet<String> {
    keys.iter().map(|key| key.join(".")).collect()
}
