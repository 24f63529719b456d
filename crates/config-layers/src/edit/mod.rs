//! Edits a config file, and keeps its comments and layout. `toml_edit` writes every key and value.

mod grants;
mod mirrors;

use records::HostPattern;
use serde::{Deserialize, Serialize};
use toml_edit::{Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value};

pub use self::grants::{GrantList, with_grants, without_grants};
pub use self::mirrors::{MirrorGrants, MirrorRoute, with_mirrors};
use crate::{Name, VarName};

const BYTE_ORDER_MARK: &str = "\u{feff}";

/// The ports that an allowed host with no port is allowed on.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// What to write under `[mcp.NAME]`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ServerGrants {
    /// Paths that the server may read, as they are to be written in the file.
    pub read: Vec<String>,
    /// Paths that it may read and write, likewise.
    pub write: Vec<String>,
    /// Hosts that it may connect to.
    pub network: Vec<HostPattern>,
    /// Variables that it inherits.
    pub passthrough_env: Vec<VarName>,
    /// Variables to set, each with its value.
    pub env: Vec<(VarName, String)>,
}

/// What the user has decided about a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostDecision {
    /// It belongs in `[network] allow`.
    Allow,
    /// It belongs in `[network] deny`.
    Deny,
}

/// Whether a decision about `host` takes back `earlier`, which is a rule of the opposite kind. It
/// does if the two are the same, or if `earlier` only adds one of the web's ports.
pub fn takes_back(host: &HostPattern, earlier: &HostPattern) -> bool {
    let is_on_web_port = || WEB_PORTS.iter().any(|port| host.with_port(*port) == *earlier);
    host == earlier || (host.port().is_none() && is_on_web_port())
}

/// `text` with `hosts` added to `[network] allow`. See [`with_hosts`].
pub fn with_allowed_hosts(text: &str, hosts: &[HostPattern]) -> Option<String> {
    with_hosts(text, HostDecision::Allow, hosts)
}

/// `text` with `hosts` added to one of the lists in `[network]`, and taken out of the other. It is
/// `None` if `text` is not TOML, or if those keys have other types.
pub fn with_hosts(text: &str, decision: HostDecision, hosts: &[HostPattern]) -> Option<String> {
    let (key, opposite_key) = match decision {
        HostDecision::Allow => ("allow", "deny"),
        HostDecision::Deny => ("deny", "allow"),
    };
    let mut file = EditedFile::parse(text)?;
    let network = file.document.entry("network").or_insert(Item::Table(Table::new()));
    let network = network.as_table_like_mut()?;

    if let Some(opposite) = network.get_mut(opposite_key) {
        let opposite = opposite.as_array_mut()?;
        let is_taken_back = |item: &Value| {
            let earlier = item.as_str().and_then(|text| text.parse().ok());
            earlier.is_some_and(|earlier| hosts.iter().any(|host| takes_back(host, &earlier)))
        };
        remove_all(opposite, is_taken_back);
    }

    let list = network.entry(key).or_insert(Array::new().into()).as_array_mut()?;
    for host in hosts {
        if !lists_host(list, host) {
            append(list, host.to_string().into());
        }
    }
    Some(file.into_text())
}

/// `text` with a new table for each server. It is `None` if `text` is not TOML, or if it has one of
/// the servers already.
pub fn with_servers(text: &str, servers: &[(Name, ServerGrants)]) -> Option<String> {
    let mut file = EditedFile::parse(text)?;
    // An implicit table gets no `[mcp]` header of its own.
    let mut implicit = Table::new();
    implicit.set_implicit(true);
    let mcp = file.document.entry("mcp").or_insert(Item::Table(implicit)).as_table_like_mut()?;

    for (name, grants) in servers {
        let existing = mcp.insert(name.as_str(), grants.to_table().into());
        if existing.is_some() {
            return None;
        }
    }
    Some(file.into_text())
}

impl ServerGrants {
    /// A table with the keys that are not empty.
    fn to_table(&self) -> Table {
        let mut table = Table::new();
        insert_list(&mut table, "read", &self.read);
        insert_list(&mut table, "write", &self.write);
        insert_list(&mut table, "network", &self.network);
        insert_list(&mut table, "passthrough_env", &self.passthrough_env);
        if !self.env.is_empty() {
            let env: InlineTable =
                self.env.iter().map(|(name, value)| (name.as_str(), value)).collect();
            table.insert("env", env.into());
        }
        table
    }
}

/// A parsed file, with what `toml_edit` would not keep of it.
struct EditedFile {
    document: DocumentMut,
    has_byte_order_mark: bool,
    has_crlf: bool,
    /// The text of a file that has only comments. `toml_edit` would put them below a new table.
    preamble: String,
}

impl EditedFile {
    fn parse(text: &str) -> Option<Self> {
        let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
        let mut document: DocumentMut = body.replace("\r\n", "\n").parse().ok()?;

        let mut preamble = String::new();
        if document.is_empty() {
            preamble = std::mem::take(&mut document).to_string();
        }
        if !preamble.is_empty() && !preamble.ends_with('\n') {
            preamble.push('\n');
        }
        Some(Self {
            document,
            has_byte_order_mark: text.starts_with(BYTE_ORDER_MARK),
            has_crlf: text.contains("\r\n"),
            preamble,
        })
    }

    fn into_text(self) -> String {
        let mark = if self.has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        let text = format!("{mark}{}{}", self.preamble, self.document);
        if self.has_crlf { text.replace('\n', "\r\n") } else { text }
    }
}

/// The table at `key`. A new one gets no header until it has a key of its own.
fn table_in<'a>(parent: &'a mut dyn TableLike, key: &str) -> Option<&'a mut dyn TableLike> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, table.into());
    }
    parent.get_mut(key)?.as_table_like_mut()
}

fn list_in<'a>(table: &'a mut dyn TableLike, key: &str) -> Option<&'a mut Array> {
    table.entry(key).or_insert(Array::new().into()).as_array_mut()
}

/// Whether `list` has `host`, however it is written there.
fn lists_host(list: &Array, host: &HostPattern) -> bool {
    let mut texts = list.iter().filter_map(Value::as_str);
    texts.any(|text| text.parse::<HostPattern>().is_ok_and(|listed| listed == *host))
}

/// Sets `key` to a list of strings, unless that would be empty.
fn insert_list(table: &mut Table, key: &str, items: &[impl ToString]) {
    if !items.is_empty() {
        let list: Array = items.iter().map(ToString::to_string).collect();
        table.insert(key, list.into());
    }
}

/// Adds `value` to the end of `list`. If each item has a line of its own, the new one gets one too,
/// after any comment that follows the last item.
fn append(list: &mut Array, value: Value) {
    let trailing = list.trailing().as_str().unwrap_or_default().to_owned();
    if list.trailing_comma()
        && let Some((comments, _)) = trailing.rsplit_once('\n')
    {
        list.push_formatted(value.decorated(format!("{comments}\n    "), ""));
        list.set_trailing("\n");
    } else {
        list.push(value);
    }
}

fn remove_all(list: &mut Array, mut is_unwanted: impl FnMut(&Value) -> bool) {
    for index in (0..list.len()).rev() {
        if list.get(index).is_some_and(&mut is_unwanted) {
            remove(list, index);
        }
    }
}

/// Removes an item from `list`, and keeps the comments around it.
fn remove(list: &mut Array, index: usize) {
    let removed = list.remove(index);
    let before = space_before(&removed);
    // What comes before an item includes the comment at the end of the line above.
    let joined = |after: &str| match before.rsplit_once('\n') {
        Some((comments, _)) if after.starts_with('\n') => format!("{comments}{after}"),
        _ if after.contains('#') => format!("{before}{}", after.trim_start_matches(' ')),
        _ if after.contains('\n') => after.to_owned(),
        _ => before.clone(),
    };
    if let Some(next) = list.get_mut(index) {
        let prefix = joined(&space_before(next));
        next.decor_mut().set_prefix(prefix);
        return;
    }
    let suffix = removed.decor().suffix().and_then(RawString::as_str).unwrap_or_default();
    let after = format!("{suffix}{}", list.trailing().as_str().unwrap_or_default());
    if before.contains('\n') || after.contains('\n') {
        list.set_trailing(joined(&after));
    }
}

/// The white space and comments between an item of a list and the comma before it.
fn space_before(item: &Value) -> String {
    item.decor().prefix().and_then(RawString::as_str).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_leaves_the_opposite_list_and_every_comment_stays() {
        for (before, after) in [
            ("['b.test']", "[]"),
            ("['b.test', 'a.test', 'B.test:443', 'b.test:22']", "['a.test', 'b.test:22']"),
            ("[\n  'a.test', # A.\n  'b.test',\n]", "[\n  'a.test', # A.\n]"),
            ("[\n  'b.test', # B.\n  'a.test',\n]", "[\n  # B.\n  'a.test',\n]"),
            ("[ # Mine.\n  'b.test' # B.\n]", "[ # Mine.\n  # B.\n]"),
            ("['a.test', # A.\n  'b.test']", "['a.test' # A.\n  ]"),
        ] {
            let text = format!("[network]\ndeny = {before}\n");
            assert_eq!(
                with_allowed_hosts(&text, &["b.test".parse().unwrap()]).unwrap(),
                format!("[network]\ndeny = {after}\nallow = [\"b.test\"]\n")
            );
        }
    }

    #[test]
    fn comments_layout_and_line_ends_are_kept() {
        for (before, after) in [
            ("", "[network]\nallow = [\"b.test\"]\n"),
            ("# Mine.", "# Mine.\n[network]\nallow = [\"b.test\"]\n"),
            (
                "network.allow = ['a.test'] # Why.\r\n",
                "network.allow = ['a.test', \"b.test\"] # Why.\r\n",
            ),
            ("network = { allow = ['B.test'] }\n", "network = { allow = ['B.test'] }\n"),
            (
                "[network]\nallow = [\n    'a.test', # Why.\n]\n",
                "[network]\nallow = [\n    'a.test', # Why.\n    \"b.test\",\n]\n",
            ),
        ] {
            assert_eq!(
                with_allowed_hosts(before, &["b.test".parse().unwrap()]).as_deref(),
                Some(after)
            );
        }
    }
}
