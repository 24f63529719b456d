//! From the bytes of one file to a checked document.

use std::path::Path;
use std::sync::Arc;

use records::{Code, Refusal};

use crate::origin::{Layer, Origin, SourceFile, Sourced};
use crate::schema::{File, Located};
use crate::{CommandLine, Name, suggest};

/// The largest config file, in bytes.
pub const MAX_CONFIG_SIZE: usize = 1 << 20;

/// How much of the TOML parser's message an error repeats. The message may quote the file.
const MAX_MESSAGE_LENGTH: usize = 400;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// One layer, parsed. Rules that involve other layers are checked when they are merged.
#[derive(Debug)]
pub struct Document {
    pub(crate) layer: Layer,
    pub(crate) file: File,
    source: Arc<SourceFile>,
}

impl Document {
    /// Parses the bytes of the file at `path`, which is used in messages only.
    pub fn parse(layer: Layer, path: &Path, bytes: &[u8]) -> Result<Self, Refusal> {
        if bytes.len() > MAX_CONFIG_SIZE {
            let cause = format!("{path:?} is larger than 1 MiB");
            return Err(Refusal::new(Code::LimitExceeded, cause, "Make the file smaller."));
        }

        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let source = SourceFile::new(path, String::from_utf8_lossy(bytes).replace("\r\n", "\n"));
        if str::from_utf8(bytes).is_err() || bytes.contains(&0) {
            let offset = source.text.find([char::REPLACEMENT_CHARACTER, '\0']).unwrap_or(0);
            let origin = Origin::in_file(layer, &source, offset);
            return Err(origin.invalid("this is not UTF-8 text", "Save the file as UTF-8."));
        }

        match toml::from_str(&source.text) {
            Ok(file) => Ok(Self { layer, file, source }),
            Err(error) => {
                let offset = error.span().map_or(0, |span| span.start);
                let origin = Origin::in_file(layer, &source, offset);
                Err(explain(&origin, error.message().trim_end()))
            }
        }
    }

    /// Every command that this file configures, whether or not another layer replaces it.
    pub fn commands(&self) -> Vec<Sourced<CommandLine>> {
        let File { secrets, tools, mcp, .. } = &self.file;
        let secrets = secrets.iter().flatten().map(|(_, secret)| &secret.command);
        let tools = tools.iter().flatten().map(|(_, tool)| &tool.command);
        let servers = mcp.iter().flatten().map(|(_, server)| &server.command);
        secrets.chain(tools).chain(servers).flatten().map(|command| self.sourced(command)).collect()
    }

    /// The table `[profiles.NAME]` as it is written, so that it can be merged key by key.
    pub(crate) fn profile_table(&self, name: &Name) -> Option<toml::Table> {
        let whole: toml::Table = self.source.text.parse().ok()?;
        whole.get("profiles")?.get(name.as_str())?.as_table().cloned()
    }

    /// Where a value of this document is.
    pub(crate) fn origin<T>(&self, located: &Located<T>) -> Origin {
        Origin::in_file(self.layer, &self.source, located.offset)
    }

    /// A copy of a value of this document, with its origin.
    pub(crate) fn sourced<T: Clone>(&self, located: &Located<T>) -> Sourced<T> {
        Sourced { value: located.value.clone(), origin: self.origin(located) }
    }
}

/// Turns the TOML parser's `message` into a refusal.
fn explain(origin: &Origin, message: &str) -> Refusal {
    if message.starts_with("recursion limit") || message.starts_with("cannot recurse") {
        return origin.refuse(Code::LimitExceeded, "this is nested too deeply", "Flatten it.");
    }
    match suggest::for_unknown_name(message) {
        Some(suggestion) => origin.invalid(suggestion.cause, suggestion.remedy),
        None => origin.invalid(
            message.chars().take(MAX_MESSAGE_LENGTH).collect::<String>(),
            "Correct it. `airlock config --schema` describes every key.",
        ),
    }
}
