//! Keeps the known keys of a table, each only with a value of its kind.

use std::collections::BTreeSet;

use records::{has_obvious_secret, is_made_of_words, is_secret_name, may_quote_secret};
use serde_json::Value;

use crate::STAND_IN;
use crate::address::{Address, without_tokens};
use crate::catalog::Manager;
use crate::formats::{Format, Table, text_of};
use crate::keys::{Kind, kind_of_key};
use crate::logins::{self, Login};

/// No real value is longer.
const MAX_TEXT_LENGTH: usize = 4096;
/// The characters between the items of a list of addresses.
const SEPARATORS: [char; 3] = [',', '|', ' '];

/// A place that a manager fetches from.
#[derive(Debug, Clone)]
pub(crate) struct Mirror {
    pub(crate) address: Address,
    /// What the manager's logins call it, if they do not go by its address.
    pub(crate) name: Option<String>,
}

/// What one file or variable has, besides the keys that are kept.
#[derive(Debug, Clone)]
pub(crate) struct Findings {
    pub(crate) manager: Manager,
    pub(crate) mirrors: Vec<Mirror>,
    pub(crate) logins: Vec<Login>,
    pub(crate) certificates: Vec<String>,
    /// The keys that are not known, or whose values may hold a secret.
    pub(crate) left_out: BTreeSet<String>,
    /// The keys whose addresses have lost a part that could have been a token.
    pub(crate) cut: BTreeSet<String>,
    /// Whether anything that was taken out is plainly a credential.
    pub(crate) has_credential: bool,
    /// Whether anything was taken out or changed.
    pub(crate) is_changed: bool,
}

/// A settings file with only its known keys.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Rebuilt {
    /// The new file.
    pub text: String,
    /// Whether the original plainly holds a credential, or could not be read.
    pub had_credential: bool,
    /// Whether the original has only what is kept. A comment could hold an old token, so it has none.
    pub is_whole: bool,
}

/// Rebuilds one of `manager`'s files.
pub fn rebuild(manager: Manager, format: Format, text: &str) -> Rebuilt {
    let Some(table) = format.parse(text) else {
        let text = format.render(&Table::new()).unwrap_or_default();
        return Rebuilt { text, had_credential: true, is_whole: false };
    };
    let mut findings = Findings::new(manager);
    let kept = findings.read_table(&table);
    // In XML, comments hold the examples that every installation has.
    let has_commented_secret = format != Format::MavenXml && text.lines().any(has_obvious_secret);
    Rebuilt {
        text: format.render(&kept).unwrap_or_default(),
        had_credential: findings.has_credential || has_commented_secret,
        is_whole: !findings.is_changed && !text.contains('#'),
    }
}

impl Findings {
    pub(crate) fn new(manager: Manager) -> Self {
        Self {
            manager,
            mirrors: Vec::new(),
            logins: Vec::new(),
            certificates: Vec::new(),
            left_out: BTreeSet::new(),
            cut: BTreeSet::new(),
            has_credential: false,
            is_changed: false,
        }
    }

    /// Returns what is kept of a whole file, and notes the rest.
    pub(crate) fn read_table(&mut self, table: &Table) -> Table {
        self.logins.extend(logins::in_table(self.manager, table));
        let kept = self.filter_table("", table);
        self.has_credential |= self.logins.iter().any(|login| login.variable().is_none());
        self.is_changed = kept != *table;
        kept
    }

    fn filter_table(&mut self, parent: &str, table: &Table) -> Table {
        let first_new_mirror = self.mirrors.len();
        let mut kept = Table::new();
        for (name, value) in table {
            let key = if parent.is_empty() { name.clone() } else { format!("{parent}.{name}") };
            let Some(value) = self.filter_value(&key, value) else { continue };
            // Yarn and npm use addresses as keys, and an address can hold a token.
            let is_address = name.contains("//");
            if name.contains(char::is_control)
                || (is_address && may_quote_secret(&format!("https:{name}")))
            {
                self.left_out.insert(key);
            } else {
                kept.insert(name.clone(), value);
            }
        }

        let own_name = table.get("id").or(table.get("name")).map(text_of);
        let name = own_name.or(parent.strip_prefix("registries.").map(str::to_owned));
        if !parent.is_empty() {
            for mirror in self.mirrors.iter_mut().skip(first_new_mirror) {
                mirror.name = mirror.name.take().or(name.clone());
            }
        }
        kept
    }

    fn filter_value(&mut self, key: &str, value: &Value) -> Option<Value> {
        match value {
            Value::Null => None,
            Value::Object(table) => {
                let kept = self.filter_table(key, table);
                (!kept.is_empty()).then_some(kept.into())
            }
            Value::Array(items) => {
                let kept: Vec<_> =
                    items.iter().filter_map(|it| self.filter_value(key, it)).collect();
                // An empty list can be a setting: no channel, or no package that may run a script.
                let is_empty_setting = items.is_empty() && kind_of_key(self.manager, key).is_some();
                (!kept.is_empty() || is_empty_setting).then_some(kept.into())
            }
            single => {
                let text = text_of(single);
                let kept = self.filter_text(key, kind_of_key(self.manager, key), &text)?;
                Some(if kept == text { single.clone() } else { kept.into() })
            }
        }
    }

    /// What is kept of `text`, which is the value of `key`.
    pub(crate) fn filter_text(
        &mut self,
        key: &str,
        kind: Option<Kind>,
        text: &str,
    ) -> Option<String> {
        let is_one_line = text.len() <= MAX_TEXT_LENGTH && !text.contains(char::is_control);
        match kind {
            Some(Kind::Login | Kind::Needless) => return None,
            Some(Kind::RequiredLogin) => return Some(STAND_IN.into()),
            Some(Kind::Mirror) if self.manager != Manager::Gradle || is_repository(text) => {
                let items: Vec<_> = text.split_whitespace().collect();
                return Some(self.filter_addresses(key, &items.join(" ")));
            }
            Some(Kind::Certificates) if text.contains('/') => {
                self.certificates.push(text.into());
                return None;
            }
            Some(Kind::Word | Kind::Certificates) if is_one_line && is_few_words(text) => {
                return Some(text.into());
            }
            Some(Kind::Text) if is_one_line && !may_quote_secret(text) => return Some(text.into()),
            _ => {}
        }
        let name = key.rsplit('.').next().unwrap_or(key);
        let is_written_secret = is_secret_name(name) && !text.starts_with('$') && !is_switch(text);
        self.has_credential |= is_written_secret || has_obvious_secret(text);
        self.left_out.insert(key.into());
        None
    }

    fn filter_addresses(&mut self, key: &str, list: &str) -> String {
        let mut safe = String::new();
        let mut rest = list;
        while !rest.is_empty() {
            let (item, after) = rest.split_at(length_of_first_item(rest));
            safe += &self.filter_address(key, item);
            rest = after.trim_start_matches(SEPARATORS);
            safe += after.strip_suffix(rest).unwrap_or_default();
        }
        safe
    }

    /// One item of a list: an address, a directory, or a word such as `direct` or a channel's name.
    pub(crate) fn filter_address(&mut self, key: &str, item: &str) -> String {
        let Some((address, secrets)) = Address::parse(item) else {
            let safe = without_tokens(item);
            if safe != item {
                self.cut.insert(key.into());
            }
            return safe;
        };
        if secrets.has_doubtful_part {
            self.cut.insert(key.into());
        }
        self.logins.extend(logins::in_address(self.manager, &address, secrets));

        // uv's variables can give an index a name, as in `corp=https://…`.
        let name = item.split_once('=').map(|(name, _)| name).filter(|name| !name.contains(':'));
        let safe = address.to_string();
        self.mirrors.push(Mirror { address, name: name.map(str::to_owned) });
        safe
    }
}

/// A separator does not end an address before its `@`, since a password may have one.
fn length_of_first_item(list: &str) -> usize {
    let first_separator = list.find(SEPARATORS).unwrap_or(list.len());
    let Some(start) = list.split_at(first_separator).0.find("://") else { return first_separator };
    let (scheme, rest) = list.split_at(start + "://".len());
    let before_next_address = rest.split("://").next().unwrap_or(rest);
    let (account, rest) = rest.split_at(before_next_address.rfind('@').unwrap_or(0));
    scheme.len() + account.len() + rest.find(SEPARATORS).unwrap_or(rest.len())
}

/// Gradle's properties also hold the addresses of databases, with passwords in places of their own.
fn is_repository(address: &str) -> bool {
    ["http://", "https://", "file:", "s3://", "gcs://"].iter().any(|it| address.starts_with(it))
}

fn is_switch(text: &str) -> bool {
    text.len() < 6 && is_few_words(text)
}

fn is_few_words(text: &str) -> bool {
    let is_quantity = |word: &str| {
        let number = word.trim_end_matches(|c: char| c.is_ascii_lowercase());
        number.parse::<f32>().is_ok() && word.len() <= 10
    };
    // A keyword may be typed in capitals, as `STRICT` is.
    let is_keyword =
        |word: &str| word.len() <= 12 && word.bytes().all(|it| it.is_ascii_uppercase());
    let is_plain = |word| is_made_of_words(word) || is_quantity(word) || is_keyword(word);
    !has_obvious_secret(text) && text.split([' ', ',']).all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_keys_stay_and_credentials_go() {
        let npm = "\u{feff}; old\r\n//r.test/:_authToken=hunter2\r\n@team:registry = https://r.test/npm/ ; ours\r\n\
                   ignore-scripts\r\notp=hunter2\r\n";
        let rebuilt = rebuild(Manager::Npm, Format::Npmrc, npm);
        assert_eq!(rebuilt.text, "@team:registry=https://r.test/npm/\nignore-scripts=true\n");
        assert!(rebuilt.had_credential);

        let pip = "[global]\nIndex_URL: https://me:hunter2@r.test/simple\nextra-index-url =\n  https://a.test\n  \
                   https://b.test\nproxy = http://p.test\n";
        let expected = "[global]\nextra-index-url=https://a.test https://b.test\nindex-url=https://r.test/simple\n";
        assert_eq!(rebuild(Manager::Pip, Format::PipConf, pip).text, expected);

        let go = "GOPROXY=https://p.test,direct\nGOTOOLCHAIN=auto\n";
        let whole = Rebuilt { text: go.into(), had_credential: false, is_whole: true };
        assert_eq!(rebuild(Manager::Go, Format::Properties, go), whole);
    }

    #[test]
    fn a_password_goes_whatever_it_is_made_of() {
        let go = "GOPROXY=https://me:ab,cd|ef@a.test|https://b.test,https://me:gh@c.test,direct\n";
        let expected = "GOPROXY=https://a.test|https://b.test,https://c.test,direct\n";
        assert_eq!(rebuild(Manager::Go, Format::Properties, go).text, expected);

        let gradle = "dbUrl=jdbc:oracle:thin:me/sesame@db\nrepoUrl=https://r.test/maven\n";
        let rebuilt = rebuild(Manager::Gradle, Format::Properties, gradle);
        assert_eq!(rebuilt.text, "repoUrl=https://r.test/maven\n");
    }

    #[test]
    fn mavens_mirrors_stay_and_its_servers_go() {
        let settings = r#"<settings xmlns="urn:maven">
            <servers><server><id>corp</id><username>me</username><password>hunter2</password></server></servers>
            <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>https://r.test/maven2</url></mirror></mirrors>
            </settings>"#;
        let rebuilt = rebuild(Manager::Maven, Format::MavenXml, settings);
        assert!(rebuilt.had_credential && !rebuilt.text.contains("hunter2"), "{rebuilt:?}");
        assert!(rebuilt.text.contains("<url>https://r.test/maven2</url>"), "{rebuilt:?}");

        let examples = "<settings><!-- <password>x</password> --></settings>";
        assert!(!rebuild(Manager::Maven, Format::MavenXml, examples).had_credential);
    }

    #[test]
    fn one_unknown_key_or_comment_keeps_a_file_from_being_whole() {
        let is_whole = |text| rebuild(Manager::Cargo, Format::Toml, text).is_whole;
        assert!(is_whole("[build]\njobs = 2\n[source.a]\nregistry = 'sparse+https://r.test/'"));
        for text in [
            "[env]\nDATABASE = 'hunter2'",
            "[registries.corp]\ntoken = 'hunter2'",
            "[registries.corp]\nindex = 'https://me:hunter2@r.test/'",
            "# hunter2",
        ] {
            assert!(!is_whole(text), "{text}");
        }
    }
}
