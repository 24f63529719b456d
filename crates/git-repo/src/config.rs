//! Git's config files: reading them, comparing them, and editing them in place.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use gix_config::file::Metadata;
use gix_config::{AsBStr, File};

use crate::files::read_at_most;

const MAX_SIZE: usize = 16 << 20;

/// Git's own limit on nested includes.
pub const MAX_INCLUDE_DEPTH: usize = 10;

/// The name of a setting. Its section and name are in lower case, as git compares them.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// The first part, such as `remote`.
    pub section: String,
    /// The middle part, such as `origin`.
    pub subsection: Option<String>,
    /// The last part, such as `url`.
    pub name: String,
}

impl Key {
    /// The key with these parts.
    pub fn new(section: &str, subsection: Option<&str>, name: &str) -> Self {
        Self {
            section: section.to_owned(),
            subsection: subsection.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    /// The section, the subsection and the name, for a `match`.
    pub fn parts(&self) -> (&str, Option<&str>, &str) {
        (&self.section, self.subsection.as_deref(), &self.name)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(f, "{}.{subsection}.{}", self.section, self.name),
            None => write!(f, "{}.{}", self.section, self.name),
        }
    }
}

/// New values for some keys. A key with no values is removed.
pub type Changes = BTreeMap<Key, Vec<String>>;

/// The settings of one file. Its includes are not followed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Config {
    /// In the order of the file, which decides whether a setting or an include wins.
    keys: Vec<Key>,
    values: BTreeMap<Key, Vec<String>>,
}

impl Config {
    /// Reads the file at the real path `path`, if it is there and parses.
    pub fn read(path: &Path) -> Option<Self> {
        let config = Self::parse(&read_at_most(path, MAX_SIZE)?);
        if config.is_none() {
            // The parser's error is not logged, because it quotes the file.
            tracing::debug!(?path, "treating a git config that does not parse as absent");
        }
        config
    }

    /// Parses a config's text. A key with no value has the value `true`.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_file(&open(bytes)?))
    }

    fn from_file(file: &File) -> Self {
        let mut config = Self::default();
        for (key, value) in settings_of(file) {
            config.add(key, String::from_utf8_lossy(&value).into_owned());
        }
        config
    }

    /// Gives `key` one more value.
    pub fn add(&mut self, key: Key, value: String) {
        if !self.values.contains_key(&key) {
            self.keys.push(key.clone());
        }
        self.values.entry(key).or_default().push(value);
    }

    /// Replaces the values of `key`. With none, it removes the key.
    pub fn set(&mut self, key: &Key, values: &[String]) {
        if values.is_empty() {
            if self.values.remove(key).is_some() {
                self.keys.retain(|known| known != key);
            }
        } else if self.values.insert(key.clone(), values.to_vec()).is_none() {
            self.keys.push(key.clone());
        }
    }

    /// Makes each of `changes`.
    pub fn apply(&mut self, changes: &Changes) {
        for (key, values) in changes {
            self.set(key, values);
        }
    }

    /// Whether it has no setting.
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Each key, once.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter()
    }

    /// Each key with each of its values.
    pub fn entries(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.keys.iter().flat_map(|key| self.values(key).iter().map(move |value| (key, &**value)))
    }

    /// The values of `key`, in order.
    pub fn values(&self, key: &Key) -> &[String] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }

    /// The value that counts, for a key that takes one.
    pub fn last(&self, section: &str, subsection: Option<&str>, name: &str) -> Option<&str> {
        self.values(&Key::new(section, subsection, name)).last().map(String::as_str)
    }

    /// The names of the remotes that have a URL.
    pub fn remotes(&self) -> BTreeSet<String> {
        let urls = self.keys.iter().filter(|key| key.section == "remote" && key.name == "url");
        urls.filter_map(|key| key.subsection.clone()).collect()
    }

    /// The changes that would turn this config into `later`.
    pub fn changes_to(&self, later: &Self) -> Changes {
        let mut changes = Changes::new();
        for key in self.keys.iter().chain(&later.keys) {
            if self.values(key) != later.values(key) {
                changes.insert(key.clone(), later.values(key).to_vec());
            }
        }
        changes
    }

    /// Text that git reads as exactly these settings.
    pub fn render(&self) -> String {
        let settings = self.entries().map(|(key, value)| (key, value.as_bytes()));
        // Every value is UTF-8, so nothing is lost.
        String::from_utf8_lossy(&render_settings(settings)).into_owned()
    }
}

/// Text that git reads as exactly these settings.
pub fn render_settings<'a>(settings: impl IntoIterator<Item = (&'a Key, &'a [u8])>) -> Vec<u8> {
    let mut text = Vec::new();
    let mut previous: Option<&Key> = None;
    for (key, value) in settings {
        let is_same_section = previous.is_some_and(|other| {
            other.section == key.section && other.subsection == key.subsection
        });
        if !is_same_section {
            text.extend(format!("[{}", key.section).bytes());
            if let Some(subsection) = &key.subsection {
                text.extend(b" \"");
                text.extend(escape(subsection.as_bytes()));
                text.push(b'"');
            }
            text.extend(b"]\n");
        }
        previous = Some(key);

        let readable = String::from_utf8_lossy(value);
        let needs_quotes = readable.trim() != readable || readable.contains(['#', ';']);
        let quote = if needs_quotes { "\"" } else { "" };
        text.extend(format!("\t{} = {quote}", key.name).bytes());
        text.extend(escape(value));
        text.extend(format!("{quote}\n").bytes());
    }
    text
}

/// A config file's text with `changes` made. Its comments and layout are kept.
pub fn edit_config(bytes: &[u8], changes: &Changes) -> Option<Vec<u8>> {
    let mut file = open(bytes)?;
    for (key, values) in changes {
        let subsection = key.subsection.as_deref().map(AsBStr::as_bstr);
        if let Ok(mut old) = file.raw_values_mut_by(&key.section, subsection, &key.name) {
            old.delete_all();
        }
        let mut section = file.section_mut_or_create_new(&key.section, subsection).ok()?;
        for value in values {
            section.push(&key.name, &**value).ok()?;
        }
        if section.num_values() == 0 {
            file.remove_section(&key.section, subsection);
        }
    }
    Some(file.to_bstring().into())
}

/// A config file's text with the sections of one remote under another name.
pub fn rename_remote(bytes: &[u8], old_name: &str, new_name: &str) -> Option<Vec<u8>> {
    let mut file = open(bytes)?;
    while file.section("remote", Some(old_name.as_bstr())).is_ok() {
        file.rename_section("remote", Some(old_name.as_bstr()), "remote", new_name).ok()?;
        // The lookup table may still have the old name, so read the text again.
        file = open(&file.to_bstring())?;
    }
    Some(file.to_bstring().into())
}

/// Each key of a file with each of its values. A key with no value has the value `true`.
pub(crate) fn settings_of(file: &File) -> Vec<(Key, Vec<u8>)> {
    let mut settings = Vec::new();
    for section in file.sections() {
        let header = section.header();
        let mut seen = Vec::new();
        for name in section.value_names().map(|name| name.to_lowercase()) {
            if seen.contains(&name) {
                continue;
            }
            let mut values: Vec<Vec<u8>> =
                section.values(&name).iter().map(|it| it.to_vec()).collect();
            if section.value_implicit(&name) == Some(None) {
                values.pop_if(|last| last.is_empty());
                values.push(b"true".into());
            }
            let key = Key {
                section: header.name().to_string().to_lowercase(),
                subsection: header.subsection_name().map(ToString::to_string),
                name: name.clone(),
            };
            settings.extend(values.into_iter().map(|value| (key.clone(), value)));
            seen.push(name);
        }
    }
    settings
}

pub(crate) fn open(bytes: &[u8]) -> Option<File> {
    File::from_bytes_no_includes(bytes, Metadata::api(), Default::default()).ok()
}

fn escape(text: &[u8]) -> Vec<u8> {
    let mut escaped = Vec::new();
    for &byte in text {
        match byte {
            b'\\' | b'"' => escaped.extend([b'\\', byte]),
            b'\n' => escaped.extend(b"\\n"),
            _ => escaped.push(byte),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rendering_keeps_hostile_text_as_text() {
        let mut config = Config::default();
        let key = Key::new("branch", Some("a\"] [core] \\"), "merge");
        config.add(key, " x\n[core]\nfsmonitor = \"y\" ; \\".into());
        assert_eq!(Config::parse(config.render().as_bytes()), Some(config));
    }

    #[test]
    fn a_keys_values_keep_their_order_when_its_sections_are_joined() {
        let config = Config::parse(b"[a]\nx = 1\ny = 2\n[a]\nx = 3\ny = 4\n").unwrap();
        let again = Config::parse(config.render().as_bytes()).unwrap();
        assert_eq!(again.values(&Key::new("a", None, "x")), ["1", "3"]);
        assert_eq!(again.values(&Key::new("a", None, "y")), ["2", "4"]);
    }

    #[test]
    fn a_key_with_no_value_hides_no_earlier_one() {
        let config = Config::parse(b"[a]\nx = 1\nx\ny\n").unwrap();
        assert_eq!(config.values(&Key::new("a", None, "x")), ["1", "true"]);
        assert_eq!(config.values(&Key::new("a", None, "y")), ["true"]);
    }

    #[test]
    fn a_bom_crlf_and_upper_case_change_nothing() {
        let saved = Config::parse(b"\xef\xbb\xbf[User]\r\n\tName = Me\r\n");
        assert_eq!(saved, Config::parse(b"[user]\nname = Me\n"));
    }

    #[test]
    fn a_renamed_remote_keeps_its_comments() {
        let before = "[remote \"a\"]\n\t# Mine.\n\turl = u\n[remote \"a\"]\n\tprune = true\n";
        let after = rename_remote(before.as_bytes(), "a", "b").unwrap();
        assert_eq!(after, before.replace("\"a\"", "\"b\"").as_bytes());
    }
}
