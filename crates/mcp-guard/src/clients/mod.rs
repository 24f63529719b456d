//! Finds the servers in a client's config, and wraps and unwraps them.
//!
//! A [`ConfigFile`] is given bytes and gives bytes back. Its caller reads and replaces the file.

mod edit;
mod entry;
mod known;
mod outline;
mod tree;

use std::path::Path;

pub use self::edit::EmptyArgs;
use self::edit::{CommandNodes, Edit};
pub use self::entry::{KeyPath, ServerCommand, ServerEntry, Wrapping};
use self::known::ANY_KEY;
pub use self::known::Client;
use self::outline::Outline;
use self::tree::{Format, Node};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// A table with any of these keys is a server's entry.
const SERVER_KEYS: [&str; 4] = ["command", "url", "httpUrl", "serverUrl"];
/// The largest file that is parsed whole, as TOML and JSON with comments must be.
const MAX_PARSED_SIZE: usize = 64 << 20;

/// A client's config file, parsed.
#[derive(Debug)]
pub struct ConfigFile<'a> {
    client: Client,
    format: Format,
    has_byte_order_mark: bool,
    /// The file's text, without the byte order mark.
    outline: Outline<'a>,
    /// What the outline parses to.
    root: Node,
}

impl<'a> ConfigFile<'a> {
    /// Parses the bytes of the file at `path`. An empty file, or one of comments, has no servers.
    pub fn parse(client: Client, path: &Path, bytes: &'a [u8]) -> Result<Self, String> {
        let whole_text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text")?;
        let text = whole_text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(whole_text);
        let format = Format::of(path);
        let outline = outline_of(text, format, client)?;
        let file = Self {
            client,
            format,
            has_byte_order_mark: text.len() != whole_text.len(),
            root: format.parse(outline.text())?,
            outline,
        };

        // The client might then start another entry than the one that we wrap.
        for (key_path, _) in file.server_nodes() {
            if file.has_duplicate_key_along(&key_path) {
                return Err("it has a key twice".into());
            }
        }
        Ok(file)
    }

    /// Every server in the file.
    pub fn entries(&self) -> Vec<ServerEntry> {
        let nodes = self.server_nodes();
        nodes.into_iter().map(|(key_path, node)| ServerEntry::read(key_path, node)).collect()
    }

    /// The file's bytes, with any edits.
    pub fn bytes(&self) -> Vec<u8> {
        let mark = if self.has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        self.outline.restore(mark).into()
    }

    /// Gives the entry at `key_path` a new wrapping. With `None`, it puts back the bytes that the
    /// entry had before it was wrapped. Returns `None` if the entry cannot be edited so.
    pub fn set_wrapping(
        mut self,
        key_path: &[String],
        wrapping: Option<&Wrapping>,
        empty_args: EmptyArgs,
    ) -> Option<Self> {
        let before = ServerCommand::read(self.node(key_path)?).ok()?;
        if let Some(old) = &before.wrapping {
            let edits = self.command(key_path)?.unwrap(
                self.outline.text(),
                old.argv().len(),
                empty_args,
            )?;
            self.apply(edits)?;
        }
        if let Some(new) = wrapping {
            let edits =
                self.command(key_path)?.wrap(self.outline.text(), self.format, &new.argv())?;
            self.apply(edits)?;
        }

        // Read the entry back, in case its layout is one that the edits get wrong.
        let after = ServerCommand::read(self.node(key_path)?).ok()?;
        if after.argv != before.argv || after.wrapping.as_ref() != wrapping {
            return None;
        }
        Some(self)
    }

    /// Edits the text, and parses it again. Returns `None` if the result does not parse.
    fn apply(&mut self, edits: Vec<Edit>) -> Option<()> {
        edit::apply(&mut self.outline, edits)?;
        self.root = self.format.parse(self.outline.text()).ok()?;
        Some(())
    }

    fn node(&self, key_path: &[String]) -> Option<&Node> {
        key_path.iter().try_fold(&self.root, |node, key| node.get(key))
    }

    fn command(&self, key_path: &[String]) -> Option<CommandNodes<'_>> {
        CommandNodes::of(self.node(key_path)?)
    }

    /// Whether the node at `key_path`, or any table above it, has a key twice.
    fn has_duplicate_key_along(&self, key_path: &[String]) -> bool {
        let prefixes = (0..=key_path.len()).filter_map(|length| key_path.get(..length));
        prefixes.filter_map(|prefix| self.node(prefix)).any(|node| node.has_duplicate_key(key_path))
    }

    /// Each server's entry, with the keys that lead to it.
    fn server_nodes(&self) -> Vec<(KeyPath, &Node)> {
        let mut servers = Vec::new();
        for table_path in self.client.server_tables() {
            let mut nodes = vec![(KeyPath::new(), &self.root)];
            for key in *table_path {
                nodes = children(&nodes, key);
            }
            for (key_path, node) in children(&nodes, ANY_KEY) {
                if SERVER_KEYS.iter().any(|key| node.get(key).is_some()) {
                    servers.push((key_path, node));
                }
            }
        }
        servers
    }
}

/// The part of a file's `text` that has to be parsed.
fn outline_of(text: &str, format: Format, client: Client) -> Result<Outline<'_>, String> {
    let mut problem = "it is larger than 64 MiB".to_owned();
    if format == Format::Jsonc {
        match Outline::of_json(text, client.server_tables()) {
            Ok(outline) => return Ok(outline),
            // It may only have a comment, or a trailing comma.
            Err(error) => problem += &format!(", and is not plain JSON at line {}", error.line()),
        }
    }
    if text.len() > MAX_PARSED_SIZE { Err(problem) } else { Ok(Outline::whole(text)) }
}

/// The members called `key` of each of `tables`. [`ANY_KEY`] matches every member.
fn children<'a>(tables: &[(KeyPath, &'a Node)], key: &str) -> Vec<(KeyPath, &'a Node)> {
    let mut children = Vec::new();
    for (table_path, table) in tables {
        for member in table.members() {
            if key == ANY_KEY || key == member.key {
                let mut key_path = table_path.clone();
                key_path.push(member.key.clone());
                children.push((key_path, &member.node));
            }
        }
    }
    children
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Wraps the first server in `text`, wraps it anew, and unwraps it.
    fn assert_round_trip(client: &str, path: &str, text: &str) {
        let original = format!("{BYTE_ORDER_MARK}{text}");
        let mut file =
            ConfigFile::parse(client.parse().unwrap(), path.as_ref(), original.as_bytes()).unwrap();
        let entry = file.entries().remove(0);
        let has_args = entry.command.unwrap().has_args;
        let empty_args = if has_args { EmptyArgs::Keep } else { EmptyArgs::Remove };

        for hash in [Some("1"), Some("needs \"quoting\" \\ \u{7f}"), None] {
            let wrapping = hash.map(|hash| Wrapping {
                program: "/b/airlock".into(),
                name: "a".into(),
                hash: Some(hash.into()),
            });
            file = file.set_wrapping(&entry.key_path, wrapping.as_ref(), empty_args).expect(text);
        }
        assert_eq!(String::from_utf8(file.bytes()).unwrap(), original);
    }

    #[test]
    fn every_layout_is_wrapped_and_comes_back_byte_for_byte() {
        for entry in [
            r#"{"command": "\/bin\/\u00e9"}"#,
            r#"{"command": "x" /* why */, "args": [ ], "env": {}}"#,
            "{\"args\": [ // first\r\n  \"b\",\r\n],\r\n\"command\": \"x\"}",
            r#"{"command": {"path": "x"}, "settings": {}}"#,
            r#"{"command": ["x"]}"#,
        ] {
            let text = format!("// Mine.\n{{\"mcpServers\": {{\"a\": {entry},}}}}");
            assert_round_trip("cursor", "a.json", &text);
        }
        for start in ["", "// Mine.\n"] {
            let text = r#"{"\ud83d": ["\udc00"], "\ud83e": "\\ud83d", "projects": {"/a": {}, "/b\ud83d":
                {"x": 1, "mcp\u0053ervers": {"a": {"command": "\ud83d\ude00\ud83d"}}, "y": 2}}, "z": 3}"#;
            assert_round_trip("claude", "a.json", &format!("{start}{text}"));
        }
        for text in [
            "[mcp_servers.a]\r\n  command = 'x\\' # Why.\r\n[mcp_servers.a.env]\r\nA = 'b'",
            "[mcp_servers.a]\ncommand = 'x'",
            "[mcp_servers]\na.command = 'x'\na.cwd = '/'\n",
            "[mcp_servers]\na = { command = 'x' }\n",
            "[mcp_servers.a]\nargs = [\n  'b', # Why.\n]\ncommand = '''x'''\n",
        ] {
            assert_round_trip("codex", "a.toml", text);
        }
    }

    /// This is why the edits work on spans.
    #[test]
    fn printing_a_toml_document_does_not_give_back_its_bytes() {
        for text in ["a = 1\r\nb = 2\r\n", "a = 1"] {
            assert_ne!(text.parse::<toml_edit::DocumentMut>().unwrap().to_string(), text);
        }
    }
}
